//! Tells the application's own classes from libraries', by where each was loaded from.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::jar_role::{JarRole, LoadedClass, jar_role, project_package};
use super::methods::JavaMethod;
use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::vm::Vm;
use crate::model::Library;

const PATH_LIMIT: u64 = 4096;
/// No file system has longer names.
const FILE_NAME_LIMIT: usize = 255;
const INTERFACE_LIMIT: u32 = 16;

#[derive(Clone, Default)]
pub struct ClassOrigin {
    pub app: bool,
    /// The jar, if it is a library's.
    pub library: Option<Arc<Library>>,
    /// For a dynamic proxy, the application's interface that it implements.
    pub proxied: Option<Arc<str>>,
    /// A hash of the [`project_package`], for a class from a folder or a jar.
    pub project: Option<u64>,
}

#[derive(Debug, PartialEq)]
enum CodeLocation<'a> {
    /// Also one in a war or a Spring Boot jar, or a source file that the launcher has compiled.
    Folder,
    /// The file's name without `.jar`.
    Jar(&'a str),
    Other,
}

impl Vm {
    /// `None` if collections kept it from being read.
    pub(super) fn class_origin(&self, method: &JavaMethod) -> Option<ClassOrigin> {
        let simple_name = method.class.rsplit('.').next().unwrap_or_default();
        if !simple_name.starts_with(jdk::PROXY_PREFIX) {
            return self.origin_by_location(method.holder, &method.class);
        }
        // A proxy class has no location (`Proxy.ProxyBuilder.defineProxyClass`).
        for interface in self.classes.interfaces(method.holder, INTERFACE_LIMIT) {
            let name = self.classes.name(interface)?;
            let origin = self.origin_by_location(interface, &name)?;
            if origin.app {
                return Some(ClassOrigin {
                    proxied: Some(name.into()),
                    ..origin
                });
            }
        }
        Some(ClassOrigin::default())
    }

    fn origin_by_location(&self, class: u64, name: &str) -> Option<ClassOrigin> {
        let objects = self.objects(&self.memory);
        let Some(path) = objects.read_confirmed(|| Some(objects.code_source(class)))? else {
            return Some(ClassOrigin::default());
        };
        let project = project_package(name);
        let mut origin = ClassOrigin {
            project: project
                .map(|package| BuildHasherDefault::<DefaultHasher>::new().hash_one(package)),
            ..ClassOrigin::default()
        };
        match code_location(&path) {
            CodeLocation::Folder => origin.app = true,
            CodeLocation::Other => {}
            CodeLocation::Jar(stem) => {
                let main = self.main_class()?;
                let main = main.as_ref().map(|(name, path)| LoadedClass { name, path });
                let command = self.command.as_deref().unwrap_or_default();
                match jar_role(LoadedClass { name, path: &path }, main, command) {
                    JarRole::Application => origin.app = true,
                    JarRole::Library => origin.library = Some(Library::of_jar(stem).into()),
                    JarRole::Mixed => {}
                }
            }
        }
        Some(origin)
    }

    /// The name and location of the main class. The outer `None` is for a collection.
    fn main_class(&self) -> Option<Option<(String, String)>> {
        let objects = self.objects(&self.memory);
        let read = || {
            let class =
                objects.long(objects.static_object(jdk::MAIN_CLASS)?, jdk::MIRRORED_CLASS)?;
            Some((self.classes.name(class)?, objects.code_source(class)?))
        };
        objects.read_confirmed(|| Some(read()))
    }
}

impl Objects<'_> {
    /// The path of the URL in a class's `CodeSource`.
    fn code_source(self, class: u64) -> Option<String> {
        let fields = [
            jdk::CLASS_DOMAIN,
            jdk::DOMAIN_SOURCE,
            jdk::SOURCE_LOCATION,
            jdk::URL_PATH,
        ];
        // A URL's path is percent-encoded.
        self.latin1(self.path(self.mirror(class)?, &fields)?, PATH_LIMIT)
    }
}

fn code_location(path: &str) -> CodeLocation<'_> {
    let trimmed = path.trim_end_matches(['/', '!']);
    let file_name = trimmed.rsplit(['/', '!']).next().unwrap_or_default();
    match file_name.strip_suffix(".jar") {
        Some(stem) if file_name.len() <= FILE_NAME_LIMIT => CodeLocation::Jar(stem),
        None if path.ends_with('/') && !file_name.ends_with(".war") || path.ends_with(".java") => {
            CodeLocation::Folder
        }
        _ => CodeLocation::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::CodeLocation::*;

    #[test]
    fn folders_and_jars_are_told_apart_also_inside_a_spring_boot_jar() {
        for (path, expected) in [
            ("/srv/shop/target/classes/", Folder),
            ("/srv/tomcat/webapps/shop/WEB-INF/classes/", Folder),
            ("file:/srv/shop.jar!/BOOT-INF/classes!/", Folder),
            ("nested:/srv/shop.jar/!BOOT-INF/classes/!/", Folder),
            ("/home/me/Shop.java", Folder),
            ("/srv/lib/HikariCP.jar", Jar("HikariCP")),
            (
                "file:/srv/shop.jar!/BOOT-INF/lib/h2-2.1.214.jar!/",
                Jar("h2-2.1.214"),
            ),
            (
                "nested:/srv/shop.jar/!BOOT-INF/lib/h2-2.1.214.jar!/",
                Jar("h2-2.1.214"),
            ),
            ("/srv/shop.war", Other),
        ] {
            assert_eq!(super::code_location(path), expected, "{path}");
        }
    }
}
