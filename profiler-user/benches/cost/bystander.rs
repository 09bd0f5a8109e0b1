//! What a process that is no JVM pays.

use std::ffi::CStr;
use std::io::{Read, Write, pipe};
use std::thread;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_setaffinity};

use crate::harness::jdk;
use crate::print_head;
use crate::statistics::Estimate;
use crate::system_calls::attach_empty_probe;
use crate::watcher::Daemon;
use crate::workload::Workload;

const ROUNDS: usize = 20;
const BATCHES: usize = 25;
const ROUND_TRIPS: u32 = 1000;
/// Those of pinwatch that a bystander's context switch can meet.
const TRACEPOINTS: [&CStr; 3] = [c"sched_switch", c"sched_waking", c"hrtimer_expire_entry"];

/// Each is what [`measure`] gives.
struct Round {
    plain: [f64; 2],
    empty: [f64; 2],
    watched: [f64; 2],
}

pub fn run() {
    print_head(
        "While the JVM | Context switch | Empty probes | pinwatch | Difference | System call | pinwatch",
    );
    for (name, scenario) in [
        ("does not pin", "bench_sleep 1 100"),
        ("pins", "bench_sites 1 100"),
    ] {
        let workload = Workload::start(jdk::release(21), scenario);
        let with_empty_probes = || {
            let _probes = TRACEPOINTS.map(attach_empty_probe);
            measure()
        };
        let rounds = [(); ROUNDS].map(|()| {
            let before = [measure(), with_empty_probes()];
            let daemon = Daemon::watching([workload.pid()]);
            thread::sleep(Duration::from_millis(200));
            let watched = measure();
            daemon.stop();
            let (empty, plain) = (with_empty_probes(), measure());
            let mean =
                |one: [f64; 2], other: [f64; 2]| [0, 1].map(|kind| one[kind].midpoint(other[kind]));
            Round {
                plain: mean(before[0], plain),
                empty: mean(before[1], empty),
                watched,
            }
        });
        let of = |value: fn(&Round) -> f64| Estimate::from_iter(rounds.iter().map(value));
        println!(
            "| {name} | {:.0} ns | {} | {} | {} | {:.0} ns | {} |",
            of(|it| it.plain[0]).mean,
            of(|it| it.empty[0] / it.plain[0]),
            of(|it| it.watched[0] / it.plain[0]),
            of(|it| (it.watched[0] - it.empty[0]) / it.plain[0]),
            of(|it| it.plain[1]).mean,
            of(|it| it.watched[1] / it.plain[1]),
        );
    }
}

/// The nanoseconds of a switch between two threads on one CPU, and of `getppid`.
fn measure() -> [f64; 2] {
    let pinned = thread::spawn(|| {
        let mut cpus = CpuSet::new();
        cpus.set(0);
        sched_setaffinity(None, &cpus).unwrap();
        let ((mut questions, mut ask), (mut answers, mut answer)) =
            (pipe().unwrap(), pipe().unwrap());
        thread::spawn(move || {
            while questions.read_exact(&mut [0]).is_ok() {
                answer.write_all(&[0]).unwrap();
            }
        });
        let round_trip = median_ns(ROUND_TRIPS, || {
            ask.write_all(&[0]).unwrap();
            answers.read_exact(&mut [0]).unwrap();
        });
        [
            round_trip / 2.0,
            median_ns(5000, || _ = rustix::process::getppid()),
        ]
    });
    pinned.join().unwrap()
}

fn median_ns(batch: u32, mut step: impl FnMut()) -> f64 {
    let mut times = [(); BATCHES].map(|()| {
        let began = Instant::now();
        (0..batch).for_each(|_| step());
        began.elapsed()
    });
    times.sort();
    times[BATCHES / 2].as_nanos() as f64 / f64::from(batch)
}
