//! pinwatch's container image, and its Helm chart from `xtask/chart`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::image::{self, ImageRoot};
use super::{OUTPUT, VERSION, pack_folder, tree};
use crate::command::Run;

const CHART: &str = "xtask/chart";

/// Fills `folder` with the binary and its licences, out of the whole `package_root`.
pub fn fill_image_root(package_root: &Path, folder: &Path) -> Result<()> {
    for file in [
        "usr/bin/pinwatch",
        &format!("{}/copyright", tree::DOCUMENTS),
    ] {
        tree::copy(&package_root.join(file), &folder.join(file))?;
    }
    tree::set_modes(folder)
}

pub fn pack_image(roots: &[ImageRoot]) -> Result<PathBuf> {
    let archive = Path::new(OUTPUT).join(format!("pinwatch-{VERSION}.oci.tar"));
    let config = json!({
        "Entrypoint": ["pinwatch"],
        "Cmd": ["daemon"],
        "Env": ["PATH=/usr/bin"],
        "Labels": {
            "org.opencontainers.image.title": "pinwatch",
            "org.opencontainers.image.version": VERSION,
            "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
        },
    });
    image::write(
        &archive,
        &format!("localhost/pinwatch:{VERSION}"),
        roots,
        &config,
    )?;
    Ok(archive)
}

/// A packaged chart is a tarball of its folder. The alert rules and the dashboard go in with it.
pub fn pack_chart() -> Result<PathBuf> {
    let staging = tempfile::tempdir()?;
    let chart = staging.path().join("pinwatch");
    Command::new("cp").args(["-R", CHART]).arg(&chart).run()?;
    Command::new("cp")
        .args(["-R", "docs/monitoring"])
        .arg(&chart)
        .run()?;
    let description = chart.join("Chart.yaml");
    fs::write(
        &description,
        fs::read_to_string(&description)?.replace("@VERSION@", VERSION),
    )?;
    let archive = Path::new(OUTPUT).join(format!("pinwatch-{VERSION}.chart.tgz"));
    pack_folder(&chart, "pinwatch", &archive)?;
    Ok(archive)
}
