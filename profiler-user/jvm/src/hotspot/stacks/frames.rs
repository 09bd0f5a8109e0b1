//! Walks the frames of a copied stack, on the thread and then in its chunks on the heap.

use std::ops::Range;
use std::rc::Rc;

use pinwatch_ebpf::abi::{Anchor, PieceKind, Sleep, flag};
use pinwatch_ebpf::arch::frame;
use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::offsets::{BASIC_OBJECT_LOCK_BYTES, BASIC_OBJECT_LOCK_OBJ, upcall_stub};

use crate::arch::{CALL_WRAPPER_SLOT, FramePosition, return_address_below, unsigned};
use crate::hotspot::code::code_cache::{CodeSite, CodeSiteKind, MonitorLocation};
use crate::hotspot::code::methods::JavaMethod;
use crate::hotspot::jdk;
use crate::hotspot::vm::Vm;
use crate::model::{StackGap, Tier};
use crate::process::{MemorySnapshot, Region};

/// Frames beyond this are walked, as one of them may be the cause, but not reported.
pub const DEPTH_LIMIT: usize = 2048;
/// A walk that stops at the site goes on for this many frames, to find the application's.
pub const APP_FRAME_REACH: usize = 12;
const WALK_LIMIT: usize = 16 * DEPTH_LIMIT;
const MONITOR_LIMIT: u64 = 256;
/// A walk that starts from a wrong guess fails before it has found this many frames.
pub const MIN_TRUSTED_FRAMES: usize = 32;
/// The oldest thawed frame's arguments lie between it and the continuation's entry.
const ARGUMENT_BYTES_LIMIT: u64 = 256 * 8 + 32;

pub struct JavaFrame {
    pub method: Rc<JavaMethod>,
    pub line: Option<u32>,
    /// Zero in a native method, and where it is unknown.
    pub bytecode_index: u16,
    pub tier: Tier,
    pub inlined: bool,
    /// Oldest first.
    pub locked: Vec<ObjectReference>,
    pub caller: Caller,
}

impl JavaFrame {
    /// The innermost such frame is the place that a site is named by.
    pub fn is_outside_jdk(&self) -> bool {
        !self.method.jdk && !self.method.hidden
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Java,
    /// The VM or JNI code.
    CallStub,
    /// C code, through the FFM API.
    Upcall,
}

/// An object, as a frame refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectReference {
    /// Its address when the stack was copied.
    Copied(u64),
    /// The address of a slot that the collector keeps current.
    Root(u64),
    Unknown,
}

#[derive(Default)]
pub struct StackWalk {
    /// Innermost first.
    pub frames: Vec<JavaFrame>,
    pub gap: Option<StackGap>,
    /// Every frame on the thread itself was seen. Only those can keep it from unmounting.
    pub thread_seen: bool,
    /// The innermost frame calls C through the FFM API.
    pub in_downcall: bool,
    /// The callers' frames, up to the first that is not Java: memory that a call leaves alone.
    pub callers: Range<u64>,
    /// Slots in `callers` that deoptimisation writes.
    pub deoptimization_slots: Vec<u64>,
}

/// The thread whose stack was copied.
pub struct CopiedStack<'a> {
    pub snapshot: &'a MemorySnapshot,
    pub java_thread: u64,
    /// Zero for a platform thread.
    pub continuation_entry: u64,
}

/// Where in its code the innermost frame is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InnermostPc {
    AtCall,
    /// At any instruction, in a page fault. Without a `PcDesc` there, only the outermost method is
    /// reported, with no line.
    Faulted,
    /// At any instruction, in a CPU sample. The next `PcDesc` stands for it.
    Sampled,
}

enum WalkStep {
    To(FramePosition),
    /// The thread's first frame.
    FirstFrame,
    /// The continuation's return barrier: the older frames are in stack chunks.
    Barrier,
}

impl StackWalk {
    pub fn missing(gap: StackGap) -> Self {
        Self {
            gap: Some(gap),
            ..Self::default()
        }
    }

    /// Whether one of the innermost `depth` frames is of this method.
    pub fn is_in(&self, method: (&str, &str), depth: usize) -> bool {
        let mut innermost = self.frames.iter().take(depth);
        innermost.any(|frame| frame.method.is(method))
    }
}

impl FramePosition {
    pub fn of_anchor(anchor: Anchor, stack: &MemorySnapshot) -> Option<Self> {
        let Anchor { mut pc, sp, fp } = anchor;
        if pc == 0 {
            pc = return_address_below(stack, sp)?;
        }
        Some(Self::in_call(pc, sp, fp))
    }
}

