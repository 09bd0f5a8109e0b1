//! A token bucket for the CPU time of all that is read of one JVM beyond its records: inspections,
//! searches for deadlocks, and recovery.

use std::cell::Cell;

use crate::engine::clock::{MILLISECOND, SECOND};

/// The work may take one part in this many of a core.
const TIME_SHARE: u64 = 10;
/// Optional work counts this many times while the JVM has no client.
pub const UNATTENDED_FACTOR: u64 = 4;
/// How much CPU time may be used at once after a quiet period.
const BURST_NS: u64 = 200 * MILLISECOND;
/// How much further urgent work may go, so that other work cannot crowd it out.
const RESERVE_NS: u64 = 2 * SECOND;

#[derive(Clone, Copy)]
pub enum Priority {
    /// It adds detail.
    Optional,
    /// Without it a deadlock, a long hold or a carrier would be missed.
    Urgent,
}

#[derive(Default)]
pub struct CpuBudget {
    /// When the work done so far will be down to its share of the time.
    repaid_ns: Cell<u64>,
}

impl CpuBudget {
    /// From when work of this kind may be done.
    pub fn due_ns(&self, priority: Priority) -> u64 {
        let credit_ns = match priority {
            Priority::Optional => BURST_NS,
            Priority::Urgent => BURST_NS + RESERVE_NS,
        };
        self.repaid_ns.get().saturating_sub(credit_ns * TIME_SHARE)
    }

    pub fn charge(&self, cost_ns: u64, now_ns: u64) {
        self.repaid_ns
            .update(|repaid_ns| repaid_ns.max(now_ns) + cost_ns * TIME_SHARE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_work_shares_a_tenth_of_a_core_and_urgent_work_goes_first() {
        let (budget, mut spent_ns) = (CpuBudget::default(), [0, 0]);
        for now_ns in (100 * SECOND..1100 * SECOND).step_by(20 * MILLISECOND as usize) {
            for (priority, spent_ns) in [Priority::Optional, Priority::Urgent]
                .into_iter()
                .zip(&mut spent_ns)
            {
                if now_ns >= budget.due_ns(priority) {
                    budget.charge(5 * MILLISECOND, now_ns);
                    *spent_ns += 5 * MILLISECOND;
                }
            }
        }
        assert_eq!(spent_ns.map(|ns| ns / SECOND), [0, 102]);
    }
}
