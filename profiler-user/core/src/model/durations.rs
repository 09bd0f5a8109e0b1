use std::collections::BTreeMap;

/// How many of a duration's leading bits a bucket keeps, which makes it exact to within 1%.
const SIGNIFICANT_BITS: u32 = 8;

/// A histogram of durations. It is sparse, since every site has one in every window.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Durations {
    /// Counts, by each bucket's lowest duration.
    buckets: BTreeMap<u64, u64>,
    longest_ns: u64,
}

fn dropped_bits(duration_ns: u64) -> u32 {
    (u64::BITS - duration_ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS)
}

impl Durations {
    /// The inverse of [`Self::buckets`] and [`Self::longest_ns`].
    pub fn from_buckets(buckets: impl IntoIterator<Item = (u64, u64)>, longest_ns: u64) -> Self {
        let mut durations = Self::default();
        durations.merge(buckets, longest_ns);
        durations
    }

    pub fn record(&mut self, duration_ns: u64, count: u64) {
        if count != 0 {
            let dropped = dropped_bits(duration_ns);
            let lowest_ns = duration_ns >> dropped << dropped;
            let bucket = self.buckets.entry(lowest_ns).or_default();
            *bucket = bucket.saturating_add(count);
            self.longest_ns = self.longest_ns.max(duration_ns);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.merge(other.buckets(), other.longest_ns);
    }

    fn merge(&mut self, buckets: impl IntoIterator<Item = (u64, u64)>, longest_ns: u64) {
        for (duration_ns, count) in buckets {
            self.record(duration_ns, count);
        }
        self.longest_ns = self.longest_ns.max(longest_ns);
    }

    /// Each bucket's lowest duration and its count, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets
            .iter()
            .map(|(duration_ns, count)| (*duration_ns, *count))
    }

    pub fn count(&self) -> u64 {
        self.buckets.values().copied().fold(0, u64::saturating_add)
    }

    /// Of each bucket's lowest duration.
    pub fn sum_ns(&self) -> u128 {
        let part = |(duration_ns, count)| u128::from(duration_ns) * u128::from(count);
        self.buckets().map(part).fold(0, u128::saturating_add)
    }

    /// Exact, unlike the buckets.
    pub fn longest_ns(&self) -> u64 {
        self.longest_ns
    }

    /// The shortest duration that `fraction` of all do not exceed, as the middle of its bucket.
    pub fn quantile_ns(&self, fraction: f64) -> Option<u64> {
        let mut rank = (self.count() as f64 * fraction).ceil() as u64;
        if rank != 0 && rank == self.count() {
            return Some(self.longest_ns);
        }
        self.buckets().find_map(|(lowest_ns, count)| {
            rank = rank.saturating_sub(count);
            let middle_ns = lowest_ns + (1 << dropped_bits(lowest_ns)) / 2;
            (rank == 0).then_some(middle_ns.min(self.longest_ns))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_within_a_percent_and_the_longest_is_exact() {
        let mut durations = Durations::default();
        assert_eq!(durations.quantile_ns(0.5), None);
        durations.record(4_000_000, 98);
        durations.record(50_000_001, 2);
        assert_eq!(
            [0.5, 0.98, 0.99].map(|fraction| durations.quantile_ns(fraction).unwrap()),
            [4_005_888, 4_005_888, 49_938_432]
        );
        assert_eq!(
            (durations.count(), durations.longest_ns()),
            (100, 50_000_001)
        );
        assert_eq!(
            Durations::from_buckets(durations.buckets(), durations.longest_ns()),
            durations
        );
    }

    #[test]
    fn a_quantile_is_as_often_high_as_low() {
        let errors = (0..1000).map(|step| {
            let duration_ns = 50_000_000 + step * 10_007;
            let durations =
                Durations::from_buckets([(duration_ns, 9), (90_000_000, 1)], 90_000_000);
            durations.quantile_ns(0.5).unwrap() as i64 - duration_ns as i64
        });
        assert!((errors.sum::<i64>() / 1000).abs() < 10_000);
    }
}