impl Vm {
    /// Walks the stack of a sleep or a sample. A walk that fails counts as not captured if the
    /// copy was cut.
    pub(crate) fn walk_capture(
        &self,
        capture: &Sleep,
        snapshot: &MemorySnapshot,
        position: Option<FramePosition>,
        without_anchor: InnermostPc,
    ) -> StackWalk {
        let copied = CopiedStack {
            snapshot,
            java_thread: capture.java_thread,
            continuation_entry: capture.continuation_entry,
        };
        let start = match capture.anchor.sp {
            0 => without_anchor,
            _ => InnermostPc::AtCall,
        };
        let mut walk = match position {
            Some(position) => self.walk(&copied, position, start),
            None => StackWalk::missing(StackGap::Undecodable),
        };
        if capture.flags & flag::STACK_CUT != 0 && walk.gap == Some(StackGap::Undecodable) {
            walk.gap = Some(StackGap::NotCaptured);
        }
        walk
    }

    pub(crate) fn walk(
        &self,
        copied: &CopiedStack<'_>,
        position: FramePosition,
        start: InnermostPc,
    ) -> StackWalk {
        let interrupted = start != InnermostPc::AtCall;
        let mut walker = StackWalker::new(self, start, false);
        let end = walker.thread(copied, position);
        walker.walk.thread_seen = end.is_some();
        if interrupted && end.is_none() && walker.walk.frames.len() < MIN_TRUSTED_FRAMES {
            // The first frame was a guess. Trust it only if the walk reached its end, or got far.
            walker.walk.frames.clear();
        }
        match end {
            Some(WalkStep::FirstFrame) => {}
            Some(_) => walker.chunks(copied.snapshot),
            None => walker.walk.gap = Some(StackGap::Undecodable),
        }
        walker.walk
    }

    /// Walks a virtual thread that is not mounted.
    pub(crate) fn walk_chunks(&self, snapshot: &MemorySnapshot, until_site: bool) -> StackWalk {
        let mut walker = StackWalker::new(self, InnermostPc::AtCall, until_site);
        walker.chunks(snapshot);
        walker.walk
    }
}

struct StackWalker<'a> {
    vm: &'a Vm,
    walk: StackWalk,
    /// Applies to the first Java frame, and is `AtCall` from then on.
    start: InnermostPc,
    /// Stops at the first frame outside the JDK.
    until_site: bool,
    /// The walk is still in the range of [`StackWalk::callers`].
    in_callers: bool,
}

impl<'a> StackWalker<'a> {
    fn new(vm: &'a Vm, start: InnermostPc, until_site: bool) -> Self {
        Self {
            vm,
            walk: StackWalk::default(),
            start,
            until_site,
            in_callers: true,
        }
    }

    fn thread(
        &mut self,
        copied: &CopiedStack<'_>,
        mut position: FramePosition,
    ) -> Option<WalkStep> {
        for depth in 0..WALK_LIMIT {
            let next = match self.step(copied, position)? {
                WalkStep::To(next) if !self.is_complete() => next,
                WalkStep::To(_) => return Some(WalkStep::FirstFrame),
                end => return Some(end),
            };
            if next.sp <= position.sp {
                return None;
            }
            if self.in_callers {
                if depth == 0 {
                    self.walk.callers.start = next.sp;
                }
                let start = self.walk.callers.start;
                self.walk.callers = start..next.sp.wrapping_sub(frame::LINK_BYTES).max(start);
            }
            position = next;
        }
        None
    }

    fn step(&mut self, copied: &CopiedStack<'_>, position: FramePosition) -> Option<WalkStep> {
        let (code, stack) = (&self.vm.code, copied.snapshot);
        let position = code.unsigned(position);
        let FramePosition { pc, sp, fp, .. } = position;
        if code.interpreter.contains(&pc) {
            self.interpreted(stack, fp, false)?;
            return Some(WalkStep::To(FramePosition {
                sp: frame_word(stack, fp, frame::SENDER_SP)?,
                ..FramePosition::caller_of(stack, fp)?
            }));
        }
        if pc == code.call_stub_return {
            let wrapper = frame_word(stack, fp, CALL_WRAPPER_SLOT)?;
            let anchor = at(wrapper, code.call_wrapper_anchor);
            return self.skip_native_frames(stack, anchor, Caller::CallStub);
        }
        let site = self.site(stack, position)?;
        match &site.kind {
            CodeSiteKind::Upcall { anchor_slots } => {
                // The stub saves its thread right after the anchor.
                let mut anchors = anchor_slots.iter().map(|&offset| at(sp, offset));
                let anchor = anchors.find(|&anchor| {
                    stack.word(anchor, upcall_stub::FRAME_DATA_THREAD) == Some(copied.java_thread)
                })?;
                return self.skip_native_frames(stack, anchor, Caller::Upcall);
            }
            CodeSiteKind::Compiled { pushed: false, .. } if self.start != InnermostPc::AtCall => {
                return position.caller_at_entry(stack).map(WalkStep::To);
            }
            CodeSiteKind::Stub if site.frame_bytes == 0 => {
                return if self.start != InnermostPc::AtCall {
                    position.caller_of_stub(stack).map(WalkStep::To)
                } else {
                    (copied.continuation_entry.checked_sub(sp)? <= ARGUMENT_BYTES_LIMIT)
                        .then_some(WalkStep::Barrier)
                };
            }
            CodeSiteKind::Downcall => self.walk.in_downcall |= self.walk.frames.is_empty(),
            _ => {}
        }
        self.compiled(stack, &site, position, false)?;
        FramePosition::of_sp(stack, sp.checked_add(site.frame_bytes)?).map(WalkStep::To)
    }

