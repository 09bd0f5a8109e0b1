//! `cargo xtask jdk`: the JDKs that pinwatch is tested on.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::command::Run;
use crate::tools::{apt, cache, conda, debian};

/// Oldest first. JDK 21 is here twice because HotSpot's layouts changed between its updates.
pub const SUPPORTED: [&str; 8] = [
    "21.0.2", "21.0.10", "22.0.1", "23.0.2", "24.0.2", "25.0.2", "26", "27",
];
/// Without `--every-jdk`, the tests that repeat on each JDK leave out these feature releases.
pub const USUALLY_OMITTED: &str = "22,24,26";

/// The tests check that pinwatch refuses this one.
pub const TOO_OLD: &str = "17.0.18";
/// The slow tests check that pinwatch says nothing wrong about this one.
pub const EARLY_ACCESS: &str = "28";

/// conda-forge lacks these, so they are whichever update Debian unstable has.
const FROM_DEBIAN: [&str; 3] = ["26", "27", EARLY_ACCESS];
/// What those need beside them, being built for a newer C library than this machine may have.
const DEBIAN_LIBRARIES: [&str; 4] = ["libc6", "libgcc-s1", "libstdc++6", "zlib1g"];

const HOME: &str = "lib/jvm";

pub fn print_homes(versions: &[String]) -> Result<()> {
    let mut versions: Vec<&str> = versions.iter().map(String::as_str).collect();
    if versions.is_empty() {
        versions.extend(SUPPORTED);
    }
    for version in versions {
        println!("{}", ensure_home(version)?.display());
    }
    Ok(())
}

/// Returns the home of a JDK, installing it if need be.
pub fn ensure_home(version: &str) -> Result<PathBuf> {
    let version = resolve(version)?;
    if FROM_DEBIAN.contains(&version) {
        apt::ensure_program("patchelf", "patchelf")?;
        let name = cache_name(version);
        return from_debian(&name, version, "unstable", Arch::host()?, &DEBIAN_LIBRARIES);
    }
    let folder = conda::ensure(&cache_name(version), &[&format!("openjdk={version}")])?;
    Ok(folder.join(HOME))
}

/// The home of a JDK that runs in a guest of this Debian release.
pub fn ensure_guest_home(release: &str, suite: &str, arch: &Arch) -> Result<PathBuf> {
    let name = format!("{}-{suite}-{}", cache_name(release), arch.debian_name);
    from_debian(&name, release, suite, arch, &[])
}

fn from_debian(
    name: &str,
    release: &str,
    suite: &str,
    arch: &Arch,
    libraries: &[&str],
) -> Result<PathBuf> {
    let parts = ["jre", "jdk"].map(|part| format!("openjdk-{release}-{part}-headless"));
    let packages = [&parts.each_ref().map(String::as_str), libraries].concat();
    let folder = cache::ensure(name, |folder| {
        debian::unpack(folder, suite, arch, &packages)?;
        Command::new("sh")
            .arg("xtask/src/tools/debian_jdk.sh")
            .arg(folder)
            .run()
    })?;
    Ok(folder.join(HOME))
}

/// The homes of the tested JDKs that are already installed, oldest first.
pub fn cached_homes() -> impl Iterator<Item = PathBuf> {
    SUPPORTED
        .into_iter()
        .filter_map(|version| Some(cache::find(&cache_name(version))?.join(HOME)))
}

fn cache_name(version: &str) -> String {
    format!("jdk-{version}")
}

/// Turns a feature release, such as 21, into its newest tested update.
fn resolve(version: &str) -> Result<&str> {
    ensure!(
        version.split('.').all(|part| part.parse::<u32>().is_ok()),
        "{version:?} is not a JDK version such as 21 or 21.0.2"
    );
    let is_update = |tested: &&str| tested.split('.').next() == Some(version);
    let mut tested = SUPPORTED.into_iter().chain([TOO_OLD]);
    Ok(tested.rfind(is_update).unwrap_or(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_release_means_its_newest_tested_update() {
        assert_eq!(resolve("21").unwrap(), "21.0.10");
        assert_eq!(resolve("21.0.1").unwrap(), "21.0.1");
    }

    #[test]
    fn only_numbers_are_versions() {
        for version in ["", "latest", "21.", "21/../.."] {
            assert!(resolve(version).is_err(), "{version:?}");
        }
    }
}
