use super::*;
use crate::model::samples::{self, MILLISECOND, frame};
use crate::model::{Cause, Deadlock, Ending, Frame, PinningFrame, StackGap, VirtualThread};
use crate::model::{Episode, Event, Jvm, Loss, LossStage, Stack};
use crate::wording;

fn render(events: impl IntoIterator<Item = Event>) -> String {
    let mut renderer = Renderer::default();
    let mut out = Vec::new();
    for event in events {
        renderer.write_event(&mut out, &event).unwrap();
    }
    renderer.write_repeats(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn render_episodes(episodes: impl IntoIterator<Item = Episode>) -> String {
    render(
        episodes
            .into_iter()
            .map(|episode| Event::Episode(episode.into())),
    )
}

fn lasting(id: u64, milliseconds: u64, ending: Option<Ending>) -> Episode {
    Episode {
        id,
        ending,
        duration_ns: milliseconds * MILLISECOND,
        ..samples::episode()
    }
}

#[track_caller]
fn assert_text(actual: &str, expected: &str) {
    assert!(actual.trim() == expected.trim(), "the text was:\n{actual}");
}

#[test]
fn a_session_folds_repeats_and_sums_them_before_the_detach() {
    let mut recompiled = lasting(19, 30, Some(Ending::Finished));
    let mut frames = recompiled.stack.frames.to_vec();
    frames[1].inlined = false;
    frames.pop();
    recompiled.stack.frames = frames.into();
    let text = render([
        Event::Attached(samples::jvm().into()),
        Event::Episode(samples::episode().into()),
        Event::Episode(lasting(18, 70, Some(Ending::Finished)).into()),
        Event::Episode(recompiled.into()),
        Event::Lost(Loss {
            pid: Some(4711),
            stage: LossStage::Kernel,
            count: 12,
        }),
        Event::Detached { pid: 4711 },
    ]);
    assert_text(
        &text,
        r#"
attached to pid 4711  Java 21.0.10  com.shop.Main

10:00:00.123Z  pid 4711  50.1 ms  monitor_held  #29 "request-3" on worker-2  [site 1]
    at java.lang.Thread.sleep(Thread.java:507)
    at com.shop.Cache.get(Cache.java:47)  <== holds monitor com.shop.Cache
    JDK 24+: fixes this pin

LOST 12 events of pid 4711: a kernel buffer was full
10:00:00.123Z  pid 4711  2 more  monitor_held  100.0 ms in all, longest 70.0 ms  in com.shop.Cache.get(Cache.java:47)  [site 1]
detached from pid 4711
"#,
    );
}

#[test]
fn a_second_description_of_a_jvm_prints_only_a_new_limitation() {
    let attached = |start_second, limitation: Option<&str>| {
        Event::Attached(
            Jvm {
                start_time: Some(samples::time() + std::time::Duration::from_secs(start_second)),
                limitation: limitation.map(String::from),
                ..samples::jvm()
            }
            .into(),
        )
    };
    let text = render([
        attached(0, None),
        attached(0, None),
        attached(0, Some("owners are unknown")),
        attached(0, Some("owners are unknown")),
        // Another process has taken the PID.
        attached(9, Some("owners are unknown")),
        Event::Detached { pid: 4711 },
        attached(9, None),
    ]);
    assert_text(
        &text,
        "
attached to pid 4711  Java 21.0.10  com.shop.Main
pid 4711  owners are unknown
attached to pid 4711  Java 21.0.10  com.shop.Main
    owners are unknown
detached from pid 4711
attached to pid 4711  Java 21.0.10  com.shop.Main
",
    );
}

#[test]
fn open_episodes_and_their_closes_are_never_folded() {
    let text = render_episodes([
        lasting(1, 250, None),
        lasting(2, 251, None),
        lasting(1, 1500, Some(Ending::Finished)),
        lasting(2, 61_000, Some(Ending::Lost)),
    ]);
    assert_text(
        &text,
        r#"
10:00:00.123Z  pid 4711  250.0 ms  monitor_held  #29 "request-3" on worker-2  STILL OPEN  [site 1]
    at java.lang.Thread.sleep(Thread.java:507)
    at com.shop.Cache.get(Cache.java:47)  <== holds monitor com.shop.Cache
    JDK 24+: fixes this pin

10:00:00.123Z  pid 4711  251.0 ms  monitor_held  #29 "request-3" on worker-2  STILL OPEN  [site 1]
    at com.shop.Cache.get(Cache.java:47), as above

10:00:00.123Z  pid 4711  1.50 s  monitor_held  #29 "request-3" on worker-2  now closed  [site 1]
    at com.shop.Cache.get(Cache.java:47), as above

10:00:00.123Z  pid 4711  at least 1 min 1 s  monitor_held  #29 "request-3" on worker-2  closed: its end was lost  [site 1]
    at com.shop.Cache.get(Cache.java:47), as above
"#,
    );
}

#[test]
fn everything_known_and_nothing_known() {
    assert_text(
        &render_episodes([samples::full_episode(), samples::bare_episode()]),
        r#"
10:00:00.123Z  pid 4711  at least 50.1 ms  native_frame  #29 "request-3" on worker-2  [site 1]
    at com.shop.Codec.decode(Native Method)  <== native frame  <== holds a monitor
    ... stack incomplete: it is too deep to keep whole
    waits for: ReentrantLock@3bfb0e3d
    held by: #21 "loader" (virtual, unmounted, ready to run)
        at com.shop.Loader.load(Loader.java:12)
    next in line: #28 (platform)
    wait chain:
        #28 (platform) waits for ReentrantLock@3bfb0e3d, held by #21
        #21 "loader" (virtual, unmounted, ready to run) needs a carrier
    native call: Java_com_shop_Codec_decode in /opt/shop/libcodec.so, 360 of 12000 calls blocked
        at read in libc.so.6
    syscall: futex on 0x7f0000001000, woken by #21 "loader", file /var/spool/orders, peer 192.0.2.7:5432
    other causes: monitor_held
    JDK 24+: does not fix this pin

10:00:00.123Z  pid 4711  50.1 ms  unknown  an unknown thread on tid 4730  [site 2]
    ... no stack: the hold was over before it could be read
"#,
    );
}

#[test]
fn a_hidden_frame_is_shown_when_it_is_guilty() {
    let frames = vec![
        Frame {
            obstacle: Some(PinningFrame::ClassLoad {
                class: "Plugins".into(),
            }),
            line: None,
            ..frame("Plugins", "loadClass", 0)
        },
        Frame {
            obstacle: Some(PinningFrame::ClassInit {
                class: "Proxy".into(),
            }),
            hidden: true,
            file: None,
            ..frame("Proxy", "<clinit>", 0)
        },
    ];
    let stack = Stack {
        frames: frames.into(),
        gap: Some(StackGap::Undecodable),
    };
    let episode = Episode {
        stack,
        cause: Cause::ClassLoad,
        ..samples::bare_episode()
    };
    assert_text(
        &render_episodes([episode]),
        "
10:00:00.123Z  pid 4711  50.1 ms  class_load  an unknown thread on tid 4730  [site 1]
    at Plugins.loadClass(Plugins.java)  <== class loader Plugins
    at Proxy.<clinit>(Unknown Source)  <== initialising Proxy
    ... stack incomplete: a frame could not be decoded
",
    );
}

#[test]
fn another_jvm_cause_or_line_is_another_site() {
    let mut other_line = samples::episode();
    let mut frames = other_line.stack.frames.to_vec();
    frames[1].line = Some(48);
    other_line.stack.frames = frames.into();
    let text = render_episodes([
        samples::episode(),
        Episode {
            pid: 1,
            ..samples::episode()
        },
        Episode {
            cause: Cause::ObjectWait,
            ..samples::episode()
        },
        other_line,
    ]);
    assert!(
        text.contains("[site 4]") && !text.contains(" more "),
        "{text}"
    );
}

#[test]
fn repeats_are_written_before_a_full_table_is_forgotten() {
    let others = (1..repeats::MAX_SITES as u32).map(|pid| Episode {
        pid,
        ..samples::bare_episode()
    });
    let twice = [samples::episode(), samples::episode()];
    let text = render_episodes(twice.into_iter().chain(others).chain([samples::episode()]));
    assert_eq!(text.matches("1 more").count(), 1);
    assert_eq!(text.matches("<== holds monitor").count(), 2);
}

#[test]
fn a_deadlock_stands_out_and_shows_each_stack_once() {
    let mut deadlock = samples::deadlock();
    let mut twin = deadlock.links[1].clone();
    twin.waiter.thread.id = 22;
    deadlock.links.push(twin);
    let ended = Deadlock {
        ended: true,
        ..deadlock.clone()
    };
    assert_text(
        &render([
            Event::Deadlock(deadlock.into()),
            Event::Deadlock(ended.into()),
        ]),
        r#"
================================================================================
10:00:00.123Z  pid 4711  DEADLOCK  2 of 2 carriers stuck  [deadlock 1]
2 of 2 carriers wait for a lock whose owner cannot get a carrier.

    #28 (platform) waits for ReentrantLock@3bfb0e3d, held by #21
    #21 "loader" (virtual, unmounted, ready to run) needs a carrier
        at com.shop.Loader.load(Loader.java:12)
    #22 "loader" (virtual, unmounted, ready to run) needs a carrier
        at com.shop.Loader.load(Loader.java:12), like #21
================================================================================

deadlock 1 of pid 4711, found at 10:00:00.123Z, has ended
"#,
    );
}

#[test]
fn names_cannot_control_the_terminal() {
    let episode = Episode {
        virtual_thread: Some(VirtualThread {
            id: 29,
            name: Some("线程\x1b[2J\n".into()),
        }),
        stack: samples::stack([frame("Größe\u{202e}", "run\u{9b}", 1)]),
        ..samples::bare_episode()
    };
    assert_text(
        &render_episodes([episode]),
        r#"
10:00:00.123Z  pid 4711  50.1 ms  unknown  #29 "线程\u001b[2J\u000a" on tid 4730  [site 1]
    at Größe\u202e.run\u009b(Größe\u202e.java:1)
"#,
    );
}

#[test]
fn a_name_that_looks_like_a_mark_does_not_make_a_frame_guilty() {
    let mut frames = samples::episode().stack.frames.to_vec();
    frames[0].method = "sleep  <== native frame".into();
    let lines = excerpt::stack(&samples::stack(frames));
    let guilty = Vec::from_iter(lines.iter().map(|line| line.is_guilty));
    assert_eq!(guilty, [false, true]);
}

#[test]
fn the_list_says_why_a_jvm_cannot_be_watched() {
    let refused = Jvm {
        host: None,
        legacy_locking: false,
        pid: 812,
        java_version: None,
        main: Some("old\r.jar".into()),
        refusal: Some("It has no virtual threads\x07.".into()),
        limitation: None,
        user: Some("shop".into()),
        unit: Some("shop.service".into()),
        container_id: Some("3f".repeat(32)),
        pod: None,
        is_filtered: false,
        start_time: None,
    };
    let mut out = Vec::new();
    write_list(&mut out, &[refused, samples::jvm()]).unwrap();
    assert_text(
        &String::from_utf8(out).unwrap(),
        r"
PID      JAVA        USER        WATCHABLE  MAIN
812      ?           shop        no         old\u000d.jar
    in shop.service, container 3f3f3f3f3f3f
    It has no virtual threads\u0007.
4711     21.0.10     ?           yes        com.shop.Main
",
    );
}

#[test]
fn durations_keep_a_useful_precision() {
    assert_eq!(
        [42_000, 4_240_000, 59_000_000_000, 7_380_000_000_000].map(wording::duration),
        ["0.042 ms", "4.2 ms", "59.00 s", "2 h 3 min"]
    );
}
