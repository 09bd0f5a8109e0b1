//! Turns one JVM's records into events, and does the timed work between records.
//!
//! Nothing here waits or reads the system's clock. The caller asks when the next work is due, and
//! all else comes through an [`Environment`].

mod batching;
mod carrier_times;
mod carriers;
mod deadlocks;
mod entry_probes;
mod environment;
mod episodes;
mod halts;
mod missed_holds;
mod occupancy;
mod page_faults;
mod recovery;
mod run_queue;
#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;

use pinwatch_ebpf::abi::{ThreadEntry, Wake, outcome, phase, record};
use pinwatch_ebpf::carrier_clock::state;

use self::batching::Batching;
use self::carriers::{CarrierCount, add_threads};
use self::deadlocks::DeadlockDetector;
use self::entry_probes::EntryProbes;
pub use self::environment::{
    DecodedSleep, EntryProbe, EntryProbeState, Environment, Inspection, JvmProbes, TargetJvm,
    ThreadReading,
};
use self::episodes::OpenEpisodes;
pub use self::halts::HaltReading;
use self::halts::HaltTracker;
use self::missed_holds::{LongHoldScanner, hold_ended_by, read_hold};
use self::occupancy::OccupancySampler;
use self::page_faults::PageFaultWatch;
use super::clock::MILLISECOND;
use super::cpu_budget::Priority;
use super::focus::Demand;
use crate::analysis::Tracker;
use crate::hotspot::Vm;
use crate::kernel::Record;
use crate::model::{Event, FutexOutcome, HaltKind, Wakeup};
use crate::process::MemorySnapshot;

/// Ticks are at least this far apart, so that the work of many episodes shares one wake-up.
const TICK_SPACING_NS: u64 = 5 * MILLISECOND;

pub struct Watcher<'a> {
    env: &'a Environment<'a>,
    batching: Batching,
    episodes: OpenEpisodes,
    occupancy: OccupancySampler,
    entry_probes: EntryProbes,
    page_faults: PageFaultWatch,
    deadlocks: DeadlockDetector,
    halts: HaltTracker,
    long_holds: LongHoldScanner,
    carrier_count: CarrierCount,
    ticked_ns: u64,
    /// A record has come that only a tick can follow up.
    wants_tick: bool,
    recover_at_ns: Option<u64>,
    /// The probes' count of lost records, as far as it has been reported.
    kernel_losses: u64,
}

impl<'a> Watcher<'a> {
    /// `start_probes` gives the probes the JVM's layout, after which they find new threads by
    /// themselves. `None` if it fails, or a map is full.
    pub fn attach(env: &'a Environment<'a>, start_probes: impl FnOnce() -> bool) -> Option<Self> {
        let mut watcher = Self {
            env,
            batching: Batching::default(),
            episodes: OpenEpisodes::new(Tracker::new(env.pid, env.ids.clone())),
            occupancy: OccupancySampler::default(),
            entry_probes: EntryProbes::new(env.now_ns()),
            page_faults: PageFaultWatch::default(),
            deadlocks: DeadlockDetector::default(),
            halts: HaltTracker::default(),
            long_holds: LongHoldScanner::default(),
            carrier_count: CarrierCount::default(),
            ticked_ns: 0,
            wants_tick: true,
            recover_at_ns: None,
            kernel_losses: 0,
        };
        watcher.occupancy.configure_probes(env);
        watcher.read_halt();
        start_probes().then_some(())?;
        add_threads(env, &mut watcher.occupancy, watcher.halts.kind())?;
        watcher.read_unreported_holds();
        watcher.occupancy.begin(env.now_ns());
        watcher.read_halt();
        Some(watcher)
    }

    /// If so, the caller should not wait for records. Each [`Self::step`] then fetches them.
    pub fn takes_batches(&self) -> bool {
        self.batching.spacing_ns.is_some()
    }

    /// When [`Self::step`] must be called even if no record has come.
    pub fn due_ns(&self) -> u64 {
        let (next_batch_ns, episodes_ns) = match self.batching.spacing_ns {
            Some(spacing_ns) => (Some(self.ticked_ns + spacing_ns), None),
            None => (None, self.episodes.due_ns()),
        };
        let spaced = [
            self.wants_tick.then_some(0),
            self.entry_probes.due_ns(),
            self.page_faults.due_ns(),
            next_batch_ns,
            episodes_ns,
            self.deadlocks.due_ns,
            self.long_holds.due_ns(),
            self.recover_at_ns,
            self.awaits_thaw().then(|| self.halts.due_ns(true)),
        ];
        spaced
            .into_iter()
            .flatten()
            .map(|due_ns| due_ns.max(self.ticked_ns + TICK_SPACING_NS))
            .fold(self.occupancy.due_ns(), u64::min)
    }

    /// Handles a record, and whatever is due. Returns false if the JVM has ended.
    pub fn step(&mut self, record: Option<Record>) -> bool {
        if let Some(record) = record {
            self.handle(record);
        }
        if self.takes_batches() {
            self.catch_up();
        }
        let was_nudged = self.env.inbox.take_nudge();
        if (was_nudged || self.env.now_ns() >= self.due_ns()) && !self.tick(was_nudged) {
            self.catch_up();
            for status in self.episodes.tracker.statuses() {
                self.episodes.exit(status.tid, status.latest_ns);
            }
            return false;
        }
        self.publish_episodes();
        true
    }

