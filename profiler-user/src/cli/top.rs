//! `pinwatch top`.

use std::env;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::signal::unix::SignalKind;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::feed::{Feed, FeedArguments};
use super::jvm_choice::{self, JvmChoice};
use super::screen::Screen;
use super::signals::{self, Signals};
use crate::model::{Event, Filter};
use crate::top::{self, Action, TopState};

/// Half a window, so that the timelines move evenly. Nothing is drawn unless something has changed.
const FRAME_PERIOD: Duration = Duration::from_millis(50);
/// Shorter episodes are never open, and the windows have their totals.
const SHORTEST_EPISODE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(super) struct TopArguments {
    /// The JVM to show: its PID, pod, container, unit or main class [default: every JVM]
    #[arg(value_parser = JvmChoice::parse)]
    jvm: Option<JvmChoice>,
    #[command(flatten)]
    feed: FeedArguments,
}

pub(super) async fn run(arguments: TopArguments) -> Result<()> {
    let pid = jvm_choice::resolve(&arguments.jvm, &arguments.feed.connection).await?;
    ensure!(
        Screen::is_available(),
        "top needs a terminal on standard output; in a script, use `pinwatch check` or `pinwatch watch`"
    );
    let mut signals = Signals::install()?;
    let mut hangup = signals::listen(SignalKind::hangup())?;
    let mut quit = signals::listen(SignalKind::quit())?;
    let mut stopped = std::pin::pin!(async {
        tokio::select! {
            () = signals.next() => {}
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
        }
    });
    let filter = Filter {
        min_duration: SHORTEST_EPISODE,
        ..Filter::windows(pid.into_iter().collect())
    };
    let mut feed = tokio::select! {
        feed = Feed::open(&arguments.feed, filter) => feed?,
        () = &mut stopped => return Ok(()),
    };
    tokio::select! {
        result = show(&mut feed, pid) => result,
        () = stopped => Ok(()),
    }
}

/// Runs the screen until the user quits. Cancelling this restores the terminal too.
async fn show(feed: &mut Feed, pid: Option<u32>) -> Result<()> {
    let colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut screen = Screen::open()?;
    let mut state = TopState::default();
    let mut frames = interval(FRAME_PERIOD);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut is_live, mut is_stale) = (true, true);
    let mut last_window = Instant::now();
    loop {
        tokio::select! {
            input = screen.input() => {
                match input?.as_key_event().and_then(top::action) {
                    Some(Action::Quit) => return Ok(()),
                    Some(action) => state.act(action),
                    None => {}
                }
                is_stale = true;
            }
            event = feed.next(), if is_live => {
                let event = event?;
                // The last picture outlasts the daemon, and a new process with the same id.
                is_live = match event {
                    Some(Event::Detached { pid: ended }) => Some(ended) != pid,
                    ref event => event.is_some(),
                };
                if matches!(event, Some(Event::Occupancy(_) | Event::Attached(_))) {
                    last_window = Instant::now();
                }
                event.iter().for_each(|event| state.apply(event));
                is_stale = true;
            }
            _ = frames.tick() => {
                let notices = (screen.log.lines(), last_window.elapsed().as_secs());
                if !is_stale && notices == (state.held_log_lines, state.silent_seconds) {
                    continue;
                }
                state.held_log_lines = notices.0;
                state.silent_seconds = notices.1;
                screen.draw(|frame| top::draw(frame, &mut state, colour))?;
                // A slow terminal must leave time to read the feed.
                frames.reset();
                is_stale = false;
            }
        }
    }
}
