//! The lines of an episode, apart from its stack.

use super::page::TextPage;
use super::stack;
use crate::model::{Ending, Episode, Futex, FutexOutcome, Syscall};
use crate::wording::{self, phrases};

pub(super) fn summary(episode: &Episode, was_open: bool, site: u64) -> String {
    let lower_bound = episode.began_before_attach || episode.ending == Some(Ending::Lost);
    let thread = match &episode.virtual_thread {
        Some(thread) => wording::thread(thread.id, thread.name.as_deref()),
        None => "an unknown thread".into(),
    };
    let carrier = match &episode.carrier.name {
        Some(name) if !name.is_empty() => name.clone(),
        _ => format!("tid {}", episode.carrier.tid),
    };
    let state = match episode.ending {
        None => "  STILL OPEN",
        Some(Ending::Finished | Ending::Unknown) if was_open => "  now closed",
        Some(Ending::Finished | Ending::Unknown) => "",
        Some(Ending::Exited) => "  closed: the carrier exited",
        Some(Ending::Lost) => "  closed: its end was lost",
    };
    format!(
        "{}  pid {}  {}{}  {}  {thread} on {carrier}{state}  [site {site}]",
        wording::time_of_day(episode.start_time),
        episode.pid,
        if lower_bound { "at least " } else { "" },
        wording::duration(episode.duration_ns),
        episode.cause.name(),
    )
}

/// What the thread waits for, and who is in its way.
pub(super) fn write_wait(page: &mut TextPage, episode: &Episode, owner_stack_shown: bool) {
    if let Some(trace) = &episode.trace {
        detail(
            page,
            "trace",
            &format!("{}, span {}", trace.trace_id, trace.span_id),
        );
    }
    if let Some(resource) = &episode.waits_for {
        detail(page, "waits for", &wording::resource(resource));
    }
    if let Some(owner) = &episode.owner {
        let label = phrases::owned_by(episode.waits_for.as_ref());
        detail(page, label, &phrases::info(owner));
        match &owner.stack {
            Some(stack) if owner_stack_shown => {
                page.line(2, format!("at {}, as above", stack::place(stack)));
            }
            Some(stack) => stack::write(page, 2, stack),
            None => {}
        }
    }
    if let Some(waiter) = &episode.first_waiter {
        detail(page, "next in line", &phrases::info(waiter));
        if let Some(stack) = &waiter.stack {
            page.line(2, format!("at {}", stack::place(stack)));
        }
    }
    // The first link is this thread and the second its owner, both shown above. So the chain adds
    // something only if the owner waits too.
    let mut others = episode.wait_chain.iter().skip(1);
    if others.any(|link| link.resource.is_some() || link.dependency.is_some()) {
        page.line(1, "wait chain:");
        for link in &episode.wait_chain {
            page.line(2, phrases::link(link));
        }
    }
}

/// Where the carrier slept, below Java.
pub(super) fn write_calls(page: &mut TextPage, episode: &Episode) {
    if let Some(call) = &episode.native_call {
        detail(page, "native call", &phrases::native_call(call));
        stack::write_native(page, 2, Some(call));
    }
    // A system call names its own.
    let is_named = episode
        .syscall
        .as_ref()
        .is_some_and(|call| call.path.is_some() || call.peer.is_some());
    if let Some(endpoint) = episode.endpoint.as_ref().filter(|_| !is_named) {
        detail(page, "waits on", &wording::stalls::endpoint(endpoint));
    }
    if let Some(call) = &episode.syscall {
        detail(page, "syscall", &syscall(call));
    }
}

/// What bears on the fix: further causes, compensation, and whether JDK 24 helps.
pub(super) fn write_outlook(page: &mut TextPage, episode: &Episode) {
    if !episode.other_causes.is_empty() {
        let names = Vec::from_iter(episode.other_causes.iter().map(|cause| cause.name()));
        detail(page, "other causes", &names.join(", "));
    }
    if episode.compensated == Some(true) {
        detail(page, "compensated", "the JDK asked for a spare carrier");
    }
    match episode.fixed_by_jdk24 {
        Some(true) => detail(page, "JDK 24+", "fixes this pin"),
        Some(false) => detail(page, "JDK 24+", "does not fix this pin"),
        None => {}
    }
}

fn detail(page: &mut TextPage, label: &str, text: &str) {
    page.line(1, format!("{label}: {text}"));
}

fn syscall(call: &Syscall) -> String {
    let mut text = call
        .name
        .clone()
        .unwrap_or_else(|| format!("number {}", call.number));
    text.extend(call.futex.iter().map(futex));
    text.extend(call.path.iter().map(|path| format!(", file {path}")));
    text.extend(call.peer.iter().map(|peer| format!(", peer {peer}")));
    text
}

fn futex(futex: &Futex) -> String {
    let waker = match &futex.waker {
        Some(thread) => Some(wording::thread(thread.id, thread.name.as_deref())),
        None => futex.waker_tid.map(|tid| format!("tid {tid}")),
    };
    let outcome = match (futex.outcome, waker) {
        (Some(FutexOutcome::TimedOut), _) => ", timed out".into(),
        (Some(FutexOutcome::Interrupted), _) => ", interrupted".into(),
        (_, Some(waker)) => format!(", woken by {waker}"),
        (Some(FutexOutcome::Woken), None) => ", woken".into(),
        (None, None) => String::new(),
    };
    format!(" on {:#x}{outcome}", futex.address)
}
