//! The names of threads, frames and what threads wait for.

use crate::model::{Frame, Library, Resource, ResourceKind};

/// Such as `#29 "request-3"`, as in a thread dump.
pub fn thread(id: u64, name: Option<&str>) -> String {
    match name {
        Some(name) if !name.is_empty() => format!("#{id} \"{name}\""),
        _ => format!("#{id}"),
    }
}

/// `Class.method` without the package.
pub fn short_frame(frame: &str) -> &str {
    let package = frame.rmatch_indices('.').nth(1);
    package.map_or(frame, |(dot, _)| &frame[dot + 1..])
}

/// A class without its package.
pub fn short_class(class: &str) -> &str {
    class.rsplit_once('.').map_or(class, |(_, name)| name)
}

pub(super) fn method(frame: &Frame) -> String {
    let name = if frame.app {
        frame.source_name()
    } else {
        frame.name()
    };
    short_frame(&name).to_owned()
}

/// Such as `h2 2.1.214`.
pub fn library(library: &Library) -> String {
    match &library.version {
        Some(version) => format!("{} {version}", library.name),
        None => library.name.clone(),
    }
}

/// A site's frame with its package, for a list.
pub fn full_place(frame: Option<&str>) -> &str {
    frame.unwrap_or("an unknown place")
}

/// A site's frame without its package, for a sentence.
pub fn place(frame: Option<&str>) -> &str {
    short_frame(full_place(frame))
}

/// What follows "waits for".
pub fn resource(resource: &Resource) -> String {
    let class = resource.class.as_deref();
    let object = |unknown| {
        let class = class.unwrap_or(unknown);
        match resource.address {
            Some(address) => format!("{class}@{address:x}"),
            None => class.to_owned(),
        }
    };
    match resource.kind {
        ResourceKind::Monitor if class == Some("java.lang.Class") => {
            format!("the monitor of a class ({})", object(""))
        }
        ResourceKind::Monitor => format!("the monitor of {}", object("an object")),
        ResourceKind::Notification => format!("a notify on {}", object("an object")),
        ResourceKind::ClassInit => format!("the initialisation of {}", class.unwrap_or("a class")),
        ResourceKind::Synchronizer => object("a synchronizer"),
        ResourceKind::Blocker => object("a park blocker"),
        ResourceKind::Unknown => object("something that this pinwatch does not know"),
        ResourceKind::Socket => "a socket".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_are_dropped() {
        let frames = ["com.shop.Cache$Entry.get", "Main.run"].map(short_frame);
        assert_eq!(frames, ["Cache$Entry.get", "Main.run"]);
    }
}
