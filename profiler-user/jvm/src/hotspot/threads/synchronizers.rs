//! What threads wait for: monitors, classes, and the blockers of parks.

use std::iter::successors;

use foldhash::HashMap;
use pinwatch_ebpf::copying::PieceKind;
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::offsets::object_waiter;

use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::StackWalk;
use crate::hotspot::stacks::resources::poller_entry;
use crate::process::MemorySnapshot;

const QUEUE_LIMIT: usize = 64 * 1024;
const KEPT_NODE_LIMIT: usize = 4096;
/// The frames from a park down to `Thread.join` take about 150 words when they are interpreted.
const JOIN_WORDS: usize = 320;

/// The threads that a parked thread is behind.
#[derive(Default)]
pub struct SynchronizerQueue {
    pub synchronizer: u64,
    pub owner: Option<u64>,
    /// `None` if the thread is itself the first.
    pub first_waiter: Option<u64>,
    /// The thread is the first, and the synchronizer is a lock that nobody holds.
    pub awaits_free_lock: bool,
}

/// For each synchronizer, the node of each thread near the head of its queue.
pub type QueueNodes = HashMap<u64, HashMap<u64, u64>>;

impl Objects<'_> {
    /// Where `thread` stands in the synchronizer that is its park blocker. A thread that a
    /// condition has signalled still has the condition as its blocker, but stands in the lock.
    ///
    /// With `known`, one walk of a queue serves all its threads.
    pub fn queue(
        self,
        blocker: u64,
        thread: u64,
        mut known: Option<&mut QueueNodes>,
    ) -> Option<SynchronizerQueue> {
        let java = &self.vm.layout.java;
        let is_synchronizer = |object: u64| {
            self.heap()
                .class(object)
                .is_some_and(|class| self.view().extends(class, java.ownable_synchronizer_class))
        };
        let direct = is_synchronizer(blocker);
        let synchronizer = if direct {
            blocker
        } else {
            self.object(blocker, jdk::CONDITION_LOCK)
                .filter(|&outer| is_synchronizer(outer))?
        };
        let heap = self.heap();
        let mut own_node = || {
            let memory = self.memory.cached();
            let waiters = self.vm.objects(&memory).waiters(synchronizer);
            let mut nodes = waiters.map(|(node, waiter)| (heap.canonical(waiter), node));
            let thread = heap.canonical(thread);
            match &mut known {
                Some(known) => {
                    let nodes = known
                        .entry(synchronizer)
                        .or_insert_with(|| nodes.take(KEPT_NODE_LIMIT).collect());
                    nodes.get(&thread).copied()
                }
                None => nodes.find_map(|(waiter, node)| (waiter == thread).then_some(node)),
            }
        };
        if !direct {
            // Most conditions' locks have no queue.
            self.waiters(synchronizer).next()?;
            own_node()?;
        }
        // A read lock has no owner, but remembers the first of its readers while that reads. Only a
        // writer waits for readers. A reader waits for the writer that is queued ahead of it.
        let owner = self
            .object_at(synchronizer, java.synchronizer_owner)
            .or_else(|| {
                let reader = self.object(synchronizer, jdk::FIRST_READER)?;
                let class = self.class_name(own_node()?)?;
                let mut suffixes = jdk::EXCLUSIVE_NODE_SUFFIXES.into_iter();
                suffixes
                    .any(|suffix| class.ends_with(suffix))
                    .then_some(reader)
            });
        let first = self.waiters(synchronizer).next().map(|(_, waiter)| waiter);
        let is_first = first.is_some_and(|first| heap.same(first, thread));
        Some(SynchronizerQueue {
            synchronizer,
            owner,
            first_waiter: first.filter(|_| !is_first),
            awaits_free_lock: is_first && owner.is_none() && self.is_free_lock(synchronizer),
        })
    }

    fn is_free_lock(self, synchronizer: u64) -> bool {
        if !self.is_instance(synchronizer, jdk::LOCKS) {
            false
        } else if self.is_instance(synchronizer, &[jdk::LONG_AQS]) {
            self.long(synchronizer, jdk::AQS_STATE) == Some(0)
        } else {
            self.int(synchronizer, jdk::AQS_STATE) == Some(0)
        }
    }

    /// The virtual thread whose `termination` latch has this synchronizer. The latch does not lead
    /// back to it, but the frames of a thread that joins it do. So this tries each of their words.
    pub fn joined_thread(self, synchronizer: u64, stack: &MemorySnapshot) -> Option<u64> {
        let heap = self.heap();
        let words = || {
            let regions = stack.regions().iter();
            regions
                .flat_map(|region| region.words().map(|word| (region.kind, word)))
                .take(JOIN_WORDS)
        };
        let whole = words().map(|(kind, word)| match kind {
            PieceKind::CompressedChunk => heap.widen(word as u32),
            _ => self.uncoloured(word).unwrap_or(word),
        });
        // Compiled code can keep a narrow reference in either half of a word.
        let halves = words()
            .filter(|_| heap.layout.reference_size == 4)
            .flat_map(|(_, word)| [word as u32, (word >> 32) as u32].map(|half| heap.widen(half)));
        whole
            .chain(halves)
            .filter(|address| self.vm.heap_addresses.contains(address))
            .flat_map(|address| self.stack_objects(address))
            .filter(|&object| self.view().is_virtual(object))
            .find(|&thread| {
                let its_own = self.path(thread, &[jdk::TERMINATION, jdk::LATCH_SYNC]);
                its_own.is_some_and(|its_own| heap.same(its_own, synchronizer))
            })
    }

    /// Each node with its thread. The head of the queue is a placeholder, and a cancelled node has no thread.
    fn waiters(self, synchronizer: u64) -> impl Iterator<Item = (u64, u64)> {
        let nodes = successors(
            self.path(synchronizer, &[jdk::AQS_HEAD, jdk::AQS_NODE_NEXT]),
            move |&node| self.object(node, jdk::AQS_NODE_NEXT),
        );
        nodes
            .take(QUEUE_LIMIT)
            .filter_map(move |node| Some((node, self.object(node, jdk::AQS_NODE_WAITER)?)))
    }

    /// Whether a thread that waits for a socket needs a virtual thread to wake it. From JDK 22 the
    /// pollers are by default virtual, under a master that is not. `Selector.select` goes to that
    /// master (`Poller.pollSelector`).
    pub fn waits_for_virtual_poller(self, walk: &StackWalk) -> bool {
        let are_virtual = || {
            let pollers = self.static_object(jdk::POLLERS)?;
            Some(match &*self.class_name(pollers)? {
                jdk::POLLER_SET => self.object(pollers, jdk::MASTER_POLLER).is_some(),
                class => class == jdk::VIRTUAL_POLLER_GROUP,
            })
        };
        poller_entry(walk) == Some(jdk::POLL) && are_virtual() == Some(true)
    }

    /// The monitor that an unmounted virtual thread waits for, from JDK 24. Its `ObjectWaiter`
    /// is in no table, so it counts only if it leads back to the thread.
    pub fn awaited_monitor(self, thread: u64) -> Option<u64> {
        let waiter = self.long(thread, jdk::OBJECT_WAITER)?;
        self.heap()
            .same(self.heap().handle(waiter, object_waiter::VTHREAD)?, thread)
            .then(|| self.memory.word(waiter, object_waiter::MONITOR))?
    }
}
