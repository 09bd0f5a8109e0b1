//! Pages of episodes. A token holds the last episode's rank, so new episodes do not shift later pages.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use prost::Message;

use super::entry::{EntryKey, EntryTable, StoredEntry, StoredItem, duration_ns};
use super::error::{StoreError, StoreResult};
use super::record::RecordDecoder;
use super::snapshot::StoreSnapshot;
use crate::convert::ToWire;
use crate::model::{EpisodeOrder, EpisodePage, HistoryFilter, PageRequest};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// Until it is sent, a page takes ten times this in memory.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// A start or a duration, and a serial. The greatest comes first.
type EpisodeRank = (u64, u64);

pub struct PageCursor {
    order: EpisodeOrder,
    size: usize,
    /// The time of the first page. Open episodes rank as they were then.
    as_of_ns: u64,
    below: EpisodeRank,
}

impl PageCursor {
    pub fn new(request: &PageRequest, now_ns: u64) -> Result<Self, StoreError> {
        let mut cursor = Self {
            order: request.order,
            size: match request.size as usize {
                0 => DEFAULT_PAGE_SIZE,
                size => size.min(MAX_PAGE_SIZE),
            },
            as_of_ns: now_ns,
            below: (u64::MAX, u64::MAX),
        };
        if !request.token.is_empty() {
            let parts = request.token.split('.');
            let parts = parts.map(|part| u64::from_str_radix(part, 16).ok());
            match parts.collect::<Option<Vec<_>>>().as_deref() {
                Some(&[order, as_of_ns, value, serial]) if order == request.order as u64 => {
                    cursor.as_of_ns = as_of_ns;
                    cursor.below = (value, serial);
                }
                _ => return Err(StoreError::BadToken),
            }
        }
        Ok(cursor)
    }

    fn token(&self, (value, serial): EpisodeRank) -> String {
        let (order, as_of_ns) = (self.order as u64, self.as_of_ns);
        format!("{order:x}.{as_of_ns:x}.{value:x}.{serial:x}")
    }

    fn rank(&self, key: EntryKey, start_ns: u64, end_ns: u64) -> EpisodeRank {
        let value = match self.order {
            EpisodeOrder::Newest => start_ns,
            EpisodeOrder::Longest => end_ns.min(self.as_of_ns).saturating_sub(start_ns),
        };
        (value, key.serial)
    }
}

pub fn page(
    reader: &StoreSnapshot,
    filter: &HistoryFilter,
    cursor: &PageCursor,
) -> StoreResult<EpisodePage> {
    let selection = reader.select(filter)?;
    let min_duration_ns = duration_ns(filter.min_duration);
    let mut covered = HashMap::default();
    let mut is_wanted = |entry: &StoredEntry| {
        let StoredItem::Episode(episode) = &entry.item else {
            return false;
        };
        let (cause, stack) = (episode.cause, &episode.stack);
        episode.duration_ns >= min_duration_ns
            && *covered
                .entry((cause, stack.fingerprint()))
                .or_insert_with(|| filter.covers_site(cause, stack))
    };
    let needs_decoding = !filter.causes.is_empty() || !filter.frame.is_empty();
    let mut decoder = RecordDecoder::default();

    // One more than the page holds tells whether another follows.
    let mut best = BTreeMap::new();
    let offer = |best: &mut BTreeMap<EpisodeRank, EntryKey>, rank, key| {
        best.insert(rank, key);
        if best.len() > cursor.size + 1 {
            best.pop_first();
        }
    };
    let mut open = BTreeMap::from_iter(reader.open_entries(&selection)?);
    for (key, entry) in open.iter().filter(|(_, entry)| is_wanted(entry)) {
        let is_live = reader.is_live(&selection.watches[&entry.watch]);
        let end_ns = if is_live { u64::MAX } else { entry.end_ns };
        let rank = cursor.rank(*key, entry.start_ns, end_ns);
        if rank < cursor.below {
            offer(&mut best, rank, *key);
        }
    }
    for kind in [EntryTable::LongEpisodes, EntryTable::BriefEpisodes] {
        for header in reader.scan(kind, &selection, None)?.rev() {
            let header = header?;
            let worst = best.keys().next().filter(|_| best.len() > cursor.size);
            let worst = worst.copied().unwrap_or_default();
            // The scan goes back by end time, so every later row also started before the page.
            if cursor.order == EpisodeOrder::Newest && header.key.time_ns < worst.0 {
                break;
            }
            let rank = cursor.rank(header.key, header.start_ns, header.end_ns);
            if (worst..cursor.below).contains(&rank)
                && header.end_ns.saturating_sub(header.start_ns) >= min_duration_ns
                && (!needs_decoding
                    || reader
                        .load(header.key, &mut decoder)?
                        .is_some_and(|entry| is_wanted(&entry)))
            {
                offer(&mut best, rank, header.key);
            }
        }
    }

    let (mut page, mut bytes, mut last) = (EpisodePage::default(), 0, None);
    for (rank, key) in best.into_iter().rev() {
        let entry = match open.remove(&key) {
            None => reader.load(key, &mut decoder)?,
            open => open,
        };
        let Some(StoredItem::Episode(episode)) = entry.map(|entry| entry.item) else {
            continue;
        };
        bytes += episode.to_wire().encoded_len();
        if let Some(last) = last
            && (page.episodes.len() == cursor.size || bytes > MAX_PAGE_BYTES)
        {
            page.next_token = cursor.token(last);
            break;
        }
        page.episodes.push(Arc::unwrap_or_clone(episode));
        last = Some(rank);
    }
    Ok(page)
}
