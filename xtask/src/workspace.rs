//! Where the checkout is, and how to call Cargo in it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::Run;

/// Makes the workspace root the current directory, so that jobs can use relative paths.
pub fn enter() -> Result<()> {
    // Not `env!`: Cargo does not rebuild a checkout that was moved or copied with its `target`.
    let package = env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
    env::set_current_dir(PathBuf::from(package).join("..")).context("cannot enter the workspace")
}

/// The Cargo that started this job.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Cargo set these variables for xtask's own package. Some build scripts rerun when they change,
    // so passing them on would make this build and a plain `cargo build` invalidate each other.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Runs Cargo with `arguments`, and returns the executable that it built for the target `name`.
pub fn build_executable(arguments: &[&str], name: &str) -> Result<PathBuf> {
    build_with(cargo(), arguments, name)
}

/// The same with a Cargo that is set up, as for another architecture.
pub fn build_with(mut cargo: Command, arguments: &[&str], name: &str) -> Result<PathBuf> {
    // The options added here follow the subcommand directly, since `rest` may end in flags for rustc.
    let (subcommand, rest) = arguments.split_first().context("no subcommand")?;
    let messages = cargo
        .arg(subcommand)
        .args(["--locked", "--message-format=json-render-diagnostics"])
        .args(rest)
        .read()?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("Cargo built no executable named {name}"))
}
