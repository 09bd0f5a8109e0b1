//! The system calls that pinwatch tells apart. Their numbers are in [`crate::arch`].

pub use crate::arch::syscall::*;

/// What the kernel saves as the number when a fault entered it.
pub const NONE: u64 = u64::MAX;

// From include/uapi/linux/futex.h.
pub const FUTEX_WAIT_PRIVATE: u64 = 128;
const FUTEX_WAIT_BITSET_PRIVATE: u64 = 137;
const FUTEX_CLOCK_REALTIME: u64 = 256;

/// The call that a thread is really in, given its number and its second argument.
///
/// After a stop or a freeze, Linux resumes a wait that has a time limit as `restart_syscall`, with
/// the arguments still in their registers (`futex_wait` in kernel/futex/waitwake.c). The other calls
/// that restart so have a flag, a pointer or a number of descriptors where a futex has its operation.
#[inline(always)]
pub const fn resumed(number: u64, second_argument: u64) -> u64 {
    match (number, second_argument & !FUTEX_CLOCK_REALTIME) {
        (RESTART, FUTEX_WAIT_PRIVATE | FUTEX_WAIT_BITSET_PRIVATE) => FUTEX,
        _ => number,
    }
}
