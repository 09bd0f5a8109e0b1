//! Text for a person: a one-line summary over something that reads like a Java stack trace.

mod bottleneck;
mod comparison;
mod deadlock;
mod diagnosis;
mod episode;
pub mod excerpt;
mod gate;
mod history;
mod list;
mod page;
mod repeats;
mod stack;
#[cfg(test)]
mod tests;
mod threads;
mod watch;

pub use comparison::write_comparison;
pub use deadlock::deadlock;
pub use diagnosis::{progress, write_diagnosis};
pub use gate::write_gate_result;
pub(super) use gate::{site_details, site_title};
pub use history::write_history;
pub use list::write_list;
pub use page::TextLine;
pub use threads::write_census;
pub use watch::Renderer;
