//! Safe wrappers for the BPF helpers, and all of the probes' unsafe code.

#![allow(unsafe_code)]

use core::intrinsics::{AtomicOrdering, atomic_xadd};
use core::ptr;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray};
use aya_ebpf::programs::{BtfTracePointContext, ProbeContext};
use bytemuck::Pod;
use pinwatch_ebpf::abi::{Kernel, Piece};
use pinwatch_ebpf::arch::{REORDERS_LOADS, pt_regs};
use pinwatch_ebpf::copying::PIECE_BYTES;
use pinwatch_ebpf::layout::Layout;
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::threads::JvmView;

use crate::maps::{PieceBuffer, RECORDS};

/// Userspace sets this before loading, and the verifier then treats its fields as constants.
#[unsafe(no_mangle)]
pub static KERNEL: Kernel = bytemuck::zeroed();

/// Reads a field of [`KERNEL`]. A plain read would be folded to the zero above.
macro_rules! kernel {
    ($field:ident) => {
        $crate::raw::volatile(&$crate::raw::KERNEL.$field)
    };
}
pub(crate) use kernel;

#[inline(always)]
pub fn volatile<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid and aligned.
    unsafe { ptr::read_volatile(value) }
}

/// The memory of the process that is on this CPU.
pub struct UserMemory;

impl ReadMemory for UserMemory {
    /// Each takes up to three reads, under the run queue's lock.
    const THREAD_LIMIT: u32 = 64;

    #[inline(always)]
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let (start, length) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the helper writes only `buffer`, and fails instead of faulting.
        unsafe { helpers::bpf_probe_read_user(start.cast(), length as u32, address as _) == 0 }
    }

    /// BPF has no barrier that the supported kernels all accept. Reading the clock has an `smp_rmb`
    /// (`raw_read_seqcount_latch_retry` in include/linux/seqlock.h, from `ktime_get_mono_fast_ns`).
    #[inline(always)]
    fn order_reads(&self) {
        if REORDERS_LOADS {
            now_ns();
        }
    }
}

/// The JVM that is on this CPU.
#[inline(always)]
pub fn view(layout: &Layout) -> JvmView<'_, UserMemory> {
    JvmView {
        memory: &UserMemory,
        layout,
    }
}

pub struct KernelMemory;

impl ReadMemory for KernelMemory {
    #[inline(always)]
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let (start, length) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the helper writes only `buffer`, and fails instead of faulting.
        unsafe { helpers::bpf_probe_read_kernel(start.cast(), length as u32, address as _) == 0 }
    }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helpers::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: the helper has no preconditions.
    unsafe { helpers::bpf_get_prandom_u32() }
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helpers::bpf_get_current_task() }
}

/// A task that is an argument of a tracepoint. The verifier knows its type, so its fields can be
/// loaded without the cost of a helper.
#[derive(Clone, Copy)]
pub struct TracedTask(*const u8);

impl TracedTask {
    #[inline(always)]
    pub fn of(context: &BtfTracePointContext, argument: usize) -> Self {
        Self(context.arg(argument))
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// `offset` must come from [`KERNEL`].
    #[inline(always)]
    pub fn field<T: Pod>(self, offset: u32) -> T {
        // SAFETY: the offset is a constant to the verifier, which checks it against the task's type.
        unsafe { ptr::read_volatile(self.0.wrapping_add(offset as usize).cast()) }
    }
}

/// The instruction pointer, the stack pointer and the link register at an entry probe.
#[inline(always)]
pub fn probe_position(context: &ProbeContext) -> (u64, u64, u64) {
    // SAFETY: the kernel passes a probe its `struct pt_regs`, and these words lie inside that.
    let register = |index: u32| unsafe { *context.regs.cast::<u64>().add(index as usize) };
    (
        register(pt_regs::IP),
        register(pt_regs::SP),
        pt_regs::LR.map_or(0, register),
    )
}

/// An entry that the probes update in place.
#[inline(always)]
pub fn entry<K, V: Pod>(map: &HashMap<K, V>, key: &K) -> Option<&'static mut V> {
    // SAFETY: the kernel keeps an entry's memory alive until the program returns. Another CPU may
    // write it meanwhile, but every bit pattern is a valid `V`, and no bound comes from one.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}

/// A value that all CPUs update in place.
#[inline(always)]
pub fn shared<T: Pod>(map: &Array<T>) -> Option<&'static mut T> {
    // SAFETY: as for `entry`, and this one lives as long as the map.
    map.get_ptr_mut(0).map(|value| unsafe { &mut *value })
}

/// This CPU's buffer. Callers drop it before they ask for it again.
#[inline(always)]
pub fn scratch<T>(map: &PerCpuArray<T>) -> Option<&'static mut T> {
    // SAFETY: the entry lives as long as the map, and only this CPU's running program uses it.
    map.get_ptr_mut(0).map(|value| unsafe { &mut *value })
}

#[inline(always)]
pub fn add(counter: &mut u64, amount: u64) {
    // SAFETY: a reference is valid and aligned.
    unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, amount) };
}

/// Zeroes a record word by word, as BPF has no `memset`.
#[inline(always)]
pub fn clear<T: Pod>(record: &mut T) {
    const { assert!(align_of::<T>() == 8) };
    for index in 0..size_of::<T>() / 8 {
        // SAFETY: the word lies inside `record`, which is aligned for it and valid as zeroes.
        unsafe { ptr::write_volatile(ptr::from_mut(record).cast::<u64>().add(index), 0) };
    }
}

/// Sends the first `length` bytes of a piece. The record that follows it wakes the reader.
#[inline(always)]
pub fn send_piece(buffer: &PieceBuffer, length: u64) -> bool {
    let size = size_of::<Piece>() as u64 + length.min(PIECE_BYTES);
    // SAFETY: `size` is at most that of the buffer, which the helper only reads.
    unsafe {
        helpers::bpf_ringbuf_output(
            ptr::from_ref(&RECORDS) as _,
            ptr::from_ref(buffer) as _,
            size,
            BPF_RB_NO_WAKEUP.into(),
        ) == 0
    }
}

/// Copies a C string into `buffer`, and returns its length with the terminator.
#[inline(always)]
pub fn read_user_string(address: u64, buffer: &mut [u8]) -> Option<u64> {
    let (start, length) = (buffer.as_mut_ptr(), buffer.len());
    // SAFETY: the helper writes only `buffer`, and fails instead of faulting.
    let copied =
        unsafe { helpers::bpf_probe_read_user_str(start.cast(), length as u32, address as _) };
    u64::try_from(copied).ok()
}
