//! Classes: their names, and finding them.

mod fields;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::iter::successors;
use std::ptr;
use std::rc::Rc;

use foldhash::HashMap;
use pinwatch_ebpf::memory::{ReadMemory, at};

use self::fields::{FieldInfo, FoundField, LibraryFields};
use super::jdk;
use super::layout::vm_structs::{Missing, VmStructs};
use crate::process::Remote;

const RECENT_LIMIT: usize = 1024;
const HIERARCHY_LIMIT: usize = 64;
const PRELOADED_LIMIT: u32 = 256;
const LIST_LIMIT: usize = 1 << 18;
const INITIALIZING_LIMIT: usize = 1024;

/// A class is the address of its `Klass`.
pub struct Classes {
    memory: Remote,
    pub layout: ClassLayout,
    /// Only for classes of the boot loader, which are never unloaded.
    fields: RefCell<HashMap<u64, Rc<[FieldInfo]>>>,
    offsets: RefCell<HashMap<NamesKey, Option<FoundField>>>,
    library_fields: RefCell<HashMap<u64, LibraryFields>>,
    /// These two are about any class, so they hold only until [`Classes::forget_recent`].
    recent_names: RefCell<HashMap<u64, String>>,
    recent_ancestors: RefCell<HashMap<NamesKey, Option<u64>>>,
    found: RefCell<HashMap<String, u64>>,
    /// Classes of the boot loader that have a name in [`jdk`], but may not be initialised yet.
    candidates: RefCell<BTreeSet<(&'static str, u64)>>,
    /// The boot loader's list has been scanned from this class on.
    scanned_from: Cell<u64>,
}

/// A class and a list of names. The list stands as its address, which is quicker to hash.
type NamesKey = (u64, *const [&'static str]);

#[derive(Default)]
pub struct ClassLayout {
    pub name: u32,
    pub mirror: u32,
    pub loader_data: u32,
    pub loader: u32,
    pub has_class_mirror_holder: u32,
    pub pool_holder: u32,
    pub pool_source_file: u32,
    pub layout_helper: u32,
    superclass: u32,
    /// The offsets of a class's array of interfaces, and of the array's elements.
    interfaces: Option<(u32, u32)>,
    init_state: u32,
    being_initialized: u32,
    next_class: u32,
    constants: u32,
    field_stream: u32,
    pool_length: u32,
    pool_entries: u32,
    symbol_length: u32,
    symbol_body: u32,
    byte_array_data: u32,

    loader_data_classes: u32,
    /// The address of the first `ClassLoaderData`, and the offset of each one's link to the next.
    loader_list: Option<(u64, u32)>,

    vm_symbols: u64,
    preloaded: u64,
    /// Bits of a field's flags that each add a number to its entry.
    optional_parts: u32,
    injected: u32,
    /// The bits whose meaning is known. JDK 28 has more, for the fields of value classes.
    known_flags: u32,
}

impl ClassLayout {
    pub fn new(tables: &VmStructs) -> Result<Self, Missing> {
        let bit = |name: &str| {
            Ok(1_u32.wrapping_shl(tables.constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))?))
        };
        let optional_parts = bit("initialized")? | bit("generic")? | bit("contended")?;
        Ok(Self {
            name: tables.offset("Klass::_name")?,
            mirror: tables.offset("Klass::_java_mirror")?,
            loader_data: tables.offset("Klass::_class_loader_data")?,
            loader: tables.offset("ClassLoaderData::_class_loader")?,
            has_class_mirror_holder: tables.offset("ClassLoaderData::_has_class_mirror_holder")?,
            pool_holder: tables.offset("ConstantPool::_pool_holder")?,
            pool_source_file: tables.offset("ConstantPool::_source_file_name_index")?,
            layout_helper: tables.offset("Klass::_layout_helper")?,
            superclass: tables.offset("Klass::_super")?,
            interfaces: Option::zip(
                tables.offset("InstanceKlass::_local_interfaces").ok(),
                tables.offset("Array<Klass*>::_data[0]").ok(),
            ),
            init_state: tables.offset("InstanceKlass::_init_state")?,
            being_initialized: tables.constant("InstanceKlass::being_initialized")?,
            next_class: tables.offset("Klass::_next_link")?,
            constants: tables.offset("InstanceKlass::_constants")?,
            field_stream: tables.offset("InstanceKlass::_fieldinfo_stream")?,
            pool_length: tables.offset("ConstantPool::_length")?,
            pool_entries: tables.size("ConstantPool")?,
            symbol_length: tables.offset("Symbol::_length")?,
            symbol_body: tables.offset("Symbol::_body")?,
            byte_array_data: tables.offset("Array<u1>::_data")?,

            loader_data_classes: tables.offset("ClassLoaderData::_klasses")?,
            loader_list: Option::zip(
                tables.address("ClassLoaderDataGraph::_head").ok(),
                tables.offset("ClassLoaderData::_next").ok(),
            ),

            vm_symbols: tables.address("Symbol::_vm_symbols[0]")?,
            preloaded: tables
                .address("vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]")?,
            optional_parts,
            known_flags: optional_parts | bit("injected")? | bit("stable")?,
            injected: bit("injected")?,
        })
    }
}

impl Classes {
    /// It finds no class until `layout` is set.
    pub fn new(memory: &Remote) -> Self {
        Self {
            memory: memory.clone(),
            layout: ClassLayout::default(),
            fields: RefCell::default(),
            offsets: RefCell::default(),
            library_fields: RefCell::default(),
            recent_names: RefCell::default(),
            recent_ancestors: RefCell::default(),
            found: RefCell::default(),
            candidates: RefCell::default(),
            scanned_from: Cell::default(),
        }
    }

