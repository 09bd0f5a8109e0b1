//! Notes the address of a page fault, which the kernel keeps nowhere that a sleep's probe could read.

use pinwatch_ebpf::abi::{Sleep, ThreadEntry};

use crate::maps::THREADS;
use crate::raw;
use crate::task::Task;

/// A sleep that comes later than this may be in another fault, from after the probe was detached.
const FIRST_SLEEP_NS: u64 = 2_000_000;

#[inline(always)]
pub fn faulted(address: u64) -> Option<()> {
    let thread = raw::entry(&THREADS, &Task::current_tid()?)?;
    thread.fault_address = address;
    thread.faulted_ns = raw::now_ns();
    Some(())
}

/// The thread sleeps outside any system call.
#[inline(always)]
pub fn blocked(thread: &ThreadEntry, sleep: &mut Sleep) {
    let is_same_fault = sleep.header.time_ns.wrapping_sub(thread.faulted_ns) < FIRST_SLEEP_NS;
    sleep.registers.arguments[0] = if is_same_fault {
        thread.fault_address
    } else {
        0
    };
}
