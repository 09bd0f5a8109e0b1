//! The sentences of each [`Note`].

use super::names::{method, place, short_class, short_frame, thread};
use super::numbers::{counted, number, percent};
use super::{deadlock_advice, harm, stalls, summary};
use crate::model::{
    Cause, Finding, Note, ParkedThreads, ThreadInfo, ThreadState, Throttling, timestamp,
};

const GC_ADVICE: &str = "Look at the GC log, the heap size and the allocation rate.";

impl From<Note<'_>> for Finding {
    fn from(note: Note) -> Self {
        Self {
            code: note.code().into(),
            text: text(note),
        }
    }
}

fn text(note: Note) -> String {
    match note {
        Note::RecordingCutShort => {
            "The recording was cut short, so this covers only the time before the cut.".into()
        }
        Note::RecordingContinues => {
            "The file goes on with another recording, which this does not cover.".into()
        }
        Note::DeadlockEnded(deadlock) => {
            let time = timestamp(deadlock.detected_time);
            format!("A deadlock at {time} has ended: {}", deadlock.summary)
        }
        Note::Incident {
            verdict,
            start,
            end,
        } => {
            let [start, end] = [start, end].map(timestamp);
            format!("It was {} from {start} to {end}.", verdict.name())
        }
        Note::Limitation(limitation) => format!("{limitation}."),
        Note::Deadlock(deadlock) => deadlock.summary.clone(),
        Note::PartialDeadlock(deadlock) => format!("{} Other carriers can still run.", deadlock.summary),
        Note::DeadlockAdvice(deadlock) => deadlock_advice(deadlock),
        Note::Halted {
            halt,
            observed_ns,
            pid,
        } => summary::halt(halt, observed_ns, pid),
        Note::PoolAtMaximum(pool) => format!(
            "The pool is at its maximum of {} carriers, so no further hold gets a spare one.",
            pool.maximum
        ),
        Note::PoolNearMaximum(pool) => format!(
            "The pool has {} carriers and is near its maximum of {}, where work will start to queue.",
            pool.size, pool.maximum
        ),
        Note::SafepointTime(None) => GC_ADVICE.into(),
        Note::SafepointTime(Some((part_ns, total_ns))) => format!(
            "GC and other safepoints stop carriers for {} of their time. {GC_ADVICE}",
            percent(part_ns, total_ns)
        ),
        Note::CpuWaitTime { share: None, throttling } => cpu_shortage(throttling),
        Note::CpuWaitTime { share: Some((part_ns, total_ns)), throttling } => format!(
            "Carriers spend {} of their time waiting for a CPU. {}",
            percent(part_ns, total_ns),
            cpu_shortage(throttling)
        ),
        Note::ThreadLocal { supplier, cpu_ns, sampled_ns } => format!(
            "{} of the CPU time builds the initial value of a ThreadLocal, in {}. Each new virtual \
             thread builds its own. Share one immutable value, or keep a bounded pool of them.",
            percent(cpu_ns, sampled_ns),
            short_frame(supplier)
        ),
        Note::Bottleneck { bottleneck, is_past } => stalls::bottleneck(bottleneck, is_past),
        Note::BottleneckHolder(bottleneck) => stalls::first_holder(bottleneck),
        Note::BottleneckIsSymptom => stalls::SYMPTOM.into(),
        Note::BottleneckAdvice(kind) => stalls::advice(kind).into(),
        Note::ThreadGrowth(growth) => stalls::growth(growth),
        Note::ThreadsSampled => {
            "There are too many threads to follow them all, so counts and rates are estimates from a sample.".into()
        }
        Note::CpuBetweenPauses(cpu_use) => {
            format!("Between pauses, carriers {}.", summary::on_cpu(cpu_use))
        }
        Note::NoPreemption => {
            "A virtual thread keeps its carrier until it blocks. Park instead of spinning or \
             yielding, and give long computations a bounded pool of platform threads."
                .into()
        }
        Note::LockHolder {
            owner,
            cause,
            frame,
        } => lock_holder(owner, cause, place(frame)),
        Note::QueuedThreads { examples, count } => {
            let names = examples.iter().map(|it| thread(it.id, it.name.as_deref()));
            let names = Vec::from_iter(names).join(", ");
            match count.saturating_sub(examples.len() as u64) {
                0 => format!("Waiting for a carrier: {names}."),
                rest => format!("Waiting for a carrier: {names} and {} more.", number(rest)),
            }
        }
        Note::PoolGrew {
            carriers,
            cause,
            frame,
        } => format!(
            "The pool grew by {} to make up for {} in {}.",
            counted(carriers.into(), "carrier", "carriers"),
            cause.name(),
            place(frame)
        ),
        Note::SpareCarriers { pool, cause, frame } => format!(
            "The pool has grown from {} to {} carriers. Spare ones now make up for {} in {}.",
            pool.parallelism,
            pool.size,
            cause.name(),
            place(frame)
        ),
        Note::SerialLock(site) => harm::serial_lock(site),
        Note::WorseAfterUpgrade(site) => harm::worse_after_upgrade(site),
        Note::Jdk24Share {
            percent,
            is_lower_bound,
        } => {
            let part = match percent {
                0 => "none".into(),
                _ if is_lower_bound => format!("at least {percent}%"),
                _ => format!("{percent}%"),
            };
            format!("JDK 24 or later would remove {part} of the held time.")
        }
        Note::ParkedThreads(threads) => parked_threads(&threads),
        Note::RecordsLost(count) => format!(
            "{} lost, so the sites may be incomplete.",
            counted(count, "record was", "records were")
        ),
        Note::UncapturedHolds(count) => format!(
            "{} counted without a stack, and shared out among the sites.",
            counted(count, "short hold was", "short holds were")
        ),
        Note::UntrackedThreads => {
            "This JVM does not track all virtual threads, so only those of executors and task \
             scopes were counted."
                .into()
        }
        Note::CustomScheduler => {
            "Virtual threads run on a scheduler that is not the JDK's, whose queue cannot be read."
                .into()
        }
        Note::MissedCarriers(count) => format!(
            "{} went unseen for a time, so held time and episodes may be missing.",
            counted(count.into(), "carrier", "carriers")
        ),
        Note::NoCpuSamples => {
            "No timer interrupt sampled the carriers, as on a nohz_full CPU. All their CPU time \
             counts as running, and no stack shows where it went."
                .into()
        }
        Note::JvmEnded => "The JVM has ended.".into(),
        Note::CensusLate => {
            "The virtual threads were not counted in time; `pinwatch threads` does that.".into()
        }
        Note::ObservationIncomplete { seen, wanted } => format!(
            "Only {:.1} s of the {:.1} s were seen: pinwatch was held up, or the JVM's memory is not answering.",
            seen.as_secs_f64(),
            wanted.as_secs_f64()
        ),
    }
}

