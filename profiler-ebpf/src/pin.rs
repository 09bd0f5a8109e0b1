//! Decides whether a carrier's sleep is a pin, and of which kind.

use crate::arch::Registers;
use crate::carrier_clock::state;
use crate::layout::ThreadLayout;
use crate::libc::awaited_condition;
use crate::memory::ReadMemory;
use crate::offsets::{MUTEX_NAME_AFTER_CONDITION, thread_statistics};
use crate::syscall;

/// What a thread sleeps in.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The VM stopped it: a safepoint, a collection, or one of the VM's own locks. Never a pin.
    Vm = 0,
    Park = 1,
    MonitorEnter = 2,
    ObjectWait = 3,
    /// Another thread is running a class's `<clinit>`.
    ClassInit = 4,
    /// Another thread is linking a class.
    ClassLink = 5,
    /// Another thread is loading a class.
    ClassLoad = 6,
    Native = 7,
    PageFault = 8,
    /// A system call without a change of state: a critical downcall, or a leaf of the VM.
    FromJava = 9,
    /// I/O that the VM does on the thread's behalf, such as logging.
    VmIo = 10,
    /// A park while the JDK calls its scheduler for the virtual thread, mostly for microseconds
    /// on the lock of the timer queue. Only before JDK 24.
    Handover = 11,
    /// A park or a wait for a monitor, in a JVM whose layout is minimal.
    Unclassified = 12,
}

pub const WAIT_KINDS: usize = Wait::Unclassified as usize + 1;

impl Wait {
    pub fn from_number(number: u32) -> Self {
        use Wait::*;
        [
            Park,
            MonitorEnter,
            ObjectWait,
            ClassInit,
            ClassLink,
            ClassLoad,
            Native,
            PageFault,
            FromJava,
            VmIo,
            Handover,
            Unclassified,
        ]
        .into_iter()
        .find(|wait| *wait as u32 == number)
        .unwrap_or(Vm)
    }
}

/// `Parker::_cur_index` outside a park (os/posix/park_posix.hpp).
pub const NOT_PARKED: u32 = u32::MAX;

/// The `ContinuationEntry` of the virtual thread that is mounted on `java_thread`.
///
/// It lies on the thread's own stack, which also rules out a `JavaThread` that has been freed.
#[inline(always)]
pub fn mounted<P: ReadMemory>(
    memory: &P,
    layout: &ThreadLayout,
    java_thread: u64,
    sp: u64,
    stack_base: u64,
) -> Option<u64> {
    memory
        .word(java_thread, layout.continuation_entry)
        .filter(|&entry| sp < entry && entry < stack_base)
}

/// Classifies the sleep of a Java thread.
#[inline(always)]
pub fn classify<P: ReadMemory>(
    memory: &P,
    layout: &ThreadLayout,
    java_thread: u64,
    registers: &Registers,
) -> Option<Wait> {
    let state = memory.int(java_thread, layout.state)?;
    let states = &layout.states;
    Some(if state == states.blocked {
        if registers.syscall != syscall::FUTEX || is_safepoint_barrier(registers) {
            return Some(Wait::Vm);
        }
        if !layout.is_minimal() {
            match blocked_in(memory, layout, java_thread)? {
                Wait::Vm => {}
                wait => return Some(wait),
            }
        }
        let condition = awaited_condition(memory, layout.is_musl != 0, registers);
        if layout.is_minimal() {
            return waits_for_java(memory, layout, java_thread, condition);
        }
        vm_monitor_wait(memory, condition)
    } else if registers.syscall == syscall::NONE {
        Wait::PageFault
    } else if state == states.in_native {
        Wait::Native
    } else if state == states.in_java {
        Wait::FromJava
    } else if state == states.in_vm && !syscall::is_housekeeping(registers.syscall) {
        Wait::VmIo
    } else {
        Wait::Vm
    })
}

/// Classifies with a minimal layout, which lacks the `Parker`. A thread is then taken as parked if
/// its condition variable lies inside its own `JavaThread`.
#[inline(always)]
fn waits_for_java<P: ReadMemory>(
    memory: &P,
    layout: &ThreadLayout,
    java_thread: u64,
    condition: u64,
) -> Option<Wait> {
    let monitors = memory.word(java_thread, layout.pending_monitor)?
        | memory.word(java_thread, layout.waiting_monitor)?;
    let is_parked = condition.wrapping_sub(java_thread) < layout.size.into();
    Some(if is_parked || monitors != 0 {
        Wait::Unclassified
    } else {
        Wait::Vm
    })
}

