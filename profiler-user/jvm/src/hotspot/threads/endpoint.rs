//! Names the socket, pipe or file that a thread waits for.

use std::time::Duration;

use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::syscall;

use super::activity::{InspectionDepth, ThreadInspector};
use super::batches::Batches;
use super::finder::ThreadFinder;
use super::registry::{TABLE_LIMIT, THREAD_LIMIT};
use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::vm::Vm;
use crate::model::{Endpoint, EndpointKind, ResourceKind, ThreadState};
use crate::process::Process;

const TIME_LIMIT: Duration = Duration::from_millis(200);
const POLLER_LIMIT: u32 = 1024;
const PEER_LIMIT: usize = 1024;

impl Vm {
    /// `None` if the thread waits for no descriptor, or has left the wait that had this `progress`.
    pub fn endpoint(&self, process: &Process, thread: u64, progress: u64) -> Option<Endpoint> {
        self.revalidate();
        self.sees_heap().then_some(())?;
        let batches = Batches::within(TIME_LIMIT);
        let finder = ThreadFinder::new(batches);
        let live = self.objects(&self.memory);
        let (path, descriptor) = batches.once(self, |cached| {
            let object = finder.find(cached, thread)?;
            let activity = || {
                let (activity, _) =
                    ThreadInspector::new(live, InspectionDepth::MountedOwner).activity(object);
                Some(activity).filter(|activity| activity.progress == progress)
            };
            let before = activity()?;
            let found = if before.state == Some(ThreadState::InNative) {
                self.in_system_call(process, live.java_thread_of(object)?)?
            } else {
                before
                    .resource
                    .filter(|resource| resource.kind == ResourceKind::Socket)?;
                let descriptor = cached.polled_descriptor(object)?;
                (process.shared_descriptor_path(descriptor)?, descriptor)
            };
            activity().map(|_| found)
        })??;
        self.named_endpoint(process, path, descriptor)
    }

    /// The socket for which the virtual thread on a carrier is parked in the JDK's poller.
    pub fn polled_socket(&self, process: &Process, java_thread: u64) -> Option<Endpoint> {
        let descriptor = Batches::default().once(self, |objects| {
            objects.polled_descriptor(objects.mounted_thread(java_thread)?)
        })??;
        self.named_endpoint(
            process,
            process.shared_descriptor_path(descriptor)?,
            descriptor,
        )
    }

    fn named_endpoint(&self, process: &Process, path: String, descriptor: u32) -> Option<Endpoint> {
        let socket = path.strip_prefix("socket:[");
        match socket.and_then(|rest| rest.strip_suffix(']')?.parse().ok()) {
            Some(inode) => Some(Endpoint {
                kind: EndpointKind::Socket,
                name: self.peer(process, inode).unwrap_or(path),
                descriptor: Some(descriptor),
            }),
            None => (path.starts_with('/') || path.starts_with("pipe:["))
                .then(|| Endpoint::of_path(path, Some(descriptor))),
        }
    }

    /// What the descriptor of a thread's system call is open on, and its number.
    fn in_system_call(&self, process: &Process, java_thread: u64) -> Option<(String, u32)> {
        let (memory, layout) = (&self.memory, &self.layout.thread);
        let own_tid = memory.int(
            memory.word(java_thread, layout.os_thread)?,
            layout.os_thread_id,
        )?;
        let tid = *process.tids_by_own_number().get(&own_tid)?;
        let descriptor = || {
            let (registers, _) = process.sleeping_registers(tid)?;
            let [first, second, ..] = registers.arguments;
            match registers.syscall {
                // The descriptor is the first field of `struct pollfd`.
                number if syscall::is_poll(number) && second as u32 == 1 => memory.int(first, 0),
                number => syscall::takes_descriptor(number).then_some(first as u32),
            }
        };
        let found = descriptor()?;
        let path = process.descriptor_path(tid, found, None)?;
        (descriptor()? == found).then_some((path, found))
    }

    /// The kernel's tables are slow to read, and a socket keeps its peer.
    fn peer(&self, process: &Process, inode: u64) -> Option<String> {
        let mut peers = self.socket_peers.borrow_mut();
        if peers.len() >= PEER_LIMIT {
            peers.clear();
        }
        let peer = peers
            .entry(inode)
            .or_insert_with(|| process.socket_peer(inode));
        peer.map(|peer| peer.to_string())
    }
}

impl Objects<'_> {
    /// Each of the JDK's pollers maps descriptors to the threads that are parked for them.
    fn polled_descriptor(self, thread: u64) -> Option<u32> {
        let arrays = match self.static_object(jdk::POLLERS) {
            Some(pollers) => {
                [jdk::READ_POLLERS, jdk::WRITE_POLLERS].map(|array| self.object(pollers, array))
            }
            None => [jdk::STATIC_READ_POLLERS, jdk::STATIC_WRITE_POLLERS]
                .map(|array| self.static_object(array)),
        };
        let pollers = arrays
            .into_iter()
            .filter_map(|array| self.elements(array?, POLLER_LIMIT))
            .flatten();
        let tables = pollers
            .filter_map(|poller| self.object(poller, jdk::POLLER_MAP))
            .flat_map(|map| self.tables(map));
        let bins = tables
            .filter_map(|table| self.elements(table, TABLE_LIMIT))
            .flatten();
        let node = bins
            .flat_map(|bin| self.nodes(bin))
            .take(THREAD_LIMIT)
            .find(|&node| {
                self.object(node, jdk::MAP_NODE_VALUE)
                    .is_some_and(|parked| self.heap().same(parked, thread))
            })?;
        self.int(self.object(node, jdk::MAP_NODE_KEY)?, jdk::INTEGER_VALUE)
    }
}
