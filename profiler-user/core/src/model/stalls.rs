//! What following all threads from dump to dump has shown.

use serde::Serialize;

use super::json::named;
use super::{Endpoint, Resource, Stack, ThreadInfo, ThreadState, stack_json};

/// The latest result of following a JVM's threads. Each window carries the one that stood at its end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stalls {
    /// The worst first.
    pub bottlenecks: Vec<Bottleneck>,
    /// The fastest first.
    pub growth: Vec<ThreadGrowth>,
    /// The threads that are in a cycle of untimed waits, or wait behind one.
    pub behind_cycles: u64,
    /// Some threads wait for one thing, and have not been followed for long enough to judge that.
    pub is_undecided: bool,
    /// The counts are estimates from a sample of the threads.
    pub is_sampled: bool,
}

/// Threads that pile up or wait long behind one thing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bottleneck {
    pub kind: BottleneckKind,
    /// What they wait for, in the words of its users, such as `a HikariCP connection`.
    pub name: String,
    /// `Class.method` of the innermost frame outside the JDK.
    pub frame: Option<String>,
    /// `Class.method` of the innermost frame that is neither the JDK's nor a library's.
    pub app_frame: Option<String>,
    pub waiting: u64,
    pub growth_per_second: f64,
    /// Threads that stop waiting, whether they get what they wait for or time out.
    pub passing_per_second: f64,
    /// How long a thread waits that arrives now. If none passes, an estimate of the mean age of the waits.
    pub wait_ns: u64,
    pub waits_for: Option<Resource>,
    /// For [`BottleneckKind::ChildProcess`], one of the processes.
    pub endpoint: Option<Endpoint>,
    /// Those that the threads wait behind, the most numerous first, and then those that hold up the first.
    pub holders: Vec<Holder>,
    /// The heap does not say who the holders are, so they were picked by their stacks.
    pub holders_inferred: bool,
    /// The commonest stack of the threads that wait.
    #[serde(flatten, serialize_with = "stack_json::with_completeness")]
    pub stack: Stack,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub enum BottleneckKind {
        /// A monitor, or a lock that has a holder.
        Lock => "lock",
        ClassInit => "class_init",
        /// A pool of connections or other objects, or a `Semaphore`.
        Pool => "pool",
        /// Room in a full queue.
        Queue => "queue",
        /// Tasks that wait in an executor's queue.
        Executor => "executor",
        /// One task or thread whose end they all wait for.
        Future => "future",
        /// Threads that wait for each other, where at least one wait has a time limit.
        Cycle => "cycle",
        /// A lock that nobody holds, and whose first waiter is not woken.
        FreeLock => "free_lock",
        /// Child processes that are blocked on a pipe that nobody reads.
        ChildProcess => "child_process",
        ShutdownHook => "shutdown_hook",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

/// A thread that others wait behind, and what it is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub info: ThreadInfo,
    /// How many holders have this stack.
    pub count: u64,
    /// The id of the holder that waits for this thread. `None` if the bottleneck's own threads do.
    pub blocks: Option<u64>,
    pub waits_for: Option<Resource>,
    pub endpoint: Option<Endpoint>,
}

/// A place at which threads arrive and stay.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ThreadGrowth {
    pub frame: Option<String>,
    pub threads: u64,
    pub growth_per_second: f64,
    #[serde(flatten, serialize_with = "stack_json::with_completeness")]
    pub stack: Stack,
}

/// The wall time of the virtual threads that had one stack and state, estimated from dumps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WallTotal {
    pub state: Option<ThreadState>,
    pub mounted: bool,
    pub stack: Stack,
    pub thread_ns: u64,
}

impl Bottleneck {
    /// The frame that it is named by.
    pub fn place(&self) -> Option<&str> {
        self.app_frame.as_deref().or(self.frame.as_deref())
    }
}

impl Stalls {
    pub fn has_news(&self) -> bool {
        !self.bottlenecks.is_empty()
            || !self.growth.is_empty()
            || self.behind_cycles != 0
            || self.is_undecided
    }

    /// Whether the two differ only in figures, stacks and holders, so that storing one will do for both.
    pub fn is_like(&self, other: &Self) -> bool {
        let covers = |one: &Self, other: &Self| {
            let has_bottlenecks = other.bottlenecks.iter().all(|wanted| {
                let mut own = one.bottlenecks.iter();
                own.any(|it| {
                    (it.kind, &it.name, &it.frame) == (wanted.kind, &wanted.name, &wanted.frame)
                })
            });
            let mut growth = other.growth.iter();
            has_bottlenecks
                && growth.all(|wanted| one.growth.iter().any(|it| it.frame == wanted.frame))
        };
        (self.behind_cycles == 0) == (other.behind_cycles == 0)
            && self.is_undecided == other.is_undecided
            && covers(self, other)
            && covers(other, self)
    }
}
