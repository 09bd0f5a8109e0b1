//! Every class, field and method of the JDK's Java code that is read by name.
//!
//! [`super::Vm::missing_java_names`] checks the fields and the required classes against a JVM.

use std::ops::RangeInclusive;

/// What stops working when a name is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JdkFeature {
    /// These are needed to open a JVM with more than [`super::SupportLevel::Occupancy`].
    HeapLayout,
    Mounting,
    ThreadStates,
    DueSleepers,
    Census,
    Scheduler,
    SchedulerQueue,
    Compensation,
    LockOwners,
    Pollers,
    JdkFrames,
    AppFrames,
    Executors,
    Endpoints,
    Traces,
}

impl JdkFeature {
    /// Completes "pinwatch cannot find NAME in this JVM, so ...".
    pub fn loss(self) -> &'static str {
        match self {
            Self::HeapLayout => "it shows no causes, stacks or threads",
            Self::Mounting => "it cannot list virtual threads or find deadlocks",
            Self::ThreadStates => "some threads' states are unknown, and deadlocks may be missed",
            Self::DueSleepers => "a sleeper that waits for a carrier is shown as still asleep",
            Self::Census => "it cannot count all virtual threads",
            Self::Scheduler => "it finds no deadlocks, and may not see the scheduler",
            Self::SchedulerQueue => "it cannot show the scheduler's size or queue",
            Self::Compensation => "it cannot tell when the JDK adds a spare carrier",
            Self::LockOwners => "some locks' owners are unknown, and deadlocks may be missed",
            Self::Pollers => "it may miss a deadlock of the socket pollers",
            Self::JdkFrames => "it may take some of the JDK's frames for the application's",
            Self::AppFrames => "it cannot tell the application's frames from libraries'",
            Self::Executors => "it may miss threads that wait for a busy executor",
            Self::Endpoints => "it may not name the socket that a virtual thread waits for",
            Self::Traces => "it shows no OpenTelemetry trace ids",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingJavaName {
    /// A class, or a class and its field, such as `sun.nio.ch.Poller.POLLERS`.
    pub name: String,
    pub feature: JdkFeature,
}

pub const CLASS_LOADER: &str = "java.lang.ClassLoader";
pub const STRING: &str = "java.lang.String";
pub const THREAD: &str = "java.lang.Thread";
pub const VIRTUAL_THREAD: &str = "java.lang.VirtualThread";
pub const CONTINUATION: &str = "jdk.internal.vm.Continuation";
pub const STACK_CHUNK: &str = "jdk.internal.vm.StackChunk";
pub const CARRIER_THREAD: &str = "jdk.internal.misc.CarrierThread";
pub const PLATFORM_LOADER: &str = "jdk.internal.loader.ClassLoaders$PlatformClassLoader";
pub const APP_LOADER: &str = "jdk.internal.loader.ClassLoaders$AppClassLoader";
pub const BYTE_ARRAY: &str = "[B";
pub const INT_ARRAY: &str = "[I";

const POOL: &str = "java.util.concurrent.ForkJoinPool";
const WORK_QUEUE: &str = "java.util.concurrent.ForkJoinPool$WorkQueue";
const DELAYED_TASK: &str = "java.util.concurrent.DelayScheduler$ScheduledForkJoinTask";

const CONTAINERS: &str = "jdk.internal.vm.ThreadContainers";
pub const TRACKING_ROOT: &str =
    "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer";
pub const COUNTING_ROOT: &str =
    "jdk.internal.vm.ThreadContainers$RootContainer$CountingRootContainer";
const EXECUTOR: &str = "java.util.concurrent.ThreadPerTaskExecutor";
const SHARED_CONTAINER: &str = "jdk.internal.vm.SharedThreadContainer";
const MAP: &str = "java.util.concurrent.ConcurrentHashMap";
const MAP_VIEW: &str = "java.util.concurrent.ConcurrentHashMap$CollectionView";
const MAP_NODE: &str = "java.util.concurrent.ConcurrentHashMap$Node";

pub const OWNABLE_SYNCHRONIZER: &str = "java.util.concurrent.locks.AbstractOwnableSynchronizer";
const AQS: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer";
const AQS_NODE: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer$Node";
const AQS_CONDITION: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject";
pub const LONG_AQS: &str = "java.util.concurrent.locks.AbstractQueuedLongSynchronizer";
const LONG_AQS_NODE: &str = "java.util.concurrent.locks.AbstractQueuedLongSynchronizer$Node";
const LONG_AQS_CONDITION: &str =
    "java.util.concurrent.locks.AbstractQueuedLongSynchronizer$ConditionObject";
/// The synchronizers that are free exactly when their state is zero.
pub const LOCKS: &[&str] = &[
    "java.util.concurrent.locks.ReentrantLock$Sync",
    READ_WRITE_LOCK,
];
const READ_WRITE_LOCK: &str = "java.util.concurrent.locks.ReentrantReadWriteLock$Sync";
/// How the classes end of the nodes in which a thread queues for exclusive access.
pub const EXCLUSIVE_NODE_SUFFIXES: [&str; 2] = ["$ExclusiveNode", "$ConditionNode"];
/// How the inner classes end in which the JDK's locks keep their state.
pub const SYNC_SUFFIX: &str = "Sync";

const FUTURE_TASK: &str = "java.util.concurrent.FutureTask";
const FUTURE_WAITER: &str = "java.util.concurrent.FutureTask$WaitNode";
const COMPLETABLE_FUTURE: &str = "java.util.concurrent.CompletableFuture";
const ASYNC_RUN: &str = "java.util.concurrent.CompletableFuture$AsyncRun";
const ASYNC_SUPPLY: &str = "java.util.concurrent.CompletableFuture$AsyncSupply";
const DEPENDENT_STAGE: &str = "java.util.concurrent.CompletableFuture$UniCompletion";
const COMPLETION: &str = "java.util.concurrent.CompletableFuture$Completion";
const SIGNALLER: &str = "java.util.concurrent.CompletableFuture$Signaller";
const FORK_JOIN_TASK: &str = "java.util.concurrent.ForkJoinTask";
const FORK_JOIN_WAITER: &str = "java.util.concurrent.ForkJoinTask$Aux";
const LINKED_QUEUE: &str = "java.util.concurrent.LinkedBlockingQueue";
const LINKED_QUEUE_NODE: &str = "java.util.concurrent.LinkedBlockingQueue$Node";
const LINKED_DEQUE: &str = "java.util.concurrent.LinkedBlockingDeque";
const LINKED_DEQUE_NODE: &str = "java.util.concurrent.LinkedBlockingDeque$Node";
const ARRAY_QUEUE: &str = "java.util.concurrent.ArrayBlockingQueue";
const PRIORITY_QUEUE: &str = "java.util.concurrent.PriorityBlockingQueue";
/// The blockers of threads that wait for a task's result.
pub const FUTURE_BLOCKERS: &[&str] = &[FUTURE_TASK, SIGNALLER, FORK_JOIN_TASK];

pub const POLLER: &str = "sun.nio.ch.Poller";
/// The class of [`POLLERS`] in JDK 22 to 25. Later releases have one for each `jdk.pollerMode`.
pub const POLLER_SET: &str = "sun.nio.ch.Poller$Pollers";
pub const VIRTUAL_POLLER_GROUP: &str = "sun.nio.ch.Poller$VThreadsPollerGroup";
const SYSTEM_POLLER_GROUP: &str = "sun.nio.ch.Poller$SystemThreadsPollerGroup";
const PER_CARRIER_POLLER_GROUP: &str = "sun.nio.ch.Poller$PollerPerCarrierPollerGroup";

/// Only the JDK may define classes in this package.
pub const JAVA_PACKAGE: &str = "java.";
pub const JDK_PACKAGES: [&str; 3] = [JAVA_PACKAGE, "jdk.", "sun."];
/// The native methods of these are part of the VM.
pub const VM_PACKAGES: [&str; 2] = ["java.lang.", "jdk.internal."];
/// How the simple names of the classes of `java.lang.reflect.Proxy` start.
pub const PROXY_PREFIX: &str = "$Proxy";
pub const CHANNELS_PACKAGE: &str = "sun.nio.ch.";

// Methods that are recognised in stacks, some with their class.
pub const CONTINUATION_ENTER: (&str, &str) = (CONTINUATION, "enter");
pub const FUTURE_AWAIT: (&str, &str) = (FUTURE_TASK, "awaitDone");
pub const THREAD_JOIN: (&str, &str) = (THREAD, "join");
pub const VIRTUAL_THREAD_JOIN: (&str, &str) = (VIRTUAL_THREAD, "joinNanos");
pub const PROCESS_WAIT: (&str, &str) = ("java.lang.ProcessImpl", "waitFor");
pub const OBJECT_WAIT: (&str, &str) = ("java.lang.Object", "wait0");
pub const PARK_NANOS: (&str, &str) = (VIRTUAL_THREAD, "parkNanos");
pub const THREAD_YIELD: (&str, &str) = (THREAD, "yield");
pub const UNSAFE_PARK: (&str, &str) = ("jdk.internal.misc.Unsafe", "park");
pub const CLASS_INITIALIZER: &str = "<clinit>";
pub const LOAD_CLASS: &str = "loadClass";
/// The names of [`POLLER`]'s other ways in, such as `pollSelector`, start with this too.
pub const POLL: &str = "poll";

pub struct JavaField {
    /// Each of these declares it.
    pub classes: &'static [&'static str],
    /// Alternatives, which are tried in turn. A static field's are in capitals, or start with `static `.
    pub names: &'static [&'static str],
    /// The releases that must have it.
    releases: RangeInclusive<u32>,
    pub feature: JdkFeature,
}

