//! What a process's control groups say about who started it, and about its CPU quota.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use procfs::process::MountInfo;

use super::roots::read_below;
use super::{Process, proc_files};
use crate::model::Throttling;

const CONTAINER_ID_LENGTH: usize = 64;

/// The path of a control group, such as `/system.slice/shop.service`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup(pub String);

/// The controllers and the path on each line of `/proc/PID/cgroup`.
pub(super) fn hierarchies(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

static OWN_MOUNTS: LazyLock<Vec<MountInfo>> = LazyLock::new(|| {
    procfs::process::Process::myself()
        .map(|it| mounts_of(&it))
        .unwrap_or_default()
});

fn mounts_of(process: &procfs::process::Process) -> Vec<MountInfo> {
    let mounts = process.mountinfo().into_iter().flatten();
    mounts
        .filter(|mount| mount.fs_type.starts_with("cgroup"))
        .collect()
}

/// A process's group in one mounted hierarchy.
pub(super) struct CgroupFolder<'a> {
    pub is_version_2: bool,
    pub is_root: bool,
    /// The process's root folder, if the mount is in its namespace and not in pinwatch's.
    root: Option<PathBuf>,
    path: PathBuf,
    mount_point: &'a Path,
}

impl CgroupFolder<'_> {
    pub fn read(&self, name: &str) -> Option<String> {
        self.read_in(&self.path, name)
    }

    fn read_in(&self, group: &Path, name: &str) -> Option<String> {
        match &self.root {
            Some(root) => read_below(root, &group.join(name)),
            None => fs::read_to_string(group.join(name)).ok(),
        }
    }
}

impl Process {
    /// Its groups that may have this controller. In a container, pinwatch has only its own group
    /// mounted. Another container's is then reached through that container's mount.
    pub(super) fn cgroup_folders(&self, controller: &str) -> Vec<CgroupFolder<'_>> {
        let Ok(text) = self.open_shared("cgroup").map(proc_files::text) else {
            return Vec::new();
        };
        let own = folders(&text, controller, &OWN_MOUNTS, None);
        if own.iter().any(|folder| !folder.is_root) {
            return own;
        }
        let mounts = || self.cgroup_mounts.get_or_init(|| mounts_of(&self.folder));
        match Cgroup::parse(&text)
            .as_ref()
            .and_then(Cgroup::container_id)
            .and_then(|_| self.root())
        {
            Some(root) => folders(&text, controller, mounts(), Some(root)),
            None => own,
        }
    }

    /// The totals of the group or ancestor that has been throttled most. `None` if none has a CPU quota.
    pub fn throttling(&self) -> Option<Throttling> {
        let of_folder = |folder: CgroupFolder<'_>| {
            let groups = folder.path.ancestors();
            let groups = groups.take_while(|group| group.starts_with(folder.mount_point));
            Vec::from_iter(
                groups.filter_map(|group| parse_throttling(&folder.read_in(group, "cpu.stat")?)),
            )
        };
        let folders = self.cgroup_folders("cpu").into_iter();
        folders
            .flat_map(of_folder)
            .max_by_key(|it| it.throttled_periods)
    }
}

/// `text` is that of `/proc/PID/cgroup`. Linux gives its paths and the mounts' roots alike, from the
/// reader's cgroup namespace.
fn folders<'a>(
    text: &str,
    controller: &str,
    mounts: &'a [MountInfo],
    root: Option<PathBuf>,
) -> Vec<CgroupFolder<'a>> {
    let folder = |mount: &'a MountInfo| {
        let is_version_2 = mount.fs_type == "cgroup2";
        (is_version_2 || mount.super_options.contains_key(controller)).then_some(())?;
        let wanted = if is_version_2 { "" } else { controller };
        let (_, path) = hierarchies(text)
            .find(|(controllers, _)| controllers.split(',').any(|name| name == wanted))?;
        // A path that starts with `..` lies outside the mount.
        let below = Path::new(path)
            .strip_prefix(&mount.root)
            .ok()
            .filter(|below| !below.starts_with(".."))?;
        Some(CgroupFolder {
            is_version_2,
            is_root: path == "/",
            root: root.clone(),
            path: mount.mount_point.join(below),
            mount_point: &mount.mount_point,
        })
    };
    mounts.iter().filter_map(folder).collect()
}

/// Both versions have these two lines (`cpu_cfs_stat_show` and `cpu_extra_stat_show` in kernel/sched/core.c).
fn parse_throttling(stat: &str) -> Option<Throttling> {
    let value = |name| {
        stat.lines()
            .find_map(|line| line.strip_prefix(name)?.parse().ok())
    };
    let periods = value("nr_periods ").filter(|&periods| periods != 0)?;
    Some(Throttling {
        periods,
        throttled_periods: value("nr_throttled ")?,
    })
}

