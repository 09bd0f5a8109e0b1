//! The daemon's configuration: flags, over one TOML file, over the defaults.

mod file;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use std::fs::{self, DirBuilder};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

pub use settings::Settings;
pub(crate) use values::{package, pid};

use crate::analysis::AppPackages;
use crate::api::{DEFAULT_SOCKET, TcpOptions};
use crate::engine::{Filters, Patterns};
use crate::otlp::OtlpOptions;
use crate::store::StoreOptions;

pub const DEFAULT_FILE: &str = "/etc/pinwatch/pinwatch.toml";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Sorted. Empty means every JVM.
    pub pids: Vec<u32>,
    pub socket: PathBuf,
    pub jni_probes: bool,
    pub app_packages: AppPackages,
    pub history: StoreOptions,
    pub metrics_listen: Option<SocketAddr>,
    pub metrics_sites: usize,
    pub otlp: Option<OtlpOptions>,
    pub tcp: Option<TcpOptions>,
    pub filters: Filters,
}

/// Each message is one sentence with the fix.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {0}: {1}; name a readable file with --config")]
    Unreadable(PathBuf, io::Error),
    #[error("{0} is over 1 MiB, too large for a configuration; name another file with --config")]
    TooLarge(PathBuf),
    #[error("{path}, line {line}: {problem}")]
    Line {
        path: PathBuf,
        line: usize,
        problem: String,
    },
    #[error(
        "listening on {0} needs mutual TLS, since any local user can reach even loopback; give {1}, as flags or in the configuration file"
    )]
    NoTls(SocketAddr, String),
    #[error(
        "{0} is not a folder of this user's, so history cannot go there; name another with --state-dir"
    )]
    ForeignFolder(PathBuf),
}

impl Config {
    /// Reads the file that is `named`, or else the default one if it exists.
    pub fn load(named: Option<&Path>, flags: Settings) -> Result<Self, ConfigError> {
        // systemd lists a unit's state directories as it would a search path.
        let given = env::var_os("STATE_DIRECTORY")
            .and_then(|list| env::split_paths(&list).find(|path| path.is_absolute()));
        Self::resolve(flags, file::read(named)?, named.is_some(), given)
    }

    /// The folder next to a socket may be in `/tmp`, where anyone can have prepared it.
    pub fn claim_state_dir(&self) -> Result<(), ConfigError> {
        let directory = &self.history.directory;
        if *directory != next_to(&self.socket) {
            return Ok(());
        }
        // It may exist already. If it cannot be made, the store says why.
        let _ = DirBuilder::new().mode(0o700).create(directory);
        match fs::symlink_metadata(directory) {
            Ok(found) if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() => {
                Err(ConfigError::ForeignFolder(directory.clone()))
            }
            _ => Ok(()),
        }
    }

    fn resolve(
        flags: Settings,
        mut file: Settings,
        file_is_named: bool,
        state_directory: Option<PathBuf>,
    ) -> Result<Self, ConfigError> {
        // A second daemon, started by hand on another socket, must leave the service's store alone.
        let service_socket = file.socket.as_deref().unwrap_or(Path::new(DEFAULT_SOCKET));
        let is_second = matches!(&flags.socket, Some(socket) if socket != service_socket);
        if is_second && !file_is_named {
            file.state_dir = None;
        }

        let mut settings = flags.over(file);
        let tcp = tcp(&settings)?;
        settings.pid.sort_unstable();
        settings.pid.dedup();
        let socket = settings.socket.unwrap_or_else(|| DEFAULT_SOCKET.into());
        let defaults = StoreOptions::default();
        let directory = settings.state_dir.or(state_directory).unwrap_or_else(|| {
            match socket == Path::new(DEFAULT_SOCKET) {
                true => defaults.directory,
                false => next_to(&socket),
            }
        });
        let patterns = |include, exclude| Patterns { include, exclude };
        Ok(Self {
            pids: settings.pid,
            socket,
            jni_probes: !settings.no_jni_probes,
            app_packages: AppPackages(settings.app_package),
            history: StoreOptions {
                directory,
                max_bytes: settings.history_max_size.unwrap_or(defaults.max_bytes),
                max_age: settings.history_max_age.unwrap_or(defaults.max_age),
            },
            metrics_listen: settings.metrics_listen,
            metrics_sites: settings.metrics_sites.unwrap_or(0),
            otlp: settings.otlp_endpoint.map(|endpoint| OtlpOptions {
                endpoint,
                min_duration: settings
                    .otlp_min_duration
                    .unwrap_or(OtlpOptions::DEFAULT_MIN_DURATION),
            }),
            tcp,
            filters: Filters {
                users: patterns(settings.include_user, settings.exclude_user),
                cgroups: patterns(settings.include_cgroup, settings.exclude_cgroup),
                main_classes: patterns(settings.include_main, settings.exclude_main),
                namespaces: patterns(settings.include_namespace, settings.exclude_namespace),
                pods: patterns(settings.include_pod, settings.exclude_pod),
                containers: patterns(settings.include_container, settings.exclude_container),
                workloads: patterns(settings.include_workload, settings.exclude_workload),
            },
        })
    }
}

fn next_to(socket: &Path) -> PathBuf {
    socket.with_added_extension("state")
}

fn tcp(settings: &Settings) -> Result<Option<TcpOptions>, ConfigError> {
    let Some(address) = settings.listen else {
        return Ok(None);
    };
    let files = [
        &settings.tls_cert,
        &settings.tls_key,
        &settings.tls_client_ca,
    ];
    let [Some(certificate), Some(key), Some(client_authority)] = files.map(Clone::clone) else {
        let flags = ["--tls-cert", "--tls-key", "--tls-client-ca"].into_iter();
        let missing = flags.zip(files).filter(|(_, file)| file.is_none());
        let missing: Vec<_> = missing.map(|(flag, _)| flag).collect();
        return Err(ConfigError::NoTls(address, missing.join(" and ")));
    };
    Ok(Some(TcpOptions {
        address,
        certificate,
        key,
        client_authority,
    }))
}