    /// Publishes all that is pending.
    pub fn finish(mut self) {
        self.episodes
            .review(self.env, &self.occupancy.control, true);
        self.publish_episodes();
        self.close_window(true);
    }

    /// Handles every record that the probes have written by now.
    fn catch_up(&mut self) {
        self.catch_up_to(u64::MAX);
    }

    fn catch_up_to(&mut self, time_ns: u64) {
        let inbox = self.env.inbox;
        self.env.probes.flush();
        for record in (0..inbox.len()).map_while(|_| inbox.pop_until(time_ns)) {
            self.handle(record);
            self.publish_episodes();
        }
    }

    fn handle(&mut self, record: Record) {
        let env = self.env;
        match record {
            Record::Sleep(sleep, memory) => match env.jvm.decode(&sleep, &memory) {
                Some(decoded) => self.sleep(decoded),
                // It is no pin, so the carrier has left whatever operation it was in.
                None => self.episodes.finish(sleep.header.tid),
            },
            Record::Wake(wake, memory) => {
                if wake.uncaptured_since_ns != 0
                    && !self
                        .episodes
                        .has_sleep(wake.header.tid, wake.header.sequence)
                    && let Some(decoded) = hold_ended_by(env, &wake)
                {
                    self.sleep(decoded);
                }
                self.episodes.wake(wake.header.tid, wakeup(&wake, &memory));
            }
            Record::Sample(sample, memory) => {
                if let Some((activity, stack)) = env.jvm.decode_sample(&sample, &memory) {
                    self.episodes.tracker.sample_cpu(activity, stack);
                }
            }
            Record::Carrier(header) => {
                let java_thread = env
                    .probes
                    .thread(header.tid)
                    .map_or(0, |thread| thread.java_thread);
                let is_custom = header.kind == record::CUSTOM_CARRIER;
                self.occupancy
                    .add_carrier(env, header.tid, java_thread, is_custom, header.time_ns);
            }
            Record::Exit(exit) => {
                let header = exit.header;
                self.occupancy
                    .remove_carrier(header.tid, exit.clock, header.time_ns);
                self.episodes.exit(header.tid, header.time_ns);
                // It may have been the JVM's last thread.
                self.wants_tick = true;
            }
            Record::Launch(_) | Record::Worker(_) => {}
        }
    }

    fn sleep(&mut self, mut decoded: DecodedSleep) {
        self.batching.note_hold(decoded.sleep.header.time_ns);
        self.occupancy.note_hold(decoded.sleep.header.time_ns);
        self.episodes
            .tracker
            .set_long_hold(self.occupancy.control.long_hold_ns);
        self.entry_probes.note(self.env, &mut decoded);
        self.page_faults.note(self.env, &decoded.hold);
        self.episodes.sleep(decoded);
    }

    /// Does whatever is due. Returns false if the JVM has ended.
    fn tick(&mut self, was_nudged: bool) -> bool {
        let env = self.env;
        let now_ns = env.now_ns();
        let previous_tick_ns = mem::replace(&mut self.ticked_ns, now_ns);
        self.wants_tick = false;
        let Some(counters) = env
            .probes
            .counters()
            .filter(|counters| counters.ended == 0 && env.jvm.is_alive())
        else {
            return false;
        };
        self.report_losses(counters.lost);
        if self
            .recover_at_ns
            .take_if(|at_ns| now_ns >= *at_ns)
            .is_some()
        {
            self.recover();
        }
        let demand = env.focus.demand(env.pid);
        let wants_short_windows = demand == Demand::ShortWindows;
        // A JVM that has had a hold since the last tick is not halted. Each window still has a reading.
        let is_busy = demand == Demand::NoClient
            && self.takes_batches()
            && self.batching.latest_hold_ns > previous_tick_ns;
        if !is_busy && now_ns >= self.halts.due_ns(wants_short_windows || self.awaits_thaw()) {
            self.read_halt();
        }
        self.review_batching(demand, counters.declined_ns);
        if self.long_holds.review(&counters, now_ns) {
            self.read_long_holds();
        }
        self.episodes.review(env, &self.occupancy.control, false);
        self.publish_episodes();
        self.entry_probes.review(demand, env.now_ns());
        self.page_faults.review(now_ns);
        // Without probes there are no episodes to go by.
        let has_waited_long = !env.has_probes || self.episodes.tracker.has_long_wait();
        env.stalls.set_client(wants_short_windows);
        self.deadlocks
            .review(env, has_waited_long, env.stalls.take_suspects());

        self.occupancy.wants_short_windows = wants_short_windows;
        self.occupancy.review(env, env.now_ns());
        if was_nudged || env.now_ns() >= self.occupancy.window_end_ns() {
            let window_ns = self.close_window(false);
            self.check_carriers();
            if wants_short_windows && was_nudged {
                self.occupancy.shorten_window();
            } else if !wants_short_windows
                && !self.carrier_count.differs()
                && self.halts.kind().is_none()
            {
                self.occupancy.lengthen_window_if_idle(env, window_ns);
            }
        }
        true
    }

