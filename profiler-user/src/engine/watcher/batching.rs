//! Decides when records are fetched on a timer. Waking for each record costs more than decoding it,
//! and the holds of one batch also share one check of the cached methods.

use crate::engine::clock::MILLISECOND;

/// The time between two batches: with a client, and without.
const CLIENT_SPACING_NS: u64 = 20 * MILLISECOND;
const SPACING_NS: u64 = 40 * MILLISECOND;
/// Holds are frequent if there are this many in a period of the length below, which is 100 a second.
const FREQUENT_HOLDS: u32 = 25;
const PERIOD_NS: u64 = 250 * MILLISECOND;

#[derive(Default)]
pub struct Batching {
    /// `None` while each record is handled as it comes.
    pub spacing_ns: Option<u64>,
    pub latest_hold_ns: u64,
    period_start_ns: u64,
    holds: u32,
    are_holds_frequent: bool,
}

impl Batching {
    pub fn note_hold(&mut self, time_ns: u64) {
        self.latest_hold_ns = time_ns;
        self.holds = self.holds.saturating_add(1);
    }

    /// A hold that ends within its batch cannot be inspected. So with a client there are batches only
    /// in a storm, where holds are sampled anyway, and they are too short to hide a long hold.
    pub fn review(&mut self, has_client: bool, declined_ns: u64, long_hold_ns: u64, now_ns: u64) {
        let periods = now_ns.saturating_sub(self.period_start_ns) / PERIOD_NS;
        if let Some(holds) = u64::from(self.holds).checked_div(periods) {
            self.are_holds_frequent = holds >= FREQUENT_HOLDS.into();
            (self.period_start_ns, self.holds) = (now_ns, 0);
        }
        let is_storm = now_ns < declined_ns + 2 * SPACING_NS;
        self.spacing_ns = match has_client {
            true => is_storm.then_some(CLIENT_SPACING_NS.min(long_hold_ns / 2)),
            false => (is_storm || self.are_holds_frequent).then_some(SPACING_NS),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::clock::SECOND;

    /// The spacing in milliseconds after each second, for these numbers of holds in each.
    fn spacings<const N: usize>(has_client: bool, holds: [u64; N]) -> [Option<u64>; N] {
        let (mut batching, mut now_ns) = (Batching::default(), SECOND);
        holds.map(|count| {
            for _ in 0..count {
                now_ns += SECOND / count;
                batching.note_hold(now_ns);
                batching.review(has_client, 0, 10 * MILLISECOND, now_ns);
            }
            batching.spacing_ns.map(|ns| ns / MILLISECOND)
        })
    }

    #[test]
    fn frequent_holds_are_batched_unless_a_client_watches() {
        assert_eq!(spacings(false, [50, 150, 50]), [None, Some(40), None]);
        assert_eq!(spacings(true, [50, 500, 50]), [None; 3]);
    }

    #[test]
    fn a_storm_is_batched_for_a_client_too_but_hides_no_long_hold() {
        let mut batching = Batching::default();
        let spacings = [10, 200].map(|long_ms| {
            batching.review(true, SECOND, long_ms * MILLISECOND, SECOND);
            batching.spacing_ns
        });
        assert_eq!(spacings, [Some(5 * MILLISECOND), Some(20 * MILLISECOND)]);
    }
}
