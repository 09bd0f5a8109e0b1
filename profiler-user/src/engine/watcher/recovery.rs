//! Reports lost records and missed carriers, and sets right what they hid.

use super::Watcher;
use super::carriers::{CarrierCount, CountDifference, add_threads};
use super::episodes::is_in_sleep;
use crate::analysis::EpisodeStatus;
use crate::engine::clock::MILLISECOND;
use crate::engine::cpu_budget::Priority;
use crate::model::{Event, Loss, LossStage};

/// How long after a loss the episodes are compared with the probes' map.
const RECOVERY_DELAY_NS: u64 = 200 * MILLISECOND;

impl Watcher<'_> {
    /// Closes the episodes whose last records were lost, and opens those whose first were.
    pub(super) fn recover(&mut self) {
        let env = self.env;
        let is_behind_probes = |status: &EpisodeStatus| match env.probes.thread(status.tid) {
            Some(thread) if status.asleep => !is_in_sleep(&thread, status.sequence),
            Some(thread) => thread.reported != status.sequence,
            None => true,
        };
        let mut behind = self.episodes.tracker.statuses();
        behind.retain(is_behind_probes);
        // An episode that no queued record moves on has lost one.
        self.catch_up();
        for before in behind {
            let now = self.episodes.tracker.status(before.tid);
            if now.is_some_and(|now| now.sequence == before.sequence && now.asleep == before.asleep)
            {
                self.episodes.finish(before.tid);
            }
        }
        self.repair_threads(0);
        // A hold that is read now would overtake any records that are queued.
        if env.inbox.len() != 0
            || env
                .within_budget(Priority::Urgent, || self.read_unreported_holds())
                .is_none()
        {
            self.recover_at_ns = Some(env.now_ns() + RECOVERY_DELAY_NS);
        }
    }

    /// Repairs a difference between the pool's size and the carriers that are followed, or reports it as a loss.
    pub(super) fn check_carriers(&mut self) {
        if self.halts.kind().is_some() || !self.env.has_probes {
            // A halted JVM cannot finish starting a carrier.
            self.carrier_count = CarrierCount::default();
        } else if let Some((pool_size, followed)) = self.occupancy.pool_size_and_followed() {
            match self
                .carrier_count
                .compare(pool_size, followed, self.env.now_ns())
            {
                CountDifference::None => {}
                CountDifference::NeedsRepair => self.repair_threads(0),
                CountDifference::Lasting(count) => self.repair_threads(count),
            }
        }
    }

    /// `at_least` carriers are known to have been missed.
    fn repair_threads(&mut self, at_least: u32) {
        let repair = || add_threads(self.env, &mut self.occupancy, self.halts.kind());
        let found = self
            .env
            .within_budget(Priority::Urgent, repair)
            .and_then(|(found, _)| found);
        let missed = found.unwrap_or(0).max(at_least);
        self.occupancy.missed_carriers = self.occupancy.missed_carriers.max(missed);
        self.report_loss(LossStage::Kernel, missed.into());
    }

    pub(super) fn report_losses(&mut self, kernel_total: u64) {
        let in_kernel = kernel_total.saturating_sub(self.kernel_losses);
        self.kernel_losses += in_kernel;
        self.report_loss(LossStage::Kernel, in_kernel);
        self.report_loss(LossStage::Decoder, self.env.inbox.take_lost());
    }

    fn report_loss(&mut self, stage: LossStage, count: u64) {
        if count != 0 {
            let pid = Some(self.env.pid);
            (self.env.publish)(Event::Lost(Loss { pid, stage, count }));
            self.occupancy.lost += count;
            self.recover_at_ns
                .get_or_insert(self.env.now_ns() + RECOVERY_DELAY_NS);
        }
    }
}
