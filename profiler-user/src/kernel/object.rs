//! Fits the probes' object file to the running kernel.

use std::fs;

use aya::{Ebpf, EbpfError, EbpfLoader};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use pinwatch_ebpf::abi::{Kernel, RING_BYTES};
use pinwatch_ebpf::arch::MACHINE;

use super::btf_types::Types;
use super::error::{BTF_PATH, LoadError};
use super::failure::load_error;
use super::plain::Plain;
use super::{btf, lockups};

#[cfg(target_arch = "aarch64")]
const OBJECT: &[u8] = aya::include_bytes_aligned!("probes.aarch64.bpf.o");
#[cfg(target_arch = "x86_64")]
const OBJECT: &[u8] = aya::include_bytes_aligned!("probes.x86_64.bpf.o");

/// Where `map_flags` is in a map's definition (`struct bpf_map_def`).
const MAP_FLAGS_OFFSET: u64 = 16;
/// From include/uapi/linux/bpf.h.
const BPF_F_NO_PREALLOC: u8 = 1;

/// What the object has to be fitted to.
pub struct RunningKernel {
    constants: Kernel,
    /// Whether a probe may allocate a map's entry under a run queue's lock.
    allocates_in_probes: bool,
}

/// Fails for a kernel into which the probes must not be loaded.
pub fn examine_kernel() -> Result<RunningKernel, LoadError> {
    // Asks the kernel, since this binary may be running under emulation.
    let machine = rustix::system::uname()
        .machine()
        .to_string_lossy()
        .into_owned();
    if machine != MACHINE {
        return Err(LoadError::Architecture(machine));
    }
    let btf = fs::read(BTF_PATH)
        .ok()
        .filter(|btf| !btf.is_empty())
        .ok_or(LoadError::NoBtf)?;
    let namespace = crate::process::own_pid_namespace().map_err(load_error)?;
    let types =
        Types::new(&btf).ok_or_else(|| LoadError::UnknownKernel("a valid header".into()))?;
    let offsets = btf::offsets(&types, namespace).map_err(LoadError::UnknownKernel)?;
    if let Some(lockup) = lockups::find(&btf, &types) {
        return Err(LoadError::Lockup(lockup));
    }
    Ok(RunningKernel {
        constants: Kernel {
            ring_bytes: ring_bytes(super::host_cpus()),
            ..offsets
        },
        allocates_in_probes: allocates_in_probes(&types),
    })
}

/// Few CPUs fill the ring buffer less quickly.
fn ring_bytes(cpus: usize) -> u32 {
    if cpus <= 4 {
        RING_BYTES / 2
    } else {
        RING_BYTES
    }
}

/// From Linux 6.1, hash maps have an allocator that works in any context (kernel/bpf/memalloc.c).
/// PREEMPT_RT, whose `spinlock_t` is a mutex, refills it in a thread, which may come too late.
fn allocates_in_probes(types: &Types<'_>) -> bool {
    let has = |structure, field| {
        (types.structure(structure)).is_some_and(|it| types.offset(it, field).is_some())
    };
    has("bpf_htab", "ma") && has("spinlock", "rlock")
}

/// The object, with a map of threads that takes memory only for those that it has. A full one takes
/// 11 MB. aya has no setting for a map's flags.
fn with_growing_thread_map() -> Option<Vec<u8>> {
    let file = ElfFile64::<Endianness>::parse(OBJECT).ok()?;
    let map = file.symbol_by_name("THREADS")?;
    let section = file.section_by_index(map.section_index()?).ok()?;
    let flags = section.file_range()?.0 + map.address() + MAP_FLAGS_OFFSET;
    let mut bytes = OBJECT.to_vec();
    *bytes.get_mut(flags as usize)? |= BPF_F_NO_PREALLOC;
    Some(bytes)
}

/// Creates the maps. No program is loaded yet.
pub fn load_object(kernel: &RunningKernel) -> Result<Ebpf, EbpfError> {
    // Before Linux 5.11 maps count as locked memory. If this fails, so will the load.
    let unlimited = rustix::process::Rlimit {
        current: None,
        maximum: None,
    };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Memlock, unlimited);
    // The verifier then drops the probes' logging, unless someone will read it.
    let log_level = log::max_level() as u8;
    let growing = kernel.allocates_in_probes.then(with_growing_thread_map);
    EbpfLoader::new()
        .map_max_entries("RECORDS", kernel.constants.ring_bytes)
        .override_global("KERNEL", &Plain(kernel.constants), true)
        .override_global(aya_log::LEVEL, &log_level, true)
        .load(growing.flatten().as_deref().unwrap_or(OBJECT))
}

#[cfg(test)]
mod tests {
    use pinwatch_ebpf::abi::{MAX_THREADS, ThreadEntry};

    use super::*;

    #[test]
    fn only_the_flags_of_the_thread_map_change() {
        let growing = with_growing_thread_map().unwrap();
        let changed = Vec::from_iter((0..OBJECT.len()).filter(|&at| OBJECT[at] != growing[at]));
        let [flags] = changed[..] else {
            panic!("{changed:?}")
        };
        let definition: [u32; 3] = bytemuck::pod_read_unaligned(&growing[flags - 8..flags + 4]);
        assert_eq!(
            definition,
            [size_of::<ThreadEntry>() as u32, MAX_THREADS, 1]
        );
    }
}
