//! Opens a JVM, and supports as much of it as its tables allow.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytemuck::Zeroable;
use pinwatch_ebpf::layout::Layout;
use pinwatch_ebpf::memory::ReadMemory;

use super::classes::{ClassLayout, Classes};
use super::code::code_cache::CodeCache;
use super::code::methods::Methods;
use super::initializing_classes::InitializingClasses;
use super::jdk;
use super::layout::heap;
use super::layout::thread::{self, HaltLayout};
use super::layout::vm_structs::{Missing, OrMissing, SYMBOL_PREFIX, VmFlags, VmStructs};
use super::vm::{Degradation, SupportLevel, Vm};
use crate::model::feature_release;
use crate::process::{ExportsError, ReadBudget, Remote, exports};

const BANNER: &str = "Abstract_VM_Version::_s_internal_vm_info_string";
const FIRST_RELEASE: u32 = 21;
const LAST_KNOWN_RELEASE: u32 = 27;
/// `LM_LEGACY` in share/utilities/globalDefinitions.hpp. With it, monitors pin on JDK 24 and 25
/// too.
const STACK_LOCKING: u8 = 1;
/// The VM starts its service threads once Java's core classes and the heap are ready.
const THREADS_WHEN_STARTED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenError {
    /// Built for another processor.
    Foreign,
    /// `-XX:-VMContinuations`, under which a virtual thread is an OS thread.
    NoContinuations,
    /// The VM is not far enough into its start.
    Starting,
    TooOld {
        version: String,
    },
    Unknown {
        version: Option<String>,
        missing: Missing,
    },
}

impl Vm {
    /// `base` is where `libjvm.so` is loaded.
    pub fn open(memory: Remote, base: u64) -> Result<Self, OpenError> {
        let read_budget = Rc::new(ReadBudget::new(memory));
        let memory = Remote(read_budget.clone());
        let unknown = |missing: Missing| OpenError::Unknown {
            version: None,
            missing,
        };
        let symbols = exports(&memory, base, SYMBOL_PREFIX).map_err(|error| match error {
            ExportsError::Foreign => OpenError::Foreign,
            ExportsError::Unreadable => unknown(Missing::part("dynamic symbols")),
        })?;
        let tables = VmStructs::read(&memory, &symbols).map_err(unknown)?;
        let version = version(&tables).map_err(unknown)?;
        if feature_release(&version) < FIRST_RELEASE {
            return Err(OpenError::TooOld { version });
        }
        let unknown = |missing: Missing| OpenError::Unknown {
            version: Some(version.clone()),
            missing,
        };
        let threads = thread::sample_threads(&tables).map_err(unknown)?;
        if threads.len() < THREADS_WHEN_STARTED {
            return Err(OpenError::Starting);
        }
        let flags = tables.flags();
        if matches!(&flags, Ok(flags) if flags.get("VMContinuations") == Some(0)) {
            return Err(OpenError::NoContinuations);
        }
        let minimal =
            || Self::minimal(read_budget.clone(), &tables, &threads, &version).map_err(unknown);
        // With preview features, a compiled method of JDK 28 may extend its caller's frame to take a
        // value object's fields (JEP 401).
        let extends_frames =
            matches!(&flags, Ok(flags) if flags.is_on("ValueTypePassFieldsAsArgs"));
        let vm = minimal()?;
        let (mut vm, level, outcome) = match flags
            .and_then(|flags| vm.with_heap(&tables, &flags, &threads))
        {
            Err(missing) => (minimal()?, SupportLevel::Occupancy, Err(missing)),
            Ok(mut vm) => match vm.add_code(&tables) {
                Ok(()) if extends_frames => {
                    let missing = Missing::entry("the size of a frame that takes a value object");
                    (vm, SupportLevel::MostFrames, Err(missing))
                }
                outcome => (vm, SupportLevel::Causes, outcome),
            },
        };
        vm.degradation = outcome.err().map(|missing| Degradation { level, missing });
        Ok(vm)
    }

    /// In a known release, a check that fails on live memory should pass at a later try.
    pub fn is_known_release(&self) -> bool {
        self.release <= LAST_KNOWN_RELEASE
    }

