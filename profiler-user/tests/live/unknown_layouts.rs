//! A JVM whose tables lack something is watched as far as it can be, and that is said.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;

use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

use crate::harness::cases::each;
use crate::harness::check::{BRIEFLY, Check, apply_load};
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::output::Episode;
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::score::lies_within;
use crate::harness::time::MILLISECOND;
use crate::harness::watch::Watch;
use crate::harness::{jdk, process};

/// Changes a field's name in the running JVM's tables, as a later JDK might.
fn rename(jvm: &Jvm, field: &str) {
    overwrite_name(jvm, field, "X");
}

/// Writes `start` over a name in the running JVM's tables.
pub fn overwrite_name(jvm: &Jvm, field: &str, start: &str) {
    let is_libjvm = |mapping: &MemoryMap| {
        matches!(&mapping.pathname, MMapPath::Path(path) if path.ends_with("libjvm.so"))
            // On arm64, constants share a segment with the code.
            && mapping.perms - MMPermissions::EXECUTE == MMPermissions::READ | MMPermissions::PRIVATE
    };
    overwrite(jvm, is_libjvm, &format!("{field}\0"), start);
}

fn overwrite(jvm: &Jvm, is_wanted: impl Fn(&MemoryMap) -> bool, name: &str, start: &str) {
    let memory = OpenOptions::new()
        .read(true)
        .write(true)
        .open(format!("/proc/{}/mem", jvm.pid))
        .unwrap();
    let mut renamed = 0;
    for mapping in Process::new(jvm.pid.cast_signed()).unwrap().maps().unwrap() {
        if is_wanted(&mapping) {
            let (first, end) = mapping.address;
            let mut bytes = vec![0; (end - first) as usize];
            memory.read_exact_at(&mut bytes, first).unwrap();
            for (address, _) in (first..)
                .zip(bytes.windows(name.len()))
                .filter(|(_, text)| *text == name.as_bytes())
            {
                memory.write_all_at(start.as_bytes(), address).unwrap();
                renamed += 1;
            }
        }
    }
    assert!(renamed > 0, "the JVM has no name {name}");
}

/// The episode of a scenario's last pin, and what the watch said is missing.
fn watch_one_pin(jvm: &mut Jvm, scenario: &str) -> (Episode, String) {
    let watch = Watch::attach(jvm.pid);
    let report = jvm.run(&format!("{scenario} 1 100"));
    let (seen, op) = (watch.stop(), report.pins().last().unwrap());
    let episodes = seen
        .episodes
        .into_values()
        .filter(|episode| lies_within(episode, op));
    let episode = episodes.max_by_key(|episode| episode.duration_ns).unwrap();
    assert!(
        episode.duration_ns > 20 * MILLISECOND && episode.stack.is_empty(),
        "{episode}"
    );
    assert!(
        episode.cause == "unknown" || op.cause.as_ref() == Some(&episode.cause),
        "{episode}"
    );
    (episode, seen.attached[0].limitation.clone().unwrap())
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn without_the_layout_of_code_there_are_still_causes_owners_and_verdicts() {
    each(jdk::long_term(), |&jdk| {
        let mut jvm = Launch::from(jdk).start();
        jvm.warm_up(&["owner_platform", "clinit_sleep"]);
        rename(&jvm, "_orig_pc_offset");
        let (episode, limitation) = watch_one_pin(&mut jvm, "owner_platform");
        assert!(
            limitation.contains("nmethod::_orig_pc_offset") && limitation.contains("no stacks"),
            "{limitation}"
        );
        assert_eq!(episode.cause, "monitor_enter");
        assert!(
            episode.owner.is_some() && episode.thread_name().is_some(),
            "{episode}"
        );
        if !jdk.monitors_pin() {
            assert_eq!(watch_one_pin(&mut jvm, "clinit_sleep").0.cause, "unknown");
        }
        apply_load(&mut jvm, "slow_gateway 16");
        let diagnosis = Check::start(jvm.pid, BRIEFLY).finish();
        diagnosis.assert_verdict("starved");
        diagnosis.assert_says(&[&limitation]);
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn without_the_layout_of_classes_or_threads_there_is_still_occupancy_but_never_health() {
    let [old, new] = jdk::long_term();
    for (jdk, field) in [(old, "_fieldinfo_stream"), (new, "_lock_stack")] {
        let mut jvm = Launch::from(jdk).start();
        let scenarios = ["owner_platform", "lock_reentrant", "jni_block"];
        jvm.warm_up(&scenarios);
        rename(&jvm, field);
        for scenario in scenarios {
            let (episode, limitation) = watch_one_pin(&mut jvm, scenario);
            assert!(
                limitation.contains(field) && limitation.contains("without causes"),
                "{limitation}"
            );
            assert_eq!((&*episode.cause, episode.thread_id()), ("unknown", None));
        }
        Check::start(jvm.pid, BRIEFLY)
            .finish()
            .assert_verdict("unknown");
        let threads = process::run(
            sandbox::without_daemon(*PINWATCH).args(["threads", &jvm.pid.to_string()]),
        );
        assert!(
            threads.code == Some(2) && threads.stderr.contains(field),
            "{threads:?}"
        );

        apply_load(&mut jvm, "slow_gateway 16");
        let diagnosis = Check::start(jvm.pid, BRIEFLY).finish();
        diagnosis.assert_verdict("pinning");
        assert!(
            diagnosis.held_fraction_on_a_quiet_machine() > 0.9,
            "{diagnosis}"
        );
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_java_name_that_is_found_missing_after_the_attach_relabels_the_jvm() {
    let mut jvm = Launch::new(jdk::release(21), "-Xshare:off -Xmx64m").start();
    // This class must be there once a carrier has started. The JVM has no further use for its name.
    let is_heap_of_c = |mapping: &MemoryMap| {
        mapping.pathname == MMapPath::Anonymous && mapping.perms.contains(MMPermissions::WRITE)
    };
    overwrite(&jvm, is_heap_of_c, "ClassLoaders$PlatformClassLoader", "X");
    let mut watch = Watch::attach(jvm.pid);
    jvm.run("owner_platform 1 1500");
    watch.wait_until("a second attached", |seen| seen.attached.len() == 2);
    let attached = watch.stop().attached;
    let limitations = Vec::from_iter(attached.iter().map(|jvm| jvm.limitation.as_deref()));
    let expected = "pinwatch cannot find jdk.internal.loader.ClassLoaders$PlatformClassLoader in this JVM, \
        so it may take some of the JDK's frames for the application's; upgrade pinwatch";
    assert_eq!(limitations, [None, Some(expected)]);
}
