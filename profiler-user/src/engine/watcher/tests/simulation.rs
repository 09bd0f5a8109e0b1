//! A JVM and its probes, in simulated time. Carrier `n` has thread id `n`, `JavaThread` `n` and
//! virtual thread `100 + n`.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytemuck::Zeroable;
use pinwatch_ebpf::abi::{
    Compensation, Control, JvmEntry, RecordHeader, Sleep, ThreadEntry, Wake, phase, record, role,
};
use pinwatch_ebpf::carrier_clock::state;

use crate::engine::clock::{Clock, MILLISECOND, SECOND};
use crate::engine::focus::{ClientFocus, Demand, FocusTable};
use crate::engine::inbox::Inbox;
use crate::engine::stall_monitor::StallMonitor;
use crate::engine::watcher::{
    DecodedSleep, EntryProbe, EntryProbeState, Environment, HaltReading, Inspection, JvmProbes,
    TargetJvm, ThreadReading, Watcher,
};
use crate::hotspot::WaitQuery;
use crate::kernel::Record;
use crate::model::*;
use crate::process::MemorySnapshot;

const PID: u32 = 42;
pub const MS: u64 = MILLISECOND;

/// What the probes do with a sleep or a wake-up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Recorded,
    Counted,
    Lost,
}

/// What a test sets up and looks at.
#[derive(Default)]
pub struct World {
    pub carriers: u32,
    pub pool_size: u32,
    pub queued: u64,
    /// The indexes of a queue, by the time in milliseconds.
    pub queue_at: Option<fn(u64) -> QueueIndexes>,
    pub has_ended: bool,
    pub halt: Option<HaltKind>,
    /// Reads of the heap fail, as during a collection.
    pub is_collecting: bool,
    /// The CPU time of each inspection and each search.
    pub read_cost_ns: u64,
    /// No thread is on a carrier.
    pub is_unmounted: bool,
    /// Every search finds that the threads have run, if this is not zero.
    pub progress: u64,
    pub throttling: Option<Throttling>,
    /// The virtual threads that wait for a monitor, and its owner.
    pub monitor_owners: BTreeMap<u64, u64>,
    /// The native function in which carriers block.
    pub native_function: Option<u64>,
    /// The carriers that are in their blocking operation, asleep or not.
    pub in_operation: BTreeSet<u32>,
    pub control: Control,
    pub entry_probes: Vec<Rc<Cell<EntryProbeState>>>,
    pub inspections: u32,
    pub searches: u32,
    pub steps: u32,
    pub cpu_ns: u64,
    threads: BTreeMap<u32, ThreadEntry>,
    lost: u64,
    declined_ns: u64,
    uncaptured: pinwatch_ebpf::abi::HoldTotal,
}

#[derive(Default)]
pub struct Simulation {
    world: RefCell<World>,
    now_ns: Cell<u64>,
    inbox: Inbox,
    focus: FocusTable,
    pub stalls: StallMonitor,
    events: RefCell<Vec<Event>>,
}

