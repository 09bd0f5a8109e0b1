//! Sums up a range of time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::entry::{EntryTable, SECOND, StoredEntry, StoredItem, Watch, time};
use super::error::StoreResult;
use super::record::RecordDecoder;
use super::snapshot::{SelectedWatches, StoreSnapshot};
use crate::analysis::{Tally, diagnose};
use crate::model::{
    ContainsStacks, HistoryFilter, HistorySummary, JvmTotals, StackBudget, StoredDiagnosis,
};

/// The most incidents, diagnoses, deadlocks and JVMs in a summary: the latest, or the most held.
const MAX_LISTED: usize = 200;
const MAX_JVM_SITES: usize = 100;
/// For the stacks of the diagnoses and deadlocks, and again for those of all sites.
const STACK_BYTES: usize = 8 << 20;
/// A watch's first window begins this close to its start.
const FIRST_WINDOW_NS: u64 = 2 * SECOND;

/// One process, over all the runs of the daemon that watched it.
struct ProcessTotals<'a> {
    latest: &'a Watch,
    gaps: u32,
    span_ns: Option<(u64, u64)>,
    /// Boxed, since most JVMs of a long range may never have had a window.
    tally: Option<Box<Tally>>,
    lost: u64,
    omitted: u64,
    trimmed: bool,
}

pub fn summarize(reader: &StoreSnapshot, filter: &HistoryFilter) -> StoreResult<HistorySummary> {
    let selection = reader.select(filter)?;
    let trimmed_ns = reader.trimmed_until_ns(&selection)?;
    let mut summary = HistorySummary {
        trimmed_until: trimmed_ns.map(time),
        ..HistorySummary::default()
    };
    add_incidents(reader, &selection, &mut summary)?;

    let (mut processes, indexes) = processes(&selection);
    let mut decoder = RecordDecoder::default();
    // The start of each watch's first window.
    let mut first_starts = HashMap::new();
    let share = StackBudget(STACK_BYTES / processes.len().clamp(1, MAX_LISTED));
    for kind in [EntryTable::Windows, EntryTable::Counts] {
        for header in reader.scan(kind, &selection, None)? {
            let Some(entry) = reader.load(header?.key, &mut decoder)? else {
                continue;
            };
            if kind == EntryTable::Windows {
                first_starts.entry(entry.watch).or_insert(entry.start_ns);
            }
            match (indexes.get(&entry.watch), &entry.item) {
                (Some(index), _) => processes[*index].add(entry, filter, share),
                (None, StoredItem::Lost(loss)) => summary.lost += loss.count,
                (None, _) => {}
            }
        }
    }
    for (id, watch) in &selection.watches {
        let from_ns = watch.start_ns.max(*selection.range.start());
        let is_missing = match first_starts.get(id) {
            Some(&first_ns) => first_ns > from_ns + FIRST_WINDOW_NS,
            None => watch.end_ns.min(*selection.range.end()) > from_ns,
        };
        processes[indexes[id]].trimmed |= is_missing && trimmed_ns >= Some(from_ns);
    }
    processes.sort_by_cached_key(|process| {
        let tally = process.tally.as_ref();
        let held_ns = tally.map(|tally| tally.time.held_total_ns());
        Reverse((held_ns, process.latest.end_ns))
    });
    summary.truncated |= processes.len() > MAX_LISTED;
    for process in processes.into_iter().take(MAX_LISTED) {
        let mut totals = process.into_totals();
        summary.truncated |= totals.sites.len() > MAX_JVM_SITES;
        totals.sites.truncate(MAX_JVM_SITES);
        summary.jvms.push(totals);
    }
    Ok(summary)
}

