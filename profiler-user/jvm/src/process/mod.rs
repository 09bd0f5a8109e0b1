//! Other processes, through `/proc`: which are JVMs, their threads, files and memory.

mod cgroup;
mod children;
mod clock;
mod exports;
mod halt;
mod identity;
mod mapped_files;
mod maps;
mod memory;
mod native;
mod pods;
mod proc_files;
mod roots;
mod snapshot;
mod sockets;
mod tasks;
mod unwind_tables;
mod users;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use procfs::ProcError;
use procfs::process::MountInfo;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

pub use cgroup::Cgroup;
pub use clock::host_monotonic_ns;
pub use exports::{ExportsError, exports};
pub use identity::descends_from_us;
pub use mapped_files::MappedFiles;
pub use maps::Runtime;
pub use memory::{Memory, ReadBudget, Remote, Unreadable};
pub use native::{NativeCode, NativeExit, NativeFunction};
pub use pods::{has_kubelet, pod_of};
use proc_files::{numbered_entries, status_numbers};
pub use snapshot::{MemorySnapshot, Region, SnapshotWriter};
pub use users::{UnixUser, group_id, group_name, host_user_name};

/// A process. Its `/proc` folder stays open, so nothing here can drift to a reused PID.
pub struct Process {
    pub pid: u32,
    /// With `pid`, this names one process for as long as the host runs.
    pub start_ticks: u64,
    /// The number of threads when it was opened.
    pub threads: u32,
    folder: procfs::process::Process,
    /// The cgroup file systems in its own mount namespace, once they have been needed.
    cgroup_mounts: OnceLock<Vec<MountInfo>>,
}

/// Why a process cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessError {
    Gone,
    Denied,
    /// The number is that of a thread of this process.
    ThreadOf(u32),
}

impl From<ProcError> for AccessError {
    fn from(error: ProcError) -> Self {
        match error {
            ProcError::PermissionDenied(_) => Self::Denied,
            _ => Self::Gone,
        }
    }
}

pub fn own_resident_bytes() -> Option<u64> {
    let own = procfs::process::Process::myself().ok()?;
    Some(own.statm().ok()?.resident * procfs::page_size())
}

impl Process {
    pub fn open(pid: u32) -> Result<Self, AccessError> {
        let folder =
            procfs::process::Process::new(i32::try_from(pid).map_err(|_| AccessError::Gone)?)?;
        let leader = status_numbers(folder.open_relative("status")?, "Tgid:");
        if let Some(&leader) = leader.first().filter(|&&leader| leader != pid) {
            return Err(AccessError::ThreadOf(leader));
        }
        let status = folder.stat()?;
        Ok(Self {
            pid,
            start_ticks: status.starttime,
            threads: status.num_threads as u32,
            folder,
            cgroup_mounts: OnceLock::new(),
        })
    }

    /// The ids of all processes that `/proc` shows.
    pub fn all() -> Vec<u32> {
        numbered_entries("/proc")
    }

    pub fn tids(&self) -> Vec<u32> {
        numbered_entries(&format!("/proc/{}/task", self.pid))
    }

    pub fn age(&self) -> Duration {
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        Duration::try_from(uptime)
            .unwrap_or_default()
            .saturating_sub(self.started_after_boot())
    }

    fn started_after_boot(&self) -> Duration {
        Duration::from_millis(self.start_ticks * 1000 / procfs::ticks_per_second())
    }

    pub fn memory(&self) -> Result<Remote, AccessError> {
        Ok(Remote(Rc::new(self.open_shared("mem")?)))
    }

    /// What a descriptor is open on, unless that is no longer the file with this inode.
    pub fn descriptor_path(&self, tid: u32, descriptor: u32, inode: Option<u64>) -> Option<String> {
        let link = format!("/proc/{}/task/{tid}/fd/{descriptor}", self.pid);
        let path = fs::read_link(&link).ok()?;
        // The carrier may be stuck on this very file, so its file system must not be asked.
        let status = statx(CWD, &link, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
        (inode.is_none_or(|inode| inode == status.stx_ino) && fs::read_link(&link).ok()? == path)
            .then(|| path.to_string_lossy().into_owned())
    }

    /// The same, through any thread that is alive.
    pub fn shared_descriptor_path(&self, descriptor: u32) -> Option<String> {
        self.descriptor_path(self.live_tid().ok()?, descriptor, None)
    }

    /// Opens a file of `/proc/PID` that describes the whole process. Once the main thread has ended
    /// those read as empty, so this goes through a thread that is alive.
    fn open_shared(&self, name: &str) -> Result<File, AccessError> {
        let tid = self.live_tid()?;
        if tid == self.pid {
            return Ok(self.folder.open_relative(name)?);
        }
        Ok(self.folder.open_relative(format!("task/{tid}/{name}"))?)
    }

    /// `/proc/TID` of a thread that is alive, for the files that `task/TID` lacks. `/proc` does not
    /// list these folders, but has them.
    fn live_folder(&self) -> Option<String> {
        Some(format!("/proc/{}", self.live_tid().ok()?))
    }

    /// Its root folder, if pinwatch may enter that.
    fn root(&self) -> Option<PathBuf> {
        Some(PathBuf::from(self.live_folder()?).join("root")).filter(|root| root.is_dir())
    }

    /// The main thread, or if that has ended the oldest of the others.
    fn live_tid(&self) -> Result<u32, AccessError> {
        if self.folder.stat()?.state != 'Z' {
            return Ok(self.pid);
        }
        let other = self.tids().into_iter().find(|&tid| tid != self.pid);
        other.ok_or(AccessError::Gone)
    }
}

/// The inode of this process's PID namespace, unless it is the host's.
pub fn own_pid_namespace() -> io::Result<Option<u32>> {
    /// `PROC_PID_INIT_INO` in include/linux/proc_ns.h.
    const INITIAL_NAMESPACE: u64 = 0xEFFF_FFFC;
    let inode = fs::metadata("/proc/self/ns/pid")?.ino();
    Ok((inode != INITIAL_NAMESPACE).then_some(inode as u32))
}
