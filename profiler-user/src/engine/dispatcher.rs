//! Reads the ring buffer: passes each record to its JVM's thread, and starts a thread for each new JVM.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::clock::{Clock, SystemClock};
use super::discovery::{ChildJvms, Refusal, candidates, locate};
use super::jvm_thread::{JvmServices, JvmThread};
use super::slots::{Slot, SlotTable};
use crate::kernel::{Record, Ring, release_free_memory};
use crate::model::{Event, Jvm};
use crate::process::Process;

/// While records come fast, a pause lets several share one wake-up of the reader.
const BATCH_PAUSE: Duration = Duration::from_micros(500);
const RELEASE_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_WAIT: Duration = Duration::from_millis(500);
/// A probe reports each launch of a JVM. A scan of all processes finds one whose report was lost.
pub const SCAN_INTERVAL: Duration = Duration::from_secs(60);
/// Any process can pretend to launch a JVM. Past this many attaches at once, an early scan follows instead.
const LAUNCH_LIMIT: usize = 64;
const EARLY_SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// For child JVMs, whose attach races with their start on a machine that a build keeps busy.
const URGENT_NICENESS: i32 = -15;

/// A [`Scope`](super::Scope), with what is known of its processes.
pub enum Selection {
    All,
    /// The start time of each process, which tells it from a later one with its PID.
    Pids(BTreeMap<u32, u64>),
    Descendants(ChildJvms),
}

pub struct Dispatcher {
    pub services: JvmServices,
    pub selection: Selection,
    pub slots: SlotTable,
    /// `None` without probes.
    pub ring: Option<Ring>,
    pub stopping: AtomicBool,
    /// How often the ring buffer has been polled.
    pub rounds: AtomicU64,
    /// A launch was passed over.
    pub needs_scan: AtomicBool,
}

