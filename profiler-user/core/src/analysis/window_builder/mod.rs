//! Makes one window of occupancy out of the kernel's exact totals and the episodes that were seen.
//!
//! The kernel says how long each carrier was held. Episodes say where and why, and under a storm
//! only some are captured. So they serve as weights, and the totals stay the kernel's.

mod carriers;

use std::collections::{BTreeMap, HashMap};
use std::iter::zip;
use std::mem;
use std::sync::Arc;

pub use carriers::CarrierReading;
use carriers::split_by_cause;

use crate::model::{
    CallTarget, CarrierOccupancy, Cause, ContainsStacks, CpuActivity, CpuTotal, Episode, Pool,
    Site, SiteTotal, Stack, StackBudget, first_share, share,
};

/// Further sites in one window are told apart by cause alone.
const SITE_LIMIT: usize = 2048;
/// Further stacks in one window are abridged. At twice this, sites are told apart by cause alone.
const STACK_BYTES: usize = 4 << 20;

/// Holds of at least this length bypass sampling in a storm. With up to 100 carriers, a JVM can have
/// at most 500 of them a second.
pub fn long_hold_ns(carriers: usize) -> u64 {
    (carriers as u64 * 2).clamp(10, 200) * 1_000_000
}

/// What one episode has cost since its cost was last added.
pub struct EpisodeCost<'a> {
    pub episode: &'a Episode,
    pub held_ns: u64,
    /// Time that the kernel booked as held, and for which the JVM was frozen.
    pub frozen_ns: u64,
    /// This is the episode's first cost.
    pub is_first: bool,
    /// Its duration, or its age if it is open.
    pub duration_ns: u64,
    pub is_open: bool,
    /// The kernel's kind of wait, if the hold was captured by sampling and not for its length.
    /// Only such holds can stand for the uncaptured ones of that kind.
    pub sampled_kind: Option<u32>,
}

impl EpisodeCost<'_> {
    fn total(&self, site: &Arc<Site>) -> SiteTotal {
        let mut total = SiteTotal {
            started: self.is_first.into(),
            carried: (!self.is_first).into(),
            held_ns: self.held_ns,
            target: CallTarget::of(self.episode, self.duration_ns).map(Arc::new),
            ..SiteTotal::new(site.clone())
        };
        if self.episode.compensated == Some(true) {
            total.compensated_ns = self.held_ns;
        }
        if self.is_open {
            total.open_ns.push(self.duration_ns);
        } else {
            total.durations.record(self.duration_ns, 1);
        }
        total
    }
}

/// Holds of one kind that were only counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uncaptured {
    pub kind: u32,
    pub count: u64,
    pub held_ns: u64,
}

pub struct WindowTotals {
    pub carriers: Vec<CarrierOccupancy>,
    pub sites: Vec<SiteTotal>,
    pub cpu_sites: Vec<CpuTotal>,
}

#[derive(Default)]
pub struct WindowBuilder {
    pub(super) long_hold_ns: Option<u64>,
    sites: BTreeMap<u64, WindowSite>,
    /// Held time by carrier and cause.
    causes: HashMap<u32, BTreeMap<Cause, u64>>,
    /// By carrier.
    frozen_ns: HashMap<u32, u64>,
    /// This window's sampled holds, by kind of wait and site.
    samples: BTreeMap<u32, BTreeMap<u64, SiteTotal>>,
    /// For each kind, the samples of the last window that had any.
    earlier_samples: BTreeMap<u32, BTreeMap<u64, SiteTotal>>,
    cpu_samples: HashMap<(CpuActivity, u64), CpuTotal>,
    /// The size of the stacks in this window.
    stack_bytes: usize,
    /// Sites of earlier windows, so that windows share them.
    known_sites: HashMap<u64, Arc<Site>>,
    known_bytes: usize,
    pool_size: Option<u32>,
    /// A spare carrier starts just before the hold that it is for, maybe in the window before.
    unexplained_growth: u32,
}

struct WindowSite {
    total: SiteTotal,
    /// The duration of the episode whose owner `total` has.
    longest_ns: u64,
}

impl WindowBuilder {
    pub(super) fn is_long(&self, sleep_ns: u64) -> bool {
        self.long_hold_ns.is_some_and(|long_ns| sleep_ns >= long_ns)
    }

