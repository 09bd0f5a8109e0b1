//! What to do about a site.

use super::names::{library, method, place, short_class};
use super::stalls::endpoint;
use crate::model::{
    Cause, Frame, HeldSite, LibraryFix, MonitorCode, MonitorPinning, Pool, Remedy, UpgradeEffect,
};

const LEGACY_LOCKING: &str = "This JVM runs with -XX:LockingMode=1, under which monitors pin as \
    they did before JDK 24. Remove that flag, or else: ";
const WAIT_ELSEWHERE: &str =
    "Wait outside that call, or make it from a bounded pool of platform threads.";
const NAMED_MONITORS: usize = 8;

/// The remedy, and what a newer JDK would do.
pub fn advice(
    remedy: &Remedy,
    site: &HeldSite,
    pinning: MonitorPinning,
    pool: Option<Pool>,
) -> String {
    let text = match remedy {
        Remedy::General(cause) => general(*cause, site, pool),
        Remedy::InitialiseClass(class) => format!(
            "Initialise {} at start-up, or move the blocking work out of its static initialiser.",
            short_class(class)
        ),
        Remedy::LinkClasses => format!(
            "The thread waits while another links a class, which can load others to verify it. \
             Initialise the classes that {} uses at start-up, or keep the class loader from blocking.",
            place(site.place())
        ),
        Remedy::FewerTimedWaits => {
            "Threads contend for the JDK's queue of time-outs, which each sleep and timed wait \
             goes through. Make fewer short timed waits."
                .into()
        }
        Remedy::LeaveNativeCall(Some(frame)) => format!(
            "The thread cannot unmount here whatever the kind of lock, because of the native \
             frame at {}. {WAIT_ELSEWHERE}",
            method(frame)
        ),
        Remedy::LeaveNativeCall(None) => format!(
            "A call further up the stack keeps the thread from unmounting, whatever the kind of \
             lock. {WAIT_ELSEWHERE}"
        ),
        Remedy::AvoidMonitor { code, outer } => {
            let flag = match pinning {
                MonitorPinning::LegacyLocking => LEGACY_LOCKING,
                _ => "",
            };
            format!("{flag}{}{}", monitor(*code, site), outer_monitors(outer))
        }
    };
    let effect = site.forecast.as_ref().map(|it| it.jdk_upgrade);
    text + match (effect, site.fixed_by_jdk24) {
        (Some(UpgradeEffect::Worsens), _) => " JDK 23 and later make this worse.",
        (_, Some(true)) => " JDK 24 and later do not pin here.",
        (Some(UpgradeEffect::RemovesPin), _) => " JDK 26 and later do not pin here.",
        (Some(UpgradeEffect::KeepsPin), _) => " No newer JDK is known to fix this.",
        (_, Some(false)) if pinning == MonitorPinning::BeforeJdk24 => " JDK 24 does not fix this.",
        _ => "",
    }
}

fn upgrade(fix: &LibraryFix) -> String {
    let LibraryFix {
        library, version, ..
    } = fix;
    match &fix.loaded_version {
        _ if fix.is_migration => {
            format!(
                "Migrate to {library} {version} or later, which has other packages and uses locks here."
            )
        }
        Some(loaded) => {
            format!("Upgrade {library} from {loaded} to {version} or later, which uses locks here.")
        }
        None => format!(
            "{library} uses locks here from {version}. The loaded version could not be told; if it is older, upgrade it."
        ),
    }
}

fn general(cause: Cause, site: &HeldSite, pool: Option<Pool>) -> String {
    let caller = place(site.place());
    let file = site.endpoint.as_ref().map(endpoint);
    match cause {
        Cause::NativeCall => format!(
            "In {caller}, give the native call to a bounded pool of platform threads, and let the virtual \
             thread wait for the result."
        ),
        Cause::NativeFrame => format!(
            "{caller} blocks in Java that native code has called. Block outside that call, or make it from a \
             bounded pool of platform threads."
        ),
        Cause::ClassLoad => {
            format!(
                "Load the classes that {caller} uses at start-up, or keep the class loader from blocking."
            )
        }
        Cause::CriticalSection => format!(
            "The JDK pins here on purpose. Reduce the contention for what {caller} waits for, or call it \
             from a platform thread."
        ),
        Cause::FileIo => format!(
            "File and pipe calls keep their carrier. In {caller}, give slow ones to a bounded pool of platform \
             threads. A Semaphore with fewer permits than {} would free a carrier, and leave them slow.",
            pool.map_or("there are carriers".into(), |pool| format!(
                "the parallelism of {}",
                pool.parallelism
            ))
        ),
        Cause::JdkBlocking => format!(
            "This JDK call blocks in native code. In {caller}, give it to a bounded pool of platform threads, \
             and cache the answer if it is a name look-up."
        ),
        Cause::PageFault => format!(
            "The thread waits while {} is read from disk. If that fits in memory, load it at start-up. \
             Otherwise run {caller} on a bounded pool of platform threads.{}",
            file.as_deref().unwrap_or("a mapped file or swapped memory"),
            if file.is_some() {
                ""
            } else {
                " Check that the host is not swapping."
            }
        ),
        // All but `Unknown` always get a remedy of their own.
        Cause::MonitorHeld
        | Cause::MonitorEnter
        | Cause::ObjectWait
        | Cause::ClassInit
        | Cause::Unknown => {
            "The reason could not be established. `pinwatch watch` shows each hold's system call."
                .into()
        }
    }
}