    /// As `Class.getName()` gives it.
    pub fn name(&self, class: u64) -> Option<String> {
        self.name_in(&self.memory, class)
    }

    /// The same, for a class that may be asked about once for each of thousands of threads.
    pub fn recent_name(&self, class: u64) -> Option<String> {
        let mut names = self.recent_names.borrow_mut();
        if let Some(name) = names.get(&class) {
            return Some(name.clone());
        }
        let name = self.name(class)?;
        if names.len() < RECENT_LIMIT && name.len() < 1024 {
            names.insert(class, name.clone());
        }
        Some(name)
    }

    /// The nearest of a class and its superclasses that has one of these names.
    pub fn ancestor(&self, class: u64, names: &'static [&'static str]) -> Option<u64> {
        let mut ancestors = self.recent_ancestors.borrow_mut();
        let key = (class, ptr::from_ref(names));
        if let Some(&known) = ancestors.get(&key) {
            return known;
        }
        let is_named = |&class: &u64| {
            self.recent_name(class)
                .is_some_and(|name| names.contains(&&*name))
        };
        let found = self.hierarchy(class).find(is_named);
        if ancestors.len() < RECENT_LIMIT {
            ancestors.insert(key, found);
        }
        found
    }

    /// A class may have been unloaded, and another put at its address.
    pub fn forget_recent(&self) {
        self.recent_names.borrow_mut().clear();
        self.recent_ancestors.borrow_mut().clear();
    }

    pub fn name_in(&self, memory: &Remote, class: u64) -> Option<String> {
        Some(external_name(
            &self.symbol(memory, at(class, self.layout.name))?,
        ))
    }

    /// The text at an index of a constant pool.
    pub fn pool_symbol(&self, memory: &Remote, pool: u64, index: u32) -> Option<String> {
        if index == 0 || index >= memory.int(pool, self.layout.pool_length)? {
            return None;
        }
        let entries = at(pool, self.layout.pool_entries);
        self.symbol(memory, entries.wrapping_add(u64::from(index) * 8))
    }

    /// A class and those that it extends.
    pub fn hierarchy(&self, class: u64) -> impl Iterator<Item = u64> {
        let superclass = |class: &u64| {
            self.memory
                .word(*class, self.layout.superclass)
                .filter(|&next| next != 0)
        };
        successors(Some(class), superclass).take(HIERARCHY_LIMIT)
    }

    /// Those that a class itself declares, in their order. None if there are more than `limit`.
    pub fn interfaces(&self, class: u64, limit: u32) -> Vec<u64> {
        let read = |(interfaces, data)| {
            let array = self.memory.word(class, interfaces)?;
            self.memory
                .words(at(array, data), self.memory.int(array, 0)?, limit)
        };
        self.layout.interfaces.and_then(read).unwrap_or_default()
    }

