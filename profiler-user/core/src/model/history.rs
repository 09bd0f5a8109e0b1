use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::json::{self, named, object};
use super::{
    CarrierTime, CarrierWait, Cause, Deadlock, Diagnosis, Episode, HeldSite, Jvm, Stack, Verdict,
};

/// Which part of the history is wanted. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HistoryFilter {
    /// Whatever overlaps the range from `since` to `until` is in it.
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    /// Empty means every JVM.
    pub pids: Vec<u32>,
    /// Only the JVMs that had this [name](Jvm::has_name). Empty means every JVM.
    pub jvm: String,
    /// Empty means every cause.
    pub causes: Vec<Cause>,
    pub min_duration: Duration,
    /// Part of some frame's `Class.method`. Empty means every stack.
    pub frame: String,
}

impl HistoryFilter {
    pub fn covers_jvm(&self, jvm: &Jvm) -> bool {
        (self.pids.is_empty() || self.pids.contains(&jvm.pid))
            && (self.jvm.is_empty() || jvm.has_name(&self.jvm))
    }

    pub fn covers_site(&self, cause: Cause, stack: &Stack) -> bool {
        let mut names = stack.frames.iter().map(|frame| frame.name());
        (self.causes.is_empty() || self.causes.contains(&cause))
            && (self.frame.is_empty() || names.any(|name| name.contains(&self.frame)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EpisodeOrder {
    /// By start.
    #[default]
    Newest,
    Longest,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PageRequest {
    pub order: EpisodeOrder,
    /// Zero means the default.
    pub size: u32,
    /// From the page before. Empty for the first.
    pub token: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EpisodePage {
    pub episodes: Vec<Episode>,
    /// Empty on the last page.
    pub next_token: String,
}

/// What happened in a range of time, apart from single episodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HistorySummary {
    /// The oldest first.
    pub incidents: Vec<StoredIncident>,
    /// The oldest first.
    pub diagnoses: Vec<StoredDiagnosis>,
    /// The oldest first.
    pub deadlocks: Vec<Deadlock>,
    /// The one whose carriers were held longest first.
    pub jvms: Vec<JvmTotals>,
    /// Records that were lost and may have been any JVM's.
    pub lost: u64,
    /// Set if records of the range, none later than this, were dropped to stay within the size.
    pub trimmed_until: Option<SystemTime>,
    /// One of the lists was cut at its limit.
    pub truncated: bool,
}

/// A period in which a JVM was deadlocked, starved, saturated or bottlenecked.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredIncident {
    pub jvm: Jvm,
    pub verdict: Verdict,
    /// What was wrong when it began.
    pub summary: String,
    pub start_time: SystemTime,
    /// Up to the last time that it was seen.
    pub duration_ns: u64,
    /// `None` while it lasts.
    pub ending: Option<IncidentEnding>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum IncidentEnding {
        Recovered => "recovered",
        /// An incident with another verdict follows.
        Changed => "changed",
        JvmEnded => "jvm_ended",
        /// The daemon stopped, or could no longer judge the JVM. The incident may have gone on.
        Lost => "lost",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

impl StoredIncident {
    /// While it lasts, the last time that it was seen.
    pub fn end_time(&self) -> SystemTime {
        self.start_time + Duration::from_nanos(self.duration_ns)
    }
}

impl Serialize for StoredIncident {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = |time| json::timestamp(time).to_string();
        object!(serializer;
            pid = self.jvm.pid,
            main = self.jvm.main,
            verdict = self.verdict,
            state = self.ending.map_or("open", |_| "closed"),
            ending = self.ending,
            start_time = text(self.start_time),
            end_time = self.ending.map(|_| text(self.end_time())),
            duration_ns = self.duration_ns,
            summary = self.summary,
            pod = self.jvm.pod,
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StoredDiagnosis {
    /// When the observation ended.
    #[serde(rename = "end_time", serialize_with = "json::time")]
    pub time: SystemTime,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}

/// The sums of one process's windows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JvmTotals {
    #[serde(flatten)]
    pub jvm: Jvm,
    /// The start of the first window, which may lie before the range.
    #[serde(rename = "observed_from", serialize_with = "json::time")]
    pub start_time: SystemTime,
    /// The end of the last window, which may lie after the range.
    #[serde(rename = "observed_until", serialize_with = "json::time")]
    pub end_time: SystemTime,
    pub observed_ns: u64,
    /// Its exit was seen.
    #[serde(rename = "ended")]
    pub has_ended: bool,
    /// How often the daemon was restarted while it ran, and so did not watch it.
    pub gaps: u32,
    pub lost: u64,
    /// Holds that are in the totals and were too many to store one by one.
    pub omitted_episodes: u64,
    /// Some of its totals in the range were dropped to keep the history within its size.
    pub trimmed: bool,
    pub time: CarrierTime,
    pub carrier_wait: Option<CarrierWait>,
    /// The costliest first.
    pub sites: Vec<HeldSite>,
}
