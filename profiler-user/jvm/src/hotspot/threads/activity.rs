//! Reads what one thread is doing, and whom it waits for.

use std::collections::BTreeMap;
use std::rc::Rc;

use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::pin::{self, Wait};
use pinwatch_ebpf::threads::{LOCK_STACK_CAPACITY, ThreadKey};

use super::finder::ThreadFinder;
use super::progress;
use super::synchronizers::QueueNodes;
use super::unmounted::UnmountedCopy;
use crate::hotspot::jdk::{self, JavaField};
use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::{ObjectReference, StackWalk};
use crate::hotspot::stacks::resources::{CLASS_LOCK, ObjectAndClass};
use crate::model::{Blocking, Resource, ResourceKind, StackGap, ThreadState};
use crate::process::MemorySnapshot;

const ATTEMPTS: usize = 3;
/// The method that waits is within this many frames of the park.
const PARK_DEPTH: usize = 16;

/// `VirtualThread.SUSPENDED`, which JVMTI may add to a state.
const SUSPENDED: u32 = 1 << 8;

/// The states in which a virtual thread is unmounted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum VirtualState {
    Runnable,
    Unblocked,
    Parked,
    TimedParked,
    Wait,
    TimedWait,
    Blocked,
    Terminated,
}

/// The constants of `VirtualThread`, whose values change even between updates of one release.
const VIRTUAL_STATES: [(&JavaField, VirtualState); 10] = [
    (jdk::STARTED, VirtualState::Runnable),
    (jdk::UNPARKED, VirtualState::Runnable),
    (jdk::YIELDED, VirtualState::Runnable),
    (jdk::UNBLOCKED, VirtualState::Unblocked),
    (jdk::PARKED, VirtualState::Parked),
    (jdk::TIMED_PARKED, VirtualState::TimedParked),
    (jdk::WAIT, VirtualState::Wait),
    (jdk::TIMED_WAIT, VirtualState::TimedWait),
    (jdk::BLOCKED, VirtualState::Blocked),
    (jdk::TERMINATED, VirtualState::Terminated),
];

/// What one thread is doing. Other threads are objects here, as their ids are yet to be read.
#[derive(Default)]
pub struct ThreadActivity {
    pub state: Option<ThreadState>,
    /// Whether it has a `JavaThread`.
    pub mounted: bool,
    pub resource: Option<Resource>,
    pub owner: Option<u64>,
    pub first_waiter: Option<u64>,
    pub progress: u64,
    pub unvisited_frames: Option<u64>,
    pub awaits_free_lock: bool,
    /// Set if it enters a monitor or is in `Object.wait`, with the object if that could be read.
    awaited_monitor: Option<Option<ObjectAndClass>>,
}

impl ThreadActivity {
    fn new(state: ThreadState) -> Self {
        Self {
            state: Some(state),
            ..Self::default()
        }
    }

    /// Frames list a monitor that the thread is still entering, and one that it has released in
    /// `Object.wait`. It holds neither.
    pub fn unmark_awaited_monitor(&self, objects: Objects<'_>, walk: &mut StackWalk) {
        let Some(awaited) = self.awaited_monitor else {
            return;
        };
        let is_awaited = |lock: &ObjectReference| {
            awaited.is_some_and(|(object, _)| objects.refers_to(*lock, object))
        };
        let mut was_listed = false;
        for frame in &mut walk.frames {
            was_listed |= frame.locked.iter().any(is_awaited);
            frame.locked.retain(|lock| !is_awaited(lock));
        }
        // If none matched, a collector has yet to update the reference, and the newest is the
        // awaited one. The VM's own locks are in no frame.
        if !was_listed && awaited.is_none_or(|(_, class)| objects.vm.vm_lock(class).is_none()) {
            walk.frames.iter_mut().find_map(|frame| frame.locked.pop());
        }
    }
}

/// How much an inspection reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InspectionDepth {
    /// Where the thread waits and what for, but not for whom.
    Site,
    /// Also for whom, if that takes no search of the virtual threads.
    MountedOwner,
    AnyOwner,
}

pub struct ThreadInspector<'a> {
    pub objects: Objects<'a>,
    depth: InspectionDepth,
    pub finder: Rc<ThreadFinder>,
    /// Serves only the threads that are read from copies.
    queues: Option<QueueNodes>,
    /// By monitor, since many threads wait for the same one.
    owners: BTreeMap<u64, Option<u64>>,
    /// The values of [`VIRTUAL_STATES`] in this JVM.
    state_values: Vec<(u32, VirtualState)>,
}

impl<'a> ThreadInspector<'a> {
    pub fn new(objects: Objects<'a>, depth: InspectionDepth) -> Self {
        Self {
            objects,
            depth,
            finder: Rc::default(),
            queues: Some(QueueNodes::default()),
            owners: BTreeMap::new(),
            state_values: Vec::new(),
        }
    }