fn monitor(code: MonitorCode, site: &HeldSite) -> String {
    let named = |caller: Option<&Frame>| caller.map_or("its caller".into(), method);
    match code {
        MonitorCode::Application => {
            let frame = site.guilty_frame.as_deref().or(site.frame.as_deref());
            in_application(site.cause, place(frame))
        }
        MonitorCode::Library { frame, caller } => in_library(site, frame, &named(caller)),
        MonitorCode::Callback { frame, callback } => format!(
            "{} holds a monitor while it runs {}. Move the blocking call out of that method.",
            with_library(frame),
            method(callback)
        ),
        MonitorCode::MapComputation { frame, is_caffeine } => {
            in_map(site.cause, &method(frame), is_caffeine)
        }
        MonitorCode::Jdk { frame, caller } => in_jdk(site.cause, &method(frame), &named(caller)),
    }
}

fn in_library(site: &HeldSite, frame: &Frame, caller: &str) -> String {
    let offload = "make that call from a bounded pool of platform threads";
    let place = with_library(frame);
    match (&site.library_fix, site.cause) {
        (Some(fix), _) => format!("{} Until then, change {caller} to {offload}.", upgrade(fix)),
        (None, Cause::MonitorEnter) => format!(
            "{place} waits for a monitor. Change {caller} so that fewer threads share that object, or to {offload}."
        ),
        (None, Cause::ObjectWait) => {
            format!("{place} uses Object.wait. Change {caller} to {offload}.")
        }
        (None, _) => format!("{place} blocks under a monitor. Change {caller} to {offload}."),
    }
}

/// Such as `Command.executeQuery in h2 2.1.214`.
fn with_library(frame: &Frame) -> String {
    match frame.library.as_deref().filter(|_| !frame.app) {
        Some(jar) => format!("{} in {}", method(frame), library(jar)),
        None => method(frame),
    }
}

fn in_application(cause: Cause, place: &str) -> String {
    match cause {
        Cause::MonitorEnter => format!(
            "Shorten what the holder does under the monitor that {place} enters, or use a \
             ReentrantLock, whose waiters free their carriers."
        ),
        Cause::ObjectWait => format!(
            "Replace wait and notify in {place} with a ReentrantLock and a Condition, or with a \
             BlockingQueue."
        ),
        _ => format!(
            "Move the blocking call out of the synchronized code in {place}, or use a \
             ReentrantLock there."
        ),
    }
}

fn in_map(cause: Cause, place: &str, is_caffeine: bool) -> String {
    let future = if is_caffeine {
        "using Caffeine's AsyncCache"
    } else {
        "storing a CompletableFuture in the map"
    };
    match cause {
        Cause::MonitorEnter => format!(
            "{place} waits while another thread computes a value. Do that work outside the map, \
             for instance by {future}."
        ),
        _ => format!(
            "{place} holds a monitor while it runs your function. Do the blocking work outside \
             it, for instance by {future}."
        ),
    }
}

fn in_jdk(cause: Cause, place: &str, caller: &str) -> String {
    match cause {
        Cause::MonitorEnter => format!(
            "{place} is the JDK's, and waits for a monitor. Shorten what the holder does under it, \
             or change {caller} so that fewer threads share that object."
        ),
        Cause::ObjectWait => format!(
            "{place} is the JDK's, and uses Object.wait. Change {caller} to wait for a Future, a \
             CountDownLatch or a BlockingQueue, which free the carrier."
        ),
        _ => format!(
            "{place} is the JDK's, and holds a monitor around the blocking call. Change {caller} \
             to block outside it, or to use a class that takes no monitor."
        ),
    }
}

fn outer_monitors(holders: &[&Frame]) -> String {
    let more = match holders.len() {
        0 => return String::new(),
        1..=NAMED_MONITORS => "",
        _ => " and others",
    };
    let names = holders
        .iter()
        .take(NAMED_MONITORS)
        .copied()
        .map(with_library);
    format!(
        " The pin remains as long as a monitor is also held in {}{more}, so change that too.",
        Vec::from_iter(names).join(", ")
    )
}
