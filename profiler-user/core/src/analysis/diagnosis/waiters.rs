//! What the census says about where virtual threads are.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::stalls::known_pool;
use crate::jdk::is_lock_or_semaphore;
use crate::model::{Census, Frame, Note, ParkedThreads, Stack, ThreadGroup, ThreadState};

const MIN_PARKED_THREADS: u64 = 2;
const NAMED_THREADS: usize = 5;
const MIN_CROWD: u64 = 10;
/// A pool's own frames are among this many of the innermost outside the JDK.
const POOL_FRAMES: usize = 3;

/// Whether these are the JDK's own threads at rest, such as its socket pollers.
pub fn is_jdk_housekeeping(group: &ThreadGroup) -> bool {
    is_parked(group) && !group.stack.frames.is_empty() && group.stack.site().is_none()
}

/// Whether many threads wait for a lock, or in code that is named like a pool. One census cannot
/// tell whether they get through.
pub fn is_crowd_at_lock_or_pool(group: &ThreadGroup) -> bool {
    let frames = group.stack.frames.iter().filter(|it| it.is_outside_jdk());
    let is_pool = |frame: &Frame| frame.class.contains("Pool");
    group.count >= MIN_CROWD
        && (group.state == Some(ThreadState::Blocked)
            || group.waits_for.as_deref().is_some_and(is_lock_or_semaphore)
            || is_parked(group) && frames.take(POOL_FRAMES).any(is_pool))
}

fn is_parked(group: &ThreadGroup) -> bool {
    use ThreadState::{Blocked, TimedWaiting, Waiting};
    !group.mounted && matches!(group.state, Some(Blocked | Waiting | TimedWaiting))
}

/// The places outside the JDK where several threads wait without a carrier, the one with most first.
pub(super) fn parked(census: &Census) -> Vec<ParkedThreads<'_>> {
    // The census has separate groups for timed and untimed waits, and for each line of a method.
    let mut places = BTreeMap::new();
    for group in census.groups.iter().filter(|group| is_parked(group)) {
        if let Some(frame) = group.stack.site() {
            let threads = places
                .entry((frame.name(), &group.waits_for))
                .or_insert_with(|| ParkedThreads {
                    count: 0,
                    frame,
                    caller: library_caller(&group.stack),
                    pooled: known_pool(&group.stack),
                    group,
                    census,
                });
            threads.count += group.count;
        }
    }
    let mut parked = Vec::from_iter(places.into_values());
    parked.retain(|threads| threads.count >= MIN_PARKED_THREADS);
    parked.sort_by_key(|threads| Reverse(threads.count));
    parked
}

/// Names some of the threads that are ready to run.
pub(super) fn queued(census: &Census) -> Option<Note<'_>> {
    let is_queued = |group: &&ThreadGroup| group.state == Some(ThreadState::Queued);
    let groups = || census.groups.iter().filter(is_queued);
    let examples = groups().flat_map(|group| &group.examples);
    let examples = Vec::from_iter(examples.take(NAMED_THREADS));
    let count = groups().map(|group| group.count).sum();
    (!examples.is_empty()).then_some(Note::QueuedThreads { examples, count })
}

/// A library's innermost frame is often a helper that nobody knows, so this finds the next class
/// of the same library.
fn library_caller(stack: &Stack) -> Option<&Frame> {
    let site = stack.site()?;
    let mut frames = stack.frames.iter().filter(|frame| frame.is_outside_jdk());
    let caller = frames.find(|frame| outer_class(frame) != outer_class(site))?;
    (vendor(site).is_some() && vendor(site) == vendor(caller)).then_some(caller)
}

fn outer_class(frame: &Frame) -> Option<&str> {
    frame.class.split('$').next()
}

/// The first two parts of the package, such as `com.zaxxer`.
fn vendor(frame: &Frame) -> Option<&str> {
    let (dot, _) = frame.class.match_indices('.').nth(1)?;
    Some(&frame.class[..dot])
}
