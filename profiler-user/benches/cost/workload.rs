//! A JVM under a steady load.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::jdk::{self, Jdk};
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::maven::MavenProject;
use crate::harness::postgres::Postgres;
use crate::harness::process::succeed;
use crate::harness::sandbox;
use crate::harness::service::{Clients, Service};
use crate::harness::time::{monotonic_ns, patience};
use crate::timing::percent_during;

pub const STORM: &str = "bench_storm 24";
pub const GATEWAY: &str = "bench_gateway 64 4";
pub const TOMCAT: &str = "tomcat";
pub const SPRING_BOOT: &str = "spring_boot";
/// In this time a storm spends the captures that its JVM had saved up.
pub const STORM_ONSET: Duration = Duration::from_secs(8);
const WARM_UP: Duration = Duration::from_millis(1500);
const LOAD_LIMIT: Duration = Duration::from_secs(3600);

static SHOP: LazyLock<MavenProject> = LazyLock::new(|| {
    let project = MavenProject::copy("shop");
    project.build(jdk::release(21), &["package"]);
    project
});

pub struct Workload {
    kind: Kind,
    jdk: &'static Jdk,
    scenario: String,
    /// For the files of JFR, which a JVM that is killed leaves behind.
    pub folder: TempDir,
}

enum Kind {
    Fixture(Jvm),
    Service(Box<(Clients, Service, Postgres)>),
}

/// What a JVM did in a while.
#[derive(Clone, Copy, Default)]
pub struct Slice {
    pub steps_per_second: f64,
    pub percent_of_a_core: f64,
}

impl Workload {
    /// `scenario` is a command of the fixture, [`TOMCAT`] or [`SPRING_BOOT`]. Returns once the JIT has had its time.
    pub fn start(jdk: &'static Jdk, scenario: &str) -> Self {
        Self::start_with(jdk, "", scenario)
    }

    pub fn start_with(jdk: &'static Jdk, flags: &str, scenario: &str) -> Self {
        let workload = Self::launch(jdk, flags, scenario);
        sleep(WARM_UP);
        workload
    }

    /// Returns as soon as the load is on.
    pub fn launch(jdk: &'static Jdk, flags: &str, scenario: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut flags = format!(
            "{flags} -XX:-DisableAttachMechanism -XX:+EnableDynamicAgentLoading -Djava.io.tmpdir={}",
            folder.path().display()
        );
        if let Some(carriers) = scenario.strip_prefix("bench_storm ") {
            flags += &format!(" -Djdk.virtualThreadScheduler.parallelism={carriers}");
        }
        let launch = Launch::new(jdk, &flags);
        let kind = if [TOMCAT, SPRING_BOOT].contains(&scenario) {
            let database = Postgres::start();
            let service = if scenario == TOMCAT {
                Service::start(launch, &database, 8, 10)
            } else {
                Service::start_shop(
                    launch,
                    &SHOP.path().join("target/shop.jar"),
                    &database,
                    8,
                    10,
                )
            };
            let clients = service.load_within(64, u32::MAX, LOAD_LIMIT);
            Kind::Service((clients, service, database).into())
        } else {
            let mut jvm = launch.start();
            jvm.run_within(scenario, 10 * patience());
            Kind::Fixture(jvm)
        };
        Self {
            kind,
            jdk,
            scenario: scenario.into(),
            folder,
        }
    }

    /// Takes the load off. The JVM itself runs on, and so does any tool's periodic work.
    pub fn pause(&mut self) {
        match &mut self.kind {
            Kind::Fixture(jvm) => drop(jvm.run("bench_stop")),
            Kind::Service(parts) => parts.0.signal(Signal::STOP),
        }
    }

    pub fn resume(&mut self) {
        match &mut self.kind {
            Kind::Fixture(jvm) => drop(jvm.run(&self.scenario)),
            Kind::Service(parts) => parts.0.signal(Signal::CONT),
        }
    }

    pub fn pid(&self) -> u32 {
        match &self.kind {
            Kind::Fixture(jvm) => jvm.pid,
            Kind::Service(parts) => parts.1.jvm.pid,
        }
    }

    pub fn jcmd(&self, words: &str) -> Command {
        let mut jcmd = sandbox::supervised(self.jdk.home.join("bin/jcmd"));
        jcmd.arg(self.pid().to_string()).args(words.split(' '));
        jcmd
    }

    /// Sends an operation and its three arguments as `jcmd` would, without the start of a second JVM
    /// (src/hotspot/os/posix/attachListener_posix.cpp).
    pub fn attach(&self, words: [&str; 4]) -> String {
        let socket = format!("/tmp/.java_pid{}", self.pid());
        if !Path::new(&socket).exists() {
            succeed(&mut self.jcmd("VM.version"));
        }
        let mut stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(patience())).unwrap();
        write!(stream, "1\0{}\0", words.join("\0")).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("0\n"), "{words:?}: {answer}");
        answer
    }

    pub fn slice(&mut self, time: Duration) -> Slice {
        self.slice_during(|_| sleep(time))
    }

    pub fn slice_during(&mut self, action: impl FnOnce(&Self)) -> Slice {
        let before = self.steps();
        let percent_of_a_core = percent_during(self.pid(), || action(self));
        let after = self.steps();
        Slice {
            steps_per_second: (after.0 - before.0) as f64 * 1e9 / (after.1 - before.1) as f64,
            percent_of_a_core,
        }
    }

    /// How many so far, and when that was.
    fn steps(&mut self) -> (u64, u64) {
        match &mut self.kind {
            Kind::Fixture(jvm) => {
                let facts = jvm.run("bench_steps").facts;
                (facts.get("steps"), facts.get("time_ns"))
            }
            Kind::Service(parts) => (parts.0.answered(), monotonic_ns()),
        }
    }
}
