//! `pinwatch run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::time::interval;

use super::child::Child;
use super::flags;
use super::outcome::{ERROR_STATUS, FINDING_STATUS, output_result, tell};
use super::output::{OutputFile, RecordingFile};
use super::record::FLUSH_PERIOD;
use super::recording_input::{DEFAULT_MAX_MEMORY, read_baseline};
use super::signals::Signals;
use crate::analysis::{AllowList, Gate};
use crate::api::{EngineControl, Hub, Subscription};
use crate::daemon::LocalEngine;
use crate::engine::{Filters, Options, Probing, Scope};
use crate::export::{junit, text};
use crate::model::{Cause, Filter, GateBudget, Outcome, Uncertainty};

/// The length from which `check` calls a JVM pinning.
const DEFAULT_MAX_EPISODE: Duration = Duration::from_millis(20);
const MAX_ALLOW_LIST_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(super) struct RunArguments {
    /// Fail if an episode lasts longer [default: 20ms, unless --max-held is given]
    #[arg(long, value_name = "D", value_parser = flags::duration, allow_hyphen_values = true)]
    max_episode: Option<Duration>,
    /// Fail if more of a JVM's carrier time is held, such as 1 or 0.5%
    #[arg(long, value_name = "PERCENT", value_parser = share, allow_hyphen_values = true)]
    max_held: Option<f64>,
    /// Fail on any episode with this cause, such as file_io; may be repeated
    #[arg(long, value_name = "CAUSE", value_parser = cause)]
    fail_on: Vec<Cause>,
    /// Fail only on sites that are new, or worse than in this recording
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Excuse the frames and causes in this file, one a line
    #[arg(long, value_name = "FILE")]
    allow: Option<PathBuf>,
    /// Also write the outcome as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also save a recording
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Set no entry probes on native functions
    #[arg(long)]
    no_jni_probes: bool,
    #[command(flatten)]
    app: flags::AppArguments,
    /// The command to run, such as `mvn test`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

struct RunSession {
    events: Subscription,
    gate: Gate,
    recording: Option<RecordingFile>,
}

/// It never uses a daemon, whose filters could hide a JVM.
pub(super) async fn run(arguments: RunArguments) -> Result<ExitCode> {
    let default = arguments.max_held.is_none().then_some(DEFAULT_MAX_EPISODE);
    let budget = GateBudget {
        max_episode: arguments.max_episode.or(default),
        max_held: arguments.max_held,
        fail_on: arguments.fail_on,
        is_default: arguments.max_episode.is_none() && arguments.max_held.is_none(),
    };
    let baseline = arguments.baseline.as_deref();
    let baseline = baseline
        .map(|path| read_baseline(path, DEFAULT_MAX_MEMORY.as_u64(), arguments.app.packages()))
        .transpose()?;
    let allowed = arguments
        .allow
        .as_deref()
        .map(read_allow_list)
        .transpose()?;
    let mut signals = Signals::install()?;

    let (hub, mut filter) = (Hub::default(), Filter::windows(Vec::new()));
    if arguments.output.is_some() {
        filter.min_duration = Filter::default().min_duration;
    }
    let events = hub.subscribe(filter);
    let options = Options {
        probing: Probing::Required,
        scope: Scope::Descendants,
        jni_probes: !arguments.no_jni_probes,
        filters: Filters::default(),
    };
    let engine = LocalEngine::start(hub, options, arguments.app.packages(), |_| ()).await?;
    // Short windows make a recording's timeline.
    let _focus = arguments.output.is_some().then(|| engine.focus(&[], true));
    // A file that cannot be written is better found before a long build.
    let recording = arguments.output.as_deref().map(RecordingFile::create);
    let mut session = RunSession {
        events,
        gate: Gate::new(
            budget,
            allowed.unwrap_or_default(),
            baseline.unwrap_or_default(),
        ),
        recording: recording.transpose()?,
    };
    let junit = arguments.junit.as_deref().map(OutputFile::create);
    let junit = junit.transpose()?;

    let mut child = Child::start(&arguments.command)?;
    // Whatever goes wrong here, the command is left to finish.
    let mut observed = Ok(());
    let status = loop {
        tokio::select! {
            status = &mut child.status => break status??,
            result = session.forward(), if observed.is_ok() => {
                observed = result.and(Err(anyhow!("watching ended early")));
            }
            signal = signals.which() => child.pass_on(signal),
        }
    };
    let ((), drained) = tokio::join!(engine.clone().stop(), session.forward());
    let (gaps, refusals) = engine.coverage_gaps();
    let mut gate_result = session.gate.finish(&gaps, &refusals);
    let saved = session.recording.map(RecordingFile::finish).transpose();
    if let Err(error) = observed.and(drained).and(saved) {
        gate_result
            .uncertainties
            .push(Uncertainty::Error(error.to_string()));
    }

    output_result(text::write_gate_result(&mut io::stderr(), &gate_result))?;
    let written = junit.map(|file| file.write(|out| junit::write(out, &gate_result)));
    if status != 0 {
        tell(format_args!("the command failed with status {status}"));
        written.into_iter().filter_map(Result::err).for_each(tell);
        return Ok(status.into());
    }
    written.transpose()?;
    Ok(match gate_result.outcome() {
        Outcome::Passed => ExitCode::SUCCESS,
        Outcome::Failed => FINDING_STATUS.into(),
        Outcome::Undecided => ERROR_STATUS.into(),
    })
}

impl RunSession {
    /// Takes events until they end. Cancelling this loses nothing.
    async fn forward(&mut self) -> Result<()> {
        let mut flushes = interval(FLUSH_PERIOD);
        loop {
            tokio::select! {
                delivery = self.events.next() => {
                    let Some(delivery) = delivery? else { return Ok(()) };
                    self.gate.observe(&delivery.event);
                    if let Some(recording) = &mut self.recording {
                        recording.add(&delivery.event)?;
                    }
                }
                _ = flushes.tick() => self.recording.as_mut().map_or(Ok(()), RecordingFile::flush)?,
            }
        }
    }
}

fn read_allow_list(path: &Path) -> Result<AllowList> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| {
            file.take(MAX_ALLOW_LIST_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| anyhow!("cannot read the allow-list {name}: {error}; check the path"))?;
    ensure!(
        bytes.len() <= MAX_ALLOW_LIST_BYTES,
        "the allow-list {name} is over 1 MiB; check the path, or shorten it with * patterns"
    );
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    AllowList::parse(&text).map_err(|error| anyhow!("in the allow-list {name}, {error}"))
}

fn cause(text: &str) -> Result<Cause, String> {
    let names = || Vec::from_iter(Cause::ALL.iter().map(|cause| cause.name())).join(", ");
    let found = Cause::ALL
        .iter()
        .find(|cause| cause.name() == text.to_lowercase().replace('-', "_"));
    found
        .copied()
        .ok_or_else(|| format!("give one of {}", names()))
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    let percent = percent.filter(|percent: &f64| (0.0..=100.0).contains(percent));
    Ok(percent.ok_or("give a percentage from 0 to 100, such as 1 or 0.5%")? / 100.0)
}
