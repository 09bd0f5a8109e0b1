//! Walks the registry in batches, and finds a thread by its id, wherever collections have moved it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::threads::LOCK_STACK_CAPACITY;

use super::batches::{Batches, HeapBatch};
use super::registry::{TABLE_LIMIT, THREAD_LIMIT};
use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::vm::Vm;
use crate::model::{is_bin_in_sample, is_in_sample};

/// How many executors a look-up tries, before it walks the whole registry.
const TRIED_EXECUTORS: usize = 256;
const NESTING_LIMIT: usize = 64;
/// A walk that thins its sample as it goes meets more threads than it keeps.
const WALK_LIMIT: usize = 2 * THREAD_LIMIT;
/// [`is_bin_in_sample`] goes by 16 bits of the hash.
pub const SPARSEST_SAMPLE: u32 = 1 << 16;
/// How often the lock stacks are read again after a collection.
const LOCKER_READING_LIMIT: usize = 32;

/// Leads to sets of threads without an address, so it holds across collections.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SetName {
    Root,
    /// The set of all executors.
    Registry,
    /// The executor whose weak reference has this identity hash.
    Executor(u32),
    /// The task scopes that the thread with this id has open.
    Scopes(u64),
}

/// Serves one reading of the JVM, and searches all virtual threads at most once for it.
#[derive(Default)]
pub struct ThreadFinder {
    batches: Batches,
    /// The `JavaThread` on which each thread was seen, by id.
    java_threads: OnceCell<HashMap<u64, u64>>,
    /// The set in which each virtual thread was seen, by id.
    homes: RefCell<HashMap<u64, SetName>>,
    /// The first of the sets that can be reached without passing a virtual thread.
    outer_sets: OnceCell<Vec<SetName>>,
    /// Set by the search: the unmounted threads that had locked an object without a monitor.
    lockers: OnceCell<Vec<u64>>,
    /// In one epoch, the id of the locker of each of these objects.
    locked_objects: RefCell<Option<(u64, HashMap<u64, u64>)>>,
    locker_readings: Cell<usize>,
}

pub struct RegistrySample<T> {
    /// By id, in no order.
    pub threads: Vec<(u64, T)>,
    pub one_in: u32,
    /// The sizes of all sets of virtual threads that were met.
    pub virtual_threads: u64,
}

/// Where a walk stands. A batch works on a copy, which counts if no collection has spoilt it.
#[derive(Clone, Copy, Default)]
struct WalkPosition {
    finished_sets: usize,
    next_bin: u32,
    /// The size of the current set, until one of its members is seen to be virtual.
    uncounted: u64,
    /// The sizes of all sets so far.
    registered: u64,
    virtual_threads: u64,
    one_in: u32,
}

struct RegistryStep<T> {
    position: WalkPosition,
    threads: Vec<(u64, SetName, Option<T>)>,
    sets: Vec<SetName>,
}

impl ThreadFinder {
    pub fn new(batches: Batches) -> Self {
        Self {
            batches,
            ..Self::default()
        }
    }

    /// Any thread, virtual or platform.
    pub fn find(&self, objects: Objects<'_>, id: u64) -> Option<u64> {
        self.find_without_search(objects, id).or_else(|| {
            // One that is no longer in its set has ended.
            (!self.homes.borrow().contains_key(&id)).then_some(())?;
            self.search(objects.vm);
            self.find_known(objects, id, 0)
        })
    }

    /// Misses a thread in a virtual thread's task scope, or in one of very many executors, unless a
    /// walk has met it.
    pub fn find_without_search(&self, objects: Objects<'_>, id: u64) -> Option<u64> {
        self.find_known(objects, id, 0).or_else(|| {
            (!self.homes.borrow().contains_key(&id)).then_some(())?;
            let mut sets = self.outer_sets(objects.vm).iter();
            let (set, thread) =
                sets.find_map(|&set| Some((set, self.find_in(objects, set, id, 0)?)))?;
            self.homes.borrow_mut().insert(id, set);
            Some(thread)
        })
    }