/// What a thread in the VM's blocked state waits for, as far as its `JavaThread` tells.
#[inline(always)]
pub fn blocked_in<P: ReadMemory>(
    memory: &P,
    layout: &ThreadLayout,
    java_thread: u64,
) -> Option<Wait> {
    let os_thread = memory.word(java_thread, layout.os_thread)?;
    Some(
        if memory.int(os_thread, layout.os_state)? == layout.states.os_runnable {
            Wait::Vm
        } else if memory.word(java_thread, layout.awaited_class)? != 0 {
            Wait::ClassInit
        } else if memory.word(java_thread, layout.waiting_monitor)? != 0 {
            Wait::ObjectWait
        } else if memory.word(java_thread, layout.pending_monitor)? != 0 {
            Wait::MonitorEnter
        } else if memory.int(java_thread, layout.parker_condition)? != NOT_PARKED {
            Wait::Park
        } else {
            Wait::Vm
        },
    )
}

/// The [`state`] of a carrier that sleeps with nothing mounted. The pool parks when it has no work.
#[inline(always)]
pub fn unmounted_state<P: ReadMemory>(memory: &P, layout: &ThreadLayout, java_thread: u64) -> u32 {
    if layout.is_minimal()
        || memory
            .int(java_thread, layout.parker_condition)
            .is_none_or(|condition| condition != NOT_PARKED)
    {
        state::IDLE
    } else if memory.int(java_thread, layout.state) == Some(layout.states.blocked)
        && memory.word(java_thread, layout.pending_monitor) == Some(0)
    {
        state::IN_VM
    } else {
        state::IN_SCHEDULER
    }
}

/// A number that is the same for all sleeps of one operation, and differs for the next.
/// Zero where HotSpot keeps none.
#[inline(always)]
pub fn operation<P: ReadMemory>(
    memory: &P,
    layout: &ThreadLayout,
    java_thread: u64,
    wait: Wait,
) -> Option<u64> {
    let count = match wait {
        Wait::ClassInit => return memory.word(java_thread, layout.awaited_class),
        Wait::MonitorEnter => thread_statistics::CONTENDED_ENTER_COUNT,
        Wait::Park | Wait::ObjectWait => thread_statistics::MONITOR_WAIT_COUNT,
        _ => return Some(0),
    };
    memory.word(memory.word(java_thread, layout.statistics)?, count)
}

/// Whether the thread sleeps on the safepoint barrier. One that leaves `Object.wait` during a
/// safepoint would otherwise still seem to wait.
///
/// The barrier is a plain futex at the start of its own allocation
/// (os/linux/waitBarrier_linux.cpp), and its value is the safepoint counter, which is then odd
/// (share/runtime/safepoint.cpp). The futex of a libc's condition variable never has both that
/// alignment and an odd value.
#[inline(always)]
fn is_safepoint_barrier(registers: &Registers) -> bool {
    let [address, operation, value, ..] = registers.arguments;
    operation as u32 as u64 == syscall::FUTEX_WAIT_PRIVATE && value & 1 == 1 && address & 15 == 0
}

/// Most waits on the VM's own monitors are for the collector, but two are for a class that another
/// thread loads or links. They are known by the first eight bytes of the monitor's name:
/// `SystemDictionary_lock`, and the init monitor that an `InstanceKlass` has in JDK 22 and early
/// updates of 21.
#[inline(always)]
pub fn vm_monitor_wait<P: ReadMemory>(memory: &P, condition: u64) -> Wait {
    const SYSTEM_DICTIONARY: u64 = u64::from_ne_bytes(*b"SystemDi");
    const INSTANCE_KLASS_INIT: u64 = u64::from_ne_bytes(*b"Instance");
    for offset in MUTEX_NAME_AFTER_CONDITION {
        match memory
            .word(condition & !7, offset)
            .and_then(|name| memory.word(name, 0))
        {
            Some(SYSTEM_DICTIONARY) => return Wait::ClassLoad,
            Some(INSTANCE_KLASS_INIT) => return Wait::ClassLink,
            _ => {}
        }
    }
    Wait::Vm
}
