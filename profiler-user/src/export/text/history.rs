//! What `history` prints before its episodes: incidents, their diagnoses, and totals.

use std::collections::HashSet;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use super::diagnosis::{site_share, write_diagnosis};
use super::page::TextPage;
use crate::model::{
    HistoryFilter, HistorySummary, IncidentEnding, JvmTotals, StoredDiagnosis, StoredIncident,
};
use crate::wording::{counted, duration, harm, percent, phrases, timestamp};

const FULL_DIAGNOSES: usize = 3;
const LISTED_SITES: usize = 8;
/// A deadlock's incident starts this soon after its detection, at the end of the incident before.
const EVENT_DELAY: Duration = Duration::from_secs(2);

pub fn write_history(
    out: &mut impl Write,
    filter: &HistoryFilter,
    summary: &HistorySummary,
) -> io::Result<()> {
    let mut page = TextPage::default();
    let since = filter.since.map_or("the start".into(), second);
    let until = filter.until.map_or("now".into(), second);
    page.line(0, format!("History from {since} to {until}"));
    caveats(&mut page, summary);
    page.separate();
    if summary.jvms.is_empty() {
        let sentence = match summary.trimmed_until {
            None => "No such JVM was watched in that time. An earlier --since looks further back.",
            Some(_) => "No such JVM is in what remains of that time.",
        };
        page.line(0, sentence);
        return page.drain_into(out);
    }
    incidents(&mut page, summary);
    for stored in notable(&summary.diagnoses) {
        page.heading(format!("== The diagnosis of {} ==", second(stored.time)));
        page.drain_into(out)?;
        write_diagnosis(out, &stored.diagnosis)?;
    }
    page.heading("== Totals ==");
    let is_notable =
        |totals: &&JvmTotals| !totals.sites.is_empty() || totals.lost != 0 || totals.trimmed;
    for totals in summary.jvms.iter().filter(is_notable) {
        jvm_totals(&mut page, totals);
        page.separate();
    }
    for totals in summary.jvms.iter().filter(|totals| !is_notable(totals)) {
        let jvm = phrases::jvm(&totals.jvm);
        let observed = duration(totals.observed_ns);
        // Held time without a site means that the filter left the sites out.
        let holds = match totals.time.held_total_ns() {
            0 => "no holds",
            _ => "no such holds",
        };
        page.line(0, format!("{jvm}: {holds} in {observed}"));
    }
    page.separate();
    page.drain_into(out)
}

fn caveats(page: &mut TextPage, summary: &HistorySummary) {
    if let Some(time) = summary.trimmed_until {
        let time = second(time);
        page.bullet(format!(
            "Some records up to {time} were dropped to keep the history within its size."
        ));
    }
    if summary.lost != 0 {
        let lost = counted(summary.lost, "record", "records");
        page.bullet(format!("LOST {lost}, which may have been any JVM's."));
    }
    if summary.truncated {
        page.bullet("There is more than is listed. Narrow it down with --since, --until or --pid.");
    }
}

fn incidents(page: &mut TextPage, summary: &HistorySummary) {
    let incidents = summary.incidents.iter();
    let periods = incidents.clone().map(|it| (it.start_time, incident(it)));
    // A history from before there were incidents has only diagnoses, and they are evicted separately.
    let diagnoses = summary.diagnoses.iter().filter(|stored| {
        !incidents.clone().any(|incident| {
            incident.jvm.pid == stored.diagnosis.jvm.pid
                && incident.verdict == stored.diagnosis.verdict
        })
    });
    let diagnoses = diagnoses.map(|stored| {
        let diagnosis = &stored.diagnosis;
        let verdict = diagnosis.verdict.name();
        let jvm = phrases::jvm(&diagnosis.jvm);
        (stored.time, format!("{}  {jvm}", verdict.to_uppercase()))
    });
    let deadlocks = summary.deadlocks.iter().filter(|deadlock| {
        !incidents.clone().any(|incident| {
            incident.jvm.pid == deadlock.pid
                && incident.summary == deadlock.summary
                && deadlock.detected_time <= incident.end_time()
                && incident.start_time <= deadlock.detected_time + EVENT_DELAY
        })
    });
    let deadlocks = deadlocks.map(|deadlock| {
        let outcome = if deadlock.ended {
            ", since dissolved"
        } else {
            ""
        };
        let text = format!(
            "deadlock in pid {}{outcome}: {}",
            deadlock.pid, deadlock.summary
        );
        (deadlock.detected_time, text)
    });
    let mut lines: Vec<_> = periods.chain(deadlocks).chain(diagnoses).collect();
    if lines.is_empty() {
        let sentence = match summary.trimmed_until {
            None => "No JVM was found deadlocked, starved, saturated or bottlenecked.",
            Some(_) => "What remains shows no incident.",
        };
        return page.line(0, sentence);
    }
    lines.sort_by_key(|(time, _)| *time);
    page.line(0, "== Incidents ==");
    for (time, text) in lines {
        page.wrap(&format!("{}  ", second(time)), text);
    }
}

fn incident(incident: &StoredIncident) -> String {
    let verdict = incident.verdict.name().to_uppercase();
    let length = duration(incident.duration_ns);
    let end = second(incident.end_time());
    let period = match incident.ending {
        None => format!("for {length} so far"),
        Some(IncidentEnding::Recovered) => format!("for {length}, until it recovered at {end}"),
        Some(IncidentEnding::JvmEnded) => format!("for {length}, until {end}; the JVM then ended"),
        Some(IncidentEnding::Lost) => format!("for at least {length}, last seen at {end}"),
        Some(IncidentEnding::Changed | IncidentEnding::Unknown) => {
            format!("for {length}, until {end}")
        }
    };
    let jvm = phrases::jvm(&incident.jvm);
    format!("{verdict}  {jvm}, {period}. {}", incident.summary)
}

