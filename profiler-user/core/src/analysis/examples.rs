//! Values for this module's tests to start from.

use std::time::{Duration, SystemTime};

use crate::model::{
    Blocking, Carrier, Dependency, Frame, Hold, JavaThread, Operation, PinReasons, Resource,
    ResourceKind, Scheduler, Stack, ThreadInfo, ThreadState, Tier, VirtualThread, Waiter, Waits,
};

pub const TID: u32 = 7;
pub const MS: u64 = 1_000_000;

pub fn frame(class: &str, method: &str) -> Frame {
    Frame {
        library: None,
        proxied: None,
        class: class.into(),
        method: method.into(),
        file: None,
        line: None,
        hidden: false,
        jdk: class.starts_with("java.") || class.starts_with("sun."),
        tier: Tier::Interpreted,
        inlined: false,
        monitors: Vec::new(),
        obstacle: None,
        app: false,
    }
}

pub fn hold(sequence: u32, monotonic_ns: u64, blocking: Blocking) -> Hold {
    Hold {
        sequence,
        time: SystemTime::UNIX_EPOCH + Duration::from_nanos(monotonic_ns),
        monotonic_ns,
        cpu_wait_ns: 0,
        carrier: Carrier {
            tid: TID,
            name: Some("worker-1".into()),
        },
        virtual_thread: Some(VirtualThread {
            id: 30,
            name: Some("request".into()),
        }),
        blocking,
        compensated: Some(false),
        sampled_kind: Some(1),
        operation: Operation {
            frame_address: 0x7000,
            identity: Some(sequence.into()),
            ..Operation::default()
        },
        pin_reasons: PinReasons {
            complete: true,
            monitor: true,

            ..PinReasons::default()
        },
        stack: Stack {
            frames: [frame("shop.Cache", "get")].into(),
            gap: None,
        },
        waits_for: None,
        owner: None,
        syscall: None,
        native_call: None,
        endpoint: None,
    }
}

/// Threads from 20 on are virtual, and from 40 on unmounted.
pub fn waiter(id: u64, kind: Option<ResourceKind>, dependencies: &[Dependency]) -> Waiter {
    let state = match kind {
        Some(_) => ThreadState::Waiting,
        None if id >= 40 => ThreadState::Queued,
        None => ThreadState::Running,
    };
    let class = |kind| {
        if kind == ResourceKind::ClassInit {
            "shop.Config"
        } else {
            "java.util.concurrent.locks.ReentrantLock"
        }
    };
    Waiter {
        info: ThreadInfo {
            trace: None,
            thread: JavaThread {
                id,
                name: Some(String::new()),
                is_virtual: id >= 20,
            },
            state: Some(state),
            mounted: (id >= 20).then_some(id < 40),
            stack: None,
        },
        resource: kind.map(|kind| Resource {
            kind,
            class: Some(class(kind).into()),
            address: (kind != ResourceKind::ClassInit).then_some(0x3bfb_0e3d),
        }),
        dependencies: dependencies
            .iter()
            .copied()
            .chain((id >= 40).then_some(Dependency::Carrier))
            .collect(),
        timed: false,
        progress: 0,
    }
}

/// A scheduler with a parallelism of two.
pub fn waits(carriers: &[Option<u64>], threads: impl IntoIterator<Item = Waiter>) -> Waits {
    Waits {
        threads: threads
            .into_iter()
            .map(|waiter| (waiter.info.thread.id, waiter))
            .collect(),
        scheduler: Some(Scheduler {
            parallelism: 2,
            active: carriers.iter().flatten().count() as u32,
            on_custom_carriers: Vec::new(),
            carriers: carriers.to_vec(),
        }),
    }
}
