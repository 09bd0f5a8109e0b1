//! Joins a JVM's windows into longer ones with the same sums. The less happens, the longer they get.

use std::collections::HashMap;
use std::sync::Arc;

use super::entry::SECOND;
use crate::model::{Occupancy, SiteTotal};

/// No stored window is longer, unless the engine's was.
pub const LONGEST_WINDOW_NS: u64 = 3600 * SECOND;
/// A window is written again whenever it grows, so it must stay small.
const MAX_PARTS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowLevel {
    /// No carrier was held, work did not queue, and there was no bottleneck.
    Quiet,
    /// Holds took under 1% of one carrier's time.
    Calm,
    Troubled,
}

impl WindowLevel {
    pub fn of(window: &Occupancy) -> Self {
        let held_ns: u64 = window.sites.iter().map(|site| site.held_ns).sum();
        if held_ns > window.duration_ns / 100
            || window.halt.is_some()
            || has_queue(window)
            || has_bottleneck(window)
        {
            Self::Troubled
        } else if window.sites.is_empty() && window.lost == 0 {
            Self::Quiet
        } else {
            Self::Calm
        }
    }

    fn longest_ns(self) -> u64 {
        match self {
            Self::Quiet => LONGEST_WINDOW_NS,
            Self::Calm => 60 * SECOND,
            Self::Troubled => 5 * SECOND,
        }
    }
}

pub fn has_queue(window: &Occupancy) -> bool {
    window.queue.mean() >= Some(0.5)
}

pub fn has_bottleneck(window: &Occupancy) -> bool {
    let stalls = window.stalls.as_ref();
    stalls.is_some_and(|stalls| !stalls.bottlenecks.is_empty())
}

/// The window without what the history does not keep: wall time, and that a crowd was yet to be judged.
pub fn storable(window: &Arc<Occupancy>) -> Arc<Occupancy> {
    let mut window = window.clone();
    let is_undecided = window.stalls.as_ref().is_some_and(|it| it.is_undecided);
    if is_undecided || !window.wall.is_empty() {
        let window = Arc::make_mut(&mut window);
        window.wall = Vec::new();
        if let Some(stalls) = &mut window.stalls {
            Arc::make_mut(stalls).is_undecided = false;
        }
        window.stalls.take_if(|stalls| !stalls.has_news());
    }
    window
}

/// Whether `next` may join `sum`, whose first window was of `level`. Trouble starts a new window,
/// so its onset keeps its time. So does any change in which bottlenecks stand, since only the last are kept.
pub fn fits(sum: &Occupancy, level: WindowLevel, next: &Occupancy) -> bool {
    let has_like_stalls = match (&sum.stalls, &next.stalls) {
        (Some(earlier), Some(later)) => earlier.is_like(later),
        (earlier, later) => earlier == later,
    };
    WindowLevel::of(next) <= level
        && has_like_stalls
        && capacity(sum) == capacity(next)
        && sum.start_monotonic_ns + sum.duration_ns == next.start_monotonic_ns
        && sum.duration_ns + next.duration_ns <= level.longest_ns()
        && sum.carriers.len() + sum.sites.len() + sum.cpu_sites.len() <= MAX_PARTS
}

/// The parallelism, and which of the clamps in [`Occupancy::time`] apply. That function gives the
/// same result before and after a merge only if the windows agree in all of these.
fn capacity(window: &Occupancy) -> Option<(u32, [bool; 3])> {
    let pool = window.pool?;
    let capacity = window.capacity(pool);
    let limits = [
        capacity.lived_ns < capacity.parallel_ns,
        capacity.compensated_ns > capacity.spare_ns(),
        capacity.busy_ns - capacity.replaced_ns() > capacity.parallel_ns,
    ];
    Some((pool.parallelism, limits))
}

pub fn merge(sum: &mut Occupancy, next: &Occupancy) {
    sum.duration_ns += next.duration_ns;
    sum.pool = next.pool.or(sum.pool);
    sum.queue.add(&next.queue);
    sum.carrier_waits.add(&next.carrier_waits);
    sum.uncaptured += next.uncaptured;
    sum.lost += next.lost;
    sum.missed_carriers = sum.missed_carriers.max(next.missed_carriers);
    sum.lacks_cpu_samples |= next.lacks_cpu_samples;
    sum.stalls = next.stalls.clone();
    if let Some(part) = next.throttling {
        let throttling = sum.throttling.get_or_insert_default();
        throttling.periods += part.periods;
        throttling.throttled_periods += part.throttled_periods;
    }
    if let Some(halt) = &next.halt {
        halt.add_to(&mut sum.halt);
    }
    for part in &next.carriers {
        let carriers = &mut sum.carriers;
        match carriers.binary_search_by_key(&part.carrier.tid, |known| known.carrier.tid) {
            Ok(index) => {
                let known = &mut carriers[index];
                known.time.add(&part.time);
                known.carrier.name = known.carrier.name.take().or(part.carrier.name.clone());
            }
            Err(index) => carriers.insert(index, part.clone()),
        }
    }
    merge_sites(&mut sum.sites, &next.sites);
    for part in &next.cpu_sites {
        let mut known = sum.cpu_sites.iter_mut();
        match known.find(|known| known.activity == part.activity && known.stack == part.stack) {
            Some(known) => {
                known.samples += part.samples;
                known.cpu_ns += part.cpu_ns;
            }
            None => sum.cpu_sites.push(part.clone()),
        }
    }
}

fn merge_sites(sums: &mut Vec<SiteTotal>, parts: &[SiteTotal]) {
    let indexes: HashMap<_, _> = sums.iter().map(|sum| sum.site.id).zip(0..).collect();
    let before_ns: Vec<u64> = sums.iter().map(SiteTotal::longest_ns).collect();
    sums.iter_mut().for_each(|sum| sum.open_ns.clear());
    for part in parts {
        // Episodes that the later window carries over are counted in the sum already.
        let part = SiteTotal {
            carried: 0,
            ..part.clone()
        };
        let Some(&index) = indexes.get(&part.site.id) else {
            sums.push(part);
            continue;
        };
        let sum: &mut SiteTotal = &mut sums[index];
        sum.add(&part);
        if part.owner.is_some() && (sum.owner.is_none() || part.longest_ns() > before_ns[index]) {
            sum.owner = part.owner;
        }
    }
}
