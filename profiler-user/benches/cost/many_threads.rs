//! What following all threads costs the daemon, for a healthy JVM that has very many.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::check;
use crate::harness::jdk;
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::process;
use crate::watcher::Daemon;

/// Several of the dumps that an unattended daemon takes.
const UNATTENDED: Duration = Duration::from_secs(120);
/// Leaves out the cost of attaching.
const SETTLING: Duration = Duration::from_secs(5);

fn idle_consumers(threads: u32, flags: &str) -> Jvm {
    let mut jvm = Launch::new(jdk::release(25), flags).start();
    jvm.run_within(&format!("healthy_idle_consumers {threads}"), UNATTENDED);
    jvm.run("healthy_slow_calls 20 100");
    sleep(SETTLING);
    jvm
}

/// Prints a row with the daemon's CPU and its most memory during `phase`.
fn measure(daemon: &Daemon, label: &str, phase: impl FnOnce() + Send) {
    let (percent, most) = daemon.use_during(phase);
    println!(
        "| {label} | {percent:.3} | {most:.0} | {} |",
        daemon.footprint().peak_megabytes
    );
}

pub fn run() {
    println!(
        "| Virtual threads | While | Daemon, % of a core | Daemon MB, at most | Peak resident MB so far |"
    );
    println!("|---|---|---|---|---|");
    for (threads, flags) in [(10_000, ""), (1_000_000, "-Xmx4g")] {
        let jvm = idle_consumers(threads, flags);
        let daemon = Daemon::watching([jvm.pid]);
        sleep(SETTLING);
        measure(&daemon, &format!("{threads} | nobody looks"), || {
            sleep(UNATTENDED)
        });

        let mut command = daemon.client("check");
        command.args([
            &jvm.pid.to_string(),
            "--duration",
            "10s",
            "--format",
            "json",
        ]);
        let mut answer = String::new();
        measure(&daemon, &format!("{threads} | `check` runs"), || {
            answer = process::run(&mut command).stdout
        });
        check::parse(&answer).assert_verdict("healthy");
        daemon.stop();
    }
}