    /// For a reading that takes several inspectors, and should search the virtual threads only once.
    pub fn with_finder(objects: Objects<'a>, finder: &Rc<ThreadFinder>) -> Self {
        Self {
            finder: finder.clone(),
            ..Self::new(objects, InspectionDepth::AnyOwner)
        }
    }

    /// Reads the thread from live memory. Cached pages would hide that it has run meanwhile.
    pub fn activity(&mut self, thread: u64) -> (ThreadActivity, StackWalk) {
        let (objects, vm) = (self.objects, self.objects.vm);
        self.objects = vm.objects(&vm.memory);
        let queues = self.queues.take();
        let found = (0..ATTEMPTS).find_map(|_| self.live_activity(thread));
        let found = found.unwrap_or_else(|| {
            let activity = match self.objects.java_thread_of(thread) {
                Some(_) => ThreadActivity {
                    mounted: true,
                    ..ThreadActivity::new(ThreadState::Running)
                },
                None => ThreadActivity::default(),
            };
            (activity, StackWalk::missing(StackGap::Moving))
        });
        self.objects = objects;
        self.queues = queues;
        found
    }

    /// Reads a thread from a copy, and from this inspector's cached pages. The caller checks that it
    /// has not run meanwhile.
    pub fn copied_activity(
        &mut self,
        thread: u64,
        copy: &UnmountedCopy,
    ) -> (ThreadActivity, StackWalk) {
        let walk = self
            .objects
            .vm
            .walk_chunks(&copy.chunks, self.depth == InspectionDepth::Site);
        let activity = self.unmounted(thread, &walk);
        self.complete(thread, activity, false, walk, &copy.chunks)
    }

    /// `None` if the thread ran meanwhile.
    fn live_activity(&mut self, thread: u64) -> Option<(ThreadActivity, StackWalk)> {
        let objects = self.objects;
        let java_thread = objects.java_thread_of(thread);
        objects.walk_thread(thread, java_thread, |walk, stack| {
            let activity = match java_thread {
                Some(java_thread) => self.on_thread(thread, java_thread, &walk),
                None if objects.view().is_virtual(thread) => self.unmounted(thread, &walk),
                None => Some(ThreadActivity::new(ThreadState::Terminated)),
            };
            self.complete(thread, activity, java_thread.is_some(), walk, stack)
        })
    }

    fn complete(
        &self,
        thread: u64,
        activity: Option<ThreadActivity>,
        mounted: bool,
        mut walk: StackWalk,
        stack: &MemorySnapshot,
    ) -> (ThreadActivity, StackWalk) {
        // The frames of a thread that is being mounted or unmounted are partly on its carrier.
        if activity.is_none() && !mounted {
            walk = StackWalk::missing(StackGap::Moving);
        }
        let mut activity = activity.unwrap_or_default();
        activity.mounted = mounted;
        activity.unmark_awaited_monitor(self.objects, &mut walk);
        if self.depth != InspectionDepth::Site {
            activity.owner = activity
                .owner
                .or_else(|| self.joined(&activity, &walk, stack));
            if !mounted {
                activity.progress = progress::of_unmounted(self.objects, thread, stack);
                activity.unvisited_frames =
                    progress::of_unvisited_chunk(self.objects, thread, stack);
            } else if activity.state == Some(ThreadState::InNative) {
                activity.progress = progress::of_native_call(&walk);
            }
        }
        (activity, walk)
    }

    /// The thread whose end this one waits for. To join a platform thread is to wait on its monitor.
    fn joined(
        &self,
        activity: &ThreadActivity,
        walk: &StackWalk,
        stack: &MemorySnapshot,
    ) -> Option<u64> {
        let resource = activity.resource.as_ref()?;
        match resource.kind {
            ResourceKind::Notification if walk.is_in(jdk::THREAD_JOIN, 4) => {
                let (object, _) = activity.awaited_monitor??;
                self.objects.thread_id(object).map(|_| object)
            }
            ResourceKind::Synchronizer if walk.is_in(jdk::VIRTUAL_THREAD_JOIN, PARK_DEPTH) => {
                self.objects.joined_thread(resource.address?, stack)
            }
            _ => None,
        }
    }

