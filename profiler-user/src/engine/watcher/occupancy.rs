//! Measures a JVM's carriers and run queue, window by window, and sets the length of the windows.

use std::collections::BTreeMap;
use std::mem;

use pinwatch_ebpf::abi::{Control, HoldTotal, LONG_REST_NS, ThreadEntry};
use pinwatch_ebpf::carrier_clock::{CarrierClock, state};
use pinwatch_ebpf::pin::WAIT_KINDS;

use super::carrier_times::{FollowedCarrier, read_clocks};
use super::environment::Environment;
use super::run_queue::QueueSampler;
use crate::analysis::{CarrierReading, Uncaptured, WindowBuilder, long_hold_ns};
use crate::engine::clock::{MILLISECOND, SECOND};
use crate::model::{Halt, Occupancy, Sampled, Throttling, ratio};

const WINDOW_NS: u64 = SECOND;
/// While a client asks for short windows.
const SHORT_WINDOW_NS: u64 = 100 * MILLISECOND;
/// The first of those. A check of a deadlocked JVM answers as soon as it ends.
const FIRST_SHORT_WINDOW_NS: u64 = 10 * MILLISECOND;
/// After a window in which no carrier ran. The probes send a record when one does.
const IDLE_WINDOW_NS: u64 = Occupancy::LONGEST_REST.as_nanos() as u64;
/// How often the queue is read in a window, unless the carriers have time to spare.
const QUEUE_READINGS: u64 = 4;
/// Carriers have time to spare if none is held, nothing is queued, and they are idle for this share of a window.
const SPARE_IDLE_SHARE: f64 = 0.75;
/// The time between two CPU samples of a JVM while work queues: usually, and with short windows.
const SAMPLE_SPACING_NS: u64 = 200 * MILLISECOND;
const CLOSE_SAMPLE_SPACING_NS: u64 = 8 * MILLISECOND;
/// Carriers that have run for this long without one timer interrupt are not being sampled.
const UNSAMPLED_LIMIT_NS: u64 = 250 * MILLISECOND;
/// Holds that were only counted are reported about once a second.
const SAMPLED_EVENT_SPACING_NS: u64 = 900 * MILLISECOND;

#[derive(Default)]
pub struct OccupancySampler {
    pub wants_short_windows: bool,
    /// See [`Control::is_polled`].
    pub is_polled: bool,
    /// What the probes were last told.
    pub control: Control,
    /// In this window, as is the next.
    pub lost: u64,
    pub missed_carriers: u32,
    start_ns: u64,
    length: WindowLength,
    carriers: BTreeMap<u32, FollowedCarrier>,
    /// No carrier ran in the last window, so the queue is not worth reading.
    was_idle: bool,
    /// They had in the last window, and none has been held since. One reading of the queue in a window is then enough.
    has_time_to_spare: bool,
    queue: QueueSampler,
    /// The probes' running totals, as of the window's start.
    uncaptured: [HoldTotal; WAIT_KINDS],
    /// The part of those that no `Sampled` event has reported, and when the last one was sent.
    unreported: HoldTotal,
    sampled_event_ns: u64,
    /// CPU time since a timer interrupt last found a carrier.
    unsampled_ns: u64,
    /// The cgroup's running totals, as of the window's start.
    throttling: Option<Throttling>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum WindowLength {
    #[default]
    Usual,
    FirstShort,
    Idle,
}

/// The kernel's totals at the end of a window.
pub struct WindowSnapshot {
    pub end_ns: u64,
    readings: Vec<CarrierReading>,
    uncaptured: Vec<Uncaptured>,
}

impl OccupancySampler {
    /// Starts the first window.
    pub fn begin(&mut self, now_ns: u64) {
        self.start_ns = now_ns;
        self.queue.covered_ns = now_ns;
    }

    /// For a carrier that is known, this only notes that it is at work.
    pub fn add_carrier(
        &mut self,
        env: &Environment<'_>,
        tid: u32,
        java_thread: u64,
        custom_scheduler: bool,
        since_ns: u64,
    ) {
        self.carriers.entry(tid).or_insert_with(|| FollowedCarrier {
            java_thread,
            custom_scheduler,
            name: None,
            clock: CarrierClock {
                since_ns,
                ..CarrierClock::default()
            },
            final_clock: None,
            samples: [0; 2],
        });
        self.note_activity(since_ns);
        self.configure_probes(env);
    }

    pub fn remove_carrier(&mut self, tid: u32, mut clock: CarrierClock, time_ns: u64) {
        if let Some(carrier) = self.carriers.get_mut(&tid) {
            clock.change(state::ON_CPU, time_ns);
            carrier.final_clock = Some(clock);
        }
    }

    /// Each carrier's entry in the probes' map.
    pub fn carriers(&self, env: &Environment<'_>) -> impl Iterator<Item = (u32, ThreadEntry)> {
        self.carriers
            .keys()
            .filter_map(|&tid| Some((tid, env.probes.thread(tid)?)))
    }

