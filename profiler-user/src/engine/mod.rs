//! The engine: finds JVMs, attaches to them, and turns the probes' records into events.
//!
//! One thread reads the ring buffer (`dispatcher`), and each JVM has a thread of its own
//! (`jvm_thread`), so that a JVM whose memory is slow to read holds up no other.

mod clock;
mod cpu_budget;
mod discovery;
mod dispatcher;
mod focus;
mod inbox;
mod jvm_thread;
mod live;
mod slots;
mod stall_monitor;
mod watcher;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

pub use self::clock::{Clock, SystemClock};
use self::discovery::{ChildJvms, Exclusions, candidates, locate};
pub use self::discovery::{Filters, Patterns, Refusal, ThreadCounter, census, survey};
use self::dispatcher::{Dispatcher, SCAN_INTERVAL, Selection};
pub use self::focus::ClientFocus;
use self::focus::{Demand, FocusTable};
use self::jvm_thread::{JvmServices, ProbeSource};
use self::slots::{Slot, SlotTable};
pub use crate::kernel::{LoadError, limit_free_memory, try_ring_buffer};
use crate::kernel::{Probes, SchedulerProbes};
use crate::model::{Census, CoverageGap, Event, Jvm};

const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// What the engine is asked to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    Pids(Vec<u32>),
    /// The JVMs that children of this process start from now on, however indirectly.
    Descendants,
}

impl Scope {
    /// No PIDs means every JVM.
    pub fn of_pids(pids: Vec<u32>) -> Self {
        if pids.is_empty() {
            Self::All
        } else {
            Self::Pids(pids)
        }
    }
}

