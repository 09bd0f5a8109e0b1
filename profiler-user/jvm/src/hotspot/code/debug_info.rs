//! The debug information of compiled methods: which Java frames a return address stands for,
//! and where they keep their locked objects.

use std::cmp::Ordering;
use std::rc::Rc;

use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::offsets::upcall_stub;

use super::code_cache::{CodeSite, CodeSiteKind, MonitorLocation, ScopeDesc};
use super::nmethod::NmethodSections;
use crate::arch::VMREG_FP;
use crate::hotspot::compressed_stream::CompressedStream;
use crate::hotspot::vm::Vm;
use crate::model::Tier;
use crate::process::Region;

const INLINING_LIMIT: usize = 256;
const MONITOR_LIMIT: u32 = 64;
/// Enough for a scope, or for [`MONITOR_LIMIT`] monitors.
const WINDOW_BYTES: u64 = 1024;
/// `CompLevel_full_optimization` in share/compiler/compilerDefinitions.hpp.
const C2_LEVEL: u8 = 4;

impl Vm {
    pub(crate) fn site(&self, pc: u64) -> Option<Rc<CodeSite>> {
        let code = &self.code;
        if let Some(site) = code.sites.borrow().get(&pc)
            && (site.checked.get() == self.generation.get()
                || code.is_current(&self.memory, site) == Some(true))
        {
            site.checked.set(self.generation.get());
            return Some(site.clone());
        }
        let site = Rc::new(self.read_site(pc)?);
        // It may have been freed while it was read.
        code.is_current(&self.memory, &site)?.then_some(())?;
        // Stubs for the FFM API can be freed too, and have no compile id to check, so they are not
        // cached.
        if !matches!(
            site.kind,
            CodeSiteKind::Downcall | CodeSiteKind::Upcall { .. }
        ) {
            self.make_room(site.bytes())?;
            code.sites.borrow_mut().insert(pc, site.clone());
        }
        Some(site)
    }

    fn read_site(&self, pc: u64) -> Option<CodeSite> {
        let (code, memory) = (&self.code, &self.memory);
        let blob = code.find_blob(memory, pc)?;
        let name = memory.string(memory.word(blob, code.blob_name)?, 64)?;
        let mut compile_id = None;
        // The names of the stubs are in cpu/x86/downcallLinker_x86_64.cpp and
        // upcallLinker_x86_64.cpp, and are the same on arm64.
        let kind = match name.as_str() {
            "nmethod" | "native nmethod" => {
                compile_id = Some(memory.int(blob, code.nmethod.compile_id)?);
                self.read_compiled_site(blob, pc)?
            }
            _ if name.starts_with("nep_invoker_blob") => CodeSiteKind::Downcall,
            _ if name.starts_with("upcall_stub") => CodeSiteKind::Upcall {
                anchor_slots: upcall_stub::FRAME_DATA_OFFSET
                    .map(|field| memory.int(blob, code.blob_size + field).unwrap_or(0)),
            },
            _ => CodeSiteKind::Stub,
        };
        let frame_words = memory.int(blob, code.blob_frame_words)? as i32;
        Some(CodeSite {
            kind,
            frame_bytes: u64::try_from(frame_words).unwrap_or(0) * 8,
            blob,
            compile_id,
            checked: self.generation.clone(),
        })
    }

    fn read_compiled_site(&self, blob: u64, pc: u64) -> Option<CodeSiteKind> {
        let layout = &self.code.nmethod;
        let head = Region::fetch(&self.memory, blob, layout.size, 4096)?;
        let sections = layout.sections(&head)?;
        let method = self.method(head.word(blob, layout.method)?)?;
        let original_pc_slot = head.int(blob, layout.original_pc)?;
        let offset = i32::try_from(pc.checked_sub(sections.code)?).ok()?;
        let tier = match head.byte(blob, layout.level)? {
            _ if method.is_native => Tier::Native,
            C2_LEVEL => Tier::C2,
            _ => Tier::C1,
        };
        let method_alone = |locks| {
            vec![ScopeDesc {
                method: method.clone(),
                line: None,
                bytecode_index: 0,
                locks,
            }]
        };
        let (scopes, exact) = if method.is_native {
            let lock = method.is_synchronized.then_some(MonitorLocation::Elsewhere);
            (method_alone(Vec::from_iter(lock)), true)
        } else if sections.deopt_handlers.contains(&pc) {
            return Some(CodeSiteKind::Deoptimized { original_pc_slot });
        } else {
            match self.innermost_scope(&sections, offset)? {
                (0, _) => (method_alone(Vec::new()), false),
                (scope, exact) => (self.scopes(&sections, scope)?, exact),
            }
        };
        (scopes.last()?.method.name == method.name).then_some(CodeSiteKind::Compiled {
            tier,
            scopes,
            exact,
            pushed: offset >= (head.short(blob, layout.frame_complete)? as i16).into(),
            original_pc_slot,
        })
    }