    pub fn add_cost(&mut self, cost: EpisodeCost<'_>) {
        let episode = cost.episode;
        let site = self.site_of(episode);
        if cost.frozen_ns != 0 {
            *self.frozen_ns.entry(episode.carrier.tid).or_default() += cost.frozen_ns;
        }
        let causes = self.causes.entry(episode.carrier.tid).or_default();
        *causes.entry(episode.cause).or_default() += cost.held_ns;
        let part = cost.total(&site);
        if let Some(kind) = cost.sampled_kind.filter(|_| !cost.is_open) {
            let sample = self.samples.entry(kind).or_default().entry(site.id);
            sample
                .or_insert_with(|| SiteTotal::new(site.clone()))
                .add(&part);
        }
        let mut budget = self.budget();
        let WindowSite { total, longest_ns } = self.entry(&site);
        total.add(&part);
        if episode.owner.is_some() && cost.duration_ns >= *longest_ns {
            let replaced_bytes = total.owner.bytes();
            total.owner.clone_from(&episode.owner);
            *longest_ns = cost.duration_ns;
            total.owner.fit(&mut budget);
            self.stack_bytes += total.owner.bytes().saturating_sub(replaced_bytes);
        }
    }

    /// Counts one sample of a virtual thread that was on a CPU.
    pub fn sample_cpu(&mut self, activity: CpuActivity, stack: Stack) {
        let is_known = self.cpu_samples.contains_key(&(activity, stack.id()));
        let stack = if is_known {
            stack
        } else {
            self.budget().fit(&stack)
        };
        let key = (activity, stack.id());
        if !self.is_full(self.cpu_samples.len()) || self.cpu_samples.contains_key(&key) {
            let new = || {
                self.stack_bytes += stack.bytes();
                CpuTotal {
                    activity,
                    stack: Arc::new(stack),
                    samples: 0,
                    cpu_ns: 0,
                }
            };
            self.cpu_samples.entry(key).or_insert_with(new).samples += 1;
        }
    }

    /// Ends the window, and starts the next.
    pub fn close(
        &mut self,
        mut readings: Vec<CarrierReading>,
        uncaptured: &[Uncaptured],
        pool: Option<Pool>,
    ) -> WindowTotals {
        self.earlier_samples.append(&mut self.samples);
        let frozen = mem::take(&mut self.frozen_ns);
        for reading in &mut readings {
            let frozen_ns = frozen.get(&reading.carrier.tid).copied();
            let frozen_ns = frozen_ns.unwrap_or(0).min(reading.held_ns);
            reading.held_ns -= frozen_ns;
            reading.time.cpu_wait_ns += frozen_ns;
        }
        for holds in uncaptured {
            if holds.held_ns != 0 || holds.count != 0 {
                self.share_out(holds);
            }
        }
        let held_ns = readings.iter().map(|reading| reading.held_ns).sum();
        if held_ns != 0 && self.sites.values().all(|entry| entry.total.held_ns == 0) {
            // The records were lost, or the only holds are uncaptured ones that have yet to end.
            let has_uncaptured = uncaptured.iter().any(|holds| holds.count != 0);
            let kind = self.earlier_samples.keys().next().copied();
            self.share_out(&Uncaptured {
                kind: kind.filter(|_| has_uncaptured).unwrap_or(u32::MAX),
                count: 0,
                held_ns,
            });
        }

        let entries = mem::take(&mut self.sites).into_values();
        let mut sites: Vec<SiteTotal> = entries.map(|entry| entry.total).collect();
        let fitted: Vec<u64> = share(held_ns, sites.iter().map(|site| site.held_ns)).collect();
        for (site, held_ns) in sites.iter_mut().zip(fitted) {
            let uncompensated_ns = site.held_ns - site.compensated_ns;
            site.compensated_ns = first_share(held_ns, site.compensated_ns, uncompensated_ns);
            site.held_ns = held_ns;
        }
        self.explain_growth(pool, &mut sites);
        self.stack_bytes = 0;

        let carriers = split_by_cause(readings, mem::take(&mut self.causes), &sites);
        let cpu_sites =
            self.cpu_totals(carriers.iter().map(|carrier| carrier.time.running_ns).sum());
        WindowTotals {
            carriers,
            sites,
            cpu_sites,
        }
    }

