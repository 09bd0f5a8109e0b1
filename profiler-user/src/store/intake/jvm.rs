//! Turns one JVM's events into entries, within its limits on episodes and stacks.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::pending::PendingBatch;
use super::stack_rate::StackRateLimit;
use crate::analysis::{JvmState, OPEN_AFTER_NS};
use crate::model::{ContainsStacks, Deadlock, Episode, Event, Occupancy, Sampled, StackBudget};
use crate::store::entry::{
    EntryKey, EntryTable, SECOND, StoredEntry, StoredItem, Watch, nanoseconds,
};
use crate::store::incidents::{self, IncidentDetector};
use crate::store::merge::{self, WindowLevel};

/// A JVM may store one brief episode in this time. Unused time is credit for a burst.
const EPISODE_INTERVAL_NS: u64 = SECOND / 50;
const MAX_CREDIT_NS: u64 = 2000 * EPISODE_INTERVAL_NS;
const MAX_EPISODES_PER_COMMIT: usize = 500;
/// Writing each quiet window at once would keep the disk of an idle host busy.
const QUIET_DELAY_NS: u64 = 30 * SECOND;

pub struct JvmIntake {
    id: u64,
    watch: Watch,
    state: JvmState,
    /// The watch has changed since it was last queued.
    is_changed: bool,
    /// The open ones, by the engine's id.
    episodes: HashMap<u64, OpenEntry>,
    /// The entry of the state's deadlock.
    deadlock: Option<OpenEntry>,
    brief: Vec<Arc<Episode>>,
    brief_bytes: usize,
    stack_rate: StackRateLimit,
    omitted: Sampled,
    credit_ns: u64,
    flushed_ns: u64,
    window: Option<MergedWindow>,
    incidents: IncidentDetector,
    /// The entry of the detector's open incident.
    incident: Option<OpenEntry>,
}

/// An episode, a deadlock or an incident that has not ended.
struct OpenEntry {
    key: EntryKey,
    entry: StoredEntry,
    is_stored: bool,
}

/// The stored window into which the next ones may still be merged.
struct MergedWindow {
    key: EntryKey,
    sum: Arc<Occupancy>,
    level: WindowLevel,
    /// How much of its duration has been queued for writing.
    stored_ns: u64,
}

impl JvmIntake {
    pub fn new(id: u64, watch: Watch, stack_rate: StackRateLimit) -> Self {
        Self {
            id,
            is_changed: true,
            episodes: HashMap::new(),
            deadlock: None,
            state: JvmState::new(watch.jvm.pid).with_recent(incidents::RECENT),
            brief: Vec::new(),
            brief_bytes: 0,
            stack_rate,
            omitted: Sampled {
                pid: watch.jvm.pid,
                count: 0,
                total_ns: 0,
            },
            credit_ns: MAX_CREDIT_NS,
            flushed_ns: watch.start_ns,
            window: None,
            incidents: IncidentDetector::default(),
            incident: None,
            watch,
        }
    }

    pub fn observe(&mut self, event: &Event, pending: &mut PendingBatch, now_ns: u64) {
        let storable;
        let event = match event {
            Event::Occupancy(window) => {
                storable = Event::Occupancy(merge::storable(window));
                &storable
            }
            _ => event,
        };
        let deadlock_id = self.state.deadlock.as_ref().map(|deadlock| deadlock.id);
        self.state.observe(event);
        match event {
            Event::Attached(jvm) => {
                self.watch.jvm = jvm.as_ref().clone();
                self.is_changed = true;
            }
            Event::Detached { .. } => self.end(pending, now_ns),
            Event::Episode(episode) => self.episode(episode, pending),
            Event::Deadlock(deadlock) => {
                if deadlock_id != Some(deadlock.id) {
                    let replaced = self.deadlock.take();
                    self.close(replaced, pending);
                }
                self.deadlock(deadlock, pending, now_ns);
            }
            Event::Occupancy(window) => self.window(window, pending),
            // The intake stores losses, and the windows count sampled holds.
            Event::Lost(_) | Event::Sampled(_) => {}
        }
    }

    /// Extends the watch to this time, and returns its id.
    pub fn touch(&mut self, time_ns: u64) -> u64 {
        self.watch.end_ns = self.watch.end_ns.max(time_ns);
        self.is_changed = true;
        self.id
    }

