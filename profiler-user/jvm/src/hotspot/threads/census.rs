//! Counts all virtual threads by where they wait, without a safepoint.
//!
//! The JVM runs on meanwhile. Each thread is read whole between two collections, or left for
//! another pass.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use pinwatch_ebpf::heap::MOVING;

use super::activity::{InspectionDepth, ThreadActivity, ThreadInspector};
use super::registry::THREAD_LIMIT;
use super::unmounted::UnmountedCopy;
use crate::hotspot::jdk::JdkFeature;
use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::{APP_FRAME_REACH, JavaFrame, StackWalk};
use crate::hotspot::vm::Vm;
use crate::model::{Census, Stack, StackGap, ThreadGroup, ThreadState, VirtualThread, share};

/// During this time, a collection ends a pass over the threads and a new one starts. After it, a
/// pass goes on with addresses that may be stale: otherwise a large heap that is collected often
/// could never be counted.
const EXACT_TIME: Duration = Duration::from_millis(500);
/// How many passes may start after [`EXACT_TIME`].
const PASS_LIMIT: usize = 6;
/// A collection can hide a whole set of threads from one pass, so this many in a row must find none
/// left to read.
const CONFIRMATIONS: usize = 3;
/// After this the threads that have been read stand for the rest.
const TIME_LIMIT: Duration = Duration::from_secs(4);
const PAUSE_WAIT: Duration = Duration::from_millis(1);
/// How many threads are read between two checks for a collection.
const BATCH: usize = 64;
const EXAMPLE_LIMIT: usize = 32;
const GROUP_LIMIT: usize = 1024;
/// A pass that visits every thread finds fewer than the registry had, as some end meanwhile. One
/// that finds under this share has missed some.
const WHOLE_PERCENT: u64 = 95;

/// State, whether mounted, what for, and each method and line down to the site.
type GroupKey = (
    Option<ThreadState>,
    bool,
    Option<String>,
    Vec<(u64, Option<u32>)>,
);

struct CensusCounter<'a> {
    vm: &'a Vm,
    began: Instant,
    /// A thread that is only half read is left for the next pass, as its address may be stale.
    is_strict: bool,
    /// The heap's epoch when this pass began.
    pass_epoch: u64,
    /// A batch met a pause. The epoch alone would not show one that HotSpot does not count as a
    /// collection, like G1's remark.
    pass_dropped_batch: bool,
    late_passes: usize,
    /// The most that the registry has said it has.
    registered: u64,
    /// One pass has visited every thread, with no collection in between.
    has_clean_pass: bool,
    /// A virtual thread has a task scope open, whose threads `registered` may not include.
    has_task_scopes: bool,
    custom_scheduler: bool,
    seen: HashSet<u64>,
    groups: HashMap<GroupKey, ThreadGroup>,
}

impl Vm {
    pub fn census(&self, pid: u32) -> Census {
        let objects = self.objects(&self.memory);
        // False tells users that the JVM runs with the flag, so unknown is left to `at_least`.
        let tracks_all = objects.tracks_all_threads() != Some(false);
        if self.lacks(JdkFeature::Mounting) {
            // Every thread would seem to be unmounted.
            return Census {
                pid,
                at_least: true,
                tracks_all,
                ..Census::default()
            };
        }
        let mut counter = CensusCounter {
            vm: self,
            began: Instant::now(),
            is_strict: false,
            pass_epoch: MOVING,
            pass_dropped_batch: false,
            late_passes: 0,
            registered: 0,
            has_clean_pass: false,
            has_task_scopes: false,
            custom_scheduler: false,
            seen: HashSet::default(),
            groups: HashMap::default(),
        };
        counter.run();
        let (registered, found) = (counter.registered, counter.seen.len() as u64);
        let is_whole = registered <= THREAD_LIMIT as u64
            && !counter.is_out_of_time()
            && (found >= registered
                || counter.has_clean_pass && found * 100 >= registered * WHOLE_PERCENT);
        if !is_whole {
            counter.read_mounted();
        }
        let examined = counter.seen.len() as u64;
        let total = if is_whole {
            examined
        } else {
            registered.max(examined)
        };
        let mut groups: Vec<ThreadGroup> = counter.groups.into_values().collect();
        scale_up(&mut groups, total - examined);
        for group in &mut groups {
            group.examples.sort_by_key(|thread| thread.id);
        }
        groups.sort_by_key(|group| {
            (
                std::cmp::Reverse(group.count),
                group.examples.first().map(|thread| thread.id),
            )
        });
        Census {
            pod: None,
            pid,
            total,
            at_least: !objects.finds_every_set() || !is_whole && counter.has_task_scopes,
            examined,
            tracks_all,
            custom_scheduler: counter.custom_scheduler,
            groups,
        }
    }
}

