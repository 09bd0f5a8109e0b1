//! The state machine that joins a JVM's sleeps and wake-ups into episodes.
//!
//! A carrier is free, asleep in an episode, or awake in one that may yet go on. Events can be
//! lost, repeated or late, and each case is handled.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::cause::attribute;
use super::chain::Explanation;
use super::operation::{continues, resumes_sleep};
use super::window_builder::{EpisodeCost, WindowBuilder};
use crate::model::{
    Cause, CpuActivity, Ending, Endpoint, Episode, Futex, Hold, ResourceKind, Stack, StackBudget,
    StackGap, ThreadInfo, ThreadState, Trace, Wakeup,
};

/// An episode of this age is sent while it is still open.
pub const OPEN_AFTER_NS: u64 = 250_000_000;
/// The bytes for the stacks of all open episodes, which get equal shares.
const OPEN_STACK_BYTES: usize = 64 << 20;

pub struct Tracker {
    pid: u32,
    ids: Arc<AtomicU64>,
    episodes: HashMap<u32, OpenEpisode>,
    output: Vec<Episode>,
    window_builder: WindowBuilder,
}

/// Where one carrier's episode stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpisodeStatus {
    pub id: u64,
    pub tid: u32,
    pub sequence: u32,
    /// Later than the real start by the time that is no part of the episode.
    pub start_ns: u64,
    /// The latest moment that is known to lie in the episode.
    pub latest_ns: u64,
    pub asleep: bool,
    /// It sleeps in a JVM that is frozen.
    pub frozen: bool,
    /// It has been sent as open.
    pub announced: bool,
    /// An inspection could fill in something that is unknown.
    pub has_unknowns: bool,
    pub waits_for_something: bool,
    /// It waits for a socket, or for a page of a file, that has no name yet.
    pub needs_endpoint: bool,
    pub virtual_thread: Option<u64>,
}

struct OpenEpisode {
    episode: Episode,
    /// The latest sleep.
    hold: Hold,
    wakeup: Option<Wakeup>,
    longest_sleep_ns: u64,
    announced: bool,
    /// Time asleep that has yet to be added to a window.
    pending_ns: u64,
    /// The end of the last window that it was added to, or zero.
    added_until_ns: u64,
    /// Time since the start for which the carrier waited for a CPU, or was stopped or frozen.
    excluded_ns: u64,
    /// Set during a freeze, to the end of the part of it that has been excluded.
    frozen_until_ns: Option<u64>,
    /// The part of the pending time that was frozen.
    pending_frozen_ns: u64,
}

impl Tracker {
    /// `ids` is shared, so that an episode's id is unique among all JVMs.
    pub fn new(pid: u32, ids: Arc<AtomicU64>) -> Self {
        Self {
            pid,
            ids,
            episodes: HashMap::default(),
            output: Vec::new(),
            window_builder: WindowBuilder::default(),
        }
    }

    pub fn sleep(&mut self, mut hold: Hold) {
        hold.stack = self.within_share(&hold.stack);
        let tid = hold.carrier.tid;
        if let Some(open) = self.episodes.get_mut(&tid) {
            if hold.sequence == open.hold.sequence || hold.monotonic_ns < open.end_ns() {
                return;
            }
            if open.goes_on_with(&hold) {
                open.fill_in(&hold);
                let cpu_wait_ns = hold.cpu_wait_ns.saturating_sub(open.hold.cpu_wait_ns);
                open.excluded_ns += cpu_wait_ns.min(hold.monotonic_ns - open.end_ns());
                open.hold = hold;
                open.wakeup = None;
                open.frozen_until_ns = None;
                return;
            }
            self.finish(tid);
        }
        let id = self.ids.fetch_add(1, Ordering::Relaxed);
        self.episodes
            .insert(tid, OpenEpisode::new(id, self.pid, hold));
    }

    pub fn wake(&mut self, tid: u32, wakeup: Wakeup) {
        let Some(open) = self.episodes.get_mut(&tid) else {
            return;
        };
        if open.wakeup.is_some() || wakeup.sequence != open.hold.sequence {
            return;
        }
        open.thaw(wakeup.monotonic_ns);
        let slept_ns = wakeup.monotonic_ns.saturating_sub(open.hold.monotonic_ns);
        open.pending_ns += open.pending_sleep_ns(wakeup.monotonic_ns);
        // The episode gets the system call of its longest sleep, or of the one that another thread ended:
        // HotSpot rechecks a monitor on a timer, and those sleeps say nothing about the wait.
        if slept_ns >= open.longest_sleep_ns || wakeup.waker_tid.is_some() {
            open.longest_sleep_ns = if wakeup.waker_tid.is_some() {
                u64::MAX
            } else {
                slept_ns
            };

            open.episode.syscall = open.hold.syscall.clone();
            if let Some(futex) = open.futex() {
                futex.outcome = wakeup.futex_outcome;
                futex.waker_tid = wakeup.waker_tid;
                futex.waker = wakeup.waker.clone();
            }
        }
        open.wakeup = Some(wakeup);
    }

