//! Routes a stream's events to one value for each JVM. It decides where a JVM begins and ends, since
//! a JVM may be relabelled and a PID may be used again.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::model::{Event, Jvm, Loss};

#[derive(Clone, Debug)]
pub struct JvmTable<T> {
    live: BTreeMap<u32, JvmTableRow<T>>,
    /// By order of appearance. They stay until [`Self::take_ended`].
    ended: BTreeMap<usize, T>,
    appeared: usize,
    /// Losses that came before the first JVM, and so may concern every one.
    early_losses: Arc<Vec<Loss>>,
}

#[derive(Clone, Debug)]
struct JvmTableRow<T> {
    /// `None` if its `Attached` was not seen.
    jvm: Option<Jvm>,
    order: usize,
    value: T,
}

impl<T> Default for JvmTable<T> {
    fn default() -> Self {
        Self {
            live: BTreeMap::new(),
            ended: BTreeMap::new(),
            appeared: 0,
            early_losses: Arc::default(),
        }
    }
}

impl<T> JvmTable<T> {
    /// Calls `observe` for the event's JVM, or for every live one if the event names none. Events of
    /// a PID that is not attached are ignored.
    ///
    /// An `Attached` that is no relabel makes a value with `start`. If a JVM still has that PID, its
    /// `Detached` was lost, and it observes one first.
    pub fn route(
        &mut self,
        event: &Event,
        start: impl FnOnce(&Jvm) -> T,
        mut observe: impl FnMut(&mut T, &Event),
    ) {
        let Some(pid) = event.pid() else {
            return self.values_mut().for_each(|value| observe(value, event));
        };
        if self.is_ended_by(event)
            && let Some(mut ended) = self.live.remove(&pid)
        {
            observe(&mut ended.value, &Event::Detached { pid });
            self.ended.insert(ended.order, ended.value);
        }
        if let Event::Attached(jvm) = event {
            self.live_or_insert_with(pid, || start(jvm)).jvm = Some(Jvm::clone(jvm));
        }
        if let Some(value) = self.live_mut(pid) {
            observe(value, event);
        }
    }

    /// Whether the event is the end of a live JVM, or the start of another with its PID.
    pub fn is_ended_by(&self, event: &Event) -> bool {
        let live = event.pid().and_then(|pid| self.live.get(&pid));
        live.is_some_and(|live| match event {
            Event::Attached(next) => !live.jvm.iter().any(|jvm| jvm.is_same_process(next)),
            _ => matches!(event, Event::Detached { .. }),
        })
    }

    pub fn live_mut(&mut self, pid: u32) -> Option<&mut T> {
        self.live.get_mut(&pid).map(|live| &mut live.value)
    }

    /// The live JVMs, by PID.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.live.values().map(|live| &live.value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.live.values_mut().map(|live| &mut live.value)
    }

    /// How many JVMs there have been.
    pub fn appeared(&self) -> usize {
        self.appeared
    }

    /// A table that lives long must call this, or it keeps every JVM that has ended.
    pub fn take_ended(&mut self) -> Vec<T> {
        mem::take(&mut self.ended).into_values().collect()
    }

    /// The live and the ended, in the order in which they appeared.
    pub fn into_all(mut self) -> Vec<T> {
        let live = self.live.into_values();
        self.ended.extend(live.map(|live| (live.order, live.value)));
        self.ended.into_values().collect()
    }

    fn live_or_insert_with(&mut self, pid: u32, start: impl FnOnce() -> T) -> &mut JvmTableRow<T> {
        self.live.entry(pid).or_insert_with(|| {
            self.appeared += 1;
            JvmTableRow {
                jvm: None,
                order: self.appeared,
                value: start(),
            }
        })
    }
}

/// A value of a table that must account for every event, even of a JVM whose `Attached` is missing.
pub trait JvmObserver {
    fn new(pid: u32) -> Self;

    fn observe(&mut self, event: &Event);
}

impl<T: JvmObserver> JvmTable<T> {
    pub fn observe(&mut self, event: &Event) {
        match (event, event.pid()) {
            (Event::Lost(loss), None) if self.appeared == 0 => {
                Arc::make_mut(&mut self.early_losses).push(*loss)
            }
            (Event::Attached(_) | Event::Detached { .. }, _) | (_, None) => {}
            (_, Some(pid)) => _ = self.get(pid),
        }
        let losses = self.early_losses.clone();
        self.route(event, |jvm| start(jvm.pid, &losses), T::observe);
    }

    /// The JVM that now has this PID, which starts here if there is none.
    pub fn get(&mut self, pid: u32) -> &mut T {
        let losses = self.early_losses.clone();
        &mut self.live_or_insert_with(pid, || start(pid, &losses)).value
    }
}

fn start<T: JvmObserver>(pid: u32, early_losses: &[Loss]) -> T {
    let mut observer = T::new(pid);
    for loss in early_losses {
        observer.observe(&Event::Lost(*loss));
    }
    observer
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{LossStage, samples};

    const DETACHED: Event = Event::Detached { pid: 4711 };
    const LOSS: Event = Event::Lost(Loss {
        pid: None,
        stage: LossStage::Client,
        count: 1,
    });

    impl JvmObserver for usize {
        fn new(_: u32) -> Self {
            0
        }

        fn observe(&mut self, _: &Event) {
            *self += 1;
        }
    }

    /// How many events each JVM observed.
    fn counts(events: &[Event]) -> Vec<usize> {
        let mut table = JvmTable::default();
        events.iter().for_each(|event| table.observe(event));
        table.into_all()
    }

    fn attached(start_second: Option<u64>, limitation: Option<&str>) -> Event {
        Event::Attached(
            Jvm {
                start_time: start_second
                    .map(|second| samples::time() + Duration::from_secs(second)),
                limitation: limitation.map(String::from),
                ..samples::jvm()
            }
            .into(),
        )
    }

    #[test]
    fn a_reused_pid_is_another_jvm_and_a_loss_without_one_reaches_the_living() {
        let jvm = attached(Some(1), None);
        assert_eq!(counts(&[jvm.clone(), DETACHED, jvm, LOSS, LOSS]), [2, 3]);
    }

    #[test]
    fn a_second_attach_of_one_process_is_a_relabel() {
        for start in [Some(1), None] {
            assert_eq!(
                counts(&[attached(start, None), attached(start, Some("a"))]),
                [2]
            );
        }
    }

    #[test]
    fn another_process_ends_a_jvm_whose_detach_was_lost() {
        for [first, second] in [[Some(1), Some(2)], [None, Some(1)], [None, None]] {
            assert_eq!(
                counts(&[attached(first, None), attached(second, None)]),
                [2, 1]
            );
        }
    }

    #[test]
    fn a_loss_before_the_first_jvm_reaches_it_even_without_an_attach() {
        assert_eq!(counts(&[LOSS, attached(None, None)]), [2]);
        assert_eq!(
            counts(&[LOSS, Event::Occupancy(samples::occupancy().into())]),
            [2]
        );
    }
}
