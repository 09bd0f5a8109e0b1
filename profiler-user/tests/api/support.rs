//! A daemon with a fake engine, and events for it to publish.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pinwatch::api::{
    self, Client, EngineControl, EventStream, FocusGuard, Hub, Rejection, RejectionKind, Socket,
};
use pinwatch::model::*;
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tonic::transport::{Channel, Endpoint};

pub const PATIENCE: Duration = Duration::from_secs(30);
pub const MILLISECOND: u64 = 1_000_000;

#[derive(Default)]
pub struct FakeEngine {
    /// Each focus holds one of its receivers.
    pub foci: watch::Sender<()>,
}

impl EngineControl for FakeEngine {
    fn jvms(&self) -> Vec<Jvm> {
        vec![jvm(2), jvm(1)]
    }

    fn scope_pids(&self) -> Vec<u32> {
        vec![1, 2]
    }

    fn attach(&self, pid: u32) -> Result<(), Rejection> {
        let kind = match pid {
            1 | 2 => return Ok(()),
            3 => RejectionKind::NoSuchProcess,
            4 => RejectionKind::NoPrivilege,
            5 => RejectionKind::Unsupported,
            _ => RejectionKind::OutOfScope,
        };
        Err(Rejection {
            kind,
            message: format!("Process {pid} (größe) is 100% unwatchable."),
        })
    }

    fn focus(&self, _: &[u32], wants_windows: bool) -> FocusGuard {
        Box::new(wants_windows.then(|| self.foci.subscribe()))
    }

    fn census(&self, pid: u32) -> Result<Census, Rejection> {
        self.attach(pid).map(|()| Census {
            pid,
            total: 780,
            ..Census::default()
        })
    }
}

pub struct Daemon {
    pub hub: Hub,
    pub engine: Arc<FakeEngine>,
    pub path: PathBuf,
    shutdown: oneshot::Sender<()>,
    server: JoinHandle<Result<(), api::ServeError>>,
    pub folder: Option<TempDir>,
}

impl Daemon {
    pub async fn start(hub: Hub) -> Self {
        Self::start_with(hub, api::ServeOptions::default()).await
    }

    pub async fn start_with(hub: Hub, options: api::ServeOptions) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("pinwatch.sock");
        let socket = Socket::bind(&path).await.unwrap();
        let (shutdown, signal) = oneshot::channel();
        let engine = Arc::new(FakeEngine::default());
        let server = tokio::spawn(api::serve(
            socket,
            hub.clone(),
            engine.clone(),
            options,
            async {
                let _ = signal.await;
            },
        ));
        Self {
            hub,
            engine,
            path,
            shutdown,
            server,
            folder: Some(folder),
        }
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.path, PATIENCE).await.unwrap()
    }

    pub async fn channel(&self) -> Channel {
        let endpoint = Endpoint::from_shared(format!("unix://{}", self.path.display())).unwrap();
        soon(endpoint.connect()).await.unwrap()
    }

    pub async fn watch(&self, filter: Filter) -> EventStream {
        self.client().await.watch(&filter).await.unwrap()
    }

    pub fn publish(&self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.hub.publish(event));
    }

    pub async fn stop(self) {
        self.shutdown.send(()).unwrap();
        soon(self.server).await.unwrap().unwrap();
    }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .expect("timed out")
}

pub async fn read_to_end(stream: &mut EventStream) -> Vec<Event> {
    let (mut events, mut sequence) = (Vec::new(), 0);
    while let Some(delivery) = soon(stream.next()).await.unwrap() {
        assert!(delivery.sequence > sequence);
        sequence = delivery.sequence;
        events.push(delivery.event);
    }
    events
}

pub fn jvm(pid: u32) -> Jvm {
    Jvm {
        pid,
        java_version: Some("21.0.10".into()),
        ..Jvm::default()
    }
}

pub fn event(episode: Episode) -> Event {
    Event::Episode(episode.into())
}

pub fn open(id: u64) -> Episode {
    Episode {
        ending: None,
        ..closed(id, 250)
    }
}

pub fn closed(id: u64, milliseconds: u64) -> Episode {
    Episode {
        trace: None,
        endpoint: None,
        id,
        pid: 1,
        ending: Some(Ending::Finished),
        cause: Cause::MonitorHeld,
        other_causes: Vec::new(),
        start_time: SystemTime::UNIX_EPOCH,
        start_monotonic_ns: 0,
        clock_offset_ns: 0,
        duration_ns: milliseconds * MILLISECOND,
        began_before_attach: false,
        fixed_by_jdk24: None,
        compensated: None,
        carrier: Carrier { tid: 2, name: None },
        virtual_thread: None,
        stack: Stack::default(),
        waits_for: None,
        owner: None,
        first_waiter: None,
        wait_chain: Vec::new(),
        syscall: None,
        native_call: None,
    }
}

pub fn deadlock(id: u64, ended: bool) -> Deadlock {
    Deadlock {
        id,
        pid: 1,
        detected_time: SystemTime::UNIX_EPOCH,
        ended,
        kind: DeadlockKind::Cycle,
        summary: "Two threads wait for each other.".into(),
        stuck_carriers: 2,
        carriers: 2,
        links: Vec::new(),
    }
}
