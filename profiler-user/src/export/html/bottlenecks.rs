//! The bottlenecks, each with the threads that it waits behind.

use maud::{Markup, html};

use super::sites::{frames, place, rows};
use crate::model::{Bottleneck, Diagnosis};
use crate::wording::{escape, stalls};

pub(super) fn section(diagnosis: &Diagnosis) -> Markup {
    html! {
        @if !diagnosis.bottlenecks.is_empty() {
            section.sites.bottlenecks {
                h2 { "Bottlenecks" }
                @for (rank, bottleneck) in diagnosis.bottlenecks.iter().enumerate() {
                    details open[rank == 0] {
                        summary {
                            b { (escape(&bottleneck.name)) }
                            code { (place(bottleneck.place())) }
                            small { (stalls::figures(bottleneck)) }
                        }
                        (explanation(bottleneck))
                    }
                }
            }
        }
    }
}

fn explanation(bottleneck: &Bottleneck) -> Markup {
    html! {
        (rows(&[("Fix", stalls::advice(bottleneck.kind).into())]))
        (frames(&bottleneck.stack))
        @if let Some(endpoint) = &bottleneck.endpoint { p { "Behind " (escape(&stalls::endpoint(endpoint))) } }
        @for (rank, holder) in bottleneck.holders.iter().enumerate() {
            details open[rank == 0] {
                summary { (escape(&stalls::holder(bottleneck, holder))) }
                @if let Some(stack) = &holder.info.stack { (frames(stack)) }
            }
        }
    }
}
