//! What a pinned thread waits for, who has it, and what that thread is doing.

use crate::harness::cases::each_at_once;
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::output::{Episode, Party};
use crate::harness::score::Pin;
use crate::harness::session::Session;

const LOCKS: &str = "java.util.concurrent.locks";

/// Keeps a scenario's wait going until its episodes are open, and returns the last of them.
#[track_caller]
fn lasting_pin(session: &mut Session, name: &str) -> Pin {
    let held = session.jvm.hold(name);
    let pin = session.confirm(&held).pop().unwrap();
    let released = session.jvm.release();
    session.confirm(&released);
    pin
}

#[track_caller]
fn assert_waits_for(episode: &Episode, kind: &str, class: &str) {
    let resource = episode.waits_for.as_ref();
    let resource = resource.unwrap_or_else(|| panic!("waits for nothing: {episode}"));
    assert_eq!(
        (&*resource.kind, resource.class.as_deref()),
        (kind, Some(class))
    );
    assert!(
        kind == "class_init" || resource.address.is_some(),
        "{resource:?}"
    );
}

#[track_caller]
fn assert_doing(party: Option<&Party>, state: &str, mounted: Option<bool>, frame: &str) {
    let party = party.expect("the thread is not named");
    assert_eq!(
        (party.state.as_deref(), party.mounted),
        (Some(state), mounted),
        "{party}"
    );
    let frames = party.frame_names();
    assert!(
        frames.iter().any(|name| name == frame),
        "{party} is at {frames:?}"
    );
    assert_eq!(party.stack_complete, Some(true), "{party} is at {frames:?}");
}

/// The chain leads from the pinned thread to the owner.
#[track_caller]
fn assert_chain_to_owner(Pin { op, episode }: &Pin) {
    let owner = op.owner.as_ref().unwrap();
    let [waiter, next, ..] = &episode.wait_chain[..] else {
        panic!("a chain of {} links: {episode}", episode.wait_chain.len());
    };
    assert!(waiter.thread.is(&op.thread), "{}", waiter.thread);
    assert!(waiter.waits_for.is_some());
    let dependency = waiter.depends_on.as_ref().unwrap();
    assert_eq!(
        (&*dependency.kind, dependency.thread_id),
        ("owner", Some(owner.id))
    );
    assert!(next.thread.is(owner), "{}", next.thread);
}

fn check_monitor_owners(launch: &Launch) {
    let mut cases = vec![
        ("owner_platform", "waiting", None),
        ("owner_inflated", "waiting", None),
        ("owner_mounted", "in_native", Some(true)),
        ("owner_mounted_inflated", "in_native", Some(true)),
    ];
    if !launch.monitors_pin() {
        cases.push(("owner_unmounted", "waiting", Some(false)));
        cases.push(("owner_unmounted_inflated", "waiting", Some(false)));
    }
    let mut session = Session::start(launch.clone(), &["owner_mounted"]);
    for (name, state, mounted) in cases {
        let pin = lasting_pin(&mut session, name);
        assert_waits_for(&pin.episode, "monitor", "fixture.MonitorOwners$Guarded");
        let owner = pin.episode.owner.as_ref();
        assert_doing(owner, state, mounted, "fixture.MonitorOwners.own");
        assert_chain_to_owner(&pin);
    }
    assert!(session.watch.seen.deadlocks.is_empty());
}

fn check_locking_mode(mode: u8) {
    // The flag is experimental in JDK 21, and gone from 26.
    let flags = format!("-XX:+UnlockExperimentalVMOptions -XX:LockingMode={mode}");
    let jdks = jdk::supported().filter(|jdk| jdk.feature() <= 25);
    each_at_once(
        jdks.map(|jdk| Launch::new(jdk, &flags)),
        check_monitor_owners,
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn monitor_owners_when_every_monitor_is_inflated() {
    check_locking_mode(0);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn monitor_owners_under_stack_locking() {
    check_locking_mode(1);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn monitor_owners_under_lightweight_locking() {
    check_locking_mode(2);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn queued_synchronizers_name_their_owner_and_first_waiter() {
    let cases = [
        ("lock_reentrant", format!("{LOCKS}.ReentrantLock")),
        ("lock_fair", format!("{LOCKS}.ReentrantLock")),
        ("lock_virtual_parties", format!("{LOCKS}.ReentrantLock")),
        ("lock_read", format!("{LOCKS}.ReentrantReadWriteLock")),
        (
            "lock_write_behind_reader",
            format!("{LOCKS}.ReentrantReadWriteLock"),
        ),
        ("lock_custom", "fixture.Mutex".into()),
        ("lock_semaphore", "java.util.concurrent.Semaphore".into()),
    ];
    each_at_once(jdk::supported(), |&jdk| {
        let mut session = Session::start(jdk, &["lock_reentrant"]);
        for (name, class) in &cases {
            let pin = lasting_pin(&mut session, name);
            let Pin { op, episode } = &pin;
            assert_waits_for(episode, "synchronizer", class);
            let mounted = (*name == "lock_virtual_parties").then_some(false);
            let first = episode.first_waiter.as_ref();
            assert_doing(
                first,
                "waiting",
                mounted,
                "fixture.Synchronizers.queueFirst",
            );
            assert!(first.unwrap().is(&op.facts.get("first_waiter")), "{name}");
            if op.owner.is_some() {
                assert_doing(
                    episode.owner.as_ref(),
                    "waiting",
                    mounted,
                    "fixture.Synchronizers.own",
                );
                assert_chain_to_owner(&pin);
            }
        }
        assert!(session.watch.seen.deadlocks.is_empty());
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn other_waits_name_what_they_are_for() {
    each_at_once(jdk::supported(), |&jdk| {
        let mut session = Session::start(jdk, &["clinit_wait", "park_blocker", "sync_socket"]);
        // From JDK 26 the waiter unmounts, as the corpus checks.
        if jdk.feature() < 26 {
            let pin = lasting_pin(&mut session, "clinit_wait");
            assert_waits_for(&pin.episode, "class_init", "fixture.ClassInits$Slow");
            let initialiser = pin.episode.owner.as_ref();
            // It is reading the test's next command.
            let frame = "fixture.ClassInits$Slow.<clinit>";
            assert_doing(initialiser, "in_native", None, frame);
            assert_chain_to_owner(&pin);
        }

        let parked = session.pin("park_blocker").episode;
        assert_waits_for(&parked, "blocker", "fixture.Synchronizers$Ticket");
        let asleep = session.pin("futex_timeout").episode;
        assert!(asleep.waits_for.is_none(), "{:?}", asleep.waits_for);
        if jdk.monitors_pin() {
            let waiting = session.pin("object_wait").episode;
            assert_waits_for(&waiting, "notification", "fixture.Monitors$Mailbox");
            let reading = session.pin("sync_socket").episode;
            assert_eq!(reading.waits_for.unwrap().kind, "socket");
        }
    });
}