    /// Steps over native frames, by the anchor that was saved when they called Java.
    fn skip_native_frames(
        &mut self,
        stack: &MemorySnapshot,
        anchor: u64,
        caller: Caller,
    ) -> Option<WalkStep> {
        let layout = &self.vm.layout.thread;
        let field = |offset: u32| stack.word(anchor, offset.checked_sub(layout.anchor_sp)?);
        let anchor = Anchor {
            sp: field(layout.anchor_sp)?,
            pc: field(layout.anchor_pc)?,
            fp: field(layout.anchor_fp)?,
        };
        if anchor.sp == 0 {
            return Some(WalkStep::FirstFrame);
        }
        self.in_callers = false;
        self.walk.frames.last_mut()?.caller = caller;
        FramePosition::of_anchor(anchor, stack).map(WalkStep::To)
    }

    fn chunks(&mut self, snapshot: &MemorySnapshot) {
        self.in_callers = false;
        let decoded = snapshot.chunks().try_for_each(|chunk| self.chunk(chunk));
        if !self.is_complete() {
            self.walk.gap = Some(match decoded {
                Some(()) => StackGap::NotCaptured,
                None => StackGap::Undecodable,
            });
        }
    }

    /// A chunk's frames are laid out as on a stack, but pointers into it are distances in words.
    fn chunk(&mut self, chunk: &Region) -> Option<()> {
        let compressed = chunk.kind == PieceKind::CompressedChunk;
        // The frame's links lie below `top`, and a compiled frame's slots start at `sp`.
        let mut top = chunk.address.checked_add(frame::LINK_BYTES)?;
        let mut sp = top;

        while self.walk.frames.len() <= DEPTH_LIMIT && !self.has_reached_site() {
            let position = self.vm.code.unsigned(FramePosition {
                sp,
                ..FramePosition::of_sp(chunk, top)?
            });
            if self.vm.code.interpreter.contains(&position.pc) {
                let fp = relative(top - frame::LINK_BYTES, position.fp);
                self.interpreted(chunk, fp, compressed)?;
                if at(relative(fp, frame_word(chunk, fp, frame::LOCALS)?), 8) >= chunk.end() {
                    break;
                }
                top = fp.checked_add(frame::LINK_BYTES)?;
                sp = relative(fp, frame_word(chunk, fp, frame::SENDER_SP)?);
            } else {
                let site = self.site(chunk, position)?;
                self.compiled(chunk, &site, position, compressed)?;
                sp = sp
                    .checked_add(site.frame_bytes)
                    .filter(|&next| next > top)?;
                top = sp;
                if top >= chunk.end().wrapping_sub(frame::LINK_BYTES) {
                    break;
                }
            }
        }
        Some(())
    }

    fn has_reached_site(&self) -> bool {
        let frames = &self.walk.frames;
        let is_far_enough = |site| {
            frames.len() > site + APP_FRAME_REACH
                || frames[site..].iter().any(|frame| frame.method.origin.app)
        };
        self.until_site
            && frames
                .iter()
                .position(JavaFrame::is_outside_jdk)
                .is_some_and(is_far_enough)
    }

    fn is_complete(&self) -> bool {
        let last = self.walk.frames.last();
        last.is_some_and(|frame| frame.method.is(jdk::CONTINUATION_ENTER))
    }

    fn site(&self, stack: &impl ReadMemory, position: FramePosition) -> Option<Rc<CodeSite>> {
        let site = self.vm.site(position.pc)?;
        match site.kind {
            CodeSiteKind::Deoptimized { original_pc_slot } => {
                let original = stack.word(position.sp, original_pc_slot)?;
                self.vm.site(unsigned(original, position.pc))
            }
            _ => Some(site),
        }
    }

