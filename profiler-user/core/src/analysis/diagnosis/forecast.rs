//! Says what removing a site's pin would return, and what a newer JDK would do to it.

use crate::jdk::loses_compensation_in_jdk23;
use crate::model::{
    Cause, EndpointKind, Frame, HeldSite, Jvm, MonitorPinning, Tier, UpgradeEffect,
    feature_release, ratio,
};

/// One monitor has one holder at a time. So if its holders keep about one carrier, it is never free, and if they
/// keep more, there are several monitors.
const ONE_BUSY_MONITOR: std::ops::RangeInclusive<f64> = 0.75..=1.1;
/// The carriers that must wait for that monitor, on average, to show that threads queue for it.
const CONTENDING_CARRIERS: f64 = 0.25;
/// Where its holder keeps no carrier, this share of all carrier time must be spent waiting for it.
const CONTENDING_SHARE: f64 = 0.75;

/// Whether the site's path would stay as slow without the pin, since one lock is its limit.
pub(super) fn lock_remains_limit(
    site: &HeldSite,
    sites: &[HeldSite],
    observed_ns: u64,
    carrier_ns: u64,
) -> Option<bool> {
    let carriers = |sites: &mut dyn Iterator<Item = &HeldSite>| {
        ratio(sites.map(|it| it.total_ns).sum(), observed_ns)
    };
    let judge_holder = |holder: &HeldSite| {
        let has_same_monitor = |it: &&HeldSite| {
            it.cause == Cause::MonitorHeld && it.guilty_frame == holder.guilty_frame
        };
        let holding = carriers(&mut sites.iter().filter(has_same_monitor));
        let waiting = carriers(&mut sites.iter().filter(|it| waits_behind(it, holder)));
        if ONE_BUSY_MONITOR.contains(&holding) && waiting >= CONTENDING_CARRIERS {
            Some(true)
        } else {
            (holding > *ONE_BUSY_MONITOR.end() && waiting < CONTENDING_CARRIERS).then_some(false)
        }
    };
    match site.cause {
        Cause::MonitorHeld if site.guilty_frame.is_some() => judge_holder(site),
        Cause::MonitorEnter => {
            let holder = sites
                .iter()
                .find(|it| it.cause == Cause::MonitorHeld && waits_behind(site, it));
            let is_always_contended = ratio(site.total_ns, carrier_ns) >= CONTENDING_SHARE;
            holder
                .and_then(judge_holder)
                .or(is_always_contended.then_some(true))
        }
        _ => None,
    }
}

/// Whether `waiter` enters the monitor that `holder` has: in the same method, or where its owner was seen.
fn waits_behind(waiter: &HeldSite, holder: &HeldSite) -> bool {
    let owners_stack = waiter.owner.iter().flat_map(|owner| &owner.stack);
    let mut holding = owners_stack
        .flat_map(|stack| stack.frames.iter())
        .filter(|frame| !frame.monitors.is_empty());
    waiter.cause == Cause::MonitorEnter
        && holder.guilty_frame.is_some()
        && (waiter.guilty_frame == holder.guilty_frame
            || holding.next().map(Frame::name) == holder.guilty_frame)
}

pub(super) fn jdk_upgrade(jvm: &Jvm, site: &HeldSite) -> UpgradeEffect {
    let release = feature_release(jvm.java_version.as_deref().unwrap_or_default());
    match site.fixed_by_jdk24 {
        Some(true) => UpgradeEffect::RemovesPin,
        _ if (21..23).contains(&release) && loses_its_spare_carrier(site) => UpgradeEffect::Worsens,
        _ if matches!(
            site.cause,
            Cause::MonitorHeld | Cause::MonitorEnter | Cause::ObjectWait
        ) && jvm.monitor_pinning() == MonitorPinning::LegacyLocking =>
        {
            UpgradeEffect::Unknown
        }
        _ if site.cause == Cause::ClassInit => class_init_upgrade(release, site),
        Some(false) if site.cause != Cause::Unknown => UpgradeEffect::KeepsPin,
        _ => UpgradeEffect::Unknown,
    }
}

/// From JDK 26 a thread unmounts while it waits for another's static initialiser, if the interpreter
/// asked for the class (JDK-8369238). The initialiser itself still pins, and so does a wait in a
/// native method such as `Class.forName0`.
fn class_init_upgrade(release: u32, site: &HeldSite) -> UpgradeEffect {
    let frames = &site.stack.frames;
    let tier = frames.first().map(|frame| frame.tier);
    let awaits_initialiser = (site.waits_for.as_ref()).is_some_and(|class| !class.starts_with('['));
    if release >= 26 || tier == Some(Tier::Native) || frames.iter().any(|it| it.obstacle.is_some())
    {
        UpgradeEffect::KeepsPin
    } else if awaits_initialiser && tier == Some(Tier::Interpreted) && site.stack.gap.is_none() {
        UpgradeEffect::RemovesPin
    } else {
        UpgradeEffect::Unknown
    }
}

fn loses_its_spare_carrier(site: &HeldSite) -> bool {
    // The standard streams and a child process's keep theirs.
    let is_stream = site.endpoint.as_ref().is_some_and(|endpoint| {
        endpoint.kind == EndpointKind::Pipe || matches!(endpoint.descriptor, Some(0..=2))
    });
    site.cause == Cause::FileIo
        && site.compensated_ns > site.total_ns / 2
        && site.endpoint.is_some()
        && !is_stream
        && site
            .stack
            .frames
            .first()
            .is_some_and(loses_compensation_in_jdk23)
}
