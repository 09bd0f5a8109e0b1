//! `pinwatch run` on a real `mvn test`, whose tests run in JVMs that Surefire forks.

use serde_json::Value;

use crate::gate::assert_outcome;
use crate::harness::jdk;
use crate::harness::maven::{BUILD_LIMIT, MavenProject};
use crate::harness::process::{Outcome, Process, succeed};
use crate::harness::sandbox::{self, Namespace, PINWATCH};

/// Its dependencies are downloaded, so that the runs under the gate need no network.
fn project() -> MavenProject {
    let project = MavenProject::copy("tested");
    project.build(jdk::release(21), &["test"]);
    project
}

fn gate(project: &MavenProject, feature: u32, flags: &[&str], tests: &str) -> Outcome {
    let namespace = Namespace::new();
    let mut command = namespace.command("env");
    // Entering a mount namespace leaves the working folder.
    command.arg("--chdir").arg(project.path()).arg(*PINWATCH);
    project
        .configure(&mut command, jdk::release(feature))
        .env_remove("SUDO_UID");
    command.arg("run").args(flags).args([
        "--",
        "mvn",
        "--batch-mode",
        "--offline",
        "--quiet",
        "test",
    ]);
    let outcome = Process::spawn(command.arg(format!("-Dtest={tests}"))).finish_within(BUILD_LIMIT);
    println!("JDK {feature}, {flags:?}, {tests}:{}", outcome.stderr);
    outcome
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_a_brief_remote_call_under_a_monitor_fails_and_cold_classes_pass() {
    let project = project();
    let phrases = [
        "Rates.current does I/O or sleeps under a monitor",
        "Rates.java:16",
        "with 2 JVMs watched",
    ];
    assert_outcome(&gate(&project, 21, &[], "RemoteCallTest"), 1, &phrases);
    for _ in 0..3 {
        assert_outcome(
            &gate(&project, 25, &[], "DatabaseTest,RemoteCallTest"),
            0,
            &["PASSED 3 JVMs", "Once for each class:"],
        );
    }
    assert_outcome(
        &gate(&project, 25, &["--fail-on", "class_init"], "DatabaseTest"),
        1,
        &["--fail-on class_init allows none"],
    );

    let outcome = gate(&project, 21, &[], "PlainTest");
    assert_outcome(&outcome, 0, &["No JVM started a virtual thread"]);
    assert!(!outcome.stderr.contains("Gradle"));
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_two_runs_of_the_same_code_are_the_same_and_only_a_new_site_fails() {
    let project = project();
    let all = "DatabaseTest,RemoteCallTest";
    assert_outcome(
        &gate(&project, 21, &["-o", "innocent"], "DatabaseTest"),
        0,
        &[],
    );
    assert_outcome(
        &gate(
            &project,
            21,
            &["--baseline", "innocent", "-o", "first"],
            all,
        ),
        1,
        &["Rates.current"],
    );
    assert_outcome(
        &gate(&project, 21, &["--baseline", "first", "-o", "second"], all),
        0,
        &["As in the baseline: monitor_held in com.shop.Rates.current"],
    );

    let mut report = sandbox::without_daemon(*PINWATCH);
    report.current_dir(project.path()).args([
        "report",
        "second",
        "--baseline",
        "first",
        "--format",
        "json",
    ]);
    let comparison: Value = succeed(&mut report).parse().unwrap();
    let sites = comparison["sites"].as_array().unwrap();
    assert!(
        sites.len() > 1 && sites.iter().all(|site| site["change"] == "same"),
        "{}",
        sites[0]
    );
}
