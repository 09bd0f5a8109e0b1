//! Whether the kernel keeps a process from running: a signal, a tracer or a freezer.

use super::Process;
use super::cgroup::CgroupFolder;
use crate::model::HaltKind;

impl Process {
    pub fn halt(&self) -> Option<HaltKind> {
        // The process's own `stat` adds up all its threads, so it is read only if the first has ended.
        let state = match self.thread_state(self.pid)? {
            'Z' => self.thread_state(self.live_tid().ok()?)?,
            state => state,
        };
        match state {
            'T' => Some(HaltKind::Stopped),
            't' => Some(HaltKind::Debugger),
            _ => (self.cgroup_folders("freezer").iter())
                .any(|folder| is_frozen(folder) == Some(true))
                .then_some(HaltKind::Frozen),
        }
    }
}

/// Both versions show a group as frozen when an ancestor is. The root cannot be frozen.
fn is_frozen(folder: &CgroupFolder<'_>) -> Option<bool> {
    (!folder.is_root).then_some(())?;
    Some(if folder.is_version_2 {
        let events = folder.read("cgroup.events")?;
        events.lines().any(|line| line == "frozen 1")
    } else {
        folder.read("freezer.state")?.trim() != "THAWED"
    })
}
