//! Measures how long tasks wait in the scheduler's queues, from readings of each queue's two indexes.
//!
//! The JDK's scheduler is a `ForkJoinPool` in async mode (`VirtualThread.createDefaultScheduler`), so each
//! queue is first in, first out. A task waits from when `top` passes its index until `base` does.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use crate::model::{CarrierWaits, Durations, QueueIndexes};

/// The tasks of one interval stand in the histogram as at most this many durations.
const SAMPLES: u64 = 4;
/// Past this many intervals with tasks in one queue, the latest is made longer instead.
const INTERVAL_LIMIT: usize = 1024;
/// No scheduler is this fast, so an index that moves faster belongs to another queue.
const LEAST_NS_PER_TASK: u64 = 20;
/// Readings cannot tell shorter waits from none.
const RESOLUTION_NS: u64 = 500_000;
/// Waits are rounded to this many leading bits, which is within 3%, so that a window has few buckets.
const SIGNIFICANT_BITS: u32 = 5;

#[derive(Default)]
pub struct CarrierWaitMeter {
    queues: BTreeMap<u32, FollowedQueue>,
    read_ns: u64,
    ended: Durations,
}

/// What one reading has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueMovement {
    /// A task has been in its queue since before the previous reading.
    pub has_long_waiter: bool,
    /// Of the waits that ended. `None` if none did.
    pub shortest_wait_ns: Option<u64>,
    pub longest_wait_ns: u64,
}

struct FollowedQueue {
    base: u32,
    top: u32,
    /// Oldest first. They add up to the queue's length.
    arrivals: VecDeque<Arrivals>,
}

/// Tasks that were queued between two readings, and are taken to have come at even steps.
struct Arrivals {
    time_ns: Range<u64>,
    count: u64,
    departed: u64,
}

impl CarrierWaitMeter {
    /// `is_close` says that the previous reading is recent beside the waits. Otherwise each wait gets the
    /// least length that the two readings allow, so that a burst does not pass for a long wait.
    pub fn add(&mut self, queues: &[QueueIndexes], is_close: bool, now_ns: u64) -> QueueMovement {
        let before_ns = mem::replace(&mut self.read_ns, now_ns).min(now_ns);
        let (arrival_ns, departure_ns) = match is_close {
            true => (before_ns..now_ns, before_ns..now_ns),
            false => (now_ns..now_ns, before_ns..before_ns),
        };
        let most_tasks = ((now_ns - before_ns) / LEAST_NS_PER_TASK).min(i32::MAX as u64);
        let mut movement = QueueMovement::default();
        let mut known = mem::take(&mut self.queues);
        for indexes @ &QueueIndexes { slot, base, .. } in queues {
            let top = base.wrapping_add(indexes.length());
            let steps = |queue: &FollowedQueue| {
                [top.wrapping_sub(queue.top), base.wrapping_sub(queue.base)].map(u64::from)
            };
            let same = known
                .remove(&slot)
                .filter(|queue| steps(queue).iter().all(|&step| step <= most_tasks));
            let Some(mut queue) = same else {
                self.queues
                    .insert(slot, FollowedQueue::new(base, top, now_ns));
                continue;
            };
            let [arrived, departed] = steps(&queue);
            movement.has_long_waiter |= departed < queue.top.wrapping_sub(queue.base).into();
            queue.arrive(arrived, arrival_ns.clone());
            queue.depart(departed, &departure_ns, |wait_ns, count| {
                self.ended.record(rounded(wait_ns), count);
                let shortest_ns = movement.shortest_wait_ns.get_or_insert(wait_ns);
                *shortest_ns = wait_ns.min(*shortest_ns);
                movement.longest_wait_ns = movement.longest_wait_ns.max(wait_ns);
            });
            self.queues
                .insert(slot, FollowedQueue { base, top, ..queue });
        }
        movement
    }

    /// The waits that have ended since the last call, and the ages of the others at the last reading.
    pub fn take(&mut self) -> CarrierWaits {
        let mut open = Durations::default();
        for arrivals in self.queues.values().flat_map(|queue| &queue.arrivals) {
            for (index, count) in samples(arrivals.count - arrivals.departed) {
                let age_ns = self
                    .read_ns
                    .saturating_sub(arrivals.time_of(arrivals.departed + index));
                open.record(rounded(age_ns), count);
            }
        }
        CarrierWaits {
            ended: mem::take(&mut self.ended),
            open,
        }
    }
}

impl FollowedQueue {
    /// The tasks that it has already count from now.
    fn new(base: u32, top: u32, now_ns: u64) -> Self {
        let mut queue = Self {
            base,
            top,
            arrivals: VecDeque::new(),
        };
        queue.arrive(top.wrapping_sub(base).into(), now_ns..now_ns);
        queue
    }

    fn arrive(&mut self, count: u64, time_ns: Range<u64>) {
        let is_full = self.arrivals.len() >= INTERVAL_LIMIT;
        match self.arrivals.back_mut() {
            _ if count == 0 => {}
            Some(latest) if is_full => {
                latest.count += count;
                latest.time_ns.end = time_ns.end;
            }
            _ => self.arrivals.push_back(Arrivals {
                time_ns,
                count,
                departed: 0,
            }),
        }
    }

