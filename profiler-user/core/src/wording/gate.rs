//! The sentences of `pinwatch run`.

use std::fmt::{self, Display, Formatter};

use super::names::place;
use super::numbers::{counted, duration, percent};
use crate::model::{Breach, Cause, GateResult, Jvm, Outcome, Remark, Uncertainty};

const NOT_A_CHILD: &str = "A build daemon or container engine that was already running is not \
    watched: give Gradle --no-daemon, or run pinwatch inside the container.";

/// Such as `PASSED  2 JVMs kept to the budget`.
pub fn gate_outcome(result: &GateResult) -> String {
    let jvms = counted(result.jvms as u64, "JVM", "JVMs");
    let has_no_threads = result
        .remarks
        .iter()
        .any(|it| matches!(it, Remark::NoVirtualThreads { .. }));
    match result.outcome() {
        Outcome::Passed if has_no_threads => format!("PASSED  {jvms} ran, with no virtual thread"),
        Outcome::Passed => format!("PASSED  {jvms} kept to the budget"),
        Outcome::Failed => format!("FAILED  over the budget, with {jvms} watched"),
        Outcome::Undecided => "FAILED  too little was seen to pass".into(),
    }
}

pub fn uncertainties(result: &GateResult) -> Vec<String> {
    let sentences = result.uncertainties.iter().map(ToString::to_string);
    sentences.collect()
}

impl Display for Breach {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Episode {
                cause,
                frame,
                longest_ns,
                limit_ns,
            } => write!(
                out,
                "{} in {} lasted {}, over --max-episode {}.",
                cause.name(),
                place(frame.as_deref()),
                duration(*longest_ns),
                duration(*limit_ns)
            ),
            Self::BlockingCall {
                cause,
                frame,
                count,
            } => write!(
                out,
                "{} does I/O or sleeps under {}, in {}. That pins for as long as the real call takes, \
                 however quick it is here.",
                place(frame.as_deref()),
                match cause {
                    Cause::MonitorHeld => "a monitor",
                    Cause::NativeFrame => "a native frame",
                    _ => "a monitor or a native frame",
                },
                counted(*count, "episode", "episodes")
            ),
            Self::Cause {
                cause,
                frame,
                count,
            } => write!(
                out,
                "{} had {}, and --fail-on {} allows none.",
                place(frame.as_deref()),
                counted(*count, "episode", "episodes"),
                cause.name()
            ),
            Self::HeldShare {
                jvm,
                held_ns,
                total_ns,
                limit,
            } => write!(
                out,
                "{} had {} of its carrier time held, over --max-held {}%.",
                name(jvm),
                percent(*held_ns, *total_ns),
                // Without the rounding, 0.07 would print as 7.000000000000001.
                (limit * 1e8).round() / 1e6
            ),
        }
    }
}

impl Display for Uncertainty {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&match self {
            Self::WindowsLost(jvm) => format!(
                "Part of what {} did was lost, as pinwatch fell behind.",
                name(jvm)
            ),
            Self::CarriersMissed(jvm, count) => format!(
                "{} of {} went unseen for a time, which may hide a breach.",
                counted((*count).into(), "carrier", "carriers"),
                name(jvm)
            ),
            Self::RecordsLost(jvm, count) => format!(
                "{} of {} got lost, which may hide a breach.",
                counted(*count, "record", "records"),
                name(jvm)
            ),
            Self::HoldsUnmeasured(jvm, below_ns) => format!(
                "{} pinned too often for each hold under {} to be measured. Raise --max-episode \
                 to that, or use --max-held alone.",
                name(jvm),
                duration(*below_ns)
            ),
            Self::Unwatched(gap) => match &gap.refusal {
                Some(refusal) => format!("A JVM was not watched: {refusal}."),
                None => format!(
                    "JVM {} may have run virtual threads for {} before it was watched. Run the \
                     command again, with a CPU to spare.",
                    gap.pid,
                    duration(gap.duration_ns)
                ),
            },
            Self::NoJvm(Some(refusal)) => format!("No JVM could be watched: {refusal}."),
            Self::NoJvm(None) => format!("The command started no JVM. {NOT_A_CHILD}"),
            Self::Error(error) => format!("Not all was seen or saved: {error}."),
        })
    }
}

impl Display for Remark {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::UnusedRule(line) => write!(out, "Line {line} of the allow-list excused nothing."),
            Self::NoVirtualThreads { has_gradle } => {
                write!(
                    out,
                    "No JVM started a virtual thread, so this run says nothing about pinning."
                )?;
                if *has_gradle {
                    write!(out, " {NOT_A_CHILD}")?;
                }
                Ok(())
            }
            Self::HoldsSampled => {
                write!(
                    out,
                    "Holds came too fast for each to be read, so a rare short one may have been missed."
                )
            }
        }
    }
}

fn name(jvm: &Jvm) -> String {
    let main = jvm.main.as_deref().unwrap_or("unnamed");
    format!("JVM {} ({main})", jvm.pid)
}
