//! x86-64.

pub const ELF_MACHINE: u16 = object::elf::EM_X86_64;

pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
pub const DWARF_SP: gimli::Register = gimli::X86_64::RSP;
pub const DWARF_FP: gimli::Register = gimli::X86_64::RBP;

/// `rbp` as a `VMReg`: register 5, at two slots each (cpu/x86/vmreg_x86.inline.hpp). It is the one
/// register in which compiled Java code keeps an object across a call.
pub const VMREG_FP: u32 = 10;

/// `entry_frame_call_wrapper_offset` in cpu/x86/frame_x86.hpp, in words from an entry frame's `fp`.
pub const CALL_WRAPPER_SLOT: i64 = -6;

/// A C function's frame pointer is at the top of its frame, so it also gives the caller's `sp`.
pub const NATIVE_FP_GIVES_SP: bool = true;

/// Return addresses carry no signature here.
pub const fn unsigned(return_address: u64, _code_address: u64) -> u64 {
    return_address
}
