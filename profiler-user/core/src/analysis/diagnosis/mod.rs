//! Gives a verdict on one JVM. `docs/verdicts.md` states the rules.

mod advice;
mod forecast;
mod libraries;
mod notes;
mod sites;
mod stall_notes;
#[cfg(test)]
mod tests;
mod verdict;
mod waiters;

use std::sync::Arc;

use super::Tally;
use crate::model::{
    CarrierTime, Census, Deadlock, Diagnosis, Finding, Jvm, Note, Queue, Reason, ReasonFacts,
    Verdict,
};
use crate::wording;
pub use verdict::stops_every_carrier;
pub use waiters::{is_crowd_at_lock_or_pool, is_jdk_housekeeping};

const NOTED_PARKED_PLACES: usize = 3;

/// Judges the windows in `tally`. The census adds evidence, and can show a custom scheduler.
pub fn diagnose(
    jvm: &Jvm,
    tally: &Tally,
    deadlock: Option<&Arc<Deadlock>>,
    census: Option<&Census>,
) -> Diagnosis {
    let deadlock = deadlock.filter(|deadlock| !deadlock.ended);
    let has_custom_scheduler =
        tally.has_custom_scheduler || census.is_some_and(|census| census.custom_scheduler);
    let mut diagnosis = Diagnosis {
        jvm: jvm.clone(),
        verdict: Verdict::Unknown,
        summary: String::new(),
        notes: Vec::new(),
        findings: Vec::new(),
        duration_ns: tally.duration_ns,
        pool: tally.pool,
        time: tally.time.clone(),
        queue: tally.queue,
        carrier_wait: tally.carrier_waits.summary(tally.duration_ns),
        halt: tally.halt.clone(),
        jdk24_fraction: sites::jdk24_fraction(tally, deadlock.map(Arc::as_ref)),
        lost: tally.lost,
        uncaptured: tally.uncaptured,
        deadlock: deadlock.cloned(),
        sites: sites::held(jvm, tally, deadlock.map(Arc::as_ref)),
        cpu_sites: sites::on_cpu(tally),
        bottlenecks: tally
            .last_bottlenecked
            .as_ref()
            .map_or_else(Vec::new, |stalls| stalls.bottlenecks.clone()),
        census: census.cloned(),
    };
    // Carriers that are missing from a window count as idle, which these may not be.
    if verdict::are_carriers_unseen(jvm, tally) {
        diagnosis.time = CarrierTime::default();
    }
    let reason = verdict::judge(&diagnosis, tally, has_custom_scheduler);
    diagnosis.verdict = reason.verdict();
    // Beside a custom scheduler, a short queue in the JDK's pool does not prove that no work waits.
    if has_custom_scheduler && !matches!(diagnosis.verdict, Verdict::Starved | Verdict::Saturated) {
        diagnosis.queue = Queue::default();
        diagnosis.carrier_wait = None;
    }

    let stalls = tally.stalls.as_deref();
    let mut groups = census.into_iter().flat_map(|census| &census.groups);
    let facts = ReasonFacts {
        cpu_use: sites::cpu_use(&diagnosis.cpu_sites),
        behind_cycles: stalls.map_or(0, |stalls| stalls.behind_cycles),
        are_bottlenecks_past: !tally.ends_bottlenecked(),
        has_crowd: !diagnosis.bottlenecks.is_empty()
            || stalls.is_some_and(|stalls| stalls.has_news())
            || groups.any(is_crowd_at_lock_or_pool),
    };
    let reason_finding = wording::reason(reason, &diagnosis, facts);
    let parked = census.into_iter().flat_map(waiters::parked);
    let parked = parked.filter(|threads| !stall_notes::covers(tally, &threads.frame.name()));
    let mut parked = parked.take(NOTED_PARKED_PLACES).map(Note::ParkedThreads);
    // A healthy JVM's summary also names where most threads wait, which is where to look instead.
    let in_summary = parked.by_ref().take(usize::from(reason == Reason::Healthy));
    diagnosis.findings.push(reason_finding);
    diagnosis.findings.extend(in_summary.map(Finding::from));
    diagnosis.summary = Vec::from_iter(diagnosis.findings.iter().map(|it| &*it.text)).join(" ");

    let on_behaviour = notes::on_behaviour(reason, &diagnosis, tally);
    let on_evidence = notes::on_evidence(reason, &diagnosis, tally, has_custom_scheduler);
    let notes = on_behaviour.chain(parked).chain(on_evidence);
    for note in Vec::from_iter(notes.map(Finding::from)) {
        diagnosis.push_note(note);
    }
    diagnosis
}
