//! The report by keyboard, on a phone and in a screenshot, in Chromium and in Firefox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{record, render};
use crate::harness::browser::Browser;
use crate::harness::check::under_load;
use crate::harness::firefox::Firefox;
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::page::{Key, Page};
use crate::harness::process::succeed;
use crate::harness::sandbox::{self, Namespace, PINWATCH};
use crate::synthetic;

struct Pages {
    starved: PathBuf,
    deadlocked: PathBuf,
    compared: PathBuf,
    /// Its stacks are 200 frames deep.
    deep: PathBuf,
}

fn pages(folder: &Path) -> Pages {
    let starved = record(
        under_load(jdk::release(21), "steady_gateway 64"),
        folder.join("starved"),
    );
    let mut jvm = Launch::from(jdk::release(21)).start();
    jvm.hold("deadlock_owner");
    let deadlocked = record(jvm, folder.join("deadlocked"));
    let (compared, deep) = (folder.join("compared.html"), folder.join("deep"));
    let mut report = sandbox::without_daemon(*PINWATCH);
    succeed(
        report
            .arg("report")
            .arg(&starved)
            .arg("--baseline")
            .arg(&deadlocked)
            .arg("-o")
            .arg(&compared),
    );
    synthetic::write(&deep, 1600, "");
    Pages {
        starved: render(&starved, "html"),
        deadlocked: render(&deadlocked, "html"),
        deep: render(&deep, "html"),
        compared,
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_report_works_by_keyboard_and_on_a_phone_in_both_browsers() {
    let folder = tempfile::tempdir().unwrap();
    let pages = pages(folder.path());
    check(&mut Browser::start(), &pages);
    check(&mut Firefox::start(), &pages);
}

fn check(page: &mut impl Page, pages: &Pages) {
    for (width, height) in [(390, 844), (1280, 800)] {
        page.resize(width, height);
        for file in [&pages.deadlocked, &pages.compared, &pages.starved] {
            page.open(file);
            assert_eq!(page.evaluate("innerWidth"), width);
            assert_is_readable(page);
        }
        assert!(page.text(".summary").starts_with("Virtual threads wait "));
        assert!(page.text("header .code").contains("Gateways.java:"));
        assert!(page.text(".labels").contains("host "));
        assert!(
            page.area("header .fix")[3] <= height.into(),
            "the fix is below the first screen"
        );
        assert!(
            page.area(".stack .guilty")[3] <= page.area(".stack")[3],
            "the guilty line is out of view"
        );
    }
    use_timeline(page);
    page.open(&pages.deep);
    use_flame_graph(page);
}

/// Nothing is wider than the screen, and no text or column is tiny.
fn assert_is_readable(page: &mut impl Page) {
    assert_eq!(
        page.evaluate("document.documentElement.scrollWidth <= innerWidth"),
        true
    );
    let least = |selector: &str, side: &str| {
        format!(
            "Math.min(999, ...[...document.querySelectorAll('{selector}')].map((it) => it.getBoundingClientRect().{side} || 999))"
        )
    };
    assert!(page.evaluate(&least(".chain text", "height")).as_f64() >= Some(11.0));
    assert!(page.evaluate(&least(".changes td + td", "width")).as_f64() >= Some(100.0));
}

fn tab_to(page: &mut impl Page, selector: &str) {
    let has_focus = format!("document.activeElement.matches({selector:?})");
    let is_reached = (0..40).any(|_| {
        page.press(Key::Tab, false);
        page.evaluate(&has_focus) == true
    });
    assert!(is_reached, "Tab never reaches {selector}");
}

fn use_timeline(page: &mut impl Page) {
    let is_closed = "document.querySelector('.episode').hidden";
    tab_to(page, ".lanes");
    let mut seen = vec![page.text(".range")];
    for (key, has_shift, selector) in [
        (Key::Plus, false, ".range"),
        (Key::ArrowRight, true, ".range"),
        (Key::ArrowRight, false, ".episode p"),
        (Key::ArrowRight, false, ".episode p"),
        (Key::ArrowDown, false, ".episode p"),
    ] {
        page.press(key, has_shift);
        let text = page.text(selector);
        assert!(!seen.contains(&text), "{key:?} changed nothing: {text}");
        seen.push(text);
    }
    assert!(page.area(".episode .guilty")[3] <= page.area(".episode .stack")[3]);
    page.press(Key::Escape, false);
    assert_eq!(page.evaluate(is_closed), true);

    // A lane's label is no episode.
    page.evaluate("document.querySelector('.lanes').scrollIntoView()");
    let [left, top, ..] = page.area(".lanes");
    page.click_at(left + 90.0, top + 10.0);
    assert_eq!(page.evaluate(is_closed), true);
}

fn use_flame_graph(page: &mut impl Page) {
    let rows = |page: &mut dyn Page| {
        page.text("body");
        page.evaluate("document.querySelector('.flame canvas').clientHeight")
            .as_u64()
            .unwrap()
    };
    let scrolled = "document.querySelector('.flame .scroller').scrollTop";
    let all = rows(page);
    tab_to(page, ".flame canvas");
    (0..40).for_each(|_| page.press(Key::ArrowDown, false));
    assert!(page.text(".flame .pointed").contains("of held time"));
    assert!(page.evaluate(scrolled).as_f64() > Some(0.0));
    page.press(Key::Enter, false);
    assert!(rows(page) < all);

    // After a zoom the top row is in view, and leads back to the whole graph.
    page.evaluate("document.querySelector('.flame').scrollIntoView()");
    let [left, top, ..] = page.area(".flame .scroller");
    page.click_at(left + 50.0, top + 8.0);
    assert_eq!(rows(page), all);

    let line = page.evaluate("document.querySelector('.stack .guilty').textContent");
    let pasted = format!("\tat app//{}", line.as_str().unwrap());
    page.evaluate(&format!(
        "Object.assign(document.querySelector('.flame input'), {{ value: {pasted:?} }}).dispatchEvent(new Event('input'))"
    ));
    assert!(page.text(".flame .matches").contains("% of held time"));
    assert!(
        page.evaluate(scrolled).as_f64() > Some(0.0),
        "the match is out of view"
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_screenshot_from_the_command_line_has_the_charts() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("a");
    synthetic::write(&recording, 1600, "");
    let page = render(&recording, "html");
    let namespace = Namespace::new();
    let mut command: Command = namespace.command("unshare");
    command.args([
        "--net",
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--dump-dom",
    ]);
    command.arg(format!(
        "--user-data-dir={}",
        folder.path().join("profile").display()
    ));
    // This is printed at the moment when `--screenshot` takes its picture.
    let document = succeed(command.arg(&page));
    let is_drawn =
        |html: &str| html.contains("Share of time: ") && html.contains("style=\"width: ");
    assert!(is_drawn(&document) && !is_drawn(&fs::read_to_string(page).unwrap()));
}
