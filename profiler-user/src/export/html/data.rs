//! What the charts draw, as gzipped JSON in base64. No name can end its element from in there.

use std::io::{self, BufWriter};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderStringWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Serialize, Serializer};

use crate::export::digest::{JvmReport, STATES, Symbols, Timeline};
use crate::model::Cause;
use crate::wording::{escape, phrases};

/// A list that is written as it is made, since it may have millions of items.
struct LazyList<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for LazyList<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// `report.js` names the parts.
pub(super) fn pack(symbols: &Symbols, reports: &[JvmReport]) -> io::Result<String> {
    let safe = |text: String| escape(&text).into_owned();
    let frames = symbols.frames.iter().map(|frame| {
        let texts = [
            frame.name(),
            phrases::position(frame),
            phrases::marks(frame),
        ];
        (texts.map(safe), frame.jdk, frame.app)
    });
    let stacks = symbols
        .stacks
        .iter()
        .map(|(frames, gap)| (frames, gap.map(phrases::gap_reason)));
    let data = (
        LazyList(Cause::ALL.iter().map(|cause| cause.name())),
        STATES,
        LazyList(frames),
        LazyList(stacks),
        LazyList(symbols.texts.iter().map(|text| escape(text))),
        LazyList(reports.iter().map(report)),
    );
    let packer = GzEncoder::new(EncoderStringWriter::new(&STANDARD), Compression::fast());
    let mut buffer = BufWriter::new(packer);
    serde_json::to_writer(&mut buffer, &data)?;
    Ok(buffer.into_inner()?.finish()?.into_inner())
}

fn report(report: &JvmReport) -> impl Serialize {
    let held = report.held.iter().map(|((cause, stack), total)| {
        [
            *cause as u64,
            (*stack).into(),
            total.count,
            total.held_ns / 1000,
        ]
    });
    let wall = report.wall.iter();
    let wall = wall.map(|((state, stack), time_ns)| (state.label(), stack, time_ns / 1000));
    (LazyList(held), timeline(&report.timeline), LazyList(wall))
}

/// Times are microseconds from the origin, which is milliseconds since 1970.
fn timeline(timeline: &Timeline) -> impl Serialize {
    let origin_ms = timeline.start_ns().unwrap_or(0) / 1_000_000;
    let time = move |time_ns: u64| (time_ns / 1000).saturating_sub(origin_ms * 1000);
    let columns = timeline.columns.iter().map(move |column| {
        let cells = column.cells.iter();
        let cells = cells.map(|(lane, states)| (lane, states.map(|state_ns| state_ns / 1000)));
        (
            time(column.start_ns),
            time(column.end_ns()),
            column.queue.mean(),
            LazyList(cells),
        )
    });
    let spans = timeline.spans.iter().flat_map(move |span| {
        [
            span.lane.into(),
            time(span.start_ns),
            span.duration_ns / 1000,
            span.cause as u64,
            span.is_open.into(),
            span.stack.into(),
            span.thread.into(),
            span.target.into(),
            span.owner.into(),
        ]
    });
    let lanes: Vec<String> = timeline
        .lane_names()
        .map(|name| escape(&name).into_owned())
        .collect();
    (origin_ms, lanes, LazyList(columns), LazyList(spans))
}
