//! `pinwatch watch`.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::feed::{Feed, FeedArguments};
use super::flags::{self, Format};
use super::jvm_choice::{self, JvmChoice};
use super::outcome::output_result;
use super::printer::{self, PrintJob, Printer};
use super::signals::Signals;
use crate::model::{Event, Filter};

const FOLD_PERIOD: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct WatchArguments {
    /// The JVM to watch, until it ends: its PID, pod, container, unit or main class [default: every JVM]
    #[arg(value_parser = JvmChoice::parse)]
    jvm: Option<JvmChoice>,
    /// Leave out shorter episodes; 0s shows all
    #[arg(long, value_name = "D", default_value = "1ms", value_parser = flags::duration, allow_hyphen_values = true)]
    min_duration: Duration,
    /// Stop after this long, such as 30s or 5m
    #[arg(long, value_name = "D", value_parser = flags::duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// How to print events
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    feed: FeedArguments,
}

pub(super) async fn run(arguments: WatchArguments) -> Result<()> {
    let pid = jvm_choice::resolve(&arguments.jvm, &arguments.feed.connection).await?;
    // A script may signal as soon as it has read `attached`.
    let mut signals = Signals::install()?;
    let filter = Filter {
        pids: pid.into_iter().collect(),
        min_duration: arguments.min_duration,
        ..Filter::default()
    };
    let mut feed = tokio::select! {
        feed = Feed::open(&arguments.feed, filter) => feed?,
        () = signals.next() => return Ok(()),
    };
    let printer = Printer::start(arguments.format);
    let mut signalled = false;
    let watched = tokio::select! {
        result = forward(&mut feed, &printer, pid) => result,
        () = signals.next() => {
            signalled = true;
            Ok(())
        }
        () = sleep(arguments.duration.unwrap_or(Duration::MAX)) => Ok(()),
        () = printer::reader_gone() => Ok(()),
    };
    tokio::select! {
        () = feed.stop() => {}
        () = signals.next() => return watched,
    }

    // A pager may take its time, unless the user has asked to stop.
    let stalled = printer.stalled();
    let impatience = async {
        if !signalled {
            signals.next().await;
        }
        tokio::select! {
            () = signals.next() => {}
            () = stalled => {}
        }
    };
    let flushed = tokio::select! {
        result = flush(feed, printer) => result,
        () = impatience => Ok(()),
    };
    watched.and(flushed)
}

/// Prints what a stopped feed still holds.
async fn flush(mut feed: Feed, printer: Printer) -> Result<()> {
    let forwarded = forward(&mut feed, &printer, None).await;
    forwarded.and(output_result(printer.finish().await))
}

/// Prints events until the feed, the output or the JVM `until` ends. Cancelling this loses nothing.
async fn forward(feed: &mut Feed, printer: &Printer, until: Option<u32>) -> Result<()> {
    let mut ticks = interval(FOLD_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    while let Ok(slot) = printer.jobs.reserve().await {
        let event = tokio::select! {
            event = feed.next() => event?,
            _ = ticks.tick() => {
                slot.send(PrintJob::Tick);
                continue;
            }
        };
        let Some(event) = event else { break };
        let is_last = matches!(event, Event::Detached { pid } if Some(pid) == until);
        slot.send(PrintJob::Event(event));
        if is_last {
            break;
        }
    }
    Ok(())
}
