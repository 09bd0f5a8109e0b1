//! A live profiler of Java virtual-thread pinning. `docs/architecture.md` is the map.

pub mod api;
pub mod cli;
pub mod convert;
pub mod daemon;
pub mod doctor;
pub mod engine;
pub mod export;
pub mod kernel;
pub mod metrics;
pub mod otlp;
pub mod recording;
pub mod store;
pub mod top;

pub use pinwatch_core::{analysis, model, wording};
pub use pinwatch_jvm::{arch, hotspot, process};
