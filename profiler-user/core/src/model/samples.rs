//! Values for unit tests.

use std::time::{Duration, SystemTime};

use super::*;

pub const MILLISECOND: u64 = 1_000_000;

/// 2026-05-04T10:00:00.123456789Z.
pub fn time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(1_777_888_800, 123_456_789)
}

pub fn jvm() -> Jvm {
    Jvm {
        pid: 4711,
        java_version: Some("21.0.10".into()),
        main: Some("com.shop.Main".into()),
        ..Jvm::default()
    }
}

pub fn frame(class: &str, method: &str, line: u32) -> Frame {
    let simple_name = class.rsplit('.').next().unwrap();
    Frame {
        class: class.into(),
        method: method.into(),
        file: Some(format!("{simple_name}.java").into()),
        line: Some(line),
        hidden: false,
        jdk: class.starts_with("java."),
        tier: Tier::Interpreted,
        inlined: false,
        monitors: Vec::new(),
        obstacle: None,
        app: false,
        proxied: None,
        library: None,
    }
}

pub fn stack(frames: impl Into<Vec<Frame>>) -> Stack {
    Stack {
        frames: frames.into().into(),
        gap: None,
    }
}

/// A closed episode of 50.1 ms of which nothing optional is known.
pub fn bare_episode() -> Episode {
    Episode {
        trace: None,
        id: 17,
        pid: 4711,
        ending: Some(Ending::Finished),
        cause: Cause::Unknown,
        other_causes: Vec::new(),
        start_time: time(),
        start_monotonic_ns: 81_234_000_000,
        clock_offset_ns: 0,
        duration_ns: 50_100_000,
        began_before_attach: false,
        fixed_by_jdk24: None,
        compensated: None,
        carrier: Carrier {
            tid: 4730,
            name: None,
        },
        virtual_thread: None,
        stack: Stack::missing(StackGap::NotCaptured),
        waits_for: None,
        owner: None,
        first_waiter: None,
        wait_chain: Vec::new(),
        syscall: None,
        native_call: None,
        endpoint: None,
    }
}

/// A sleep inside `synchronized`.
pub fn episode() -> Episode {
    Episode {
        cause: Cause::MonitorHeld,
        fixed_by_jdk24: Some(true),
        carrier: Carrier {
            tid: 4730,
            name: Some("worker-2".into()),
        },
        virtual_thread: Some(VirtualThread {
            id: 29,
            name: Some("request-3".into()),
        }),
        stack: stack([
            frame("java.lang.Thread", "sleep", 507),
            Frame {
                monitors: vec![Monitor {
                    class: Some("com.shop.Cache".into()),
                }],
                tier: Tier::C2,
                inlined: true,
                ..frame("com.shop.Cache", "get", 47)
            },
            Frame {
                hidden: true,
                file: None,
                line: None,
                ..frame("com.shop.Main$$Lambda", "run", 0)
            },
        ]),
        ..bare_episode()
    }
}

/// An episode with every field set.
pub fn full_episode() -> Episode {
    Episode {
        cause: Cause::NativeFrame,
        other_causes: vec![Cause::MonitorHeld],
        began_before_attach: true,
        clock_offset_ns: -1_000_000_000,
        fixed_by_jdk24: Some(false),
        compensated: Some(false),
        stack: Stack {
            frames: [Frame {
                tier: Tier::Native,
                line: None,
                monitors: vec![Monitor { class: None }],
                obstacle: Some(PinningFrame::NativeFrame),
                ..frame("com.shop.Codec", "decode", 0)
            }]
            .into(),
            gap: Some(StackGap::DepthLimit),
        },
        waits_for: Some(lock()),
        owner: Some(owner()),
        first_waiter: Some(waiter()),
        wait_chain: links(),
        syscall: Some(Syscall {
            number: 202,
            name: Some("futex".into()),
            futex: Some(Futex {
                address: 0x7f00_0000_1000,
                outcome: Some(FutexOutcome::Woken),
                waker_tid: Some(4731),
                waker: Some(owner().thread),
            }),
            path: Some("/var/spool/orders".into()),
            peer: Some("192.0.2.7:5432".into()),
        }),
        native_call: Some(NativeCall {
            library: "/opt/shop/libcodec.so".into(),
            function: Some("Java_com_shop_Codec_decode".into()),
            offset: 0x1139,
            start_monotonic_ns: Some(81_233_000_000),
            calls: Some(12_000),
            blocked_calls: Some(360),
            frames: vec![NativeFrame {
                library: "libc.so.6".into(),
                function: Some("read".into()),
                offset: 0xf8290,
            }],
        }),
        endpoint: Some(Endpoint::of_path("/var/spool/orders".into(), Some(9))),
        ..episode()
    }
}