    /// Gives `record` each wait, and how many tasks it stands for.
    fn depart(&mut self, count: u64, time_ns: &Range<u64>, mut record: impl FnMut(u64, u64)) {
        let mut done = 0;
        while let Some(oldest) = self.arrivals.front_mut().filter(|_| done < count) {
            let part = (count - done).min(oldest.count - oldest.departed);
            for (index, weight) in samples(part) {
                let arrival_ns = oldest.time_of(oldest.departed + index);
                record(
                    at_even_steps(time_ns, done + index, count).saturating_sub(arrival_ns),
                    weight,
                );
            }
            done += part;
            oldest.departed += part;
            if oldest.departed == oldest.count {
                self.arrivals.pop_front();
            }
        }
    }
}

impl Arrivals {
    fn time_of(&self, index: u64) -> u64 {
        at_even_steps(&self.time_ns, index, self.count)
    }
}

fn at_even_steps(time_ns: &Range<u64>, index: u64, count: u64) -> u64 {
    let fraction = (index as f64 + 0.5) / count as f64;
    time_ns.start + ((time_ns.end - time_ns.start) as f64 * fraction) as u64
}

/// Divides `count` tasks into equal parts, and gives the index of each part's middle and its size.
fn samples(count: u64) -> impl Iterator<Item = (u64, u64)> {
    let parts = count.min(SAMPLES);
    (0..parts).map(move |part| {
        let (start, end) = (count * part / parts, count * (part + 1) / parts);
        ((start + end) / 2, end - start)
    })
}

fn rounded(wait_ns: u64) -> u64 {
    if wait_ns < RESOLUTION_NS {
        return 0;
    }
    let dropped = u64::BITS - wait_ns.leading_zeros() - SIGNIFICANT_BITS;
    wait_ns >> dropped << dropped | 1 << (dropped - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CarrierWait;
    use crate::model::samples::MILLISECOND as MS;

    /// Reads one queue every `step_ms`. Each task is its arrival and its departure, in milliseconds.
    fn measure(tasks: &[(u64, u64)], step_ms: u64, end_ms: u64, is_close: bool) -> CarrierWait {
        let mut meter = CarrierWaitMeter::default();
        for now_ms in (0..=end_ms).step_by(step_ms as usize) {
            let passed = |time: fn(&(u64, u64)) -> u64| {
                // The indexes wrap around on the way.
                (u32::MAX - 20)
                    .wrapping_add(tasks.iter().filter(|task| time(task) <= now_ms).count() as u32)
            };
            let indexes = QueueIndexes {
                slot: 3,
                base: passed(|task| task.1),
                top: passed(|task| task.0),
            };
            meter.add(&[indexes], is_close, now_ms * MS);
        }
        meter.take().summary(end_ms * MS).unwrap()
    }

    #[track_caller]
    fn assert_near(measured_ns: u64, true_ms: u64) {
        assert!(
            measured_ns.abs_diff(true_ms * MS) <= true_ms * MS / 10,
            "{measured_ns} ns for {true_ms} ms"
        );
    }

    #[test]
    fn a_steady_wait_is_measured_even_if_it_is_only_two_intervals_long() {
        for wait_ms in [10, 37, 400] {
            let wait = measure(
                &Vec::from_iter((1..3000).map(|ms| (ms, ms + wait_ms))),
                5,
                3000,
                true,
            );
            for figure_ns in [wait.mean_ns, wait.median_ns, wait.p99_ns] {
                assert_near(figure_ns, wait_ms);
            }
            assert!(!wait.is_lower_bound);
        }
    }

    #[test]
    fn one_stall_shows_in_the_99th_percentile_and_not_in_the_median() {
        let departure = |ms| if (1000..1200).contains(&ms) { 1200 } else { ms };
        let wait = measure(
            &Vec::from_iter((1..4000).map(|ms| (ms, departure(ms)))),
            5,
            4000,
            true,
        );
        assert_eq!((wait.median_ns, wait.count), (0, 3999));
        assert_near(wait.p99_ns, 160);
        assert_near(wait.max_ns, 200);
    }

    #[test]
    fn threads_that_never_get_a_carrier_count_with_their_age() {
        let wait = measure(&[(0, u64::MAX); 50], 10, 3000, true);
        assert_near(wait.median_ns, 3000);
        assert_eq!((wait.count, wait.is_lower_bound), (50, true));
    }

    #[test]
    fn a_burst_that_a_rare_reading_catches_is_no_long_wait() {
        assert_eq!(measure(&[(999, 1001); 100], 1000, 3000, false).max_ns, 0);
    }

    #[test]
    fn a_queue_that_takes_the_place_of_another_adds_no_waits() {
        let mut meter = CarrierWaitMeter::default();
        for (now_ms, index) in [(0, 5000), (10, 1), (20, 2_000_000_000)] {
            meter.add(
                &[QueueIndexes {
                    slot: 1,
                    base: index,
                    top: index,
                }],
                true,
                now_ms * MS,
            );
        }
        assert_eq!(meter.take(), CarrierWaits::default());
    }
}
