//! `pinwatch check`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;

use super::early_deadlock;
use super::feed::{Feed, FeedArguments};
use super::flags::{self, Format};
use super::jvm_choice::{self, JvmChoice};
use super::list;
use super::outcome::{ERROR_STATUS, FINDING_STATUS, print};
use super::progress::Progress;
use super::signals::Signals;
use crate::engine::Probing;
use crate::export::{json, text};
use crate::model::{Diagnosis, Filter, Verdict};

/// The probes go with the process anyway, so an engine that hangs is not waited for.
const STOP_LIMIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct CheckArguments {
    /// The JVM to check: its PID, pod, container, unit or main class [default: every JVM]
    #[arg(value_parser = JvmChoice::parse)]
    jvm: Option<JvmChoice>,
    /// How long to observe; a deadlock is reported at once
    #[arg(long, value_name = "D", default_value = "5s", value_parser = flags::duration, allow_hyphen_values = true)]
    duration: Duration,
    /// How to print the verdict
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    feed: FeedArguments,
}

pub(super) async fn run(arguments: CheckArguments) -> Result<ExitCode> {
    let mut signals = Signals::install()?;
    let mut printer = VerdictPrinter {
        format: arguments.format,
        status: None,
    };
    let start = tokio::select! {
        start = start(&arguments) => start?,
        () = signals.next() => bail!("interrupted before anything was seen"),
    };
    let (mut feed, pids) = match start {
        Start::Observing(feed, pids) => (feed, pids),
        Start::Deadlocked(diagnosis) => {
            printer.print(&diagnosis)?;
            return Ok(FINDING_STATUS.into());
        }
    };
    let mut session = feed.start_check(&pids, arguments.duration);
    let mut progress = Progress::start(arguments.duration);
    let observed = loop {
        tokio::select! {
            event = feed.next() => match event {
                Ok(Some(event)) => session.observe(&event),
                ended => break ended.map(drop),
            },
            diagnosis = session.next() => {
                let Some(diagnosis) = diagnosis else { break Ok(()) };
                progress.clear();
                printer.print(&diagnosis)?;
            }
            () = progress.tick() => progress.show(&session),
            () = signals.next() => break Ok(()),
        }
    };
    progress.clear();
    for diagnosis in session.so_far() {
        printer.print(&diagnosis)?;
    }
    let _ = timeout(STOP_LIMIT, feed.stop()).await;
    observed?;
    Ok(printer.status.unwrap_or(ERROR_STATUS).into())
}

enum Start {
    /// With the JVMs to judge.
    Observing(Feed, Vec<u32>),
    Deadlocked(Box<Diagnosis>),
}

async fn start(arguments: &CheckArguments) -> Result<Start> {
    let pid = jvm_choice::resolve(&arguments.jvm, &arguments.feed.connection).await?;
    let filter = Filter::windows(pid.into_iter().collect());
    let opening = Feed::open_with(&arguments.feed, filter, Probing::IfPossible);
    let Some(pid) = pid else {
        let feed = opening.await?;
        let pids = list::watchable(feed.origin().jvms().await?)?;
        return Ok(Start::Observing(feed, pids));
    };
    // As a task it stops its engine in good order, even once nobody waits for it.
    let early = tokio::spawn(early_deadlock::explain(
        arguments.feed.clone(),
        pid,
        arguments.duration,
    ));
    tokio::select! {
        feed = opening => Ok(Start::Observing(feed?, vec![pid])),
        Ok(Some(diagnosis)) = early => Ok(Start::Deadlocked(diagnosis.into())),
    }
}

struct VerdictPrinter {
    format: Format,
    /// The worst so far.
    status: Option<u8>,
}

impl VerdictPrinter {
    fn print(&mut self, diagnosis: &Diagnosis) -> Result<()> {
        let is_first = self.status.is_none();
        self.status = self.status.max(Some(match diagnosis.verdict {
            Verdict::Healthy => 0,
            Verdict::Unknown => ERROR_STATUS,
            Verdict::Deadlocked
            | Verdict::Starved
            | Verdict::Saturated
            | Verdict::Bottlenecked
            | Verdict::Pinning => FINDING_STATUS,
        }));
        print(|out| match self.format {
            Format::Json => json::write_line(out, diagnosis),
            Format::Text if is_first => text::write_diagnosis(out, diagnosis),
            Format::Text => writeln!(out).and_then(|()| text::write_diagnosis(out, diagnosis)),
        })
    }
}
