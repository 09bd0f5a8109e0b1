//! Every collector and heap layout, and faults. These take minutes, so the default run leaves them out.

mod clients;
mod early_access;
mod faults;
mod frameworks;
mod harm;
mod remedies;
mod spring_boot;
mod stalls;
mod surefire;
mod threads;

use crate::harness::cases::each;
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::session::Session;
use crate::{churn, corpus, deadlocks, reports};

/// The scenarios that follow the most heap pointers, beyond those of the corpus.
pub const HEAP_READERS: [&str; 5] = [
    "stack_deep_remounted 3",
    "owner_platform 3",
    "owner_mounted 3",
    "lock_virtual_parties 3",
    "names_scripts",
];

pub fn check(launch: &Launch) {
    corpus::check(launch);
    let mut session = Session::start(launch.clone(), &HEAP_READERS);
    for scenario in HEAP_READERS {
        session.pins(scenario);
    }
    session.finish();
    deadlocks::check_unmounted_owner(launch);
    deadlocks::check_unmounted_waiter(launch);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_corpus_under_each_collector() {
    let launches = jdk::long_term().into_iter().flat_map(|jdk| {
        let collectors = churn::collectors(jdk).into_iter();
        collectors.map(move |(_, flags)| Launch::new(jdk, flags))
    });
    each(launches, check);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_corpus_under_each_heap_layout() {
    let layouts = [
        "-XX:-UseCompressedOops",
        "-XX:-UseCompressedClassPointers",
        "-Xshare:off",
    ];
    let launches = jdk::long_term().map(|jdk| layouts.map(|flags| Launch::new(jdk, flags)));
    let compact = ["", "-XX:+UseZGC"].map(|flags| {
        Launch::new(
            jdk::release(25),
            &format!("-XX:+UseCompactObjectHeaders {flags}"),
        )
    });
    each(launches.into_iter().flatten().chain(compact), check);
}

/// Run with `--nocapture` to get the table.
#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn ten_thousand_pins_under_churn_with_each_collector() {
    println!("\n{}", churn::TABLE_HEADER);
    each(jdk::long_term(), |jdk| churn::check(jdk, 10_000, |_| true));
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn reports_hold_a_million_episodes() {
    reports::check_a_million_episodes();
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn late_carriers_are_all_seen_in_twenty_runs_beside_any_number_of_threads() {
    each([20, 130, 200, 1000, 3000], |&threads| {
        (0..20).for_each(|_| crate::carriers::check_late_carriers(threads))
    });
}
