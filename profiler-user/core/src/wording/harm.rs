//! The wait for a carrier, and what a fix would return.

use super::names::place;
use super::numbers::{carriers, percent};
use crate::model::{CarrierWait, Cause, Comparison, Forecast, HeldSite, Pool};

/// Such as `Virtual threads wait 443 ms for a carrier, and 1 in 100 waits 1.2 s or more.`
pub fn carrier_wait(wait: &CarrierWait) -> String {
    let [median, p99] = [wait.median_ns, wait.p99_ns].map(wait_time);
    let at_least = if wait.is_lower_bound { "at least " } else { "" };
    // A tail that is close to the median adds nothing.
    let tail = match wait.p99_ns > wait.median_ns / 2 * 3 {
        true => format!(", and 1 in 100 waits {p99} or more"),
        false => String::new(),
    };
    format!("Virtual threads wait {at_least}{median} for a carrier{tail}.")
}

/// Such as `median 443 ms, p99 1.2 s, max 1.9 s`.
pub fn wait_figures(wait: &CarrierWait) -> String {
    let [median, p99, max] = [wait.median_ns, wait.p99_ns, wait.max_ns].map(wait_time);
    match (wait.max_ns, wait.is_lower_bound) {
        (0, _) => max,
        (_, true) => format!("at least: median {median}, p99 {p99}, max {max}"),
        (_, false) => format!("median {median}, p99 {p99}, max {max}"),
    }
}

/// These waits are estimates, so they get no more digits than they deserve.
pub fn wait_time(wait_ns: u64) -> String {
    match wait_ns as f64 / 1e6 {
        0.0 => "under 1 ms".into(),
        milliseconds @ ..999.5 => format!("{milliseconds:.0} ms"),
        milliseconds @ ..9950.0 => format!("{:.1} s", milliseconds / 1e3),
        milliseconds => format!("{:.0} s", milliseconds / 1e3),
    }
}

pub fn forecast(forecast: &Forecast, site: &HeldSite, pool: Option<Pool>) -> String {
    let freed = forecast.freed_carriers;
    let mut text = match pool {
        Some(pool) if site.compensated_ns > site.total_ns / 2 && pool.size > pool.parallelism => {
            format!(
                "A fix frees {}, mostly spare ones that the JDK has added",
                carriers(freed)
            )
        }
        Some(Pool { parallelism, .. })
            if parallelism > 1 && (0.1..=f64::from(parallelism)).contains(&freed) =>
        {
            format!("A fix frees {freed:.1} of the {parallelism} carriers")
        }
        _ => format!("A fix frees {}", carriers(freed)),
    };
    if forecast.lock_remains_limit == Some(true) && site.cause == Cause::MonitorHeld {
        text += ", and those that wait for this monitor";
    }
    text + match forecast.lock_remains_limit {
        Some(true) => {
            ". Other work gains, but this path stays as slow, since its lock lets one thread through at a time."
        }
        Some(false) => ". Threads do not queue for this monitor, so it will not be the next limit.",
        None => ".",
    }
}

pub(super) fn serial_lock(site: &HeldSite) -> String {
    format!(
        "The lock in {} is itself the limit. A ReentrantLock or a newer JDK would free the carriers and leave \
         this path as slow. Do less under the lock, or split it, for instance into one for each connection.",
        place(site.guilty_frame.as_deref())
    )
}

pub(super) fn worse_after_upgrade(site: &HeldSite) -> String {
    format!(
        "Fix the file I/O in {} before upgrading the JDK. This one asks for a spare carrier during {} of it, \
         and JDK 23 and later do not, so other threads would queue behind it.",
        place(site.place()),
        percent(site.compensated_ns, site.total_ns)
    )
}

/// `None` unless a site is gone.
pub fn gain(comparison: &Comparison) -> Option<String> {
    let forecast = carriers(comparison.forecast_carriers?);
    let outcome = match comparison.freed_carriers {
        freed @ 0.0.. => format!("the change has freed {}", carriers(freed)),
        lost => format!("{} more is held than before", carriers(-lost)),
    };
    Some(format!(
        "The forecast for the sites that are gone was {forecast}. In all, {outcome}."
    ))
}
