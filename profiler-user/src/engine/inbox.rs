//! The bounded queue from the ring buffer's reader to one JVM's thread.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::kernel::{Record, lock};
use crate::process::MemorySnapshot;

/// Past this, sleeps lose their stacks.
const BYTES_FOR_STACKS: usize = 8 << 20;
/// Past this, records are lost.
const BYTES_LIMIT: usize = 12 << 20;

#[derive(Default)]
pub struct Inbox {
    queue: Mutex<InboxState>,
    changed: Condvar,
}

#[derive(Default)]
struct InboxState {
    records: VecDeque<Record>,
    bytes: usize,
    lost: u64,
    closed: bool,
    nudged: bool,
    /// Each notification is a system call, so a record makes one only if this is set.
    awaits_record: bool,
}

impl InboxState {
    fn pop(&mut self) -> Option<Record> {
        let record = self.records.pop_front()?;
        self.bytes -= record.size();
        Some(record)
    }
}

impl Inbox {
    /// Never waits for the JVM's thread.
    pub fn push(&self, mut record: Record) {
        let mut queue = lock(&self.queue);
        if let Record::Sleep(_, memory) = &mut record
            && queue.bytes > BYTES_FOR_STACKS
        {
            *memory = MemorySnapshot::default();
        }
        if queue.bytes > BYTES_LIMIT {
            queue.lost += 1;
        } else if !queue.closed {
            queue.bytes += record.size();
            queue.records.push_back(record);
            if mem::take(&mut queue.awaits_record) {
                drop(queue);
                self.changed.notify_one();
            }
        }
    }

    /// Takes no more records. Those that are queued can still be read.
    pub fn close(&self) {
        lock(&self.queue).closed = true;
        self.changed.notify_one();
    }

    /// Ends a wait for records, and asks the watcher to close its window at once.
    pub fn nudge(&self) {
        lock(&self.queue).nudged = true;
        self.changed.notify_one();
    }

    pub fn take_nudge(&self) -> bool {
        mem::take(&mut lock(&self.queue).nudged)
    }

    pub fn is_finished(&self) -> bool {
        let queue = lock(&self.queue);
        queue.closed && queue.records.is_empty()
    }

    pub fn len(&self) -> usize {
        lock(&self.queue).records.len()
    }

    /// The next record, if it was written by `time_ns`.
    pub fn pop_until(&self, time_ns: u64) -> Option<Record> {
        let mut queue = lock(&self.queue);
        let is_due = queue.records.front()?.header().time_ns <= time_ns;
        is_due.then(|| queue.pop())?
    }

    pub fn pop(&self, timeout: Duration) -> Option<Record> {
        self.wait(timeout, true).pop()
    }

    /// Lets records gather. Only a nudge, or closing the inbox, ends the pause early.
    pub fn pause(&self, time: Duration) {
        drop(self.wait(time, false));
    }

    fn wait(&self, timeout: Duration, awaits_record: bool) -> MutexGuard<'_, InboxState> {
        let goes_on = |queue: &mut InboxState| {
            queue.awaits_record = awaits_record;
            let has_record = awaits_record && !queue.records.is_empty();
            !has_record && !queue.closed && !queue.nudged
        };
        let waited = self
            .changed
            .wait_timeout_while(lock(&self.queue), timeout, goes_on);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.awaits_record = false;
        queue
    }

    /// The records that were lost since the last call.
    pub fn take_lost(&self) -> u64 {
        mem::take(&mut lock(&self.queue).lost)
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use pinwatch_ebpf::abi::{PieceKind, Sleep};

    use super::*;

    #[test]
    fn a_backlog_costs_stacks_first_and_then_records_which_are_counted() {
        const SENT: usize = 30_000;
        let inbox = Inbox::default();
        for _ in 0..SENT {
            let mut memory = MemorySnapshot::default();
            memory.add(PieceKind::Plain, 0, &[0; 4096]);
            inbox.push(Record::Sleep(Box::new(Sleep::zeroed()), memory));
        }
        let sizes: Vec<usize> = std::iter::from_fn(|| inbox.pop(Duration::ZERO))
            .map(|record| record.size() - size_of::<Sleep>())
            .collect();
        assert_eq!((sizes.first(), sizes.last()), (Some(&4096), Some(&0)));
        assert!(sizes.len() < SENT);
        assert_eq!(sizes.len() as u64 + inbox.take_lost(), SENT as u64);
    }
}
