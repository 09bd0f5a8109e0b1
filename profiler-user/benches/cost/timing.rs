//! Times commands and processes.

use std::process::Command;
use std::time::Instant;

use crate::system_calls::cpu_time;

/// A thread dump of a million threads is the slowest.
const COMMAND_LIMIT: &str = "300s";
const RUNS: usize = 3;

pub fn milliseconds(action: impl FnOnce()) -> f64 {
    let began = Instant::now();
    action();
    began.elapsed().as_secs_f64() * 1e3
}

pub fn median(mut measure: impl FnMut() -> f64) -> f64 {
    let mut values = [(); RUNS].map(|()| measure());
    values.sort_by(f64::total_cmp);
    values[RUNS / 2]
}

/// The command must succeed.
pub fn command_ms(command: &Command) -> f64 {
    let mut limited = Command::new("timeout");
    limited
        .arg(COMMAND_LIMIT)
        .arg(command.get_program())
        .args(command.get_args());
    milliseconds(|| {
        let outcome = limited.output().unwrap();
        assert!(outcome.status.success(), "{command:?}: {outcome:?}");
    })
}

/// The percentage of a core that a process takes during `action`.
pub fn percent_during(pid: u32, action: impl FnOnce()) -> f64 {
    let (began, before) = (Instant::now(), cpu_time(pid));
    action();
    100.0 * (cpu_time(pid) - before).div_duration_f64(began.elapsed())
}
