//! Decides when to dump a JVM's threads, and in how much detail.
//!
//! With a client, full dumps follow each other. Without one there is only a survey now and then: a dump
//! with a few stacks. If that shows something suspicious, an examination follows, which is a few full dumps.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::analysis::{
    CrowdFollower, WaitPlace, suspicious_waits, untimed_cycle_members, wall_totals,
};
use crate::engine::clock::{Clock, MILLISECOND, SECOND};
use crate::engine::cpu_budget::{CpuBudget, Priority};
use crate::model::{DumpLimits, Endpoint, Stalls, ThreadDump, Waiter, WallTotal};

const FULL: DumpLimits = DumpLimits {
    visited_threads: 100_000,
    stacks_per_group: 1024,
};
const SURVEY: DumpLimits = DumpLimits {
    visited_threads: 100_000,
    stacks_per_group: 16,
};
const FULL_SPACING_NS: u64 = 250 * MILLISECOND;
/// After a dump that collections have spoilt.
const RETRY_NS: u64 = 50 * MILLISECOND;
/// A survey is tried this often before it is given up.
const SURVEY_ATTEMPTS: u32 = 4;
/// The time between two surveys is this many times the CPU time of one, within the limits below. The
/// upper one keeps the promise that a deadlock is found within 30 s.
const SURVEY_INTERVAL_PER_COST: u64 = 2000;
const SHORTEST_INTERVAL_NS: u64 = 10 * SECOND;
const LONGEST_SURVEY_INTERVAL_NS: u64 = 25 * SECOND;
/// The same for examinations of waits that the last one found harmless, and of those that it did not.
const HARMLESS_INTERVAL_PER_COST: u64 = 5000;
const TROUBLE_INTERVAL_PER_COST: u64 = 100;
/// Growth is suspected once two surveys in a row each find this many more threads.
const SUSPICIOUS_GROWTH: u64 = 20;
/// An examination for growth lasts this many dumps. None lasts more attempts than the second figure.
const GROWTH_DUMPS: u32 = 10;
const EXAMINATION_ATTEMPTS: u32 = 20;

pub trait DumpSource {
    /// `None` if collections spoilt it.
    fn dump(&self, limits: DumpLimits) -> Option<ThreadDump>;

    /// What a thread waits for outside the JVM, if it is still in the wait that has this `progress`.
    fn endpoint(&self, thread: u64, progress: u64) -> Option<Endpoint>;
}

#[derive(Default)]
pub struct StallReport {
    /// `None` if there is nothing to say.
    pub stalls: Option<Arc<Stalls>>,
    /// The threads that seem to be deadlocked.
    pub suspects: Vec<u64>,
    pub wall: Vec<WallTotal>,
}

#[derive(Default)]
pub struct DumpSchedule {
    /// Set while full dumps follow each other.
    series: Option<DumpSeries>,
    next_full_ns: u64,
    next_survey_ns: u64,
    failed_surveys: u32,
    /// The waits that were last examined, with their sizes, and when they are due again.
    examined: BTreeMap<WaitPlace, u64>,
    next_examination_ns: u64,
    /// The count of virtual threads at the last survey, and how many surveys in a row have found it higher.
    thread_count: Option<u64>,
    rises: u32,
    budget: CpuBudget,
    stalls: Option<Arc<Stalls>>,
    suspects: Vec<u64>,
}

#[derive(Default)]
struct DumpSeries {
    follower: CrowdFollower,
    is_for_client: bool,
    dumps: u32,
    attempts: u32,
    cost_ns: u64,
    last_dump_ns: Option<u64>,
}

impl DumpSchedule {
    pub fn new(now_ns: u64) -> Self {
        Self {
            next_survey_ns: now_ns + SHORTEST_INTERVAL_NS,
            ..Self::default()
        }
    }

    pub fn due_ns(&self, has_client: bool) -> u64 {
        if has_client || self.series.is_some() {
            self.next_full_ns
        } else {
            self.next_survey_ns
        }
    }

    pub fn step(
        &mut self,
        jvm: &dyn DumpSource,
        clock: &dyn Clock,
        has_client: bool,
    ) -> StallReport {
        let mut wall = Vec::new();
        if has_client {
            let series = self.series.get_or_insert_default();
            series.is_for_client = true;
            if series.dumps == 0 {
                self.stalls.get_or_insert_with(undecided);
            }
        }
        match self.series.take() {
            Some(series) if series.is_for_client && !has_client => {
                self.end_series(&series, clock.now_ns())
            }
            Some(series) => wall = self.continue_series(series, jvm, clock),
            None => self.survey(jvm, clock),
        }
        StallReport {
            stalls: self.stalls.clone(),
            suspects: mem::take(&mut self.suspects),
            wall,
        }
    }

