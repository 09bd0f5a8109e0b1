//! What depends on the processor, with pins that are long enough for an emulated one.
//! `cargo xtask test-vm` runs these in an arm64 guest.

use crate::harness::cases::each;
use crate::harness::check::diagnose;
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::score::Pin;
use crate::harness::session::Session;
use crate::harness::time::MILLISECOND;
use crate::stalls::{G1, ZGC};
use crate::{churn, corpus, deadlocks, slow, stacks};

const PIN_MILLIS: u64 = 300;
/// Java code then signs its return addresses, as the guest's libraries always do.
const SIGNING: &str = "-XX:UseBranchProtection=standard";

/// Returns how many pins there were.
fn score(launch: &Launch, names: &[&str]) -> usize {
    let mut jvm = launch.start();
    jvm.run("start_carriers");
    // The usual warm-up is over before an emulated thread has blocked, and loaded what that takes.
    for name in names {
        jvm.run(&format!("{name} 1 {PIN_MILLIS}"));
    }
    let mut session = Session::attach(jvm);
    let mut count = 0;
    for name in names {
        let report = session.jvm.run(&format!("{name} 2 {PIN_MILLIS}"));
        let score = session.score(&report);
        assert!(
            score.faults.is_empty(),
            "{name}: {}",
            score.faults.join("\n")
        );
        for Pin { op, episode } in &score.pins {
            // Emulated, the way into and out of a call takes milliseconds.
            let least_ns = PIN_MILLIS * MILLISECOND * 3 / 4;
            assert!(
                episode.duration_ns >= least_ns,
                "{name}: {episode} for {op:?}"
            );
        }
        count += score.pins.len();
    }
    let seen = session.watch.stop();
    assert!(
        seen.lost.is_empty() && seen.deadlocks.is_empty(),
        "{seen:?}"
    );
    count
}

fn name_of(scenario: &str) -> &str {
    scenario.split(' ').next().unwrap()
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-vm"]
fn the_corpus_with_longer_pins() {
    each(jdk::long_term().map(Launch::from), |launch| {
        // The gateway's calls have a fixed length.
        let scenarios = corpus::scenarios(launch).into_iter().map(name_of);
        let pins = score(
            launch,
            &Vec::from_iter(scenarios.filter(|&name| name != "gateway")),
        );
        assert!(
            pins >= if launch.monitors_pin() { 20 } else { 12 },
            "only {pins} pins"
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-vm"]
fn the_rarer_causes() {
    let launch = Launch::new(jdk::release(25), SIGNING);
    let names = [
        "load_sleep_serial",
        "load_wait_parallel",
        "critical_section",
        "socket_linger",
        "ffm_critical",
        "ffm_upcall",
        "fault_array",
        "fault_buffer_compiled",
    ];
    assert_eq!(score(&launch, &names), 2 * names.len());
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-vm"]
fn stacks_through_the_heap_and_owners_under_each_collector() {
    let launches = jdk::long_term().into_iter().flat_map(|jdk| {
        let collectors = churn::collectors(jdk).into_iter();
        collectors.map(move |(_, flags)| Launch::new(jdk, flags))
    });
    let names = slow::HEAP_READERS.map(name_of);
    each(launches, |launch| {
        assert!(score(launch, &names[..4]) >= 8);
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-vm"]
fn signed_frames_of_each_tier_are_those_of_stack_walker() {
    let launches = jdk::long_term().map(|jdk| Launch::new(jdk, SIGNING));
    for tier in ["interpreted", "c1", "c2"] {
        each(&launches, |launch| stacks::check_tier(tier, launch));
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-vm"]
fn a_deadlock_has_its_owners_under_g1_and_zgc() {
    let launches = jdk::long_term().map(|jdk| [G1, ZGC].map(|flags| Launch::new(jdk, flags)));
    each(launches.concat(), deadlocks::check_unmounted_owner);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-vm"]
fn a_slow_gateway_is_starved() {
    each(jdk::long_term(), |&jdk| {
        let diagnosis = diagnose(jdk, "slow_gateway 8");
        diagnosis.assert_verdict("starved");
        assert!(
            diagnosis.held_fraction_on_a_quiet_machine() > 0.9,
            "{diagnosis}"
        );
        let (_, frame) = diagnosis.first_site().cause_and_frame();
        assert_eq!(frame, "fixture.Gateways.callSlowBackend");
    });
}
