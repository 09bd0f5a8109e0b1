//! Deadlocks that need hold no carrier.

use std::collections::BTreeSet;
use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Counts, G1, ZGC, assert_text, launch, start};
use crate::daemon::{Daemon, client};
use crate::harness::cases::each_at_once;
use crate::harness::check::Check;
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::output::Deadlock;
use crate::harness::time::{patience, wait_until};
use crate::history::stored;

#[derive(Clone, Copy)]
pub struct Cycle {
    pub scenario: &'static str,
    kind: &'static str,
    /// One of each of the two threads.
    frames: [&'static str; 2],
}

impl fmt::Display for Cycle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.scenario)
    }
}

pub const MONITORS: Cycle = Cycle {
    scenario: "hang_monitors 20",
    kind: "cycle",
    frames: ["fixture.Hangs.transfer", "fixture.Hangs.audit"],
};
pub const WATCHDOG: Cycle = Cycle {
    scenario: "hang_watchdog 20",
    kind: "cycle",
    frames: ["fixture.Hangs.armTimer", "fixture.Hangs.expire"],
};
const LOCKS: Cycle = Cycle {
    scenario: "hang_locks",
    kind: "cycle",
    frames: ["fixture.Hangs.lockBoth"; 2],
};
const JOIN: Cycle = Cycle {
    scenario: "hang_join",
    kind: "cycle",
    frames: ["fixture.Hangs.awaitChild", "fixture.Hangs.closeSession"],
};
const CLASS_INIT: Cycle = Cycle {
    scenario: "hang_class_init",
    kind: "class_init",
    frames: [
        "fixture.Hangs$Schema.<clinit>",
        "fixture.Hangs$Dialect.<clinit>",
    ],
};

/// A deadlock is answered as soon as it is proven, so a long window costs nothing.
#[track_caller]
pub fn find(jvm: &Jvm) -> Deadlock {
    let diagnosis = Check::start(jvm.pid, patience() / 2).finish();
    diagnosis.assert_verdict("deadlocked");
    diagnosis.deadlock.expect("the deadlock is not described")
}

impl Cycle {
    pub fn start(&self, launch: &Launch) -> Jvm {
        start(launch, &[self.scenario])
    }

    pub fn check(&self, launch: &Launch) {
        let mut jvm = self.start(launch);
        let deadlock = find(&jvm);
        self.assert_is(&deadlock, &mut jvm);
        if !launch.monitors_pin() {
            assert_eq!(deadlock.stuck_carriers, 0, "{}", deadlock.summary);
        }
    }

    /// Each of the program's two threads waits for the other. Any further link only waits behind them.
    #[track_caller]
    pub fn assert_is(&self, deadlock: &Deadlock, jvm: &mut Jvm) {
        let summary = &deadlock.summary;
        assert_eq!(
            (&*deadlock.kind, deadlock.ended),
            (self.kind, false),
            "{summary}"
        );
        let members = Counts::of(jvm).holders;
        assert_eq!(members.len(), 2);
        let mut frames = BTreeSet::new();
        for &id in &members {
            let link = deadlock.links.iter().find(|link| link.thread.id == id);
            let link = link.unwrap_or_else(|| panic!("no thread #{id} in {summary}"));
            let other = members.iter().copied().find(|&other| other != id);
            assert_eq!(
                link.depends_on.as_ref().and_then(|it| it.thread_id),
                other,
                "{summary}"
            );
            frames.extend(link.thread.frame_names());
        }
        assert!(
            self.frames.iter().all(|frame| frames.contains(*frame)),
            "{frames:?}"
        );
    }
}

pub fn check_cycles(launch: &Launch) {
    each_at_once([MONITORS, WATCHDOG, LOCKS, JOIN, CLASS_INIT], |cycle| {
        cycle.check(launch)
    });
}

/// Where monitors pin, these requests starve the carriers first.
pub fn check_hand_off(launch: &Launch) {
    let jvm = start(launch, &["hang_hand_off 10"]);
    let text = assert_text(&jvm, &["Hangs.transact", "Hangs.query"]);
    assert!(
        text.starts_with("DEADLOCKED") || text.starts_with("BOTTLENECKED"),
        "{text}"
    );
}

/// Heavyweight monitors only, stack locks, and the default.
pub fn locking_modes(feature: u32, collector: &str) -> [Launch; 3] {
    [0, 1, 2].map(|mode| launch(feature, &format!("{collector} -XX:LockingMode={mode}")))
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn each_kind_of_cycle_is_a_deadlock() {
    check_cycles(&launch(25, ZGC));
    check_cycles(&launch(21, G1));
    // There a thread unmounts to wait for a class, and joins a virtual thread on its monitor.
    each_at_once([JOIN, CLASS_INIT], |cycle| cycle.check(&launch(27, G1)));
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_cycle_of_monitors_is_found_in_each_locking_mode() {
    let launches = [locking_modes(24, ZGC), locking_modes(25, G1)];
    each_at_once(launches.into_iter().flatten(), |launch| {
        MONITORS.check(launch)
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_task_that_needs_the_monitor_of_the_thread_that_awaits_it_is_explained() {
    check_hand_off(&launch(25, G1));
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_deadlock_that_leaves_a_carrier_free_is_still_a_deadlock() {
    each_at_once([21, 25].map(|feature| launch(feature, G1)), |launch| {
        let mut jvm = launch.start();
        // A deadlock counts only the carriers that have been started.
        jvm.run("slow_gateway 8 50");
        jvm.hold("deadlock_monitors");
        let deadlock = find(&jvm);
        assert_eq!((deadlock.stuck_carriers, deadlock.carriers), (1, 2));
    });
}

/// Only the history is asked, which does not make the daemon look any closer.
#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn an_unattended_daemon_finds_and_stores_a_deadlock_of_unmounted_threads() {
    const PROMISED: Duration = Duration::from_secs(30);
    /// For the history's writer and for the query.
    const STORING: Duration = Duration::from_secs(5);
    let mut jvm = start(&launch(25, G1), &[]);
    let daemon = Daemon::watching(&jvm);
    let history = |kind| stored(client().arg("history").args(daemon.address()), kind);
    jvm.run(MONITORS.scenario);
    let formed = Instant::now();
    let deadlock = loop {
        let asked = formed.elapsed();
        if let Some(deadlock) = history("deadlock").pop() {
            break deadlock;
        }
        assert!(asked < PROMISED + STORING, "no deadlock was stored");
        thread::sleep(Duration::from_millis(500));
    };
    let deadlock: Deadlock = serde_json::from_value(deadlock).unwrap();
    MONITORS.assert_is(&deadlock, &mut jvm);
    assert_eq!(deadlock.stuck_carriers, 0);
    let is_deadlocked = |diagnosis: &Value| diagnosis["verdict"] == "deadlocked";
    wait_until("a diagnosis is stored", || {
        history("diagnosis").iter().any(is_deadlocked)
    });
}
