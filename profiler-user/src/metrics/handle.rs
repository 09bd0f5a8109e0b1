//! Shares the state between the threads that publish events and those that answer scrapes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::exposition::{self, DaemonCost};
use super::state::{MetricsState, OTLP_STAGE};
use crate::model::{Event, Jvm};
use crate::process::own_resident_bytes;

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Metrics(Arc<Mutex<MetricsState>>);

impl Metrics {
    /// `labelled_sites` is how many of each JVM's sites and bottlenecks get series of their own.
    pub fn new(labelled_sites: usize) -> Self {
        let state = MetricsState {
            labelled_sites,
            ..MetricsState::default()
        };
        Self(Arc::new(state.into()))
    }

    /// Takes every event that the engine publishes. It never waits for a scrape.
    pub fn observe(&self, event: &Event) {
        // The windows count these holds, and a storm sends too many to take the lock for each.
        if !matches!(event, Event::Episode(_) | Event::Sampled(_)) {
            self.lock().observe(event.clone(), Instant::now());
        }
    }

    /// The JVMs that have series.
    pub fn pids(&self) -> Vec<u32> {
        let state = self.lock();
        state.listed().iter().map(|it| it.state.jvm.pid).collect()
    }

    pub fn set_virtual_threads(&self, pid: u32, count: u64) {
        if let Some(metrics) = self.lock().jvms.live_mut(pid) {
            Arc::make_mut(metrics).virtual_threads = Some((count, Instant::now()));
        }
    }

    /// `jvms` are all in the daemon's scope.
    pub fn count_unwatched(&self, jvms: &[Jvm]) {
        let unwatched = jvms.iter().filter(|jvm| jvm.refusal.is_some());
        let filtered = unwatched.clone().filter(|jvm| jvm.is_filtered).count();
        let mut state = self.lock();
        state.refused = Some(unwatched.count() - filtered);
        state.filtered = Some(filtered);
    }

    pub fn count_otlp_loss(&self, count: u64) {
        *self.lock().lost.entry(OTLP_STAGE).or_default() += count;
    }

    /// The answer to a scrape. It may take some milliseconds.
    pub(super) fn render(&self) -> String {
        let state = self.lock().clone();
        exposition::render(state, own_cost(), Instant::now())
    }

    fn lock(&self) -> MutexGuard<'_, MetricsState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn own_cost() -> Option<DaemonCost> {
    let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    Some(DaemonCost {
        cpu: cpu.try_into().ok()?,
        resident_bytes: own_resident_bytes()?,
    })
}
