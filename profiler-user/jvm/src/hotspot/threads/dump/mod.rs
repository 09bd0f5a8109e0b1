//! Reads all threads, virtual and platform, without a safepoint.
//!
//! A first pass outlines every thread, and a second reads the stacks of those that are selected.
//! Both work in batches that fit between two collections, and know threads by their ids.

mod executors;
mod outline;
mod selection;
mod shared_stacks;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use pinwatch_ebpf::heap::MOVING;
use pinwatch_ebpf::layout::collector;
use pinwatch_ebpf::memory::ReadMemory;

use self::outline::{ThreadAddress, ThreadOutline};
use self::shared_stacks::SharedStacks;
use super::activity::ThreadInspector;
use super::batches::{Batches, HeapBatch};
use super::finder::ThreadFinder;
use super::unmounted::UnmountedCopy;
use crate::hotspot::jdk::{self, JdkFeature};
use crate::hotspot::objects::Objects;
use crate::hotspot::vm::Vm;
use crate::model::{DumpLimits, DumpedThread, ThreadDump, ThreadState};
use crate::process::Process;

const TIME_LIMIT: Duration = Duration::from_secs(4);
const THREAD_LIMIT: usize = 16_384;
/// A batch is cut short once its copies of stacks take this much.
const COPY_BYTES: usize = 4 << 20;
/// How often a thread is tried whose object moves while it is read.
const ATTEMPTS: u32 = 3;

/// A thread that is yet to be read.
#[derive(Clone, Copy)]
struct WantedThread {
    id: u64,
    address: Option<ThreadAddress>,
    attempts: u32,
}

struct DumpReading {
    thread: DumpedThread,
    /// The threads that it depends on.
    others: Vec<WantedThread>,
    awaits_task: bool,
    awaits_process: bool,
}

enum ReadingOutcome {
    Read(Box<DumpReading>),
    Moved,
    /// It has ended, or cannot be read.
    Lost,
}

struct ThreadDumper<'a> {
    vm: &'a Vm,
    batches: Batches,
    finder: Rc<ThreadFinder>,
    stacks: SharedStacks,
    weights: HashMap<u64, u32>,
    dump: ThreadDump,
    /// The epoch in which each thread was read.
    epochs: HashMap<u64, u64>,
    /// The threads that wait for a task which has not begun.
    task_waiters: HashSet<u64>,
    awaits_process: bool,
    /// A concurrent collector was seen to move a thread.
    has_seen_move: bool,
}

impl Vm {
    /// `None` if collections leave no time for it, or the JVM's threads cannot be read.
    pub fn thread_dump(&self, process: &Process, limits: DumpLimits) -> Option<ThreadDump> {
        self.revalidate();
        if !self.sees_heap() || self.lacks(JdkFeature::Mounting) {
            return None;
        }
        let epoch = self.view().heap().epoch();
        let batches = Batches::within(TIME_LIMIT);
        let mut dumper = ThreadDumper {
            vm: self,
            batches,
            finder: Rc::new(ThreadFinder::new(batches)),
            stacks: SharedStacks::new(),
            weights: HashMap::default(),
            dump: ThreadDump::default(),
            epochs: HashMap::default(),
            task_waiters: HashSet::default(),
            awaits_process: false,
            has_seen_move: false,
        };
        let selected = dumper.select(limits)?;
        dumper.read_all(selected)?;
        if !dumper.task_waiters.is_empty() {
            dumper.add_executors()?;
        }
        // Shenandoah's cycles leave the epoch as it is.
        let shows_moves = self.layout.heap.collector != collector::SHENANDOAH;
        if shows_moves
            && epoch != MOVING
            && self.view().heap().epoch() == epoch
            && !dumper.has_seen_move
        {
            dumper.dump.heap_epoch = Some(epoch);
        } else {
            dumper.update_addresses()?;
        }
        if dumper.awaits_process {
            dumper.dump.blocked_children = process.blocked_children();
        }
        self.is_alive().then_some(dumper.dump)
    }
}