    fn minimal(
        read_budget: Rc<ReadBudget>,
        tables: &VmStructs,
        threads: &[u64],
        version: &str,
    ) -> Result<Self, Missing> {
        let memory = Remote(read_budget.clone());
        Ok(Self {
            layout: Layout {
                thread: thread::read_minimal(
                    tables,
                    threads,
                    is_for_musl(&tables.string(BANNER)?),
                )?,
                ..Layout::zeroed()
            },
            classes: Classes::new(&memory),
            methods: Methods::default(),
            code: CodeCache::default(),
            heap_addresses: 0..0,
            halts: HaltLayout::new(tables),
            legacy_locking: false,
            takes_checkpoints: false,
            clock_offset_ns: 0,
            command: tables.string("Arguments::_java_command").ok(),
            generation: Cell::default(),
            cached_bytes: Cell::default(),
            degradation: None,
            unchecked_names: RefCell::default(),
            initializing: InitializingClasses::default(),
            context_storages: Default::default(),
            known_stacks: Default::default(),
            socket_peers: RefCell::default(),
            missing_names: RefCell::default(),
            version: version.into(),
            memory,
            read_budget,
            release: feature_release(version),
        })
    }

    fn with_heap(
        mut self,
        tables: &VmStructs,
        flags: &VmFlags,
        threads: &[u64],
    ) -> Result<Self, Missing> {
        self.legacy_locking = flags.get("LockingMode") == Some(STACK_LOCKING);
        let checkpoint_folder = flags.address("CRaCCheckpointTo");
        self.takes_checkpoints =
            checkpoint_folder.is_some_and(|flag| self.memory.word(flag, 0) != Some(0));
        self.classes.layout = ClassLayout::new(tables)?;
        let heap = heap::read(tables, flags)?;
        let (minimal, counts_monitors) = (self.layout.thread, self.monitor_pinning().pins());
        self.layout.thread = thread::complete(tables, threads, minimal, counts_monitors)?;
        self.layout.java = heap::java_classes(tables, &self.classes, &heap)?;
        self.heap_addresses = heap::addresses(tables, &heap)?;
        self.layout.heap = heap;
        self.unchecked_names = jdk::requirements(self.release).into();
        let byte_array_data = self.probe_heap(threads);
        self.layout.heap.byte_array_data = byte_array_data.or_missing("a heap that can be read")?;
        Ok(self)
    }

    fn add_code(&mut self, tables: &VmStructs) -> Result<(), Missing> {
        self.methods = Methods::new(tables)?;
        self.code = CodeCache::new(tables)?;
        self.layout.code_start = self.code.addresses.start;
        self.layout.code_end = self.code.addresses.end;
        Ok(())
    }

    /// Follows a thread to the bytes of its name, which tests the heap's whole layout, and
    /// returns where an array's bytes start. A collection may be under way, so the classes are
    /// checked instead of waiting for it.
    fn probe_heap(&self, threads: &[u64]) -> Option<u32> {
        let (objects, java) = (self.objects(&self.memory), &self.layout.java);
        let heap = objects.heap();
        threads.iter().find_map(|&java_thread| {
            let name = heap.field(objects.platform_thread(java_thread)?, java.thread_name)?;
            let bytes = heap.field(name, java.string_value)?;
            (heap.class(name)? == java.string_class
                && objects.class_name(bytes)? == jdk::BYTE_ARRAY)
                .then(|| objects.array_data(bytes))?
        })
    }
}

/// The banner is the one place where every release gives the Java version: `... JRE (21.0.2+13)
/// ...` (share/runtime/abstract_vm_version.cpp).
fn version(tables: &VmStructs) -> Result<String, Missing> {
    let banner = tables.string(BANNER)?;
    let (_, rest) = banner.split_once("JRE (").or_missing("its version")?;
    let version = rest
        .split(['+', '-', ')'])
        .next()
        .filter(|it| it.len() <= 32);
    version.map(str::to_owned).or_missing("its version")
}

/// The banner names the platform before that, as in `for linux-amd64-musl JRE` (`LIBC_STR`).
fn is_for_musl(banner: &str) -> bool {
    banner.contains("-musl JRE (")
}
