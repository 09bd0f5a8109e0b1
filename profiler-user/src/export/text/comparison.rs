//! What `report --baseline` prints.

use std::io::{self, Write};

use super::page::TextPage;
use crate::model::Comparison;
use crate::wording::phrases::{self, rate, side};
use crate::wording::{counted, harm};

pub fn write_comparison(out: &mut impl Write, comparison: &Comparison) -> io::Result<()> {
    let mut page = TextPage::default();
    page.wrap("Baseline  ", side(&comparison.baseline));
    page.wrap("Current   ", side(&comparison.current));
    if let Some(gain) = harm::gain(comparison) {
        page.wrap("Gain      ", gain);
    }
    page.separate();
    if comparison.sites.is_empty() {
        page.line(0, "No carrier was held in either.");
    }
    let changed = comparison.changed_sites();
    for site in changed {
        let label = format!("{:8}", site.change.name().to_uppercase());
        page.wrap(&label, phrases::changed_site(site));
        page.line(
            2,
            format!("from {} to {}", rate(site.baseline), rate(site.current)),
        );
    }
    if let same @ 1.. = comparison.sites.len() - changed.len() {
        let sites = counted(same as u64, "site differs", "sites differ");
        page.wrap(
            "SAME    ",
            format!("{sites} by no more than two runs of the same code do."),
        );
    }
    page.drain_into(out)
}
