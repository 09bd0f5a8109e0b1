//! `pinwatch record` and `pinwatch report`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Daemon, Outcome, PATIENCE, PID, Pinwatch};
use crate::synthetic::{self, HOSTILE, SAMPLE};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn file(&self, name: &str, content: &[u8]) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn recording(&self, name: &str, episodes: u64, suffix: &str) -> String {
        synthetic::write(self.path(name).as_ref(), episodes, suffix);
        self.path(name)
    }
}

fn report(arguments: &[&str]) -> Outcome {
    Pinwatch::start(&[&["report"], arguments].concat()).finish()
}

#[track_caller]
fn render(path: &str, format: &str) -> String {
    let outcome = report(&[path, "--format", format]);
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    outcome.lines.join("\n")
}

fn sum(objects: &Value, field: &str) -> f64 {
    let objects = objects.as_array().unwrap().iter();
    objects.filter_map(|object| object[field].as_f64()).sum()
}

#[test]
fn every_format_has_the_same_totals() {
    let folder = Folder::new();
    let path = folder.recording("a", 16_000, "");
    let diagnosis: Value = render(&path, "json").parse().unwrap();
    let sites = &diagnosis["sites"];
    assert_eq!((sum(sites, "count"), sum(sites, "total_ns")), (16e3, 64e9));

    let folded = render(&path, "folded");
    let value = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap();
    assert_eq!(folded.lines().map(value).sum::<f64>(), 64e9);
    let first = folded.lines().next().unwrap();
    assert!(first.starts_with("com.shop.Layer99.step0;com.shop.Layer98.step0;"));
    assert!(first.ends_with(";com.shop.Layer0.step0;[monitor_held] 1280000000"));

    let trace: Value = render(&path, "perfetto").parse().unwrap();
    assert_eq!(sum(&trace["traceEvents"], "dur"), 64e6);
    let events = trace["traceEvents"].as_array().unwrap().iter();
    assert_eq!(
        events
            .filter(|event| event["name"] == "thread_name")
            .count(),
        8
    );
}

#[test]
fn hostile_names_stay_text_in_every_format() {
    let folder = Folder::new();
    let path = folder.recording("a", 160, HOSTILE);
    for format in ["text", "json", "html", "folded", "perfetto"] {
        let text = render(&path, format);
        let is_raw = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(
            !text.contains(is_raw) && !text.contains("]]>\n"),
            "{format}"
        );
        assert!(text.contains("onerror"), "{format}");
    }
    assert!(!render(&path, "html").contains("<img"));
    let folded = render(&path, "folded");
    assert_eq!(
        (folded.lines().count(), folded.split(';').count()),
        (1, 101)
    );
    let diagnosis: Value = render(&path, "json").parse().unwrap();
    assert_eq!(diagnosis["main"], format!("com.shop.Main{HOSTILE}"));
    let trace: Value = render(&path, "perfetto").parse().unwrap();
    assert_eq!(
        trace["traceEvents"][1]["args"]["name"],
        format!("worker-0{HOSTILE}")
    );
}

#[test]
fn a_recording_that_was_cut_short_opens_and_says_so() {
    let folder = Folder::new();
    let whole = fs::read(folder.recording("a", 16_000, "")).unwrap();
    let outcome = report(&[
        &folder.file("cut", &whole[..whole.len() / 2]),
        "--format",
        "json",
    ]);
    assert_eq!(outcome.status, Some(0));
    assert!(outcome.stderr.contains("cut short"), "{}", outcome.stderr);
    let diagnosis: Value = outcome.lines[0].parse().unwrap();
    assert!(
        diagnosis["notes"][0]
            .as_str()
            .unwrap()
            .contains("cut short")
    );
    assert!((1e3..16e3).contains(&sum(&diagnosis["sites"], "count")));
}

#[test]
fn each_kind_of_bad_file_has_its_own_message_and_spoils_no_output() {
    let folder = Folder::new();
    let mut damaged = SAMPLE.to_vec();
    damaged[60] ^= 0xff;
    let output = folder.file("output", b"earlier");
    for (content, message) in [
        (&damaged[..], "is damaged at byte 16"),
        (
            b"PINWATCH\x09\0\0\0\xf6\xff\xff\xff",
            "has format version 9",
        ),
        (b"FLR\0\0\x02\0\x01", "is not a pinwatch recording"),
        (b"", "is not a pinwatch recording"),
        (&SAMPLE[..20], "was cut short before its first JVM"),
    ] {
        report(&[&folder.file("bad", content), "--output", &output]).assert_error(message);
    }
    report(&[&folder.path("absent")]).assert_error("No such file");
    assert_eq!(fs::read(output).unwrap(), b"earlier");

    let good = folder.file("good", SAMPLE);
    report(&[&good, "--output", &good]).assert_error("is a recording");
    assert_eq!(fs::read(good).unwrap(), SAMPLE);
}

#[test]
fn a_baseline_is_compared_by_site() {
    let folder = Folder::new();
    let old = folder.recording("old", 480, "");
    let new = folder.recording("new", 160, "");
    let compare = |format| report(&[&new, "--baseline", &old, "--format", format]);
    let comparison: Value = compare("json").lines[0].parse().unwrap();
    let sites = comparison["sites"].as_array().unwrap().iter();
    let changes: Vec<_> = sites.map(|site| site["change"].as_str().unwrap()).collect();
    assert_eq!(changes, ["worse", "gone", "gone"]);
    let text = compare("text").lines.join("\n");
    assert!(
        text.contains("GONE    monitor_held in com.shop.Layer0.step1, under"),
        "{text}"
    );
    assert!(
        compare("html")
            .lines
            .concat()
            .contains("Against the baseline")
    );
    compare("folded").assert_error("--baseline works with");
}

