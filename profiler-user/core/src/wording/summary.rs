//! The verdict in a sentence.

use super::names::{self, method, short_frame};
use super::numbers::{counted, duration, percent};
use super::{harm, stalls};
use crate::model::{
    Cause, CpuActivity, CpuUse, Deadlock, Dependency, Diagnosis, Finding, Halt, HaltKind, Reason,
    ReasonFacts, Verdict, ratio,
};

/// From this share of the held time, the costliest site is named as the only one.
const SOLE_SHARE: f64 = 0.95;

/// The first finding of `diagnosis`, whose figures it quotes.
pub fn reason(reason: Reason, diagnosis: &Diagnosis, facts: ReasonFacts) -> Finding {
    let cpu_use = facts.cpu_use;
    let time = &diagnosis.time;
    let of_total = |part_ns| percent(part_ns, time.total_ns());
    let up_to = |longest_ns| format!(", for up to {}", duration(longest_ns));
    let is_about_carriers = matches!(
        reason.verdict(),
        Verdict::Starved | Verdict::Saturated | Verdict::Pinning
    );
    let wait = diagnosis.carrier_wait.filter(|_| is_about_carriers);
    let (one, many) = match wait {
        Some(_) => ("of them queues", "of them queue"),
        None => ("virtual thread queues", "virtual threads queue"),
    };
    let queued = counted(diagnosis.queued().unwrap_or_default(), one, many);
    let text = match reason {
        Reason::Deadlocked => format!(
            "Every carrier is stuck in a deadlock{}, so no virtual thread can run.{}",
            top_place(diagnosis),
            behind_deadlock(facts.behind_cycles)
        ),
        Reason::ThreadsDeadlocked => diagnosis.deadlock.iter().map(|it| threads_deadlocked(it, diagnosis, facts.behind_cycles)).collect(),
        Reason::Bottlenecked => diagnosis.bottlenecks.iter().take(1).map(|worst| stalls::bottleneck(worst, facts.are_bottlenecks_past)).collect(),
        Reason::CarriersUnseen => {
            "No deadlock or bottleneck was found, but the carriers could not be watched, so they may be held or busy.".into()
        }
        Reason::Undecided => {
            "Several threads wait for one thing, and were not followed for long enough to tell whether \
             they get through. Observe for longer.".into()
        }
        Reason::Halted => diagnosis
            .halt
            .iter()
            .map(|it| halt(it, diagnosis.duration_ns, diagnosis.jvm.pid))
            .collect(),
        Reason::Starved => format!("{queued} because carriers are {}.", held(diagnosis)),
        Reason::Collecting => format!(
            "{queued} because carriers are stopped for GC or other safepoints {} of the time.",
            of_total(time.safepoint_ns)
        ),
        Reason::ShortOfCpu => format!(
            "{queued} because the JVM is short of CPU: carriers spend {} of their time waiting for a CPU{}.",
            of_total(time.cpu_wait_ns),
            cpu_use.map(on_cpu).map_or_else(String::new, |spot| format!(
                ", and otherwise {spot}"
            ))
        ),
        Reason::Busy => format!(
            "{queued} because carriers {}.",
            cpu_use.map_or_else(|| "are busy computing".into(), on_cpu)
        ),
        Reason::Pinning => format!(
            "Carriers are {}{}, {}.",
            held(diagnosis),
            diagnosis.longest_ns().map_or_else(String::new, up_to),
            match diagnosis.queued() {
                None => "and the queue could not be read",
                Some(0) if facts.has_crowd => "but threads do not queue for a carrier",
                Some(0) => "but work is not queueing yet",
                Some(_) => "but work queues only in bursts",
            }
        ),
        Reason::Lost => format!(
            "No problem was seen, but {} lost, so one may have been missed.",
            counted(diagnosis.lost, "record was", "records were")
        ),
        Reason::TooShort if diagnosis.duration_ns == 0 => {
            "Nothing was seen of this JVM, so there is no verdict.".into()
        }
        Reason::TooShort => format!(
            "Only {} was seen, which is too little for a verdict.",
            duration(diagnosis.duration_ns)
        ),
        Reason::QueueUnread => {
            "Carriers are hardly held, but the scheduler's queue could not be read, so work may \
             be waiting."
                .into()
        }
        Reason::CustomScheduler => {
            "Virtual threads run on a scheduler that is not the JDK's. Carriers are \
            hardly held, but that scheduler's queue cannot be read, so work may be waiting."
                .into()
        }
        Reason::NoScheduler => "This JVM has started no virtual thread.".into(),
        Reason::Healthy => format!(
            "Carriers are {} idle and {}, and {}.",
            of_total(time.idle_ns),
            match time.held_total_ns() {
                0 => "never held".into(),
                held_ns => format!("{} held", of_total(held_ns)),
            },
            match facts.has_crowd {
                true => "threads do not queue for one",
                false => "work is not queueing",
            }
        ),
    };
    Finding {
        code: reason.name().into(),
        text: match wait {
            Some(wait) => format!("{} {text}", harm::carrier_wait(&wait)),
            None => text,
        },
    }
}

