//! The engine in this process, publishing to a hub.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::systemd::Heartbeat;
use crate::analysis::AppPackages;
use crate::api::{EngineControl, FocusGuard, Hub, Rejection, RejectionKind};
use crate::engine::{Engine, Options, Refusal, Scope};
use crate::model::{Census, CoverageGap, Event, Jvm};

pub(crate) struct LocalEngine {
    engine: Engine,
    hub: Hub,
    pids: Vec<u32>,
}

impl LocalEngine {
    /// `observe` sees each event before the hub does, and must never block.
    pub(crate) async fn start(
        hub: Hub,
        options: Options,
        app_packages: AppPackages,
        observe: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let pids = match &options.scope {
            Scope::All | Scope::Descendants => Vec::new(),
            Scope::Pids(pids) => pids.clone(),
        };
        let publisher = hub.clone();
        let publish = Arc::new(move |mut event| {
            app_packages.mark(&mut event);
            observe(&event);
            publisher.publish(event);
        });
        let engine = spawn_blocking(move || Engine::start(options, publish)).await??;
        Ok(Arc::new(Self { engine, hub, pids }))
    }

    pub(crate) fn coverage_gaps(&self) -> (Vec<CoverageGap>, Vec<String>) {
        self.engine.coverage_gaps()
    }

    pub(super) fn heartbeat(&self) -> Heartbeat {
        Heartbeat {
            rounds: self.engine.rounds(),
            jvms: self.engine.watched().len(),
        }
    }

    /// Publishes what is pending, and then ends every subscription.
    pub(crate) async fn stop(self: Arc<Self>) {
        let hub = self.hub.clone();
        if let Err(error) = spawn_blocking(move || self.engine.stop()).await {
            tracing::error!("the last events may be missing: {error}");
        }
        hub.close();
    }
}

impl EngineControl for LocalEngine {
    fn jvms(&self) -> Vec<Jvm> {
        self.engine.jvms()
    }

    fn scope_pids(&self) -> Vec<u32> {
        self.pids.clone()
    }

    fn attach(&self, pid: u32) -> Result<(), Rejection> {
        self.engine.attach(pid).map_err(rejection)
    }

    fn focus(&self, pids: &[u32], wants_windows: bool) -> FocusGuard {
        Box::new(self.engine.focus(pids, wants_windows))
    }

    fn census(&self, pid: u32) -> Result<Census, Rejection> {
        self.engine.census(pid).map_err(rejection)
    }
}

fn rejection(refusal: Refusal) -> Rejection {
    Rejection {
        kind: match refusal {
            Refusal::NoSuchProcess { .. } => RejectionKind::NoSuchProcess,
            Refusal::OutOfScope { .. } => RejectionKind::OutOfScope,
            Refusal::NoPrivilege { .. } => RejectionKind::NoPrivilege,
            _ => RejectionKind::Unsupported,
        },
        message: refusal.to_string(),
    }
}
