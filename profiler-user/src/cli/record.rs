//! `pinwatch record`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use super::feed::{Feed, FeedArguments};
use super::flags;
use super::jvm_choice::{self, JvmChoice};
use super::outcome::tell;
use super::output::RecordingFile;
use super::signals::Signals;
use crate::model::{Census, Event, Filter};

pub(super) const FLUSH_PERIOD: Duration = Duration::from_secs(1);
/// How long the last count of the virtual threads may put off the end.
const CENSUS_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct RecordArguments {
    /// The JVM to record, until it ends: its PID, pod, container, unit or main class [default: every JVM]
    #[arg(value_parser = JvmChoice::parse)]
    jvm: Option<JvmChoice>,
    /// Where to save the recording
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Stop after this long, such as 30s or 5m [default: at Ctrl-C]
    #[arg(long, value_name = "D", value_parser = flags::duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Keep shorter episodes only in the totals; 0s keeps all
    #[arg(long, value_name = "D", default_value = "1ms", value_parser = flags::duration, allow_hyphen_values = true)]
    min_duration: Duration,
    #[command(flatten)]
    feed: FeedArguments,
}

struct RecordSession {
    feed: Feed,
    recording: RecordingFile,
    censuses: JoinSet<Result<Census>>,
}

pub(super) async fn run(arguments: RecordArguments) -> Result<()> {
    let pid = jvm_choice::resolve(&arguments.jvm, &arguments.feed.connection).await?;
    let mut signals = Signals::install()?;
    let filter = Filter {
        min_duration: arguments.min_duration,
        ..Filter::windows(pid.into_iter().collect())
    };
    let feed = tokio::select! {
        feed = Feed::open(&arguments.feed, filter) => feed?,
        () = signals.next() => bail!("interrupted before anything was recorded"),
    };
    let mut session = RecordSession {
        feed,
        recording: RecordingFile::create(&arguments.output)?,
        censuses: JoinSet::new(),
    };
    tell(format_args!(
        "recording to {}; Ctrl-C stops",
        arguments.output.display()
    ));
    let recorded = tokio::select! {
        result = session.forward(pid) => result,
        () = signals.next() => Ok(()),
        () = sleep(arguments.duration.unwrap_or(Duration::MAX)) => Ok(()),
    };
    let recorded = match recorded {
        Ok(()) => tokio::select! {
            result = session.wind_down() => result,
            () = signals.next() => Ok(()),
        },
        failed => failed,
    };
    // What was seen before a daemon went away is still worth having.
    let finished = session.recording.finish();
    recorded.and(finished)
}

impl RecordSession {
    /// Records until the feed or the JVM `until` ends. Cancelling this loses nothing.
    async fn forward(&mut self, until: Option<u32>) -> Result<()> {
        let mut flushes = interval(FLUSH_PERIOD);
        loop {
            tokio::select! {
                event = self.feed.next() => {
                    let Some(event) = event? else { return Ok(()) };
                    let jvms_before = self.recording.recorder.jvm_count();
                    self.recording.add(&event)?;
                    let is_new_jvm = self.recording.recorder.jvm_count() != jvms_before;
                    match event {
                        Event::Attached(jvm) if is_new_jvm => self.take_census(jvm.pid),
                        Event::Detached { pid } if Some(pid) == until => return Ok(()),
                        _ => {}
                    }
                }
                Some(Ok(Ok(census))) = self.censuses.join_next() => self.recording.recorder.add_census(census),
                _ = flushes.tick() => self.recording.flush()?,
            }
        }
    }

    /// The threads are counted once more, since load may have built up.
    async fn wind_down(&mut self) -> Result<()> {
        self.feed.stop().await;
        self.forward(None).await?;
        for pid in self.recording.recorder.live_pids() {
            self.take_census(pid);
        }
        let collect = async {
            while let Some(result) = self.censuses.join_next().await {
                if let Ok(Ok(census)) = result {
                    self.recording.recorder.add_census(census);
                }
            }
        };
        // A census that takes longer is left out of the diagnosis.
        let _ = timeout(CENSUS_PATIENCE, collect).await;
        Ok(())
    }

    fn take_census(&mut self, pid: u32) {
        self.censuses.spawn(self.feed.origin().census(pid));
    }
}
