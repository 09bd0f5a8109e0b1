use super::*;

fn native_calls(count: u64, milliseconds: u64) -> SiteTotal {
    let frames = [frame("com.shop.Codec", "decode", 1)];
    episodes(site(Cause::NativeCall, false, frames), count, milliseconds)
}

fn only_site(site: Site) -> HeldSite {
    window()
        .held(episodes(site, 1, 50))
        .diagnosis()
        .sites
        .remove(0)
}

fn group(count: u64, state: ThreadState, waits_for: Option<&str>, frames: &[Frame]) -> ThreadGroup {
    ThreadGroup {
        count,
        state: Some(state),
        mounted: false,
        waits_for: waits_for.map(Into::into),
        stack: stack(frames),
        examples: vec![VirtualThread {
            id: 31,
            name: Some("ping".into()),
        }],
    }
}

fn with_census(window: Window, groups: Vec<ThreadGroup>) -> Diagnosis {
    let census = Census {
        tracks_all: true,
        groups,
        ..Census::default()
    };
    diagnose(&samples::jvm(), &window.tally(), None, Some(&census))
}

#[test]
fn many_short_pins_outrank_one_long_one() {
    let diagnosis = window()
        .held(native_calls(1, 50))
        .held(pins(50, 3))
        .diagnosis();
    let sites = diagnosis.sites.iter();
    let ranking: Vec<_> = sites
        .map(|site| (site.frame.as_deref(), site.count, site.total_ns))
        .collect();
    assert_eq!(
        ranking,
        [
            (Some("com.shop.Cache.get"), 50, 150_000_000),
            (Some("com.shop.Codec.decode"), 1, 50_000_000)
        ]
    );
    assert_eq!(diagnosis.jdk24_fraction, Some(0.75));
    assert_eq!(
        diagnosis.summary,
        "Carriers are held 10% of the time, most of all in Cache.get, for up to 50.0 ms, but work \
         is not queueing yet."
    );
}

#[test]
fn an_open_episode_counts_once_with_its_latest_age() {
    let open = |seconds: u64| {
        window().held(SiteTotal {
            carried: 1,
            held_ns: SECOND,
            durations: Durations::default(),
            open_ns: vec![seconds * SECOND],
            ..pins(0, 0)
        })
    };
    let site = &diagnosis_of([open(5), open(6).held(pins(1, 4)), open(7)]).sites[0];
    assert_eq!(
        (site.count, site.median_ns, site.p99_ns, site.max_ns),
        (2, Some(4_005_888), Some(7 * SECOND), Some(7 * SECOND))
    );
}

#[test]
fn stacks_merge_unless_the_guilty_frame_differs() {
    let through = |caller: Frame| {
        let frames = [
            frame("com.shop.Db", "query", 3),
            caller,
            locking("com.shop.Main", "serve"),
        ];
        episodes(site(Cause::MonitorHeld, true, frames), 1, 10)
    };
    let diagnosis = window()
        .held(through(frame("com.shop.Orders", "load", 1)))
        .held(through(frame("com.shop.Users", "load", 1)))
        .held(through(locking("com.shop.Cache", "get")))
        .diagnosis();
    let sites = diagnosis.sites.iter();
    let guilty: Vec<_> = sites
        .map(|site| (site.guilty_frame.as_deref(), site.count))
        .collect();
    assert_eq!(
        diagnosis.summary,
        "Carriers are held 1.5% of the time, most of all in Db.query under Main.serve's monitor, \
         for up to 10.0 ms, but work is not queueing yet."
    );
    assert_eq!(
        guilty,
        [
            (Some("com.shop.Main.serve"), 2),
            (Some("com.shop.Cache.get"), 1)
        ]
    );
}

#[test]
fn a_site_falls_back_to_the_jdk_and_then_to_nothing() {
    let in_jdk = site(
        Cause::FileIo,
        false,
        [frame("java.io.FileInputStream", "read", 1)],
    );
    assert_eq!(
        only_site(in_jdk).frame.as_deref(),
        Some("java.io.FileInputStream.read")
    );
    assert_eq!(only_site(site(Cause::Unknown, false, [])).frame, None);
}

