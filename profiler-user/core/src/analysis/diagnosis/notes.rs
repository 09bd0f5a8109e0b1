//! The rules for notes. Each is a function of its own.

use super::{sites, stall_notes, verdict, waiters};
use crate::analysis::Tally;
use crate::model::{
    Diagnosis, Forecast, HaltKind, HeldSite, MonitorPinning, Note, Reason, UpgradeEffect, Verdict,
    ratio,
};

/// From this share of the time, GC, the wait for a CPU or a lock's holder is worth a note.
const LARGE_SHARE: f64 = 0.1;
const NEARLY_FULL_SHARE: f64 = 0.8;
/// A quota that throttles fewer of its periods does not explain a long wait for a CPU.
const THROTTLED_SHARE: f64 = 0.05;
const THREAD_LOCAL_SHARE: f64 = 0.25;

/// The notes on what the JVM did, the most urgent first.
pub fn on_behaviour<'a>(
    reason: Reason,
    diagnosis: &'a Diagnosis,
    tally: &'a Tally,
) -> impl Iterator<Item = Note<'a>> {
    let cycle = diagnosis.deadlock.as_deref().filter(|it| it.is_cycle());
    let before_stalls = [
        diagnosis.jvm.limitation.as_deref().map(Note::Limitation),
        deadlock(reason, diagnosis),
        cycle.map(Note::DeadlockAdvice),
        halted(reason, diagnosis),
        pool_limit(diagnosis),
        safepoints(reason, diagnosis),
        cpu_wait(reason, diagnosis, tally),
        thread_local(diagnosis, tally).or_else(|| computing(reason, diagnosis)),
    ];
    let after_stalls = [
        lock_holder(reason, diagnosis),
        large_site(diagnosis, |it| it.lock_remains_limit == Some(true)).map(Note::SerialLock),
        large_site(diagnosis, |it| it.jdk_upgrade == UpgradeEffect::Worsens)
            .map(Note::WorseAfterUpgrade),
        pool_growth(diagnosis),
        jdk24(diagnosis),
        queued_threads(diagnosis),
    ];
    let stalls = stall_notes::all(reason, diagnosis, tally);
    before_stalls
        .into_iter()
        .flatten()
        .chain(stalls)
        .chain(after_stalls.into_iter().flatten())
}

/// The notes on what could not be seen, apart from one that is the verdict's reason.
pub fn on_evidence<'a>(
    reason: Reason,
    diagnosis: &Diagnosis,
    tally: &Tally,
    has_custom_scheduler: bool,
) -> impl Iterator<Item = Note<'a>> + use<'a> {
    let census = diagnosis.census.as_ref();
    let has_untracked = census.is_some_and(|census| !census.tracks_all);
    // The limitation says so already.
    let are_unseen = verdict::are_carriers_unseen(&diagnosis.jvm, tally);
    let notes = [
        (tally.lost != 0 && reason != Reason::Lost).then_some(Note::RecordsLost(tally.lost)),
        (tally.uncaptured != 0).then_some(Note::UncapturedHolds(tally.uncaptured)),
        stall_notes::is_sampled(tally).then_some(Note::ThreadsSampled),
        (has_untracked && reason != Reason::NoScheduler).then_some(Note::UntrackedThreads),
        (has_custom_scheduler && reason != Reason::CustomScheduler)
            .then_some(Note::CustomScheduler),
        (tally.missed_carriers != 0 && !are_unseen)
            .then_some(Note::MissedCarriers(tally.missed_carriers)),
        tally.lacks_cpu_samples.then_some(Note::NoCpuSamples),
    ];
    notes.into_iter().flatten()
}

fn deadlock(reason: Reason, diagnosis: &Diagnosis) -> Option<Note<'_>> {
    let deadlock = diagnosis.deadlock.as_deref()?;
    Some(match reason {
        Reason::ThreadsDeadlocked if deadlock.stuck_carriers != 0 => {
            Note::PartialDeadlock(deadlock)
        }
        _ => Note::Deadlock(deadlock),
    })
}

fn halted(reason: Reason, diagnosis: &Diagnosis) -> Option<Note<'_>> {
    (reason != Reason::Halted).then_some(Note::Halted {
        halt: diagnosis.halt.as_ref()?,
        observed_ns: diagnosis.duration_ns,
        pid: diagnosis.jvm.pid,
    })
}

fn pool_limit(diagnosis: &Diagnosis) -> Option<Note<'_>> {
    let pool = diagnosis.pool.filter(|pool| pool.size > pool.parallelism)?;
    if pool.size >= pool.maximum {
        return Some(Note::PoolAtMaximum(pool));
    }
    let is_nearly_full = ratio(pool.size.into(), pool.maximum.into()) >= NEARLY_FULL_SHARE;
    is_nearly_full.then_some(Note::PoolNearMaximum(pool))
}

fn safepoints(reason: Reason, diagnosis: &Diagnosis) -> Option<Note<'_>> {
    if reason == Reason::Collecting {
        return Some(Note::SafepointTime(None));
    }
    let halts = [HaltKind::Debugger, HaltKind::SlowSafepoint];
    let share = large_share(diagnosis.time.safepoint_ns, &halts, reason, diagnosis)?;
    Some(Note::SafepointTime(Some(share)))
}

