//! The Rust release that builds the eBPF object, and the source of its `core`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::conda;
use crate::command::Run;

pub const VERSION: &str = "1.95.0";

const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// Cargo passes no flags to the rustc that compiles build scripts, so a wrapper adds `--sysroot`.
const RUSTC_SCRIPT: &str = "#!/bin/sh\nexec rustc --sysroot \"${0%/*}\" \"$@\"\n";

pub fn check_version() -> Result<()> {
    let found = Command::new("rustc").arg("--version").read()?;
    ensure!(
        found.split(' ').nth(1) == Some(VERSION),
        "the eBPF object is built with Rust {VERSION}, and {found} would give other bytes: \
         run `rustup toolchain install {VERSION}`, then `cargo +{VERSION} xtask ...`"
    );
    Ok(())
}

/// Fills `sysroot` with links to the toolchain and to the source of `core`, and returns a rustc
/// that uses it.
///
/// The BPF target has no prebuilt `core`. Cargo hashes the source's path, relative to the sysroot,
/// into symbol names, so it must be in the usual place whoever installed it.
pub fn link_sysroot(sysroot: &Path) -> Result<PathBuf> {
    let toolchain = PathBuf::from(ask_rustc("sysroot")?);
    let host = format!("lib/rustlib/{}", ask_rustc("host-tuple")?);
    link(&ensure_library_source(&toolchain)?, &sysroot.join(LIBRARY))?;
    link(&toolchain.join(&host), &sysroot.join(&host))?;

    let rustc = sysroot.join("rustc");
    fs::write(&rustc, RUSTC_SCRIPT)?;
    fs::set_permissions(&rustc, Permissions::from_mode(0o755))?;
    Ok(rustc)
}

fn ask_rustc(question: &str) -> Result<String> {
    Command::new("rustc").args(["--print", question]).read()
}

fn link(original: &Path, link: &Path) -> Result<()> {
    match fs::read_link(link) {
        Ok(old) if old == original => return Ok(()),
        Ok(_) => fs::remove_file(link)?,
        Err(_) => fs::create_dir_all(link.parent().context("the link has no folder")?)?,
    }
    symlink(original, link).with_context(|| format!("cannot create {}", link.display()))
}

fn ensure_library_source(toolchain: &Path) -> Result<PathBuf> {
    let own = toolchain.join(LIBRARY);
    if own.join("Cargo.lock").exists() {
        return Ok(own);
    }

    // Not `rustup component add`, which would change the user's toolchain.
    let package = format!("rust-src={VERSION}");
    let folder = conda::ensure(&format!("rust-src-{VERSION}"), &["--no-deps", &package])
        .context("the toolchain lacks rust-src, which `rustup component add rust-src` installs")?;
    Ok(folder.join(LIBRARY))
}
