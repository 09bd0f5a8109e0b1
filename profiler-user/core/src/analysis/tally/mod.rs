//! Sums one JVM's occupancy windows, in bounded memory.

mod callers;
mod sites;

use std::sync::Arc;

use crate::model::{
    CarrierTime, CarrierWaits, Halt, Occupancy, Pool, Queue, SiteTotal, StackBudget, Stalls,
    Throttling, ratio,
};
pub(super) use sites::{CpuSites, HeldSites, ThreadLocalSuppliers};

/// All that a diagnosis needs to know of any number of windows.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub duration_ns: u64,
    /// See [`Occupancy::time`].
    pub time: CarrierTime,
    /// From the latest window that had one.
    pub pool: Option<Pool>,
    pub queue: Queue,
    pub carrier_waits: CarrierWaits,
    pub lost: u64,
    pub uncaptured: u64,
    pub(super) missed_carriers: u32,
    pub(super) lacks_cpu_samples: bool,
    pub(super) has_custom_scheduler: bool,
    pub(super) halt: Option<Halt>,
    /// The JVM was halted for most of the last window.
    pub(super) ends_halted: bool,
    pub(super) pressure: Pressure,
    /// The carriers' busy time for which the queue could not be read.
    pub(super) queue_unread_ns: u64,
    pub(super) sites: HeldSites,
    pub(super) cpu_sites: CpuSites,
    pub(super) thread_locals: ThreadLocalSuppliers,
    /// Some window had a carrier in it. None has where no probe is loaded.
    pub(super) has_carriers: bool,
    /// What stood at the end of the last window.
    pub stalls: Option<Arc<Stalls>>,
    /// The latest that had bottlenecks.
    pub(super) last_bottlenecked: Option<Arc<Stalls>>,
    /// The length of the windows that had bottlenecks.
    pub(super) bottlenecked_ns: u64,
    pub(super) throttling: Throttling,
    pub(super) queue_trend: QueueTrend,
    has_window: bool,
    examples: ExampleBudget,
}

/// The budget for the one example stack that each place keeps.
#[derive(Clone, Debug)]
struct ExampleBudget(StackBudget);

impl Default for ExampleBudget {
    fn default() -> Self {
        Self(StackBudget(8 << 20))
    }
}

/// The scheduler's capacity in the windows in which the queue was not empty.
///
/// The scheduler keeps `parallelism` carriers active. So a hold that a spare carrier made up for
/// is no part of this.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pressure {
    pub idle_ns: u64,
    pub busy_ns: u64,
    pub held_ns: u64,
    pub safepoint_ns: u64,
    pub cpu_wait_ns: u64,
}

/// How the queue's greatest length went from each window to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct QueueTrend {
    last: Option<u64>,
    /// `None` until two windows have a reading.
    pub has_shrunk: Option<bool>,
}

impl QueueTrend {
    fn add(&mut self, queue: &Queue) {
        if queue.observed_ns != 0
            && let Some(last) = self.last.replace(queue.longest)
        {
            *self.has_shrunk.get_or_insert(false) |= queue.longest < last;
        }
    }
}

impl Tally {
    /// An empty tally with this budget for the example stacks of its sites.
    pub fn within(budget: StackBudget) -> Self {
        Self {
            examples: ExampleBudget(budget),
            ..Self::default()
        }
    }

    /// Windows must come in order.
    pub fn add(&mut self, window: &Occupancy) {
        self.pool = window.pool.or(self.pool);
        let time = window.time(self.pool);
        if window.queue.nonempty_ns != 0 {
            self.add_pressure(window, &time);
        }
        let unobserved_ns = window.duration_ns.saturating_sub(window.queue.observed_ns);
        let unobserved = ratio(unobserved_ns, window.duration_ns);
        self.queue_unread_ns += (time.busy_ns() as f64 * unobserved) as u64;

        self.duration_ns += window.duration_ns;
        self.time.add(&time);
        self.queue.add(&window.queue);
        self.carrier_waits.add(&window.carrier_waits);
        self.lost += window.lost;
        self.uncaptured += window.uncaptured;
        self.missed_carriers = self.missed_carriers.max(window.missed_carriers);
        self.lacks_cpu_samples |= window.lacks_cpu_samples;
        self.has_custom_scheduler |= window.carriers.iter().any(|it| it.custom_scheduler);
        self.ends_halted = false;
        if let Some(halt) = &window.halt {
            halt.add_to(&mut self.halt);
            self.ends_halted = halt.duration_ns > window.duration_ns / 2;
        }
        self.has_carriers |= !window.carriers.is_empty();
        self.queue_trend.add(&window.queue);
        if let Some(throttling) = window.throttling {
            let sum = &mut self.throttling;
            sum.periods = sum.periods.saturating_add(throttling.periods);
            sum.throttled_periods = sum
                .throttled_periods
                .saturating_add(throttling.throttled_periods);
        }
        // In a JVM that is kept from running, no thread gets through anything.
        self.stalls = window.stalls.clone().filter(|_| !self.ends_halted);
        if self.ends_bottlenecked() {
            self.last_bottlenecked = self.stalls.clone();
            self.bottlenecked_ns += window.duration_ns;
        }
        self.sites
            .add(&window.sites, !self.has_window, &mut self.examples.0);
        self.cpu_sites.add(&window.cpu_sites, &mut self.examples.0);
        self.thread_locals.add(&window.cpu_sites);
        self.has_window = true;
    }

    /// The sum of the sites at each place. Its `site` has only the cause.
    pub fn site_totals(&self) -> impl Iterator<Item = &SiteTotal> {
        self.sites.0.values().map(|sum| &sum.total)
    }

    pub(super) fn ends_bottlenecked(&self) -> bool {
        self.stalls
            .as_ref()
            .is_some_and(|stalls| !stalls.bottlenecks.is_empty())
    }

    /// The held time of the sites that were in the windows.
    pub(super) fn sites_ns(&self) -> u64 {
        self.site_totals().map(|total| total.held_ns).sum()
    }

    fn add_pressure(&mut self, window: &Occupancy, time: &CarrierTime) {
        let replaced_ns = self
            .pool
            .map_or(0, |pool| window.capacity(pool).replaced_ns());
        let pressure = &mut self.pressure;
        pressure.idle_ns += time.idle_ns;
        pressure.busy_ns += time.busy_ns() - replaced_ns;
        pressure.held_ns += time.held_total_ns() - replaced_ns;
        pressure.safepoint_ns += time.safepoint_ns;
        pressure.cpu_wait_ns += time.cpu_wait_ns;
    }
}

impl<'a> FromIterator<&'a Occupancy> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Occupancy>>(windows: I) -> Self {
        let mut tally = Self::default();
        windows.into_iter().for_each(|window| tally.add(window));
        tally
    }
}
