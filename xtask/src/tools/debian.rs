//! Packages from other Debian releases and architectures than this machine's.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt;
use crate::arch::Arch;
use crate::command::Run;

/// Unpacks the packages, but not their dependencies, into `folder`. It needs no root.
pub fn unpack(folder: &Path, suite: &str, arch: &Arch, packages: &[&str]) -> Result<()> {
    Command::new("sh")
        .arg("xtask/src/tools/debian_unpack.sh")
        .arg(folder)
        .args([suite, &mirror()?, arch.debian_name])
        .args(packages)
        .run()
}

/// The Debian mirror that the user names, or else the one that this host's apt uses.
pub fn mirror() -> Result<String> {
    const ADVICE: &str = "apt knows no Debian mirror here: set PINWATCH_DEBIAN_MIRROR to one";
    apt::ensure_file(
        "/usr/share/keyrings/debian-archive-keyring.gpg",
        "debian-archive-keyring",
    )?;
    let from_apt = || {
        let mut apt = Command::new("apt-get");
        apt.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
        apt.read().ok()?.lines().next().map(str::to_owned)
    };
    if let Some(mirror) = env::var("PINWATCH_DEBIAN_MIRROR").ok().or_else(from_apt) {
        return Ok(mirror);
    }
    // apt learns a source's label only when it fetches the package lists.
    apt::update(ADVICE)?;
    from_apt().context(ADVICE)
}
