//! `pinwatch history`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::connection::{self, Connection};
use super::flags::{self, Format};
use super::jvm_choice::JvmChoice;
use super::outcome::{output_result, tell};
use super::output::RecordingFile;
use crate::api::Client;
use crate::export::{json, text};
use crate::model::{
    Cause, EpisodeOrder, EpisodePage, Event, HistoryFilter, HistorySummary, PageRequest,
};
use crate::store::{DEFAULT_STATE_DIRECTORY, HistoryReader, StoreError};

const TEXT_LIMIT: u32 = 10;
const JSON_LIMIT: u32 = 1000;

#[derive(clap::Args)]
pub(super) struct HistoryArguments {
    /// Only the JVMs that had this PID, pod, workload, container, unit or main class [default: every JVM]
    #[arg(value_parser = JvmChoice::parse)]
    jvm: Option<JvmChoice>,
    /// From this long ago, such as 8h, or from this date or time, such as 2026-05-04 or 2026-05-04T05:00+02:00
    #[arg(long, value_name = "WHEN", default_value = "1h", value_parser = moment, allow_hyphen_values = true)]
    since: SystemTime,
    /// Up to this long ago, or this time [default: now]
    #[arg(long, value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    until: Option<SystemTime>,
    /// Only the JVMs that had this process id; may be repeated
    #[arg(long = "pid", value_name = "PID", value_parser = flags::pid)]
    pids: Vec<u32>,
    /// Only sites and episodes with this cause; may be repeated
    #[arg(long = "cause", value_name = "CAUSE", value_parser = cause())]
    causes: Vec<Cause>,
    /// Leave out shorter episodes
    #[arg(long, value_name = "D", value_parser = flags::duration, allow_hyphen_values = true)]
    min_duration: Option<Duration>,
    /// Only sites and episodes with a frame whose Class.method contains this
    #[arg(long, value_name = "TEXT")]
    frame: Option<String>,
    /// Show at most this many episodes [default: 10, or 1000 as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Which episodes come first
    #[arg(long, value_enum, default_value_t = Order::Longest)]
    order: Order,
    /// How to print the history
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Save the range as a recording, for `pinwatch report`
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["causes", "min_duration", "frame", "limit", "order", "format"])]
    output: Option<PathBuf>,
    /// Read this directory, of a daemon that is not running [default: /var/lib/pinwatch, if no daemon answers]
    #[arg(long, value_name = "DIR", conflicts_with = "connect")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    connection: connection::ConnectionArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Longest,
    Newest,
}

enum HistorySource {
    Daemon(Client),
    /// Its reads block the event loop, which has no other task in this command.
    File(HistoryReader),
}

pub(super) async fn run(arguments: HistoryArguments) -> Result<()> {
    ensure!(
        arguments.until.is_none_or(|until| arguments.since <= until),
        "--until is before --since, which is 1h ago unless given; give an earlier --since"
    );
    let mut source = HistorySource::open(&arguments).await?;
    let (mut pids, mut jvm) = (arguments.pids, String::new());
    match arguments.jvm {
        Some(JvmChoice::Pid(pid)) => pids.push(pid),
        Some(JvmChoice::Name(name)) => jvm = name,
        None => {}
    }
    let filter = HistoryFilter {
        since: Some(arguments.since),
        until: arguments.until,
        pids,
        jvm,
        causes: arguments.causes,
        min_duration: arguments.min_duration.unwrap_or_default(),
        frame: arguments.frame.unwrap_or_default(),
    };
    if let Some(path) = &arguments.output {
        return source.save(&filter, path).await;
    }
    let summary = source.summarize(&filter).await?;
    let order = match arguments.order {
        Order::Longest => EpisodeOrder::Longest,
        Order::Newest => EpisodeOrder::Newest,
    };
    let mut remaining = arguments.limit.unwrap_or(match arguments.format {
        Format::Text => TEXT_LIMIT,
        Format::Json => JSON_LIMIT,
    });

    let mut out = BufWriter::new(io::stdout());
    let mut renderer = text::Renderer::default();
    let mut written = match arguments.format {
        Format::Text => text::write_history(&mut out, &filter, &summary),
        Format::Json => json::write_summary(&mut out, &summary),
    };
    let mut token = String::new();
    while remaining != 0 && written.is_ok() {
        let is_first = token.is_empty();
        let request = PageRequest {
            order,
            size: remaining,
            token,
        };
        let page = source.episodes(&filter, &request).await?;
        remaining = remaining.saturating_sub(page.episodes.len() as u32);
        let mut episodes = page.episodes.into_iter();
        written = match arguments.format {
            Format::Text => {
                let heading = is_first.then_some(order);
                renderer.write_stored(&mut out, heading, episodes.as_slice())
            }
            Format::Json => episodes.try_for_each(|episode| {
                json::write_event(&mut out, &Event::Episode(episode.into()))
            }),
        };
        token = page.next_token;
        if token.is_empty() {
            break;
        }
    }
    let written = written.and_then(|()| out.flush());
    if written.is_ok() && !token.is_empty() {
        tell("there are more episodes; raise --limit to see them");
    }
    output_result(written)
}

