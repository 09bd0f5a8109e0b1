//! HotSpot's threads, and the stacks of those that stand still.

use pinwatch_ebpf::abi::{Anchor, Registers};
use pinwatch_ebpf::arch::frame;
use pinwatch_ebpf::capture::copy_range;
use pinwatch_ebpf::carrier_clock::state;
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::pin::{self, Wait};

use crate::arch::FramePosition;
use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::{CopiedStack, InnermostPc, StackWalk};
use crate::hotspot::vm::Vm;
use crate::model::StackGap;
use crate::process::{MemorySnapshot, Remote, SnapshotWriter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OsThread {
    pub java_thread: u64,
    /// In the JVM's own PID namespace.
    pub tid: u32,
    pub stack_base: u64,
}

impl Vm {
    pub fn os_threads(&self) -> Vec<OsThread> {
        let (memory, layout) = (&self.memory, &self.layout.thread);
        let describe = |java_thread: u64| {
            let os_thread = memory.word(java_thread, layout.os_thread)?;
            Some(OsThread {
                java_thread,
                tid: memory.int(os_thread, layout.os_thread_id)?,
                stack_base: memory.word(java_thread, layout.stack_base)?,
            })
        };
        self.java_threads()
            .into_iter()
            .filter_map(describe)
            .collect()
    }

    pub fn is_mounted(&self, java_thread: u64) -> bool {
        self.memory
            .word(java_thread, self.layout.thread.continuation_entry)
            .is_some_and(|entry| entry != 0)
    }

    /// Whether the thread has called out of Java code, as it has whenever it sleeps in any.
    pub fn has_java_frames(&self, java_thread: u64) -> bool {
        self.view()
            .anchor(java_thread)
            .is_some_and(|anchor| anchor.sp != 0)
    }

    /// The [`state`] in which the clock of a sleeping carrier starts.
    pub fn sleeping_state(&self, java_thread: u64, registers: &Registers) -> u32 {
        let layout = &self.layout.thread;
        if !self.is_mounted(java_thread) {
            return pin::unmounted_state(&self.memory, layout, java_thread);
        }
        match pin::classify(&self.memory, layout, java_thread, registers) {
            None | Some(Wait::Vm) => state::IN_VM,
            Some(_) => state::HELD,
        }
    }

    /// Every `JavaThread`. HotSpot replaces the list whenever a thread starts or ends, and frees
    /// the old one, so a copy counts only if the list is still the same.
    pub(crate) fn java_threads(&self) -> Vec<u64> {
        const ATTEMPTS: usize = 16;
        let read = |_| {
            let (threads, length) = self.view().thread_list()?;
            let count = length.min(Remote::THREAD_LIMIT);
            let copy = self.memory.words(threads, count, count)?;
            (self.view().thread_list()? == (threads, length)).then_some(copy)
        };
        (0..ATTEMPTS).find_map(read).unwrap_or_default()
    }
}

impl Objects<'_> {
    /// The virtual thread that runs on a `JavaThread`.
    pub fn mounted_thread(self, java_thread: u64) -> Option<u64> {
        let thread = self.view().running_thread(java_thread)?;
        self.view().is_virtual(thread).then_some(thread)
    }

    /// Whether the thread waits with a time limit. The VM keeps the status of a mounted virtual
    /// thread in its carrier.
    pub fn waits_with_time_limit(self, java_thread: u64) -> Option<bool> {
        /// `JVMTI_THREAD_STATE_WAITING_WITH_TIMEOUT` in jvmti.h.
        const WAITING_WITH_TIMEOUT: u32 = 0x20;
        let holder = self.object(self.platform_thread(java_thread)?, jdk::THREAD_HOLDER)?;
        Some(self.int(holder, jdk::THREAD_STATUS)? & WAITING_WITH_TIMEOUT != 0)
    }

    /// Each `JavaThread`, with its `Thread`.
    pub fn platform_threads(self) -> impl Iterator<Item = (u64, u64)> {
        let with_object = move |thread| Some((thread, self.platform_thread(thread)?));
        self.vm.java_threads().into_iter().filter_map(with_object)
    }

    /// The `Thread` of a `JavaThread`, whatever is mounted on it.
    pub fn platform_thread(self, java_thread: u64) -> Option<u64> {
        let offset = self.vm.layout.thread.thread_object;
        self.heap().handle(java_thread, offset)
    }

    /// The `JavaThread` on which a thread runs. An unmounted or finished one has none.
    pub fn java_thread_of(self, thread: u64) -> Option<u64> {
        let platform = if self.view().is_virtual(thread) {
            self.object(thread, jdk::MOUNTED_ON)?
        } else {
            thread
        };
        self.long(platform, jdk::EETOP)
            .filter(|&java_thread| java_thread != 0)
    }

    /// Walks a thread that is not in Java code, and gives `read` the walk and the copy. The thread may
    /// start to run at any moment, so this is `None` unless its stack is the same before and after both.
    pub fn walk_thread<T>(
        self,
        thread: u64,
        java_thread: Option<u64>,
        read: impl FnOnce(StackWalk, &MemorySnapshot) -> T,
    ) -> Option<T> {
        let vm = self.vm;
        let copy = self.copy_stack(thread, java_thread);
        let walk = match &copy {
            Some((snapshot, None)) => Some(vm.walk_chunks(snapshot, false)),
            Some((snapshot, Some((anchor, continuation_entry)))) => {
                let copied = CopiedStack {
                    snapshot,
                    java_thread: java_thread.unwrap_or(0),
                    continuation_entry: *continuation_entry,
                };
                FramePosition::of_anchor(*anchor, snapshot)
                    .map(|start| vm.walk(&copied, start, InnermostPc::AtCall))
            }
            None => None,
        };
        let walk = walk.unwrap_or_else(|| StackWalk::missing(StackGap::Moving));
        let value = match &copy {
            Some((snapshot, _)) => read(walk, snapshot),
            None => read(walk, &MemorySnapshot::default()),
        };
        (copy == self.copy_stack(thread, java_thread) && self.java_thread_of(thread) == java_thread)
            .then_some(value)
    }

    /// The copy, and for a thread that has a `JavaThread`, its anchor and continuation entry.
    pub(super) fn copy_stack(
        self,
        thread: u64,
        java_thread: Option<u64>,
    ) -> Option<(MemorySnapshot, Option<(Anchor, u64)>)> {
        let (view, layout) = (self.view(), &self.vm.layout.thread);
        let mut writer = SnapshotWriter::new(self.memory);
        let mut top = None;
        if let Some(java_thread) = java_thread {
            let anchor = view.anchor(java_thread).filter(|anchor| anchor.sp != 0)?;
            let entry = self.memory.word(java_thread, layout.continuation_entry)?;
            // A carrier's frames are the virtual thread's exactly while it has an entry.
            ((entry != 0) == view.is_virtual(thread)).then_some(())?;
            let end = if entry == 0 {
                self.memory.word(java_thread, layout.stack_base)?
            } else {
                entry
            };
            copy_range(&mut writer, anchor.sp.wrapping_sub(frame::LINK_BYTES), end);
            top = Some((anchor, entry));
        }
        view.copy_chunks(thread, &mut writer);
        Some((writer.snapshot, top))
    }
}