#[test]
fn places_are_bounded_and_their_totals_stay_exact() {
    let diagnosis = diagnosis_of((0..1100).map(|index| {
        let frames = [frame("com.shop.Generated", &format!("m{index}"), 1)];
        window().held(episodes(site(Cause::FileIo, false, frames), 1, 1))
    }));
    let rest = &diagnosis.sites[0];
    assert_eq!(
        (diagnosis.sites.len(), &rest.frame, rest.total_ns),
        (1025, &None, 76_000_000)
    );
    assert!(rest.stack.frames.is_empty());
}

#[test]
fn advice_fits_the_cause_and_the_jdk() {
    assert_eq!(
        window().held(pins(1, 50)).diagnosis().sites[0].advice,
        "Move the blocking call out of the synchronized code in Cache.get, or use a ReentrantLock \
         there. JDK 24 and later do not pin here."
    );
    let computing = [locking("java.util.concurrent.ConcurrentHashMap", "compute")];
    assert_eq!(
        only_site(site(Cause::MonitorHeld, true, computing)).advice,
        "ConcurrentHashMap.compute holds a monitor while it runs your function. Do the blocking \
         work outside it, for instance by storing a CompletableFuture in the map. JDK 24 and \
         later do not pin here."
    );
    let initialiser = Frame {
        obstacle: Some(PinningFrame::ClassInit {
            class: "com.shop.Rates".into(),
        }),
        ..frame("com.shop.Rates", "<clinit>", 1)
    };
    assert_eq!(
        only_site(site(Cause::ClassInit, false, [initialiser])).advice,
        "Initialise Rates at start-up, or move the blocking work out of its static initialiser. \
         No newer JDK is known to fix this."
    );
    let jvm = Jvm {
        java_version: Some("25-ea".into()),
        ..samples::jvm()
    };
    let diagnosis = diagnose(
        &jvm,
        &window().held(native_calls(1, 50)).tally(),
        None,
        None,
    );
    assert_eq!(
        diagnosis.sites[0].advice,
        "In Codec.decode, give the native call to a bounded pool of platform threads, and let the \
         virtual thread wait for the result. No newer JDK is known to fix this."
    );
    assert_eq!(diagnosis.notes, [""; 0]);
}

#[test]
fn a_library_is_blamed_only_for_its_own_monitor() {
    let fix = |frames: [Frame; 2]| {
        let fix = only_site(site(Cause::MonitorHeld, true, frames)).library_fix;
        fix.map(|fix| format!("{} {}", fix.library, fix.version))
    };
    let read = || frame("org.postgresql.core.PGStream", "receiveChar", 1);
    let execute = locking("org.postgresql.core.v3.QueryExecutorImpl", "execute");
    assert_eq!(
        fix([read(), execute]).as_deref(),
        Some("PostgreSQL JDBC driver 42.6.0")
    );
    assert_eq!(fix([read(), locking("com.shop.Cache", "get")]), None);
}

#[test]
fn the_holder_and_the_starved_threads_are_named() {
    let entering = site(
        Cause::MonitorEnter,
        true,
        [frame("com.shop.Cache", "get", 47)],
    );
    let waits = SiteTotal {
        owner: samples::full_episode().owner,
        ..episodes(entering, 2, 1000)
    };
    let queued = vec![group(16, ThreadState::Queued, None, &[])];
    let diagnosis = with_census(window().held(waits).queue(16, 1000), queued);
    let text = |code| {
        &*diagnosis
            .findings
            .iter()
            .find(|it| it.code == code)
            .unwrap()
            .text
    };
    assert_eq!(diagnosis.notes[0], text("lock_holder"));
    assert_eq!(
        ["lock_holder", "queued_threads"].map(text),
        [
            "Virtual thread #21 \"loader\" holds the lock that Cache.get waits for, and was seen \
             in Loader.load.",
            "Waiting for a carrier: #31 \"ping\" and 15 more."
        ]
    );
}

