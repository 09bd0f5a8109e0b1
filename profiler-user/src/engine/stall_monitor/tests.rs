//! The schedule of dumps, in simulated time.

use std::cell::{Cell, RefCell};
use std::time::{Duration, SystemTime};

use super::schedule::{DumpSchedule, DumpSource, StallReport};
use crate::engine::clock::{Clock, MILLISECOND, SECOND};
use crate::model::*;

/// A JVM whose threads all wait at one place.
#[derive(Default)]
struct SimulatedJvm {
    now_ns: Cell<u64>,
    cpu_ns: Cell<u64>,
    /// Of a survey. A full dump costs three times as much.
    cost_ns: u64,
    waiters: Cell<u64>,
    /// They wait for a lock that this thread holds, and otherwise for a condition.
    owner: Cell<Option<u64>>,
    is_collecting: Cell<bool>,
    reports: RefCell<Vec<(u64, StallReport)>>,
}

impl SimulatedJvm {
    fn run(&self, schedule: &mut DumpSchedule, seconds: u64, has_client: bool) {
        let end_ns = self.now_ns() + seconds * SECOND;
        while schedule.due_ns(has_client) <= end_ns {
            self.now_ns
                .update(|now_ns| now_ns.max(schedule.due_ns(has_client)));
            let report = schedule.step(self, self, has_client);
            self.reports.borrow_mut().push((self.now_ns(), report));
        }
        self.now_ns.update(|now_ns| now_ns.max(end_ns));
    }

    /// The seconds at which a bottleneck began or ceased to stand.
    fn changes(&self) -> Vec<u64> {
        let mut stands = false;
        let reports = self.reports.borrow();
        let changes = reports.iter().filter(|(_, report)| {
            let now = report
                .stalls
                .as_ref()
                .is_some_and(|it| !it.bottlenecks.is_empty());
            std::mem::replace(&mut stands, now) != now
        });
        changes.map(|(time_ns, _)| time_ns / SECOND).collect()
    }
}

impl Clock for SimulatedJvm {
    fn now_ns(&self) -> u64 {
        self.now_ns.get()
    }

    fn thread_cpu_ns(&self) -> u64 {
        self.cpu_ns.get()
    }

    fn wall_time(&self, monotonic_ns: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(monotonic_ns)
    }
}

impl DumpSource for SimulatedJvm {
    fn dump(&self, limits: DumpLimits) -> Option<ThreadDump> {
        let cost_ns = self.cost_ns * if limits.stacks_per_group > 100 { 3 } else { 1 };
        self.cpu_ns.update(|cpu_ns| cpu_ns + cost_ns);
        self.now_ns.update(|now_ns| now_ns + cost_ns);
        let stack = samples::stack([samples::frame("shop.Jobs", "next", 1)]);
        let kind = self
            .owner
            .get()
            .map_or(ResourceKind::Blocker, |_| ResourceKind::Monitor);
        let thread = |id| DumpedThread {
            waiter: Waiter {
                info: ThreadInfo {
                    trace: None,
                    thread: JavaThread {
                        id,
                        name: None,
                        is_virtual: true,
                    },
                    state: Some(ThreadState::Waiting),
                    mounted: Some(false),
                    stack: Some(stack.clone()),
                },
                resource: Some(Resource {
                    kind,
                    class: None,
                    address: Some(0x100),
                }),
                dependencies: Vec::from_iter(self.owner.get().map(Dependency::Owner)),
                timed: false,
                progress: 0,
            },
            weight: 1,
            bytecode_indexes: [0].into(),
            unvisited_frames: None,
            awaits_free_lock: false,
            executor: None,
        };
        (!self.is_collecting.get()).then(|| ThreadDump {
            threads: (1..=self.waiters.get())
                .map(|id| (id, thread(id)))
                .collect(),
            virtual_threads: self.waiters.get(),
            heap_epoch: Some(1),
            ..ThreadDump::default()
        })
    }

