//! What `check` prints: the verdict, then the evidence, the most urgent first.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

use super::page::TextPage;
use super::{bottleneck, stack};
use crate::export::brief::{Brief, site_rows};
use crate::export::selection;
use crate::model::{
    CarrierState, CpuActivity, Deadlock, Dependency, Diagnosis, Frame, HeldSite, Verdict,
};
use crate::wording::{self, counted, duration, harm, number, percent, phrases};

/// Sites that are shown with their stack and advice.
const FULL_SITES: usize = 3;
const LISTED_SITES: usize = 8;
const DEADLOCK_THREADS: usize = 8;
const LISTED_BOTTLENECKS: usize = 5;

pub fn write_diagnosis(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let mut page = TextPage::default();
    let verdict = diagnosis.verdict.name().to_uppercase();
    let mut title = vec![verdict, phrases::jvm(&diagnosis.jvm)];
    title.extend(phrases::location(&diagnosis.jvm));
    page.wrap("", title.join("  "));
    page.wrap("", &diagnosis.summary);
    page.separate();
    let brief = Brief::of(diagnosis);
    for (label, text) in &brief.rows {
        page.row(0, label, text);
    }
    page.separate();
    for note in &brief.notes {
        page.bullet(note);
    }
    page.separate();
    figures(&mut page, diagnosis);
    if let Some(deadlock) = &diagnosis.deadlock {
        deadlock_threads(&mut page, deadlock);
    }
    let blames_waits = diagnosis.verdict == Verdict::Bottlenecked;
    if blames_waits {
        bottlenecks(&mut page, diagnosis);
    }
    cpu_sites(&mut page, diagnosis);
    held_sites(&mut page, diagnosis, brief.covers_first_site);
    if !blames_waits {
        bottlenecks(&mut page, diagnosis);
    }
    page.drain_into(out)
}

/// One short line on a check that is under way. It holds no text from a JVM.
pub fn progress(elapsed: Duration, whole: Duration, so_far: &[Diagnosis]) -> String {
    let [elapsed, whole] = [elapsed, whole].map(|time| time.as_secs_f64());
    let clock = format!("{elapsed:.1} of {whole:.1} s");
    match so_far {
        [Diagnosis { time, .. }] if time.total_ns() != 0 => format!(
            "Observing, {clock}: {} held, {} queued",
            percent(time.held_total_ns(), time.total_ns()),
            so_far[0].queued().map_or_else(|| "?".into(), number)
        ),
        [_] => format!("Observing, {clock}"),
        _ => format!("Observing {} JVMs, {clock}", so_far.len()),
    }
}

fn figures(page: &mut TextPage, diagnosis: &Diagnosis) {
    let Diagnosis { time, queue, .. } = diagnosis;
    page.wrap("Observed  ", duration(diagnosis.duration_ns));
    if let Some(pool) = diagnosis.pool {
        page.wrap(
            "Carriers  ",
            format!(
                "{} (parallelism {}, maximum {})",
                pool.size, pool.parallelism, pool.maximum
            ),
        );
    }
    let mut parts = time.by_state().to_vec();
    parts.retain(|(_, part_ns)| *part_ns != 0);
    // Among equal shares, held time comes first and idle time last.
    parts.sort_by_key(|&(state, part_ns)| {
        (
            Reverse(part_ns),
            state != CarrierState::Held,
            state == CarrierState::Idle,
        )
    });
    let describe = |(state, part_ns)| {
        let share = percent(part_ns, time.total_ns());
        format!("{share} {}", phrases::carrier_state(state))
    };
    let parts = Vec::from_iter(parts.into_iter().map(describe));
    // The time of a JVM that is kept from running would read as CPU wait or GC.
    let is_halted = diagnosis.halt.is_some() && diagnosis.verdict == Verdict::Unknown;
    if !parts.is_empty() && !is_halted {
        page.wrap("Time      ", parts.join(", "));
    }
    if !parts.is_empty() || diagnosis.pool.is_some() {
        let queue = match queue.mean() {
            None => "could not be read".into(),
            Some(_) if queue.nonempty_ns == 0 => "empty".into(),
            Some(mean) => format!(
                "{mean:.1} on average, at most {}, not empty {} of the time",
                number(queue.longest),
                percent(queue.nonempty_ns, queue.observed_ns)
            ),
        };
        page.wrap("Queue     ", queue);
    }
    if let Some(wait) = &diagnosis.carrier_wait {
        page.wrap(
            "Wait      ",
            format!("for a carrier: {}", harm::wait_figures(wait)),
        );
    }
    if let Some(census) = selection::census(diagnosis) {
        let total = format!("{}{}", phrases::at_least(census), number(census.total));
        let hint = format!("`pinwatch threads {}` shows where", census.pid);
        page.wrap("Threads   ", format!("{total} virtual; {hint}"));
    }
}

