//! Applies the operator's filters to a process, before its memory is opened wherever that can be done.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use super::filters::{FilterInput, Filters, Patterns};
use super::main_class;
use super::refusal::Refusal;
use super::target;
use crate::kernel::lock;
use crate::model::Jvm;
use crate::process::{Process, has_kubelet, host_user_name, pod_of};

/// How long the kubelet may take to name a container that it has started. A filter waits for that.
const POD_NAMING_TIME: Duration = Duration::from_secs(5);

pub struct Exclusions {
    filters: Filters,
    /// The JVMs that could be excluded only once their main class had been read from memory, by PID
    /// and with their start time. This keeps them from being opened again.
    after_opening: Mutex<BTreeMap<u32, (u64, Refusal)>>,
}

impl Exclusions {
    pub fn new(filters: Filters) -> Self {
        Self {
            filters,
            after_opening: Mutex::default(),
        }
    }

    pub fn check_unopened(&self, pid: u32) -> Result<(), Refusal> {
        if self.filters == Filters::default() {
            return Ok(());
        }
        let (process, _) = target::locate(pid)?;
        if let Some((start_ticks, refusal)) = lock(&self.after_opening).get(&pid)
            && *start_ticks == process.start_ticks
        {
            return Err(refusal.clone());
        }
        let main = main_class::from_launcher_arguments(&process.arguments().unwrap_or_default());
        let mut filters = self.filters.clone();
        if main.is_none() {
            filters.main_classes = Patterns::default();
        }
        let mut jvm = target::identify(&process);
        jvm.main = main;
        if let Some(id) = jvm
            .container_id
            .as_ref()
            .filter(|_| filters.looks_at_pods())
        {
            while jvm.pod.is_none() && process.age() < POD_NAMING_TIME && has_kubelet() {
                thread::sleep(POD_NAMING_TIME / 100);
                jvm.pod = pod_of(id);
            }
        }
        check(&filters, &process, &jvm)
    }

    pub fn check_opened(&self, process: &Process, jvm: &Jvm) -> Result<(), Refusal> {
        check(&self.filters, process, jvm).inspect_err(|refusal| {
            let mut known = lock(&self.after_opening);
            known.retain(|&pid, _| Process::open(pid).is_ok());
            known.insert(process.pid, (process.start_ticks, refusal.clone()));
        })
    }

    /// The process has started another JVM.
    pub fn forget(&self, pid: u32) {
        lock(&self.after_opening).remove(&pid);
    }
}

fn check(filters: &Filters, process: &Process, jvm: &Jvm) -> Result<(), Refusal> {
    let cgroup = process.cgroup();
    let host_user = process.uid().and_then(host_user_name);
    let objection = filters.objection(FilterInput {
        host_user: host_user.as_deref(),
        pod: jvm.pod.as_ref(),
        user: jvm.user.as_deref(),
        uid: process.uid(),
        cgroup: cgroup.as_ref().map(|cgroup| cgroup.0.as_str()),
        main: jvm.main.as_deref(),
    });
    objection.map_or(Ok(()), |objection| {
        Err(Refusal::Filtered {
            jvm: Box::new(jvm.clone()),
            objection,
        })
    })
}
