//! Why a process is not watched.

use crate::model::Jvm;
use crate::process::AccessError;

/// Each message is one sentence with the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "there is no process {pid}; run `pinwatch list` to see the JVMs, and use the host's PID for one in a container"
    )]
    NoSuchProcess { pid: u32 },
    #[error("{pid} is a thread of process {leader}; give that PID instead")]
    Thread { pid: u32, leader: u32 },
    #[error(
        "process {pid} is not a JVM, as it has no libjvm.so loaded; run `pinwatch list` to see the JVMs"
    )]
    NotJvm { pid: u32 },
    #[error(
        "not permitted to read process {pid}; run pinwatch with sudo, or give it CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
    )]
    NoPrivilege { pid: u32 },
    #[error(
        "process {pid} runs OpenJ9, which pinwatch cannot read; run the service on a HotSpot JDK, 21 or later"
    )]
    OpenJ9 { pid: u32 },
    #[error(
        "process {pid} runs Java {version}, which has no virtual threads to watch; pinwatch needs JDK 21 or later"
    )]
    TooOld { pid: u32, version: String },
    #[error(
        "process {pid} is a 32-bit JVM, or one for another processor; run the service on a 64-bit JDK that is built for this host"
    )]
    Architecture { pid: u32 },
    #[error(
        "process {pid} runs with -XX:-VMContinuations, which gives each virtual thread an OS thread of its own; there are no carriers to watch unless that flag is removed"
    )]
    NoContinuations { pid: u32 },
    #[error("the JVM in process {pid} has not finished starting; try again in a moment")]
    Starting { pid: u32 },
    #[error(
        "pinwatch cannot find {missing} in the JVM of process {pid}; upgrade pinwatch, or run the service on JDK 21 to 27"
    )]
    UnknownLayout {
        pid: u32,
        version: Option<String>,
        missing: String,
    },
    #[error(
        "the memory of process {pid} is not answering; check that its host is not swapping or stuck on a file system"
    )]
    Stalled { pid: u32 },
    #[error("there is no room to watch process {pid} too; name fewer JVMs with --pid")]
    NoRoom { pid: u32 },
    #[error(
        "the daemon does not watch process {pid}; restart it with `--pid {pid}`, or without --pid"
    )]
    OutOfScope { pid: u32 },
    #[error(
        "the daemon leaves out process {} because {objection}; change the filters in its configuration", jvm.pid
    )]
    Filtered { jvm: Box<Jvm>, objection: String },
    /// The kernel refused the scheduler's probes, for this reason.
    #[error("{0}")]
    NoProbes(String),
}

impl Refusal {
    pub(super) fn of_access(pid: u32, error: AccessError) -> Self {
        match error {
            AccessError::Gone => Self::NoSuchProcess { pid },
            AccessError::Denied => Self::NoPrivilege { pid },
            AccessError::ThreadOf(leader) => Self::Thread { pid, leader },
        }
    }
}