#[test]
fn a_recording_from_a_daemon_is_private_and_takes_no_other_ones_place() {
    let folder = Folder::new();
    let daemon = Daemon::start();
    let path = folder.file("a", SAMPLE);
    let record = Pinwatch::start(&[
        "record",
        PID,
        "--output",
        &path,
        "--connect",
        &daemon.socket,
    ]);
    let deadline = std::time::Instant::now() + PATIENCE;
    // It can be read while it is being written.
    while !report(&[&path]).lines.concat().contains("Observed  5.00 s") {
        assert!(std::time::Instant::now() < deadline, "nothing was flushed");
    }
    kill_process(Pid::from_child(&record.child), Signal::INT).unwrap();
    assert_eq!(record.finish().status, Some(0));

    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(fs::read(folder.path("a.1")).unwrap(), SAMPLE);
    let check = Pinwatch::start(&["check", PID, "--connect", &daemon.socket]).finish();
    assert_eq!(render(&path, "text"), check.lines.join("\n"));
}

#[test]
fn a_gate_refuses_bad_settings_before_it_starts_the_command() {
    let folder = Folder::new();
    let trace = folder.path("started");
    let run = |flags: &[&str]| {
        Pinwatch::start(&[&["run"], flags, &["--", "touch", &trace]].concat()).finish()
    };
    let utf16 = "\u{feff}file_io\r\nmonitor-held\r\n".encode_utf16();
    let list = folder.file("list", &Vec::from_iter(utf16.flat_map(u16::to_le_bytes)));
    run(&["--allow", &list]).assert_error("line 2 has `monitor-held`");
    run(&["--allow", "/dev/zero"]).assert_error("is over 1 MiB");
    assert!(run(&["--max-held", "101"]).stderr.contains("from 0 to 100"));
    assert!(!fs::exists(trace).unwrap());
}

#[test]
fn a_second_recording_in_the_file_is_pointed_out() {
    let folder = Folder::new();
    let outcome = report(&[&folder.file("joined", &[SAMPLE, SAMPLE].concat())]);
    let start = format!("another recording from byte {}", SAMPLE.len());
    assert_eq!(outcome.status, Some(0));
    assert!(outcome.stderr.contains(&start), "{}", outcome.stderr);
}

#[test]
fn a_dash_sends_the_recording_to_standard_output() {
    let folder = Folder::new();
    let daemon = Daemon::start();
    let status = Command::new(env!("CARGO_BIN_EXE_pinwatch"))
        .args([
            "record",
            PID,
            "--duration",
            "100ms",
            "-o",
            "-",
            "--connect",
            &daemon.socket,
        ])
        .current_dir(folder.0.path())
        .stdout(fs::File::create(folder.path("piped")).unwrap())
        .status();
    assert!(status.unwrap().success());
    assert!(render(&folder.path("piped"), "text").contains(PID));
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn a_small_file_that_unpacks_without_end_is_refused() {
    use std::io::Write;

    let field = |tag: u8, content: &[u8]| {
        let mut bytes = vec![tag << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [&bytes, content].concat()
    };
    // A record with a stack of so many empty frames, after its length.
    let stack = |frames| field(0, &field(3, &field(1, b"").repeat(frames)))[1..].to_vec();
    let folder = Folder::new();
    for block in [
        stack(5_000_000),
        stack(1000).repeat(5000),
        vec![0; 250 << 20],
    ] {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&block).unwrap();
        let packed = encoder.finish().unwrap();
        let length = packed.len() as u32;
        let file = [
            &SAMPLE[..16],
            &length.to_le_bytes(),
            &(!length).to_le_bytes(),
            &packed,
        ]
        .concat();
        report(&[&folder.file("bomb", &file)]).assert_error("--max-memory");
    }
}

#[test]
fn wall_time_is_a_second_profile_and_bottlenecks_stay_text() {
    use pinwatch::model::{Event, ThreadState, WallTotal, samples};

    let folder = Folder::new();
    let path = folder.path("wall");
    let mut stalls = samples::stalls();
    stalls.bottlenecks[0].name = HOSTILE.into();
    stalls.bottlenecks[0].holders[0].info.thread.name = Some(HOSTILE.into());
    let total = |mounted| WallTotal {
        state: Some(ThreadState::Waiting),
        mounted,
        stack: samples::stack([samples::frame("a.Pool", "take", 1)]),
        thread_ns: 7_000_000,
    };
    let mut window = samples::occupancy();
    window.stalls = Some(stalls.into());
    window.wall = vec![total(false), total(false), total(true)];
    let file = fs::File::create(&path).unwrap();
    let mut recorder = pinwatch::recording::Recorder::start(file).unwrap();
    recorder
        .add(&Event::Attached(samples::jvm().into()))
        .unwrap();
    recorder.add(&Event::Occupancy(window.into())).unwrap();
    recorder.finish().unwrap();

    let wall = |path: &str, format| report(&[path, "--profile", "wall", "--format", format]);
    let expected = [
        "a.Pool.take;[waiting] 14000000",
        "a.Pool.take;[waiting_mounted] 7000000",
    ];
    assert_eq!(wall(&path, "folded").lines, expected);
    assert!(!render(&path, "folded").contains("a.Pool"));
    let page = render(&path, "html");
    assert!(page.contains("<h2>Bottlenecks") && page.contains("<h2>Wall time"));
    assert!(!page.contains(HOSTILE) && !page.contains('\x1b'));
    assert!(
        wall(&path, "perfetto")
            .stderr
            .contains("works with --format pprof and folded")
    );

    let without = folder.recording("held", 100, "");
    let refusal = wall(&without, "folded");
    assert!(refusal.status != Some(0) && refusal.stderr.contains("holds no wall time"));
    assert!(render(&without, "html").contains("holds no wall time"));
}