/// For a deadlock that leaves some carriers free, or all.
fn threads_deadlocked(deadlock: &Deadlock, diagnosis: &Diagnosis, behind_cycles: u64) -> String {
    let is_owner = |id| {
        deadlock
            .links
            .iter()
            .any(|link| link.dependency == Some(Dependency::Owner(id)))
    };
    let threads = || deadlock.links.iter().map(|link| &link.waiter);
    let owners_first = threads()
        .filter(|it| is_owner(it.thread.id))
        .chain(threads());
    let mut stacks = owners_first.flat_map(|it| &it.stack);
    let frame = stacks.find_map(|stack| stack.app_frame().or(stack.place()));
    let place = frame.map_or_else(String::new, |frame| format!(" in {}", method(frame)));
    let parallelism = diagnosis.pool.map_or(0, |pool| pool.parallelism);
    let carriers = match deadlock.stuck_carriers {
        0 => "no carrier".into(),
        stuck => format!("{stuck} of {} carriers", deadlock.carriers.max(parallelism)),
    };
    let known = deadlock.links.len() as u64;
    let count = match behind_cycles >= known {
        true => behind_deadlock(behind_cycles),
        false => format!(" At least{}", behind_deadlock(known)),
    };
    format!("Threads are stuck for good in a deadlock{place}, which holds {carriers}.{count}")
}

/// A sentence with a space before it, or nothing if the threads were not counted.
fn behind_deadlock(threads: u64) -> String {
    match threads {
        0 => String::new(),
        _ => format!(
            " {} in it or behind it.",
            counted(threads, "thread is", "threads are")
        ),
    }
}

/// What follows "carriers are".
fn held(diagnosis: &Diagnosis) -> String {
    let time = &diagnosis.time;
    let top_ns = diagnosis.sites.first().map_or(0, |top| top.total_ns);
    let top_share = ratio(top_ns, time.held_total_ns());
    format!(
        "held {} of the time{}",
        percent(time.held_total_ns(), time.total_ns()),
        match top_place(diagnosis) {
            place if place.is_empty() || top_share >= SOLE_SHARE => place,
            place => format!(", most of all{place}"),
        }
    )
}

/// Such as ` in Db.query under Cache.get's monitor`. It names the monitor's frame since the fix goes there.
fn top_place(diagnosis: &Diagnosis) -> String {
    let Some(top) = diagnosis.sites.first().filter(|top| top.frame.is_some()) else {
        return String::new();
    };
    let place = names::place(top.place());
    let guilty = top
        .guilty_frame
        .as_deref()
        .filter(|&guilty| top.cause == Cause::MonitorHeld && Some(guilty) != top.place());
    match (guilty.map(short_frame), &top.library) {
        (Some(guilty), Some(jar)) => format!(
            " in {place}, under the monitor of {guilty} in {}",
            names::library(jar)
        ),
        (Some(guilty), None) => format!(" in {place} under {guilty}'s monitor"),
        (None, _) => format!(" in {place}"),
    }
}

/// What follows "carriers".
pub(super) fn on_cpu(cpu_use: CpuUse) -> String {
    let place = short_frame(cpu_use.frame);
    match cpu_use.activity {
        None => format!("compute in many places, led by {place}"),
        Some(CpuActivity::Computing) => format!("compute or spin in {place}"),
        Some(CpuActivity::Yielding) => format!("loop on Thread.yield in {place}"),
        Some(CpuActivity::Native) => format!("run a native call that never sleeps, in {place}"),
        Some(CpuActivity::Unknown) => format!("are on a CPU in {place}"),
    }
}

pub(super) fn halt(halt: &Halt, observed_ns: u64, pid: u32) -> String {
    let part = percent(halt.duration_ns.min(observed_ns), observed_ns);
    let thread = halt.thread.as_ref();
    let thread = thread.map(|it| names::thread(it.id, it.name.as_deref()));
    match (halt.kind, thread) {
        (HaltKind::Stopped, _) => format!(
            "The JVM was stopped by a signal for {part} of the time. `kill -CONT {pid}` lets a stopped JVM go on."
        ),
        (HaltKind::Unknown, _) => format!("The JVM was kept from running for {part} of the time."),
        (HaltKind::Frozen, _) => format!(
            "The JVM's cgroup was frozen for {part} of the time, as by `docker pause` or a checkpoint."
        ),
        (HaltKind::Debugger, thread) => format!(
            "A debugger held {} for {part} of the time. Resume it there, or disconnect the debugger.",
            thread.map_or("the JVM".into(), |thread| format!("thread {thread}"))
        ),
        (HaltKind::SlowSafepoint, thread) => format!(
            "The JVM's threads stood still for {part} of the time, waiting for {} to reach a safepoint. \
             Look for a long counted loop, a large array operation or a page fault there.",
            thread.map_or("one of them".into(), |thread| format!("thread {thread}"))
        ),
    }
}
