//! What a diagnosis says, as data. `analysis` chooses these values, and `wording` writes them out.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{
    Bottleneck, BottleneckKind, Cause, Census, CpuActivity, Deadlock, Frame, Halt, HeldSite, Pool,
    ThreadGroup, ThreadGrowth, ThreadInfo, Throttling, Verdict, VirtualThread,
};

/// A [`Reason`](super::Reason) or a [`Note`], as it is sent and stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// A string, so that a code from a newer pinwatch passes through.
    pub code: String,
    pub text: String,
}

/// Defines [`Note`] with the code of each variant.
macro_rules! notes {
    ($($(#[$doc:meta])* $code:literal => $variant:ident $(($($tuple:tt)+))? $({$($fields:tt)+})?,)+) => {
        /// A statement beside the verdict. `docs/verdicts.md` gives the rule for each code.
        #[derive(Clone, Debug)]
        pub enum Note<'a> {
            $($(#[$doc])* $variant $(($($tuple)+))? $({$($fields)+})?,)+
        }

        impl Note<'_> {
            pub const CODES: &'static [&'static str] = &[$($code),+];

            /// Scripts rely on it, so it never changes.
            pub fn code(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $code,)+
                }
            }
        }
    };
}

notes! {
    "recording_cut_short" => RecordingCutShort,
    "recording_continues" => RecordingContinues,
    "deadlock_ended" => DeadlockEnded(&'a Deadlock),
    /// A part of a long observation had a graver verdict than the whole.
    "incident" => Incident { verdict: Verdict, start: SystemTime, end: SystemTime },
    "limitation" => Limitation(&'a str),
    "deadlock" => Deadlock(&'a Deadlock),
    "partial_deadlock" => PartialDeadlock(&'a Deadlock),
    "deadlock_advice" => DeadlockAdvice(&'a Deadlock),
    "halted" => Halted { halt: &'a Halt, observed_ns: u64, pid: u32 },
    "pool_at_maximum" => PoolAtMaximum(Pool),
    "pool_near_maximum" => PoolNearMaximum(Pool),
    /// The time in this state and all carrier time, or `None` if the summary has given the share.
    "safepoint_time" => SafepointTime(Option<(u64, u64)>),
    /// `share` is as for `SafepointTime`. `throttling` is `None` if it is too rare to be the cause.
    "cpu_wait_time" => CpuWaitTime { share: Option<(u64, u64)>, throttling: Option<Throttling> },
    "cpu_between_pauses" => CpuBetweenPauses(CpuUse<'a>),
    /// `cpu_ns` of the `sampled_ns` went into the initial values of `ThreadLocal`s, most of all in `supplier`.
    "thread_local" => ThreadLocal { supplier: &'a str, cpu_ns: u64, sampled_ns: u64 },
    "no_preemption" => NoPreemption,
    /// One that the summary does not describe.
    "bottleneck" => Bottleneck { bottleneck: &'a Bottleneck, is_past: bool },
    "bottleneck_holder" => BottleneckHolder(&'a Bottleneck),
    "bottleneck_advice" => BottleneckAdvice(BottleneckKind),
    "bottleneck_is_symptom" => BottleneckIsSymptom,
    "thread_growth" => ThreadGrowth(&'a ThreadGrowth),
    "lock_holder" => LockHolder { owner: &'a ThreadInfo, cause: Cause, frame: Option<&'a str> },
    "queued_threads" => QueuedThreads { examples: Vec<&'a VirtualThread>, count: u64 },
    "pool_grew" => PoolGrew { carriers: u32, cause: Cause, frame: Option<&'a str> },
    "spare_carriers" => SpareCarriers { pool: Pool, cause: Cause, frame: Option<&'a str> },
    "serial_lock" => SerialLock(&'a HeldSite),
    "worse_after_upgrade" => WorseAfterUpgrade(&'a HeldSite),
    "jdk24_share" => Jdk24Share { percent: u8, is_lower_bound: bool },
    "parked_threads" => ParkedThreads(ParkedThreads<'a>),
    "records_lost" => RecordsLost(u64),
    "uncaptured_holds" => UncapturedHolds(u64),
    "threads_sampled" => ThreadsSampled,
    "untracked_threads" => UntrackedThreads,
    "custom_scheduler" => CustomScheduler,
    "missed_carriers" => MissedCarriers(u32),
    "no_cpu_samples" => NoCpuSamples,
    "jvm_ended" => JvmEnded,
    "census_late" => CensusLate,
    "observation_incomplete" => ObservationIncomplete { seen: Duration, wanted: Duration },
}

/// What the sentence of a [`Reason`](super::Reason) needs besides the diagnosis.
#[derive(Clone, Copy, Debug)]
pub struct ReasonFacts<'a> {
    pub cpu_use: Option<CpuUse<'a>>,
    /// The threads that are in a cycle of waits or behind one, or 0 if they were not counted.
    pub behind_cycles: u64,
    /// The bottlenecks were gone by the last window.
    pub are_bottlenecks_past: bool,
    /// Threads queue for something other than a carrier, or did.
    pub has_crowd: bool,
}

/// The place that best explains the carriers' CPU time.
#[derive(Clone, Copy, Debug)]
pub struct CpuUse<'a> {
    pub frame: &'a str,
    /// `None` if the time is spread out, and this place is only the largest of many.
    pub activity: Option<CpuActivity>,
}

/// Virtual threads that wait at one place without a carrier.
#[derive(Clone, Debug)]
pub struct ParkedThreads<'a> {
    pub count: u64,
    pub frame: &'a Frame,
    /// A caller of `frame` in the same library, which readers are likelier to know.
    pub caller: Option<&'a Frame>,
    /// What they wait for, if it is a well-known pool's.
    pub pooled: Option<&'static str>,
    /// The largest of the census's groups at this place.
    pub group: &'a ThreadGroup,
    /// It says how exact `count` is.
    pub census: &'a Census,
}