impl Dispatcher {
    /// Returns once `stopping` is set.
    pub fn run(self: Arc<Self>) {
        let Some(ring) = &self.ring else { return };
        if self.children().is_some() {
            // This affects only this thread and those that it starts. It may fail for lack of privilege.
            let _ = rustix::process::setpriority_process(None, URGENT_NICENESS);
        }
        let (mut scanned, mut released) = (Instant::now(), Instant::now());
        while !self.is_stopping() {
            self.rounds.fetch_add(1, Ordering::Relaxed);
            let began = Instant::now();
            let is_busy = ring.wait(IDLE_WAIT) && began.elapsed() < BATCH_PAUSE / 2;
            self.flush();
            let scans_early = scanned.elapsed() > EARLY_SCAN_INTERVAL
                && self.needs_scan.swap(false, Ordering::Relaxed);
            if matches!(self.selection, Selection::All)
                && (scans_early || scanned.elapsed() > SCAN_INTERVAL)
            {
                scanned = Instant::now();
                let dispatcher = self.clone();
                let scan = move || {
                    candidates()
                        .into_iter()
                        .for_each(|pid| drop(dispatcher.slot(pid)))
                };
                // Reading another process's maps can stall. If no thread starts, the next scan will do.
                let _ = thread::Builder::new().name("scan".into()).spawn(scan);
            }
            if released.elapsed() > RELEASE_INTERVAL {
                released = Instant::now();
                release_free_memory();
            }
            if is_busy {
                thread::sleep(BATCH_PAUSE);
            }
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    pub fn children(&self) -> Option<&ChildJvms> {
        match &self.selection {
            Selection::Descendants(children) => Some(children),
            _ => None,
        }
    }

    /// Moves every record that the probes have written to its JVM's inbox.
    pub fn flush(self: &Arc<Self>) {
        let Some(ring) = &self.ring else { return };
        ring.drain(|record| match record {
            Record::Launch(header) => self.launched(header.pid),
            Record::Worker(header) => {
                if let Some(children) = self.children() {
                    children.note_worker(header.pid, header.time_ns);
                }
            }
            _ => {
                let pid = record.header().pid;
                self.slots.update(pid, |slot| slot.inbox.push(record));
            }
        });
    }

    fn launched(self: &Arc<Self>, pid: u32) {
        if self.children().is_some_and(|children| !children.admit(pid)) {
            return;
        }
        self.services.exclusions.forget(pid);
        let had_slot = self.slots.update(pid, |slot| {
            slot.relaunched.store(true, Ordering::SeqCst);
            slot.inbox.nudge();
        });
        if had_slot {
            return;
        }
        let mut attaching = self.slots.all();
        attaching.retain(|slot| slot.is_attaching());
        if self.children().is_none() && attaching.len() >= LAUNCH_LIMIT {
            return self.needs_scan.store(true, Ordering::Relaxed);
        }
        // A refusal shows when the JVMs are listed.
        drop(self.slot(pid));
    }

    /// Like [`Self::slot`], but first waits for an ended process with this PID to leave its slot.
    pub fn current_slot(self: &Arc<Self>, pid: u32) -> Result<Arc<Slot>, Refusal> {
        let slot = self.slot(pid)?;
        let watched_ticks = slot.start_ticks.get().copied();
        if watched_ticks.is_none() || watched_ticks == start_ticks(pid) {
            return Ok(slot);
        }
        slot.inbox.nudge();
        self.slots.await_freed(&slot)?;
        self.slot(pid)
    }

    /// The process's slot. A new one gets a thread, which attaches and then watches.
    fn slot(self: &Arc<Self>, pid: u32) -> Result<Arc<Slot>, Refusal> {
        if let Selection::Pids(started) = &self.selection
            && start_ticks(pid).is_none_or(|ticks| started.get(&pid) != Some(&ticks))
        {
            return Err(locate(pid).err().unwrap_or(Refusal::OutOfScope { pid }));
        }
        let may_add =
            || !self.is_stopping() && self.children().is_none_or(|children| children.has(pid));
        self.slots.get_or_add(pid, may_add, |slot| {
            let dispatcher = self.clone();
            let watch = move || SlotGuard { dispatcher, slot }.watch();
            thread::Builder::new()
                .name(format!("jvm {pid}"))
                .spawn(watch)
                .map(drop)
        })
    }
}

fn start_ticks(pid: u32) -> Option<u64> {
    Some(Process::open(pid).ok()?.start_ticks)
}

/// However a JVM's thread ends, this makes the probes forget the JVM and frees the slot.
struct SlotGuard {
    dispatcher: Arc<Dispatcher>,
    slot: Arc<Slot>,
}

impl SlotGuard {
    fn watch(self) {
        let Self { dispatcher, slot } = &self;
        let set_outcome = |outcome: Result<Jvm, Refusal>| {
            if let Some(children) = dispatcher.children() {
                children.note_attach(slot.pid, outcome.as_ref().err(), SystemClock.now_ns());
            }
            dispatcher.slots.set_outcome(slot, outcome);
        };
        let thread = JvmThread {
            services: &dispatcher.services,
            slot,
            flush: &|| dispatcher.flush(),
            set_outcome: &set_outcome,
        };
        if let Err(refusal) = thread.run() {
            tracing::debug!("{refusal}");
            set_outcome(Err(refusal));
        }
    }
}

impl Drop for SlotGuard {
    fn drop(&mut self) {
        let Self { dispatcher, slot } = self;
        let pid = slot.pid;
        if let Some(probes) = dispatcher.services.probes.loaded() {
            probes.unwatch(pid);
        }
        if slot.is_watched() && !dispatcher.is_stopping() {
            tracing::info!("no longer watching JVM {pid}");
            (dispatcher.services.publish)(Event::Detached { pid });
        }
        dispatcher.slots.free(pid);
        if slot.relaunched.load(Ordering::SeqCst) {
            drop(dispatcher.slot(pid));
        }
    }
}