    /// Searches the sorted `PcDesc`s for the first at or after `offset`, and says whether it is at
    /// it. Zero stands for no scope, as it does in HotSpot.
    fn innermost_scope(&self, sections: &NmethodSections, offset: i32) -> Option<(u32, bool)> {
        let layout = &self.code.nmethod;
        let mut low = 0;
        let bytes = sections.pcs.end.checked_sub(sections.pcs.start)?;
        let mut high = bytes.checked_div(layout.pc_size.into())?;
        while low < high {
            let middle = low.midpoint(high);
            let entry = sections.pcs.start + middle * u64::from(layout.pc_size);
            match (self.memory.int(entry, layout.pc_offset)? as i32).cmp(&offset) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Some((self.memory.int(entry, layout.pc_scope)?, true)),
            }
        }
        let next = sections.pcs.start + low * u64::from(layout.pc_size);
        if next >= sections.pcs.end {
            return Some((0, false));
        }
        Some((self.memory.int(next, layout.pc_scope)?, false))
    }

    /// The format is that of `ScopeDesc::decode_body` in share/code/scopeDesc.cpp.
    fn scopes(&self, sections: &NmethodSections, mut next: u32) -> Option<Vec<ScopeDesc>> {
        let window = |offset: u32| {
            let start = at(sections.scopes.start, offset);
            let length = sections.scopes.end.checked_sub(start)?.min(WINDOW_BYTES);
            self.memory.vector(start, length, WINDOW_BYTES)
        };
        let mut scopes = Vec::new();
        while next != 0 && scopes.len() < INLINING_LIMIT {
            let bytes = window(next)?;
            let mut stream = CompressedStream(&bytes);
            next = stream.unsigned()?;
            let slot = table_entry(sections.metadata, stream.unsigned()?)?;
            let method = self.method(self.memory.word(slot, 0)?)?;
            // The index is stored plus one, and -1 stands for the entry to a synchronized method.
            let bytecode_index = u16::try_from(stream.unsigned()?.saturating_sub(1)).ok()?;
            let (_locals, _expressions) = (stream.unsigned()?, stream.unsigned()?);
            let locks = match stream.unsigned()? {
                0 => Vec::new(),
                monitors => locks(&window(monitors)?, sections.oops)?,
            };
            scopes.push(ScopeDesc {
                line: method.line(bytecode_index),
                method,
                bytecode_index,
                locks,
            });
        }
        (next == 0).then_some(scopes)
    }
}

/// Indexes start at one.
fn table_entry(table: u64, index: u32) -> Option<u64> {
    Some(table.wrapping_add(u64::from(index.checked_sub(1)?) * 8))
}

/// Leaves out locks that the compiler has removed, as they pin nothing.
fn locks(bytes: &[u8], oops: u64) -> Option<Vec<MonitorLocation>> {
    // From share/code/debugInfo.cpp. An object id stands for an object that was never allocated.
    const LOCATION_CODE: u32 = 0;
    const CONSTANT_OOP_CODE: u32 = 2;
    const OBJECT_ID_CODE: u32 = 6;
    let mut stream = CompressedStream(bytes);
    let mut locks = Vec::new();
    for _ in 0..stream.unsigned()?.min(MONITOR_LIMIT) {
        let _lock_record = stream.unsigned()?;
        let lock = match (stream.unsigned()?, stream.unsigned()?) {
            (LOCATION_CODE, location) => lock_at(location),
            (CONSTANT_OOP_CODE, index) => table_entry(oops, index)
                .map_or(MonitorLocation::Elsewhere, MonitorLocation::Constant),
            (OBJECT_ID_CODE, _) => MonitorLocation::Elsewhere,
            _ => return None,
        };
        if stream.byte()? == 0 {
            locks.push(lock);
        }
    }
    Some(locks)
}

/// A `Location` is four bits of type, one bit for "in a register", and the number of a slot or
/// register (share/code/location.hpp).
fn lock_at(location: u32) -> MonitorLocation {
    const NARROW_OOP: u32 = 9;

    let narrow = location & 15 == NARROW_OOP;
    match (location & 16 != 0, location >> 5) {
        (false, slot) => MonitorLocation::Slot {
            offset: slot * 4,
            narrow,
        },
        (true, VMREG_FP) => MonitorLocation::FramePointer { narrow },
        (true, _) => MonitorLocation::Elsewhere,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_locks_in_slots_registers_and_constants_and_skips_removed_ones() {
        let slot = [1, 1, (4 << 5 | 2) + 1, 0];
        let removed = [1, 7, 3, 1];
        let constant = [1, 3, 3, 0];
        // This takes two bytes, each stored plus one: the first from 191 up, and the second in 64s.
        let location = VMREG_FP << 5 | 16 | 9;
        let (low, high) = (191 + (location - 191) % 64, (location - 191) / 64);
        let register = [1, 1, low as u8 + 1, high as u8 + 1, 0];
        let bytes = [&[5][..], &slot, &removed, &constant, &register].concat();
        assert_eq!(
            locks(&bytes, 0x1000).unwrap(),
            [
                MonitorLocation::Slot {
                    offset: 16,
                    narrow: false
                },
                MonitorLocation::Constant(0x1008),
                MonitorLocation::FramePointer { narrow: true }
            ]
        );
    }
}
