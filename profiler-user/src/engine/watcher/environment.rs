//! All that a watcher knows of the world: the probes, the JVM, the time and its clients.
//! `engine::live` implements the two traits for a real JVM, and the tests simulate one.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use pinwatch_ebpf::abi::{Compensation, Control, JvmEntry, RecordHeader, Sleep, ThreadEntry};

use super::halts::HaltReading;
use crate::engine::clock::Clock;
use crate::engine::cpu_budget::{CpuBudget, Priority, UNATTENDED_FACTOR};
use crate::engine::focus::{Demand, FocusTable};
use crate::engine::inbox::Inbox;
use crate::engine::stall_monitor::StallMonitor;
use crate::hotspot::WaitQuery;
use crate::model::{
    CpuActivity, Endpoint, Event, HaltKind, Hold, SchedulerReading, Stack, Throttling, Trace, Waits,
};
use crate::process::MemorySnapshot;

/// One JVM's entries in the probes' maps. They are ahead of the records in the inbox. The defaults are
/// for a stand-in that has nothing in the kernel.
pub trait JvmProbes {
    fn counters(&self) -> Option<JvmEntry>;

    fn thread(&self, tid: u32) -> Option<ThreadEntry>;

    fn threads(&self) -> Vec<(u32, ThreadEntry)>;

    /// Adds a thread that the probes have not found, or corrects one. Returns false if the map is full.
    fn add_thread(&self, tid: u32, thread: &ThreadEntry) -> bool;

    /// Returns false if the map is full.
    fn configure(&self, _control: &Control) -> bool {
        true
    }

    /// Moves every record that the probes have written to the inbox.
    fn flush(&self) {}

    /// Starts to attach a uprobe to a native function. `None` if that function may have none.
    fn probe_entry(&self, _function: u64) -> Option<Box<dyn EntryProbe>> {
        None
    }

    /// Makes the probes note the address of each page fault, until the result is dropped.
    fn probe_page_faults(&self) -> Option<Box<dyn Any>> {
        None
    }
}

/// Detaches when it is dropped.
pub trait EntryProbe {
    fn state(&mut self) -> EntryProbeState;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryProbeState {
    Attaching,
    Attached { hits: u64 },
    Failed,
}

/// The JVM's memory and its `/proc` entries. A read that a collection spoils gives `None`.
/// `java_thread` is the address of a HotSpot `JavaThread`.
pub trait TargetJvm {
    fn is_alive(&self) -> bool;

    /// `None` for a sleep that is no pin.
    fn decode(&self, sleep: &Sleep, memory: &MemorySnapshot) -> Option<DecodedSleep>;

    fn decode_sample(
        &self,
        sample: &Sleep,
        memory: &MemorySnapshot,
    ) -> Option<(CpuActivity, Stack)>;

    /// Captures a carrier as it is now, as if the probes had sent `header` for it.
    fn inspect(
        &self,
        header: RecordHeader,
        what: Inspection<'_>,
        control: &Control,
    ) -> Option<DecodedSleep>;

    fn waits(&self, query: WaitQuery) -> Option<Waits>;

    /// The waits of every mounted virtual thread, and of these threads.
    fn waits_of(&self, ids: &[u64]) -> Option<Waits>;

    /// The running totals of the JVM's CPU quota.
    fn throttling(&self) -> Option<Throttling>;

    fn scheduler(&self) -> Option<SchedulerReading>;

    /// For a carrier that is still in this sleep: the file of its page fault, or the socket for which
    /// its virtual thread is parked in the JDK's poller.
    fn endpoint(&self, sleep: &Sleep) -> Option<Endpoint>;

    /// The OpenTelemetry span of a carrier's virtual thread.
    fn trace(&self, java_thread: u64) -> Option<Trace>;

    fn carrier_name(&self, java_thread: u64) -> Option<String>;

    fn compensation(&self, java_thread: u64) -> Option<Compensation>;

    /// Each thread is read only as the iterator reaches it, so that its state is fresh.
    fn threads(&self, halt: Option<HaltKind>) -> Box<dyn Iterator<Item = ThreadReading> + '_>;

    /// `asleep_in_vm` lists the carriers that sleep for the VM, by thread id and `JavaThread`.
    fn halt(&self, asleep_in_vm: &dyn Fn() -> Vec<(u32, u64)>) -> Option<HaltReading>;
}

pub enum Inspection<'a> {
    /// The carrier of this sleep, if Java still makes its call from the same frame.
    Again(&'a Sleep),
    /// A carrier of which there is no record, if it is asleep with a virtual thread mounted.
    Unreported {
        java_thread: u64,
        halt: Option<HaltKind>,
    },
}

pub struct DecodedSleep {
    pub sleep: Sleep,
    pub hold: Hold,
    /// The address of the native function that it sleeps in, unless that is the JDK's.
    pub native_function: Option<u64>,
}

pub struct ThreadReading {
    pub tid: u32,
    /// What the probes' map should hold for it.
    pub entry: ThreadEntry,
    /// It has Java frames and is off its CPU, so the probes have had a chance to find it.
    pub has_slept_in_java: bool,
}

pub struct Environment<'a> {
    pub pid: u32,
    pub probes: &'a dyn JvmProbes,
    pub jvm: &'a dyn TargetJvm,
    pub clock: &'a dyn Clock,
    pub inbox: &'a Inbox,
    pub focus: &'a FocusTable,
    pub stalls: &'a StallMonitor,
    /// Never blocks.
    pub publish: &'a dyn Fn(Event),
    /// The next id of an episode or a deadlock, among all JVMs.
    pub ids: Arc<AtomicU64>,
    pub budget: CpuBudget,
    pub host_cpus: u64,
    /// False for a JVM whose heap cannot be decoded.
    pub can_read_queue: bool,
    /// If not, `probes` is [`NoProbes`](crate::engine::live::NoProbes).
    pub has_probes: bool,
    /// How far the JVM's time namespace is ahead of the host's.
    pub clock_offset_ns: i64,
}

impl Environment<'_> {
    pub fn now_ns(&self) -> u64 {
        self.clock.now_ns()
    }

    /// Does `work` if the CPU budget allows, and returns its result and its CPU time.
    pub fn within_budget<T>(
        &self,
        priority: Priority,
        work: impl FnOnce() -> T,
    ) -> Option<(T, u64)> {
        let now_ns = self.now_ns();
        (now_ns >= self.budget.due_ns(priority)).then(|| {
            let began_ns = self.clock.thread_cpu_ns();
            let result = work();
            let cost_ns = self.clock.thread_cpu_ns() - began_ns;
            let is_wanted = matches!(priority, Priority::Urgent)
                || self.focus.demand(self.pid) != Demand::NoClient;
            let factor = if is_wanted { 1 } else { UNATTENDED_FACTOR };
            self.budget.charge(cost_ns * factor, now_ns);
            (result, cost_ns)
        })
    }
}
