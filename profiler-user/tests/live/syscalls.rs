//! The system call in which a carrier slept, and what ended it.

use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::cases::each;
use crate::harness::jdk;
use crate::harness::output::Episode;
use crate::harness::score::Pin;
use crate::harness::session::Session;

#[track_caller]
fn assert_syscall(episode: &Episode, number: libc::c_long, name: &str) {
    let syscall = episode.syscall.as_ref().unwrap();
    assert_eq!(
        (syscall.number.into(), syscall.name.as_deref()),
        (number, Some(name))
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_futex_wait_has_its_address_outcome_and_waker() {
    let cases = [
        ("futex_platform_waker", "woken"),
        ("futex_virtual_waker", "woken"),
        ("futex_timeout", "timed_out"),
        ("futex_native_wake", "woken"),
        ("futex_signal", "interrupted"),
    ];
    each(jdk::long_term(), |&jdk| {
        let mut session = Session::start(jdk, &["futex_virtual_waker", "futex_native_wake"]);

        for (name, outcome) in cases {
            let Pin { op, episode } = session.pin(name);
            assert_syscall(&episode, libc::SYS_futex, "futex");
            let futex = episode.futex().unwrap();
            assert_eq!(futex.outcome.as_deref(), Some(outcome), "{name}");
            match outcome {
                "woken" => {
                    let waker = futex.waker.as_ref();
                    assert!(
                        waker.is_some_and(|w| w.is(&op.facts.get("waker"))),
                        "{name}: {futex:?}"
                    );
                    let task = format!("/proc/{}/task/{}", episode.pid, futex.waker_tid.unwrap());
                    // The platform waker has exited by now.
                    assert!(
                        name == "futex_platform_waker" || Path::new(&task).exists(),
                        "{task}"
                    );
                }
                "timed_out" => assert!(
                    futex.waker_tid.is_none() && futex.waker.is_none(),
                    "{futex:?}"
                ),
                _ => {}
            }
            if episode.cause == "native_call" {
                let address: u64 = op.facts.get("address");
                assert_eq!(futex.address, format!("{address:#x}"));
            }
        }
        session.finish();
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn file_io_has_its_path_and_a_native_socket_call_its_peer() {
    each(jdk::long_term(), |&jdk| {
        let mut session = Session::start(jdk, &["file_fifo", "jni_socket"]);
        let Pin { op, episode } = session.pin("file_fifo");
        assert_syscall(&episode, libc::SYS_read, "read");
        let read = episode.syscall.unwrap();
        assert_eq!((read.path, read.peer), (Some(op.facts.get("path")), None));

        let Pin { op, episode } = session.pin("jni_socket");
        assert_syscall(&episode, libc::SYS_recvfrom, "recvfrom");
        assert_eq!(episode.syscall.unwrap().peer, Some(op.facts.get("peer")));
        session.finish();
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_watch_that_has_fallen_behind_still_gives_the_outcome() {
    let mut session = Session::start(jdk::release(21), &["futex_timeout"]);
    for _ in 0..4 {
        let Session { jvm, watch, .. } = &mut session;
        let last_id = watch.seen.episodes.keys().max().copied();
        let report = thread::scope(|scope| {
            let running = scope.spawn(|| jvm.run("futex_timeout 1 700"));
            watch.wait_until("the pin is seen", |seen| {
                seen.episodes.keys().max().copied() > last_id
            });
            watch.process.signal(Signal::STOP);
            running.join().unwrap()
        });
        thread::sleep(Duration::from_millis(20));
        session.watch.process.signal(Signal::CONT);
        let episode = session.confirm(&report).remove(0).episode;
        assert_eq!(
            episode.futex().unwrap().outcome.as_deref(),
            Some("timed_out")
        );
    }
}
