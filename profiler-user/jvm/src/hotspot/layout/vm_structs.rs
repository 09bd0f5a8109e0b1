//! The VMStructs tables, in which HotSpot describes its own structures, constants and flags
//! (share/runtime/vmStructs.cpp).

use std::collections::HashMap;

use pinwatch_ebpf::memory::{ReadMemory, at};

use crate::process::Remote;

/// Every symbol that leads to the tables starts with this.
pub const SYMBOL_PREFIX: &str = "gHotSpotVM";
const ENTRY_LIMIT: u64 = 8192;
const NAME_LIMIT: usize = 256;

/// Something that this JVM lacks, or has in a form that pinwatch does not know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub what: String,
    /// A missing entry is final, as the tables never change. Anything else may be found at a later
    /// try, once the JVM has started or finished a collection.
    pub is_table_entry: bool,
}

impl Missing {
    pub fn entry(what: &str) -> Self {
        Self {
            what: what.into(),
            is_table_entry: true,
        }
    }

    pub fn part(what: &str) -> Self {
        Self {
            what: what.into(),
            is_table_entry: false,
        }
    }
}

pub trait OrMissing<T> {
    fn or_missing(self, what: &str) -> Result<T, Missing>;
}

impl<T> OrMissing<T> for Option<T> {
    fn or_missing(self, what: &str) -> Result<T, Missing> {
        self.ok_or_else(|| Missing::part(what))
    }
}

/// Fields go by `Type::_name`. Several names separated by `|` are tried in turn, since HotSpot
/// renames and moves fields between releases.
pub struct VmStructs {
    pub memory: Remote,
    /// An offset, or for a static field its address.
    fields: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, u64>,
}

impl VmStructs {
    pub fn read(memory: &Remote, symbols: &HashMap<String, u64>) -> Result<Self, Missing> {
        let cached = &memory.cached();
        let source = TableSymbols {
            memory: cached,
            symbols,
        };
        let columns = ["TypeName", "FieldName", "IsStatic", "Offset", "Address"];
        let fields = source.table("Struct", columns, |owner, cells| {
            let [_, name, is_static, offset, address] = cells;
            let name = cached.string(cached.word(name, 0)?, NAME_LIMIT)?;
            let is_static = cached.int(is_static, 0)? != 0;
            let place = cached.word(if is_static { address } else { offset }, 0)?;
            Some((format!("{owner}::{name}"), place))
        })?;
        let word = |name, [_, value]: [u64; 2]| Some((name, cached.word(value, 0)?));
        let int = |name, [_, value]: [u64; 2]| Some((name, cached.int(value, 0)?.into()));
        let sizes = source.table("Type", ["TypeName", "Size"], word)?;
        let mut constants = source.table("IntConstant", ["Name", "Value"], int)?;
        constants.extend(source.table("LongConstant", ["Name", "Value"], word)?);
        Ok(Self {
            memory: memory.clone(),
            fields,
            sizes,
            constants,
        })
    }

    pub fn offset(&self, names: &str) -> Result<u32, Missing> {
        small(self.address(names)?, names)
    }

    pub fn address(&self, names: &str) -> Result<u64, Missing> {
        look_up(&self.fields, names)
    }

    /// The value of a static field that is a pointer or as wide as one.
    pub fn word(&self, names: &str) -> Result<u64, Missing> {
        self.word_at(self.address(names)?, names)
    }

    pub fn word_at(&self, address: u64, what: &str) -> Result<u64, Missing> {
        self.memory.word(address, 0).or_missing(what)
    }

    pub fn int(&self, names: &str) -> Result<u32, Missing> {
        self.memory.int(self.address(names)?, 0).or_missing(names)
    }

    pub fn string(&self, names: &str) -> Result<String, Missing> {
        self.memory
            .string(self.word(names)?, 4096)
            .or_missing(names)
    }

    /// The value of a pointer-sized field of the structure at `base`.
    pub fn field(&self, base: u64, names: &str) -> Result<u64, Missing> {
        self.word_at(at(base, self.offset(names)?), names)
    }

