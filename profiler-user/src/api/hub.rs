//! Fans the engine's events out to subscribers, none of which can hold it up.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;

use super::catch_up::CatchUp;
use super::mailbox::{Delivery, Mailbox, Overrun, Sequence};
use crate::model::{Event, Filter, Loss, LossStage};
use crate::process::host_monotonic_ns;

/// How many events may wait for one subscriber before its episodes are dropped.
const DEFAULT_CAPACITY: usize = 8192;
/// For how long, and for how many subscribers who have left, events are kept in case they resume.
const RESUME_PATIENCE: Duration = Duration::from_secs(60);
const MAX_ABSENT: usize = 16;
const MAX_ABSENT_BYTES: usize = 24 << 20;
/// When all mailboxes together pass this, each has less room for whole stacks.
const ROOMY_BYTES: usize = 48 << 20;
/// A subscriber who pauses is woken once this much waits for it.
const PAUSE_BYTES: usize = 1 << 20;

/// A handle that is cheap to clone.
///
/// One lock covers the catch-up state and every mailbox, so a new subscriber gets each event either
/// in its catch-up or live. Nobody waits or does I/O while holding it.
#[derive(Clone)]
pub struct Hub {
    state: Arc<Mutex<HubState>>,
    capacity: usize,
}

#[derive(Default)]
struct HubState {
    catch_up: CatchUp,
    subscribers: HashMap<u64, Subscriber>,
    /// The mailboxes of those who left, and when they did.
    absent: VecDeque<(Instant, Mailbox)>,
    next_subscriber: u64,
    sequence: Sequence,
    closed: bool,
}

impl HubState {
    fn publish(&mut self, event: &Event) {
        self.catch_up.observe(event);
        let queued = self
            .subscribers
            .values()
            .map(|it| it.mailbox.queued_bytes());
        let is_tight = queued.sum::<usize>() > ROOMY_BYTES;
        for subscriber in self.subscribers.values_mut() {
            subscriber.mailbox.is_tight = is_tight;
            let can_wait = subscriber.is_pausing
                && matches!(event, Event::Episode(_))
                && subscriber.mailbox.queued_bytes() < PAUSE_BYTES;
            if subscriber.mailbox.offer(event) && !can_wait {
                subscriber.wake.notify_one();
            }
        }
        self.absent.retain_mut(|(left, mailbox)| {
            mailbox.offer(event);
            mailbox.can_wait() && left.elapsed() < RESUME_PATIENCE
        });
        self.limit_absent();
    }

    /// Drops the mailboxes of those who left first, until the rest are within the limits.
    fn limit_absent(&mut self) {
        let bytes =
            |(_, mailbox): &(Instant, Mailbox)| mailbox.queued_bytes() + mailbox.sent_bytes();
        while self.absent.len() > MAX_ABSENT
            || self.absent.iter().map(bytes).sum::<usize>() > MAX_ABSENT_BYTES
        {
            self.absent.pop_front();
        }
    }
}

struct Subscriber {
    mailbox: Mailbox,
    wake: Arc<Notify>,
    /// See [`Subscription::pause`].
    is_pausing: bool,
}

impl Default for Hub {
    fn default() -> Self {
        Self::with_capacity(DEFAULT_CAPACITY)
    }
}

