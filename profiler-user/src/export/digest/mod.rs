//! What the reports need of a recording, in a few dozen bytes an episode.

mod symbols;
mod timeline;

use std::collections::BTreeSet;

use indexmap::IndexMap;
pub(super) use symbols::{StackId, Symbols};
pub(super) use timeline::{STATES, Span, Timeline};

use crate::analysis::{AppPackages, JvmObserver, JvmTable, LongRunSummary};
use crate::model::{
    Cause, Diagnosis, Episode, Event, Frame, Link, Note, Occupancy, Recorded, ThreadState,
};
use crate::wording::{self, phrases};

pub struct Digest {
    pub(super) symbols: Symbols,
    /// The worst verdict first.
    pub(super) jvms: Vec<JvmReport>,
}

/// All that is known of one JVM.
pub(super) struct JvmReport {
    pub diagnosis: Diagnosis,
    /// These add up to the diagnosis's sites.
    pub held: IndexMap<(Cause, StackId), StackTotal>,
    /// The wall time of all virtual threads, in nanoseconds. Empty if none was sampled.
    pub wall: IndexMap<(WallState, StackId), u64>,
    pub timeline: Timeline,
    /// The wait chain of a deadlock, or else of the longest episode that has one.
    pub chain: Vec<Link>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct StackTotal {
    pub count: u64,
    pub held_ns: u64,
}

/// What the threads with one stack were doing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct WallState {
    state: Option<ThreadState>,
    pub mounted: bool,
}

impl WallState {
    pub fn name(self) -> &'static str {
        self.state.map_or("unknown", ThreadState::name)
    }

    /// As the last frame of a stack. It says so if a thread waits on its carrier.
    pub fn label(self) -> String {
        let runs = matches!(
            self.state,
            Some(ThreadState::Running | ThreadState::InNative)
        );
        let suffix = if self.mounted && !runs {
            "_mounted"
        } else {
            ""
        };
        format!("{}{suffix}", self.name())
    }
}

#[derive(Default)]
pub struct Digester {
    symbols: Symbols,
    builders: JvmTable<JvmReportBuilder>,
    app_packages: AppPackages,
}

struct JvmReportBuilder {
    summary: LongRunSummary,
    /// A recording that was cut short has none.
    diagnosis: Option<Diagnosis>,
    held: IndexMap<(Cause, StackId), StackTotal>,
    wall: IndexMap<(WallState, StackId), u64>,
    timeline: Timeline,
    chain: (u64, Vec<Link>),
}

impl JvmObserver for JvmReportBuilder {
    fn new(pid: u32) -> Self {
        Self {
            summary: LongRunSummary::new(pid),
            diagnosis: None,
            held: IndexMap::new(),
            wall: IndexMap::new(),
            timeline: Timeline::default(),
            chain: (0, Vec::new()),
        }
    }

    fn observe(&mut self, event: &Event) {
        self.summary.observe(event);
    }
}

impl Digester {
    pub fn new(app_packages: AppPackages) -> Self {
        Self {
            app_packages,
            ..Self::default()
        }
    }

    pub fn add(&mut self, item: &Recorded) {
        match item {
            Recorded::Event(event) => {
                let mut event = event.clone();
                self.app_packages.mark(&mut event);
                if let Event::Occupancy(window) = &event {
                    self.add_window(window);
                }
                self.builders.observe(&event);
            }
            Recorded::Episode(episode, stack) => {
                let stack = self.symbols.stack(&self.app_packages.marked(stack));
                self.add_episode(episode, stack);
            }
            Recorded::Diagnosis(diagnosis) => {
                let builder = self.builders.get(diagnosis.jvm.pid);
                if self.app_packages.0.is_empty() {
                    builder.diagnosis = Some(Diagnosis::clone(diagnosis));
                } else if let Some(census) = diagnosis.census.clone() {
                    // The stored sentences name other frames, so the windows are judged again.
                    builder.summary.state.add_census(census);
                }
            }
        }
    }

