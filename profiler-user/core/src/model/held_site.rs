use serde::Serialize;

use super::json::named;
use super::{Cause, Endpoint, Library, LibraryFix, NativeCall, Stack, ThreadInfo, stack_json};

/// The episodes that have the same cause, frame and guilty frame, and so the same fix.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeldSite {
    pub cause: Cause,
    /// `Class.method` of the innermost frame outside the JDK, or else of the innermost frame.
    pub frame: Option<String>,
    /// `Class.method` of the frame that holds the monitor, or is otherwise in the way.
    pub guilty_frame: Option<String>,
    pub count: u64,
    pub total_ns: u64,
    /// Episodes that are still open count with their age.
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// The part of `total_ns` for which the JDK had asked for a spare carrier.
    pub compensated_ns: u64,
    /// Carriers beyond the parallelism that were started for it.
    pub extra_carriers: u32,
    pub fixed_by_jdk24: Option<bool>,
    /// The class of what the threads waited for.
    pub waits_for: Option<String>,
    /// The owner of what they waited for, in the longest episode where it is known.
    pub owner: Option<ThreadInfo>,
    pub advice: String,
    pub library_fix: Option<LibraryFix>,
    /// `Class.method` of the innermost frame that is neither the JDK's nor a library's, on the costliest path.
    pub app_frame: Option<String>,
    /// The application's methods where the paths to this site part, the costliest first.
    pub callers: Vec<SiteCaller>,
    /// That of the guilty frame, or else of `frame`.
    pub library: Option<Library>,
    /// Like the next, from the longest episode for which it is known.
    pub endpoint: Option<Endpoint>,
    pub native_call: Option<NativeCall>,
    /// `None` for a site in a deadlock, whose threads would be as stuck without the pin.
    pub forecast: Option<Forecast>,
    /// An example: of its complete stacks, the one that cost most in a single window.
    #[serde(flatten, serialize_with = "stack_json::with_completeness")]
    pub stack: Stack,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SiteCaller {
    pub frame: String,
    /// Of the site's time, from 0 to 1.
    pub share: f64,
}

/// What removing a site's pin would return.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forecast {
    /// Carrier time over the time observed.
    pub freed_carriers: f64,
    /// Whether this path would stay as slow, since its lock lets one thread through at a time.
    /// `None` if it takes no monitor, or that could not be told.
    pub lock_remains_limit: Option<bool>,
    pub jdk_upgrade: UpgradeEffect,
    pub text: String,
}

named! {
    /// What a newer JDK would do to a site.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum UpgradeEffect {
        RemovesPin => "removes_pin",
        KeepsPin => "keeps_pin",
        /// It keeps the pin, and no longer adds a spare carrier for it.
        Worsens => "worsens",
        Unknown => "unknown",
    }
}

impl HeldSite {
    /// The frame that it is named by.
    pub fn place(&self) -> Option<&str> {
        self.app_frame.as_deref().or(self.frame.as_deref())
    }
}