    fn review_batching(&mut self, demand: Demand, declined_ns: u64) {
        let (env, took_batches) = (self.env, self.takes_batches());
        let long_hold_ns = self.occupancy.control.long_hold_ns;
        self.batching.review(
            demand != Demand::NoClient,
            declined_ns,
            long_hold_ns,
            env.now_ns(),
        );
        if self.takes_batches() != took_batches {
            self.occupancy.is_polled = self.takes_batches();
            self.occupancy.configure_probes(env);
            // The records that were written until now have woken nobody.
            self.catch_up();
        }
    }

    /// Reads whether the JVM is kept from running.
    fn read_halt(&mut self) {
        let env = self.env;
        let previous_ns = self.halts.read_ns().max(self.batching.latest_hold_ns);
        let asleep_in_vm = || {
            self.occupancy
                .carriers(env)
                .filter(|(_, thread)| thread.clock.state == u64::from(state::IN_VM))
                .map(|(tid, thread)| (tid, thread.java_thread))
                .collect()
        };
        let now_ns = env.now_ns();
        self.halts.add(env.jvm.halt(&asleep_in_vm), now_ns);
        let is_frozen = self.halts.kind() == Some(HaltKind::Frozen);
        self.episodes
            .set_frozen(env, is_frozen, previous_ns, now_ns);
    }

    /// No probe sees a thaw that wakes no thread, so it is polled for.
    fn awaits_thaw(&self) -> bool {
        self.halts.kind() == Some(HaltKind::Frozen)
            && self
                .episodes
                .tracker
                .statuses()
                .iter()
                .any(|status| status.frozen)
    }

    /// Returns its length.
    fn close_window(&mut self, is_last: bool) -> u64 {
        let env = self.env;
        // The final clock of a carrier that has just exited is in a record.
        self.catch_up();
        if is_last || self.halts.read_ns() < self.ticked_ns {
            self.read_halt();
        }
        let snapshot = self.occupancy.snapshot(env);
        self.catch_up_to(snapshot.end_ns);
        self.report_losses(env.probes.counters().map_or(0, |counters| counters.lost));
        let builder = self.episodes.tracker.window_builder(snapshot.end_ns);
        let window = self
            .occupancy
            .close(env, snapshot, builder, self.halts.take());
        if let Some(sampled) = self.occupancy.take_sampled(env.pid, is_last) {
            (env.publish)(Event::Sampled(sampled));
        }
        let window_ns = window.duration_ns;
        (env.publish)(Event::Occupancy(Arc::new(window)));
        window_ns
    }

    fn read_unreported_holds(&mut self) {
        let mut threads = self.env.probes.threads();
        threads.retain(|(_, thread)| matches!(thread.phase, phase::HELD | phase::UNSEEN));
        self.read_holds(threads);
    }

    fn read_long_holds(&mut self) {
        let env = self.env;
        let carriers = self
            .occupancy
            .carriers(env)
            .filter(|(tid, thread)| !self.episodes.has_sleep(*tid, thread.sequence));
        let long =
            self.long_holds
                .scan(carriers, self.occupancy.control.long_hold_ns, env.now_ns());
        if !long.is_empty() {
            // The tracker must get these carriers' earlier records first.
            self.catch_up();
            env.within_budget(Priority::Urgent, || self.read_holds(long));
            self.long_holds
                .postpone(env.budget.due_ns(Priority::Urgent));
        }
    }

    fn read_holds(&mut self, threads: Vec<(u32, ThreadEntry)>) {
        for (tid, thread) in threads {
            if !self.episodes.has_sleep(tid, thread.sequence)
                && let Some(decoded) = read_hold(
                    self.env,
                    tid,
                    &thread,
                    self.halts.kind(),
                    &self.occupancy.control,
                )
            {
                self.sleep(decoded);
            }
        }
    }

    fn publish_episodes(&mut self) {
        for mut episode in self.episodes.tracker.take_output() {
            episode.clock_offset_ns = self.env.clock_offset_ns;
            (self.env.publish)(Event::Episode(Arc::new(episode)));
        }
    }
}

/// The sleep ends at the wake-up. The wait for a CPU that follows is no part of the episode.
fn wakeup(wake: &Wake, memory: &MemorySnapshot) -> Wakeup {
    let waking = &wake.waking;
    Wakeup {
        sequence: wake.header.sequence,
        monotonic_ns: waking.time_ns,
        signalled: wake.signalled != 0,
        futex_outcome: match wake.outcome {
            outcome::WOKEN => Some(FutexOutcome::Woken),
            outcome::TIMED_OUT => Some(FutexOutcome::TimedOut),
            outcome::INTERRUPTED => Some(FutexOutcome::Interrupted),
            _ => None,
        },
        waker_tid: Some(waking.waker_tid).filter(|&tid| tid != 0),
        waker: Vm::waker(&waking.waker, memory),
    }
}
