//! The Tomcat service in `tests/java/service`, and the process that puts load on it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde::Deserialize;
use tempfile::TempDir;

use super::jdk;
use super::jvm::{Jvm, Launch};
use super::postgres::Postgres;
use super::process::{self, Process};
use super::sandbox;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java/service");

/// Each with its Debian package.
const JARS: [(&str, &str); 5] = [
    (
        "/usr/share/java/tomcat10-embed-core.jar",
        "libtomcat10-embed-java",
    ),
    (
        "/usr/share/java/jakarta-annotation-api.jar",
        "libjakarta-annotation-api-java",
    ),
    ("/usr/share/java/HikariCP.jar", "libhikaricp-java"),
    ("/usr/share/java/slf4j-api.jar", "libslf4j-java"),
    ("/usr/share/java/postgresql.jar", "libpostgresql-jdbc-java"),
];

/// The load stops at either, even if nobody tells it to.
const MOST_REQUESTS: u32 = 100_000;
const MOST_TIME: Duration = Duration::from_secs(60);

pub struct Service {
    pub jvm: Jvm,
    port: u16,
    /// Holds the classes and Tomcat's own files.
    folder: TempDir,
}

impl Service {
    pub fn start(
        launch: impl Into<Launch>,
        database: &Postgres,
        connections: u32,
        query_millis: u32,
    ) -> Self {
        let (launch, folder) = (launch.into(), tempfile::tempdir().unwrap());
        let class_path = class_path(folder.path(), &JARS);
        compile(&["Orders.java", "Clients.java"], &class_path, folder.path());

        let mut command = sandbox::supervised(launch.jdk.home.join("bin/java"));
        command.args(launch.options());
        command.args(["-cp", &class_path, "service.Orders"]);
        command.arg(folder.path()).envs(database.account());
        let numbers = [database.port.into(), connections, query_millis];
        Self::spawn(
            command.args(numbers.map(|number| number.to_string())),
            folder,
        )
    }

    /// The Spring Boot service in `tests/java/maven/shop`.
    pub fn start_shop(
        launch: impl Into<Launch>,
        jar: &Path,
        database: &Postgres,
        connections: u32,
        query_millis: u32,
    ) -> Self {
        let (launch, folder) = (launch.into(), tempfile::tempdir().unwrap());
        compile(&["Clients.java"], "", folder.path());
        let mut command = sandbox::supervised(launch.jdk.home.join("bin/java"));
        command
            .args(launch.options())
            .arg(format!("-Djava.io.tmpdir={}", folder.path().display()));
        command.arg("-jar").arg(jar).envs(database.account()).args([
            format!(
                "--spring.datasource.url=jdbc:postgresql://127.0.0.1:{}/postgres?sslmode=disable",
                database.port
            ),
            format!("--spring.datasource.hikari.maximum-pool-size={connections}"),
            format!("--shop.query-millis={query_millis}"),
        ]);
        Self::spawn(&mut command, folder)
    }

    /// A service in `tests/java/maven/frameworks`.
    pub fn start_jar(launch: &Launch, jar: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        compile(&["Clients.java"], "", folder.path());
        let mut command = sandbox::supervised(launch.jdk.home.join("bin/java"));
        command.current_dir(folder.path()).args(launch.options());
        Self::spawn(command.arg("-jar").arg(jar), folder)
    }

    fn spawn(command: &mut Command, folder: TempDir) -> Self {
        let mut jvm = Jvm::spawn(command);
        let port = jvm.process.line().trim().parse().unwrap();
        Self { jvm, port, folder }
    }

    /// Returns once there have been as many answers as there are clients.
    pub fn load(&self, clients: u32) -> Clients {
        self.load_within(clients, MOST_REQUESTS, MOST_TIME)
    }

    pub fn load_within(&self, clients: u32, requests: u32, time: Duration) -> Clients {
        let mut command = sandbox::supervised(jdk::release(25).home.join("bin/java"));
        // What the load spends on compiling, the service would lack.
        command.args(["-XX:TieredStopAtLevel=1", "-XX:+PerfDisableSharedMem"]);
        command.arg("-cp").arg(self.folder.path());
        command.arg("service.Clients");
        let numbers = [self.port.into(), clients, requests, time.as_secs() as u32];
        let mut process = Process::spawn(command.args(numbers.map(|number| number.to_string())));
        assert_eq!(process.line(), "under way\n");
        Clients(process)
    }
}

pub struct Clients(Process);

#[derive(Debug, Deserialize)]
pub struct Totals {
    pub answered: u64,
    failed: u64,
}

impl Clients {
    #[allow(dead_code, reason = "only the benchmark pauses its load")]
    pub fn signal(&self, signal: Signal) {
        self.0.signal(signal);
    }

    /// How many requests have been so far.
    pub fn answered(&mut self) -> u64 {
        self.0.send("");
        self.0.line().trim().parse().unwrap()
    }

    /// Requires that the load was still on, and that no request failed.
    #[track_caller]
    pub fn stop(mut self) -> Totals {
        assert!(self.0.is_running(), "the load ended early");
        let outcome = self.0.finish();
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        let totals: Totals = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(totals.failed, 0, "{}", outcome.stderr);
        totals
    }
}

fn compile(names: &[&str], class_path: &str, classes: &Path) {
    let mut javac = Command::new(jdk::release(25).home.join("bin/javac"));
    javac
        .args([
            "-Xlint:all",
            "-Werror",
            "--release",
            "21",
            "-cp",
            class_path,
            "-d",
        ])
        .arg(classes);
    process::succeed(javac.args(names.iter().map(|name| Path::new(SOURCES).join(name))));
}

/// Each jar comes with the name of its Debian package.
pub fn class_path<const N: usize>(classes: &Path, jars: &[(&str, &str); N]) -> String {
    let jars = jars.map(|(jar, package)| {
        assert!(Path::new(jar).exists(), "no {jar}: install {package}");
        jar
    });
    format!("{}:{}", classes.display(), jars.join(":"))
}
