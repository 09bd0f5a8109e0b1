//! The jobs behind `cargo xtask`. Each one installs the tools that it needs.

mod arch;
mod bench;
mod cluster;
mod command;
mod demo;
mod ebpf;
mod fuzz;
mod images;
mod jdk;
mod lint;
mod package;
mod stack_depth;
mod test;
mod tools;
mod vm;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Builds, tests and demonstrates pinwatch.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum XtaskJob {
    /// Measure what watching costs, beside JFR and async-profiler
    Bench {
        /// overhead, attach, daemon-cpu, footprint, bystander, lock-time, many-stacks, many-threads, latency,
        /// threads, wait-graph, report, history, clients, scaling or endurance [default: all but endurance]
        #[arg(value_name = "PART")]
        parts: Vec<String>,
    },
    /// Start a pinned Java service and watch it through the daemon
    Demo,
    /// The part of the demo that runs as root
    #[command(hide = true)]
    DemoObserve { pinwatch: PathBuf, pid: u32 },
    /// Rebuild the committed eBPF object
    Ebpf {
        /// Write nothing, and fail if the committed object differs from its source
        #[arg(long)]
        check: bool,
    },
    /// Feed the decoders damaged input
    Fuzz(fuzz::FuzzOptions),
    /// Install JDKs and print their homes
    Jdk {
        /// A release such as 21.0.2, or 21 for the newest tested one [default: every tested JDK]
        #[arg(value_name = "VERSION")]
        versions: Vec<String>,
    },
    /// Check formatting and warnings, for the host and for the BPF target
    Lint,
    /// Build the .deb and the tarball for each architecture, the image and the chart
    Package(package::PackageOptions),
    /// Record the JVM images that the replay tests decode
    RecordImages {
        /// Only for amd64 or for arm64 [default: both]
        #[arg(long, value_parser = arch::Arch::parse)]
        arch: Option<&'static arch::Arch>,
    },
    /// Watch five JVMs under churn, and check every episode
    Soak {
        /// At least 20: memory growth is measured from a quarter of the way in, and the daemon's buffers must have filled by then
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(20..))]
        minutes: u32,
    },
    /// Watch six busy but healthy JVMs, and fail on any deadlock or bottleneck
    SoakHealthy {
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        minutes: u32,
    },
    /// Run the unprivileged tests, then the live tests as root
    Test {
        /// Repeat the live tests on JDK 22, 24 and 26 too
        #[arg(long)]
        every_jdk: bool,
        /// Run only the tests whose names contain one of these
        #[arg(value_name = "FILTER")]
        filters: Vec<String>,
    },
    /// Test the image and the chart in a one-node Kubernetes, with Prometheus and a Collector
    TestCluster(package::PackageOptions),
    /// Run the slow live tests as root
    TestSlow {
        /// Run only the tests whose names contain one of these
        #[arg(value_name = "FILTER")]
        filters: Vec<String>,
    },
    /// Run live tests on old kernels and on arm64 under QEMU, and test the packaged service there
    TestVm(vm::VmOptions),
}

fn main() -> ExitCode {
    match run(XtaskJob::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(job: XtaskJob) -> Result<()> {
    // `demo-observe` needs no checkout, and could not find it: sudo removes CARGO_MANIFEST_DIR.
    if !matches!(job, XtaskJob::DemoObserve { .. }) {
        workspace::enter()?;
    }
    match job {
        XtaskJob::Bench { parts } => bench::run(&parts),
        XtaskJob::Demo => demo::run(),
        XtaskJob::DemoObserve { pinwatch, pid } => demo::observe::run(&pinwatch, pid),
        XtaskJob::Ebpf { check: false } => ebpf::update(),
        XtaskJob::Ebpf { check: true } => ebpf::check(),
        XtaskJob::Fuzz(options) => fuzz::run(options),
        XtaskJob::Jdk { versions } => jdk::print_homes(&versions),
        XtaskJob::Lint => lint::run(),
        XtaskJob::Package(options) => package::run(options),
        XtaskJob::RecordImages { arch } => images::record(arch),
        XtaskJob::Soak { minutes } => test::soak(minutes),
        XtaskJob::SoakHealthy { minutes } => test::soak_healthy(minutes),
        XtaskJob::Test { filters, every_jdk } => test::run(&filters, every_jdk),
        XtaskJob::TestCluster(options) => cluster::run(options),
        XtaskJob::TestSlow { filters } => test::run_slow(&filters),
        XtaskJob::TestVm(options) => vm::run(options),
    }
}
