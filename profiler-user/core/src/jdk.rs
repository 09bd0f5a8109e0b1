//! The classes, methods and threads of the JDK that the rules recognise by name.
//!
//! None of them is a stable interface, so check each against a new release of the JDK.

use crate::model::{Frame, Stack};

const VIRTUAL_THREAD: &str = "java.lang.VirtualThread";

/// The starts of the names of the classes whose native methods work on files and pipes.
const FILE_CLASSES: [&str; 7] = [
    "java.io.",
    "sun.nio.fs.",
    "sun.nio.ch.File",
    "sun.nio.ch.UnixFileDispatcherImpl",
    "java.nio.MappedMemoryUtils",
    "jdk.internal.jimage.",
    "java.util.prefs.",
];

/// What `java.lang.reflect.Proxy` puts before the serial numbers of a class and of its package.
pub const PROXY_PREFIXES: [&str; 2] = ["$Proxy", "jdk.proxy"];

pub fn is_file_io(native: &Frame) -> bool {
    let mut prefixes = FILE_CLASSES.iter();
    prefixes.any(|prefix| native.class.starts_with(prefix))
}

pub fn is_name_lookup(native: &Frame) -> bool {
    native.class.starts_with("java.net.Inet")
}

/// Whether the innermost frame was called by `Selector.select`.
pub fn is_select(stack: &Stack) -> bool {
    let caller = stack.frames.get(1);
    caller.is_some_and(|frame| is_method(frame, "sun.nio.ch.EPollSelectorImpl", &["doSelect"]))
}

/// Whether the stack is that of a park in `Thread.sleep`.
pub fn is_sleep(stack: &Stack) -> bool {
    let mut innermost = stack.frames.iter().take(4);
    innermost.any(|frame| is_method(frame, VIRTUAL_THREAD, &["sleepNanos"]))
}

/// Whether the stack is that of a wait for a socket, or for a response of the JDK's HTTP client.
pub fn is_network_wait(stack: &Stack) -> bool {
    let mut in_jdk = stack.frames.iter().take_while(|it| !it.is_outside_jdk());
    in_jdk.any(|frame| {
        &*frame.class == "sun.nio.ch.Poller"
            || is_method(frame, "jdk.internal.net.http.HttpClientImpl", &["send"])
    })
}

/// Whether the thread is loading or initialising a class, or linking a call site such as a lambda's.
pub fn prepares_class(stack: &Stack) -> bool {
    stack.frames.iter().any(|frame| {
        &*frame.method == "<clinit>"
            || is_method(frame, "java.lang.ClassLoader", &["loadClass"])
            || &*frame.class == "java.lang.invoke.MethodHandleNatives"
    })
}

/// Whether this native method of the JDK's is known to get no spare carrier from JDK 23 on. Those that still
/// call `Blocker.begin` there are for `fsync`, for files that were opened for direct or synchronous I/O, and
/// for the standard streams and a child process's. A stack does not show that a write is synchronous.
pub fn loses_compensation_in_jdk23(native: &Frame) -> bool {
    let keeps = ["force", "sync", "write", "pwrite"];
    is_file_io(native) && !keeps.iter().any(|verb| native.method.starts_with(verb))
}

/// Before JDK 24 a thread queues and cancels the time-out of its park while it is mounted. Since
/// then its carrier does both, with nothing mounted (`VirtualThread.afterYield` and `runContinuation`).
pub fn is_on_timer_queue(stack: &Stack) -> bool {
    let mut in_jdk = stack.frames.iter().take_while(|it| !it.is_outside_jdk());
    in_jdk.any(|frame| is_method(frame, VIRTUAL_THREAD, &["scheduleUnpark", "cancel"]))
}

/// Whether this is the name of a thread that ends the timed parks of virtual threads.
pub fn is_timer_thread(name: &str) -> bool {
    name.starts_with("VirtualThread-unparker")
}

/// The methods of `ConcurrentHashMap` that call the application's function under a bin's monitor.
pub fn is_map_computation(frame: &Frame) -> bool {
    let methods = ["computeIfAbsent", "computeIfPresent", "compute", "merge"];
    is_method(frame, "java.util.concurrent.ConcurrentHashMap", &methods)
}

pub fn is_reentrant_lock(class: &str) -> bool {
    class.ends_with(".ReentrantLock")
}

/// Whether threads that park on this class wait for another thread to release it.
pub fn is_lock_or_semaphore(class: &str) -> bool {
    let locks = [
        "ReentrantLock",
        "ReentrantReadWriteLock",
        "StampedLock",
        "Semaphore",
    ];
    let outer = class.split('$').next().unwrap_or(class);
    class.starts_with("java.util.concurrent.") && locks.iter().any(|lock| outer.ends_with(lock))
}

/// If the stack is computing the initial value of a `ThreadLocal`, the method that supplies it.
pub fn thread_local_supplier(stack: &Stack) -> Option<&Frame> {
    let is_thread_local = |frame: &Frame| frame.class.starts_with("java.lang.ThreadLocal");
    let is_initialising = |frame: &Frame| {
        is_thread_local(frame) && matches!(&*frame.method, "setInitialValue" | "initialValue")
    };
    let callees = &stack.frames[..stack.frames.iter().rposition(is_initialising)?];
    let mut outermost_first = callees.iter().rev();
    outermost_first.find(|frame| !frame.hidden && !is_thread_local(frame))
}

/// What a thread does with a socket, a pipe or a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoCall {
    Read,
    Write,
    Connect,
}

/// Goes by the innermost of the JDK's methods that tells, such as `NioSocketImpl.implRead` or
/// `FileOutputStream.writeBytes`.
pub fn io_call(stack: &Stack) -> Option<IoCall> {
    let mut in_jdk = stack.frames.iter().take_while(|it| !it.is_outside_jdk());
    in_jdk.find_map(|frame| {
        let method = frame.method.to_ascii_lowercase();
        let method = method
            .trim_start_matches("impl")
            .trim_start_matches("timed");
        let calls = [
            ("read", IoCall::Read),
            ("write", IoCall::Write),
            ("connect", IoCall::Connect),
        ];
        let call = calls.iter().find(|(verb, _)| method.starts_with(verb));
        call.map(|(_, call)| *call)
    })
}

fn is_method(frame: &Frame, class: &str, methods: &[&str]) -> bool {
    &*frame.class == class && methods.contains(&&*frame.method)
}
