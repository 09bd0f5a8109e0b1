//! Fits the probes' object file to the running kernel.

use std::fs;

use aya::{Ebpf, EbpfError, EbpfLoader};
use pinwatch_ebpf::abi::Kernel;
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

/// Fails for a kernel into which the probes must not be loaded.
pub fn kernel_offsets() -> Result<Kernel, LoadError> {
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
    lockups::find(&btf, &types).map_or(Ok(offsets), |lockup| Err(LoadError::Lockup(lockup)))
}

/// Creates the maps. No program is loaded yet.
pub fn load_object(offsets: &Kernel) -> Result<Ebpf, EbpfError> {
    // Before Linux 5.11 maps count as locked memory. If this fails, so will the load.
    let unlimited = rustix::process::Rlimit {
        current: None,
        maximum: None,
    };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Memlock, unlimited);
    // The verifier then drops the probes' logging, unless someone will read it.
    let log_level = log::max_level() as u8;
    EbpfLoader::new()
        .override_global("KERNEL", &Plain(*offsets), true)
        .override_global(aya_log::LEVEL, &log_level, true)
        .load(OBJECT)
}
