//! What depends on the processor, for the probes and the code that they share with userspace.
//! `pinwatch_jvm::arch` has the rest.
//!
//! Paths that start with `arch/` or `include/` are Linux's, and the others HotSpot's.

use bytemuck::{Pod, Zeroable};

#[cfg_attr(
    any(target_arch = "aarch64", bpf_target_arch = "aarch64"),
    path = "aarch64.rs"
)]
#[cfg_attr(
    any(target_arch = "x86_64", bpf_target_arch = "x86_64"),
    path = "x86_64.rs"
)]
mod port;

pub use port::*;

/// The registers with which a thread entered the kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// The frame pointer. Zero when read from `/proc`, which does not give it.
    pub fp: u64,
    /// The link register of arm64. Zero on x86-64, and when read from `/proc`.
    pub lr: u64,
    /// [`crate::syscall::NONE`] in a page fault.
    pub syscall: u64,
    /// In a page fault, the first is its address, or zero if that is not known.
    pub arguments: [u64; 6],
}

/// HotSpot's stack frames (cpu/x86/frame_x86.hpp and cpu/aarch64/frame_aarch64.hpp). Each starts
/// with its return address and the caller's frame pointer.
pub mod frame {
    /// Those two words, which lie just below the caller's `sp`.
    pub const LINK_BYTES: u64 = 16;

    // In words from `fp`: `link_offset` and `return_addr_offset`.
    pub const SAVED_FP: i64 = 0;
    pub const RETURN_ADDRESS: i64 = 1;

    // In words from an interpreted frame's `fp`: `interpreter_frame_sender_sp_offset` and so on.
    pub const SENDER_SP: i64 = -1;
    pub const METHOD: i64 = -3;
    pub const LOCALS: i64 = super::INTERPRETER_LOCALS;
    pub const BCP: i64 = LOCALS - 1;
    pub const MONITOR_BLOCK_TOP: i64 = BCP - 1;

    /// The address of one of these slots.
    #[inline(always)]
    pub const fn slot(fp: u64, words: i64) -> u64 {
        fp.wrapping_add_signed(words * 8)
    }
}

/// Generational ZGC's coloured pointers (share/gc/z/zAddress.hpp), in which one of four "remapped"
/// bits stands out.
pub mod zpointer {
    /// `ZPointerRemappedShift`.
    const REMAPPED_SHIFT: u32 = 12;

    /// Those four, with that one set. On x86-64 the bits above it belong to the address.
    #[inline(always)]
    pub const fn remapped_bits(coloured: u64) -> u64 {
        super::z_remapped_bits(coloured) >> REMAPPED_SHIFT & 15
    }

    #[inline(always)]
    pub const fn remapped_index(coloured: u64) -> u32 {
        const LOWEST_BIT_OF_NIBBLE: u64 = 0b00_01_00_10_00_01_00_11_00_01_00_10_00_01_00_00;
        (LOWEST_BIT_OF_NIBBLE >> (remapped_bits(coloured) * 2) & 3) as u32
    }

    #[inline(always)]
    pub const fn uncolour(coloured: u64) -> u64 {
        coloured >> super::z_address_shift(remapped_index(coloured))
    }
}