impl JavaField {
    pub fn is_static(&self) -> bool {
        self.names[0].starts_with(char::is_uppercase) || self.names[0].starts_with(STATIC)
    }

    /// The names as the class has them.
    pub fn declared_names(&self) -> impl Iterator<Item = &'static str> {
        self.names
            .iter()
            .map(|name| name.trim_start_matches(STATIC))
    }
}

const STATIC: &str = "static ";
const LATEST: u32 = u32::MAX;
/// From this release, a virtual thread can unmount while another initialises a class (JDK-8369238).
pub const FIRST_UNMOUNTING_FOR_CLASS_INIT: u32 = 26;

/// Defines a constant for each field, and lists it in `FIELDS` so that none goes unchecked.
macro_rules! fields {
    (@releases) => { 0..=LATEST };
    (@releases $releases:expr) => { $releases };
    ($($feature:ident {
        $($field:ident: $classes:tt $($name:literal)|+ $(in $releases:expr)?;)+
    })+) => {
        $($(pub const $field: &JavaField = &JavaField {
            classes: &$classes,
            names: &[$($name),+],
            releases: fields!(@releases $($releases)?),
            feature: JdkFeature::$feature,
        };)+)+
        const FIELDS: &[&JavaField] = &[$($($field),+),+];
    };
}

