//! The ranked lists: where carriers were held, where they computed, and where threads wait.

use maud::{Markup, html};

use crate::export::brief::site_rows;
use crate::export::selection;
use crate::model::{Diagnosis, Frame, HeldSite, Stack};
use crate::wording::{self, counted, duration, escape, number, percent, phrases};

const LISTED: usize = 50;
const OPEN_SITES: usize = 2;
const LISTED_GROUPS: usize = 8;

pub(super) fn held(diagnosis: &Diagnosis) -> Markup {
    let total_ns = diagnosis.time.total_ns();
    html! {
        @if !diagnosis.sites.is_empty() {
            section.sites {
                h2 { "Where carriers were held" }
                @for (rank, site) in diagnosis.sites.iter().enumerate().take(LISTED) {
                    details open[rank < OPEN_SITES && selection::starts_open(diagnosis, site)] {
                        summary {
                            b.share { (percent(site.total_ns, total_ns)) }
                            span.cause style={ "--cause: var(--" (site.cause.name()) ")" } { (site.cause.name()) }
                            code { (place(site.frame.as_deref())) }
                            small { (phrases::statistics(site)) }
                        }
                        (explanation(site))
                    }
                }
                @if let Some(rest @ 1..) = diagnosis.sites.len().checked_sub(LISTED) {
                    p.hint { "And " (rest) " more, which the JSON report lists." }
                }
            }
        }
    }
}

pub(super) fn rows(rows: &[(&str, String)]) -> Markup {
    html! {
        @if !rows.is_empty() {
            dl.advice { @for (label, text) in rows { dt { (label) } dd class=(label.to_lowercase().replace(' ', "-")) { (escape(text)) } } }
        }
    }
}

fn explanation(site: &HeldSite) -> Markup {
    html! {
        (rows(&site_rows(site)))
        @if let Some(call) = site.native_call.as_ref().filter(|call| !call.frames.is_empty()) {
            ol.native { @for frame in &call.frames { li { (escape(&phrases::native_frame(frame))) } } }
        }
        (frames(&site.stack))
        @if let Some(owner) = &site.owner {
            p { "Waits for " (escape(&phrases::info(owner))) }
            @if let Some(stack) = &owner.stack { (frames(stack)) }
        }
    }
}

pub(super) fn on_cpu(diagnosis: &Diagnosis) -> Markup {
    let sites = selection::cpu_sites(diagnosis);
    html! {
        @if !sites.is_empty() {
            section.sites {
                h2 { "Where virtual threads used the CPU while others queued" }
                @for (rank, site) in sites.iter().enumerate().take(LISTED_GROUPS) {
                    details open[rank == 0] {
                        summary {
                            b.share { (percent(site.cpu_ns, diagnosis.time.total_ns())) }
                            span.cause { (site.activity.name()) }
                            code { (place(site.frame.as_deref())) }
                            small { (duration(site.cpu_ns)) " in " (counted(site.samples, "sample", "samples")) }
                        }
                        (frames(&site.stack))
                    }
                }
            }
        }
    }
}

pub(super) fn threads(diagnosis: &Diagnosis) -> Markup {
    html! {
        @if let Some(census) = selection::census(diagnosis) {
            section.sites {
                h2 { "Where " (phrases::at_least(census)) (counted(census.total, "virtual thread was", "virtual threads were")) }
                @for group in census.groups.iter().take(LISTED_GROUPS) {
                    details {
                        summary {
                            b.share { (number(group.count)) }
                            span.cause { (group.state.map_or("changing state", phrases::state)) }
                            @if group.stack == Stack::default() { "not yet started" }
                            @else { code { (place(group.stack.place().map(Frame::name).as_deref())) } }
                            small { (escape(group.waits_for.as_deref().unwrap_or_default())) }
                        }
                        (frames(&group.stack))
                    }
                }
            }
        }
    }
}

pub(super) fn place(frame: Option<&str>) -> Markup {
    html! { (escape(wording::full_place(frame))) }
}

/// `report.js` builds the same for an episode.
pub(super) fn frames(frames: &Stack) -> Markup {
    html! {
        ol.stack {
            @for frame in selection::shown(frames) {
                @let marks = phrases::marks(frame);
                li.jdk[frame.jdk].app[frame.app].guilty[!marks.is_empty()] { (escape(&phrases::position(frame))) b { (escape(&marks)) } }
            }
            @if let Some(gap) = frames.gap { li.gap { "Incomplete: " (phrases::gap_reason(gap)) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Tally, diagnose};
    use crate::model::{Verdict, samples};

    /// Which sites are open, given each one's thousandths of carrier time.
    fn open(verdict: Verdict, thousandths: &[u64]) -> Vec<bool> {
        let tally = Tally::from_iter([&samples::occupancy()]);
        let mut diagnosis = diagnose(&samples::jvm(), &tally, None, None);
        let site = |share: &u64| HeldSite {
            total_ns: diagnosis.time.total_ns() * share / 1000,
            ..diagnosis.sites[0].clone()
        };
        diagnosis.sites = thousandths.iter().map(site).collect();
        diagnosis.verdict = verdict;
        let page = held(&diagnosis).into_string();
        let details = page.split("<details").skip(1);
        details.map(|rest| rest.starts_with(" open")).collect()
    }

    #[test]
    fn the_first_two_harmful_sites_open_from_a_hundredth_of_carrier_time() {
        assert_eq!(open(Verdict::Starved, &[900, 10, 10]), [true, true, false]);
        assert_eq!(open(Verdict::Pinning, &[20, 9]), [true, false]);
        assert_eq!(open(Verdict::Pinning, &[9]), [false]);
        assert_eq!(open(Verdict::Healthy, &[900]), [false]);
    }
}
