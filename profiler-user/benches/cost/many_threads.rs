//! JVMs with very many virtual threads: following them, counting them, and finding what they wait for.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::check;
use crate::harness::jdk;
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::process;
use crate::harness::sandbox::{self, PINWATCH};
use crate::print_head;
use crate::timing::{command_ms, median, milliseconds, percent_during};
use crate::watcher::{Daemon, idle_percents};
use crate::workload::Workload;

/// Several of the dumps that an unattended daemon takes.
const UNATTENDED: Duration = Duration::from_secs(120);
/// Leaves out the cost of attaching.
const SETTLING: Duration = Duration::from_secs(5);

fn idle_consumers(threads: u32) -> Jvm {
    let mut jvm = Launch::new(jdk::release(25), "-Xmx4g").start();
    jvm.run_within(&format!("healthy_idle_consumers {threads}"), UNATTENDED);
    jvm.run("healthy_slow_calls 20 100");
    jvm
}

/// The two JVMs are nearly idle, so they are measured at the same time.
pub fn run() {
    print_head("Virtual threads | While | Daemon CPU | Daemon MB, at most");
    let jvms = [10_000, 1_000_000].map(|threads| (threads, idle_consumers(threads)));
    sleep(SETTLING);
    let daemons = jvms.each_ref().map(|(_, jvm)| Daemon::watching([jvm.pid]));
    sleep(SETTLING);
    let unattended = idle_percents(&daemons, UNATTENDED);
    for (((threads, jvm), daemon), percent) in jvms.iter().zip(daemons).zip(unattended) {
        println!(
            "| {threads} | nobody looks | {percent:.2} | {:.0} |",
            daemon.megabytes()
        );
        let mut command = daemon.client("check");
        command.args([&jvm.pid.to_string(), "--duration=10s", "--format=json"]);
        let mut answer = String::new();
        let (percent, most) = daemon.use_during(|| answer = process::run(&mut command).stdout);
        println!("| {threads} | `check` runs | {percent:.2} | {most:.0} |");
        check::parse(&answer).assert_verdict("healthy");
        daemon.stop();
    }
}

pub fn census() {
    print_head(
        "Virtual threads | JDK | `threads`, ms | By the daemon | `Thread.dump_to_file` | Ratio",
    );
    for jdk in jdk::long_term() {
        for threads in [10_000, 100_000, 1_000_000] {
            let workload =
                Workload::start_with(jdk, "-Xmx4g", &format!("healthy_idle_consumers {threads}"));
            let pid = workload.pid().to_string();
            let alone =
                median(|| command_ms(sandbox::without_daemon(*PINWATCH).args(["threads", &pid])));
            let daemon = Daemon::watching([workload.pid()]);
            let served = median(|| command_ms(daemon.client("threads").arg(&pid)));
            daemon.stop();
            let dump = workload.folder.path().join("threads");
            let dumped =
                command_ms(&workload.jcmd(&format!("Thread.dump_to_file {}", dump.display())));
            let (release, ratio) = (jdk.feature(), alone / dumped);
            println!(
                "| {threads} | {release} | {alone:.0} | {served:.0} | {dumped:.0} | {ratio:.2} |"
            );
        }
    }
}

pub fn wait_graph() {
    print_head(
        "Threads behind one lock | Verdict | `check`, ms | By the daemon | Daemon CPU meanwhile",
    );
    for threads in [1000, 10_000, 100_000] {
        let workload = Workload::start_with(
            jdk::release(25),
            "-Xmx4g",
            &format!("bench_convoy {threads}"),
        );
        let arguments = [&workload.pid().to_string(), "--format=json"];
        let mut answer = String::new();
        let mut check = |command: &mut Command| {
            milliseconds(|| answer = process::run(command.args(arguments)).stdout)
        };
        let alone = check(sandbox::without_daemon(*PINWATCH).arg("check"));
        let daemon = Daemon::watching([workload.pid()]);
        let mut served = 0.0;
        let percent = percent_during(daemon.pid(), || served = check(&mut daemon.client("check")));
        daemon.stop();
        let verdict = check::parse(&answer).verdict.clone();
        println!("| {threads} | {verdict} | {alone:.0} | {served:.0} | {percent:.1} |");
    }
}
