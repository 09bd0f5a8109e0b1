//! Moves open episodes on by inspecting their carriers in the live JVM, for what no record says:
//! that an operation is over, or what the thread that it waits for is doing.

use std::collections::BTreeSet;
use std::mem;

use foldhash::HashMap;
use pinwatch_ebpf::abi::{Control, Sleep, ThreadEntry};

use super::environment::{DecodedSleep, Environment, Inspection};
use crate::analysis::{EpisodeStatus, OPEN_AFTER_NS, Tracker, explain};
use crate::engine::clock::MILLISECOND;
use crate::engine::cpu_budget::Priority;
use crate::hotspot::WaitQuery;
use crate::model::{Blocking, Hold, Wakeup};

/// How long after a wake-up the next sleep of the same operation is awaited without an inspection.
const GRACE_NS: u64 = 10 * MILLISECOND;
/// A native call that computes after its sleep is inspected ever more rarely, down to once in this.
const LONGEST_GRACE_NS: u64 = 1000 * MILLISECOND;
/// The ages at which a hold is inspected. The first inspection makes no search for a monitor's owner.
const INSPECTION_AGES_NS: [u64; 3] = [5 * MILLISECOND, 50 * MILLISECOND, OPEN_AFTER_NS];
/// An episode of this age is sent as open even if collections have spoilt every inspection.
const ANNOUNCE_BY_NS: u64 = OPEN_AFTER_NS + 50 * MILLISECOND;
/// A search of all virtual threads for a monitor's owner that takes this long makes the next one optional.
const SLOW_SEARCH_NS: u64 = 200 * MILLISECOND;
/// With more open episodes than a pool has carriers by default, the long ones mostly repeat each other.
/// Their inspections are then optional, which leaves the reserve to the search for deadlocks.
const URGENT_EPISODES: usize = 256;
/// In a JVM that shows no spans, short holds are inspected for one only this often. After one is
/// found, all are for the longer time.
const TRACE_TRIAL_PAUSE_NS: u64 = 1000 * MILLISECOND;
const TRACING_LASTS_NS: u64 = 60_000 * MILLISECOND;

pub struct OpenEpisodes {
    pub tracker: Tracker,
    /// By the carrier's thread id.
    plans: HashMap<u32, InspectionPlan>,
    /// The time at which each plan is due, with its thread id.
    schedule: BTreeSet<(u64, u32)>,
    no_search_until_ns: u64,
    next_trace_trial_ns: u64,
    tracing_until_ns: u64,
}

/// How and when to inspect the carrier of one episode.
struct InspectionPlan {
    episode: u64,
    latest_sleep: Sleep,
    native_function: Option<u64>,
    /// An inspection can tell whether the operation goes on after a wake-up.
    can_go_on: bool,
    /// How many of [`INSPECTION_AGES_NS`] are done.
    inspections: usize,
    /// The next inspection looks for the thread's span.
    wants_trace: bool,
    /// When the carrier was last found awake and still in the operation, or zero.
    seen_going_on_ns: u64,
    due_ns: u64,
}

impl OpenEpisodes {
    pub fn new(tracker: Tracker) -> Self {
        Self {
            tracker,
            plans: HashMap::default(),
            schedule: BTreeSet::new(),
            no_search_until_ns: 0,
            next_trace_trial_ns: 0,
            tracing_until_ns: 0,
        }
    }

    pub fn sleep(&mut self, decoded: DecodedSleep) {
        let DecodedSleep { sleep, hold, .. } = decoded;
        let tid = sleep.header.tid;
        // Nothing in the JVM says whether a page fault is over. A retry comes at once or not at all.
        let can_go_on = hold.blocking != Blocking::PageFault && sleep.anchor.sp != 0;
        self.tracker.sleep(hold);
        let Some(status) = self
            .tracker
            .status(tid)
            .filter(|status| status.sequence == sleep.header.sequence)
        else {
            return;
        };
        let earlier = self
            .plans
            .get(&tid)
            .filter(|plan| plan.episode == status.id);
        let is_trial = earlier.is_none() && status.start_ns >= self.next_trace_trial_ns;
        if is_trial {
            self.next_trace_trial_ns = status.start_ns + TRACE_TRIAL_PAUSE_NS;
        }
        let is_traced = is_trial || status.start_ns < self.tracing_until_ns;
        let plan = InspectionPlan {
            wants_trace: earlier.map_or(is_traced, |plan| plan.wants_trace),
            episode: status.id,
            latest_sleep: sleep,
            native_function: decoded.native_function,
            can_go_on,
            inspections: earlier.map_or(0, |plan| plan.inspections),
            seen_going_on_ns: 0,
            due_ns: self.plans.get(&tid).map_or(0, |plan| plan.due_ns),
        };
        self.plans.insert(tid, plan);
        self.reschedule(tid);
    }

