//! The Maven projects in `tests/java/maven`, each built in a copy of its own.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::jdk::Jdk;
use super::process::{Process, succeed};
use super::sandbox;

const PROJECTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java/maven");
/// The first build downloads its plugins and dependencies.
pub const BUILD_LIMIT: Duration = Duration::from_secs(600);

pub struct MavenProject(TempDir);

impl MavenProject {
    pub fn copy(name: &str) -> Self {
        Self::merge([name.into()])
    }

    /// One project with the files of several folders. A later one's replace an earlier one's.
    pub fn merge(names: impl IntoIterator<Item = String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let source = Path::new(PROJECTS).join(name);
            succeed(Command::new("cp").arg("-rT").args([&source, folder.path()]));
        }
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Makes `command`, or a `mvn` that it starts, run in the project on this JDK.
    pub fn configure<'a>(&self, command: &'a mut Command, jdk: &Jdk) -> &'a mut Command {
        // Debian's Maven depends on the package with this file. It has the machine's own authorities too.
        let mut options = OsString::from(
            "-XX:TieredStopAtLevel=1 -Djavax.net.ssl.trustStore=/etc/ssl/certs/java/cacerts ",
        );
        options.extend(env::var_os("MAVEN_OPTS"));
        command
            .current_dir(self.path())
            .env("JAVA_HOME", &jdk.home)
            .env("MAVEN_OPTS", options)
    }

    #[track_caller]
    pub fn build(&self, jdk: &Jdk, arguments: &[&str]) {
        let mut command = sandbox::supervised("mvn");
        self.configure(&mut command, jdk)
            .args(["--batch-mode", "--quiet"])
            .args(arguments);
        let outcome = Process::spawn(&mut command).finish_within(BUILD_LIMIT);
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    }
}
