//! The binary as a child process, and a daemon with a fake engine.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use pinwatch::api::{self, EngineControl, FocusGuard, Hub, Rejection, RejectionKind, Socket};
use pinwatch::model::{Census, Event, Jvm, Occupancy, Queue};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub const PATIENCE: Duration = Duration::from_secs(30);
/// Above the kernel's highest possible process id, so never a real process.
pub const PID: &str = "5000000";
pub const ATTACHED: &str =
    r#"{"type":"attached","pid":5000000,"java_version":"21.0.10","main":"Shop\u001b"}"#;

pub struct Pinwatch {
    pub child: Child,
    pub lines: mpsc::Receiver<String>,
}

pub struct Outcome {
    pub status: Option<i32>,
    /// The lines of stdout that were not yet read.
    pub lines: Vec<String>,
    pub stderr: String,
}

impl Pinwatch {
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_reading(arguments, usize::MAX)
    }

    /// Closes stdout after `line_count` lines.
    pub fn start_reading(arguments: &[&str], line_count: usize) -> Self {
        let mut child = Command::new(env!("CARGO_BIN_EXE_pinwatch"))
            .args(arguments)
            .env("RUST_BACKTRACE", "1")
            .env_remove("PINWATCH_LOG")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout
                .lines()
                .take(line_count)
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        Self { child, lines }
    }

    pub fn finish(mut self) -> Outcome {
        let deadline = Instant::now() + PATIENCE;
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status.code();
            }
            assert!(Instant::now() < deadline, "pinwatch did not exit");
            thread::sleep(Duration::from_millis(5));
        };
        let mut stderr = String::new();
        self.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        Outcome {
            status,
            lines: self.lines.iter().collect(),
            stderr,
        }
    }
}

impl Drop for Pinwatch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Outcome {
    #[track_caller]
    pub fn assert_error(&self, text: &str) {
        assert_eq!(
            (self.status, self.stderr.lines().count()),
            (Some(2), 1),
            "{}",
            self.stderr
        );
        assert!(self.stderr.contains(text), "{}", self.stderr);
    }
}

pub struct Daemon {
    pub hub: Hub,
    pub socket: String,
    /// Dropping this stops the daemon cleanly.
    pub stop: Option<oneshot::Sender<()>>,
    /// Dropping this cuts its connections.
    pub kill: Option<oneshot::Sender<()>>,
    _folder: TempDir,
}

impl Daemon {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("pinwatch.sock");
        let hub = Hub::default();
        hub.publish(Event::Attached(jvm().into()));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let socket = runtime.block_on(Socket::bind(&path)).unwrap();
        let (stop, stopped) = oneshot::channel();
        let (kill, killed) = oneshot::channel();
        let server = api::serve(
            socket,
            hub.clone(),
            Arc::new(FakeEngine(hub.clone())),
            api::ServeOptions::default(),
            async {
                let _ = stopped.await;
            },
        );
        thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    result = server => result.unwrap(),
                    _ = killed => {}
                }
            });
        });
        let socket = path.to_str().unwrap().into();
        Self {
            hub,
            socket,
            stop: Some(stop),
            kill: Some(kill),
            _folder: folder,
        }
    }

    /// A `watch` that has printed `attached`.
    pub fn watch(&self) -> Pinwatch {
        let watch = Pinwatch::start(&["watch", PID, "--format", "json", "--connect", &self.socket]);
        assert_eq!(watch.lines.recv_timeout(PATIENCE).as_deref(), Ok(ATTACHED));
        watch
    }
}

/// Publishes five idle seconds whenever windows are asked for.
struct FakeEngine(Hub);

impl EngineControl for FakeEngine {
    fn jvms(&self) -> Vec<Jvm> {
        vec![jvm()]
    }

    fn scope_pids(&self) -> Vec<u32> {
        vec![jvm().pid]
    }

    fn attach(&self, pid: u32) -> Result<(), Rejection> {
        if pid == jvm().pid {
            return Ok(());
        }
        let message = format!("process {pid} (\x1b[2J) is out of scope");
        Err(Rejection {
            kind: RejectionKind::OutOfScope,
            message,
        })
    }

    fn focus(&self, _: &[u32], _: bool) -> FocusGuard {
        let window = Occupancy {
            carrier_waits: Default::default(),
            stalls: None,
            wall: Vec::new(),
            throttling: None,
            halt: None,
            lacks_cpu_samples: false,
            missed_carriers: 0,
            pid: jvm().pid,
            start_time: SystemTime::UNIX_EPOCH,
            // Later than any call, and within what a recording accepts.
            start_monotonic_ns: 1 << 61,
            duration_ns: 5_000_000_000,
            carriers: Vec::new(),
            pool: None,
            queue: Queue::default(),
            sites: Vec::new(),
            cpu_sites: Vec::new(),
            uncaptured: 0,
            lost: 0,
        };
        self.0.publish(Event::Occupancy(window.into()));
        Box::new(())
    }

    fn census(&self, pid: u32) -> Result<Census, Rejection> {
        self.attach(pid).map(|()| Census {
            pid,
            tracks_all: true,
            ..Census::default()
        })
    }
}

pub fn jvm() -> Jvm {
    Jvm {
        pid: PID.parse().unwrap(),
        java_version: Some("21.0.10".into()),
        main: Some("Shop\x1b".into()),
        ..Jvm::default()
    }
}
