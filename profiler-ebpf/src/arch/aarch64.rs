//! arm64.

use crate::memory::ReadMemory;

/// As `uname -m` and `std::env::consts::ARCH` give it.
pub const MACHINE: &str = "aarch64";

/// Fires on the scheduler's tick where that is no `hrtimer`. The timer has no tracepoint of its own,
/// and is an ordinary interrupt (`handle_percpu_devid_irq` in kernel/irq/chip.c).
pub const TICK_TRACEPOINT: &str = "irq_handler_entry";

/// The program that sees a page fault's address. The supported kernels have no tracepoint for that
/// on arm64, so it is a kprobe, with the name of its function.
pub const FAULT_PROBE: &str = "handle_mm_fault";

/// Whether the processor may carry out a load before an earlier one.
pub const REORDERS_LOADS: bool = true;

/// `sizeof(pthread_mutex_t)` in glibc's bits/pthreadtypes-arch.h.
pub const GLIBC_MUTEX_BYTES: u32 = 48;

/// `THREAD_SIZE`, which is at least a page (arch/arm64/include/asm/memory.h).
pub const fn kernel_stack_bytes(has_kasan: bool, page_bytes: u32) -> u32 {
    let least = if has_kasan { 32 << 10 } else { 16 << 10 };
    if page_bytes > least {
        page_bytes
    } else {
        least
    }
}

/// `struct pt_regs`, in words (arch/arm64/include/asm/ptrace.h).
pub mod pt_regs {
    pub const FP: u32 = 29;
    pub const LR: Option<u32> = Some(30);
    /// `orig_x0`, since `x0` takes the result, and `x1` to `x5`.
    pub const ARGUMENTS: [u32; 6] = [34, 1, 2, 3, 4, 5];
    /// `syscallno`, which [`syscall_number`] takes.
    pub const SYSCALL: u32 = 35;
    pub const IP: u32 = 32;
    /// `pstate`, which [`is_user_mode`] takes.
    pub const MODE: u32 = 33;
    pub const SP: u32 = 31;
    /// This many words hold all of the above.
    pub const WORDS: usize = 36;

    /// It lies at the very top of the kernel stack (`task_pt_regs` in arch/arm64/include/asm/processor.h).
    pub const PADDINGS: [u32; 1] = [0];

    /// `PSR_MODE_EL0t`, without `PSR_MODE32_BIT`.
    #[inline(always)]
    pub const fn is_user_mode(mode: u64) -> bool {
        mode & 0x1f == 0
    }

    /// The field is a signed 32-bit number.
    #[inline(always)]
    pub const fn syscall_number(word: u64) -> u64 {
        word as i32 as u64
    }
}

/// From include/uapi/asm-generic/unistd.h.
pub mod syscall {
    use crate::arch::Registers;

    pub const FUTEX: u64 = 98;
    pub const RESTART: u64 = 128;

    /// Whether it is `ppoll`. There is no `poll`.
    #[inline(always)]
    pub const fn is_poll(number: u64) -> bool {
        number == 73
    }

    /// Whether the call only waits for a lock or a moment, or manages memory. The VM does these
    /// for its own needs.
    #[inline(always)]
    pub const fn is_housekeeping(number: u64) -> bool {
        // nanosleep, clock_nanosleep, brk, munmap, mremap, mmap, mprotect, madvise, membarrier
        matches!(
            number,
            FUTEX | 101 | 115 | 214..=216 | 222 | 226 | 233 | 283
        )
    }

    /// Whether the first argument is the file descriptor that the call works on.
    #[inline(always)]
    pub const fn takes_descriptor(number: u64) -> bool {
        matches!(
            number,
            // fcntl, ioctl, flock, ftruncate, fallocate, close, getdents64, lseek, read, write, readv,
            // writev, pread64, pwrite64, preadv, pwritev, sendfile
            25 | 29 | 32 | 46 | 47 | 57 | 61..=71
            // splice, fstat, fsync, fdatasync, sync_file_range, copy_file_range, preadv2, pwritev2
            | 76 | 80 | 82..=84 | 285..=287
            // accept, connect, sendto, recvfrom, sendmsg, recvmsg, accept4, recvmmsg, sendmmsg
            | 202 | 203 | 206 | 207 | 211 | 212 | 242 | 243 | 269
        )
    }

    /// The address of the path that the call names, if it names one.
    #[inline(always)]
    pub const fn path_argument(registers: &Registers) -> Option<u64> {
        match registers.syscall {
            // statfs, truncate
            43 | 45 => Some(registers.arguments[0]),
            // mkdirat, unlinkat, renameat, faccessat, openat, readlinkat, newfstatat, statx, openat2
            34 | 35 | 38 | 48 | 56 | 78 | 79 | 291 | 437 => Some(registers.arguments[1]),
            _ => None,
        }
    }
}

/// `interpreter_frame_locals_offset` in cpu/aarch64/frame_aarch64.hpp. `extended_sp` lies above it.
pub(super) const INTERPRETER_LOCALS: i64 = -8;

/// While a function is at its first instruction: where it returns to, and its caller's `sp`. A call
/// leaves the stack alone.
#[inline(always)]
pub fn return_at_entry(_stack: &impl ReadMemory, sp: u64, lr: u64) -> Option<(u64, u64)> {
    (lr != 0).then_some((lr, sp))
}

/// The bits are stored inverted (`ZPointer::remap_bits` in cpu/aarch64/gc/z/zAddress_aarch64.inline.hpp).
#[inline(always)]
pub(super) const fn z_remapped_bits(coloured: u64) -> u64 {
    !coloured
}

/// `ZPointerLoadShift`, whatever the colour.
#[inline(always)]
pub(super) const fn z_address_shift(_remapped_index: u32) -> u32 {
    16
}
