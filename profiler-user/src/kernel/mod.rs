//! Loads the probes and talks to them. The only module that imports aya.
//!
//! Nothing is pinned, so every program, map and probe goes away with this process.

mod allocator;
mod btf;
mod btf_types;
mod error;
mod failure;
mod lockups;
mod mutex;
mod object;
mod plain;
mod probes;
mod records;
mod ring;
mod tracepoints;
mod trials;

pub use allocator::{limit_free_memory, release_free_memory};
pub use error::LoadError;
pub use failure::Failure;
pub use lockups::Lockup;
pub(crate) use mutex::lock;
pub use probes::{FunctionProbe, Probes, SchedulerProbes};
pub use records::{Assembler, Record};
pub use ring::Ring;
pub use trials::{Trials, try_ring_buffer};

/// How many CPUs the host has, whatever this process's own quota and affinity are.
pub fn host_cpus() -> usize {
    aya::util::online_cpus().map_or(usize::MAX, |cpus| cpus.len())
}

#[cfg(test)]
mod tests {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

    #[test]
    fn the_hosts_cpus_do_not_depend_on_those_that_pinwatch_may_use() {
        let allowed = std::thread::available_parallelism().unwrap().get();
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        assert!((allowed..100_000).contains(&super::host_cpus()));
    }
}
