//! One JVM's part of the page: the verdict, and then the evidence.

use maud::{Markup, html};

use super::{bottlenecks, chain, sites};
use crate::export::WALL_TIME_SOURCE;
use crate::export::brief::Brief;
use crate::export::digest::JvmReport;
use crate::model::{Comparison, Diagnosis, Jvm, SiteChange, Verdict, ratio};
use crate::wording::{counted, duration, escape, harm, number, percent, phrases, timestamp};

const TIMELINE_KEYS: &str = "The arrow keys step through episodes, and with Shift move the view. + and − zoom, and Escape closes.";
const FLAME_KEYS: &str = "The arrow keys move, Enter zooms, and Escape resets.";
/// Lanes that have less than this share of the episodes say so.
const THINNED_SHARE: f64 = 0.95;

pub(super) fn report(index: usize, report: &JvmReport, comparison: Option<&Comparison>) -> Markup {
    let diagnosis = &report.diagnosis;
    let start = report
        .timeline
        .start_ns()
        .map(|ns| std::time::UNIX_EPOCH + std::time::Duration::from_nanos(ns));
    let blames_waits = diagnosis.verdict == Verdict::Bottlenecked;
    let brief = Brief::of(diagnosis);
    html! {
        article data-report=(index) {
            header class={ "verdict " (diagnosis.verdict.name()) } {
                h1 { span.badge { (diagnosis.verdict.name()) } " " (escape(&title(&diagnosis.jvm))) }
                p.labels {
                    (labels(&diagnosis.jvm))
                    @if let Some(start) = start { " · " (timestamp(start).to_string()) }
                }
                p.summary { (escape(&diagnosis.summary)) }
                (sites::rows(&brief.rows))
                (figures(report))
                ul.notes { @for note in &brief.notes { li { (escape(note)) } } }
            }
            @if let Some(comparison) = comparison { (changes(comparison)) }
            @if diagnosis.has_carriers() {
                details.evidence open[index == 0] {
                    summary hidden[index == 0] { "Evidence" }
                    @if blames_waits { (bottlenecks::section(diagnosis)) }
                    @if report.timeline.lane_names().next().is_some() { (timeline(report)) }
                    @if diagnosis.deadlock.is_some() { (chain::section(&report.chain)) }
                    @if !report.held.is_empty() { (flame("flame", "Held time by stack")) }
                    (sites::held(diagnosis))
                    @if !blames_waits { (bottlenecks::section(diagnosis)) }
                    @if report.wall.is_empty() {
                        section { p.hint { "This recording holds no wall time: " (WALL_TIME_SOURCE.replace('`', "")) "." } }
                    } @else {
                        (flame("wall", "Wall time of all virtual threads by stack"))
                    }
                    @if diagnosis.deadlock.is_none() { (chain::section(&report.chain)) }
                    (sites::on_cpu(diagnosis))
                    (sites::threads(diagnosis))
                }
            }
        }
    }
}

pub(super) fn title(jvm: &Jvm) -> String {
    jvm.main
        .clone()
        .unwrap_or_else(|| format!("JVM {}", jvm.pid))
}

pub(super) fn labels(jvm: &Jvm) -> Markup {
    html! {
        "pid " (jvm.pid)
        @if let Some(version) = &jvm.java_version { " · Java " (escape(version)) }
        @if let Some(user) = &jvm.user { " · user " (escape(user)) }
        @if let Some(unit) = &jvm.unit { " · " (escape(unit)) }
        @if let Some(pod) = &jvm.pod { " · pod " (escape(&pod.full_name())) }
        @for part in phrases::location(jvm) { " · " (escape(&part)) }
    }
}

