use super::*;
use crate::analysis::{Tally, diagnose};
use crate::model::samples::{self, frame};
use crate::model::{Endpoint, EndpointKind, Link, Monitor, Stack, Stalls};

fn diagnosis() -> Diagnosis {
    let tally = Tally::from_iter([&samples::occupancy()]);
    diagnose(&samples::jvm(), &tally, None, Some(&samples::census()))
}

fn render(diagnosis: &Diagnosis) -> String {
    let mut out = Vec::new();
    write_diagnosis(&mut out, diagnosis).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_verdict_comes_first_and_then_the_evidence() {
    let expected = r#"PINNING  pid 4711  Java 21.0.10  com.shop.Main
Carriers are held 40% of the time in Cache.get, for up to 51.0 ms, but threads do not queue for a
carrier.

Fix:      Move the blocking call out of the synchronized code in Cache.get, or use a ReentrantLock
          there. JDK 24 and later do not pin here.
Gain:     A fix frees 0.8 of the 2 carriers.

  - Virtual thread #21 "loader" holds the lock that Cache.get waits for, and was seen in
    Loader.load.
  - JDK 24 or later would remove 100% of the held time.
  - 780 virtual threads wait on Semaphore in Limiter.enter.

Observed  1.00 s
Carriers  2 (parallelism 2, maximum 256)
Time      55% idle, 40% held, 3.0% running, 1.2% GC and safepoints, 0.5% scheduling, 0.2% CPU wait
Queue     0.3 on average, at most 4, not empty 10% of the time
Threads   780 virtual; `pinwatch threads 4711` shows where

Where carriers were held, as a share of their time
 1. 40%  monitor_held in com.shop.Cache.get
    800.0 ms in 16 episodes, median 49.9 ms, p99 51.0 ms, max 51.0 ms
        at java.lang.Thread.sleep(Thread.java:507)
        at com.shop.Cache.get(Cache.java:47)  <== holds monitor com.shop.Cache
    Waits for #21 "loader" (virtual, unmounted, ready to run)
        at com.shop.Loader.load(Loader.java:12)
"#;
    let text = render(&diagnosis());
    assert!(text == expected, "the text was:\n{text}");
}

#[test]
fn a_trimmed_stack_keeps_the_call_the_site_and_the_marks() {
    let mut frames = vec![
        frame("java.lang.VirtualThread", "park", 1),
        frame("java.net.Socket", "read", 2),
    ];
    frames.extend((1..=9).map(|line| frame("A", "b", line)));
    frames[8].monitors.push(Monitor { class: None });
    let mut page = TextPage::default();
    let mut out = Vec::new();
    stack::write_trimmed(
        &mut page,
        0,
        &Stack {
            frames: frames.into(),
            gap: None,
        },
    );
    page.drain_into(&mut out).unwrap();
    let expected = "at java.net.Socket.read(Socket.java:2)
at A.b(A.java:1)
at A.b(A.java:2)
at A.b(A.java:3)
at A.b(A.java:4)
... 2 more
at A.b(A.java:7)  <== holds a monitor
... 2 more
";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
}

#[test]
fn hostile_names_stay_text_and_inside_the_page() {
    let name = "\x1b[2J\n".repeat(40);
    let mut diagnosis = diagnosis();
    diagnosis.jvm.main = Some(name.clone());
    diagnosis.notes.push(name.clone());
    let mut frames = diagnosis.sites[0].stack.frames.to_vec();
    frames[1].class = name.into();
    diagnosis.sites[0].stack.frames = frames.into();
    for line in render(&diagnosis).lines() {
        assert!(line.len() <= 100 && !line.contains('\x1b'), "{line:?}");
    }
}

#[test]
fn progress_gives_the_figures_so_far() {
    let [elapsed, whole] = [1200, 5000].map(Duration::from_millis);
    assert_eq!(
        progress(elapsed, whole, &[diagnosis()]),
        "Observing, 1.2 of 5.0 s: 40% held, 0 queued"
    );
}

fn stalled(stalls: Stalls) -> Diagnosis {
    let mut window = samples::occupancy();
    window.stalls = Some(stalls.into());
    window.sites.clear();
    window.carriers[0].time.held_ns.clear();
    diagnose(&samples::jvm(), &Tally::from_iter([&window]), None, None)
}

#[test]
fn a_bottleneck_shows_its_waiters_and_then_its_holders() {
    let expected = r#"What threads wait for, and behind whom
 1. a HikariCP connection in com.shop.Orders.audit
    366 waiting, +50/s, 0/s leave, wait about 3.6 s
        at java.util.concurrent.SynchronousQueue.poll(SynchronousQueue.java:338)
        at com.zaxxer.hikari.util.ConcurrentBag.borrow(ConcurrentBag.java:151)
        at com.shop.Orders.audit(Orders.java:31)
    Probably behind 10 threads such as #31 "request-5" (virtual, unmounted, waiting), which reads
    from 192.0.2.7:5432
        at java.net.Socket$SocketInputStream.read(Socket$SocketInputStream.java:1099)
        at com.shop.Payments.charge(Payments.java:40)
        at com.shop.Orders.place(Orders.java:22)
"#;
    let mut diagnosis = stalled(samples::stalls());
    let text = render(&diagnosis);
    assert!(text.starts_with("BOTTLENECKED  pid 4711"), "{text}");
    assert!(text.ends_with(expected), "the text was:\n{text}");
    diagnosis.verdict = Verdict::Starved;
    assert!(render(&diagnosis).ends_with(expected));
}

#[test]
fn a_full_standard_output_is_named() {
    let mut stalls = samples::stalls();
    let holder = &mut stalls.bottlenecks[0].holders[0];
    holder.info.stack = Some(samples::stack([frame(
        "java.io.FileOutputStream",
        "writeBytes",
        1,
    )]));
    holder.endpoint = Some(Endpoint {
        kind: EndpointKind::Pipe,
        name: "pipe:[8812]".into(),
        descriptor: Some(1),
    });
    let text = render(&stalled(stalls));
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(
        words.contains("which writes to standard output, a pipe"),
        "{text}"
    );
}

#[test]
fn hostile_names_in_a_bottleneck_stay_text_and_inside_the_page() {
    let name = "\x1b[2J\n".repeat(40);
    let mut stalls = samples::stalls();
    stalls.growth[0].frame = Some(name.clone());
    let bottleneck = &mut stalls.bottlenecks[0];
    bottleneck.name = name.clone();
    bottleneck.app_frame = Some(name.clone());
    bottleneck.growth_per_second = f64::NAN;
    bottleneck.passing_per_second = f64::INFINITY;
    bottleneck.holders[0].info.thread.name = Some(name.clone());
    bottleneck.holders[0].endpoint.as_mut().unwrap().name = name;
    bottleneck.endpoint = bottleneck.holders[0].endpoint.clone();
    for line in render(&stalled(stalls)).lines() {
        assert!(line.len() <= 100 && !line.contains('\x1b'), "{line:?}");
    }
}

#[test]
fn a_trimmed_stack_keeps_the_application_below_a_deep_library() {
    let mut stalls = samples::stalls();
    let library = (1..=30).map(|line| frame("org.logging.Appender", "append", line));
    let app = ["audit", "place"].map(|method| samples::app_frame("com.shop.Orders", method, 5));
    stalls.bottlenecks[0].stack = samples::stack(Vec::from_iter(library.chain(app)));
    let expected = "        ... 26 more
        at com.shop.Orders.audit(Orders.java:5)
        at com.shop.Orders.place(Orders.java:5)
";
    assert!(render(&stalled(stalls)).contains(expected));
}

#[test]
fn every_thread_of_a_cycle_is_shown_however_many_wait_behind_it() {
    let mut deadlock = samples::deadlock();
    let link = |id: u64, method: &str, owner| {
        let mut link: Link = samples::deadlock().links.remove(0);
        link.waiter.thread.id = id;
        link.waiter.stack = Some(samples::stack([frame("com.shop.Bank", method, 1)]));
        link.dependency = Some(Dependency::Owner(owner));
        link
    };
    deadlock.links = Vec::from_iter((100..120).map(|id| link(id, &format!("m{id}"), 1)));
    deadlock
        .links
        .extend([link(1, "transfer", 2), link(2, "transfer", 1)]);
    let diagnosis = Diagnosis {
        deadlock: Some(deadlock.into()),
        ..diagnosis()
    };
    let text = render(&diagnosis);
    assert!(text.contains("- #1 (") && text.contains("- #2 ("), "{text}");
    assert!(text.contains("... and 14 more threads"), "{text}");
}
