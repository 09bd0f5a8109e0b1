//! Compares the threads of one crowd in two dumps.

use std::collections::HashMap;

use super::crowds::Member;
use crate::model::is_in_sample;

#[derive(Clone, Copy)]
pub(super) struct SeenWait {
    stack: u64,
    progress: u64,
    unvisited_frames: Option<u64>,
    weight: u32,
    /// Its progress is then only a hash of its stack. That of any other thread is a count that HotSpot keeps.
    is_unmounted: bool,
}

impl SeenWait {
    pub fn of(member: &Member<'_>) -> Self {
        let waiter = &member.thread.waiter;
        Self {
            stack: member.stack.id(),
            progress: waiter.progress,
            unvisited_frames: member.thread.unvisited_frames,
            weight: member.thread.weight,
            is_unmounted: waiter.info.mounted == Some(false),
        }
    }
}

/// How to tell whether a thread that is at the same place in both dumps is in the same wait.
#[derive(Clone, Copy)]
pub(super) struct WaitEvidence {
    /// It counts as the same wait whatever its progress.
    pub goes_by_place: bool,
    /// A collector rewrites the stacks of unmounted threads, so a different hash of one that it has visited proves nothing.
    pub has_heap_moved: bool,
    /// Two waits of an unmounted thread for one monitor can have the same stack, so an equal hash proves nothing.
    pub has_monitor_changed_hands: bool,
}

/// Numbers of threads, scaled up from the sample. One that left and came back counts as both.
#[derive(Default)]
pub(super) struct Turnover {
    pub stayed: f64,
    pub left: f64,
    pub arrived: f64,
    /// They may have stayed or not.
    pub unclear: f64,
}

impl Turnover {
    pub fn between(
        earlier: &HashMap<u64, SeenWait>,
        later: &HashMap<u64, SeenWait>,
        evidence: WaitEvidence,
    ) -> Self {
        // Only the threads that are in both samples can be compared.
        let one_in = earlier
            .values()
            .chain(later.values())
            .map(|wait| wait.weight)
            .fold(1, u32::max);
        let weight = f64::from(one_in);
        let mut turnover = Self::default();
        for (id, before) in earlier.iter().filter(|(id, _)| is_in_sample(**id, one_in)) {
            match later.get(id).map(|now| is_same_wait(before, now, evidence)) {
                Some(Some(true)) => turnover.stayed += weight,
                Some(Some(false)) => {
                    turnover.left += weight;
                    turnover.arrived += weight;
                }
                Some(None) => turnover.unclear += weight,
                None => turnover.left += weight,
            }
        }
        let joined = later
            .keys()
            .filter(|id| is_in_sample(**id, one_in) && !earlier.contains_key(id));
        turnover.arrived += joined.count() as f64 * weight;
        turnover
    }
}

/// `None` if it cannot be told.
fn is_same_wait(before: &SeenWait, now: &SeenWait, evidence: WaitEvidence) -> Option<bool> {
    if now.stack != before.stack || evidence.goes_by_place {
        return Some(now.stack == before.stack);
    }
    if now.unvisited_frames.is_some() && now.unvisited_frames != before.unvisited_frames {
        return Some(false);
    }
    let is_equal = now.progress == before.progress;
    let is_in_doubt = if is_equal {
        evidence.has_monitor_changed_hands
    } else {
        evidence.has_heap_moved
    };
    (!is_in_doubt || !now.is_unmounted).then_some(is_equal)
}
