//! The JSON that `pinwatch check` prints, spelled out for the same reason as in `output`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::bottleneck::{Bottleneck, Endpoint};
use super::census::Census;
use super::output::{Deadlock, Frame, NativeCall, Party};

#[derive(Debug, Deserialize)]
pub struct Diagnosis {
    pub pid: u32,
    pub java_version: String,
    pub verdict: String,
    pub summary: String,
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
    pub duration_ns: u64,
    pub parallelism: Option<u64>,
    pub pool: Option<Pool>,
    pub held_fraction: f64,
    pub queued: Option<u64>,
    pub carrier_wait: Option<CarrierWait>,
    pub time: CarrierTime,
    pub jdk24_fraction: Option<f64>,
    pub lost: u64,
    pub uncaptured: u64,
    pub halt: Option<Halt>,
    pub deadlock: Option<Deadlock>,
    #[serde(default)]
    pub bottlenecks: Vec<Bottleneck>,
    pub sites: Vec<Site>,
    pub cpu_sites: Vec<CpuSite>,
    pub threads: Option<Census>,
}

impl Diagnosis {
    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str) {
        assert_eq!(self.verdict, verdict, "{self}");
    }

    /// Requires that the summary or a note has one of the phrases.
    #[track_caller]
    pub fn assert_says(&self, phrases: &[&str]) {
        assert!(self.says(phrases), "none of {phrases:?} in {self}");
    }

    pub fn says(&self, phrases: &[&str]) -> bool {
        let mut sentences = self.notes.iter().chain([&self.summary]);
        sentences.any(|sentence| phrases.iter().any(|phrase| sentence.contains(phrase)))
    }

    pub fn has_finding(&self, code: &str) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    #[track_caller]
    pub fn finding(&self, code: &str) -> &Finding {
        let finding = self.findings.iter().find(|finding| finding.code == code);
        finding.unwrap_or_else(|| panic!("no finding {code} in {self}"))
    }

    #[track_caller]
    pub fn first_site(&self) -> &Site {
        self.sites
            .first()
            .unwrap_or_else(|| panic!("no site in {self}"))
    }

    #[track_caller]
    pub fn site(&self, frame: &str) -> &Site {
        let mut sites = self.sites.iter();
        let site = sites.find(|site| site.frame.as_deref() == Some(frame));
        site.unwrap_or_else(|| panic!("no site {frame} in {self}"))
    }

    #[track_caller]
    pub fn census(&self) -> &Census {
        self.threads
            .as_ref()
            .unwrap_or_else(|| panic!("no threads in {self}"))
    }

    /// A part of the carriers' time, over all of it.
    pub fn share(&self, part_ns: u64) -> f64 {
        part_ns as f64 / self.time.total_ns().max(1) as f64
    }

    /// Leaves out the wait for a CPU, which depends on what else the machine is doing.
    pub fn held_fraction_on_a_quiet_machine(&self) -> f64 {
        self.held_fraction / (1.0 - self.share(self.time.cpu_wait_ns))
    }

    /// Checks what holds for every diagnosis in any test.
    #[track_caller]
    pub fn assert_consistent(&self) {
        self.assert_findings_match_sentences();
        let time = &self.time;
        assert_eq!(
            time.held_by_cause.values().sum::<u64>(),
            time.held_ns,
            "{self}"
        );
        let held_error = self.held_fraction - self.share(time.held_ns);
        assert!(held_error.abs() < 0.001, "{self}");

        let totals = || self.sites.iter().map(|site| site.total_ns);
        assert!(totals().rev().is_sorted(), "{self}");
        let unattributed_ns = totals().sum::<u64>().abs_diff(time.held_ns);
        assert!(self.share(unattributed_ns) < 0.001, "{self}");
        for site in &self.sites {
            assert!(site.compensated_ns <= site.total_ns, "{self}");
            assert!(!site.advice.is_empty(), "{self}");
            let durations = [site.median_ns, site.p99_ns, site.max_ns];
            assert!(durations.is_sorted(), "{durations:?} in {self}");
        }

        match &*self.verdict {
            "bottlenecked" => assert!(!self.bottlenecks.is_empty(), "{self}"),
            "healthy" | "pinning" => assert!(self.bottlenecks.is_empty(), "{self}"),
            _ => {}
        }

        // A custom scheduler's carriers come on top of the pool's, and without probes none is timed.
        let has_no_probes = time.total_ns() == 0 && self.has_finding("limitation");
        if let Some(pool) = self
            .pool
            .filter(|_| !has_no_probes && !self.says(&["not the JDK's"]))
        {
            assert_eq!(self.parallelism, Some(pool.parallelism), "{self}");
            let carriers = time.total_ns() as f64 / self.duration_ns as f64;
            let most = pool.parallelism.max(pool.size);
            let expected = 0.999 * pool.parallelism as f64..1.001 * most as f64;
            assert!(
                expected.contains(&carriers),
                "the parts add up to {carriers} carriers in {self}"
            );
        }
        if let Some(census) = &self.threads {
            census.assert_consistent();
        }
    }

    /// The findings are the summary's sentences, the reason first, and the notes in their order.
    #[track_caller]
    fn assert_findings_match_sentences(&self) {
        let findings = &self.findings;
        let texts = findings.iter().map(|finding| &finding.text);
        let (notes, summary): (Vec<_>, Vec<_>) = texts.partition(|text| self.notes.contains(text));
        assert!(notes.into_iter().eq(&self.notes), "{findings:?} in {self}");
        assert_eq!(summary.first(), Some(&&findings[0].text), "{self}");
        let summary = Vec::from_iter(summary.into_iter().map(String::as_str));
        assert_eq!(summary.join(" "), self.summary, "{findings:?}");
        assert!(findings.iter().all(|it| !it.code.is_empty()), "{self}");
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { verdict, pool, .. } = self;
        writeln!(formatter, "{verdict}: {} {:?}", self.summary, self.notes)?;
        writeln!(
            formatter,
            "  {} ns, held {:.3}, queued {:?}, {pool:?}\n  {:?}",
            self.duration_ns, self.held_fraction, self.queued, self.time
        )?;
        for bottleneck in &self.bottlenecks {
            write!(formatter, "{bottleneck}")?;
        }
        for site in self.sites.iter().take(5) {
            let Site { cause, frame, .. } = site;
            let count = site.count;
            let total_ns = site.total_ns;
            writeln!(formatter, "  {cause} at {frame:?}: {count}, {total_ns} ns")?;
        }
        for site in self.cpu_sites.iter().take(5) {
            let activity = &site.activity;
            let frame = &site.frame;
            writeln!(formatter, "  {activity} at {frame:?}: {} ns", site.cpu_ns)?;
        }
        self.threads
            .iter()
            .try_for_each(|census| write!(formatter, "  {census}"))
    }
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub code: String,
    pub text: String,
}

