use serde::{Serialize, Serializer};

use super::json::object;
use super::{Pod, Stack, ThreadState, VirtualThread, stack_json};

/// All of a JVM's virtual threads, mounted or not, grouped by where they wait.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub pid: u32,
    pub pod: Option<Pod>,
    pub total: u64,
    /// Some threads could not be counted, so there are more than `total`.
    pub at_least: bool,
    /// How many were looked at. If that is fewer than `total`, the counts of unmounted groups are scaled up.
    pub examined: u64,
    /// False under `-Djdk.trackAllThreads=false`, where only the threads of executors and task
    /// scopes can be found.
    pub tracks_all: bool,
    /// Some run on a scheduler that is not the JDK's.
    pub custom_scheduler: bool,
    /// Largest first.
    pub groups: Vec<ThreadGroup>,
}

impl Census {
    /// Whether the counts are estimates, scaled up from the threads that were examined.
    pub fn is_sampled(&self) -> bool {
        self.examined < self.total
    }
}

impl Serialize for Census {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self {
            pid,
            pod,
            total,
            at_least,
            examined,
            tracks_all,
            custom_scheduler,
            groups,
        } = self;
        let sampled = self.is_sampled();
        object!(serializer; pid, total, at_least, examined, sampled, tracks_all, custom_scheduler, groups, pod)
    }
}

/// Threads in one state whose stacks agree from the top down to the innermost frame outside the JDK,
/// or to the application's first frame if that is near.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadGroup {
    pub count: u64,
    /// `None` for threads that were being mounted or unmounted.
    pub state: Option<ThreadState>,
    pub mounted: bool,
    /// The class of what they wait for.
    pub waits_for: Option<String>,
    /// The stack of one of them. It is empty and has no gap for threads that have yet to start.
    #[serde(flatten, serialize_with = "stack_json::with_place")]
    pub stack: Stack,
    /// Up to 32 of them, in order of id.
    pub examples: Vec<VirtualThread>,
}
