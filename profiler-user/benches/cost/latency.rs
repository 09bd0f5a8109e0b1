//! How soon answers come.

use std::time::Instant;

use serde_json::Value;

use crate::harness::jdk;
use crate::harness::process::{self, Process};
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::time::monotonic_ns;
use crate::print_head;
use crate::statistics::Estimate;
use crate::timing::command_ms;
use crate::watcher::Daemon;
use crate::workload::{GATEWAY, STORM, STORM_ONSET, Workload};

const ROUNDS: usize = 4;
const EPISODES: usize = 2000;

pub fn run() {
    print_head("JDK | `check`, ms | `check` by the daemon | `JFR.start` | `Thread.dump_to_file`");
    for jdk in jdk::long_term() {
        let rounds =
            [(); ROUNDS].map(|()| explain_deadlock(&Workload::start(jdk, "deadlock_owner")));
        let times = [0, 1, 2, 3].map(|way| {
            format!(
                "{:.0}",
                Estimate::from_iter(rounds.iter().map(|round| round[way]))
            )
        });
        println!("| {} | {} |", jdk.feature(), times.join(" | "));
    }
    println!();
    print_head("Workload | From an episode's end to a client: median, ms | 99th percentile");
    for (name, scenario) in [("Gateway", GATEWAY), ("Storm", STORM)] {
        let delays = delivery_ms(scenario);
        println!(
            "| {name} | {:.1} | {:.1} |",
            delays[EPISODES / 2],
            delays[EPISODES * 99 / 100]
        );
    }
}

fn explain_deadlock(workload: &Workload) -> [f64; 4] {
    let pid = workload.pid().to_string();
    let check = |command: &mut std::process::Command| {
        let began = Instant::now();
        let mut check = Process::spawn(command.arg(&pid));
        assert!(check.line().starts_with("DEADLOCKED"));
        let took = began.elapsed();
        check.finish();
        took.as_secs_f64() * 1e3
    };
    let alone = check(sandbox::without_daemon(*PINWATCH).arg("check"));
    let daemon = Daemon::watching([workload.pid()]);
    let served = check(&mut daemon.client("check"));
    daemon.stop();
    let dump = workload.folder.path().join("threads");
    let dumped = command_ms(&workload.jcmd(&format!("Thread.dump_to_file {}", dump.display())));
    [
        alone,
        served,
        command_ms(&workload.jcmd("JFR.start")),
        dumped,
    ]
}

/// Sorted. The client is `pinwatch watch`, so its printing and a pipe count too.
fn delivery_ms(scenario: &str) -> Vec<f64> {
    let workload = Workload::start(jdk::release(21), scenario);
    let daemon = Daemon::watching([workload.pid()]);
    std::thread::sleep(STORM_ONSET * u32::from(scenario == STORM));
    let mut watch = process::Process::spawn(
        daemon
            .client("watch")
            .args(["--format=json", "--min-duration=0s"]),
    );
    let lines = std::iter::repeat_with(|| (watch.line(), monotonic_ns()));
    let lines = Vec::from_iter(
        lines
            .filter(|(line, _)| line.contains(r#""state":"closed""#))
            .take(EPISODES),
    );
    let delay = |(line, read_ns): (String, u64)| {
        let episode: Value = line.parse().unwrap();
        let end_ns =
            ["start_monotonic_ns", "duration_ns"].map(|field| episode[field].as_f64().unwrap());
        (read_ns as f64 - end_ns.iter().sum::<f64>()) / 1e6
    };
    let mut delays = Vec::from_iter(lines.into_iter().map(delay));
    delays.sort_by(f64::total_cmp);
    delays
}
