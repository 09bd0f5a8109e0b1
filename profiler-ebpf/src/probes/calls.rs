//! Counts the calls of a native function, and how many of them block.

use aya_ebpf::programs::ProbeContext;
use pinwatch_ebpf::abi::{Anchor, Call, CallCounts, FunctionKey, Sleep, ThreadEntry};
use pinwatch_ebpf::arch::{frame, return_at_entry};
use pinwatch_ebpf::layout::Layout;
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::pin;
use pinwatch_ebpf::threads::JvmView;

use crate::maps::{FUNCTIONS, JVMS, THREADS};
use crate::raw::{self, UserMemory};
use crate::task::Task;

#[inline(always)]
pub fn entered(context: &ProbeContext) -> Option<()> {
    let pid = Task::current_pid()?;
    let (address, sp, lr) = raw::probe_position(context);
    let counts = raw::entry(
        &FUNCTIONS,
        &FunctionKey {
            address,
            pid: pid.into(),
        },
    )?;
    raw::add(&mut counts.hits, 1);

    let layout = &raw::entry(&JVMS, &pid)?.layout;
    let thread = raw::entry(&THREADS, &Task::current_tid()?)?;
    // Native code may call the function too, in the middle of a call from Java.
    return_at_entry(&UserMemory, sp, lr)
        .filter(|(caller, _)| (layout.code_start..layout.code_end).contains(caller))?;
    if note_call(layout, thread, address, sp) {
        raw::add(&mut counts.calls, 1);
    }
    Some(())
}

/// Returns whether a virtual thread made the call. It has a frame of its own because each function
/// of an entry probe may use only 48 bytes of stack.
#[inline(never)]
fn note_call(layout: &Layout, thread: &mut ThreadEntry, address: u64, sp: u64) -> bool {
    try_note_call(layout, thread, address, sp).is_some()
}

#[inline(always)]
fn try_note_call(layout: &Layout, thread: &mut ThreadEntry, address: u64, sp: u64) -> Option<()> {
    pin::mounted(
        &UserMemory,
        &layout.thread,
        thread.java_thread,
        sp,
        thread.stack_base,
    )?;
    thread.caller = caller(&raw::view(layout).anchor(thread.java_thread)?);
    thread.call = Call {
        function: address,
        start_ns: raw::now_ns(),
        calls: 0,
        blocked: 0,
    };
    Some(())
}

/// The thread sleeps in native code, which may be that of its latest probed call.
#[inline(always)]
pub fn blocked(
    view: &JvmView<'_, UserMemory>,
    thread: &mut ThreadEntry,
    sleep: &mut Sleep,
) -> Option<()> {
    if thread.call.function == 0 || thread.caller != caller(&view.anchor(thread.java_thread)?) {
        return None;
    }
    if thread.call.blocked == 0 {
        let counts = raw::entry(
            &FUNCTIONS,
            &FunctionKey {
                address: thread.call.function,
                pid: thread.pid.into(),
            },
        )?;
        raw::add(&mut counts.blocked, 1);
        let CallCounts { blocked, calls, .. } = *counts;
        thread.call.blocked = blocked;
        thread.call.calls = calls;
    }
    sleep.call = thread.call;
    Some(())
}

/// Hashes the calling Java frame, so that a sleep in a later call of an unprobed function is not
/// blamed on the probed one. The interpreter calls all native methods from one address, so the hash
/// includes the frame's method.
#[inline(always)]
fn caller(anchor: &Anchor) -> u64 {
    let slot = frame::slot(anchor.fp, frame::METHOD);
    // A downcall's frame is so small that the slot would be in the callee's, which changes.
    let method = UserMemory
        .word(slot, 0)
        .filter(|_| slot >= anchor.sp)
        .unwrap_or(0);
    anchor.sp ^ anchor.pc.rotate_left(21) ^ method.rotate_left(42)
}
