//! `cargo xtask test-vm`: the tests that need another kernel, or that change the machine they run on.

mod guest;
mod images;
mod live;
mod machine;
mod service;

use anyhow::Result;

pub use self::images::record_images;
use self::machine::{KERNELS, Machine};
use crate::package;

#[derive(clap::Args)]
#[group(skip)]
pub struct VmOptions {
    /// Run only the live tests, on this kernel
    #[arg(long, value_parser = KERNELS.map(|(kernel, _)| kernel))]
    kernel: Option<String>,
    /// Run only the test of the packaged service
    #[arg(long, conflicts_with_all = ["kernel", "filters"])]
    service: bool,
    /// Run the live tests whose names contain one of these [default: those that depend on the kernel]
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    #[command(flatten)]
    package: package::PackageOptions,
}

pub fn run(options: VmOptions) -> Result<()> {
    let is_wanted = |kernel: &&str| options.kernel.as_ref().is_none_or(|only| only == kernel);
    let kernels = KERNELS.into_iter().map(|(kernel, _)| kernel);
    let kernels = Vec::from_iter(kernels.filter(is_wanted));
    for arch in options.package.architectures() {
        let machine = Machine::of(arch)?;
        if !options.service {
            live::run(machine, &kernels, &options.filters)?;
        }
        if options.kernel.is_none() && options.filters.is_empty() {
            service::run(machine, options.package)?;
        }
    }
    Ok(())
}
