//! The rules for notes on bottlenecks and thread growth.

use std::collections::HashSet;

use crate::analysis::Tally;
use crate::model::{Diagnosis, Note, Reason, ThreadGrowth};

const NOTED_BOTTLENECKS: usize = 3;

/// Each of the worst bottlenecks with its holder and advice, and then each growth.
pub(super) fn all<'a>(reason: Reason, diagnosis: &'a Diagnosis, tally: &'a Tally) -> Vec<Note<'a>> {
    let is_past = !tally.ends_bottlenecked();
    let hardly_runs = matches!(reason, Reason::ShortOfCpu | Reason::Collecting);
    let mut notes = Vec::new();
    let mut advised = HashSet::new();
    let worst = diagnosis.bottlenecks.iter().take(NOTED_BOTTLENECKS);
    for (index, bottleneck) in worst.enumerate() {
        if index != 0 || reason != Reason::Bottlenecked {
            notes.push(Note::Bottleneck {
                bottleneck,
                is_past,
            });
        }
        if !bottleneck.holders.is_empty() || bottleneck.endpoint.is_some() {
            notes.push(Note::BottleneckHolder(bottleneck));
        }
        if !hardly_runs && advised.insert(bottleneck.kind) {
            notes.push(Note::BottleneckAdvice(bottleneck.kind));
        }
    }
    if hardly_runs && !diagnosis.bottlenecks.is_empty() {
        notes.push(Note::BottleneckIsSymptom);
    }
    notes.extend(growth(tally).map(Note::ThreadGrowth));
    notes
}

/// Whether a count that the diagnosis gives is an estimate.
pub(super) fn is_sampled(tally: &Tally) -> bool {
    let mut quoted = tally.stalls.iter().chain(&tally.last_bottlenecked);
    quoted.any(|stalls| stalls.is_sampled)
}

/// Whether a bottleneck or a growth already counts the threads at this `Class.method`.
pub(super) fn covers(tally: &Tally, frame: &str) -> bool {
    let bottlenecks = tally
        .last_bottlenecked
        .iter()
        .flat_map(|it| &it.bottlenecks);
    let mut frames = bottlenecks
        .map(|it| &it.frame)
        .chain(growth(tally).map(|it| &it.frame));
    frames.any(|known| known.as_deref() == Some(frame))
}

fn growth(tally: &Tally) -> impl Iterator<Item = &ThreadGrowth> {
    tally.stalls.iter().flat_map(|stalls| &stalls.growth)
}
