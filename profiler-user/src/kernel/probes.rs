//! The loaded probes and their maps. Those that cost too much to leave on are attached for as long
//! as a [`SchedulerProbes`], a [`PageFaultProbe`] or a [`FunctionProbe`] lives.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use aya::maps::{Array, HashMap, MapData};
use aya::programs::uprobe::{UProbe, UProbeLink, UProbeScope};
use aya::{Btf, Ebpf};
use bytemuck::Zeroable;
use pinwatch_ebpf::abi::{CallCounts, Control, FunctionKey, JvmEntry, PID_BUCKETS, ThreadEntry};
use pinwatch_ebpf::layout::Layout;

use super::allocator::release_free_memory;
use super::error::LoadError;
use super::failure::load_error;
use super::mutex::lock;
use super::object::{examine_kernel, load_object};
use super::plain::Plain;
use super::ring::Ring;
use super::tracepoints::{self, AttachedProgram, TIMER_PROBE};

/// The exit probe comes first, so that no thread is added that it could miss.
const SCHEDULER_PROBES: [&str; 4] = [
    "sched_process_exit",
    TIMER_PROBE,
    "sched_waking",
    "sched_switch",
];

const ONLY_IF_ABSENT: u64 = 1;

type Map<K, V> = Mutex<HashMap<MapData, Plain<K>, Plain<V>>>;

pub struct Probes {
    programs: Mutex<Ebpf>,
    scheduler_links: Mutex<SchedulerLinks>,
    launch_links: Mutex<Vec<AttachedProgram>>,
    fault_probe: Mutex<Weak<PageFaultProbe>>,
    watched_pids: Mutex<Array<MapData, u32>>,
    jvms: Map<u32, JvmEntry>,
    controls: Map<u32, Control>,
    threads: Map<u32, ThreadEntry>,
    functions: Map<FunctionKey, CallCounts>,
}

/// Keeps the probes on the scheduler and its timers attached. Every process on the host pays for those.
pub struct SchedulerProbes(Arc<Probes>);

#[derive(Default)]
struct SchedulerLinks {
    links: Vec<AttachedProgram>,
    users: usize,
}

/// Keeps the probe on page faults attached. Every process on the host pays for it.
pub struct PageFaultProbe {
    _links: Mutex<Vec<AttachedProgram>>,
}

/// An entry probe on one function in one process.
pub struct FunctionProbe {
    probes: Arc<Probes>,
    key: FunctionKey,
    link: Option<UProbeLink>,
}

impl Probes {
    /// Attaches nothing yet.
    pub fn load() -> Result<(Arc<Self>, Ring), LoadError> {
        let mut programs = load_object(&examine_kernel()?).map_err(load_error)?;
        let ring = Ring::new(&mut programs)?;
        load_side_by_side(&mut programs)?;
        release_free_memory();
        let probes = Self {
            jvms: take_map(&mut programs, "JVMS")?,
            controls: take_map(&mut programs, "CONTROLS")?,
            threads: take_map(&mut programs, "THREADS")?,
            functions: take_map(&mut programs, "FUNCTIONS")?,
            scheduler_links: Mutex::default(),
            launch_links: Mutex::default(),
            fault_probe: Mutex::default(),
            watched_pids: take_map(&mut programs, "WATCHED_PIDS")?,
            programs: Mutex::new(programs),
        };
        Ok((Arc::new(probes), ring))
    }

    /// Asks for a [`Record::Launch`] whenever a JVM starts.
    pub fn report_launches(&self) -> Result<(), LoadError> {
        let links = tracepoints::attach(&mut lock(&self.programs), "task_rename");
        *lock(&self.launch_links) = links.map_err(load_error)?;
        Ok(())
    }

    /// Returns false if the map is full.
    pub fn watch(&self, pid: u32, layout: &Layout) -> bool {
        let jvm = JvmEntry {
            layout: *layout,
            ..JvmEntry::zeroed()
        };
        let is_added = lock(&self.jvms)
            .insert(Plain(pid), Plain(jvm), ONLY_IF_ABSENT)
            .is_ok();
        is_added && self.count_pid(pid, 1).is_some()
    }

    fn count_pid(&self, pid: u32, change: i32) -> Option<()> {
        let (mut counts, bucket) = (lock(&self.watched_pids), pid % PID_BUCKETS);
        let count = counts.get(&bucket, 0).ok()?;
        counts
            .set(bucket, count.saturating_add_signed(change), 0)
            .ok()
    }

    pub fn unwatch(&self, pid: u32) {
        // What is not there needs no removing.
        let _ = lock(&self.controls).remove(&Plain(pid));
        if lock(&self.jvms).remove(&Plain(pid)).is_err() {
            return;
        }
        self.count_pid(pid, -1);
        let is_own = |(_, thread): &(Plain<u32>, Plain<ThreadEntry>)| thread.0.pid == pid;
        let entries = Vec::from_iter(lock(&self.threads).iter().flatten().filter(is_own));
        for (tid, _) in entries {
            self.forget_thread(tid.0);
        }
    }

    /// Must come before [`Self::watch`]. Returns false if the map is full.
    pub fn configure(&self, pid: u32, control: &Control) -> bool {
        lock(&self.controls)
            .insert(Plain(pid), Plain(*control), 0)
            .is_ok()
    }

