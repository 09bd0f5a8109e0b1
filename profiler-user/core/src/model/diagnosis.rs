use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::json::object;
use super::{
    Bottleneck, CarrierTime, CarrierWait, Census, CpuActivity, Deadlock, Finding, Halt, HeldSite,
    Jvm, Pool, Queue, Stack, Verdict, ratio,
};

/// Whether one JVM's carriers are a problem, and the evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub jvm: Jvm,
    pub verdict: Verdict,
    /// The verdict in a sentence.
    pub summary: String,
    /// Further sentences, the most urgent first. Add to them with [`Self::push_note`], which keeps
    /// `findings` in step.
    pub notes: Vec<String>,
    /// The reason for the verdict, and then the rest of `summary` and `notes`. Empty in a diagnosis
    /// that 0.1.0 stored.
    pub findings: Vec<Finding>,
    /// How long the JVM was observed.
    pub duration_ns: u64,
    /// As last seen.
    pub pool: Option<Pool>,
    /// Of the carriers that could work. See [`Occupancy::time`](super::Occupancy::time).
    pub time: CarrierTime,
    pub queue: Queue,
    /// `None` if it is not known, or no virtual thread needed a carrier.
    pub carrier_wait: Option<CarrierWait>,
    /// The share of the held time that JDK 24 would remove. `None` if nothing was held.
    pub jdk24_fraction: Option<f64>,
    pub lost: u64,
    pub uncaptured: u64,
    pub halt: Option<Halt>,
    pub deadlock: Option<Arc<Deadlock>>,
    /// The costliest first.
    pub sites: Vec<HeldSite>,
    /// The costliest first.
    pub cpu_sites: Vec<CpuSite>,
    /// The worst first.
    pub bottlenecks: Vec<Bottleneck>,
    pub census: Option<Census>,
}

impl Diagnosis {
    /// Adds a [`Note`](super::Note) after all others.
    pub fn push_note(&mut self, note: impl Into<Finding>) {
        self.insert_note(self.notes.len(), self.findings.len(), note.into());
    }

    /// Adds a [`Note`](super::Note) before all others.
    pub fn prepend_note(&mut self, note: impl Into<Finding>) {
        self.insert_note(0, 1, note.into());
    }

    fn insert_note(&mut self, in_notes: usize, in_findings: usize, finding: Finding) {
        self.notes.insert(in_notes, finding.text.clone());
        // In a diagnosis that was stored without findings, the note would pass for the verdict's reason.
        if !self.findings.is_empty() {
            self.findings.insert(in_findings, finding);
        }
    }

    /// Held time over all carrier time.
    pub fn held_fraction(&self) -> f64 {
        ratio(self.time.held_total_ns(), self.time.total_ns())
    }

    /// The duration of the longest episode at any site.
    pub fn longest_ns(&self) -> Option<u64> {
        self.sites.iter().filter_map(|site| site.max_ns).max()
    }

    /// Whether there is anything to show: carriers, seen or not, or threads that are stuck without them.
    pub fn has_carriers(&self) -> bool {
        self.time.total_ns() != 0
            || self.pool.is_some()
            || self.deadlock.is_some()
            || !self.bottlenecks.is_empty()
    }

    /// The mean number of virtual threads that were runnable and had no carrier.
    pub fn queued(&self) -> Option<u64> {
        self.queue.mean().map(|mean| mean.round() as u64)
    }
}

impl Serialize for Diagnosis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self {
            jvm,
            verdict,
            summary,
            notes,
            findings,
            duration_ns,
            pool,
            time,
            queue: _,
            carrier_wait,
            jdk24_fraction,
            lost,
            uncaptured,
            halt,
            deadlock,
            sites,
            cpu_sites,
            bottlenecks,
            census,
        } = self;
        object!(serializer;
            pid = jvm.pid, java_version = jvm.java_version, main = jvm.main,
            verdict, summary, notes, findings, duration_ns,
            parallelism = pool.map(|pool| pool.parallelism),
            held_fraction = self.held_fraction(),
            queued = self.queued(),
            lost, uncaptured, jdk24_fraction, pool, time, halt, deadlock, sites, cpu_sites,
            bottlenecks, threads = census, carrier_wait, host = jvm.host, container_id = jvm.container_id,
            pod = jvm.pod,
        )
    }
}

/// A place where virtual threads used a CPU while others queued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CpuSite {
    pub activity: CpuActivity,
    /// Chosen like [`HeldSite::frame`].
    pub frame: Option<String>,
    pub cpu_ns: u64,
    pub samples: u64,
    /// An example: of its complete stacks, the one that cost most in a single window.
    pub stack: Stack,
}
