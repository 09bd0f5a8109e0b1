//! Decodes a sleep that the probes, or userspace, have captured.

use std::time::{Duration, Instant, SystemTime};

use bytemuck::Zeroable;
use pinwatch_ebpf::abi::{Compensation, Registers, Sleep, ThreadIdentity, flag};
use pinwatch_ebpf::capture::copy_stack;
use pinwatch_ebpf::heap::MOVING;
use pinwatch_ebpf::layout::collector;
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::pin::{self, Wait};
use pinwatch_ebpf::syscall;

use super::frames::{InnermostPc, JavaFrame, ObjectReference, StackWalk};
use super::resources::CLASS_LOCK;
use crate::arch::FramePosition;
use crate::hotspot::jdk;
use crate::hotspot::objects::decode_thread;
use crate::hotspot::vm::Vm;
use crate::model::{
    Blocking, Carrier, Hold, JavaThread, MonitorPinning, PinReasons, PinningFrame, Resource,
    ResourceKind, StackGap, VirtualThread,
};
use crate::process::{MemorySnapshot, NativeExit, SnapshotWriter};

/// The least time in which a thread can leave a frame, a collection can unload the frame's class,
/// and another class can take its address. A method that is read within this time of the capture is
/// the one that was captured.
const UNLOADING_TIME: Duration = Duration::from_millis(8);

/// What decoding needs besides the JVM's memory.
pub struct DecodeContext<'a> {
    pub time: SystemTime,
    pub captured_at: Instant,
    /// Unwinds the native frames at the top of the stack.
    pub unwind: &'a dyn Fn() -> Option<NativeExit>,
    /// Whether the capture is too recent for a concurrent collector to have recycled an object.
    pub is_recent: &'a dyn Fn() -> bool,
}

pub struct JavaHold {
    /// Without `syscall`, `native_call` and `endpoint`, which take more than memory to fill in.
    pub hold: Hold,
    /// The C function that the thread is in.
    pub native_function: Option<u64>,
}

impl Vm {
    /// Does from userspace what the probes do when a carrier goes to sleep. The caller sets the
    /// header, and checks afterwards that the carrier has not run meanwhile.
    pub fn capture(
        &self,
        java_thread: u64,
        registers: &Registers,
        compensation: &Compensation,
    ) -> Option<(Sleep, MemorySnapshot)> {
        let (view, layout) = (self.view(), &self.layout.thread);
        let stack_base = self.memory.word(java_thread, layout.stack_base)?;
        let continuation_entry =
            pin::mounted(&self.memory, layout, java_thread, registers.sp, stack_base)?;
        let mut sleep = Sleep {
            registers: *registers,
            java_thread,
            continuation_entry,
            ..Sleep::zeroed()
        };
        view.observe_wait(&mut sleep)
            .filter(|&wait| wait != Wait::Vm)?;
        view.observe_frame(&mut sleep)?;
        let mut writer = SnapshotWriter::new(&self.memory);
        // The epoch must cover the stack's references too.
        let epoch = view.heap().epoch();
        copy_stack(&mut writer, &sleep);
        view.observe_heap(&mut writer, compensation, &mut sleep);
        if sleep.epoch != epoch {
            sleep.epoch = MOVING;
        }
        Some((sleep, writer.snapshot))
    }

