//! Compares two recordings by site and per second.

use std::collections::{BTreeMap, BTreeSet};

use super::site_key::{SiteKey, key_of, merge_sites};
use super::site_kind::SiteKind;
use crate::model::{
    Change, Comparison, Diagnosis, HeldSite, Rate, Side, SiteChange, Verdict, ratio,
};

const SECOND: u64 = 1_000_000_000;
/// Two long runs of one program differ by less than this factor. Few episodes add to it.
const NOISE: f64 = 1.2;
/// A busy machine can add this much to any episode.
const JITTER_NS: u64 = 2_000_000;
/// Runs whose lengths are within this factor may have done the same work at different speeds.
const SIMILAR_LENGTH: f64 = 1.5;
/// A site comes and goes by chance unless it has an episode this long, or holds this many carriers on average.
const TELLING_EPISODE_NS: u64 = 20_000_000;
const TELLING_CARRIERS: f64 = 0.01;
/// The same for the preparation of classes. Which thread meets which class first differs in each run.
const TELLING_CLASS_EPISODE_NS: u64 = SECOND;
const TELLING_CLASS_TOTAL_NS: u64 = 10 * SECOND;

/// A site, over all JVMs of a recording.
pub(super) struct MeasuredSite {
    site: HeldSite,
    /// Of the JVMs that have it, so that idle ones do not dilute its rate.
    observed_ns: u64,
}

pub(super) fn measure(jvms: &[&Diagnosis]) -> BTreeMap<SiteKey, MeasuredSite> {
    let mut observed = BTreeMap::<SiteKey, u64>::new();
    for jvm in jvms {
        for key in BTreeSet::from_iter(jvm.sites.iter().map(key_of)) {
            *observed.entry(key).or_default() += jvm.duration_ns;
        }
    }
    let sites = merge_sites(jvms.iter().flat_map(|jvm| jvm.sites.iter().cloned()));
    let measured = |(key, site)| {
        let observed_ns = observed[&key];
        (key, MeasuredSite { site, observed_ns })
    };
    sites.into_iter().map(measured).collect()
}

impl MeasuredSite {
    /// Whether it costs more than `other` by more than two runs of the same code differ.
    pub fn exceeds(&self, other: &Self) -> bool {
        let weight = |it: &Self| it.site.total_ns as f64 + it.site.count as f64 * JITTER_NS as f64;
        let fewest = self.site.count.min(other.site.count).max(1);
        let noise = NOISE + 1.0 / (fewest as f64).sqrt();
        let in_total = weight(self) / weight(other);
        let lengths = ratio(self.observed_ns.max(1), other.observed_ns.max(1));
        let are_similar = (1.0 / SIMILAR_LENGTH..=SIMILAR_LENGTH).contains(&lengths);
        in_total / lengths > noise && (!are_similar || in_total > noise)
    }

    fn is_telling(&self) -> bool {
        let site = &self.site;
        match SiteKind::of(site.cause, &site.stack, site.owner.as_ref()) {
            SiteKind::BlockingCall => true,
            SiteKind::ClassPreparation => {
                site.max_ns >= Some(TELLING_CLASS_EPISODE_NS)
                    || site.total_ns >= TELLING_CLASS_TOTAL_NS
            }
            SiteKind::Other => {
                site.max_ns >= Some(TELLING_EPISODE_NS) || self.carriers() >= TELLING_CARRIERS
            }
        }
    }

    fn carriers(&self) -> f64 {
        ratio(self.site.total_ns, self.observed_ns)
    }
}

pub fn compare(baseline: &[&Diagnosis], current: &[&Diagnosis]) -> Comparison {
    let (old_sites, new_sites) = (measure(baseline), measure(current));
    let keys: BTreeSet<&SiteKey> = old_sites.keys().chain(new_sites.keys()).collect();
    let mut forecast_carriers = None;
    let change = |key: &SiteKey| {
        let (old, new) = (old_sites.get(key), new_sites.get(key));
        let change = match (old, new) {
            _ if !old.into_iter().chain(new).any(MeasuredSite::is_telling) => Change::Same,
            (None, _) => Change::New,
            (Some(old), None) => {
                *forecast_carriers.get_or_insert(0.0) += old.carriers();
                Change::Gone
            }
            (Some(old), Some(new)) if new.exceeds(old) => Change::Worse,
            (Some(old), Some(new)) if old.exceeds(new) => Change::Better,
            _ => Change::Same,
        };
        let named = &new.or(old)?.site;
        Some(SiteChange {
            change,
            cause: named.cause,
            frame: named.frame.clone(),
            guilty_frame: named.guilty_frame.clone(),
            baseline: rate(old),
            current: rate(new),
            app_frame: named.app_frame.clone(),
        })
    };
    let mut sites: Vec<SiteChange> = keys.into_iter().filter_map(change).collect();
    let size = |site: &SiteChange| {
        (site.current.held_ns_per_second - site.baseline.held_ns_per_second).abs()
    };
    sites.sort_by(|one, other| size(other).total_cmp(&size(one)));
    sites.sort_by_key(|site| site.change == Change::Same);
    let (baseline, current) = (side(baseline, &old_sites), side(current, &new_sites));
    Comparison {
        freed_carriers: (baseline.rate.held_ns_per_second - current.rate.held_ns_per_second)
            / SECOND as f64,
        forecast_carriers,
        baseline,
        current,
        sites,
    }
}

