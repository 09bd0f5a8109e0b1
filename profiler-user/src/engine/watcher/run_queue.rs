//! Adds up readings of the scheduler's queues, and says when the waits in them call for the next.

use std::mem;

use crate::analysis::CarrierWaitMeter;
use crate::engine::clock::{MILLISECOND, SECOND};
use crate::model::{CarrierWaits, Pool, Queue, SchedulerReading};

/// How long the last good reading stands in for spoilt ones. A collection spoils a reading, but the
/// queues stand still during one.
const READING_LIFETIME_NS: u64 = 3 * SECOND;
/// A little over one window. Readings that are further apart mean that pinwatch itself was held
/// up, and the rest of that time counts as not observed.
const LONGEST_COVERED_NS: u64 = 1100 * MILLISECOND;
/// The least time between two readings while threads wait: usually, and with a client.
const CLOSE_SPACING_NS: u64 = 10 * MILLISECOND;
const CLIENT_SPACING_NS: u64 = 5 * MILLISECOND;
/// Long waits need no more than this many readings each.
const READINGS_PER_WAIT: u64 = 8;
/// With a client, waits of this length and more get all those readings.
const SHORTEST_EXACT_WAIT_NS: u64 = 10 * MILLISECOND;
/// Close readings go on for this long after the last sign of a wait.
const FOLLOWING_NS: u64 = SECOND;
/// A reading that comes this many times later than was planned tells little of when tasks came and went.
const LATE_FACTOR: u64 = 4;

#[derive(Default)]
pub struct QueueSampler {
    /// Of the window so far.
    pub totals: Queue,
    /// The time up to which `totals` reach.
    pub covered_ns: u64,
    latest: Option<QueueLength>,
    waits: CarrierWaitMeter,
    /// The time to the next reading, while waits are being measured.
    spacing_ns: Option<u64>,
    following_until_ns: u64,
    /// Until then, waits are taken to be long enough to deserve the finest spacing.
    exact_until_ns: u64,
    /// When a task last left a queue, and the shortest wait that ended then.
    last_departure: (u64, u64),
}

#[derive(Clone, Copy)]
struct QueueLength {
    pool: Pool,
    queued: u64,
    time_ns: u64,
}

impl QueueSampler {
    pub fn pool(&self) -> Option<Pool> {
        self.latest.map(|reading| reading.pool)
    }

    pub fn queued(&self) -> Option<u64> {
        self.latest.map(|reading| reading.queued)
    }

    /// Lets a reading stand for the time since the one before. `has_no_scheduler` says that the JVM
    /// has yet to start a virtual thread, so that no reading means an empty queue.
    pub fn add(
        &mut self,
        reading: Option<SchedulerReading>,
        has_no_scheduler: bool,
        has_client: bool,
        now_ns: u64,
    ) {
        if let Some(reading) = reading {
            self.measure_waits(&reading, has_client, now_ns);
            self.latest = Some(QueueLength {
                pool: reading.pool,
                queued: reading.queued,
                time_ns: now_ns,
            });
        } else if !self.is_fresh(now_ns) {
            self.spacing_ns = None;
        }
        let elapsed_ns = now_ns.saturating_sub(mem::replace(&mut self.covered_ns, now_ns));
        let queued = match self.latest {
            Some(latest) if self.is_fresh(now_ns) => latest.queued,
            None if has_no_scheduler => 0,
            _ => return,
        };
        let observed_ns = elapsed_ns.min(LONGEST_COVERED_NS);
        self.totals.add(&Queue {
            observed_ns,
            nonempty_ns: if queued == 0 { 0 } else { observed_ns },
            thread_ns: u128::from(queued) * u128::from(observed_ns),
            longest: queued,
        });
    }

    /// A queue that is not empty gets one close reading. Without a client, more follow only if that finds a
    /// task still there, so that a busy JVM which keeps up costs little.
    fn measure_waits(&mut self, reading: &SchedulerReading, has_client: bool, now_ns: u64) {
        let elapsed_ns = self
            .latest
            .map(|latest| now_ns.saturating_sub(latest.time_ns));
        let is_close = self
            .spacing_ns
            .zip(elapsed_ns)
            .is_some_and(|(planned_ns, elapsed_ns)| {
                elapsed_ns <= LATE_FACTOR * planned_ns.max(CLIENT_SPACING_NS)
            });
        let movement = self.waits.add(&reading.queues, is_close, now_ns);
        let has_tasks = reading.queues.iter().any(|queue| queue.length() != 0);
        if movement.has_long_waiter || has_tasks && has_client {
            self.following_until_ns = now_ns + FOLLOWING_NS;
        }
        if movement.shortest_wait_ns.is_some() || !movement.has_long_waiter {
            self.last_departure = (now_ns, movement.shortest_wait_ns.unwrap_or(0));
        }
        let (departed_ns, shortest_ns) = self.last_departure;
        let least_wait_ns = shortest_ns.max(now_ns.saturating_sub(departed_ns));
        if movement.longest_wait_ns >= SHORTEST_EXACT_WAIT_NS * 3 / 4 {
            self.exact_until_ns = now_ns + FOLLOWING_NS;
        }
        let closest_ns = match has_client {
            true if now_ns < self.exact_until_ns => SHORTEST_EXACT_WAIT_NS / READINGS_PER_WAIT,
            true => CLIENT_SPACING_NS,
            false => CLOSE_SPACING_NS,
        };
        let is_following =
            now_ns < self.following_until_ns || has_tasks && self.spacing_ns.is_none();
        self.spacing_ns = is_following.then(|| closest_ns.max(least_wait_ns / READINGS_PER_WAIT));
    }

    /// When the waits call for the next reading.
    pub fn due_ns(&self) -> Option<u64> {
        Some(self.covered_ns + self.spacing_ns?)
    }

    /// The waits of the window that ends now.
    pub fn take_waits(&mut self, now_ns: u64) -> CarrierWaits {
        let mut waits = self.waits.take();
        if !self.is_fresh(now_ns) {
            waits.open = Default::default();
        }
        waits
    }

    fn is_fresh(&self, now_ns: u64) -> bool {
        self.latest
            .is_some_and(|latest| now_ns.saturating_sub(latest.time_ns) <= READING_LIFETIME_NS)
    }

    /// Every carrier was idle until then, so nothing was queued.
    pub fn add_idle_time(&mut self, until_ns: u64) {
        self.totals.observed_ns += until_ns.saturating_sub(self.covered_ns);
        self.covered_ns = self.covered_ns.max(until_ns);
    }
}
