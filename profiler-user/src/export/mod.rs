//! Renders events and diagnoses for people and for other tools. No text that comes out can control a terminal.

pub mod brief;
mod digest;
pub mod folded;
pub mod html;
pub mod json;
pub mod junit;
pub mod perfetto;
pub mod pprof;
pub mod selection;
pub mod text;

pub use digest::{Digest, Digester};

/// Why a recording may lack wall time.
pub const WALL_TIME_SOURCE: &str = "`record` and `run --output` sample it while virtual threads exist, and the history does not keep it";
