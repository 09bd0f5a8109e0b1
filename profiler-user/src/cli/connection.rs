//! Finds the daemon, if there is one to use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::outcome::tell;
use crate::api::{Client, ClientError, ClientIdentity, DEFAULT_SOCKET, RejectionKind};

/// A daemon that hangs must not delay someone who could do without it.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(1);
/// A daemon that was asked for by name may still be loading its probes.
const NAMED_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(super) struct ConnectionArguments {
    /// Use the daemon on this socket, or on https://HOST:PORT, and fail if it does not answer
    #[arg(long, value_name = "ADDRESS")]
    connect: Option<PathBuf>,
    /// For https, this client's certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "connect")]
    tls_cert: Option<PathBuf>,
    /// For https, this client's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "connect")]
    tls_key: Option<PathBuf>,
    /// For https, the authority that signed the daemon's certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "connect")]
    tls_ca: Option<PathBuf>,
}

pub(super) enum Connection {
    Daemon(Client),
    /// The default socket is there, but this user may not open it. The text is the end of a
    /// sentence that starts "you may not use".
    Denied(String),
    Absent,
}

impl ConnectionArguments {
    /// If `--connect` names a daemon that cannot be used, this fails and does not fall back.
    pub(super) fn is_named(&self) -> bool {
        self.connect.is_some()
    }

    /// Whether a command should do by itself what the daemon refused with this error.
    pub(super) fn falls_back_on(&self, error: &ClientError) -> bool {
        let uncovered = [RejectionKind::OutOfScope, RejectionKind::NoPrivilege];
        !self.is_named()
            && matches!(error, ClientError::Rejected(it) if uncovered.contains(&it.kind))
    }

    pub(super) fn socket(&self) -> &Path {
        self.connect.as_deref().unwrap_or(Path::new(DEFAULT_SOCKET))
    }

    pub(super) async fn connect(&self) -> Result<Connection> {
        let patience = if self.is_named() {
            NAMED_PATIENCE
        } else {
            DEFAULT_PATIENCE
        };
        if let Some((url, identity)) = self.tls()? {
            let client = Client::connect_tls(url, &identity, patience).await?;
            return Ok(Connection::Daemon(client));
        }
        match Client::connect(self.socket(), patience).await {
            Ok(client) => Ok(Connection::Daemon(client)),
            Err(ClientError::Denied(_)) if self.is_named() => {
                bail!("you may not use {}", self.denial())
            }
            Err(error) if self.is_named() => Err(error.into()),
            Err(ClientError::NoDaemon(_)) => Ok(Connection::Absent),
            Err(ClientError::Denied(_)) => Ok(Connection::Denied(self.denial())),
            Err(error) => {
                tell(format_args!("going on without the daemon: {error}"));
                Ok(Connection::Absent)
            }
        }
    }

    /// `None` for a socket.
    fn tls(&self) -> Result<Option<(&str, ClientIdentity)>> {
        let files = [&self.tls_cert, &self.tls_key, &self.tls_ca];
        let Some(url) = self.socket().to_str().filter(|text| text.contains("://")) else {
            ensure!(
                files.iter().all(|file| file.is_none()),
                "a socket needs no certificate; leave out the --tls flags, or connect to https://HOST:PORT"
            );
            return Ok(None);
        };
        ensure!(
            url.starts_with("https://"),
            "cannot connect to {url}; give a socket's path, or https://HOST:PORT"
        );
        let [Some(certificate), Some(key), Some(authority)] = files.map(Clone::clone) else {
            bail!("{url} needs mutual TLS; give --tls-cert, --tls-key and --tls-ca");
        };
        let identity = ClientIdentity {
            certificate,
            key,
            authority,
        };
        Ok(Some((url, identity)))
    }

    fn denial(&self) -> String {
        crate::doctor::socket_denial(self.socket()).to_string()
    }
}

/// Says so if a daemon's answer leaves out JVMs that the user may expect.
pub(super) fn mention_scope(scope_pids: &[u32]) {
    if !scope_pids.is_empty() {
        let pids: Vec<_> = scope_pids.iter().map(u32::to_string).collect();
        tell(format_args!(
            "the daemon covers only pid {}, so other JVMs are left out",
            pids.join(", ")
        ));
    }
}