pub fn deadlock() -> Deadlock {
    Deadlock {
        id: 1,
        pid: 4711,
        detected_time: time(),
        ended: false,
        kind: DeadlockKind::UnmountedOwner,
        summary: "2 of 2 carriers wait for a lock whose owner cannot get a carrier.".into(),
        stuck_carriers: 2,
        carriers: 2,
        links: links(),
    }
}

/// One second in which a carrier of two was in every state.
pub fn occupancy() -> Occupancy {
    let time = CarrierTime {
        idle_ns: 100 * MILLISECOND,
        running_ns: 60 * MILLISECOND,
        scheduler_ns: 10 * MILLISECOND,
        held_ns: [(Cause::MonitorHeld, 800 * MILLISECOND)].into(),
        safepoint_ns: 25 * MILLISECOND,
        cpu_wait_ns: 5 * MILLISECOND,
    };
    Occupancy {
        missed_carriers: 0,
        lacks_cpu_samples: false,
        halt: None,
        pid: 4711,
        start_time: self::time(),
        start_monotonic_ns: 81_234_000_000,
        duration_ns: 1000 * MILLISECOND,
        carriers: vec![CarrierOccupancy {
            custom_scheduler: false,
            carrier: episode().carrier,
            time,
        }],
        pool: Some(Pool {
            parallelism: 2,
            size: 2,
            maximum: 256,
        }),
        queue: Queue {
            observed_ns: 1000 * MILLISECOND,
            nonempty_ns: 100 * MILLISECOND,
            thread_ns: (300 * MILLISECOND).into(),
            longest: 4,
        },
        carrier_waits: CarrierWaits::default(),
        sites: vec![SiteTotal {
            site: Site::of(&episode()).into(),
            started: 15,
            carried: 1,
            held_ns: 800 * MILLISECOND,
            compensated_ns: 0,
            extra_carriers: 0,
            durations: Durations::from_buckets([(50 * MILLISECOND, 15)], 51 * MILLISECOND),
            open_ns: vec![40 * MILLISECOND],
            owner: Some(owner()),
            target: None,
        }],
        cpu_sites: vec![CpuTotal {
            activity: CpuActivity::Computing,
            stack: stack([frame("com.shop.Prices", "sum", 8)]).into(),
            samples: 6,
            cpu_ns: 60 * MILLISECOND,
        }],
        uncaptured: 0,
        lost: 0,
        stalls: None,
        throttling: None,
        wall: Vec::new(),
    }
}

/// One second of two carriers, with one episode of so many milliseconds in each method.
pub fn window_of(line: u32, sites: &[(&str, u64)]) -> Occupancy {
    let mut window = occupancy();
    let total = |&(method, milliseconds): &(&str, u64)| {
        let held_ns = milliseconds * MILLISECOND;
        let stack = stack([frame("com.shop.Cache", method, line)]);
        SiteTotal {
            site: Site::new(Cause::MonitorHeld, Some(true), None, stack).into(),
            started: 1,
            carried: 0,
            held_ns,
            durations: Durations::from_buckets([(held_ns, 1)], held_ns),
            open_ns: Vec::new(),
            ..window.sites[0].clone()
        }
    };
    window.sites = sites.iter().map(total).collect();
    let held_ns = window.sites.iter().map(|site| site.held_ns).sum();
    window.carriers[0].time.held_ns = [(Cause::MonitorHeld, held_ns)].into();
    window
}

pub fn census() -> Census {
    Census {
        pod: None,
        at_least: false,
        custom_scheduler: false,
        pid: 4711,
        total: 780,
        examined: 780,
        tracks_all: true,
        groups: vec![ThreadGroup {
            count: 780,
            state: Some(ThreadState::Waiting),
            mounted: false,
            waits_for: Some("java.util.concurrent.Semaphore".into()),
            stack: stack([
                frame("java.util.concurrent.Semaphore", "acquire", 318),
                frame("com.shop.Limiter", "enter", 12),
            ]),
            examples: episode().virtual_thread.into_iter().collect(),
        }],
    }
}

/// A frame of the application's own code.
pub fn app_frame(class: &str, method: &str, line: u32) -> Frame {
    Frame {
        app: true,
        ..frame(class, method, line)
    }
}

