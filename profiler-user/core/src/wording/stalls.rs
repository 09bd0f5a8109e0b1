//! Sentences on bottlenecks, their holders, and thread growth.

use super::names::{method, place, resource, thread};
use super::numbers::{counted, duration, number};
use super::phrases;
use crate::jdk::{IoCall, io_call};
use crate::model::{Bottleneck, BottleneckKind, Endpoint, EndpointKind, Holder, ThreadGrowth};

/// A rate below this, for each second, is none.
const LEAST_RATE: f64 = 0.05;

pub(super) const SYMPTOM: &str = "A JVM that hardly runs is slow at every lock and pool, so those waits may be only a \
    symptom. Check again once its carriers get to run.";

/// `is_past` is for one that was gone by the end of the observation.
pub fn bottleneck(bottleneck: &Bottleneck, is_past: bool) -> String {
    let Bottleneck { name, waiting, .. } = bottleneck;
    let place = place(bottleneck.place());
    if is_past {
        let threads = counted(*waiting, "thread", "threads");
        return format!("Earlier in the observation, {threads} waited for {name} in {place}.");
    }
    let passing = bottleneck.passing_per_second;
    let wait = estimate(bottleneck.wait_ns);
    // Those that pass may have timed out, so they only "leave".
    let flow = match (
        bottleneck.growth_per_second >= LEAST_RATE,
        passing >= LEAST_RATE,
    ) {
        (true, false) => format!(
            "{} more arrive each second and none gets through",
            rate(bottleneck.growth_per_second)
        ),
        (false, false) if *waiting == 1 => format!("it has waited for at least {wait}"),
        (false, false) => format!("none has got through for at least {wait}"),
        (true, true) => format!(
            "{} arrive each second and only {} leave, so a new one waits about {wait}",
            rate(bottleneck.growth_per_second + passing),
            rate(passing)
        ),
        (false, true) => format!("{} leave each second, after about {wait}", rate(passing)),
    };
    let threads = counted(*waiting, "thread waits", "threads wait");
    format!("{threads} for {name} in {place}; {flow}.")
}

/// Such as `366 waiting, +50/s, 0/s leave, wait about 3.6 s`.
pub fn figures(bottleneck: &Bottleneck) -> String {
    let passing = bottleneck.passing_per_second;
    format!(
        "{} waiting, {}, {}/s leave, wait {} {}",
        number(bottleneck.waiting),
        growth_rate(bottleneck.growth_per_second),
        rate(passing),
        // With neither rate, the wait is the time for which it has been seen.
        if passing.max(bottleneck.growth_per_second) >= LEAST_RATE {
            "about"
        } else {
            "at least"
        },
        estimate(bottleneck.wait_ns)
    )
}

/// Such as `+50/s` or `-2.5/s`.
pub fn growth_rate(per_second: f64) -> String {
    let sign = if per_second <= -LEAST_RATE { '-' } else { '+' };
    format!("{sign}{}/s", rate(per_second.abs()))
}

/// Keeps a decimal below 10.
fn rate(per_second: f64) -> String {
    match per_second {
        LEAST_RATE..9.95 => format!("{per_second:.1}"),
        _ => number(per_second.round() as u64),
    }
}

/// What the threads of a bottleneck wait behind, in a sentence.
pub(super) fn first_holder(bottleneck: &Bottleneck) -> String {
    let Some(holder) = bottleneck.holders.first() else {
        let names = bottleneck.endpoint.iter().map(|it| &*it.name);
        return format!("The child process is {}.", String::from_iter(names));
    };
    let name = thread(holder.info.thread.id, holder.info.thread.name.as_deref());
    let mut text = format!(
        "The threads in {} {}wait behind {}{name}",
        place(bottleneck.place()),
        if bottleneck.holders_inferred {
            "probably "
        } else {
            ""
        },
        such_as(holder)
    );
    let stack = holder.info.stack.as_ref();
    let frame = stack.and_then(|stack| stack.app_frame().or(stack.place()));
    match (activity(bottleneck, holder), frame) {
        (Some(activity), Some(frame)) => {
            text += &format!(", which {activity}, in {}", method(frame))
        }
        (Some(activity), None) => text += &format!(", which {activity}"),
        (None, Some(frame)) => text += &format!(", which is in {}", method(frame)),
        (None, None) => {}
    }
    text + "."
}

/// The line above a holder's stack.
pub fn holder(bottleneck: &Bottleneck, holder: &Holder) -> String {
    let relation = match holder.blocks {
        Some(id) => format!("#{id} waits for"),
        None if bottleneck.holders_inferred => "Probably behind".into(),
        None => "Behind".into(),
    };
    let mut text = format!(
        "{relation} {}{}",
        such_as(holder),
        phrases::info(&holder.info)
    );
    text.extend(activity(bottleneck, holder).map(|activity| format!(", which {activity}")));
    text
}

