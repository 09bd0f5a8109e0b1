//! `cargo xtask lint`: formatting and warnings.

use std::process::Command;

use anyhow::Result;

use crate::command::{Run, say};
use crate::tools::{conda, cross};
use crate::workspace::cargo;
use crate::{arch, ebpf};

const BUF_VERSION: &str = "1.66.0";
/// In `proto`. A release writes it with `buf build --exclude-source-info -o released.binpb`.
const RELEASED_INTERFACE: &str = "released.binpb";
const EVERYTHING: [&str; 4] = [
    "--workspace",
    "--all-targets",
    "--locked",
    "--features=pinwatch-fuzz/harness",
];
const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

pub fn run() -> Result<()> {
    say("Checking the formatting");
    cargo().args(["fmt", "--all", "--check"]).run()?;

    say("Checking the gRPC interface");
    let buf = conda::ensure(
        &format!("buf-{BUF_VERSION}"),
        &[&format!("buf={BUF_VERSION}")],
    )?;
    for arguments in [
        &["lint"][..],
        &["breaking", "--against", RELEASED_INTERFACE],
    ] {
        Command::new(buf.join("bin/buf"))
            .args(arguments)
            .current_dir("proto")
            .run()?;
    }

    say("Checking the host code");
    cargo().arg("check").args(EVERYTHING).run()?;
    cargo()
        .arg("clippy")
        .args(EVERYTHING)
        .args(DENY_WARNINGS)
        .run()?;

    for arch in arch::ALL {
        say(format!("Checking the code for {}", arch.debian_name));
        ebpf::cargo_for_probes("clippy", arch)?
            .args(DENY_WARNINGS)
            .run()?;
        // Only this crate and the probes' have code of their own for an architecture.
        cross::cargo_for(arch)?
            .args([
                "clippy",
                "--locked",
                "--all-targets",
                "--package=pinwatch-jvm",
            ])
            .args(DENY_WARNINGS)
            .run()?;
    }
    Ok(())
}