/// With their diagnoses and deadlocks.
fn add_incidents(
    reader: &StoreSnapshot,
    selection: &SelectedWatches,
    summary: &mut HistorySummary,
) -> StoreResult<()> {
    let open = reader.open_entries(selection)?.into_iter();
    let mut entries: Vec<_> = open.map(|(_, entry)| entry).collect();
    let mut budget = StackBudget(STACK_BYTES);
    for kind in [
        EntryTable::Incidents,
        EntryTable::Diagnoses,
        EntryTable::Deadlocks,
    ] {
        let mut headers = reader.scan(kind, selection, None)?.rev();
        for header in headers.by_ref().take(MAX_LISTED) {
            if let Some(mut entry) = reader.load(header?.key, &mut RecordDecoder::default())? {
                entry.item.fit(&mut budget);
                entries.push(entry);
            }
        }
        summary.truncated |= headers.next().is_some();
    }
    entries.sort_by_key(|entry| entry.start_ns);
    for entry in entries {
        match entry.item {
            StoredItem::Incident(incident) => {
                summary.incidents.push(Arc::unwrap_or_clone(incident))
            }
            StoredItem::Deadlock(deadlock) => {
                summary.deadlocks.push(Arc::unwrap_or_clone(deadlock))
            }
            StoredItem::Diagnosis(diagnosis) => summary.diagnoses.push(StoredDiagnosis {
                time: time(entry.end_ns),
                diagnosis: Arc::unwrap_or_clone(diagnosis),
            }),
            _ => {}
        }
    }
    Ok(())
}

/// The processes, and each watch's index among them.
fn processes(selection: &SelectedWatches) -> (Vec<ProcessTotals<'_>>, HashMap<u64, usize>) {
    let mut processes = Vec::<ProcessTotals>::new();
    let (mut indexes, mut by_pid) = (HashMap::new(), HashMap::<u32, usize>::new());
    for (id, watch) in &selection.watches {
        match by_pid.get(&watch.jvm.pid) {
            Some(&index) if watch.continues(processes[index].latest) => {
                processes[index].latest = watch;
                processes[index].gaps += 1;
            }
            _ => {
                by_pid.insert(watch.jvm.pid, processes.len());
                processes.push(ProcessTotals {
                    latest: watch,
                    gaps: 0,
                    span_ns: None,
                    tally: None,
                    lost: 0,
                    omitted: 0,
                    trimmed: false,
                });
            }
        }
        indexes.insert(*id, by_pid[&watch.jvm.pid]);
    }
    (processes, indexes)
}

impl ProcessTotals<'_> {
    fn add(&mut self, entry: StoredEntry, filter: &HistoryFilter, budget: StackBudget) {
        match entry.item {
            StoredItem::Window(window) => {
                let mut window = Arc::unwrap_or_clone(window);
                let sites = &mut window.sites;
                sites.retain(|total| filter.covers_site(total.site.cause, &total.site.stack));
                window.cpu_sites.clear();
                window.stalls = None;
                self.tally
                    .get_or_insert_with(|| Tally::within(budget).into())
                    .add(&window);
                self.omitted += window.uncaptured;
                let start_ns = self.span_ns.map_or(entry.start_ns, |span| span.0);
                self.span_ns = Some((start_ns, entry.end_ns));
            }
            StoredItem::Lost(loss) => self.lost += loss.count,
            StoredItem::Sampled(sampled) => self.omitted += sampled.count,
            _ => {}
        }
    }

    fn into_totals(self) -> JvmTotals {
        let (watch, tally) = (self.latest, self.tally.unwrap_or_default());
        let (start_ns, end_ns) = self.span_ns.unwrap_or((watch.start_ns, watch.end_ns));
        JvmTotals {
            jvm: watch.jvm.clone(),
            start_time: time(start_ns),
            end_time: time(end_ns),
            has_ended: watch.has_ended,
            gaps: self.gaps,
            observed_ns: tally.duration_ns,
            sites: diagnose(&watch.jvm, &tally, None, None).sites,
            carrier_wait: tally.carrier_waits.summary(tally.duration_ns),
            time: tally.time,
            lost: self.lost,
            omitted_episodes: self.omitted,
            trimmed: self.trimmed,
        }
    }
}