    /// A platform thread, or a virtual one that is mounted.
    fn on_thread(
        &mut self,
        thread: u64,
        java_thread: u64,
        walk: &StackWalk,
    ) -> Option<ThreadActivity> {
        let (objects, vm) = (self.objects, self.objects.vm);
        let (memory, layout) = (objects.memory, &vm.layout.thread);
        let state = memory.int(java_thread, layout.state)?;
        if state != layout.states.blocked {
            return Some(ThreadActivity::new(if state == layout.states.in_native {
                ThreadState::InNative
            } else {
                ThreadState::Running
            }));
        }
        let timed = objects.waits_with_time_limit(java_thread)?;
        let waiting = waiting_state(timed);
        let wait = pin::blocked_in(memory, layout, java_thread)?;
        let progress = pin::operation(memory, layout, java_thread, wait)?;
        let activity = match wait {
            Wait::Park => self.parked(thread, waiting, walk),
            Wait::MonitorEnter => {
                self.entering(memory.word(java_thread, layout.pending_monitor)?, walk)?
            }
            Wait::ObjectWait => {
                let object = self.object_of(memory.word(java_thread, layout.waiting_monitor)?);
                ThreadActivity {
                    resource: Some(vm.monitor_resource(ResourceKind::Notification, object)),
                    awaited_monitor: Some(object),
                    ..ThreadActivity::new(waiting)
                }
            }
            Wait::ClassInit => self.awaiting_class(Some(progress)),
            // `Thread.sleep` on a platform thread is none of the above.
            _ => ThreadActivity::new(if timed { waiting } else { ThreadState::Running }),
        };
        Some(ThreadActivity {
            progress,
            ..activity
        })
    }

    fn unmounted(&mut self, thread: u64, walk: &StackWalk) -> Option<ThreadActivity> {
        use VirtualState::*;
        let state = self.virtual_state(thread)?;
        // The first JDK 21 updates have one state for both kinds of park.
        let timed = matches!(state, TimedParked | TimedWait) || walk.is_in(jdk::PARK_NANOS, 4);
        let waiting = waiting_state(timed);
        // One that is unblocked has yet to take the monitor, which it needs a carrier for.
        let awaits_monitor = matches!(state, Wait | TimedWait | Blocked | Unblocked);
        let monitor = awaits_monitor
            .then(|| self.objects.awaited_monitor(thread))
            .flatten();
        let object = monitor.and_then(|monitor| self.object_of(monitor));
        let mut activity = match state {
            Runnable | Unblocked => ThreadActivity::new(ThreadState::Queued),
            Parked | TimedParked | Wait | TimedWait
                if timed && self.objects.time_out_is_queued(thread) == Some(true) =>
            {
                ThreadActivity::new(ThreadState::Queued)
            }
            Parked | TimedParked => self.parked(thread, waiting, walk),
            Wait if object.is_some_and(|object| self.objects.is_init_wait(object, walk)) => self
                .awaiting_class(object.and_then(|(lock, _)| self.objects.class_of_init_lock(lock))),
            Wait | TimedWait => ThreadActivity {
                resource: (self.depth != InspectionDepth::Site).then(|| {
                    self.objects
                        .vm
                        .monitor_resource(ResourceKind::Notification, object)
                }),
                ..ThreadActivity::new(waiting)
            },
            Blocked => monitor
                .and_then(|monitor| self.entering(monitor, walk))
                .unwrap_or(ThreadActivity::new(ThreadState::Blocked)),
            Terminated => ThreadActivity::new(ThreadState::Terminated),
        };
        if awaits_monitor {
            activity.awaited_monitor = Some(object);
        }
        Some(activity)
    }

    /// `None` in any other state, as while it is being mounted or unmounted.
    fn virtual_state(&mut self, thread: u64) -> Option<VirtualState> {
        let objects = self.objects;
        if self.state_values.is_empty() {
            let value = |(constant, state)| {
                let (mirror, offset) = objects.static_field(constant)?;
                Some((objects.memory.int(mirror, offset)?, state))
            };
            self.state_values
                .extend(VIRTUAL_STATES.into_iter().filter_map(value));
        }
        let number = objects.int(thread, jdk::STATE)? & !SUSPENDED;
        let mut values = self.state_values.iter();
        values.find_map(|&(value, state)| (value == number).then_some(state))
    }

    /// A thread that waits while another initialises a class.
    fn awaiting_class(&self, class: Option<u64>) -> ThreadActivity {
        let objects = self.objects;
        ThreadActivity {
            resource: Some(class.map_or(CLASS_LOCK, |class| objects.vm.class_resource(class))),
            owner: class.and_then(|class| objects.view().initializer(class)),
            ..ThreadActivity::new(ThreadState::Waiting)
        }
    }

