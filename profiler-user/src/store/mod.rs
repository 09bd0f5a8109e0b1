//! Keeps what the daemon saw, within a size and an age. `docs/history.md` describes the format.
//!
//! Events go into the `intake`, which is pure and bounded. The `writer` commits what it holds on a
//! thread of its own. This is the only module that knows redb.

mod age_clock;
mod entry;
mod error;
mod file;
mod history;
mod history_reader;
mod incidents;
mod intake;
mod merge;
mod options;
mod query;
mod record;
mod replay;
mod retention;
mod snapshot;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod usage;
mod writer;

pub use error::StoreError;
pub use history::History;
pub use history_reader::HistoryReader;
pub use incidents::{IncidentDetector, RECENT as INCIDENT_WINDOWS};
pub use options::{DEFAULT_STATE_DIRECTORY, StoreOptions};
pub use replay::Replay;
