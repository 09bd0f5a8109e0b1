//! Judges episodes against the operations that the fixture reported.

use std::collections::BTreeSet;

use super::output::{Episode, Frame};
use super::report::{Op, Report};
use super::time::MILLISECOND;
use super::watch::Seen;

/// Users see episodes from this length up.
const VISIBLE_EPISODE_NS: u64 = MILLISECOND;
/// However busy the machine is, only the timer queue's lock explains a stray episode of this length.
const STRAY_LIMIT_NS: u64 = 10 * MILLISECOND;
const DURATION_ERROR_NS: u64 = MILLISECOND;

/// An operation that held a carrier, and the episode that reported it.
#[derive(Clone, Debug)]
pub struct Pin {
    pub op: Op,
    pub episode: Episode,
}

#[derive(Debug, Default)]
pub struct Score {
    pub pins: Vec<Pin>,
    pub faults: Vec<String>,
}

impl Score {
    /// Gives each operation that held a carrier an episode of its own.
    pub fn judge(report: &Report, seen: &Seen) -> Self {
        let mut score = Self::default();
        let mut taken = BTreeSet::new();
        for op in report.pins() {
            let episodes = || seen.episodes.values();
            let free =
                episodes().filter(|episode| covers(episode, op) && !taken.contains(&episode.id));
            match free.max_by_key(|episode| overlap_ns(episode, op)) {
                Some(episode) => {
                    taken.insert(episode.id);
                    let fault = fault_of(episode, op).map(|fault| format!("{fault}: {episode}"));
                    score.faults.extend(fault);
                    if op.brief
                        && episodes().any(|other| other.id != episode.id && covers(other, op))
                    {
                        score.faults.push(format!("split: {episode}"));
                    }
                    let (op, episode) = (op.clone(), episode.clone());
                    score.pins.push(Pin { op, episode });
                }
                None if never_slept(op) => {}
                None if op.brief && episodes().any(|episode| delayed(episode, op)) => {}
                None => {
                    let near = episodes().filter(|episode| {
                        let may_be_its = episode.thread_id().is_none_or(|id| id == op.thread.id);
                        may_be_its && is_concurrent(episode, op)
                    });
                    let near: Vec<String> = near.take(3).map(Episode::to_string).collect();
                    let (name, span) = (&op.thread.name, op.end_ns.map(|end| end - op.start_ns));
                    let (sleeps, cpu_wait_ns, sampled) = (op.sleeps, op.cpu_wait_ns, seen.sampled);
                    let fault = format!(
                        "missed, split or merged {span:?} ns on {name}, with {sleeps} sleeps, {cpu_wait_ns} ns waiting for a CPU and {sampled} holds only counted: {near:?}"
                    );
                    score.faults.push(fault);
                }
            }
        }
        score
    }

    /// Compares the median error with a millisecond.
    ///
    /// The fixture's clock also runs while a carrier waits for a CPU, which is no part of an episode.
    /// To move the median, such waits must strike half of the pins, so their total bounds the shift.
    pub fn duration_fault(&self, cpu_wait_ns: u64) -> Option<String> {
        let error = |Pin { op, episode }: &Pin| {
            Some(episode.duration_ns.abs_diff(op.end_ns? - op.start_ns))
        };
        let mut errors: Vec<u64> = self.pins.iter().filter_map(error).collect();
        errors.sort_unstable();
        let median = *errors.get(errors.len() / 2)?;
        let limit = DURATION_ERROR_NS + cpu_wait_ns / errors.len().div_ceil(2) as u64;
        (median > limit).then(|| format!("the median duration error is {median} ns, over {limit}"))
    }
}

/// Whether the episode is the operation's, and is as far along as the operation is.
pub fn covers(episode: &Episode, op: &Op) -> bool {
    if episode.thread_id() != Some(op.thread.id) || episode.is_open() != op.end_ns.is_none() {
        return false;
    }
    let Some(end_ns) = op.end_ns else {
        return true;
    };
    let (span, overlap) = (end_ns - op.start_ns, overlap_ns(episode, op));
    let needed = (span / 2).min(25 * MILLISECOND);
    // An operation can spend most of its span waiting for a CPU, which is no part of an episode.
    let is_shortened = op.brief || overlap + op.cpu_wait_ns >= needed;
    (overlap >= needed && !op.brief)
        || (is_shortened && overlap > 0 && op.cause.as_ref() == Some(&episode.cause))
}

