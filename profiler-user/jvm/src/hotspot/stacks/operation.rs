//! What tells whether two sleeps of a carrier belong to one blocking Java call.

use std::hash::{DefaultHasher, Hash, Hasher};

use pinwatch_ebpf::abi::{Sleep, flag};
use pinwatch_ebpf::heap::MOVING;
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::pin::Wait;
use pinwatch_ebpf::syscall;

use super::frames::StackWalk;
use crate::arch::unsigned;
use crate::hotspot::vm::Vm;
use crate::model::{Fingerprint, Operation};
use crate::process::MemorySnapshot;

/// How much of the callers' frames is hashed. The variables of a loop round the call are in the
/// nearest frames.
const FINGERPRINT_WORDS: usize = 512;

impl Vm {
    pub(crate) fn operation(
        &self,
        sleep: &Sleep,
        walk: &StackWalk,
        snapshot: &MemorySnapshot,
    ) -> Operation {
        let identity = match Wait::from_number(sleep.wait) {
            Wait::Park
            | Wait::Handover
            | Wait::MonitorEnter
            | Wait::ObjectWait
            | Wait::ClassInit => Some(sleep.operation),
            _ => None,
        };
        Operation {
            frame_address: match sleep.anchor.sp {
                0 => sleep.registers.sp,
                sp => sp,
            },
            identity,
            callers: match identity {
                None => self.fingerprint(sleep, walk, snapshot),
                Some(_) => None,
            },
            call_start_ns: None,
            transfers: Some(sleep.transfers).filter(|&count| count != 0),
            uninterruptible: sleep.flags & flag::UNINTERRUPTIBLE != 0,
        }
    }

    /// Hashes the callers' frames, which stay the same during one call and mostly differ at the
    /// next. Compiled code spills its variables before a call, so they are on the stack.
    fn fingerprint(
        &self,
        sleep: &Sleep,
        walk: &StackWalk,
        snapshot: &MemorySnapshot,
    ) -> Option<Fingerprint> {
        let (mut all, mut without_references) = (DefaultHasher::new(), DefaultHasher::new());
        walk.frames.first()?;
        for frame in walk.frames.iter().take(8) {
            (&frame.method.name, frame.line).hash(&mut without_references);
        }
        if sleep.registers.syscall == syscall::NONE {
            // A fault that is retried comes back with the same registers.
            sleep.registers.hash(&mut without_references);
        }
        let heap = self.view().heap();
        let refers = |address: u64| self.heap_addresses.contains(&address);
        let narrow_refers = |half: u32| heap.layout.reference_size == 4 && refers(heap.widen(half));
        for slot in walk.callers.clone().step_by(8).take(FINGERPRINT_WORDS) {
            let word = snapshot.word(slot, 0)?;
            let code = &self.code.addresses;
            if code.contains(&unsigned(word, code.end)) || walk.deoptimization_slots.contains(&slot)
            {
                continue;
            }
            word.hash(&mut all);
            let halves = if refers(word) {
                [0, 0]
            } else {
                [word as u32, (word >> 32) as u32]
            };
            halves
                .map(|half| if narrow_refers(half) { 0 } else { half })
                .hash(&mut without_references);
        }
        let counted = self.moves_only_in_pauses() && sleep.epoch != MOVING;
        Some(Fingerprint {
            all: all.finish(),
            without_references: without_references.finish(),
            heap_epoch: counted.then_some(sleep.epoch),
        })
    }
}
