//! What an episode costs when there is ten times as much of something, at about 400 episodes a second.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::footprint::small_jvms;
use crate::harness::jdk;
use crate::harness::jvm::{Jvm, Launch};
use crate::print_head;
use crate::watcher::Daemon;

const TIME: Duration = Duration::from_secs(4);

pub fn run() {
    print_head("More | From | To | µs an episode before | After | Ratio");
    row("Carriers", [25, 256], |carriers| {
        cost_us(
            vec![jvm(
                carriers,
                &format!("bench_sites 1 {}", carriers * 5 / 2),
            )],
            0,
        )
    });
    row("JVMs", [5, 50], |jvms| {
        cost_us(small_jvms(jvms, &format!("bench_sites 1 {}", jvms * 5)), 0)
    });
    row("Sites", [100, 1000], |sites| {
        cost_us(vec![jvm(2, &format!("bench_sites {sites} 5"))], 0)
    });
    row("Clients", [1, 10], |clients| {
        cost_us(vec![jvm(2, "bench_sites 1 5")], clients)
    });
}

fn row(what: &str, sizes: [usize; 2], cost_us: impl Fn(usize) -> f64) {
    let ([from, to], [before, after]) = (sizes, sizes.map(cost_us));
    println!(
        "| {what} | {from} | {to} | {before:.0} | {after:.0} | {:.1} |",
        after / before
    );
}

fn jvm(carriers: usize, scenario: &str) -> Jvm {
    let flags = format!("-Djdk.virtualThreadScheduler.parallelism={carriers}");
    let mut jvm = Launch::new(jdk::release(21), &flags).start();
    jvm.run(scenario);
    jvm
}

/// Of the daemon and the probes together.
fn cost_us(mut jvms: Vec<Jvm>, clients: usize) -> f64 {
    let daemon = Daemon::watching(jvms.iter().map(|jvm| jvm.pid));
    let watch = |_| {
        daemon
            .client("watch")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let clients = Vec::from_iter((0..clients).map(watch));
    sleep(TIME / 2);
    let mut steps = || -> u64 {
        jvms.iter_mut()
            .map(|jvm| jvm.run("bench_steps").facts.get::<u64>("steps"))
            .sum()
    };
    let (before, (daemon_percent, probes_percent), after) =
        (steps(), daemon.load(|| sleep(TIME)), steps());
    for mut client in clients {
        client.kill().unwrap();
        client.wait().unwrap();
    }
    (daemon_percent + probes_percent) / 100.0 * TIME.as_micros() as f64 / (after - before) as f64
}
