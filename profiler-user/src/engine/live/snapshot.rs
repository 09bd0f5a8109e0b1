//! Stands in for the probes while they are being loaded, which takes longer than proving a deadlock.
//!
//! The probes report only what changes. So for as long as no carrier runs, what was read of each at
//! the attach is all that they would know. Once one has run, that counts as a loss.

use std::cell::RefCell;
use std::collections::BTreeMap;

use bytemuck::Zeroable;
use pinwatch_ebpf::abi::{JvmEntry, ThreadEntry};

use crate::engine::watcher::JvmProbes;
use crate::process::Process;

pub struct SnapshotProbes<'a> {
    process: &'a Process,
    /// Each with [`Process::sleep_number`] as of when it was added.
    carriers: RefCell<BTreeMap<u32, (ThreadEntry, Option<u32>)>>,
}

impl<'a> SnapshotProbes<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self {
            process,
            carriers: RefCell::default(),
        }
    }
}

impl JvmProbes for SnapshotProbes<'_> {
    fn counters(&self) -> Option<JvmEntry> {
        let has_run = |(&tid, (thread, number)): (&u32, &(ThreadEntry, Option<u32>))| {
            !thread.clock.is_asleep()
                || number.is_none()
                || *number != self.process.sleep_number(tid)
        };
        Some(JvmEntry {
            lost: self.carriers.borrow().iter().any(has_run).into(),
            ..JvmEntry::zeroed()
        })
    }

    fn thread(&self, tid: u32) -> Option<ThreadEntry> {
        Some(self.carriers.borrow().get(&tid)?.0)
    }

    fn threads(&self) -> Vec<(u32, ThreadEntry)> {
        let carriers = self.carriers.borrow();
        Vec::from_iter(carriers.iter().map(|(tid, (thread, _))| (*tid, *thread)))
    }

    fn add_thread(&self, tid: u32, thread: &ThreadEntry) -> bool {
        if thread.is_carrier() {
            let mut carriers = self.carriers.borrow_mut();
            let read = || (*thread, self.process.sleep_number(tid));
            carriers.entry(tid).or_insert_with(read);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::{Duration, Instant};

    use pinwatch_ebpf::abi::role;
    use pinwatch_ebpf::carrier_clock::state;

    use super::*;

    #[test]
    fn a_carrier_that_has_run_is_a_loss_even_if_it_sleeps_again() {
        let process = Process::open(std::process::id()).unwrap();
        let ((wake, wakeups), (report, reports)) = (mpsc::channel::<()>(), mpsc::channel());
        thread::spawn(move || {
            let tid = rustix::thread::gettid().as_raw_pid().cast_unsigned();
            while report.send(tid).is_ok() && wakeups.recv().is_ok() {}
        });
        let await_sleep = || {
            let (tid, began) = (reports.recv().unwrap(), Instant::now());
            let mut earlier = None;
            while earlier.is_none() || earlier != process.sleep_number(tid) {
                assert!(began.elapsed() < Duration::from_secs(30));
                earlier = process.sleep_number(tid);
                thread::sleep(Duration::from_millis(20));
            }
            tid
        };
        let mut carrier = ThreadEntry {
            role: role::CARRIER,
            ..ThreadEntry::zeroed()
        };
        carrier.clock.state = state::HELD.into();
        let probes = SnapshotProbes::new(&process);
        probes.add_thread(await_sleep(), &carrier);
        assert_eq!(probes.counters().unwrap().lost, 0);
        wake.send(()).unwrap();
        await_sleep();
        assert_eq!(probes.counters().unwrap().lost, 1);
    }
}