fields! {
    HeapLayout {
        STRING_VALUE: [STRING] "value";
        STRING_CODER: [STRING] "coder";
        THREAD_ID: [THREAD] "tid";
        THREAD_NAME: [THREAD] "name";
        PARK_BLOCKER: [THREAD] "parkBlocker";
        THREAD_CONTINUATION: [VIRTUAL_THREAD] "cont";
        CONTINUATION_TARGET: [CONTINUATION] "target";
        CONTINUATION_TAIL: [CONTINUATION] "tail";
        CHUNK_PARENT: [STACK_CHUNK] "parent";
        CHUNK_SIZE: [STACK_CHUNK] "size";
        CHUNK_SP: [STACK_CHUNK] "sp";
        // The second, in early updates of JDK 21 and 22, counts from the chunk's end.
        CHUNK_BOTTOM: [STACK_CHUNK] "bottom" | "argsize";
        // HotSpot injects this field, as it does `lockStackSize` and `objectWaiter`.
        CHUNK_FLAGS: [STACK_CHUNK] "flags";
        EXCLUSIVE_OWNER: [OWNABLE_SYNCHRONIZER] "exclusiveOwnerThread";
    }
    Mounting {
        EETOP: [THREAD] "eetop";
        MOUNTED_ON: [VIRTUAL_THREAD] "carrierThread";
    }
    ThreadStates {
        THREAD_HOLDER: [THREAD] "holder";
        THREAD_STATUS: ["java.lang.Thread$FieldHolder"] "threadStatus";
        STATE: [VIRTUAL_THREAD] "state";
        STARTED: [VIRTUAL_THREAD] "STARTED";
        UNPARKED: [VIRTUAL_THREAD] "UNPARKED" | "RUNNABLE";
        PARKED: [VIRTUAL_THREAD] "PARKED";
        TERMINATED: [VIRTUAL_THREAD] "TERMINATED";
        // Later updates of JDK 21 have these two as well.
        YIELDED: [VIRTUAL_THREAD] "YIELDED" in 22..=LATEST;
        TIMED_PARKED: [VIRTUAL_THREAD] "TIMED_PARKED" in 22..=LATEST;
        BLOCKED: [VIRTUAL_THREAD] "BLOCKED" in 24..=LATEST;
        UNBLOCKED: [VIRTUAL_THREAD] "UNBLOCKED" in 24..=LATEST;
        WAIT: [VIRTUAL_THREAD] "WAIT" in 24..=LATEST;
        TIMED_WAIT: [VIRTUAL_THREAD] "TIMED_WAIT" in 24..=LATEST;
    }
    DueSleepers {
        TIMEOUT_TASK: [VIRTUAL_THREAD] "timeoutTask" in 25..=LATEST;
        TASK_WHEN: [DELAYED_TASK] "when";
        TASK_HEAP_INDEX: [DELAYED_TASK] "heapIndex";
    }
    Census {
        ROOT_CONTAINER: [CONTAINERS] "ROOT_CONTAINER";
        CONTAINER_REGISTRY: [CONTAINERS] "CONTAINER_REGISTRY";
        ROOT_THREADS: [TRACKING_ROOT] "VTHREADS";
        REFERENT: ["java.lang.ref.Reference"] "referent";
        CONTAINER_THREADS: [EXECUTOR, SHARED_CONTAINER] "threads" | "virtualThreads";
        HEAD_SCOPE: [THREAD] "headStackableScopes";
        PREVIOUS_SCOPE: ["jdk.internal.vm.StackableScope"] "previous";
        SCOPE_FLOCK: ["jdk.internal.misc.ThreadFlock$ThreadContainerImpl"] "flock";
        FLOCK_THREADS: ["jdk.internal.misc.ThreadFlock"] "threads";
        SET_MAP: [MAP_VIEW] "map";
        MAP_TABLE: [MAP] "table";
        MAP_NEXT_TABLE: [MAP] "nextTable";
        MAP_BASE_COUNT: [MAP] "baseCount";
        MAP_COUNTER_CELLS: [MAP] "counterCells";
        CELL_VALUE: ["java.util.concurrent.ConcurrentHashMap$CounterCell"] "value";
        TREE_FIRST: ["java.util.concurrent.ConcurrentHashMap$TreeBin"] "first";
        MAP_NODE_HASH: [MAP_NODE] "hash";
        MAP_NODE_KEY: [MAP_NODE] "key";
        MAP_NODE_NEXT: [MAP_NODE] "next";
    }
    Scheduler {
        DEFAULT_SCHEDULER: [VIRTUAL_THREAD] "DEFAULT_SCHEDULER";
        THREAD_SCHEDULER: [VIRTUAL_THREAD] "scheduler";
        POOL_PARALLELISM: [POOL] "parallelism";
        POOL_CTL: [POOL] "ctl";
        POOL_QUEUES: [POOL] "queues";
        QUEUE_OWNER: [WORK_QUEUE] "owner";
        QUEUE_STACK_PRED: [WORK_QUEUE] "stackPred" in 23..=LATEST;
    }
    SchedulerQueue {
        POOL_BOUNDS: [POOL] "bounds" in 21..=21;
        // JDK 21 has an `int` of this name, with another meaning.
        POOL_CONFIG: [POOL] "config" in 22..=LATEST;
        QUEUE_TOP: [WORK_QUEUE] "top";
        QUEUE_BASE: [WORK_QUEUE] "base";
    }
    Compensation {
        // A boolean until JDK 22, and then a state.
        COMPENSATING: [CARRIER_THREAD] "blocking" | "compensating";
    }
    LockOwners {
        OBJECT_WAITER: [VIRTUAL_THREAD] "objectWaiter" in 24..=LATEST;
        CHUNK_LOCK_STACK_SIZE: [STACK_CHUNK] "lockStackSize" in 24..=LATEST;
        AQS_HEAD: [AQS, LONG_AQS] "head";
        AQS_NODE_NEXT: [AQS_NODE, LONG_AQS_NODE] "next";
        AQS_NODE_WAITER: [AQS_NODE, LONG_AQS_NODE] "waiter";
        CONDITION_LOCK: [AQS_CONDITION, LONG_AQS_CONDITION] "this$0";
        FIRST_READER: [READ_WRITE_LOCK] "firstReader";
        AQS_STATE: [AQS, LONG_AQS] "state";
        // From JDK 27, a virtual thread is joined on its monitor, like a platform thread.
        TERMINATION: [VIRTUAL_THREAD] "termination" in 21..=26;
        LATCH_SYNC: ["java.util.concurrent.CountDownLatch"] "sync";
        // HotSpot injects this field.
        CLASS_INIT_LOCK: ["java.lang.Class"] "<init_lock>" in FIRST_UNMOUNTING_FOR_CLASS_INIT..=LATEST;
        TASK_RUNNER: [FUTURE_TASK] "runner";
    }
    Pollers {
        POLLERS: [POLLER] "POLLERS" | "POLLER_GROUP" in 22..=LATEST;
        MASTER_POLLER: [POLLER_SET] "masterPoller";
    }
    Executors {
        THREAD_TASK: ["java.lang.Thread$FieldHolder"] "task";
        WORKER_EXECUTOR: ["java.util.concurrent.ThreadPoolExecutor$Worker"] "this$0";
        EXECUTOR_QUEUE: ["java.util.concurrent.ThreadPoolExecutor"] "workQueue";
        WORKER_POOL: ["java.util.concurrent.ForkJoinWorkerThread"] "pool";
        QUEUE_TASKS: [WORK_QUEUE] "array";
        QUEUE_ARRAY: [ARRAY_QUEUE, PRIORITY_QUEUE] "items" | "queue";
        QUEUE_HEAD: [LINKED_QUEUE, LINKED_DEQUE] "head" | "first";
        QUEUE_NODE_NEXT: [LINKED_QUEUE_NODE, LINKED_DEQUE_NODE] "next";
        QUEUE_NODE_ITEM: [LINKED_QUEUE_NODE, LINKED_DEQUE_NODE] "item";
        TASK_RESULT: [ASYNC_RUN, ASYNC_SUPPLY, DEPENDENT_STAGE] "dep";
        FIRST_WAITER: [FUTURE_TASK, COMPLETABLE_FUTURE, FORK_JOIN_TASK] "waiters" | "stack" | "aux";
        NEXT_WAITER: [FUTURE_WAITER, COMPLETION, FORK_JOIN_WAITER] "next";
        WAITING_THREAD: [FUTURE_WAITER, SIGNALLER, FORK_JOIN_WAITER] "thread";
    }
    Endpoints {
        STATIC_READ_POLLERS: [POLLER] "READ_POLLERS" in 21..=21;
        STATIC_WRITE_POLLERS: [POLLER] "WRITE_POLLERS" in 21..=21;
        READ_POLLERS: [POLLER_SET] "readPollers";
        WRITE_POLLERS: [POLLER_SET] "writePollers";
        POLLER_MAP: [POLLER] "map";
        MAP_NODE_VALUE: [MAP_NODE] "val";
        INTEGER_VALUE: ["java.lang.Integer"] "value";
    }
    Traces {
        THREAD_LOCALS: [THREAD] "threadLocals";
        THREAD_LOCAL_TABLE: ["java.lang.ThreadLocal$ThreadLocalMap"] "table";
        THREAD_LOCAL_VALUE: ["java.lang.ThreadLocal$ThreadLocalMap$Entry"] "value";
    }
    JdkFrames {
        CLASS_MODULE: ["java.lang.Class"] "module";
        MODULE_NAME: ["java.lang.Module"] "name";
    }
    AppFrames {
        // HotSpot injects the first, until it becomes the second.
        CLASS_DOMAIN: ["java.lang.Class"] "protection_domain" | "protectionDomain";
        DOMAIN_SOURCE: ["java.security.ProtectionDomain"] "codesource";
        SOURCE_LOCATION: ["java.security.CodeSource"] "location";
        URL_PATH: ["java.net.URL"] "path";
        MAIN_CLASS: ["sun.launcher.LauncherHelper"] "static appClass";
        // HotSpot injects this field.
        MIRRORED_CLASS: ["java.lang.Class"] "klass";
    }
}