    /// The carrier was frozen in its sleep, at or after `since_ns`. The freezer of cgroup v1 does that
    /// without a context switch, so the probes take the time for held.
    pub fn freeze(&mut self, tid: u32, since_ns: u64) {
        if let Some(open) = self.episodes.get_mut(&tid)
            && open.wakeup.is_none()
        {
            let earliest_ns = open.hold.monotonic_ns.max(open.added_until_ns);
            open.frozen_until_ns
                .get_or_insert(since_ns.max(earliest_ns));
        }
    }

    pub fn thaw(&mut self, tid: u32, now_ns: u64) {
        if let Some(open) = self.episodes.get_mut(&tid) {
            open.thaw(now_ns);
        }
    }

    /// Whether a carrier that is awake is still in its operation, given an inspection of it.
    pub fn goes_on(&self, inspected: &Hold) -> bool {
        self.episodes
            .get(&inspected.carrier.tid)
            .is_some_and(|open| open.goes_on_with(inspected))
    }

    /// Fills in unknowns from an inspection of the same sleep.
    pub fn refine(&mut self, inspected: &Hold) {
        let stack = self.within_share(&inspected.stack);
        if let Some(open) = self.episodes.get_mut(&inspected.carrier.tid) {
            open.fill_in(&Hold {
                stack,
                ..inspected.clone()
            });
        }
    }

    /// Names the socket for which the thread waits in the JDK's poller, or the file of its page fault.
    pub fn set_endpoint(&mut self, tid: u32, endpoint: Endpoint) {
        if let Some(open) = self.episodes.get_mut(&tid) {
            open.episode.endpoint = Some(endpoint);
        }
    }

    pub fn set_trace(&mut self, tid: u32, trace: Trace) {
        if let Some(open) = self.episodes.get_mut(&tid) {
            open.episode.trace = Some(trace);
        }
    }

    fn within_share(&self, stack: &Stack) -> Stack {
        StackBudget(OPEN_STACK_BYTES / self.episodes.len().max(1)).fit(stack)
    }

    /// A lock may change hands. An episode keeps the owner that it began with, unless it `is_long`.
    pub fn explain(&mut self, tid: u32, found: Explanation, is_long: bool) {
        let Some(OpenEpisode { episode, .. }) = self.episodes.get_mut(&tid) else {
            return;
        };
        let id = |owner: &Option<ThreadInfo>| owner.as_ref().map(|owner| owner.thread.id);
        let first_waiter_state = found.first_waiter.as_ref().and_then(|waiter| waiter.state);
        // A lock is also free for a moment as the wait ends. That is not worth reporting.
        let stays_free = is_long && first_waiter_state == Some(ThreadState::Queued);
        let replace = if found.owner.is_some() {
            is_long || episode.owner.is_none() || id(&found.owner) == id(&episode.owner)
        } else {
            stays_free || episode.owner.is_none()
        };
        if replace {
            episode.owner = found.owner;
            episode.first_waiter = found.first_waiter;
            episode.wait_chain = found.chain;
            episode.waits_for = found.resource.or(episode.waits_for.take());
        }
    }

    /// Sends the episode as open, once. It is known to have lasted until `end_ns`.
    pub fn announce(&mut self, tid: u32, end_ns: u64) {
        if let Some(open) = self.episodes.get_mut(&tid).filter(|open| !open.announced) {
            open.announced = true;
            let duration_ns = open.duration_ns(end_ns);
            self.output.push(Episode {
                duration_ns,
                ..open.episode.clone()
            });
        }
    }

    /// The operation is over. If the carrier still seems asleep, its wake-up was lost.
    pub fn finish(&mut self, tid: u32) {
        if let Some(open) = self.episodes.remove(&tid) {
            let ending = if open.wakeup.is_some() {
                Ending::Finished
            } else {
                Ending::Lost
            };
            self.close(open.end_ns(), ending, open);
        }
    }

