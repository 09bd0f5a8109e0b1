//! Stacks against Java's own StackWalker, frame by frame and line by line.

use crate::harness::cases::each_at_once;
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::output::Frame;
use crate::harness::report::Location;
use crate::harness::score::Pin;
use crate::harness::session::Session;
use crate::marks;

const DEPTH_LIMIT: usize = 2_048;
const RECURSION: &str = "fixture.Stacks.descendRoot";

/// The flags under which the fixture's hot methods end up at a tier.
fn launch_at(tier: &str, launch: &Launch) -> Launch {
    let flags = match tier {
        "interpreted" => "-Xint",
        "c1" => "-XX:TieredStopAtLevel=1",
        _ => "",
    };
    launch.with(flags)
}

/// Java's walk begins at the site, since the JDK's blocking frames did not exist yet.
#[track_caller]
pub fn assert_matches_stack_walker(Pin { op, episode }: &Pin) {
    let frames = episode.stack_from_site();
    let visible = frames.iter().filter(|frame| !frame.hidden);
    assert_same(
        visible,
        op.visible_frames.as_ref().unwrap(),
        &op.thread.name,
    );
    assert_same(
        frames.iter(),
        op.all_frames.as_ref().unwrap(),
        &op.thread.name,
    );
    assert!(episode.stack_complete, "{episode}");
    for frame in frames {
        assert_eq!(frame.jdk, !frame.class.starts_with("fixture."), "{frame:?}");
    }
}

#[track_caller]
fn assert_same<'a>(reported: impl Iterator<Item = &'a Frame>, walked: &[Location], thread: &str) {
    let reported: Vec<Location> = reported.map(Frame::location).collect();
    for index in 0..reported.len().max(walked.len()) {
        let (reported, walked) = (reported.get(index), walked.get(index));
        assert_eq!(
            reported, walked,
            "frame {index} of {thread}, against Java's"
        );
    }
}

pub fn check_tier(tier: &str, launch: &Launch) {
    let chains = ["stack_inlined", "stack_inlined_remounted"];
    let recursions = ["stack_deep", "stack_deep_remounted"];
    let names = [chains, recursions].concat();
    let mut session = Session::start(launch_at(tier, launch), &names);
    for name in chains {
        let pin = session.pin(name);
        assert_matches_stack_walker(&pin);
        let shape = ["chainInner", "chainMiddle", "chainRoot"].map(|method| {
            let frame = pin.episode.frame(&format!("fixture.Stacks.{method}"));
            (frame.tier.as_str(), frame.inlined)
        });
        let inlined = tier != "interpreted";
        assert_eq!(
            shape,
            [(tier, inlined), (tier, inlined), (tier, false)],
            "{name}"
        );
    }
    for name in recursions {
        let pin = session.pin(name);
        assert_matches_stack_walker(&pin);
        let is_at_tier = |frame: &&Frame| frame.name() == RECURSION && frame.tier == tier;
        assert_eq!(
            pin.episode.stack.iter().filter(is_at_tier).count(),
            500,
            "{name}"
        );
    }
    assert_matches_stack_walker(&session.pin("stack_reflected"));
    marks::check_monitors(&mut session, tier, launch.jdk);
    if tier == "c2" {
        // The fixture fails unless the frame's code really was invalidated under it.
        for name in ["stack_deoptimised", "stack_deoptimised_remounted"] {
            let pin = session.pin(name);
            assert_matches_stack_walker(&pin);
            assert_eq!(pin.episode.frame("fixture.Stacks.switchRoot").tier, "c2");
        }
    }
    session.finish();
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn interpreted_frames_and_their_monitors() {
    each_at_once(jdk::supported(), |&jdk| {
        check_tier("interpreted", &jdk.into())
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn c1_frames_and_their_monitors() {
    each_at_once(jdk::supported(), |&jdk| check_tier("c1", &jdk.into()));
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn c2_frames_and_their_monitors_even_when_deoptimised() {
    each_at_once(jdk::supported(), |&jdk| check_tier("c2", &jdk.into()));
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_stack_is_whole_up_to_the_limit_and_marked_beyond_it() {
    let tiers = ["interpreted", "c2"];
    let launches = jdk::long_term().map(|jdk| tiers.map(|tier| launch_at(tier, &jdk.into())));
    each_at_once(launches.concat(), |launch| {
        let mut session = Session::start(launch.clone(), &["stack_near_limit"]);
        assert_matches_stack_walker(&session.pin("stack_near_limit"));
        for name in ["stack_over_limit", "stack_over_limit_remounted"] {
            let Pin { op, episode } = session.pin(name);
            assert_eq!(episode.stack_gap.as_deref(), Some("depth_limit"), "{name}");
            assert_eq!(episode.stack.len(), DEPTH_LIMIT, "{name}");
            let frames = episode.stack_from_site();
            assert_same(frames.iter(), &op.all_frames.unwrap()[..frames.len()], name);
        }
        session.finish();
    });
}