    fn interpreted(&mut self, stack: &impl ReadMemory, fp: u64, compressed: bool) -> Option<()> {
        let method = self.vm.method(frame_word(stack, fp, frame::METHOD)?)?;
        let bytecode = frame_word(stack, fp, frame::BCP)?;
        // The interpreter saves its bytecode pointer only before a call.
        let bytecode_index = if method.is_native || self.start != InnermostPc::AtCall {
            None
        } else if (method.bytecodes.start..=method.bytecodes.end).contains(&bytecode) {
            Some((bytecode - method.bytecodes.start) as u16)
        } else {
            return None;
        };

        // `BasicObjectLock`s grow down from this slot, which points to the newest.
        let oldest = frame::slot(fp, frame::MONITOR_BLOCK_TOP);
        let newest = match stack.word(oldest, 0)? {
            distance if (distance as i64) < 0 => relative(fp, distance),
            address => address,
        };
        let count = Some(oldest.checked_sub(newest)? / BASIC_OBJECT_LOCK_BYTES)
            .filter(|&count| count <= MONITOR_LIMIT)?;
        let objects = (1..=count).map(|index| {
            let distance = index * BASIC_OBJECT_LOCK_BYTES - BASIC_OBJECT_LOCK_OBJ;
            self.reference(stack, oldest.wrapping_sub(distance), compressed)
        });
        let locked = objects
            .filter(|object| *object != ObjectReference::Copied(0))
            .collect();

        let tier = if method.is_native {
            Tier::Native
        } else {
            Tier::Interpreted
        };
        self.walk.frames.push(JavaFrame {
            line: bytecode_index.and_then(|index| method.line(index)),
            bytecode_index: bytecode_index.unwrap_or(0),
            method,
            tier,
            inlined: false,
            locked,
            caller: Caller::Java,
        });
        self.start = InnermostPc::AtCall;
        Some(())
    }

    fn compiled(
        &mut self,
        stack: &impl ReadMemory,
        site: &CodeSite,
        position: FramePosition,
        compressed: bool,
    ) -> Option<()> {
        let (tier, mut scopes, exact, original_pc_slot) = match &site.kind {
            CodeSiteKind::Compiled {
                tier,
                scopes,
                exact,
                original_pc_slot,
                ..
            } if *exact || self.start != InnermostPc::AtCall => {
                (*tier, &scopes[..], *exact, *original_pc_slot)
            }
            CodeSiteKind::Stub | CodeSiteKind::Downcall if site.frame_bytes != 0 => return Some(()),
            _ => return None,
        };
        let guessed = !exact && self.start == InnermostPc::Faulted;
        if guessed {
            scopes = scopes.last().map(std::slice::from_ref)?;
        }
        for (index, scope) in scopes.iter().enumerate() {
            let object = |lock: &MonitorLocation| match *lock {
                MonitorLocation::Slot { offset, narrow } => {
                    self.reference(stack, at(position.sp, offset), narrow || compressed)
                }
                MonitorLocation::FramePointer { narrow } if narrow || compressed => {
                    ObjectReference::Copied(self.vm.view().heap().widen(position.fp as u32))
                }
                MonitorLocation::FramePointer { .. } => ObjectReference::Copied(position.fp),
                MonitorLocation::Constant(slot) => ObjectReference::Root(slot),
                MonitorLocation::Elsewhere => ObjectReference::Unknown,
            };
            let locked = scope.locks.iter().filter(|_| exact).map(object).collect();

            self.walk.frames.push(JavaFrame {
                method: scope.method.clone(),
                line: scope.line.filter(|_| !guessed),
                bytecode_index: if guessed { 0 } else { scope.bytecode_index },
                tier,
                inlined: index + 1 < scopes.len(),
                locked,
                caller: Caller::Java,
            });
        }
        if self.in_callers {
            self.walk
                .deoptimization_slots
                .push(at(position.sp, original_pc_slot));
        }
        self.start = InnermostPc::AtCall;
        (self.walk.frames.len() <= WALK_LIMIT).then_some(())
    }

    fn reference(&self, stack: &impl ReadMemory, slot: u64, narrow: bool) -> ObjectReference {
        let object = self.vm.reference(stack, slot, narrow);
        object.map_or(ObjectReference::Unknown, ObjectReference::Copied)
    }
}

fn frame_word(stack: &impl ReadMemory, base: u64, slot: i64) -> Option<u64> {
    stack.word(frame::slot(base, slot), 0)
}

fn relative(base: u64, words: u64) -> u64 {
    base.wrapping_add(words.wrapping_mul(8))
}
