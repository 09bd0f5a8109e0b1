//! The timelines: one lane for each carrier, the queue beneath, and the legend.

use std::collections::BTreeSet;

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::cells::{self, Lines};
use super::glyphs;
use crate::top::state::{JvmScreen, MAX_SLICES, SLICE_NS, Scroll, SliceActivity, Slices};
use crate::wording::harm::wait_time;

const LABEL_WIDTH: usize = 10;
const VALUE_WIDTH: usize = 6;
const BARS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// The queue's scale goes at least this high, so that one waiting thread does not fill the bar.
const LEAST_SCALE: u64 = 8;

pub struct Lanes<'a> {
    view: &'a JvmScreen,
    width: usize,
    /// How many slices there is room for.
    columns: usize,
    legend: Lines,
}

impl<'a> Lanes<'a> {
    pub fn new(view: &'a JvmScreen, width: usize) -> Self {
        let columns = width
            .saturating_sub(LABEL_WIDTH + 1 + VALUE_WIDTH)
            .min(MAX_SLICES);
        Self {
            view,
            width,
            columns,
            legend: legend(view, columns, width),
        }
    }

    /// The heading, the queue and the legend.
    pub fn fixed_rows(&self) -> usize {
        2 + self.legend.len()
    }

    pub fn wanted_rows(&self) -> usize {
        self.view.timeline.lanes.len().max(1)
    }

    pub fn lines(self, rows: usize, scroll: &mut Scroll) -> Lines {
        let timeline = &self.view.timeline;
        let count = timeline.lanes.len();
        let mut lines = vec![self.heading()];
        if count == 0 && rows != 0 {
            lines.push("  No carrier has been seen yet.".dim().into());
        } else if count <= rows {
            lines.extend(timeline.lanes.keys().map(|tid| self.carrier(*tid)));
        } else if rows != 0 {
            let held = format!("{:.0}%", self.view.diagnosis.held_fraction() * 100.0);
            let label = format!("all {count}");
            lines.push(self.lane(&label, &timeline.all, glyphs::glyph, &held));
            let shown = scroll.fit(count, rows.saturating_sub(2));
            let order = self.view.most_held_first();
            lines.extend(order[shown.clone()].iter().map(|tid| self.carrier(*tid)));
            if !shown.is_empty() {
                let (above, below) = (shown.start, count - shown.end);
                let text = format!(
                    "{} hidden: {above} above, {below} below. Most held first; PgUp PgDn scroll.",
                    above + below
                );
                lines.push(Line::from(vec![indent(), text.italic()]));
            }
        }
        lines.push(self.queue());
        lines.extend(self.legend);
        lines
    }

    fn heading(&self) -> Line<'static> {
        let mut title = match self.view.diagnosis.pool {
            Some(pool) => format!(
                "Carriers: pool {}, parallelism {}, max {}",
                pool.size, pool.parallelism, pool.maximum
            ),
            None => "Carriers".into(),
        };
        if let Some(wait) = &self.view.diagnosis.carrier_wait {
            let [median, p99] = [wait.median_ns, wait.p99_ns].map(wait_time);
            title += &format!("; wait {median}, p99 {p99}");
        }
        let span = cells::duration(self.columns as u64 * SLICE_NS);
        let note = format!("{span} to now  held");
        let fits = title.len() + note.len() + 2 <= self.width;
        cells::rule(&title, if fits { &note } else { "" }, self.width)
    }

    fn carrier(&self, tid: u32) -> Line<'static> {
        let lane = &self.view.timeline.lanes[&tid];
        let label = match lane.name.as_deref() {
            None | Some("") => format!("{tid}"),
            // Every carrier's name starts with that of the pool.
            Some(name) => name.rfind("worker-").map_or(name, |at| &name[at..]).into(),
        };
        let held = match lane.alive {
            true => format!("{}%", self.view.held_percent(tid)),
            false => "gone".into(),
        };
        self.lane(&label, &lane.slices, glyphs::glyph, &held)
    }

    fn queue(&self) -> Line<'static> {
        let queue = &self.view.timeline.queue;
        let longest = queue.iter().take(self.columns).flatten().max();
        let scale = longest.map_or(LEAST_SCALE, |longest| LEAST_SCALE.max(*longest));
        let bar = |length: u64| match length {
            0 => "_".dim(),
            _ => {
                let height = (length as f64 / scale as f64 * BARS.len() as f64).ceil() as usize;
                BARS[height.clamp(1, BARS.len()) - 1].magenta()
            }
        };
        let latest = queue.front().copied().flatten();
        let latest = latest.map_or_else(|| "?".into(), cells::number);
        self.lane("queue", queue, bar, &latest)
    }

    fn lane<T: Copy>(
        &self,
        label: &str,
        slices: &Slices<T>,
        glyph: impl Fn(T) -> Span<'static>,
        value: &str,
    ) -> Line<'static> {
        let mut line = Line::from(cells::fit_tail(label, LABEL_WIDTH) + " ");
        line.extend((0..self.columns).rev().map(|age| {
            let slice = slices.get(age).copied().flatten();
            slice.map_or_else(|| " ".into(), &glyph)
        }));
        line.push_span(format!("{value:>VALUE_WIDTH$}"));
        line
    }
}

/// Explains the glyphs that are in view. The help page has them all.
fn legend(view: &JvmScreen, columns: usize, width: usize) -> Lines {
    let lanes = view.timeline.lanes.values();
    let mut seen = BTreeSet::from([SliceActivity::Running, SliceActivity::Idle]);
    seen.extend(lanes.flat_map(|lane| lane.slices.iter().take(columns).flatten()));
    let mut entries = Vec::new();
    for activity in &seen {
        let entry = match *activity {
            SliceActivity::Held { cause, .. } => glyphs::entry(glyphs::held(cause)),
            state => glyphs::entry(state),
        };
        entries.push(Line::from(entry.to_vec()));
    }
    entries.dedup();
    if seen
        .iter()
        .any(|activity| matches!(activity, SliceActivity::Held { mostly: false, .. }))
    {
        entries.push("small letter: briefly".into());
    }

    let mut lines: Lines = Vec::new();
    for entry in entries {
        match lines.last_mut() {
            Some(line) if line.width() + 2 + entry.width() <= width => {
                line.push_span("  ");
                line.extend(entry);
            }
            _ => lines.push([indent()].into_iter().chain(entry).collect()),
        }
    }
    lines
}

fn indent() -> Span<'static> {
    Span::raw("  ")
}