/// A brief park's time runs while its carrier waits for a CPU or stands at a safepoint, and none may
/// be left to sleep for (`VirtualThread.parkNanos`). The JVM's count of the carrier's parks, and the
/// kernel's of its sleeps, say whether any was.
pub fn never_slept(op: &Op) -> bool {
    op.brief && (op.parks == 0 || op.sleeps == 0)
}

/// For how long the episode and the operation ran together on the same thread.
pub fn overlap_ns(episode: &Episode, op: &Op) -> u64 {
    if episode.thread_id() != Some(op.thread.id) {
        return 0;
    }
    let end = episode.end_ns().min(op.end_ns.unwrap_or(u64::MAX));
    end.saturating_sub(episode.start_monotonic_ns.max(op.start_ns))
}

/// For an episode that no operation explains. Carriers really do block on the JDK's own locks, for
/// as long as the holder is kept from a CPU. `cpu_wait_ns` is how long all of the JVM's threads were.
pub fn is_false(stray: &Episode, cpu_wait_ns: u64) -> bool {
    let limit_ns = VISIBLE_EPISODE_NS + cpu_wait_ns;
    stray.duration_ns
        >= if is_on_timer_lock(stray) {
            limit_ns
        } else {
            limit_ns.min(STRAY_LIMIT_NS)
        }
}

/// A timed park first queues its time-out, and can really hold its carrier on that queue's lock.
fn is_on_timer_lock(episode: &Episode) -> bool {
    let is_timer = |frame: &Frame| frame.class.contains("ScheduledThreadPoolExecutor");
    episode.stack.iter().any(is_timer)
}

/// After such a wait, no time may be left to park for.
fn delayed(episode: &Episode, op: &Op) -> bool {
    lies_within(episode, op) && is_concurrent(episode, op) && is_on_timer_lock(episode)
}

fn is_concurrent(episode: &Episode, op: &Op) -> bool {
    episode.end_ns() >= op.start_ns
        && op
            .end_ns
            .is_none_or(|end| episode.start_monotonic_ns <= end)
}

/// The thread can have slept in the operation only between the fixture's two readings of the clock.
pub fn lies_within(episode: &Episode, op: &Op) -> bool {
    episode.start_monotonic_ns + DURATION_ERROR_NS >= op.start_ns
        && (op.end_ns).is_none_or(|end_ns| episode.end_ns() <= end_ns + DURATION_ERROR_NS)
}

fn fault_of(episode: &Episode, op: &Op) -> Option<String> {
    let site = episode.stack_from_site().first().map(Frame::name);
    if op.cause.as_ref() != Some(&episode.cause) {
        Some(format!("the cause should be {:?}", op.cause))
    } else if episode.thread_name() != Some(&op.thread.name) {
        Some(format!("the thread should be {:?}", op.thread.name))
    } else if site.as_ref() != Some(&op.frame) {
        let gap = &episode.stack_gap;
        Some(format!("the site should be {} (gap {gap:?})", op.frame))
    } else if !episode.stack_complete && episode.stack_gap.as_deref() != Some("depth_limit") {
        Some(format!("the stack stops as {:?}", episode.stack_gap))
    } else if !lies_within(episode, op) {
        Some("it reaches beyond its operation".into())
    } else if !episode.is_open() && episode.ending.as_deref() != Some("finished") {
        Some(format!("it ended as {:?}", episode.ending))
    } else if op.fixed_by_jdk24.is_some() && episode.fixed_by_jdk24 != op.fixed_by_jdk24 {
        Some(format!("fixed_by_jdk24 should be {:?}", op.fixed_by_jdk24))
    } else {
        owner_fault(episode, op)
    }
}

fn owner_fault(episode: &Episode, op: &Op) -> Option<String> {
    match (&episode.owner, &op.owner) {
        (None, None) => None,
        (Some(reported), Some(actual)) if reported.is(actual) => None,
        (None, Some(actual)) => Some(format!("the owner {actual:?} is missing")),
        (Some(reported), actual) => Some(format!("the owner is {actual:?}, not {reported}")),
    }
}
