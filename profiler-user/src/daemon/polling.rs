//! Takes the readings that metrics need and that no event carries.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::api::EngineControl;
use crate::engine::{Clock, SystemClock, ThreadCounter};
use crate::metrics::Metrics;

const COUNT_INTERVAL: Duration = Duration::from_secs(5);
/// Listing JVMs looks at every process.
const LISTING_INTERVAL: Duration = Duration::from_secs(60);
/// Each kind of reading takes at most one part in this many of the time.
const TIME_SHARE: u32 = 100;

/// Reading another process can stall, so each JVM is counted by a thread of its own. The other
/// threads end with the process.
pub(super) fn start(metrics: &Metrics, source: Arc<dyn EngineControl>) -> Result<()> {
    let counted = metrics.clone();
    spawn("thread counts", move || {
        let mut counters = HashMap::<u32, JoinHandle<()>>::new();
        repeat(COUNT_INTERVAL, || {
            counters.retain(|_, counter| !counter.is_finished());
            for pid in counted.pids() {
                let metrics = counted.clone();
                // If no thread starts, the next round tries again.
                if let Entry::Vacant(entry) = counters.entry(pid)
                    && let Ok(counter) = spawn("thread count", move || count(&metrics, pid))
                {
                    entry.insert(counter);
                }
            }
            true
        })
    })?;
    let listed = metrics.clone();
    spawn("listing", move || {
        repeat(LISTING_INTERVAL, || {
            listed.count_unwatched(&source.jvms());
            true
        })
    })?;
    Ok(())
}

fn count(metrics: &Metrics, pid: u32) {
    if let Some(counter) = ThreadCounter::open(pid) {
        repeat(COUNT_INTERVAL, || {
            if let Some(count) = counter.count() {
                metrics.set_virtual_threads(pid, count);
            }
            counter.is_alive()
        });
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|error| anyhow!("cannot start a thread ({error}); raise the limit on tasks"))
}

/// Until `read` returns false.
fn repeat(interval: Duration, mut read: impl FnMut() -> bool) {
    let cpu_time = || Duration::from_nanos(SystemClock.thread_cpu_ns());
    let mut began = cpu_time();
    while read() {
        thread::sleep(interval.max((cpu_time() - began) * TIME_SHARE));
        began = cpu_time();
    }
}
