//! Methods: their names, source files and lines.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use pinwatch_ebpf::memory::{ReadMemory, at};

use super::origin::ClassOrigin;
use super::read_set::ReadSet;
use crate::hotspot::classes::Classes;
use crate::hotspot::compressed_stream::{line_at, line_table};
use crate::hotspot::layout::vm_structs::{Missing, VmStructs};
use crate::process::{Region, Remote};

// `JVM_ACC_SYNCHRONIZED` and `JVM_ACC_NATIVE` in classfile_constants.h.
const ACCESS_SYNCHRONIZED: u16 = 0x20;
const ACCESS_NATIVE: u16 = 0x100;
/// `is_hidden` in share/oops/constMethodFlags.hpp, which the tables leave out.
const HIDDEN: u32 = 1 << 12;
const TABLES_LIMIT: u64 = 1 << 20;

pub struct JavaMethod {
    pub address: u64,
    pub holder: u64,
    pub class: Arc<str>,
    pub name: Arc<str>,
    pub file: Option<Arc<str>>,
    pub hidden: bool,
    pub jdk: bool,
    pub origin: ClassOrigin,
    pub is_native: bool,
    pub is_synchronized: bool,
    pub bytecodes: Range<u64>,
    /// When it was decoded. `None` if its class can never be unloaded.
    pub unloadable_read_at: Option<Instant>,
    lines: Vec<(u16, u16)>,
}

impl JavaMethod {
    pub fn line(&self, bytecode_index: u16) -> Option<u32> {
        line_at(&self.lines, bytecode_index)
    }

    pub fn is(&self, (class, name): (&str, &str)) -> bool {
        *self.name == *name && *self.class == *class
    }

    pub fn is_in(&self, packages: &[&str]) -> bool {
        packages.iter().any(|it| self.class.starts_with(it))
    }

    pub fn bytes(&self) -> usize {
        let texts = self.class.len() + self.name.len() + self.file.as_deref().map_or(0, str::len);
        size_of::<Self>() + texts + size_of_val(&*self.lines)
    }
}

#[derive(Default)]
pub struct Methods {
    pub cache: RefCell<HashMap<u64, CachedMethod>>,
    // The layouts of `Method` and `ConstMethod`.
    pub size: u32,
    access: u32,
    const_method: u32,
    const_method_bytes: u32,
    pool: u32,
    words: u32,
    flags: u32,
    code_size: u32,
    name: u32,
    has_lines: u32,
}

/// With the generation in which its read set was last found unchanged.
type CachedMethod = (Rc<JavaMethod>, ReadSet, u64);

impl Methods {
    pub fn new(tables: &VmStructs) -> Result<Self, Missing> {
        Ok(Self {
            cache: RefCell::default(),
            size: tables.size("Method")?,
            access: tables.offset("Method::_access_flags")?,
            const_method: tables.offset("Method::_constMethod")?,
            const_method_bytes: tables.size("ConstMethod")?,
            pool: tables.offset("ConstMethod::_constants")?,
            words: tables.offset("ConstMethod::_constMethod_size")?,
            flags: tables.offset("ConstMethod::_flags._flags")?,
            code_size: tables.offset("ConstMethod::_code_size")?,
            name: tables.offset("ConstMethod::_name_index")?,
            has_lines: tables.constant("ConstMethodFlags::_misc_has_linenumber_table")?,
        })
    }

    pub fn read(&self, classes: &Classes, memory: &Remote, address: u64) -> Option<JavaMethod> {
        let const_method = memory.word(address, self.const_method)?;
        let head = Region::fetch(memory, const_method, self.const_method_bytes, 256)?;
        let pool = head.word(const_method, self.pool)?;
        let flags = head.int(const_method, self.flags)?;
        let start = at(const_method, self.const_method_bytes);
        let bytecodes = start..at(start, head.short(const_method, self.code_size)?.into());
        let lines = if flags & self.has_lines == 0 {
            Vec::new()
        } else {
            let words = head.int(const_method, self.words)?;
            let end = const_method.checked_add(u64::from(words) * 8)?;
            let length = end.checked_sub(bytecodes.end)?;
            line_table(&memory.vector(bytecodes.end, length, TABLES_LIMIT)?)?
        };
        let holder = memory.word(pool, classes.layout.pool_holder)?;
        let file = memory.short(pool, classes.layout.pool_source_file)?;
        let access = memory.short(address, self.access)?;
        let text = |index: u16| classes.pool_symbol(memory, pool, index.into());
        Some(JavaMethod {
            address,
            holder,
            class: classes.name_in(memory, holder)?.into(),
            name: text(head.short(const_method, self.name)?)?.into(),
            file: text(file).map(Arc::from),
            hidden: flags & HIDDEN != 0,
            jdk: false,
            origin: ClassOrigin::default(),
            is_native: access & ACCESS_NATIVE != 0,
            is_synchronized: access & ACCESS_SYNCHRONIZED != 0,
            bytecodes,
            unloadable_read_at: None,
            lines,
        })
    }
}