    /// The same for an `int`. `what` names the structure, should it be unreadable.
    pub fn int_field(&self, base: u64, names: &str, what: &str) -> Result<u32, Missing> {
        self.memory.int(base, self.offset(names)?).or_missing(what)
    }

    pub fn size(&self, name: &str) -> Result<u32, Missing> {
        small(look_up(&self.sizes, name)?, name)
    }

    /// A constant's low 32 bits.
    pub fn constant(&self, name: &str) -> Result<u32, Missing> {
        Ok(look_up(&self.constants, name)? as u32)
    }

    pub fn flags(&self) -> Result<VmFlags, Missing> {
        let cached = self.memory.cached();
        let first = self.word("JVMFlag::flags")?;
        let stride = u64::from(self.size("JVMFlag")?);
        let name = self.offset("JVMFlag::_name")?;
        let address = self.offset("JVMFlag::_addr")?;
        let flags = (0..self.word("JVMFlag::numFlags")?.min(ENTRY_LIMIT)).filter_map(|index| {
            let flag = first.wrapping_add(index * stride);
            let name = cached.string(cached.word(flag, name)?, NAME_LIMIT)?;
            let address = cached.word(flag, address)?;
            Some((name, (address, cached.byte(address, 0)?)))
        });
        Ok(VmFlags(flags.collect()))
    }
}

fn look_up(table: &HashMap<String, u64>, names: &str) -> Result<u64, Missing> {
    let found = names.split('|').find_map(|name| table.get(name).copied());
    found.ok_or_else(|| Missing::entry(names.split('|').next().unwrap_or(names)))
}

/// No structure is this large, so sums of offsets cannot overflow.
fn small(value: u64, name: &str) -> Result<u32, Missing> {
    (value < 1 << 20).then_some(value as u32).or_missing(name)
}

/// The address and the lowest byte of each `-XX` flag. That is all of a boolean or a small number.
pub struct VmFlags(HashMap<String, (u64, u8)>);

impl VmFlags {
    pub fn get(&self, name: &str) -> Option<u8> {
        Some(self.0.get(name)?.1)
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.0.get(name)?.0)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value != 0)
    }
}

struct TableSymbols<'a> {
    memory: &'a Remote,
    symbols: &'a HashMap<String, u64>,
}

impl TableSymbols<'_> {
    fn value(&self, name: &str) -> Result<u64, Missing> {
        let symbol = format!("{SYMBOL_PREFIX}{name}");
        let address = *self.symbols.get(&symbol).or_missing(&symbol)?;
        self.memory.word(address, 0).or_missing(&symbol)
    }

    /// Reads the table of one kind of entry. `read` gets each entry's name and the addresses of its
    /// columns. The first column is the name, and null in the last entry.
    fn table<const N: usize>(
        &self,
        entry: &str,
        columns: [&str; N],
        read: impl Fn(String, [u64; N]) -> Option<(String, u64)>,
    ) -> Result<HashMap<String, u64>, Missing> {
        let first = self.value(&format!("{entry}s"))?;
        let stride = self.value(&format!("{entry}EntryArrayStride"))?;
        let mut offsets = [0; N];
        for (offset, column) in offsets.iter_mut().zip(columns) {
            *offset = self.value(&format!("{entry}Entry{column}Offset"))?;
        }
        let walk = || {
            let mut rows = HashMap::new();
            for index in 0..ENTRY_LIMIT {
                let row = first.wrapping_add(index.wrapping_mul(stride));
                let cells = offsets.map(|offset| row.wrapping_add(offset));
                match self.memory.word(cells[0], 0)? {
                    0 => return (index > 0).then_some(rows),
                    name => rows.extend([read(self.memory.string(name, NAME_LIMIT)?, cells)?]),
                }
            }
            None
        };
        walk().or_missing(&format!("{SYMBOL_PREFIX}{entry}s"))
    }
}