fn cpu_shortage(throttling: Option<Throttling>) -> String {
    match throttling {
        Some(throttling) => format!(
            "The JVM is throttled by its CPU quota in {} of periods. Raise the quota, or use less CPU.",
            percent(throttling.throttled_periods, throttling.periods)
        ),
        None => {
            "No CPU quota was seen to cause that, so look for busy neighbours on this host, or \
                 for more carriers than CPUs."
                .into()
        }
    }
}

fn lock_holder(owner: &ThreadInfo, cause: Cause, place: &str) -> String {
    let kind = if owner.thread.is_virtual {
        "Virtual"
    } else {
        "Platform"
    };
    let name = thread(owner.thread.id, owner.thread.name.as_deref());
    let role = match cause {
        Cause::ClassInit | Cause::ClassLoad => "is preparing the class",
        _ => "holds the lock",
    };
    let mut text = format!("{kind} thread {name} {role} that {place} waits for");
    if let Some(frame) = owner.stack.as_ref().and_then(|stack| stack.place()) {
        text += &format!(", and was seen in {}", method(frame));
    }
    text + "."
}

fn parked_threads(threads: &ParkedThreads) -> String {
    let estimate = match threads.census {
        census if census.is_sampled() => "About ",
        census if census.at_least => "At least ",
        _ => "",
    };
    let mut text = format!("{estimate}{} virtual threads wait", number(threads.count));
    if let Some(pooled) = threads.pooled {
        let frame = threads.group.stack.app_frame().or(threads.caller);
        return format!(
            "{text} for {pooled} in {}.",
            method(frame.unwrap_or(threads.frame))
        );
    }
    match (threads.group.waits_for.as_deref(), threads.group.state) {
        (None, _) => {}
        (Some("java.lang.Class"), Some(ThreadState::Blocked)) => {
            text += " for the monitor of a class"
        }
        (Some(class), Some(ThreadState::Blocked)) => {
            text += &format!(" for the monitor of {}", short_class(class))
        }
        (Some(class), _) => text += &format!(" on {}", short_class(class)),
    }
    text += &format!(" in {}", method(threads.frame));
    if let Some(caller) = threads.caller {
        text += &format!(", with callers such as {}", method(caller));
    }
    text + "."
}
