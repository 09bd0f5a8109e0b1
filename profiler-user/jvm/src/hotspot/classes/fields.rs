//! Finds the fields of a class by name.

use std::ptr;
use std::rc::Rc;

use pinwatch_ebpf::memory::{ReadMemory, at};

use super::Classes;
use crate::hotspot::compressed_stream::CompressedStream;
use crate::hotspot::jdk::JavaField;

/// `JVM_ACC_STATIC` in classfile_constants.h.
const ACCESS_STATIC: u32 = 8;
/// Few classes are asked about, and none of them is large.
const FIELD_STREAM_LIMIT: u64 = 1 << 16;
const FIELD_LIMIT: u32 = 1024;
const CACHED_CLASS_LIMIT: usize = 128;

#[derive(Clone, Copy)]
pub struct FoundField {
    pub offset: u32,
    /// The index of its name among the alternatives.
    pub alternative: usize,
}

pub struct FieldInfo {
    name: String,
    offset: u32,
    is_static: bool,
    /// Read only for a library's class. The types of the JDK's fields are known.
    is_reference: bool,
}

/// The fields of a class that may be unloaded, and the addresses of its name and its field stream.
pub type LibraryFields = ([u64; 2], Rc<[FieldInfo]>);

impl Classes {
    /// A field that a JDK class declares, in that class or a subclass. A subclass of the
    /// application's cannot shadow it. A static field's offset is in its class's mirror.
    pub fn field(&self, class: u64, field: &JavaField) -> Option<FoundField> {
        if let Some(&found) = self
            .offsets
            .borrow()
            .get(&(class, ptr::from_ref(field.names)))
        {
            return found;
        }
        let found = self.find_field(class, field);
        let is_certain = || found.is_some() || self.has_field(class, field) == Some(false);
        if self.declared_fields(class).is_some() && is_certain() {
            self.offsets
                .borrow_mut()
                .insert((class, ptr::from_ref(field.names)), found);
        }
        found
    }

    /// Whether a class of the boot loader has the field. `None` if its fields cannot be read.
    pub fn has_field(&self, class: u64, field: &JavaField) -> Option<bool> {
        self.hierarchy(class)
            .try_for_each(|class| self.declared_fields(class).map(drop))?;
        Some(self.find_field(class, field).is_some())
    }

    fn find_field(&self, class: u64, field: &JavaField) -> Option<FoundField> {
        self.hierarchy(class).find_map(|class| {
            let declared = self.declared_fields(class)?;
            let mut names = field.declared_names().enumerate();
            names.find_map(|(alternative, name)| {
                let is_it = |it: &&FieldInfo| it.name == name && it.is_static == field.is_static();
                let offset = declared.iter().find(is_it)?.offset;
                Some(FoundField {
                    offset,
                    alternative,
                })
            })
        })
    }

    /// The fields that a class of the boot loader declares, with those that the VM adds.
    fn declared_fields(&self, class: u64) -> Option<Rc<[FieldInfo]>> {
        if let Some(fields) = self.fields.borrow().get(&class) {
            return Some(fields.clone());
        }
        self.is_boot_class(class)?.then_some(())?;
        let fields: Rc<[FieldInfo]> = self.read_fields(class, false)?.into();
        let mut cache = self.fields.borrow_mut();
        if cache.len() >= CACHED_CLASS_LIMIT {
            cache.clear();
            self.offsets.borrow_mut().clear();
        }
        cache.insert(class, fields.clone());
        Some(fields)
    }

    /// The offset of a field that holds an object, in a class of any loader or in a superclass.
    pub fn reference_field(&self, class: u64, name: &str, is_static: bool) -> Option<u32> {
        self.hierarchy(class).find_map(|class| {
            let declared = self.library_fields(class)?;
            let field = declared
                .iter()
                .find(|it| it.name == name && it.is_static == is_static)?;
            field.is_reference.then_some(field.offset)
        })
    }

    fn library_fields(&self, class: u64) -> Option<Rc<[FieldInfo]>> {
        let word = |offset| self.memory.word(class, offset);
        let identity = [word(self.layout.name)?, word(self.layout.field_stream)?];
        let mut cache = self.library_fields.borrow_mut();
        if let Some((_, fields)) = cache.get(&class).filter(|known| known.0 == identity) {
            return Some(fields.clone());
        }
        let fields: Rc<[FieldInfo]> = self.read_fields(class, true)?.into();
        if cache.len() >= CACHED_CLASS_LIMIT {
            cache.clear();
        }
        cache.insert(class, (identity, fields.clone()));
        Some(fields)
    }

    /// The format is that of `FieldInfoReader::read_field_info` in share/oops/fieldInfo.inline.hpp.
    fn read_fields(&self, class: u64, reads_types: bool) -> Option<Vec<FieldInfo>> {
        let (memory, layout) = (&self.memory, &self.layout);
        let pool = memory.word(class, layout.constants)?;
        let array = memory.word(class, layout.field_stream)?;
        let length = memory.int(array, 0)?.into();
        let bytes = memory.vector(
            at(array, layout.byte_array_data),
            length,
            FIELD_STREAM_LIMIT,
        )?;
        let mut stream = CompressedStream(&bytes);
        let (declared, injected) = (stream.unsigned()?, stream.unsigned()?);
        let count = declared
            .checked_add(injected)
            .filter(|&it| it <= FIELD_LIMIT)?;
        let mut fields = Vec::new();
        for _ in 0..count {
            let name = stream.unsigned()?;
            let signature = stream.unsigned()?;
            let offset = stream.unsigned()?;
            let (access, flags) = (stream.unsigned()?, stream.unsigned()?);
            if flags & !layout.known_flags != 0 {
                // The length of this entry is unknown, so this field and the later ones count as missing.
                break;
            }
            for _ in 0..(flags & layout.optional_parts).count_ones() {
                stream.unsigned()?;
            }
            let symbol = |index: u32| match flags & layout.injected {
                0 => self.pool_symbol(memory, pool, index),
                _ => self.symbol(memory, at(layout.vm_symbols, index.checked_mul(8)?)),
            };
            let name = symbol(name)?;
            (name.len() < 256).then_some(())?;
            fields.push(FieldInfo {
                name,
                offset,
                is_static: access & ACCESS_STATIC != 0,
                is_reference: reads_types && symbol(signature)?.starts_with(['L', '[']),
            });
        }
        Some(fields)
    }
}
