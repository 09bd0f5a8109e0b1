//! Flag values that several subcommands share.

use std::time::Duration;

use clap::ValueEnum;

use crate::analysis::AppPackages;
use crate::daemon::config::package;
pub(super) use crate::daemon::config::pid;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// For people
    Text,
    /// One JSON object a line
    Json,
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(super) struct AppArguments {
    /// Count only this package as the application's; may be repeated
    #[arg(long, value_name = "PREFIX", value_parser = package)]
    app_package: Vec<String>,
}

impl AppArguments {
    pub(super) fn packages(&self) -> AppPackages {
        AppPackages(self.app_package.clone())
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|error| match error {
        humantime::DurationError::NumberOverflow => "that is out of range",
        _ => "give a number and a unit, such as 20ms, 30s or 5m",
    })
}
