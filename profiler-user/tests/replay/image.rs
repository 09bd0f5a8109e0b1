//! The bytes of a JVM that decoding reads, and the decoding itself.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use pinwatch::hotspot::{DecodeContext, MissingJavaName, Vm, WaitQuery};
use pinwatch::model::{DumpLimits, Hold, Pool, ThreadDump, Waits};
use pinwatch::process::{Memory, Process, Remote, Unreadable};
use pinwatch_ebpf::abi::{Compensation, Registers};
use pinwatch_ebpf::memory::ReadMemory;
use pinwatch_ebpf::threads::JvmView;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Image {
    pub libjvm: u64,
    /// Each held carrier's `JavaThread`, and the words of its [`Registers`].
    pub carriers: Vec<(u64, [u64; 11])>,
    /// What Java itself said, one `class.method:line` a frame.
    pub java_stack: Vec<String>,
    /// By address. No two touch.
    pub ranges: BTreeMap<u64, Vec<u8>>,
}

impl Memory for Image {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let (start, bytes) = self
            .ranges
            .range(..=address)
            .next_back()
            .ok_or(Unreadable)?;
        let rest = bytes.get((address - start) as usize..).ok_or(Unreadable)?;
        buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(Unreadable)?);
        Ok(())
    }
}

pub struct Decoded {
    pub version: String,
    pub holds: Vec<Hold>,
    pub waits: Option<Waits>,
    pub missing_names: Vec<MissingJavaName>,
    pub thread_count: Option<u64>,
    pub pool: Option<Pool>,
    /// The ids of the mounted threads, found the long way round, as when one acts as its carrier.
    pub continued: Vec<u64>,
}

pub fn decode(memory: Remote, libjvm: u64, carriers: &[(u64, [u64; 11])]) -> Option<Decoded> {
    let vm = Vm::open(memory.clone(), libjvm).ok()?;
    let context = DecodeContext {
        time: SystemTime::UNIX_EPOCH,
        captured_at: Instant::now(),
        unwind: &|| None,
        is_recent: &|| true,
    };
    let hold = |(java_thread, words): &(u64, [u64; 11])| {
        let (sleep, snapshot) = vm.capture(
            *java_thread,
            &bytemuck::cast::<_, Registers>(*words),
            &Compensation::default(),
        )?;
        Some(vm.decode(&sleep, &snapshot, &context)?.hold)
    };
    let holds = carriers.iter().filter_map(hold).collect();
    let target = JvmView {
        memory: &memory,
        layout: vm.layout(),
    };
    let continued = |(java_thread, _): &(u64, [u64; 11])| {
        let entry = memory.word(*java_thread, target.layout.thread.continuation_entry)?;
        memory.word(
            target.thread_of_continuation(entry)?,
            target.layout.java.thread_id,
        )
    };
    Some(Decoded {
        holds,
        continued: carriers.iter().filter_map(continued).collect(),
        waits: vm.waits(WaitQuery::Scheduler),
        missing_names: vm.missing_java_names(),
        thread_count: vm.count_virtual_threads(),
        pool: vm.scheduler().map(|reading| reading.pool),
        version: vm.version,
    })
}

pub struct Dumped {
    pub whole: ThreadDump,
    /// With the stacks of at most eight threads of each group.
    pub sampled: ThreadDump,
    /// Of all threads in the whole dump, and of an id that none has.
    pub waits: Option<Waits>,
}

pub fn dump(memory: Remote, libjvm: u64) -> Option<Dumped> {
    let vm = Vm::open(memory, libjvm).ok()?;
    // It is only asked for its children, and no recorded thread waits for one.
    let process = Process::open(std::process::id()).ok()?;
    let dump = |stacks_per_group| {
        vm.thread_dump(
            &process,
            DumpLimits {
                visited_threads: 1000,
                stacks_per_group,
            },
        )
    };
    let whole = dump(1000)?;
    let ids = Vec::from_iter(whole.threads.keys().copied().chain([1 << 40]));
    Some(Dumped {
        sampled: dump(8)?,
        waits: vm.waits_of(&ids),
        whole,
    })
}
