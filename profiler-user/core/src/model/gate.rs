use std::time::Duration;

use super::{Cause, HeldSite, Jvm};

/// The limits that `pinwatch run` sets for the JVMs of a command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GateBudget {
    pub max_episode: Option<Duration>,
    /// Of each JVM's carrier time, from 0 to 1.
    pub max_held: Option<f64>,
    /// These fail whatever their length.
    pub fail_on: Vec<Cause>,
    /// No limit was given. I/O or a sleep under a monitor or a native frame then fails whatever its
    /// length, and the loading and initialisation of classes pass.
    pub is_default: bool,
}

/// A JVM had `ForkJoinPool` workers, which may have been carriers, while it was not watched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoverageGap {
    pub pid: u32,
    /// At most this long.
    pub duration_ns: u64,
    /// Why it was never watched, if it was refused.
    pub refusal: Option<String>,
}

/// Whether the JVMs of a command kept to a [`GateBudget`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GateResult {
    pub jvms: usize,
    /// Over all JVMs, the costliest first.
    pub sites: Vec<GateSite>,
    /// The sites that the allow-list covers, the costliest first.
    pub allowed: Vec<HeldSite>,
    /// The sites that pass because they load or initialise classes, the costliest first.
    pub class_preparation: Vec<HeldSite>,
    /// The sites that would fail, but are no worse than in the baseline.
    pub known: Vec<HeldSite>,
    /// A [`Breach::HeldShare`] for each JVM that has one.
    pub share_breaches: Vec<Breach>,
    pub uncertainties: Vec<Uncertainty>,
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateSite {
    pub site: HeldSite,
    pub breach: Option<Breach>,
}

/// A limit that was exceeded.
#[derive(Clone, Debug, PartialEq)]
pub enum Breach {
    Episode {
        cause: Cause,
        frame: Option<String>,
        longest_ns: u64,
        limit_ns: u64,
    },
    /// I/O or a sleep under a monitor or a native frame.
    BlockingCall {
        cause: Cause,
        frame: Option<String>,
        count: u64,
    },
    /// Its cause is one of [`GateBudget::fail_on`].
    Cause {
        cause: Cause,
        frame: Option<String>,
        count: u64,
    },
    HeldShare {
        jvm: Box<Jvm>,
        held_ns: u64,
        total_ns: u64,
        limit: f64,
    },
}

/// Something that was not seen, and could hide a [`Breach`].
#[derive(Clone, Debug, PartialEq)]
pub enum Uncertainty {
    WindowsLost(Jvm),
    CarriersMissed(Jvm, u32),
    RecordsLost(Jvm, u64),
    /// Holds shorter than this many nanoseconds were only counted.
    HoldsUnmeasured(Jvm, u64),
    Unwatched(CoverageGap),
    /// No JVM was watched. If one was refused, this says why.
    NoJvm(Option<String>),
    /// Watching, or saving the recording, failed with this message.
    Error(String),
}

/// Something to know that does not change the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    /// The rule on this line of the allow-list matched no site.
    UnusedRule(usize),
    /// `has_gradle` says that a Gradle client ran, whose daemon may have run the tests.
    NoVirtualThreads { has_gradle: bool },
    /// Some holds were only counted, so a rare blocking call may have been missed.
    HoldsSampled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    /// No breach was seen, but one may have been missed.
    Undecided,
}

impl GateResult {
    pub fn breaches(&self) -> impl Iterator<Item = &Breach> {
        let sites = self.sites.iter().filter_map(|site| site.breach.as_ref());
        self.share_breaches.iter().chain(sites)
    }

    pub fn outcome(&self) -> Outcome {
        if self.breaches().next().is_some() {
            Outcome::Failed
        } else if self.uncertainties.is_empty() {
            Outcome::Passed
        } else {
            Outcome::Undecided
        }
    }
}
