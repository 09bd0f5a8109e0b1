//! Numbers, durations and times.

use std::time::SystemTime;

use crate::model::timestamp;

/// Such as `10:00:00.123Z`.
pub fn time_of_day(time: SystemTime) -> String {
    timestamp(time).to_string().split_off("2026-05-04T".len())
}

pub fn duration(nanoseconds: u64) -> String {
    let milliseconds = nanoseconds as f64 / 1e6;
    let seconds = nanoseconds / 1_000_000_000;
    match seconds {
        0 if milliseconds < 1.0 => format!("{milliseconds:.3} ms"),
        0 => format!("{milliseconds:.1} ms"),
        1..60 => format!("{:.2} s", milliseconds / 1e3),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// Keeps a decimal near both ends, and never rounds something to nothing.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == 0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        percent @ (..9.95 | 99.5..99.95) => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// A mean number of carriers, such as `1.9 carriers` or `40% of a carrier`.
pub fn carriers(mean: f64) -> String {
    const PARTS: u64 = 1_000_000_000;
    match mean {
        ..0.95 => format!(
            "{} of a carrier",
            percent((mean * PARTS as f64) as u64, PARTS)
        ),
        _ => format!("{mean:.1} carriers"),
    }
}

/// Such as `40,000`.
pub fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// Such as `1 thread waits` or `2 threads wait`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_shares_keep_a_digit() {
        let shares = [0, 1, 40, 994, 996, 9_740, 9_970].map(|part| percent(part, 10_000));
        assert_eq!(
            shares,
            ["0%", "<0.1%", "0.4%", "9.9%", "10%", "97%", "99.7%"]
        );
    }

    #[test]
    fn large_numbers_are_grouped() {
        let numbers = [999, 1_000, 40_000_007].map(number);
        assert_eq!(numbers, ["999", "1,000", "40,000,007"]);
    }
}