impl Simulation {
    pub fn new(carriers: u32) -> Self {
        let simulation = Self::default();
        simulation.now_ns.set(1000 * SECOND);
        simulation.world().carriers = carriers;
        simulation.world().pool_size = carriers;
        simulation
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// Attaches, and runs `test` with a function that lets that many milliseconds pass.
    pub fn watch(&self, test: impl FnOnce(&mut dyn FnMut(u64))) {
        let env = Environment {
            pid: PID,
            probes: self,
            jvm: self,
            clock: self,
            inbox: &self.inbox,
            focus: &self.focus,
            stalls: &self.stalls,
            has_probes: true,
            publish: &|event| self.events.borrow_mut().push(event),
            ids: Arc::default(),
            budget: Default::default(),
            host_cpus: 2,
            can_read_queue: true,
            clock_offset_ns: 0,
        };
        let mut watcher = Watcher::attach(&env, || true).unwrap();
        test(&mut |millis| self.run_until(&mut watcher, self.now_ns() + millis * MS));
        watcher.finish();
    }

    /// The loop of `JvmThread::run`, in which waiting moves the clock.
    fn run_until(&self, watcher: &mut Watcher<'_>, end_ns: u64) {
        let wait_until = |time_ns: u64| {
            self.now_ns.update(|now_ns| now_ns.max(time_ns.min(end_ns)));
            time_ns <= end_ns
        };
        loop {
            let awaits_record = !watcher.takes_batches();
            let record = awaits_record.then(|| self.inbox.pop(Duration::ZERO));
            let record = record.flatten();
            if record.is_none() && !wait_until(watcher.due_ns()) {
                return;
            }
            self.world().steps += 1;
            if !watcher.step(record) {
                return;
            }
        }
    }

    pub fn add_client(&self, demand: Demand) -> ClientFocus {
        self.focus.add(&[PID], demand)
    }

    /// A carrier blocks with its virtual thread mounted.
    pub fn sleep(&self, tid: u32, delivery: Delivery) {
        let now_ns = self.now_ns();
        let world = &mut *self.world();
        world.in_operation.insert(tid);
        let thread = world.threads.get_mut(&tid).unwrap();
        thread.clock.change(state::HELD, now_ns);
        thread.sequence += 1;
        thread.sleep_ns = now_ns;
        thread.waking.time_ns = 0;
        if delivery == Delivery::Counted {
            thread.phase = phase::COUNTED;
            thread.long_at_ns = now_ns + world.control.long_hold_ns;
            world.declined_ns = now_ns;
            return;
        }
        thread.phase = phase::HELD;
        thread.reported = thread.sequence;
        let sleep = capture(header(record::SLEEP, tid, thread.sequence, now_ns));
        self.deliver(
            world,
            Record::Sleep(Box::new(sleep), MemorySnapshot::default()),
            delivery,
        );
    }

    /// The carrier wakes, ends its operation and goes idle.
    pub fn wake(&self, tid: u32, delivery: Delivery) {
        let now_ns = self.now_ns();
        let world = &mut *self.world();
        world.in_operation.remove(&tid);
        let thread = world.threads.get_mut(&tid).unwrap();
        thread.clock.change(state::IDLE, now_ns);
        let was_counted = std::mem::replace(&mut thread.phase, phase::FREE) == phase::COUNTED;
        if was_counted && now_ns < thread.long_at_ns {
            world.uncaptured.count += 1;
            world.uncaptured.held_ns += now_ns - thread.sleep_ns;
            return;
        }
        thread.reported = thread.sequence;
        let mut wake = Wake {
            header: header(record::WAKE, tid, thread.sequence, now_ns),
            uncaptured_since_ns: if was_counted { thread.sleep_ns } else { 0 },
            ..Wake::zeroed()
        };
        wake.waking.time_ns = now_ns;
        self.deliver(
            world,
            Record::Wake(wake, MemorySnapshot::default()),
            delivery,
        );
    }

    /// A carrier runs a virtual thread, or goes idle again.
    pub fn set_running(&self, tid: u32, is_running: bool) {
        let next = if is_running {
            state::ON_CPU
        } else {
            state::IDLE
        };
        let now_ns = self.now_ns();
        self.world()
            .threads
            .get_mut(&tid)
            .unwrap()
            .clock
            .change(next, now_ns);
    }

    fn deliver(&self, world: &mut World, record: Record, delivery: Delivery) {
        if delivery == Delivery::Lost {
            world.lost += 1;
        } else {
            self.inbox.push(record);
        }
    }

    /// The events so far that `select` picks.
    pub fn events<T>(&self, select: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        self.events.borrow().iter().filter_map(select).collect()
    }

    pub fn episodes(&self) -> Vec<Arc<Episode>> {
        self.events(|event| match event {
            Event::Episode(episode) => Some(episode.clone()),
            _ => None,
        })
    }

    /// Each episode's ending and milliseconds.
    pub fn endings(&self) -> Vec<(Option<Ending>, u64)> {
        Vec::from_iter(
            self.episodes()
                .iter()
                .map(|episode| (episode.ending, episode.duration_ns / MS)),
        )
    }

    pub fn windows(&self) -> Vec<Arc<Occupancy>> {
        self.events(|event| match event {
            Event::Occupancy(window) => Some(window.clone()),
            _ => None,
        })
    }

    pub fn losses(&self) -> Vec<u64> {
        self.events(|event| match event {
            Event::Lost(loss) => Some(loss.count),
            _ => None,
        })
    }

    /// Charges a read of the heap, and returns `None` if a collection spoils it.
    fn read_heap(&self) -> Option<()> {
        let world = &mut *self.world();
        world.cpu_ns += world.read_cost_ns;
        self.now_ns.update(|now_ns| now_ns + world.read_cost_ns);
        (!world.is_collecting).then_some(())
    }
}

fn header(kind: u32, tid: u32, sequence: u32, time_ns: u64) -> RecordHeader {
    RecordHeader {
        kind,
        pid: PID,
        tid,
        sequence,
        time_ns,
    }
}

fn capture(header: RecordHeader) -> Sleep {
    let mut sleep = Sleep {
        header,
        java_thread: header.tid.into(),
        ..Sleep::zeroed()
    };
    sleep.anchor.sp = 0x7000;
    sleep
}

fn monitor() -> Resource {
    Resource {
        kind: ResourceKind::Monitor,
        class: Some("shop.Cache".into()),
        address: Some(0x1000),
    }
}

impl Clock for Simulation {
    fn now_ns(&self) -> u64 {
        self.now_ns.get()
    }

