//! `cargo xtask test` and `test-slow`. Everything is built as the user; only the live tests'
//! executable runs as root.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::arch::{self, Arch};
use crate::command::{Run, as_root, say};
use crate::jdk;
use crate::tools::{apt, cross, postgresql, prometheus};
use crate::workspace::{build_with, cargo};

const SLOW_PREFIX: &str = "slow::";
const SOAK_PREFIX: &str = "soak::";
const HEALTHY_SOAK_PREFIX: &str = "soak_healthy::";
/// These tests change the machine that they run on, so only `test-vm` runs them.
pub const GUEST_PREFIX: &str = "guest::";
/// These repeat other tests with pins that are long enough for an emulated processor.
pub const EMULATED_PREFIX: &str = "emulated::";

/// Programs that the live tests call, each with its Debian package.
const PROGRAMS: [(&str, &str); 7] = [
    ("gcc", "gcc"),
    ("musl-gcc", "musl-tools"),
    ("mount", "mount"),
    ("setpriv", "util-linux"),
    ("taskset", "util-linux"),
    ("tmux", "tmux"),
    ("unshare", "util-linux"),
];

/// The tests of a real service. Only they need PostgreSQL and these libraries.
const SERVICE_PREFIXES: [&str; 2] = ["tomcat::", HEALTHY_SOAK_PREFIX];
const SERVICE_JARS: [(&str, &str); 5] = [
    ("tomcat10-embed-core.jar", "libtomcat10-embed-java"),
    (
        "jakarta-annotation-api.jar",
        "libjakarta-annotation-api-java",
    ),
    ("HikariCP.jar", "libhikaricp-java"),
    ("slf4j-api.jar", "libslf4j-java"),
    ("postgresql.jar", "libpostgresql-jdbc-java"),
];

/// Only the tests with this in their names need these libraries.
const LIBRARY_MARK: &str = "_in_libraries";
const LIBRARY_JARS: [(&str, &str); 4] = [
    ("HikariCP.jar", "libhikaricp-java"),
    ("h2.jar", "libh2-java"),
    ("slf4j-api.jar", "libslf4j-java"),
    ("logback-classic.jar", "liblogback-java"),
];

/// Names a pinwatch binary for the live tests to run in place of the one that they are built with.
const BINARY_VARIABLE: &str = "PINWATCH_TEST_BINARY";

/// Only the tests with this in their names need browsers and pprof.
const REPORT_MARK: &str = "reports";
const REPORT_PROGRAMS: [(&str, &str); 4] = [
    ("chromium", "chromium"),
    ("firefox-esr", "firefox-esr"),
    ("go", "golang-go"),
    ("ip", "iproute2"),
];

/// Only the tests with this in their names need Maven, and Maven Central.
const MAVEN_MARK: &str = "in_a_maven_build";

/// Variables that the live tests need from the user's environment, which sudo resets.
const FORWARDED_VARIABLES: [&str; 7] = [
    "MAVEN_OPTS",
    "PATH",
    BINARY_VARIABLE,
    "PINWATCH_BENCH_WORKLOAD",
    "PINWATCH_TEST_SCREENSHOTS",
    "RUST_BACKTRACE",
    "RUST_TEST_NOCAPTURE",
];

pub fn run(filters: &[String], every_jdk: bool) -> Result<()> {
    say("Running the unprivileged tests");
    cargo()
        .args(["test", "--workspace", "--locked", "--"])
        .args(filters)
        .run()?;
    for arch in arch::ALL.into_iter().filter(|arch| !arch.is_host()) {
        say(format!(
            "Building for {}, and decoding its JVMs under emulation",
            arch.debian_name
        ));
        for tests in [
            ["--package=pinwatch", "--test=replay"],
            ["--package=pinwatch-jvm", "--lib"],
        ] {
            cross::cargo_for(arch)?
                .args(["test", "--locked"])
                .args(tests)
                .arg("--")
                .args(filters)
                .run()?;
        }
    }

    let others = [
        SLOW_PREFIX,
        SOAK_PREFIX,
        HEALTHY_SOAK_PREFIX,
        GUEST_PREFIX,
        EMULATED_PREFIX,
    ];
    let tests = LiveTests::select(filters, |name| {
        !others.iter().any(|it| name.starts_with(it))
    })?;
    if tests.names.is_empty() && !filters.is_empty() {
        say("No live test matches");
        return Ok(());
    }
    let omitted = if every_jdk { "" } else { jdk::USUALLY_OMITTED };
    tests.run(&[&format!("PINWATCH_TEST_OMITTED_RELEASES={omitted}")])
}

pub fn run_slow(filters: &[String]) -> Result<()> {
    let tests = LiveTests::select(filters, |name| name.starts_with(SLOW_PREFIX))?;
    let early_access = jdk::ensure_home(jdk::EARLY_ACCESS)?;
    let early_access = format!("PINWATCH_TEST_EARLY_JDK={}", early_access.display());
    tests.run(&[&early_access])
}

pub fn soak(minutes: u32) -> Result<()> {
    let log = env::current_dir()?.join("target/soak.log");
    say(format!(
        "The kernel's log and the daemon's footprint go to {}",
        log.display()
    ));
    let log = format!("PINWATCH_TEST_SOAK_LOG={}", log.display());
    run_soak(SOAK_PREFIX, minutes, &[&log])
}

