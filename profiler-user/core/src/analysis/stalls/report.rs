//! Describes a crowd that has been judged.

use std::collections::HashSet;

use super::crowds::{Member, WaitingCrowd, by_stack, count};
use super::cycles::awaited_thread;
use super::holders::FoundHolders;
use super::wait_kind::known_pool;
use crate::jdk_waits::uses_semaphore;
use crate::model::{
    Bottleneck, BottleneckKind, DumpedThread, Endpoint, EndpointKind, Frame, Holder, ThreadDump,
    ThreadGrowth, Waiter,
};
use crate::wording;

/// How many distinct stacks of holders are shown, and how many threads behind the first.
const HOLDER_LIMIT: usize = 4;
const CHAIN_LIMIT: usize = 4;

pub(super) struct Flow {
    pub growth_per_second: f64,
    pub passing_per_second: f64,
    /// How long the crowd has been seen to be slow.
    pub slow_ns: u64,
}

impl Flow {
    fn wait_ns(&self, waiting: u64) -> u64 {
        let time_at = |per_second: f64| (waiting as f64 / per_second * 1e9) as u64;
        if self.passing_per_second > 0.0 {
            time_at(self.passing_per_second)
        } else if self.growth_per_second > 0.0 {
            // If threads have arrived at a steady rate, their mean age is half the time that this took.
            time_at(self.growth_per_second).max(self.slow_ns) / 2
        } else {
            self.slow_ns
        }
    }
}

pub(super) fn bottleneck(
    crowd: &WaitingCrowd<'_>,
    current: &FoundHolders<'_>,
    holders: Vec<Holder>,
    dump: &ThreadDump,
    flow: Flow,
) -> Option<Bottleneck> {
    let kind = crowd.kind?;
    let holder_ids: HashSet<u64> = current.threads.iter().map(|holder| holder.id).collect();
    let mut victims = crowd.members.clone();
    // In a cycle every thread is both.
    victims.retain(|member| kind == BottleneckKind::Cycle || !holder_ids.contains(&member.id));
    let example = *by_stack(&victims).first()?.first()?;
    let waits_for = example.thread.waiter.resource.clone();
    let waiting = count(&victims);

    let child = dump
        .blocked_children
        .first()
        .filter(|_| kind == BottleneckKind::ChildProcess);
    let worker = holders
        .first()
        .and_then(|worker| worker.info.thread.name.as_deref());
    Some(Bottleneck {
        kind,
        name: match known_pool(example.stack).filter(|_| kind == BottleneckKind::Pool) {
            Some(name) => name.into(),
            None => wording::awaited_thing(
                kind,
                waits_for.as_ref(),
                example.stack.site(),
                worker,
                uses_semaphore(example.stack),
            ),
        },
        frame: example.stack.place().map(Frame::name),
        app_frame: example.stack.app_frame().map(Frame::source_name),
        waiting,
        growth_per_second: flow.growth_per_second,
        passing_per_second: flow.passing_per_second,
        wait_ns: flow.wait_ns(waiting),
        waits_for,
        endpoint: child.map(|child| Endpoint {
            kind: EndpointKind::Process,
            name: format!("{} (pid {})", child.name, child.pid),
            descriptor: None,
        }),
        holders_inferred: matches!(kind, BottleneckKind::Pool | BottleneckKind::Queue)
            && !holders.is_empty(),
        holders,
        stack: example.stack.clone(),
    })
}

/// One thread for each distinct stack, and then the chain of threads that the first waits for.
pub(super) fn holders(
    threads: &[Member<'_>],
    dump: &ThreadDump,
    endpoint: &dyn Fn(&Waiter) -> Option<Endpoint>,
) -> Vec<Holder> {
    let describe = |thread: &DumpedThread, count, blocks| Holder {
        info: thread.waiter.info.clone(),
        count,
        blocks,
        waits_for: thread.waiter.resource.clone(),
        endpoint: endpoint(&thread.waiter),
    };
    let groups = by_stack(threads);
    let mut holders = Vec::from_iter(
        groups
            .iter()
            .take(HOLDER_LIMIT)
            .map(|group| describe(group[0].thread, count(group), None)),
    );
    let mut last = groups.first().map(|group| group[0].thread);
    for _ in 0..CHAIN_LIMIT {
        let Some(waiter) = last.map(|thread| &thread.waiter) else {
            break;
        };
        let is_new = |id: &u64| holders.iter().all(|holder| holder.info.thread.id != *id);
        last = awaited_thread(waiter)
            .filter(is_new)
            .and_then(|id| dump.threads.get(&id));
        holders.extend(last.map(|thread| describe(thread, 1, Some(waiter.info.thread.id))));
    }
    holders
}

pub(super) fn growth(crowd: &WaitingCrowd<'_>, flow: Flow) -> ThreadGrowth {
    let stack = by_stack(&crowd.members)[0][0].stack;
    ThreadGrowth {
        frame: stack.place().map(Frame::name),
        threads: count(&crowd.members),
        growth_per_second: flow.growth_per_second,
        stack: stack.clone(),
    }
}