    /// `None` for a sleep that turns out to be no pin.
    pub fn decode(
        &self,
        sleep: &Sleep,
        snapshot: &MemorySnapshot,
        context: &DecodeContext<'_>,
    ) -> Option<JavaHold> {
        let thread = decode_thread(&sleep.virtual_thread, snapshot);
        // Other code can run continuations too, and a custom scheduler can mount on any thread.
        if thread.as_ref().is_some_and(|thread| !thread.is_virtual)
            && self.classes.name(sleep.carrier_class).as_deref() != Some(jdk::CARRIER_THREAD)
        {
            return None;
        }
        let mut walk = self.walk_sleep(sleep, snapshot, context);
        let unmoved = || {
            sleep.epoch != MOVING
                && self.view().heap().epoch() == sleep.epoch
                && (self.layout.heap.collector != collector::SHENANDOAH || (context.is_recent)())
        };
        let may_be_another = |frame: &JavaFrame| {
            let read_at = frame.method.unloadable_read_at;
            read_at.is_some_and(|read_at| read_at > context.captured_at + UNLOADING_TIME)
        };
        if let Some(depth) = walk.frames.iter().position(may_be_another)
            && !unmoved()
        {
            walk.frames.truncate(depth);
            walk.gap = Some(StackGap::Moving);
            walk.thread_seen = false;
        }
        let blocking = self.blocking(sleep, &mut walk)?;
        let obstacles = self.obstacles(&walk);
        let stack = self.stack(&walk, &obstacles, &unmoved);
        let hold = Hold {
            sequence: sleep.header.sequence,
            time: context.time,
            monotonic_ns: sleep.header.time_ns,
            cpu_wait_ns: sleep.ready_ns,
            carrier: Carrier {
                tid: sleep.header.tid,
                name: decode_thread(&sleep.carrier, snapshot).and_then(|carrier| carrier.name),
            },
            virtual_thread: thread
                .filter(|thread| thread.is_virtual)
                .map(|JavaThread { id, name, .. }| VirtualThread { id, name }),
            blocking,
            compensated: (sleep.flags & (flag::COMPENSATED | flag::UNCOMPENSATED) != 0)
                .then_some(sleep.flags & flag::COMPENSATED != 0),
            // A sampled hold stands for the uncaptured holds of its kind. One whose site is unknown
            // must not, or their sites would be unknown too.
            sampled_kind: (stack.gap.is_none() || stack.site().is_some()).then_some(sleep.wait),
            operation: self.operation(sleep, &walk, snapshot),
            stack,
            pin_reasons: self.pin_reasons(sleep, blocking, &walk, obstacles),
            waits_for: self.resource(sleep, blocking, &walk),
            owner: decode_thread(&sleep.owner, snapshot),
            syscall: None,
            native_call: None,
            endpoint: None,
        };
        let innermost = walk.frames.first();
        let native_function = match blocking {
            Blocking::NativeMethod => innermost.and_then(|it| self.native_function(&it.method)),
            Blocking::Downcall => (context.unwind)().map(|exit| exit.function),
            _ => None,
        };
        Some(JavaHold {
            hold,
            native_function,
        })
    }

    /// The thread that woke a carrier.
    pub fn waker(identity: &ThreadIdentity, snapshot: &MemorySnapshot) -> Option<JavaThread> {
        decode_thread(identity, snapshot)
    }

    fn walk_sleep(
        &self,
        sleep: &Sleep,
        snapshot: &MemorySnapshot,
        context: &DecodeContext<'_>,
    ) -> StackWalk {
        let start = if sleep.anchor.sp != 0 {
            FramePosition::of_anchor(sleep.anchor, snapshot)
        } else if self.code.addresses.contains(&sleep.registers.ip) {
            Some(FramePosition::of_registers(&sleep.registers))
        } else {
            (context.unwind)().map(|exit| exit.caller)
        };
        let mut walk = self.walk_capture(sleep, snapshot, start, InnermostPc::Faulted);
        let oldest_slot = sleep.continuation_entry.wrapping_sub(8);
        if !walk.thread_seen && snapshot.word(oldest_slot, 0).is_none() {
            walk.gap = Some(StackGap::NotCaptured);
        }
        walk
    }

    fn blocking(&self, sleep: &Sleep, walk: &mut StackWalk) -> Option<Blocking> {
        let in_native_method = walk.frames.first().is_some_and(|it| it.method.is_native);
        Some(match Wait::from_number(sleep.wait) {
            Wait::Vm => return None,
            Wait::Park | Wait::Handover => Blocking::Park,
            Wait::MonitorEnter => self.monitor_entry(sleep, walk),
            Wait::ObjectWait => Blocking::ObjectWait,
            Wait::ClassInit | Wait::ClassLink => Blocking::ClassInit,
            Wait::ClassLoad => Blocking::ClassLoad,
            Wait::PageFault => Blocking::PageFault,
            Wait::Native | Wait::FromJava if walk.in_downcall => Blocking::Downcall,
            Wait::Native if in_native_method => Blocking::NativeMethod,
            // A leaf of the VM, such as a write barrier, waits for one of the VM's locks.
            Wait::FromJava if syscall::is_housekeeping(sleep.registers.syscall) => return None,
            Wait::Native | Wait::FromJava | Wait::VmIo | Wait::Unclassified => Blocking::Other,
        })
    }

