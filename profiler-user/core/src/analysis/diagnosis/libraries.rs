//! Looks a site up in `libraries.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Cause, Frame, Library, LibraryFix};

#[derive(Deserialize)]
struct LibraryTable {
    fix: Vec<LibraryEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LibraryEntry {
    library: String,
    prefixes: Vec<String>,
    artifact: String,
    #[serde(default)]
    replaces_wait: bool,
    #[serde(default)]
    is_migration: bool,
    version: String,
    source: String,
}

static TABLE: LazyLock<LibraryTable> = LazyLock::new(|| {
    toml::from_str(include_str!("libraries.toml")).expect("a test parses the table")
});

/// The release that removes a frame's monitor, unless the loaded one is as new. Fixed releases keep
/// some monitors, and no older release would help with those.
pub(super) fn find(frame: &Frame, cause: Cause) -> Option<LibraryFix> {
    let name = frame.name();
    let entry = TABLE.fix.iter().find(|entry| {
        let has_cause = matches!(cause, Cause::MonitorHeld | Cause::MonitorEnter)
            || cause == Cause::ObjectWait && entry.replaces_wait;
        has_cause && entry.prefixes.iter().any(|prefix| name.starts_with(prefix))
    })?;
    let jar = frame
        .library
        .as_deref()
        .filter(|jar| is_artifact(jar, &entry.artifact));
    let loaded_version = jar.and_then(|jar| jar.version.clone());
    let is_fixed = loaded_version
        .as_deref()
        .is_some_and(|loaded| !is_older(loaded, &entry.version));
    (!is_fixed).then(|| LibraryFix {
        library: entry.library.clone(),
        version: entry.version.clone(),
        source: entry.source.clone(),
        loaded_version,
        is_migration: entry.is_migration,
    })
}

/// A jar that a library is shaded into has a name and a version of its own. Quarkus puts the group before the name.
fn is_artifact(jar: &Library, artifact: &str) -> bool {
    let name = jar.name.rsplit('.').next().unwrap_or_default();
    let rest = name.strip_prefix(artifact);
    rest.is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
}

/// Compares the leading numbers, so `5.3` is `5.3.0.Final`.
fn is_older(version: &str, than: &str) -> bool {
    let numbers = |version: &str| {
        let parts = version
            .split(['.', '-'])
            .map_while(|part| part.parse::<u64>().ok());
        Vec::from_iter(parts.chain([0; 4]).take(4))
    };
    numbers(version) < numbers(than)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples;

    /// The loaded and the fixed version.
    fn fix(class: &str, jar: &str, cause: Cause) -> Option<(Option<String>, String)> {
        let frame = Frame {
            library: Some(Library::of_jar(jar).into()),
            ..samples::frame(class, "run", 1)
        };
        find(&frame, cause).map(|fix| (fix.loaded_version, fix.version))
    }

    #[test]
    fn every_entry_has_a_source_and_applies_below_its_version_only() {
        assert!(TABLE.fix.len() >= 28);
        for entry in &TABLE.fix {
            assert!(entry.source.starts_with("https://"), "{}", entry.library);
            for prefix in &entry.prefixes {
                let at = |version: &str| {
                    fix(
                        prefix,
                        &format!("{}-{version}", entry.artifact),
                        Cause::MonitorHeld,
                    )
                };
                assert_eq!(
                    at("0.9"),
                    Some((Some("0.9".into()), entry.version.clone())),
                    "{prefix}"
                );
                assert_eq!(at(&entry.version), None, "{prefix}");
            }
        }
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        let at = |jar| fix("org.postgresql.core.Executor", jar, Cause::MonitorHeld).is_some();
        let jars = [
            "postgresql-9.4.1212",
            "postgresql-42.5.10",
            "postgresql-42.10.0",
            "org.postgresql.postgresql-42.6.0",
        ];
        assert_eq!(jars.map(at), [true, true, false, false]);
    }

    #[test]
    fn a_jar_that_a_library_is_shaded_into_does_not_give_its_version() {
        for jar in ["shop-99.0", "h2o-99.0"] {
            assert_eq!(
                fix("org.h2.command.Command", jar, Cause::MonitorHeld),
                Some((None, "2.2.222".into()))
            );
        }
    }

    #[test]
    fn a_wait_in_the_pool_of_httpcore_5_has_a_fix() {
        assert!(
            fix(
                "org.apache.hc.core5.concurrent.BasicFuture",
                "httpcore5-5.2.5",
                Cause::ObjectWait
            )
            .is_some()
        );
    }
}