    fn episode(&mut self, episode: &Arc<Episode>, pending: &mut PendingBatch) {
        let open = self.episodes.remove(&episode.id);
        let is_over = episode.ending.is_some();
        if is_over && open.is_none() && episode.duration_ns < OPEN_AFTER_NS {
            self.brief.push(episode.clone());
            if self.brief.len() >= 2 * MAX_EPISODES_PER_COMMIT {
                self.keep_longest(MAX_EPISODES_PER_COMMIT);
            }
            self.brief_bytes += episode.bytes();
            if self.brief_bytes > pending.stack_bytes {
                self.abridge_shortest(StackBudget(pending.stack_bytes / 2));
            }
            return;
        }
        let mut episode = episode.clone();
        self.stack_rate.fit(&mut episode, true);
        let (id, entry) = (episode.id, self.episode_entry(episode));
        if let Some(open) = self.advance(open, entry, is_over, pending) {
            self.episodes.insert(id, open);
        }
    }

    fn deadlock(&mut self, deadlock: &Arc<Deadlock>, pending: &mut PendingBatch, now_ns: u64) {
        let entry = StoredEntry {
            watch: self.touch(now_ns),
            start_ns: nanoseconds(deadlock.detected_time),
            end_ns: now_ns,
            item: StoredItem::Deadlock(deadlock.clone()),
        };
        let open = self.deadlock.take();
        self.deadlock = self.advance(open, entry, deadlock.ended, pending);
        self.incidents.review_deadlock(&self.state, now_ns);
        self.store_incidents(pending);
    }

    fn window(&mut self, window: &Arc<Occupancy>, pending: &mut PendingBatch) {
        let start_ns = nanoseconds(window.start_time);
        self.watch.end_ns = self.watch.end_ns.max(start_ns + window.duration_ns);
        self.watch.measured_monotonic_ns = window.start_monotonic_ns + window.duration_ns;
        let mut stored = window.clone();
        let mut budget = StackBudget(pending.stack_bytes / 2);
        stored.fit(&mut StackBudget(budget.0));
        self.stack_rate.fit(&mut stored, false);
        match &mut self.window {
            Some(merged) if merge::fits(&merged.sum, merged.level, &stored) => {
                merge::merge(Arc::make_mut(&mut merged.sum), &stored);
                merged.sum.fit(&mut budget);
            }
            _ => {
                self.store_window(pending);
                self.window = Some(MergedWindow {
                    key: self.key(EntryTable::Windows, start_ns, pending),
                    sum: stored,
                    level: WindowLevel::of(window),
                    stored_ns: 0,
                });
            }
        }
        if let Some(diagnosis) = self.incidents.review(&mut self.state, window) {
            let item = StoredItem::Diagnosis(diagnosis.into());
            pending.note(EntryTable::Diagnoses, self.id, item, self.watch.end_ns);
        }
        self.store_incidents(pending);
    }

    fn store_incidents(&mut self, pending: &mut PendingBatch) {
        for incident in std::mem::take(&mut self.incidents.changes) {
            let is_over = incident.ending.is_some();
            let entry = StoredEntry {
                watch: self.id,
                start_ns: nanoseconds(incident.start_time),
                end_ns: nanoseconds(incident.end_time()),
                item: StoredItem::Incident(incident.into()),
            };
            let open = self.incident.take();
            self.incident = self.advance(open, entry, is_over, pending);
            self.is_changed = true;
        }
    }

    /// Queues what was held back: the brief episodes, the merged window and the watch.
    pub fn flush(&mut self, pending: &mut PendingBatch, now_ns: u64, is_last: bool) {
        let elapsed_ns = now_ns.saturating_sub(std::mem::replace(&mut self.flushed_ns, now_ns));
        self.credit_ns = (self.credit_ns + elapsed_ns).min(MAX_CREDIT_NS);
        let affordable = (self.credit_ns / EPISODE_INTERVAL_NS) as usize;
        self.keep_longest(affordable.min(MAX_EPISODES_PER_COMMIT));
        self.stack_rate.refill(elapsed_ns);
        self.brief_bytes = 0;
        for mut episode in std::mem::take(&mut self.brief) {
            self.stack_rate.fit(&mut episode, false);
            self.credit_ns -= EPISODE_INTERVAL_NS;
            let entry = self.episode_entry(episode);
            let key = self.key(EntryTable::BriefEpisodes, entry.end_ns, pending);
            pending.put(key, entry);
        }
        if self.omitted.count != 0 {
            let item = StoredItem::Sampled(self.omitted);
            self.omitted.count = 0;
            self.omitted.total_ns = 0;
            pending.note(EntryTable::Counts, self.id, item, self.watch.end_ns);
            self.is_changed = true;
        }
        if let Some(merged) = &self.window
            && (is_last
                || merged.level != WindowLevel::Quiet
                || merged.sum.duration_ns - merged.stored_ns >= QUIET_DELAY_NS)
        {
            self.store_window(pending);
        }
        if std::mem::take(&mut self.is_changed) {
            pending.put_watch(self.id, &self.watch);
        }
    }

