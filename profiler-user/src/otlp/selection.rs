//! Picks from the events what is worth a record. It does no I/O, and its only clock is the events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::record::Record;
use crate::analysis::{JvmState, JvmTable};
use crate::model::{Episode, Event, Jvm, Occupancy};
use crate::store::{INCIDENT_WINDOWS, IncidentDetector};

/// An episode is sent when it ends. One that lasts this long may never, and is sent before that too.
const OPEN_RECORD_AGE_NS: u64 = 5_000_000_000;

#[derive(Default)]
pub struct RecordSelector(JvmTable<JvmRecords>);

struct JvmRecords {
    jvm: Arc<Jvm>,
    state: JvmState,
    incidents: IncidentDetector,
    /// The start of the last incident that was sent as open.
    announced_incident: Option<SystemTime>,
    /// Open episodes that have not been sent, by id.
    open: BTreeMap<u64, Arc<Episode>>,
}

impl RecordSelector {
    pub fn observe(&mut self, event: &Event, now_ns: u64) -> Vec<(Arc<Jvm>, Record)> {
        let start = |jvm: &Jvm| JvmRecords {
            jvm: jvm.clone().into(),
            state: JvmState::new(jvm.pid).with_recent(INCIDENT_WINDOWS),
            incidents: IncidentDetector::default(),
            announced_incident: None,
            open: BTreeMap::new(),
        };
        let mut selected = Vec::new();
        self.0.route(event, start, |of_jvm, event| {
            let records = of_jvm.observe(event, now_ns).into_iter();
            selected.extend(records.map(|record| (of_jvm.jvm.clone(), record)));
        });
        self.0.take_ended();
        selected
    }
}

impl JvmRecords {
    fn observe(&mut self, event: &Event, now_ns: u64) -> Vec<Record> {
        self.state.observe(event);
        let mut records = Vec::new();
        match event {
            Event::Attached(jvm) => self.jvm = jvm.clone(),
            Event::Detached { .. } => self.incidents.end(now_ns),
            Event::Episode(episode) if episode.ending.is_none() => {
                self.open.insert(episode.id, episode.clone());
            }
            Event::Episode(episode) => {
                self.open.remove(&episode.id);
                records.push(Record::of_episode(episode));
            }
            Event::Deadlock(deadlock) => {
                records.push(Record::of_deadlock(deadlock, now_ns));
                self.incidents.review_deadlock(&self.state, now_ns);
            }
            Event::Occupancy(window) => {
                records.extend(self.lasting_episodes(window));
                self.incidents.review(&mut self.state, window);
            }
            Event::Lost(_) | Event::Sampled(_) => {}
        }
        for incident in std::mem::take(&mut self.incidents.changes) {
            let start = Some(incident.start_time).filter(|_| incident.ending.is_none());
            if std::mem::replace(&mut self.announced_incident, start) != start || start.is_none() {
                records.push(Record::of_incident(&incident, &self.state));
            }
        }
        records
    }

    fn lasting_episodes(&mut self, window: &Occupancy) -> Vec<Record> {
        let now_ns = window.start_monotonic_ns + window.duration_ns;
        let age_ns = |episode: &Episode| now_ns.saturating_sub(episode.start_monotonic_ns);
        let lasting = self
            .open
            .extract_if(.., |_, it| age_ns(it) >= OPEN_RECORD_AGE_NS);
        let record = |(_, episode): (u64, Arc<Episode>)| {
            Record::of_episode(&Episode {
                duration_ns: age_ns(&episode),
                ..Episode::clone(&episode)
            })
        };
        lasting.map(record).collect()
    }
}