    /// The pool's size as last read, and how many of its carriers are followed.
    pub fn pool_size_and_followed(&self) -> Option<(u32, u32)> {
        let is_in_pool =
            |carrier: &&FollowedCarrier| !carrier.custom_scheduler && carrier.final_clock.is_none();
        Some((
            self.queue.pool()?.size,
            self.carriers.values().filter(is_in_pool).count() as u32,
        ))
    }

    /// A carrier is at work, which cuts an idle window short.
    pub fn note_activity(&mut self, time_ns: u64) {
        if self.length == WindowLength::Idle {
            self.queue.add_idle_time(time_ns);
            self.length = WindowLength::Usual;
        }
        self.was_idle = false;
    }

    pub fn note_hold(&mut self, time_ns: u64) {
        self.note_activity(time_ns);
        self.has_time_to_spare = false;
    }

    pub fn shorten_window(&mut self) {
        self.length = WindowLength::FirstShort;
    }

    /// Makes the window that has just begun long, if nothing ran in the last, which took `last_ns`.
    pub fn lengthen_window_if_idle(&mut self, env: &Environment<'_>, last_ns: u64) {
        let is_empty = self
            .queue
            .queued()
            .map_or(self.has_no_scheduler(env), |queued| queued == 0);
        // The probes report a carrier's wake-up only after a sleep of that length.
        if self.was_idle && is_empty && last_ns > LONG_REST_NS {
            self.length = WindowLength::Idle;
        }
    }

    /// Where the heap cannot be read, a lack of carriers proves nothing.
    fn has_no_scheduler(&self, env: &Environment<'_>) -> bool {
        env.can_read_queue && self.carriers.is_empty()
    }

    fn window_ns(&self) -> u64 {
        match self.length {
            WindowLength::Usual if self.wants_short_windows => SHORT_WINDOW_NS,
            WindowLength::Usual => WINDOW_NS,
            WindowLength::FirstShort => FIRST_SHORT_WINDOW_NS,
            WindowLength::Idle => IDLE_WINDOW_NS,
        }
    }

    pub fn window_end_ns(&self) -> u64 {
        self.start_ns + self.window_ns()
    }

    /// When [`Self::review`] or [`Self::snapshot`] is next due.
    pub fn due_ns(&self) -> u64 {
        let is_calm = (self.was_idle || self.has_time_to_spare) && !self.wants_short_windows;
        let usual_ns =
            (!is_calm).then(|| self.queue.covered_ns + self.window_ns() / QUEUE_READINGS);
        let readings = [usual_ns, self.queue.due_ns()].into_iter().flatten();
        readings.fold(self.window_end_ns(), u64::min)
    }

    pub fn review(&mut self, env: &Environment<'_>, now_ns: u64) {
        if (self.due_ns()..self.window_end_ns()).contains(&now_ns) {
            self.read_queue(env, now_ns);
        }
    }

    fn read_queue(&mut self, env: &Environment<'_>, now_ns: u64) {
        self.queue.add(
            env.jvm.scheduler(),
            self.has_no_scheduler(env),
            self.wants_short_windows,
            now_ns,
        );
        self.configure_probes(env);
    }

    /// Reads the totals that end the window. The caller then handles the records up to its end, and
    /// calls [`Self::close`].
    pub fn snapshot(&mut self, env: &Environment<'_>) -> WindowSnapshot {
        let start_ns = self.start_ns;
        let (end_ns, clocks) = read_clocks(env, &Vec::from_iter(self.carriers.keys().copied()));
        let mut clocks = clocks.into_iter();
        let mut readings = Vec::new();
        let mut was_sampled = false;
        self.carriers.retain(|&tid, carrier| {
            let Some(clock) = carrier.final_clock.or(clocks.next().flatten()) else {
                // It has exited. The record with its final clock is awaited for one window.
                return carrier.clock.since_ns >= start_ns;
            };
            let ticks = |clock: CarrierClock| (clock.mounted_ticks, clock.unmounted_ticks);
            was_sampled |= ticks(clock) != ticks(carrier.clock);
            let is_alive = carrier.final_clock.is_none();
            if is_alive && carrier.name.is_none() {
                carrier.name = env.jvm.carrier_name(carrier.java_thread);
            }
            readings.push(carrier.advance(tid, clock, start_ns..end_ns));
            is_alive
        });

        let running_ns: u64 = readings.iter().map(|reading| reading.time.running_ns).sum();
        self.unsampled_ns = if was_sampled {
            0
        } else {
            self.unsampled_ns + running_ns
        };
        let is_idle = |carrier: &FollowedCarrier| carrier.clock.state == u64::from(state::IDLE);
        self.was_idle = self.carriers.values().all(is_idle)
            && readings
                .iter()
                .all(|reading| reading.time.idle_ns == end_ns - start_ns);
        if mem::take(&mut self.length) == WindowLength::Idle && self.was_idle {
            self.queue.add_idle_time(end_ns);
        }
        // Even if the known carriers are idle, since the pool's size shows those that are not known.
        self.read_queue(env, end_ns);
        let idle_ns: u64 = readings.iter().map(|reading| reading.time.idle_ns).sum();
        self.has_time_to_spare = self.queue.totals.nonempty_ns == 0
            && readings.iter().all(|reading| reading.held_ns == 0)
            && ratio(idle_ns, (end_ns - start_ns) * readings.len() as u64) >= SPARE_IDLE_SHARE;

        let totals = env
            .probes
            .counters()
            .map_or(self.uncaptured, |counters| counters.uncaptured);
        let before = mem::replace(&mut self.uncaptured, totals);
        let uncaptured = (0..)
            .zip(totals.iter().zip(before))
            .map(|(kind, (now, before))| Uncaptured {
                kind,
                count: now.count.saturating_sub(before.count),
                held_ns: now.held_ns.saturating_sub(before.held_ns),
            });
        WindowSnapshot {
            end_ns,
            readings,
            uncaptured: uncaptured.collect(),
        }
    }

