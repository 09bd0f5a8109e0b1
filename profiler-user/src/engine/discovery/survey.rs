//! Reads JVMs without watching them: lists them, and counts their virtual threads.

use std::time::Duration;

use super::refusal::Refusal;
use super::stalls::{LeaseSemaphore, with_timeout};
use super::target::{Target, describe_refused, identify};
use crate::hotspot::Vm;
use crate::model::{Census, Jvm};
use crate::process::Process;

/// Even the smallest JVM has more threads.
const MINIMUM_THREADS: u32 = 4;
const MAPPINGS_TIMEOUT: Duration = Duration::from_millis(500);
/// Longer than a JVM is given to start, and than a census is given to count.
const READING_TIMEOUT: Duration = Duration::from_secs(10);
/// Limits memory: a census takes tens of megabytes.
static CENSUSES: LeaseSemaphore = LeaseSemaphore::new(1, Duration::from_secs(5));

/// The processes that are JVMs, or seem to be, where their mappings cannot be read.
pub fn candidates() -> Vec<u32> {
    let is_candidate = |process: Process| {
        let pid = process.pid;
        let has_runtime = move || Some(Process::open(pid).ok()?.runtime().ok()?.is_some());
        process.threads >= MINIMUM_THREADS
            && with_timeout(pid, MAPPINGS_TIMEOUT, has_runtime)
                .flatten()
                .unwrap_or_else(|| process.has_vm_thread())
    };
    let mut pids = Process::all();
    pids.retain(|&pid| Process::open(pid).is_ok_and(is_candidate));
    pids.sort_unstable();
    pids
}

/// Groups a JVM's virtual threads by where they wait.
pub fn census(pid: u32) -> Result<Census, Refusal> {
    CENSUSES.run(|| {
        open_and(pid, move |Target { vm, process }| {
            if let Some(degradation) = vm.degradation.as_ref().filter(|_| !vm.sees_heap()) {
                return Err(Refusal::UnknownLayout {
                    pid,
                    version: Some(vm.version.clone()),
                    missing: degradation.missing.what.clone(),
                });
            }
            let census = Census {
                pod: identify(&process).pod,
                ..vm.census(pid)
            };
            vm.is_alive()
                .then_some(census)
                .ok_or(Refusal::NoSuchProcess { pid })
        })
    })
}

/// This host's JVMs.
pub fn survey() -> Vec<Jvm> {
    let describe = |pid: u32| {
        open_and(pid, |target| Ok(target.describe()))
            .map_or_else(|refusal| describe_refused(pid, &refusal), Some)
    };
    candidates().into_iter().filter_map(describe).collect()
}

fn open_and<T: Send + 'static>(
    pid: u32,
    read: impl FnOnce(Target) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    with_timeout(pid, READING_TIMEOUT, move || read(Target::open(pid)?))
        .unwrap_or(Err(Refusal::Stalled { pid }))
}

/// Counts a JVM's virtual threads from the sizes of the JDK's own sets, without visiting any thread.
/// Keeps the JVM open between counts. It loads no probe, and does not hold up the JVM's own thread.
pub struct ThreadCounter(Vm);

impl ThreadCounter {
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self(Target::open(pid).ok()?.vm))
    }

    pub fn is_alive(&self) -> bool {
        self.0.is_alive()
    }

    pub fn count(&self) -> Option<u64> {
        self.0.count_virtual_threads()
    }
}
