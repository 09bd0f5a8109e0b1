//! Installs the package in a guest, and uses the service as an operator would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::guest::Guest;
use super::machine::Machine;
use crate::arch::Arch;
use crate::command::{Run, say};
use crate::tools::{apt, cache, cross};
use crate::workspace::build_executable;
use crate::{jdk, package};

const X86_64_RECORDING: &str = "profiler-user/src/recording/recording-v1.pinwatch";
const KERNEL: &str = "6.1";
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
/// The last release on which a monitor pins and that has long-term support.
const JDK: &str = "21";

pub fn run(machine: &'static Machine, options: package::PackageOptions) -> Result<()> {
    let guest = Guest::ensure(machine, KERNEL)?;
    let mut packages = package::build(options.only(machine.arch))?;

    let share = tempfile::tempdir()?;
    let files = [
        (PathBuf::from("xtask/vm/service-test.sh"), "test.sh"),
        (packages.debs.remove(0), "pinwatch.deb"),
        (packages.tarballs.remove(0), "pinwatch.tar.gz"),
        (ensure_grpcurl(machine.arch)?, "grpcurl"),
        (PathBuf::from(X86_64_RECORDING), "x86-64.pinwatch"),
    ];
    for (source, name) in files {
        let target = share.path().join(name);
        Command::new("cp").arg("-RL").args([source, target]).run()?;
    }
    machine.copy_jdk(JDK, &share.path().join("runtime"))?;
    build_workload(machine.arch, &share.path().join("shop"))?;
    Command::new("chmod")
        .args(["-R", "a+rX"])
        .arg(share.path())
        .run()?;
    guest.run(share.path(), TIME_LIMIT)?;
    check_recording(&share.path().join("out/till.pinwatch"))
}

/// The guest may have another architecture than this machine.
fn check_recording(recording: &Path) -> Result<()> {
    let pinwatch = build_executable(&["build", "--package", "pinwatch"], "pinwatch")?;
    let report = Command::new(pinwatch).arg("report").arg(recording).read()?;
    ensure!(
        report.contains("Till.pay(Till.java:21)"),
        "the guest's recording lacks its pin here:\n{report}"
    );
    println!("ok: its recording renders on the host");
    Ok(())
}

/// Built from its source, because neither Debian nor conda-forge has it for arm64.
fn ensure_grpcurl(arch: &Arch) -> Result<PathBuf> {
    const VERSION: &str = "v1.9.3";
    apt::ensure_program("go", "golang-go")?;
    let folder = cache::ensure(
        &format!("grpcurl-{VERSION}-{}", arch.debian_name),
        |folder| {
            let go = |arguments: &[&str]| {
                Command::new("go")
                    .args(arguments)
                    .current_dir(folder)
                    // Go names these two architectures as Debian does.
                    .envs([("GOARCH", arch.debian_name), ("CGO_ENABLED", "0")])
                    .run()
            };
            let program = "github.com/fullstorydev/grpcurl/cmd/grpcurl";
            fs::create_dir_all(folder)?;
            go(&["mod", "init", "build"])?;
            go(&["get", &format!("{program}@{VERSION}")])?;
            go(&["build", program])
        },
    )?;
    Ok(folder.join("grpcurl"))
}

fn build_workload(arch: &Arch, folder: &Path) -> Result<()> {
    say("Compiling the guest's workload");
    fs::create_dir(folder)?;
    Command::new(jdk::ensure_home(JDK)?.join("bin/javac"))
        .args(["xtask/vm/Till.java", "-d"])
        .arg(folder)
        .run()?;
    Command::new(cross::ensure_compiler(arch)?)
        .args(["-O2", "-shared", "-fPIC", "xtask/vm/till.c", "-o"])
        .arg(folder.join("libtill.so"))
        .run()
}
