//! Makes recordings of any size and with any names, without a JVM.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pinwatch::model::{
    Carrier, CarrierOccupancy, Deadlock, Durations, Episode, Event, Jvm, Occupancy, Recorded, Site,
    SiteTotal, Stack, VirtualThread,
};
use pinwatch::recording::{Recorder, RecordingReader};

pub const SAMPLE: &[u8] = include_bytes!("../../src/recording/recording-v1.pinwatch");
/// Markup, quotes, a semicolon, newlines, terminal escapes and a reversal of direction.
pub const HOSTILE: &str =
    "</script><img src=x onerror=alert(1)>\"'&;]]>\n\r\x1b[2J\u{9b}\u{202e}\u{ffff}";

const CARRIERS: u64 = 8;
const SITES: u64 = 50;
const DEPTH: u32 = 100;
/// Each carrier starts an episode this often, and is held for four fifths of the time.
const PERIOD_NS: u64 = 5_000_000;
const HELD_NS: u64 = PERIOD_NS / 5 * 4;
const EPISODES_PER_WINDOW: u64 = 20 * CARRIERS;

pub fn write(path: &Path, episodes: u64, suffix: &str) {
    let mut recorder = Recorder::start(BufWriter::new(File::create(path).unwrap())).unwrap();
    generate(episodes, suffix, |event| recorder.add(&event).unwrap());
    recorder.finish().unwrap();
}

/// Every thread has a name of its own, and all names end in `suffix`. If there is a suffix, the
/// JVM ends in a deadlock.
pub fn generate(episodes: u64, suffix: &str, mut add: impl FnMut(Event)) {
    let (mut jvm, mut episode, mut window, mut deadlock) = models();
    jvm.main = Some(format!("com.shop.Main{suffix}"));
    let site = |index: u64| {
        let mut frames = vec![episode.stack.frames[1].clone(); DEPTH as usize];
        for (depth, frame) in (0..).zip(&mut frames) {
            frame.class = format!("com.shop.Layer{depth}{suffix}").into();
            frame.method = format!("step{}", if depth < 3 { index } else { 0 }).into();
            frame.file = Some(format!("Layer{depth}{suffix}.java").into());
            frame.monitors.truncate(usize::from(depth == 1));
        }
        Arc::new(Site::new(
            episode.cause,
            Some(true),
            None,
            Stack {
                frames: frames.into(),
                gap: None,
            },
        ))
    };
    let sites: Vec<_> = (0..SITES).map(site).collect();
    let carrier = |index: u64| Carrier {
        tid: 5000 + index as u32,
        name: Some(format!("worker-{index}{suffix}")),
    };
    let (start_time, start_ns) = (window.start_time, window.start_monotonic_ns);
    window.duration_ns = EPISODES_PER_WINDOW / CARRIERS * PERIOD_NS;
    let mut time = pinwatch::model::CarrierTime::default();
    time.held_ns
        .insert(episode.cause, window.duration_ns / PERIOD_NS * HELD_NS);
    time.running_ns = window.duration_ns - time.held_total_ns();
    let occupancy = |index| CarrierOccupancy {
        custom_scheduler: false,
        carrier: carrier(index),
        time: time.clone(),
    };
    window.carriers = (0..CARRIERS).map(occupancy).collect();
    window.queue.observed_ns = window.duration_ns;

    add(Event::Attached(jvm.into()));
    for batch in 0..episodes.div_ceil(EPISODES_PER_WINDOW) {
        let site = &sites[(batch % SITES) as usize];
        episode.stack = site.stack.clone();
        for id in batch * EPISODES_PER_WINDOW..(batch + 1) * EPISODES_PER_WINDOW {
            let (offset_ns, name) = (id / CARRIERS * PERIOD_NS, format!("request-{id}{suffix}"));
            let episode = Episode {
                id,
                start_time: start_time + Duration::from_nanos(offset_ns),
                start_monotonic_ns: start_ns + offset_ns,
                duration_ns: HELD_NS,
                carrier: carrier(id % CARRIERS),
                virtual_thread: Some(VirtualThread {
                    id,
                    name: Some(name),
                }),
                ..episode.clone()
            };
            add(Event::Episode(episode.into()));
        }
        window.sites = vec![SiteTotal {
            site: site.clone(),
            started: EPISODES_PER_WINDOW,
            carried: 0,
            held_ns: EPISODES_PER_WINDOW * HELD_NS,
            durations: Durations::from_buckets([(HELD_NS, EPISODES_PER_WINDOW)], HELD_NS),
            open_ns: Vec::new(),
            ..window.sites[0].clone()
        }];
        add(Event::Occupancy(window.clone().into()));
        window.start_time += Duration::from_nanos(window.duration_ns);
        window.start_monotonic_ns += window.duration_ns;
    }
    if !suffix.is_empty() {
        deadlock.summary += suffix;
        (deadlock.links.iter_mut()).for_each(|link| link.waiter.thread.name = Some(suffix.into()));
        add(Event::Deadlock(deadlock.into()));
    }
}

/// The first of each in the sample.
fn models() -> (Jvm, Episode, Occupancy, Deadlock) {
    let mut reader = RecordingReader::open(SAMPLE).unwrap();
    let (mut jvm, mut episode, mut window, mut deadlock) = (None, None, None, None);
    while let Some(item) = reader.read().unwrap() {
        match item {
            Recorded::Event(Event::Attached(it)) => jvm = Some(it),
            Recorded::Event(Event::Occupancy(it)) => window = Some(Arc::unwrap_or_clone(it)),
            Recorded::Event(Event::Deadlock(it)) => deadlock = Some(Arc::unwrap_or_clone(it)),
            Recorded::Episode(it, stack) if episode.is_none() => {
                let stack = Arc::unwrap_or_clone(stack);
                episode = Some(Episode { stack, ..*it });
            }
            _ => {}
        }
    }
    (
        Arc::unwrap_or_clone(jvm.unwrap()),
        episode.unwrap(),
        window.unwrap(),
        deadlock.unwrap(),
    )
}
