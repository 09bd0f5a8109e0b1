//! Reads a running JVM: the Java side from HotSpot's structures, and the system side from `/proc`.

use std::cell::{Cell, LazyCell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use pinwatch_ebpf::abi::{
    Compensation, Control, RecordHeader, Registers, Sleep, ThreadEntry, flag, phase, role,
};
use pinwatch_ebpf::carrier_clock::state;
use pinwatch_ebpf::syscall;

use super::syscall::{describe, endpoint};
use crate::engine::clock::{Clock, MILLISECOND, SystemClock};
use crate::engine::watcher::{DecodedSleep, HaltReading, Inspection, TargetJvm, ThreadReading};
use crate::hotspot::{DecodeContext, OsThread, Vm, WaitQuery};
use crate::model::{
    Blocking, CpuActivity, Endpoint, HaltKind, NativeCall, SchedulerReading, Stack, Throttling,
    Trace, Waits,
};
use crate::process::{MappedFiles, MemorySnapshot, NativeCode, Process};

/// An object's address from a capture this recent still leads to that object: Shenandoah needs
/// three pauses and two passes over the heap before it reuses the place.
const RECENT_NS: u64 = 2 * MILLISECOND;
/// After this long, a page fault's file may have been unmapped and another mapped in its place.
const SAME_MAPPING_NS: u64 = 5 * MILLISECOND;

pub struct LiveJvm<'a> {
    pub process: &'a Rc<Process>,
    pub vm: &'a Vm,
    pub native: &'a NativeCode,
    /// When the cached methods were last checked against class unloading.
    pub revalidated_ns: Cell<u64>,
    pub mapped_files: RefCell<MappedFiles>,
}

impl TargetJvm for LiveJvm<'_> {
    fn is_alive(&self) -> bool {
        self.vm.is_alive()
    }

    fn decode(&self, sleep: &Sleep, memory: &MemorySnapshot) -> Option<DecodedSleep> {
        self.decode_captured_at(*sleep, memory, sleep.header.time_ns)
    }

    fn decode_sample(
        &self,
        sample: &Sleep,
        memory: &MemorySnapshot,
    ) -> Option<(CpuActivity, Stack)> {
        self.revalidate_for(sample.header.time_ns);
        let layout = self.vm.layout();
        let java_code = || layout.code_start..layout.code_end;
        let unwind = || {
            self.native
                .unwind_sample(&sample.registers, memory, java_code())
        };
        self.vm.decode_sample(sample, memory, &unwind)
    }

    fn inspect(
        &self,
        header: RecordHeader,
        what: Inspection<'_>,
        control: &Control,
    ) -> Option<DecodedSleep> {
        let (java_thread, (registers, is_uninterruptible)) = match what {
            Inspection::Again(sleep) => (sleep.java_thread, (sleep.registers, false)),
            Inspection::Unreported { java_thread, halt } => {
                self.vm.is_mounted(java_thread).then_some(())?;
                (java_thread, self.sleeping_registers(header.tid, halt)?)
            }
        };
        let now_ns = SystemClock.now_ns();
        let (mut sleep, memory) =
            self.vm
                .capture(java_thread, &registers, &control.compensation)?;
        if matches!(what, Inspection::Again(earlier) if earlier.anchor.sp != sleep.anchor.sp) {
            return None;
        }
        sleep.header = header;
        if is_uninterruptible {
            sleep.flags |= flag::UNINTERRUPTIBLE;
        }
        let mut decoded = self.decode_captured_at(sleep, &memory, now_ns)?;
        if let Some(call) = &mut decoded.hold.syscall
            && syscall::takes_descriptor(registers.syscall)
        {
            // The carrier is still in the call, so the descriptor is still open on the same file.
            let path =
                self.process
                    .descriptor_path(header.tid, registers.arguments[0] as u32, None);
            call.path = path.filter(|path| !path.starts_with("socket:"));
            decoded.hold.endpoint = endpoint(call, &registers);
        }
        Some(decoded)
    }

    fn waits(&self, query: WaitQuery) -> Option<Waits> {
        self.vm.revalidate();
        self.vm.waits(query)
    }

    fn waits_of(&self, ids: &[u64]) -> Option<Waits> {
        self.vm.revalidate();
        self.vm.waits_of(ids)
    }

    fn throttling(&self) -> Option<Throttling> {
        self.process.throttling()
    }

    fn scheduler(&self) -> Option<SchedulerReading> {
        self.vm.scheduler()
    }

    fn endpoint(&self, sleep: &Sleep) -> Option<Endpoint> {
        match sleep.registers.syscall {
            syscall::NONE => self.faulted_file(&sleep.registers),
            _ => self.vm.polled_socket(self.process, sleep.java_thread),
        }
    }

    fn trace(&self, java_thread: u64) -> Option<Trace> {
        self.vm.mounted_trace(java_thread)
    }

    fn carrier_name(&self, java_thread: u64) -> Option<String> {
        self.vm.carrier_name(java_thread)
    }

    fn compensation(&self, java_thread: u64) -> Option<Compensation> {
        self.vm.compensation(java_thread)
    }

    fn threads(&self, halt: Option<HaltKind>) -> Box<dyn Iterator<Item = ThreadReading> + '_> {
        let threads = self.vm.os_threads();
        let tids = self.process.tids_by_own_number();
        let read =
            move |thread: OsThread| Some(self.read_thread(*tids.get(&thread.tid)?, &thread, halt));
        Box::new(threads.into_iter().filter_map(read))
    }

    fn halt(&self, asleep_in_vm: &dyn Fn() -> Vec<(u32, u64)>) -> Option<HaltReading> {
        let vm = self.vm;
        let reading = |kind, java_thread: Option<u64>, heap_epoch| {
            let thread = java_thread.and_then(|java_thread| vm.running_thread(java_thread));
            Some(HaltReading {
                kind,
                java_thread,
                thread,
                heap_epoch,
            })
        };
        if let Some(kind) = self.process.halt() {
            return reading(kind, None, 0);
        }
        vm.sees_heap().then_some(())?;
        if let Some((java_thread, heap_epoch)) = vm.safepoint_straggler() {
            return reading(HaltKind::SlowSafepoint, Some(java_thread), heap_epoch);
        }
        vm.has_debugger().then_some(())?;
        if vm.has_suspended_all() == Some(true) {
            return reading(HaltKind::Debugger, None, 0);
        }
        let (_, java_thread) = asleep_in_vm().into_iter().find(|&(tid, java_thread)| {
            let registers = self.process.sleeping_registers(tid);
            registers.is_some_and(|(registers, _)| vm.is_suspended(java_thread, &registers))
        })?;
        reading(HaltKind::Debugger, Some(java_thread), 0)
    }
}

