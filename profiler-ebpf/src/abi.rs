//! Map values and ring-buffer records. Thread and process ids are those of pinwatch's own PID
//! namespace, and times are `CLOCK_MONOTONIC`.

use bytemuck::{Pod, Zeroable};

pub use crate::arch::Registers;
use crate::budget::{CaptureBudget, RateLimiter};
use crate::carrier_clock::CarrierClock;
use crate::copying::CopyRate;
pub use crate::copying::PieceKind;
use crate::layout::Layout;
use crate::pin::WAIT_KINDS;

/// The ring buffer's size on a large host. Userspace makes it smaller where there are few CPUs.
pub const RING_BYTES: u32 = 8 << 20;
/// A carrier that wakes after being idle for this long is announced with [`record::CARRIER`].
pub const LONG_REST_NS: u64 = 900_000_000;
pub const MAX_JVMS: u32 = 1024;
/// The size of the table that counts watched JVMs by the low bits of their PIDs.
pub const PID_BUCKETS: u32 = 4096;
pub const MAX_THREADS: u32 = 32 * 1024;
pub const MAX_FUNCTIONS: u32 = 1024;

/// Offsets in the running kernel's structures, from its BTF, and pinwatch's place in it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Kernel {
    /// The inode of pinwatch's PID namespace, or zero for the initial one.
    pub pid_namespace: u32,
    /// The size of the ring buffer.
    pub ring_bytes: u32,
    pub task_state: u32,
    pub task_flags: u32,
    /// Zero in a kernel for one CPU, where no wake-up can overtake a sleep.
    pub task_on_cpu: u32,
    pub task_pending: u32,
    pub task_blocked: u32,
    pub task_signal: u32,
    pub signal_pending: u32,
    pub signal_live: u32,
    pub task_job_control: u32,
    pub task_stack: u32,
    /// `THREAD_SIZE`.
    pub task_stack_bytes: u32,
    /// The size of `struct pt_regs`.
    pub registers_bytes: u32,
    pub task_tid: u32,
    pub task_tgid: u32,
    pub task_leader: u32,
    pub task_pid: u32,
    pub task_files: u32,
    /// Zero in a kernel without I/O accounting, as is the next.
    pub task_reads: u32,
    pub task_writes: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub number_size: u32,
    pub number_id: u32,
    pub number_namespace: u32,
    pub namespace_inode: u32,
    pub files_table: u32,
    pub table_length: u32,
    pub table_files: u32,
    pub file_inode: u32,
    pub file_private: u32,
    pub inode_mode: u32,
    pub inode_number: u32,
    pub socket_sock: u32,
    pub sock_family: u32,
    pub sock_port: u32,
    pub sock_address: u32,
    /// Zero in a kernel without IPv6.
    pub sock_address6: u32,
    /// In a `struct hrtimer`.
    pub timer_is_soft: u32,
    /// In a `struct hrtimer_sleeper`, which starts with its timer.
    pub sleeper_task: u32,
}

/// A watched JVM, by process id. Userspace writes it once.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JvmEntry {
    pub layout: Layout,
    /// Not zero once its last thread has exited. The PID may then be another process's.
    pub ended: u64,
    /// Records that found the ring buffer full, plus periods in which the thread map was full.
    pub lost: u64,
    /// When a thread last found the thread map full.
    pub map_full_ns: u64,
    pub budget: CaptureBudget,
    pub copies: CopyRate,
    /// When a hold was last counted without being captured. Handovers have a time of their own.
    pub declined_ns: u64,
    pub handovers: RateLimiter,
    /// Holds that were only counted, by [`crate::pin::Wait`].
    pub uncaptured: [HoldTotal; WAIT_KINDS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct HoldTotal {
    pub count: u64,
    pub held_ns: u64,
}

/// What userspace tells the probes about a JVM as it goes, by process id.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Control {
    pub compensation: Compensation,
    /// How far apart one carrier's stack samples are. Zero asks for none.
    pub sample_spacing_ns: u64,
    /// A hold that was not captured is reported all the same if it lasts this long.
    pub long_hold_ns: u64,
    /// Not zero while userspace reads this JVM's records on a timer, so that they need wake nobody.
    pub is_polled: u64,
}

/// The field of `CarrierThread` that has `value` while the JDK has asked for a spare carrier.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Compensation {
    /// Zero until the carriers' class has been loaded.
    pub class: u64,
    pub offset: u32,
    pub value: u32,
}

