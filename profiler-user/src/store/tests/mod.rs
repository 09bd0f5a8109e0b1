//! Drives the intake and the writer by hand, with a clock of its own.

mod failures;
mod format;
mod incidents;
mod limits;
mod queries;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::entry::{SECOND, now_ns, time};
use super::intake::Intake;
use super::writer::{StoreWriter, lock};
use super::{HistoryReader, StoreOptions, file};
use crate::model::samples::{self, MILLISECOND};
use crate::model::*;

const PID: u32 = 4711;

/// One run of a daemon. Its monotonic clock equals its wall clock.
struct Run {
    writer: StoreWriter,
    intake: Arc<Mutex<Intake>>,
    history_reader: HistoryReader,
    now_ns: u64,
    last_id: u64,
}

impl Run {
    /// Attached to one JVM, a month ago.
    fn new(directory: &Path) -> Self {
        Self::with(options(directory), now_ns() - 30 * 86_400 * SECOND)
    }

    fn with(options: StoreOptions, now_ns: u64) -> Self {
        Self::attached_to(jvm(PID), options, now_ns)
    }

    fn attached_to(jvm: Jvm, options: StoreOptions, now_ns: u64) -> Self {
        let intake = Arc::new(Mutex::new(Intake::new(
            "boot".into(),
            options.max_bytes,
            now_ns,
        )));
        let mut writer = StoreWriter::new(options, intake.clone());
        writer.reopen(|| {});
        let run = Self {
            history_reader: writer.history_reader.clone(),
            writer,
            intake,
            now_ns,
            last_id: 0,
        };
        run.offer(Event::Attached(jvm.into()));
        run
    }

    fn offer(&self, event: Event) {
        lock(&self.intake).offer(&event, self.now_ns);
    }

    /// Commits everything, even during a pause.
    fn commit(&mut self) {
        self.writer.step(self.now_ns, true);
    }

    /// One that ends now.
    fn episode(&mut self, duration_ns: u64) -> Episode {
        self.last_id += 1;
        Episode {
            id: self.last_id,
            start_time: time(self.now_ns - duration_ns),
            start_monotonic_ns: self.now_ns - duration_ns,
            duration_ns,
            ..samples::episode()
        }
    }

    fn pin(&mut self, duration_ns: u64) {
        let episode = self.episode(duration_ns);
        self.offer(Event::Episode(episode.into()));
    }

    /// Opens an episode of 250 ms.
    fn hold(&mut self) -> Episode {
        let episode = Episode {
            ending: None,
            ..self.episode(250 * MILLISECOND)
        };
        self.offer(Event::Episode(episode.clone().into()));
        episode
    }

    /// Lets the window's time pass, and returns it as it was offered.
    fn pass(&mut self, window: Occupancy) -> Occupancy {
        let window = Occupancy {
            start_time: time(self.now_ns),
            start_monotonic_ns: self.now_ns,
            ..window
        };
        self.now_ns += window.duration_ns;
        self.offer(Event::Occupancy(window.clone().into()));
        window
    }

    /// Returns the time.
    fn stop(mut self) -> u64 {
        self.commit();
        self.writer.close();
        self.now_ns
    }
}

fn options(directory: &Path) -> StoreOptions {
    StoreOptions {
        directory: directory.into(),
        ..StoreOptions::default()
    }
}

fn jvm(pid: u32) -> Jvm {
    Jvm {
        pid,
        start_time: Some(samples::time()),
        ..samples::jvm()
    }
}

fn idle() -> Occupancy {
    let carriers = (0..8).map(|index| CarrierOccupancy {
        custom_scheduler: false,
        carrier: Carrier {
            tid: 4730 + index,
            name: Some(format!("ForkJoinPool-1-worker-{index}")),
        },
        time: CarrierTime {
            idle_ns: SECOND,
            ..CarrierTime::default()
        },
    });
    Occupancy {
        carriers: carriers.collect(),
        queue: Queue {
            observed_ns: SECOND,
            ..Queue::default()
        },
        sites: Vec::new(),
        cpu_sites: Vec::new(),
        ..samples::occupancy()
    }
}

fn starved() -> Occupancy {
    let mut window = samples::occupancy();
    window.pool.as_mut().unwrap().parallelism = 1;
    window.queue.nonempty_ns = SECOND;
    window.queue.thread_ns = (60 * SECOND).into();
    window
}

fn matching(
    history_reader: &HistoryReader,
    filter: &HistoryFilter,
    order: EpisodeOrder,
) -> Vec<Episode> {
    let mut request = PageRequest {
        order,
        size: u32::MAX,
        token: String::new(),
    };
    let mut episodes = Vec::new();
    loop {
        let page = history_reader.episodes(filter, &request).unwrap();
        assert!(page.episodes.len() <= 1000);
        episodes.extend(page.episodes);
        request.token = page.next_token;
        if request.token.is_empty() {
            return episodes;
        }
    }
}

fn episodes(history_reader: &HistoryReader) -> Vec<Episode> {
    matching(
        history_reader,
        &HistoryFilter::default(),
        EpisodeOrder::Newest,
    )
}

fn summary(history_reader: &HistoryReader) -> HistorySummary {
    history_reader.summarize(&HistoryFilter::default()).unwrap()
}

fn replay(history_reader: &HistoryReader) -> Vec<Event> {
    let mut replay = history_reader.replay(&HistoryFilter::default()).unwrap();
    let parts =
        std::iter::from_fn(|| Some(replay.next_part().unwrap()).filter(|part| !part.is_empty()));
    parts.flatten().collect()
}

/// The directory as `kill -9` would leave it now.
fn snapshot(directory: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    fs::copy(file::path(directory), file::path(copy.path())).unwrap();
    copy
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into()));
    names.sort();
    names
}
