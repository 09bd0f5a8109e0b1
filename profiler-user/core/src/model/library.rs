use serde::Serialize;

/// The jar that a class was loaded from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Library {
    /// The file's name, without the version and `.jar`.
    pub name: String,
    /// `None` if the file's name has none.
    pub version: Option<String>,
}

impl Library {
    /// Maven and Gradle name a jar `ARTIFACT-VERSION.jar`. Either part may have dashes and digits, as in
    /// `log4j-1.2-api-2.20.0` and `guava-32.1.2-jre`, so the version starts at the last `-N.N`.
    pub fn of_jar(stem: &str) -> Self {
        let is_version = |text: &str| {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            // A snapshot's timestamp has eight digits before its dot.
            let rest = text[digits..].strip_prefix('.');
            (1..8).contains(&digits)
                && rest.is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()))
        };
        let mut dashes = stem.rmatch_indices('-').map(|(dash, _)| dash);
        match dashes.find(|dash| is_version(&stem[dash + 1..])) {
            Some(dash) => Self {
                name: stem[..dash].into(),
                version: Some(stem[dash + 1..].into()),
            },
            None => Self {
                name: stem.into(),
                version: None,
            },
        }
    }
}

/// A release of a library that is documented to remove a pin, and is not known to be loaded already.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LibraryFix {
    pub library: String,
    pub version: String,
    /// The address of the document.
    pub source: String,
    /// It is older than `version`. `None` if it could not be told.
    pub loaded_version: Option<String>,
    /// The release has other packages, so callers must change too.
    pub is_migration: bool,
}

#[cfg(test)]
mod tests {
    use super::Library;

    #[test]
    fn the_version_is_the_last_dotted_number_of_the_name() {
        for (stem, name, version) in [
            ("postgresql-42.5.4", "postgresql", Some("42.5.4")),
            ("h2-2.1.214", "h2", Some("2.1.214")),
            ("log4j-1.2-api-2.20.0", "log4j-1.2-api", Some("2.20.0")),
            ("guava-32.1.2-jre", "guava", Some("32.1.2-jre")),
            (
                "mssql-jdbc-12.2.0.jre11",
                "mssql-jdbc",
                Some("12.2.0.jre11"),
            ),
            (
                "shop-1.0-20260504.101500-3",
                "shop",
                Some("1.0-20260504.101500-3"),
            ),
            ("ojdbc8", "ojdbc8", None),
            ("x-é-1.", "x-é-1.", None),
        ] {
            let library = Library::of_jar(stem);
            assert_eq!(
                (&*library.name, library.version.as_deref()),
                (name, version)
            );
        }
    }
}
