//! Tells from a thread's stack what kind of thing it waits for.

use crate::jdk_waits;
use crate::model::{BottleneckKind, Dependency, Frame, ResourceKind, Stack, ThreadState, Waiter};

/// The classes in which the users of well-known pools wait, and what they call the thing that they get.
/// A pool that is not here is recognised by its holders.
const KNOWN_POOLS: [(&str, &str); 9] = [
    ("com.zaxxer.hikari.pool.HikariPool", "a HikariCP connection"),
    (
        "org.apache.tomcat.jdbc.pool.ConnectionPool",
        "a connection from Tomcat's JDBC pool",
    ),
    (
        "org.apache.tomcat.dbcp.dbcp2.PoolingDataSource",
        "a DBCP connection",
    ),
    (
        "org.apache.commons.dbcp2.PoolingDataSource",
        "a DBCP connection",
    ),
    ("io.agroal.pool.ConnectionPool", "an Agroal connection"),
    ("redis.clients.jedis.util.Pool", "a Jedis connection"),
    (
        "org.apache.http.impl.conn.PoolingHttpClientConnectionManager",
        "an Apache HttpClient connection",
    ),
    (
        "org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManager",
        "an Apache HttpClient connection",
    ),
    (
        "org.apache.commons.pool2.impl.GenericObjectPool",
        "an object from a Commons Pool",
    ),
];
/// How the methods start with which code takes something that it will give back.
const BORROWING_VERBS: [&str; 8] = [
    "acquire",
    "borrow",
    "checkout",
    "getconnection",
    "lease",
    "obtain",
    "reserve",
    "takeconnection",
];
/// A pool's entry point is at most this many frames outside the JDK away from its wait.
const POOL_DEPTH: usize = 8;
const BORROWING_DEPTH: usize = 3;

/// What a waiting thread would be part of, if many waited like it for long.
pub(super) fn of(waiter: &Waiter, stack: &Stack) -> Option<BottleneckKind> {
    let has_owner = owner(waiter).is_some();
    let resource = waiter.resource.as_ref();
    let class = resource
        .and_then(|resource| resource.class.as_deref())
        .unwrap_or_default();

    Some(match resource?.kind {
        _ if has_owner && jdk_waits::runs_shutdown_hooks(stack) => BottleneckKind::ShutdownHook,
        ResourceKind::Monitor => BottleneckKind::Lock,
        ResourceKind::ClassInit => BottleneckKind::ClassInit,
        ResourceKind::Socket | ResourceKind::Unknown => return None,
        _ if jdk_waits::waits_for_child_process(stack) => BottleneckKind::ChildProcess,
        _ if jdk_waits::is_join(stack) => has_owner.then_some(BottleneckKind::Future)?,
        _ if jdk_waits::waits_for_future(stack) => {
            if has_owner {
                BottleneckKind::Future
            } else {
                BottleneckKind::Executor
            }
        }
        _ if has_owner || jdk_waits::is_lock_class(class) => BottleneckKind::Lock,
        // The JDK's own threads wait for work, and a barrier is there to gather threads.
        _ if stack.site().is_none() => return None,
        _ if jdk_waits::waits_at_barrier(stack) => return None,
        _ if jdk_waits::adds_to_queue(stack) => BottleneckKind::Queue,
        // Consumers that wait for work look the same. Only the evidence on their crowd tells them apart.
        _ => BottleneckKind::Pool,
    })
}

pub(super) fn is_waiting(waiter: &Waiter) -> bool {
    use ThreadState::{Blocked, TimedWaiting, Waiting};
    matches!(waiter.info.state, Some(Blocked | Waiting | TimedWaiting))
}

/// The thread that holds what `waiter` wants, or that must end first.
pub(super) fn owner(waiter: &Waiter) -> Option<u64> {
    waiter
        .dependencies
        .iter()
        .find_map(|dependency| match dependency {
            Dependency::Owner(id) => Some(*id),
            _ => None,
        })
}

/// The name of a well-known pool's contents, if the thread waits in one.
pub fn known_pool(stack: &Stack) -> Option<&'static str> {
    let is_called = |class: &str| {
        let mut frames = own_frames(stack).take(POOL_DEPTH);
        frames.any(|frame| outer_class(frame) == class)
    };
    KNOWN_POOLS
        .iter()
        .find(|(class, _)| is_called(class))
        .map(|(_, name)| *name)
}

/// Whether the code says that it borrows something: by a method's name, or by using a `Semaphore`.
pub(super) fn is_borrowing(stack: &Stack) -> bool {
    let has_verb = |frame: &Frame| {
        let method = frame.method.to_lowercase();
        BORROWING_VERBS.iter().any(|verb| method.starts_with(verb))
    };
    jdk_waits::uses_semaphore(stack) || own_frames(stack).take(BORROWING_DEPTH).any(has_verb)
}

fn own_frames(stack: &Stack) -> impl Iterator<Item = &Frame> {
    stack.frames.iter().filter(|frame| frame.is_outside_jdk())
}

pub(super) fn outer_class(frame: &Frame) -> &str {
    frame.class.split('$').next().unwrap_or_default()
}
