//! Opens a JVM for reading, and describes it.

use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, thread};

use super::main_class;
use super::refusal::Refusal;
use super::stalls::LeaseSemaphore;
use crate::hotspot::{Degradation, OpenError, Vm};
use crate::model::Jvm;
use crate::process::{Cgroup, Process, Runtime, pod_of};

/// Names the machine where pinwatch's own host name does not, as in a pod.
const HOST_VARIABLE: &str = "PINWATCH_HOST";
/// A process this young may be about to load a JVM.
const LAUNCH_TIME: Duration = Duration::from_secs(1);
/// A JVM with a huge heap can take longer still, and is then found by a later scan.
const START_TIME: Duration = Duration::from_secs(5);
/// How long a JVM that has started may still be filling in its structures.
const SETTLING_TIME: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(2);
/// Limits memory: forged VMStructs tables can take 30 MB to read.
static OPENINGS: LeaseSemaphore = LeaseSemaphore::new(4, Duration::from_secs(1));

pub struct Target {
    pub process: Rc<Process>,
    pub vm: Vm,
}

impl Target {
    /// Waits for a JVM that is still starting. Its structures fill in over some milliseconds, so
    /// a layout counts as unknown only once it has had that time.
    pub fn open(pid: u32) -> Result<Self, Refusal> {
        let (process, base) = locate(pid)?;
        let memory = process
            .memory()
            .map_err(|error| Refusal::of_access(pid, error))?;
        let began = Instant::now();
        loop {
            let opened = OPENINGS.run(|| Vm::open(memory.clone(), base));
            let (refusal, timeout) = match opened.and_then(|vm| accept(vm, began.elapsed())) {
                Ok(mut vm) => {
                    vm.clock_offset_ns = process.clock_offset_ns();
                    return Ok(Self {
                        process: Rc::new(process),
                        vm,
                    });
                }
                Err(OpenError::NoContinuations) => return Err(Refusal::NoContinuations { pid }),
                Err(OpenError::Foreign) => return Err(Refusal::Architecture { pid }),
                Err(OpenError::TooOld { version }) => return Err(Refusal::TooOld { pid, version }),
                Err(OpenError::Starting) => (Refusal::Starting { pid }, START_TIME),
                Err(OpenError::Unknown { version, missing }) => (
                    Refusal::UnknownLayout {
                        pid,
                        version,
                        missing: missing.what,
                    },
                    SETTLING_TIME,
                ),
            };
            if process.runtime().ok().flatten().is_none() {
                return Err(Refusal::NoSuchProcess { pid });
            }
            if began.elapsed() > timeout {
                return Err(refusal);
            }
            thread::sleep(RETRY_PAUSE.max(began.elapsed() / 8));
        }
    }

    pub fn describe(&self) -> Jvm {
        let arguments = self.process.arguments().unwrap_or_default();
        let command = self.vm.command.as_deref();
        Jvm {
            java_version: Some(self.vm.version.clone()),
            main: command.and_then(|command| main_class::from_command(command, &arguments)),
            limitation: self.limitation(),
            legacy_locking: self.vm.legacy_locking,
            ..identify(&self.process)
        }
    }

    /// What cannot be read in this JVM, and what is lost by that. It can grow as the JVM loads classes.
    pub fn limitation(&self) -> Option<String> {
        let degradation = self.vm.degradation.iter();
        let in_vm = degradation.map(|it| (it.missing.what.clone(), it.level.loss()));
        let java_names = self.vm.missing_java_names().into_iter();
        let in_java = java_names.map(|it| (it.name, it.feature.loss()));
        let mut missing: Vec<_> = in_vm.chain(in_java).collect();
        // One name for each consequence is enough.
        missing.dedup_by_key(|(_, loss)| *loss);
        let clauses = missing
            .iter()
            .map(|(name, loss)| format!("pinwatch cannot find {name} in this JVM, so {loss}; "));
        (!missing.is_empty()).then(|| clauses.collect::<String>() + "upgrade pinwatch")
    }
}

/// Accepts a JVM of which only a part is understood, unless waiting could bring the rest.
fn accept(vm: Vm, waited: Duration) -> Result<Vm, OpenError> {
    let is_final = !vm.is_known_release() && waited >= SETTLING_TIME / 2;
    match vm.degradation.clone() {
        Some(Degradation { missing, .. }) if !missing.is_table_entry && !is_final => {
            Err(OpenError::Unknown {
                version: Some(vm.version),
                missing,
            })
        }
        _ => Ok(vm),
    }
}

/// The labels that need no access to the process's memory.
pub(super) fn identify(process: &Process) -> Jvm {
    let cgroup = process.cgroup();
    let from_cgroup = |part: fn(&Cgroup) -> Option<&str>| part(cgroup.as_ref()?).map(str::to_owned);
    let container_id = from_cgroup(Cgroup::container_id);
    let own_name = || rustix::system::uname().nodename().to_string_lossy().into();
    Jvm {
        pid: process.pid,
        user: process
            .uid()
            .map(|uid| process.user_name(uid).unwrap_or_else(|| uid.to_string())),
        unit: from_cgroup(Cgroup::unit),
        pod: container_id.as_deref().and_then(pod_of),
        container_id,
        host: Some(env::var(HOST_VARIABLE).unwrap_or_else(|_| own_name())),
        start_time: process.start_time(),
        ..Jvm::default()
    }
}

/// The process and the address of its libjvm.
pub fn locate(pid: u32) -> Result<(Process, u64), Refusal> {
    let refuse = |error| Refusal::of_access(pid, error);
    let process = Process::open(pid).map_err(refuse)?;
    loop {
        match process.runtime().map_err(refuse)? {
            Some(Runtime::HotSpot { base }) => return Ok((process, base)),
            Some(Runtime::OpenJ9) => return Err(Refusal::OpenJ9 { pid }),
            None if process.age() > LAUNCH_TIME => return Err(Refusal::NotJvm { pid }),
            None => thread::sleep(RETRY_PAUSE),
        }
    }
}

/// What `list` shows of a process that is not watched. `None` if it is no JVM, or is out of scope.
pub fn describe_refused(pid: u32, refusal: &Refusal) -> Option<Jvm> {
    let known = |java_version| Jvm {
        pid,
        java_version,
        ..Process::open(pid).map_or_else(|_| Jvm::default(), |process| identify(&process))
    };
    let jvm = match refusal {
        Refusal::NoSuchProcess { .. }
        | Refusal::Thread { .. }
        | Refusal::NotJvm { .. }
        | Refusal::OutOfScope { .. } => return None,
        Refusal::Filtered { jvm, .. } => (**jvm).clone(),
        Refusal::TooOld { version, .. } => known(Some(version.clone())),
        Refusal::UnknownLayout { version, .. } => known(version.clone()),
        _ => known(None),
    };
    Some(Jvm {
        refusal: Some(refusal.to_string()),
        is_filtered: matches!(refusal, Refusal::Filtered { .. }),
        ..jvm
    })
}
