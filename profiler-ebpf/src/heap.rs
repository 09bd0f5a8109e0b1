//! Follows references on the Java heap, under every collector.

use crate::arch::zpointer;
use crate::layout::{HeapLayout, ZLayout, collector, header};
use crate::memory::{ReadMemory, at};
use crate::offsets::oop;

/// Stands for `None` where only one word can be returned. No object has an odd address.
const UNREADABLE: u64 = 1;
/// What [`Heap::epoch`] gives while objects move.
pub const MOVING: u64 = u64::MAX;

/// `lock_mask_in_place` and `marked_value` in share/oops/markWord.hpp.
const MARK_LOCK_BITS: u64 = 0b11;
const MARK_FORWARDED: u64 = 0b11;
/// `ZPointerRememberedMask` in share/gc/z/zAddress.hpp.
const Z_REMEMBERED_BITS: u64 = 0b11 << 4;
/// How many entries of a forwarding table a look-up tries. A table is at most half full, so a
/// longer run is rare.
const Z_PROBE_LIMIT: u64 = 16;

/// An object is its address, and null is zero. `None` is a failed read.
pub struct Heap<'a, P> {
    pub memory: &'a P,
    pub layout: &'a HeapLayout,
}

impl<P: ReadMemory> Heap<'_, P> {
    /// A number that changes when objects may have moved, or [`MOVING`]. Shenandoah's concurrent
    /// moves do not change it.
    #[inline(always)]
    pub fn epoch(&self) -> u64 {
        // One call comes before the reads that it vouches for, and another after them.
        self.memory.order_reads();
        let epoch = self.read_epoch();
        self.memory.order_reads();
        epoch
    }

    #[inline(always)]
    fn read_epoch(&self) -> u64 {
        let Self { memory, layout } = *self;
        let (Some(0), Some(collections)) = (
            memory.byte(layout.collecting, 0),
            memory.int(layout.collections, 0),
        ) else {
            return MOVING;
        };
        let colour = if layout.z.colour == 0 {
            Some(0)
        } else {
            memory.word(layout.z.colour, 0)
        };
        colour.map_or(MOVING, |colour| {
            u64::from(collections) ^ colour.rotate_left(40) >> 1
        })
    }

    /// The object that a field of `object` refers to.
    #[inline(always)]
    pub fn field(&self, object: u64, offset: u32) -> Option<u64> {
        if object == 0 {
            return None;
        }
        readable(self.load(at(object, offset), self.layout.reference_size))
    }

    /// The object of an `OopHandle` at `base + offset`.
    #[inline(always)]
    pub fn handle(&self, base: u64, offset: u32) -> Option<u64> {
        match self.memory.word(base, offset)? {
            0 => Some(0),
            slot => self.root(slot),
        }
    }

    /// The object in a slot that is never compressed.
    #[inline(always)]
    pub fn root(&self, slot: u64) -> Option<u64> {
        readable(self.load(slot, 8))
    }

    /// The `Klass*` of an object.
    #[inline(always)]
    pub fn class(&self, object: u64) -> Option<u64> {
        readable(self.load_class(object))
    }

    /// Whether two addresses are one object. Single-generation ZGC maps each object at three.
    #[inline(always)]
    pub fn same(&self, one: u64, other: u64) -> bool {
        self.canonical(one) == self.canonical(other)
    }

    /// One number for an object, by whichever address it was reached.
    #[inline(always)]
    pub fn canonical(&self, object: u64) -> u64 {
        match self.layout.collector {
            collector::Z_SINGLE => object & self.layout.z.offset_mask,
            _ => object,
        }
    }

    #[inline(always)]
    pub fn widen(&self, narrow: u32) -> u64 {
        match narrow {
            0 => 0,
            _ => self
                .layout
                .reference_base
                .wrapping_add(u64::from(narrow).wrapping_shl(self.layout.reference_shift)),
        }
    }

    #[inline(never)]
    fn load(&self, slot: u64, size: u32) -> u64 {
        let raw = match size {
            4 => self.memory.int(slot, 0).map(|narrow| self.widen(narrow)),
            _ => self.memory.word(slot, 0),
        };
        raw.and_then(|raw| self.resolve(raw)).unwrap_or(UNREADABLE)
    }

    /// Does what the collector's load barrier would, without healing anything.
    #[inline(always)]
    pub fn resolve(&self, raw: u64) -> Option<u64> {
        if raw == 0 {
            return Some(0);
        }
        match self.layout.collector {
            collector::SHENANDOAH => {
                let mark = self.memory.word(raw, 0)?;
                Some(if mark & MARK_LOCK_BITS == MARK_FORWARDED {
                    mark & !7
                } else {
                    raw
                })
            }
            collector::Z_SINGLE => self.resolve_z_single(raw),
            collector::Z_GENERATIONAL => self.resolve_z_generational(raw),
            _ => Some(raw),
        }
    }

    #[inline(always)]
    fn resolve_z_single(&self, raw: u64) -> Option<u64> {
        let z = &self.layout.z;
        let mut offset = raw & z.offset_mask;
        if raw & self.memory.word(z.colour, 0)? != 0 {
            offset = self.forwarded(z.young_forwardings, offset)?;
        }
        // The kernel cannot fault a page in, and each view has page tables of its own.
        let view = z.offset_mask.wrapping_add(1);
        if self.memory.byte(view << 2 | offset, 0).is_some() {
            Some(view << 2 | offset)
        } else if self.memory.byte(view << 1 | offset, 0).is_some() {
            Some(view << 1 | offset)
        } else {
            Some(view | offset)
        }
    }

    #[inline(always)]
    fn resolve_z_generational(&self, raw: u64) -> Option<u64> {
        let z = &self.layout.z;
        if raw >> 16 == 0 {
            return Some(0);
        }
        let colour = zpointer::remapped_index(raw);
        let address = zpointer::uncolour(raw);
        let offset = address & z.offset_mask;
        // The low bit of a colour flips with each young relocation, and the high bit with each old
        // one. The cases are those of `ZBarrier::remap_generation`.
        let forwardings = match colour ^ zpointer::remapped_index(self.memory.word(z.colour, 0)?) {
            0 => return Some(address),
            1 => z.young_forwardings,
            2 => z.old_forwardings,
            _ if raw & Z_REMEMBERED_BITS == Z_REMEMBERED_BITS => z.old_forwardings,
            _ if forwarding(self.memory, z, z.young_forwardings, offset)? != 0 => {
                z.young_forwardings
            }
            _ => z.old_forwardings,
        };
        Some(address & !z.offset_mask | self.forwarded(forwardings, offset)?)
    }

    /// Where ZGC has moved the object at a heap offset: the same offset if it has not.
    #[inline(always)]
    pub fn forwarded(&self, forwardings: u64, offset: u64) -> Option<u64> {
        readable(self.look_up_forwarding(forwardings, offset))
    }

    #[inline(never)]
    fn look_up_forwarding(&self, forwardings: u64, offset: u64) -> u64 {
        look_up_forwarding(self.memory, &self.layout.z, forwardings, offset).unwrap_or(UNREADABLE)
    }

    #[inline(never)]
    fn load_class(&self, object: u64) -> u64 {
        let Self { memory, layout } = *self;
        let narrow = match layout.header {
            header::WIDE => return memory.word(object, oop::KLASS).unwrap_or(UNREADABLE),
            header::COMPRESSED => memory.int(object, oop::KLASS).map(u64::from),
            _ => memory
                .word(object, 0)
                .filter(|mark| mark & MARK_LOCK_BITS != MARK_FORWARDED)
                .map(|mark| mark.wrapping_shr(layout.class_mark_shift)),
        };
        narrow.map_or(UNREADABLE, |narrow| {
            layout
                .class_base
                .wrapping_add(narrow.wrapping_shl(layout.class_shift))
        })
    }
}

