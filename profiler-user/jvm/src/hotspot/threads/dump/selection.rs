//! Chooses the threads whose stacks are read, and how many each stands for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::outline::ThreadOutline;
use crate::hotspot::threads::finder::SPARSEST_SAMPLE;
use crate::model::is_in_sample;

/// A blocker that this many share makes a group, and a sample of a group has at least as many.
const SMALLEST_GROUP: usize = 4;
/// This leaves room in a dump for the threads that these depend on.
const SAMPLE_LIMIT: usize = 12_000;
const LOCK_LIMIT: usize = 1024;

type Outlined = (u64, ThreadOutline);

struct OutlineGroup<'a> {
    members: Vec<&'a Outlined>,
    /// The members are already a sample of one in this many.
    one_in: u32,
}

/// Each chosen thread with its weight, the most important first. The unmounted virtual threads
/// among `threads` are a sample of one in `one_in`.
pub fn select(threads: &[Outlined], one_in: u32, stacks_per_group: u32) -> Vec<(&Outlined, u32)> {
    let groups = group(threads, one_in);
    let sample = |limit: usize, least: u32| {
        Vec::from_iter(groups.iter().map(|group| group.weight(limit).max(least)))
    };
    let size = |weights: &[u32]| -> usize {
        groups
            .iter()
            .zip(weights)
            .map(|(group, &weight)| group.sample(weight).count())
            .sum()
    };
    // The largest groups give way first, and then all do.
    let (mut limit, mut least) = (stacks_per_group as usize, 1);
    let mut weights = sample(limit, least);
    while size(&weights) > SAMPLE_LIMIT && least < SPARSEST_SAMPLE {
        if limit > 2 * SMALLEST_GROUP {
            limit = limit.min(SAMPLE_LIMIT) / 2;
        } else {
            least *= 2;
        }
        weights = sample(limit, least);
    }

    let mounted = threads.iter().filter(|(_, outline)| outline.is_mounted);
    let mut chosen = Vec::from_iter(mounted.map(|thread| (thread, 1)));
    let mut contended = BTreeMap::new();
    let mut sampled = Vec::new();
    for (group, weight) in groups.iter().zip(weights) {
        let member = group.sample(weight).next();
        let (thread, its_weight) = member.map_or((group.members[0], 0), |member| (member, weight));
        if thread.1.is_contending && contended.len() < LOCK_LIMIT {
            contended
                .entry(thread.1.blocker)
                .or_insert((thread, its_weight));
        }
        sampled.extend(group.sample(weight).map(|member| (member, weight)));
    }
    // The newest are the likeliest to end before they are read. Threads that were made together
    // also lie together, and so do their stacks.
    sampled.sort_unstable_by_key(|((id, _), _)| Reverse(*id));
    chosen.extend(contended.into_values().chain(sampled));
    chosen
}

fn group(threads: &[Outlined], one_in: u32) -> Vec<OutlineGroup<'_>> {
    let waiting = || threads.iter().filter(|(_, outline)| !outline.is_mounted);
    let mut sharers = HashMap::<u64, usize>::default();
    for (_, outline) in waiting() {
        *sharers.entry(outline.blocker).or_default() += 1;
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for thread @ (_, outline) in waiting() {
        let is_shared = outline.is_contending || sharers[&outline.blocker] >= SMALLEST_GROUP;
        let blocker = is_shared.then_some(outline.blocker);
        let key = (
            outline.is_virtual,
            outline.state,
            outline.blocker_class,
            blocker,
        );
        groups.entry(key).or_default().push(thread);
    }
    let groups = groups
        .into_iter()
        .map(|((is_virtual, ..), members)| OutlineGroup {
            members,
            one_in: if is_virtual { one_in } else { 1 },
        });
    groups.collect()
}

impl<'a> OutlineGroup<'a> {
    fn sample(&self, weight: u32) -> impl Iterator<Item = &'a Outlined> {
        self.members
            .iter()
            .copied()
            .filter(move |(id, _)| is_in_sample(*id, weight))
    }

    fn weight(&self, limit: usize) -> u32 {
        let mut weight = self.one_in;
        while weight < SPARSEST_SAMPLE
            && self.sample(weight).nth(limit).is_some()
            && self.sample(weight * 2).nth(SMALLEST_GROUP - 1).is_some()
        {
            weight *= 2;
        }
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn threads(count: u64, is_contending: bool, blocker: impl Fn(u64) -> u64) -> Vec<Outlined> {
        let outline = |id| ThreadOutline {
            is_virtual: true,
            is_contending,
            blocker: blocker(id),
            ..ThreadOutline::default()
        };
        (1..=count).map(|id| (id, outline(id))).collect()
    }

    fn weights(threads: &[Outlined], stacks_per_group: u32) -> BTreeMap<u64, u32> {
        let chosen = select(threads, 1, stacks_per_group).into_iter();
        chosen.map(|((id, _), weight)| (*id, weight)).collect()
    }

    #[test]
    fn a_large_group_is_sampled_and_a_small_one_beside_it_is_whole() {
        let chosen = weights(
            &threads(10_005, false, |id| if id <= 5 { 1 } else { id }),
            16,
        );
        assert!((1..=5).all(|id| chosen[&id] == 1));
        assert!(chosen.len() <= 5 + 16);
        assert!(chosen.iter().all(|(&id, &weight)| is_in_sample(id, weight)));
        // Each of the sample stands for about a thousand.
        assert!((7000..13_000).contains(&chosen.values().sum::<u32>()));
    }

    #[test]
    fn a_sample_keeps_four_members_whatever_the_limit() {
        for count in 4..200 {
            assert!(
                weights(&threads(count, false, |_| 1), 0).len() >= 4,
                "{count}"
            );
        }
    }

    #[test]
    fn very_many_groups_stay_within_the_limit_and_keep_their_total() {
        let chosen = weights(&threads(100_000, true, |id| id), 1024);
        assert!(chosen.len() <= SAMPLE_LIMIT + LOCK_LIMIT);
        assert!((1..=LOCK_LIMIT as u64).all(|id| chosen.contains_key(&id)));
        assert!((99_000..101_000).contains(&chosen.values().sum::<u32>()));
    }
}