fn such_as(holder: &Holder) -> String {
    match holder.count {
        0 | 1 => String::new(),
        count => format!("{} threads such as ", number(count)),
    }
}

/// Such as `reads from 192.0.2.7:5432`.
fn activity(bottleneck: &Bottleneck, holder: &Holder) -> Option<String> {
    if bottleneck.kind == BottleneckKind::Pool
        && holder.waits_for.is_some()
        && holder.waits_for == bottleneck.waits_for
    {
        return Some("waits for another from the same pool".into());
    }
    let Some(endpoint) = &holder.endpoint else {
        return Some(format!(
            "waits for {}",
            resource(holder.waits_for.as_ref()?)
        ));
    };
    let verb = match holder.info.stack.as_ref().and_then(io_call) {
        _ if endpoint.kind == EndpointKind::Process => "waits for",
        Some(IoCall::Read) => "reads from",
        Some(IoCall::Write) => "writes to",
        Some(IoCall::Connect) => "connects to",
        None if matches!(endpoint.descriptor, Some(1 | 2)) => "writes to",
        None => "waits for",
    };
    Some(format!("{verb} {}", self::endpoint(endpoint)))
}

pub fn endpoint(endpoint: &Endpoint) -> String {
    let name = &endpoint.name;
    let stream = match endpoint.descriptor {
        Some(1) => Some("standard output"),
        Some(2) => Some("standard error"),
        _ => None,
    };
    match (stream, endpoint.kind) {
        (Some(stream), EndpointKind::Pipe) => format!("{stream}, a pipe"),
        (Some(stream), EndpointKind::Socket) => format!("{stream}, a socket"),
        (Some(stream), _) => format!("{stream}, {name}"),
        (None, EndpointKind::Process) => format!("the child process {name}"),
        (None, _) => name.clone(),
    }
}

pub(super) fn growth(growth: &ThreadGrowth) -> String {
    let mut place = place(growth.frame.as_deref()).to_owned();
    // The innermost frame is often a library's or a helper, so this adds the application's frame that calls it.
    let mut callers = growth
        .stack
        .frames
        .iter()
        .filter(|frame| frame.is_outside_jdk() && Some(frame.name()) != growth.frame);
    let caller = callers.clone().find(|frame| frame.app).or(callers.next());
    place.extend(caller.map(|frame| format!(" under {}", method(frame))));
    format!(
        "The threads in {place} keep growing in number: {} now, and {} more each second. If nothing \
         ends them, they will fill the heap.",
        number(growth.threads),
        rate(growth.growth_per_second)
    )
}

pub fn advice(kind: BottleneckKind) -> &'static str {
    match kind {
        BottleneckKind::Lock => {
            "One thread at a time gets this lock, so more carriers will not help. Move the slow call \
             out from under it, give that call a time limit, or split the lock."
        }
        BottleneckKind::ClassInit => {
            "Every thread that uses the class waits for its static initialiser. Move the slow work out \
             of it, or initialise the class at start-up."
        }
        BottleneckKind::Pool => {
            "Look at what the pool's holders do. Give back before a slow call, and never borrow while \
             holding: a larger pool only delays that. Limit the wait, or the requests that are let in."
        }
        BottleneckKind::Queue => {
            "The queue's consumer is slower than its producers. Speed up or unblock the consumer, or \
             drop or refuse work when the queue is full."
        }
        BottleneckKind::Executor => {
            "The executor has too few threads for tasks that block. Run them on \
             Executors.newVirtualThreadPerTaskExecutor(), or on a larger executor of their own."
        }
        BottleneckKind::Future => {
            "All of them need the result of one task. Give that task and the wait for it a time limit, \
             or serve the previous result meanwhile."
        }
        BottleneckKind::Cycle => {
            "This would be a deadlock but for a time limit. Take the locks in one order everywhere, \
             and do not wait for another thread while holding one."
        }
        BottleneckKind::FreeLock => {
            "The lock is free and its first waiter was not woken, so it may never recover: restart the \
             JVM. Look for a StackOverflowError or an OutOfMemoryError during an unlock."
        }
        BottleneckKind::ChildProcess => {
            "The child process cannot end until its output is read. Read both of its streams before \
             waitFor, or redirect them with ProcessBuilder."
        }
        BottleneckKind::ShutdownHook => {
            "The JVM is exiting, and cannot until its shutdown hooks end. Give the hook's wait a time \
             limit, and never call System.exit from a hook or from a thread that one waits for."
        }
        BottleneckKind::Unknown => "A newer pinwatch has advice for this kind of bottleneck.",
    }
}

/// A wait that is worked out from rates deserves no fractions of a second.
fn estimate(wait_ns: u64) -> String {
    match wait_ns / 100_000_000 {
        tenths @ 95..1200 => format!("{} s", (tenths + 5) / 10),
        tenths @ 10..95 => format!("{}.{} s", tenths / 10, tenths % 10),
        _ => duration(wait_ns).to_string(),
    }
}
