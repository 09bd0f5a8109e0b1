//! `cargo xtask record-images`: records the JVMs that the replay tests decode.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::arch::{self, Arch};
use crate::command::Run;
use crate::tools::cross;
use crate::workspace::build_with;
use crate::{jdk, vm};

const FOLDER: &str = "profiler-user/tests/replay";

pub fn record(only: Option<&Arch>) -> Result<()> {
    let classes = tempfile::tempdir()?;
    Command::new(jdk::ensure_home("21")?.join("bin/javac"))
        .args(["-encoding", "UTF-8", "-d"])
        .arg(classes.path())
        .args(["Held", "Bystanders"].map(|name| format!("{FOLDER}/{name}.java")))
        .run()?;
    for arch in arch::ALL {
        if only.is_some_and(|only| only != arch) {
            continue;
        }
        let arguments = ["build", "--package=pinwatch", "--example=record-images"];
        let recorder = build_with(cross::cargo_for(arch)?, &arguments, "record-images")?;
        let folder = Path::new(FOLDER).join("images").join(arch.rust_name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        if arch.is_host() {
            let homes = jdk::SUPPORTED.into_iter().map(jdk::ensure_home);
            Command::new(recorder)
                .args([classes.path(), &folder])
                .args(homes.collect::<Result<Vec<_>>>()?)
                .run()?;
        } else {
            vm::record_images(arch, &recorder, classes.path(), &folder)?;
        }
    }
    Ok(())
}
