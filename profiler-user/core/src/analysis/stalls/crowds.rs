//! Sorts the waiting threads of one dump into crowds: those that wait for one thing, or else at one place.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cycles::Cycles;
use super::wait_kind::{self, is_waiting};
use crate::model::{BottleneckKind, DumpedThread, Stack, ThreadDump};

/// Fewer threads than this behind one thing are ordinary contention.
pub(super) const SMALLEST_CROWD: u64 = 4;
/// Only the largest crowds of a dump are followed.
const CROWD_LIMIT: usize = 64;
/// A place is this many frames outside the JDK, since the innermost is often a helper that all code shares.
const PLACE_FRAMES: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub id: u64,
    pub thread: &'a DumpedThread,
    pub stack: &'a Stack,
}

pub(super) struct WaitingCrowd<'a> {
    /// `None` for threads that only share a place, such as sleepers. They can grow in number, and be no bottleneck.
    pub kind: Option<BottleneckKind>,
    pub members: Vec<Member<'a>>,
}

/// Every thread that has a stack.
pub(super) fn all_threads(dump: &ThreadDump) -> impl Iterator<Item = Member<'_>> {
    dump.threads.iter().filter_map(|(&id, thread)| {
        Some(Member {
            id,
            thread,
            stack: thread.waiter.info.stack.as_ref()?,
        })
    })
}

/// How many threads these stand for.
pub(super) fn count(members: &[Member<'_>]) -> u64 {
    let weights = members.iter().map(|member| u64::from(member.thread.weight));
    weights.sum::<u64>().max(members.len() as u64)
}

/// The members with each distinct stack, the most numerous first.
pub(super) fn by_stack<'a>(members: &[Member<'a>]) -> Vec<Vec<Member<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for member in members {
        groups
            .entry((member.stack.id(), &member.thread.bytecode_indexes))
            .or_default()
            .push(*member);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_cached_key(|group| (Reverse(count(group)), group[0].id));
    groups
}

pub(super) fn find<'a>(dump: &'a ThreadDump, cycles: &Cycles) -> Vec<WaitingCrowd<'a>> {
    let mut groups = BTreeMap::<_, Vec<Member<'_>>>::new();
    // Many threads share a stack, and a stack takes long to classify.
    let mut kinds = BTreeMap::new();
    for member in all_threads(dump).filter(|member| is_waiting(&member.thread.waiter)) {
        let waiter = &member.thread.waiter;
        let resource = waiter.resource.as_ref();
        let class = resource.and_then(|resource| resource.class.as_deref());
        let shape = (member.stack.id(), class, wait_kind::owner(waiter).is_some());
        let kind = *kinds
            .entry(shape)
            .or_insert_with(|| wait_kind::of(waiter, member.stack));
        let key = match (kind, resource.and_then(|resource| resource.address)) {
            // Each of these threads waits on an object of its own.
            (None | Some(BottleneckKind::Executor | BottleneckKind::ChildProcess), _) => {
                by_place(&member, kind)
            }
            (Some(BottleneckKind::ClassInit), None) => (kind, None, class.map(str::to_owned)),
            (_, None) => by_place(&member, None),
            (_, address) => (kind, address, None),
        };
        groups.entry(key).or_default().push(member);
    }

    let mut crowds = Vec::new();
    let mut others = BTreeMap::<_, Vec<Member<'_>>>::new();
    for ((kind, ..), members) in groups {
        let has_free_lock = members
            .iter()
            .any(|member| member.thread.awaits_free_lock && !member.thread.waiter.timed);
        let kind = if has_free_lock {
            Some(BottleneckKind::FreeLock)
        } else {
            kind
        };
        if kind.is_some_and(|kind| could_be_bottleneck(kind, &members, dump)) {
            crowds.push(WaitingCrowd { kind, members });
        } else {
            for member in members {
                others
                    .entry(by_place(&member, None))
                    .or_default()
                    .push(member);
            }
        }
    }
    let timed_cycles = (0..cycles.members.len()).filter(|&cycle| cycles.is_timed(dump, cycle));
    crowds.extend(timed_cycles.take(CROWD_LIMIT).map(|cycle| {
        WaitingCrowd {
            kind: Some(BottleneckKind::Cycle),
            members: all_threads(dump)
                .filter(|member| cycles.members[cycle].contains(&member.id))
                .collect(),
        }
    }));
    let places = others
        .into_iter()
        .filter(|((.., place), _)| place.is_some());
    crowds.extend(places.map(|(_, members)| WaitingCrowd {
        kind: None,
        members,
    }));
    crowds.retain(|crowd| !crowd.members.is_empty());
    crowds.sort_by_cached_key(|crowd| (crowd.kind.is_none(), Reverse(count(&crowd.members))));
    crowds.truncate(CROWD_LIMIT);
    crowds
}

fn by_place(
    member: &Member<'_>,
    kind: Option<BottleneckKind>,
) -> (Option<BottleneckKind>, Option<u64>, Option<String>) {
    let own = member
        .stack
        .frames
        .iter()
        .filter(|frame| frame.is_outside_jdk());
    let names = Vec::from_iter(own.take(PLACE_FRAMES).map(|frame| frame.name()));
    (kind, None, (!names.is_empty()).then(|| names.join(" ")))
}

fn could_be_bottleneck(kind: BottleneckKind, members: &[Member<'_>], dump: &ThreadDump) -> bool {
    match kind {
        BottleneckKind::FreeLock | BottleneckKind::ShutdownHook => true,
        BottleneckKind::ChildProcess => !dump.blocked_children.is_empty(),
        // A future whose task is in no queue is a call under way, or a long poll.
        BottleneckKind::Executor => {
            let queued = members
                .iter()
                .filter(|member| member.thread.executor.is_some());
            count(&Vec::from_iter(queued.copied())) >= SMALLEST_CROWD
        }
        _ => count(members) >= SMALLEST_CROWD,
    }
}

/// A crowd's kind and place.
pub type WaitPlace = (BottleneckKind, Option<String>);

/// The size of the largest crowd at each place that could be a bottleneck. A dump with few stacks is enough for this.
pub fn suspicious_waits(dump: &ThreadDump) -> BTreeMap<WaitPlace, u64> {
    let describe = |crowd: WaitingCrowd<'_>| {
        let place = crowd.members[0].stack.place().map(|frame| frame.name());
        Some(((crowd.kind?, place), count(&crowd.members)))
    };
    let largest_last = find(dump, &Cycles::find(dump)).into_iter().rev();
    largest_last.filter_map(describe).collect()
}
