//! Inspects the live JVM: its threads, what they wait for, and their scheduler.

pub mod activity;
pub mod batches;
pub mod census;
pub mod class_init;
pub mod dump;
pub mod endpoint;
pub mod finder;
pub mod halts;
pub mod list;
pub mod progress;
pub mod registry;
pub mod scheduler;
pub mod synchronizers;
pub mod trace;
pub mod unmounted;
pub mod waits;
