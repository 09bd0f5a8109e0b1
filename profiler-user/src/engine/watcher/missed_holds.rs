//! Reads the holds of which no record came: those from before the attach, those whose record was
//! lost, and long ones that the probes only counted.

use bytemuck::Zeroable;
use pinwatch_ebpf::abi::{
    Control, JvmEntry, RecordHeader, Sleep, ThreadEntry, Wake, phase, record,
};
use pinwatch_ebpf::carrier_clock::state;
use pinwatch_ebpf::syscall;

use super::environment::{DecodedSleep, Environment, Inspection};
use super::episodes::is_in_sleep;
use crate::engine::clock::SECOND;
use crate::model::HaltKind;
use crate::process::MemorySnapshot;

/// Long holds are searched for until this long after the last hold that was only counted.
const STORM_AFTERMATH_NS: u64 = 2 * SECOND;
/// The carriers are scanned at most this often in the time that makes a hold long.
const SCANS_PER_LONG_HOLD: u64 = 4;

/// Schedules the scans for holds that the probes only count and that have become long.
#[derive(Default)]
pub struct LongHoldScanner {
    next_scan_ns: u64,
    storm_until_ns: u64,
}

impl LongHoldScanner {
    pub fn due_ns(&self) -> Option<u64> {
        Some(self.next_scan_ns).filter(|&due_ns| due_ns < self.storm_until_ns)
    }

    /// Returns whether a scan is due. The JDK's own brief holds of its timer queue are too common in
    /// a healthy JVM to wake the watcher for, so they get a scan only when it is awake anyway.
    pub fn review(&mut self, counters: &JvmEntry, now_ns: u64) -> bool {
        let aftermath_end = |at_ns: u64| {
            if at_ns == 0 {
                0
            } else {
                at_ns + STORM_AFTERMATH_NS
            }
        };
        self.storm_until_ns = aftermath_end(counters.declined_ns);
        let until_ns = self
            .storm_until_ns
            .max(aftermath_end(counters.handovers.declined_ns));
        self.next_scan_ns <= now_ns && self.next_scan_ns < until_ns
    }

    /// Returns those of `carriers` that are in a long hold that was only counted. The next scan comes
    /// when the next hold becomes long, and soon if there is one now, since reading it may fail.
    pub fn scan(
        &mut self,
        carriers: impl Iterator<Item = (u32, ThreadEntry)>,
        long_hold_ns: u64,
        now_ns: u64,
    ) -> Vec<(u32, ThreadEntry)> {
        let mut counted: Vec<_> = carriers
            .filter(|(_, thread)| thread.phase == phase::COUNTED && thread.waking.time_ns == 0)
            .collect();
        let first_long_ns = counted.iter().map(|(_, thread)| thread.long_at_ns).min();
        self.next_scan_ns = first_long_ns.unwrap_or(u64::MAX).clamp(
            now_ns + long_hold_ns / SCANS_PER_LONG_HOLD,
            now_ns + long_hold_ns,
        );
        counted.retain(|(_, thread)| thread.long_at_ns <= now_ns);
        counted
    }

    pub fn postpone(&mut self, until_ns: u64) {
        self.next_scan_ns = self.next_scan_ns.max(until_ns);
    }
}

/// Captures the sleep that a carrier is in, according to its entry in the probes' map.
pub fn read_hold(
    env: &Environment<'_>,
    tid: u32,
    thread: &ThreadEntry,
    halt: Option<HaltKind>,
    control: &Control,
) -> Option<DecodedSleep> {
    let header = RecordHeader {
        kind: record::SLEEP,
        pid: env.pid,
        tid,
        sequence: thread.sequence,
        time_ns: if thread.phase == phase::UNSEEN {
            env.now_ns()
        } else {
            thread.sleep_ns
        },
    };
    let java_thread = thread.java_thread;
    let mut decoded = env.jvm.inspect(
        header,
        Inspection::Unreported { java_thread, halt },
        control,
    )?;
    // If the carrier has run meanwhile, what was read may be a mixture of two sleeps.
    env.probes
        .thread(tid)
        .filter(|now| is_in_sleep(now, thread.sequence))?;
    decoded.hold.sampled_kind = None;
    decoded.hold.cpu_wait_ns = thread.clock.spent_ns[state::READY as usize];
    Some(decoded)
}

/// The little that is known of a long hold that ended before it was read: its start and its kind of wait.
pub fn hold_ended_by(env: &Environment<'_>, wake: &Wake) -> Option<DecodedSleep> {
    let mut sleep = Sleep {
        wait: wake.wait,
        header: wake.header,
        ..Sleep::zeroed()
    };
    sleep.header.time_ns = wake.uncaptured_since_ns;
    sleep.registers.syscall = syscall::NONE;
    let mut decoded = env.jvm.decode(&sleep, &MemorySnapshot::default())?;
    decoded.hold.sampled_kind = None;
    decoded.hold.operation.identity = None;
    Some(decoded)
}
