use super::*;
use crate::model::{PinningFrame, Tier};

fn forecast(window: Window) -> Forecast {
    window.diagnosis().sites[0].forecast.clone().unwrap()
}

#[test]
fn a_monitor_that_is_never_free_and_has_waiters_remains_the_limit() {
    let entering = site(
        Cause::MonitorEnter,
        true,
        [frame("com.shop.Cache", "get", 46)],
    );
    let serial = window().held(pins(20, 50)).held(episodes(entering, 19, 50));
    assert_eq!(
        forecast(serial).text,
        "A fix frees 1.0 of the 2 carriers, and those that wait for this monitor. Other work gains, \
         but this path stays as slow, since its lock lets one thread through at a time."
    );
}

#[test]
fn monitors_that_are_held_side_by_side_are_not_the_limit() {
    let forecast = forecast(window().held(pins(38, 50)));
    assert_eq!(
        (forecast.freed_carriers, forecast.lock_remains_limit),
        (1.9, Some(false))
    );
    assert_eq!(forecast.jdk_upgrade, UpgradeEffect::RemovesPin);
}

#[test]
fn a_monitor_that_is_mostly_free_allows_no_forecast_about_its_lock() {
    assert_eq!(
        forecast(window().held(pins(2, 50))).lock_remains_limit,
        None
    );
}

fn upgrade_effect(site: Site) -> UpgradeEffect {
    forecast(window().held(episodes(site, 10, 50))).jdk_upgrade
}

#[test]
fn nothing_is_promised_of_a_newer_jdk_where_the_cause_is_unknown() {
    let unknown = site(Cause::Unknown, false, [frame("com.shop.Cache", "get", 46)]);
    assert_eq!(upgrade_effect(unknown), UpgradeEffect::Unknown);
}

#[test]
fn jdk_26_frees_only_a_thread_that_waits_for_an_initialiser_in_the_interpreter() {
    let effect = |tier, obstacle| {
        let frame = Frame {
            tier,
            obstacle,
            ..frame("com.shop.Orders", "place", 9)
        };
        let awaited = Some("com.shop.Config".into());
        upgrade_effect(Site::new(
            Cause::ClassInit,
            Some(false),
            awaited,
            stack([frame]),
        ))
    };
    let initialiser = PinningFrame::ClassInit {
        class: "com.shop.Orders".into(),
    };
    assert_eq!(effect(Tier::Interpreted, None), UpgradeEffect::RemovesPin);
    assert_eq!(effect(Tier::C1, None), UpgradeEffect::Unknown);
    assert_eq!(effect(Tier::Native, None), UpgradeEffect::KeepsPin);
    assert_eq!(
        effect(Tier::Interpreted, Some(initialiser)),
        UpgradeEffect::KeepsPin
    );
}
