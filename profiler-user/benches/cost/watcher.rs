//! A daemon as the service runs it, with its history, and the kernel's account of what it uses.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, sleep};
use std::time::Duration;

use aya::sys::{Stats, enable_stats};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::process::{self, Process};
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::time::wait_until;
use crate::timing::{milliseconds, percent_during};

pub struct Daemon {
    process: Process,
    folder: TempDir,
}

impl Daemon {
    pub fn watching(pids: impl IntoIterator<Item = u32>) -> Self {
        Self::with_flags(pids, &[])
    }

    pub fn with_flags(pids: impl IntoIterator<Item = u32>, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = sandbox::supervised(*PINWATCH);
        command
            .args(["daemon", "--config", "/dev/null", "--socket"])
            .arg(folder.path().join("socket"));
        command.args(pids.into_iter().map(|pid| format!("--pid={pid}")));
        let process = Process::spawn(command.args(flags));
        let daemon = Self { process, folder };
        wait_until("the daemon answers", || {
            process::run(&mut daemon.client("list")).code == Some(0)
        });
        daemon
    }

    pub fn client(&self, subcommand: &str) -> Command {
        let mut command = sandbox::supervised(*PINWATCH);
        command.args([subcommand, "--connect"]).arg(self.socket());
        command
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn stop(mut self) {
        self.process.signal(Signal::TERM);
        assert_eq!(self.process.finish().code, Some(0));
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The daemon's percentage of a core during `phase`, and its most megabytes.
    pub fn use_during(&self, phase: impl FnOnce() + Send) -> (f64, f64) {
        let mut most = 0_f64;
        let percent = percent_during(self.pid(), || {
            thread::scope(|scope| {
                let running = scope.spawn(phase);
                while !running.is_finished() {
                    most = most.max(self.megabytes());
                    sleep(Duration::from_millis(20));
                }
            })
        });
        (percent, most)
    }

    /// The percentages of a core that the daemon and the probes take during `action`.
    pub fn load(&self, action: impl FnOnce()) -> (f64, f64) {
        let (mut percent, mut elapsed_ms) = (0.0, 0.0);
        let probes_ns = self.probes_ns(|| {
            percent = percent_during(self.pid(), || elapsed_ms = milliseconds(action))
        });
        (percent, probes_ns / elapsed_ms / 1e4)
    }

    /// Timing the probes costs them two readings of the clock, so it is on only for this.
    pub fn probes_ns(&self, during: impl FnOnce()) -> f64 {
        let _timing = enable_stats(Stats::RunTime).unwrap();
        let before = self.probes_time();
        during();
        (self.probes_time() - before).as_nanos() as f64
    }

    /// In all, while timing was on.
    pub fn probes_time(&self) -> Duration {
        Duration::from_nanos(self.sum_of_descriptors("run_time_ns:") as u64)
    }

    /// The file in which the kernel accounts for this program.
    pub fn program_account(&self, name: &str) -> PathBuf {
        let programs = aya::programs::loaded_programs().flatten();
        let ids = Vec::from_iter(
            programs
                .filter(|it| it.name() == name.as_bytes())
                .map(|it| format!("prog_id:\t{}\n", it.id())),
        );
        let is_it =
            |text: String| text.contains("run_time_ns") && ids.iter().any(|id| text.contains(id));
        let entries = fs::read_dir(format!("/proc/{}/fdinfo", self.process.pid())).unwrap();
        entries
            .map(|entry| entry.unwrap().path())
            .find(|path| fs::read_to_string(path).is_ok_and(is_it))
            .unwrap()
    }

    /// Private pages, those of the binary, and the eBPF maps and programs. The ring buffer is mapped
    /// twice, so it is counted as a map and not as resident.
    pub fn megabytes(&self) -> f64 {
        let process = procfs::process::Process::new(self.process.pid().cast_signed()).unwrap();
        let maps = process.smaps().unwrap().into_iter();
        let own = maps.filter(|map| !format!("{:?}", map.pathname).contains("bpf-map"));
        let resident: u64 = own.map(|map| map.extension.map["Rss"]).sum();
        (resident as f64 + self.sum_of_descriptors("memlock:")) / 1e6
    }

    /// Over the maps and programs. Two descriptors of one have the same text.
    fn sum_of_descriptors(&self, field: &str) -> f64 {
        let entries = fs::read_dir(format!("/proc/{}/fdinfo", self.process.pid())).unwrap();
        let texts = entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
        let texts = BTreeSet::from_iter(texts);
        let values = texts
            .iter()
            .flat_map(|text| text.lines())
            .filter_map(|line| line.strip_prefix(field));
        values
            .map(|value| value.trim().parse::<f64>().unwrap())
            .sum()
    }
}

/// The percentage of a core that each of several nearly idle daemons takes over the same coming time.
pub fn idle_percents<const N: usize>(daemons: &[Daemon; N], time: Duration) -> [f64; N] {
    thread::scope(|scope| {
        let measuring = daemons.each_ref().map(|daemon| {
            let pid = daemon.pid();
            scope.spawn(move || percent_during(pid, || sleep(time)))
        });
        measuring.map(|thread| thread.join().unwrap())
    })
}
