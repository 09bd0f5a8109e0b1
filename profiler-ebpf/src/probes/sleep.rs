//! A thread leaves its CPU.

use pinwatch_ebpf::abi::{
    Control, JvmEntry, RecordHeader, Sleep, ThreadEntry, flag, phase, record,
};
use pinwatch_ebpf::capture::copy_stack;
use pinwatch_ebpf::carrier_clock::state;
use pinwatch_ebpf::pin::{self, Wait};
use pinwatch_ebpf::syscall;

use super::output::{self, RingBufferSink};
use super::thread::{self, CurrentThread};
use super::{calls, fault, wake};
use crate::maps::{CONTROLS, SLEEP};
use crate::raw::{self, TracedTask, UserMemory};
use crate::task::Task;

#[inline(always)]
pub fn switched_out(preempted: bool, task: TracedTask) -> Option<()> {
    let CurrentThread { jvm, thread, tid } = thread::current()?;
    wake::found_running(thread, tid);
    thread.phase = phase::FREE;
    let layout = &jvm.layout.thread;
    let (java_thread, stack_base) = (thread.java_thread, thread.stack_base);
    let entry = (!preempted)
        .then(|| pin::mounted(&UserMemory, layout, java_thread, 0, stack_base))
        .flatten()
        .unwrap_or(0);
    let mounted = entry != 0;
    // Threads that are no carriers end here, after one read.
    if mounted {
        thread::note_mounted(&jvm.layout, thread, tid);
    } else if !thread.is_carrier() {
        return None;
    }
    raw::clear(&mut thread.waking);
    let now_ns = raw::now_ns();
    let state = match if preempted { None } else { task.sleep() } {
        None => state::READY,
        Some(_) if !mounted => pin::unmounted_state(&UserMemory, layout, thread.java_thread),
        Some(uninterruptible) => {
            let sleep = raw::scratch(&SLEEP)?;
            raw::clear(sleep);
            sleep.flags = if uninterruptible {
                flag::UNINTERRUPTIBLE
            } else {
                0
            };
            sleep.header = RecordHeader {
                kind: record::SLEEP,
                pid: thread.pid,
                tid,
                sequence: thread.sequence.wrapping_add(1),
                time_ns: now_ns,
            };
            sleep.continuation_entry = entry;
            sleep.ready_ns = thread.clock.spent_ns[state::READY as usize];
            sleep_mounted(jvm, thread, sleep)
        }
    };
    thread.clock.change(state, now_ns);
    // Linux traces a wake-up before it takes the run queue's lock, which this CPU holds, so one can
    // come while this runs (`try_to_wake_up` in kernel/sched/core.c).
    if raw::volatile(&thread.waking.time_ns) != 0 {
        thread.clock.change(state::READY, now_ns);
    }
    Some(())
}

/// Returns the carrier's new state.
#[inline(always)]
fn sleep_mounted(jvm: &mut JvmEntry, thread: &mut ThreadEntry, sleep: &mut Sleep) -> u32 {
    if !observe(jvm, thread, sleep) {
        return state::IN_VM;
    }
    let Some(control) = raw::entry(&CONTROLS, &thread.pid) else {
        return state::HELD;
    };
    if admit(jvm, thread, sleep, control) {
        report(jvm, control, sleep);
    }
    state::HELD
}

/// Returns whether the sleep is a pin.
#[inline(never)]
fn observe(jvm: &mut JvmEntry, thread: &mut ThreadEntry, sleep: &mut Sleep) -> bool {
    let view = raw::view(&jvm.layout);
    let task = Task::current();
    let mut classify = || {
        task.saved_registers()?.read_into(&mut sleep.registers)?;
        sleep.java_thread = thread.java_thread;
        if sleep.continuation_entry <= sleep.registers.sp || task.is_exiting() {
            return Some(Wait::Vm);
        }
        view.observe_wait(sleep)
    };
    match classify() {
        Some(Wait::Vm) => return false,
        Some(Wait::Native) => {
            let _ = calls::blocked(&view, thread, sleep);
        }
        Some(Wait::PageFault) => fault::blocked(thread, sleep),
        Some(_) => {}
        None => {
            raw::add(&mut jvm.lost, 1);
            return false;
        }
    }
    true
}

/// Notes the hold in `thread`, and returns whether it is to be captured. An operation that
/// HotSpot counts is captured whole or not at all.
#[inline(never)]
fn admit(jvm: &mut JvmEntry, thread: &mut ThreadEntry, sleep: &Sleep, control: &Control) -> bool {
    let RecordHeader {
        sequence, time_ns, ..
    } = sleep.header;
    let continues_operation =
        sleep.operation != 0 && (sleep.wait, sleep.operation) == (thread.wait, thread.operation);
    let is_handover = sleep.wait == Wait::Handover as u32;
    let admitted = if continues_operation {
        thread.reported == thread.sequence
    } else if is_handover {
        jvm.handovers.admit(time_ns) && output::may_copy(jvm, record::SLEEP, time_ns)
    } else {
        output::may_copy(jvm, record::SLEEP, time_ns) && jvm.budget.admit(time_ns, raw::random())
    };
    thread.wait = sleep.wait;
    thread.operation = sleep.operation;
    thread.continues_operation = continues_operation.into();
    thread.sequence = sequence;
    thread.sleep_ns = time_ns;
    thread.futex = 0;
    if admitted {
        if sleep.registers.syscall == syscall::FUTEX {
            thread.futex = sleep.registers.arguments[0];
        }
        thread.reported = sequence;
        thread.phase = phase::HELD;
    } else {
        if is_handover {
            jvm.handovers.declined_ns = time_ns;
        } else {
            jvm.declined_ns = time_ns;
        }
        thread.long_at_ns = time_ns.wrapping_add(control.long_hold_ns);
        thread.phase = phase::COUNTED;
    }
    admitted
}

#[inline(always)]
fn report(jvm: &mut JvmEntry, control: &Control, sleep: &mut Sleep) {
    let task = Task::current();
    let view = raw::view(&jvm.layout);
    if view.observe_frame(sleep).is_none() {
        return raw::add(&mut jvm.lost, 1);
    }
    let _ = task.describe_descriptor(&sleep.registers, &mut sleep.descriptor);
    sleep.transfers = task.transfers();
    if let Some(mut sink) = RingBufferSink::new(&sleep.header) {
        copy_stack(&mut sink, sleep);
        view.observe_heap(&mut sink, &control.compensation, sleep);
        if let Some(path) = syscall::path_argument(&sleep.registers) {
            sink.copy_path(path);
        }
        sleep.flags |= sink.flags();
    }
    output::send_batched(sleep.header.pid, sleep);
}
