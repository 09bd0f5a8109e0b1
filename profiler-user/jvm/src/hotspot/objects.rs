//! Reads Java objects by field name.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use pinwatch_ebpf::abi::ThreadIdentity;
use pinwatch_ebpf::arch::zpointer;
use pinwatch_ebpf::copying::NAME_BYTES;
use pinwatch_ebpf::heap::{Heap, MOVING};
use pinwatch_ebpf::layout::collector;
use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::offsets::LAYOUT_HELPER_HEADER_SIZE;
use pinwatch_ebpf::threads::JvmView;

use super::jdk::JavaField;
use super::vm::Vm;
use crate::model::JavaThread;
use crate::process::{MemorySnapshot, Remote, SnapshotWriter};

const ATTEMPTS: usize = 4;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_micros(500);

/// An object is its address, good until the next collection. A null field reads as `None`.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub vm: &'a Vm,
    pub memory: &'a Remote,
}

impl Vm {
    pub(super) fn objects<'a>(&'a self, memory: &'a Remote) -> Objects<'a> {
        Objects { vm: self, memory }
    }
}

impl<'a> Objects<'a> {
    pub fn view(self) -> JvmView<'a, Remote> {
        JvmView {
            memory: self.memory,
            layout: &self.vm.layout,
        }
    }

    pub fn heap(self) -> Heap<'a, Remote> {
        self.view().heap()
    }

    /// Runs `read` until no collection has overlapped it. A concurrent collector may recycle
    /// memory without a sign, so under one, two runs must also agree.
    pub fn read_confirmed<T: PartialEq>(self, read: impl Fn() -> Option<T>) -> Option<T> {
        self.read_between_collections(|| {
            read().filter(|value| self.vm.moves_only_in_pauses() || Some(value) == read().as_ref())
        })
    }

    /// Runs `read` until no collection has overlapped it, without a second run to confirm it. For
    /// values that change all the time.
    pub fn read_between_collections<T>(self, read: impl Fn() -> Option<T>) -> Option<T> {
        let heap = self.vm.view().heap();
        for _ in 0..ATTEMPTS {
            let epoch = heap.epoch();
            if epoch == MOVING {
                thread::sleep(PAUSE_BETWEEN_ATTEMPTS);
                continue;
            }
            let value = read();
            if heap.epoch() == epoch {
                return value;
            }
        }
        None
    }

    pub fn class_name(self, object: u64) -> Option<String> {
        self.vm.classes.recent_name(self.heap().class(object)?)
    }

    pub fn offset(self, object: u64, field: &JavaField) -> Option<u32> {
        let class = self.heap().class(object)?;
        Some(self.vm.classes.field(class, field)?.offset)
    }

    pub fn object(self, object: u64, field: &JavaField) -> Option<u64> {
        self.object_at(object, self.offset(object, field)?)
    }

    /// A field of an object that may be of any class. `None` unless it is of one that declares it.
    pub fn checked_object(self, object: u64, field: &JavaField) -> Option<u64> {
        let classes = &self.vm.classes;
        let class = classes.ancestor(self.heap().class(object)?, field.classes)?;
        self.object_at(object, classes.field(class, field)?.offset)
    }

    pub fn is_instance(self, object: u64, classes: &'static [&'static str]) -> bool {
        let class = self.heap().class(object);
        class.is_some_and(|class| self.vm.classes.ancestor(class, classes).is_some())
    }

    pub fn object_at(self, object: u64, offset: u32) -> Option<u64> {
        self.heap()
            .field(object, offset)
            .filter(|&found| found != 0)
    }

    /// Follows one field after another.
    pub fn path(self, object: u64, fields: &[&JavaField]) -> Option<u64> {
        fields
            .iter()
            .try_fold(object, |object, field| self.object(object, field))
    }

    pub fn int(self, object: u64, field: &JavaField) -> Option<u32> {
        self.memory.int(object, self.offset(object, field)?)
    }

    pub fn long(self, object: u64, field: &JavaField) -> Option<u64> {
        self.memory.word(object, self.offset(object, field)?)
    }

    /// The object that holds a class's static fields.
    pub fn mirror(self, class: u64) -> Option<u64> {
        self.heap().handle(class, self.vm.classes.layout.mirror)
    }

    pub fn static_object(self, field: &JavaField) -> Option<u64> {
        let (mirror, offset) = self.static_field(field)?;
        self.object_at(mirror, offset)
    }

    /// The mirror that holds a static field, and the field's offset in it.
    pub fn static_field(self, field: &JavaField) -> Option<(u64, u32)> {
        let class = self.vm.classes.boot_class(field.classes[0])?;
        let mirror = self.mirror(class)?;
        Some((mirror, self.vm.classes.field(class, field)?.offset))
    }

    /// Where an array's elements start.
    pub fn array_data(self, array: u64) -> Option<u32> {
        let offset = self.vm.classes.layout.layout_helper + LAYOUT_HELPER_HEADER_SIZE;
        Some(self.memory.byte(self.heap().class(array)?, offset)?.into())
    }

    pub fn element(self, array: u64, index: u32) -> Option<u64> {
        let heap = self.heap().layout;
        (index < self.memory.int(array, heap.array_length)?).then_some(())?;
        let data = at(array, self.array_data(array)?);
        self.object_at(data, index.checked_mul(heap.reference_size)?)
    }

    /// The elements of an array of objects that are not null.
    pub fn elements(self, array: u64, limit: u32) -> Option<impl Iterator<Item = u64>> {
        let heap = self.heap().layout;
        let data = at(array, self.array_data(array)?);
        let length = self.memory.int(array, heap.array_length)?;
        let element = move |index| self.object_at(data, index * heap.reference_size);
        Some((0..length.min(limit)).filter_map(element))
    }

    pub fn length(self, array: u64) -> Option<u32> {
        self.memory.int(array, self.heap().layout.array_length)
    }

    /// The wanted elements in a range that are not null. One read fetches the whole range.
    pub fn elements_in(
        self,
        array: u64,
        range: Range<u32>,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Option<Vec<u64>> {
        let heap = self.heap();
        let size = heap.layout.reference_size;
        let count = range
            .end
            .min(self.length(array)?)
            .checked_sub(range.start)?;
        let start = at(
            at(array, self.array_data(array)?),
            range.start.checked_mul(size)?,
        );
        let bytes = self
            .memory
            .vector(start, count.checked_mul(size)?.into(), 1 << 20)?;
        let element = |(index, slot): (u32, &[u8])| {
            let raw = match slot.try_into() {
                Ok(narrow) => heap.widen(u32::from_ne_bytes(narrow)),
                Err(_) => u64::from_ne_bytes(slot.try_into().ok()?),
            };
            (raw != 0 && is_wanted(index)).then_some(())?;
            heap.resolve(raw).filter(|&object| object != 0)
        };
        Some(
            range
                .zip(bytes.chunks_exact(size as usize))
                .filter_map(element)
                .collect(),
        )
    }

    /// A `String` of at most `limit` characters, all of them in Latin-1.
    pub fn latin1(self, string: u64, limit: u64) -> Option<String> {
        let layout = &self.vm.layout;
        (self.heap().class(string)? == layout.java.string_class).then_some(())?;
        let array = self.object_at(string, layout.java.string_value)?;
        let length = self.length(array)?.into();
        // Without compact strings every string is UTF-16.
        let width = 1 + usize::from(self.memory.byte(string, layout.java.string_coder)? != 0);
        let bytes = self.memory.vector(
            at(array, layout.heap.byte_array_data),
            length,
            limit * width as u64,
        )?;
        let character = |unit: &[u8]| {
            unit[1..]
                .iter()
                .all(|&high| high == 0)
                .then(|| unit[0].into())
        };
        bytes
            .chunks_exact(width)
            .map(character)
            .collect::<Option<Vec<char>>>()
            .map(String::from_iter)
    }

    pub fn thread_id(self, thread: u64) -> Option<u64> {
        let java = &self.vm.layout.java;
        self.view()
            .extends(self.heap().class(thread)?, java.thread_class)
            .then(|| self.memory.word(thread, java.thread_id))?
    }

    pub fn thread(self, thread: u64) -> Option<JavaThread> {
        let mut writer = SnapshotWriter::new(self.memory);
        let mut identity = ThreadIdentity::default();
        self.view().identify(thread, &mut writer, &mut identity);
        decode_thread(&identity, &writer.snapshot)
    }

    /// The object that a word of a frame refers to, if it looks like a reference that ZGC has
    /// coloured. Generational ZGC colours those in a stack chunk when it first visits the chunk.
    pub fn uncoloured(self, word: u64) -> Option<u64> {
        let heap = self.heap();
        let address = match heap.layout.collector {
            collector::Z_SINGLE => word,
            collector::Z_GENERATIONAL if is_coloured_null(word) => return Some(0),
            // The lowest four bits are `ZPointerReservedMask` (share/gc/z/zAddress.hpp).
            collector::Z_GENERATIONAL if word.is_multiple_of(16) => zpointer::uncolour(word),
            _ => return None,
        };
        self.vm
            .heap_addresses
            .contains(&address)
            .then(|| heap.resolve(word))?
    }

    /// The objects that an address on a stack may stand for. A concurrent collector updates a stack
    /// some time after it moves the objects, and generational ZGC leaves no colour on a stack to
    /// say whether it has.
    pub fn stack_objects(self, address: u64) -> Vec<u64> {
        let heap = self.heap();
        let z = &heap.layout.z;
        if heap.layout.collector != collector::Z_GENERATIONAL
            || !self.vm.heap_addresses.contains(&address)
        {
            return heap.resolve(address).into_iter().collect();
        }
        let offset = address & z.offset_mask;
        let moved =
            [z.young_forwardings, z.old_forwardings].map(|table| heap.forwarded(table, offset));
        let moved = moved.into_iter().flatten().filter(|&moved| moved != offset);
        moved
            .map(|moved| address - offset + moved)
            .chain([address])
            .collect()
    }
}