    pub fn wake(&mut self, tid: u32, wakeup: Wakeup) {
        self.tracker.wake(tid, wakeup);
        self.reschedule(tid);
    }

    /// See [`Tracker::finish`].
    pub fn finish(&mut self, tid: u32) {
        self.tracker.finish(tid);
        self.reschedule(tid);
    }

    /// See [`Tracker::exit`].
    pub fn exit(&mut self, tid: u32, now_ns: u64) {
        self.tracker.exit(tid, now_ns);
        self.reschedule(tid);
    }

    /// Whether the tracker has had this sleep of this carrier.
    pub fn has_sleep(&self, tid: u32, sequence: u32) -> bool {
        self.tracker
            .status(tid)
            .is_some_and(|status| status.sequence == sequence)
    }

    /// Keeps a freeze out of the episodes. `running_ns` is when the JVM was last seen not frozen.
    pub fn set_frozen(
        &mut self,
        env: &Environment<'_>,
        is_frozen: bool,
        running_ns: u64,
        now_ns: u64,
    ) {
        for status in self.tracker.statuses() {
            if status.frozen && !is_frozen {
                self.tracker.thaw(status.tid, now_ns);
            } else if !status.frozen && is_frozen && is_still_held(env, &status) {
                self.tracker.freeze(status.tid, running_ns);
            }
            self.reschedule(status.tid);
        }
    }

    /// When [`Self::review`] next has something to do.
    pub fn due_ns(&self) -> Option<u64> {
        self.schedule.first().map(|(due_ns, _)| *due_ns)
    }

    /// Moves every episode on as far as it can go now. `is_last` says that no further review follows.
    pub fn review(&mut self, env: &Environment<'_>, control: &Control, is_last: bool) {
        let until_ns = if is_last { u64::MAX } else { env.now_ns() };
        for (_, tid) in Vec::from_iter(self.schedule.range(..=(until_ns, u32::MAX)).copied()) {
            if let Some(status) = self.tracker.status(tid) {
                self.advance(env, control, &status, is_last);
            }
            self.reschedule(tid);
        }
    }

    fn reschedule(&mut self, tid: u32) {
        if let Some(plan) = self.plans.get(&tid) {
            self.schedule.remove(&(plan.due_ns, tid));
        }
        let (Some(plan), Some(status)) = (self.plans.get_mut(&tid), self.tracker.status(tid))
        else {
            self.plans.remove(&tid);
            return;
        };
        plan.due_ns = if !status.asleep {
            let awake_ns = plan.seen_going_on_ns.saturating_sub(status.latest_ns);
            status.latest_ns + awake_ns + (awake_ns / 2).clamp(GRACE_NS, LONGEST_GRACE_NS)
        } else if status.announced || status.frozen {
            u64::MAX
        } else {
            let needs_inspection = status.has_unknowns
                || status.needs_endpoint
                || status.waits_for_something
                || plan.wants_trace;
            let age_ns = INSPECTION_AGES_NS
                .get(plan.inspections)
                .filter(|_| needs_inspection);
            status.start_ns + age_ns.unwrap_or(&OPEN_AFTER_NS)
        };
        self.schedule.insert((plan.due_ns, tid));
    }

    fn advance(
        &mut self,
        env: &Environment<'_>,
        control: &Control,
        status: &EpisodeStatus,
        is_last: bool,
    ) {
        // Read before the probes' map, so that a carrier that is still held was held at this time.
        let now_ns = env.now_ns();
        if !status.asleep && self.is_over(env, control, status, is_last) {
            return self.tracker.finish(status.tid);
        }
        let is_held = !status.frozen && status.asleep && is_still_held(env, status);
        let end_ns = if is_held { now_ns } else { status.latest_ns };
        let age_ns = end_ns.saturating_sub(status.start_ns);
        let is_explained = !is_held || self.inspect_if_due(env, control, status, age_ns);
        if is_last || age_ns >= ANNOUNCE_BY_NS || age_ns >= OPEN_AFTER_NS && is_explained {
            self.tracker.announce(status.tid, end_ns);
        }
    }

