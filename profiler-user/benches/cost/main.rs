//! What watching costs, beside JFR and async-profiler. `cargo xtask bench` runs this, and
//! `docs/performance.md` describes each part. The output is Markdown.

#[path = "../../tests/live/harness/mod.rs"]
#[allow(dead_code)]
mod harness;
#[path = "../../tests/synthetic/mod.rs"]
#[allow(dead_code)]
mod synthetic;

mod bystander;
mod clients;
mod daemon_cpu;
mod footprint;
mod history;
mod latency;
mod lock_time;
mod many_threads;
mod overhead;
mod report;
mod scaling;
mod side;
mod statistics;
mod system_calls;
mod timing;
mod watcher;
mod workload;

use std::time::Instant;

const PARTS: [(&str, fn()); 16] = [
    ("overhead", overhead::warm),
    ("attach", overhead::just_attached),
    ("daemon-cpu", daemon_cpu::run),
    ("footprint", footprint::run),
    ("bystander", bystander::run),
    ("lock-time", lock_time::run),
    ("many-stacks", footprint::many_stacks),
    ("many-threads", many_threads::run),
    ("latency", latency::run),
    ("threads", many_threads::census),
    ("wait-graph", many_threads::wait_graph),
    ("report", report::run),
    ("history", history::run),
    ("clients", clients::run),
    ("scaling", scaling::run),
    (ON_REQUEST, footprint::endure),
];
/// It takes 20 minutes by itself.
const ON_REQUEST: &str = "endurance";

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = PARTS.map(|(name, _)| name);
    for name in &wanted {
        assert!(names.contains(&&**name), "the parts are {names:?}");
    }
    for (name, run) in PARTS {
        if wanted.is_empty() && name != ON_REQUEST || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            let began = Instant::now();
            run();
            eprintln!("({name} took {} s)", began.elapsed().as_secs());
        }
    }
}

/// Prints the head of a table, whose columns are separated by ` | `.
fn print_head(columns: &str) {
    let rule = "---|".repeat(columns.split(" | ").count());
    println!("| {columns} |\n|{rule}");
}
