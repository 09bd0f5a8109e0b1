//! Ranks the places where carrier time went.

use std::cmp::Reverse;

use super::{advice, forecast, libraries};
use crate::analysis::Tally;
use crate::model::{
    CpuActivity, CpuSite, CpuUse, Deadlock, Forecast, HeldSite, Jvm, Stack, StackGap, ratio,
};
use crate::wording;

/// A yield loop is found in `Thread.yield` only part of the time, so this share of the CPU time shows one.
const YIELDING_SHARE: f64 = 0.25;
/// Below this share of the CPU time, the largest site is one of many.
const DOMINANT_SHARE: f64 = 0.25;
/// The holders of a contended monitor and its waiters are among this many of the costliest sites.
const COMPARED_SITES: usize = 16;

pub(super) fn held(jvm: &Jvm, tally: &Tally, deadlock: Option<&Deadlock>) -> Vec<HeldSite> {
    let sites = tally.sites.0.iter().map(|(place, sum)| {
        let durations = sum.durations();
        let example = sum.example.get();
        let blamed = example.and_then(|site| {
            site.guilty_frame()
                .filter(|it| !it.jdk)
                .or(site.stack.site())
        });
        let target = sum.total.target.as_deref();
        HeldSite {
            cause: place.cause,
            frame: place.frame.clone(),
            guilty_frame: place.guilty_frame.clone(),
            // Episodes count where they start. That may have been in a window that was lost, or at
            // another site, before the stack was known. A site with time had at least one.
            count: sum.count.max(1),
            total_ns: sum.total.held_ns,
            median_ns: durations.quantile_ns(0.5),
            p99_ns: durations.quantile_ns(0.99),
            max_ns: (durations.count() != 0).then(|| durations.longest_ns()),
            compensated_ns: sum.total.compensated_ns,
            extra_carriers: sum.total.extra_carriers,
            fixed_by_jdk24: match (sum.fixed_ns, sum.unfixed_ns) {
                (1.., 0) => Some(true),
                (0, 1..) => Some(false),
                _ => None,
            },
            waits_for: example.and_then(|site| site.waits_for.clone()),
            owner: sum.owner.get().cloned(),
            advice: String::new(),
            library_fix: None,
            app_frame: sum.paths.app_frame(),
            callers: sum.paths.callers(sum.total.held_ns),
            library: blamed
                .filter(|frame| !frame.app)
                .and_then(|frame| frame.library.as_deref().cloned()),
            endpoint: target.and_then(|target| target.endpoint.clone()),
            native_call: target.and_then(|target| target.native_call.clone()),
            forecast: None,
            stack: example.map_or_else(no_stack, |site| site.stack.clone()),
        }
    });
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_key(|site| Reverse(site.total_ns));
    for index in 0..sites.len() {
        let limit = forecast::lock_remains_limit(
            &sites[index],
            &sites[..sites.len().min(COMPARED_SITES)],
            tally.duration_ns,
            tally.time.total_ns(),
        );
        let site = &mut sites[index];
        match cycle_at(deadlock, site.frame.as_deref()) {
            Some(cycle) => site.advice = wording::deadlock_advice(cycle),
            None => advise(site, limit, jvm, tally),
        }
    }
    sites
}

fn advise(site: &mut HeldSite, lock_remains_limit: Option<bool>, jvm: &Jvm, tally: &Tally) {
    let pinning = jvm.monitor_pinning();
    // Only the guilty frame counts: no upgrade helps a caller that wraps a library in its own monitor.
    let guilty = site
        .cause
        .guilty_frame(&site.stack)
        .filter(|_| pinning.pins());
    site.library_fix =
        guilty.and_then(|index| libraries::find(&site.stack.frames[index], site.cause));
    let mut forecast = Forecast {
        freed_carriers: ratio(site.total_ns, tally.duration_ns),
        lock_remains_limit,
        jdk_upgrade: forecast::jdk_upgrade(jvm, site),
        text: String::new(),
    };
    forecast.text = wording::forecast(&forecast, site, tally.pool);
    site.forecast = Some(forecast);
    site.advice = wording::advice(&advice::remedy(site, pinning), site, pinning, tally.pool);
}

pub(super) fn on_cpu(tally: &Tally) -> Vec<CpuSite> {
    let sums = tally.cpu_sites.0.iter();
    let sites = sums.map(|((activity, frame), sum)| CpuSite {
        activity: *activity,
        frame: frame.clone(),
        cpu_ns: sum.cpu_ns,
        samples: sum.samples,
        stack: sum.example.get().cloned().unwrap_or_else(no_stack),
    });
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_key(|site| Reverse(site.cpu_ns));
    sites
}

/// A yield loop if there is one, or else the first of `sites` that has a frame.
pub(super) fn cpu_use(sites: &[CpuSite]) -> Option<CpuUse<'_>> {
    let total_ns: u64 = sites.iter().map(|site| site.cpu_ns).sum();
    let is_yield_loop = |site: &&CpuSite| {
        site.activity == CpuActivity::Yielding && ratio(site.cpu_ns, total_ns) >= YIELDING_SHARE
    };
    let named = || sites.iter().filter(|site| site.frame.is_some());
    let site = named().find(is_yield_loop).or_else(|| named().next())?;
    Some(CpuUse {
        frame: site.frame.as_deref()?,
        activity: (ratio(site.cpu_ns, total_ns) >= DOMINANT_SHARE).then_some(site.activity),
    })
}

pub(super) fn jdk24_fraction(tally: &Tally, deadlock: Option<&Deadlock>) -> Option<f64> {
    let sums = tally.sites.0.iter();
    let fixable = sums.filter(|(place, _)| cycle_at(deadlock, place.frame.as_deref()).is_none());
    let fixed_ns = fixable.map(|(_, sum)| sum.fixed_ns).sum();
    let held_ns = tally.sites_ns();
    (held_ns != 0).then(|| ratio(fixed_ns, held_ns))
}

/// Threads in a cycle of waits would be just as stuck if they did not pin.
fn cycle_at<'a>(deadlock: Option<&'a Deadlock>, place: Option<&str>) -> Option<&'a Deadlock> {
    deadlock.filter(|deadlock| deadlock.is_cycle() && deadlock.has_thread_at(place))
}

fn no_stack() -> Stack {
    Stack::missing(StackGap::NotCaptured)
}
