//! Prints events on a thread of its own, so that a reader who stalls cannot block a signal.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::flags::Format;
use crate::export::{json, text};
use crate::model::Event;

/// Short, since a backlog belongs in the hub, which counts what it drops.
const QUEUE_LENGTH: usize = 64;
const STALL_LIMIT: Duration = Duration::from_secs(3);

pub(super) enum PrintJob {
    Event(Event),
    /// Time to sum up what was folded.
    Tick,
}

pub(super) struct Printer {
    /// Closes if the output fails.
    pub(super) jobs: mpsc::Sender<PrintJob>,
    thread: JoinHandle<io::Result<()>>,
    progressed: Arc<AtomicBool>,
}

impl Printer {
    pub(super) fn start(format: Format) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE_LENGTH);
        let progressed = Arc::new(AtomicBool::new(false));
        let flag = progressed.clone();
        let thread = spawn_blocking(move || print(queue, format, &flag));
        Self {
            jobs,
            thread,
            progressed,
        }
    }

    /// Waits until everything is written.
    pub(super) async fn finish(self) -> io::Result<()> {
        drop(self.jobs);
        self.thread.await?
    }

    /// Completes once nothing has been printed for a while.
    pub(super) fn stalled(&self) -> impl Future<Output = ()> + use<> {
        let progressed = self.progressed.clone();
        async move {
            loop {
                progressed.store(false, Ordering::Relaxed);
                tokio::time::sleep(STALL_LIMIT).await;
                if !progressed.load(Ordering::Relaxed) {
                    return;
                }
            }
        }
    }
}

fn print(
    mut queue: mpsc::Receiver<PrintJob>,
    format: Format,
    progressed: &AtomicBool,
) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut renderer = text::Renderer::default();
    while let Some(job) = queue.blocking_recv() {
        match (job, format) {
            (PrintJob::Event(event), Format::Json) => json::write_event(&mut out, &event)?,
            (PrintJob::Event(event), Format::Text) => renderer.write_event(&mut out, &event)?,
            (PrintJob::Tick, _) => renderer.write_repeats(&mut out)?,
        }
        out.flush()?;
        progressed.store(true, Ordering::Relaxed);
    }
    renderer.write_repeats(&mut out)?;
    out.flush()
}

/// Completes when the reader of stdout has gone, which a write would show only at the next event.
pub(super) async fn reader_gone() {
    let hangup = spawn_blocking(|| {
        // With no event asked for, poll reports only errors and hang-ups.
        let stdout = io::stdout();
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None))
    });
    if !matches!(hangup.await, Ok(Ok(_))) {
        std::future::pending().await
    }
}