/// The first of each JVM, verdict, costliest site and worst bottleneck. The rest would say the same again.
fn notable(diagnoses: &[StoredDiagnosis]) -> impl Iterator<Item = &StoredDiagnosis> {
    let mut seen = HashSet::new();
    let firsts = diagnoses.iter().filter(move |stored| {
        let diagnosis = &stored.diagnosis;
        let frame = diagnosis.sites.first().map(|site| site.frame.clone());
        let bottleneck = diagnosis
            .bottlenecks
            .first()
            .map(|it| (&it.name, &it.frame));
        seen.insert((diagnosis.jvm.pid, diagnosis.verdict, frame, bottleneck))
    });
    firsts.take(FULL_DIAGNOSES)
}

fn jvm_totals(page: &mut TextPage, totals: &JvmTotals) {
    let start = second(totals.start_time);
    let end = second(totals.end_time);
    let total_ns = totals.time.total_ns();
    let held = percent(totals.time.held_total_ns(), total_ns);
    let fate = if totals.has_ended {
        " It has ended."
    } else {
        ""
    };
    let mut text =
        format!("Carriers were held for {held} of their time from {start} to {end}.{fate}");
    if totals.trimmed && totals.observed_ns == 0 {
        text = format!(
            "Its totals were dropped to keep the history within its size, so they are unknown.{fate}"
        );
    } else if totals.trimmed {
        text +=
            " Earlier totals were dropped to keep the history within its size, and are unknown.";
    }
    if let Some(wait) = &totals.carrier_wait {
        text += &format!(" The wait for a carrier was {}.", harm::wait_figures(wait));
    }
    if totals.gaps != 0 {
        let restarts = counted(totals.gaps.into(), "restart", "restarts");
        text += &format!(
            " It was not watched during {restarts} of the daemon, and a hold that outlasted one is listed in parts."
        );
    }
    if totals.omitted_episodes != 0 {
        let holds = counted(totals.omitted_episodes, "short hold", "short holds");
        text += &format!(" The totals include {holds} too many to store one by one.");
    }
    if totals.lost != 0 {
        text += &format!(" LOST {}.", counted(totals.lost, "record", "records"));
    }
    page.line(0, phrases::jvm(&totals.jvm));
    page.wrap("", text);
    for (index, site) in totals.sites.iter().enumerate().take(LISTED_SITES) {
        page.ranked(index, site_share(site, total_ns));
        page.wrap("    ", phrases::statistics(site));
    }
    if let more @ 1.. = totals.sites.len().saturating_sub(LISTED_SITES) {
        page.line(1, format!("... and {more} more, which --format json lists"));
    }
}

/// Such as `2026-05-04T10:00:00Z`, which `--since` takes.
fn second(time: SystemTime) -> String {
    let mut text = timestamp(time).to_string();
    text.truncate("2026-05-04T10:00:00".len());
    text + "Z"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::json::write_summary;
    use crate::model::{CarrierTime, Verdict, samples};

    #[test]
    fn an_incident_is_listed_once_with_its_duration_and_ending() {
        let deadlock = samples::deadlock();
        let closed = StoredIncident {
            jvm: samples::jvm(),
            verdict: Verdict::Deadlocked,
            summary: deadlock.summary.clone(),
            start_time: deadlock.detected_time,
            duration_ns: 12_000 * samples::MILLISECOND,
            ending: Some(IncidentEnding::Lost),
        };
        let open = StoredIncident {
            verdict: Verdict::Bottlenecked,
            summary: "Threads wait.".into(),
            ending: None,
            ..closed.clone()
        };
        let summary = HistorySummary {
            incidents: vec![closed, open],
            deadlocks: vec![deadlock],
            ..HistorySummary::default()
        };
        let (mut page, mut text, mut json) = (TextPage::default(), Vec::new(), Vec::new());
        incidents(&mut page, &summary);
        page.drain_into(&mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        for part in [
            "2026-05-04T10:00:00Z DEADLOCKED pid 4711",
            "for at least 12.00 s, last seen at 2026-05-04T10:00:12Z.",
            "for 12.00 s so far. Threads wait.",
        ] {
            assert!(text.contains(part), "{text}");
        }
        assert!(!text.contains("deadlock in pid"), "{text}");

        write_summary(&mut json, &summary).unwrap();
        let json = String::from_utf8(json).unwrap();
        let expected = serde_json::json!({
            "type": "incident", "pid": 4711, "main": "com.shop.Main", "verdict": "bottlenecked",
            "state": "open", "ending": null, "start_time": "2026-05-04T10:00:00.123Z", "end_time": null,
            "duration_ns": 12_000_000_000_u64, "summary": "Threads wait.", "pod": null,
        });
        let line = json.lines().nth(1).unwrap();
        assert_eq!(line.parse::<serde_json::Value>().unwrap(), expected);
    }

    #[test]
    fn totals_that_were_dropped_do_not_read_as_no_holds() {
        let totals = JvmTotals {
            carrier_wait: None,
            jvm: samples::jvm(),
            start_time: samples::time(),
            end_time: samples::time(),
            has_ended: false,
            gaps: 0,
            observed_ns: 0,
            time: CarrierTime::default(),
            sites: Vec::new(),
            lost: 0,
            omitted_episodes: 0,
            trimmed: true,
        };
        let summary = HistorySummary {
            jvms: vec![totals],
            trimmed_until: Some(samples::time()),
            ..HistorySummary::default()
        };
        let mut text = Vec::new();
        write_history(&mut text, &HistoryFilter::default(), &summary).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(
            text.contains("they are unknown")
                && !text.contains("no holds")
                && !text.contains("No JVM was"),
            "{text}"
        );
    }
}
