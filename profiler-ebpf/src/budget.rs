//! Decides which holds are captured. The others are only counted.
//!
//! Each JVM has a token bucket. In a storm, which is more than 5,000 holds a second, a capture
//! costs three tokens:
//!
//! | | Normal | In a storm |
//! |---|---|---|
//! | Captures a second, sustained | 600 | 200 |
//! | Captures a second, while the bucket has tokens | 5,000 | 1,000 |
//! | Captures in a full bucket | 20,000 | 6,667 |

use bytemuck::{Pod, Zeroable};

const WINDOW_NS: u64 = 50_000_000;
/// Tokens added in each window.
const REFILL: u64 = 30;
/// Large enough that a burst or a test run is captured whole.
const BUCKET_SIZE: u64 = 20_000;
/// The most tokens spent in one window.
const BURST_RATE: u64 = 250;
/// A storm has to be sampled anyway. A smaller sample serves as well, and spares a host that is in
/// trouble.
const STORM_COST: u64 = 3;
const STORM_BURST_RATE: u64 = 150;
/// The most captures in one window. The sampling rate comes from the window before, so it is too
/// high in the first window of a storm.
const CAPTURE_LIMIT: u64 = 1000;

/// CPUs share this without a lock. A lost update only lets a few more captures through.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct CaptureBudget {
    window_start_ns: u64,
    /// Tokens missing from the bucket, so that a zeroed budget is full.
    tokens_spent: u64,
    offered: u64,
    captured: u64,
    /// One hold in this many is captured.
    one_in: u64,
}

impl CaptureBudget {
    /// Samples at random, since taking the first holds of each window would favour some sites.
    #[inline(always)]
    pub fn admit(&mut self, now_ns: u64, random: u32) -> bool {
        let windows = now_ns.saturating_sub(self.window_start_ns) / WINDOW_NS;
        if windows != 0 {
            let is_storm = self.offered > BURST_RATE.wrapping_mul(windows);
            let (cost, rate) = if is_storm {
                (STORM_COST, STORM_BURST_RATE)
            } else {
                (1, BURST_RATE)
            };
            self.tokens_spent = self
                .tokens_spent
                .saturating_add(self.captured.wrapping_mul(cost))
                .min(BUCKET_SIZE)
                .saturating_sub(windows.min(BUCKET_SIZE) * REFILL);
            let allowance = BUCKET_SIZE
                .saturating_sub(self.tokens_spent)
                .max(REFILL)
                .min(rate);
            let allowed = allowance.wrapping_mul(windows);
            // Rounds up. A plain division would bring a panic, which the verifier refuses.
            self.one_in = self
                .offered
                .wrapping_mul(cost)
                .wrapping_add(allowed)
                .wrapping_sub(1)
                .checked_div(allowed)
                .unwrap_or(1);
            self.window_start_ns = now_ns;
            self.offered = 0;
            self.captured = 0;
        }
        self.offered = self.offered.wrapping_add(1);
        let drawn = u64::from(random).checked_rem(self.one_in).unwrap_or(0) == 0;
        let admitted = drawn && self.captured < CAPTURE_LIMIT;
        self.captured = self.captured.wrapping_add(admitted.into());
        admitted
    }
}

const LIMITER_SPACING_NS: u64 = 500_000_000;
/// A JVM that pins in `Thread.sleep` has tens of handovers a second, and one `check` of it should
/// still capture them all.
const LIMITER_BURST: u64 = 500;

/// The budget for [handovers](crate::pin::Wait::Handover), most of which take less time than their
/// capture. A healthy JVM can have thousands a second, and they must not crowd out other holds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct RateLimiter {
    /// When the bucket will be full again.
    refilled_ns: u64,
    /// When a hold was last not captured.
    pub declined_ns: u64,
}

impl RateLimiter {
    #[inline(always)]
    pub fn admit(&mut self, now_ns: u64) -> bool {
        let owed_ns = self.refilled_ns.saturating_sub(now_ns);
        let admitted = owed_ns < LIMITER_BURST * LIMITER_SPACING_NS;
        if admitted {
            self.refilled_ns = now_ns
                .wrapping_add(owed_ns)
                .wrapping_add(LIMITER_SPACING_NS);
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Captures in each of `SECONDS` seconds of evenly spaced holds.
    fn captured<const SECONDS: usize>(per_second: u64) -> [u64; SECONDS] {
        let (mut budget, mut random) = (CaptureBudget::default(), 1_u32);
        core::array::from_fn(|second| {
            let admitted = (0..per_second).filter(|hold| {
                random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                budget.admit(
                    (second as u64 + 1) * 1_000_000_000 + hold * 1_000_000_000 / per_second,
                    random >> 8,
                )
            });
            admitted.count() as u64
        })
    }

    #[test]
    fn a_low_steady_rate_and_a_short_burst_are_captured_whole() {
        assert_eq!(captured::<100>(550), [550; 100]);
        assert_eq!(captured::<5>(4000), [4000; 5]);
    }

    #[test]
    fn the_rate_limiter_admits_a_burst_and_then_two_a_second() {
        let mut limiter = RateLimiter::default();
        let admitted = [1, 2, 3].map(|second| {
            let times = (1..=1000).map(|hold| (second * 1000 + hold) * 1_000_000);
            times.filter(|&now_ns| limiter.admit(now_ns)).count()
        });
        assert_eq!(admitted, [502, 2, 2]);
    }

    #[test]
    fn a_storm_is_sampled_at_a_thousand_a_second_and_then_at_two_hundred() {
        let captured = captured::<10>(50_000);
        assert!(
            (850..1150).contains(&captured[1]) && (150..250).contains(&captured[9]),
            "{captured:?}"
        );
    }
}