impl CensusCounter<'_> {
    fn run(&mut self) {
        let mut confirmations = 0;
        while confirmations < CONFIRMATIONS
            && self.late_passes < PASS_LIMIT
            && !self.is_out_of_time()
        {
            self.late_passes += usize::from(self.began.elapsed() > EXACT_TIME);
            self.pass_epoch = self.await_end_of_collection();
            self.pass_dropped_batch = false;
            let size = self.pass();
            if self.vm.moves_only_in_pauses()
                && !self.pass_dropped_batch
                && self.vm.view().heap().epoch() == self.pass_epoch
            {
                self.registered = size;
                self.has_clean_pass = true;
                return;
            }
            confirmations = if self.has_enough() {
                confirmations + 1
            } else {
                0
            };
        }
    }

    /// Whether as many threads have been read as are registered. Reading more would also count the
    /// new threads that have replaced those that ended.
    fn has_enough(&self) -> bool {
        let wanted = match self.registered {
            all if all <= THREAD_LIMIT as u64 => all,
            _ => THREAD_LIMIT as u64 * WHOLE_PERCENT / 100,
        };
        self.seen.len() as u64 >= wanted
    }

    fn is_out_of_time(&self) -> bool {
        self.began.elapsed() > TIME_LIMIT
    }

    fn await_end_of_collection(&self) -> u64 {
        loop {
            let epoch = self.vm.view().heap().epoch();
            if epoch != MOVING || self.is_out_of_time() || !self.vm.is_alive() {
                return epoch;
            }
            std::thread::sleep(PAUSE_WAIT);
        }
    }

    /// Reads the threads that have not been yet, and returns how many the registry says it has.
    fn pass(&mut self) -> u64 {
        let mut sets = self.vm.objects(&self.vm.memory.cached()).thread_sets();
        let (mut registered, mut visited) = (0, 0);
        while !sets.is_empty() && visited < THREAD_LIMIT {
            let memory = self.vm.memory.cached();
            let objects = self.vm.objects(&memory);
            // An executor's threads are all of one kind.
            sets.retain(|&set| {
                objects.members(set).next().is_some_and(|thread| {
                    objects.heap().class(thread).is_none() || objects.view().is_virtual(thread)
                })
            });
            let size: u64 = sets.iter().filter_map(|&set| objects.set_size(set)).sum();
            registered += size;
            self.registered = self.registered.max(registered);
            if self.has_enough() {
                break;
            }
            let room = THREAD_LIMIT - visited;
            let part = room as f64 / size.max(1) as f64;
            let members = sets
                .iter()
                .flat_map(|&set| objects.sample_members(set, part));
            let mut threads: Vec<u64> = members.take(room).collect();
            // Threads that were made together lie together, and so do their stacks.
            threads.sort_unstable();
            visited += threads.len();
            sets = self.read_all(&threads);
            self.has_task_scopes |= !sets.is_empty();
        }
        registered
    }

    /// Returns the sets of the task scopes that these threads have open.
    fn read_all(&mut self, threads: &[u64]) -> Vec<u64> {
        let mut scopes = Vec::new();
        let mut epoch = self.await_end_of_collection();
        for batch in scattered_batches(threads) {
            let is_stale = epoch != self.pass_epoch;
            if is_stale && self.late_passes == 0 || self.has_enough() {
                break;
            }
            self.is_strict =
                self.late_passes < PASS_LIMIT && (is_stale || !self.vm.moves_only_in_pauses());
            match self.read_batch(batch, epoch) {
                Some(found) => scopes.extend(
                    found
                        .into_iter()
                        .take(THREAD_LIMIT.saturating_sub(scopes.len())),
                ),
                None => {
                    self.pass_dropped_batch = true;
                    epoch = self.await_end_of_collection();
                    self.vm.revalidate();
                }
            }
            if self.is_out_of_time() {
                break;
            }
        }
        scopes
    }

    /// A sample would miss the few threads that are on a carrier, and they matter most.
    fn read_mounted(&mut self) {
        self.is_strict = false;
        self.vm.revalidate();
        for _ in 0..CONFIRMATIONS {
            let epoch = self.await_end_of_collection();
            let objects = self.vm.objects(&self.vm.memory);
            let mounted = objects
                .platform_threads()
                .filter_map(|(java_thread, _)| objects.mounted_thread(java_thread));
            if self.read_batch(&Vec::from_iter(mounted), epoch).is_some() {
                break;
            }
        }
    }

    /// Returns the sets of the threads' task scopes, or `None` if the heap has left `epoch`.
    /// A thread that runs meanwhile is read again, from live memory.
    fn read_batch(&mut self, batch: &[u64], epoch: u64) -> Option<Vec<u64>> {
        let memory = self.vm.memory.cached();
        let objects = self.vm.objects(&memory);
        let threads: Vec<u64> = batch
            .iter()
            .copied()
            .filter(|&thread| objects.view().is_virtual(thread))
            .collect();
        let scopes = threads
            .iter()
            .flat_map(|&thread| objects.scopes_of(thread))
            .take(THREAD_LIMIT)
            .collect();
        let is_new = |&thread: &u64| {
            Some((
                thread,
                objects
                    .thread_id(thread)
                    .filter(|id| !self.seen.contains(id))?,
            ))
        };
        let copies: Vec<_> = threads
            .iter()
            .filter_map(is_new)
            .map(|(thread, id)| (thread, id, objects.copy_unmounted(thread)))
            .collect();
        let between = self.vm.memory.cached();
        let mut inspector = ThreadInspector::new(self.vm.objects(&between), InspectionDepth::Site);
        let mut found = Vec::from_iter(copies.iter().map(|(thread, id, copy)| {
            self.read(&mut inspector, *thread, *id, Some(copy.as_ref()?))
        }));
        let later = self.vm.memory.cached();
        let (used, later) = (inspector.objects, self.vm.objects(&later));
        let has_run = Vec::from_iter(copies.iter().map(|(thread, _, copy)| {
            !copy
                .as_ref()
                .is_some_and(|copy| copy.is_confirmed(*thread, used, later))
        }));
        for (((thread, id, _), reading), has_run) in copies.iter().zip(&mut found).zip(has_run) {
            if has_run {
                *reading = self.read(&mut inspector, *thread, *id, None);
            }
        }
        let custom_scheduler = self.custom_scheduler || has_custom_scheduler(objects, &threads);
        (self.vm.view().heap().epoch() == epoch && epoch != MOVING).then_some(())?;
        self.custom_scheduler = custom_scheduler;
        for (id, key, group) in found.into_iter().flatten() {
            self.add(id, key, group);
        }
        Some(scopes)
    }

    /// A thread's id and key, and the rest only while its group still needs examples.
    fn read(
        &self,
        inspector: &mut ThreadInspector<'_>,
        thread: u64,
        id: u64,
        copy: Option<&UnmountedCopy>,
    ) -> Option<(u64, GroupKey, Option<ThreadGroup>)> {
        let objects = inspector.objects;
        let (activity, walk) = match copy {
            Some(copy) => inspector.copied_activity(thread, copy),
            None => inspector.activity(thread),
        };
        if activity.state == Some(ThreadState::Terminated) {
            return None;
        }

        let site = walk.frames.iter().position(JavaFrame::is_outside_jdk);
        let waits_for = activity
            .resource
            .as_ref()
            .and_then(|resource| resource.class.clone());
        let is_half_read = match activity.state {
            None => true,
            // It has yet to start.
            Some(ThreadState::Queued) if walk.frames.is_empty() => false,
            Some(ThreadState::Blocked) if waits_for.is_none() => true,
            Some(_) => site.is_none() && walk.gap.is_some(),
        };
        if self.is_strict && is_half_read && !activity.mounted {
            return None;
        }
        // Those who hold a pool's objects and ask for more differ from their victims only in the application's frames.
        let app = |site: usize| {
            walk.frames[site..]
                .iter()
                .take(APP_FRAME_REACH + 1)
                .position(|frame| frame.method.origin.app)
        };
        let depth = site.map_or(walk.frames.len(), |site| site + app(site).unwrap_or(0) + 1);
        let frames = walk.frames[..depth]
            .iter()
            .filter(|frame| !frame.method.hidden)
            .map(|frame| (frame.method.address, frame.line));
        let mut key: GroupKey = (
            activity.state,
            activity.mounted,
            waits_for,
            frames.collect(),
        );
        let is_overflow = self.groups.len() >= GROUP_LIMIT && !self.groups.contains_key(&key);
        if is_overflow {
            key.2 = None;
            key.3 = Vec::new();
        }
        let wanted = self
            .groups
            .get(&key)
            .is_none_or(|group| group.examples.len() < EXAMPLE_LIMIT);
        let group = wanted.then(|| ThreadGroup {
            count: 0,
            state: key.0,
            mounted: key.1,
            waits_for: key.2.clone(),
            stack: if is_overflow {
                Stack::missing(StackGap::NotCaptured)
            } else {
                self.example_stack(objects, copy, &activity, &key, walk)
            },
            examples: vec![VirtualThread {
                id,
                name: objects.thread(thread).and_then(|thread| thread.name),
            }],
        });
        Some((id, key, group))
    }

    /// The walk of a copy stops at its site, so this walks it again to its end.
    fn example_stack(
        &self,
        objects: Objects<'_>,
        copy: Option<&UnmountedCopy>,
        activity: &ThreadActivity,
        key: &GroupKey,
        mut walk: StackWalk,
    ) -> Stack {
        if self.groups.contains_key(key)
            || walk.frames.is_empty() && key.0 == Some(ThreadState::Queued)
        {
            return Stack::default();
        }
        if let Some(copy) = copy.filter(|_| !walk.frames.is_empty()) {
            walk = self.vm.walk_chunks(&copy.chunks, false);
            activity.unmark_awaited_monitor(objects, &mut walk);
        }
        let obstacles = if activity.mounted {
            self.vm.obstacles(&walk)
        } else {
            Vec::new()
        };
        self.vm.stack(&walk, &obstacles, &|| true)
    }

    fn add(&mut self, id: u64, key: GroupKey, group: Option<ThreadGroup>) {
        if !self.seen.insert(id) {
            return;
        }
        match (self.groups.get_mut(&key), group) {
            (Some(known), group) => {
                known.count += 1;
                known.examples.extend(
                    group
                        .into_iter()
                        .flat_map(|group| group.examples)
                        .take(EXAMPLE_LIMIT - known.examples.len()),
                );
            }
            (None, group) => self
                .groups
                .extend(group.map(|group| (key, ThreadGroup { count: 1, ..group }))),
        }
    }
}

