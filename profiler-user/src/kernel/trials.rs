//! Tries the steps of loading one by one, for `pinwatch doctor`. No process is put in the probes'
//! maps, so they read none, and each is detached at once.

use aya::Ebpf;
use aya::maps::MapType;
use aya::programs::UProbe;
use aya::programs::uprobe::UProbeScope;
use procfs::process::Process;

use super::error::LoadError;
use super::failure::Failure;
use super::object::{RunningKernel, examine_kernel, load_object};
use super::ring::Ring;
use super::tracepoints;

/// Creates a ring buffer of one page, which needs no BTF and next to no memory.
pub fn try_ring_buffer() -> Result<(), Failure> {
    match aya::sys::is_map_supported(MapType::RingBuf).map_err(Failure::of)? {
        true => Ok(()),
        false => Err(Failure::saying("this kernel has no eBPF ring buffer")),
    }
}

pub struct Trials {
    kernel: RunningKernel,
    programs: Option<Ebpf>,
    /// Owns maps that the programs need in order to load.
    _ring: Option<Ring>,
}

impl Trials {
    /// Fails if the processor or the kernel's BTF will not do, or if the kernel could lock up.
    pub fn new() -> Result<Self, LoadError> {
        Ok(Self {
            kernel: examine_kernel()?,
            programs: None,
            _ring: None,
        })
    }

    /// Creates the real maps, and puts the main probe through the verifier.
    pub fn load(&mut self) -> Result<(), Failure> {
        let programs = self
            .programs
            .insert(load_object(&self.kernel).map_err(Failure::of)?);
        self._ring = Some(Ring::new(programs).map_err(Failure::of)?);
        let program = tracepoints::find(programs, "sched_switch").map_err(Failure::of)?;
        tracepoints::load("sched_switch", program, None).map_err(Failure::of)
    }

    pub fn tracepoint(&mut self, name: &str) -> Result<(), Failure> {
        tracepoints::attach(self.programs()?, name)
            .map(drop)
            .map_err(Failure::of)
    }

    /// Sets an entry probe on a function of this very process.
    pub fn uprobe(&mut self) -> Result<(), Failure> {
        let offset = file_offset(try_ring_buffer as fn() -> _ as usize as u64)
            .ok_or_else(|| Failure::saying("/proc/self/maps cannot be read"))?;
        let program =
            tracepoints::find(self.programs()?, "native_entry").and_then(<&mut UProbe>::try_from);
        let program = program.map_err(Failure::of)?;
        program.load().map_err(Failure::of)?;
        let link = program.attach(offset, "/proc/self/exe", UProbeScope::CallingProcess);
        program
            .detach(link.map_err(Failure::of)?)
            .map_err(Failure::of)
    }

    fn programs(&mut self) -> Result<&mut Ebpf, Failure> {
        self.programs
            .as_mut()
            .ok_or_else(|| Failure::saying("the probes are not loaded"))
    }
}

fn file_offset(address: u64) -> Option<u64> {
    let mut mappings = Process::myself().ok()?.maps().ok()?.into_iter();
    let mapping =
        mappings.find(|mapping| (mapping.address.0..mapping.address.1).contains(&address))?;
    Some(address - mapping.address.0 + mapping.offset)
}
