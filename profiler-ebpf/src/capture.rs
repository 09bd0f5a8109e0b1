//! Captures what will be gone once a held carrier runs again: its stack, its threads, and what it
//! waits for.

use crate::abi::{Anchor, Compensation, Sleep, ThreadIdentity, flag};
use crate::arch::frame;
use crate::copying::{CopySink, PIECE_BYTES, PieceKind};
use crate::heap::MOVING;
use crate::memory::{ReadMemory, at};
use crate::pin::{self, Wait};
use crate::threads::{JvmView, ThreadKey};

/// Native frames beyond this are left out, which only leaves the function of a downcall unknown.
const NATIVE_STACK_BYTES: u64 = 32 * 1024;
/// The limit on native frames instead, when the whole stack does not fit in one capture.
const FEW_NATIVE_BYTES: u64 = 4096;
/// `FLAG_HAS_BITMAP` in share/oops/stackChunkOop.hpp: a collector has rewritten the chunk.
const CHUNK_HAS_BITMAP: u8 = 1 << 4;

impl<P: ReadMemory> JvmView<'_, P> {
    /// Reads into `sleep` what a sleeping carrier waits in, which is all that counting a hold takes.
    /// The caller has set `registers` and `java_thread`. [`Wait::Vm`] means that it is no pin.
    #[inline(always)]
    pub fn observe_wait(&self, sleep: &mut Sleep) -> Option<Wait> {
        let (memory, layout, java_thread) = (self.memory, &self.layout.thread, sleep.java_thread);
        let wait = pin::classify(memory, layout, java_thread, &sleep.registers)?;
        if wait == Wait::Vm {
            return Some(wait);
        }
        sleep.wait = wait as u32;
        if wait == Wait::Park && self.acts_as_carrier(java_thread) == Some(true) {
            sleep.wait = Wait::Handover as u32;
        }
        sleep.operation = pin::operation(memory, layout, java_thread, wait)?;
        Some(wait)
    }

    /// Adds where the thread left Java code, and what it holds. The caller has set
    /// `continuation_entry` too.
    #[inline(always)]
    pub fn observe_frame(&self, sleep: &mut Sleep) -> Option<()> {
        let (memory, layout, java_thread) = (self.memory, &self.layout.thread, sleep.java_thread);
        sleep.anchor = self.anchor(java_thread)?;
        if layout.is_minimal() {
            return Some(());
        }
        sleep.pin_count = memory.int(sleep.continuation_entry, layout.entry_pin_count)?;
        if layout.held_monitors != 0 {
            sleep.held_monitors = memory.int(java_thread, layout.held_monitors)?;
        }
        if sleep.wait == Wait::MonitorEnter as u32
            && memory.byte(java_thread, layout.pending_monitor_from_java)? == 0
        {
            sleep.flags |= flag::JNI_MONITOR;
        }
        Some(())
    }

    /// Whether the JDK has made the carrier the current thread for a moment.
    #[inline(always)]
    fn acts_as_carrier(&self, java_thread: u64) -> Option<bool> {
        let (heap, layout) = (self.heap(), &self.layout.thread);
        Some(heap.same(
            heap.handle(java_thread, layout.current_thread_object)?,
            heap.handle(java_thread, layout.thread_object)?,
        ))
    }

    #[inline(always)]
    pub fn anchor(&self, java_thread: u64) -> Option<Anchor> {
        let (memory, layout) = (self.memory, &self.layout.thread);
        Some(Anchor {
            sp: memory.word(java_thread, layout.anchor_sp)?,
            pc: memory.word(java_thread, layout.anchor_pc)?,
            fp: memory.word(java_thread, layout.anchor_fp)?,
        })
    }

    /// Copies the stack of a carrier that a timer has interrupted.
    #[inline(always)]
    pub fn sample<K: CopySink>(&self, sink: &mut K, sample: &mut Sleep) -> Option<()> {
        sample.anchor = self.anchor(sample.java_thread)?;
        sample.epoch = self.heap().epoch();
        copy_stack(sink, sample);
        self.copy_chunks(self.running_thread(sample.java_thread)?, sink);
        (sample.epoch != MOVING && sample.epoch == self.heap().epoch()).then_some(())
    }

    /// Adds what is on the heap: the virtual thread, the object that it waits for, that object's
    /// owner, and the frames in stack chunks.
    #[inline(always)]
    pub fn observe_heap<K: CopySink>(
        &self,
        sink: &mut K,
        compensation: &Compensation,
        sleep: &mut Sleep,
    ) {
        let heap = self.heap();
        sleep.epoch = heap.epoch();
        if sleep.epoch != MOVING {
            // Each part leaves unknown what it cannot read.
            let _ = self.observe_carrier(sink, compensation, sleep);
            if let Some(thread) = self.running_thread(sleep.java_thread) {
                self.identify(thread, sink, &mut sleep.virtual_thread);
                self.observe_resource(thread, sink, sleep);
                self.copy_chunks(thread, sink);
            }
        }
        if sleep.epoch == MOVING || sleep.epoch != heap.epoch() {
            sleep.flags &= flag::JNI_MONITOR | flag::UNINTERRUPTIBLE;
            sleep.flags |= flag::HEAP_MOVING;
            sleep.epoch = MOVING;
            sleep.carrier = ThreadIdentity::default();
            sleep.virtual_thread = ThreadIdentity::default();
            sleep.owner = ThreadIdentity::default();
            sleep.object = 0;
            sleep.object_class = 0;
            sleep.carrier_class = 0;
        }
    }

    #[inline(always)]
    fn observe_carrier<K: CopySink>(
        &self,
        sink: &mut K,
        compensation: &Compensation,
        sleep: &mut Sleep,
    ) -> Option<()> {
        let (heap, layout) = (self.heap(), &self.layout.thread);
        let carrier = heap.handle(sleep.java_thread, layout.thread_object)?;
        self.identify(carrier, sink, &mut sleep.carrier);
        sleep.carrier_class = heap.class(carrier)?;
        if sleep.carrier_class == compensation.class {
            let compensating =
                u32::from(self.memory.byte(carrier, compensation.offset)?) == compensation.value;
            sleep.flags |= if compensating {
                flag::COMPENSATED
            } else {
                flag::UNCOMPENSATED
            };
        }
        if self.acts_as_carrier(sleep.java_thread)? {
            sleep.flags |= flag::ACTING_AS_CARRIER;
        }
        Some(())
    }

    #[inline(never)]
    fn observe_resource<K: CopySink>(&self, thread: u64, sink: &mut K, sleep: &mut Sleep) {
        let owner = if sleep.wait == Wait::Park as u32 || sleep.wait == Wait::Handover as u32 {
            self.observe_blocker(thread, sleep)
        } else if sleep.wait == Wait::ClassInit as u32 {
            sleep.object_class = sleep.operation;
            self.initializer(sleep.operation)
        } else if sleep.wait == Wait::MonitorEnter as u32 || sleep.wait == Wait::ObjectWait as u32 {
            self.observe_monitor(sleep)
        } else {
            None
        };
        if let Some(owner) = owner {
            self.identify(owner, sink, &mut sleep.owner);
        }
    }

    /// The `Thread` that is running the `<clinit>` of `class`.
    #[inline(always)]
    pub fn initializer(&self, class: u64) -> Option<u64> {
        let offset = self.layout.thread.class_init_thread;
        let java_thread = self.memory.word(class, offset)?;
        let thread = self.running_thread(java_thread)?;
        self.memory.order_reads();
        (self.memory.word(class, offset)? == java_thread).then_some(thread)
    }

    /// Returns the blocker's owner.
    #[inline(always)]
    fn observe_blocker(&self, mut thread: u64, sleep: &mut Sleep) -> Option<u64> {
        let (heap, java) = (self.heap(), &self.layout.java);
        if sleep.flags & flag::ACTING_AS_CARRIER != 0 {
            thread = heap.handle(sleep.java_thread, self.layout.thread.thread_object)?;
        }
        let blocker = heap.field(thread, java.thread_park_blocker)?;
        sleep.object_class = heap.class(blocker)?;
        sleep.object = blocker;
        if !self.extends(sleep.object_class, java.ownable_synchronizer_class) {
            return None;
        }
        heap.field(blocker, java.synchronizer_owner)
    }

    /// Returns the monitor's owner. A thread in `Object.wait` does not wait for the owner.
    #[inline(always)]
    fn observe_monitor(&self, sleep: &mut Sleep) -> Option<u64> {
        let (memory, heap, layout) = (self.memory, self.heap(), &self.layout.thread);
        let entering = sleep.wait == Wait::MonitorEnter as u32;
        let field = if entering {
            layout.pending_monitor
        } else {
            layout.waiting_monitor
        };
        let monitor = memory.word(sleep.java_thread, field)?;
        let object = heap.handle(monitor, layout.monitor_object)?;
        sleep.object_class = heap.class(object)?;
        sleep.object = object;
        if !entering {
            return None;
        }
        let owner = memory.word(monitor, layout.monitor_owner)?;
        let (key, value) = self.owner_key(monitor, owner, object)?;
        let Some(java_thread) = self.find_owner(key, value, sleep.java_thread) else {
            // An id that no thread in the whole list has is that of an unmounted virtual thread.
            if matches!(key, ThreadKey::OwnerId) && self.thread_list()?.1 <= P::THREAD_LIMIT {
                sleep.owner.id = value;
                sleep.owner.is_virtual = 1;
            }
            return None;
        };
        let thread = self.running_thread(java_thread)?;
        memory.order_reads();
        (memory.word(monitor, layout.monitor_owner)? == owner).then_some(thread)
    }

    /// Copies the frames that a virtual thread has in stack chunks on the heap.
    #[inline(never)]
    pub fn copy_chunks<K: CopySink>(&self, thread: u64, sink: &mut K) {
        // A failure needs no flag: the decoder sees that the frames do not reach the thread's entry
        // point.
        let _ = self.try_copy_chunks(thread, sink);
    }

    #[inline(always)]
    fn try_copy_chunks<K: CopySink>(&self, thread: u64, sink: &mut K) -> Option<()> {
        let (heap, java) = (self.heap(), &self.layout.java);
        if !self.is_virtual(thread) {
            return None;
        }
        // The first step leads from the continuation to its newest chunk, the others to a parent.
        let mut holder = heap.field(thread, java.virtual_thread_continuation)?;
        let mut link = java.continuation_tail;
        let (mut next, mut end) = (0, 0);
        for _ in 0..K::PIECE_LIMIT {
            let mut kind = PieceKind::ChunkRest;
            if next >= end {
                holder = heap.field(holder, link)?;
                link = java.chunk_parent;
                if holder == 0 {
                    return Some(());
                }
                (kind, next, end) = self.chunk_frames(holder)?;
                // After a cut the budget is zero, so the decoder cannot take an older chunk for the
                // rest of this one.
                end = next.wrapping_add(sink.reserve_frames(end.saturating_sub(next)));
            }
            let length = end.saturating_sub(next).min(PIECE_BYTES);
            if length != 0 && !sink.copy(kind, next, length) {
                return None;
            }
            next = next.wrapping_add(length);
        }
        None
    }

    /// The range that holds a chunk's frames, which is empty once they have all been thawed.
    #[inline(always)]
    fn chunk_frames(&self, chunk: u64) -> Option<(PieceKind, u64, u64)> {
        let (memory, heap, java) = (self.memory, self.heap(), &self.layout.java);
        heap.class(chunk)
            .filter(|&class| class == java.chunk_class)?;
        let sp = memory.int(chunk, java.chunk_sp)?;
        let mut bottom = memory.int(chunk, java.chunk_bottom)?;
        if java.chunk_bottom_is_from_end != 0 {
            bottom = memory.int(chunk, java.chunk_size)?.wrapping_sub(bottom);
        }
        if sp >= bottom {
            return Some((PieceKind::Chunk, 0, 0));
        }
        let word = |index: u32| at(chunk, java.chunk_stack).wrapping_add(u64::from(index) * 8);
        let kind = if self.is_compressed(chunk)? {
            PieceKind::CompressedChunk
        } else {
            PieceKind::Chunk
        };
        Some((kind, word(sp).wrapping_sub(frame::LINK_BYTES), word(bottom)))
    }

    /// Whether a collector has narrowed the references in a chunk's frames.
    #[inline(always)]
    pub fn is_compressed(&self, chunk: u64) -> Option<bool> {
        let flags = self.memory.byte(chunk, self.layout.java.chunk_flags)?;
        Some(self.layout.heap.reference_size == 4 && flags & CHUNK_HAS_BITMAP != 0)
    }
}

