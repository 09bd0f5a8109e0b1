//! The command line, with one file per subcommand. No other module prints.

mod check;
mod child;
mod connection;
mod daemon;
mod doctor;
mod early_deadlock;
mod feed;
mod flags;
mod history;
mod invoker;
mod jvm_choice;
mod list;
mod logging;
mod outcome;
mod output;
mod printer;
mod progress;
mod record;
mod recording_input;
mod report;
mod run;
mod screen;
mod signals;
mod threads;
mod top;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use outcome::{ERROR_STATUS, tell};

/// Shows where Java virtual threads pin their carriers, in JVMs that are already running.
#[derive(Parser)]
#[command(name = "pinwatch", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List JVMs, and say why any cannot be watched
    List(list::ListArguments),
    /// Say whether pinning is the problem, and where
    Check(check::CheckArguments),
    /// Group all virtual threads by where they wait
    Threads(threads::ThreadsArguments),
    /// Stream pinning episodes as they happen
    Watch(watch::WatchArguments),
    /// Show carriers and call sites live
    Top(top::TopArguments),
    /// Show the incidents, totals and episodes that the daemon stored
    History(history::HistoryArguments),
    /// Save episodes, occupancy, wall time and the diagnosis in one file
    Record(record::RecordArguments),
    /// Render a recording, or compare two
    Report(report::ReportArguments),
    /// Watch every JVM that a command starts, and fail past a budget
    Run(run::RunArguments),
    /// Watch JVMs and serve their episodes over gRPC
    Daemon(Box<daemon::DaemonArguments>),
    /// Test what the kernel and your privileges allow, and name each fix
    Doctor(doctor::DoctorArguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(status) => status,
        Err(error) => {
            // Each error is a whole sentence, so its causes would only repeat it.
            let _ = write!(io::stderr(), "{}", logging::error_prefix());
            tell(error);
            ExitCode::from(ERROR_STATUS)
        }
    }
}

fn run(command: Command) -> Result<ExitCode> {
    logging::start(match command {
        Command::Daemon(_) => LevelFilter::INFO,
        _ => LevelFilter::WARN,
    })?;
    crate::engine::limit_free_memory();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| anyhow!("cannot start the event loop: {error}"))?;
    let result = runtime.block_on(async {
        match command {
            Command::Check(arguments) => return check::run(arguments).await,
            Command::Threads(arguments) => threads::run(arguments).await?,
            Command::List(arguments) => list::run(arguments).await?,
            Command::Watch(arguments) => watch::run(arguments).await?,
            Command::Top(arguments) => top::run(arguments).await?,
            Command::History(arguments) => history::run(arguments).await?,
            Command::Record(arguments) => record::run(arguments).await?,
            Command::Report(arguments) => report::run(arguments)?,
            Command::Run(arguments) => return run::run(arguments).await,
            Command::Daemon(arguments) => daemon::run(*arguments).await?,
            Command::Doctor(arguments) => return doctor::run(arguments).await,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A thread that is stuck on a pipe or on a frozen JVM must not hold up the exit.
    runtime.shutdown_background();
    result
}