fn figures(report: &JvmReport) -> Markup {
    let diagnosis = &report.diagnosis;
    let time = &diagnosis.time;
    let unknown = || "unknown".to_owned();
    let wait = diagnosis
        .carrier_wait
        .map(|wait| harm::wait_time(wait.median_ns));
    let held = percent(time.held_total_ns(), time.total_ns());
    let queued = diagnosis.queued().map_or_else(unknown, number);
    // Idle carriers retire, so the pool's last size can be less than what the lanes show.
    let parallelism = diagnosis.pool.map(|pool| number(pool.parallelism.into()));
    let figures = [
        ("Wait for a carrier, median", wait.unwrap_or_else(unknown)),
        ("Carrier time held", held),
        ("Idle", percent(time.idle_ns, time.total_ns())),
        ("Threads queued, mean", queued),
        ("Parallelism", parallelism.unwrap_or_else(unknown)),
        ("Episodes", number(episodes(diagnosis))),
        ("Observed", duration(diagnosis.duration_ns)),
    ];
    html! { dl.figures { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}

fn episodes(diagnosis: &Diagnosis) -> u64 {
    diagnosis.sites.iter().map(|site| site.count).sum()
}

fn timeline(report: &JvmReport) -> Markup {
    let (drawn, all) = (
        report.timeline.spans.len() as u64,
        episodes(&report.diagnosis),
    );
    html! {
        section.timeline {
            div.heading {
                h2 { "Carriers" }
                p.hint { "Drag to zoom, Ctrl and scroll to zoom in place, Shift and scroll to move. Click an episode for its stack. " (TIMELINE_KEYS) }
                button data-zoom="0.5" aria-label="Zoom in" { "+" }
                button data-zoom="2" aria-label="Zoom out" { "−" }
                button data-zoom="Infinity" { "All" }
            }
            noscript { "The charts need JavaScript." }
            @if ratio(drawn, all) < THINNED_SHARE && all != 0 {
                p.thinned {
                    "The lanes show " (number(drawn)) " of " (counted(all, "episode", "episodes")) ", since short ones "
                    "were not all kept. A gap is no recovery: the strip under each lane has all of its held time."
                }
            }
            div.scroller {
                canvas.lanes tabindex="0" role="application" aria-label={ "Episodes and states of each carrier over time. " (TIMELINE_KEYS) } {}
            }
            canvas.queue role="img" aria-label="Virtual threads queued over time" {}
            div.footing { div.legend {} output.range {} }
            div.episode hidden aria-live="polite" {}
        }
    }
}

fn flame(class: &str, title: &str) -> Markup {
    html! {
        section class=(class) {
            div.heading {
                h2 { (title) }
                p.hint { "Click a frame to zoom into it, and the top row to go back. " (FLAME_KEYS) }
                output.matches {}
                input type="search" placeholder="Search frames" aria-label="Search frames";
                button.reset { "Reset" }
            }
            div.scroller { canvas tabindex="0" role="application" aria-label={ "Flame graph: " (title) ". " (FLAME_KEYS) } {} }
            output.pointed {}
        }
    }
}

fn changes(comparison: &Comparison) -> Markup {
    let (changed, same) = comparison.sites.split_at(comparison.changed_sites().len());
    html! {
        section.changes {
            h2 { "Against the baseline" }
            p {
                "Baseline: " (phrases::side(&comparison.baseline)) "." br;
                "Current: " (phrases::side(&comparison.current)) "."
                @if let Some(gain) = harm::gain(comparison) { br; b { (gain) } }
            }
            @if changed.is_empty() { p { "No site has changed." } } @else { (change_table(changed)) }
            @if !same.is_empty() {
                details { summary { (counted(same.len() as u64, "site is", "sites are")) " the same" } (change_table(same)) }
            }
        }
    }
}

fn change_table(sites: &[SiteChange]) -> Markup {
    html! {
        table {
            tr { th { "Change" } th { "Site" } th { "Baseline" } th { "Current" } }
            @for site in sites {
                tr {
                    td { span class={ "badge " (site.change.name()) } { (site.change.name()) } }
                    td { code { (escape(&phrases::changed_site(site))) } }
                    td data-label="Baseline: " { (phrases::rate(site.baseline)) }
                    td data-label="Current: " { (phrases::rate(site.current)) }
                }
            }
        }
    }
}
