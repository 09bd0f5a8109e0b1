//! `pinwatch threads`.

use std::io::Write;

use anyhow::{Result, anyhow, ensure};
use tokio::task::spawn_blocking;

use super::connection::{self, Connection};
use super::flags::Format;
use super::jvm_choice::{self, JvmChoice};
use super::list;
use super::outcome::{print, tell};
use crate::engine::{self, Refusal};
use crate::export::{json, text};
use crate::model::Census;

#[derive(clap::Args)]
pub(super) struct ThreadsArguments {
    /// The JVM to look at: its PID, pod, container, unit or main class [default: every JVM]
    #[arg(value_parser = JvmChoice::parse)]
    jvm: Option<JvmChoice>,
    /// How to print the groups
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    connection: connection::ConnectionArguments,
}

pub(super) async fn run(arguments: ThreadsArguments) -> Result<()> {
    let pid = jvm_choice::resolve(&arguments.jvm, &arguments.connection).await?;
    let mut connection = arguments.connection.connect().await?;
    if let Some(pid) = pid {
        let census = take_census(&arguments.connection, &mut connection, pid).await?;
        return print_census(&census, arguments.format, true);
    }
    let pids = list::watchable(list::jvms(&mut connection).await?)?;
    let mut printed = 0;
    for &pid in &pids {
        match take_census(&arguments.connection, &mut connection, pid).await {
            Ok(census) => {
                print_census(&census, arguments.format, printed == 0)?;
                printed += 1;
            }
            Err(error) => tell(error),
        }
    }
    ensure!(
        printed == pids.len(),
        "only {printed} of {} JVMs could be read",
        pids.len()
    );
    Ok(())
}

/// Without a daemon this reads the JVM's memory, and loads no probe.
async fn take_census(
    arguments: &connection::ConnectionArguments,
    connection: &mut Connection,
    pid: u32,
) -> Result<Census> {
    if let Connection::Daemon(client) = connection {
        match client.census(pid).await {
            Err(error) if arguments.falls_back_on(&error) => {}
            answer => return Ok(answer?),
        }
    }
    let census = spawn_blocking(move || engine::census(pid)).await?;
    census.map_err(|refusal| match (refusal, connection) {
        (Refusal::NoPrivilege { .. }, Connection::Denied(denial)) => {
            anyhow!("you may not read process {pid} by yourself, and you may not use {denial}")
        }
        (refusal, _) => refusal.into(),
    })
}

fn print_census(census: &Census, format: Format, is_first: bool) -> Result<()> {
    print(|out| match format {
        Format::Json => json::write_line(out, census),
        Format::Text if is_first => text::write_census(out, census),
        Format::Text => writeln!(out).and_then(|()| text::write_census(out, census)),
    })
}