/// Whether the engine loads the probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probing {
    Required,
    /// Where none can be loaded, the engine finds only deadlocks and bottlenecks.
    IfPossible,
    /// None are loaded. The events are the same until a carrier runs, which is reported as a loss.
    Snapshot,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub scope: Scope,
    pub jni_probes: bool,
    pub probing: Probing,
    /// For [`Scope::All`]. A JVM that is named by its PID is always watched.
    pub filters: Filters,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Kernel(#[from] LoadError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot start a thread ({0}); raise the limit on tasks")]
    Thread(#[from] std::io::Error),
}

/// Every method may block.
pub struct Engine {
    dispatcher: Arc<Dispatcher>,
    /// For [`Scope::Descendants`], whose attaches have no time to wait for these.
    _scheduler_probes: Option<SchedulerProbes>,
    /// Set by [`Self::stop`], to the JVMs that were watched until then.
    watched_at_stop: OnceLock<Vec<u32>>,
}

impl Engine {
    /// With [`Scope::Pids`], fails if any of them cannot be watched. Returns once the JVMs that
    /// exist are attached.
    pub fn start(
        options: Options,
        publish: Arc<dyn Fn(Event) + Send + Sync>,
    ) -> Result<Self, StartError> {
        // A mistyped PID is reported before a lack of privilege is.
        let started = |&pid: &u32| Ok((pid, locate(pid)?.0.start_ticks));
        let selection = match &options.scope {
            Scope::All => Selection::All,
            Scope::Descendants => Selection::Descendants(ChildJvms::default()),
            Scope::Pids(pids) => {
                Selection::Pids(pids.iter().map(started).collect::<Result<_, Refusal>>()?)
            }
        };
        let (filters, retry_age) = match options.scope {
            Scope::Pids(_) => (Filters::default(), Duration::ZERO),
            Scope::All | Scope::Descendants => (options.filters, SCAN_INTERVAL),
        };
        let (probes, ring) = match (options.probing != Probing::Snapshot).then(Probes::load) {
            None => (ProbeSource::Snapshot, None),
            Some(Ok((probes, ring))) => (ProbeSource::Loaded(probes), Some(ring)),
            // Someone who may read no JVM is helped most by the advice on privileges.
            Some(Err(error))
                if options.probing == Probing::Required
                    || options.scope == Scope::All
                        && survey().iter().all(|jvm| jvm.refusal.is_some()) =>
            {
                return Err(error.into());
            }
            Some(Err(error)) => (ProbeSource::Failed(error), None),
        };
        let loaded = probes.loaded().cloned();
        let for_children = loaded
            .as_ref()
            .filter(|_| options.scope == Scope::Descendants);
        let scheduler_probes = for_children.map(|probes| probes.probe_scheduler());
        let engine = Self {
            _scheduler_probes: scheduler_probes.transpose()?,
            watched_at_stop: OnceLock::new(),
            dispatcher: Arc::new(Dispatcher {
                services: JvmServices {
                    probes,
                    publish,
                    ids: Arc::new(AtomicU64::new(1)),
                    jni_probes: options.jni_probes,
                    exclusions: Exclusions::new(filters),
                    focus: FocusTable::default(),
                    retry_age,
                },
                selection,
                slots: SlotTable::default(),
                ring,
                stopping: false.into(),
                rounds: 0.into(),
                needs_scan: false.into(),
            }),
        };
        let dispatcher = engine.dispatcher.clone();
        thread::Builder::new()
            .name("ring".into())
            .spawn(move || dispatcher.run())?;
        if let Some(probes) = loaded.filter(|_| !matches!(options.scope, Scope::Pids(_))) {
            probes.report_launches()?;
        }
        match options.scope {
            Scope::All => drop(engine.jvms()),
            Scope::Descendants => {}
            Scope::Pids(pids) => pids.into_iter().try_for_each(|pid| engine.attach(pid))?,
        }
        Ok(engine)
    }

    /// The JVMs in scope, watched or refused.
    pub fn jvms(&self) -> Vec<Jvm> {
        let dispatcher = &self.dispatcher;
        let pids = match &dispatcher.selection {
            Selection::Pids(started) => started.keys().copied().collect(),
            _ => candidates(),
        };
        // All attaches are started before the first is waited for.
        let slots: Vec<_> = pids
            .into_iter()
            .map(|pid| (pid, dispatcher.current_slot(pid)))
            .collect();
        let describe = |(pid, slot): (u32, Result<Arc<Slot>, Refusal>)| {
            slot.and_then(|slot| dispatcher.slots.await_outcome(&slot))
                .map_or_else(|refusal| discovery::describe_refused(pid, &refusal), Some)
        };
        slots.into_iter().filter_map(describe).collect()
    }

    /// Succeeds if the JVM is watched, and attaches at once if it is in scope and new.
    pub fn attach(&self, pid: u32) -> Result<(), Refusal> {
        let slot = self.dispatcher.current_slot(pid)?;
        self.dispatcher.slots.await_outcome(&slot).map(drop)
    }

    /// Says that a client watches these JVMs, or all if none is named. If it wants their windows,
    /// this ends the current ones and makes the next ones short.
    pub fn focus(&self, pids: &[u32], wants_windows: bool) -> ClientFocus {
        let demand = if wants_windows {
            Demand::ShortWindows
        } else {
            Demand::Episodes
        };
        let focus = self.dispatcher.services.focus.add(pids, demand);
        for slot in self.dispatcher.slots.all() {
            if wants_windows && (pids.is_empty() || pids.contains(&slot.pid)) {
                slot.inbox.nudge();
            }
        }
        focus
    }

    /// This also works for a JVM that was watched until [`Self::stop`].
    pub fn census(&self, pid: u32) -> Result<Census, Refusal> {
        let watched_at_stop = self.watched_at_stop.get();
        if watched_at_stop.is_none_or(|pids| !pids.contains(&pid)) {
            self.attach(pid)?;
        }
        census(pid)
    }

    /// For [`Scope::Descendants`]: what was missed, and why any JVM was refused.
    pub fn coverage_gaps(&self) -> (Vec<CoverageGap>, Vec<String>) {
        let children = self.dispatcher.children();
        children
            .map(|children| children.coverage_gaps(SystemClock.now_ns()))
            .unwrap_or_default()
    }

    /// Rises at least twice a second for as long as the ring buffer is read. This never blocks.
    pub fn rounds(&self) -> u64 {
        self.dispatcher.rounds.load(Ordering::Relaxed)
    }

    /// The PIDs of the JVMs that are watched. This never blocks for long.
    pub fn watched(&self) -> Vec<u32> {
        let slots = self.dispatcher.slots.all().into_iter();
        slots
            .filter(|slot| slot.is_watched())
            .map(|slot| slot.pid)
            .collect()
    }

    /// Publishes everything that is pending, and detaches from every JVM.
    pub fn stop(&self) {
        let dispatcher = &self.dispatcher;
        self.watched_at_stop.get_or_init(|| self.watched());
        dispatcher.stopping.store(true, Ordering::SeqCst);
        dispatcher.flush();
        for slot in dispatcher.slots.all() {
            slot.inbox.close();
        }
        dispatcher.slots.await_all_freed(STOP_TIMEOUT);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !self.dispatcher.is_stopping() {
            self.stop();
        }
    }
}
