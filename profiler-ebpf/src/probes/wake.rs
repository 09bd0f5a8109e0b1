//! The end of a carrier's sleep, step by step: woken, and on a CPU.

use aya_log_ebpf::debug;
use pinwatch_ebpf::abi::{
    Exit, LONG_REST_NS, RecordHeader, ThreadEntry, ThreadIdentity, Wake, phase, record,
};
use pinwatch_ebpf::carrier_clock::state;
use pinwatch_ebpf::heap::MOVING;

use super::output::{self, RingBufferSink};
use super::thread::{self, header};
use crate::maps::{JVMS, THREADS};
use crate::raw::{self, TracedTask};
use crate::task::Task;

#[inline(always)]
fn is_of_interest(thread: &ThreadEntry) -> bool {
    thread.is_carrier() || thread.is_in_sleep()
}

#[inline(always)]
pub fn timer_expired(timer: u64) -> Option<()> {
    // From Linux 6.1 the freezer of cgroup v1 keeps a sleeper asleep past its time limit, and no
    // wake-up is traced until the thaw (`__set_task_frozen` in kernel/freezer.c).
    let tid = Task::sleeping_on(timer)?.tid()?;
    let thread = raw::entry(&THREADS, &tid)?;
    let header = header(record::WAKE, tid, thread);
    thread.timed_out_ns = header.time_ns;
    if thread.is_in_sleep() {
        note_waking(thread, &header);
    }
    Some(())
}

/// A hold ends at its first wake-up.
#[inline(always)]
fn note_waking(thread: &mut ThreadEntry, header: &RecordHeader) {
    if thread.clock.is_asleep() {
        // Userspace polls a JVM rarely once all its carriers have been idle for this long, so it
        // must be told.
        let slept_ns = header.time_ns.saturating_sub(thread.clock.since_ns);
        if slept_ns > LONG_REST_NS && !thread.is_in_sleep() {
            let kind = thread::carrier_record(thread);
            output::send(thread.pid, &RecordHeader { kind, ..*header });
        }
        thread.clock.change(state::READY, header.time_ns);
    }
    if thread.waking.time_ns == 0 {
        thread.waking.time_ns = header.time_ns;
    }
}

#[inline(always)]
pub fn waking(task: TracedTask) -> Option<()> {
    let tid = task.tid()?;
    let thread = raw::entry(&THREADS, &tid).filter(|thread| is_of_interest(thread))?;
    thread.woken_on_cpu = task.is_on_cpu().into();
    if thread.waking.time_ns != 0 && !thread.clock.is_asleep() {
        // Its timer has just expired, which counted as the wake-up.
        return None;
    }
    let header = header(record::WAKE, tid, thread);
    note_waking(thread, &header);

    if !thread.is_in_sleep() || thread.waking.time_ns != header.time_ns {
        return None;
    }
    // An exiting thread wakes the futex on which it is joined (`mm_release` in kernel/fork.c).
    let futex = Task::current().saved_registers()?.futex();
    thread.waking.by_futex_call = (futex.is_some() || Task::current().is_exiting()).into();
    // An interrupt wakes the carrier from whichever task it interrupts. Only a task of this JVM that
    // is in a call on the very same futex is the waker.
    if thread.phase != phase::HELD || futex? != thread.futex || Task::current_pid()? != thread.pid {
        return None;
    }
    let waker = thread::current().filter(|waker| waker.tid != tid)?;
    thread.waking.waker_tid = waker.tid;

    let view = raw::view(&waker.jvm.layout);
    let epoch = view.heap().epoch();
    let object = view.running_thread(waker.thread.java_thread)?;
    view.identify(
        object,
        &mut RingBufferSink::new(&header)?,
        &mut thread.waking.waker,
    );
    if epoch == MOVING || epoch != view.heap().epoch() {
        thread.waking.waker = ThreadIdentity::default();
    }
    Some(())
}

#[inline(always)]
pub fn switched_in(task: TracedTask) -> Option<()> {
    let tid = task.tid()?;
    let thread = raw::entry(&THREADS, &tid).filter(|thread| is_of_interest(thread))?;
    let header = header(record::WAKE, tid, thread);
    if thread.clock.is_asleep() && thread.woken_on_cpu != 0 {
        // Its wake-up came before its sleep did, so it has only waited for a CPU since.
        thread.clock.state = state::READY.into();
    }
    thread.clock.change(state::ON_CPU, header.time_ns);
    if thread.is_in_sleep() {
        end_sleep(task.address(), &header, thread);
    }
    thread.woken_on_cpu = 0;
    Some(())
}

/// Ends the sleep of a thread that is found running, though its return to a CPU was not seen.
#[inline(always)]
pub fn found_running(thread: &mut ThreadEntry, tid: u32) {
    if matches!(thread.phase, phase::HELD | phase::COUNTED) {
        debug!((), "thread {} came back to a CPU unseen", tid);
        let task = Task::current();
        end_sleep(task.0, &header(record::WAKE, tid, thread), thread);
    }
}

/// A hold that was not captured is added to its JVM's totals, unless it turned out to be long.
#[inline(never)]
fn end_sleep(task: u64, header: &RecordHeader, thread: &mut ThreadEntry) {
    // Some kernels run no probe while certain tasks are on the CPU, and so hide a wake-up from an
    // interrupt. This moment is then the first at which the sleep is known to be over.
    if thread.waking.time_ns == 0 && thread.woken_on_cpu == 0 {
        thread.waking.time_ns = header.time_ns;
    }
    // A wake-up that came before the sleep ended it at once.
    thread.waking.time_ns = thread.waking.time_ns.max(thread.sleep_ns);
    let end_ns = thread.waking.time_ns;
    let counted = thread.phase == phase::COUNTED;
    if counted && end_ns < thread.long_at_ns {
        if let Some(jvm) = raw::entry(&JVMS, &thread.pid)
            && let Some(total) = jvm.uncaptured.get_mut(raw::volatile(&thread.wait) as usize)
        {
            raw::add(&mut total.count, (thread.continues_operation == 0).into());
            raw::add(&mut total.held_ns, end_ns.saturating_sub(thread.sleep_ns));
        }
    } else {
        thread.reported = thread.sequence;
        let is_signalled = Task(task).is_signalled();
        let wake = Wake {
            header: *header,
            waking: thread.waking,
            uncaptured_since_ns: if counted { thread.sleep_ns } else { 0 },
            wait: thread.wait,
            signalled: is_signalled.into(),
            outcome: thread.futex_outcome(is_signalled),
        };
        output::send_batched(thread.pid, &wake);
    }
    thread.phase = phase::FREE;
}

/// Another process may get the PID at once, so the JVM is dropped here with its last thread.
#[inline(always)]
pub fn exited() -> Option<()> {
    let tid = Task::current_tid()?;
    if let Some(thread) = raw::entry(&THREADS, &tid) {
        output::send(
            thread.pid,
            &Exit {
                header: header(record::EXIT, tid, thread),
                clock: thread.clock,
            },
        );
        let _ = THREADS.remove(tid);
    }
    let jvm = raw::entry(&JVMS, &Task::current_pid()?)?;
    jvm.ended |= u64::from(Task::current().is_last_thread());
    Some(())
}
