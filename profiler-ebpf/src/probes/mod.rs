//! The programs. Each leaves at once for a process that is not watched.

mod calls;
mod fault;
mod launch;
mod output;
mod sleep;
mod thread;
mod tick;
mod wake;

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{btf_tracepoint, raw_tracepoint, uprobe};
use aya_ebpf::programs::{BtfTracePointContext, ProbeContext, RawTracePointContext};

use pinwatch_ebpf::abi::PID_BUCKETS;
use pinwatch_ebpf::memory::ReadMemory;

use crate::maps::WATCHED_PIDS;
use crate::raw::{KernelMemory, TracedTask, kernel};

/// A filter that calls no helper, and the only cost of a context switch in a process that is not
/// watched. In a PID namespace of its own, pinwatch does not know the host's PIDs, so everything
/// passes and the maps decide.
#[inline(always)]
fn may_be_watched(host_pid: u32) -> bool {
    let bucket = host_pid % PID_BUCKETS;
    kernel!(pid_namespace) != 0 || WATCHED_PIDS.get(bucket).is_some_and(|&jvms| jvms != 0)
}

/// Runs on the stack and in the address space of the task that leaves the CPU.
#[btf_tracepoint(function = "sched_switch")]
pub fn sched_switch(context: BtfTracePointContext) -> i32 {
    let next = TracedTask::of(&context, 2);
    if may_be_watched(next.host_pid()) {
        let _ = wake::switched_in(next);
    }
    let previous = TracedTask::of(&context, 1);
    if may_be_watched(previous.host_pid()) {
        let is_preempted = context.arg::<u64>(0) as u8 != 0;
        let _ = sleep::switched_out(is_preempted, previous);
    }
    0
}

/// Runs in the context of the waker.
#[btf_tracepoint(function = "sched_waking")]
pub fn sched_waking(context: BtfTracePointContext) -> i32 {
    let task = TracedTask::of(&context, 0);
    if may_be_watched(task.host_pid()) {
        let _ = wake::waking(task);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn sched_process_exit(_context: RawTracePointContext) -> i32 {
    let _ = wake::exited();
    0
}

/// Sees a carrier's wait time out, and samples the carrier that is interrupted.
///
/// It uses the timers that a busy CPU has anyway, so it needs no perf event, causes no interrupt
/// and leaves idle CPUs idle. The scheduler's tick is one of them, whichever device drives it.
///
/// Without high-resolution timers it is also attached to [`pinwatch_ebpf::arch::TICK_TRACEPOINT`],
/// whose argument is no timer.
#[raw_tracepoint(tracepoint = "hrtimer_expire_entry")]
pub fn hrtimer_expire_entry(context: RawTracePointContext) -> i32 {
    let timer: u64 = context.arg(0);
    let _ = wake::timer_expired(timer);
    // A soft timer runs with interrupts on, and another probe could then overwrite this CPU's buffers.
    if may_be_watched((bpf_get_current_pid_tgid() >> 32) as u32)
        && KernelMemory
            .byte(timer, kernel!(timer_is_soft))
            .is_none_or(|is_soft| is_soft == 0)
    {
        let _ = tick::ticked();
    }
    0
}

/// Attached only while new JVMs are wanted.
#[raw_tracepoint(tracepoint = "task_rename")]
pub fn task_rename(context: RawTracePointContext) -> i32 {
    let _ = launch::renamed(context.arg(1));
    0
}

/// Attached only while a client watches a JVM whose carriers are held in page faults.
#[cfg(bpf_target_arch = "x86_64")]
#[raw_tracepoint(tracepoint = "page_fault_user")]
pub fn page_fault_user(context: RawTracePointContext) -> i32 {
    let _ = fault::faulted(context.arg(0));
    0
}

/// Takes the place of `page_fault_user` on arm64.
#[cfg(bpf_target_arch = "aarch64")]
#[aya_ebpf::macros::kprobe]
pub fn handle_mm_fault(context: ProbeContext) -> u32 {
    let _ = context.arg(1).and_then(fault::faulted);
    0
}

/// Attached to the native functions that were seen holding a carrier.
#[uprobe]
pub fn native_entry(context: ProbeContext) -> u32 {
    let _ = calls::entered(&context);
    0
}
