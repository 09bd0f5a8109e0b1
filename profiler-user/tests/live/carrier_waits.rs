//! The wait for a carrier, against the program's own measure.

use std::time::Duration;

use crate::harness::cases::each;
use crate::harness::check::{BRIEFLY, Check};
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::stalls::{launch, start};

const TOLERANCE: f64 = 0.15;

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_median_and_the_99th_percentile_agree_with_the_programs_own() {
    let loads = [
        (21, "measured_pins 4 12"),
        (21, "measured_pins 64 4"),
        (25, "measured_computing 32 15"),
    ];
    for (feature, load) in loads {
        let mut jvm = start(&launch(feature, ""), &[load]);
        let (diagnosis, window) =
            Check::start(jvm.pid, Duration::from_secs(5)).finish_with_window();
        let all: Vec<(u64, u64)> = jvm.run("carrier_waits").facts.get("waits");
        // A thread that is still queued at the end counts with its age.
        let inside = |&(start_ns, end_ns): &(u64, u64)| {
            (end_ns.min(window.end)).checked_sub(start_ns.max(window.start))
        };
        let mut waits = Vec::from_iter(all.iter().filter_map(inside));
        waits.sort_unstable();

        let measured = diagnosis.carrier_wait.as_ref().unwrap();
        for (percentile, measured_ns) in [(50, measured.median_ns), (99, measured.p99_ns)] {
            let own_ns = waits[waits.len() * percentile / 100];
            assert!(own_ns >= 10_000_000, "{load} is too light: {own_ns} ns");
            assert!(
                (measured_ns as f64 / own_ns as f64 - 1.0).abs() <= TOLERANCE,
                "{load}: percentile {percentile} is {measured_ns} ns, and {own_ns} ns by the program"
            );
        }
        assert!(
            diagnosis.summary.starts_with("Virtual threads wait "),
            "{diagnosis}"
        );
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn threads_that_never_get_a_carrier_count_with_their_age() {
    each(jdk::long_term(), |&jdk| {
        let jvm = start(&Launch::from(jdk), &["measured_pins 20 600000"]);
        let diagnosis = Check::start(jvm.pid, BRIEFLY).finish();
        let wait = diagnosis.carrier_wait.as_ref().unwrap();
        assert!(
            wait.is_lower_bound && wait.median_ns > diagnosis.duration_ns * 8 / 10,
            "{wait:?}"
        );
        diagnosis.assert_says(&["wait at least"]);
    });
}
