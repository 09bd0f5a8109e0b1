//! `cargo xtask bench`, on an optimised build.

use anyhow::Result;

use crate::command::Run;
use crate::test::{ensure_service, with_jdks};
use crate::tools::apt;
use crate::workspace::build_executable;

pub fn run(parts: &[String]) -> Result<()> {
    ensure_service()?;
    for (program, package) in [("mvn", "maven"), ("script", "bsdutils"), ("time", "time")] {
        apt::ensure_program(program, package)?;
    }
    let arguments = [
        "bench",
        "--package",
        "pinwatch",
        "--bench",
        "cost",
        "--no-run",
    ];
    let executable = build_executable(&arguments, "cost")?;
    with_jdks("run the benchmark")?
        .arg(executable)
        .args(parts)
        .run()
}
