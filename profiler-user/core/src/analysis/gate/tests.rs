use std::time::Duration;

use super::*;
use crate::model::samples::{self, MILLISECOND};
use crate::model::{Cause, Frame, Loss, Outcome, Site};

fn episodes(milliseconds: u64) -> GateBudget {
    GateBudget {
        max_episode: Some(Duration::from_millis(milliseconds)),
        ..GateBudget::default()
    }
}

fn held(share: f64) -> GateBudget {
    GateBudget {
        max_held: Some(share),
        ..GateBudget::default()
    }
}

/// One second of two carriers, with one episode at each site.
fn window() -> Occupancy {
    samples::window_of(47, &[("slow", 300), ("quick", 20)])
}

fn gate(budget: GateBudget, allowed: &str, window: Occupancy) -> Gate {
    let mut gate = Gate::new(budget, AllowList::parse(allowed).unwrap(), Vec::new());
    gate.observe(&Event::Attached(samples::jvm().into()));
    gate.observe(&Event::Occupancy(window.into()));
    gate
}

fn outcome(budget: GateBudget, allowed: &str, window: Occupancy) -> Outcome {
    gate(budget, allowed, window).finish(&[], &[]).outcome()
}

#[test]
fn each_budget_fails_only_past_its_limit() {
    assert_eq!(outcome(episodes(300), "", window()), Outcome::Passed);
    assert_eq!(outcome(held(0.16), "", window()), Outcome::Passed);
    let breaches = |budget| {
        let result = gate(budget, "", window()).finish(&[], &[]);
        Vec::from_iter(result.breaches().map(Breach::to_string))
    };
    assert_eq!(
        breaches(episodes(299)),
        ["monitor_held in Cache.slow lasted 300.0 ms, over --max-episode 299.0 ms."]
    );
    assert_eq!(
        breaches(held(0.07)),
        ["JVM 4711 (com.shop.Main) had 16% of its carrier time held, over --max-held 7%."]
    );
}

#[test]
fn what_is_allowed_counts_against_neither() {
    assert_eq!(outcome(held(0.01), "Cache.slow", window()), Outcome::Passed);
    assert_eq!(
        outcome(episodes(19), "Cache.slow", window()),
        Outcome::Failed
    );
    let result = gate(episodes(20), "Cache.slow\nfile_io", window()).finish(&[], &[]);
    assert_eq!(
        (result.outcome(), result.allowed.len()),
        (Outcome::Passed, 1)
    );
    assert_eq!(
        Vec::from_iter(result.remarks.iter().map(Remark::to_string)),
        ["Line 2 of the allow-list excused nothing."]
    );
}

#[test]
fn one_site_in_two_jvms_is_listed_once() {
    let mut gate = gate(episodes(20), "", window());
    gate.observe(&Event::Attached(samples::jvm().into()));
    gate.observe(&Event::Occupancy(window().into()));
    let result = gate.finish(&[], &[]);
    let first = &result.sites[0].site;
    assert_eq!((result.jvms, result.sites.len()), (2, 2));
    assert_eq!((first.count, first.total_ns), (2, 600 * MILLISECOND));
}

#[test]
fn no_jvm_is_no_pass() {
    let rule = |refusals: &[String]| {
        Gate::new(episodes(20), AllowList::default(), Vec::new()).finish(&[], refusals)
    };
    assert_eq!(rule(&[]).outcome(), Outcome::Undecided);
    assert!(
        rule(&["it is too old".into()]).uncertainties[0]
            .to_string()
            .contains("too old")
    );
}

#[test]
fn a_loss_matters_only_if_it_could_hide_a_breach() {
    let lossy = || Occupancy {
        lost: 3,
        ..window()
    };
    assert_eq!(outcome(episodes(310), "", lossy()), Outcome::Undecided);
    assert_eq!(outcome(episodes(320), "", lossy()), Outcome::Passed);
    assert_eq!(outcome(episodes(20), "", lossy()), Outcome::Failed);
    assert_eq!(
        outcome(held(0.1), "Cache.slow", lossy()),
        Outcome::Undecided
    );
    assert_eq!(outcome(held(0.2), "", lossy()), Outcome::Passed);

    let mut gate = gate(episodes(5000), "", window());
    gate.observe(&Event::Lost(Loss {
        pid: None,
        stage: LossStage::Client,
        count: 1,
    }));
    assert_eq!(gate.finish(&[], &[]).outcome(), Outcome::Undecided);
}

#[test]
fn a_storm_cannot_prove_that_every_hold_was_very_short() {
    let storm = || Occupancy {
        uncaptured: 900,
        ..samples::window_of(47, &[("quick", 1)])
    };
    assert_eq!(outcome(episodes(5), "", storm()), Outcome::Undecided);
    assert_eq!(outcome(episodes(10), "", storm()), Outcome::Passed);
}

