use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::json::{named, object};
use super::{Carrier, CarrierWaits, Cause, Halt, SiteTotal, Stack, Stalls, WallTotal};

/// What one JVM's carriers did in one window of time. Each window starts where the last ended,
/// so sums over windows are exact.
#[derive(Clone, Debug, PartialEq)]
pub struct Occupancy {
    pub pid: u32,
    pub start_time: SystemTime,
    pub start_monotonic_ns: u64,
    pub duration_ns: u64,
    /// Every carrier that lived in the window, by thread id.
    pub carriers: Vec<CarrierOccupancy>,
    /// `None` if the JVM has no scheduler yet, or it could not be read.
    pub pool: Option<Pool>,
    pub queue: Queue,
    pub carrier_waits: CarrierWaits,
    /// Where carriers were held. Their times add up to the carriers' held time.
    pub sites: Vec<SiteTotal>,
    /// Where virtual threads were found on a CPU. Sampled only while others queue.
    pub cpu_sites: Vec<CpuTotal>,
    /// Holds that were too many to capture one by one. They are in the totals, shared out among
    /// the sites of those that were captured.
    pub uncaptured: u64,
    /// Records that were lost. Carrier times are exact all the same, but an episode may be missing.
    pub lost: u64,
    /// Carriers that the pool has and that the probes did not follow. Their time is in no total.
    pub missed_carriers: u32,
    /// Carriers were on a CPU, and no timer interrupt sampled them.
    pub lacks_cpu_samples: bool,
    pub halt: Option<Halt>,
    /// What stood at the window's end. Many windows share one.
    pub stalls: Option<Arc<Stalls>>,
    /// From the thread dumps that ended in the window. They are taken only while a client wants short windows.
    pub wall: Vec<WallTotal>,
    /// `None` if the JVM's cgroups have no CPU quota, or it was not read.
    pub throttling: Option<Throttling>,
}

impl Occupancy {
    /// After an idle window, the next lasts this long, or until a carrier runs.
    pub const LONGEST_REST: Duration = Duration::from_secs(30);

    pub fn is_idle(&self) -> bool {
        self.carriers
            .iter()
            .all(|carrier| carrier.time.idle_ns == self.duration_ns)
    }

    /// The time of the carriers that could work. `pool` is the latest that is known.
    ///
    /// A `ForkJoinPool` starts or wakes a carrier only while fewer than its parallelism are active
    /// (`ForkJoinPool.signalWork`). So one that it could start is idle, and a spare one that it would not wake is left out.
    pub fn time(&self, pool: Option<Pool>) -> CarrierTime {
        let mut time = CarrierTime::default();
        let mut custom_idle_ns = 0;
        for carrier in &self.carriers {
            time.add(&carrier.time);
            if carrier.custom_scheduler {
                custom_idle_ns += carrier.time.idle_ns;
            }
        }
        if let Some(pool) = pool {
            time.idle_ns = custom_idle_ns + self.capacity(pool).idle_ns();
        }
        time
    }

    pub fn capacity(&self, pool: Pool) -> Capacity {
        let in_pool = self.carriers.iter().filter(|it| !it.custom_scheduler);
        let times = || in_pool.clone().map(|carrier| &carrier.time);
        let held_ns: u64 = times().map(CarrierTime::held_total_ns).sum();
        Capacity {
            parallel_ns: self.duration_ns.saturating_mul(pool.parallelism.into()),
            lived_ns: times().map(CarrierTime::total_ns).sum(),
            busy_ns: times().map(CarrierTime::busy_ns).sum(),
            compensated_ns: held_ns.min(self.sites.iter().map(|site| site.compensated_ns).sum()),
        }
    }
}

/// How the JDK's scheduler used its carriers in a window. All are sums over carriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The window's length for each carrier that the pool keeps active.
    pub parallel_ns: u64,
    pub lived_ns: u64,
    pub busy_ns: u64,
    /// Held time for which the JDK had asked for a spare carrier.
    pub compensated_ns: u64,
}

impl Capacity {
    /// The time of carriers beyond the parallelism.
    pub fn spare_ns(&self) -> u64 {
        self.lived_ns.saturating_sub(self.parallel_ns)
    }

    /// The held time that a spare carrier really made up for. The pool may refuse to start one
    /// (`ForkJoinPool.tryCompensate`), and a spare that retires is not replaced.
    pub fn replaced_ns(&self) -> u64 {
        self.compensated_ns.min(self.spare_ns())
    }

