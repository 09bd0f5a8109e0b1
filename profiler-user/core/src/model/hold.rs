use std::time::SystemTime;

use super::{
    Carrier, Endpoint, FutexOutcome, JavaThread, MonitorPinning, NativeCall, PinningFrame,
    Resource, Stack, Syscall, VirtualThread,
};

/// One sleep of a carrier that has a virtual thread mounted. An episode is made of these.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// Numbers the carrier's holds. Zero is one that began before the attach.
    pub sequence: u32,
    pub time: SystemTime,
    pub monotonic_ns: u64,
    /// How long the carrier has waited for a CPU, or been stopped, since it was first seen.
    pub cpu_wait_ns: u64,
    pub carrier: Carrier,
    pub virtual_thread: Option<VirtualThread>,
    pub blocking: Blocking,
    pub compensated: Option<bool>,
    /// Set if the probes captured it as part of their random sample, to its kind of wait
    /// (`pinwatch_ebpf::pin::Wait`). It then also represents the holds of that kind that were only counted.
    pub sampled_kind: Option<u32>,
    pub operation: Operation,
    pub pin_reasons: PinReasons,
    pub stack: Stack,
    pub waits_for: Option<Resource>,
    pub owner: Option<JavaThread>,
    pub syscall: Option<Syscall>,
    pub native_call: Option<NativeCall>,
    pub endpoint: Option<Endpoint>,
}

/// What the thread sleeps in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocking {
    Park,
    MonitorEnter,
    ObjectWait,
    /// It waits for another thread to link or initialise a class.
    ClassInit,
    /// It waits for another thread to load a class.
    ClassLoad,
    /// A `native` method, which is the innermost frame.
    NativeMethod,
    /// A C function, through the FFM API.
    Downcall,
    PageFault,
    Other,
}

/// What keeps the thread from unmounting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinReasons {
    /// Innermost first, frames past the depth limit included.
    pub obstacles: Vec<PinningFrame>,
    /// False if frames that could hold a further obstacle were not seen.
    pub complete: bool,
    pub critical_section: bool,
    /// It holds a monitor, other than one that it waits for, on a JVM where that pins.
    pub monitor: bool,
    pub monitor_pinning: MonitorPinning,
}

/// The evidence on whether two holds belong to one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    /// Where on the carrier's stack the blocking call was made.
    pub frame_address: u64,
    /// A number that only this operation has, such as HotSpot's count of the thread's monitor waits.
    pub identity: Option<u64>,
    pub callers: Option<Fingerprint>,
    /// When the native function was entered, if it has a probe.
    pub call_start_ns: Option<u64>,
    /// Reads and writes that the carrier had completed, if the kernel counts them.
    pub transfers: Option<u64>,
    /// `TASK_UNINTERRUPTIBLE`, as for a disk. One system call can have several such sleeps.
    pub uninterruptible: bool,
}

/// Hashes of the calling frames' local variables. They stay the same during one call, and a loop
/// around the call usually changes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub all: u64,
    /// Leaves out references, which a collector may rewrite.
    pub without_references: u64,
    /// Equal in two holds only if no object moved between them.
    pub heap_epoch: Option<u64>,
}

/// The end of a hold's sleep.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wakeup {
    pub sequence: u32,
    pub monotonic_ns: u64,
    /// A signal ended the sleep, so the operation may well go on.
    pub signalled: bool,
    /// It means something only if the sleep was on a futex.
    pub futex_outcome: Option<FutexOutcome>,
    pub waker_tid: Option<u32>,
    pub waker: Option<JavaThread>,
}
