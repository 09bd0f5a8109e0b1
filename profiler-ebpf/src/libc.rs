//! What pinwatch knows of the C library on which HotSpot builds its locks.
//!
//! musl's files are named by their path in its source.

use crate::arch::{GLIBC_MUTEX_BYTES, Registers};
use crate::memory::{ReadMemory, at};

/// `sizeof(pthread_cond_t)`, in both libraries and on both architectures.
pub const CONDITION_BYTES: u32 = 48;
/// `sizeof(pthread_mutex_t)` in include/alltypes.h.in.
const MUSL_MUTEX_BYTES: u32 = 40;

// `struct waiter` in src/thread/pthread_cond_timedwait.c.
const WAITER_PREV: u32 = 0;
const WAITER_BARRIER: u64 = 20;
// `_c_shared`, `_c_head` and `_c_tail` in src/internal/pthread_impl.h.
const CONDITION_SHARED: u32 = 0;
const CONDITION_HEAD: u32 = 8;
const CONDITION_TAIL: u32 = 40;

/// How many later waiters on the same condition are passed to reach the newest.
const WAITER_LIMIT: u32 = 16;
/// The frames of `pthread_cond_timedwait` and of what it calls take fewer words than this.
const WAIT_FRAME_WORDS: u32 = 48;

pub const fn mutex_bytes(is_musl: bool) -> u32 {
    if is_musl {
        MUSL_MUTEX_BYTES
    } else {
        GLIBC_MUTEX_BYTES
    }
}

/// For a thread that sleeps on a condition variable, an address in one of that variable's last two
/// words. For any other futex it is meaningless, or zero.
///
/// With glibc that is the futex itself, `__g_signals` (bits/thread-shared-types.h).
#[inline(always)]
pub fn awaited_condition<P: ReadMemory>(memory: &P, is_musl: bool, registers: &Registers) -> u64 {
    let futex = registers.arguments[0];
    if is_musl {
        musl_condition(memory, futex, registers.sp)
    } else {
        futex
    }
}

/// musl's futex is in a list node on the waiter's stack, and the node does not point to its
/// condition. But the frames of the wait have saved a pointer to the condition, to the mutex before
/// it, or to the HotSpot lock that holds both. The right one is that which leads back to the list.
#[inline(never)]
fn musl_condition<P: ReadMemory>(memory: &P, futex: u64, sp: u64) -> u64 {
    let mut newest = futex.wrapping_sub(WAITER_BARRIER);
    if newest.wrapping_sub(sp) > u64::from(WAIT_FRAME_WORDS * 8) {
        return 0;
    }
    for _ in 0..WAITER_LIMIT {
        match memory.word(newest, WAITER_PREV) {
            None | Some(0) => break,
            Some(later) => newest = later,
        }
    }
    for index in 0..WAIT_FRAME_WORDS {
        let saved = memory.word(sp, index * 8).unwrap_or(0);
        for distance in [0, MUSL_MUTEX_BYTES, 8 + MUSL_MUTEX_BYTES] {
            let condition = at(saved, distance);
            // A read that faults is slow, and other words of the stack point to the node too.
            if saved >> 16 != 0
                && saved.wrapping_sub(sp) >> 16 != 0
                && memory.word(condition, CONDITION_HEAD) == Some(newest)
                && memory.word(condition, CONDITION_SHARED) == Some(0)
            {
                return at(condition, CONDITION_TAIL);
            }
        }
    }
    0
}
