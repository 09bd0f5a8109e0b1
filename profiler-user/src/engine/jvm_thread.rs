//! One JVM's thread: opens the JVM, and feeds its watcher until the JVM ends or the engine stops.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::clock::{SECOND, SystemClock};
use super::discovery::{Exclusions, Refusal, Target};
use super::focus::FocusTable;
use super::live::{LiveJvm, LiveProbes, NoProbes, SnapshotProbes};
use super::slots::Slot;
use super::stall_monitor::StallMonitor;
use super::watcher::{Environment, JvmProbes, Watcher};
use crate::kernel::{LoadError, Probes, host_cpus};
use crate::model::{Event, Jvm};
use crate::process::{NativeCode, Process, pod_of};

/// For this long after the attach, a container's pod may still become known.
const POD_SEARCH_NS: u64 = 120 * SECOND;

pub enum ProbeSource {
    Loaded(Arc<Probes>),
    Failed(LoadError),
    /// See [`SnapshotProbes`].
    Snapshot,
}

impl ProbeSource {
    pub fn loaded(&self) -> Option<&Arc<Probes>> {
        match self {
            Self::Loaded(probes) => Some(probes),
            Self::Failed(_) | Self::Snapshot => None,
        }
    }
}

/// What the threads of all JVMs share.
pub struct JvmServices {
    pub probes: ProbeSource,
    /// Never blocks.
    pub publish: Arc<dyn Fn(Event) + Send + Sync>,
    pub ids: Arc<AtomicU64>,
    pub jni_probes: bool,
    pub exclusions: Exclusions,
    pub focus: FocusTable,
    /// A JVM that cannot be read is tried again for as long as its process is younger than this.
    pub retry_age: Duration,
}

pub struct JvmThread<'a> {
    pub services: &'a JvmServices,
    pub slot: &'a Arc<Slot>,
    /// Moves the ring buffer's records to the inboxes.
    pub flush: &'a dyn Fn(),
    /// Tells those who wait for the attach how it came out.
    pub set_outcome: &'a dyn Fn(Result<Jvm, Refusal>),
}

impl JvmThread<'_> {
    pub fn run(&self) -> Result<(), Refusal> {
        let Self { services, slot, .. } = *self;
        let pid = slot.pid;
        let target = self.open()?;
        let Target { process, vm } = &target;
        slot.start_ticks.get_or_init(|| process.start_ticks);
        let mut jvm = Jvm {
            limitation: self.limitation(&target),
            ..target.describe()
        };
        services.exclusions.check_opened(process, &jvm)?;
        let probes = services.probes.loaded();
        let scheduler_probes = probes.map(|probes| probes.probe_scheduler()).transpose();
        let _scheduler_probes =
            scheduler_probes.map_err(|error| Refusal::NoProbes(error.to_string()))?;

        let native = &NativeCode::new(process.clone());
        // CRIU refuses a process in which a uprobe has fired, even after the probe has gone.
        let allows_entry_probes = services.jni_probes && !vm.takes_checkpoints;
        let jvm_probes: &dyn JvmProbes = match &services.probes {
            ProbeSource::Loaded(probes) => &LiveProbes {
                probes,
                process,
                native: allows_entry_probes.then_some(native),
                flush: self.flush,
            },
            ProbeSource::Failed(_) => &NoProbes,
            ProbeSource::Snapshot => &SnapshotProbes::new(process),
        };
        let nudged = slot.clone();
        let monitor = StallMonitor::start(pid, process.start_ticks, move || nudged.inbox.nudge());
        let monitor = monitor.map_err(|_| Refusal::NoRoom { pid })?;
        let env = Environment {
            pid,
            probes: jvm_probes,
            jvm: &LiveJvm {
                process,
                vm,
                native,
                revalidated_ns: Cell::new(0),
                mapped_files: Default::default(),
            },
            clock: &SystemClock,
            inbox: &slot.inbox,
            focus: &services.focus,
            stalls: &monitor,
            has_probes: !matches!(services.probes, ProbeSource::Failed(_)),
            publish: &*services.publish,
            ids: services.ids.clone(),
            budget: Default::default(),
            host_cpus: host_cpus() as u64,
            can_read_queue: vm.sees_heap(),
            clock_offset_ns: vm.clock_offset_ns,
        };
        let start_probes = || probes.is_none_or(|probes| probes.watch(pid, vm.layout()));
        let mut watcher = Watcher::attach(&env, start_probes).ok_or(Refusal::NoRoom { pid })?;
        tracing::info!("watching JVM {pid}");
        self.announce(&jvm);

        let attached_ns = env.now_ns();
        let mut described_ns = attached_ns;
        while !slot.inbox.is_finished() {
            if env.now_ns() >= described_ns + SECOND {
                described_ns = env.now_ns();
                let earlier = jvm.clone();
                // A Java name is found to be missing only once its class is loaded.
                jvm.limitation = self.limitation(&target);
                if jvm.pod.is_none() && described_ns < attached_ns + POD_SEARCH_NS {
                    jvm.pod = jvm.container_id.as_deref().and_then(pod_of);
                }
                if jvm != earlier {
                    self.announce(&jvm);
                }
            }
            let timeout = Duration::from_nanos(watcher.due_ns().saturating_sub(env.now_ns()));
            let record = if watcher.takes_batches() {
                slot.inbox.pause(timeout);
                None
            } else {
                slot.inbox.pop(timeout)
            };
            if !watcher.step(record) {
                break;
            }
        }
        watcher.finish();
        Ok(())
    }

    fn limitation(&self, target: &Target) -> Option<String> {
        let ProbeSource::Failed(error) = &self.services.probes else {
            return target.limitation();
        };
        let others = target
            .limitation()
            .map_or(String::new(), |other| format!(". Also, {other}"));
        Some(format!(
            "pinwatch has no probes, so it finds deadlocks and bottlenecks but not pinning or busy carriers: {error}{others}"
        ))
    }

    fn announce(&self, jvm: &Jvm) {
        // The engine that a snapshot stands in for gives the warning.
        if let Some(limitation) = &jvm.limitation
            && !matches!(self.services.probes, ProbeSource::Snapshot)
        {
            tracing::warn!("JVM {}: {limitation}", jvm.pid);
        }
        (self.services.publish)(Event::Attached(jvm.clone().into()));
        (self.set_outcome)(Ok(jvm.clone()));
    }

    /// A JVM that is short of CPU can take long to start, and looks like an unknown one until it
    /// has. Callers get the refusal meanwhile.
    fn open(&self) -> Result<Target, Refusal> {
        let Slot { pid, ref inbox, .. } = **self.slot;
        self.services.exclusions.check_unopened(pid)?;
        loop {
            let refusal = match Target::open(pid) {
                Err(refusal @ (Refusal::Starting { .. } | Refusal::UnknownLayout { .. })) => {
                    refusal
                }
                outcome => return outcome,
            };
            let age = Process::open(pid).map_or(Duration::MAX, |process| process.age());
            if age >= self.services.retry_age {
                return Err(refusal);
            }
            (self.set_outcome)(Err(refusal.clone()));
            // No record comes before the attach, so this is a pause that closing the inbox can end.
            inbox.take_nudge();
            inbox.pop(age / 4);
            if inbox.is_finished() {
                return Err(refusal);
            }
        }
    }
}