/// A thread of a watched JVM, by thread id.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadEntry {
    /// Zero until the thread has been found in HotSpot's list.
    pub java_thread: u64,
    pub stack_base: u64,
    pub pid: u32,
    /// Searches of HotSpot's list that have not found the thread.
    pub searches: u16,
    /// The length of that list at the first search. HotSpot appends new threads, so this one will
    /// appear near that index.
    pub list_length: u16,
    /// One of [`role`].
    pub role: u32,
    /// One of [`phase`].
    pub phase: u32,
    /// Used only for a carrier, as are the next two.
    pub clock: CarrierClock,
    pub ticked_ns: u64,
    pub sampled_ns: u64,
    /// Not zero if the latest wake-up was traced before the thread had left its CPU.
    pub woken_on_cpu: u64,
    /// Counts the thread's holds. The fields from here on are about the latest.
    pub sequence: u32,
    /// The latest sleep for which a record was written.
    pub reported: u32,
    pub wait: u32,
    /// Not zero if it belongs to the same operation as the sleep before.
    pub continues_operation: u32,
    pub operation: u64,
    pub sleep_ns: u64,
    /// When a sleep that is only counted becomes long enough to report.
    pub long_at_ns: u64,
    /// The address of the futex. Zero unless the sleep is on one, and was captured.
    pub futex: u64,
    /// When the timer of any of its waits last expired.
    pub timed_out_ns: u64,
    pub waking: Waking,
    pub call: Call,
    /// A hash of the Java frame that made `call`.
    pub caller: u64,
    /// The address and time of the latest page fault. Kept only while that probe is attached.
    pub fault_address: u64,
    pub faulted_ns: u64,
}

impl ThreadEntry {
    #[inline(always)]
    pub fn is_carrier(&self) -> bool {
        matches!(self.role, role::CARRIER | role::CUSTOM_CARRIER)
    }

    /// Whether this entry needs no correction by what userspace has read of the thread.
    pub fn agrees_with(&self, read: &Self) -> bool {
        (self.pid, self.java_thread) == (read.pid, read.java_thread)
            && (self.is_carrier() || !read.is_carrier())
    }

    /// The [`outcome`] of the latest sleep, in the order in which `futex_wait` decides its result
    /// (kernel/futex/waitwake.c).
    #[inline(always)]
    pub fn futex_outcome(&self, is_signalled: bool) -> u64 {
        /// A timer can expire on another CPU just before its wait leaves this one.
        const TIMER_RACE_NS: u64 = 100_000;
        if self.waking.waker_tid != 0 {
            outcome::WOKEN
        } else if self.timed_out_ns > self.sleep_ns {
            outcome::TIMED_OUT
        } else if is_signalled {
            outcome::INTERRUPTED
        } else if self.waking.by_futex_call != 0
            && self.sleep_ns - self.timed_out_ns > TIMER_RACE_NS
        {
            outcome::WOKEN
        } else {
            outcome::UNKNOWN
        }
    }

    /// Whether it is or may be in a hold whose end the probes have not seen.
    #[inline(always)]
    pub fn is_in_sleep(&self) -> bool {
        matches!(self.phase, phase::HELD | phase::COUNTED | phase::UNSEEN)
    }
}

pub mod role {
    pub const UNKNOWN: u32 = 0;
    /// A worker of the JDK's own scheduler.
    pub const CARRIER: u32 = 1;
    pub const OTHER: u32 = 2;
    /// Any other thread on which a virtual thread has been seen.
    pub const CUSTOM_CARRIER: u32 = 3;
}

pub mod phase {
    /// Not asleep with a virtual thread mounted.
    pub const FREE: u32 = 0;
    pub const HELD: u32 = 1;
    /// Held, and past the budget for captures.
    pub const COUNTED: u32 = 2;
    /// Has not run since userspace added it, so it may be held.
    pub const UNSEEN: u32 = 3;
}

/// The latest entry to a native function that has a probe.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Call {
    pub function: u64,
    pub start_ns: u64,
    /// The function's [`CallCounts`] when this call first blocked, and zero before.
    pub calls: u64,
    pub blocked: u64,
}

/// The key of a native function that has a probe.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FunctionKey {
    pub address: u64,
    pub pid: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct CallCounts {
    /// Entries from any thread, which is what the probe costs.
    pub hits: u64,
    /// Entries from Java code on a virtual thread.
    pub calls: u64,
    pub blocked: u64,
}

/// Starts every record.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RecordHeader {
    /// One of [`record`].
    pub kind: u32,
    pub pid: u32,
    pub tid: u32,
    /// [`ThreadEntry::sequence`] of the sleep that this record is about.
    pub sequence: u32,
    pub time_ns: u64,
}

pub mod record {
    pub const PIECE: u32 = 1;
    pub const SLEEP: u32 = 2;
    pub const WAKE: u32 = 3;

    pub const EXIT: u32 = 5;
    /// A bare header: a process seems to be starting a JVM.
    pub const LAUNCH: u32 = 6;
    /// A bare header: a thread has turned out to be a carrier, or has woken after
    /// [`super::LONG_REST_NS`].
    pub const CARRIER: u32 = 7;
    /// A [`super::Sleep`] that only locates the stack of a carrier that is on a CPU.
    pub const SAMPLE: u32 = 8;
    /// A bare header: a process that is not watched has started what may be a carrier.
    pub const WORKER: u32 = 9;
    /// Like [`CARRIER`], for a [`super::role::CUSTOM_CARRIER`].
    pub const CUSTOM_CARRIER: u32 = 10;
}

/// Copied memory, which follows this and belongs to the thread's next record.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Piece {
    pub header: RecordHeader,
    pub address: u64,
    /// A [`PieceKind`].
    pub kind: u64,
}

