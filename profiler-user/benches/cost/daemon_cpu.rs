//! The daemon's own CPU and memory, from the first second of each load.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::print_head;
use crate::timing::percent_during;
use crate::watcher::Daemon;
use crate::workload::{GATEWAY, STORM};

const SECOND: Duration = Duration::from_secs(1);
/// As long as a `check` observes.
const FIRST_SECONDS: usize = 5;
const LATER_TIME: Duration = Duration::from_secs(10);

/// The name, the JDK, the carriers and the scenario.
const LOADS: [(&str, u32, u32, &str); 8] = [
    ("Gateway", 21, 2, GATEWAY),
    ("Storm", 21, 24, STORM),
    ("100 contending carriers", 21, 100, "bench_contention 100 1"),
    (
        "1,000 contending carriers",
        21,
        1000,
        "bench_contention 1000 1",
    ),
    ("Gateway", 25, 2, GATEWAY),
    ("2,000 sleepers", 25, 2, "bench_sleep 2000 20"),
    ("Yielding, flat out", 25, 2, "bench_yield 8"),
    ("Hot JNI, flat out", 25, 2, "bench_jni 2 1"),
];

pub fn run() {
    print_head("Load | JDK | First 5 s | Their worst second | Next 10 s | Daemon MB");
    let only = std::env::var("PINWATCH_BENCH_WORKLOAD").unwrap_or_default();
    for (name, release, carriers, scenario) in LOADS.into_iter().filter(|it| it.0.contains(&only)) {
        let flags = format!("-Djdk.virtualThreadScheduler.parallelism={carriers}");
        let mut jvm = Launch::new(jdk::release(release), &flags).start();
        let daemon = Daemon::watching([jvm.pid]);
        sleep(SECOND);
        jvm.process.send(scenario);
        let first = [(); FIRST_SECONDS].map(|()| percent_during(daemon.pid(), || sleep(SECOND)));
        println!(
            "| {name} | {release} | {:.2} | {:.2} | {:.2} | {:.1} |",
            first.iter().sum::<f64>() / FIRST_SECONDS as f64,
            first.into_iter().fold(0.0, f64::max),
            percent_during(daemon.pid(), || sleep(LATER_TIME)),
            daemon.megabytes(),
        );
        daemon.stop();
    }
}