    /// Whether the operation of a carrier that has woken is over. The JVM is inspected first and the probes'
    /// map second: if the carrier has left the operation and has not slept since, no record of it is on its way.
    fn is_over(
        &mut self,
        env: &Environment<'_>,
        control: &Control,
        status: &EpisodeStatus,
        is_last: bool,
    ) -> bool {
        let Some(plan) = self.plans.get_mut(&status.tid) else {
            return true;
        };
        let has_no_later_record = |thread: &ThreadEntry| thread.reported == status.sequence;
        let before = env.probes.thread(status.tid);
        // The probes capture all sleeps of an operation or none, so a later one without a record is another operation's.
        if before.is_some_and(|thread| {
            has_no_later_record(&thread) && thread.sequence != status.sequence
        }) {
            return true;
        }
        let was_called_again = before.is_some_and(|thread| {
            Some(thread.call.function) == plan.native_function
                && thread.call.start_ns > status.latest_ns
        });
        let goes_on = || {
            plan.can_go_on
                && !was_called_again
                && plan
                    .inspect(env, control)
                    .is_some_and(|hold| self.tracker.goes_on(&hold))
        };
        // The first inspection ends nearly every episode, so it counts as decoding and needs no budget.
        let may_go_on = if plan.seen_going_on_ns == 0 || is_last {
            goes_on()
        } else {
            env.within_budget(Priority::Urgent, goes_on)
                .is_none_or(|(goes_on, _)| goes_on)
        };
        if may_go_on {
            plan.seen_going_on_ns = env.now_ns();
            return false;
        }
        is_last
            || env
                .probes
                .thread(status.tid)
                .as_ref()
                .is_none_or(has_no_later_record)
    }

    /// Returns whether every inspection that is due has been made.
    fn inspect_if_due(
        &mut self,
        env: &Environment<'_>,
        control: &Control,
        status: &EpisodeStatus,
        age_ns: u64,
    ) -> bool {
        let due = INSPECTION_AGES_NS.partition_point(|&due_ns| due_ns <= age_ns);
        let are_few = self.plans.len() <= URGENT_EPISODES;
        let plan = self.plans.get_mut(&status.tid);
        let Some(plan) = plan.filter(|plan| plan.inspections < due && !status.announced) else {
            return true;
        };
        let is_long = due == INSPECTION_AGES_NS.len();
        let priority = if is_long && are_few {
            Priority::Urgent
        } else {
            Priority::Optional
        };
        let query = WaitQuery::Carrier {
            java_thread: plan.latest_sleep.java_thread,
            thorough: due > 1 && env.now_ns() >= self.no_search_until_ns,
        };
        let (tracker, tracing_until_ns) = (&mut self.tracker, &mut self.tracing_until_ns);
        let inspect = || {
            if (mem::take(&mut plan.wants_trace) || is_long)
                && let Some(trace) = env.jvm.trace(plan.latest_sleep.java_thread)
                && is_still_held(env, status)
            {
                tracker.set_trace(status.tid, trace);
                *tracing_until_ns = env.now_ns() + TRACING_LASTS_NS;
            }
            if status.has_unknowns {
                let hold = plan
                    .inspect(env, control)
                    .filter(|_| is_still_held(env, status))?;
                tracker.refine(&hold);
                hold.virtual_thread?;
            }
            let refined = tracker.status(status.tid)?;
            if refined.needs_endpoint
                && let Some(endpoint) = env.jvm.endpoint(&plan.latest_sleep)
                && is_still_held(env, status)
            {
                tracker.set_endpoint(status.tid, endpoint);
            }
            if let Some(thread) = refined
                .virtual_thread
                .filter(|_| refined.waits_for_something)
            {
                let explanation = explain(&env.jvm.waits(query)?, thread)
                    .filter(|_| is_still_held(env, status))?;
                tracker.explain(status.tid, explanation, is_long);
            }
            Some(())
        };
        let Some((outcome, cost_ns)) = env.within_budget(priority, inspect) else {
            return false;
        };
        if outcome.is_some() {
            plan.inspections = due;
        }
        if cost_ns > SLOW_SEARCH_NS {
            self.no_search_until_ns = env.budget.due_ns(Priority::Optional);
        }
        outcome.is_some()
    }
}

impl InspectionPlan {
    fn inspect(&self, env: &Environment<'_>, control: &Control) -> Option<Hold> {
        let sleep = &self.latest_sleep;
        let decoded = env
            .jvm
            .inspect(sleep.header, Inspection::Again(sleep), control);
        Some(decoded?.hold)
    }
}

/// Whether the probes have seen nothing happen to the carrier since the sleep that the tracker has.
fn is_still_held(env: &Environment<'_>, status: &EpisodeStatus) -> bool {
    let thread = env.probes.thread(status.tid);
    thread.is_some_and(|thread| is_in_sleep(&thread, status.sequence) && thread.waking.time_ns == 0)
}

pub fn is_in_sleep(thread: &ThreadEntry, sequence: u32) -> bool {
    thread.is_in_sleep() && thread.sequence == sequence
}
