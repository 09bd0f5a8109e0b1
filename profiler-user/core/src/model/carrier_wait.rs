//! How long runnable virtual threads wait for a carrier.

use serde::Serialize;

use super::{Durations, Pool};

/// If the median is this share of the observation or more, most waits began before it or outlast it.
const LOWER_BOUND_SHARE: u64 = 4;

/// The two counters of one of the scheduler's queues. Both wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueIndexes {
    /// Its place in `ForkJoinPool.queues`.
    pub slot: u32,
    /// Rises when a carrier takes a task.
    pub base: u32,
    /// Rises when a task is queued.
    pub top: u32,
}

impl QueueIndexes {
    /// The two are not read at one moment, so `base` can seem to be ahead.
    pub fn length(&self) -> u32 {
        self.top
            .wrapping_sub(self.base)
            .cast_signed()
            .max(0)
            .cast_unsigned()
    }
}

/// The JDK's scheduler at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchedulerReading {
    pub pool: Pool,
    /// How many tasks wait in its queues.
    pub queued: u64,
    pub queues: Vec<QueueIndexes>,
}

/// The waits of one window, or of several in a row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CarrierWaits {
    /// Of the threads that got a carrier.
    pub ended: Durations,
    /// The ages of those that were still queued at the end.
    pub open: Durations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CarrierWait {
    pub mean_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// How many waits the figures cover.
    pub count: u64,
    /// The waits are so long beside the observation that the figures are too low.
    pub is_lower_bound: bool,
}

impl CarrierWaits {
    pub fn add(&mut self, later: &Self) {
        self.ended.add(&later.ended);
        self.open.clone_from(&later.open);
    }

    /// `None` if no thread was seen to need a carrier.
    ///
    /// A thread that is still queued counts with its age. If that is below the usual wait it says
    /// nothing yet, and would only pull the figures down.
    pub fn summary(&self, observed_ns: u64) -> Option<CarrierWait> {
        let usual_ns = self.ended.quantile_ns(0.5).unwrap_or(0);
        let mut all = self.ended.clone();
        let telling = self
            .open
            .buckets()
            .filter(|&(age_ns, _)| age_ns >= usual_ns);
        telling.for_each(|(age_ns, count)| all.record(age_ns, count));
        let median_ns = all.quantile_ns(0.5)?;
        Some(CarrierWait {
            mean_ns: (all.sum_ns() / u128::from(all.count())) as u64,
            median_ns,
            p99_ns: all.quantile_ns(0.99)?,
            max_ns: all.longest_ns(),
            count: all.count(),
            is_lower_bound: median_ns > observed_ns / LOWER_BOUND_SHARE,
        })
    }
}
