//! `pinwatch run`, on JVMs that live for a fifth of a second.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use quick_xml::events::Event;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::cases::each;
use crate::harness::fixtures;
use crate::harness::jdk::{self, Jdk};
use crate::harness::jvm::Launch;
use crate::harness::process::{self, Outcome, Process, succeed};
use crate::harness::sandbox::{self, Namespace, PINWATCH};

/// Has room for a slow disk under a JVM's start, and none for the fixture's pin.
const BUDGET: [&str; 2] = ["--max-episode", "60ms"];

/// Runs a script in which `checkout` is the fixture's command line.
fn gate(mut pinwatch: Command, jdk: &Jdk, flags: &[&str], script: &str) -> Command {
    let script =
        format!(r#"checkout() {{ "$JAVA" -cp "$CLASSES" gate.Checkout "$@"; }}; {script}"#);
    pinwatch
        .env("JAVA", jdk.home.join("bin/java"))
        .env("CLASSES", fixtures::folder());
    pinwatch.env_remove("SUDO_UID").arg("run").args(flags);
    pinwatch.args(["--", "sh", "-c", &script]);
    pinwatch
}

fn run(jdk: &Jdk, flags: &[&str], script: &str) -> Outcome {
    let namespace = Namespace::new();
    process::run(&mut gate(namespace.command(*PINWATCH), jdk, flags, script))
}

#[track_caller]
pub fn assert_outcome(outcome: &Outcome, code: i32, phrases: &[&str]) {
    assert_eq!(outcome.code, Some(code), "{}", outcome.stderr);
    let text = Vec::from_iter(outcome.stderr.split_whitespace()).join(" ");
    for phrase in phrases {
        assert!(
            text.contains(phrase),
            "no {phrase:?} in\n{}",
            outcome.stderr
        );
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn one_early_pin_fails_with_its_stack_and_the_fixed_program_passes() {
    each(jdk::supported(), |&jdk| {
        let (mode, breach, guilty) = if jdk.monitors_pin() {
            (
                "monitor",
                "monitor_held",
                "payUnderMonitor(Checkout.java:37) <== holds monitor gate.Checkout",
            )
        } else {
            (
                "initializer",
                "class_init",
                "<clinit>(Checkout.java:60) <== initialising gate.Checkout$Rates",
            )
        };
        let breach = format!("{breach} in Checkout.callBank lasted");
        let phrases = [
            &breach,
            "at gate.Checkout.callBank(Checkout.java:51)",
            guilty,
            "Fix:",
        ];
        assert_outcome(&run(jdk, &BUDGET, &format!("checkout {mode}")), 1, &phrases);
        assert_outcome(&run(jdk, &BUDGET, "checkout lock"), 0, &["PASSED 1 JVM"]);
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn forked_and_orphaned_jvms_are_watched_and_strangers_are_not() {
    let jdk = jdk::release(21);
    assert_outcome(
        &run(jdk, &[], "checkout fork monitor"),
        1,
        &["with 2 JVMs watched"],
    );
    // The pipe ends only with the JVM, whose parent has long gone.
    assert_outcome(
        &run(jdk, &[], "(checkout monitor &) | cat"),
        1,
        &["monitor_held"],
    );

    let namespace = Namespace::new();
    let script = "echo ready; cat; checkout lock";
    let mut gated = Process::spawn(&mut gate(
        namespace.command(*PINWATCH),
        jdk,
        &BUDGET,
        script,
    ));
    assert_eq!(gated.line(), "ready\n");
    let mut stranger = Launch::from(jdk).start_through(|java| namespace.command(java));
    stranger.run("sync_sleep 2");
    assert_outcome(&gated.finish(), 0, &["PASSED 1 JVM"]);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn seeing_no_jvm_or_missing_one_is_no_pass() {
    let jdk = jdk::release(21);
    assert_outcome(&run(jdk, &[], "true"), 2, &["started no JVM"]);
    let old = r#"sleep 1 | "$JAVA" -cp "$CLASSES" legacy.Idle"#;
    assert_outcome(
        &run(jdk::release(17), &[], old),
        2,
        &["No JVM could be watched"],
    );

    let namespace = Namespace::new();
    // Without a shell between them, nsenter would stop whenever pinwatch does.
    let mut pinwatch = namespace.command("sh");
    pinwatch.args(["-c", r#""$@"; exit $?"#, "sh", *PINWATCH]);
    let script = "checkout lock; kill -STOP $PPID; checkout monitor; kill -CONT $PPID";
    let outcome = process::run(&mut gate(pinwatch, jdk, &BUDGET, script));
    assert_outcome(&outcome, 2, &["before it was watched"]);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_command_keeps_its_streams_its_failure_and_its_signals() {
    let (jdk, namespace) = (jdk::release(21), Namespace::new());
    let script = "read line; echo $line; echo complaint >&2; checkout monitor; exit 7";
    let mut gated = Process::spawn(&mut gate(namespace.command(*PINWATCH), jdk, &[], script));
    gated.send("input");
    let outcome = gated.finish();
    assert_outcome(&outcome, 7, &["complaint", "monitor_held"]);
    assert_eq!(outcome.stdout, "input\n");

    assert_outcome(
        &run(jdk, &[], "kill -TERM $PPID; exec sleep 60"),
        128 + Signal::TERM.as_raw(),
        &[],
    );
    let absent = process::run(namespace.command(*PINWATCH).args(["run", "--", "/absent"]));
    assert_outcome(&absent, 2, &["cannot start /absent"]);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_held_share_the_allow_list_and_junit() {
    let (jdk, folder) = (jdk::release(21), tempfile::tempdir().unwrap());
    let [list, xml] =
        ["allowed", "junit.xml"].map(|name| format!("{}/{name}", folder.path().display()));
    assert_outcome(
        &run(jdk, &["--max-held", "0.1%"], "checkout monitor"),
        1,
        &["over --max-held 0.1%"],
    );
    assert_outcome(&run(jdk, &["--max-held", "99"], "checkout monitor"), 0, &[]);

    fs::write(&list, "monitor_held Checkout.payUnderMonitor\n").unwrap();
    let flags = [&BUDGET[..], &["--allow", &list, "--junit", &xml]].concat();
    assert_outcome(
        &run(jdk, &flags, "checkout monitor"),
        0,
        &["Excused: monitor_held"],
    );
    assert_outcome(
        &run(jdk, &flags, "checkout monitor; checkout initializer"),
        1,
        &["class_init"],
    );
    let text = fs::read_to_string(xml).unwrap();
    let mut reader = quick_xml::Reader::from_str(&text);
    let events = std::iter::from_fn(|| {
        Some(reader.read_event().unwrap()).filter(|event| *event != Event::Eof)
    });
    assert_eq!(
        events
            .filter(|event| matches!(event, Event::End(_)))
            .count(),
        5,
        "{text}"
    );
    assert!(
        text.contains(r#"failures="1" errors="0" skipped="1""#),
        "{text}"
    );
    assert!(text.contains("&lt;clinit&gt;(Checkout.java:60)"), "{text}");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn find_fix_and_compare() {
    let (jdk, folder) = (jdk::release(21), tempfile::tempdir().unwrap());
    let [old, new] = [("monitor", 1), ("lock", 0)].map(|(mode, code)| {
        let path = format!("{}/{mode}", folder.path().display());
        let flags = [&BUDGET[..], &["--output", &path]].concat();
        assert_outcome(
            &run(jdk, &flags, &format!("checkout {mode}")),
            code,
            &["saved"],
        );
        path
    });
    let mut report = sandbox::without_daemon(*PINWATCH);
    let comparison = succeed(report.args(["report", &new, "--baseline", &old, "--format", "json"]));
    let site = &comparison.parse::<Value>().unwrap()["sites"][0];
    assert_eq!(site["change"], "gone", "{comparison}");
    assert_eq!(site["guilty_frame"], "gate.Checkout.payUnderMonitor");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn under_sudo_the_command_and_the_files_are_the_invoking_users() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    fs::write(
        folder.path().join("passwd"),
        "builder:x:54321:54322::/home/builder:/bin/sh\n",
    )
    .unwrap();
    fs::write(
        folder.path().join("group"),
        "docker:x:54323:other,builder\nadm:x:4:other\n",
    )
    .unwrap();
    // The mounts are seen only in the test's own namespace.
    let script = r#"cd "$1" && mount --bind passwd /etc/passwd && mount --bind group /etc/group &&
        exec "$0" run --output saved -- sh -c 'echo $(id -u; id -G) $HOME $USER; grep CapPrm /proc/self/status'"#;
    let namespace = Namespace::new();
    let mut command = namespace.command("sh");
    command.args(["-c", script, *PINWATCH]).arg(folder.path());
    let outcome = process::run(command.envs([("SUDO_UID", "54321"), ("SUDO_GID", "54322")]));
    let expected = "54321 54322 54323 /home/builder builder\nCapPrm:\t0000000000000000\n";
    assert_eq!(outcome.stdout, expected, "{}", outcome.stderr);
    let saved = fs::metadata(folder.path().join("saved")).unwrap();
    assert_eq!((saved.uid(), saved.mode() & 0o777), (54321, 0o600));
}
