//! Every offset that HotSpot's VMStructs tables lack, for the probes and for userspace.
//!
//! They are worked out from the declarations in JDK 21 and 25, under src/hotspot. A new release can
//! move any of them without a sign in the tables, so `docs/hotspot.md` says how each is checked.

/// share/runtime/javaThread.hpp. Each field is found from a neighbour.
pub mod java_thread {
    pub const CONT_ENTRY_AFTER_EXCEPTION_PC: u32 = 48;
    pub const CONT_FASTPATH_THREAD_STATE_AFTER_CONT_ENTRY: u32 = 16;
    pub const HELD_MONITOR_COUNT_AFTER_CONT_ENTRY: u32 = 24;
    pub const SAFEPOINT_STATE_BEFORE_SAVED_EXCEPTION_PC: u32 = 8;
    /// `_parker` is searched for, and ends at most this far before `_lock_stack`. The word after it
    /// is `_class_to_be_initialized`.
    pub const PARKER_SEARCH_BYTES: u32 = 128;
    pub const THREAD_STAT_BEFORE_PARKER: u32 = 8;
}

/// `PlatformParker` in os/posix/park_posix.hpp.
pub mod parker {
    pub const COUNTER: u32 = 0;
    pub const CUR_INDEX: u32 = 4;

    /// A mutex and two condition variables follow those two.
    pub const fn bytes(is_musl: bool) -> u32 {
        8 + crate::libc::mutex_bytes(is_musl) + 2 * crate::libc::CONDITION_BYTES
    }
}

/// share/runtime/continuationEntry.hpp.
pub mod continuation_entry {
    /// After the empty `_pd` and `_parent`.
    pub const CONT: u32 = 16;
    /// For the releases whose tables do not give the size.
    pub const BYTES: u32 = 64;
    pub const PIN_COUNT_BEFORE_END: u32 = 8;
}

/// `ThreadStatistics` in share/services/threadService.hpp. HotSpot always keeps these counts.
pub mod thread_statistics {
    pub const CONTENDED_ENTER_COUNT: u32 = 0;
    /// Counts parks too.
    pub const MONITOR_WAIT_COUNT: u32 = 32;
}

/// `ThreadSafepointState` in share/runtime/safepoint.hpp.
pub mod safepoint_state {
    pub const THREAD: u32 = 8;
    pub const SAFEPOINT_SAFE: u32 = 16;
}

/// `ObjectWaiter` in share/runtime/objectMonitor.hpp, from JDK 24.
pub mod object_waiter {
    pub const VTHREAD: u32 = 24;
    pub const MONITOR: u32 = 32;
}

/// `UpcallStub` in share/code/codeBlob.hpp.
pub mod upcall_stub {
    /// Where `_frame_data_offset` may be, from the end of `CodeBlob`. It differs between releases.
    pub const FRAME_DATA_OFFSET: [u32; 3] = [8, 16, 0];
    /// `FrameData::thread`, which follows the saved `JavaFrameAnchor`.
    pub const FRAME_DATA_THREAD: u32 = 24;
}

/// `ZGeneration` in share/gc/z/zGeneration.hpp, in words from its `_id`.
pub mod z_generation {
    pub const PAGE_ALLOCATOR: usize = 1;
    pub const PAGE_TABLE: usize = 2;
    /// `_size` and `_map` of the `ZGranuleMap` in `_forwarding_table`.
    pub const FORWARDING_SIZE: usize = 3;
    pub const FORWARDING_MAP: usize = 4;
}

/// Object headers (share/oops/oop.hpp, and `length_offset_in_bytes` in share/oops/arrayOop.hpp).
pub mod oop {
    /// After the mark word. A compact header has the class in the mark word instead.
    pub const KLASS: u32 = 8;
    pub const ARRAY_LENGTH_COMPACT: u32 = 8;
    pub const ARRAY_LENGTH_COMPRESSED: u32 = 12;
    pub const ARRAY_LENGTH_WIDE: u32 = 16;
}

/// `HandshakeState::_queue`, from `_handshakee` (share/runtime/handshake.hpp).
pub const HANDSHAKE_QUEUE: u32 = 8;

/// `BasicObjectLock` is a lock word and then `_obj` (share/runtime/basicLock.hpp).
pub const BASIC_OBJECT_LOCK_BYTES: u64 = 16;
pub const BASIC_OBJECT_LOCK_OBJ: u64 = 8;

/// The byte of an array class's `Klass::_layout_helper` that says where its elements start
/// (`_lh_header_size_shift` in share/oops/klass.hpp).
pub const LAYOUT_HELPER_HEADER_SIZE: u32 = 2;

/// Where `Mutex::_name` may be, from the word that [`crate::libc::awaited_condition`] gives. The name
/// follows the condition variable (share/runtime/mutex.hpp).
pub const MUTEX_NAME_AFTER_CONDITION: [u32; 2] = [8, 16];
