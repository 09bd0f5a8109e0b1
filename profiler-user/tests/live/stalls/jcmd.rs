//! From JDK 25 the JVM's own JSON dump has each thread's monitors, which is a second opinion on owners.

use std::collections::BTreeMap;

use serde_json::Value;

use super::deadlocks::{MONITORS, find};
use super::{G1, ZGC, diagnose, launch, start};
use crate::harness::cases::each_at_once;
use crate::harness::java_dump::{self, ATTACHABLE, id, items};
use crate::harness::jvm::{Jvm, Launch};

/// For each thread that waits to enter a monitor, the thread that has it.
fn owners_by_waiter(launch: &Launch, jvm: &Jvm) -> BTreeMap<u64, u64> {
    let threads = java_dump::threads(launch, jvm);
    let has = |thread: &Value, monitor: &Value| {
        items(&thread["monitorsOwned"])
            .flat_map(|frame| items(&frame["locks"]))
            .any(|lock| lock == monitor)
    };
    let with_owner = |waiter: &Value| {
        let monitor = waiter.get("blockedOn")?;
        let owner = threads.iter().find(|thread| has(thread, monitor))?;
        Some((id(waiter), id(owner)))
    };
    threads.iter().filter_map(with_owner).collect()
}

fn check_deadlock(launch: &Launch) {
    let jvm = MONITORS.start(launch);
    let deadlock = find(&jvm);
    let owners = owners_by_waiter(launch, &jvm);
    assert!(deadlock.links.len() >= 2, "{}", deadlock.summary);
    for link in &deadlock.links {
        let owner = link.depends_on.as_ref().and_then(|it| it.thread_id);
        assert_eq!(owner, Some(owners[&link.thread.id]), "{}", link.thread);
    }
}

fn check_convoy(launch: &Launch) {
    let jvm = start(launch, &["backlog_monitor 20 600000"]);
    let diagnosis = diagnose(&jvm);
    diagnosis.assert_verdict("bottlenecked");
    let holders = Vec::from_iter(
        diagnosis.bottlenecks[0]
            .direct_holders()
            .map(|it| it.thread.id),
    );
    let mut owners = Vec::from_iter(owners_by_waiter(launch, &jvm).into_values());
    owners.dedup();
    assert_eq!(holders, owners, "{diagnosis}");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_owners_of_monitors_are_those_in_the_jvms_own_dump() {
    each_at_once([G1, ZGC], |collector| {
        let launch = launch(25, collector).with(ATTACHABLE);
        check_deadlock(&launch);
        check_convoy(&launch);
    });
}
