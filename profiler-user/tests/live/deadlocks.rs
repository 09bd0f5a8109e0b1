//! Each kind of deadlock, and waits that look like one but can end.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::harness::cases::each_at_once;
use crate::harness::jdk::{self, Jdk};
use crate::harness::jvm::{CARRIERS, Launch};
use crate::harness::output::Deadlock;
use crate::harness::report::Report;
use crate::harness::session::Session;

/// Twice as long as a real deadlock takes to be reported.
const LOOK_ALIKE_TIME: Duration = Duration::from_secs(2);

fn await_deadlock(session: &mut Session) -> Deadlock {
    let watch = &mut session.watch;
    watch.wait_until("a deadlock is reported", |seen| !seen.deadlocks.is_empty());
    watch.seen.deadlocks[0].clone()
}

/// Checks the report of a watch that saw the deadlock form, and of one that came afterwards.
fn check_deadlock(launch: &Launch, name: &str, kind: &str, details: impl Fn(&Deadlock, &Report)) {
    let mut session = Session::start(launch.clone(), &["lock_reentrant"]);
    let held = session.jvm.hold(name);
    let check = |session: &mut Session, is_late: bool| {
        let pins = session.confirm(&held);
        let deadlock = await_deadlock(session);
        let summary = &deadlock.summary;
        assert_eq!(
            (&*deadlock.kind, deadlock.ended),
            (kind, false),
            "{summary}"
        );
        assert_eq!(deadlock.pid, session.jvm.pid);
        assert_eq!(
            (deadlock.stuck_carriers, deadlock.carriers),
            (pins.len(), CARRIERS)
        );

        let threads: BTreeSet<u64> = deadlock.links.iter().map(|link| link.thread.id).collect();
        assert_eq!(
            threads.len(),
            deadlock.links.len(),
            "a thread is listed twice"
        );
        for pin in &pins {
            assert_eq!(pin.episode.began_before_attach, is_late, "{}", pin.episode);
            let mut involved = [&pin.op.thread].into_iter().chain(&pin.op.owner);
            assert!(
                involved.all(|thread| threads.contains(&thread.id)),
                "{threads:?}"
            );
        }
        details(&deadlock, &held);
    };
    check(&mut session, false);
    assert_eq!(session.watch.stop().deadlocks.len(), 1);
    check(&mut Session::attach(session.jvm), true);
}

/// The unmounted thread that everything hangs on is named, and is seen to lack a carrier.
fn assert_starved(deadlock: &Deadlock, report: &Report, frame: &str) {
    let id: u64 = report.facts.get("starved");
    let summary = &deadlock.summary;
    for words in ["2 of 2 carriers", "ReentrantLock", &format!("#{id}")] {
        assert!(summary.contains(words), "no {words:?} in {summary:?}");
    }
    let link = deadlock
        .links
        .iter()
        .find(|link| link.thread.id == id)
        .unwrap();
    assert_eq!(link.thread.state.as_deref(), Some("queued"));
    assert_eq!(link.thread.mounted, Some(false));
    assert_eq!(link.depends_on.as_ref().unwrap().kind, "carrier");
    let frames = link.thread.frame_names();
    assert!(frames.iter().any(|name| name == frame), "{frames:?}");
}

/// Two threads, each of which waits for the other.
fn assert_ring(deadlock: &Deadlock, resource: &str) {
    let [first, second] = &deadlock.links[..] else {
        panic!("{} links: {}", deadlock.links.len(), deadlock.summary);
    };
    for (link, other) in [(first, second), (second, first)] {
        let dependency = link.depends_on.as_ref().unwrap();
        assert_eq!(
            (&*dependency.kind, dependency.thread_id),
            ("owner", Some(other.thread.id))
        );
        assert_eq!(link.waits_for.as_ref().unwrap().kind, resource);
    }
}

pub fn check_unmounted_owner(launch: &Launch) {
    check_deadlock(
        launch,
        "deadlock_owner",
        "unmounted_owner",
        |deadlock, report| {
            assert_starved(deadlock, report, "fixture.Starvation.parkLocked");
        },
    );
}

