//! A Trace Event file, with a process for each JVM and a track for each carrier.

use std::io::{self, Write};

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::Digest;
use super::digest::{JvmReport, Symbols};
use super::json::write_line;
use crate::model::Frame;
use crate::wording::{self, phrases};

/// Times are microseconds.
#[derive(Serialize)]
struct TraceSlice<'a> {
    ph: &'static str,
    pid: u32,
    tid: u32,
    ts: f64,
    dur: f64,
    cat: &'static str,
    name: &'a str,
    args: TraceDetails<'a>,
}

#[derive(Serialize)]
struct TraceDetails<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    virtual_thread: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    site: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    waits_for: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    owner: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    open: bool,
}

struct TraceEvents<W> {
    out: W,
    origin_ns: u64,
    separator: &'static [u8],
}

pub fn write(out: &mut impl Write, digest: &Digest) -> io::Result<()> {
    let starts = digest
        .jvms
        .iter()
        .filter_map(|report| report.timeline.start_ns());
    out.write_all(b"{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n")?;
    let mut events = TraceEvents {
        out,
        origin_ns: starts.min().unwrap_or(0),
        separator: b"",
    };
    for report in &digest.jvms {
        events.names(report)?;
        events.counters(report)?;
        events.slices(report, &digest.symbols)?;
    }
    events.out.write_all(b"]}\n")
}

impl<W: Write> TraceEvents<W> {
    fn add(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.out
            .write_all(std::mem::replace(&mut self.separator, b","))?;
        write_line(&mut self.out, event)
    }

    fn time(&self, time_ns: u64) -> f64 {
        time_ns.saturating_sub(self.origin_ns) as f64 / 1e3
    }

    fn names(&mut self, report: &JvmReport) -> io::Result<()> {
        let timeline = &report.timeline;
        let pid = report.diagnosis.jvm.pid;
        let name = phrases::jvm(&report.diagnosis.jvm);
        self.add(&json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}))?;
        for (tid, name) in timeline.lanes.keys().zip(timeline.lane_names()) {
            let args = json!({"name": name});
            self.add(
                &json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args}),
            )?;
        }
        Ok(())
    }

    fn counters(&mut self, report: &JvmReport) -> io::Result<()> {
        let pid = report.diagnosis.jvm.pid;
        for column in &report.timeline.columns {
            let held_ns: u64 = column.cells.values().map(|states| states[0]).sum();
            let held = held_ns as f64 / column.duration_ns.max(1) as f64;
            let ts = self.time(column.start_ns);
            let counter = |name: &str, args: Value| json!({"ph": "C", "name": name, "pid": pid, "ts": ts, "args": args});
            if let Some(mean) = column.queue.mean() {
                self.add(&counter("queued", json!({"threads": mean})))?;
            }
            self.add(&counter("held", json!({"carriers": held})))?;
        }
        Ok(())
    }

    fn slices(&mut self, report: &JvmReport, symbols: &Symbols) -> io::Result<()> {
        let tids: Vec<u32> = report.timeline.lanes.keys().copied().collect();
        let mut labels = HashMap::default();
        for span in &report.timeline.spans {
            let (name, site) = labels.entry((span.cause, span.stack)).or_insert_with(|| {
                let place = symbols.place(span.stack);
                let frame = place.map(Frame::name);
                let name = format!(
                    "{} in {}",
                    span.cause.name(),
                    wording::place(frame.as_deref())
                );
                (name, place.map(phrases::position).unwrap_or_default())
            });
            self.add(&TraceSlice {
                ph: "X",
                pid: report.diagnosis.jvm.pid,
                tid: tids[span.lane as usize],
                ts: self.time(span.start_ns),
                dur: span.duration_ns as f64 / 1e3,
                cat: span.cause.name(),
                name,
                args: TraceDetails {
                    virtual_thread: &symbols.texts[span.thread as usize],
                    site,
                    waits_for: &symbols.texts[span.target as usize],
                    owner: &symbols.texts[span.owner as usize],
                    open: span.is_open,
                },
            })?;
        }
        Ok(())
    }
}
