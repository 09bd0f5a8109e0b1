//! The JVM's own JSON dump of its threads, for a second opinion.

use std::fs;

use serde_json::Value;

use super::jvm::{Jvm, Launch};
use super::{process, sandbox};

/// A JVM needs this flag to be asked for a dump.
pub const ATTACHABLE: &str = "-XX:-DisableAttachMechanism";

pub fn threads(launch: &Launch, jvm: &Jvm) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("threads.json");
    let mut jcmd = sandbox::supervised(launch.jdk.home.join("bin/jcmd"));
    jcmd.args([&jvm.pid.to_string(), "Thread.dump_to_file", "-format=json"]);
    process::succeed(jcmd.arg(&path));
    let dump: Value = fs::read_to_string(path).unwrap().parse().unwrap();
    let containers = items(&dump["threadDump"]["threadContainers"]);
    containers
        .flat_map(|container| items(&container["threads"]))
        .cloned()
        .collect()
}

/// It is a string up to JDK 26, and then a number.
pub fn id(thread: &Value) -> u64 {
    thread["tid"].to_string().trim_matches('"').parse().unwrap()
}

pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