    fn thread_cpu_ns(&self) -> u64 {
        self.world().cpu_ns
    }

    fn wall_time(&self, monotonic_ns: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(monotonic_ns)
    }
}

impl JvmProbes for Simulation {
    fn counters(&self) -> Option<JvmEntry> {
        let world = self.world();
        let mut counters = JvmEntry::zeroed();
        counters.ended = world.has_ended.into();
        counters.lost = world.lost;
        counters.declined_ns = world.declined_ns;
        counters.uncaptured[0] = world.uncaptured;
        Some(counters)
    }

    fn thread(&self, tid: u32) -> Option<ThreadEntry> {
        self.world().threads.get(&tid).copied()
    }

    fn threads(&self) -> Vec<(u32, ThreadEntry)> {
        self.world().threads.clone().into_iter().collect()
    }

    fn add_thread(&self, tid: u32, thread: &ThreadEntry) -> bool {
        let mut world = self.world();
        let known = world.threads.entry(tid).or_insert(*thread);
        if !known.agrees_with(thread) {
            *known = *thread;
        }
        true
    }

    fn configure(&self, control: &Control) -> bool {
        self.world().control = *control;
        true
    }

    fn flush(&self) {}

    fn probe_page_faults(&self) -> Option<Box<dyn std::any::Any>> {
        None
    }

    fn probe_entry(&self, _: u64) -> Option<Box<dyn EntryProbe>> {
        let probe = Rc::new(Cell::new(EntryProbeState::Attached { hits: 0 }));
        self.world().entry_probes.push(probe.clone());
        Some(Box::new(probe))
    }
}

impl EntryProbe for Rc<Cell<EntryProbeState>> {
    fn state(&mut self) -> EntryProbeState {
        self.get()
    }
}

impl TargetJvm for Simulation {
    fn is_alive(&self) -> bool {
        true
    }

    fn decode(&self, sleep: &Sleep, _: &MemorySnapshot) -> Option<DecodedSleep> {
        let world = self.world();
        let RecordHeader {
            tid,
            sequence,
            time_ns,
            ..
        } = sleep.header;
        let id = 100 + u64::from(tid);
        let waits_for = world.monitor_owners.contains_key(&id).then(monitor);
        let was_captured = sleep.anchor.sp != 0;
        let hold = Hold {
            sequence,
            time: self.wall_time(time_ns),
            monotonic_ns: time_ns,
            cpu_wait_ns: 0,
            carrier: Carrier { tid, name: None },
            virtual_thread: was_captured.then(|| VirtualThread {
                id,
                name: Some("request".into()),
            }),
            blocking: if waits_for.is_some() {
                Blocking::MonitorEnter
            } else {
                Blocking::Park
            },
            compensated: Some(false),
            sampled_kind: Some(0),
            operation: Operation {
                identity: Some(sequence.into()),
                ..Operation::default()
            },
            pin_reasons: PinReasons {
                complete: true,
                monitor: true,
                ..PinReasons::default()
            },
            stack: if was_captured {
                samples::stack([samples::frame("shop.Cache", "get", 7)])
            } else {
                Stack::missing(StackGap::NotCaptured)
            },
            waits_for,
            owner: None,
            syscall: None,
            native_call: None,
            endpoint: None,
        };
        Some(DecodedSleep {
            sleep: *sleep,
            hold,
            native_function: world.native_function,
        })
    }

