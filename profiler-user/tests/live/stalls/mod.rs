//! Services that are hung or backed up while their carriers are free, and healthy ones that look alike.
//!
//! Each test here takes one or two launches. `slow::stalls` runs the same checks on more.

pub mod bottlenecks;
pub mod controls;
pub mod cpu;
pub mod deadlocks;
mod jcmd;
mod without_probes;

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use crate::harness::check::{Check, FOR_A_BOTTLENECK};
use crate::harness::diagnosis::Diagnosis;
use crate::harness::jdk;
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::process;
use crate::harness::sandbox::{self, PINWATCH};

pub const G1: &str = "-XX:+UseG1GC";
pub const ZGC: &str = "-XX:+UseZGC";

/// In this time a scenario has loaded its classes and built up a backlog.
const ONSET: Duration = Duration::from_secs(1);

/// The C2 compiler is off, since several of these JVMs run at once and must leave each other the CPUs.
pub fn launch(feature: u32, flags: &str) -> Launch {
    Launch::new(
        jdk::release(feature),
        &format!("-XX:TieredStopAtLevel=1 {flags}"),
    )
}

/// Starts a JVM with scenarios that go on until it ends.
#[track_caller]
pub fn start(launch: &Launch, scenarios: &[&str]) -> Jvm {
    let mut jvm = launch.start();
    apply(&mut jvm, scenarios);
    jvm
}

#[track_caller]
pub fn apply(jvm: &mut Jvm, scenarios: &[&str]) {
    jvm.run("start_carriers");
    for scenario in scenarios {
        jvm.run(scenario);
    }
    thread::sleep(ONSET);
}

#[track_caller]
fn diagnose(jvm: &Jvm) -> Diagnosis {
    Check::start(jvm.pid, FOR_A_BOTTLENECK).finish()
}

/// The text of `check`, which must have found trouble and have each of the phrases.
#[track_caller]
fn assert_text(jvm: &Jvm, phrases: &[&str]) -> String {
    let duration = format!("--duration={}ms", FOR_A_BOTTLENECK.as_millis());
    let mut check = sandbox::without_daemon(*PINWATCH);
    let outcome = process::run(check.args(["check", &jvm.pid.to_string(), &duration]));
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    for phrase in phrases {
        assert!(
            outcome.stdout.contains(phrase),
            "no {phrase:?} in:\n{}",
            outcome.stdout
        );
    }
    outcome.stdout
}

/// The program's own account of its requests. See `Traffic.java`.
#[derive(Debug)]
pub struct Counts {
    arrived: u64,
    pub finished: u64,
    pub time_ns: u64,
    holders: BTreeSet<u64>,
    endpoint: String,
    pub collections: u64,
}

impl Counts {
    #[track_caller]
    pub fn of(jvm: &mut Jvm) -> Self {
        let facts = jvm.run("traffic_counts").facts;
        Self {
            arrived: facts.get("arrived"),
            finished: facts.get("finished"),
            time_ns: facts.get("time_ns"),
            holders: facts.get("holders"),
            endpoint: facts.get("endpoint"),
            collections: facts.get("collections"),
        }
    }

    fn in_flight(&self) -> u64 {
        self.arrived - self.finished
    }

    /// How fast a count has changed since `earlier`.
    fn per_second(&self, earlier: &Self, count: fn(&Self) -> u64) -> f64 {
        (count(self) as f64 - count(earlier) as f64) * 1e9 / (self.time_ns - earlier.time_ns) as f64
    }
}
