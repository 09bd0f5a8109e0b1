//! Records the replay tests' images of JVMs that this machine cannot run.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::guest::Guest;
use super::machine::Machine;
use crate::arch::Arch;
use crate::command::Run;

const KERNEL: &str = "6.12";
const JDKS: [&str; 2] = ["21", "25"];
const TIME_LIMIT: Duration = Duration::from_secs(20 * 60);
const SCRIPT: &str =
    "/share/record /share/classes /share/out /share/jdk-* && sync && echo guest: passed\n";

/// Runs `recorder`, which is built for `arch`, on the compiled `classes`, and copies its images to `folder`.
pub fn record_images(arch: &Arch, recorder: &Path, classes: &Path, folder: &Path) -> Result<()> {
    let (machine, share) = (Machine::of(arch)?, tempfile::tempdir()?);
    let share = share.path();
    let copy =
        |source: &Path, target: &Path| Command::new("cp").arg("-RT").args([source, target]).run();
    copy(recorder, &share.join("record"))?;
    copy(classes, &share.join("classes"))?;
    fs::write(share.join("test.sh"), SCRIPT)?;
    for release in JDKS {
        machine.copy_jdk(release, &share.join(format!("jdk-{release}")))?;
    }
    Guest::ensure(machine, KERNEL)?.run(share, TIME_LIMIT)?;
    copy(&share.join("out"), folder)
}
