//! Samples carriers that are on a CPU. Mounting a virtual thread causes no context switch.

use pinwatch_ebpf::abi::{JvmEntry, Sleep, record};
use pinwatch_ebpf::carrier_clock::state;
use pinwatch_ebpf::pin;

use super::output::{self, RingBufferSink};
use super::thread::{self, CurrentThread, header};
use super::wake;
use crate::maps::{CONTROLS, RECORDS, SLEEP};
use crate::raw::{self, UserMemory};
use crate::task::Task;

/// The scheduler's tick comes at most every millisecond. Other timers come in bursts, which would
/// bias the counts, so interrupts closer than this are ignored.
const TICK_SPACING_NS: u64 = 900_000;

#[inline(always)]
pub fn ticked() -> Option<()> {
    let CurrentThread { jvm, thread, tid } = thread::current()?;
    let layout = &jvm.layout.thread;
    let entry = pin::mounted(
        &UserMemory,
        layout,
        thread.java_thread,
        0,
        thread.stack_base,
    );
    if entry.is_some() {
        thread::note_mounted(&jvm.layout, thread, tid);
    }
    thread.is_carrier().then_some(())?;
    let header = header(record::SAMPLE, tid, thread);
    if header.time_ns.wrapping_sub(thread.ticked_ns) < TICK_SPACING_NS {
        return None;
    }
    thread.ticked_ns = header.time_ns;
    wake::found_running(thread, tid);
    // Userspace may have added the carrier just as it woke.
    thread.clock.change(state::ON_CPU, header.time_ns);

    let Some(entry) = entry else {
        thread.clock.unmounted_ticks += 1;
        return None;
    };
    thread.clock.mounted_ticks += 1;

    let spacing_ns = raw::entry(&CONTROLS, &thread.pid)?.sample_spacing_ns;
    if spacing_ns == 0 || header.time_ns.wrapping_sub(thread.sampled_ns) < spacing_ns {
        return None;
    }
    thread.sampled_ns = header.time_ns;
    let sample = raw::scratch(&SLEEP)?;
    raw::clear(sample);
    let java_thread = thread.java_thread;
    sample.header = header;
    sample.java_thread = java_thread;
    sample.continuation_entry = entry;
    send_sample(jvm, sample)
}

/// A sample that finds the ring full is not counted as a loss: the other samples still estimate the
/// same shares.
#[inline(always)]
fn send_sample(jvm: &JvmEntry, sample: &mut Sleep) -> Option<()> {
    Task::current()
        .saved_registers()?
        .read_into(&mut sample.registers)?;
    let mut sink = RingBufferSink::new(&sample.header)?;
    raw::view(&jvm.layout).sample(&mut sink, sample)?;
    sample.flags |= sink.flags();
    let flags = output::wakeup_flags(sample.header.pid);
    RECORDS.output::<Sleep>(sample, flags).ok()
}