/// A carrier went to sleep with a virtual thread mounted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sleep {
    pub header: RecordHeader,
    pub registers: Registers,
    /// A [`crate::pin::Wait`].
    pub wait: u32,
    /// Any of [`flag`].
    pub flags: u32,
    pub java_thread: u64,
    /// The result of [`crate::pin::operation`].
    pub operation: u64,
    pub anchor: Anchor,
    pub continuation_entry: u64,
    pub pin_count: u32,
    pub held_monitors: u32,
    /// [`crate::heap::Heap::epoch`] at this moment.
    pub epoch: u64,
    /// The monitor's object or the park blocker.
    pub object: u64,
    /// The class of `object`, or the class that is being initialised.
    pub object_class: u64,
    pub carrier_class: u64,
    pub carrier: ThreadIdentity,
    pub virtual_thread: ThreadIdentity,
    pub owner: ThreadIdentity,
    pub call: Call,
    pub descriptor: Descriptor,
    /// Reads and writes that the thread has completed.
    pub transfers: u64,
    /// How long the carrier has been ready to run without a CPU, stopped or frozen, in all.
    pub ready_ns: u64,
}

pub mod flag {
    /// The monitor is being entered through JNI.
    pub const JNI_MONITOR: u32 = 2;
    /// The JDK has made the carrier the current thread for a moment.
    pub const ACTING_AS_CARRIER: u32 = 4;
    /// `TASK_UNINTERRUPTIBLE`, as in a wait for a disk.
    pub const UNINTERRUPTIBLE: u32 = 8;
    /// A collector was moving objects, so nothing was taken from the heap.
    pub const HEAP_MOVING: u32 = 16;
    /// The JDK has asked for a spare carrier, or it has not. Neither is set if that is unknown.
    pub const COMPENSATED: u32 = 32;
    pub const UNCOMPENSATED: u32 = 64;
    /// Frames were left out of the copy, to keep the probe short.
    pub const STACK_CUT: u32 = 128;
}

/// `JavaFrameAnchor`: the last Java frame of a thread that has left Java code.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Anchor {
    pub sp: u64,
    pub pc: u64,
    pub fp: u64,
}

/// A `java.lang.Thread`. Its name is in a piece.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct ThreadIdentity {
    /// Zero when the thread is unknown.
    pub id: u64,
    /// Zero when the name is unknown.
    pub name: u64,
    /// In bytes, before any cut.
    pub name_length: u32,
    pub name_is_utf16: u16,
    pub is_virtual: u16,
}

/// What the system call's file descriptor was open on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Descriptor {
    /// Zero when the call has no descriptor.
    pub inode: u64,
    pub number: u32,
    /// Zero unless it is a socket.
    pub family: u16,
    /// In network byte order.
    pub peer_port: u16,
    pub peer_address: [u8; 16],
}

/// A held carrier is on a CPU again.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Wake {
    pub header: RecordHeader,
    pub waking: Waking,
    /// The start of a long sleep that was not captured, and otherwise zero.
    pub uncaptured_since_ns: u64,
    pub wait: u32,
    /// A signal is pending, so the same operation may sleep again.
    pub signalled: u32,
    /// One of [`outcome`]. It means something only if the sleep was on a futex.
    pub outcome: u64,
}

/// What ended a wait on a futex.
pub mod outcome {
    pub const UNKNOWN: u64 = 0;
    pub const WOKEN: u64 = 1;
    pub const TIMED_OUT: u64 = 2;
    pub const INTERRUPTED: u64 = 3;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Exit {
    pub header: RecordHeader,
    pub clock: CarrierClock,
}

/// The moment at which a sleep ended and the wait for a CPU began.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Waking {
    /// Zero until the thread is woken.
    pub time_ns: u64,
    /// The thread that woke the futex, or zero.
    pub waker_tid: u32,
    /// Not zero if the wake-up came from any task that was in a futex call or exiting.
    pub by_futex_call: u32,
    pub waker: ThreadIdentity,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_futex_outcome_follows_from_the_waker_the_timer_and_signals() {
        let outcome = |waker_tid, by_futex_call, timed_out_ns, is_signalled| {
            let mut thread = ThreadEntry {
                sleep_ns: 1_000_000,
                timed_out_ns,
                ..ThreadEntry::zeroed()
            };
            thread.waking.waker_tid = waker_tid;
            thread.waking.by_futex_call = by_futex_call;
            thread.futex_outcome(is_signalled)
        };
        assert_eq!(outcome(7, 1, 2_000_000, true), outcome::WOKEN);
        assert_eq!(outcome(0, 1, 2_000_000, true), outcome::TIMED_OUT);
        assert_eq!(outcome(0, 1, 0, true), outcome::INTERRUPTED);
        assert_eq!(outcome(0, 1, 0, false), outcome::WOKEN);
        assert_eq!(outcome(0, 1, 999_000, false), outcome::UNKNOWN);
        assert_eq!(outcome(0, 0, 0, false), outcome::UNKNOWN);
    }
}
