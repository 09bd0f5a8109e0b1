use std::sync::Arc;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::json::{self, named};
use super::{Deadlock, Episode, MonitorPinning, Occupancy, Pod, Sampled};

/// One item of the stream that the engine publishes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// From here on, nothing in this JVM is missed without a [`Loss`].
    #[serde(serialize_with = "attached")]
    Attached(Arc<Jvm>),
    /// The JVM has ended. Its episodes were closed before this.
    Detached {
        pid: u32,
    },
    Episode(Arc<Episode>),
    /// Sent once when a deadlock is confirmed, and again with `ended` set if it dissolves.
    Deadlock(Arc<Deadlock>),
    Lost(Loss),
    /// Short holds that were too many to send one by one. They are counted, so this is no loss.
    Sampled(Sampled),
    /// Goes only to subscribers who ask for it, which `watch` does not.
    #[serde(skip)]
    Occupancy(Arc<Occupancy>),
}

impl Event {
    /// `None` for a loss that may concern any JVM.
    pub fn pid(&self) -> Option<u32> {
        match self {
            Self::Attached(jvm) => Some(jvm.pid),
            Self::Detached { pid } => Some(*pid),
            Self::Episode(episode) => Some(episode.pid),
            Self::Deadlock(deadlock) => Some(deadlock.pid),
            Self::Lost(loss) => loss.pid,
            Self::Sampled(sampled) => Some(sampled.pid),
            Self::Occupancy(window) => Some(window.pid),
        }
    }
}

/// `watch` prints fewer of a JVM's fields than `list` does.
fn attached<S: Serializer>(jvm: &Jvm, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Attached<'a> {
        pid: u32,
        java_version: &'a Option<String>,
        main: &'a Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limitation: &'a Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pod: &'a Option<Pod>,
    }
    Attached {
        pid: jvm.pid,
        java_version: &jvm.java_version,
        main: &jvm.main,
        limitation: &jvm.limitation,
        pod: &jvm.pod,
    }
    .serialize(serializer)
}

/// A process that maps a Java virtual machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Jvm {
    pub pid: u32,
    pub java_version: Option<String>,
    /// The main class or jar, and never more of the command line.
    pub main: Option<String>,
    /// The effective user's name in the JVM's own `/etc/passwd`, or else its number.
    pub user: Option<String>,
    /// The systemd service or scope.
    pub unit: Option<String>,
    /// All 64 digits.
    pub container_id: Option<String>,
    /// With `pid`, this identifies a process, since ids are reused. It is up to a second early, by the
    /// same amount at each reading.
    #[serde(serialize_with = "json::time")]
    pub start_time: Option<SystemTime>,
    /// Why it cannot be watched, as one sentence with the fix.
    pub refusal: Option<String>,
    /// What cannot be seen of it though it is watched, in the same form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limitation: Option<String>,
    /// The name of the machine on which pinwatch watched it.
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Pod>,
    /// It is refused because the daemon's filters leave it out.
    #[serde(skip)]
    pub is_filtered: bool,
    /// It runs with `-XX:LockingMode=1`, or on a release where that is the default.
    #[serde(skip)]
    pub legacy_locking: bool,
}

impl Jvm {
    pub fn monitor_pinning(&self) -> MonitorPinning {
        let version = self.java_version.as_deref().unwrap_or_default();
        MonitorPinning::of(version, self.legacy_locking)
    }

    /// Whether `next`, from a second `Attached` with no `Detached` between, relabels this JVM.
    ///
    /// The PID and the start time identify a process. Where the start time is unknown, a relabel
    /// is a description that has changed in something other than the main class and the version.
    pub fn is_same_process(&self, next: &Self) -> bool {
        let is_same_program = self.main == next.main && self.java_version == next.java_version;
        self.pid == next.pid
            && self.start_time == next.start_time
            && (self.start_time.is_some() || is_same_program && self != next)
    }
}

/// Events that were dropped since the last report from the same stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Loss {
    pub stage: LossStage,
    pub count: u64,
    /// `None` when the events may have come from any JVM.
    pub pid: Option<u32>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum LossStage {
        /// The ring buffer or a kernel map was full.
        Kernel => "kernel",
        /// Decoding fell behind the kernel.
        Decoder => "decoder",
        /// This client read too slowly.
        Client => "client",
        /// The history could not be written, or not fast enough.
        Store => "store",
        /// Nothing is known of a stretch of time. The count is of such gaps, and not of events.
        Gap => "gap",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}
