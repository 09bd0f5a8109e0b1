use std::sync::Arc;

use super::{Durations, Endpoint, Episode, NativeCall, Site, ThreadInfo};

/// What one site cost in one window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteTotal {
    pub site: Arc<Site>,
    /// Episodes that began in the window.
    pub started: u64,
    /// Episodes that had begun before it.
    pub carried: u64,
    /// The time in the window for which they held a carrier.
    pub held_ns: u64,
    /// The part of `held_ns` for which the JDK had asked the scheduler for a spare carrier.
    pub compensated_ns: u64,
    /// Carriers beyond the parallelism that were started for them.
    pub extra_carriers: u32,
    /// Of the episodes that ended in the window.
    pub durations: Durations,
    /// The ages of those that were open at its end.
    pub open_ns: Vec<u64>,
    /// The thread that the longest episode waited for.
    pub owner: Option<ThreadInfo>,
    /// Of the longest episode for which it is known.
    pub target: Option<Arc<CallTarget>>,
}

/// What an episode waited for outside Java.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallTarget {
    pub duration_ns: u64,
    pub endpoint: Option<Endpoint>,
    pub native_call: Option<NativeCall>,
}

impl CallTarget {
    pub fn of(episode: &Episode, duration_ns: u64) -> Option<Self> {
        (episode.endpoint.is_some() || episode.native_call.is_some()).then(|| Self {
            duration_ns,
            endpoint: episode.endpoint.clone(),
            native_call: episode.native_call.clone().map(|call| NativeCall {
                start_monotonic_ns: None,
                ..call
            }),
        })
    }
}

impl SiteTotal {
    /// A total in which every sum is zero.
    pub fn new(site: Arc<Site>) -> Self {
        Self {
            site,
            started: 0,
            carried: 0,
            held_ns: 0,
            compensated_ns: 0,
            extra_carriers: 0,
            durations: Durations::default(),
            open_ns: Vec::new(),
            owner: None,
            target: None,
        }
    }

    /// The only place where a site's sums are added. The site and the owner are left as they are.
    pub fn add(&mut self, other: &Self) {
        let Self {
            site: _,
            started,
            carried,
            held_ns,
            compensated_ns,
            extra_carriers,
            durations,
            open_ns,
            owner: _,
            target,
        } = other;
        self.started += started;
        self.carried += carried;
        self.held_ns += held_ns;
        self.compensated_ns += compensated_ns;
        self.extra_carriers = self.extra_carriers.saturating_add(*extra_carriers);
        self.durations.add(durations);
        self.open_ns.extend(open_ns);
        let duration_ns = |target: &Option<Arc<CallTarget>>| Some(target.as_ref()?.duration_ns);
        if duration_ns(target) > duration_ns(&self.target) {
            self.target.clone_from(target);
        }
    }

    /// The episodes that no earlier window of a series has counted.
    pub fn new_episodes(&self, is_first_window: bool) -> u64 {
        self.started + if is_first_window { self.carried } else { 0 }
    }

    /// The duration of the longest episode, or its age if it is open.
    pub fn longest_ns(&self) -> u64 {
        let ages = self.open_ns.iter().copied();
        ages.fold(self.durations.longest_ns(), u64::max)
    }
}
