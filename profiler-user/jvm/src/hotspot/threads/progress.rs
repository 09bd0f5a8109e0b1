//! Tells one wait of a thread from its next, where HotSpot keeps no count of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use pinwatch_ebpf::memory::ReadMemory;

use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::StackWalk;
use crate::process::MemorySnapshot;

/// Hashes the frames, which hold the thread's queue node or deadline, with what it is parked on.
///
/// Two waits in a loop may differ only in the address of their node, so references count, and the
/// hash changes when an object moves. ZGC's colours do not count: they change in every cycle.
pub fn of_unmounted(objects: Objects<'_>, thread: u64, chunks: &MemorySnapshot) -> u64 {
    let heap = objects.heap();
    let mut hasher = DefaultHasher::new();
    for word in chunks.chunks().flat_map(|chunk| chunk.words()) {
        hasher.write_u64(
            objects
                .uncoloured(word)
                .map_or(word, |object| heap.canonical(object)),
        );
    }
    let blocker = objects.object_at(thread, objects.vm.layout.java.thread_park_blocker);
    blocker
        .map(|blocker| heap.canonical(blocker))
        .hash(&mut hasher);
    objects.long(thread, jdk::OBJECT_WAITER).hash(&mut hasher);
    hasher.finish()
}

/// Hashes the thread's newest stack chunk, if no collector has visited that. Such a chunk is as the thread
/// left it, so a different hash shows that the thread has run, however many collections there were.
///
/// A collector marks a chunk before it changes the references in it: `stackChunkOopDesc::transform` in
/// a pause, and `relativize_derived_pointers_concurrently` in ZGC and Shenandoah.
pub fn of_unvisited_chunk(
    objects: Objects<'_>,
    thread: u64,
    chunks: &MemorySnapshot,
) -> Option<u64> {
    /// `FLAG_CLAIM_RELATIVIZE` and `FLAG_GC_MODE` in share/oops/stackChunkOop.hpp.
    const VISITED: u8 = 1 << 1 | 1 << 3;
    let java = &objects.vm.layout.java;
    let continuation = objects.object_at(thread, java.virtual_thread_continuation)?;
    let chunk = objects.object_at(continuation, java.continuation_tail)?;
    (objects.memory.byte(chunk, java.chunk_flags)? & VISITED == 0).then_some(())?;
    let mut hasher = DefaultHasher::new();
    chunks.chunks().next()?.bytes.hash(&mut hasher);
    Some(hasher.finish())
}

/// Calls that are made from one place count as one.
pub fn of_native_call(walk: &StackWalk) -> u64 {
    let mut hasher = DefaultHasher::new();
    for frame in &walk.frames {
        (frame.method.address, frame.bytecode_index).hash(&mut hasher);
    }
    hasher.finish()
}
