//! The daemon's memory, and its CPU while nothing happens.

use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::Value;

use crate::harness::jdk;
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::process::succeed;
use crate::print_head;
use crate::watcher::{Daemon, idle_percents};
use crate::workload::{STORM, Workload};

/// Two of the windows that an idle JVM has.
const IDLE_TIME: Duration = Duration::from_secs(60);
const STORM_MINUTES: u32 = 20;

pub fn small_jvms(count: usize, scenario: &str) -> Vec<Jvm> {
    let start = |_| {
        let mut jvm = Launch::new(jdk::release(21), "-Xmx32m -XX:TieredStopAtLevel=1").start();
        jvm.run(scenario);
        jvm
    };
    (0..count).map(start).collect()
}

pub fn run() {
    print_head("Idle JVMs | Daemon MB | Daemon CPU");
    let jvms = small_jvms(50, "start_carriers");
    let counts = [1, 5, 50];
    let daemons = counts.map(|count| Daemon::watching(jvms[..count].iter().map(|jvm| jvm.pid)));
    sleep(Duration::from_secs(3));
    let percents = idle_percents(&daemons, IDLE_TIME);
    for ((count, daemon), percent) in counts.into_iter().zip(daemons).zip(percents) {
        println!("| {count} | {:.1} | {percent:.3} |", daemon.megabytes());
        daemon.stop();
    }
}

pub fn endure() {
    print_head("Minutes of storm | Daemon MB");
    let workload = Workload::start(jdk::release(21), STORM);
    let daemon = Daemon::watching([workload.pid()]);
    for minute in 1..=STORM_MINUTES {
        sleep(Duration::from_secs(60));
        if minute == 1 || minute % 5 == 0 {
            println!("| {minute} | {:.1} |", daemon.megabytes());
        }
    }
    let history = succeed(
        daemon
            .client("history")
            .args(["--format", "json", "--limit", "0"]),
    );
    let objects = history.lines().map(|line| line.parse::<Value>().unwrap());
    let totals = objects
        .into_iter()
        .find(|object| object["type"] == "totals")
        .unwrap();
    println!(
        "\n{} holds at the first site, and {} records lost.",
        totals["sites"][0]["count"], totals["lost"]
    );
}

/// The daemon's memory under a JVM whose stacks never repeat, phase by phase.
pub fn many_stacks() {
    print_head("While | Daemon MB, at most | Daemon CPU");
    let flags = "-Djdk.virtualThreadScheduler.parallelism=8";
    let hog = Workload::start_with(jdk::release(21), flags, "bench_many_stacks 1500 12");
    let neighbour = Workload::start(jdk::release(21), "bench_sleep 1 100");
    let (daemon, pid) = (
        Daemon::watching([hog.pid(), neighbour.pid()]),
        hog.pid().to_string(),
    );
    let measure = |name: &str, phase: &mut (dyn FnMut() + Send)| {
        let (percent, most) = daemon.use_during(phase);
        println!("| {name} | {most:.0} | {percent:.0} |");
    };
    let recording = neighbour.folder.path().join("recording");
    let [mut record, mut list, mut save] =
        ["record", "history", "history"].map(|name| daemon.client(name));
    record
        .args([&pid, "--duration", "10s", "-o"])
        .arg(&recording);
    list.args(["--format", "json"]);
    save.arg("-o").arg(&recording);
    measure("nobody looks", &mut || sleep(Duration::from_secs(20)));
    measure("`record` runs", &mut || _ = succeed(&mut record));
    measure("`history` runs", &mut || {
        _ = [&mut list, &mut save].map(succeed)
    });
    drop(hog);
    thread::sleep(Duration::from_secs(10));
    measure("that JVM has been gone for 10 s", &mut || {
        sleep(Duration::from_secs(1))
    });
}
