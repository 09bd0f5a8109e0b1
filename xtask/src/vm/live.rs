//! Runs live tests in guests, with the binaries that were built here.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::guest::Guest;
use super::machine::Machine;
use crate::arch;
use crate::command::{Run, say};
use crate::jdk;
use crate::test::{EMULATED_PREFIX, GUEST_PREFIX, LiveTests};
use crate::tools::cross;

const TIME_LIMIT_PER_TEST: Duration = Duration::from_secs(300);
const JDKS: [&str; 3] = ["21", "25", "17"];

/// Between them, these use every probe and every kernel field that the probes read. Emulation is
/// ten times too slow for the whole suite, and for the tests that measure time.
const KERNEL_TESTS: [&str; 13] = [
    GUEST_PREFIX,
    "doctor::root_passes",
    "daemon::a_client_that_joins_late",
    "discovery::a_watch_without_a_pid",
    "discovery::a_jvm_in_a_container",
    "halts::a_frozen_carrier",
    "halts::a_short_pin",
    "lifecycle::a_jvm_that_is_killed",
    "probes::an_entry_probe",
    "probes::the_scheduler",
    "probes::a_killed_pinwatch",
    "saturation::a_spin_loop",
    "syscalls::",
];

/// No other run has an arm64 JVM, so these add what depends on the processor, on one kernel.
const ARM64_TESTS: [&str; 7] = [
    EMULATED_PREFIX,
    "call_targets::",
    "halts::a_jvm_that_was_halted",
    "lifecycle::holds_that_began",
    "native_calls::the_library",
    "saturation::a_native_call",
    "saturation::a_yield_loop",
];
const ARM64_KERNEL: &str = "6.12";

pub fn run(machine: &'static Machine, kernels: &[&str], filters: &[String]) -> Result<()> {
    let mut failed = Vec::new();
    for kernel in kernels {
        let mut default = Vec::from(KERNEL_TESTS.map(String::from));
        if machine.arch == arch::ARM64 && *kernel == ARM64_KERNEL {
            default.extend(ARM64_TESTS.map(String::from));
        }
        let filters = if filters.is_empty() {
            &default
        } else {
            filters
        };
        if let Err(error) = run_on(machine, kernel, filters) {
            failed.push(format!(
                "Linux {kernel} on {}: {error:#}",
                machine.arch.debian_name
            ));
        }
    }
    ensure!(failed.is_empty(), "{}", failed.join("; "));
    Ok(())
}

fn run_on(machine: &'static Machine, kernel: &str, filters: &[String]) -> Result<()> {
    let tests = LiveTests::select_for(machine.arch, filters, |_| true)?;
    ensure!(!tests.names.is_empty(), "no live test matches");
    let share = tempfile::tempdir()?;
    fill_share(machine, share.path(), &tests)?;
    let limit = TIME_LIMIT_PER_TEST * (tests.names.len() as u32 + 1);
    Guest::ensure(machine, kernel)?.run(share.path(), limit)
}

/// Puts the tests, and all that they run, in the folder that the guest sees as /share.
fn fill_share(machine: &Machine, share: &Path, tests: &LiveTests) -> Result<()> {
    say("Compiling the fixtures");
    Command::new("sh")
        .arg("profiler-user/tests/java/build.sh")
        .args([jdk::ensure_home(JDKS[1])?, share.join("fixtures")])
        .env("CC", cross::ensure_compiler(machine.arch)?)
        .run()?;
    let binary = tests
        .executable
        .ancestors()
        .nth(2)
        .context("the tests are in no target folder")?
        .join("pinwatch");
    let files = [
        (Path::new("xtask/vm/live-test.sh"), "test.sh"),
        (&tests.executable, "live"),
        (&binary, "pinwatch"),
    ];
    for release in JDKS {
        machine.copy_jdk(release, &share.join(format!("jdk-{release}")))?;
    }
    for (source, name) in files {
        Command::new("cp")
            .arg("-RL")
            .args([source, &share.join(name)])
            .run()?;
    }
    fs::write(
        share.join("binary-path"),
        binary.as_os_str().as_encoded_bytes(),
    )?;
    fs::write(share.join("names"), tests.names.join("\n"))?;
    Command::new("chmod").args(["-R", "a+rX"]).arg(share).run()
}