    /// The time for which the pool could have put another carrier to work.
    pub fn idle_ns(&self) -> u64 {
        self.parallel_ns
            .saturating_sub(self.busy_ns - self.replaced_ns())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CarrierOccupancy {
    pub carrier: Carrier,
    /// It belongs to a scheduler that is not the JDK's, whose queue cannot be read.
    pub custom_scheduler: bool,
    /// Adds up to the window, or to the part of it in which the carrier lived.
    pub time: CarrierTime,
}

/// Wall time, by what a carrier was doing. The split between `running_ns` and `scheduler_ns` is
/// sampled, and the rest is exact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CarrierTime {
    pub idle_ns: u64,
    /// On a CPU with a virtual thread mounted.
    pub running_ns: u64,
    /// Busy with no virtual thread mounted.
    pub scheduler_ns: u64,
    /// Has no entry of zero.
    #[serde(flatten, serialize_with = "held_by_cause")]
    pub held_ns: BTreeMap<Cause, u64>,
    /// Stopped for a safepoint or waiting for the collector.
    pub safepoint_ns: u64,
    /// Ready to run and without a CPU: preempted, throttled or stopped.
    pub cpu_wait_ns: u64,
}

fn held_by_cause<S: Serializer>(
    held_ns: &BTreeMap<Cause, u64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let by_name = held_ns.iter().map(|(cause, ns)| (cause.name(), ns));
    let held_by_cause = BTreeMap::from_iter(by_name);
    object!(serializer; held_ns = held_ns.values().sum::<u64>(), held_by_cause)
}

named! {
    /// The parts of a [`CarrierTime`], for the views that show them all.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum CarrierState {
        Idle => "idle",
        Running => "running",
        Scheduler => "scheduler",
        Held => "held",
        Safepoint => "safepoint",
        CpuWait => "cpu_wait",
    }
}

impl CarrierTime {
    /// The time in each state.
    pub fn by_state(&self) -> [(CarrierState, u64); 6] {
        let Self {
            idle_ns,
            running_ns,
            scheduler_ns,
            held_ns: _,
            safepoint_ns,
            cpu_wait_ns,
        } = *self;
        [
            (CarrierState::Idle, idle_ns),
            (CarrierState::Running, running_ns),
            (CarrierState::Scheduler, scheduler_ns),
            (CarrierState::Held, self.held_total_ns()),
            (CarrierState::Safepoint, safepoint_ns),
            (CarrierState::CpuWait, cpu_wait_ns),
        ]
    }

    pub fn held_total_ns(&self) -> u64 {
        self.held_ns.values().sum()
    }

    pub fn total_ns(&self) -> u64 {
        self.by_state().iter().map(|(_, time_ns)| time_ns).sum()
    }

    pub fn busy_ns(&self) -> u64 {
        self.total_ns() - self.idle_ns
    }

    pub fn add(&mut self, other: &Self) {
        let Self {
            idle_ns,
            running_ns,
            scheduler_ns,
            held_ns,
            safepoint_ns,
            cpu_wait_ns,
        } = other;
        self.idle_ns += idle_ns;
        self.running_ns += running_ns;
        self.scheduler_ns += scheduler_ns;
        self.safepoint_ns += safepoint_ns;
        self.cpu_wait_ns += cpu_wait_ns;
        for (cause, held_ns) in held_ns {
            *self.held_ns.entry(*cause).or_default() += held_ns;
        }
    }
}

/// The scheduler's `ForkJoinPool`, at the end of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Pool {
    pub parallelism: u32,
    pub size: u32,
    pub maximum: u32,
}

/// Readings of how many virtual threads were runnable and had no carrier. Each is weighted by the
/// time since the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// The time that readings cover. It falls short of the window where the queue could not be read.
    pub observed_ns: u64,
    /// The part of that in which the queue was not empty.
    pub nonempty_ns: u64,
    /// The queue's length, summed over `observed_ns`.
    pub thread_ns: u128,
    pub longest: u64,
}

impl Queue {
    pub fn mean(&self) -> Option<f64> {
        (self.observed_ns != 0).then(|| self.thread_ns as f64 / self.observed_ns as f64)
    }

    pub fn add(&mut self, other: &Self) {
        self.observed_ns += other.observed_ns;
        self.nonempty_ns += other.nonempty_ns;
        self.thread_ns += other.thread_ns;
        self.longest = self.longest.max(other.longest);
    }
}

/// Time on a CPU with a virtual thread mounted, shared out by samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuTotal {
    pub activity: CpuActivity,
    pub stack: Arc<Stack>,
    pub samples: u64,
    pub cpu_ns: u64,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub enum CpuActivity {
        /// Computing or spinning, which look alike.
        Computing => "computing",
        /// In `Thread.yield`.
        Yielding => "yielding",
        /// In a native call that does not sleep.
        Native => "native",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

/// Holds that were counted and not sent one by one, since the last such report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Sampled {
    pub pid: u32,
    pub count: u64,
    pub total_ns: u64,
}

/// How often a cgroup's CPU quota stopped a JVM (`nr_periods` and `nr_throttled` in cpu.stat).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throttling {
    pub periods: u64,
    pub throttled_periods: u64,
}
