//! `cargo xtask package`: for each architecture, a .deb and a tarball of the same files, around a static binary.

mod deb;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::{self, Arch};
use crate::command::{Run, say};
use crate::tools::cross;
use crate::workspace::build_with;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OUTPUT: &str = "target/package";

#[derive(Clone, Copy, clap::Args)]
pub struct PackageOptions {
    /// Package an unoptimised binary, which is quicker to build
    #[arg(long)]
    debug: bool,
    /// Only for amd64 or for arm64 [default: both]
    #[arg(long, value_parser = Arch::parse)]
    arch: Option<&'static Arch>,
}

impl PackageOptions {
    pub fn architectures(self) -> impl Iterator<Item = &'static Arch> {
        let is_wanted = move |arch: &&Arch| self.arch.is_none_or(|only| only == *arch);
        arch::ALL.into_iter().filter(is_wanted)
    }
}

pub struct Packages {
    pub deb: PathBuf,
    pub tarball: PathBuf,
}

pub fn run(options: PackageOptions) -> Result<()> {
    for arch in options.architectures() {
        let packages = build(options, arch)?;
        deb::check(&packages.deb)?;
        println!("{}\n{}", packages.deb.display(), packages.tarball.display());
    }
    Ok(())
}

pub fn build(options: PackageOptions, arch: &Arch) -> Result<Packages> {
    let staging = tempfile::tempdir()?;
    let root = staging.path().join("root");
    tree::create(&root, &build_static(options, arch)?)?;

    say("Packing");
    fs::create_dir_all(OUTPUT)?;
    Ok(Packages {
        tarball: pack_tarball(&root.join("usr"), arch)?,
        deb: deb::pack(&root, arch)?,
    })
}

/// `cargo rustc` passes the flags to the final crate alone, so an ordinary build's dependencies
/// are reused.
fn build_static(options: PackageOptions, arch: &Arch) -> Result<PathBuf> {
    say(format!("Building a static binary for {}", arch.debian_name));
    let profile = if options.debug { "dev" } else { "release" };
    let mut arguments = vec!["rustc", "--package", "pinwatch", "--bin", "pinwatch"];
    arguments.extend(["--profile", profile, "--"]);
    arguments.extend(["-Ctarget-feature=+crt-static", "-Cstrip=symbols"]);
    build_with(cross::cargo_for(arch)?, &arguments, "pinwatch")
}

/// The tarball is laid out for /usr/local, which systemd, man and the shells search as they do /usr.
fn pack_tarball(prefix: &Path, arch: &Arch) -> Result<PathBuf> {
    let name = format!("pinwatch-{VERSION}-{}-linux", arch.rust_name);
    let tarball = Path::new(OUTPUT).join(format!("{name}.tar.gz"));
    Command::new("tar")
        .args([
            "--create",
            "--gzip",
            "--sort=name",
            "--owner=0",
            "--group=0",
        ])
        .arg(format!("--transform=s,^\\.,{name},"))
        .args(["--file".as_ref(), tarball.as_os_str()])
        .args(["--directory".as_ref(), prefix.as_os_str(), ".".as_ref()])
        .run()?;
    Ok(tarball)
}