impl LiveJvm<'_> {
    /// Cached methods that were checked after a capture need no second check for it.
    fn revalidate_for(&self, captured_ns: u64) {
        if captured_ns >= self.revalidated_ns.get() {
            self.revalidated_ns.set(SystemClock.now_ns());
            self.vm.revalidate();
        }
    }

    fn decode_captured_at(
        &self,
        sleep: Sleep,
        memory: &MemorySnapshot,
        captured_ns: u64,
    ) -> Option<DecodedSleep> {
        self.revalidate_for(captured_ns);
        let layout = self.vm.layout();
        let exit = LazyCell::new(|| {
            self.native
                .unwind(&sleep.registers, memory, layout.code_start..layout.code_end)
        });
        let age_ns = || SystemClock.now_ns().saturating_sub(captured_ns);
        let context = DecodeContext {
            time: SystemClock.wall_time(sleep.header.time_ns),
            captured_at: Instant::now() - Duration::from_nanos(age_ns()),
            unwind: &|| *exit,
            is_recent: &|| age_ns() < RECENT_NS,
        };
        let decoded = self.vm.decode(&sleep, memory, &context)?;
        let mut hold = decoded.hold;
        hold.syscall = describe(self.process, &sleep, memory);
        hold.endpoint = match (&hold.syscall, hold.blocking) {
            (Some(call), _) => endpoint(call, &sleep.registers),
            (None, Blocking::PageFault) => self
                .faulted_file(&sleep.registers)
                .filter(|_| age_ns() < SAME_MAPPING_NS),
            _ => None,
        };
        let is_outside_jdk = hold.blocking == Blocking::Downcall
            || hold.stack.frames.first().is_some_and(|frame| !frame.jdk);
        let function = decoded
            .native_function
            .filter(|_| is_outside_jdk)
            .and_then(|address| self.native.function(address));
        hold.native_call = function.as_ref().map(|function| NativeCall {
            library: function.library.clone(),
            function: function.name.clone(),
            offset: function.offset,
            start_monotonic_ns: None,
            calls: None,
            blocked_calls: None,
            frames: self.native.frames(
                &sleep.registers,
                memory,
                layout.code_start..layout.code_end,
            ),
        });
        Some(DecodedSleep {
            sleep,
            hold,
            native_function: function.map(|function| function.address),
        })
    }

    /// The file that is mapped now at a page fault's address.
    fn faulted_file(&self, registers: &Registers) -> Option<Endpoint> {
        let address = Some(registers.arguments[0]).filter(|&address| address != 0)?;
        let mut files = self.mapped_files.borrow_mut();
        Some(Endpoint::of_path(
            files.path_at(self.process, address)?,
            None,
        ))
    }

    fn read_thread(&self, tid: u32, thread: &OsThread, halt: Option<HaltKind>) -> ThreadReading {
        let (vm, java_thread) = (self.vm, thread.java_thread);
        let mut entry = ThreadEntry {
            java_thread,
            stack_base: thread.stack_base,
            pid: self.process.pid,
            role: match vm.is_carrier(java_thread) {
                None => role::UNKNOWN,
                Some(true) => role::CARRIER,
                Some(false) if vm.runs_virtual_thread(java_thread) => role::CUSTOM_CARRIER,
                Some(false) => role::OTHER,
            },
            phase: phase::UNSEEN,
            ..ThreadEntry::zeroed()
        };
        let mut has_slept_in_java = false;
        if entry.is_carrier() {
            let has_java_frames = vm.has_java_frames(java_thread);
            let registers = self.sleeping_registers(tid, halt);
            has_slept_in_java = has_java_frames && registers.is_some();
            entry.clock.state = u64::from(match (registers, halt) {
                (Some((registers, _)), _) => vm.sleeping_state(java_thread, &registers),
                (None, None | Some(HaltKind::SlowSafepoint)) => state::ON_CPU,
                (None, Some(_)) => state::READY,
            });
        }
        ThreadReading {
            tid,
            entry,
            has_slept_in_java,
        }
    }

    /// Also says whether the sleep is uninterruptible. A thread that was frozen as it computed sleeps
    /// outside any system call, and must not be taken for one in a page fault.
    fn sleeping_registers(&self, tid: u32, halt: Option<HaltKind>) -> Option<(Registers, bool)> {
        let registers = self.process.sleeping_registers(tid);
        registers.filter(|(registers, _)| {
            halt != Some(HaltKind::Frozen) || registers.syscall != syscall::NONE
        })
    }
}
