//! One reading of all threads, taken while the JVM runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Waiter;

/// Threads are read one after another, so two of them need not have been as they are here at one moment.
#[derive(Clone, Debug, Default)]
pub struct ThreadDump {
    /// By id. Every thread that one of these depends on is here too, unless a limit was reached.
    pub threads: BTreeMap<u64, DumpedThread>,
    /// How many virtual threads the JVM has, read or not.
    pub virtual_threads: u64,
    /// Equal in two dumps only if no object moved from the start of one to the end of the other.
    pub heap_epoch: Option<u64>,
    /// The executors in whose queues a thread's task was found.
    pub executors: Vec<Executor>,
    /// Read only if a thread is in `Process.waitFor`.
    pub blocked_children: Vec<BlockedChild>,
}

#[derive(Clone, Debug)]
pub struct DumpedThread {
    pub waiter: Waiter,
    /// How many threads it stands for: a power of two, for which [`is_in_sample`] holds. Zero if it
    /// was read only because another thread depends on it, or so that its lock has a waiter in the dump.
    pub weight: u32,
    /// For each frame of its stack, where in the method it is. Threads with one stack share this.
    pub bytecode_indexes: Arc<[u16]>,
    /// A hash of an unmounted thread's newest frames, if no collector has visited them. Unlike
    /// [`Waiter::progress`], it gets a new value only when the thread runs.
    pub unvisited_frames: Option<u64>,
    /// It is parked first in the queue of a `ReentrantLock` or a read-write lock that nobody holds.
    pub awaits_free_lock: bool,
    /// The index in [`ThreadDump::executors`] of the queue that has the task whose result it waits for.
    pub executor: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executor {
    pub class: String,
    /// The ids of its threads.
    pub workers: Vec<u64>,
}

/// A child process that sleeps in a write to a full pipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockedChild {
    pub pid: u32,
    pub name: String,
    /// How often it has left a CPU. It stays the same only if the process has not run.
    pub context_switches: u64,
}

/// Whether a thread is in the sample of one in `one_in`. A smaller sample is part of every larger
/// one, so the same threads can be followed from dump to dump.
pub fn is_in_sample(id: u64, one_in: u32) -> bool {
    // `VirtualThread.hashCode` is its id, and this is `ConcurrentHashMap.spread`.
    is_bin_in_sample(id as u32 ^ (id as u32 >> 16), one_in)
}

/// The same for all threads in one bin of a `ConcurrentHashMap` that has at least 65,536 bins.
pub fn is_bin_in_sample(bin: u32, one_in: u32) -> bool {
    /// 2^16 over the golden ratio. Its multiples follow no period that thread ids have.
    const STEP: u16 = 40_503;
    u64::from((bin as u16).wrapping_mul(STEP)) * u64::from(one_in) < 1 << 16
}

/// How much of a JVM one dump reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DumpLimits {
    /// Of more virtual threads than this, only a sample is visited at all.
    pub visited_threads: u32,
    /// Threads are grouped by what can be told without a stack: their state and what they are parked on.
    /// Of a larger group than this, only a sample's stacks are read.
    pub stacks_per_group: u32,
}
