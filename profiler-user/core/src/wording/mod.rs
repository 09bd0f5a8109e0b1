//! Turns the model's values into English. The rules in `analysis` decide what is said, and this module how.
//!
//! Names from a JVM appear as they are. Whatever prints the text applies [`escape`].

mod advice;
mod deadlock;
mod escape;
mod gate;
pub mod harm;
mod names;
mod notes;
mod numbers;
pub mod phrases;
mod problem;
mod stall_names;
pub mod stalls;
mod summary;

pub use advice::advice;
pub use deadlock::{deadlock, deadlock_advice};
pub use escape::escape;
pub use gate::{gate_outcome, uncertainties};
pub use harm::forecast;
pub use names::{full_place, library, place, resource, short_class, short_frame, thread};
pub use numbers::{counted, duration, number, percent, time_of_day};
pub use problem::Problem;
pub use stall_names::awaited_thing;
pub use summary::reason;

pub use crate::model::timestamp;