    fn add_window(&mut self, window: &Occupancy) {
        let builder = self.builders.get(window.pid);
        let is_first = builder.timeline.columns.is_empty();
        for site in &window.sites {
            let key = (site.site.cause, self.symbols.site_stack(&site.site));
            let total = builder.held.entry(key).or_default();
            total.count += site.new_episodes(is_first);
            total.held_ns += site.held_ns;
        }
        for total in &window.wall {
            let state = WallState {
                state: total.state,
                mounted: total.mounted,
            };
            let key = (state, self.symbols.wall_stack(&total.stack));
            let sum_ns = builder.wall.entry(key).or_default();
            *sum_ns = sum_ns.saturating_add(total.thread_ns);
        }
        builder.timeline.add_window(window);
    }

    fn add_episode(&mut self, episode: &Episode, stack: StackId) {
        let builder = self.builders.get(episode.pid);
        if episode.wait_chain.len() > 1 && episode.duration_ns >= builder.chain.0 {
            builder.chain = (episode.duration_ns, episode.wait_chain.clone());
        }
        let (thread, owner) = (episode.virtual_thread.as_ref(), episode.owner.as_ref());
        let mut text = |text: Option<String>| self.symbols.text(text);
        let span = Span {
            start_ns: builder
                .timeline
                .wall_ns(episode.start_time, episode.start_monotonic_ns),
            duration_ns: episode.duration_ns,
            lane: builder.timeline.lane(&episode.carrier),
            cause: episode.cause,
            is_open: episode.ending.is_none(),
            stack,
            thread: text(thread.map(|it| wording::thread(it.id, it.name.as_deref()))),
            target: text(target(episode)),
            owner: text(owner.map(phrases::info)),
        };
        builder.timeline.add_span(episode.id, span);
    }

    pub fn finish(self) -> Digest {
        let builders = self.builders.into_all().into_iter();
        let mut jvms: Vec<JvmReport> = builders
            .map(|builder| builder.finish(&self.symbols))
            .collect();
        jvms.sort_by_key(|JvmReport { diagnosis, .. }| {
            let held_ns = diagnosis.time.held_total_ns();
            (
                !diagnosis.has_carriers(),
                diagnosis.verdict,
                std::cmp::Reverse(held_ns),
            )
        });
        Digest {
            symbols: self.symbols,
            jvms,
        }
    }
}

impl JvmReportBuilder {
    fn finish(mut self, symbols: &Symbols) -> JvmReport {
        self.timeline.finish();
        let diagnosis = self.diagnosis.unwrap_or_else(|| self.summary.diagnosis());
        // A diagnosis counts at least one episode at each site, even if its start was missed.
        let place =
            |(cause, stack): (Cause, StackId)| (cause, symbols.place(stack).map(Frame::name));
        let counted = self.held.iter().filter(|(_, total)| total.count != 0);
        let mut counted: BTreeSet<_> = counted.map(|(key, _)| place(*key)).collect();
        for (key, total) in self.held.iter_mut().filter(|(_, total)| total.count == 0) {
            total.count = counted.insert(place(*key)).into();
        }
        let deadlock = diagnosis
            .deadlock
            .as_ref()
            .or(self.summary.last_deadlock.as_ref());
        JvmReport {
            chain: deadlock.map_or(self.chain.1, |deadlock| deadlock.links.clone()),
            diagnosis,
            held: self.held,
            wall: self.wall,
            timeline: self.timeline,
        }
    }
}

impl Digest {
    pub fn has_wall_time(&self) -> bool {
        self.jvms.iter().any(|report| !report.wall.is_empty())
    }

    /// Puts a note first in each JVM's notes.
    pub fn note(&mut self, note: Note) {
        self.jvms
            .iter_mut()
            .for_each(|report| report.diagnosis.prepend_note(note.clone()));
    }

    /// The worst verdict first.
    pub fn diagnoses(&self) -> Vec<&Diagnosis> {
        self.jvms.iter().map(|report| &report.diagnosis).collect()
    }
}

/// What the thread waited for, in a few words.
fn target(episode: &Episode) -> Option<String> {
    let syscall = episode.syscall.as_ref();
    let endpoint = episode.endpoint.as_ref().map(wording::stalls::endpoint);
    endpoint
        .or_else(|| {
            episode.waits_for.clone().map(|mut resource| {
                resource.address = None;
                wording::resource(&resource)
            })
        })
        .or_else(|| syscall.and_then(|call| call.path.clone().or(call.peer.clone())))
        .or_else(|| episode.native_call.as_ref()?.function.clone())
}
