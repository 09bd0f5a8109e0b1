//! How long one run of the probe on context switches keeps the run queue's lock.
//!
//! The kernel gives only a program's total time. One thread pins every 2 ms, and this reads that
//! total several times in between. So each capture is in one step of the total, with the few
//! ordinary switches around it, and the largest steps are upper bounds of the captures.

use std::time::{Duration, Instant};
use std::{fs, thread};

use aya::sys::{Stats, enable_stats};

use crate::harness::jdk;
use crate::print_head;
use crate::watcher::Daemon;
use crate::workload::Workload;

const TIME: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_micros(400);

pub fn run() {
    print_head("Interpreted frames | They are | Pins | Median, µs | 99% | 99.9%");
    for (depth, scenario, place) in [
        (180, "bench_deep", "on the thread"),
        (400, "bench_deep", "on the thread"),
        (400, "bench_deep_remounted", "on the heap"),
        (6000, "bench_deep", "on the thread"),
        (2000, "bench_deep_remounted", "on the heap"),
    ] {
        let flags = "-Xint -XX:+UseZGC -XX:+ZGenerational -XX:ZCollectionInterval=1";
        let mut workload =
            Workload::start_with(jdk::release(21), flags, &format!("{scenario} {depth} 2"));
        let daemon = Daemon::watching([workload.pid()]);
        let account = daemon.program_account("sched_switch");
        let _timing = enable_stats(Stats::RunTime).unwrap();
        let (mut steps_ns, slice) = thread::scope(|scope| {
            let steps_ns = scope.spawn(|| steps_ns(|| fs::read_to_string(&account).unwrap()));
            let slice = workload.slice(TIME);
            (steps_ns.join().unwrap(), slice)
        });
        let pins = slice.steps_per_second * TIME.as_secs_f64();
        steps_ns.sort_unstable_by(|one, other| other.cmp(one));
        let [median, p99, p999] =
            [0.5, 0.01, 0.001].map(|longer| steps_ns[(pins * longer) as usize] as f64 / 1e3);
        println!("| {depth} | {place} | {pins:.0} | {median:.0} | {p99:.0} | {p999:.0} |");
        daemon.stop();
    }
}

fn steps_ns(read_account: impl Fn() -> String) -> Vec<u64> {
    let total_ns = || {
        let account = read_account();
        let total = account
            .lines()
            .find_map(|line| line.strip_prefix("run_time_ns:"));
        total.unwrap().trim().parse::<u64>().unwrap()
    };
    let (end, mut before_ns, mut steps_ns) = (Instant::now() + TIME, total_ns(), Vec::new());
    while Instant::now() < end {
        thread::sleep(PAUSE);
        let now_ns = total_ns();
        steps_ns.push(now_ns - std::mem::replace(&mut before_ns, now_ns));
    }
    steps_ns
}
