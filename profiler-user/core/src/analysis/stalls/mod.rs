//! Finds what threads pile up behind, by following them from one dump to the next.
//! `docs/stalls.md` states the rules.

mod crowds;
mod cycles;
mod follower;
mod holders;
mod report;
#[cfg(test)]
mod tests;
mod turnover;
mod wait_kind;
mod wall_time;

pub use crowds::{WaitPlace, suspicious_waits};
pub use cycles::untimed_cycle_members;
pub use follower::CrowdFollower;
pub(super) use wait_kind::known_pool;
pub use wall_time::wall_totals;