    /// The carrier has exited. If a signal woke it, that was the one that killed it, and the operation did not finish.
    pub fn exit(&mut self, tid: u32, now_ns: u64) {
        if let Some(open) = self.episodes.remove(&tid) {
            match &open.wakeup {
                Some(wakeup) if !wakeup.signalled => {
                    self.close(open.end_ns(), Ending::Finished, open)
                }
                Some(_) => self.close(open.end_ns(), Ending::Exited, open),
                None => self.close(now_ns, Ending::Exited, open),
            }
        }
    }

    fn close(&mut self, end_ns: u64, ending: Ending, mut open: OpenEpisode) {
        open.episode.ending = Some(ending);
        open.thaw(end_ns);
        open.episode.duration_ns = open.duration_ns(end_ns);
        open.add_cost(&mut self.window_builder, end_ns);
        self.output.push(open.episode);
    }

    /// See [`long_hold_ns`](super::long_hold_ns).
    pub fn set_long_hold(&mut self, long_hold_ns: u64) {
        self.window_builder.long_hold_ns = Some(long_hold_ns);
    }

    pub fn sample_cpu(&mut self, activity: CpuActivity, stack: Stack) {
        self.window_builder.sample_cpu(activity, stack);
    }

    /// The builder of a window that ends now, with the open episodes added up to then.
    pub fn window_builder(&mut self, now_ns: u64) -> &mut WindowBuilder {
        for open in self.episodes.values_mut() {
            let end_ns = open.wakeup.as_ref().map_or(now_ns, |_| open.end_ns());
            open.add_cost(&mut self.window_builder, end_ns);
            open.added_until_ns = now_ns;
        }
        &mut self.window_builder
    }

    pub fn status(&self, tid: u32) -> Option<EpisodeStatus> {
        self.episodes.get(&tid).map(OpenEpisode::status)
    }

    pub fn statuses(&self) -> Vec<EpisodeStatus> {
        self.episodes.values().map(OpenEpisode::status).collect()
    }

    /// Whether a carrier has been waiting for another thread for a while. A hold from before the
    /// attach, which has sequence 0, may be of any age.
    pub fn has_long_wait(&self) -> bool {
        self.episodes.values().any(|open| {
            open.episode.waits_for.is_some() && (open.announced || open.hold.sequence == 0)
        })
    }

    /// The episodes to send.
    pub fn take_output(&mut self) -> Vec<Episode> {
        mem::take(&mut self.output)
    }
}

impl OpenEpisode {
    fn new(id: u64, pid: u32, hold: Hold) -> Self {
        let attribution = attribute(&hold);
        let episode = Episode {
            trace: None,
            id,
            pid,
            ending: None,
            cause: attribution.cause,
            other_causes: attribution.other_causes,
            start_time: hold.time,
            start_monotonic_ns: hold.monotonic_ns,
            clock_offset_ns: 0,
            duration_ns: 0,
            began_before_attach: hold.sequence == 0,
            fixed_by_jdk24: attribution.fixed_by_jdk24,
            compensated: hold.compensated,
            carrier: hold.carrier.clone(),
            virtual_thread: hold.virtual_thread.clone(),
            stack: hold.stack.clone(),
            waits_for: hold.waits_for.clone(),
            owner: owner_of(&hold),
            first_waiter: None,
            wait_chain: Vec::new(),
            syscall: hold.syscall.clone(),
            native_call: hold.native_call.clone(),
            endpoint: hold.endpoint.clone(),
        };
        Self {
            episode,
            hold,
            wakeup: None,
            longest_sleep_ns: 0,
            announced: false,
            pending_ns: 0,
            added_until_ns: 0,
            excluded_ns: 0,
            frozen_until_ns: None,
            pending_frozen_ns: 0,
        }
    }

    fn goes_on_with(&self, next: &Hold) -> bool {
        match &self.wakeup {
            Some(wakeup) => {
                continues(&self.hold, wakeup.signalled, next)
                    || resumes_sleep(&self.hold, wakeup, next)
            }
            // The wake-up was lost, and perhaps more. Only HotSpot's own count can still show that it is one operation.
            None => self.hold.operation.identity.is_some() && continues(&self.hold, false, next),
        }
    }

    fn fill_in(&mut self, hold: &Hold) {
        let episode = &mut self.episode;
        if stack_quality(&hold.stack) > stack_quality(&episode.stack) {
            let attribution = attribute(hold);
            episode.cause = attribution.cause;
            episode.other_causes = attribution.other_causes;
            episode.fixed_by_jdk24 = attribution.fixed_by_jdk24;
            episode.stack = hold.stack.clone();
        }
        if !knows_thread_name(episode) && hold.virtual_thread.is_some() {
            episode.virtual_thread = hold.virtual_thread.clone();
        }
        let awaited_class = episode.waits_for.as_ref().and_then(|it| it.class.as_ref());
        if awaited_class.is_none() && hold.waits_for.is_some() {
            episode.waits_for = hold.waits_for.clone();
        }
        if episode.carrier.name.is_none() {
            episode.carrier.name = hold.carrier.name.clone();
        }
        episode.compensated = episode.compensated.max(hold.compensated);
        episode.owner = episode.owner.take().or_else(|| owner_of(hold));
        if episode.native_call.is_none() {
            episode.native_call = hold.native_call.clone();
        }
        episode.endpoint = episode.endpoint.take().or_else(|| hold.endpoint.clone());
    }

