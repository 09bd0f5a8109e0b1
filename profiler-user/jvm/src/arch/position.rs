//! Steps from a frame of generated code to its caller.

use pinwatch_ebpf::arch::{Registers, frame, return_at_entry};
use pinwatch_ebpf::memory::ReadMemory;

/// The `pc` of a frame that is in a call. It is saved just below the frame's `sp`.
pub fn return_address_below(stack: &impl ReadMemory, sp: u64) -> Option<u64> {
    stack.word(sp.checked_sub(8)?, 0)
}

/// The registers from which a walk of the stack goes on.
#[derive(Clone, Copy)]
pub struct FramePosition {
    /// As it was saved, which may be with a signature. See [`super::unsigned`].
    pub pc: u64,
    /// HotSpot's `unextended_sp`: as it was before an interpreted callee made room for its locals.
    pub sp: u64,
    pub fp: u64,
    /// Zero but in an innermost frame on arm64.
    pub lr: u64,
}

impl FramePosition {
    pub fn in_call(pc: u64, sp: u64, fp: u64) -> Self {
        Self { pc, sp, fp, lr: 0 }
    }

    pub fn of_registers(registers: &Registers) -> Self {
        Self {
            lr: registers.lr,
            ..Self::in_call(registers.ip, registers.sp, registers.fp)
        }
    }

    /// The frame that has this `sp`, and whose callee has saved its frame pointer.
    pub fn of_sp(stack: &impl ReadMemory, sp: u64) -> Option<Self> {
        Self::caller_of(stack, sp.wrapping_sub(frame::LINK_BYTES))
    }

    /// The caller of the frame that has this frame pointer.
    pub fn caller_of(stack: &impl ReadMemory, fp: u64) -> Option<Self> {
        Some(Self::in_call(
            stack.word(frame::slot(fp, frame::RETURN_ADDRESS), 0)?,
            fp.wrapping_add(frame::LINK_BYTES),
            stack.word(frame::slot(fp, frame::SAVED_FP), 0)?,
        ))
    }

    /// The caller of a function that has yet to build its frame.
    pub fn caller_at_entry(self, stack: &impl ReadMemory) -> Option<Self> {
        let (pc, sp) = return_at_entry(stack, self.sp, self.lr)?;
        Some(Self::in_call(pc, sp, self.fp))
    }

    /// The caller of a stub whose frame has no stated size. Routines such as array copies keep a
    /// frame pointer. On arm64, one that has not saved the link register there has no frame.
    pub fn caller_of_stub(self, stack: &impl ReadMemory) -> Option<Self> {
        let is_own = |saved: &Self| {
            self.lr == 0 || super::unsigned(saved.pc, self.pc) == super::unsigned(self.lr, self.pc)
        };
        match Self::caller_of(stack, self.fp).filter(is_own) {
            None if self.lr != 0 => self.caller_at_entry(stack),
            saved => saved,
        }
    }
}
