//! The events of a live command, from the daemon or from an engine in this process.
//!
//! A filter with `occupancy` adds windows of 100 ms to them, for as long as the feed lives.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::connection::{self, Connection};
use super::flags::AppArguments;
use super::outcome::tell;
use crate::analysis::AppPackages;
use crate::api::{
    CheckSession, Client, ClientError, EngineControl, EventStream, FocusGuard, Hub, Subscription,
};
use crate::daemon::LocalEngine;
use crate::engine::{Filters, LoadError, Options, Probing, Refusal, Scope, StartError};
use crate::model::{Census, Event, Filter, Jvm};

/// How long episodes that have just ended take to come through a daemon.
const LINGER: Duration = Duration::from_millis(100);
/// Events that have arrived are read after that too, but in a storm they never run out.
const BACKLOG_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(super) struct FeedArguments {
    /// Set no entry probes on native functions; cannot change a running daemon
    #[arg(long)]
    no_jni_probes: bool,
    #[command(flatten)]
    app: AppArguments,
    #[command(flatten)]
    pub(super) connection: connection::ConnectionArguments,
}

pub(super) enum Feed {
    Remote {
        client: Box<Client>,
        stream: Box<EventStream>,
        socket: PathBuf,
        app_packages: AppPackages,
        /// Set once the feed has been stopped.
        deadline: Option<Instant>,
    },
    Local {
        subscription: Subscription,
        engine: Arc<LocalEngine>,
        _focus: FocusGuard,
    },
}

/// The daemon or engine behind a feed, for calls that run while the feed is being read.
#[derive(Clone)]
pub(super) enum Origin {
    Remote(Client),
    Local(Arc<LocalEngine>),
}

impl Feed {
    pub(super) async fn open(arguments: &FeedArguments, filter: Filter) -> Result<Self> {
        Self::open_with(arguments, filter, Probing::Required).await
    }

    /// `probing` applies if there is no daemon.
    pub(super) async fn open_with(
        arguments: &FeedArguments,
        filter: Filter,
        probing: Probing,
    ) -> Result<Self> {
        let daemon = &arguments.connection;
        // What to say if the privileges to do without the daemon are missing too.
        let advice = match daemon.connect().await? {
            Connection::Absent => None,
            Connection::Denied(denial) => Some(format!("you may not use {denial}")),
            Connection::Daemon(client) => match subscribe(client.clone(), &filter).await {
                Ok(stream) => {
                    if arguments.no_jni_probes {
                        tell(
                            "--no-jni-probes cannot change a running daemon; give it to `pinwatch daemon`",
                        );
                    }
                    let socket = daemon.socket().into();
                    return Ok(Self::Remote {
                        client: client.into(),
                        stream: stream.into(),
                        socket,
                        app_packages: arguments.app.packages(),
                        deadline: None,
                    });
                }
                Err(error) if daemon.falls_back_on(&error) => {
                    Some("the daemon does not cover that process; use sudo".into())
                }
                Err(error) => return Err(error.into()),
            },
        };
        Self::start_engine(arguments, filter, probing)
            .await
            .map_err(|error| match advice {
                Some(advice) if error.downcast_ref().is_some_and(lacks_privilege) => {
                    anyhow!("you lack the privileges to watch by yourself, and {advice}")
                }
                _ => error,
            })
    }

    pub(super) async fn start_engine(
        arguments: &FeedArguments,
        filter: Filter,
        probing: Probing,
    ) -> Result<Self> {
        let hub = Hub::default();
        let (pids, wants_windows) = (filter.pids.clone(), filter.occupancy);
        // Subscribing first, even a JVM that ends at once is reported.
        let subscription = hub.subscribe(filter);
        let options = Options {
            scope: Scope::of_pids(pids.clone()),
            jni_probes: !arguments.no_jni_probes,
            probing,
            filters: Filters::default(),
        };
        let engine = LocalEngine::start(hub, options, arguments.app.packages(), |_| ()).await?;
        Ok(Self::Local {
            subscription,
            _focus: engine.focus(&pids, wants_windows),
            engine,
        })
    }

    pub(super) fn origin(&self) -> Origin {
        match self {
            Self::Remote { client, .. } => Origin::Remote(Client::clone(client)),
            Self::Local { engine, .. } => Origin::Local(engine.clone()),
        }
    }

    /// A session that takes its censuses from this feed's origin.
    pub(super) fn start_check(&self, pids: &[u32], duration: Duration) -> CheckSession {
        let origin = self.origin();
        CheckSession::start(pids, duration, move |pid| {
            let census = origin.clone().census(pid);
            async move {
                let complain = |error: &_| tracing::debug!("no census of pid {pid}: {error}");
                census.await.inspect_err(complain).ok()
            }
        })
    }

    /// The next event, or `None` after the last one of a stopped feed. Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Result<Option<Event>> {
        let delivery = match self {
            Self::Local { subscription, .. } => subscription.next().await?,
            Self::Remote {
                stream,
                socket,
                deadline,
                ..
            } => match *deadline {
                None => Some(stream.next().await?.with_context(|| {
                    format!(
                        "the daemon on {} has stopped; start it again, or watch without it",
                        socket.display()
                    )
                })?),
                Some(deadline) if deadline.elapsed() > BACKLOG_LIMIT => None,
                // The watch is over, so it no longer matters what becomes of the daemon.
                Some(deadline) => match timeout_at(deadline, stream.next()).await {
                    Ok(Ok(delivery)) => delivery,
                    _ => None,
                },
            },
        };
        let mut event = delivery.map(|delivery| delivery.event);
        if let (Self::Remote { app_packages, .. }, Some(event)) = (self, &mut event) {
            app_packages.mark(event);
        }
        Ok(event)
    }

    /// Makes the feed end after the events that are still on their way.
    pub(super) async fn stop(&mut self) {
        match self {
            Self::Remote { deadline, .. } => *deadline = Some(Instant::now() + LINGER),
            Self::Local { engine, .. } => engine.clone().stop().await,
        }
    }
}

impl Origin {
    pub(super) async fn jvms(self) -> Result<Vec<Jvm>> {
        Ok(match self {
            Self::Remote(mut client) => client.list_jvms().await?.jvms,
            Self::Local(engine) => spawn_blocking(move || engine.jvms()).await?,
        })
    }

    pub(super) async fn census(self, pid: u32) -> Result<Census> {
        Ok(match self {
            Self::Remote(mut client) => client.census(pid).await?,
            Self::Local(engine) => spawn_blocking(move || engine.census(pid)).await??,
        })
    }
}

async fn subscribe(mut client: Client, filter: &Filter) -> Result<EventStream, ClientError> {
    let stream = client.watch(filter).await?;
    if filter.pids.is_empty() {
        connection::mention_scope(&client.list_jvms().await?.scope_pids);
    }
    Ok(stream)
}

fn lacks_privilege(error: &StartError) -> bool {
    matches!(
        error,
        StartError::Kernel(LoadError::NoPrivilege)
            | StartError::Refused(Refusal::NoPrivilege { .. })
    )
}
