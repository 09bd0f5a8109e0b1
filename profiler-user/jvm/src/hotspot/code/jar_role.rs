//! Whose a jar is, as far as the way in which the JVM was started tells.

/// Many unrelated projects have their packages below these.
const SHARED_PACKAGES: [&str; 12] = [
    "com.github",
    "com.google",
    "com.microsoft",
    "com.oracle",
    "io.github",
    "io.quarkus",
    "org.apache",
    "org.codehaus",
    "org.eclipse",
    "org.jboss",
    "org.springframework",
    "software.amazon",
];
/// The main classes in these packages start someone else's application.
const LAUNCHER_PACKAGES: [&str; 20] = [
    "clojure.",
    "com.ibm.ws.",
    "com.intellij.",
    "com.sun.",
    "fish.payara.",
    "io.helidon.",
    "io.quarkus.",
    "io.vertx.",
    "org.apache.catalina.",
    "org.apache.maven.",
    "org.codehaus.",
    "org.eclipse.",
    "org.glassfish.",
    "org.gradle.",
    "org.jboss.",
    "org.junit.",
    "org.springframework.boot.",
    "org.testng.",
    "play.",
    "worker.org.gradle.",
];

/// A class, and the path of the folder or jar that it was loaded from.
#[derive(Clone, Copy)]
pub struct LoadedClass<'a> {
    pub name: &'a str,
    pub path: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub enum JarRole {
    Application,
    Library,
    /// It may hold the classes of both, so its name is no library's.
    Mixed,
}

/// `command` is `sun.java.command`, which starts with the path that followed `-jar`.
pub fn jar_role(class: LoadedClass<'_>, main: Option<LoadedClass<'_>>, command: &str) -> JarRole {
    let Some(main) = main else {
        return JarRole::Library;
    };
    let is_main_jar = class.path == main.path;
    let is_launcher = LAUNCHER_PACKAGES.iter().any(|it| main.name.starts_with(it));
    let mut parts = class.path.trim_end_matches(['/', '!']).rsplit('/');
    let (file, folder) = (parts.next(), parts.next());
    let is_quarkus = main.name.starts_with("io.quarkus.");
    let is_applications = if is_launcher {
        // As with Helidon, whose own main class is named in the manifest of the application's jar.
        let is_launched = command
            .split(' ')
            .next()
            .and_then(|it| it.rsplit('/').next())
            == file;
        // Quarkus keeps the application's jars in `app`, and the classes that it rewrites in `quarkus`.
        !is_main_jar && (is_launched || is_quarkus && folder == Some("app"))
    } else {
        // Classes without a package go together only within one jar.
        let project = project_package(class.name);
        project == project_package(main.name) && (project.is_some() || is_main_jar)
    };
    if is_applications {
        JarRole::Application
    } else if is_main_jar || is_quarkus && folder == Some("quarkus") {
        JarRole::Mixed
    } else {
        JarRole::Library
    }
}

/// The part of a class's package that the other classes of its project share, such as `com.shop`.
pub fn project_package(class: &str) -> Option<&str> {
    let (package, _) = class.rsplit_once('.')?;
    let first = |parts: usize| {
        package
            .match_indices('.')
            .nth(parts - 1)
            .map_or(package, |(dot, _)| &package[..dot])
    };
    Some(if SHARED_PACKAGES.contains(&first(2)) {
        first(3)
    } else {
        first(2)
    })
}

#[cfg(test)]
mod tests {
    use super::JarRole::*;
    use super::*;

    /// Each of the first two is `CLASS PATH`.
    fn role(class: &str, main: &str, command: &str) -> JarRole {
        let [class, main] = [class, main].map(|text| {
            let (name, path) = text.split_once(' ').unwrap();
            LoadedClass { name, path }
        });
        jar_role(class, Some(main), command)
    }

    #[test]
    fn the_main_class_has_the_applications_package() {
        let role = |class| role(class, "com.shop.Main /srv/shop.jar", "shop.jar");
        assert_eq!(role("com.shop.Dao /srv/lib/orders.jar"), Application);
        assert_eq!(role("org.h2.Driver /srv/lib/h2.jar"), Library);
        assert_eq!(role("org.h2.Driver /srv/shop.jar"), Mixed);
    }

    #[test]
    fn quarkus_has_a_folder_for_the_application() {
        let main = "io.quarkus.bootstrap.runner.QuarkusEntryPoint /app/lib/boot/runner.jar";
        let role = |class| role(class, main, "/app/quarkus-run.jar");
        assert_eq!(role("com.shop.Dao /app/app/shop.jar"), Application);
        assert_eq!(role("org.h2.Driver /app/lib/main/h2.jar"), Library);
        assert_eq!(
            role("com.shop.Order /app/quarkus/transformed-bytecode.jar"),
            Mixed
        );
    }

    #[test]
    fn the_jar_that_a_frameworks_main_class_is_launched_from_is_the_applications() {
        let helidon = "io.helidon.Main /srv/libs/helidon.jar";
        assert_eq!(
            role("com.shop.Dao /srv/shop.jar", helidon, "target/shop.jar -v"),
            Application
        );
        assert_eq!(
            role("org.h2.Driver /srv/libs/h2.jar", helidon, "shop.jar h2.jar"),
            Library
        );
        let shaded = "io.vertx.core.Launcher /srv/shop.jar";
        assert_eq!(
            role("org.h2.Driver /srv/shop.jar", shaded, "shop.jar"),
            Mixed
        );
    }

    #[test]
    fn a_project_has_a_longer_package_below_one_that_many_share() {
        let classes = [
            "com.shop.orders.Dao",
            "shop.Main",
            "org.springframework.samples.petclinic.Owner",
            "Main",
        ];
        assert_eq!(
            classes.map(super::project_package),
            [
                Some("com.shop"),
                Some("shop"),
                Some("org.springframework.samples"),
                None
            ]
        );
    }
}