pub fn check_unmounted_waiter(launch: &Launch) {
    check_deadlock(
        launch,
        "deadlock_waiter",
        "unmounted_waiter",
        |deadlock, report| {
            assert_starved(deadlock, report, "fixture.Starvation.pass");
            assert!(deadlock.summary.contains("free"), "{}", deadlock.summary);
        },
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_carrier_waits_for_an_unmounted_owner() {
    each_at_once(jdk::supported().map(Launch::from), check_unmounted_owner);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_carrier_waits_behind_an_unmounted_waiter() {
    each_at_once(jdk::supported().map(Launch::from), check_unmounted_waiter);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_cycle_of_locks() {
    each_at_once(jdk::long_term().map(Launch::from), |launch| {
        check_deadlock(launch, "deadlock_locks", "cycle", |deadlock, _| {
            assert_ring(deadlock, "synchronizer");
        });
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_cycle_of_monitors() {
    each_at_once([21, 23, 25].map(jdk::release).map(Launch::from), |launch| {
        check_deadlock(launch, "deadlock_monitors", "cycle", |deadlock, _| {
            assert_ring(deadlock, "monitor");
        });
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_cycle_of_class_initialisers() {
    each_at_once(jdk::supported().map(Launch::from), |launch| {
        check_deadlock(
            launch,
            "deadlock_class_init",
            "class_init",
            |deadlock, _| {
                assert_ring(deadlock, "class_init");
                assert!(
                    deadlock.summary.contains("Cycles$Right"),
                    "{}",
                    deadlock.summary
                );
            },
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn socket_reads_starve_the_poller() {
    let jdks = [22, 24, 25, 26, 27].map(jdk::release);
    each_at_once(jdks.map(Launch::from), |launch| {
        check_deadlock(
            launch,
            "deadlock_poller",
            "starved_poller",
            |deadlock, _| {
                let dependencies = deadlock.links.iter().flat_map(|link| &link.depends_on);
                let readers = dependencies.filter(|dependency| dependency.kind == "poller");
                assert_eq!(readers.count(), CARRIERS);
            },
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_deadlock_that_an_interrupt_breaks_is_reported_as_ended() {
    each_at_once(jdk::long_term(), |&jdk| {
        let mut session = Session::start(jdk, &["lock_reentrant"]);
        session.jvm.hold("deadlock_owner_interruptible");
        let formed = await_deadlock(&mut session);
        let released = session.jvm.release();
        session.confirm(&released);
        (session.watch).wait_until("it is sent again", |seen| seen.deadlocks.len() > 1);
        let ended = &session.watch.seen.deadlocks[1];
        assert_eq!(
            (ended.id, formed.ended, ended.ended),
            (formed.id, false, true)
        );
    });
}

pub fn check_look_alike(jdk: &'static Jdk, flags: &str, name: &str) {
    let mut session = Session::start(Launch::new(jdk, flags), &["lock_reentrant"]);
    let held = session.jvm.hold(name);
    session.confirm(&held);
    (session.watch).read_until(LOOK_ALIKE_TIME, |seen| !seen.deadlocks.is_empty());
    let released = session.jvm.release();
    assert!(
        released.pins().all(|op| op.end_ns.is_some()),
        "it could not end"
    );
    session.confirm(&released);
    let deadlocks = session.watch.stop().deadlocks;
    assert!(deadlocks.is_empty(), "on {jdk}: {}", deadlocks[0].summary);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_long_wait_that_can_still_end_is_no_deadlock() {
    let names = [
        "timed_behind_owner",
        "timed_behind_waiter",
        "timed_lock_cycle",
        "owner_behind_native_call",
        "behind_platform_owner",
        "readers_behind_timed_writer",
        "clinit_wait",
    ];
    for jdk in jdk::long_term() {
        each_at_once(names, |name| check_look_alike(jdk, "", name));
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn socket_reads_that_can_still_end_are_no_deadlock() {
    let names = [
        "timed_socket_reads",
        "socket_reads_with_spare_carrier",
        "select_on_every_carrier",
    ];
    each_at_once(names, |name| check_look_alike(jdk::release(25), "", name));
    each_at_once(jdk::long_term(), |jdk| {
        // On JDK 21 the pollers are platform threads anyway.
        let flags = if jdk.feature() == 21 {
            ""
        } else {
            "-Djdk.pollerMode=SYSTEM_THREADS"
        };
        check_look_alike(jdk, flags, "socket_reads_on_every_carrier");
    });
}
