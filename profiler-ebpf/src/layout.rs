//! Where one JVM keeps things. Userspace fills this in from the JVM's own tables.
//!
//! A `u32` is a field's offset, a `u64` an address in the JVM.

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    pub thread: ThreadLayout,
    pub heap: HeapLayout,
    pub java: JavaLayout,
    pub code_start: u64,
    pub code_end: u64,
}

/// HotSpot's `JavaThread`, and what it points to.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadLayout {
    /// Holds the current `ThreadsList*`.
    pub list: u64,
    pub list_length: u32,
    pub list_threads: u32,
    pub size: u32,
    pub stack_base: u32,
    pub stack_size: u32,
    pub state: u32,
    pub anchor_sp: u32,
    pub anchor_pc: u32,
    pub anchor_fp: u32,
    pub os_thread: u32,
    pub os_state: u32,
    /// `OSThread::_thread_id`: the thread's id in the JVM's own PID namespace.
    pub os_thread_id: u32,
    /// One if the JVM was built for musl, and zero for glibc.
    pub is_musl: u32,
    /// `_threadObj`: the platform thread, which for a carrier is its `CarrierThread`.
    pub thread_object: u32,
    /// `_vthread`: what `Thread.currentThread()` returns.
    pub current_thread_object: u32,
    pub continuation_entry: u32,
    /// In a `ContinuationEntry`.
    pub entry_pin_count: u32,
    /// Zero where monitors do not pin.
    pub held_monitors: u32,
    pub pending_monitor: u32,
    pub pending_monitor_from_java: u32,
    pub waiting_monitor: u32,
    /// `_class_to_be_initialized`.
    pub awaited_class: u32,
    /// `_thread_stat`.
    pub statistics: u32,
    /// `Parker::_cur_index`. Zero in a [minimal](ThreadLayout::is_minimal) layout.
    pub parker_condition: u32,
    pub lock_stack_top: u32,
    pub lock_stack_base: u32,
    /// Zero before JDK 24, where a monitor's owner is an address.
    pub monitor_owner_id: u32,
    pub monitor_object: u32,
    pub monitor_owner: u32,
    /// Zero except in JDK 24 and 25.
    pub monitor_stack_locker: u32,
    /// `InstanceKlass::_init_thread`.
    pub class_init_thread: u32,
    pub states: States,
}

impl ThreadLayout {
    /// Whether there is only enough to tell that a carrier is held. The heap's layout is then all zeroes.
    #[inline(always)]
    pub fn is_minimal(&self) -> bool {
        self.parker_condition == 0
    }
}

/// Values of `JavaThread::_thread_state`, then of `OSThread::_state`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct States {
    pub in_native: u32,
    pub in_java: u32,
    pub in_vm: u32,
    pub blocked: u32,
    pub os_runnable: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct HeapLayout {
    /// One of [`collector`].
    pub collector: u32,
    /// Four with compressed references, otherwise eight.
    pub reference_size: u32,
    pub reference_base: u64,
    pub reference_shift: u32,
    /// One of [`header`].
    pub header: u32,
    pub class_base: u64,
    pub class_shift: u32,
    /// Where a compact header keeps its class bits.
    pub class_mark_shift: u32,
    pub array_length: u32,
    pub byte_array_data: u32,
    /// Holds a count that rises with each collection.
    pub collections: u64,
    /// Holds true during a pause.
    pub collecting: u64,
    pub z: ZLayout,
}

/// How a collector's references lead to objects.
pub mod collector {
    /// Objects move only during a pause: G1, Parallel, Serial, Epsilon.
    pub const PAUSING: u32 = 0;
    pub const SHENANDOAH: u32 = 1;
    /// ZGC before it had generations.
    pub const Z_SINGLE: u32 = 2;
    pub const Z_GENERATIONAL: u32 = 3;
}

/// Where an object's header keeps its class.
pub mod header {
    pub const WIDE: u32 = 0;
    pub const COMPRESSED: u32 = 1;
    pub const COMPACT: u32 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ZLayout {
    /// Holds the good colour, or for single-generation ZGC the colours that need remapping.
    pub colour: u64,
    pub offset_mask: u64,
    /// Arrays of `ZForwarding*`, one entry for each granule of the heap.
    pub young_forwardings: u64,
    pub old_forwardings: u64,
    pub granule_shift: u32,
    pub forwarding_start: u32,
    pub forwarding_shift: u32,
    pub forwarding_length: u32,
    pub forwarding_entries: u32,
    pub padding: u32,
}

/// Java classes that every JVM loads at its start, and their fields.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JavaLayout {
    pub string_class: u64,
    pub thread_class: u64,
    pub virtual_thread_class: u64,
    pub chunk_class: u64,
    pub ownable_synchronizer_class: u64,
    /// The entry of `Klass::_primary_supers` for direct subclasses of `Object`.
    pub class_root_super: u32,
    pub class_name: u32,
    pub symbol_length: u32,
    pub symbol_body: u32,
    pub padding: u32,
    pub string_value: u32,
    pub string_coder: u32,
    pub thread_id: u32,
    pub thread_name: u32,
    pub thread_park_blocker: u32,
    pub virtual_thread_continuation: u32,
    pub continuation_target: u32,
    pub continuation_tail: u32,
    /// Where the first field of an object lies.
    pub first_field: u32,
    pub chunk_parent: u32,
    pub chunk_size: u32,
    pub chunk_sp: u32,
    /// The field `bottom`, or in older JDKs `argsize`, which counts from the other end.
    pub chunk_bottom: u32,
    pub chunk_bottom_is_from_end: u32,
    pub chunk_flags: u32,
    pub chunk_stack: u32,
    pub synchronizer_owner: u32,
}