    /// One of the classes that the VM loads before it runs any Java code.
    pub fn preloaded(&self, name: &str) -> Option<u64> {
        if self.found.borrow().is_empty() {
            let classes = (0..PRELOADED_LIMIT)
                .map_while(|index| self.memory.word(self.layout.preloaded, index * 8));
            // The table's length is unknown, and whatever follows it is not a class of the boot loader.
            let boot_class = |class| {
                self.is_boot_class(class)?
                    .then_some((self.name(class)?, class))
            };
            let named: Vec<(String, u64)> = classes.filter_map(boot_class).collect();
            self.found.borrow_mut().extend(named.into_iter().rev());
        }
        self.found.borrow().get(name).copied()
    }

    /// A class that [`jdk`] lists, once the boot loader has begun to initialise it.
    pub fn boot_class(&self, name: &'static str) -> Option<u64> {
        self.scanned_class(name).or_else(|| {
            self.scan_boot_classes();
            self.scanned_class(name)
        })
    }

    /// The same, among the classes that were loaded by the last scan.
    ///
    /// An agent that retransforms a class leaves a second one of the same name in the list, which is
    /// never initialised, and later freed (`VM_RedefineClasses::load_new_class_versions`).
    pub fn scanned_class(&self, name: &'static str) -> Option<u64> {
        if let Some(class) = self.preloaded(name) {
            return Some(class);
        }
        let candidates = self.candidates.borrow();
        let &(_, class) = candidates
            .range((name, 0)..=(name, u64::MAX))
            .find(|&&(_, class)| {
                self.is_initialized(&self.memory, class)
                    && self.name(class).as_deref() == Some(name)
            })?;
        self.found.borrow_mut().insert(name.to_owned(), class);
        Some(class)
    }

    /// Notes the listed classes that the boot loader has loaded since the last scan, and returns
    /// whether it saw them all. A new class goes to the head of its loader's list
    /// (`ClassLoaderData::add_class`).
    pub fn scan_boot_classes(&self) -> bool {
        let (memory, layout) = (&self.memory.cached(), &self.layout);
        let head = self.preloaded(jdk::THREAD).and_then(|class| {
            let loader_data = memory.word(class, layout.loader_data)?;
            memory.word(loader_data, layout.loader_data_classes)
        });
        let list = successors(head, |&class| memory.word(class, layout.next_class));
        let mut has_every_name = true;
        // Where the next scan stops. It must be a class that is never freed.
        let mut newest = None;
        for class in list.take(LIST_LIMIT) {
            if newest.is_none() && self.is_initialized(memory, class) {
                newest = Some(class);
            }
            if class == self.scanned_from.get() {
                if has_every_name {
                    self.scanned_from.set(newest.unwrap_or(class));
                }
                return has_every_name;
            }
            let name = self.name_in(memory, class);
            has_every_name &= name.is_some();
            if let Some(name) = name.as_deref().and_then(jdk::listed_class) {
                self.candidates.borrow_mut().insert((name, class));
            }
        }
        false
    }

    /// The class of this name that the loader of `class` has defined and begun to initialise.
    pub fn of_same_loader(&self, class: u64, name: &str) -> Option<u64> {
        let (memory, layout) = (&self.memory.cached(), &self.layout);
        let first = memory.word(
            memory.word(class, layout.loader_data)?,
            layout.loader_data_classes,
        );
        successors(first, |&class| memory.word(class, layout.next_class))
            .take(LIST_LIMIT)
            .find(|&class| {
                self.name_in(memory, class).as_deref() == Some(name)
                    && self.is_initialized(memory, class)
            })
    }

