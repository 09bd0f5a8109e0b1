//! Recordings of real JVMs, read by a real browser and the real pprof.
//!
//! Screenshots go to the folder `PINWATCH_TEST_SCREENSHOTS`, if that is set.

mod usability;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use crate::harness::browser::Browser;
use crate::harness::check::{self, under_load};
use crate::harness::jdk;
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::page::Page;
use crate::harness::process::{Process, succeed};
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::time::patience;
use crate::synthetic::{self, HOSTILE};
use crate::verdicts::assert_starved_gateway;

/// It ends the JVM, so that what follows has neither its load nor its memory.
fn record(jvm: Jvm, path: PathBuf) -> PathBuf {
    let mut command = sandbox::without_daemon(*PINWATCH);
    succeed(
        command
            .args([
                "record",
                &jvm.pid.to_string(),
                "--duration",
                "2s",
                "--output",
            ])
            .arg(&path),
    );
    path
}

fn render(recording: &Path, format: &str) -> PathBuf {
    let output = recording.with_added_extension(format);
    let mut command = crate::errors::without_capabilities(sandbox::without_daemon("setpriv"));
    command
        .args(["report", "--format", format, "--output"])
        .args([&output, recording]);
    let outcome = Process::spawn(&mut command).finish_within(4 * patience());
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
    output
}

fn pprof(profile: &Path, flags: &str) -> String {
    let mut command = Command::new("go");
    command.args(["tool", "pprof"]).args(flags.split(' '));
    let outcome = Process::spawn(command.arg(profile)).finish_within(4 * patience());
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    outcome.stdout + &outcome.stderr
}

fn conclude(browser: &mut Browser, name: &str) {
    if let Some(folder) = env::var_os("PINWATCH_TEST_SCREENSHOTS") {
        for scheme in ["dark", "light"] {
            browser.save_screenshot(
                scheme,
                &Path::new(&folder).join(format!("{name}-{scheme}.png")),
            );
        }
    }
    assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
}

/// Zooms until single episodes show, and returns what a click on one says.
fn zoom_and_click(browser: &mut Browser, zooms: usize) -> String {
    let whole = browser.text(".range");
    for _ in 0..zooms {
        let before = browser.text(".range");
        browser.drag(".lanes", 0.5, 0.6, 5.0);
        assert_ne!(browser.text(".range"), before);
    }
    // A click between two episodes shows none.
    let episode = (50..90).find_map(|percent| {
        browser.click(".lanes", f64::from(percent) / 100.0, 5.0);
        Some(browser.text(".episode"))
            .filter(|_| browser.evaluate("document.querySelector('.episode').hidden") == false)
    });
    browser.click("[data-zoom=Infinity]", 0.5, 5.0);
    assert_eq!(browser.text(".range"), whole);
    episode.expect("no click hit an episode")
}

