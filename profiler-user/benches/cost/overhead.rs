//! What each tool adds to a workload, once it is warm and when it has just been attached.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::jdk;
use crate::print_head;
use crate::side::{Measurement, Side};
use crate::statistics::Estimate;
use crate::workload::{GATEWAY, SPRING_BOOT, STORM, STORM_ONSET, Slice, TOMCAT, Workload};

/// JFR writes its buffers out once in this time.
const SLICE: Duration = Duration::from_secs(1);
const SETTLING: Duration = Duration::from_millis(400);
/// After a tool has stopped.
const RECOVERY: Duration = Duration::from_millis(100);
/// JFR has its own classes to load and compile, and makes the JVM compile the workload again.
const JFR_WARM_UP: Duration = Duration::from_secs(15);
/// A side gets more rounds than the least until its intervals are as narrow as below.
const LEAST_ROUNDS: usize = 6;
const THROUGHPUT_MARGIN: f64 = 0.01;
const ADDED_MARGIN_SHARE: f64 = 0.2;
/// No number of rounds finds a share of nothing. In percent of a core.
const ADDED_MARGIN_FLOOR: f64 = 0.3;

/// The name, the JDK, the scenario and the most rounds.
const WORKLOADS: [(&str, u32, &str, usize); 8] = [
    ("Storm", 21, STORM, 24),
    ("Storm", 25, STORM, 24),
    ("Gateway", 21, GATEWAY, 24),
    ("Tomcat", 21, TOMCAT, 10),
    ("Spring Boot", 25, SPRING_BOOT, 10),
    ("2,000 sleepers", 25, "bench_sleep 2000 20", 8),
    ("Yielding", 25, "bench_paced_yield 8 100000", 8),
    ("Hot JNI", 25, "bench_paced_jni 2 500", 8),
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

    fn is_precise(&self) -> bool {
        self.0.len() >= LEAST_ROUNDS && self.throughput().margin <= THROUGHPUT_MARGIN && {
            let added = self.added_percent();
            added.margin <= ADDED_MARGIN_FLOOR.max(added.mean * ADDED_MARGIN_SHARE)
        }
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
    let rows = Vec::from_iter(wanted.map(|(name, release, scenario, most_rounds)| {
        (
            format!("{name} | {release}"),
            interleave(release, scenario, most_rounds),
        )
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

/// All sides take turns on one JVM, since two JVMs never compile a program quite alike.
fn interleave(release: u32, scenario: &str, most_rounds: usize) -> [Pairs; Side::ALL.len()] {
    let mut workload = Workload::start(jdk::release(release), scenario);
    Side::AsyncProfiler.measure(&mut workload, SETTLING, SLICE);
    Side::JfrAtZero.measure(&mut workload, JFR_WARM_UP, SLICE);
    // Starting and stopping a recording has code of its own to compile.
    for _ in 0..10 {
        Side::Jfr.measure(&mut workload, Duration::ZERO, RECOVERY);
    }
    sleep(SLICE);
    let mut measure = |side: Side| {
        let is_bursting = side == Side::Pinwatch && scenario == STORM;
        let settling = if is_bursting { STORM_ONSET } else { SETTLING };
        let measurement = side.measure(&mut workload, settling, SLICE);
        sleep(RECOVERY);
        measurement
    };
    let mut pairs = Side::ALL.map(|_| Pairs::default());
    for round in 0..most_rounds {
        let is_open = |&index: &usize| !pairs[index].is_precise();
        let mut open = Vec::from_iter((1..Side::ALL.len()).filter(is_open));
        if open.is_empty() {
            break;
        }
        // The second unwatched side runs for as long as any other.
        open.push(0);
        // `None` is the slice that the others are compared with. It changes places with them too.
        let mut order = Vec::from_iter(open.into_iter().map(Some).chain([None]));
        let turn = round / 2 % order.len();
        order.rotate_left(turn);
        if round % 2 == 1 {
            order.reverse();
        }
        let measured = Vec::from_iter(
            order
                .into_iter()
                .map(|index| (index, measure(Side::ALL[index.unwrap_or(0)]))),
        );
        let (_, unwatched) = *measured.iter().find(|(index, _)| index.is_none()).unwrap();
        for (index, measurement) in measured {
            index
                .into_iter()
                .for_each(|index| pairs[index].0.push((unwatched.jvm, measurement)));
        }
    }
    pairs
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
