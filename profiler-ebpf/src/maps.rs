//! The maps. Userspace finds them by name.
//!
//! All are declared as preallocated. The probes add threads while they hold a run queue's lock, and
//! before Linux 6.1 any other kind of map raises a kernel warning, on which some hosts panic. Where
//! it is safe, userspace lets [`THREADS`] grow on demand.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray, RingBuf};
use pinwatch_ebpf::abi::{
    CallCounts, Control, FunctionKey, JvmEntry, MAX_FUNCTIONS, MAX_JVMS, MAX_THREADS, PID_BUCKETS,
    Piece, RING_BYTES, Sleep, ThreadEntry,
};
use pinwatch_ebpf::arch::pt_regs;
use pinwatch_ebpf::copying::{CopyRate, FrameBudget, PIECE_BYTES};

#[map]
pub static JVMS: HashMap<u32, JvmEntry> = HashMap::with_max_entries(MAX_JVMS, 0);

/// How many watched JVMs have a PID that is this index modulo [`PID_BUCKETS`].
#[map]
pub static WATCHED_PIDS: Array<u32> = Array::with_max_entries(PID_BUCKETS, 0);

#[map]
pub static CONTROLS: HashMap<u32, Control> = HashMap::with_max_entries(MAX_JVMS, 0);

#[map]
pub static THREADS: HashMap<u32, ThreadEntry> = HashMap::with_max_entries(MAX_THREADS, 0);

#[map]
pub static FUNCTIONS: HashMap<FunctionKey, CallCounts> =
    HashMap::with_max_entries(MAX_FUNCTIONS, 0);

#[map]
pub static HOST_COPIES: Array<CopyRate> = Array::with_max_entries(1, 0);

#[map]
pub static RECORDS: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

/// This and the next two are scratch space, since a program's stack has only 512 bytes. Only probes
/// that run with interrupts off use them.
#[map]
pub static SLEEP: PerCpuArray<Sleep> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static REGISTERS: PerCpuArray<[u64; pt_regs::WORDS]> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static PIECE: PerCpuArray<PieceBuffer> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
pub struct PieceBuffer {
    pub piece: Piece,
    pub bytes: [u8; PIECE_BYTES as usize],
    /// It is here and not on the stack, where the verifier would follow each value that it can have.
    pub frame_budget: FrameBudget,
}