    fn duration_ns(&self, end_ns: u64) -> u64 {
        end_ns.saturating_sub(self.episode.start_monotonic_ns + self.excluded_ns)
    }

    fn exclude_freeze(&mut self, until_ns: u64) {
        if let Some(frozen_until_ns) = &mut self.frozen_until_ns {
            let frozen_ns = until_ns.saturating_sub(*frozen_until_ns);
            *frozen_until_ns += frozen_ns;
            self.excluded_ns += frozen_ns;
            self.pending_frozen_ns += frozen_ns;
        }
    }

    fn thaw(&mut self, now_ns: u64) {
        self.exclude_freeze(now_ns);
        self.frozen_until_ns = None;
    }

    fn pending_sleep_ns(&self, until_ns: u64) -> u64 {
        until_ns.saturating_sub(self.hold.monotonic_ns.max(self.added_until_ns))
    }

    /// Adds to the window the time up to `end_ns`, which is then the episode's end or a window's.
    fn add_cost(&mut self, window_builder: &mut WindowBuilder, end_ns: u64) {
        self.exclude_freeze(end_ns);
        let frozen_ns = mem::take(&mut self.pending_frozen_ns);
        let asleep_ns = if self.wakeup.is_none() {
            self.pending_sleep_ns(end_ns)
        } else {
            0
        };
        let is_long = window_builder.is_long(end_ns.saturating_sub(self.hold.monotonic_ns));
        window_builder.add_cost(EpisodeCost {
            episode: &self.episode,
            held_ns: (mem::take(&mut self.pending_ns) + asleep_ns).saturating_sub(frozen_ns),
            frozen_ns,
            is_first: self.added_until_ns == 0,
            duration_ns: self.duration_ns(end_ns),
            is_open: self.episode.ending.is_none(),
            // Long holds bypass sampling, so they get no sampling weight.
            sampled_kind: self.hold.sampled_kind.filter(|_| !is_long),
        });
    }

    fn futex(&mut self) -> Option<&mut Futex> {
        self.episode.syscall.as_mut()?.futex.as_mut()
    }

    /// The latest moment that is known to lie in the episode.
    fn end_ns(&self) -> u64 {
        let woken_ns = self.wakeup.as_ref().map_or(0, |it| it.monotonic_ns);
        woken_ns.max(self.hold.monotonic_ns)
    }

    fn status(&self) -> EpisodeStatus {
        let episode = &self.episode;
        EpisodeStatus {
            id: episode.id,
            tid: episode.carrier.tid,
            sequence: self.hold.sequence,
            start_ns: episode.start_monotonic_ns + self.excluded_ns,
            frozen: self.frozen_until_ns.is_some(),
            latest_ns: self.end_ns(),
            asleep: self.wakeup.is_none(),
            announced: self.announced,
            has_unknowns: !knows_thread_name(episode)
                || !matches!(stack_quality(&episode.stack), (true, _, true)),
            waits_for_something: episode.waits_for.is_some(),
            needs_endpoint: episode.endpoint.is_none()
                && (episode.cause == Cause::PageFault
                    || (episode.waits_for.iter()).any(|it| it.kind == ResourceKind::Socket)),
            virtual_thread: episode.virtual_thread.as_ref().map(|thread| thread.id),
        }
    }
}

fn knows_thread_name(episode: &Episode) -> bool {
    let thread = episode.virtual_thread.as_ref();
    thread.is_some_and(|thread| thread.name.is_some())
}

fn owner_of(hold: &Hold) -> Option<ThreadInfo> {
    hold.owner.clone().map(|thread| ThreadInfo {
        trace: None,
        thread,
        state: None,
        mounted: None,
        stack: None,
    })
}

/// Orders stacks: whole, then longer, then with the class of every monitor.
fn stack_quality(stack: &Stack) -> (bool, usize, bool) {
    (
        matches!(stack.gap, None | Some(StackGap::DepthLimit)),
        stack.frames.len(),
        stack.knows_its_monitors(),
    )
}

#[cfg(test)]
mod tests;
