//! Turns observations into findings. No I/O and no clock: time is an argument.

mod app_packages;
mod carrier_waits;
mod cause;
mod chain;
mod comparison;
mod deadlock;
mod diagnosis;
#[cfg(test)]
mod examples;
mod gate;
mod jvm_state;
mod jvm_table;
mod long_run;
mod operation;
mod recent_windows;
mod site_key;
mod site_kind;
mod stack_table;
mod stalls;
mod tally;
mod tracker;
mod window_builder;

pub use app_packages::AppPackages;
pub use carrier_waits::{CarrierWaitMeter, QueueMovement};
pub use chain::{Explanation, explain};
pub use comparison::compare;
pub use deadlock::{DeadlockCandidate, find_deadlock};
pub use diagnosis::{diagnose, is_crowd_at_lock_or_pool, is_jdk_housekeeping, stops_every_carrier};
pub use gate::{AllowList, BadRule, Gate};
pub use jvm_state::JvmState;
pub use jvm_table::{JvmObserver, JvmTable};
pub use long_run::LongRunSummary;
pub use recent_windows::RecentLimits;
pub use site_key::stable_name;
pub use stack_table::StackTable;
pub use stalls::{CrowdFollower, WaitPlace, suspicious_waits, untimed_cycle_members, wall_totals};
pub use tally::Tally;
pub use tracker::{EpisodeStatus, OPEN_AFTER_NS, Tracker};
pub use window_builder::{CarrierReading, Uncaptured, WindowBuilder, long_hold_ns};