impl WantedThread {
    fn new(id: u64, address: Option<ThreadAddress>) -> Self {
        Self {
            id,
            address,
            attempts: 0,
        }
    }
}

impl ThreadDumper<'_> {
    fn select(&mut self, limits: DumpLimits) -> Option<VecDeque<WantedThread>> {
        let vm = self.vm;
        let on_java_threads =
            self.batches
                .filter_map(vm, &vm.java_threads(), |batch, &java_thread| {
                    ThreadOutline::on_java_thread(batch, java_thread)
                })?;
        let blocked = self.batches.once(vm, |objects| {
            let (mirror, offset) = objects.static_field(jdk::BLOCKED)?;
            objects.memory.int(mirror, offset)
        })?;
        let sample = self
            .finder
            .sample(vm, limits.visited_threads, |batch, thread| {
                ThreadOutline::of_virtual(batch, thread, blocked)
            })?;
        let mounted = on_java_threads
            .iter()
            .filter(|(_, outline)| outline.is_mounted);
        let mounted: HashSet<u64> = mounted.map(|(id, _)| *id).collect();
        self.dump.virtual_threads = sample.virtual_threads.max(mounted.len() as u64);
        let mut threads = sample.threads;
        threads.retain(|(id, _)| !mounted.contains(id));
        threads.extend(on_java_threads);

        let mut selected = VecDeque::new();
        for ((id, outline), weight) in
            selection::select(&threads, sample.one_in, limits.stacks_per_group)
        {
            if self.weights.insert(*id, weight).is_none() {
                selected.push_back(WantedThread::new(*id, Some(outline.address)));
            }
        }
        Some(selected)
    }

    /// Reads these threads, and all that they depend on.
    fn read_all(&mut self, mut pending: VecDeque<WantedThread>) -> Option<()> {
        let mut batches = self.batches;
        while !pending.is_empty() && self.dump.threads.len() < THREAD_LIMIT {
            let room = THREAD_LIMIT - self.dump.threads.len();
            let (outcomes, epoch) = batches.next(self.vm, |batch| {
                let wanted = Vec::from_iter(pending.iter().take(batch.size.min(room)).copied());
                (self.read_batch(batch, &wanted), batch.epoch)
            })?;
            let tried = Vec::from_iter(pending.drain(..outcomes.len()));
            let mut next = Vec::new();
            for (wanted, outcome) in tried.into_iter().zip(outcomes) {
                match outcome {
                    ReadingOutcome::Read(reading) => {
                        next.extend(self.add(wanted.id, *reading, epoch))
                    }
                    ReadingOutcome::Moved if wanted.attempts + 1 < ATTEMPTS => {
                        next.push(WantedThread {
                            attempts: wanted.attempts + 1,
                            ..wanted
                        });
                    }
                    _ => {}
                }
            }
            // These go first, while their addresses are good and the waits for them last.
            next.sort_unstable_by_key(|wanted| wanted.id);
            next.dedup_by_key(|wanted| wanted.id);
            next.retain(|wanted| !self.dump.threads.contains_key(&wanted.id));
            next.into_iter()
                .for_each(|wanted| pending.push_front(wanted));
        }
        Some(())
    }

    /// Returns the threads that it depends on.
    fn add(&mut self, id: u64, mut reading: DumpReading, epoch: u64) -> Vec<WantedThread> {
        if self.dump.threads.contains_key(&id) {
            return Vec::new();
        }
        if reading.thread.waiter.info.state != Some(ThreadState::Terminated) {
            reading.thread.weight = self.weights.get(&id).copied().unwrap_or(0);
        }
        if reading.awaits_task {
            self.task_waiters.insert(id);
        }
        self.awaits_process |= reading.awaits_process;
        self.epochs.insert(id, epoch);
        self.dump.threads.insert(id, reading.thread);
        reading.others
    }

    /// Gives an outcome for each of the first few threads, and for all if their stacks are small.
    /// An unmounted thread that runs meanwhile is read from live memory, like a mounted one.
    fn read_batch(&mut self, batch: HeapBatch<'_>, wanted: &[WantedThread]) -> Vec<ReadingOutcome> {
        let vm = self.vm;
        let mut copies = Vec::new();
        let mut bytes = 0;
        for wanted in wanted {
            let thread = self.locate(batch, wanted);
            let copy = thread.and_then(|thread| batch.objects.copy_unmounted(thread));
            bytes += copy.as_ref().map_or(0, |copy| copy.chunks.size());
            copies.push((wanted, thread, copy));
            if bytes > COPY_BYTES {
                break;
            }
        }

        let memory = vm.memory.cached();
        let mut inspector = ThreadInspector::with_finder(vm.objects(&memory), &self.finder);
        let mut readings = Vec::from_iter(copies.iter().map(|(_, thread, copy)| {
            self.read(
                &mut inspector,
                (*thread)?,
                Some(copy.as_ref()?),
                batch.epoch,
            )
        }));

        let memory = vm.memory.cached();
        let (used, later) = (inspector.objects, vm.objects(&memory));
        let unconfirmed = Vec::from_iter(copies.iter().map(|(_, thread, copy)| {
            thread.filter(|&thread| {
                !copy
                    .as_ref()
                    .is_some_and(|copy| copy.is_confirmed(thread, used, later))
            })
        }));
        for (thread, reading) in unconfirmed.into_iter().zip(&mut readings) {
            if let Some(thread) = thread {
                // An inspector remembers monitors' owners, which must be no older than the wait.
                let mut inspector = ThreadInspector::with_finder(later, &self.finder);
                *reading = self.read(&mut inspector, thread, None, batch.epoch);
            }
        }

        let memory = vm.memory.cached();
        let last = HeapBatch {
            objects: vm.objects(&memory),
            ..batch
        };
        let outcomes = copies
            .iter()
            .zip(readings)
            .map(|((wanted, thread, _), reading)| {
                // A concurrent collector leaves the old copy of an object as it was, for a while.
                let now = if vm.moves_only_in_pauses() {
                    *thread
                } else {
                    self.locate(last, wanted)
                };
                match (*thread, now, reading) {
                    (Some(thread), Some(now), _) if !last.objects.heap().same(thread, now) => {
                        self.has_seen_move = true;
                        ReadingOutcome::Moved
                    }
                    (_, Some(_), Some(reading))
                        if reading.thread.waiter.info.thread.id == wanted.id =>
                    {
                        ReadingOutcome::Read(Box::new(reading))
                    }
                    _ => ReadingOutcome::Lost,
                }
            });
        outcomes.collect()
    }

    fn locate(&mut self, batch: HeapBatch<'_>, wanted: &WantedThread) -> Option<u64> {
        let objects = batch.objects;
        let known = wanted
            .address
            .filter(|address| address.epoch == batch.epoch)
            .map(|address| address.object);
        let Some(known) = known else {
            return self.finder.find(objects, wanted.id);
        };
        if self.vm.moves_only_in_pauses() {
            return Some(known);
        }
        match self.finder.find_without_search(objects, wanted.id) {
            Some(thread) => {
                self.has_seen_move |= !objects.heap().same(thread, known);
                Some(thread)
            }
            // It is in no set. The address is good unless the collector has a record of moving it.
            None => objects
                .stack_objects(known)
                .into_iter()
                .find(|&thread| objects.thread_id(thread) == Some(wanted.id)),
        }
    }

    fn read(
        &mut self,
        inspector: &mut ThreadInspector<'_>,
        thread: u64,
        copy: Option<&UnmountedCopy>,
        epoch: u64,
    ) -> Option<DumpReading> {
        let (vm, objects) = (self.vm, inspector.objects);
        let (activity, walk) = match copy {
            Some(copy) => inspector.copied_activity(thread, copy),
            None => inspector.activity(thread),
        };
        let has_marks = activity.mounted && objects.view().is_virtual(thread);
        let (stack, bytecode_indexes) = self.stacks.get(objects, &walk, has_marks, || {
            objects.thread_stack(thread, &activity, &walk, &|| {
                vm.view().heap().epoch() == epoch
            })
        });
        let others = activity.owner.into_iter().chain(activity.first_waiter);
        let others = others.filter_map(|object| {
            Some(WantedThread::new(
                objects.thread_id(object)?,
                Some(ThreadAddress { object, epoch }),
            ))
        });
        let awaits_free_lock = activity.awaits_free_lock;
        let unvisited_frames = activity.unvisited_frames;
        Some(DumpReading {
            others: others.collect(),
            awaits_task: activity.owner.is_none() && is_parked_on_future(objects, thread),
            awaits_process: walk.is_in(jdk::PROCESS_WAIT, 16),
            thread: DumpedThread {
                waiter: objects.waiter(thread, activity, &walk, stack)?,
                weight: 0,
                bytecode_indexes,
                unvisited_frames,
                awaits_free_lock,
                executor: None,
            },
        })
    }

    fn add_executors(&mut self) -> Option<()> {
        let mut workers = VecDeque::new();
        for (executor, mut waiters) in executors::with_waiters(self.vm, &mut self.batches)? {
            waiters.retain(|id| self.task_waiters.contains(id));
            for id in &waiters {
                self.dump.threads.get_mut(id)?.executor = Some(self.dump.executors.len());
            }
            if !waiters.is_empty() {
                let unread = executor
                    .workers
                    .iter()
                    .filter(|id| !self.dump.threads.contains_key(id));
                workers.extend(unread.map(|&id| WantedThread::new(id, None)));
                self.dump.executors.push(executor);
            }
        }
        self.read_all(workers)
    }

    /// Threads that wait for one object have different addresses for it if it moved between their
    /// batches. This reads two of each such group again, all in one batch. If both still wait at
    /// the same place, and for one object, the whole group gets that object's address.
    fn update_addresses(&mut self) -> Option<()> {
        let mut groups = BTreeMap::<_, Vec<u64>>::new();
        for (&id, thread) in &self.dump.threads {
            if let Some(address) = thread.waiter.resource.as_ref().and_then(|it| it.address) {
                groups
                    .entry((self.epochs[&id], address))
                    .or_default()
                    .push(id);
            }
        }
        let mut groups = Vec::from_iter(groups.into_values().filter(|group| group.len() > 1));
        groups.sort_by_key(|group| Reverse(group.len()));
        let ends = groups
            .iter()
            .flat_map(|group| [group[0], group[group.len() - 1]]);
        let witnesses = Vec::from_iter(ends.map(|id| WantedThread::new(id, None)));
        if witnesses.is_empty() {
            return Some(());
        }
        let outcomes = { self.batches }.next(self.vm, |batch| {
            self.read_batch(batch, &witnesses[..witnesses.len().min(batch.size)])
        })?;
        for (group, pair) in groups.iter().zip(outcomes.chunks_exact(2)) {
            let address = self.new_address(&pair[0]);
            if address.is_some() && address == self.new_address(&pair[1]) {
                for id in group {
                    self.dump
                        .threads
                        .get_mut(id)?
                        .waiter
                        .resource
                        .as_mut()?
                        .address = address;
                }
            }
        }
        Some(())
    }

    fn new_address(&self, outcome: &ReadingOutcome) -> Option<u64> {
        let ReadingOutcome::Read(reading) = outcome else {
            return None;
        };
        let now = &reading.thread.waiter;
        let before = &self.dump.threads.get(&now.info.thread.id)?.waiter;
        let resource = now.resource.as_ref()?;
        let is_same_wait = now.info.stack.as_ref()?.id() == before.info.stack.as_ref()?.id()
            && resource.class == before.resource.as_ref()?.class;
        resource.address.filter(|_| is_same_wait)
    }
}

fn is_parked_on_future(objects: Objects<'_>, thread: u64) -> bool {
    let blocker = objects.object_at(thread, objects.vm.layout.java.thread_park_blocker);
    blocker.is_some_and(|blocker| objects.is_instance(blocker, jdk::FUTURE_BLOCKERS))
}
