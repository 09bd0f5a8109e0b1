//! Holds the JVMs of a command to a budget. It judges windows, whose totals cover every hold.

mod allow_list;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

pub use allow_list::{AllowList, BadRule};

use super::comparison::measure;
use super::site_key::{key_of, merge_sites};
use super::site_kind::SiteKind;
use super::{JvmObserver, JvmTable, Tally, diagnose, long_hold_ns};
use crate::model::{
    Breach, CoverageGap, Diagnosis, Event, GateBudget, GateResult, GateSite, HeldSite, Jvm,
    LossStage, Occupancy, Remark, SiteTotal, Uncertainty,
};

/// Past this many sites, the cache of the allow-list's answers is cleared.
const MAX_KNOWN_SITES: usize = 100_000;

pub struct Gate {
    budget: GateBudget,
    allow_list: AllowList,
    /// By site id.
    is_allowed: HashMap<u64, bool>,
    /// The JVMs of an earlier run, whose sites fail only if they have become worse.
    baseline: Vec<Diagnosis>,
    jvms: JvmTable<GateTotals>,
}

/// How the episodes with one stack count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    Allowed,
    ClassPreparation,
    FailsAtAnyLength,
    Counted,
}

#[derive(Default)]
struct GateTotals {
    jvm: Jvm,
    /// The sites that count against the budget. Like `allowed`, it has all of the carriers' time.
    counted: Tally,
    /// The sites that the allow-list covers.
    allowed: Tally,
    class_preparation: Tally,
    /// The part of `counted` that is a blocking call.
    blocking_calls: Tally,
    lost_windows: bool,
    /// Holds shorter than this may have been counted without a duration of their own.
    unmeasured_below_ns: u64,
}

impl JvmObserver for GateTotals {
    fn new(_: u32) -> Self {
        Self::default()
    }

    fn observe(&mut self, event: &Event) {
        match event {
            Event::Attached(jvm) => self.jvm = Jvm::clone(jvm),
            Event::Lost(loss) => self.lost_windows |= loss.stage == LossStage::Client,
            _ => {}
        }
    }
}

impl Gate {
    pub fn new(budget: GateBudget, allow_list: AllowList, baseline: Vec<Diagnosis>) -> Self {
        Self {
            budget,
            allow_list,
            is_allowed: HashMap::new(),
            baseline,
            jvms: JvmTable::default(),
        }
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Occupancy(window) => self.add(window),
            _ => self.jvms.observe(event),
        }
    }

    fn add(&mut self, window: &Occupancy) {
        if self.is_allowed.len() > MAX_KNOWN_SITES {
            self.is_allowed.clear();
        }
        let mut part = window.clone();
        let sites = Vec::from_iter(
            part.sites
                .drain(..)
                .map(|total| (self.treatment(&total), total)),
        );
        let totals = self.jvms.get(window.pid);
        if window.uncaptured != 0 {
            let limit_ns = long_hold_ns(window.carriers.len());
            totals.unmeasured_below_ns = totals.unmeasured_below_ns.max(limit_ns);
        }
        for (tally, treatments) in [
            (
                &mut totals.counted,
                &[Treatment::Counted, Treatment::FailsAtAnyLength][..],
            ),
            (&mut totals.allowed, &[Treatment::Allowed]),
            (
                &mut totals.class_preparation,
                &[Treatment::ClassPreparation],
            ),
            (&mut totals.blocking_calls, &[Treatment::FailsAtAnyLength]),
        ] {
            let own = sites
                .iter()
                .filter(|(treatment, _)| treatments.contains(treatment));
            part.sites = own.map(|(_, total)| total.clone()).collect();
            tally.add(&part);
        }
    }

    fn treatment(&mut self, total: &SiteTotal) -> Treatment {
        let site = &total.site;
        let known = self.is_allowed.entry(site.id);
        if *known.or_insert_with(|| self.allow_list.allows(site)) {
            return Treatment::Allowed;
        }
        if !self.budget.is_default || self.budget.fail_on.contains(&site.cause) {
            return Treatment::Counted;
        }
        match SiteKind::of(site.cause, &site.stack, total.owner.as_ref()) {
            SiteKind::ClassPreparation => Treatment::ClassPreparation,
            SiteKind::BlockingCall => Treatment::FailsAtAnyLength,
            SiteKind::Other => Treatment::Counted,
        }
    }

    /// The result, once the command has ended. `refusals` say why any JVM was not watched.
    pub fn finish(self, gaps: &[CoverageGap], refusals: &[String]) -> GateResult {
        let budget = &self.budget;
        let jvms = self.jvms.into_all();
        let diagnoses = |tally: fn(&GateTotals) -> &Tally| {
            Vec::from_iter(
                jvms.iter()
                    .map(|totals| diagnose(&totals.jvm, tally(totals), None, None)),
            )
        };
        let counted = diagnoses(|totals| &totals.counted);
        let blocking_calls = ranked(&diagnoses(|totals| &totals.blocking_calls));
        let blocking_calls = BTreeSet::from_iter(blocking_calls.iter().map(key_of));
        let [before, now] = [&self.baseline, &counted].map(|jvms| measure(&Vec::from_iter(jvms)));
        let is_known = |site: &HeldSite| {
            let key = key_of(site);
            before
                .get(&key)
                .is_some_and(|before| !now[&key].exceeds(before))
        };

        let all = ranked(&counted);
        let longest_ns = all.iter().filter_map(|site| site.max_ns).max();
        let mut share_breaches =
            Vec::from_iter(jvms.iter().filter_map(|it| it.share_breach(budget)));
        if all.iter().all(is_known) {
            share_breaches.clear();
        }
        let judged = all.into_iter().map(|site| GateSite {
            breach: breach(&site, blocking_calls.contains(&key_of(&site)), budget),
            site,
        });
        let (known, sites): (Vec<_>, _) =
            judged.partition(|it| it.breach.is_some() && is_known(&it.site));

        let mut uncertainties = Vec::from_iter(jvms.iter().filter_map(|it| it.uncertainty(budget)));
        let unsafe_gaps = gaps
            .iter()
            .filter(|gap| may_hide_breach(gap, longest_ns, budget));
        uncertainties.extend(unsafe_gaps.cloned().map(Uncertainty::Unwatched));
        if jvms.is_empty() {
            uncertainties.push(Uncertainty::NoJvm(refusals.first().cloned()));
        }
        let unused = self.allow_list.unused_lines().map(Remark::UnusedRule);
        GateResult {
            jvms: jvms.len(),
            sites,
            allowed: ranked(&diagnoses(|totals| &totals.allowed)),
            class_preparation: ranked(&diagnoses(|totals| &totals.class_preparation)),
            known: known.into_iter().map(|judged| judged.site).collect(),
            share_breaches,
            uncertainties,
            remarks: unused.chain(remark(&jvms, budget)).collect(),
        }
    }
}