#[test]
fn a_late_attach_matters_only_if_an_episode_could_fit_in_it() {
    let outcome = |budget, milliseconds| {
        let gap = CoverageGap {
            pid: 4711,
            duration_ns: milliseconds * MILLISECOND,
            refusal: None,
        };
        gate(budget, "", window()).finish(&[gap], &[]).outcome()
    };
    assert_eq!(outcome(episodes(310), 10), Outcome::Passed);
    assert_eq!(outcome(episodes(310), 11), Outcome::Undecided);
    assert_eq!(outcome(held(0.5), 1), Outcome::Undecided);
}

#[test]
fn a_carrier_that_went_unseen_is_never_a_pass() {
    let window = Occupancy {
        missed_carriers: 1,
        ..samples::window_of(47, &[])
    };
    let result = gate(episodes(20), "", window).finish(&[], &[]);
    assert_ne!(result.outcome(), Outcome::Passed);
    assert!(result.uncertainties[0].to_string().contains("went unseen"));
}

#[test]
fn the_share_held_is_of_the_carriers_that_could_work() {
    let mut grown = window();
    let mut spare = grown.carriers[0].clone();
    spare.time = crate::model::CarrierTime {
        idle_ns: grown.duration_ns,
        ..Default::default()
    };
    grown.carriers.extend(vec![spare; 58]);
    assert_eq!(outcome(held(0.15), "", grown), Outcome::Failed);
}

#[test]
fn the_allow_list_takes_pasted_lines_and_bare_classes() {
    let site = &window().sites[0].site;
    let frame = site.stack.site().unwrap();
    let name = frame.name();
    let class = crate::wording::short_class(&frame.class);
    for line in [
        format!("\tat app//{name}(Cache.java:47)"),
        format!("at shop.core/{name}(Cache.java:47) <== monitors:1"),
        format!("at loader/shop.core@2.1/{name}(Cache.java:47) ~[shop.jar:2.1]"),
        format!("monitor_held {class}"),
        class.to_owned(),
    ] {
        assert!(AllowList::parse(&line).unwrap().allows(site), "{line}");
    }
    assert!(!AllowList::parse("Other").unwrap().allows(site));
    assert!(AllowList::parse("file_oi").is_err());
}

fn default_budget() -> GateBudget {
    GateBudget {
        is_default: true,
        ..episodes(20)
    }
}

/// One episode in `Cache.get`, which has called `callee`.
fn calling(cause: Cause, callee: Frame, milliseconds: u64) -> Occupancy {
    let mut window = samples::window_of(47, &[("get", milliseconds)]);
    let stack = samples::stack([callee, samples::app_frame("com.shop.Cache", "get", 47)]);
    window.sites[0].site = Site::new(cause, Some(true), None, stack).into();
    window
}

fn sleeping(milliseconds: u64) -> Occupancy {
    let sleep = samples::frame("java.lang.VirtualThread", "sleepNanos", 807);
    calling(Cause::MonitorHeld, sleep, milliseconds)
}

#[test]
fn by_default_a_short_sleep_under_a_monitor_fails() {
    assert_eq!(outcome(default_budget(), "", sleeping(2)), Outcome::Failed);
    assert_eq!(outcome(episodes(20), "", sleeping(2)), Outcome::Passed);
    assert_eq!(
        outcome(default_budget(), "Cache.get", sleeping(2)),
        Outcome::Passed
    );
}

#[test]
fn by_default_a_long_class_initialisation_is_listed_and_passes_unless_its_cause_is_named() {
    let cold = || {
        calling(
            Cause::ClassInit,
            samples::frame("org.h2.Driver", "<clinit>", 1),
            300,
        )
    };
    let result = gate(default_budget(), "", cold()).finish(&[], &[]);
    assert_eq!(
        (result.outcome(), result.class_preparation.len()),
        (Outcome::Passed, 1)
    );
    let named = GateBudget {
        fail_on: vec![Cause::ClassInit],
        ..default_budget()
    };
    assert_eq!(outcome(named, "", cold()), Outcome::Failed);
}

#[test]
fn a_site_of_the_baseline_fails_only_once_it_is_worse() {
    let against = |baseline: Occupancy, window: Occupancy| {
        let baseline = diagnose(&samples::jvm(), &Tally::from_iter([&baseline]), None, None);
        let mut gate = Gate::new(default_budget(), AllowList::default(), vec![baseline]);
        gate.observe(&Event::Attached(samples::jvm().into()));
        gate.observe(&Event::Occupancy(window.into()));
        let result = gate.finish(&[], &[]);
        (result.outcome(), result.known.len())
    };
    assert_eq!(against(sleeping(100), sleeping(110)), (Outcome::Passed, 1));
    assert_eq!(against(sleeping(100), sleeping(900)), (Outcome::Failed, 0));
    assert_eq!(against(window(), sleeping(100)), (Outcome::Failed, 0));
}