/// From when a class must be there. Before that, it may only not be loaded yet.
#[derive(Clone, Copy)]
pub enum RequiredOnce {
    /// The JDK's scheduler has a carrier.
    CarrierStarted,
    /// This static field refers to an object, which is of that class.
    Assigned(&'static JavaField),
}

/// Something that a JVM must have.
#[derive(Clone, Copy)]
pub enum NameRequirement {
    /// If the class is loaded, it has the field.
    Field(&'static str, &'static JavaField),
    /// One of the classes is loaded.
    Class(&'static [&'static str], RequiredOnce, JdkFeature),
}

impl NameRequirement {
    pub fn feature(self) -> JdkFeature {
        match self {
            Self::Field(_, field) => field.feature,
            Self::Class(.., feature) => feature,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Field(class, field) => {
                format!("{class}.{}", field.names[0].trim_start_matches(STATIC))
            }
            Self::Class(classes, ..) => classes[0].into(),
        }
    }
}

const REQUIRED_CLASSES: &[NameRequirement] = {
    use NameRequirement::Class;
    use RequiredOnce::{Assigned, CarrierStarted};
    const ROOTS: &[&str] = &[TRACKING_ROOT, COUNTING_ROOT];
    const POLLER_SETS: &[&str] = &[
        POLLER_SET,
        VIRTUAL_POLLER_GROUP,
        SYSTEM_POLLER_GROUP,
        PER_CARRIER_POLLER_GROUP,
    ];
    &[
        Class(&[CARRIER_THREAD], CarrierStarted, JdkFeature::Scheduler),
        Class(&[POOL], CarrierStarted, JdkFeature::Scheduler),
        Class(&[WORK_QUEUE], CarrierStarted, JdkFeature::Scheduler),
        Class(&[CONTAINERS], CarrierStarted, JdkFeature::Census),
        Class(&[MAP_VIEW], CarrierStarted, JdkFeature::Census),
        Class(&[MAP_NODE], CarrierStarted, JdkFeature::Census),
        Class(&[PLATFORM_LOADER], CarrierStarted, JdkFeature::JdkFrames),
        Class(ROOTS, Assigned(ROOT_CONTAINER), JdkFeature::Census),
        Class(POLLER_SETS, Assigned(POLLERS), JdkFeature::Pollers),
    ]
};

/// What a JVM of this feature release must have.
pub fn requirements(release: u32) -> Vec<NameRequirement> {
    let mut all = REQUIRED_CLASSES.to_vec();
    all.retain(|requirement| match requirement {
        NameRequirement::Class(_, RequiredOnce::Assigned(field), _) => {
            field.releases.contains(&release)
        }
        _ => true,
    });
    for field in FIELDS.iter().filter(|it| it.releases.contains(&release)) {
        let classes = field.classes.iter();
        all.extend(classes.map(|class| NameRequirement::Field(class, field)));
    }
    all
}

/// This module's own copy of the name, if the class is one that is looked up by it.
pub fn listed_class(name: &str) -> Option<&'static str> {
    let required = REQUIRED_CLASSES.iter().flat_map(|it| match *it {
        NameRequirement::Class(classes, ..) => classes,
        NameRequirement::Field(..) => &[],
    });
    let mut listed = required.chain(FIELDS.iter().flat_map(|field| field.classes));
    listed.find(|&&class| class == name).copied()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_probes_know_a_carrier_by_the_same_name() {
        let internal = super::CARRIER_THREAD.replace('.', "/");
        assert_eq!(internal.as_bytes(), pinwatch_ebpf::threads::CARRIER_CLASS);
    }
}
