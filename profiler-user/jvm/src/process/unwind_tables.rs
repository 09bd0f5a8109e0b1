//! Reads from a library's `.eh_frame` how to leave a native frame.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection,
};

use crate::arch::{DWARF_FP, DWARF_SP, DWARF_VENDOR};

/// How to step from one instruction's frame to its caller's.
#[derive(Clone, Copy)]
pub struct UnwindRule {
    pub function: u64,
    pub from_fp: bool,
    /// From the frame or stack pointer to the caller's `sp`, from which the other offsets count.
    pub frame_offset: i64,
    pub saved_fp_offset: Option<i64>,
    /// `None` while the return address is still in the link register.
    pub return_address_offset: Option<i64>,
}

/// The address that the linker gave it, and its bytes.
type ElfSection = (u64, Vec<u8>);

pub struct UnwindTables {
    /// Where the process has the library's code.
    pub addresses: Range<u64>,
    /// From the linker's addresses to the process's.
    pub bias: u64,
    pub frames: ElfSection,
    /// Without it a look-up reads every entry, which for libjvm takes milliseconds.
    pub index: Option<ElfSection>,
}

impl UnwindTables {
    pub fn rule(&self, instruction: u64) -> Option<UnwindRule> {
        let linked = instruction.wrapping_sub(self.bias);
        let mut frames = EhFrame::new(&self.frames.1, LittleEndian);
        frames.set_vendor(DWARF_VENDOR);
        let bases = BaseAddresses::default().set_eh_frame(self.frames.0);
        let entry = match &self.index {
            Some((address, bytes)) => {
                let bases = bases.clone().set_eh_frame_hdr(*address);
                let index = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
                (index.table()?).fde_for_address(&frames, &bases, linked, EhFrame::cie_from_offset)
            }
            None => frames.fde_for_address(&bases, linked, EhFrame::cie_from_offset),
        };
        let (entry, mut context) = (entry.ok()?, UnwindContext::new());
        let row = (entry.unwind_info_for_address(&frames, &bases, &mut context, linked)).ok()?;
        let CfaRule::RegisterAndOffset {
            register: register @ (DWARF_SP | DWARF_FP),
            offset,
        } = *row.cfa()
        else {
            return None;
        };
        let saved_at = |register| match row.register(register) {
            RegisterRule::Offset(offset) => Some(offset),
            _ => None,
        };
        Some(UnwindRule {
            function: entry.initial_address().wrapping_add(self.bias),
            from_fp: register == DWARF_FP,
            frame_offset: offset,
            saved_fp_offset: saved_at(DWARF_FP),
            return_address_offset: saved_at(entry.cie().return_address_register()),
        })
    }
}
