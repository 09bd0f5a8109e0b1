//! What `check` tells the reader to change, on real JVMs.

use crate::harness::cases::{each, each_at_once};
use crate::harness::check::{BRIEFLY, Check, diagnose};
use crate::harness::jvm::Launch;
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::session::Session;
use crate::harness::{fixtures, jdk, process};

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_wait_for_linking_names_no_initialiser() {
    each_at_once([21, 23, 25].map(jdk::release), |&jdk| {
        let mut jvm = Launch::from(jdk).start();
        jvm.hold("link_wait");
        let diagnosis = Check::start(jvm.pid, BRIEFLY).finish();
        let site = diagnosis.first_site();
        assert_eq!(site.cause, "class_init");
        assert!(
            site.advice.contains("while another links a class"),
            "{}",
            site.advice
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn jdk_26_is_said_to_free_the_waiter_for_an_initialiser_and_does() {
    let held = |release, name| {
        let mut jvm = Launch::from(jdk::release(release)).start();
        jvm.warm_up(&["clinit_wait"]);
        jvm.hold(name);
        Check::start(jvm.pid, BRIEFLY).finish().sites
    };
    each_at_once([21, 25], |&release| {
        let site = held(release, "clinit_wait").remove(0);
        assert_eq!(site.forecast.unwrap().jdk_upgrade, "removes_pin");
        assert!(
            site.advice.ends_with("JDK 26 and later do not pin here."),
            "{}",
            site.advice
        );
    });
    each_at_once([26, 27], |&release| {
        assert!(held(release, "clinit_wait").is_empty())
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn legacy_locking_is_named_as_the_reason() {
    each([24, 25].map(jdk::release), |jdk| {
        let diagnosis = diagnose(Launch::new(jdk, "-XX:LockingMode=1"), "steady_gateway 16");
        let advice = &diagnosis.first_site().advice;
        assert!(
            advice.contains("-XX:LockingMode=1") && !advice.contains("native"),
            "{advice}"
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn jdk_24_is_said_to_remove_the_holds_on_the_timer_queue() {
    each([21, 23].map(jdk::release), |jdk| {
        let launch = Launch::new(jdk, "-Djdk.virtualThreadScheduler.parallelism=4");
        let diagnosis = diagnose(launch, "alternating_waits 1000");
        let site = diagnosis
            .sites
            .iter()
            .find(|site| site.cause == "critical_section");
        let site = site.unwrap_or_else(|| panic!("{diagnosis}"));
        assert_eq!(site.fixed_by_jdk24, Some(true), "{diagnosis}");
        assert!(
            site.advice.contains("queue of time-outs"),
            "{}",
            site.advice
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn code_on_the_boot_class_path_is_not_the_jdks() {
    each_at_once(jdk::long_term(), |jdk| {
        let folder = fixtures::folder().display();
        let flags = format!("-Xbootclasspath/a:{folder} -Dsun.boot.library.path={folder}");
        let mut session = Session::start(Launch::new(jdk, &flags), &["jni_block"]);
        let episode = session.pin("jni_block").episode;
        assert_eq!(
            (&*episode.cause, episode.stack[0].jdk),
            ("native_call", false)
        );
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_jvm_without_continuations_is_refused_by_that_name() {
    each_at_once(jdk::long_term(), |jdk| {
        let jvm = Launch::new(jdk, "-XX:+UnlockExperimentalVMOptions -XX:-VMContinuations").start();
        let outcome =
            process::run(sandbox::without_daemon(*PINWATCH).args(["check", &jvm.pid.to_string()]));
        assert_eq!(outcome.code, Some(2));
        assert!(
            outcome.stderr.contains("-XX:-VMContinuations"),
            "{outcome:?}"
        );
    });
}
