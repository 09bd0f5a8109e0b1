//! The state behind the metrics. No I/O and no clock: time is an argument.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sites::SiteSeries;
use crate::analysis::{JvmState, JvmTable, RecentLimits};
use crate::model::{ContainsStacks, Event, Queue, Stack, Stalls, Verdict};

/// JVMs past this many have no series.
pub(super) const JVM_LIMIT: usize = 256;
/// What the verdict and the queue's depth cover.
const RECENT: RecentLimits = RecentLimits {
    span: Duration::from_secs(10),
    max_windows: 512,
    stack_bytes: None,
};
/// The stage of the records that did not reach the OpenTelemetry collector.
pub(super) const OTLP_STAGE: &str = "otlp";
const COUNT_LIFETIME: Duration = Duration::from_secs(60);

/// Cheap to clone, so that a scrape works on a copy.
#[derive(Clone, Debug, Default)]
pub(super) struct MetricsState {
    pub jvms: JvmTable<Arc<JvmMetrics>>,
    /// JVMs that cannot be watched, and those that the filters leave out.
    pub refused: Option<usize>,
    pub filtered: Option<usize>,
    pub labelled_sites: usize,
    /// By the name of the stage. These counts are the daemon's, so they outlive the JVM.
    pub lost: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Debug)]
pub(super) struct JvmMetrics {
    /// Its totals are the counters.
    pub state: JvmState,
    pub sites: SiteSeries,
    /// A count, and when it was taken.
    pub virtual_threads: Option<(u64, Instant)>,
    attached: Instant,
    last_window: Instant,
}

/// A JVM's gauges at one moment. A value is `None` if it is not known.
pub(super) struct Gauges {
    pub verdict: Verdict,
    pub queue: Queue,
    pub oldest_open_ns: Option<u64>,
    /// Of the thread that has waited longest for a carrier, and still does.
    pub oldest_queued_ns: Option<u64>,
    pub virtual_threads: Option<u64>,
    /// What stood at the end of the last window.
    pub stalls: Option<Arc<Stalls>>,
}

impl MetricsState {
    pub fn observe(&mut self, mut event: Event, now: Instant) {
        if let Event::Occupancy(window) = &mut event {
            Arc::make_mut(window).wall = Vec::new();
            if let Some(metrics) = self
                .jvms
                .live_mut(window.pid)
                .filter(|_| self.labelled_sites != 0)
            {
                Arc::make_mut(metrics)
                    .sites
                    .add(window, self.labelled_sites);
            }
        }
        // No other metric needs a stack. Without them, a window has one site for each cause and lock class.
        event.update(&mut |_| Stack::default());
        if let Event::Lost(loss) = &event {
            *self.lost.entry(loss.stage.name()).or_default() += loss.count;
        }
        self.jvms.route(
            &event,
            |jvm| JvmMetrics::new(jvm.pid, now).into(),
            |metrics, event| Arc::make_mut(metrics).observe(event, now),
        );
        self.jvms.take_ended();
    }

    /// The JVMs that have series. The oldest come first, so that many new ones cannot displace a service.
    pub fn listed(&self) -> Vec<&JvmMetrics> {
        let mut listed: Vec<&JvmMetrics> = self.jvms.values().map(Arc::as_ref).collect();
        listed.sort_by_key(|metrics| metrics.attached);
        listed.truncate(JVM_LIMIT);
        listed
    }
}

impl JvmMetrics {
    fn new(pid: u32, now: Instant) -> Self {
        Self {
            state: JvmState::new(pid).with_totals().with_recent(RECENT),
            sites: SiteSeries::default(),
            virtual_threads: None,
            attached: now,
            last_window: now,
        }
    }

    fn observe(&mut self, event: &Event, now: Instant) {
        self.state.observe(event);
        if matches!(event, Event::Occupancy(_)) {
            self.last_window = now;
        }
    }

    pub fn gauges(&self, now: Instant) -> Gauges {
        let silence = now - self.last_window;
        let diagnosis = self.state.recent_diagnosis(silence);
        let last = self.state.recent.after(silence).last();
        let oldest_open_ns = last.map(|window| {
            let ages = window.sites.iter().flat_map(|site| &site.open_ns);
            ages.copied().max().unwrap_or(0)
        });
        let count = self
            .virtual_threads
            .filter(|(_, taken)| now - *taken < COUNT_LIFETIME);
        Gauges {
            verdict: diagnosis.verdict,
            queue: diagnosis.queue,
            oldest_open_ns,
            oldest_queued_ns: last
                .filter(|_| diagnosis.queue.observed_ns != 0)
                .map(|window| window.carrier_waits.open.longest_ns()),
            stalls: last.map(|window| window.stalls.clone().unwrap_or_default()),
            virtual_threads: count.map(|(count, _)| count),
        }
    }
}
