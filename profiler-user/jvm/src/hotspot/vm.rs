//! What is known of one JVM. The other modules add their readings to it as methods.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::rc::Rc;

use pinwatch_ebpf::layout::{Layout, collector};
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::threads::JvmView;

use super::classes::Classes;
use super::code::code_cache::CodeCache;
use super::code::methods::Methods;
use super::initializing_classes::InitializingClasses;
use super::jdk::{MissingJavaName, NameRequirement};
use super::layout::thread::HaltLayout;
use super::layout::vm_structs::Missing;
use super::stacks::known_stacks::KnownStacks;
use super::threads::trace::ContextStorages;
use crate::model::MonitorPinning;
use crate::process::{ReadBudget, Remote};

/// For decoded methods and code. A service's stacks take about a megabyte.
const CACHE_BYTES: usize = 16 << 20;

/// One running JVM.
pub struct Vm {
    pub(super) memory: Remote,
    /// What `memory` reads through.
    pub(super) read_budget: Rc<ReadBudget>,
    pub(super) layout: Layout,
    pub(super) classes: Classes,
    pub(super) methods: Methods,
    pub(super) code: CodeCache,
    pub(super) known_stacks: KnownStacks,
    pub(super) heap_addresses: Range<u64>,
    pub(super) halts: HaltLayout,
    pub(super) release: u32,
    pub(super) unchecked_names: RefCell<Vec<NameRequirement>>,
    pub(super) missing_names: RefCell<Vec<MissingJavaName>>,
    pub(super) initializing: InitializingClasses,
    pub(super) context_storages: ContextStorages,
    /// By inode, for the sockets that have been looked up.
    pub(super) socket_peers: RefCell<HashMap<u64, Option<SocketAddr>>>,
    /// `-XX:LockingMode=1`.
    pub legacy_locking: bool,
    /// `-XX:CRaCCheckpointTo` is set.
    pub takes_checkpoints: bool,
    /// How far the JVM's `System.nanoTime()` is ahead of the host's clock.
    pub clock_offset_ns: i64,
    /// Counts calls of [`Vm::revalidate`]. A cached method or code site is checked against the JVM
    /// once in each generation.
    pub(super) generation: Cell<u64>,
    /// The bytes that have gone into the caches since they were emptied, and in this generation.
    pub(super) cached_bytes: Cell<(usize, usize)>,
    pub degradation: Option<Degradation>,
    pub version: String,
    /// `sun.java.command`. All but its start are the arguments, which may hold secrets.
    pub command: Option<String>,
}

impl Vm {
    /// What the probes need to know.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Starts a new piece of work: cached methods and code are checked again before they are used,
    /// and the budget of reads is renewed. Call it before decoding anything that was captured after
    /// the last call.
    pub fn revalidate(&self) {
        self.generation.set(self.generation.get() + 1);
        self.cached_bytes.update(|(all, _)| (all, 0));
        self.classes.forget_recent();
        self.read_budget.renew();
    }

    /// Empties the caches when they are full. Fails once one generation alone has filled them,
    /// because its stacks keep all that alive.
    pub(super) fn make_room(&self, bytes: usize) -> Option<()> {
        let (mut all, recent) = self.cached_bytes.get();
        if all + bytes > CACHE_BYTES {
            self.methods.cache.borrow_mut().clear();
            self.code.sites.borrow_mut().clear();
            self.known_stacks.clear();
            all = 0;
        }
        self.cached_bytes.set((all + bytes, recent + bytes));
        (recent + bytes <= CACHE_BYTES).then_some(())
    }

    pub(super) fn monitor_pinning(&self) -> MonitorPinning {
        MonitorPinning::of(&self.version, self.legacy_locking)
    }

    pub fn sees_heap(&self) -> bool {
        !self.layout.thread.is_minimal()
    }

    pub(super) fn moves_only_in_pauses(&self) -> bool {
        self.layout.heap.collector == collector::PAUSING
    }

    /// False once the process has ended or run another program.
    pub fn is_alive(&self) -> bool {
        self.read_budget.renew();
        self.memory.word(self.layout.thread.list, 0).is_some()
    }

    /// The reference in a slot of a frame, without a load barrier.
    pub(super) fn reference(
        &self,
        stack: &impl ReadMemory,
        slot: u64,
        narrow: bool,
    ) -> Option<u64> {
        if narrow {
            Some(self.view().heap().widen(stack.int(slot, 0)?))
        } else {
            stack.word(slot, 0)
        }
    }

    pub(super) fn view(&self) -> JvmView<'_, Remote> {
        JvmView {
            memory: &self.memory,
            layout: &self.layout,
        }
    }
}

/// What is left to see of a JVM whose layout is not all known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SupportLevel {
    /// Everything but the frames beyond one whose size cannot be told.
    MostFrames,
    /// Threads, owners and the queue, and the causes that need no stack.
    Causes,
    /// That carriers are held, and for how long.
    Occupancy,
}

impl SupportLevel {
    /// Completes "pinwatch cannot find NAME in this JVM, so ...".
    pub fn loss(self) -> &'static str {
        match self {
            Self::MostFrames => "a stack can stop at such a frame, and its cause is then unknown",
            Self::Causes => "it shows no stacks, and only the causes that need none",
            Self::Occupancy => {
                "it shows only for how long the carriers that it has seen at work are held, without \
                 causes, stacks, threads, the queue or deadlocks"
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Degradation {
    pub level: SupportLevel,
    pub missing: Missing,
}
