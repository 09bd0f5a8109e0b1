use super::*;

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
