//! `pinwatch report`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::ValueEnum;

use super::flags::AppArguments;
use super::output::{OutputFile, is_stdout};
use super::recording_input::{DEFAULT_MAX_MEMORY, read, read_baseline};
use crate::analysis::compare;
use crate::export::{Digest, WALL_TIME_SOURCE, folded, html, json, perfetto, pprof, text};
use crate::model::Comparison;

#[derive(clap::Args)]
pub(super) struct ReportArguments {
    /// A recording, from `record`, `run` or `history --output`
    file: PathBuf,
    /// What to make of it [default: by the output's extension, else text]
    #[arg(long, value_enum)]
    format: Option<ReportFormat>,
    /// Which time pprof and folded show
    #[arg(long, value_enum, default_value = "held")]
    profile: ProfileKind,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare with this earlier recording, by site and per second
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,
    /// Refuse a recording that needs more memory, unless its file is at least 1/32 of that [default: 160MB]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    #[command(flatten)]
    app: AppArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ReportFormat {
    /// As `check` prints it
    Text,
    /// As `check` prints it, one object for each JVM
    Json,
    /// One page that works offline
    Html,
    /// A profile for `go tool pprof`, Pyroscope and Parca
    Pprof,
    /// Stacks for flame-graph tools
    Folded,
    /// A Trace Event file with a track for each carrier
    Perfetto,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ProfileKind {
    /// The time for which virtual threads held carriers
    Held,
    /// The wall time of all virtual threads, mounted or not
    Wall,
}

impl ReportFormat {
    fn of_file(path: &Path) -> Option<Self> {
        const ENDINGS: [(&[&str], ReportFormat); 5] = [
            (&[".html", ".htm"], ReportFormat::Html),
            (
                &[".pprof", ".pprof.gz", ".prof", ".pb.gz"],
                ReportFormat::Pprof,
            ),
            (&[".folded", ".collapsed"], ReportFormat::Folded),
            (
                &[".perfetto", ".trace", ".perfetto.json", ".trace.json"],
                ReportFormat::Perfetto,
            ),
            (&[".json", ".jsonl", ".ndjson"], ReportFormat::Json),
        ];
        let name = path.to_string_lossy().to_lowercase();
        let found = ENDINGS
            .iter()
            .find(|(endings, _)| endings.iter().any(|ending| name.ends_with(ending)));
        found.map(|(_, format)| *format)
    }
}

pub(super) fn run(arguments: ReportArguments) -> Result<()> {
    let output = arguments.output.as_deref().unwrap_or(Path::new("-"));
    let format = arguments
        .format
        .or(ReportFormat::of_file(output))
        .unwrap_or(ReportFormat::Text);
    ensure!(
        arguments.baseline.is_none()
            || matches!(
                format,
                ReportFormat::Text | ReportFormat::Json | ReportFormat::Html
            ),
        "--baseline works with text, json and html; for profiles, export both and use `go tool pprof -diff_base`"
    );
    let is_wall = arguments.profile == ProfileKind::Wall;
    ensure!(
        !is_wall
            || matches!(
                format,
                ReportFormat::Pprof | ReportFormat::Folded | ReportFormat::Html
            ),
        "--profile wall works with --format pprof and folded, and html shows both profiles"
    );
    ensure!(
        format != ReportFormat::Pprof || !is_stdout(output) || !io::stdout().is_terminal(),
        "a profile is binary; give --output FILE, or a pipe"
    );
    let max_bytes = arguments.max_memory.unwrap_or(DEFAULT_MAX_MEMORY).as_u64();
    let baseline = arguments.baseline.as_deref();
    let baseline = baseline
        .map(|path| read_baseline(path, max_bytes, arguments.app.packages()))
        .transpose()?;
    let digest = read(&arguments.file, max_bytes, arguments.app.packages())?;
    ensure!(
        !is_wall || digest.has_wall_time(),
        "{} holds no wall time; {WALL_TIME_SOURCE}",
        arguments.file.display()
    );
    let comparison = baseline.map(|old| compare(&Vec::from_iter(&old), &digest.diagnoses()));
    OutputFile::create(output)?
        .write(|out| write(out, format, is_wall, &digest, comparison.as_ref()))
}

fn write(
    out: &mut impl Write,
    format: ReportFormat,
    is_wall: bool,
    digest: &Digest,
    comparison: Option<&Comparison>,
) -> io::Result<()> {
    let mut diagnoses = digest.diagnoses().into_iter();
    match (format, comparison) {
        (ReportFormat::Text, Some(comparison)) => text::write_comparison(out, comparison),
        (ReportFormat::Json, Some(comparison)) => json::write_comparison(out, comparison),
        (ReportFormat::Text, None) => diagnoses.enumerate().try_for_each(|(index, diagnosis)| {
            out.write_all(if index == 0 { b"" } else { b"\n" })?;
            text::write_diagnosis(out, diagnosis)
        }),
        (ReportFormat::Json, None) => {
            diagnoses.try_for_each(|diagnosis| json::write_line(out, diagnosis))
        }
        (ReportFormat::Html, _) => html::write(out, digest, comparison),
        (ReportFormat::Pprof, _) if is_wall => pprof::write_wall(out, digest),
        (ReportFormat::Folded, _) if is_wall => folded::write_wall(out, digest),
        (ReportFormat::Pprof, _) => pprof::write(out, digest),
        (ReportFormat::Folded, _) => folded::write(out, digest),
        (ReportFormat::Perfetto, _) => perfetto::write(out, digest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extension_picks_the_format_in_any_letter_case() {
        for (name, format) in [
            ("r.HTML", Some(ReportFormat::Html)),
            ("r.Json", Some(ReportFormat::Json)),
            ("r.pprof", Some(ReportFormat::Pprof)),
            ("r.pb.gz", Some(ReportFormat::Pprof)),
            ("r.folded", Some(ReportFormat::Folded)),
            ("r.trace.json", Some(ReportFormat::Perfetto)),
            ("r.html/summary", None),
        ] {
            assert!(ReportFormat::of_file(Path::new(name)) == format, "{name}");
        }
    }
}
