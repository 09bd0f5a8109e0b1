//! What one source says. Each field is both a flag and the key of the same name.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::values::{self, key};

const HISTORY: &str = "History";
const NETWORK: &str = "Network";
const FILTERS: &str = "Filters, each of which may be repeated";

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Watch only this JVM; may be repeated [default: every JVM]
    #[arg(long, value_name = "PID", value_parser = values::pid)]
    #[serde(deserialize_with = "key::pids")]
    pub pid: Vec<u32>,
    /// Listen on this Unix socket [default: /run/pinwatch/pinwatch.sock]
    #[arg(long, value_name = "PATH")]
    #[serde(deserialize_with = "key::path")]
    pub socket: Option<PathBuf>,
    /// Set no entry probes on native functions
    #[arg(long)]
    pub no_jni_probes: bool,
    /// Count only this package as the application's; may be repeated
    #[arg(long, value_name = "PREFIX", value_parser = values::package)]
    #[serde(deserialize_with = "key::packages")]
    pub app_package: Vec<String>,

    /// Keep history in this folder [default: /var/lib/pinwatch, or PATH.state with --socket PATH]
    #[arg(long, value_name = "DIR", help_heading = HISTORY)]
    #[serde(deserialize_with = "key::path")]
    pub state_dir: Option<PathBuf>,
    /// Drop the oldest history past this size [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = values::size, help_heading = HISTORY)]
    #[serde(deserialize_with = "key::size")]
    pub history_max_size: Option<u64>,
    /// Drop history that is older than this [default: 7d]
    #[arg(long, value_name = "D", value_parser = values::age, help_heading = HISTORY)]
    #[serde(deserialize_with = "key::age")]
    pub history_max_age: Option<Duration>,

    /// Serve Prometheus metrics at http://ADDR/metrics
    #[arg(long, value_name = "ADDR", value_parser = values::address, help_heading = NETWORK)]
    #[serde(deserialize_with = "key::address")]
    pub metrics_listen: Option<SocketAddr>,
    /// Give this many of each JVM's worst sites and bottlenecks labels of their own [default: 0]
    #[arg(long, value_name = "N", value_parser = values::site_count, help_heading = NETWORK)]
    #[serde(deserialize_with = "key::site_count")]
    pub metrics_sites: Option<usize>,
    /// Send long episodes, deadlocks and incidents to this OpenTelemetry collector, as log records
    #[arg(long, value_name = "URL", value_parser = values::url, help_heading = NETWORK)]
    #[serde(deserialize_with = "key::url")]
    pub otlp_endpoint: Option<String>,
    /// Send no shorter episode to the collector [default: 100ms]
    #[arg(long, value_name = "D", value_parser = values::threshold, help_heading = NETWORK)]
    #[serde(deserialize_with = "key::threshold")]
    pub otlp_min_duration: Option<Duration>,
    /// Serve gRPC on TCP too, with mutual TLS; needs the three TLS files
    #[arg(long, value_name = "ADDR", value_parser = values::address, help_heading = NETWORK)]
    #[serde(deserialize_with = "key::address")]
    pub listen: Option<SocketAddr>,
    /// The daemon's certificate chain, as PEM
    #[arg(long, value_name = "FILE", help_heading = NETWORK)]
    #[serde(deserialize_with = "key::path")]
    pub tls_cert: Option<PathBuf>,
    /// The daemon's private key, as PEM
    #[arg(long, value_name = "FILE", help_heading = NETWORK)]
    #[serde(deserialize_with = "key::path")]
    pub tls_key: Option<PathBuf>,
    /// The authority that signs clients' certificates, as PEM
    #[arg(long, value_name = "FILE", help_heading = NETWORK)]
    #[serde(deserialize_with = "key::path")]
    pub tls_client_ca: Option<PathBuf>,

    /// Watch only JVMs whose user matches, by name or number
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_user: Vec<String>,
    /// Leave out JVMs whose user matches, by name or number
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_user: Vec<String>,
    /// Watch only JVMs whose cgroup path matches
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_cgroup: Vec<String>,
    /// Leave out JVMs whose cgroup path matches
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_cgroup: Vec<String>,
    /// Watch only JVMs whose main class or jar matches
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_main: Vec<String>,
    /// Leave out JVMs whose main class or jar matches
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_main: Vec<String>,
    /// Watch only JVMs whose Kubernetes namespace matches
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_namespace: Vec<String>,
    /// Leave out JVMs whose Kubernetes namespace matches
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_namespace: Vec<String>,
    /// Watch only JVMs whose pod matches, as POD or NAMESPACE/POD
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_pod: Vec<String>,
    /// Leave out JVMs whose pod matches, as POD or NAMESPACE/POD
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_pod: Vec<String>,
    /// Watch only JVMs whose container has a matching name in its pod
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_container: Vec<String>,
    /// Leave out JVMs whose container has a matching name in its pod
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_container: Vec<String>,
    /// Watch only JVMs whose workload matches, such as a Deployment
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub include_workload: Vec<String>,
    /// Leave out JVMs whose workload matches, such as a Deployment
    #[arg(long, value_name = "GLOB", value_parser = values::pattern, help_heading = FILTERS)]
    #[serde(deserialize_with = "key::patterns")]
    pub exclude_workload: Vec<String>,
}

