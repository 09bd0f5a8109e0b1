//! Whether the VM itself keeps its threads from running: for a safepoint that is slow to come, or for a debugger.

use pinwatch_ebpf::abi::Registers;
use pinwatch_ebpf::heap::MOVING;
use pinwatch_ebpf::libc::awaited_condition;
use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::offsets::{HANDSHAKE_QUEUE, safepoint_state};
use pinwatch_ebpf::pin::NOT_PARKED;
use pinwatch_ebpf::syscall;

use crate::hotspot::vm::Vm;
use crate::model::JavaThread;

impl Vm {
    /// The `JavaThread` for which a safepoint still waits, and a number that differs after a collection.
    ///
    /// `SafepointSynchronize::synchronize_threads` marks each thread as safe once it has stopped,
    /// and the marks are cleared when the safepoint ends.
    pub fn safepoint_straggler(&self) -> Option<(u64, u64)> {
        let is_safe = |java_thread: u64| {
            let state = self.memory.word(java_thread, self.halts.safepoint_state?)?;
            (self.memory.word(state, safepoint_state::THREAD)? == java_thread).then_some(())?;
            Some(self.memory.byte(state, safepoint_state::SAFEPOINT_SAFE)? != 0)
        };
        is_safe(self.service_thread()?)?.then_some(())?;
        let epoch = Some(self.view().heap().epoch()).filter(|&epoch| epoch != MOVING)?;
        let mut threads = self.java_threads().into_iter();
        let straggler = threads.find(|&java_thread| is_safe(java_thread) == Some(false))?;
        Some((straggler, epoch))
    }

    pub fn has_debugger(&self) -> bool {
        self.halts
            .has_debugger
            .is_some_and(|flag| self.memory.byte(flag, 0) == Some(1))
    }

    /// Whether a debugger seems to have suspended every thread. One that is asleep then has the
    /// request to suspend itself in its queue of handshakes, until it wakes or is resumed.
    pub fn has_suspended_all(&self) -> Option<bool> {
        let (java_thread, layout) = (self.service_thread()?, &self.layout.thread);
        let memory = self.memory.cached();
        // `HandshakeState` is the first member after the continuation's that points back at the thread.
        let mut offsets = (layout.continuation_entry..layout.size).step_by(8);
        let handshake =
            offsets.find(|&offset| memory.word(java_thread, offset) == Some(java_thread))?;
        Some(memory.word(java_thread, handshake + HANDSHAKE_QUEUE)? != 0)
    }

    /// Whether a sleeping thread has suspended itself. It then waits on the lock of its
    /// `HandshakeState` (`do_self_suspend` in share/runtime/handshake.cpp). The only other condition
    /// variable inside a `JavaThread` is its `Parker`'s.
    pub fn is_suspended(&self, java_thread: u64, registers: &Registers) -> bool {
        let layout = &self.layout.thread;
        let parker_start = at(java_thread, layout.statistics);
        registers.syscall == syscall::FUTEX
            && (at(java_thread, layout.continuation_entry)..parker_start).contains(
                &awaited_condition(&self.memory, layout.is_musl != 0, registers),
            )
            && self.memory.int(java_thread, layout.parker_condition) == Some(NOT_PARKED)
    }

    /// The thread whose code runs on a `JavaThread`: the virtual one if one is mounted.
    pub fn running_thread(&self, java_thread: u64) -> Option<JavaThread> {
        let objects = self.objects(&self.memory);
        objects.read_confirmed(|| objects.thread(objects.view().running_thread(java_thread)?))
    }

    /// The second thread in the list: the Reference Handler or the Finalizer, which are asleep
    /// nearly always and never end.
    fn service_thread(&self) -> Option<u64> {
        self.memory.word(self.view().thread_list()?.0, 8)
    }
}