impl Cgroup {
    /// Reads the text of `/proc/PID/cgroup`. Version 1 leaves the process at the root of the
    /// hierarchies that nobody manages.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let rank = |&(controllers, path): &(&str, &str)| {
            (path == "/", !matches!(controllers, "" | "name=systemd"))
        };
        hierarchies(text)
            .min_by_key(rank)
            .map(|(_, path)| Self(path.into()))
    }

    /// The unit of the host's systemd: whatever is below it belongs to that unit.
    pub fn unit(&self) -> Option<&str> {
        self.0
            .split('/')
            .find(|name| !matches!(*name, "" | "..") && !name.ends_with(".slice"))
            .filter(|name| name.ends_with(".service") || name.ends_with(".scope"))
    }

    /// The innermost container's full id. Runtimes name a group `ID`, `RUNTIME-ID`,
    /// `RUNTIME-ID.scope` or `SLICE:RUNTIME:ID`.
    pub fn container_id(&self) -> Option<&str> {
        self.0.rsplit('/').find_map(|name| {
            let stem = name.strip_suffix(".scope").unwrap_or(name);
            let id = stem.rsplit(['-', ':']).next()?;
            let is_id =
                id.len() == CONTAINER_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            // conmon monitors a container from outside it.
            (is_id && !stem.contains("conmon")).then_some(id)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "3f4e8a0b9c1d2e5f6a7b8c9d0e1f2a3b4c5d6e7f8091a2b3c4d5e6f708192a3b";

    fn parse(text: &str) -> Cgroup {
        Cgroup::parse(&text.replace("ID", ID).replace("NODE", &"a".repeat(64))).unwrap()
    }

    #[test]
    fn finds_the_container_of_each_runtime() {
        for text in [
            "0::/system.slice/docker-ID.scope",
            "0::/docker/ID",
            "0::/../docker-ID.scope",
            "12:cpu,cpuacct:/docker/ID\n1:name=systemd:/docker/ID\n0::/",
            "3:rdma:/\n2:memory:/docker/ID\n0::/",
            "0::/kubepods.slice/kubepods-pod1a_2b.slice/cri-containerd-ID.scope",
            "1:name=systemd:/kubepods/burstable/pod1a-2b/ID",
            "1:name=systemd:/system.slice/containerd.service/kubepods-pod1a.slice:cri-containerd:ID",
            "0::/kubepods.slice/kubepods-pod1a_2b.slice/crio-ID.scope/container",
            "1:name=systemd:/kubepods/besteffort/pod1a-2b/crio-ID",
            "0::/machine.slice/libpod-ID.scope/container",
            "0::/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-ID.scope",
            "0::/system.slice/shop.service/libpod-payload-ID",
            "1:name=systemd:/libpod_parent/libpod-ID",
            "0::/system.slice/docker-NODE.scope/kubelet.slice/cri-containerd-ID.scope",
        ] {
            assert_eq!(parse(text).container_id(), Some(ID), "{text}");
        }
    }

    #[test]
    fn a_group_without_a_quota_is_not_throttled() {
        let throttled = |periods| {
            parse_throttling(&format!(
                "usage_usec 9\nnr_periods {periods}\nnr_throttled 272\nthrottled_usec 5\n"
            ))
        };
        assert_eq!(
            throttled(321),
            Some(Throttling {
                periods: 321,
                throttled_periods: 272
            })
        );
        assert_eq!(throttled(0), None);
    }

    #[test]
    fn other_groups_are_no_containers() {
        for text in [
            "0::/",
            "0::/system.slice/docker.service",
            "0::/machine.slice/libpod-conmon-ID.scope",
            "0::/system.slice/backup-ID.service",
            "0::/docker/ID0",
        ] {
            assert_eq!(parse(text).container_id(), None, "{text}");
        }
        assert_eq!(Cgroup::parse(""), None);
    }

    #[test]
    fn the_unit_is_the_first_group_below_the_slices() {
        for (text, unit) in [
            ("0::/system.slice/shop.service/worker", Some("shop.service")),
            (
                "0::/a.slice/b.slice/session-3.scope",
                Some("session-3.scope"),
            ),
            (
                "0::/user.slice/user@7.service/a.slice/b.service",
                Some("user@7.service"),
            ),
            (
                "4:cpu:/system.slice\n1:name=systemd:/system.slice/a.service",
                Some("a.service"),
            ),
            ("0::/docker/ID/system.slice/shop.service", None),
            ("0::/", None),
        ] {
            assert_eq!(parse(text).unit(), unit, "{text}");
        }
    }
}
