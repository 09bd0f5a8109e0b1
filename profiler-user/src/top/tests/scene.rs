//! A made-up JVM and a screen that shows it.

use std::sync::Arc;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::crossterm::event::KeyCode;

use crate::model::samples::{self, MILLISECOND};
use crate::model::*;
use crate::top::{TopState, action, draw};

pub const WINDOW_NS: u64 = 100 * MILLISECOND;

pub struct Scene {
    pub state: TopState,
    pub pid: u32,
    pub now_ns: u64,
}

impl Scene {
    pub fn new() -> Self {
        Self::of(samples::jvm())
    }

    pub fn of(jvm: Jvm) -> Self {
        let mut scene = Self {
            state: TopState::default(),
            pid: 0,
            now_ns: samples::episode().start_monotonic_ns,
        };
        scene.attach(jvm);
        scene
    }

    /// Two carriers that sleep in a cache more and more, with one episode open.
    pub fn starved() -> Self {
        let mut scene = Self::new();
        scene.play(10, |_| window(&[0, 0], 0));
        scene.play(10, |step| window(&[step * 10, 0], step));
        scene.open(samples::full_episode());
        scene.play(50, |step| {
            let mut window = window(&[100, 90], 10 + step);
            window
                .sites
                .push(site_total(&samples::full_episode(), 1, 190));
            window.sites[1].held_ns = MILLISECOND;
            window
        });
        scene
    }

    pub fn attach(&mut self, jvm: Jvm) {
        self.pid = jvm.pid;
        self.state.apply(&Event::Attached(jvm.into()));
    }

    pub fn play(&mut self, windows: u64, window: impl Fn(u64) -> Occupancy) {
        for step in 0..windows {
            self.state.apply(&Event::Occupancy(Arc::new(Occupancy {
                pid: self.pid,
                start_monotonic_ns: self.now_ns,
                ..window(step)
            })));
            self.now_ns += WINDOW_NS;
        }
    }

    /// Opens the episode now, on the first carrier.
    pub fn open(&mut self, mut episode: Episode) {
        episode.carrier.tid = 1;
        self.state.apply(&Event::Episode(Arc::new(Episode {
            ending: None,
            start_monotonic_ns: self.now_ns,
            ..episode
        })));
    }

    pub fn press(&mut self, keys: impl IntoIterator<Item = KeyCode>) {
        self.state.use_fixed_wording();
        for key in keys {
            self.state.act(action(key.into()).unwrap());
        }
    }

    pub fn buffer(&mut self, width: u16, height: u16, colour: bool) -> Buffer {
        self.state.use_fixed_wording();
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let drawn = terminal.draw(|frame| draw(frame, &mut self.state, colour));
        drawn.unwrap().buffer.clone()
    }

    pub fn screen(&mut self, width: u16, height: u16) -> String {
        let buffer = self.buffer(width, height, true);
        let mut screen = String::new();
        for y in 0..height {
            let (mut line, mut x) = (String::new(), 0);
            while x < width {
                let symbol = buffer[(x, y)].symbol();
                line += symbol;
                x += symbol.cell_width().max(1);
            }
            screen += line.trim_end();
            screen += "\n";
        }
        screen
    }
}

/// Each carrier is held in the sample episode for so many milliseconds, and is otherwise running
/// if threads are `queued`, or else idle.
pub fn window(held_ms: &[u64], queued: u64) -> Occupancy {
    let carrier = |(tid, held_ms): (u32, &u64)| {
        let held_ns = held_ms * MILLISECOND;
        let rest_ns = WINDOW_NS - held_ns;
        let held = (held_ns != 0).then_some((Cause::MonitorHeld, held_ns));
        CarrierOccupancy {
            custom_scheduler: false,
            carrier: Carrier {
                tid,
                name: Some(format!("ForkJoinPool-1-worker-{tid}")),
            },
            time: CarrierTime {
                held_ns: held.into_iter().collect(),
                idle_ns: if queued == 0 { rest_ns } else { 0 },
                running_ns: if queued == 0 { 0 } else { rest_ns },
                ..CarrierTime::default()
            },
        }
    };
    let episodes = held_ms.iter().sum::<u64>() / 10;
    let site = (episodes != 0).then(|| site_total(&samples::episode(), episodes, 10));
    Occupancy {
        carrier_waits: Default::default(),
        missed_carriers: 0,
        lacks_cpu_samples: false,
        halt: None,
        pid: 0,
        start_time: samples::time(),
        start_monotonic_ns: 0,
        duration_ns: WINDOW_NS,
        carriers: (1..).zip(held_ms).map(carrier).collect(),
        pool: Some(Pool {
            parallelism: held_ms.len() as u32,
            size: held_ms.len() as u32,
            maximum: 256,
        }),
        queue: Queue {
            observed_ns: WINDOW_NS,
            nonempty_ns: queued.min(1) * WINDOW_NS,
            thread_ns: (queued * WINDOW_NS).into(),
            longest: queued,
        },
        sites: site.into_iter().collect(),
        cpu_sites: Vec::new(),
        uncaptured: 0,
        lost: 0,
        stalls: None,
        throttling: None,
        wall: Vec::new(),
    }
}

pub fn site_total(episode: &Episode, count: u64, each_ms: u64) -> SiteTotal {
    let mut durations = Durations::default();
    durations.record(each_ms * MILLISECOND, count);
    SiteTotal {
        target: None,
        site: Site::of(episode).into(),
        started: count,
        carried: 0,
        held_ns: count * each_ms * MILLISECOND,
        compensated_ns: 0,
        extra_carriers: 0,
        durations,
        open_ns: Vec::new(),
        owner: episode.owner.clone(),
    }
}
