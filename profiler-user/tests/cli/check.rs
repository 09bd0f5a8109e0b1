//! `check` and `threads`.

use std::time::SystemTime;

use pinwatch::model::{Deadlock, DeadlockKind, Event};

use crate::support::*;

fn run(daemon: &Daemon, arguments: &[&str]) -> Outcome {
    Pinwatch::start(&[arguments, &["--connect", &daemon.socket]].concat()).finish()
}

#[test]
fn a_healthy_jvm_gives_status_0_and_no_progress_in_a_pipe() {
    let outcome = run(&Daemon::start(), &["check", PID]);
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    assert_eq!(
        outcome.lines[..2],
        [
            r"HEALTHY  pid 5000000  Java 21.0.10  Shop\u001b",
            "This JVM has started no virtual thread."
        ]
    );
}

#[test]
fn a_deadlock_gives_status_1_without_waiting() {
    let daemon = Daemon::start();
    let deadlock = Deadlock {
        id: 1,
        pid: jvm().pid,
        detected_time: SystemTime::UNIX_EPOCH,
        ended: false,
        kind: DeadlockKind::Cycle,
        summary: "Two threads wait for each other.".into(),
        stuck_carriers: 2,
        carriers: 2,
        links: Vec::new(),
    };
    daemon.hub.publish(Event::Deadlock(deadlock.into()));
    let outcome = run(
        &daemon,
        &["check", "--duration", "100years", "--format", "json"],
    );
    assert_eq!((outcome.status, outcome.lines.len()), (Some(1), 1));
    let diagnosis: serde_json::Value = serde_json::from_str(&outcome.lines[0]).unwrap();
    assert_eq!(diagnosis["verdict"], "deadlocked");
    assert_eq!(diagnosis["findings"][0]["code"], "carriers_deadlocked");
}

#[test]
fn seeing_nothing_gives_status_2() {
    let outcome = run(&Daemon::start(), &["check", PID, "--duration", "0s"]);
    assert_eq!(outcome.status, Some(2));
    assert!(
        outcome.lines[0].starts_with("UNKNOWN"),
        "{:?}",
        outcome.lines
    );
}

#[test]
fn threads_asks_the_daemon() {
    let daemon = Daemon::start();
    let outcome = run(&daemon, &["threads", "--format", "json"]);
    assert_eq!(outcome.status, Some(0));
    assert_eq!(
        outcome.lines,
        [
            r#"{"pid":5000000,"total":0,"at_least":false,"examined":0,"sampled":false,"tracks_all":true,"custom_scheduler":false,"groups":[],"pod":null}"#
        ]
    );
    run(&daemon, &["threads", "5000001"]).assert_error("out of scope");
}
