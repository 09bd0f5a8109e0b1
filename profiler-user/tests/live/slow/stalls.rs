//! The checks of `stalls` on four JDKs under two collectors.

use crate::harness::cases::{each, each_at_once};
use crate::harness::jvm::Launch;
use crate::harness::libraries::Libraries;
use crate::stalls::deadlocks::{MONITORS, WATCHDOG};
use crate::stalls::{G1, ZGC, bottlenecks, controls, cpu, deadlocks, launch};

fn launches() -> impl Iterator<Item = Launch> {
    [21, 23, 25, 27]
        .into_iter()
        .flat_map(|feature| [G1, ZGC].map(|collector| launch(feature, collector)))
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_bottleneck() {
    each(launches(), |launch| {
        bottlenecks::check_backlogs(launch);
        bottlenecks::check_other_stalls(launch);
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_bottleneck_in_libraries() {
    let libraries = Libraries::compile();
    each(launches(), |launch| {
        bottlenecks::check_libraries(launch, &libraries)
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_deadlock() {
    each(launches(), |launch| {
        deadlocks::check_cycles(launch);
        if !launch.monitors_pin() {
            deadlocks::check_hand_off(launch);
        }
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn monitors_in_every_locking_mode() {
    let modes = [24, 25]
        .map(|feature| [G1, ZGC].map(|collector| deadlocks::locking_modes(feature, collector)));
    each_at_once(modes.into_iter().flatten().flatten(), |launch| {
        MONITORS.check(launch);
        WATCHDOG.check(launch);
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_control() {
    each(launches(), controls::check);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_stall_on_the_cpu() {
    each(launches(), cpu::check);
}