    fn end(&mut self, pending: &mut PendingBatch, now_ns: u64) {
        self.touch(now_ns);
        self.watch.has_ended = true;
        self.incidents.end(now_ns);
        self.store_incidents(pending);
        let episodes = std::mem::take(&mut self.episodes).into_values();
        let open = episodes.chain(self.deadlock.take());
        self.close(open, pending);
        self.flush(pending, now_ns, true);
    }

    /// Ends open entries whose own end will never come.
    fn close(&self, entries: impl IntoIterator<Item = OpenEntry>, pending: &mut PendingBatch) {
        for open in entries {
            let entry = open.entry.clone().brought_up_to_date(&self.watch, false);
            self.advance(Some(open), entry, true, pending);
        }
    }

    pub fn requeue_open(&self, pending: &mut PendingBatch) {
        pending.put_watch(self.id, &self.watch);
        let open = self
            .episodes
            .values()
            .chain(&self.deadlock)
            .chain(&self.incident);
        for open in open.filter(|open| open.is_stored) {
            pending.put(open.key, open.entry.clone());
        }
    }

    /// Queues the latest state of an episode, a deadlock or an incident. Returns its open entry, unless it is over.
    fn advance(
        &self,
        open: Option<OpenEntry>,
        entry: StoredEntry,
        is_over: bool,
        pending: &mut PendingBatch,
    ) -> Option<OpenEntry> {
        let (key, was_stored) = match open {
            Some(open) => (open.key, open.is_stored),
            None => (self.key(EntryTable::Open, entry.start_ns, pending), false),
        };
        if is_over {
            pending.put(entry.closed_key(key.serial, &self.watch), entry);
            if was_stored {
                pending.remove(key);
            }
            return None;
        }
        let is_stored = pending.put(key, entry.clone()) || was_stored;
        Some(OpenEntry {
            key,
            entry,
            is_stored,
        })
    }

    fn store_window(&mut self, pending: &mut PendingBatch) {
        if let Some(merged) = &mut self.window
            && merged.stored_ns != merged.sum.duration_ns
        {
            merged.stored_ns = merged.sum.duration_ns;
            let start_ns = nanoseconds(merged.sum.start_time);
            let entry = StoredEntry {
                watch: self.id,
                start_ns,
                end_ns: start_ns + merged.sum.duration_ns,
                item: StoredItem::Window(merged.sum.clone()),
            };
            pending.put(merged.key, entry);
            self.is_changed = true;
        }
    }

    fn keep_longest(&mut self, count: usize) {
        if self.brief.len() > count {
            self.brief.sort_by_key(|it| Reverse(it.duration_ns));
            for episode in self.brief.drain(count..) {
                self.omitted.count += 1;
                self.omitted.total_ns += episode.duration_ns;
            }
        }
    }

    /// `brief_bytes` then counts only whole stacks, as the number of episodes bounds the others.
    fn abridge_shortest(&mut self, mut budget: StackBudget) {
        self.brief_bytes = budget.0;
        self.brief.sort_by_key(|it| Reverse(it.duration_ns));
        for episode in &mut self.brief {
            episode.fit(&mut budget);
        }
    }

    fn episode_entry(&mut self, episode: Arc<Episode>) -> StoredEntry {
        let start_ns = nanoseconds(episode.start_time);
        let end_ns = start_ns.saturating_add(episode.duration_ns);
        StoredEntry {
            watch: self.touch(end_ns),
            start_ns,
            end_ns,
            item: StoredItem::Episode(episode),
        }
    }

    /// A new key. Its time is never before the watch's start, even if the clock is set back.
    fn key(&self, kind: EntryTable, time_ns: u64, pending: &mut PendingBatch) -> EntryKey {
        kind.key(time_ns.max(self.watch.start_ns), pending.serial())
    }
}
