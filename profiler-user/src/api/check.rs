//! Observes JVMs until each can be given a verdict. `check` and `Diagnose` both run this.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::analysis::JvmState;
use crate::model::{Census, DeadlockKind, Diagnosis, Event, Note};

/// How long past the end a JVM's last window, or its first census, is waited for.
const GRACE: Duration = Duration::from_secs(3);
/// A deadlock is answered at once, with what evidence comes in this time.
const DEADLOCK_GRACE: Duration = Duration::from_millis(500);
/// A census that was quicker than this is repeated, in case load built up since.
const QUICK_CENSUS: Duration = Duration::from_millis(500);
const CENSUS_MARGIN: Duration = Duration::from_millis(200);

/// Feed it the events of a [`Filter::windows`](crate::model::Filter::windows) subscription.
pub struct CheckSession {
    checks: BTreeMap<u32, JvmCheck>,
    duration: Duration,
    start: Instant,
    censuses: mpsc::UnboundedReceiver<(u32, Option<Census>)>,
    /// Dropping this cancels the censuses.
    _census_takers: JoinSet<()>,
}

struct JvmCheck {
    state: JvmState,
    was_counted: bool,
    /// When it was found to be deadlocked, counted from the start.
    deadlocked_at: Option<Duration>,
}

impl CheckSession {
    /// Starts the censuses, which run beside the observation.
    pub fn start<F>(
        pids: &[u32],
        duration: Duration,
        take_census: impl Fn(u32) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Option<Census>> + Send,
    {
        let checks: BTreeMap<_, _> = pids.iter().map(|pid| (*pid, JvmCheck::new(*pid))).collect();
        let start = Instant::now();
        let (results, censuses) = mpsc::unbounded_channel();
        let mut takers = JoinSet::new();
        for &pid in checks.keys() {
            let (results, take_census) = (results.clone(), take_census.clone());
            takers.spawn(async move {
                // If nobody listens any more, this task is about to be ended.
                let _ = results.send((pid, take_census(pid).await));
                let took = start.elapsed();
                if took < QUICK_CENSUS
                    && let Some(pause) = duration.checked_sub(3 * took + CENSUS_MARGIN)
                {
                    sleep(pause).await;
                    let _ = results.send((pid, take_census(pid).await));
                }
            });
        }
        Self {
            checks,
            duration,
            start,
            censuses,
            _census_takers: takers,
        }
    }

    pub fn observe(&mut self, event: &Event) {
        let now = self.start.elapsed();
        for (pid, check) in &mut self.checks {
            if event.pid().is_none_or(|of| of == *pid) {
                check.observe(event, self.duration, now);
            }
        }
    }

    /// The next JVM's diagnosis, as soon as it is due, or `None` when all have had theirs.
    /// Cancelling this loses nothing. Call it anew after each [`Self::observe`].
    pub async fn next(&mut self) -> Option<Diagnosis> {
        loop {
            let checks = self.checks.iter();
            let (due, pid) = checks
                .map(|(pid, check)| (check.due(self.duration), *pid))
                .min()?;
            let patience = due.saturating_sub(self.start.elapsed());
            if patience.is_zero() {
                return self
                    .checks
                    .remove(&pid)
                    .map(|check| check.finish(self.duration));
            }
            tokio::select! {
                Some((pid, census)) = self.censuses.recv() => {
                    if let Some(check) = self.checks.get_mut(&pid) {
                        check.count(census);
                    }
                }
                () = sleep(patience) => {}
            }
        }
    }

    /// What can be said now of the JVMs that have had no diagnosis yet.
    pub fn so_far(&self) -> Vec<Diagnosis> {
        self.checks.values().map(JvmCheck::diagnosis).collect()
    }
}

impl JvmCheck {
    fn new(pid: u32) -> Self {
        Self {
            state: JvmState::new(pid).with_totals(),
            was_counted: false,
            deadlocked_at: None,
        }
    }

    fn observe(&mut self, event: &Event, duration: Duration, now: Duration) {
        if !(matches!(event, Event::Occupancy(_)) && self.has_seen(duration)) {
            self.state.observe(event);
        }
        let is_deadlocked = self.state.deadlock.is_some();
        self.deadlocked_at = is_deadlocked.then(|| self.deadlocked_at.unwrap_or(now));
    }

    fn count(&mut self, census: Option<Census>) {
        self.was_counted = true;
        if let Some(census) = census {
            self.state.add_census(census);
        }
    }

    /// When its diagnosis is due, counted from the start.
    fn due(&self, duration: Duration) -> Duration {
        let (limit, state) = (duration.saturating_add(GRACE), &self.state);
        match self.deadlocked_at {
            _ if state.has_ended || (self.was_counted && self.has_seen(duration)) => Duration::ZERO,
            Some(_) if self.was_counted && state.totals.duration_ns != 0 && !self.awaits_dump() => {
                Duration::ZERO
            }
            Some(found) => limit.min(found + DEADLOCK_GRACE),
            None => limit,
        }
    }

    /// A cycle can be proven before a window has brought the dump that counts the threads behind it.
    fn awaits_dump(&self) -> bool {
        let (deadlock, stalls) = (&self.state.deadlock, &self.state.totals.stalls);
        deadlock
            .as_ref()
            .is_some_and(|it| matches!(it.kind, DeadlockKind::Cycle | DeadlockKind::ClassInit))
            && stalls
                .as_ref()
                .is_some_and(|it| it.is_undecided && it.behind_cycles == 0)
    }

    fn has_seen(&self, duration: Duration) -> bool {
        Duration::from_nanos(self.state.totals.duration_ns) >= duration
    }