/// An exhausted pool, whose ten connections are with threads that read from a socket.
pub fn bottleneck() -> Bottleneck {
    let holder = Holder {
        info: ThreadInfo {
            trace: None,
            thread: JavaThread {
                id: 31,
                name: Some("request-5".into()),
                is_virtual: true,
            },
            state: Some(ThreadState::Waiting),
            mounted: Some(false),
            stack: Some(stack([
                frame("java.net.Socket$SocketInputStream", "read", 1099),
                app_frame("com.shop.Payments", "charge", 40),
                app_frame("com.shop.Orders", "place", 22),
            ])),
        },
        count: 10,
        blocks: None,
        waits_for: Some(Resource {
            kind: ResourceKind::Socket,
            class: None,
            address: None,
        }),
        endpoint: Some(Endpoint {
            kind: EndpointKind::Socket,
            name: "192.0.2.7:5432".into(),
            descriptor: Some(17),
        }),
    };
    Bottleneck {
        kind: BottleneckKind::Pool,
        name: "a HikariCP connection".into(),
        frame: Some("com.zaxxer.hikari.util.ConcurrentBag.borrow".into()),
        app_frame: Some("com.shop.Orders.audit".into()),
        waiting: 366,
        growth_per_second: 50.25,
        passing_per_second: 0.0,
        wait_ns: 3600 * MILLISECOND,
        waits_for: None,
        endpoint: None,
        holders: vec![holder],
        holders_inferred: true,
        stack: stack([
            frame("java.util.concurrent.SynchronousQueue", "poll", 338),
            frame("com.zaxxer.hikari.util.ConcurrentBag", "borrow", 151),
            app_frame("com.shop.Orders", "audit", 31),
        ]),
    }
}

/// One [`bottleneck`], and one place whose threads grow in number.
pub fn stalls() -> Stalls {
    Stalls {
        bottlenecks: vec![bottleneck()],
        growth: vec![ThreadGrowth {
            frame: Some("com.shop.Watchdog.watch".into()),
            threads: 1200,
            growth_per_second: 20.0,
            stack: stack([
                frame("java.lang.Thread", "sleep", 507),
                app_frame("com.shop.Watchdog", "watch", 9),
            ]),
        }],
        ..Stalls::default()
    }
}

fn lock() -> Resource {
    Resource {
        kind: ResourceKind::Synchronizer,
        class: Some("ReentrantLock".into()),
        address: Some(0x3bfb_0e3d),
    }
}

fn owner() -> ThreadInfo {
    ThreadInfo {
        trace: None,
        thread: JavaThread {
            id: 21,
            name: Some("loader".into()),
            is_virtual: true,
        },
        state: Some(ThreadState::Queued),
        mounted: Some(false),
        stack: Some(stack([frame("com.shop.Loader", "load", 12)])),
    }
}

fn waiter() -> ThreadInfo {
    ThreadInfo {
        trace: None,
        thread: JavaThread {
            id: 28,
            name: Some(String::new()),
            is_virtual: false,
        },
        state: None,
        mounted: None,
        stack: None,
    }
}

fn links() -> Vec<Link> {
    vec![
        Link {
            waiter: waiter(),
            resource: Some(lock()),
            dependency: Some(Dependency::Owner(21)),
        },
        Link {
            waiter: owner(),
            resource: None,
            dependency: Some(Dependency::Carrier),
        },
    ]
}

/// It sleeps in `Parser.lookUp`, under a monitor of its outermost frame. Each `path` differs in between.
pub fn deep_stack(depth: usize, path: u32) -> Stack {
    let mut frames = vec![frame("com.shop.Parser", "descend", path); depth];
    frames[0] = frame("java.lang.Thread", "sleep", 507);
    frames[1] = frame("com.shop.Parser", "lookUp", 12);
    frames[depth - 1] = Frame {
        monitors: vec![Monitor { class: None }],
        ..frame("com.shop.Parser", "parse", 3)
    };
    stack(frames)
}

/// Has a site for each of the `paths`, and the held time of [`occupancy`] in all.
pub fn window_of_stacks(depth: usize, paths: std::ops::Range<u32>) -> Occupancy {
    let mut window = occupancy();
    let total = window.sites.remove(0);
    let held_ns = total.held_ns / paths.len() as u64;
    window.sites.extend(paths.map(|path| SiteTotal {
        site: Site::new(total.site.cause, Some(true), None, deep_stack(depth, path)).into(),
        held_ns,
        owner: None,
        ..total.clone()
    }));
    window
}
