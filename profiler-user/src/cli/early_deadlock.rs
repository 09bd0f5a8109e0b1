//! Explains a deadlock from a snapshot of the JVM, while `check` is still loading its probes.

use std::time::Duration;

use tokio::time::timeout;

use super::connection::Connection;
use super::feed::{Feed, FeedArguments};
use crate::engine::{Probing, try_ring_buffer};
use crate::model::{Diagnosis, Event, Filter, Verdict};

/// By then the probes are about to be ready.
const PROOF_LIMIT: Duration = Duration::from_millis(200);

/// `None` unless the JVM is deadlocked and none of its carriers has run, so that the probes could add
/// nothing. A daemon, or the lack of privilege to load probes, answers as quickly by itself.
pub(super) async fn explain(
    arguments: FeedArguments,
    pid: u32,
    duration: Duration,
) -> Option<Diagnosis> {
    let connection = arguments.connection.connect().await;
    (matches!(connection, Ok(Connection::Absent)) && try_ring_buffer().is_ok()).then_some(())?;
    let opening = Feed::start_engine(&arguments, Filter::windows(vec![pid]), Probing::Snapshot);
    let mut feed = opening.await.ok()?;
    let diagnosis = diagnose(&mut feed, pid, duration).await;
    // Stopping waits for the JVM's thread, which the answer should not.
    tokio::spawn(async move { feed.stop().await });
    diagnosis.filter(|it| it.verdict == Verdict::Deadlocked && it.lost == 0)
}

async fn diagnose(feed: &mut Feed, pid: u32, duration: Duration) -> Option<Diagnosis> {
    // The session takes a census, which only a deadlock is worth.
    let events = timeout(PROOF_LIMIT, until_deadlock(feed)).await.ok()??;
    let mut session = feed.start_check(&[pid], duration);
    events.iter().for_each(|event| session.observe(event));
    loop {
        tokio::select! {
            event = feed.next() => session.observe(&event.ok()??),
            diagnosis = session.next() => return diagnosis,
        }
    }
}

async fn until_deadlock(feed: &mut Feed) -> Option<Vec<Event>> {
    let mut events = Vec::new();
    loop {
        events.push(feed.next().await.ok()??);
        match events.last()? {
            Event::Deadlock(_) => return Some(events),
            Event::Lost(_) => return None,
            _ => {}
        }
    }
}
