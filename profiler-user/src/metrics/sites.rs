//! Chooses the few sites of a JVM that have series of their own, and sums the others.

use std::collections::BTreeMap;

use crate::analysis::stable_name;
use crate::model::{Cause, Frame, Occupancy, Site};

/// Sites are ranked by their held time, of which older windows count half after this long.
const HALF_LIFE_NS: f64 = 60e9;
/// A site takes another's series only with this many times its rank, so that equals do not take turns.
const ADVANTAGE: f64 = 1.25;
/// How many sites are followed besides those with series.
const CANDIDATES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SiteLabels {
    pub cause: Cause,
    pub frame: Option<String>,
    pub app_frame: Option<String>,
    pub library: Option<String>,
    pub fixed_by_jdk24: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SiteSeries {
    sites: BTreeMap<SiteLabels, FollowedSite>,
    /// The time of sites while they had no series. Like theirs, it only rises.
    pub other_ns: u64,
}

#[derive(Clone, Debug, Default)]
struct FollowedSite {
    rank: f64,
    /// The held time since it got its series, if it has one.
    held_ns: Option<u64>,
}

impl SiteLabels {
    /// `None` for holds without a stack.
    fn of(site: &Site) -> Option<Self> {
        let name = |frame: &Frame| stable_name(&frame.name());
        let place = site.stack.place()?;
        let library = site.guilty_frame().unwrap_or(place).library.as_ref();
        Some(Self {
            cause: site.cause,
            frame: Some(name(place)),
            app_frame: site.stack.app_frame().map(name),
            library: library.map(|library| library.name.clone()),
            fixed_by_jdk24: site.fixed_by_jdk24,
        })
    }
}

impl SiteSeries {
    pub fn add(&mut self, window: &Occupancy, limit: usize) {
        let decay = 0.5_f64.powf(window.duration_ns as f64 / HALF_LIFE_NS);
        self.sites.values_mut().for_each(|site| site.rank *= decay);
        let totals = window
            .sites
            .iter()
            .map(|it| (SiteLabels::of(&it.site), it.held_ns));
        let totals = Vec::from_iter(totals);
        for (labels, held_ns) in &totals {
            if let Some(labels) = labels {
                self.sites.entry(labels.clone()).or_default().rank += *held_ns as f64;
            }
        }
        self.choose(limit);
        for (labels, held_ns) in totals {
            let series = labels.and_then(|it| self.sites.get_mut(&it)?.held_ns.as_mut());
            *series.unwrap_or(&mut self.other_ns) += held_ns;
        }
    }

    fn choose(&mut self, limit: usize) {
        let weight = |site: &FollowedSite| site.rank * site.held_ns.map_or(1.0, |_| ADVANTAGE);
        let mut ranked = Vec::from_iter(std::mem::take(&mut self.sites));
        ranked.sort_by(|(_, a), (_, b)| weight(b).total_cmp(&weight(a)));
        ranked.truncate(limit + CANDIDATES);
        for (position, (_, site)) in ranked.iter_mut().enumerate() {
            site.held_ns = (position < limit).then(|| site.held_ns.unwrap_or(0));
        }
        self.sites.extend(ranked);
    }

    pub fn labelled(&self) -> impl Iterator<Item = (&SiteLabels, u64)> {
        self.sites
            .iter()
            .filter_map(|(labels, site)| Some((labels, site.held_ns?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{SiteTotal, Stack, samples};

    /// Each is a method of one class, and its held milliseconds in a second.
    fn window(sites: &[(&str, u64)]) -> Occupancy {
        let total = |&(method, held_ms): &(&str, u64)| {
            let stack = Stack {
                frames: vec![samples::frame("com.shop.Orders", method, 1)].into(),
                gap: None,
            };
            SiteTotal {
                held_ns: held_ms * samples::MILLISECOND,
                ..SiteTotal::new(Site::new(Cause::MonitorHeld, Some(true), None, stack).into())
            }
        };
        Occupancy {
            duration_ns: 1000 * samples::MILLISECOND,
            sites: sites.iter().map(total).collect(),
            ..samples::occupancy()
        }
    }

    fn labelled(series: &SiteSeries) -> Vec<(&str, u64)> {
        let entries = series.labelled().map(|(labels, held_ns)| {
            let method = labels.frame.as_ref().unwrap().rsplit('.').next().unwrap();
            (method, held_ns / samples::MILLISECOND)
        });
        entries.collect()
    }

    #[test]
    fn the_worst_sites_have_series_and_the_rest_are_summed() {
        let mut series = SiteSeries::default();
        for _ in 0..10 {
            series.add(&window(&[("c", 1), ("a", 300), ("b", 20), ("d", 2)]), 2);
        }
        assert_eq!(labelled(&series), [("a", 3000), ("b", 200)]);
        assert_eq!(series.other_ns, 30 * samples::MILLISECOND);
    }

    #[test]
    fn a_worse_newcomer_takes_the_series_and_an_equal_does_not() {
        let mut series = SiteSeries::default();
        series.add(&window(&[("old", 100)]), 1);
        (0..600).for_each(|_| series.add(&window(&[("old", 100), ("equal", 110)]), 1));
        assert_eq!(labelled(&series), [("old", 60_100)]);
        (0..15).for_each(|_| series.add(&window(&[("old", 100), ("new", 1000)]), 1));
        assert_eq!(labelled(&series)[0].0, "new");
    }

    #[test]
    fn sites_that_never_repeat_take_bounded_memory() {
        let mut series = SiteSeries::default();
        (0..500).for_each(|index| series.add(&window(&[(&format!("m{index}"), 5)]), 3));
        assert_eq!(
            (series.sites.len(), labelled(&series).len()),
            (3 + CANDIDATES, 3)
        );
    }
}
