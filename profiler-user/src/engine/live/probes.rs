//! One JVM's part of the probes that are loaded in the kernel.

use std::any::Any;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use pinwatch_ebpf::abi::{Control, JvmEntry, ThreadEntry};

use crate::engine::watcher::{EntryProbe, EntryProbeState, JvmProbes};
use crate::kernel::{FunctionProbe, LoadError, Probes};
use crate::process::{NativeCode, NativeFunction, Process};

pub struct LiveProbes<'a> {
    pub probes: &'a Arc<Probes>,
    pub process: &'a Process,
    /// `None` if the JVM may have no entry probe.
    pub native: Option<&'a NativeCode>,
    pub flush: &'a dyn Fn(),
}

impl JvmProbes for LiveProbes<'_> {
    fn counters(&self) -> Option<JvmEntry> {
        self.probes.jvm(self.process.pid)
    }

    fn thread(&self, tid: u32) -> Option<ThreadEntry> {
        self.probes.thread(tid)
    }

    /// The map has the threads of all JVMs, so this asks for each of the process's and does not walk it.
    fn threads(&self) -> Vec<(u32, ThreadEntry)> {
        let is_own = |thread: &ThreadEntry| thread.pid == self.process.pid;
        let entry = |tid| Some((tid, self.thread(tid).filter(is_own)?));
        self.process.tids().into_iter().filter_map(entry).collect()
    }

    fn add_thread(&self, tid: u32, thread: &ThreadEntry) -> bool {
        let is_added = self.probes.add_thread(tid, thread);
        // The probes remove an entry when its thread exits, which this one may have just done.
        if !self.process.has_thread(tid) {
            self.probes.forget_thread(tid);
        }
        is_added
    }

    fn configure(&self, control: &Control) -> bool {
        self.probes.configure(self.process.pid, control)
    }

    fn flush(&self) {
        (self.flush)();
    }

    fn probe_page_faults(&self) -> Option<Box<dyn Any>> {
        let probe = self.probes.probe_page_faults();
        let complain =
            |error: &_| tracing::info!("the files behind page faults are not named: {error}");
        Some(Box::new(probe.inspect_err(complain).ok()?))
    }

    fn probe_entry(&self, address: u64) -> Option<Box<dyn EntryProbe>> {
        let function = self
            .native?
            .function(address)
            .filter(|function| !function.is_in_system_library())?;
        let pid = NonZeroU32::new(self.process.pid)?;
        let file = function.file()?;
        let offset = function.offset;
        let probes = self.probes.clone();
        let attach = move || probes.probe_function(pid, &file, offset, address);
        // If no thread starts, the function's next hold tries again.
        let attaching = thread::Builder::new()
            .name("attach".into())
            .spawn(attach)
            .ok()?;
        Some(Box::new(Uprobe {
            attaching: Some(attaching),
            attached: None,
            _function: function,
        }))
    }
}

/// Where no probe can be loaded. The watcher then sees no carrier and no hold.
pub struct NoProbes;

impl JvmProbes for NoProbes {
    fn counters(&self) -> Option<JvmEntry> {
        Some(bytemuck::Zeroable::zeroed())
    }

    fn thread(&self, _: u32) -> Option<ThreadEntry> {
        None
    }

    fn threads(&self) -> Vec<(u32, ThreadEntry)> {
        Vec::new()
    }

    fn add_thread(&self, _: u32, _: &ThreadEntry) -> bool {
        true
    }
}

/// Another thread attaches it. That can take tens of milliseconds, and a hold that waits so long to
/// be decoded may lose its stack.
struct Uprobe {
    attaching: Option<JoinHandle<Result<FunctionProbe, LoadError>>>,
    attached: Option<FunctionProbe>,
    /// Keeps the library open, since the other thread knows it by its file descriptor.
    _function: Rc<NativeFunction>,
}

impl EntryProbe for Uprobe {
    fn state(&mut self) -> EntryProbeState {
        if let Some(thread) = self.attaching.take_if(|thread| thread.is_finished())
            && let Ok(outcome) = thread.join()
        {
            self.attached = outcome
                .inspect_err(|error| tracing::info!("native calls are not counted: {error}"))
                .ok();
        }
        match &self.attached {
            Some(probe) => EntryProbeState::Attached {
                hits: probe.counts().hits,
            },
            None if self.attaching.is_some() => EntryProbeState::Attaching,
            None => EntryProbeState::Failed,
        }
    }
}

impl Drop for Uprobe {
    /// The library's file descriptor must not be closed, and reused, under an attach that is under way.
    fn drop(&mut self) {
        drop(self.attaching.take().map(JoinHandle::join));
    }
}