/// Divides the threads that were not read among the groups, by size. Mounted groups get none, as
/// all their threads were read.
fn scale_up(groups: &mut Vec<ThreadGroup>, unread: u64) {
    if unread != 0 && groups.iter().all(|group| group.mounted) {
        // No unmounted thread could be read, so nothing is known of them.
        return groups.push(ThreadGroup {
            count: unread,
            state: None,
            mounted: false,
            waits_for: None,
            stack: Stack::missing(StackGap::NotCaptured),
            examples: Vec::new(),
        });
    }
    let weights = groups
        .iter()
        .map(|group| if group.mounted { 0 } else { group.count });
    let shares: Vec<u64> = share(unread, weights).collect();
    for (group, more) in groups.iter_mut().zip(shares) {
        group.count += more;
    }
}

/// A concurrent collector can move the scheduler between two reads, so a difference is read again.
fn has_custom_scheduler(objects: Objects<'_>, threads: &[u64]) -> bool {
    let live = objects.vm.objects(&objects.vm.memory);
    let default = objects.default_scheduler();
    threads.iter().any(|&thread| {
        default.is_some_and(|default| objects.runs_on(thread, default) == Some(false))
            && live.read_confirmed(|| live.runs_on(thread, live.default_scheduler()?))
                == Some(false)
    })
}

