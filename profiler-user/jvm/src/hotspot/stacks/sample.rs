//! Decodes the stack of a carrier that a timer has interrupted.

use pinwatch_ebpf::abi::{Registers, Sleep, flag};

use super::frames::{InnermostPc, MIN_TRUSTED_FRAMES};
use crate::arch::{FramePosition, NATIVE_FP_GIVES_SP};
use crate::hotspot::jdk;
use crate::hotspot::vm::Vm;
use crate::model::{CpuActivity, Stack};
use crate::process::{MemorySnapshot, NativeExit};

const NATIVE_FRAME_LIMIT: usize = 32;
/// `Thread.yield` is among the first frames of a thread that is in it.
const YIELD_DEPTH: usize = 8;

impl Vm {
    /// `None` where the stack is half built, as while it is being thawed. `unwind` leaves the native
    /// frames at the top of the stack.
    pub fn decode_sample(
        &self,
        sample: &Sleep,
        snapshot: &MemorySnapshot,
        unwind: &dyn Fn() -> Option<NativeExit>,
    ) -> Option<(CpuActivity, Stack)> {
        let position = match sample.anchor.sp {
            0 => self.innermost_java_frame(&sample.registers, snapshot, unwind),
            _ => FramePosition::of_anchor(sample.anchor, snapshot),
        };
        let mut walk = self.walk_capture(sample, snapshot, position, InnermostPc::Sampled);
        let is_cut = sample.flags & flag::STACK_CUT != 0 && walk.frames.len() >= MIN_TRUSTED_FRAMES;
        (walk.gap.is_none() || is_cut).then_some(())?;
        let innermost = &walk.frames.first()?.method;
        let activity = if walk.is_in(jdk::THREAD_YIELD, YIELD_DEPTH) {
            CpuActivity::Yielding
        } else if walk.in_downcall || innermost.is_native && !innermost.is_in(&jdk::VM_PACKAGES) {
            CpuActivity::Native
        } else {
            CpuActivity::Computing
        };
        walk.frames
            .iter_mut()
            .for_each(|frame| frame.locked.clear());
        Some((activity, self.stack(&walk, &[], &|| false)))
    }

    /// For a thread that has no anchor. It is in Java code, or in a leaf call of the VM such as for
    /// the time. The VM and the vDSO keep frame pointers, so on x86-64 those lead back to Java without
    /// unwind tables.
    fn innermost_java_frame(
        &self,
        registers: &Registers,
        stack: &MemorySnapshot,
        unwind: &dyn Fn() -> Option<NativeExit>,
    ) -> Option<FramePosition> {
        if !NATIVE_FP_GIVES_SP && !self.code.addresses.contains(&registers.ip) {
            return unwind().map(|exit| exit.caller);
        }
        let caller = |callee: &FramePosition| FramePosition::caller_of(stack, callee.fp);
        std::iter::successors(Some(FramePosition::of_registers(registers)), caller)
            .take(NATIVE_FRAME_LIMIT)
            .find(|position| self.code.addresses.contains(&position.pc))
    }
}
