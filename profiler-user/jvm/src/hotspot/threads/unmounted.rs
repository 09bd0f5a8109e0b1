//! Reads many unmounted threads from cached pages, while any of them may run.
//!
//! Cached pages are read at different times, so a thread that ran meanwhile would be a mixture of two
//! waits. So what it waits for is read between two copies of it, each from pages of its own.

use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::process::MemorySnapshot;

/// All that changes when an unmounted virtual thread runs.
#[derive(PartialEq)]
pub struct UnmountedCopy {
    wait: WaitFields,
    pub chunks: MemorySnapshot,
}

#[derive(PartialEq)]
struct WaitFields {
    state: u32,
    blocker: Option<u64>,
    object_waiter: Option<u64>,
}

impl UnmountedCopy {
    /// Whether a reading from the pages of `used` is of the wait that was copied. No page of `later` may be
    /// older than that reading, and they should all be read in a short time.
    ///
    /// Equal copies alone do not show it. A thaw only moves a chunk's `sp` (continuationFreezeThaw.cpp), so the
    /// frames of a wait that has ended are still there, beside fields that may be those of the next wait at that place.
    pub fn is_confirmed(&self, thread: u64, used: Objects<'_>, later: Objects<'_>) -> bool {
        used.wait_fields(thread).as_ref() == Some(&self.wait)
            && later.copy_unmounted(thread).as_ref() == Some(self)
    }
}

impl Objects<'_> {
    /// `None` if the thread is mounted, or is no virtual thread.
    pub fn copy_unmounted(self, thread: u64) -> Option<UnmountedCopy> {
        Some(UnmountedCopy {
            wait: self.wait_fields(thread)?,
            chunks: self.copy_stack(thread, None)?.0,
        })
    }

    fn wait_fields(self, thread: u64) -> Option<WaitFields> {
        (self.view().is_virtual(thread) && self.java_thread_of(thread).is_none()).then_some(())?;
        Some(WaitFields {
            state: self.int(thread, jdk::STATE)?,
            blocker: self.object_at(thread, self.vm.layout.java.thread_park_blocker),
            object_waiter: self.long(thread, jdk::OBJECT_WAITER),
        })
    }
}