fn cpu_wait<'a>(reason: Reason, diagnosis: &Diagnosis, tally: &Tally) -> Option<Note<'a>> {
    let halts = [HaltKind::Stopped, HaltKind::Frozen, HaltKind::Debugger];
    let share = match reason {
        Reason::ShortOfCpu => None,
        _ => Some(large_share(
            diagnosis.time.cpu_wait_ns,
            &halts,
            reason,
            diagnosis,
        )?),
    };
    let throttling = Some(tally.throttling)
        .filter(|it| ratio(it.throttled_periods, it.periods) >= THROTTLED_SHARE);
    Some(Note::CpuWaitTime { share, throttling })
}

fn thread_local<'a>(diagnosis: &Diagnosis, tally: &'a Tally) -> Option<Note<'a>> {
    let suppliers = &tally.thread_locals.0;
    let (supplier, _) = suppliers.iter().max_by_key(|(_, cpu_ns)| **cpu_ns)?;
    let cpu_ns = suppliers.values().sum();
    let sampled_ns = diagnosis.cpu_sites.iter().map(|site| site.cpu_ns).sum();
    let is_large = ratio(cpu_ns, sampled_ns) >= THREAD_LOCAL_SHARE;
    (is_large && diagnosis.verdict == Verdict::Saturated).then_some(Note::ThreadLocal {
        supplier,
        cpu_ns,
        sampled_ns,
    })
}

/// The time in one state and all carrier time, if the share is worth a note.
///
/// During one of `halts`, carriers count as being in that state, so the halt's time is taken off.
/// A halt is noticed late, and what remains of a long one would still look like GC or CPU wait. So
/// a JVM whose verdict is the halt gets no such note.
fn large_share(
    state_ns: u64,
    halts: &[HaltKind],
    reason: Reason,
    diagnosis: &Diagnosis,
) -> Option<(u64, u64)> {
    let total_ns = diagnosis.time.total_ns();
    let halted = match &diagnosis.halt {
        Some(halt) if halts.contains(&halt.kind) => ratio(halt.duration_ns, diagnosis.duration_ns),
        _ => 0.0,
    };
    let part_ns = state_ns.saturating_sub((total_ns as f64 * halted) as u64);
    (ratio(part_ns, total_ns) >= LARGE_SHARE && reason != Reason::Halted)
        .then_some((part_ns, total_ns))
}

fn computing(reason: Reason, diagnosis: &Diagnosis) -> Option<Note<'_>> {
    match reason {
        Reason::Collecting => sites::cpu_use(&diagnosis.cpu_sites).map(Note::CpuBetweenPauses),
        Reason::Busy => Some(Note::NoPreemption),
        _ => None,
    }
}

fn lock_holder(reason: Reason, diagnosis: &Diagnosis) -> Option<Note<'_>> {
    // A deadlock's own summary names the holders.
    if !matches!(reason, Reason::Starved | Reason::Pinning) {
        return None;
    }
    let held_ns = diagnosis.time.held_total_ns();
    let sites = diagnosis.sites.iter();
    let mut large = sites.filter(|site| ratio(site.total_ns, held_ns) >= LARGE_SHARE);
    large.find_map(|site| {
        Some(Note::LockHolder {
            owner: site.owner.as_ref()?,
            cause: site.cause,
            frame: site.frame.as_deref(),
        })
    })
}

/// The costliest site whose forecast matches, if it has a large share of the held time and that does harm.
fn large_site(diagnosis: &Diagnosis, matches: fn(&Forecast) -> bool) -> Option<&HeldSite> {
    let held_ns = diagnosis.time.held_total_ns();
    let mut large = diagnosis
        .sites
        .iter()
        .filter(|site| ratio(site.total_ns, held_ns) >= LARGE_SHARE);
    let found = large.find(|site| site.forecast.as_ref().is_some_and(matches));
    found.filter(|_| {
        !matches!(
            diagnosis.verdict,
            Verdict::Healthy | Verdict::Unknown | Verdict::Deadlocked
        )
    })
}

fn queued_threads(diagnosis: &Diagnosis) -> Option<Note<'_>> {
    match diagnosis.verdict {
        Verdict::Deadlocked | Verdict::Starved | Verdict::Saturated => {
            waiters::queued(diagnosis.census.as_ref()?)
        }
        _ => None,
    }
}

fn pool_growth(diagnosis: &Diagnosis) -> Option<Note<'_>> {
    let pool = diagnosis.pool?;
    let sites = diagnosis.sites.iter();
    let site = sites.max_by_key(|site| (site.extra_carriers, site.compensated_ns))?;
    let cause = site.cause;
    let frame = site.frame.as_deref();
    match site.extra_carriers {
        0 if pool.size <= pool.parallelism || site.compensated_ns == 0 => None,
        0 => Some(Note::SpareCarriers { pool, cause, frame }),
        carriers => Some(Note::PoolGrew {
            carriers,
            cause,
            frame,
        }),
    }
}

fn jdk24(diagnosis: &Diagnosis) -> Option<Note<'_>> {
    let is_older = diagnosis.jvm.monitor_pinning() == MonitorPinning::BeforeJdk24;
    // An upgrade frees the carriers of deadlocked threads, and may leave the threads as stuck.
    if !is_older || !matches!(diagnosis.verdict, Verdict::Starved | Verdict::Pinning) {
        return None;
    }
    let percent = (diagnosis.jdk24_fraction? * 100.0).round() as u8;
    let mut sites = diagnosis.sites.iter();
    let is_lower_bound = percent != 100 && sites.any(|site| site.fixed_by_jdk24.is_none());
    // "At least none" would say nothing.
    (percent != 0 || !is_lower_bound).then_some(Note::Jdk24Share {
        percent,
        is_lower_bound,
    })
}
