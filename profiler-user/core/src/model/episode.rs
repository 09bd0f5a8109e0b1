use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::json::{self, named, object};
use super::{Endpoint, JavaThread, Link, Resource, Stack, ThreadInfo, Trace, stack_json};

/// One blocking operation during which a mounted virtual thread held its carrier.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(remote = "Self")]
pub struct Episode {
    /// Unique within one run of the engine. An episode that is sent again keeps it.
    pub id: u64,
    pub pid: u32,
    /// `None` while the episode is open.
    #[serde(flatten, serialize_with = "with_state")]
    pub ending: Option<Ending>,
    pub cause: Cause,
    /// Further reasons why the virtual thread could not unmount.
    pub other_causes: Vec<Cause>,
    #[serde(serialize_with = "json::time")]
    pub start_time: SystemTime,
    /// On the host's clock, as is every monotonic time in the model.
    pub start_monotonic_ns: u64,
    /// How far the JVM's clock is ahead of the host's, in a time namespace. See [`Self::on_jvm_clock`].
    #[serde(skip)]
    pub clock_offset_ns: i64,
    /// From the first sleep to the last wake-up, or to now, less the time in between for which the
    /// carrier waited for a CPU or was stopped or frozen.
    pub duration_ns: u64,
    /// The carrier was already held when pinwatch attached. The start is then the time of the
    /// attach, and the duration a lower bound.
    pub began_before_attach: bool,
    /// Whether this very pin would go away on JDK 24 or later.
    pub fixed_by_jdk24: Option<bool>,
    /// Whether the JDK asked the scheduler for a spare carrier.
    pub compensated: Option<bool>,
    pub carrier: Carrier,
    pub virtual_thread: Option<VirtualThread>,
    pub waits_for: Option<Resource>,
    /// Who holds `waits_for`, or initialises the class.
    pub owner: Option<ThreadInfo>,
    /// Who is at the head of the queue of `waits_for`.
    pub first_waiter: Option<ThreadInfo>,
    /// Who waits for whom, starting at this virtual thread. Empty if the hold was over before an inspection.
    pub wait_chain: Vec<Link>,
    /// The system call of the longest sleep. A page fault has none.
    pub syscall: Option<Syscall>,
    pub native_call: Option<NativeCall>,
    /// The socket, pipe or file that it waited for, also in the JDK's poller or in a page fault.
    pub endpoint: Option<Endpoint>,
    /// Known only if the hold lasted until an inspection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    #[serde(flatten, serialize_with = "stack_json::with_gap")]
    pub stack: Stack,
}

impl Episode {
    /// With its monotonic times as the JVM's `System.nanoTime()` has them. JSON and protobuf use this.
    pub fn on_jvm_clock(&self) -> Cow<'_, Self> {
        match self.clock_offset_ns {
            0 => Cow::Borrowed(self),
            offset_ns => Cow::Owned(self.clone().shifted(offset_ns)),
        }
    }

    /// The inverse of [`Self::on_jvm_clock`].
    pub fn on_host_clock(self) -> Self {
        let offset_ns = self.clock_offset_ns.wrapping_neg();
        self.shifted(offset_ns)
    }

    fn shifted(mut self, offset_ns: i64) -> Self {
        self.start_monotonic_ns = self.start_monotonic_ns.wrapping_add_signed(offset_ns);
        if let Some(call) = &mut self.native_call
            && let Some(start_ns) = &mut call.start_monotonic_ns
        {
            *start_ns = start_ns.wrapping_add_signed(offset_ns);
        }
        self
    }
}

impl Serialize for Episode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // `remote = "Self"` makes the derived code this inherent function.
        Self::serialize(&self.on_jvm_clock(), serializer)
    }
}

fn with_state<S: Serializer>(ending: &Option<Ending>, serializer: S) -> Result<S::Ok, S::Error> {
    object!(serializer; state = ending.map_or("open", |_| "closed"), ending)
}

named! {
    /// Why an episode closed.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Ending {
        /// The operation returned.
        Finished => "finished",
        /// The carrier or its JVM ended.
        Exited => "exited",
        /// The wake-up was lost, so the duration is a lower bound.
        Lost => "lost",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

named! {
    /// Why a virtual thread held its carrier. `docs/episodes.md` defines each.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub enum Cause {
        MonitorHeld => "monitor_held",
        MonitorEnter => "monitor_enter",
        ObjectWait => "object_wait",
        NativeCall => "native_call",
        NativeFrame => "native_frame",
        ClassInit => "class_init",
        ClassLoad => "class_load",
        CriticalSection => "critical_section",
        FileIo => "file_io",
        JdkBlocking => "jdk_blocking",
        PageFault => "page_fault",
        Unknown => "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Carrier {
    /// The OS thread, in pinwatch's own PID namespace.
    pub tid: u32,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct VirtualThread {
    /// `Thread.threadId()`.
    pub id: u64,
    /// Empty for an unnamed thread, `None` when it could not be read.
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Syscall {
    pub number: u32,
    pub name: Option<String>,
    pub futex: Option<Futex>,
    /// The file or pipe that the call was on.
    pub path: Option<String>,
    /// The other end of the socket that the call was on, as `address:port`.
    pub peer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Futex {
    #[serde(serialize_with = "json::address")]
    pub address: u64,
    pub outcome: Option<FutexOutcome>,
    pub waker_tid: Option<u32>,
    /// The Java thread that ran on `waker_tid` at that moment.
    pub waker: Option<JavaThread>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum FutexOutcome {
        Woken => "woken",
        TimedOut => "timed_out",
        Interrupted => "interrupted",
    }
}

/// The native function in which the carrier blocked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NativeCall {
    /// The library's path as the JVM sees it.
    pub library: String,
    pub function: Option<String>,
    /// The function's offset in the library's file, which identifies one without a symbol.
    pub offset: u64,
    /// When the function was entered. Known once it has an entry probe, as are the counts.
    pub start_monotonic_ns: Option<u64>,
    /// Calls by virtual threads since the probe was set.
    pub calls: Option<u64>,
    /// How many of `calls` blocked.
    pub blocked_calls: Option<u64>,
    /// The C frames from the system call out to this function, as far as they could be unwound.
    pub frames: Vec<NativeFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NativeFrame {
    /// The library's file name.
    pub library: Arc<str>,
    pub function: Option<Arc<str>>,
    /// Of the function's start, in the library's file.
    pub offset: u64,
}