/// Each thread that has what another wants. Of the rest, one for each place, since hundreds may
/// wait at the same one.
fn deadlock_threads(page: &mut TextPage, deadlock: &Deadlock) {
    page.heading("Who waits for whom");
    let owners = deadlock
        .links
        .iter()
        .filter_map(|link| match link.dependency {
            Some(Dependency::Owner(id)) => Some(id),
            _ => None,
        });
    let owners: HashSet<u64> = owners.collect();
    let mut places = HashSet::new();
    let mut links = Vec::from_iter(&deadlock.links);
    links.retain(|link| {
        let stack = link.waiter.stack.as_ref();
        let place = stack.and_then(|stack| stack.place().map(Frame::name));
        places.insert((place, link.waiter.mounted)) || owners.contains(&link.waiter.thread.id)
    });
    if links.len() > DEADLOCK_THREADS {
        links.sort_by_key(|link| !owners.contains(&link.waiter.thread.id));
        links.truncate(DEADLOCK_THREADS);
    }
    for link in &links {
        page.bullet(phrases::link(link));
        if let Some(stack) = &link.waiter.stack {
            stack::write_trimmed(page, 2, stack);
        }
    }
    rest(page, deadlock.links.len() - links.len(), "thread");
}

fn bottlenecks(page: &mut TextPage, diagnosis: &Diagnosis) {
    let bottlenecks = &diagnosis.bottlenecks;
    if !bottlenecks.is_empty() {
        page.heading("What threads wait for, and behind whom");
    }
    for (index, entry) in bottlenecks.iter().enumerate().take(LISTED_BOTTLENECKS) {
        if index != 0 {
            page.separate();
        }
        bottleneck::write_ranked(page, index, entry);
    }
    rest(
        page,
        bottlenecks.len().saturating_sub(LISTED_BOTTLENECKS),
        "bottleneck",
    );
}

fn cpu_sites(page: &mut TextPage, diagnosis: &Diagnosis) {
    let sites = selection::cpu_sites(diagnosis);
    let Some(first) = sites.first() else { return };
    page.heading("Where virtual threads used the CPU, as a share of carrier time");
    for (index, site) in sites.iter().enumerate().take(FULL_SITES) {
        let activity = match site.activity {
            CpuActivity::Computing => "computing or spinning",
            CpuActivity::Yielding => "yielding",
            CpuActivity::Native => "in native code",
            CpuActivity::Unknown => "on a CPU",
        };
        let share = percent(site.cpu_ns, diagnosis.time.total_ns());
        let place = wording::full_place(site.frame.as_deref());
        let samples = counted(site.samples, "sample", "samples");
        let cost = format!("{}, {samples}", duration(site.cpu_ns));
        page.ranked(index, format!("{share}  {activity} in {place}  ({cost})"));
        if selection::is_major(site.cpu_ns, first.cpu_ns) {
            stack::write_trimmed(page, 2, &site.stack);
        }
    }
    rest(page, sites.len().saturating_sub(FULL_SITES), "site");
}

fn held_sites(page: &mut TextPage, diagnosis: &Diagnosis, is_first_advised: bool) {
    let sites = &diagnosis.sites;
    if sites.is_empty() {
        return;
    }
    let total_ns = diagnosis.time.total_ns();
    let full = selection::harmful_sites(diagnosis).min(FULL_SITES);
    let listed = if full == 0 { FULL_SITES } else { LISTED_SITES };
    page.heading("Where carriers were held, as a share of their time");
    for (index, site) in sites.iter().enumerate().take(listed) {
        page.ranked(index, site_share(site, total_ns));
        // A deadlock may be far older than the attach, so its durations would mislead. Its stacks are above.
        let is_deadlocked = diagnosis.deadlock.as_ref().is_some_and(|deadlock| {
            deadlock.stuck_carriers >= deadlock.carriers.max(1)
                || deadlock.has_thread_at(site.frame.as_deref())
        });
        if !is_deadlocked {
            page.wrap("    ", phrases::statistics(site));
        }
        if index < full {
            if !is_deadlocked {
                stacks(page, site);
            }
            if index != 0 || !is_first_advised {
                advice(page, site);
            }
            if index + 1 < sites.len() {
                page.separate();
            }
        }
    }
    rest(page, sites.len().saturating_sub(listed), "site");
}

/// Such as `40%  monitor_held in com.shop.Cache.get`.
pub(super) fn site_share(site: &HeldSite, total_ns: u64) -> String {
    let share = percent(site.total_ns, total_ns);
    format!(
        "{share}  {}",
        phrases::cause_and_place(site.cause, site.frame.as_deref())
    )
}

pub(super) fn stacks(page: &mut TextPage, site: &HeldSite) {
    stack::write_native(page, 2, site.native_call.as_ref());
    stack::write_trimmed(page, 2, &site.stack);
    if let Some(owner) = &site.owner {
        page.wrap("    Waits for ", phrases::info(owner));
        if let Some(stack) = &owner.stack {
            stack::write_trimmed(page, 2, stack);
        }
    }
}

pub(super) fn advice(page: &mut TextPage, site: &HeldSite) {
    for (label, text) in site_rows(site) {
        page.row(1, label, &text);
    }
}

fn rest(page: &mut TextPage, count: usize, noun: &str) {
    if count != 0 {
        let plural = if count == 1 { "" } else { "s" };
        let line = format!("... and {count} more {noun}{plural}, which --format json lists");
        page.line(1, line);
    }
}

#[cfg(test)]
mod tests;