    fn survey(&mut self, jvm: &dyn DumpSource, clock: &dyn Clock) {
        let began_ns = clock.thread_cpu_ns();
        let dump = jvm.dump(SURVEY);
        self.failed_surveys = if dump.is_some() {
            0
        } else {
            (self.failed_surveys + 1) % SURVEY_ATTEMPTS
        };
        if let Some(dump) = dump {
            self.judge_survey(&dump, clock.now_ns());
        }
        let usual_ns = (clock.thread_cpu_ns() - began_ns) * SURVEY_INTERVAL_PER_COST;
        let usual_ns = usual_ns.clamp(SHORTEST_INTERVAL_NS, LONGEST_SURVEY_INTERVAL_NS);
        self.next_survey_ns = clock.now_ns()
            + if self.failed_surveys == 0 {
                usual_ns
            } else {
                RETRY_NS
            };
    }

    fn judge_survey(&mut self, dump: &ThreadDump, now_ns: u64) {
        self.suspects = untimed_cycle_members(dump);
        let before = self.thread_count.replace(dump.virtual_threads);
        let has_risen =
            before.is_some_and(|before| dump.virtual_threads >= before + SUSPICIOUS_GROWTH);
        self.rises = if has_risen { self.rises + 1 } else { 0 };
        let waits = suspicious_waits(dump);
        let is_new_or_doubled = |(place, &size): (&WaitPlace, &u64)| {
            self.examined
                .get(place)
                .is_none_or(|&before| size > 2 * before)
        };
        if waits.is_empty() && self.suspects.is_empty() && self.rises < 2 {
            self.stalls = None;
        } else if now_ns >= self.next_examination_ns
            || self.rises == 2
            || waits.iter().any(is_new_or_doubled)
        {
            // Waits come and go between surveys, so all that were harmless lately are remembered.
            if now_ns >= self.next_examination_ns {
                self.examined.clear();
            }
            for (place, size) in waits {
                let largest = self.examined.entry(place).or_default();
                *largest = size.max(*largest);
            }
            self.series = Some(DumpSeries::default());
        }
    }

    /// Takes one full dump, and returns the wall time that it stands for.
    fn continue_series(
        &mut self,
        mut series: DumpSeries,
        jvm: &dyn DumpSource,
        clock: &dyn Clock,
    ) -> Vec<WallTotal> {
        let (now_ns, began_ns) = (clock.now_ns(), clock.thread_cpu_ns());
        let dump = jvm.dump(FULL);
        let mut wall = Vec::new();
        let mut is_undecided = true;
        series.attempts += 1;
        if let Some(dump) = &dump {
            series.dumps += 1;
            self.suspects = untimed_cycle_members(dump);
            let endpoint = |holder: &Waiter| jvm.endpoint(holder.info.thread.id, holder.progress);
            let stalls = series.follower.add(dump, now_ns, &endpoint);
            is_undecided = stalls.is_undecided
                || !series.is_for_client && self.rises >= 2 && series.dumps < GROWTH_DUMPS;

            // What an earlier series has found stands until this one has decided.
            let has_standing = self
                .stalls
                .as_ref()
                .is_some_and(|standing| !standing.bottlenecks.is_empty());
            if !is_undecided || series.is_for_client && !has_standing {
                self.stalls = Some(Arc::new(stalls)).filter(|stalls| stalls.has_news());
            }
            if let Some(last_ns) = series
                .last_dump_ns
                .replace(now_ns)
                .filter(|_| series.is_for_client)
            {
                wall = wall_totals(dump, now_ns - last_ns);
            }
        }
        let cost_ns = clock.thread_cpu_ns() - began_ns;
        series.cost_ns += cost_ns;
        self.budget.charge(cost_ns, now_ns);
        let spacing_ns = if dump.is_some() {
            FULL_SPACING_NS
        } else {
            RETRY_NS
        };
        self.next_full_ns = self
            .budget
            .due_ns(Priority::Urgent)
            .max(now_ns + spacing_ns);
        if series.is_for_client || is_undecided && series.attempts < EXAMINATION_ATTEMPTS {
            self.series = Some(series);
        } else {
            self.end_series(&series, now_ns);
        }
        wall
    }

    fn end_series(&mut self, series: &DumpSeries, now_ns: u64) {
        self.stalls.take_if(|stalls| stalls.is_undecided);
        let per_cost = if self.stalls.is_some() {
            TROUBLE_INTERVAL_PER_COST
        } else {
            HARMLESS_INTERVAL_PER_COST
        };
        // A client's series may have lasted for hours, and says nothing of what an examination costs.
        let cost_ns = if series.is_for_client {
            0
        } else {
            series.cost_ns
        };
        self.next_examination_ns = now_ns + cost_ns * per_cost;
        self.next_survey_ns = self.next_survey_ns.max(now_ns + SHORTEST_INTERVAL_NS);
    }
}

/// What stands from the arrival of a client until the first dump.
pub(super) fn undecided() -> Arc<Stalls> {
    Arc::new(Stalls {
        is_undecided: true,
        ..Stalls::default()
    })
}
