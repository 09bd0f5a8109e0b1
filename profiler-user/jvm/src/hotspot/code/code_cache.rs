//! Generated code: finds the blob that holds an address, and says what kind of frame it makes.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use pinwatch_ebpf::memory::{ReadMemory, at};

use super::methods::JavaMethod;
use super::nmethod::NmethodLayout;
use crate::arch::{FramePosition, unsigned};
use crate::hotspot::layout::vm_structs::{Missing, OrMissing, VmStructs};
use crate::model::Tier;
use crate::process::{Region, Remote};

const HEAP_LIMIT: u32 = 8;
/// `free_sentinel` in share/memory/heap.hpp.
const FREE_SENTINEL: u8 = 0xFF;
const HOP_LIMIT: usize = 4096;

/// The default one has no code, so that no frame is decoded.
#[derive(Default)]
pub struct CodeCache {
    pub addresses: Range<u64>,
    pub interpreter: Range<u64>,
    /// Where Java code returns to when the VM or JNI called it.
    pub call_stub_return: u64,
    /// `JavaCallWrapper::_anchor`.
    pub call_wrapper_anchor: u32,
    pub nmethod: NmethodLayout,
    heaps: Vec<CodeHeap>,
    block_size: u32,
    block_used: u32,
    pub blob_size: u32,
    pub blob_name: u32,
    pub blob_frame_words: u32,
    pub sites: RefCell<HashMap<u64, Rc<CodeSite>>>,
}

struct CodeHeap {
    addresses: Range<u64>,
    segment_map: u64,
    segment_shift: u32,
}

/// What a frame looks like while it is at one address in generated code.
pub struct CodeSite {
    pub kind: CodeSiteKind,
    pub frame_bytes: u64,
    pub blob: u64,
    pub compile_id: Option<u32>,
    /// The generation in which it was last found current.
    pub checked: Cell<u64>,
}

impl CodeSite {
    pub fn bytes(&self) -> usize {
        let scope_bytes = |scope: &ScopeDesc| size_of::<ScopeDesc>() + size_of_val(&*scope.locks);
        let scopes = match &self.kind {
            CodeSiteKind::Compiled { scopes, .. } => &scopes[..],
            _ => &[],
        };
        size_of::<Self>() + scopes.iter().map(scope_bytes).sum::<usize>()
    }
}

pub enum CodeSiteKind {
    Compiled {
        tier: Tier,
        /// Innermost first: more than one where methods were inlined.
        scopes: Vec<ScopeDesc>,
        /// False at an address that has no `PcDesc`. The scopes are then those of the next address
        /// that has one.
        exact: bool,
        /// False before the frame has been pushed.
        pushed: bool,
        original_pc_slot: u32,
    },
    /// The frame has been deoptimised, and its real address saved in a slot.
    Deoptimized {
        original_pc_slot: u32,
    },
    /// Calls a C function for the FFM API.
    Downcall,
    /// Calls Java for the FFM API. One of these is the offset of its saved anchor in its frame.
    Upcall {
        anchor_slots: [u32; 3],
    },
    Stub,
}

/// One Java frame of a compiled frame.
pub struct ScopeDesc {
    pub method: Rc<JavaMethod>,
    pub line: Option<u32>,
    pub bytecode_index: u16,
    /// Oldest first.
    pub locks: Vec<MonitorLocation>,
}

/// Where a compiled frame keeps an object that it has locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MonitorLocation {
    Slot {
        offset: u32,
        narrow: bool,
    },
    /// In the frame pointer's register.
    FramePointer {
        narrow: bool,
    },
    /// A constant of the compiled method, at this address.
    Constant(u64),
    Elsewhere,
}

impl CodeCache {
    pub fn new(tables: &VmStructs) -> Result<Self, Missing> {
        let array = tables.word("CodeCache::_heaps")?;
        let count = tables.int_field(array, "GrowableArrayBase::_len", "the code heaps")?;
        let items = tables.field(array, "GrowableArray<int>::_data")?;
        let read_heap = |index: u32| {
            let heap = tables.word_at(at(items, index * 8), "a code heap")?;
            let space = |name: &str, end: &str| tables.field(at(heap, tables.offset(name)?), end);
            let shift = tables.int_field(heap, "CodeHeap::_log2_segment_size", "a code heap")?;
            Ok(CodeHeap {
                addresses: space("CodeHeap::_memory", "VirtualSpace::_low_boundary")?
                    ..space("CodeHeap::_memory", "VirtualSpace::_high_boundary")?,
                segment_map: space("CodeHeap::_segmap", "VirtualSpace::_low_boundary")?,
                segment_shift: (shift < 16).then_some(shift).or_missing("a code heap")?,
            })
        };
        let queue = tables.word("AbstractInterpreter::_code")?;
        let interpreter = tables.field(queue, "StubQueue::_stub_buffer")?;
        let length = tables.int_field(queue, "StubQueue::_buffer_limit", "the interpreter")?;
        Ok(Self {
            addresses: tables.word("CodeCache::_low_bound")?
                ..tables.word("CodeCache::_high_bound")?,
            interpreter: interpreter..at(interpreter, length),
            call_stub_return: tables.word("StubRoutines::_call_stub_return_address")?,
            call_wrapper_anchor: tables.offset("JavaCallWrapper::_anchor")?,
            nmethod: NmethodLayout::new(tables)?,
            heaps: (0..count.min(HEAP_LIMIT))
                .map(read_heap)
                .collect::<Result<_, _>>()?,
            block_size: tables.size("HeapBlock")?,
            block_used: tables.offset("HeapBlock::Header::_used")?,
            blob_size: tables.size("CodeBlob")?,
            blob_name: tables.offset("CodeBlob::_name")?,
            blob_frame_words: tables.offset("CodeBlob::_frame_size")?,
            sites: RefCell::default(),
        })
    }

    pub fn unsigned(&self, position: FramePosition) -> FramePosition {
        let pc = unsigned(position.pc, self.addresses.end);
        FramePosition { pc, ..position }
    }

    /// Each byte of the segment map says how many segments to go back, and zero starts a block
    /// (`CodeHeap::find_block_for` in share/memory/heap.cpp).
    pub fn find_blob(&self, memory: &Remote, pc: u64) -> Option<u64> {
        let heap = self.heaps.iter().find(|it| it.addresses.contains(&pc))?;
        let mut segment = (pc - heap.addresses.start) >> heap.segment_shift;
        for _ in 0..HOP_LIMIT {
            match memory.byte(heap.segment_map.wrapping_add(segment), 0)? {
                FREE_SENTINEL => return None,
                0 => {
                    let block = heap.addresses.start + (segment << heap.segment_shift);
                    return (memory.byte(block, self.block_used)? == 1)
                        .then_some(at(block, self.block_size));
                }
                back => segment = segment.checked_sub(back.into())?,
            }
        }
        None
    }

    /// Compiled code is freed and its space used again, but no two compilations share an id.
    pub fn is_current(&self, memory: &Remote, site: &CodeSite) -> Option<bool> {
        let Some(compile_id) = site.compile_id else {
            return Some(true);
        };
        let (block, id) = (
            site.blob.wrapping_sub(self.block_size.into()),
            self.nmethod.compile_id,
        );
        let head = Region::fetch(memory, block, self.block_size + id + 4, 4096)?;
        Some(head.byte(block, self.block_used)? == 1 && head.int(site.blob, id)? == compile_id)
    }
}
