use std::sync::Arc;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::json::{self, named};
use super::{Frame, Stack, Trace, stack_json};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct JavaThread {
    /// `Thread.threadId()`.
    pub id: u64,
    pub name: Option<String>,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
}

/// A thread that another waits for. State and stack are known only if the wait lasted until an inspection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadInfo {
    #[serde(flatten)]
    pub thread: JavaThread,
    pub state: Option<ThreadState>,
    /// Whether a virtual thread is on a carrier. `None` for a platform thread.
    pub mounted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    #[serde(flatten, serialize_with = "stack_json::with_completeness")]
    pub stack: Option<Stack>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum ThreadState {
        /// In Java or VM code.
        Running => "running",
        InNative => "in_native",
        /// A virtual thread that is ready to run and has no carrier.
        Queued => "queued",
        /// Waiting to enter a monitor.
        Blocked => "blocked",
        Waiting => "waiting",
        TimedWaiting => "timed_waiting",
        Terminated => "terminated",
    }
}

/// Something that a thread waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Resource {
    pub kind: ResourceKind,
    /// The object's class, or the class that is being initialised. For a queued synchronizer,
    /// the class that users know: `ReentrantLock`, not `ReentrantLock$NonfairSync`.
    pub class: Option<String>,
    /// Where the object was on the heap. A collector may move it, so only addresses from one inspection compare.
    #[serde(serialize_with = "json::address")]
    pub address: Option<u64>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum ResourceKind {
        /// Entry to a monitor.
        Monitor => "monitor",
        /// `notify` on a monitor.
        Notification => "notification",
        /// Another thread's `<clinit>`.
        ClassInit => "class_init",
        /// A queued synchronizer, such as a `ReentrantLock` or a `Semaphore`.
        Synchronizer => "synchronizer",
        /// Any other park blocker.
        Blocker => "blocker",
        /// A socket, which the JDK's poller watches.
        Socket => "socket",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

/// One step of a wait chain: `waiter` cannot go on before the next link's waiter does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Link {
    #[serde(rename = "thread")]
    pub waiter: ThreadInfo,
    #[serde(rename = "waits_for")]
    pub resource: Option<Resource>,
    /// `None` at the end of a chain.
    #[serde(rename = "depends_on")]
    pub dependency: Option<Dependency>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "thread_id", rename_all = "snake_case")]
pub enum Dependency {
    /// The thread with this id holds the resource.
    Owner(u64),
    /// The thread with this id is ahead in the resource's queue.
    FirstWaiter(u64),
    /// The JDK's socket poller, which is itself a virtual thread.
    #[serde(serialize_with = "Serializer::serialize_none")]
    Poller,
    /// Any carrier.
    #[serde(serialize_with = "Serializer::serialize_none")]
    Carrier,
}

impl Dependency {
    pub fn thread_id(self) -> Option<u64> {
        match self {
            Self::Owner(id) | Self::FirstWaiter(id) => Some(id),
            Self::Poller | Self::Carrier => None,
        }
    }
}

/// Threads that can never go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Deadlock {
    /// Unique within one run of the engine.
    pub id: u64,
    pub pid: u32,
    #[serde(serialize_with = "json::time")]
    pub detected_time: SystemTime,
    /// It has dissolved, as it can after an interrupt.
    pub ended: bool,
    pub kind: DeadlockKind,
    /// What happened, in sentences.
    pub summary: String,
    pub stuck_carriers: u32,
    /// The carriers that could work. Idle spare ones are left out, since the pool would not wake them.
    pub carriers: u32,
    /// Every thread that takes part, once.
    pub links: Vec<Link>,
}

impl Deadlock {
    /// Whether its threads would wait for each other however many carriers there were.
    pub fn is_cycle(&self) -> bool {
        let needs_carrier = |link: &Link| {
            matches!(
                link.dependency,
                Some(Dependency::Carrier | Dependency::Poller)
            )
        };
        match self.kind {
            DeadlockKind::Cycle => true,
            DeadlockKind::ClassInit => !self.links.iter().any(needs_carrier),
            _ => false,
        }
    }

    /// Whether one of its threads waits at this place, given as `Class.method`.
    pub fn has_thread_at(&self, place: Option<&str>) -> bool {
        let mut stacks = self.links.iter().flat_map(|link| &link.waiter.stack);
        stacks.any(|stack| stack.place().map(Frame::name).as_deref() == place)
    }

    /// Applies this report to the deadlock that stands in its JVM. There is at most one at a time.
    pub fn update(self: &Arc<Self>, standing: &mut Option<Arc<Self>>) {
        if self.ended {
            standing.take_if(|known| known.id == self.id);
        } else {
            *standing = Some(self.clone());
        }
    }
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum DeadlockKind {
        /// Each thread holds a lock that the next one wants.
        Cycle => "cycle",
        /// The chain runs through a wait for class initialisation.
        ClassInit => "class_init",
        /// The lock's owner cannot get a carrier.
        UnmountedOwner => "unmounted_owner",
        /// The lock's first waiter cannot get a carrier.
        UnmountedWaiter => "unmounted_waiter",
        /// The socket poller cannot get a carrier.
        StarvedPoller => "starved_poller",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}
