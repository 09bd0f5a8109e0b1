//! The watcher's two traits, for the real probes and a real JVM.

mod jvm;
mod probes;
mod snapshot;
mod syscall;

pub use self::jvm::LiveJvm;
pub use self::probes::{LiveProbes, NoProbes};
pub use self::snapshot::SnapshotProbes;