/// Null has colours too: one of four remapped bits, and one of two mark bits for each generation,
/// or else a finalizable bit (share/gc/z/zAddress.hpp).
fn is_coloured_null(word: u64) -> bool {
    let colours = [zpointer::remapped_bits(word), word & 0x0300, word & 0x0cc0];
    word & !0xfff0 == 0 && colours.iter().all(|bits| bits.is_power_of_two())
}

/// Decodes a thread that [`JvmView::identify`] has read.
pub fn decode_thread(identity: &ThreadIdentity, snapshot: &MemorySnapshot) -> Option<JavaThread> {
    (identity.id != 0).then(|| JavaThread {
        id: identity.id,
        name: name(identity, snapshot),
        is_virtual: identity.is_virtual != 0,
    })
}

/// A Java string is Latin-1 or UTF-16.
fn name(identity: &ThreadIdentity, snapshot: &MemorySnapshot) -> Option<String> {
    let bytes = match (identity.name, identity.name_length) {
        (0, _) => return None,
        (_, 0) => &[],
        (address, length) => snapshot.slice(address, length.min(NAME_BYTES) as usize)?,
    };
    let mut name: String = if identity.name_is_utf16 == 0 {
        bytes.iter().copied().map(char::from).collect()
    } else {
        let units = bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes);
        String::from_utf16_lossy(&Vec::from_iter(units))
    };
    if identity.name_length > NAME_BYTES {
        name.push('…');
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use pinwatch_ebpf::abi::PieceKind;

    use super::*;

    fn decoded(bytes: &[u8], length: usize, utf16: bool) -> Option<String> {
        let mut snapshot = MemorySnapshot::default();
        snapshot.add(PieceKind::Plain, 64, bytes);
        name(
            &ThreadIdentity {
                id: 1,
                name: 64,
                name_length: length as u32,
                name_is_utf16: utf16.into(),
                is_virtual: 1,
            },
            &snapshot,
        )
    }

    #[test]
    fn zgcs_colours_are_read_as_this_architecture_stores_them() {
        let (null, pointer) = match std::env::consts::ARCH {
            "aarch64" => (0xd510, 0x0400_0000_1238_d510),
            _ => (0x2510, 0x0100_0000_048e_2510),
        };
        assert!(is_coloured_null(null) && !is_coloured_null(null ^ 0xf000));
        assert_eq!(zpointer::remapped_index(pointer), 1);
        assert_eq!(zpointer::uncolour(pointer), 0x0400_0000_1238);
    }

    #[test]
    fn decodes_both_of_javas_encodings() {
        assert_eq!(decoded(b"caf\xe9", 4, false).unwrap(), "café");
        let bytes: Vec<u8> = "поток-🧵"
            .encode_utf16()
            .flat_map(u16::to_ne_bytes)
            .collect();
        assert_eq!(decoded(&bytes, bytes.len(), true).unwrap(), "поток-🧵");
    }

    #[test]
    fn tells_an_empty_name_from_a_lost_one_and_marks_a_cut() {
        assert_eq!(decoded(b"", 0, false).unwrap(), "");
        assert_eq!(decoded(b"", 3, false), None);
        assert!(
            decoded(&[b'x'; NAME_BYTES as usize], 5000, false)
                .unwrap()
                .ends_with("xx…")
        );
    }
}
