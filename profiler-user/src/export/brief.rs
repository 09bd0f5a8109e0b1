//! What follows the verdict on the first screen, in the terminal and in the HTML: whose code it is, and the fix.

use super::selection;
use crate::model::{Diagnosis, Frame, HeldSite, Stack, Verdict};
use crate::wording::{phrases, short_frame, stalls};

pub(super) struct Brief<'a> {
    /// Each with its label.
    pub rows: Vec<(&'static str, String)>,
    /// The diagnosis's notes, but for the one that is in a row.
    pub notes: Vec<&'a str>,
    /// The rows have the first site's advice.
    pub covers_first_site: bool,
}

impl<'a> Brief<'a> {
    pub fn of(diagnosis: &'a Diagnosis) -> Self {
        let finding = |codes: &[&str]| {
            let of_code = |code: &&str| diagnosis.findings.iter().find(|it| it.code == *code);
            codes.iter().find_map(of_code).map(|it| it.text.clone())
        };
        let mut covers_first_site = false;
        let first_site = diagnosis
            .sites
            .first()
            .filter(|_| selection::harmful_sites(diagnosis) != 0);
        let rows = match (diagnosis.verdict, finding(&["deadlock_advice"]), first_site) {
            (Verdict::Bottlenecked, ..) => vec![
                (
                    "Code",
                    diagnosis.bottlenecks.first().and_then(|it| code(&it.stack)),
                ),
                ("Behind", finding(&["bottleneck_holder"])),
                ("Fix", finding(&["bottleneck_advice"])),
            ],
            (Verdict::Saturated, ..) => vec![
                (
                    "Code",
                    diagnosis.cpu_sites.first().and_then(|it| code(&it.stack)),
                ),
                ("Fix", finding(&["thread_local", "no_preemption"])),
            ],
            (_, Some(advice), _) => {
                let stacks = diagnosis
                    .deadlock
                    .iter()
                    .flat_map(|it| &it.links)
                    .flat_map(|it| &it.waiter.stack);
                vec![("Code", { stacks }.find_map(code)), ("Fix", Some(advice))]
            }
            (_, None, Some(site)) => {
                covers_first_site = true;
                let mut rows = vec![("Code", code(&site.stack))];
                rows.extend(
                    site_rows(site)
                        .into_iter()
                        .map(|(label, text)| (label, Some(text))),
                );
                rows
            }
            _ => Vec::new(),
        };
        let rows = Vec::from_iter(
            rows.into_iter()
                .filter_map(|(label, text)| Some((label, text?))),
        );
        let notes = diagnosis.notes.iter().map(String::as_str);
        Self {
            notes: notes
                .filter(|note| rows.iter().all(|(_, text)| text != note))
                .collect(),
            rows,
            covers_first_site,
        }
    }
}

/// What is known of a site besides its stack, each with its label.
pub fn site_rows(site: &HeldSite) -> Vec<(&'static str, String)> {
    let rows = [
        ("Callers", phrases::callers(site)),
        ("Waits on", site.endpoint.as_ref().map(stalls::endpoint)),
        (
            "Native",
            site.native_call.as_ref().map(phrases::native_call),
        ),
        ("Fix", Some(site.advice.clone())),
        (
            "Source",
            site.library_fix.as_ref().map(|fix| fix.source.clone()),
        ),
        (
            "Gain",
            site.forecast.as_ref().map(|forecast| forecast.text.clone()),
        ),
    ];
    rows.into_iter()
        .filter_map(|(label, text)| Some((label, text?)))
        .collect()
}

/// The application's innermost line. A proxy has none, so it is named with the line that calls it.
fn code(stack: &Stack) -> Option<String> {
    let innermost = stack.app_frame()?;
    let has_source = |frame: &&Frame| frame.line.is_some() && *frame.class == *frame.source_class();
    let name = || short_frame(&innermost.source_name()).to_owned();
    Some(match stack.app_frames().find(has_source) {
        Some(frame) if std::ptr::eq(frame, innermost) => phrases::position(frame),
        Some(caller) => format!("{}, called at {}", name(), phrases::position(caller)),
        None => innermost.source_name(),
    })
}
