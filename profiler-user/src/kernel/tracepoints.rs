//! Loads and attaches the programs on tracepoints. Each has the name of its tracepoint, or
//! for a kprobe of its function.

use aya::programs::{Program, ProgramError, RawTracePoint};
use aya::{Btf, Ebpf};

pub const TIMER_PROBE: &str = "hrtimer_expire_entry";

/// Keeps a program attached.
pub type AttachedProgram = Box<dyn Send>;

pub fn find<'a>(programs: &'a mut Ebpf, name: &str) -> Result<&'a mut Program, ProgramError> {
    programs
        .program_mut(name)
        .ok_or_else(|| ProgramError::InvalidName { name: name.into() })
}

/// Does nothing for a program that is loaded. `btf` is the kernel's, if the caller has parsed it.
pub fn load(name: &str, program: &mut Program, btf: Option<&Btf>) -> Result<(), ProgramError> {
    match (program, btf) {
        (program, _) if program.fd().is_ok() => Ok(()),
        (Program::BtfTracePoint(program), Some(btf)) => program.load(name, btf),
        (Program::BtfTracePoint(program), None) => program.load(name, &Btf::from_sys_fs()?),
        (Program::KProbe(program), _) => program.load(),
        (program, _) => <&mut RawTracePoint>::try_from(program)?.load(),
    }
}

pub fn attach(programs: &mut Ebpf, name: &str) -> Result<Vec<AttachedProgram>, ProgramError> {
    let program = find(programs, name)?;
    load(name, program, None)?;
    if let Program::BtfTracePoint(program) = program {
        let id = program.attach()?;
        return Ok(vec![Box::new(program.take_link(id)?)]);
    }
    if let Program::KProbe(program) = program {
        let id = program.attach(name, 0)?;
        return Ok(vec![Box::new(program.take_link(id)?)]);
    }
    let program = <&mut RawTracePoint>::try_from(program)?;
    let attach = |tracepoint| {
        let id = program.attach(tracepoint)?;
        Ok(Box::new(program.take_link(id)?) as AttachedProgram)
    };
    tracepoints_of(name).map(attach).collect()
}

/// Without high-resolution timers, the scheduler's tick is no `hrtimer`, and the clock then reports
/// the tick as its resolution (`hrtimer_resolution` in kernel/time/hrtimer.c).
fn tracepoints_of(program: &str) -> impl Iterator<Item = &str> {
    let resolution = rustix::time::clock_getres(rustix::time::ClockId::Monotonic);
    let tick = (program == TIMER_PROBE && resolution.tv_nsec > 1)
        .then_some(pinwatch_ebpf::arch::TICK_TRACEPOINT);
    std::iter::once(program).chain(tick)
}
