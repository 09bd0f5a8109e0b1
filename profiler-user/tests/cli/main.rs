//! The binary's flags and errors, and its clients against a daemon with a fake engine.

mod check;
mod history;
mod report;
mod support;
#[path = "../synthetic/mod.rs"]
mod synthetic;

use clap::CommandFactory;
use pinwatch::model::{Event, Loss, LossStage};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use support::*;

#[test]
fn the_definition_is_consistent_and_every_flag_is_documented() {
    let command = pinwatch::cli::Cli::command();
    command.clone().debug_assert();
    let page = include_str!("../../../docs/cli.md");
    let flags = command
        .get_subcommands()
        .flat_map(|command| command.get_arguments());
    for flag in flags.filter_map(|flag| flag.get_long()) {
        assert!(
            page.contains(&format!("| `--{flag}")),
            "docs/cli.md lacks --{flag}"
        );
    }
}

#[test]
fn bad_values_say_what_is_wanted() {
    for (arguments, hint) in [
        (&["watch", PID, "--min-duration", "5"][..], "such as 20ms"),
        (&["watch", PID, "--duration", "-1s"], "such as 20ms"),
        (
            &["watch", PID, "--duration", "99999999999999999999y"],
            "out of range",
        ),
        (&["watch", PID, "--format", "xml"], "text, json"),
        (&["watch", "0"], "give a process id"),
        (&["watch", "no-such-name"], "run `pinwatch list`"),
        (&["daemon", "--pid", "4294967295"], "give a process id"),
    ] {
        let outcome = Pinwatch::start(arguments).finish();
        assert_eq!(outcome.status, Some(2));
        assert!(
            outcome.stderr.contains(hint),
            "{arguments:?}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn a_named_daemon_is_never_done_without() {
    let folder = TempDir::new().unwrap();
    let socket = format!("{}/none.sock", folder.path().display());
    for command in [
        &["list"][..],
        &["watch", PID],
        &["check", PID],
        &["threads", PID],
    ] {
        let outcome = Pinwatch::start(&[command, &["--connect", &socket]].concat()).finish();
        outcome.assert_error(&format!("no daemon listens on {socket};"));
    }
    let daemon = Daemon::start();
    let outcome = Pinwatch::start(&["watch", "5000001", "--connect", &daemon.socket]).finish();
    outcome.assert_error(r"process 5000001 (\u001b[2J) is out of scope");
}

#[test]
fn the_daemon_refuses_a_socket_that_is_in_use() {
    let daemon = Daemon::start();
    let outcome = Pinwatch::start(&["daemon", "--pid", PID, "--socket", &daemon.socket]).finish();
    outcome.assert_error("a daemon already listens on");
}

#[test]
fn a_daemon_that_cannot_start_leaves_no_socket() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("pinwatch.sock");
    let arguments = ["daemon", "--pid", PID, "--socket", socket.to_str().unwrap()];
    Pinwatch::start(&arguments).finish().assert_error(PID);
    assert!(!socket.exists());
}

#[test]
fn list_shows_the_daemons_jvms_and_mentions_its_scope() {
    let daemon = Daemon::start();
    let outcome = Pinwatch::start(&["list", "--connect", &daemon.socket]).finish();
    assert_eq!(outcome.status, Some(0));
    assert_eq!(
        outcome.lines[1..],
        [r"5000000  21.0.10     ?           yes        Shop\u001b"]
    );
    assert!(
        outcome.stderr.contains("covers only pid 5000000"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn watch_exits_cleanly_on_a_signal() {
    let daemon = Daemon::start();
    for signal in [Signal::INT, Signal::TERM] {
        let watch = daemon.watch();
        kill_process(Pid::from_child(&watch.child), signal).unwrap();
        let outcome = watch.finish();
        assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    }
}

#[test]
fn watch_exits_cleanly_when_its_jvm_ends() {
    let daemon = Daemon::start();
    let watch = daemon.watch();
    daemon.hub.publish(Event::Detached { pid: jvm().pid });
    let outcome = watch.finish();
    assert_eq!(outcome.status, Some(0));
    assert_eq!(outcome.lines, [r#"{"type":"detached","pid":5000000}"#]);
}

#[test]
fn watch_exits_cleanly_after_its_duration_and_says_what_it_cannot_change() {
    let daemon = Daemon::start();
    let arguments = [
        "watch",
        PID,
        "--duration",
        "10ms",
        "--no-jni-probes",
        "--connect",
        &daemon.socket,
    ];
    let outcome = Pinwatch::start(&arguments).finish();
    assert_eq!(outcome.status, Some(0));
    assert!(
        outcome.stderr.contains("cannot change a running daemon"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn watch_notices_a_closed_pipe_with_nothing_to_print() {
    let daemon = Daemon::start();
    let watch = Pinwatch::start_reading(&["watch", PID, "--connect", &daemon.socket], 1);
    let outcome = watch.finish();
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    assert_eq!(
        outcome.lines,
        [r"attached to pid 5000000  Java 21.0.10  Shop\u001b"]
    );
}

#[test]
fn watch_prints_the_last_events_of_a_daemon_that_stops_and_then_fails() {
    let mut daemon = Daemon::start();
    let watch = daemon.watch();
    daemon.hub.publish(Event::Lost(Loss {
        pid: None,
        stage: LossStage::Kernel,
        count: 3,
    }));
    daemon.stop.take();
    let outcome = watch.finish();
    outcome.assert_error("has stopped");
    assert_eq!(
        outcome.lines,
        [r#"{"type":"lost","stage":"kernel","count":3,"pid":null}"#]
    );
}

#[test]
fn watch_fails_when_the_daemon_dies() {
    let mut daemon = Daemon::start();
    let watch = daemon.watch();
    daemon.kill.take();
    watch.finish().assert_error("broke");
}