    /// Adds holds that were only counted to the sites of the captured ones of their kind.
    fn share_out(&mut self, holds: &Uncaptured) {
        let of_kind = self.earlier_samples.get(&holds.kind).into_iter();
        let mut samples = Vec::from_iter(of_kind.flat_map(BTreeMap::values).cloned());
        if samples.is_empty() {
            let mut sample = SiteTotal::new(Site::without_stack(Cause::Unknown).into());
            sample
                .durations
                .record(holds.held_ns / holds.count.max(1), 1);
            samples.push(sample);
        }
        let counts = share(holds.count, samples.iter().map(|it| it.durations.count()));
        let times = share(holds.held_ns, samples.iter().map(|it| it.held_ns.max(1)));
        for ((sample, count), held_ns) in samples.iter().zip(counts).zip(times) {
            let mut part = SiteTotal {
                started: count,
                held_ns,
                ..SiteTotal::new(sample.site.clone())
            };
            if sample.compensated_ns > sample.held_ns / 2 {
                part.compensated_ns = held_ns;
            }
            let (durations, weights): (Vec<u64>, Vec<u64>) = sample.durations.buckets().unzip();
            for (duration_ns, count) in zip(durations, share(count, weights.into_iter())) {
                part.durations.record(duration_ns, count);
            }
            self.entry(&sample.site).total.add(&part);
        }
    }

    /// Only a compensated hold makes the pool grow past its parallelism.
    fn explain_growth(&mut self, pool: Option<Pool>, sites: &mut [SiteTotal]) {
        let Some(pool) = pool else { return };
        let before = self.pool_size.replace(pool.size).unwrap_or(pool.size);
        let grown = pool.size.saturating_sub(before.max(pool.parallelism));
        let weight = |site: &SiteTotal| match site.compensated_ns {
            0 => 0,
            _ => site.started * 1000 + 1,
        };
        let weights: Vec<u64> = sites.iter().map(weight).collect();
        let growth = grown + mem::take(&mut self.unexplained_growth);
        if weights.iter().all(|&weight| weight == 0) {
            self.unexplained_growth = grown;
        }
        for (site, carriers) in zip(sites, share(growth.into(), weights.into_iter())) {
            site.extra_carriers = carriers as u32;
        }
    }

    fn cpu_totals(&mut self, running_ns: u64) -> Vec<CpuTotal> {
        let mut totals: Vec<CpuTotal> = self.cpu_samples.drain().map(|(_, total)| total).collect();
        let times: Vec<u64> = share(running_ns, totals.iter().map(|total| total.samples)).collect();
        for (total, cpu_ns) in totals.iter_mut().zip(times) {
            total.cpu_ns = cpu_ns;
        }
        totals
    }

    fn site_of(&mut self, episode: &Episode) -> Arc<Site> {
        let id = Site::id_of(episode);
        let bytes = episode.stack.bytes();
        if !self.sites.contains_key(&id)
            && (self.is_full(self.sites.len()) || !self.budget().take(bytes))
        {
            let mut site = Site::of(episode);
            site.fit(&mut StackBudget(0));
            let has_room = !self.is_full(self.sites.len()) || self.sites.contains_key(&site.id);
            return if has_room {
                Arc::new(site)
            } else {
                Site::without_stack(episode.cause).into()
            };
        }
        if !self.known_sites.contains_key(&id) {
            if self.known_sites.len() >= SITE_LIMIT || self.known_bytes > STACK_BYTES {
                self.known_sites.clear();
                self.known_bytes = 0;
            }
            self.known_bytes += bytes;
        }
        let new = || Arc::new(Site::of(episode));
        let site = self.known_sites.entry(id).or_insert_with(new);
        if !site.stack.knows_its_monitors() && episode.stack.knows_its_monitors() {
            *site = new();
        }
        site.clone()
    }

    fn budget(&self) -> StackBudget {
        StackBudget(STACK_BYTES.saturating_sub(self.stack_bytes))
    }

    fn is_full(&self, sites: usize) -> bool {
        sites >= SITE_LIMIT || self.stack_bytes >= 2 * STACK_BYTES
    }

    fn entry(&mut self, site: &Arc<Site>) -> &mut WindowSite {
        if !self.sites.contains_key(&site.id) {
            self.stack_bytes += site.bytes();
        }
        self.sites.entry(site.id).or_insert_with(|| WindowSite {
            total: SiteTotal::new(site.clone()),
            longest_ns: 0,
        })
    }
}

#[cfg(test)]
mod tests;