    /// Tells a `synchronized` from a lock that the VM takes itself. A frame lists the monitor that
    /// it is entering, which this removes, as it is not held yet. No frame lists the VM's locks: a
    /// class loader, or the `int[]` that guards a class.
    fn monitor_entry(&self, sleep: &Sleep, walk: &mut StackWalk) -> Blocking {
        let by_jni = sleep.flags & flag::JNI_MONITOR != 0;
        let Some(frame) = walk.frames.first_mut().filter(|_| !by_jni) else {
            return Blocking::MonitorEnter;
        };
        let by_vm = self.vm_lock(sleep.object_class);
        let heap = self.view().heap();
        // `None` for a reference whose address is not in the copy.
        let is_awaited = |object: &ObjectReference| match *object {
            ObjectReference::Copied(address) => Some(heap.same(address, sleep.object)),
            _ => None,
        };
        if let Some(by_vm) = by_vm
            && frame.locked.iter().all(|it| is_awaited(it) == Some(false))
        {
            return by_vm;
        }
        // The interpreter reuses free slots, so the newest is not always the last.
        let awaited = frame
            .locked
            .iter()
            .position(|it| is_awaited(it) == Some(true));
        match awaited {
            Some(index) => drop(frame.locked.remove(index)),
            None => drop(frame.locked.pop()),
        }
        Blocking::MonitorEnter
    }

    fn pin_reasons(
        &self,
        sleep: &Sleep,
        blocking: Blocking,
        walk: &StackWalk,
        obstacles: Vec<(usize, PinningFrame)>,
    ) -> PinReasons {
        let obstacles: Vec<_> = obstacles.into_iter().map(|(_, frame)| frame).collect();
        let monitor_pinning = self.monitor_pinning();
        let before_jdk24 = monitor_pinning == MonitorPinning::BeforeJdk24;
        // The VM's own locks count as monitors before JDK 24, and as critical sections after.
        let vm_may_hold_lock = obstacles.iter().any(|it| *it != PinningFrame::NativeFrame)
            || matches!(blocking, Blocking::ClassInit | Blocking::ClassLoad)
            || sleep.flags & flag::JNI_MONITOR != 0;
        let in_frames: usize = walk.frames.iter().map(|frame| frame.locked.len()).sum();
        // Only `_held_monitor_count` includes monitors that JNI took. It also includes the one
        // being waited for.
        let awaits_one = matches!(blocking, Blocking::MonitorEnter | Blocking::ObjectWait);
        let counted = sleep.held_monitors > u32::from(awaits_one) && !vm_may_hold_lock;
        PinReasons {
            complete: walk.thread_seen,
            critical_section: sleep.flags & flag::ACTING_AS_CARRIER != 0
                || sleep.wait == Wait::Handover as u32
                || sleep.pin_count > 0 && (before_jdk24 || walk.thread_seen && !vm_may_hold_lock),
            monitor: monitor_pinning.pins()
                && (counted || in_frames > usize::from(blocking == Blocking::ObjectWait)),
            monitor_pinning,
            obstacles,
        }
    }

    fn resource(&self, sleep: &Sleep, blocking: Blocking, walk: &StackWalk) -> Option<Resource> {
        let object = (sleep.object != 0).then_some((sleep.object, sleep.object_class));
        match Wait::from_number(sleep.wait) {
            Wait::Park | Wait::Handover => self.park_resource(object, walk),
            Wait::MonitorEnter if blocking == Blocking::ClassInit => Some(CLASS_LOCK),
            Wait::MonitorEnter => Some(self.monitor_resource(ResourceKind::Monitor, object)),
            Wait::ObjectWait => Some(self.monitor_resource(ResourceKind::Notification, object)),
            Wait::ClassInit => Some(self.class_resource(sleep.operation)),
            _ => None,
        }
    }
}
