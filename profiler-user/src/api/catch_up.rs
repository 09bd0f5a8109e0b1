//! What a subscriber who comes late has to be told first.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::mailbox::Mailbox;
use crate::analysis::{JvmState, JvmTable};
use crate::model::{Episode, Event};

#[derive(Default)]
pub(super) struct CatchUp {
    jvms: JvmTable<JvmState>,
    /// By id.
    open_episodes: BTreeMap<u64, Arc<Episode>>,
}

impl CatchUp {
    /// The `Detached` that is missing before this event, if it gives a live JVM's PID to another.
    pub(super) fn missing_detach(&self, event: &Event) -> Option<Event> {
        match event {
            Event::Attached(jvm) if self.jvms.is_ended_by(event) => {
                Some(Event::Detached { pid: jvm.pid })
            }
            _ => None,
        }
    }

    pub(super) fn observe(&mut self, event: &Event) {
        self.jvms
            .route(event, |jvm| JvmState::new(jvm.pid), JvmState::observe);
        self.jvms.take_ended();
        match event {
            Event::Detached { pid } => self.open_episodes.retain(|_, open| open.pid != *pid),
            Event::Episode(episode) if episode.ending.is_some() => {
                self.open_episodes.remove(&episode.id);
            }
            Event::Episode(episode) => _ = self.open_episodes.insert(episode.id, episode.clone()),
            _ => {}
        }
    }

    pub(super) fn send_to(&self, mailbox: &mut Mailbox, now_ns: u64) {
        for state in self.jvms.values() {
            mailbox.offer(&Event::Attached(state.jvm.clone().into()));
        }
        for episode in self.open_episodes.values() {
            mailbox.catch_up(episode, now_ns);
        }
        for deadlock in self
            .jvms
            .values()
            .filter_map(|state| state.deadlock.clone())
        {
            mailbox.offer(&Event::Deadlock(deadlock));
        }
    }
}
