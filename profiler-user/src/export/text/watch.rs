//! What `watch` prints, and the episodes of `history`.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use super::page::TextPage;
use super::repeats::ShownSites;
use super::{deadlock, episode, stack};
use crate::model::{Ending, Episode, EpisodeOrder, Event, Jvm, Loss, LossStage, Sampled, Stack};
use crate::wording::{self, phrases, timestamp};

/// Renders a stream of events, summing the repeats of each site.
#[derive(Default)]
pub struct Renderer {
    page: TextPage,
    /// The latest description of each JVM that is attached, by PID.
    jvms: HashMap<u32, Jvm>,
    sites: ShownSites,
    /// The episodes that were shown as open.
    open: HashSet<u64>,
    /// The owner that was shown last. Hundreds of carriers may wait for the same one.
    last_owner: Option<(u32, u64, Stack)>,
}

impl Renderer {
    /// Writes the event, or only counts it if it is a repeat.
    pub fn write_event(&mut self, out: &mut impl Write, event: &Event) -> io::Result<()> {
        match event {
            Event::Attached(jvm) => self.attached(jvm),
            Event::Detached { pid } => {
                self.sites.write_repeats(&mut self.page);
                self.sites.forget(*pid);
                self.jvms.remove(pid);
                self.page.line(0, format!("detached from pid {pid}"));
            }
            Event::Episode(episode) => self.episode(episode),
            Event::Deadlock(deadlock) => deadlock::write(&mut self.page, deadlock),
            Event::Lost(loss) => self.page.line(0, loss_line(loss)),
            Event::Sampled(sampled) => self.page.line(0, sampled_line(sampled)),
            Event::Occupancy(_) => {}
        }
        self.page.drain_into(out)
    }

    /// Writes one line for each site that has repeated since the last call.
    /// Call it about once a second, and at the end.
    pub fn write_repeats(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.sites.write_repeats(&mut self.page);
        self.page.drain_into(out)
    }

    /// Writes a page of `history`: each episode with its date, and each site's stack once. `order` gives
    /// the heading, so it is `None` after the first page.
    pub fn write_stored(
        &mut self,
        out: &mut impl Write,
        order: Option<EpisodeOrder>,
        episodes: &[Episode],
    ) -> io::Result<()> {
        let page = &mut self.page;
        match order.filter(|_| !episodes.is_empty()) {
            Some(EpisodeOrder::Longest) => page.line(0, "== Episodes, the longest first =="),
            Some(EpisodeOrder::Newest) => page.line(0, "== Episodes, the newest first =="),
            None => {}
        }
        for stored in episodes {
            if self.sites.is_full() {
                self.sites.clear();
            }
            let (site, is_new) = self.sites.find(stored);
            let mut date = timestamp(stored.start_time).to_string();
            date.truncate("2026-05-04T".len());
            if is_new && site.number != 1 {
                page.separate();
            }
            page.line(0, date + &episode::summary(stored, false, site.number));
            if is_new {
                if stored.ending == Some(Ending::Lost) {
                    let caveat =
                        "It may have gone on: pinwatch was stopped, or missed the wake-up.";
                    page.line(1, caveat);
                }
                stack::write_trimmed(page, 1, &stored.stack);
                episode::write_wait(page, stored, false);
                episode::write_calls(page, stored);
                page.separate();
            }
        }
        page.drain_into(out)
    }

    /// A JVM is described again when more is learnt of it. Only a new pod or limitation is printed then.
    fn attached(&mut self, jvm: &Jvm) {
        let page = &mut self.page;
        let earlier = self.jvms.insert(jvm.pid, jvm.clone());
        let earlier = earlier.filter(|earlier| earlier.is_same_process(jvm));
        if earlier.is_none() {
            page.line(0, format!("attached to {}", phrases::jvm(jvm)));
        }
        if earlier
            .as_ref()
            .is_some_and(|earlier| earlier.pod != jvm.pod)
        {
            page.line(0, phrases::jvm(jvm));
        }
        match (&jvm.limitation, earlier) {
            (Some(limitation), None) => page.line(1, limitation),
            (Some(limitation), Some(earlier)) if earlier.limitation != jvm.limitation => {
                page.line(0, format!("pid {}  {limitation}", jvm.pid));
            }
            _ => {}
        }
    }

    fn episode(&mut self, episode: &Episode) {
        if self.sites.is_full() {
            self.sites.write_repeats(&mut self.page);
            self.sites.clear();
        }
        let (site, is_new) = self.sites.find(episode);
        let was_open = match episode.ending {
            None => !self.open.insert(episode.id),
            Some(_) => self.open.remove(&episode.id),
        };
        if !is_new && !was_open && episode.ending.is_some() {
            return site.count(episode);
        }
        let page = &mut self.page;
        page.heading(episode::summary(episode, was_open, site.number));
        if is_new {
            stack::write(page, 1, &episode.stack);
        } else {
            page.line(1, format!("at {}, as above", site.place));
        }
        let owner = episode
            .owner
            .as_ref()
            .and_then(|owner| Some((episode.pid, owner.thread.id, owner.stack.clone()?)));
        episode::write_wait(page, episode, owner.is_some() && owner == self.last_owner);
        if owner.is_some() {
            self.last_owner = owner;
        }
        episode::write_calls(page, episode);
        if is_new {
            episode::write_outlook(page, episode);
        }
        page.separate();
    }
}

fn sampled_line(sampled: &Sampled) -> String {
    let Sampled { pid, count, .. } = sampled;
    let total = wording::duration(sampled.total_ns);
    format!("pid {pid}  {count} more short holds, too many to show  {total} in all")
}

fn loss_line(loss: &Loss) -> String {
    let events = if loss.count == 1 { "event" } else { "events" };
    let of_jvm = String::from_iter(loss.pid.map(|pid| format!(" of pid {pid}")));
    let reason = match loss.stage {
        LossStage::Kernel => "a kernel buffer was full",
        LossStage::Decoder => "decoding fell behind",
        LossStage::Client => "this output was read too slowly",
        LossStage::Store => "the history could not be written",
        LossStage::Unknown => "a newer pinwatch knows why",
        LossStage::Gap => {
            return format!("LOST an unknown number of events{of_jvm}: there is a gap here");
        }
    };
    format!("LOST {} {events}{of_jvm}: {reason}", loss.count)
}
