//! Applies each kind of advice to its program, and measures what that returns.

use std::time::Duration;

use crate::harness::check::Check;
use crate::harness::diagnosis::Diagnosis;
use crate::stalls::{Counts, launch, start};

/// Without spare carriers, every hold takes one of two.
const NO_SPARES: &str = "-Djdk.virtualThreadScheduler.maxPoolSize=2";

/// Runs 16 clients whose calls take so long. Returns the diagnosis, and the requests a second.
fn run(feature: u32, flags: &str, scenario: &str, millis: u32) -> (Diagnosis, f64) {
    let mut jvm = start(
        &launch(feature, flags),
        &[&format!("{scenario} 16 {millis}")],
    );
    let before = Counts::of(&mut jvm);
    let diagnosis = Check::start(jvm.pid, Duration::from_secs(3)).finish();
    let after = Counts::of(&mut jvm);
    let per_second =
        (after.finished - before.finished) as f64 * 1e9 / (after.time_ns - before.time_ns) as f64;
    println!(
        "JDK {feature}, {scenario}: {per_second:.0} requests a second, {}",
        diagnosis.verdict
    );
    (diagnosis, per_second)
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn the_advice_for_each_cause_frees_the_carriers_and_restores_throughput() {
    let faults = [
        ("monitor", "monitor_held", "use a ReentrantLock there"),
        ("wait", "object_wait", "a ReentrantLock and a Condition"),
        (
            "map",
            "monitor_held",
            "storing a CompletableFuture in the map",
        ),
        (
            "jdk_monitor",
            "monitor_held",
            "Change Remedies.callUnderSynchronizedMap to block outside it",
        ),
        (
            "native_call",
            "native_call",
            "bounded pool of platform threads",
        ),
        (
            "native_frame",
            "native_frame",
            "bounded pool of platform threads",
        ),
        (
            "file",
            "file_io",
            "In Remedies.readTemplate, give slow ones to a bounded pool",
        ),
        (
            "page_fault",
            "page_fault",
            "run Remedies.touchColdPage on a bounded pool",
        ),
        (
            "class_init",
            "class_init",
            "move the blocking work out of its static initialiser",
        ),
        ("class_load", "class_load", "at start-up"),
    ];
    for (fault, cause, advice) in faults {
        let (faulty, slow) = run(21, NO_SPARES, &format!("faulty_{fault}"), 40);
        faulty.assert_verdict("starved");
        let site = faulty.first_site();
        assert!(
            site.cause == cause && site.advice.contains(advice),
            "{fault}: {} {}",
            site.cause,
            site.advice
        );
        let forecast = site.forecast.as_ref().unwrap();
        assert_ne!(forecast.lock_remains_limit, Some(true), "{fault}");

        let (mended, fast) = run(21, NO_SPARES, &format!("mended_{fault}"), 40);
        assert!(
            fast > 5.0 * slow,
            "{fault}: from {slow} to {fast} requests a second"
        );
        let freed = 2.0 * (faulty.held_fraction - mended.held_fraction);
        assert!(
            (freed / forecast.freed_carriers - 1.0).abs() < 0.25,
            "{fault}: {freed} carriers for {forecast:?}"
        );
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn a_semaphore_with_fewer_permits_than_carriers_ends_the_wait_for_a_carrier() {
    // The scheduler serves some queues again and again and others never, so the median can be short.
    let mean_ns = |scenario| run(25, "", scenario, 40).0.carrier_wait.unwrap().mean_ns;
    let (faulty, limited) = (mean_ns("faulty_file"), mean_ns("limited_file"));
    assert!(
        faulty > 100_000_000 && limited < 5_000_000,
        "from {faulty} to {limited} ns"
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn where_the_lock_is_the_limit_unpinning_gains_nothing_as_forecast() {
    let (faulty, slow) = run(21, "", "faulty_shared_monitor", 40);
    faulty.finding("serial_lock");
    assert_eq!(
        faulty
            .first_site()
            .forecast
            .as_ref()
            .unwrap()
            .lock_remains_limit,
        Some(true)
    );
    for (feature, scenario) in [(21, "mended_shared_monitor"), (25, "faulty_shared_monitor")] {
        let (unpinned, same) = run(feature, "", scenario, 40);
        assert!(
            unpinned.held_fraction < 0.05 && (same / slow - 1.0).abs() < 0.15,
            "from {slow} to {same}: {unpinned}"
        );
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn a_newer_jdk_does_to_each_site_what_was_forecast() {
    for (scenario, effect, factors) in [
        ("faulty_monitor", "removes_pin", 5.0..10.0),
        ("faulty_native_call", "keeps_pin", 0.85..1.15),
        ("faulty_file", "worsens", 0.0..0.25),
    ] {
        let (old, before) = run(21, "", scenario, 40);
        assert_eq!(
            old.first_site().forecast.as_ref().unwrap().jdk_upgrade,
            effect,
            "{old}"
        );
        assert_eq!(
            old.has_finding("worse_after_upgrade"),
            effect == "worsens",
            "{old}"
        );
        let (_, after) = run(25, "", scenario, 40);
        assert!(
            factors.contains(&(after / before)),
            "{scenario}: from {before} to {after}"
        );
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn the_advice_for_a_cycle_and_for_a_bottleneck_restores_throughput() {
    for (fault, verdict, advice) in [
        (
            "lock_order",
            "deadlocked",
            "in one order everywhere, starting with the code that leads to Remedies.lockBoth",
        ),
        (
            "shared_lock",
            "bottlenecked",
            "Move the slow call out from under it",
        ),
        ("pool", "bottlenecked", "Give back before a slow call"),
        ("queue", "bottlenecked", "Speed up or unblock the consumer"),
        ("future", "bottlenecked", "serve the previous result"),
        ("child", "bottlenecked", "redirect them with ProcessBuilder"),
        (
            "executor",
            "bottlenecked",
            "newVirtualThreadPerTaskExecutor",
        ),
    ] {
        let (faulty, slow) = run(25, "", &format!("faulty_{fault}"), 100);
        faulty.assert_verdict(verdict);
        faulty.assert_says(&[advice]);
        let (_, fast) = run(25, "", &format!("mended_{fault}"), 100);
        assert!(
            fast > 5.0 * slow.max(1.0),
            "{fault}: from {slow} to {fast} requests a second"
        );
    }
}
