//! Sends records and copied memory to userspace.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use bytemuck::Pod;
use pinwatch_ebpf::abi::{JvmEntry, PieceKind, RecordHeader, flag, record};
use pinwatch_ebpf::copying::{
    self, CopyRate, CopySink, FrameBudget, HOST_WINDOW_BYTES, JVM_WINDOW_BYTES, PIECE_BYTES,
};
use pinwatch_ebpf::memory::ReadMemory;

use crate::maps::{CONTROLS, HOST_COPIES, JVMS, PIECE, PieceBuffer, RECORDS};
use crate::raw::{self, UserMemory, kernel};

const PATH_BYTES: usize = 4096;

#[inline(always)]
fn ring_is_below(eighths: u64) -> bool {
    RECORDS.query(BPF_RB_AVAIL_DATA.into()) < u64::from(kernel!(ring_bytes)) / 8 * eighths
}

/// Captures stop at three quarters, so that the rest of the ring is left for sleeps and wake-ups.
#[inline(always)]
fn ring_has_room() -> bool {
    ring_is_below(6)
}

/// Whether memory may be copied for a record of this kind. Samples leave half of each budget to holds.
#[inline(never)]
pub fn may_copy(jvm: &mut JvmEntry, kind: u32, now_ns: u64) -> bool {
    let shift = u32::from(kind == record::SAMPLE);
    ring_has_room()
        && jvm.copies.is_below(JVM_WINDOW_BYTES >> shift, now_ns)
        && raw::shared(&HOST_COPIES)
            .is_some_and(|host| host.is_below(HOST_WINDOW_BYTES >> shift, now_ns))
}

/// Sends a record, or counts its loss.
///
/// By itself the kernel wakes the reader only for a record that finds the ring empty
/// (`bpf_ringbuf_commit` in kernel/bpf/ringbuf.c). Pieces and polled records may be waiting in it.
#[inline(always)]
pub fn send<T: Pod>(pid: u32, record: &T) {
    send_with(pid, record, BPF_RB_FORCE_WAKEUP.into());
}

/// Like [`send`], for the kinds of record that can come thousands of times a second.
#[inline(always)]
pub fn send_batched<T: Pod>(pid: u32, record: &T) {
    send_with(pid, record, wakeup_flags(pid));
}

#[inline(always)]
fn send_with<T: Pod>(pid: u32, record: &T, flags: u64) {
    if RECORDS.output::<T>(record, flags).is_err()
        && let Some(jvm) = raw::entry(&JVMS, &pid)
    {
        raw::add(&mut jvm.lost, 1);
    }
}

/// A record of a JVM that is polled wakes the reader only if the ring is filling up.
#[inline(never)]
pub fn wakeup_flags(pid: u32) -> u64 {
    let is_polled = raw::entry(&CONTROLS, &pid).is_some_and(|control| control.is_polled != 0);
    if is_polled && ring_is_below(1) {
        BPF_RB_NO_WAKEUP.into()
    } else {
        BPF_RB_FORCE_WAKEUP.into()
    }
}

/// Copies memory for one record. All copies go through this.
pub struct RingBufferSink {
    buffer: &'static mut PieceBuffer,
    jvm_copies: &'static mut CopyRate,
    host_copies: &'static mut CopyRate,
}

impl RingBufferSink {
    /// `None` if the ring buffer is nearly full, or the JVM or the host is at its limit of copied
    /// bytes.
    #[inline(always)]
    pub fn new(header: &RecordHeader) -> Option<Self> {
        let jvm = raw::entry(&JVMS, &header.pid)?;
        may_copy(jvm, header.kind, header.time_ns).then_some(())?;
        let buffer = raw::scratch(&PIECE)?;
        buffer.piece.header = RecordHeader {
            kind: record::PIECE,
            ..*header
        };
        buffer.frame_budget = FrameBudget::FULL;
        Some(Self {
            buffer,
            jvm_copies: &mut jvm.copies,
            host_copies: raw::shared(&HOST_COPIES)?,
        })
    }

    /// [`flag::STACK_CUT`], or none.
    #[inline(always)]
    pub fn flags(&self) -> u32 {
        self.buffer.frame_budget.is_cut as u32 * flag::STACK_CUT
    }

    #[inline(always)]
    pub fn copy_path(&mut self, address: u64) {
        if let Some(length) = raw::read_user_string(address, &mut self.buffer.bytes[..PATH_BYTES]) {
            self.send(PieceKind::Plain, address, length);
        }
    }

    #[inline(always)]
    fn send(&mut self, kind: PieceKind, address: u64, length: u64) -> bool {
        self.buffer.piece.kind = kind as u64;
        self.buffer.piece.address = address;
        raw::add(&mut self.jvm_copies.bytes, length);
        raw::add(&mut self.host_copies.bytes, length);
        raw::send_piece(self.buffer, raw::volatile(&length))
    }
}

impl CopySink for RingBufferSink {
    /// Each chunk takes about ten reads.
    const PIECE_LIMIT: u32 = 16;
    const FRAME_BYTES: u64 = copying::FRAME_BYTES;

    #[inline(never)]
    fn reserve_frames(&mut self, length: u64) -> u64 {
        self.buffer.frame_budget.take(length)
    }

    #[inline(never)]
    fn copy(&mut self, kind: PieceKind, address: u64, length: u64) -> bool {
        // The verifier must see the bound on the very register that the helper gets.
        let length = raw::volatile(&length);
        length <= PIECE_BYTES
            && ring_has_room()
            && UserMemory.read(address, &mut self.buffer.bytes[..length as usize])
            && self.send(kind, address, length)
    }
}