impl Hub {
    /// A hub that lets `capacity` events wait for each subscriber.
    pub fn with_capacity(capacity: usize) -> Self {
        // Sequence numbers start from the clock, so that a client that resumes after a restart
        // cannot match one by chance.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let state = HubState {
            sequence: Sequence::starting_after(now.as_micros() as u64),
            ..HubState::default()
        };
        Self {
            state: Arc::new(state.into()),
            capacity,
        }
    }

    /// Never waits for a subscriber.
    pub fn publish(&self, event: Event) {
        let mut state = self.lock();
        if state.closed {
            return;
        }
        if let Some(detached) = state.catch_up.missing_detach(&event) {
            state.publish(&detached);
        }
        state.publish(&event);
    }

    /// Starts with the watched JVMs, then the open episodes, then the standing deadlocks.
    pub fn subscribe(&self, filter: Filter) -> Subscription {
        let mut state = self.lock();
        let now_ns = host_monotonic_ns();
        let mut mailbox = Mailbox::new(filter, self.capacity, state.sequence.clone(), now_ns);
        state.catch_up.send_to(&mut mailbox, now_ns);
        self.add_subscriber(&mut state, mailbox, false)
    }

    /// Like [`Self::subscribe`], for a subscriber who may come back. One who does passes the last
    /// sequence that it read. If what followed is no longer known, it is told of a gap and starts
    /// afresh.
    pub fn subscribe_resumable(&self, filter: Filter, after: Option<u64>) -> Subscription {
        let mut state = self.lock();
        // A client may notice a broken connection before the server does.
        let present = state.subscribers.values().map(|known| &known.mailbox);
        let mut mailboxes = present.chain(state.absent.iter().map(|(_, mailbox)| mailbox));
        let resumed = mailboxes.find_map(|mailbox| mailbox.resumed(&filter, after?));
        let is_resumed = resumed.is_some();
        let mailbox = resumed.unwrap_or_else(|| {
            let now_ns = host_monotonic_ns();
            let mut mailbox = Mailbox::new(filter, self.capacity, state.sequence.clone(), now_ns);
            mailbox.make_resumable();
            if after.is_some() {
                mailbox.offer(&Event::Lost(Loss {
                    pid: None,
                    stage: LossStage::Gap,
                    count: 1,
                }));
            }
            state.catch_up.send_to(&mut mailbox, now_ns);
            mailbox
        });
        self.add_subscriber(&mut state, mailbox, is_resumed)
    }

    fn add_subscriber(
        &self,
        state: &mut HubState,
        mailbox: Mailbox,
        is_resumed: bool,
    ) -> Subscription {
        let id = state.next_subscriber;
        state.next_subscriber += 1;
        let wake = Arc::new(Notify::new());
        let subscriber = Subscriber {
            mailbox,
            wake: wake.clone(),
            is_pausing: false,
        };
        state.subscribers.insert(id, subscriber);
        Subscription {
            hub: self.clone(),
            id,
            wake,
            is_resumed,
        }
    }

    /// Ends every subscription once it has delivered what was published.
    pub fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        for subscriber in state.subscribers.values() {
            subscriber.wake.notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, HubState> {
        // A panic on behalf of one client must not reach the engine's threads.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One subscriber's events. Dropping it unsubscribes.
pub struct Subscription {
    hub: Hub,
    id: u64,
    wake: Arc<Notify>,
    /// Whether it goes on where an earlier one left off.
    pub(super) is_resumed: bool,
}

impl Subscription {
    /// Lets episodes gather, so that they share one wake-up. Any other event ends the pause. Call it
    /// only when [`Self::next`] has nothing.
    pub(super) async fn pause(&mut self, time: Duration) {
        self.set_pausing(true);
        let _ = tokio::time::timeout(time, self.wake.notified()).await;
        self.set_pausing(false);
    }

    fn set_pausing(&self, is_pausing: bool) {
        if let Some(subscriber) = self.hub.lock().subscribers.get_mut(&self.id) {
            subscriber.is_pausing = is_pausing;
        }
    }

    /// The next event, or `None` once the hub has closed. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Delivery>, Overrun> {
        loop {
            let patience = {
                let mut state = self.hub.lock();
                let closed = state.closed;
                let subscriber = state.subscribers.get_mut(&self.id);
                let mailbox = &mut subscriber.expect("only drop unsubscribes").mailbox;
                let now_ns = host_monotonic_ns();
                let delivery = mailbox.take(now_ns)?;
                if delivery.is_some() || closed {
                    return Ok(delivery);
                }
                mailbox.next_due_ns().map_or(Duration::MAX, |due_ns| {
                    Duration::from_nanos(due_ns.saturating_sub(now_ns))
                })
            };
            // Either way there may be something to take now.
            let _ = tokio::time::timeout(patience, self.wake.notified()).await;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // Freeing a full mailbox takes a while, so do it outside the lock.
        let mut state = self.hub.lock();
        let mut unwanted = state.subscribers.remove(&self.id).map(|gone| gone.mailbox);
        if let Some(mailbox) = unwanted.take_if(|mailbox| mailbox.can_wait()) {
            state.absent.push_back((Instant::now(), mailbox));
            state.limit_absent();
        }
        drop(state);
        drop(unwanted);
    }
}
