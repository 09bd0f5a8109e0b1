//! Headless Firefox without a network, driven through its Marionette port.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::page::{Key, Page};
use super::process::Process;
use super::sandbox::Namespace;

/// The port is in a network namespace of its own, so the shell relays it. Each message follows its length and a colon.
const SCRIPT: &str = r#"ip link set lo up
    HOME=$0 MOZ_REMOTE_ALLOW_SYSTEM_ACCESS=1 firefox-esr --headless --marionette --no-remote --profile "$0" >/dev/null 2>&1 &
    for _ in $(seq 600); do exec 3<>/dev/tcp/127.0.0.1/2828 && break; sleep 0.1; done 2>/dev/null
    export LC_ALL=C
    while read -r -d : length && read -r -N "$length" message; do printf '%s\n' "$message"; done <&3 &
    while read -r message; do printf '%s:%s' "${#message}" "$message"; done >&3"#;

pub struct Firefox {
    process: Process,
    last_id: u64,
    _namespace: Namespace,
    _profile: TempDir,
}

impl Firefox {
    pub fn start() -> Self {
        let (namespace, profile) = (Namespace::new(), tempfile::tempdir().unwrap());
        let mut command = namespace.command("unshare");
        command
            .args(["--net", "bash", "-c", SCRIPT])
            .arg(profile.path());
        let mut process = Process::spawn(&mut command);
        assert!(process.line().contains("gecko"));
        let mut firefox = Self {
            process,
            last_id: 0,
            _namespace: namespace,
            _profile: profile,
        };
        firefox.call("WebDriver:NewSession", json!({}));
        firefox
    }

    fn call(&mut self, command: &str, arguments: Value) -> Value {
        self.last_id += 1;
        self.process
            .send(&json!([0, self.last_id, command, arguments]).to_string());
        let mut answer: Value = self.process.line().parse().unwrap();
        assert!(
            answer[1] == self.last_id && answer[2].is_null(),
            "{command}: {answer}"
        );
        answer[3].take()
    }
}

impl Page for Firefox {
    fn navigate(&mut self, page: &Path) {
        self.call(
            "WebDriver:Navigate",
            json!({"url": format!("file://{}", page.display())}),
        );
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.call(
            "WebDriver:ExecuteScript",
            json!({"script": script, "args": []}),
        )["value"]
            .take()
    }

    fn resize(&mut self, width: u32, height: u32) {
        // Firefox's own style sheet keeps a window at least 500 px wide.
        self.call("Marionette:SetContext", json!({"value": "chrome"}));
        self.evaluate("document.documentElement.style.setProperty('min-width', '0', 'important')");
        self.call("Marionette:SetContext", json!({"value": "content"}));
        // The size that is set includes the window's own bars.
        let bars = self.evaluate("outerHeight - innerHeight").as_u64().unwrap();
        self.call(
            "WebDriver:SetWindowRect",
            json!({"width": width, "height": u64::from(height) + bars}),
        );
    }

    fn press(&mut self, key: Key, has_shift: bool) {
        // WebDriver has a private code point for each key that is no character.
        const SHIFT: char = '\u{e008}';
        let value = match key {
            Key::Tab => '\u{e004}',
            Key::Enter => '\u{e006}',
            Key::Escape => '\u{e00c}',
            Key::ArrowRight => '\u{e014}',
            Key::ArrowDown => '\u{e015}',
            Key::Plus => '+',
        };
        let keys = Vec::from_iter(has_shift.then_some(SHIFT).into_iter().chain([value]));
        let downs = keys
            .iter()
            .map(|key| json!({"type": "keyDown", "value": key}));
        let ups = keys
            .iter()
            .rev()
            .map(|key| json!({"type": "keyUp", "value": key}));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(downs.chain(ups))});
        self.call("WebDriver:PerformActions", json!({"actions": [keyboard]}));
    }

    fn click_at(&mut self, x: f64, y: f64) {
        let actions = json!([
            {"type": "pointerMove", "x": x as u32, "y": y as u32},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]);
        self.call(
            "WebDriver:PerformActions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }
}