/// Copies the part of the carrier's stack that belongs to the virtual thread.
#[inline(never)]
pub fn copy_stack<K: CopySink>(sink: &mut K, sleep: &Sleep) {
    let java_top = sleep.anchor.sp.wrapping_sub(frame::LINK_BYTES);
    let native_bytes = java_top.wrapping_sub(sleep.registers.sp);
    let all_fit = sleep.continuation_entry.wrapping_sub(sleep.registers.sp) <= K::FRAME_BYTES;
    let native_limit = if all_fit {
        NATIVE_STACK_BYTES
    } else {
        FEW_NATIVE_BYTES
    };
    let with_native_frames =
        sleep.anchor.sp == 0 || sleep.wait == Wait::Native as u32 && native_bytes <= native_limit;
    let start = if with_native_frames {
        sleep.registers.sp
    } else {
        java_top
    };
    copy_range(sink, start, sleep.continuation_entry);
}

/// Copies as much of a range as the budget allows, from its start.
#[inline(always)]
pub fn copy_range<K: CopySink>(sink: &mut K, mut next: u64, end: u64) {
    let end = next.wrapping_add(sink.reserve_frames(end.saturating_sub(next)));
    for _ in 0..K::PIECE_LIMIT {
        let length = end.saturating_sub(next).min(PIECE_BYTES);
        if length == 0 || !sink.copy(PieceKind::Plain, next, length) {
            break;
        }
        next = next.wrapping_add(length);
    }
}
