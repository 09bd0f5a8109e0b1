//! `pinwatch report` on a hundred thousand and on a million episodes.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::sandbox::PINWATCH;
use crate::timing::{command_ms, median};
use crate::{print_head, synthetic};

const SIZES: [u64; 2] = [100_000, 1_000_000];

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let [output, peak] = ["output", "peak"].map(|name| folder.path().join(name));
    let recordings = SIZES.map(|size| {
        let path = folder.path().join(size.to_string());
        synthetic::write(&path, size, "");
        path
    });
    println!(
        "A million episodes take {:.1} MB.\n",
        megabytes(&recordings[1])
    );
    print_head("Format | 100,000, ms | 1,000,000, ms | Ratio | Memory, MB | Output, MB");
    for format in ["text", "json", "html", "pprof", "folded", "perfetto"] {
        let [small, large] = recordings.each_ref().map(|recording| {
            let mut command = Command::new("time");
            command.args(["--format=%M", "--output"]).arg(&peak);
            command.args([*PINWATCH, "report", "--format", format, "--output"]);
            command.args([&output, recording]);
            median(|| command_ms(&command))
        });
        let kilobytes: f64 = fs::read_to_string(&peak).unwrap().trim().parse().unwrap();
        println!(
            "| `{format}` | {small:.0} | {large:.0} | {:.1} | {:.0} | {:.1} |",
            large / small,
            kilobytes * 1024.0 / 1e6,
            megabytes(&output)
        );
    }
}

pub fn megabytes(path: &Path) -> f64 {
    fs::metadata(path).unwrap().len() as f64 / 1e6
}
