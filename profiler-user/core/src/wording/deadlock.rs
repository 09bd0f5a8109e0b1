//! The summary of a deadlock, and what to do about a cycle.

use super::names::{self, method, short_class, thread};
use crate::jdk::is_reentrant_lock;
use crate::jdk_waits::is_join;
use crate::model::{
    Deadlock, DeadlockKind, Dependency, Link, Resource, ResourceKind, ThreadState, Waiter, Waits,
};

const DESCRIBED_CHAINS: usize = 3;
const NAMED_PLACES: usize = 4;

/// `chains` has one wait chain for each resource, with the number of carriers that wait for it. That
/// is zero for a cycle that holds up no carrier.
pub fn deadlock(waits: &Waits, chains: &[(&[Link], usize)], carriers: usize) -> String {
    let (described, others) = chains.split_at(chains.len().min(DESCRIBED_CHAINS));
    let mut sentences = Vec::new();
    for (chain, count) in described {
        let noun = if carriers == 1 { "carrier" } else { "carriers" };
        let verb = if *count == 1 { "waits" } else { "wait" };
        let awaited = awaited(&chain[0]);
        let first = &chain[0].waiter.thread;
        sentences.push(match count {
            0 => format!(
                "{} waits for {awaited}.",
                thread(first.id, first.name.as_deref())
            ),
            _ => format!("{count} of {carriers} {noun} {verb} for {awaited}."),
        });
        sentences.extend((0..chain.len()).filter_map(|index| step(waits, chain, index)));
    }
    if let count @ 1.. = others.iter().map(|(_, count)| count.max(&1)).sum::<usize>() {
        sentences.push(format!("{count} more wait for other things."));
    }
    sentences.join(" ")
}

/// For a deadlock that [is a cycle](Deadlock::is_cycle).
pub fn deadlock_advice(deadlock: &Deadlock) -> String {
    let is_awaited = |link: &&Link| {
        let owner = Some(Dependency::Owner(link.waiter.thread.id));
        deadlock.links.iter().any(|other| other.dependency == owner)
    };
    let cycle = Vec::from_iter(deadlock.links.iter().filter(is_awaited));
    let mut places = Vec::new();
    for stack in cycle.iter().flat_map(|link| &link.waiter.stack) {
        let place = stack.app_frame().or(stack.place()).map(method);
        places.extend(place.filter(|place| !places.contains(place) && places.len() < NAMED_PLACES));
    }
    let paths = match places.is_empty() {
        true => "these threads' code".into(),
        false => format!("the code that leads to {}", places.join(" and ")),
    };
    let takes_lock = |link: &&&Link| {
        let kind = link.resource.as_ref().map(|it| it.kind);
        matches!(
            kind,
            Some(ResourceKind::Monitor | ResourceKind::Synchronizer)
        ) && !is_joining(link)
    };
    let change = match cycle.iter().filter(takes_lock).count() {
        _ if deadlock.kind == DeadlockKind::ClassInit => {
            "initialise these classes from one thread at start-up, or keep their initialisers from waiting for \
             each other. A newer JDK".into()
        }
        0 => format!("change {paths}, so that threads do not wait for each other's end or result. A newer JDK"),
        locks if locks == cycle.len() => {
            format!("take these locks in one order everywhere, starting with {paths}. A newer JDK or another kind of lock")
        }
        _ => format!(
            "change {paths}, so that no thread waits for another while it holds a lock. A newer JDK or another kind of lock"
        ),
    };
    format!("Restart the JVM. Then {change} would deadlock too.")
}

/// Says who has what `chain[index]` waits for, and what that thread does.
fn step(waits: &Waits, chain: &[Link], index: usize) -> Option<String> {
    let link = &chain[index];
    let dependency = link.dependency?;
    if dependency == Dependency::Poller {
        return Some(
            "The JDK's socket poller is itself a virtual thread, and cannot get a carrier.".into(),
        );
    }
    let other = &waits.threads.get(&dependency.thread_id()?)?.info;
    let name = thread(other.thread.id, other.thread.name.as_deref());
    let who = match (dependency, link.resource.as_ref().map(|it| it.kind)) {
        (Dependency::Owner(_), Some(ResourceKind::ClassInit)) => {
            format!("It is being initialised by {name}")
        }
        (Dependency::Owner(_), _) if is_joining(link) => format!("That is {name}"),
        (Dependency::Owner(_), Some(ResourceKind::Blocker)) => format!("It is being run by {name}"),
        (Dependency::Owner(_), _) => format!("It is held by {name}"),
        _ if awaits_free_lock(&waits.threads[&link.waiter.thread.id]) => {
            format!("It is free. Next in line is {name}")
        }
        _ => format!("Next in line is {name}"),
    };
    let is_cycle = chain
        .iter()
        .any(|it| it.waiter.thread.id == other.thread.id);
    Some(match chain.get(index + 1) {
        Some(next) if next.dependency != Some(Dependency::Carrier) => {
            format!("{who}, which waits for {}.", awaited(next))
        }
        Some(_) if other.state == Some(ThreadState::Queued) => {
            format!("{who}, which cannot get a carrier.")
        }
        Some(_) => format!("{who}, which is unmounted and cannot get a carrier."),
        None if is_cycle => format!("{who}, which closes the cycle."),
        None => format!("{who}."),
    })
}

/// Only a `ReentrantLock` is known to be free when it has no owner. A `Semaphore`, say, never has one.
fn awaits_free_lock(waiter: &Waiter) -> bool {
    let class = waiter.resource.as_ref().and_then(|it| it.class.as_deref());
    let mut dependencies = waiter.dependencies.iter();
    class.is_some_and(is_reentrant_lock)
        && !dependencies.any(|dependency| matches!(dependency, Dependency::Owner(_)))
}

/// The next sentence says who holds or initialises "it", so this names the monitor or the class
/// itself, and not the notification or the initialisation.
fn awaited(link: &Link) -> String {
    if is_joining(link) {
        return "the end of a thread".into();
    }
    let Some(resource) = &link.resource else {
        return "something unknown".into();
    };
    let class = resource.class.as_deref().unwrap_or("an unknown class");
    let kind = match resource.kind {
        ResourceKind::ClassInit => return format!("class {class}"),
        ResourceKind::Notification => ResourceKind::Monitor,
        kind => kind,
    };
    names::resource(&Resource {
        kind,
        class: Some(short_class(class).into()),
        address: resource.address,
    })
}

fn is_joining(link: &Link) -> bool {
    let is_monitor_entry = link
        .resource
        .as_ref()
        .is_some_and(|it| it.kind == ResourceKind::Monitor);
    !is_monitor_entry && link.waiter.stack.as_ref().is_some_and(is_join)
}