    /// The classes of all loaders that some thread is initialising. It may miss some while loaders
    /// are being unloaded.
    pub fn being_initialized(&self) -> Vec<u64> {
        let (memory, layout) = (&self.memory.cached(), &self.layout);
        let Some((head, next_loader)) = layout.loader_list else {
            return Vec::new();
        };
        let link = |from, offset| memory.word(from, offset).filter(|&to| to != 0);
        successors(link(head, 0), |&loader| link(loader, next_loader))
            .take(LIST_LIMIT)
            .flat_map(|loader| {
                let first = link(loader, layout.loader_data_classes);
                successors(first, |&class| link(class, layout.next_class))
            })
            .take(LIST_LIMIT)
            .filter(|&class| self.is_being_initialized(memory, class))
            .take(INITIALIZING_LIMIT)
            .collect()
    }

    pub fn is_being_initialized(&self, memory: &Remote, class: u64) -> bool {
        // An array class has no state, and a negative layout helper.
        let is_instance_class = || {
            let helper = memory.int(class, self.layout.layout_helper);
            helper.is_some_and(|helper| helper as i32 > 0)
        };
        let state = memory.byte(class, self.layout.init_state);
        state.map(u32::from) == Some(self.layout.being_initialized) && is_instance_class()
    }

    fn is_initialized(&self, memory: &Remote, class: u64) -> bool {
        let state = memory.byte(class, self.layout.init_state);
        state.is_some_and(|state| u32::from(state) >= self.layout.being_initialized)
    }

    fn is_boot_class(&self, class: u64) -> Option<bool> {
        let (memory, layout) = (&self.memory, &self.layout);
        let data = memory.word(class, layout.loader_data)?;
        Some(
            memory.word(data, layout.loader)? == 0
                && memory.byte(data, layout.has_class_mirror_holder)? == 0,
        )
    }

    /// The text of the `Symbol` that `slot` points to. Garbage is rarely valid modified UTF-8, so
    /// this also checks every pointer that led here.
    fn symbol(&self, memory: &Remote, slot: u64) -> Option<String> {
        let symbol = memory.word(slot, 0)?;
        let length = memory.short(symbol, self.layout.symbol_length)?;
        (length != 0).then_some(())?;
        let body = at(symbol, self.layout.symbol_body);
        let bytes = memory.vector(body, length.into(), u16::MAX.into())?;
        let text = cesu8::from_java_cesu8(&bytes).ok()?;
        (!bytes.contains(&0)).then(|| text.into_owned())
    }
}

/// The VM ends a hidden class's name with `+0x` and an address, where Java shows a slash.
fn external_name(internal: &str) -> String {
    let name = internal.replace('/', ".");
    match name.rsplit_once("+0x") {
        Some((base, address))
            if address.len() >= 8 && address.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
        {
            format!("{base}/0x{address}")
        }
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::{Memory, Unreadable};

    struct Words(Vec<u64>);

    impl Memory for Words {
        fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
            let word = self.0.get(address as usize / 8).ok_or(Unreadable)?;
            buffer.copy_from_slice(&word.to_le_bytes()[..buffer.len()]);
            Ok(())
        }

        fn is_remote(&self) -> bool {
            false
        }
    }

    #[test]
    fn finds_the_classes_of_every_loader_that_are_being_initialised() {
        const ARRAY: u64 = 0xc010_0a02;
        // The list's head, three loaders as (next, classes), and classes as (next, helper, state).
        let words: [&[u64]; 8] = [
            &[0, 16],
            &[32, 64],
            &[48, 0],
            &[0, 112],
            &[88, 16, 4],
            &[0, 16, 3],
            &[136, ARRAY, 3],
            &[0, 24, 3],
        ];
        let mut classes = Classes::new(&Remote(Rc::new(Words(words.concat()))));
        assert!(classes.being_initialized().is_empty());
        classes.layout = ClassLayout {
            loader_list: Some((8, 0)),
            loader_data_classes: 8,
            layout_helper: 8,
            init_state: 16,
            being_initialized: 3,
            ..ClassLayout::default()
        };
        assert_eq!(classes.being_initialized(), [88, 136]);
    }

    #[test]
    fn names_classes_as_java_does() {
        assert_eq!(
            external_name("com/shop/Cache$Entry"),
            "com.shop.Cache$Entry"
        );
        assert_eq!(
            external_name("a/B$$Lambda+0x00007f0001000a00"),
            "a.B$$Lambda/0x00007f0001000a00"
        );
        assert_eq!(external_name("a/b+0xy"), "a.b+0xy");
    }
}
