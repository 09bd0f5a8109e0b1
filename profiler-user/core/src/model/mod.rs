//! What pinwatch reports. Plain data that depends on no other module, and that serializes as the
//! JSON which the commands print.
//!
//! Every string in here came from a watched process and may hold any character.

mod carrier_wait;
mod census;
mod comparison;
mod diagnosis;
mod durations;
mod endpoint;
mod episode;
mod event;
mod filter;
mod finding;
mod frame;
mod gate;
mod halt;
mod held_site;
mod history;
mod hold;
mod json;
mod jvm_name;
mod library;
mod monitors;
mod occupancy;
mod pod;
mod recorded;
mod remedy;
#[cfg(any(test, feature = "samples"))]
pub mod samples;
mod share;
mod site;
mod site_total;
mod stack;
mod stack_budget;
mod stack_json;
mod stalls;
mod thread_dump;
mod trace;
mod verdict;
mod wait_chain;
mod waits;

pub use carrier_wait::{CarrierWait, CarrierWaits, QueueIndexes, SchedulerReading};
pub use census::{Census, ThreadGroup};
pub use comparison::{Change, Comparison, Rate, Side, SiteChange};
pub use diagnosis::{CpuSite, Diagnosis};
pub use durations::Durations;
pub use endpoint::{Endpoint, EndpointKind};
pub use episode::{
    Carrier, Cause, Ending, Episode, Futex, FutexOutcome, NativeCall, NativeFrame, Syscall,
    VirtualThread,
};
pub use event::{Event, Jvm, Loss, LossStage};
pub use filter::Filter;
pub use finding::{CpuUse, Finding, Note, ParkedThreads, ReasonFacts};
pub use frame::{Frame, Monitor, PinningFrame, StackGap, Tier, without_address};
pub use gate::{
    Breach, CoverageGap, GateBudget, GateResult, GateSite, Outcome, Remark, Uncertainty,
};
pub use halt::{Halt, HaltKind};
pub use held_site::{Forecast, HeldSite, SiteCaller, UpgradeEffect};
pub use history::{
    EpisodeOrder, EpisodePage, HistoryFilter, HistorySummary, IncidentEnding, JvmTotals,
    PageRequest, StoredDiagnosis, StoredIncident,
};
pub use hold::{Blocking, Fingerprint, Hold, Operation, PinReasons, Wakeup};
pub use json::timestamp;
pub use library::{Library, LibraryFix};
pub use monitors::{MonitorPinning, feature_release};
pub use occupancy::{
    CarrierOccupancy, CarrierState, CarrierTime, CpuActivity, CpuTotal, Occupancy, Pool, Queue,
    Sampled, Throttling,
};
pub use pod::Pod;
pub use recorded::Recorded;
pub use remedy::{MonitorCode, Remedy};
pub use share::{first_share, ratio, share};
pub use site::Site;
pub use site_total::{CallTarget, SiteTotal};
pub use stack::Stack;
pub use stack_budget::{ABRIDGED_FRAMES, ContainsStacks, StackBudget};
pub use stalls::{Bottleneck, BottleneckKind, Holder, Stalls, ThreadGrowth, WallTotal};
pub use thread_dump::{
    BlockedChild, DumpLimits, DumpedThread, Executor, ThreadDump, is_bin_in_sample, is_in_sample,
};
pub use trace::Trace;
pub use verdict::{Reason, Verdict};
pub use wait_chain::{
    Deadlock, DeadlockKind, Dependency, JavaThread, Link, Resource, ResourceKind, ThreadInfo,
    ThreadState,
};
pub use waits::{Scheduler, Waiter, Waits};
