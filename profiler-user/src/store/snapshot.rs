//! Reads entries within one read transaction.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeInclusive};

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableError};

use super::entry::{EntryKey, EntryTable, NO_WATCH, StoredEntry, Watch, nanoseconds, overlaps};
use super::error::StoreResult;
use super::merge::LONGEST_WINDOW_NS;
use super::record::{self, RecordDecoder};
use super::tables::{EntryHeader, STACKS, TRIMMED, WATCHES};
use crate::convert::Malformed;
use crate::model::{ContainsStacks, HistoryFilter, StackBudget};

/// For the stacks of all open entries in one query.
const OPEN_BYTES: usize = 16 << 20;

pub struct StoreSnapshot {
    transaction: ReadTransaction,
    stacks: ReadOnlyTable<u64, &'static [u8]>,
    /// The run of the daemon that writes the store now, if any.
    run: Option<u64>,
}

/// A range of time, and the watches that overlap it.
pub struct SelectedWatches {
    pub range: RangeInclusive<u64>,
    pub watches: BTreeMap<u64, Watch>,
}

impl StoreSnapshot {
    pub fn new(transaction: ReadTransaction, run: Option<u64>) -> StoreResult<Self> {
        Ok(Self {
            stacks: transaction.open_table(STACKS)?,
            transaction,
            run,
        })
    }

    pub fn select(&self, filter: &HistoryFilter) -> StoreResult<SelectedWatches> {
        let range =
            filter.since.map_or(0, nanoseconds)..=filter.until.map_or(u64::MAX, nanoseconds);
        let mut watches = BTreeMap::new();
        for row in self.transaction.open_table(WATCHES)?.iter()? {
            let (id, bytes) = row?;
            let watch = record::decode_watch(bytes.value())?;
            let is_live = self.is_live(&watch);
            let end_ns = if is_live { u64::MAX } else { watch.end_ns };
            if filter.covers_jvm(&watch.jvm) && overlaps(&range, watch.start_ns, end_ns) {
                watches.insert(id.value(), watch);
            }
        }
        Ok(SelectedWatches { range, watches })
    }

    pub fn is_live(&self, watch: &Watch) -> bool {
        self.run == Some(watch.run) && !watch.has_ended
    }

    /// The selected entries of a table of closed entries, in the order of their keys, past `after`.
    pub fn scan<'a>(
        &self,
        kind: EntryTable,
        selection: &'a SelectedWatches,
        after: Option<EntryKey>,
    ) -> StoreResult<impl DoubleEndedIterator<Item = StoreResult<EntryHeader>> + use<'a>> {
        let since_ns = *selection.range.start();
        let first = match kind {
            EntryTable::Windows => (since_ns.saturating_sub(LONGEST_WINDOW_NS), 0),
            _ => (since_ns, 0),
        };
        let from = match after.map(|key| (key.time_ns, key.serial)) {
            Some(after) if after >= first => Bound::Excluded(after),
            _ => Bound::Included(first),
        };
        let rows = match self.transaction.open_table(kind.table()) {
            Err(TableError::TableDoesNotExist(_)) if kind == EntryTable::Incidents => None,
            table => Some(table?.range_owned((from, Bound::<(u64, u64)>::Unbounded))?),
        };
        let headers = rows.into_iter().flatten().map(move |row| {
            let (key, row) = row?;
            Ok(kind.header(key.value(), row.value()))
        });
        let is_selected = |header: &EntryHeader| {
            overlaps(&selection.range, header.start_ns, header.end_ns)
                && (header.watch == NO_WATCH || selection.watches.contains_key(&header.watch))
        };
        Ok(headers.filter(move |header| header.as_ref().map_or(true, is_selected)))
    }

    /// `None` for a kind of entry that only a newer pinwatch has.
    pub fn load(
        &self,
        key: EntryKey,
        decoder: &mut RecordDecoder,
    ) -> StoreResult<Option<StoredEntry>> {
        let table = self.transaction.open_table(key.kind.table())?;
        let row = table.get((key.time_ns, key.serial))?;
        let row = row.ok_or(Malformed("key"))?;
        let (watch, start_ns, end_ns, bytes) = row.value();
        let item = decoder.decode(bytes, key.serial, |hash| {
            let stack = self.stacks.get(hash)?.ok_or(Malformed("stack"))?;
            Ok(stack.value().to_vec())
        })?;
        Ok(item.map(|item| StoredEntry {
            watch,
            start_ns,
            end_ns,
            item,
        }))
    }

    pub fn open_headers(&self) -> StoreResult<Vec<EntryHeader>> {
        let table = self.transaction.open_table(EntryTable::Open.table())?;
        let headers = table.iter()?.map(|row| {
            let (key, row) = row?;
            Ok(EntryTable::Open.header(key.value(), row.value()))
        });
        headers.collect()
    }

    /// The selected open entries, brought up to date.
    pub fn open_entries(
        &self,
        selection: &SelectedWatches,
    ) -> StoreResult<Vec<(EntryKey, StoredEntry)>> {
        let (mut entries, mut budget) = (Vec::new(), StackBudget(OPEN_BYTES));
        for EntryHeader { key, watch, .. } in self.open_headers()? {
            let Some(watch) = selection.watches.get(&watch) else {
                continue;
            };
            let is_live = self.is_live(watch);
            let Some(mut entry) = self.load(key, &mut RecordDecoder::default())? else {
                continue;
            };
            entry.item.fit(&mut budget);
            let entry = entry.brought_up_to_date(watch, is_live);
            let end_ns = if is_live { u64::MAX } else { entry.end_ns };
            if overlaps(&selection.range, entry.start_ns, end_ns) {
                entries.push((key, entry));
            }
        }
        Ok(entries)
    }

    /// The latest time of an entry that was evicted for lack of room, unless that is before the range.
    pub fn trimmed_until_ns(&self, selection: &SelectedWatches) -> StoreResult<Option<u64>> {
        let table = self.transaction.open_table(TRIMMED)?;
        let time_ns = table.get(())?.map(|time| time.value());
        Ok(time_ns.filter(|time_ns| time_ns >= selection.range.start()))
    }
}