    fn decode_sample(&self, _: &Sleep, _: &MemorySnapshot) -> Option<(CpuActivity, Stack)> {
        None
    }

    fn inspect(
        &self,
        header: RecordHeader,
        _: Inspection<'_>,
        _: &Control,
    ) -> Option<DecodedSleep> {
        self.world().inspections += 1;
        self.read_heap()?;
        self.world().in_operation.get(&header.tid)?;
        self.decode(&capture(header), &MemorySnapshot::default())
    }

    fn throttling(&self) -> Option<Throttling> {
        self.world().throttling
    }

    fn waits_of(&self, _: &[u64]) -> Option<Waits> {
        let mut world = self.world();
        world.searches += 1;
        world.progress += u64::from(world.progress != 0);
        drop(world);
        self.waits(WaitQuery::Scheduler)
    }

    fn waits(&self, _: WaitQuery) -> Option<Waits> {
        self.read_heap()?;
        let world = self.world();
        let waiter = |id: u64| {
            let owner = world.monitor_owners.get(&id);
            Waiter {
                info: ThreadInfo {
                    trace: None,
                    thread: JavaThread {
                        id,
                        name: None,
                        is_virtual: true,
                    },
                    state: Some(owner.map_or(ThreadState::Running, |_| ThreadState::Blocked)),
                    mounted: Some(!world.is_unmounted),
                    stack: None,
                },
                resource: owner.map(|_| monitor()),
                dependencies: Vec::from_iter(owner.copied().map(Dependency::Owner)),
                timed: false,
                progress: world.progress,
            }
        };
        let mounted = (1..=world.carriers).map(|tid| 100 + u64::from(tid));
        Some(Waits {
            threads: mounted.clone().map(|id| (id, waiter(id))).collect(),
            scheduler: Some(Scheduler {
                parallelism: world.carriers,
                active: world.carriers,
                carriers: mounted
                    .map(|id| Some(id).filter(|_| !world.is_unmounted))
                    .collect(),
                on_custom_carriers: Vec::new(),
            }),
        })
    }

    fn scheduler(&self) -> Option<SchedulerReading> {
        let world = self.world();
        let pool = Pool {
            parallelism: world.pool_size,
            size: world.pool_size,
            maximum: 256,
        };
        (!world.is_collecting).then(|| SchedulerReading {
            pool,
            queued: world.queued,
            queues: Vec::from_iter(world.queue_at.map(|indexes| indexes(self.now_ns() / MS))),
        })
    }

    fn endpoint(&self, _: &Sleep) -> Option<Endpoint> {
        None
    }

    fn trace(&self, _: u64) -> Option<crate::model::Trace> {
        None
    }

    fn carrier_name(&self, java_thread: u64) -> Option<String> {
        Some(format!("worker-{java_thread}"))
    }

    fn compensation(&self, _: u64) -> Option<Compensation> {
        None
    }

    fn threads(&self, _: Option<HaltKind>) -> Box<dyn Iterator<Item = ThreadReading> + '_> {
        let carriers = self.world().carriers;
        Box::new((1..=carriers).map(|tid| {
            let mut entry = ThreadEntry {
                java_thread: tid.into(),
                pid: PID,
                role: role::CARRIER,
                phase: phase::UNSEEN,
                ..ThreadEntry::zeroed()
            };
            let is_held = self.world().in_operation.contains(&tid);
            entry.clock.state = if is_held { state::HELD } else { state::IDLE }.into();
            ThreadReading {
                tid,
                entry,
                has_slept_in_java: true,
            }
        }))
    }

    fn halt(&self, _: &dyn Fn() -> Vec<(u32, u64)>) -> Option<HaltReading> {
        let kind = self.world().halt?;
        Some(HaltReading {
            kind,
            java_thread: None,
            thread: None,
            heap_epoch: 0,
        })
    }
}