impl Settings {
    /// The names of the keys.
    pub(super) fn keys() -> Vec<String> {
        let command = <Self as clap::Args>::augment_args(clap::Command::new(""));
        let flags = command.get_arguments().filter_map(clap::Arg::get_long);
        flags.map(str::to_owned).collect()
    }

    /// Fills the gaps from `below`. A list replaces the one below it, and is not added to it.
    pub(super) fn over(self, below: Self) -> Self {
        fn list<T>(above: Vec<T>, below: Vec<T>) -> Vec<T> {
            if above.is_empty() { below } else { above }
        }
        Self {
            pid: list(self.pid, below.pid),
            socket: self.socket.or(below.socket),
            no_jni_probes: self.no_jni_probes || below.no_jni_probes,
            app_package: list(self.app_package, below.app_package),
            state_dir: self.state_dir.or(below.state_dir),
            history_max_size: self.history_max_size.or(below.history_max_size),
            history_max_age: self.history_max_age.or(below.history_max_age),
            metrics_listen: self.metrics_listen.or(below.metrics_listen),
            metrics_sites: self.metrics_sites.or(below.metrics_sites),
            otlp_endpoint: self.otlp_endpoint.or(below.otlp_endpoint),
            otlp_min_duration: self.otlp_min_duration.or(below.otlp_min_duration),
            listen: self.listen.or(below.listen),
            tls_cert: self.tls_cert.or(below.tls_cert),
            tls_key: self.tls_key.or(below.tls_key),
            tls_client_ca: self.tls_client_ca.or(below.tls_client_ca),
            include_user: list(self.include_user, below.include_user),
            exclude_user: list(self.exclude_user, below.exclude_user),
            include_cgroup: list(self.include_cgroup, below.include_cgroup),
            exclude_cgroup: list(self.exclude_cgroup, below.exclude_cgroup),
            include_main: list(self.include_main, below.include_main),
            exclude_main: list(self.exclude_main, below.exclude_main),
            include_namespace: list(self.include_namespace, below.include_namespace),
            exclude_namespace: list(self.exclude_namespace, below.exclude_namespace),
            include_pod: list(self.include_pod, below.include_pod),
            exclude_pod: list(self.exclude_pod, below.exclude_pod),
            include_container: list(self.include_container, below.include_container),
            exclude_container: list(self.exclude_container, below.exclude_container),
            include_workload: list(self.include_workload, below.include_workload),
            exclude_workload: list(self.exclude_workload, below.exclude_workload),
        }
    }
}