/// Orders the batches by their reversed index, so that a census that is cut short has sampled the
/// whole heap evenly.
fn scattered_batches(threads: &[u64]) -> impl Iterator<Item = &[u64]> {
    let mut batches: Vec<(usize, &[u64])> = threads.chunks(BATCH).enumerate().collect();
    batches.sort_unstable_by_key(|(index, _)| index.reverse_bits());
    batches.into_iter().map(|(_, batch)| batch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_groups_add_up_to_the_total_even_if_no_unmounted_thread_was_read() {
        let mut groups = Vec::new();
        scale_up(&mut groups, 4);
        groups[0].mounted = true;
        scale_up(&mut groups, 5);
        assert_eq!(
            Vec::from_iter(groups.iter().map(|it| (it.count, it.mounted))),
            [(4, true), (5, false)]
        );
    }

    #[test]
    fn a_count_that_is_cut_short_has_sampled_every_part_of_the_heap() {
        let threads: Vec<u64> = (0..100_000).collect();
        let order: Vec<u64> = scattered_batches(&threads).flatten().copied().collect();
        assert_eq!(order.len(), threads.len());
        let in_last_tenth = order[..10_000].iter().filter(|&&thread| thread >= 90_000);
        assert!((900..1100).contains(&in_last_tenth.count()));
    }
}
