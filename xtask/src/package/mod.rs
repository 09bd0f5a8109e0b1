//! `cargo xtask package`: for each architecture, a .deb and a tarball of the same files, around a static binary.
//! One container image has all the binaries, and a Helm chart runs it.

mod deb;
pub mod image;
mod kubernetes;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use self::image::ImageRoot;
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
    pub fn only(self, arch: &'static Arch) -> Self {
        let arch = Some(arch);
        Self { arch, ..self }
    }

    pub fn architectures(self) -> impl Iterator<Item = &'static Arch> {
        let is_wanted = move |arch: &&Arch| self.arch.is_none_or(|only| only == *arch);
        arch::ALL.into_iter().filter(is_wanted)
    }
}

pub struct Packages {
    /// One of each for each architecture.
    pub debs: Vec<PathBuf>,
    pub tarballs: Vec<PathBuf>,
    pub image: PathBuf,
    pub chart: PathBuf,
}

pub fn run(options: PackageOptions) -> Result<()> {
    let Packages {
        debs,
        tarballs,
        image,
        chart,
    } = build(options)?;
    debs.iter().try_for_each(|deb| deb::check(deb))?;
    for path in [debs, tarballs, vec![image, chart]].concat() {
        println!("{}", path.display());
    }
    Ok(())
}

pub fn build(options: PackageOptions) -> Result<Packages> {
    let staging = tempfile::tempdir()?;
    let (mut debs, mut tarballs, mut image_roots) = (Vec::new(), Vec::new(), Vec::new());
    fs::create_dir_all(OUTPUT)?;
    for arch in options.architectures() {
        let root = staging.path().join(arch.debian_name);
        tree::create(&root, &build_static(options, arch)?)?;

        say("Packing");
        let folder = root.with_extension("image");
        kubernetes::fill_image_root(&root, &folder)?;
        image_roots.push(ImageRoot { arch, folder });
        tarballs.push(pack_tarball(&root.join("usr"), arch)?);
        debs.push(deb::pack(&root, arch)?);
    }
    Ok(Packages {
        debs,
        tarballs,
        image: kubernetes::pack_image(&image_roots)?,
        chart: kubernetes::pack_chart()?,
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
    pack_folder(prefix, &name, &tarball)?;
    Ok(tarball)
}

/// Writes a tarball that unpacks to a copy of `folder` called `name`.
fn pack_folder(folder: &Path, name: &str, tarball: &Path) -> Result<()> {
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
        .args(["--directory".as_ref(), folder.as_os_str(), ".".as_ref()])
        .run()
}
