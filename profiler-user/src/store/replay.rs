//! Replays a range of the history as the events of a live stream.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::entry::{EntryKey, EntryTable, StoredItem, now_ns};
use super::error::{StoreError, StoreResult};
use super::history_reader::HistoryReader;
use super::record::RecordDecoder;
use super::snapshot::{SelectedWatches, StoreSnapshot};
use crate::model::{ContainsStacks, Deadlock, Event, HistoryFilter, Loss, LossStage, StackBudget};

/// Each part has a transaction of its own, since one that lasts keeps the file from reusing pages.
const ENTRIES_PER_PART: usize = 256;
const BYTES_PER_PART: usize = 2 << 20;

/// Each JVM's events lie between its `Attached` and, if its exit was seen, its `Detached`. Windows
/// come at their start, and all else at its end.
pub struct Replay {
    history_reader: HistoryReader,
    selection: SelectedWatches,
    /// The events that come from watches and open entries, by time.
    extras: BTreeMap<(u64, TieOrder, u64), Vec<Event>>,
    /// The entries that were open when the replay began, and so are among the extras.
    open_serials: HashSet<u64>,
    /// Later entries are left out, so that the replay ends.
    started_ns: u64,
    after: Option<EntryKey>,
    decoder: RecordDecoder,
}

/// The order of events that have the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TieOrder {
    Opening,
    StoredEntry,
    Closing,
}

impl HistoryReader {
    /// Only the filter's range and JVMs apply.
    pub fn replay(&self, filter: &HistoryFilter) -> Result<Replay, StoreError> {
        self.read(|reader| Replay::start(self.clone(), reader, filter))
    }
}

impl Replay {
    fn start(
        history_reader: HistoryReader,
        reader: &StoreSnapshot,
        filter: &HistoryFilter,
    ) -> StoreResult<Self> {
        let selection = reader.select(filter)?;
        let mut extras = BTreeMap::new();
        if reader.trimmed_until_ns(&selection)?.is_some() {
            extras.insert((0, TieOrder::Opening, 0), vec![gap(None)]);
        }
        let mut by_pid = HashMap::new();
        for (id, watch) in &selection.watches {
            let (pid, attached) = (watch.jvm.pid, Event::Attached(watch.jvm.clone().into()));
            let opening = match by_pid.insert(pid, watch) {
                Some(earlier) if watch.continues(earlier) => vec![gap(Some(pid))],
                // It ended while nobody watched, since another process has its id.
                Some(earlier) if !earlier.has_ended => {
                    vec![gap(Some(pid)), Event::Detached { pid }, attached]
                }
                _ => vec![attached],
            };
            extras.insert((watch.start_ns, TieOrder::Opening, *id), opening);
            if watch.has_ended && watch.end_ns <= *selection.range.end() {
                let closing = vec![Event::Detached { pid }];
                extras.insert((watch.end_ns, TieOrder::Closing, *id), closing);
            }
        }
        let mut open_serials = HashSet::new();
        for (key, entry) in reader.open_entries(&selection)? {
            let time_ns = selection.watches[&entry.watch].end_ns;
            let place = (time_ns, TieOrder::StoredEntry, key.serial);
            extras.insert(place, events(entry.item));
            open_serials.insert(key.serial);
        }
        let ends = selection.watches.values().map(|watch| watch.end_ns);
        Ok(Self {
            history_reader,
            started_ns: ends.fold(now_ns(), u64::max),
            selection,
            extras,
            open_serials,
            after: None,
            decoder: RecordDecoder::default(),
        })
    }

    /// The next events, or none at the end. This blocks.
    pub fn next_part(&mut self) -> Result<Vec<Event>, StoreError> {
        let history_reader = self.history_reader.clone();
        loop {
            // A part is empty if all its entries were of a newer pinwatch.
            let before = self.after;
            let part = history_reader.read(|reader| self.read_part(reader))?;
            if !part.is_empty() || self.after == before {
                return Ok(part);
            }
        }
    }

    fn read_part(&mut self, reader: &StoreSnapshot) -> StoreResult<Vec<Event>> {
        let mut keys = Vec::new();
        let kinds = EntryTable::CLOSED.into_iter();
        for kind in
            kinds.filter(|kind| !matches!(kind, EntryTable::Diagnoses | EntryTable::Incidents))
        {
            let headers = reader.scan(kind, &self.selection, self.after)?;
            let wanted = headers.filter(|header| match header {
                Ok(header) => !self.open_serials.contains(&header.key.serial),
                Err(_) => true,
            });
            for header in wanted.take(ENTRIES_PER_PART) {
                keys.push(header?.key);
            }
        }
        keys.retain(|key| key.time_ns <= self.started_ns);
        keys.sort_unstable();
        keys.truncate(ENTRIES_PER_PART);
        if keys.is_empty() {
            let rest = std::mem::take(&mut self.extras);
            return Ok(rest.into_values().flatten().collect());
        }
        let (mut part, mut budget) = (Vec::new(), StackBudget(BYTES_PER_PART));
        for key in keys {
            let due = ..(key.time_ns, TieOrder::StoredEntry, key.serial);
            let extras = self.extras.extract_if(due, |_, _| true);
            part.extend(extras.flat_map(|(_, events)| events));
            self.after = Some(key);
            if let Some(entry) = reader.load(key, &mut self.decoder)? {
                let has_room = budget.take(entry.item.bytes());
                part.extend(events(entry.item));
                if !has_room {
                    break;
                }
            }
        }
        Ok(part)
    }
}

fn events(item: StoredItem) -> Vec<Event> {
    match item {
        StoredItem::Episode(episode) => vec![Event::Episode(episode)],
        StoredItem::Window(window) => vec![Event::Occupancy(window)],
        StoredItem::Deadlock(deadlock) if deadlock.ended => {
            let standing = Arc::new(Deadlock {
                ended: false,
                ..Deadlock::clone(&deadlock)
            });
            vec![Event::Deadlock(standing), Event::Deadlock(deadlock)]
        }
        StoredItem::Deadlock(deadlock) => vec![Event::Deadlock(deadlock)],
        StoredItem::Lost(loss) => vec![Event::Lost(loss)],
        StoredItem::Sampled(sampled) => vec![Event::Sampled(sampled)],
        StoredItem::Diagnosis(_) | StoredItem::Incident(_) => Vec::new(),
    }
}

fn gap(pid: Option<u32>) -> Event {
    Event::Lost(Loss {
        pid,
        stage: LossStage::Gap,
        count: 1,
    })
}
