//! x86-64.

use crate::memory::ReadMemory;

/// As `uname -m` and `std::env::consts::ARCH` give it.
pub const MACHINE: &str = "x86_64";

/// Fires on the scheduler's tick where that is no `hrtimer` (arch/x86/include/asm/trace/irq_vectors.h).
pub const TICK_TRACEPOINT: &str = "local_timer_entry";

/// The program that sees a page fault's address. It has the name of its tracepoint.
pub const FAULT_PROBE: &str = "page_fault_user";

/// Whether the processor may carry out a load before an earlier one.
pub const REORDERS_LOADS: bool = false;

/// `sizeof(pthread_mutex_t)` in glibc's bits/pthreadtypes-arch.h.
pub const GLIBC_MUTEX_BYTES: u32 = 40;

/// `THREAD_SIZE` (arch/x86/include/asm/page_64_types.h).
pub const fn kernel_stack_bytes(has_kasan: bool, _page_bytes: u32) -> u32 {
    if has_kasan { 32 << 10 } else { 16 << 10 }
}

/// `struct pt_regs`, in words (arch/x86/include/asm/ptrace.h).
pub mod pt_regs {
    pub const FP: u32 = 4;
    pub const LR: Option<u32> = None;
    /// `di`, `si`, `dx`, `r10`, `r8` and `r9`.
    pub const ARGUMENTS: [u32; 6] = [14, 13, 12, 7, 9, 8];
    /// `orig_ax`.
    pub const SYSCALL: u32 = 15;
    pub const IP: u32 = 16;
    /// `cs`, which [`is_user_mode`] takes.
    pub const MODE: u32 = 17;
    pub const SP: u32 = 19;
    /// This many words hold all of the above.
    pub const WORDS: usize = 20;

    /// The bytes between it and the top of the kernel stack, without and with `CONFIG_X86_FRED`
    /// (`TOP_OF_KERNEL_STACK_PADDING` in arch/x86/include/asm/thread_info.h).
    pub const PADDINGS: [u32; 2] = [0, 16];

    /// Compares with `__USER_CS` (arch/x86/include/asm/segment.h).
    #[inline(always)]
    pub const fn is_user_mode(mode: u64) -> bool {
        mode as u16 == 0x33
    }

    #[inline(always)]
    pub const fn syscall_number(word: u64) -> u64 {
        word
    }
}

/// From arch/x86/entry/syscalls/syscall_64.tbl.
pub mod syscall {
    use crate::arch::Registers;

    pub const FUTEX: u64 = 202;
    pub const RESTART: u64 = 219;

    /// Whether it is `poll` or `ppoll`.
    #[inline(always)]
    pub const fn is_poll(number: u64) -> bool {
        matches!(number, 7 | 271)
    }

    /// Whether the call only waits for a lock or a moment, or manages memory. The VM does these
    /// for its own needs.
    #[inline(always)]
    pub const fn is_housekeeping(number: u64) -> bool {
        // mmap, mprotect, munmap, brk, mremap, madvise, nanosleep, clock_nanosleep, membarrier
        matches!(number, FUTEX | 9..=12 | 25 | 28 | 35 | 230 | 324)
    }

    /// Whether the first argument is the file descriptor that the call works on.
    #[inline(always)]
    pub const fn takes_descriptor(number: u64) -> bool {
        matches!(
            number,
            // read, write, close, fstat, lseek, ioctl, pread64, pwrite64, readv, writev, sendfile
            0 | 1 | 3 | 5 | 8 | 16..=20 | 40
            // connect, accept, sendto, recvfrom, sendmsg, recvmsg, accept4, recvmmsg, sendmmsg
            | 42..=47 | 288 | 299 | 307
            // fcntl, flock, fsync, fdatasync, ftruncate, getdents64, splice, sync_file_range
            | 72..=75 | 77 | 217 | 275 | 277
            // fallocate, preadv, pwritev, copy_file_range, preadv2, pwritev2
            | 285 | 295 | 296 | 326..=328
        )
    }

    /// The address of the path that the call names, if it names one.
    #[inline(always)]
    pub const fn path_argument(registers: &Registers) -> Option<u64> {
        match registers.syscall {
            // open, stat, lstat, access, truncate, rename, mkdir, rmdir, unlink, readlink, statfs
            2 | 4 | 6 | 21 | 76 | 82..=84 | 87 | 89 | 137 => Some(registers.arguments[0]),
            // openat, mkdirat, newfstatat, unlinkat, renameat, readlinkat, faccessat, statx, openat2
            257 | 258 | 262..=264 | 267 | 269 | 332 | 437 => Some(registers.arguments[1]),
            _ => None,
        }
    }
}

/// `interpreter_frame_locals_offset` in cpu/x86/frame_x86.hpp.
pub(super) const INTERPRETER_LOCALS: i64 = -7;

/// While a function is at its first instruction: where it returns to, and its caller's `sp`. The
/// call has pushed the first.
#[inline(always)]
pub fn return_at_entry(stack: &impl ReadMemory, sp: u64, _lr: u64) -> Option<(u64, u64)> {
    Some((stack.word(sp, 0)?, sp.wrapping_add(8)))
}

/// `ZPointer::remap_bits` in cpu/x86/gc/z/zAddress_x86.inline.hpp, without its mask.
#[inline(always)]
pub(super) const fn z_remapped_bits(coloured: u64) -> u64 {
    coloured
}

/// The address starts right above the remapped bit that is set (`ZPointer::load_shift_lookup`).
#[inline(always)]
pub(super) const fn z_address_shift(remapped_index: u32) -> u32 {
    13 + remapped_index
}