    fn endpoint(&self, _: u64, _: u64) -> Option<Endpoint> {
        None
    }
}

fn jvm(cost_ms: u64, waiters: u64) -> (SimulatedJvm, DumpSchedule) {
    let jvm = SimulatedJvm {
        cost_ns: cost_ms * MILLISECOND,
        waiters: waiters.into(),
        ..SimulatedJvm::default()
    };
    (jvm, DumpSchedule::new(0))
}

#[test]
fn idle_consumers_cost_under_a_fifth_of_a_percent_and_raise_nothing() {
    let (jvm, mut schedule) = jvm(25, 300);
    jvm.run(&mut schedule, 3600, false);
    assert!(
        jvm.cpu_ns.get() < 3600 * SECOND / 500,
        "{}",
        jvm.cpu_ns.get()
    );
    assert!(
        jvm.reports
            .borrow()
            .iter()
            .all(|(_, report)| report.stalls.is_none())
    );
}

#[test]
fn a_new_convoy_is_found_at_the_next_survey_and_stands_without_a_break_until_it_is_gone() {
    let (jvm, mut schedule) = jvm(25, 300);
    jvm.run(&mut schedule, 100, false);
    jvm.owner.set(Some(1000));
    jvm.run(&mut schedule, 500, false);
    jvm.waiters.set(0);
    jvm.run(&mut schedule, 100, false);
    let [began, ended] = jvm.changes()[..] else {
        panic!("{:?}", jvm.changes())
    };
    assert!(
        (100..127).contains(&began) && (600..626).contains(&ended),
        "{began} to {ended}"
    );
}

#[test]
fn a_harmless_crowd_is_examined_again_as_soon_as_it_has_doubled() {
    let (jvm, mut schedule) = jvm(25, 5);
    let cost_ms_with = |waiters, schedule: &mut DumpSchedule| {
        jvm.waiters.set(waiters);
        let before_ns = jvm.cpu_ns.get();
        jvm.run(schedule, 26, false);
        (jvm.cpu_ns.get() - before_ns) / MILLISECOND
    };
    let costs = [5, 10, 11].map(|waiters| cost_ms_with(waiters, &mut schedule));
    assert_eq!(costs, [100, 25, 100]);
}

#[test]
fn a_cycle_is_suspected_within_30_s_however_costly_the_dumps_are() {
    let (jvm, mut schedule) = jvm(1000, 1);
    jvm.run(&mut schedule, 12, false);
    jvm.owner.set(Some(1));
    jvm.run(&mut schedule, 26, false);
    assert!(
        jvm.reports
            .borrow()
            .iter()
            .any(|(_, report)| report.suspects == [1])
    );
}

#[test]
fn a_client_gets_all_the_wall_time_for_a_tenth_of_a_core() {
    let (jvm, mut schedule) = jvm(100, 10);
    jvm.run(&mut schedule, 1000, true);
    assert_eq!(jvm.cpu_ns.get() / SECOND, 102);
    let reports = jvm.reports.borrow();
    let wall_ns: u64 = reports
        .iter()
        .flat_map(|(_, report)| &report.wall)
        .map(|total| total.thread_ns)
        .sum();
    assert!((9950..=10_000).contains(&(wall_ns / SECOND)), "{wall_ns}");
}

#[test]
fn a_client_is_told_that_nothing_is_known_while_no_dump_succeeds() {
    let (jvm, mut schedule) = jvm(1, 10);
    jvm.is_collecting.set(true);
    jvm.run(&mut schedule, 2, true);
    assert!(
        jvm.reports
            .borrow()
            .last()
            .unwrap()
            .1
            .stalls
            .as_ref()
            .unwrap()
            .is_undecided
    );
    jvm.is_collecting.set(false);
    jvm.run(&mut schedule, 1, true);
    assert!(jvm.reports.borrow().last().unwrap().1.stalls.is_none());
}
