//! Prometheus metrics, summed from the engine's events. `docs/metrics.md` is the reference.

mod exposition;
mod handle;
mod server;
mod sites;
mod state;
#[cfg(test)]
mod tests;

pub use handle::Metrics;
pub use server::{ListenError, Listener};