    pub fn close(
        &mut self,
        env: &Environment<'_>,
        snapshot: WindowSnapshot,
        builder: &mut WindowBuilder,
        halt: Option<Halt>,
    ) -> Occupancy {
        let end_ns = snapshot.end_ns;
        let uncaptured = snapshot.uncaptured;
        let uncaptured_count = uncaptured.iter().map(|holds| holds.count).sum();
        self.unreported.count += uncaptured_count;
        self.unreported.held_ns += uncaptured.iter().map(|holds| holds.held_ns).sum::<u64>();
        let (stalls, wall) = env.stalls.take_for_window();
        let throttling = self.throttling_in_window(env);
        let pool = self.queue.pool();
        let totals = builder.close(snapshot.readings, &uncaptured, pool);
        let start_ns = mem::replace(&mut self.start_ns, end_ns);
        Occupancy {
            pid: env.pid,
            start_time: env.clock.wall_time(start_ns),
            start_monotonic_ns: start_ns,
            duration_ns: end_ns - start_ns,
            carriers: totals.carriers,
            pool,
            queue: mem::take(&mut self.queue.totals),
            carrier_waits: self.queue.take_waits(end_ns),
            sites: totals.sites,
            cpu_sites: totals.cpu_sites,
            uncaptured: uncaptured_count,
            lost: mem::take(&mut self.lost),
            missed_carriers: mem::take(&mut self.missed_carriers),
            lacks_cpu_samples: self.unsampled_ns >= UNSAMPLED_LIMIT_NS && !self.was_idle,
            halt,
            stalls,
            throttling,
            wall,
        }
    }

    /// It is read only while work queues, since only then does a verdict use it.
    fn throttling_in_window(&mut self, env: &Environment<'_>) -> Option<Throttling> {
        let now = (self.queue.totals.nonempty_ns != 0)
            .then(|| env.jvm.throttling())
            .flatten();
        let (before, now) = mem::replace(&mut self.throttling, now).zip(now)?;
        Some(Throttling {
            periods: now.periods.checked_sub(before.periods)?,
            throttled_periods: now
                .throttled_periods
                .checked_sub(before.throttled_periods)?,
        })
    }

    /// The holds of the closed windows that were only counted, if a report of them is due.
    pub fn take_sampled(&mut self, pid: u32, is_last: bool) -> Option<Sampled> {
        let is_due = is_last || self.start_ns >= self.sampled_event_ns + SAMPLED_EVENT_SPACING_NS;
        (is_due && self.unreported.count != 0).then(|| {
            self.sampled_event_ns = self.start_ns;
            let HoldTotal { count, held_ns } = mem::take(&mut self.unreported);
            Sampled {
                pid,
                count,
                total_ns: held_ns,
            }
        })
    }

    /// Tells the probes what has changed.
    pub fn configure_probes(&mut self, env: &Environment<'_>) {
        let mut control = self.control;
        if control.compensation.class == 0 {
            let mut found = self
                .carriers
                .values()
                .filter_map(|carrier| env.jvm.compensation(carrier.java_thread));
            control.compensation = found.next().unwrap_or_default();
        }
        control.is_polled = self.is_polled.into();
        control.long_hold_ns = long_hold_ns(self.carriers.len());
        let is_queueing =
            self.queue.totals.nonempty_ns != 0 || self.queue.queued().unwrap_or(0) != 0;
        let spacing_ns = if self.wants_short_windows {
            CLOSE_SAMPLE_SPACING_NS
        } else {
            SAMPLE_SPACING_NS
        };
        // Each running carrier is sampled by itself, and no more can run than there are CPUs.
        let running = (self.carriers.len() as u64).max(1).min(env.host_cpus);
        control.sample_spacing_ns = if is_queueing { spacing_ns * running } else { 0 };
        if control != self.control && env.probes.configure(&control) {
            self.control = control;
        }
    }
}