/// A build tool's own JVM has no carriers, and is left out.
fn side(all: &[&Diagnosis], sites: &BTreeMap<SiteKey, MeasuredSite>) -> Side {
    let any_has_carriers = all.iter().any(|jvm| jvm.has_carriers());
    let jvms = || {
        all.iter()
            .filter(|jvm| jvm.has_carriers() || !any_has_carriers)
    };
    Side {
        verdict: jvms()
            .map(|jvm| jvm.verdict)
            .min()
            .unwrap_or(Verdict::Unknown),
        observed_ns: jvms().map(|jvm| jvm.duration_ns).sum(),
        rate: rate(sites.values()),
        lost: jvms().map(|jvm| jvm.lost).sum(),
        carrier_wait: jvms()
            .filter_map(|jvm| jvm.carrier_wait)
            .max_by_key(|wait| wait.median_ns),
    }
}

fn rate<'a>(sites: impl IntoIterator<Item = &'a MeasuredSite>) -> Rate {
    sites.into_iter().fold(Rate::default(), |sum, measured| {
        let seconds = measured.observed_ns.max(1) as f64 / SECOND as f64;
        Rate {
            held_ns_per_second: sum.held_ns_per_second + measured.site.total_ns as f64 / seconds,
            episodes_per_second: sum.episodes_per_second + measured.site.count as f64 / seconds,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Tally, diagnose};
    use crate::model::samples;

    /// In each second, each method holds a carrier for so many milliseconds.
    fn observed(seconds: usize, line: u32, sites: &[(&str, u64)]) -> Diagnosis {
        let window = samples::window_of(line, sites);
        let tally: Tally = std::iter::repeat_n(&window, seconds).collect();
        diagnose(&samples::jvm(), &tally, None, None)
    }

    #[test]
    fn sites_are_compared_per_second_whatever_their_lines_and_lambda_numbers() {
        let old = [
            ("lambda$get$0", 100),
            ("fixed", 400),
            ("eased", 90),
            ("grew", 10),
        ];
        let new = [
            ("lambda$get$7", 110),
            ("added", 200),
            ("eased", 30),
            ("grew", 40),
        ];
        let build_tool = Diagnosis {
            duration_ns: 900_000_000_000,
            ..diagnose(&samples::jvm(), &Tally::default(), None, None)
        };
        let comparison = compare(
            &[&observed(2, 47, &old)],
            &[&observed(20, 52, &new), &build_tool],
        );
        let changes = comparison.sites.iter();
        let changes: Vec<_> = changes
            .map(|site| (site.frame.as_deref().unwrap(), site.change))
            .collect();
        assert_eq!(
            changes,
            [
                ("com.shop.Cache.fixed", Change::Gone),
                ("com.shop.Cache.added", Change::New),
                ("com.shop.Cache.eased", Change::Better),
                ("com.shop.Cache.grew", Change::Worse),
                ("com.shop.Cache.lambda$get$7", Change::Same),
            ]
        );
        assert_eq!(comparison.current.rate.held_ns_per_second, 380e6);
    }

    fn changes(baseline: &[&Diagnosis], current: &[&Diagnosis]) -> Vec<Change> {
        compare(baseline, current)
            .sites
            .iter()
            .map(|site| site.change)
            .collect()
    }

    #[test]
    fn idle_jvms_in_one_recording_change_nothing() {
        let (busy, idle) = (
            observed(10, 47, &[("get", 900)]),
            observed(10, 47, &[("warm", 1)]),
        );
        assert_eq!(changes(&[&busy], &[&busy, &idle, &idle]), [Change::Same; 2]);
    }

    #[test]
    fn the_same_work_on_a_slower_machine_and_slight_sites_are_the_same() {
        let mut slower = observed(100, 47, &[("get", 100), ("other", 2)]);
        slower.duration_ns = slower.duration_ns * 145 / 100;
        assert_eq!(
            changes(
                &[&slower],
                &[&observed(100, 47, &[("get", 100), ("another", 3)])]
            ),
            [Change::Same; 3]
        );
    }

    #[test]
    fn the_gain_is_set_against_the_forecast_for_the_sites_that_are_gone() {
        let comparison = compare(
            &[&observed(5, 47, &[("get", 800)])],
            &[&observed(5, 47, &[("put", 200)])],
        );
        assert_eq!(
            (comparison.forecast_carriers, comparison.freed_carriers),
            (Some(0.8), 0.6)
        );
    }
}
