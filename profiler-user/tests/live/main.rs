//! Runs the pinwatch binary against real JVMs that report what they really did.
//!
//! `cargo xtask test` runs these as root, one at a time, with JDK homes in `PINWATCH_TEST_JDKS`.
//! The programs under watch are in `tests/java`.

mod harness;
#[path = "../synthetic/mod.rs"]
mod synthetic;

mod advice;
mod call_targets;
mod carrier_waits;
mod carriers;
mod causes;
mod check;
mod churn;
mod corpus;
mod custom_schedulers;
mod daemon;
mod deadlocks;
mod discovery;
mod discovery_deployments;
mod discovery_labels;
mod doctor;
mod emulated;
mod errors;
mod gate;
mod guest;
mod halts;
mod history;
mod impostors;
mod libc_waits;
mod lifecycle;
mod limits;
mod lockups;
mod marks;
mod monitoring;
mod names;
mod native_calls;
mod occupancy;
mod owners;
mod pool;
mod probes;
mod quiet;
mod reports;
mod saturation;
mod service;
mod shutdown;
mod slow;
mod soak;
mod soak_healthy;
mod stacks;
mod stalls;
mod storm;
mod syscalls;
mod text;
mod threads;
mod tomcat;
mod top;
mod unknown_layouts;
mod verdicts;