    pub fn jvm(&self, pid: u32) -> Option<JvmEntry> {
        lock(&self.jvms).get(&Plain(pid), 0).ok().map(|jvm| jvm.0)
    }

    /// Adds a thread that the probes have not found themselves, or corrects one. Returns false if the map is full.
    pub fn add_thread(&self, tid: u32, thread: &ThreadEntry) -> bool {
        let insert = |flags| {
            lock(&self.threads)
                .insert(Plain(tid), Plain(*thread), flags)
                .is_ok()
        };
        insert(ONLY_IF_ABSENT)
            || self
                .thread(tid)
                .is_some_and(|known| known.agrees_with(thread))
            || insert(0)
    }

    pub fn forget_thread(&self, tid: u32) {
        let _ = lock(&self.threads).remove(&Plain(tid));
    }

    /// A thread as the probes see it now, which is ahead of the records.
    pub fn thread(&self, tid: u32) -> Option<ThreadEntry> {
        lock(&self.threads)
            .get(&Plain(tid), 0)
            .ok()
            .map(|thread| thread.0)
    }

    pub fn probe_scheduler(self: &Arc<Self>) -> Result<SchedulerProbes, LoadError> {
        let mut shared = lock(&self.scheduler_links);
        if shared.users == 0 {
            let mut programs = lock(&self.programs);
            let mut links = Vec::new();
            for name in SCHEDULER_PROBES {
                links.extend(tracepoints::attach(&mut programs, name).map_err(load_error)?);
            }
            shared.links = links;
        }
        shared.users += 1;
        Ok(SchedulerProbes(self.clone()))
    }

    pub fn probe_page_faults(&self) -> Result<Arc<PageFaultProbe>, LoadError> {
        let mut shared = lock(&self.fault_probe);
        if let Some(probe) = shared.upgrade() {
            return Ok(probe);
        }
        let links =
            tracepoints::attach(&mut lock(&self.programs), pinwatch_ebpf::arch::FAULT_PROBE)
                .map_err(load_error)?;
        let probe = Arc::new(PageFaultProbe {
            _links: Mutex::new(links),
        });
        *shared = Arc::downgrade(&probe);
        Ok(probe)
    }

    /// `offset` must be that of a function's first instruction in `library`, and `address` where
    /// the process has it.
    pub fn probe_function(
        self: &Arc<Self>,
        pid: NonZeroU32,
        library: &Path,
        offset: u64,
        address: u64,
    ) -> Result<FunctionProbe, LoadError> {
        let key = FunctionKey {
            address,
            pid: pid.get().into(),
        };
        lock(&self.functions)
            .insert(Plain(key), Plain(CallCounts::default()), 0)
            .map_err(load_error)?;
        let mut probe = FunctionProbe {
            probes: self.clone(),
            key,
            link: None,
        };

        let mut programs = lock(&self.programs);
        let program = programs
            .program_mut("native_entry")
            .ok_or_else(|| LoadError::Refused("no entry probe".into()))?;
        let program: &mut UProbe = program.try_into().map_err(load_error)?;
        if program.fd().is_err() {
            program.load().map_err(load_error)?;
        }
        let link = program
            .attach(offset, library, UProbeScope::OneProcess(pid))
            .and_then(|id| program.take_link(id));
        probe.link = Some(link.map_err(load_error)?);
        Ok(probe)
    }
}

impl FunctionProbe {
    pub fn counts(&self) -> CallCounts {
        lock(&self.probes.functions)
            .get(&Plain(self.key), 0)
            .map(|counts| counts.0)
            .unwrap_or_default()
    }
}

impl Drop for FunctionProbe {
    fn drop(&mut self) {
        // Absent only if it was never added.
        let _ = lock(&self.probes.functions).remove(&Plain(self.key));
        // The kernel waits for a grace period, which would hold up decoding for tens of milliseconds.
        // If no thread can be started, the link is dropped right here.
        let link = self.link.take();
        let _ = thread::Builder::new()
            .name("detach".into())
            .spawn(move || drop(link));
    }
}

impl Drop for SchedulerProbes {
    fn drop(&mut self) {
        let mut shared = lock(&self.0.scheduler_links);
        shared.users -= 1;
        if shared.users == 0 {
            shared.links.clear();
        }
    }
}

/// The verifier takes most of the time from a command's start to its first answer. What no thread
/// could be started for is loaded when it is attached.
fn load_side_by_side(programs: &mut Ebpf) -> Result<(), LoadError> {
    let wanted = programs
        .programs_mut()
        .filter(|(name, _)| SCHEDULER_PROBES.contains(name));
    let btf = &Btf::from_sys_fs().map_err(load_error)?;
    thread::scope(|scope| {
        let loads = wanted.filter_map(|(name, program)| {
            thread::Builder::new()
                .spawn_scoped(scope, move || tracepoints::load(name, program, Some(btf)))
                .ok()
        });
        let outcomes = Vec::from_iter(loads)
            .into_iter()
            .filter_map(|load| load.join().ok());
        outcomes.collect::<Result<(), _>>().map_err(load_error)
    })
}

fn take_map<T: TryFrom<aya::maps::Map, Error = aya::maps::MapError>>(
    programs: &mut Ebpf,
    name: &str,
) -> Result<Mutex<T>, LoadError> {
    let map = programs
        .take_map(name)
        .ok_or_else(|| LoadError::Refused(format!("no map {name}")))?;
    T::try_from(map).map(Mutex::new).map_err(load_error)
}
