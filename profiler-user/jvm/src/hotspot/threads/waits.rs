//! Reads who waits for whom, from the live JVM.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use pinwatch_ebpf::heap::MOVING;

use super::activity::{InspectionDepth, ThreadActivity, ThreadInspector};
use super::batches::Batches;
use super::finder::ThreadFinder;
use crate::hotspot::jdk::{self, JdkFeature};
use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::StackWalk;
use crate::hotspot::vm::Vm;
use crate::model::{
    ContainsStacks, Dependency, ResourceKind, Scheduler, Stack, StackBudget, ThreadInfo,
    ThreadState, Waiter, Waits,
};

const THREAD_LIMIT: usize = 1024;
const STACK_BYTES: usize = 16 << 20;
/// For how long [`Vm::waits_of`] tries to fit between two collections.
const TIME_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum WaitQuery {
    /// The virtual thread on this `JavaThread`. A thorough inspection may search all virtual
    /// threads for a monitor's owner, which takes a while.
    Carrier { java_thread: u64, thorough: bool },
    /// Every carrier.
    Scheduler,
}

impl Vm {
    /// `None` when a collection got in the way, or a Java name is missing without which the answer
    /// would be wrong.
    pub fn waits(&self, query: WaitQuery) -> Option<Waits> {
        let objects = self.objects(&self.memory);
        let epoch = objects.heap().epoch();
        if epoch == MOVING || self.lacks(JdkFeature::Mounting) {
            return None;
        }
        let (roots, scheduler, thorough) = match query {
            WaitQuery::Carrier {
                java_thread,
                thorough,
            } => (
                Vec::from_iter(objects.mounted_thread(java_thread)),
                None,
                thorough,
            ),
            WaitQuery::Scheduler => {
                let (scheduler, mounted) = objects.scheduler_state()?;
                (mounted, Some(scheduler), true)
            }
        };
        let depth = if thorough {
            InspectionDepth::AnyOwner
        } else {
            InspectionDepth::MountedOwner
        };
        let threads = ThreadInspector::new(objects, depth).waiters(roots)?;
        (objects.heap().epoch() == epoch).then_some(Waits { threads, scheduler })
    }

    /// Like [`WaitQuery::Scheduler`], with these threads too, virtual or platform. One that has
    /// ended is left out.
    pub fn waits_of(&self, ids: &[u64]) -> Option<Waits> {
        if !self.sees_heap() || self.lacks(JdkFeature::Mounting) {
            return None;
        }
        let batches = Batches::within(TIME_LIMIT);
        let finder = Rc::new(ThreadFinder::new(batches));
        let live = self.objects(&self.memory);
        batches.once(self, |cached| {
            let (scheduler, mounted) = live.scheduler_state().unzip();
            let ids = ids.iter().take(THREAD_LIMIT);
            let mut roots = mounted.unwrap_or_default();
            roots.extend(ids.filter_map(|&id| finder.find(cached, id)));
            let threads = ThreadInspector::with_finder(live, &finder).waiters(roots)?;
            Some(Waits { threads, scheduler })
        })?
    }
}

impl Objects<'_> {
    /// Also returns every virtual thread that is mounted.
    fn scheduler_state(self) -> Option<(Scheduler, Vec<u64>)> {
        if self.vm.lacks(JdkFeature::Scheduler) {
            return None;
        }
        let pool = self.default_scheduler()?;
        let mut scheduler = Scheduler {
            parallelism: self.int(pool, jdk::POOL_PARALLELISM)?,
            ..Scheduler::default()
        };
        let mut mounted = Vec::new();
        for (java_thread, _) in self.platform_threads() {
            let thread = self.mounted_thread(java_thread);
            let id = thread.and_then(|thread| self.thread_id(thread));
            mounted.extend(thread);
            if self.view().is_carrier(java_thread) == Some(true) {
                scheduler.carriers.push(id);
            } else {
                scheduler.on_custom_carriers.extend(id);
            }
        }
        scheduler.active = self.active_carriers(pool)?;
        Some((scheduler, mounted))
    }
}

impl ThreadInspector<'_> {
    /// These threads, and all that they depend on.
    fn waiters(&mut self, roots: Vec<u64>) -> Option<BTreeMap<u64, Waiter>> {
        let (mut threads, mut room) = (BTreeMap::new(), StackBudget(STACK_BYTES));
        let mut pending: VecDeque<u64> = roots.into();
        let objects = self.objects;
        while let Some(thread) = pending.pop_front().filter(|_| threads.len() < THREAD_LIMIT) {
            if let Entry::Vacant(entry) = threads.entry(objects.thread_id(thread)?) {
                let epoch = objects.heap().epoch();
                let (activity, walk) = self.activity(thread);
                pending.extend(activity.owner.into_iter().chain(activity.first_waiter));
                let stack = objects.thread_stack(thread, &activity, &walk, &|| {
                    epoch != MOVING && objects.heap().epoch() == epoch
                });
                let waiter = entry.insert(objects.waiter(thread, activity, &walk, stack)?);
                waiter.info.fit(&mut room);
            }
        }
        Some(threads)
    }
}

impl Objects<'_> {
    /// Only a mounted virtual thread's stack has marks on the frames that pin it.
    pub fn thread_stack(
        self,
        thread: u64,
        activity: &ThreadActivity,
        walk: &StackWalk,
        unmoved: &dyn Fn() -> bool,
    ) -> Stack {
        let obstacles = if activity.mounted && self.view().is_virtual(thread) {
            self.vm.obstacles(walk)
        } else {
            Vec::new()
        };
        self.vm.stack(walk, &obstacles, unmoved)
    }

    pub fn waiter(
        self,
        thread: u64,
        activity: ThreadActivity,
        walk: &StackWalk,
        stack: Stack,
    ) -> Option<Waiter> {
        let identity = self.thread(thread)?;
        let mut dependencies = Vec::new();
        for (other, dependency) in [
            (activity.owner, Dependency::Owner as fn(u64) -> Dependency),
            (activity.first_waiter, Dependency::FirstWaiter),
        ] {
            if let Some(other) = other {
                dependencies.push(dependency(self.thread_id(other)?));
            }
        }
        let on_socket = activity
            .resource
            .as_ref()
            .is_some_and(|resource| resource.kind == ResourceKind::Socket);
        if on_socket && self.waits_for_virtual_poller(walk) {
            dependencies.push(Dependency::Poller);
        }
        let mounted = identity.is_virtual.then_some(activity.mounted);
        // Only for the JDK's scheduler: nothing says how many carriers a custom one has, or may start.
        if mounted == Some(false)
            && activity
                .state
                .is_some_and(|state| state != ThreadState::Terminated)
            && self.runs_on(thread, self.default_scheduler()?)?
        {
            dependencies.push(Dependency::Carrier);
        }
        Some(Waiter {
            info: ThreadInfo {
                thread: identity,
                state: activity.state,
                mounted,
                trace: self.trace(thread),
                stack: Some(stack),
            },
            resource: activity.resource,
            dependencies,
            timed: activity.state == Some(ThreadState::TimedWaiting),
            progress: activity.progress,
        })
    }
}
