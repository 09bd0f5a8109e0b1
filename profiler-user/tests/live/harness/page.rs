//! What the tests do with a report, in any browser.

use std::path::Path;

use serde_json::Value;

use super::time::wait_until;

/// Each has the name that `KeyboardEvent.key` gives it, but for the last.
#[derive(Clone, Copy, Debug)]
pub enum Key {
    Tab,
    Enter,
    Escape,
    ArrowRight,
    ArrowDown,
    Plus,
}

pub trait Page {
    fn navigate(&mut self, page: &Path);

    /// Awaits a promise.
    fn evaluate(&mut self, expression: &str) -> Value;

    fn resize(&mut self, width: u32, height: u32);

    fn press(&mut self, key: Key, has_shift: bool);

    /// In the viewport.
    fn click_at(&mut self, x: f64, y: f64);

    /// Returns once the page's timeline has been drawn.
    fn open(&mut self, page: &Path) {
        self.navigate(page);
        let url = format!("file://{}", page.display());
        let is_drawn =
            format!("location.href == {url:?} && !!document.querySelector('.range')?.value");
        wait_until("the page is drawn", || self.evaluate(&is_drawn) == true);
    }

    /// After whatever is due has been drawn.
    fn text(&mut self, selector: &str) -> String {
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done())))");
        let text = self.evaluate(&format!("document.querySelector({selector:?}).innerText"));
        text.as_str().unwrap().into()
    }

    /// An element's left, top, width and bottom in the viewport.
    fn area(&mut self, selector: &str) -> [f64; 4] {
        let area = self.evaluate(&format!(
            "document.querySelector({selector:?}).getBoundingClientRect().toJSON()"
        ));
        ["left", "top", "width", "bottom"].map(|side| area[side].as_f64().unwrap())
    }
}