    fn parked(&mut self, thread: u64, state: ThreadState, walk: &StackWalk) -> ThreadActivity {
        let (objects, vm) = (self.objects, self.objects.vm);
        let blocker = objects.object_at(thread, vm.layout.java.thread_park_blocker);
        let examined = blocker.filter(|_| self.depth != InspectionDepth::Site);
        let queue =
            examined.and_then(|blocker| objects.queue(blocker, thread, self.queues.as_mut()));
        let runner = examined
            .filter(|_| walk.is_in(jdk::FUTURE_AWAIT, PARK_DEPTH))
            .and_then(|task| objects.checked_object(task, jdk::TASK_RUNNER));
        let awaited = queue.as_ref().map(|queue| queue.synchronizer).or(blocker);
        let queue = queue.unwrap_or_default();
        ThreadActivity {
            resource: vm.park_resource(awaited.and_then(|object| self.typed(object)), walk),
            owner: queue.owner.or(runner),
            awaits_free_lock: queue.awaits_free_lock,
            first_waiter: queue.first_waiter,
            ..ThreadActivity::new(state)
        }
    }

    fn entering(&mut self, monitor: u64, walk: &StackWalk) -> Option<ThreadActivity> {
        let object = self.object_of(monitor)?;
        let owner = match self.owners.get(&monitor) {
            _ if self.depth == InspectionDepth::Site => None,
            Some(&owner) => owner,
            None => self.monitor_owner(monitor, object.0),
        };
        self.owners.insert(monitor, owner);
        let (objects, vm) = (self.objects, self.objects.vm);
        let mut listed = walk.frames.iter().take(1).flat_map(|frame| &frame.locked);
        let is_class_lock = vm.vm_lock(object.1) == Some(Blocking::ClassInit)
            && !listed.any(|lock| objects.refers_to(*lock, object.0));
        let resource = if is_class_lock {
            CLASS_LOCK
        } else {
            vm.monitor_resource(ResourceKind::Monitor, Some(object))
        };
        Some(ThreadActivity {
            resource: Some(resource),
            owner,
            awaited_monitor: Some(Some(object)),
            ..ThreadActivity::new(ThreadState::Blocked)
        })
    }

    fn monitor_owner(&self, monitor: u64, object: u64) -> Option<u64> {
        let (objects, view) = (self.objects, self.objects.view());
        let read_owner = || view.memory.word(monitor, view.layout.thread.monitor_owner);
        let owner = read_owner()?;
        let (key, value) = view.owner_key(monitor, owner, object)?;
        let java_thread = match key {
            ThreadKey::LockedObject => self.locker(object),
            _ => {
                let oldest = view
                    .thread_list()
                    .and_then(|(threads, _)| view.memory.word(threads, 0));
                view.find_owner(key, value, oldest.unwrap_or(0))
            }
        };
        let thread = match java_thread {
            Some(java_thread) => view.running_thread(java_thread)?,
            None if self.depth != InspectionDepth::AnyOwner
                || objects.vm.monitor_pinning().pins() =>
            {
                return None;
            }
            // A monitor that changes hands all the time is not worth a search.
            None if read_owner()? != owner => return None,
            None => {
                let memory = objects.memory.cached();
                let all = objects.vm.objects(&memory);
                match key {
                    ThreadKey::OwnerId => self.finder.find(all, value)?,
                    _ => self.finder.unmounted_locker(all, object)?,
                }
            }
        };
        (read_owner()? == owner).then_some(thread)
    }

    /// Unlike the probes' search, this follows entries that the collector has yet to update.
    fn locker(&self, object: u64) -> Option<u64> {
        let (objects, layout) = (self.objects, &self.objects.vm.layout.thread);
        objects
            .platform_threads()
            .map(|(java_thread, _)| java_thread)
            .find(|&java_thread| {
                let top = objects
                    .memory
                    .int(java_thread, layout.lock_stack_top)
                    .unwrap_or(0);
                let slots = (layout.lock_stack_base..top)
                    .step_by(8)
                    .take(LOCK_STACK_CAPACITY as usize);
                slots
                    .filter_map(|slot| objects.memory.word(java_thread, slot))
                    .any(|address| objects.stack_objects(address).contains(&object))
            })
    }

    fn object_of(&self, monitor: u64) -> Option<ObjectAndClass> {
        let offset = self.objects.vm.layout.thread.monitor_object;
        self.typed(self.objects.heap().handle(monitor, offset)?)
    }

    fn typed(&self, object: u64) -> Option<ObjectAndClass> {
        Some((object, self.objects.heap().class(object)?))
    }
}

fn waiting_state(timed: bool) -> ThreadState {
    if timed {
        ThreadState::TimedWaiting
    } else {
        ThreadState::Waiting
    }
}

impl Objects<'_> {
    fn refers_to(self, reference: ObjectReference, object: u64) -> bool {
        let address = match reference {
            ObjectReference::Copied(address) => Some(address),
            ObjectReference::Root(slot) => self.memory.word(slot, 0),
            ObjectReference::Unknown => None,
        };
        let mut candidates = address
            .into_iter()
            .flat_map(|address| self.stack_objects(address));
        candidates.any(|candidate| self.heap().same(candidate, object))
    }
}
