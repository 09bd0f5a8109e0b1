//! Sends long episodes, deadlocks and incidents to an OpenTelemetry collector, as log records.
//! `docs/opentelemetry.md` is the reference.

mod exporter;
mod record;
mod selection;
mod sender;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use exporter::OtlpError;
pub use sender::OtlpSender;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtlpOptions {
    pub endpoint: String,
    pub min_duration: Duration,
}

impl OtlpOptions {
    pub const DEFAULT_MIN_DURATION: Duration = Duration::from_millis(100);
}