    /// Windows that never came count as a loss, so that a silent JVM is not called healthy.
    fn finish(mut self, duration: Duration) -> Diagnosis {
        let seen = Duration::from_nanos(self.state.totals.duration_ns);
        let expects_more = !self.state.has_ended && self.deadlocked_at.is_none() && !seen.is_zero();
        if !expects_more || self.has_seen(duration) {
            return self.diagnosis();
        }
        self.state.totals.lost += 1;
        let mut diagnosis = self.diagnosis();
        diagnosis.push_note(Note::ObservationIncomplete {
            seen,
            wanted: duration,
        });
        diagnosis
    }

    fn diagnosis(&self) -> Diagnosis {
        let mut diagnosis = self.state.diagnosis();
        if !self.was_counted && !self.state.has_ended {
            diagnosis.push_note(Note::CensusLate);
        }
        diagnosis
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;
    use crate::model::{Deadlock, Jvm, Loss, LossStage, Verdict, samples};

    const SECOND: Duration = Duration::from_secs(1);

    /// Each census takes this long, and finds the next of `totals`.
    fn start(seconds: u32, census_time: Duration, totals: [u64; 2]) -> CheckSession {
        let taken = Arc::new(AtomicU64::new(0));
        CheckSession::start(&[4711], seconds * SECOND, move |_| {
            let total = totals[taken.fetch_add(1, Ordering::Relaxed) as usize];
            async move {
                sleep(census_time).await;
                Some(Census {
                    total,
                    ..samples::census()
                })
            }
        })
    }

    /// Sends a window each second. The clock is paused, so the times are exact.
    async fn run(mut session: CheckSession, mut windows: u32) -> (Duration, Diagnosis) {
        let start = Instant::now();
        loop {
            tokio::select! {
                diagnosis = session.next() => return (start.elapsed(), diagnosis.unwrap()),
                () = sleep(SECOND), if windows != 0 => {
                    windows -= 1;
                    session.observe(&Event::Occupancy(samples::occupancy().into()));
                }
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_fuller_census_is_kept_and_adds_no_delay() {
        for (census_time, totals, kept) in [
            (SECOND / 10, [3, 780], 780),
            (SECOND / 10, [780, 3], 780),
            (2 * SECOND, [3, 780], 3),
        ] {
            let (took, diagnosis) = run(start(5, census_time, totals), 9).await;
            assert_eq!((took, diagnosis.census.unwrap().total), (5 * SECOND, kept));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_deadlock_waits_for_neither_the_window_nor_a_slow_census() {
        let mut session = start(60, 2 * SECOND, [1, 1]);
        session.observe(&Event::Deadlock(samples::deadlock().into()));
        let (took, diagnosis) = run(session, 0).await;
        assert_eq!((took, diagnosis.verdict), (SECOND / 2, Verdict::Deadlocked));
        assert!(diagnosis.notes.last().unwrap().contains("not counted"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_deadlock_that_dissolves_is_forgotten() {
        let mut session = start(2, Duration::ZERO, [1, 1]);
        for ended in [false, true] {
            let deadlock = Deadlock {
                ended,
                ..samples::deadlock()
            };
            session.observe(&Event::Deadlock(deadlock.into()));
        }
        let (took, diagnosis) = run(session, 9).await;
        assert_eq!((took, diagnosis.verdict), (2 * SECOND, Verdict::Pinning));
    }

    #[tokio::test(start_paused = true)]
    async fn a_jvm_that_falls_silent_is_not_healthy() {
        for (windows, verdict) in [(1, Verdict::Unknown), (2, Verdict::Healthy)] {
            let mut session = start(2, Duration::ZERO, [1, 1]);
            let mut calm = samples::occupancy();
            calm.carriers.clear();
            calm.sites.clear();
            calm.lost = 0;
            (0..windows).for_each(|_| session.observe(&Event::Occupancy(calm.clone().into())));
            assert_eq!(run(session, 0).await.1.verdict, verdict);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_jvm_is_unknown() {
        let (took, diagnosis) = run(start(5, Duration::ZERO, [1, 1]), 0).await;
        assert_eq!((took, diagnosis.verdict), (8 * SECOND, Verdict::Unknown));
    }

    #[tokio::test(start_paused = true)]
    async fn a_jvm_that_ends_is_judged_on_what_was_seen() {
        let mut session = start(60, SECOND, [1, 1]);
        session.observe(&Event::Occupancy(samples::occupancy().into()));
        session.observe(&Event::Lost(Loss {
            pid: Some(4711),
            stage: LossStage::Client,
            count: 2,
        }));
        session.observe(&Event::Detached { pid: 4711 });
        let (took, diagnosis) = run(session, 0).await;
        assert_eq!(
            (took, diagnosis.verdict, diagnosis.lost),
            (Duration::ZERO, Verdict::Pinning, 2)
        );
        assert_eq!(diagnosis.notes.last().unwrap(), "The JVM has ended.");
    }

    #[tokio::test(start_paused = true)]
    async fn a_relabel_reaches_the_diagnosis_and_costs_no_window() {
        let mut session = start(2, Duration::ZERO, [1, 1]);
        let relabelled = Jvm {
            limitation: Some("A class is missing.".into()),
            ..samples::jvm()
        };
        session.observe(&Event::Attached(samples::jvm().into()));
        session.observe(&Event::Occupancy(samples::occupancy().into()));
        session.observe(&Event::Attached(relabelled.clone().into()));
        let (took, diagnosis) = run(session, 9).await;
        assert_eq!((took, diagnosis.jvm), (SECOND, relabelled));
    }
}