pub fn soak_healthy(minutes: u32) -> Result<()> {
    run_soak(HEALTHY_SOAK_PREFIX, minutes, &[])
}

fn run_soak(prefix: &str, minutes: u32, settings: &[&str]) -> Result<()> {
    let wanted = |name: &str| name.starts_with(prefix);
    // Only pinwatch needs to be optimised, so a binary that is given saves the release build.
    let tests = if env::var_os(BINARY_VARIABLE).is_some() {
        LiveTests::select(&[], wanted)?
    } else {
        let arguments = [
            "test",
            "--release",
            "--package",
            "pinwatch",
            "--test",
            "live",
        ];
        LiveTests::build(Arch::host()?, &arguments, &[], wanted)?
    };
    let minutes = format!("PINWATCH_TEST_SOAK_MINUTES={minutes}");
    tests.run(&[settings, &[&minutes, "RUST_TEST_NOCAPTURE=1"]].concat())
}

pub struct LiveTests {
    pub executable: PathBuf,
    pub names: Vec<String>,
}

impl LiveTests {
    /// Builds the live tests, and picks those that match a filter and are `wanted`.
    pub fn select(filters: &[String], wanted: impl Fn(&str) -> bool) -> Result<Self> {
        Self::select_for(Arch::host()?, filters, wanted)
    }

    pub fn select_for(
        arch: &Arch,
        filters: &[String],
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        // Dependencies get the same features as in the unprivileged tests, and are not rebuilt.
        let scope = if arch.is_host() {
            "--workspace"
        } else {
            "--package=pinwatch"
        };
        Self::build(arch, &["test", scope, "--test", "live"], filters, wanted)
    }

    fn build(
        arch: &Arch,
        arguments: &[&str],
        filters: &[String],
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let building = [arguments, &["--no-run"]].concat();
        let executable = build_with(cross::cargo_for(arch)?, &building, "live")?;
        let names = cross::cargo_for(arch)?
            .args(arguments)
            .args(["--quiet", "--", "--ignored", "--list"])
            .args(filters)
            .read()?
            .lines()
            .filter_map(|line| line.strip_suffix(": test"))
            .filter(|name| wanted(name))
            .map(str::to_owned)
            .collect();
        Ok(Self { executable, names })
    }

    /// `settings` are variables for the tests, as `NAME=VALUE`.
    fn run(&self, settings: &[&str]) -> Result<()> {
        // Given no names, the executable would run every test.
        ensure!(!self.names.is_empty(), "no live test matches");
        if self.names.iter().any(|name| name.contains(REPORT_MARK)) {
            for (program, package) in REPORT_PROGRAMS {
                apt::ensure_program(program, package)?;
            }
        }
        if self
            .names
            .iter()
            .any(|name| SERVICE_PREFIXES.iter().any(|it| name.starts_with(it)))
        {
            ensure_service()?;
        }
        if self.names.iter().any(|name| name.contains(LIBRARY_MARK)) {
            ensure_jars(&LIBRARY_JARS)?;
        }
        if self.names.iter().any(|name| name.contains(MAVEN_MARK)) {
            apt::ensure_program("mvn", "maven")?;
            postgresql::ensure()?;
        }
        let prometheus = prometheus::ensure()?;
        let status = with_jdks("run the live tests")?
            .arg(assignment("PINWATCH_TEST_PROMETHEUS", prometheus.into()))
            .args(settings)
            .arg(&self.executable)
            // The tests measure time, so they must not compete for CPUs.
            .args(["--ignored", "--test-threads=1", "--exact"])
            .args(&self.names)
            .current_dir("profiler-user")
            .status()?;
        ensure!(status.success(), "the live tests failed ({status})");
        Ok(())
    }
}

/// Installs the JDKs and programs that the live tests' harness needs. Returns an `env` command that
/// runs as root with the harness's variables set, to which the caller adds the program.
pub fn with_jdks(purpose: &str) -> Result<Command> {
    for (program, package) in PROGRAMS {
        apt::ensure_program(program, package)?;
    }
    let versions = jdk::SUPPORTED.into_iter().chain([jdk::TOO_OLD]);
    let homes = versions.map(jdk::ensure_home);
    let homes = env::join_paths(homes.collect::<Result<Vec<_>>>()?)
        .context("the tool cache has a colon in its path: set PINWATCH_CACHE")?;
    say(format!("Starting to {purpose}"));
    let mut command = as_root("env", &format!("{purpose}, with eBPF programs"))?;
    command.arg(assignment("PINWATCH_TEST_JDKS", homes));
    command.args(
        FORWARDED_VARIABLES
            .iter()
            .filter_map(|name| Some(assignment(name, env::var_os(name)?))),
    );
    Ok(command)
}

pub fn ensure_service() -> Result<()> {
    ensure_jars(&SERVICE_JARS)?;
    postgresql::ensure()
}

fn ensure_jars(jars: &[(&str, &str)]) -> Result<()> {
    for (jar, package) in jars {
        apt::ensure_file(&format!("/usr/share/java/{jar}"), package)?;
    }
    Ok(())
}

fn assignment(name: &str, value: OsString) -> OsString {
    OsString::from_iter([name.into(), "=".into(), value])
}
