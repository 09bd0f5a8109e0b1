//! Lays out `JavaThread`. The tables leave some fields out, so those are found from their
//! neighbours and checked against the JVM's live threads.

use std::collections::HashSet;

use bytemuck::Zeroable;
use pinwatch_ebpf::layout::{States, ThreadLayout};
use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::offsets::{continuation_entry, java_thread, parker, thread_statistics};
use pinwatch_ebpf::pin::NOT_PARKED;

use super::vm_structs::{Missing, OrMissing, VmStructs};
use crate::process::Remote;

/// The oldest threads are the VM's own, and do not end while they are being read.
const SAMPLE_THREADS: u32 = 6;

/// The oldest `JavaThread`s. There are none until the VM has started.
pub fn sample_threads(tables: &VmStructs) -> Result<Vec<u64>, Missing> {
    let list = tables.word("ThreadsSMRSupport::_java_thread_list")?;
    let length = tables.int_field(list, "ThreadsList::_length", "the thread list")?;
    let threads = tables.field(list, "ThreadsList::_threads")?;
    // The first is the main thread, which does end.
    (1..length.min(SAMPLE_THREADS))
        .map(|index| tables.word_at(at(threads, index * 8), "the thread list"))
        .collect()
}

/// Enough to tell that a carrier is held.
pub fn read_minimal(
    tables: &VmStructs,
    threads: &[u64],
    is_musl: bool,
) -> Result<ThreadLayout, Missing> {
    let field = |name: &str| thread_field(tables, name);
    let anchor = field("_anchor")?;
    let layout = ThreadLayout {
        list: tables.address("ThreadsSMRSupport::_java_thread_list")?,
        list_length: tables.offset("ThreadsList::_length")?,
        list_threads: tables.offset("ThreadsList::_threads")?,
        size: tables.size("JavaThread")?,
        is_musl: is_musl.into(),
        stack_base: field("_stack_base")?,
        stack_size: field("_stack_size")?,
        state: field("_thread_state")?,
        anchor_sp: anchor + tables.offset("JavaFrameAnchor::_last_Java_sp")?,
        anchor_pc: anchor + tables.offset("JavaFrameAnchor::_last_Java_pc")?,
        anchor_fp: anchor + tables.offset("JavaFrameAnchor::_last_Java_fp")?,
        os_thread: field("_osthread")?,
        os_thread_id: tables.offset("OSThread::_thread_id")?,
        continuation_entry: field("_cont_entry").or_else(|_| {
            Ok(field("_exception_pc")? + java_thread::CONT_ENTRY_AFTER_EXCEPTION_PC)
        })?,
        pending_monitor: field("_current_pending_monitor")?,
        waiting_monitor: field("_current_waiting_monitor")?,
        states: States {
            in_native: tables.constant("_thread_in_native")?,
            in_java: tables.constant("_thread_in_Java")?,
            in_vm: tables.constant("_thread_in_vm")?,
            blocked: tables.constant("_thread_blocked")?,
            os_runnable: 0,
        },
        ..ThreadLayout::zeroed()
    };
    let is_exported = field("_cont_entry").is_ok();
    (is_exported || has_continuation_fields(&tables.memory, &layout, threads) == Some(true))
        .then_some(layout)
        .or_missing("JavaThread::_cont_entry")
}

/// Adds what tells why a carrier is held, and for whom.
pub fn complete(
    tables: &VmStructs,
    threads: &[u64],
    minimal: ThreadLayout,
    counts_monitors: bool,
) -> Result<ThreadLayout, Missing> {
    let field = |name: &str| thread_field(tables, name);
    let lock_stack = field("_lock_stack")?;
    let parker_bytes = parker::bytes(minimal.is_musl != 0);
    let parker = find_parker(
        &tables.memory,
        threads,
        lock_stack.saturating_sub(parker_bytes),
    )
    .or_missing("JavaThread::_parker")?;
    Ok(ThreadLayout {
        os_state: tables.offset("OSThread::_state")?,
        thread_object: field("_threadObj")?,
        current_thread_object: field("_vthread")?,
        entry_pin_count: tables
            .size("ContinuationEntry")
            .unwrap_or(continuation_entry::BYTES)
            .saturating_sub(continuation_entry::PIN_COUNT_BEFORE_END),
        held_monitors: if counts_monitors {
            minimal.continuation_entry + java_thread::HELD_MONITOR_COUNT_AFTER_CONT_ENTRY
        } else {
            0
        },
        pending_monitor_from_java: field("_current_pending_monitor_is_from_java")?,
        awaited_class: parker + parker_bytes,
        statistics: parker - java_thread::THREAD_STAT_BEFORE_PARKER,
        parker_condition: parker + parker::CUR_INDEX,
        lock_stack_top: lock_stack + tables.offset("LockStack::_top")?,
        lock_stack_base: lock_stack + tables.offset("LockStack::_base[0]")?,
        monitor_owner_id: field("_monitor_owner_id").unwrap_or(0),
        monitor_object: tables.offset("ObjectMonitor::_object")?,
        monitor_owner: tables.offset("ObjectMonitor::_owner")?,
        monitor_stack_locker: tables.offset("ObjectMonitor::_stack_locker").unwrap_or(0),
        class_init_thread: tables.offset("InstanceKlass::_init_thread")?,
        states: States {
            os_runnable: tables.constant("RUNNABLE")?,
            ..minimal.states
        },
        ..minimal
    })
}

