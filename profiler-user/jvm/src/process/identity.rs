//! Who runs a process, where, and since when.

use std::fs;
use std::io::Read;
use std::time::{Duration, SystemTime};

use super::users::{host_user_name, user_name_below};
use super::{Cgroup, Process, proc_files};

/// Linux allows more, but what is cut off only makes a label unknown.
const COMMAND_LINE_LIMIT: u64 = 1 << 20;

impl Process {
    /// The effective user, as pinwatch's own user namespace numbers it.
    pub fn uid(&self) -> Option<u32> {
        let status = self.folder.open_relative("status").ok()?;
        proc_files::status_numbers(status, "Uid:").get(1).copied()
    }

    /// The name of [`Self::uid`]. A container has names of its own, unless it has other numbers too.
    pub fn user_name(&self, uid: u32) -> Option<String> {
        let user_namespace = |folder: &str| fs::read_link(format!("{folder}/ns/user")).ok();
        match self.root() {
            Some(root) if user_namespace(&self.live_folder()?) == user_namespace("/proc/self") => {
                user_name_below(&root, uid)
            }
            None if self.cgroup().is_some_and(|it| it.container_id().is_some()) => None,
            _ => host_user_name(uid),
        }
    }

    pub fn cgroup(&self) -> Option<Cgroup> {
        Cgroup::parse(&proc_files::text(self.open_shared("cgroup").ok()?))
    }

    /// Up to a second early, because it counts from the whole second of the boot. In return it is
    /// the same at every reading until the clock is set.
    pub fn start_time(&self) -> Option<SystemTime> {
        let boot = Duration::from_secs(procfs::boot_time_secs().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(boot + self.started_after_boot())
    }

    /// These may hold secrets, so none may be shown or kept.
    pub fn arguments(&self) -> Option<Vec<String>> {
        let mut bytes = Vec::new();
        let mut file = self.open_shared("cmdline").ok()?.take(COMMAND_LINE_LIMIT);
        file.read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(text.split_terminator('\0').map(str::to_owned).collect())
    }
}

/// Whether pinwatch is an ancestor of the process. `None` if the process has gone.
pub fn descends_from_us(pid: u32) -> Option<bool> {
    const ATTEMPTS: usize = 4;
    let parent = |pid: i32| Some(procfs::process::Process::new(pid).ok()?.stat().ok()?.ppid);
    // An ancestor may end meanwhile, and its children then have another.
    (0..ATTEMPTS).find_map(|_| {
        let mut ancestor = parent(pid.cast_signed())?;
        while ancestor != 0 && ancestor.cast_unsigned() != std::process::id() {
            ancestor = parent(ancestor)?;
        }
        Some(ancestor != 0)
    })
}