impl HistorySource {
    async fn open(arguments: &HistoryArguments) -> Result<Self> {
        if let Some(directory) = &arguments.state_dir {
            return Ok(Self::File(HistoryReader::open(directory)?));
        }
        let reader = || HistoryReader::open(DEFAULT_STATE_DIRECTORY.as_ref());
        Ok(match arguments.connection.connect().await? {
            Connection::Daemon(client) => Self::Daemon(client),
            Connection::Absent => Self::File(reader()?),
            Connection::Denied(denial) => match reader() {
                Err(StoreError::Denied(_) | StoreError::InUse(_) | StoreError::Absent(_)) => {
                    bail!("you may not use {denial}")
                }
                reader => Self::File(reader?),
            },
        })
    }

    async fn save(self, filter: &HistoryFilter, path: &Path) -> Result<()> {
        match self {
            Self::Daemon(mut client) => {
                let mut replay = client.replay(filter).await?;
                let mut recording = RecordingFile::create(path)?;
                while let Some(event) = replay.next().await? {
                    recording.add(&event)?;
                }
                recording.finish()
            }
            Self::File(history_reader) => {
                let mut replay = history_reader.replay(filter)?;
                let mut recording = RecordingFile::create(path)?;
                while let part @ [_, ..] = &replay.next_part()?[..] {
                    part.iter().try_for_each(|event| recording.add(event))?;
                }
                recording.finish()
            }
        }
    }

    async fn summarize(&mut self, filter: &HistoryFilter) -> Result<HistorySummary> {
        Ok(match self {
            Self::Daemon(client) => client.summarize(filter).await?,
            Self::File(history_reader) => history_reader.summarize(filter)?,
        })
    }

    async fn episodes(
        &mut self,
        filter: &HistoryFilter,
        page: &PageRequest,
    ) -> Result<EpisodePage> {
        Ok(match self {
            Self::Daemon(client) => client.episodes(filter, page).await?,
            Self::File(history_reader) => history_reader.episodes(filter, page)?,
        })
    }
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let now = SystemTime::now();
    let time = match flags::duration(text) {
        Ok(ago) => now.checked_sub(ago).or(Some(SystemTime::UNIX_EPOCH)),
        Err(_) => calendar_time(text, now).map(SystemTime::from),
    };
    time.map(|time| time.max(SystemTime::UNIX_EPOCH)).ok_or(
        "give how long ago, such as 8h, a date in UTC, such as 2026-05-04, or a time with its zone, such as 2026-05-04T03:00Z or 2026-05-04T05:00+02:00",
    )
}

/// A time of day without its zone would be taken for UTC by some and for local time by others.
fn calendar_time(text: &str, now: SystemTime) -> Option<Timestamp> {
    if !text.contains([':', 'T', 't', ' ']) {
        let date: Date = text.parse().ok()?;
        return TimeZone::UTC.to_timestamp(date.into()).ok();
    }
    // With no date, it is the last time that a clock showed this.
    let now = Timestamp::try_from(now).ok()?;
    let on_day = |days: i64| {
        let date = TimeZone::UTC
            .to_datetime(now + SignedDuration::from_hours(24 * days))
            .date();
        format!("{date}T{}", text.trim_start_matches('T'))
            .parse()
            .ok()
    };
    let latest = || {
        [1, 0, -1, -2]
            .into_iter()
            .filter_map(on_day)
            .find(|time| *time <= now)
    };
    text.parse().ok().or_else(latest)
}

fn cause() -> impl TypedValueParser<Value = Cause> {
    PossibleValuesParser::new(Cause::ALL.iter().map(|cause| cause.name())).try_map(|name| {
        let mut causes = Cause::ALL.iter().copied();
        causes
            .find(|cause| cause.name() == name)
            .ok_or("no such cause")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_offsets_and_dates_start_at_midnight_utc() {
        let now = humantime::parse_rfc3339("2027-01-01T02:00:00Z").unwrap();
        let read = |text| calendar_time(text, now).map(|time| time.to_string());
        for (text, utc) in [
            ("2027-01-01T03:00:00+02:00", "2027-01-01T01:00:00Z"),
            ("2027-01-01 03:00-0530", "2027-01-01T08:30:00Z"),
            ("2027-01-01T03:00Z", "2027-01-01T03:00:00Z"),
            ("2027-01-01T03:00:00.25Z", "2027-01-01T03:00:00.25Z"),
            ("2027-01-01", "2027-01-01T00:00:00Z"),
            ("T03:00Z", "2026-12-31T03:00:00Z"),
            ("03:00+02:00", "2027-01-01T01:00:00Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(utc), "{text}");
        }
        for text in [
            "2027-01-01T03:00:00",
            "2027-01-01 03",
            "03:00",
            "2027-02-30",
            "yesterday",
            "",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