fn thread_field(tables: &VmStructs, name: &str) -> Result<u32, Missing> {
    tables.offset(&format!("JavaThread::{name}|Thread::{name}"))
}

/// Searches for the offset at which every thread has a plausible `Parker`: a permit of 0 or 1, a
/// condition index of -1, 0 or 1, and before it a pointer to statistics of its own.
fn find_parker(memory: &Remote, threads: &[u64], below: u32) -> Option<u32> {
    let fits = |parker: u32| {
        let statistics_offset = parker.checked_sub(java_thread::THREAD_STAT_BEFORE_PARKER)?;
        let (mut statistics_seen, mut some_idle) = (HashSet::new(), false);
        for &thread in threads {
            let condition = memory.int(thread, parker + parker::CUR_INDEX)?;
            let statistics = memory.word(thread, statistics_offset)?;
            let counts = memory.word(statistics, thread_statistics::CONTENDED_ENTER_COUNT)?
                | memory.word(statistics, thread_statistics::MONITOR_WAIT_COUNT)?;
            some_idle |= condition == NOT_PARKED;
            let plausible = memory.int(thread, parker + parker::COUNTER)? <= 1
                && matches!(condition, 0 | 1 | NOT_PARKED)
                && counts < 1 << 40;
            (plausible && statistics_seen.insert(statistics)).then_some(())?;
        }
        some_idle.then_some(parker)
    };
    let distances = (8..=java_thread::PARKER_SEARCH_BYTES).step_by(8);
    distances
        .filter_map(|distance| below.checked_sub(distance))
        .find_map(fits)
}

/// Checks the guessed offset of `_cont_entry`. Its value must be null or on the thread's own stack,
/// which the probes check again at each use. Null alone proves little, so
/// `_cont_fastpath_thread_state` must be set too: it is, unless a debugger is stepping.
fn has_continuation_fields(
    memory: &Remote,
    layout: &ThreadLayout,
    threads: &[u64],
) -> Option<bool> {
    let flag_offset =
        layout.continuation_entry + java_thread::CONT_FASTPATH_THREAD_STATE_AFTER_CONT_ENTRY;
    let count_offset = layout.continuation_entry + java_thread::HELD_MONITOR_COUNT_AFTER_CONT_ENTRY;
    let mut flag_seen = false;
    for &thread in threads {
        let entry = memory.word(thread, layout.continuation_entry)?;
        let depth = memory.word(thread, layout.stack_base)?.wrapping_sub(entry);
        let flag = memory.int(thread, flag_offset)?;
        flag_seen |= flag == 1;
        let on_stack = entry == 0 || depth < memory.word(thread, layout.stack_size)?;
        let monitors = memory.word(thread, count_offset)?;
        (on_stack && flag <= 1 && monitors < 1 << 20).then_some(())?;
    }
    Some(flag_seen)
}

#[derive(Clone, Copy)]
pub struct HaltLayout {
    /// `JavaThread::_safepoint_state`.
    pub safepoint_state: Option<u32>,
    /// Holds true once an agent can read local variables, which every debugger asks for.
    pub has_debugger: Option<u64>,
}

impl HaltLayout {
    pub fn new(tables: &VmStructs) -> Self {
        let next = tables.offset("JavaThread::_saved_exception_pc").ok();
        let distance = java_thread::SAFEPOINT_STATE_BEFORE_SAVED_EXCEPTION_PC;
        let has_debugger = tables.address("JvmtiExport::_can_access_local_variables");
        Self {
            safepoint_state: next.and_then(|next| next.checked_sub(distance)),
            has_debugger: has_debugger.ok(),
        }
    }
}
