//! Groups the windows' sites, which are whole stacks, by the place where a fix would go.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::callers::CallPaths;
use crate::jdk::thread_local_supplier;
use crate::model::{
    Cause, ContainsStacks, CpuActivity, CpuTotal, Durations, Frame, Site, SiteTotal, Stack,
    StackBudget, ThreadInfo,
};

/// Places past this many are summed under no frame, so that totals stay exact.
const MAX_PLACES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct HeldSites(pub BTreeMap<HeldPlace, HeldSum>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeldPlace {
    pub cause: Cause,
    pub frame: Option<String>,
    pub guilty_frame: Option<String>,
}

/// What all sites at one place cost.
#[derive(Clone, Debug)]
pub struct HeldSum {
    /// Its site has only the cause, and its `open_ns` are those of the last window.
    pub total: SiteTotal,
    /// Episodes, including those that were already open in the first window.
    pub count: u64,
    /// The parts of `held_ns` that JDK 24 is known to remove, and known to leave.
    pub fixed_ns: u64,
    pub unfixed_ns: u64,
    pub example: Greatest<Arc<Site>>,
    pub owner: Greatest<ThreadInfo>,
    pub paths: CallPaths,
}

impl HeldSites {
    pub fn add(&mut self, totals: &[SiteTotal], is_first_window: bool, budget: &mut StackBudget) {
        self.0
            .values_mut()
            .for_each(|sum| sum.total.open_ns.clear());
        for total in totals {
            let site = &total.site;
            let mut place = HeldPlace {
                cause: site.cause,
                frame: site.stack.place().map(Frame::name),
                guilty_frame: site.guilty_frame().map(Frame::name),
            };
            let has_room = self.0.len() < MAX_PLACES || self.0.contains_key(&place);
            if !has_room {
                place.frame = None;
                place.guilty_frame = None;
            }
            let new = || HeldSum::new(site.cause);
            let sum = self.0.entry(place).or_insert_with(new);
            sum.add(total, is_first_window, budget);
            if has_room {
                let rank = (site.stack.gap.is_none(), total.held_ns);
                sum.example.offer(rank, site, budget);
                sum.paths.add(&site.stack, total.held_ns);
            }
        }
    }
}

impl HeldSum {
    fn new(cause: Cause) -> Self {
        Self {
            total: SiteTotal::new(Site::without_stack(cause).into()),
            count: 0,
            fixed_ns: 0,
            unfixed_ns: 0,
            example: Greatest::default(),
            owner: Greatest::default(),
            paths: CallPaths::default(),
        }
    }

    fn add(&mut self, total: &SiteTotal, is_first_window: bool, budget: &mut StackBudget) {
        self.total.add(total);
        self.count += total.new_episodes(is_first_window);
        match total.site.fixed_by_jdk24 {
            Some(true) => self.fixed_ns += total.held_ns,
            Some(false) => self.unfixed_ns += total.held_ns,
            None => {}
        }
        if let Some(owner) = &total.owner {
            self.owner.offer((true, total.longest_ns()), owner, budget);
        }
    }

    /// The durations of the episodes that ended, and the ages of those that are open.
    pub fn durations(&self) -> Durations {
        let mut durations = self.total.durations.clone();
        for age_ns in &self.total.open_ns {
            durations.record(*age_ns, 1);
        }
        durations
    }
}

#[derive(Clone, Debug, Default)]
pub struct CpuSites(pub BTreeMap<(CpuActivity, Option<String>), CpuSum>);

#[derive(Clone, Debug, Default)]
pub struct CpuSum {
    pub cpu_ns: u64,
    pub samples: u64,
    pub example: Greatest<Stack>,
}

impl CpuSites {
    pub fn add(&mut self, totals: &[CpuTotal], budget: &mut StackBudget) {
        for total in totals {
            let mut place = (total.activity, total.stack.place().map(Frame::name));
            let has_room = self.0.len() < MAX_PLACES || self.0.contains_key(&place);
            if !has_room {
                place.1 = None;
            }
            let sum = self.0.entry(place).or_default();
            sum.cpu_ns += total.cpu_ns;
            sum.samples += total.samples;
            if has_room {
                let rank = (total.stack.gap.is_none(), total.cpu_ns);
                sum.example.offer(rank, &total.stack, budget);
            }
        }
    }
}

/// The CPU time that went into the initial values of `ThreadLocal`s, by the method that supplies them.
#[derive(Clone, Debug, Default)]
pub struct ThreadLocalSuppliers(pub BTreeMap<String, u64>);

impl ThreadLocalSuppliers {
    pub fn add(&mut self, totals: &[CpuTotal]) {
        for total in totals {
            if let Some(supplier) = thread_local_supplier(&total.stack).map(Frame::name)
                && (self.0.len() < MAX_PLACES || self.0.contains_key(&supplier))
            {
                *self.0.entry(supplier).or_default() += total.cpu_ns;
            }
        }
    }
}

/// Whether a value's stack is whole, and its weight. So one with a whole stack beats any with a gap.
type Rank = (bool, u64);

/// The offered value with the greatest rank.
#[derive(Clone, Debug)]
pub struct Greatest<T> {
    best: Option<(Rank, T)>,
    /// What it has taken from the stack budget.
    bytes: usize,
}

impl<T> Default for Greatest<T> {
    fn default() -> Self {
        Self {
            best: None,
            bytes: 0,
        }
    }
}

impl<T: Clone + ContainsStacks> Greatest<T> {
    fn offer(&mut self, rank: Rank, value: &T, budget: &mut StackBudget) {
        if self.best.as_ref().is_none_or(|(best, _)| rank > *best) {
            budget.0 += self.bytes;
            let before = budget.0;
            let mut value = value.clone();
            value.fit(budget);
            self.best = Some((rank, value));
            self.bytes = before - budget.0;
        }
    }

    pub fn get(&self) -> Option<&T> {
        self.best.as_ref().map(|(_, value)| value)
    }
}
