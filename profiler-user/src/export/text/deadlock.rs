use super::page::TextPage;
use super::stack;
use crate::model::{Deadlock, Link, Stack};
use crate::wording::{self, phrases};

const RULE: &str =
    "================================================================================";

pub(super) fn write(page: &mut TextPage, deadlock: &Deadlock) {
    let Deadlock { id, pid, .. } = deadlock;
    let time = wording::time_of_day(deadlock.detected_time);
    if deadlock.ended {
        let line = format!("deadlock {id} of pid {pid}, found at {time}, has ended");
        return page.line(0, line);
    }
    page.heading(RULE);
    let stuck = match deadlock.stuck_carriers {
        0 => "threads stuck, without a carrier".into(),
        stuck => format!("{stuck} of {} carriers stuck", deadlock.carriers),
    };
    let title = format!("{time}  pid {pid}  DEADLOCK  {stuck}  [deadlock {id}]");
    page.line(0, title);
    page.line(0, &deadlock.summary);
    page.separate();
    write_links(page, &deadlock.links);
    page.line(0, RULE);
    page.separate();
}

/// The summary, and each thread with its stack.
pub fn deadlock(deadlock: &Deadlock) -> String {
    let (mut page, mut bytes) = (TextPage::default(), Vec::new());
    page.line(0, &deadlock.summary);
    write_links(&mut page, &deadlock.links);
    page.drain_into(&mut bytes)
        .expect("a vector takes any text");
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(super) fn write_links(page: &mut TextPage, links: &[Link]) {
    // Most of the threads have the same stack, so each stack is printed once.
    let mut shown: Vec<(u64, &Stack)> = Vec::new();
    for link in links {
        page.line(1, phrases::link(link));
        let Some(stack) = &link.waiter.stack else {
            continue;
        };
        match shown.iter().find(|(_, other)| *other == stack) {
            Some((id, _)) => page.line(2, format!("at {}, like #{id}", stack::place(stack))),
            None => {
                stack::write(page, 2, stack);
                shown.push((link.waiter.thread.id, stack));
            }
        }
    }
}
