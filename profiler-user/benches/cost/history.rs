//! `pinwatch history` on a store that is full, read from its file and through a daemon.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pinwatch::model::Event;
use pinwatch::store::{History, StoreOptions};

use crate::harness::sandbox::PINWATCH;
use crate::report::megabytes;
use crate::timing::{command_ms, median};
use crate::watcher::Daemon;
use crate::workload::Workload;
use crate::{harness::jdk, print_head, synthetic};

const QUERIES: [&str; 4] = [
    "--order=longest",
    "--order=newest",
    "--frame=NoSuchClass",
    "--output=/dev/null",
];
/// For each megabyte of its limit. That makes the store drop its oldest.
const EPISODES_PER_MEGABYTE: u64 = 3000;
/// The store refuses more in one commit. Stopping it makes it commit without waiting for its period.
const EPISODES_PER_COMMIT: u64 = 2000;

pub fn run() {
    print_head("Limit, MB | File, MB | Query | From the file, ms | By the daemon");
    let workload = Workload::start(jdk::release(21), "bench_sleep 1 100");
    for limit in [25, 256] {
        let folder = tempfile::tempdir().unwrap();
        fill(StoreOptions {
            directory: folder.path().into(),
            max_bytes: limit * 1_000_000,
            ..StoreOptions::default()
        });
        let size = megabytes(&folder.path().join("history-v1.redb"));
        let state = format!("--state-dir={}", folder.path().display());
        let time = |command: &mut Command, query: &str| {
            command.args(["--since=7d", query]);
            median(|| command_ms(command))
        };
        let direct =
            QUERIES.map(|query| time(Command::new(*PINWATCH).args(["history", &state]), query));
        let daemon = Daemon::with_flags(
            [workload.pid()],
            &[&state, &format!("--history-max-size={limit}MB")],
        );
        for (query, direct) in QUERIES.into_iter().zip(direct) {
            let served = time(&mut daemon.client("history"), query);
            println!("| {limit} | {size:.0} | `{query}` | {direct:.0} | {served:.0} |");
        }
        daemon.stop();
    }
}

/// The episodes are made long, since the store keeps only a sample of short ones.
fn fill(options: StoreOptions) {
    let episodes = options.max_bytes / 1_000_000 * EPISODES_PER_MEGABYTE;
    let mut history = History::start(options.clone());
    let mut jvm = None;
    synthetic::generate(episodes, "", |mut event| {
        match &mut event {
            Event::Attached(_) => jvm = Some(event.clone()),
            Event::Occupancy(window) => Arc::make_mut(window).start_time = SystemTime::now(),
            Event::Episode(episode) => {
                let episode = Arc::make_mut(episode);
                episode.start_time = SystemTime::now();
                episode.duration_ns = 250_000_000 + episode.id * 7919 % 1_000_000 * 1000;
                if episode.id % EPISODES_PER_COMMIT == 0 {
                    history.stop(Duration::from_secs(60));
                    history = History::start(options.clone());
                    history.offer(jvm.as_ref().unwrap());
                }
            }
            _ => {}
        }
        history.offer(&event);
    });
    history.stop(Duration::from_secs(60));
}