    /// The unmounted thread that has locked `object` without a monitor.
    pub fn unmounted_locker(&self, objects: Objects<'_>, object: u64) -> Option<u64> {
        let lockers = self.search(objects.vm);
        let epoch = objects.vm.view().heap().epoch();
        let mut known = self.locked_objects.borrow_mut();
        if known.as_ref().is_none_or(|(read_in, _)| *read_in != epoch) {
            self.locker_readings.update(|count| count + 1);
            (self.locker_readings.get() <= LOCKER_READING_LIMIT).then_some(())?;
            let locks_of = |&id: &u64| {
                let locks = objects.saved_locks(self.find_known(objects, id, 0)?)?;
                Some(locks.into_iter().map(move |lock| (lock, id)))
            };
            *known = Some((
                epoch,
                lockers.iter().filter_map(locks_of).flatten().collect(),
            ));
        }
        let object = objects.heap().canonical(object);
        let thread = self.find_known(objects, *known.as_ref()?.1.get(&object)?, 0)?;
        objects
            .saved_locks(thread)?
            .contains(&object)
            .then_some(thread)
    }

    fn search(&self, vm: &Vm) -> &[u64] {
        self.lockers.get_or_init(|| {
            let mut lockers = Vec::new();
            let has_locks = |batch: HeapBatch<'_>, thread| {
                batch
                    .objects
                    .saved_locks(thread)
                    .filter(|locks| !locks.is_empty())
                    .map(drop)
            };
            // What a walk has found before it gives up is still true.
            self.walk(vm, u64::MAX, has_locks, |found, _| {
                lockers.extend(found.into_iter().map(|(id, ())| id))
            });
            lockers
        })
    }

    /// What `visit` gives for each virtual thread, or for a sample of at most about `limit`.
    pub fn sample<T>(
        &self,
        vm: &Vm,
        limit: u32,
        visit: impl Fn(HeapBatch<'_>, u64) -> Option<T>,
    ) -> Option<RegistrySample<T>> {
        let (mut threads, mut kept_one_in) = (Vec::new(), 1);
        let limit = u64::from(limit).clamp(1, THREAD_LIMIT as u64);
        let end = self.walk(vm, limit, visit, |found, one_in| {
            threads.extend(found);
            if one_in != kept_one_in {
                threads.retain(|(id, _)| is_in_sample(*id, one_in));
                kept_one_in = one_in;
            }
        })?;
        Some(RegistrySample {
            threads,
            one_in: end.one_in,
            virtual_threads: end.virtual_threads,
        })
    }

    /// Gives `keep` the results of each batch, and how thin the sample has become.
    fn walk<T>(
        &self,
        vm: &Vm,
        limit: u64,
        visit: impl Fn(HeapBatch<'_>, u64) -> Option<T>,
        mut keep: impl FnMut(Vec<(u64, T)>, u32),
    ) -> Option<WalkPosition> {
        let mut batches = self.batches;
        let mut pending = VecDeque::from([SetName::Root, SetName::Registry]);
        pending.extend(self.platform_scopes(vm)?);
        let mut met_sets: HashSet<SetName> = pending.iter().copied().collect();
        let mut met_threads = HashSet::default();
        let mut position = WalkPosition {
            one_in: 1,
            ..WalkPosition::default()
        };
        while !pending.is_empty() && met_threads.len() < WALK_LIMIT {
            let step = batches.next(vm, |batch| {
                self.step(batch, &pending, position, limit, &visit)
            })?;
            position = step.position;
            pending.drain(..std::mem::take(&mut position.finished_sets));
            let is_new = |set: &SetName| met_sets.len() < WALK_LIMIT && met_sets.insert(*set);
            pending.extend(step.sets.into_iter().filter(is_new));
            let mut homes = self.homes.borrow_mut();
            // A table that grows between two batches shows some threads twice.
            let threads = step
                .threads
                .into_iter()
                .filter(|(id, ..)| met_threads.insert(*id));
            let found = threads.filter_map(|(id, set, value)| {
                homes.insert(id, set);
                Some((id, value?))
            });
            keep(found.collect(), position.one_in);
        }
        Some(position)
    }

    /// A table only doubles, which moves no entry to an earlier bin. So a walk that goes on from a
    /// bin's number misses none.
    fn step<T>(
        &self,
        batch: HeapBatch<'_>,
        pending: &VecDeque<SetName>,
        position: WalkPosition,
        limit: u64,
        visit: &impl Fn(HeapBatch<'_>, u64) -> Option<T>,
    ) -> RegistryStep<T> {
        let objects = batch.objects;
        let mut step = RegistryStep {
            position,
            threads: Vec::new(),
            sets: Vec::new(),
        };
        let mut work = 0;
        while let Some(&name) = pending
            .get(step.position.finished_sets)
            .filter(|_| work < batch.size)
        {
            let position = &mut step.position;
            let sets = self.sets(objects, name, 0);
            let maps = sets
                .iter()
                .filter_map(|&set| objects.object(set, jdk::SET_MAP));
            let tables = maps.flat_map(|map| objects.tables(map));
            let mut tables = Vec::from_iter(
                tables.filter_map(|table| Some((table, objects.length(table)?.min(TABLE_LIMIT)))),
            );
            if position.next_bin == 0 && name != SetName::Registry {
                let sizes: Option<u64> = sets.iter().map(|&set| objects.set_size(set)).sum();
                position.open_set(sizes.unwrap_or(0), limit);
                // A table never shrinks, so an empty one can be large.
                tables.retain(|_| sizes != Some(0));
            }
            let one_in = if name == SetName::Registry {
                1
            } else {
                position.one_in
            };
            let bins = position.next_bin..position.next_bin + batch.size as u32 * one_in.min(64);
            position.next_bin = bins.end;
            if tables.iter().all(|&(_, length)| length <= bins.end) {
                position.next_bin = 0;
                position.finished_sets += 1;
            }
            let first_nodes = tables.iter().filter_map(|&(table, length)| {
                objects.elements_in(table, bins.clone(), |bin| {
                    length < SPARSEST_SAMPLE || is_bin_in_sample(bin, one_in)
                })
            });
            work += 1;
            for node in first_nodes
                .flatten()
                .flat_map(|bin| objects.nodes(bin))
                .take(THREAD_LIMIT)
            {
                work += 1;
                step.add(batch, name, node, visit);
            }
        }
        step
    }

    fn find_known(&self, objects: Objects<'_>, id: u64, depth: usize) -> Option<u64> {
        let on_java_thread = self
            .java_threads(objects.vm)
            .get(&id)
            .and_then(|&java_thread| {
                let threads = [
                    objects.platform_thread(java_thread),
                    objects.mounted_thread(java_thread),
                ];
                threads
                    .into_iter()
                    .flatten()
                    .find(|&thread| objects.thread_id(thread) == Some(id))
            });
        on_java_thread.or_else(|| {
            let home = *self.homes.borrow().get(&id)?;
            self.find_in(objects, home, id, depth)
        })
    }

    fn find_in(&self, objects: Objects<'_>, name: SetName, id: u64, depth: usize) -> Option<u64> {
        let sets = self.sets(objects, name, depth).into_iter();
        sets.flat_map(|set| objects.members_with_hash(set, hash_of(id)))
            .find(|&thread| objects.thread_id(thread) == Some(id))
    }

    fn sets(&self, objects: Objects<'_>, name: SetName, depth: usize) -> Vec<u64> {
        let registry = || objects.static_object(jdk::CONTAINER_REGISTRY).into_iter();
        match name {
            SetName::Root => Vec::from_iter(objects.static_object(jdk::ROOT_THREADS)),
            SetName::Registry => registry().collect(),
            SetName::Executor(hash) => registry()
                .flat_map(|registry| objects.members_with_hash(registry, hash))
                .filter_map(|reference| {
                    objects.path(reference, &[jdk::REFERENT, jdk::CONTAINER_THREADS])
                })
                .collect(),
            SetName::Scopes(_) if depth >= NESTING_LIMIT => Vec::new(),
            SetName::Scopes(owner) => {
                let owner = self.find_known(objects, owner, depth + 1);
                owner
                    .into_iter()
                    .flat_map(|owner| objects.scopes_of(owner))
                    .collect()
            }
        }
    }

    fn java_threads(&self, vm: &Vm) -> &HashMap<u64, u64> {
        self.java_threads.get_or_init(|| {
            let ids = { self.batches }.filter_map(
                vm,
                &vm.java_threads(),
                |HeapBatch { objects, .. }, &java_thread| {
                    let threads = [
                        objects.platform_thread(java_thread),
                        objects.mounted_thread(java_thread),
                    ];
                    Some(threads.map(|thread| Some((objects.thread_id(thread?)?, java_thread))))
                },
            );
            ids.into_iter().flatten().flatten().flatten().collect()
        })
    }

    fn platform_scopes(&self, vm: &Vm) -> Option<Vec<SetName>> {
        { self.batches }.filter_map(
            vm,
            &vm.java_threads(),
            |HeapBatch { objects, .. }, &java_thread| {
                let thread = objects.platform_thread(java_thread)?;
                objects.checked_object(thread, jdk::HEAD_SCOPE)?;
                objects.thread_id(thread).map(SetName::Scopes)
            },
        )
    }

    fn outer_sets(&self, vm: &Vm) -> &[SetName] {
        self.outer_sets.get_or_init(|| {
            let executors = self.batches.once(vm, |objects| {
                let map = objects.object(
                    objects.static_object(jdk::CONTAINER_REGISTRY)?,
                    jdk::SET_MAP,
                )?;
                let bins = objects
                    .tables(map)
                    .filter_map(|table| objects.elements_in(table, 0..SPARSEST_SAMPLE, |_| true));
                let nodes = bins
                    .flatten()
                    .flat_map(|bin| objects.nodes(bin))
                    .take(TRIED_EXECUTORS);
                Some(Vec::from_iter(
                    nodes.filter_map(|node| objects.int(node, jdk::MAP_NODE_HASH)),
                ))
            });
            let mut sets = vec![SetName::Root];
            sets.extend(
                executors
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(SetName::Executor),
            );
            sets.extend(
                self.platform_scopes(vm)
                    .into_iter()
                    .flatten()
                    .take(TRIED_EXECUTORS),
            );
            sets
        })
    }
}

impl WalkPosition {
    fn open_set(&mut self, size: u64, limit: u64) {
        self.uncounted = size;
        self.registered += size;
        while self.registered / u64::from(self.one_in) > limit && self.one_in < SPARSEST_SAMPLE {
            self.one_in *= 2;
        }
    }
}

impl<T> RegistryStep<T> {
    fn add(
        &mut self,
        batch: HeapBatch<'_>,
        set: SetName,
        node: u64,
        visit: &impl Fn(HeapBatch<'_>, u64) -> Option<T>,
    ) -> Option<()> {
        let (objects, position) = (batch.objects, &mut self.position);
        let hash = objects.int(node, jdk::MAP_NODE_HASH)?;
        if set == SetName::Registry {
            self.sets.push(SetName::Executor(hash));
            return Some(());
        }
        let is_sampled = is_bin_in_sample(hash, position.one_in);
        (is_sampled || position.uncounted != 0).then_some(())?;
        let thread = objects
            .object(node, jdk::MAP_NODE_KEY)
            .filter(|&thread| objects.view().is_virtual(thread))?;
        // An executor's threads are all of one kind.
        position.virtual_threads += std::mem::take(&mut position.uncounted);
        let id = objects
            .memory
            .word(thread, objects.vm.layout.java.thread_id)?;
        // A concurrent collector may have put another thread where this node's was.
        (is_sampled && hash_of(id) == hash).then_some(())?;
        if objects.object(thread, jdk::HEAD_SCOPE).is_some() {
            self.sets.push(SetName::Scopes(id));
        }
        self.threads.push((id, set, visit(batch, thread)));
        Some(())
    }
}

/// `ConcurrentHashMap.spread` of `VirtualThread.hashCode`, which is the id.
fn hash_of(id: u64) -> u32 {
    (id as u32 ^ (id as u32 >> 16)) & i32::MAX as u32
}

impl Objects<'_> {
    /// The objects that an unmounted thread has locked without a monitor. From JDK 24 its lock
    /// stack is saved at the start of its newest chunk.
    fn saved_locks(self, thread: u64) -> Option<Vec<u64>> {
        let java = &self.vm.layout.java;
        (self.vm.release >= 24).then_some(())?;
        let continuation = self.object_at(thread, java.virtual_thread_continuation)?;
        let chunk = self.object_at(continuation, java.continuation_tail)?;
        let count = self
            .memory
            .byte(chunk, self.offset(chunk, jdk::CHUNK_LOCK_STACK_SIZE)?)?;
        let narrow = self.view().is_compressed(chunk)?;
        let slots = (0..u32::from(count).min(LOCK_STACK_CAPACITY))
            .map(|index| at(chunk, java.chunk_stack + index * 8));
        let addresses = slots.filter_map(|slot| self.vm.reference(self.memory, slot, narrow));
        let locks = addresses.flat_map(|address| self.stack_objects(address));
        Some(locks.map(|lock| self.heap().canonical(lock)).collect())
    }
}
