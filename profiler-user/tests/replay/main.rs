//! Decodes recorded JVMs, with neither root nor a JVM. `Held.java` is the program in them.

mod dumps;
mod image;
mod java_names;

use std::env::consts::ARCH;
use std::fs::{self, File};
use std::io::BufReader;
use std::rc::Rc;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use pinwatch::analysis::find_deadlock;
use pinwatch::model::{
    Blocking, DeadlockKind, Frame, Hold, PinningFrame, ThreadState, Tier, feature_release,
};
use pinwatch::process::Remote;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::image::{Decoded, Image};

static IMAGES: LazyLock<Vec<Image>> = LazyLock::new(|| {
    let mut paths: Vec<_> = fs::read_dir(format!("tests/replay/images/{ARCH}"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
        .iter()
        .map(|path| {
            serde_json::from_reader(BufReader::new(GzDecoder::new(File::open(path).unwrap())))
                .unwrap()
        })
        .collect()
});

fn decode(image: &Image) -> Option<Decoded> {
    image::decode(
        Remote(Rc::new(image.clone())),
        image.libjvm,
        &image.carriers,
    )
}

fn each_jdk(check: impl Fn(&Image, &Decoded)) {
    for image in IMAGES.iter() {
        let decoded = decode(image).unwrap();
        println!("JDK {}", decoded.version);
        check(image, &decoded);
    }
}

fn hold<'a>(decoded: &'a Decoded, thread: &str) -> &'a Hold {
    let name = |hold: &Hold| hold.virtual_thread.clone().unwrap().name.unwrap();
    decoded
        .holds
        .iter()
        .find(|hold| name(hold) == thread)
        .unwrap()
}

fn frame<'a>(hold: &'a Hold, method: &str) -> &'a Frame {
    hold.stack
        .frames
        .iter()
        .find(|frame| &*frame.method == method)
        .unwrap()
}

#[test]
fn every_supported_release_is_recorded() {
    let release = |image| feature_release(&decode(image).unwrap().version);
    let expected: &[u32] = match ARCH {
        "aarch64" => &[21, 25],
        _ => &[21, 21, 22, 23, 24, 25, 26, 27],
    };
    assert_eq!(Vec::from_iter(IMAGES.iter().map(release)), expected);
}

#[test]
fn the_stack_is_the_one_that_java_reports() {
    each_jdk(|image, decoded| {
        let stack = &hold(decoded, "инициатор").stack;
        let visible = stack.frames.iter().filter(|frame| !frame.hidden);
        let ours: Vec<String> = visible
            .map(|frame| {
                format!(
                    "{}.{}:{}",
                    frame.class,
                    frame.method,
                    frame.line.map_or(-2, i64::from)
                )
            })
            .collect();
        // Before JDK 24, another thread's view of a stack includes hidden frames.
        let hidden = |line: &&String| {
            stack.frames.iter().any(|frame| {
                frame.hidden && line.starts_with(&format!("{}.{}:", frame.class, frame.method))
            })
        };
        let javas: Vec<String> = image
            .java_stack
            .iter()
            .filter(|line| !hidden(line))
            .cloned()
            .collect();
        assert!(javas.len() > 60);
        assert_eq!((ours, stack.gap), (javas, None));
    });
}

#[test]
fn a_virtual_thread_is_found_through_its_continuation_too() {
    each_jdk(|_, decoded| {
        let threads = decoded
            .holds
            .iter()
            .map(|hold| hold.virtual_thread.as_ref().unwrap().id);
        assert_eq!(decoded.continued, threads.collect::<Vec<_>>());
    });
}

#[test]
fn frames_that_pin_are_marked_in_compiled_code() {
    each_jdk(|_, decoded| {
        let hold = hold(decoded, "инициатор");
        let guarded = frame(hold, "guarded");
        assert_eq!(
            guarded.tier,
            if decoded.version.starts_with("23") {
                Tier::C1
            } else {
                Tier::C2
            }
        );
        assert!(frame(hold, "act").inlined);
        assert_eq!(
            guarded
                .monitors
                .iter()
                .map(|monitor| monitor.class.as_deref())
                .collect::<Vec<_>>(),
            [Some("Held$Guard")]
        );
        assert_eq!(
            frame(hold, "<clinit>").obstacle,
            Some(PinningFrame::ClassInit {
                class: "Held$Config".into()
            })
        );
        assert_eq!(hold.pin_reasons.monitor, decoded.version.as_str() < "24");
    });
}

#[test]
fn each_hold_names_what_it_waits_for_and_who_has_it() {
    each_jdk(|_, decoded| {
        let waits = |thread| {
            let hold = hold(decoded, thread);
            (
                hold.blocking,
                hold.waits_for.clone().unwrap().class.unwrap(),
                hold.owner.clone().unwrap().name.unwrap(),
            )
        };
        assert_eq!(
            waits("инициатор"),
            (
                Blocking::Park,
                "java.util.concurrent.locks.ReentrantLock".into(),
                "owner".into()
            )
        );
        assert_eq!(
            waits("latecomer"),
            (
                Blocking::ClassInit,
                "Held$Config".into(),
                "инициатор".into()
            )
        );
    });
}

#[test]
fn the_deadlock_leads_to_the_unmounted_owner_and_its_stack() {
    each_jdk(|_, decoded| {
        let finding = find_deadlock(decoded.waits.as_ref().unwrap()).unwrap();
        assert!(matches!(
            finding.kind,
            DeadlockKind::ClassInit | DeadlockKind::UnmountedOwner
        ));
        assert_eq!((finding.stuck_carriers, finding.carriers), (2, 2));
        let owner = &finding
            .links
            .iter()
            .find(|link| link.waiter.thread.name.as_deref() == Some("owner"))
            .unwrap()
            .waiter;
        assert_eq!(
            (owner.state, owner.mounted),
            (Some(ThreadState::Queued), Some(false))
        );
        let stack = owner.stack.as_ref().unwrap();
        assert_eq!((stack.site().unwrap().line, stack.gap), (Some(33), None));
    });
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Short ranges are mostly pointers and counts, so picking by range hits those.
    #[test]
    fn damaged_memory_gives_less_but_never_a_panic_or_a_hang(which in any::<Index>(), damage in prop::collection::vec((any::<Index>(), any::<Index>(), any::<u8>()), 1..12)) {
        let mut image = which.get(&IMAGES).clone();
        let starts: Vec<u64> = image.ranges.iter().filter(|(_, bytes)| bytes.len() <= 8 || bytes.len() > 128).map(|(start, _)| *start).collect();
        for (range, position, byte) in damage {
            let bytes = image.ranges.get_mut(range.get(&starts)).unwrap();
            *position.get_mut(bytes) = byte;
        }
        for hold in decode(&image).map(|decoded| decoded.holds).unwrap_or_default() {
            prop_assert!(hold.stack.frames.len() <= pinwatch::hotspot::DEPTH_LIMIT);
        }
        for thread in dumps::dump(&image).iter().flat_map(|dumped| dumped.whole.threads.values()) {
            prop_assert_eq!(thread.waiter.info.stack.as_ref().unwrap().frames.len(), thread.bytecode_indexes.len());
        }
    }
}
