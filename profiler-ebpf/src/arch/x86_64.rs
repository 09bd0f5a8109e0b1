//! x86-64. Paths that start with `arch/` are Linux's, and the others HotSpot's.

use bytemuck::{Pod, Zeroable};

/// As `uname -m` and `std::env::consts::ARCH` give it.
pub const MACHINE: &str = "x86_64";

/// Fires on the scheduler's tick where that is no `hrtimer` (arch/x86/include/asm/trace/irq_vectors.h).
pub const TICK_TRACEPOINT: &str = "local_timer_entry";

/// `sizeof(pthread_mutex_t)` and `sizeof(pthread_cond_t)` (glibc's bits/pthreadtypes-arch.h).
pub const PTHREAD_MUTEX_BYTES: u32 = 40;
pub const PTHREAD_COND_BYTES: u32 = 48;

/// `THREAD_SIZE` (arch/x86/include/asm/page_64_types.h).
pub const fn kernel_stack_bytes(has_kasan: bool) -> u32 {
    if has_kasan { 32 << 10 } else { 16 << 10 }
}

/// The registers with which a thread entered the kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// Zero when read from `/proc`, which does not give it.
    pub bp: u64,
    /// [`syscall::NONE`] in a page fault.
    pub syscall: u64,
    /// In a page fault, the first is its address, or zero if that is not known.
    pub arguments: [u64; 6],
}

/// `struct pt_regs`, in words (arch/x86/include/asm/ptrace.h).
pub mod pt_regs {
    pub const BP: u32 = 4;
    /// `di`, `si`, `dx`, `r10`, `r8` and `r9`.
    pub const ARGUMENTS: [u32; 6] = [14, 13, 12, 7, 9, 8];
    /// `orig_ax`.
    pub const SYSCALL: u32 = 15;
    pub const IP: u32 = 16;
    /// `cs`, which [`is_user_mode`] takes.
    pub const MODE: u32 = 17;
    pub const SP: u32 = 19;
    pub const LENGTH: u32 = 21;

    /// The bytes between it and the top of the kernel stack, without and with `CONFIG_X86_FRED`
    /// (`TOP_OF_KERNEL_STACK_PADDING` in arch/x86/include/asm/thread_info.h).
    pub const PADDINGS: [u32; 2] = [0, 16];

    /// Compares with `__USER_CS` (arch/x86/include/asm/segment.h).
    #[inline(always)]
    pub const fn is_user_mode(mode: u64) -> bool {
        mode as u16 == 0x33
    }
}

/// From arch/x86/entry/syscalls/syscall_64.tbl.
pub mod syscall {
    use super::Registers;

    /// What the kernel saves as the number when a fault entered it.
    pub const NONE: u64 = u64::MAX;
    pub const POLL: u64 = 7;
    pub const PPOLL: u64 = 271;
    pub const FUTEX: u64 = 202;
    pub const RESTART: u64 = 219;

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

/// Stack frames (cpu/x86/frame_x86.hpp). A call pushes its return address, and the callee then
/// pushes the caller's frame pointer.
pub mod frame {
    /// Those two words, which lie just below the caller's `sp`.
    pub const LINK_BYTES: u64 = 16;

    // In words from `fp`: `link_offset` and `return_addr_offset`.
    pub const SAVED_FP: i64 = 0;
    pub const RETURN_ADDRESS: i64 = 1;

    // In words from an interpreted frame's `fp`: `interpreter_frame_sender_sp_offset` and so on.
    pub const SENDER_SP: i64 = -1;
    pub const METHOD: i64 = -3;
    pub const LOCALS: i64 = -7;
    pub const BCP: i64 = -8;
    pub const MONITOR_BLOCK_TOP: i64 = -9;

    /// The address of one of these slots.
    #[inline(always)]
    pub const fn slot(fp: u64, words: i64) -> u64 {
        fp.wrapping_add_signed(words * 8)
    }

    /// Where a function returns to, while it is at its first instruction.
    #[inline(always)]
    pub fn return_address_at_entry(stack: &impl crate::memory::ReadMemory, sp: u64) -> Option<u64> {
        stack.word(sp, 0)
    }
}

/// Generational ZGC's coloured pointers (share/gc/z/zAddress.hpp). One of four "remapped" bits is
/// set, and the address starts right above it (`ZPointer::load_shift_lookup` in
/// cpu/x86/gc/z/zAddress_x86.inline.hpp).
pub mod zpointer {
    /// `ZPointerRemappedShift`.
    const REMAPPED_SHIFT: u32 = 12;

    /// Which remapped bit is the lowest one set. Those above it belong to the address.
    #[inline(always)]
    pub const fn remapped_index(coloured: u64) -> u32 {
        const LOWEST_BIT_OF_NIBBLE: u64 = 0b00_01_00_10_00_01_00_11_00_01_00_10_00_01_00_00;
        (LOWEST_BIT_OF_NIBBLE >> ((coloured >> REMAPPED_SHIFT & 15) * 2) & 3) as u32
    }

    #[inline(always)]
    pub const fn uncolour(coloured: u64) -> u64 {
        coloured >> (REMAPPED_SHIFT + 1 + remapped_index(coloured))
    }
}
