//! What `threads` prints.

use std::io::{self, Write};

use super::page::TextPage;
use super::stack;
use crate::analysis::{is_crowd_at_lock_or_pool, is_jdk_housekeeping};
use crate::model::{Census, ThreadGroup, ThreadState};
use crate::wording::{self, counted, number, phrases};

/// Groups that are shown with their stack. So are later ones that hold a monitor.
const FULL_GROUPS: usize = 5;
const LISTED_GROUPS: usize = 20;
const EXAMPLES: usize = 3;

pub fn write_census(out: &mut impl Write, census: &Census) -> io::Result<()> {
    let mut page = TextPage::default();
    let threads = counted(census.total, "virtual thread", "virtual threads");
    let threads = format!("{}{threads}{}", phrases::at_least(census), states(census));
    let pod = census
        .pod
        .as_ref()
        .map(|pod| format!(" in pod {}", pod.full_name()));
    page.wrap(
        "",
        format!(
            "pid {}{} has {threads}.",
            census.pid,
            pod.unwrap_or_default()
        ),
    );
    if census.examined < census.total {
        let examined = number(census.examined);
        let caveat = format!("The counts are estimates from a sample of {examined}.");
        page.wrap("", caveat);
    }
    if !census.tracks_all {
        page.wrap(
            "",
            "This JVM runs with -Djdk.trackAllThreads=false, so only the threads of executors and \
             task scopes can be found.",
        );
    }
    let (own, groups): (Vec<_>, Vec<_>) = census
        .groups
        .iter()
        .partition(|group| is_jdk_housekeeping(group));
    let mut follows_full = false;
    for (index, group) in groups.iter().enumerate().take(LISTED_GROUPS) {
        let mut frames = group.stack.frames.iter();
        let is_full = index < FULL_GROUPS || frames.any(|frame| !frame.monitors.is_empty());
        if std::mem::replace(&mut follows_full, is_full) || is_full {
            page.separate();
        }
        page.wrap(&format!("{:>7} ", number(group.count)), heading(group));
        if is_full {
            stack::write_trimmed(&mut page, 2, &group.stack);
            examples(&mut page, group);
        }
    }
    let unlisted = groups.get(LISTED_GROUPS..).unwrap_or_default();
    for (groups, whereabouts) in [
        (unlisted, "in smaller groups"),
        (&own, "at rest inside the JDK"),
    ] {
        let count: u64 = groups.iter().map(|group| group.count).sum();
        if count != 0 {
            let count = number(count);
            page.heading(format!(
                "{count:>7} {whereabouts}, which --format json lists"
            ));
        }
    }
    if census.groups.iter().any(is_crowd_at_lock_or_pool) {
        page.separate();
        let pid = census.pid;
        page.wrap("", format!(
            "Many threads wait for a lock or a pool. `pinwatch check {pid}` tells whether they get through, \
             and whom they wait behind."
        ));
    }
    page.drain_into(out)
}

fn states(census: &Census) -> String {
    let mut mounted = 0;
    let mut queued = 0;
    let mut waiting = 0;
    for group in &census.groups {
        match group.state {
            _ if group.mounted => mounted += group.count,
            Some(ThreadState::Queued) => queued += group.count,
            Some(ThreadState::Blocked | ThreadState::Waiting | ThreadState::TimedWaiting) => {
                waiting += group.count;
            }
            _ => {}
        }
    }
    if census.groups.is_empty() {
        return String::new();
    }
    let [mounted, queued, waiting] = [mounted, queued, waiting].map(number);
    format!(": {mounted} on a carrier, {queued} queued for one, {waiting} parked")
}

fn heading(group: &ThreadGroup) -> String {
    let mut text: String = match group.state {
        Some(ThreadState::Queued) => "queued for a carrier",
        Some(state) => phrases::state(state),
        None => "being mounted or unmounted",
    }
    .into();
    if let Some(class) = &group.waits_for {
        text += &format!(" on {}", wording::short_class(class));
    }
    if group.mounted {
        text += ", holding a carrier,";
    }
    match group.stack.place() {
        Some(frame) => format!("{text} in {}", frame.name()),
        None if group.stack.gap.is_none() && group.state == Some(ThreadState::Queued) => {
            text + ", not started yet"
        }
        None => text.trim_end_matches(',').into(),
    }
}

fn examples(page: &mut TextPage, group: &ThreadGroup) {
    let names: Vec<_> = group
        .examples
        .iter()
        .take(EXAMPLES)
        .map(|thread| wording::thread(thread.id, thread.name.as_deref()))
        .collect();
    if !names.is_empty() {
        let more = if group.count > names.len() as u64 {
            ", ..."
        } else {
            ""
        };
        page.wrap("        threads: ", names.join(", ") + more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Stack, samples};

    #[test]
    fn groups_are_listed_and_the_jdks_own_are_summed() {
        let mut census = samples::census();
        let group = |count, state, stack| ThreadGroup {
            count,
            state: Some(state),
            mounted: false,
            waits_for: None,
            stack,
            examples: Vec::new(),
        };
        let polling = samples::stack([samples::frame("java.nio.Poller", "poll", 1)]);
        census.groups.extend([
            group(300, ThreadState::Queued, Stack::default()),
            group(2, ThreadState::Waiting, polling),
        ]);
        census.total = 1082;
        let mut out = Vec::new();
        write_census(&mut out, &census).unwrap();
        let expected = r#"pid 4711 has 1,082 virtual threads: 0 on a carrier, 300 queued for one, 782 parked.
The counts are estimates from a sample of 780.

    780 waiting on Semaphore in com.shop.Limiter.enter
        at java.util.concurrent.Semaphore.acquire(Semaphore.java:318)
        at com.shop.Limiter.enter(Limiter.java:12)
        threads: #29 "request-3", ...

    300 queued for a carrier, not started yet

      2 at rest inside the JDK, which --format json lists

Many threads wait for a lock or a pool. `pinwatch check 4711` tells whether they get through, and
whom they wait behind.
"#;
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn a_lone_holder_keeps_its_stack_and_idle_threads_get_no_hint() {
        let mut census = samples::census();
        census.groups[0].waits_for = None;
        census.groups = vec![census.groups[0].clone(); FULL_GROUPS + 2];
        census.groups.push(ThreadGroup {
            count: 1,
            stack: samples::episode().stack,
            ..census.groups[0].clone()
        });
        let mut out = Vec::new();
        write_census(&mut out, &census).unwrap();
        let text = String::from_utf8(out).unwrap();
        assert!(text.contains("<== holds monitor com.shop.Cache"), "{text}");
        assert!(!text.contains("pinwatch check"), "{text}");
    }
}
