//! Sees from outside which probes are set.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

/// The kernel's `UPROBE_SWBP_INSN`: `int3`, or `brk #5`.
const BREAKPOINT: &[u8] = match cfg!(target_arch = "aarch64") {
    true => &0xd420_00a0_u32.to_le_bytes(),
    false => &[0xCC],
};

/// How many eBPF links and perf events the process holds.
pub fn count(pid: u32) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    descriptors
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .filter(|target| {
            let kinds = ["bpf_link", "bpf-link", "bpf-raw-tracepoint", "perf_event"];
            let target = target.to_string_lossy();
            target.starts_with("anon_inode:") && kinds.iter().any(|kind| target.contains(kind))
        })
        .count()
}

/// Whether the kernel has put a uprobe on the instruction at `address`.
pub fn has_breakpoint(pid: u32, address: u64) -> bool {
    let mut code = [0; BREAKPOINT.len()];
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    memory.read_exact_at(&mut code, address).unwrap();
    code == BREAKPOINT
}

/// The programs, maps and links that a process holds, as `prog_id` and so on with their numbers.
pub fn objects(pid: u32) -> BTreeSet<(String, u32)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo"))
        .into_iter()
        .flatten();
    let texts = entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let object = |line: &str| {
        let (kind, id) = line.split_once(':')?;
        ["prog_id", "map_id", "link_id"]
            .contains(&kind)
            .then(|| (kind.into(), id.trim().parse().unwrap()))
    };
    texts
        .flat_map(|text| Vec::from_iter(text.lines().filter_map(object)))
        .collect()
}

/// Those that are in the kernel, whoever holds them.
pub fn loaded_objects() -> BTreeSet<(String, u32)> {
    let programs = aya::programs::loaded_programs()
        .flatten()
        .map(|it| ("prog_id".into(), it.id()));
    let maps = aya::maps::loaded_maps()
        .flatten()
        .map(|it| ("map_id".into(), it.id()));
    let links = aya::programs::loaded_links()
        .flatten()
        .map(|it| ("link_id".into(), it.id()));
    programs.chain(maps).chain(links).collect()
}
