//! What each tool adds to a workload, once it is warm and when it has just been attached.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::jdk;
use crate::print_head;
use crate::side::{Measurement, Side};
use crate::statistics::Estimate;
use crate::workload::{GATEWAY, SPRING_BOOT, STORM, Slice, TOMCAT, Workload};

/// JFR writes its buffers out once in this time.
const SLICE: Duration = Duration::from_secs(1);
/// After the load has been put back on.
const SETTLING: Duration = Duration::from_millis(500);
/// JFR has its own classes to load and compile, and makes the JVM compile the workload again.
const WARM_UP: Duration = Duration::from_secs(4);
const WARM_UPS: u32 = 3;
/// C2 would compile six services for longer than they are measured.
const SERVICE_FLAGS: &str = "-XX:TieredStopAtLevel=1";

/// The name, the JDK, the scenario, how often the JVMs are launched, and the rounds for each launch.
const WORKLOADS: [(&str, u32, &str, usize, usize); 8] = [
    ("Storm", 21, STORM, 3, 6),
    ("Storm", 25, STORM, 3, 6),
    ("Gateway", 21, GATEWAY, 3, 6),
    ("Tomcat", 21, TOMCAT, 1, 10),
    ("Spring Boot", 25, SPRING_BOOT, 1, 10),
    ("2,000 sleepers", 25, "bench_sleep 2000 20", 2, 3),
    ("Yielding", 25, "bench_paced_yield 8 50000", 2, 3),
    ("Hot JNI", 25, "bench_paced_jni 2 300", 2, 3),
];

const ATTACH_TIME: Duration = Duration::from_secs(5);
const ATTACH_ROUNDS: usize = 3;

/// Each round's unwatched slice, and one side's measurement.
#[derive(Default)]
struct Pairs(Vec<(Slice, Measurement)>);

impl Pairs {
    fn estimate(&self, value: impl Fn(&Measurement, Slice) -> f64) -> Estimate {
        self.0
            .iter()
            .map(|(unwatched, side)| value(side, *unwatched))
            .collect()
    }

    fn throughput(&self) -> Estimate {
        self.estimate(Measurement::throughput)
    }

    fn added_percent(&self) -> Estimate {
        self.estimate(Measurement::added_percent)
    }
}

/// A workload's name and JDK as the start of a row, and the pairs of each of [`Side::ALL`].
type Row = (String, [Pairs; Side::ALL.len()]);

pub fn warm() {
    Side::prepare();
    let only = std::env::var("PINWATCH_BENCH_WORKLOAD").unwrap_or_default();
    let wanted = WORKLOADS
        .into_iter()
        .filter(|(name, ..)| name.contains(&only));
    let rows = Vec::from_iter(wanted.map(|(name, release, scenario, launches, rounds)| {
        let mut pairs = Side::ALL.map(|_| Pairs::default());
        for launch in 0..launches {
            interleave(
                release,
                scenario,
                launch * rounds..(launch + 1) * rounds,
                &mut pairs,
            );
        }
        (format!("{name} | {release}"), pairs)
    }));
    print_sides(&rows);
    print_head(
        "Workload | JDK | Rounds | Steps a second | JVM unwatched | JVM's rise | Probes | Daemon",
    );
    for (label, [_, pairs, ..]) in &rows {
        println!(
            "| {label} | {} | {:.0} | {:.1} | {:.1} | {:.2} | {:.2} |",
            pairs.0.len(),
            pairs
                .estimate(|_, unwatched| unwatched.steps_per_second)
                .mean,
            pairs
                .estimate(|_, unwatched| unwatched.percent_of_a_core)
                .mean,
            pairs.estimate(|it, unwatched| it.added_percent(unwatched)
                - it.probes_percent
                - it.daemon_percent),
            pairs.estimate(|it, _| it.probes_percent).mean,
            pairs.estimate(|it, _| it.daemon_percent).mean,
        );
    }
}

/// Each side has a JVM of its own, in which its tool stays on, and only one JVM at a time has its load.
/// A last one is unwatched too, and the others are compared with it.
fn interleave(release: u32, scenario: &str, rounds: Range<usize>, pairs: &mut [Pairs]) {
    let is_service = [TOMCAT, SPRING_BOOT].contains(&scenario);
    let flags = if is_service { SERVICE_FLAGS } else { "" };
    let launch = |side: Side| {
        let mut workload = Workload::launch(jdk::release(release), flags, scenario);
        workload.pause();
        (side.start(&workload), workload)
    };
    let mut jvms = Vec::from_iter(Side::ALL.into_iter().chain([Side::Unwatched]).map(launch));
    for _ in 0..WARM_UPS * if is_service { 3 } else { 1 } {
        jvms.iter_mut().for_each(|(_, workload)| workload.resume());
        sleep(WARM_UP);
        jvms.iter_mut().for_each(|(_, workload)| workload.pause());
    }
    for round in rounds {
        let mut order = Vec::from_iter(0..jvms.len());
        order.rotate_left(round / 2 % jvms.len());
        if round % 2 == 1 {
            order.reverse();
        }
        let mut measured = BTreeMap::new();
        for index in order {
            let (daemon, workload) = &mut jvms[index];
            workload.resume();
            sleep(SETTLING);
            measured.insert(index, Measurement::take(workload, daemon.as_ref(), SLICE));
            workload.pause();
        }
        let (_, unwatched) = measured.pop_last().unwrap();
        for (pairs, measurement) in pairs.iter_mut().zip(measured.into_values()) {
            pairs.0.push((unwatched.jvm, measurement));
        }
    }
}

/// Each measurement has a JVM that no tool has touched before.
pub fn just_attached() {
    Side::prepare();
    let rows = [("Storm", STORM), ("Gateway", GATEWAY)].map(|(name, scenario)| {
        let mut pairs = Side::ALL.map(|_| Pairs::default());
        for _ in 0..ATTACH_ROUNDS {
            // The first two sides leave nothing behind, so they share a JVM with the third.
            for indexes in [0..3, 3..4, 4..5] {
                let mut workload = Workload::start(jdk::release(21), scenario);
                workload.attach(["properties", "", "", ""]);
                sleep(SLICE);
                let unwatched = workload.slice(2 * SLICE);
                for index in indexes {
                    let measurement = Side::ALL[index].measure_start(&mut workload, ATTACH_TIME);
                    pairs[index].0.push((unwatched, measurement));
                }
            }
        }
        (format!("{name} | 21"), pairs)
    });
    print_sides(&rows);
}

fn print_sides(rows: &[Row]) {
    let print = |title: &str, cell: fn(&Pairs) -> String| {
        print_head(&format!("{title} | JDK | {}", Side::NAMES));
        for (label, pairs) in rows {
            println!("| {label} | {} |", pairs.each_ref().map(cell).join(" | "));
        }
        println!();
    };
    print("Throughput", |pairs| format!("{:.3}", pairs.throughput()));
    print("CPU added", |pairs| format!("{:.1}", pairs.added_percent()));
}