#[inline(always)]
fn readable(value: u64) -> Option<u64> {
    (value & 1 == 0).then_some(value)
}

#[inline(always)]
fn forwarding<P: ReadMemory>(
    memory: &P,
    z: &ZLayout,
    forwardings: u64,
    offset: u64,
) -> Option<u64> {
    let granule = offset.wrapping_shr(z.granule_shift);
    memory.word(forwardings.wrapping_add(granule.wrapping_mul(8)), 0)
}

/// An entry is a populated bit, 45 bits of new offset, and 18 bits of index in the old page
/// (share/gc/z/zForwardingEntry.hpp).
#[inline(always)]
fn look_up_forwarding<P: ReadMemory>(
    memory: &P,
    z: &ZLayout,
    forwardings: u64,
    offset: u64,
) -> Option<u64> {
    let table = forwarding(memory, z, forwardings, offset)?;
    if table == 0 {
        return Some(offset);
    }
    let index = offset
        .wrapping_sub(memory.word(table, z.forwarding_start)?)
        .wrapping_shr(memory.int(table, z.forwarding_shift)?);
    let mask = memory.word(table, z.forwarding_length)?.wrapping_sub(1);
    let first = u64::from(forwarding_hash(index as u32));
    for probe in 0..Z_PROBE_LIMIT {
        let slot = ((first + probe) & mask).wrapping_mul(8);
        let entry = memory.word(table.wrapping_add(slot), z.forwarding_entries)?;
        if entry & 1 == 0 {
            return Some(offset);
        }
        if entry >> 46 == index {
            return Some(entry >> 1 & ((1 << 45) - 1));
        }
    }
    None
}

/// Thomas Wang's 32-bit mix, by which ZGC places forwarding entries (`ZHash::uint32_to_uint32`).
#[inline(always)]
fn forwarding_hash(index: u32) -> u32 {
    let fold = |value: u32, shift: u32| value ^ value >> shift;
    let mixed = fold(index.wrapping_mul(32767).wrapping_sub(1), 12);
    fold(fold(mixed.wrapping_mul(5), 4).wrapping_mul(2057), 16)
}