#[test]
fn a_healthy_jvm_says_where_to_look_instead() {
    let borrowing = [
        frame("java.util.concurrent.SynchronousQueue", "poll", 1),
        frame("com.zaxxer.hikari.util.ConcurrentBag", "borrow", 1),
        frame("com.zaxxer.hikari.pool.HikariPool", "getConnection", 1),
    ];
    let acquiring = [
        frame("com.shop.Limiter", "enter", 1),
        frame("org.web.Server", "run", 1),
    ];
    let semaphore = Some("java.util.concurrent.Semaphore");
    let diagnosis = with_census(
        window().running(60),
        vec![
            group(
                900,
                ThreadState::Waiting,
                None,
                &[frame("java.nio.Poller", "poll", 1)],
            ),
            group(780, ThreadState::TimedWaiting, None, &borrowing),
            group(30, ThreadState::Waiting, semaphore, &acquiring),
            group(10, ThreadState::TimedWaiting, semaphore, &acquiring),
            group(
                1,
                ThreadState::Waiting,
                None,
                &[frame("com.shop.Main", "tick", 1)],
            ),
        ],
    );
    assert_eq!(
        diagnosis.summary,
        "Carriers are 97% idle and never held, and threads do not queue for one. 780 virtual threads wait \
         for a HikariCP connection in HikariPool.getConnection."
    );
    assert_eq!(
        diagnosis.notes,
        ["40 virtual threads wait on Semaphore in Limiter.enter."]
    );
}

#[test]
fn pool_growth_has_a_site_and_a_warning() {
    let notes = |size, extra_carriers| {
        let waits = SiteTotal {
            extra_carriers,
            ..compensated_waits(100)
        };
        let mut notes = window().held(waits).pool_size(size).diagnosis().notes;
        notes.retain(|note| note.contains("pool"));
        notes
    };
    assert_eq!(
        notes(204, 0),
        [
            "The pool has grown from 2 to 204 carriers. Spare ones now make up for object_wait in Mailbox.take."
        ]
    );
    assert_eq!(
        notes(205, 203),
        [
            "The pool has 205 carriers and is near its maximum of 256, where work will start to queue.",
            "The pool grew by 203 carriers to make up for object_wait in Mailbox.take."
        ]
    );
    assert_eq!(
        notes(256, 0)[0],
        "The pool is at its maximum of 256 carriers, so no further hold gets a spare one."
    );
}

#[test]
fn gc_and_cpu_wait_are_noted_whatever_the_verdict() {
    let diagnosis = window()
        .spent(800, |time| &mut time.safepoint_ns)
        .spent(200, |time| &mut time.cpu_wait_ns)
        .with(|window| window.uncaptured = 1200)
        .diagnosis();
    assert_eq!(diagnosis.verdict, Verdict::Healthy);
    assert_eq!(
        diagnosis.notes,
        [
            "GC and other safepoints stop carriers for 40% of their time. Look at the GC log, the \
             heap size and the allocation rate.",
            "Carriers spend 10% of their time waiting for a CPU. No CPU quota was seen to cause that, so \
             look for busy neighbours on this host, or for more carriers than CPUs.",
            "1,200 short holds were counted without a stack, and shared out among the sites."
        ]
    );
}

#[test]
fn hidden_classes_from_the_same_bytes_are_one_site() {
    let diagnosis = diagnosis_of(["0x7f01", "0x7f02"].map(|address| {
        let frames = [locking(&format!("com.shop.Script/{address}"), "run")];
        window().held(episodes(site(Cause::MonitorHeld, true, frames), 1, 50))
    }));
    let sites = diagnosis
        .sites
        .iter()
        .map(|it| (it.frame.as_deref(), it.count));
    assert_eq!(Vec::from_iter(sites), [(Some("com.shop.Script.run"), 2)]);
}
