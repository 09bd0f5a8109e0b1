//! The everyday ways to pin, and not to, on every JDK.

use crate::harness::cases::each;
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::session::score_all;

const SCENARIOS: [&str; 16] = [
    "sync_sleep",
    "sync_socket",
    "chm_compute",
    "monitor_enter",
    "object_wait",
    "jni_block",
    "jni_upcall",
    "clinit_sleep",
    "clinit_wait",
    "file_fifo",
    "reentrant_sleep 2",
    "plain_sleep 2",
    "semaphore_pool 2",
    "platform_sync 3",
    "forkjoin_sync 3",
    "gateway 64 500",
];

pub fn scenarios(launch: &Launch) -> Vec<&'static str> {
    let mut scenarios = SCENARIOS.to_vec();
    if launch.jdk.feature() >= 22 {
        scenarios.push("ffm_block");
    }
    scenarios
}

pub fn check(launch: &Launch) {
    let pins = score_all(launch.clone(), &scenarios(launch));
    let least = if launch.monitors_pin() { 50 } else { 25 };
    assert!(pins >= least, "only {pins} pins");
}

/// Other tests take the JDKs as they come, so a short list would pass unnoticed.
#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_supported_release_is_under_test() {
    let mut features: Vec<u32> = jdk::installed().map(jdk::Jdk::feature).collect();
    assert!(
        features.starts_with(&[21, 21]),
        "PINWATCH_TEST_JDKS needs an early and a late update of JDK 21"
    );
    features.dedup();
    assert_eq!(
        features,
        [21, 22, 23, 24, 25, 26, 27],
        "in PINWATCH_TEST_JDKS"
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn every_pin_is_reported_once_with_its_cause_thread_site_and_owner() {
    each(jdk::supported(), |&jdk| check(&jdk.into()));
}
