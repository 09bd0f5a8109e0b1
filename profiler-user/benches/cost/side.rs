//! The tools that are compared, and how each is turned on in a running JVM.

use std::env::consts::ARCH;
use std::process::Command;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use aya::sys::{Stats, enable_stats};

use crate::harness::jdk;
use crate::harness::maven::MavenProject;
use crate::harness::process::succeed;
use crate::system_calls::cpu_time;
use crate::watcher::Daemon;
use crate::workload::{Slice, Workload};

const ASYNC_PROFILER: &str = "4.6";

static DOWNLOAD: LazyLock<MavenProject> = LazyLock::new(|| {
    let (project, jdk) = (MavenProject::merge([]), jdk::release(21));
    let artifact = format!("-Dartifact=tools.profiler:async-profiler:{ASYNC_PROFILER}");
    let copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy";
    project.build(jdk, &[copy, &artifact, "-DoutputDirectory=."]);
    let mut jar = Command::new(jdk.home.join("bin/jar"));
    jar.current_dir(project.path());
    succeed(jar.args(["xf", &format!("async-profiler-{ASYNC_PROFILER}.jar")]));
    project
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Unwatched,
    Pinwatch,
    Jfr,
    JfrAtZero,
    AsyncProfiler,
}

/// One side's slice, and the percentages of a core that it took outside the JVM's account.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub jvm: Slice,
    pub daemon_percent: f64,
    pub probes_percent: f64,
}

impl Measurement {
    pub fn take(workload: &mut Workload, daemon: Option<&Daemon>, time: Duration) -> Self {
        let mut jvm = Slice::default();
        let mut slice = || jvm = workload.slice(time);
        let (daemon_percent, probes_percent) = match daemon {
            Some(daemon) => daemon.load(slice),
            None => {
                slice();
                (0.0, 0.0)
            }
        };
        Self {
            jvm,
            daemon_percent,
            probes_percent,
        }
    }

    /// All the CPU beyond what the same steps take unwatched, in percent of a core.
    pub fn added_percent(&self, unwatched: Slice) -> f64 {
        let all = self.jvm.percent_of_a_core + self.daemon_percent + self.probes_percent;
        all - unwatched.percent_of_a_core * self.throughput(unwatched)
    }

    pub fn throughput(&self, unwatched: Slice) -> f64 {
        self.jvm.steps_per_second / unwatched.steps_per_second
    }
}

impl Side {
    pub const ALL: [Self; 5] = [
        Self::Unwatched,
        Self::Pinwatch,
        Self::Jfr,
        Self::JfrAtZero,
        Self::AsyncProfiler,
    ];
    pub const NAMES: &str = "Unwatched | pinwatch | JFR | JFR at 0 | async-profiler";

    /// Downloads what the sides need, so that no measurement waits for it.
    pub fn prepare() {
        LazyLock::force(&DOWNLOAD);
    }

    /// Measures for `time` from the request to start, so that all of the start counts.
    pub fn measure_start(self, workload: &mut Workload, time: Duration) -> Measurement {
        let _timing = (self == Self::Pinwatch).then(|| enable_stats(Stats::RunTime).unwrap());
        let (began, mut daemon) = (Instant::now(), None);
        let jvm = workload.slice_during(|workload| {
            daemon = self.start(workload);
            sleep(time.saturating_sub(began.elapsed()));
        });
        let percent = |spent: Duration| 100.0 * spent.div_duration_f64(began.elapsed());
        let spent = daemon
            .as_ref()
            .map(|it| (cpu_time(it.pid()), it.probes_time()));
        let (daemon_time, probes_time) = spent.unwrap_or_default();
        let (daemon_percent, probes_percent) = (percent(daemon_time), percent(probes_time));
        daemon.into_iter().for_each(Daemon::stop);
        Measurement {
            jvm,
            daemon_percent,
            probes_percent,
        }
    }

    /// Only pinwatch has a process of its own.
    pub fn start(self, workload: &Workload) -> Option<Daemon> {
        let profile = workload.folder.path().join("wall.jfr");
        match self {
            Self::Unwatched => {}
            Self::Pinwatch => return Some(Daemon::watching([workload.pid()])),
            Self::Jfr => start_jfr(workload, ""),
            Self::JfrAtZero => start_jfr(workload, "jdk.VirtualThreadPinned#threshold=0ms"),
            Self::AsyncProfiler => async_profiler(
                workload,
                &format!("start,quiet,event=wall,file={}", profile.display()),
            ),
        }
        None
    }
}

fn start_jfr(workload: &Workload, settings: &str) {
    let answer = workload.attach(["jcmd", &format!("JFR.start {settings}"), "", ""]);
    assert!(answer.contains("Started recording"), "{answer}");
}

fn async_profiler(workload: &Workload, options: &str) {
    let platform = if ARCH == "aarch64" {
        "linux-arm64"
    } else {
        "linux-x64"
    };
    let library = DOWNLOAD.path().join(platform).join("libasyncProfiler.so");
    let answer = workload.attach(["load", library.to_str().unwrap(), "true", options]);
    assert!(answer.contains("return code: 0"), "{answer}");
}
