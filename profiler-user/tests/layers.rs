//! Keeps the dependencies between modules pointing the way that `docs/architecture.md` says.

use std::fs;
use std::path::Path;

/// Each module, and the modules that it may use besides `model` and `wording`.
const LAYERS: [(&str, &[&str]); 19] = [
    ("model", &[]),
    ("wording", &[]),
    ("analysis", &[]),
    ("arch", &[]),
    ("process", &["arch"]),
    ("export", &["analysis"]),
    ("convert", &["analysis"]),
    ("store", &["analysis", "convert"]),
    ("recording", &["analysis", "convert"]),
    ("api", &["analysis", "convert", "process", "store"]),
    ("hotspot", &["arch", "process"]),
    ("kernel", &["process"]),
    (
        "engine",
        &["analysis", "arch", "hotspot", "kernel", "process"],
    ),
    ("top", &["analysis", "export"]),
    (
        "daemon",
        &["analysis", "api", "engine", "metrics", "otlp", "store"],
    ),
    ("otlp", &["analysis", "api", "export", "process", "store"]),
    ("doctor", &["export", "kernel", "process"]),
    ("metrics", &["analysis", "export", "process"]),
    (
        "cli",
        &[
            "analysis",
            "api",
            "daemon",
            "doctor",
            "recording",
            "engine",
            "export",
            "process",
            "store",
            "top",
        ],
    ),
];

const CRATES: [&str; 3] = ["src", "core/src", "jvm/src"];

/// What may appear in one module only.
const CONFINED: [(&str, &str); 7] = [
    ("opentelemetry::", "otlp"),
    ("aya::", "kernel"),
    ("tonic::", "api"),
    ("redb::", "store"),
    ("unsafe ", "kernel"),
    ("println!", "cli"),
    ("io::stdout", "cli"),
];

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| source(&entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => {
            fs::read_to_string(path).unwrap()
        }
        Err(_) => String::new(),
    }
}

fn module(name: &str) -> String {
    let text: String = CRATES
        .map(|root| source(&Path::new(root).join(name)))
        .concat();
    assert!(!text.is_empty(), "there is no module {name}");
    text
}

#[test]
fn every_module_has_a_layer() {
    let folders = CRATES
        .iter()
        .flat_map(|root| fs::read_dir(root).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir());
    for folder in folders {
        assert!(
            LAYERS.iter().any(|(name, _)| folder.ends_with(name)),
            "{folder:?} has no layer"
        );
    }
}

#[test]
fn modules_use_only_those_below_them() {
    for (name, allowed) in LAYERS {
        let text = module(name);
        for (other, _) in LAYERS {
            let may = [name, "model", "wording"].contains(&other) || allowed.contains(&other);
            assert!(
                may || !text.contains(&format!("crate::{other}")),
                "{name} uses {other}"
            );
        }
    }
}

#[test]
fn libraries_and_printing_stay_in_their_module() {
    for (name, _) in LAYERS {
        let text = module(name);
        for (phrase, home) in CONFINED {
            assert!(
                name == home || !text.contains(phrase),
                "{name} has {phrase:?}, which belongs in {home}"
            );
        }
    }
}

#[test]
fn protobuf_stays_where_it_is_converted_sent_or_stored() {
    for (name, _) in LAYERS {
        let may = ["convert", "api", "recording", "store"].contains(&name);
        let does = module(name).contains("pinwatch_proto::v1");
        assert!(may || !does, "{name} uses the generated types");
    }
}