fn matched_percent(browser: &mut Browser, sought: &str) -> f64 {
    browser.type_into(".flame input", sought);
    browser
        .text(".matches")
        .split('%')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_starved_jvm_in_the_browser_and_in_pprof() {
    let folder = tempfile::tempdir().unwrap();
    let recording = record(
        under_load(jdk::release(21), "steady_gateway 64"),
        folder.path().join("a"),
    );
    let json = fs::read_to_string(render(&recording, "json")).unwrap();
    let diagnosis = check::parse(&json);
    assert_starved_gateway(&diagnosis);
    assert!(json.parse::<Value>().unwrap()["threads"]["total"].as_u64() >= Some(64));

    let profile = render(&recording, "pprof");
    let count: u64 = diagnosis.sites.iter().map(|site| site.count).sum();
    let top = pprof(&profile, "-top -unit=ns");
    assert!(
        top.contains(&format!("of {}ns total", diagnosis.time.held_ns)),
        "{top}"
    );
    assert!(top.contains("fixture.Gateways.callBackend"), "{top}");
    let top = pprof(&profile, "-top -sample_index=episodes");
    assert!(top.contains(&format!("of {count} total")), "{top}");
    assert!(pprof(&profile, "-tags").contains("monitor_held"));

    let mut browser = Browser::start();
    browser.open(&render(&recording, "html"));
    assert!(browser.text("main").starts_with("STARVED fixture.Main"));
    let episode = zoom_and_click(&mut browser, 1);
    assert!(episode.contains("monitor_held for"), "{episode}");
    assert!(
        episode.contains("fixture.Gateways.callBackend(Gateways.java:"),
        "{episode}"
    );
    browser.type_into(".flame input", "no such frame");
    assert_eq!(browser.text(".matches"), "No frame matches");
    assert!(matched_percent(&mut browser, "CALLbackend") > 95.0);
    // A click on the second row zooms past the first.
    let height = "document.querySelector('.flame canvas').clientHeight";
    let before = browser.evaluate(height).as_u64();
    browser.click(".flame canvas", 0.3, 28.0);
    assert!(browser.text(".pointed").contains("of held time"));
    assert!(browser.evaluate(height).as_u64() < before);
    conclude(&mut browser, "starved");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_deadlocked_and_a_healthy_jvm_in_the_browser() {
    let folder = tempfile::tempdir().unwrap();
    let mut jvm = Launch::from(jdk::release(21)).start();
    jvm.hold("deadlock_owner");
    let deadlocked = record(jvm, folder.path().join("a"));
    let healthy = record(
        under_load(jdk::release(25), "steady_gateway 4"),
        folder.path().join("b"),
    );

    let mut browser = Browser::start();
    browser.open(&render(&deadlocked, "html"));
    assert!(browser.text("main").starts_with("DEADLOCKED"));
    let labels = browser.evaluate(
        "[...document.querySelectorAll('.chain .label')].map((label) => label.textContent)",
    );
    assert_eq!(labels, serde_json::json!(["held by", "needs", "held by"]));
    assert!(zoom_and_click(&mut browser, 1).contains("for at least"));
    conclude(&mut browser, "deadlocked");

    browser.open(&render(&healthy, "html"));
    assert!(browser.text("main").starts_with("HEALTHY"));
    conclude(&mut browser, "healthy");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn hostile_names_stay_text_in_the_browser_and_in_pprof() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("a");
    synthetic::write(&recording, 1600, HOSTILE);
    let shown = r#"</script><img src=x onerror=alert(1)>"'&;]]>\u000a\u000d\u001b[2J\u009b\u202e"#;
    let traces = pprof(&render(&recording, "pprof"), "-traces");
    assert!(
        traces.contains(shown) && !traces.contains('\x1b'),
        "{traces:.2000}"
    );

    let mut browser = Browser::start();
    browser.open(&render(&recording, "html"));
    assert!(browser.text("h1").contains(shown) && browser.text(".chain").contains(shown));
    zoom_and_click(&mut browser, 1);
    browser
        .evaluate("document.querySelectorAll('.episode .more button').forEach((it) => it.click())");
    assert!(browser.text(".episode").matches(shown).count() > 200);
    assert_eq!(matched_percent(&mut browser, "<img"), 100.0);
    assert_eq!(browser.evaluate("document.images.length"), 0);
    conclude(&mut browser, "hostile");
}

/// With `--nocapture` it prints how long the browser took.
pub fn check_a_million_episodes() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("a");
    synthetic::write(&recording, 1_000_000, "");
    let page = render(&recording, "html");
    let mut browser = Browser::start();
    browser.open(&page);
    let opened = browser.evaluate("Math.round(performance.now())");
    let redrawn = browser.evaluate(
        "(async () => {
            const frame = () => new Promise(requestAnimationFrame);
            const began = performance.now();
            for (let step = 0; step < 20; step++) {
                document.querySelector(`[data-zoom='${step < 10 ? 0.5 : 2}']`).click();
                await frame();
            }
            return Math.round((performance.now() - began) / 20);
        })()",
    );
    println!("opened in {opened} ms, and each zoom took {redrawn} ms");
    assert!(zoom_and_click(&mut browser, 3).contains("monitor_held for 4.0 ms"));
    assert_eq!(matched_percent(&mut browser, "Layer0.step49"), 2.0);
    conclude(&mut browser, "million");
}
