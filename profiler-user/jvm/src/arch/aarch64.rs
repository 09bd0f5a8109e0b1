//! arm64.

pub const ELF_MACHINE: u16 = object::elf::EM_AARCH64;

/// Lets the tables say where a function signs its return address.
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
pub const DWARF_SP: gimli::Register = gimli::AArch64::SP;
pub const DWARF_FP: gimli::Register = gimli::AArch64::X29;

/// `r29` as a `VMReg`, at two slots for each register (cpu/aarch64/vmreg_aarch64.inline.hpp). It is
/// the one register in which compiled Java code keeps an object across a call.
pub const VMREG_FP: u32 = 58;

/// `entry_frame_call_wrapper_offset` in cpu/aarch64/frame_aarch64.hpp, in words from an entry frame's `fp`.
pub const CALL_WRAPPER_SLOT: i64 = -8;

/// GCC puts a function's variables above its frame pointer, so only the unwind tables give the
/// caller's `sp`.
pub const NATIVE_FP_GIVES_SP: bool = false;

/// Removes the signature that pointer authentication puts in the bits above the address. Libraries
/// sign their return addresses, and so does Java code under `-XX:UseBranchProtection`.
///
/// How many bits an address has is the kernel's choice. It maps all code into the same half of the
/// address space, so any other `code_address` in the process shows that.
pub const fn unsigned(return_address: u64, code_address: u64) -> u64 {
    return_address & u64::MAX.unbounded_shr(code_address.leading_zeros())
}
