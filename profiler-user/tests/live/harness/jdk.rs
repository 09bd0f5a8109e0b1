//! The JDKs that `PINWATCH_TEST_JDKS` lists.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fmt, fs};

const VARIABLE: &str = "PINWATCH_TEST_JDKS";

/// Oldest first.
static ALL: LazyLock<Vec<Jdk>> = LazyLock::new(|| {
    let homes = env::var_os(VARIABLE)
        .unwrap_or_else(|| panic!("set {VARIABLE} to JDK homes, separated by colons"));
    let mut jdks: Vec<Jdk> = env::split_paths(&homes).map(Jdk::read).collect();
    jdks.sort_by_key(Jdk::numbers);
    jdks
});

#[derive(Debug)]
pub struct Jdk {
    pub home: PathBuf,
    /// Such as `21.0.10`.
    pub version: String,
}

impl Jdk {
    fn read(home: PathBuf) -> Self {
        let release = fs::read_to_string(home.join("release"))
            .unwrap_or_else(|error| panic!("{home:?} in {VARIABLE} is no JDK home: {error}"));
        let version = release
            .lines()
            .find_map(|line| line.strip_prefix("JAVA_VERSION="))
            .unwrap_or_else(|| panic!("the release file in {home:?} has no JAVA_VERSION"));
        let version = version.trim_matches('"').to_owned();
        Self { home, version }
    }

    pub fn feature(&self) -> u32 {
        self.numbers()[0]
    }

    /// JEP 491 ended that in JDK 24.
    pub fn monitors_pin(&self) -> bool {
        self.feature() < 24
    }

    fn numbers(&self) -> Vec<u32> {
        let parts = self.version.split(['.', '-']);
        parts.map_while(|part| part.parse().ok()).collect()
    }
}

impl fmt::Display for Jdk {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "JDK {}", self.version)
    }
}

/// Every JDK that has virtual threads.
pub fn installed() -> impl Iterator<Item = &'static Jdk> {
    ALL.iter().filter(|jdk| jdk.feature() >= 21)
}

/// The same, but for the feature releases that `PINWATCH_TEST_OMITTED_RELEASES` lists, with commas.
pub fn supported() -> impl Iterator<Item = &'static Jdk> {
    let omitted = env::var("PINWATCH_TEST_OMITTED_RELEASES").unwrap_or_default();
    installed().filter(move |jdk| !omitted.split(',').any(|it| it == jdk.feature().to_string()))
}

/// A build of the release after the last supported one.
pub fn early_access() -> &'static Jdk {
    const VARIABLE: &str = "PINWATCH_TEST_EARLY_JDK";
    let home = env::var_os(VARIABLE).unwrap_or_else(|| panic!("set {VARIABLE} to a JDK's home"));
    Box::leak(Box::new(Jdk::read(home.into())))
}

/// The newest update of a feature release.
pub fn release(feature: u32) -> &'static Jdk {
    let jdk = ALL.iter().rfind(|jdk| jdk.feature() == feature);
    jdk.unwrap_or_else(|| panic!("this test needs JDK {feature} in {VARIABLE}"))
}

/// One JDK on which monitors pin, and one on which they do not.
pub fn long_term() -> [&'static Jdk; 2] {
    [release(21), release(25)]
}