fn ranked(jvms: &[Diagnosis]) -> Vec<HeldSite> {
    let sites = merge_sites(jvms.iter().flat_map(|jvm| jvm.sites.iter().cloned()));
    let mut sites: Vec<HeldSite> = sites.into_values().collect();
    sites.sort_by_key(|site| Reverse(site.total_ns));
    sites
}

fn remark(jvms: &[GateTotals], budget: &GateBudget) -> Option<Remark> {
    if !jvms.is_empty() && jvms.iter().all(|it| it.counted.time.total_ns() == 0) {
        let mut mains = jvms.iter().flat_map(|it| &it.jvm.main);
        let has_gradle = mains.any(|main| main.contains("gradle"));
        return Some(Remark::NoVirtualThreads { has_gradle });
    }
    let is_sampled = jvms.iter().any(|it| it.unmeasured_below_ns != 0);
    (is_sampled && fails_at_any_length(budget)).then_some(Remark::HoldsSampled)
}

fn fails_at_any_length(budget: &GateBudget) -> bool {
    budget.is_default || !budget.fail_on.is_empty()
}

impl GateTotals {
    fn share_breach(&self, budget: &GateBudget) -> Option<Breach> {
        let held_ns = self.counted.sites_ns();
        let total_ns = self.counted.time.total_ns();
        let limit = budget.max_held?;
        (held_ns as f64 > limit * total_ns as f64).then(|| Breach::HeldShare {
            jvm: self.jvm.clone().into(),
            held_ns,
            total_ns,
            limit,
        })
    }

    /// The kernel's total of held time is exact even when records are lost. So a loss can hide a
    /// breach of a limit only if that total is itself over it.
    fn uncertainty(&self, budget: &GateBudget) -> Option<Uncertainty> {
        let jvm = self.jvm.clone();
        let tally = &self.counted;
        let held_ns = tally.time.held_total_ns();
        let may_hide_episode = |ns: u64| max_episode_ns(budget).is_some_and(|limit| ns > limit);
        let may_hide_share = budget
            .max_held
            .is_some_and(|limit| held_ns as f64 > limit * tally.time.total_ns() as f64);
        if self.lost_windows {
            Some(Uncertainty::WindowsLost(jvm))
        } else if tally.missed_carriers != 0 {
            Some(Uncertainty::CarriersMissed(jvm, tally.missed_carriers))
        } else if tally.lost != 0
            && (fails_at_any_length(budget) || may_hide_episode(held_ns) || may_hide_share)
        {
            Some(Uncertainty::RecordsLost(jvm, tally.lost))
        } else if may_hide_episode(self.unmeasured_below_ns) {
            Some(Uncertainty::HoldsUnmeasured(jvm, self.unmeasured_below_ns))
        } else {
            None
        }
    }
}

fn max_episode_ns(budget: &GateBudget) -> Option<u64> {
    let limit = budget.max_episode?;
    Some(limit.as_nanos().try_into().unwrap_or(u64::MAX))
}

fn breach(site: &HeldSite, is_blocking_call: bool, budget: &GateBudget) -> Option<Breach> {
    let (cause, count) = (site.cause, site.count);
    let frame = site.place().map(str::to_owned);
    if is_blocking_call {
        return Some(Breach::BlockingCall {
            cause,
            frame,
            count,
        });
    }
    if budget.fail_on.contains(&cause) {
        return Some(Breach::Cause {
            cause,
            frame,
            count,
        });
    }
    let (longest_ns, limit_ns) = site.max_ns.zip(max_episode_ns(budget))?;
    (longest_ns > limit_ns).then_some(Breach::Episode {
        cause,
        frame,
        longest_ns,
        limit_ns,
    })
}

/// At worst, the longest episode that was seen had already lasted through the whole gap.
fn may_hide_breach(gap: &CoverageGap, longest_ns: Option<u64>, budget: &GateBudget) -> bool {
    let worst_ns = gap.duration_ns.saturating_add(longest_ns.unwrap_or(0));
    budget.max_held.is_some() || max_episode_ns(budget).is_none_or(|limit_ns| worst_ns > limit_ns)
}
