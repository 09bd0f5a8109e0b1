//! Headless Chromium without a network, driven through its DevTools pipe.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::page::{Key, Page};
use super::process::Process;
use super::sandbox::Namespace;

/// The pipe's messages end in a zero byte. Chromium refuses to start its sandbox as root.
const SCRIPT: &str = r#"stdbuf -o0 tr '\n' '\0' |
    chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking \
        --hide-scrollbars --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1 |
    stdbuf -o0 tr '\0' '\n'"#;
const WIDTH: u32 = 1200;

pub struct Browser {
    process: Process,
    last_id: u64,
    session: Option<Value>,
    /// Console output, exceptions, dialogs, and requests for anything but the page.
    pub complaints: Vec<Value>,
    _namespace: Namespace,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (namespace, profile) = (Namespace::new(), tempfile::tempdir().unwrap());
        let mut command = namespace.command("unshare");
        command
            .args(["--net", "sh", "-c", SCRIPT])
            .arg(profile.path());
        let mut browser = Self {
            process: Process::spawn(&mut command),
            last_id: 0,
            session: None,
            complaints: Vec::new(),
            _namespace: namespace,
            _profile: profile,
        };
        let mut target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        target["flatten"] = true.into();
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Log", "Network", "Page", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        // Tall enough for nothing to need scrolling.
        browser.resize(WIDTH, 3600);
        browser
    }

    /// Drags between two fractions of an element's width, so many pixels below its top.
    pub fn drag(&mut self, selector: &str, from: f64, to: f64, down: f64) {
        let [left, top, width, _] = self.area(selector);
        self.drag_between(left + width * from, left + width * to, top + down);
    }

    fn drag_between(&mut self, from: f64, to: f64, y: f64) {
        for (kind, x) in [
            ("mouseMoved", from),
            ("mousePressed", from),
            ("mouseMoved", to),
            ("mouseReleased", to),
        ] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn click(&mut self, selector: &str, across: f64, down: f64) {
        self.drag(selector, across, across, down);
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).select()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// `scheme` is `light` or `dark`.
    pub fn save_screenshot(&mut self, scheme: &str, path: &Path) {
        let feature = json!({"name": "prefers-color-scheme", "value": scheme});
        self.call("Emulation.setEmulatedMedia", json!({"features": [feature]}));
        self.text("body");
        let height = self.evaluate("document.body.scrollHeight");
        let clip = json!({"x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1});
        let picture = self.call("Page.captureScreenshot", json!({"clip": clip}));
        let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap());
        fs::write(path, bytes.unwrap()).unwrap();
    }

    fn call(&mut self, method: &str, arguments: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": arguments});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.process.send(&request.to_string());
        loop {
            let mut message: Value = self.process.line().parse().unwrap();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            let is_complaint = match message["method"].as_str().unwrap_or_default() {
                "Log.entryAdded" | "Page.javascriptDialogOpening" => true,
                "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" => true,
                "Network.requestWillBeSent" => message["params"]["type"] != "Document",
                _ => false,
            };
            self.complaints.extend(is_complaint.then_some(message));
        }
    }
}

impl Page for Browser {
    fn navigate(&mut self, page: &Path) {
        self.call(
            "Page.navigate",
            json!({"url": format!("file://{}", page.display())}),
        );
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        assert!(self.complaints.is_empty(), "{:#?}", self.complaints);
        let arguments =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", arguments);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    fn resize(&mut self, width: u32, height: u32) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    fn press(&mut self, key: Key, has_shift: bool) {
        let name = match key {
            Key::Plus => "+".into(),
            _ => format!("{key:?}"),
        };
        // Chromium moves the focus only for a key that has its code.
        let code = if matches!(key, Key::Tab) { 9 } else { 0 };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": name, "windowsVirtualKeyCode": code, "modifiers": if has_shift { 8 } else { 0 }});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn click_at(&mut self, x: f64, y: f64) {
        self.drag_between(x, x, y);
    }
}
