//! What `run` prints. The outcome comes last, where a build log is read first.

use std::io::{self, Write};

use super::diagnosis::{advice, stacks};
use super::page::TextPage;
use crate::model::{GateResult, HeldSite};
use crate::wording::{self, duration, phrases};

/// Sites over the budget are always listed.
const LISTED_SITES: usize = 8;
const FULL_SITES: usize = 5;

pub fn write_gate_result(out: &mut impl Write, result: &GateResult) -> io::Result<()> {
    let mut page = TextPage::default();
    page.line(0, "");
    if !result.sites.is_empty() {
        page.line(0, "Where carriers were held");
    }
    let mut listed = 0;
    let mut full = 0;
    for (index, judged) in result.sites.iter().enumerate() {
        if index >= LISTED_SITES && judged.breach.is_none() {
            continue;
        }
        listed += 1;
        page.ranked(index, site_title(&judged.site));
        page.wrap("    ", phrases::statistics(&judged.site));
        let is_to_blame =
            judged.breach.is_some() || index == 0 && !result.share_breaches.is_empty();
        if is_to_blame && full < FULL_SITES {
            full += 1;
            stacks(&mut page, &judged.site);
            advice(&mut page, &judged.site);
            page.separate();
        }
    }
    if listed < result.sites.len() {
        page.line(1, format!("... and {} more", result.sites.len() - listed));
    }
    for (label, sites, limit) in [
        ("Excused: ", &result.allowed, usize::MAX),
        ("As in the baseline: ", &result.known, usize::MAX),
        // A cold start can prepare classes at hundreds of sites.
        (
            "Once for each class: ",
            &result.class_preparation,
            LISTED_SITES,
        ),
    ] {
        for site in sites.iter().take(limit) {
            page.wrap(
                label,
                format!("{}, {}", site_title(site), duration(site.total_ns)),
            );
        }
        if let more @ 1.. = sites.len().saturating_sub(limit) {
            page.line(1, format!("... and {more} more"));
        }
        listed += sites.len();
    }
    if listed != 0 {
        page.separate();
    }

    page.line(0, format!("pinwatch: {}", wording::gate_outcome(result)));
    let unsaid = result.breaches().count().saturating_sub(LISTED_SITES);
    let sentences = result
        .breaches()
        .take(LISTED_SITES)
        .map(ToString::to_string)
        .chain((unsaid != 0).then(|| format!("... and {unsaid} more")))
        .chain(wording::uncertainties(result))
        .chain(result.remarks.iter().map(ToString::to_string));
    for sentence in sentences {
        page.bullet(sentence);
    }
    page.drain_into(out)
}

/// Such as `monitor_held in com.shop.Db.query, under com.shop.Cache.get`. It is not escaped.
pub fn site_title(site: &HeldSite) -> String {
    phrases::site(site.cause, &site.frame, &site.guilty_frame)
}

/// Escaped lines with the figures, the stack and the fix.
pub fn site_details(site: &HeldSite) -> String {
    let mut page = TextPage::default();
    page.line(0, phrases::statistics(site));
    stacks(&mut page, site);
    advice(&mut page, site);
    page.take_text()
}
