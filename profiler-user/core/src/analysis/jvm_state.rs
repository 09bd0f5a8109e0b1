//! What the events of one JVM add up to. Whatever gives a verdict on a live JVM reads it from here.

use std::sync::Arc;
use std::time::Duration;

use super::diagnosis::diagnose;
use super::recent_windows::{RecentLimits, RecentWindows};
use super::tally::Tally;
use crate::model::{Census, Deadlock, Diagnosis, Event, Jvm, LossStage, Note};

/// Keeps no windows unless [`Self::with_totals`] or [`Self::with_recent`] asks for them.
#[derive(Clone, Debug, Default)]
pub struct JvmState {
    /// The latest description. It has only the PID until the `Attached` event.
    pub jvm: Jvm,
    pub has_ended: bool,
    /// The deadlock that has not dissolved. A JVM has at most one at a time.
    pub deadlock: Option<Arc<Deadlock>>,
    /// The sum of all windows.
    pub totals: Tally,
    pub recent: RecentWindows,
    census: Option<Census>,
    keeps_totals: bool,
    is_attached: bool,
}

impl JvmState {
    pub fn new(pid: u32) -> Self {
        let mut state = Self::default();
        state.jvm.pid = pid;
        state
    }

    pub fn with_totals(mut self) -> Self {
        self.keeps_totals = true;
        self
    }

    pub fn with_recent(mut self, limits: RecentLimits) -> Self {
        self.recent = RecentWindows::new(limits);
        self
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            // Later events are of another process that got the same PID.
            _ if self.has_ended => {}
            Event::Attached(jvm) if self.is_attached && !self.jvm.is_same_process(jvm) => {
                self.has_ended = true;
            }
            Event::Attached(jvm) => {
                self.jvm = Jvm::clone(jvm);
                self.is_attached = true;
            }
            Event::Detached { .. } => self.has_ended = true,
            Event::Occupancy(window) => {
                if self.keeps_totals {
                    self.totals.add(window);
                }
                self.recent.add(window);
            }
            Event::Deadlock(deadlock) => deadlock.update(&mut self.deadlock),
            Event::Lost(loss) => match loss.stage {
                // Each window counts these in its own `lost`.
                LossStage::Kernel | LossStage::Decoder => {}
                // Whole windows may be missing, so the JVM cannot be called healthy.
                LossStage::Client | LossStage::Store | LossStage::Gap | LossStage::Unknown => {
                    self.totals.lost = self.totals.lost.saturating_add(loss.count);
                    self.recent.lost = self.recent.lost.saturating_add(loss.count);
                }
            },
            // The windows count these holds.
            Event::Episode(_) | Event::Sampled(_) => {}
        }
    }

    /// Keeps the census with more threads, since a workload may begin or end during the observation.
    pub fn add_census(&mut self, census: Census) {
        if Some(census.total) >= self.census.as_ref().map(|known| known.total) {
            self.census = Some(census);
        }
    }

    /// The diagnosis of all windows.
    pub fn diagnosis(&self) -> Diagnosis {
        let mut diagnosis = self.diagnose(&self.totals);
        if self.has_ended {
            diagnosis.push_note(Note::JvmEnded);
        }
        diagnosis
    }

    /// The diagnosis of the recent windows, when no new one has come for `silence`.
    pub fn recent_diagnosis(&self, silence: Duration) -> Diagnosis {
        let mut tally: Tally = self.recent.after(silence).collect();
        tally.lost = tally.lost.saturating_add(self.recent.lost);
        self.diagnose(&tally)
    }

    fn diagnose(&self, tally: &Tally) -> Diagnosis {
        let deadlock = self.deadlock.as_ref();
        diagnose(&self.jvm, tally, deadlock, self.census.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Loss, Occupancy, Verdict, samples};

    const SECOND: Duration = Duration::from_secs(1);

    fn attached(max_windows: usize) -> JvmState {
        let mut state = JvmState::new(4711).with_totals().with_recent(RecentLimits {
            span: 5 * SECOND,
            max_windows,
            stack_bytes: None,
        });
        state.observe(&Event::Attached(samples::jvm().into()));
        state
    }

    /// Adds windows of these lengths in which no carrier was held.
    fn pass(state: &mut JvmState, milliseconds: impl IntoIterator<Item = u64>) {
        for length in milliseconds {
            let window = Occupancy {
                start_monotonic_ns: state.totals.duration_ns,
                duration_ns: length * samples::MILLISECOND,
                carriers: Vec::new(),
                sites: Vec::new(),
                lost: 0,
                ..samples::occupancy()
            };
            state.observe(&Event::Occupancy(window.into()));
        }
    }

    fn lose(state: &mut JvmState, stage: LossStage) {
        let pid = Some(4711);
        state.observe(&Event::Lost(Loss {
            pid,
            stage,
            count: 3,
        }));
    }

    #[test]
    fn the_recent_windows_cover_the_span_within_their_limit() {
        for (max_windows, lengths, kept) in [
            (100, &[1000; 9][..], 5),
            (100, &[1010; 9], 5),
            (100, &[990; 9], 5),
            (100, &[30_000], 1),
            (100, &[6000, 100], 1),
            (3, &[1000; 9], 3),
        ] {
            let mut state = attached(max_windows);
            pass(&mut state, lengths.iter().copied());
            assert_eq!(state.recent.iter().count(), kept, "{lengths:?}");
        }
    }

    #[test]
    fn a_lost_window_makes_the_verdict_unknown_for_as_long_as_it_is_covered() {
        let verdicts = |state: &JvmState| {
            let diagnoses = [state.diagnosis(), state.recent_diagnosis(Duration::ZERO)];
            diagnoses.map(|diagnosis| (diagnosis.verdict, diagnosis.lost))
        };
        let (healthy, unknown) = ((Verdict::Healthy, 0), (Verdict::Unknown, 3));
        let mut state = attached(100);
        pass(&mut state, [1000; 5]);
        lose(&mut state, LossStage::Kernel);
        assert_eq!(verdicts(&state), [healthy, healthy]);
        lose(&mut state, LossStage::Client);
        assert_eq!(verdicts(&state), [unknown, unknown]);
        pass(&mut state, [1000; 5]);
        assert_eq!(verdicts(&state), [unknown, unknown]);
        pass(&mut state, [1000]);
        assert_eq!(verdicts(&state), [unknown, healthy]);
    }

    #[test]
    fn a_relabel_keeps_the_rest_and_another_process_ends_the_jvm() {
        let mut state = attached(100);
        state.observe(&Event::Occupancy(samples::occupancy().into()));
        state.observe(&Event::Deadlock(samples::deadlock().into()));
        let relabelled = Jvm {
            limitation: Some("A class is missing.".into()),
            ..samples::jvm()
        };
        let expected = Diagnosis {
            jvm: relabelled.clone(),
            notes: Vec::new(),
            findings: Vec::new(),
            ..state.diagnosis()
        };
        state.observe(&Event::Attached(relabelled.clone().into()));
        let notes = Vec::new();
        assert_eq!(
            Diagnosis {
                notes,
                findings: Vec::new(),
                ..state.diagnosis()
            },
            expected
        );
        assert!(!state.has_ended);

        state.observe(&Event::Attached(
            Jvm {
                start_time: Some(samples::time()),
                ..samples::jvm()
            }
            .into(),
        ));
        assert_eq!((state.has_ended, state.jvm), (true, relabelled));
    }
}
