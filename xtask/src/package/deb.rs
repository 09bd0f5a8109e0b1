//! Turns the tree of files into a Debian package, with the templates in `xtask/debian`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};

use super::{OUTPUT, VERSION, tree};
use crate::arch::Arch;
use crate::command::{Run, say};
use crate::tools::apt;

const TEMPLATES: &str = "xtask/debian";
const CONTROL_FILES: [&str; 4] = ["conffiles", "postinst", "postrm", "prerm"];

pub fn pack(root: &Path, arch: &Arch) -> Result<PathBuf> {
    apt::ensure_program("dpkg-deb", "dpkg")?;
    let changelog = root.join(tree::DOCUMENTS).join("changelog");
    let date = Command::new("date").arg("--rfc-email").read()?;
    fs::write(
        &changelog,
        fill_template("changelog", arch)?.replace("@DATE@", &date),
    )?;
    tree::compress(&changelog)?;
    tree::copy(
        &Path::new(TEMPLATES).join("lintian-overrides"),
        &root.join("usr/share/lintian/overrides/pinwatch"),
    )?;

    let in_root = |script| {
        Command::new("sh")
            .args(["-c", script])
            .current_dir(root)
            .read()
    };
    let kilobytes = in_root("du --summarize --apparent-size -k . | cut -f 1")?;
    let sums = in_root("find usr -type f -exec md5sum {} + | sort -k 2")?;
    let folder = root.join("DEBIAN");
    for name in CONTROL_FILES {
        tree::copy(&Path::new(TEMPLATES).join(name), &folder.join(name))?;
    }
    fs::write(folder.join("md5sums"), sums + "\n")?;
    fs::write(
        folder.join("control"),
        fill_template("control", arch)?.replace("@SIZE@", &kilobytes),
    )?;
    tree::set_modes(root)?;

    let deb = Path::new(OUTPUT).join(format!("pinwatch_{VERSION}_{}.deb", arch.debian_name));
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "-z6", "--build"])
        .args([root, &deb])
        .stdout(io::stderr())
        .run()?;
    Ok(deb)
}

pub fn check(deb: &Path) -> Result<()> {
    apt::ensure_program("lintian", "lintian")?;
    say("Running lintian");
    Command::new("lintian")
        .args(["--allow-root", "--fail-on", "error"])
        .arg(deb)
        .stdout(io::stderr())
        .run()
}

fn fill_template(template: &str, arch: &Arch) -> Result<String> {
    let text = fs::read_to_string(Path::new(TEMPLATES).join(template))
        .with_context(|| format!("cannot read {TEMPLATES}/{template}"))?;
    // The variables that Debian's own tools read.
    let name = env::var("DEBFULLNAME").unwrap_or_else(|_| "pinwatch maintainers".into());
    let address = env::var("DEBEMAIL").unwrap_or_else(|_| "maintainers@pinwatch.invalid".into());
    Ok(text
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", arch.debian_name)
        .replace("@MAINTAINER@", &format!("{name} <{address}>")))
}