#[derive(Debug, Deserialize)]
pub struct Halt {
    pub kind: String,
    pub thread: Option<Party>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub struct Pool {
    pub parallelism: u64,
    pub size: u64,
    pub maximum: u64,
}

#[derive(Debug, Deserialize)]
pub struct CarrierTime {
    pub idle_ns: u64,
    pub running_ns: u64,
    pub scheduler_ns: u64,
    pub held_ns: u64,
    pub held_by_cause: BTreeMap<String, u64>,
    pub safepoint_ns: u64,
    pub cpu_wait_ns: u64,
}

impl CarrierTime {
    pub fn total_ns(&self) -> u64 {
        self.idle_ns
            + self.running_ns
            + self.scheduler_ns
            + self.held_ns
            + self.safepoint_ns
            + self.cpu_wait_ns
    }
}

#[derive(Debug, Deserialize)]
pub struct Site {
    pub cause: String,
    pub frame: Option<String>,
    pub guilty_frame: Option<String>,
    pub count: u64,
    pub total_ns: u64,
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub compensated_ns: u64,
    pub extra_carriers: u64,
    pub fixed_by_jdk24: Option<bool>,
    pub owner: Option<Party>,
    pub advice: String,
    pub library_fix: Option<LibraryFix>,
    pub app_frame: Option<String>,
    pub callers: Vec<Caller>,
    pub library: Option<Library>,
    pub endpoint: Option<Endpoint>,
    pub native_call: Option<NativeCall>,
    pub forecast: Option<Forecast>,
    pub stack: Vec<Frame>,
}

#[derive(Debug, Deserialize)]
pub struct CarrierWait {
    pub mean_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub is_lower_bound: bool,
}

#[derive(Debug, Deserialize)]
pub struct Caller {
    pub frame: String,
    pub share: f64,
}

#[derive(Debug, Deserialize)]
pub struct Library {
    pub name: String,
    pub version: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Forecast {
    pub freed_carriers: f64,
    pub lock_remains_limit: Option<bool>,
    pub jdk_upgrade: String,
}

impl Site {
    pub fn cause_and_frame(&self) -> (&str, &str) {
        (&self.cause, self.frame.as_deref().unwrap_or("?"))
    }
}

#[derive(Debug, Deserialize)]
pub struct LibraryFix {
    pub library: String,
    pub version: String,
    pub source: String,
}

#[derive(Debug, Deserialize)]
pub struct CpuSite {
    pub activity: String,
    pub frame: Option<String>,
    pub cpu_ns: u64,
    pub samples: u64,
    pub stack: Vec<Frame>,
}
