//! The virtual threads' scheduler, a `ForkJoinPool`, and its carriers.

use pinwatch_ebpf::abi::Compensation;
use pinwatch_ebpf::memory::ReadMemory;

use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::vm::Vm;
use crate::model::{Pool, QueueIndexes, SchedulerReading};
use crate::process::{Region, host_monotonic_ns};

const QUEUE_LIMIT: u32 = 1 << 16;
/// The value of [`jdk::COMPENSATING`] while a carrier is compensated, for each of its names: `true`,
/// and `CarrierThread.COMPENSATING`.
const COMPENSATED: [u32; 2] = [1, 2];

impl Vm {
    pub fn scheduler(&self) -> Option<SchedulerReading> {
        if !self.sees_heap() {
            return None;
        }
        self.objects(&self.memory).read_between_collections(|| {
            let memory = self.memory.cached();
            let objects = self.objects(&memory);
            let pool = objects.default_scheduler()?;
            let queues = objects.queue_indexes(pool)?;
            let length = |queues: &[QueueIndexes]| {
                queues.iter().map(|queue| u64::from(queue.length())).sum()
            };
            let first = length(&queues);
            // A read that is interrupted between a queue's two ends is far off, so this takes the
            // median of three.
            let again = || match first {
                0 => Some(0),
                _ => Some(length(
                    &self.objects(&self.memory.cached()).queue_indexes(pool)?,
                )),
            };
            let mut lengths = [first, again()?, again()?];
            lengths.sort_unstable();
            Some(SchedulerReading {
                pool: objects.pool(pool)?,
                queued: lengths[1],
                queues,
            })
        })
    }

    /// How to tell that a carrier's hold is compensated. `java_thread` must be a carrier.
    pub fn compensation(&self, java_thread: u64) -> Option<Compensation> {
        let objects = self.objects(&self.memory);
        let carrier = objects.platform_thread(java_thread)?;
        let class = objects.heap().class(carrier)?;
        (self.classes.name(class)? == jdk::CARRIER_THREAD).then_some(())?;
        let field = self.classes.field(class, jdk::COMPENSATING)?;
        Some(Compensation {
            class,
            offset: field.offset,
            value: COMPENSATED[field.alternative],
        })
    }

    /// `None` if a collection got in the way.
    pub fn is_carrier(&self, java_thread: u64) -> Option<bool> {
        self.view().is_carrier(java_thread)
    }

    pub fn runs_virtual_thread(&self, java_thread: u64) -> bool {
        self.is_mounted(java_thread) && self.view().runs_virtual_thread(java_thread)
    }

    pub fn carrier_name(&self, java_thread: u64) -> Option<String> {
        let objects = self.objects(&self.memory);
        objects.read_confirmed(|| objects.thread(objects.platform_thread(java_thread)?)?.name)
    }
}

impl Objects<'_> {
    pub fn default_scheduler(self) -> Option<u64> {
        self.static_object(jdk::DEFAULT_SCHEDULER)
    }

    /// Whether a worker has registered with the JDK's scheduler. False if that cannot be read.
    pub fn has_started_carrier(self) -> bool {
        let worker_id = || {
            let queues = self.object(self.default_scheduler()?, jdk::POOL_QUEUES)?;
            let mut queues = self.elements(queues, QUEUE_LIMIT)?;
            queues.find_map(|queue| self.thread_id(self.object(queue, jdk::QUEUE_OWNER)?))
        };
        self.read_confirmed(worker_id).is_some()
    }

    /// Whether a virtual thread runs on `scheduler`.
    pub fn runs_on(self, thread: u64, scheduler: u64) -> Option<bool> {
        let its_own = self.object(thread, jdk::THREAD_SCHEDULER)?;
        Some(self.heap().same(its_own, scheduler))
    }

    /// How many carriers the pool counts as released for work, in the top of its `ctl`.
    ///
    /// From JDK 23, the carrier that went idle last wakes the one before it when its keep-alive time
    /// ends, whatever that count is (`ForkJoinPool.tryTrim`). That one counts as active too.
    pub fn active_carriers(self, pool: u64) -> Option<u32> {
        let control = self.long(pool, jdk::POOL_CTL)?;
        let released = u32::try_from((control >> 48) as i16).unwrap_or(0);
        // The low half of `ctl` is zero, or ends in the index of that carrier's queue.
        if self.vm.release < 23 || control as u32 == 0 {
            return Some(released);
        }
        let queues = self.object(pool, jdk::POOL_QUEUES)?;
        let last_idle = self.element(queues, (control as u16).into())?;
        let will_wake_one = self.int(last_idle, jdk::QUEUE_STACK_PRED)? != 0
            && self.waits_with_time_limit(
                self.java_thread_of(self.object(last_idle, jdk::QUEUE_OWNER)?)?,
            )?;
        Some(released + u32::from(will_wake_one))
    }

    /// From JDK 25 a time-out is a task of the scheduler, and the thread stays parked until a carrier
    /// runs it. `DelayScheduler` takes the task off its heap when it is due, and submits it.
    pub fn time_out_is_queued(self, thread: u64) -> Option<bool> {
        let task = self.object(thread, jdk::TIMEOUT_TASK)?;
        // `DelayScheduler.now` adds `Long.MIN_VALUE` to `System.nanoTime()`.
        let due_ns = self.long(task, jdk::TASK_WHEN)? ^ i64::MIN.cast_unsigned();
        let now_ns = host_monotonic_ns().wrapping_add_signed(self.vm.clock_offset_ns);
        Some(self.int(task, jdk::TASK_HEAP_INDEX)?.cast_signed() < 0 && due_ns <= now_ns)
    }

    /// The pool packs its counts into 16-bit parts of longs.
    pub fn pool(self, pool: u64) -> Option<Pool> {
        let part = |value: u64, shift: u32| u32::try_from((value >> shift) as i16).ok();
        let parallelism = self
            .int(pool, jdk::POOL_PARALLELISM)
            .filter(|&parallelism| parallelism <= u16::MAX.into())?;
        let spares = match self.long(pool, jdk::POOL_BOUNDS) {
            Some(bounds) => part(bounds, 16),
            None if self.vm.release == 21 => None,
            None => part(self.long(pool, jdk::POOL_CONFIG)?, 32),
        };
        Some(Pool {
            parallelism,
            size: part(self.long(pool, jdk::POOL_CTL)?, 32)?,
            maximum: parallelism + spares?,
        })
    }

    /// A busy queue moves on by a task every microsecond, so both of its ends come from one read.
    fn queue_indexes(self, pool: u64) -> Option<Vec<QueueIndexes>> {
        let queues = self.object(pool, jdk::POOL_QUEUES)?;
        let indexes = |(slot, queue): (u32, u64)| {
            let top = self.offset(queue, jdk::QUEUE_TOP)?;
            let base = self.offset(queue, jdk::QUEUE_BASE)?;
            let copy = Region::fetch(self.memory, queue, top.max(base).checked_add(4)?, 4096)?;
            Some(QueueIndexes {
                slot,
                base: copy.int(queue, base)?,
                top: copy.int(queue, top)?,
            })
        };
        let slots = 0..self.length(queues)?.min(QUEUE_LIMIT);
        slots
            .filter_map(|slot| Some((slot, self.element(queues, slot)?)))
            .map(indexes)
            .collect()
    }
}
