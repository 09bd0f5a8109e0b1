//! Why the probes cannot be loaded.

use super::lockups::Lockup;
use crate::wording::Problem;

pub(super) const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

#[derive(Debug, thiserror::Error)]
#[error("{}", self.problem())]
pub enum LoadError {
    Architecture(String),
    NoBtf,
    UnknownKernel(String),
    NoPrivilege,
    Refused(String),
    Lockup(Lockup),
}

impl LoadError {
    pub fn problem(&self) -> Problem {
        match self {
            Self::Architecture(name) => Problem::new(
                format!(
                    "this pinwatch is built for {}, and the host is {name}",
                    std::env::consts::ARCH
                ),
                "install the host's own build: there is one for x86-64 and one for arm64",
            ),
            Self::NoBtf => Problem::new(
                format!("this kernel has no BTF at {BTF_PATH}"),
                "boot one built with CONFIG_DEBUG_INFO_BTF=y, as current distributions' kernels are, or in a container mount the host's /sys/kernel/btf",
            ),
            Self::UnknownKernel(name) => Problem::new(
                format!("this kernel's BTF lacks {name}"),
                "use a distribution's kernel, 5.10 or later",
            ),
            Self::NoPrivilege => Problem::new(
                "not permitted to load eBPF probes",
                "run pinwatch with sudo, or give it CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
            ),
            Self::Refused(why) => Problem::new(
                format!("the kernel refused the probes ({why})"),
                "use Linux 5.10 or later with eBPF tracing enabled, and set PINWATCH_LOG=debug for the details",
            ),
            Self::Lockup(lockup) => lockup.problem(),
        }
    }
}
