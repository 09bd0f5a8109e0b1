//! Writes a recording as its events come.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use prost::Message;

use super::blocks::{write_block, write_header};
use super::record::{RecordingBody, RecordingRecord};
use crate::analysis::{JvmTable, LongRunSummary, StackTable};
use crate::convert::{ToWire, WindowEncoder};
use crate::model::{Census, Diagnosis, Episode, Event, Occupancy, Stack, Stalls};

const BLOCK_BYTES: usize = 256 << 10;
/// Once the episodes' stacks take more than this, the writer and the reader empty their tables.
const MAX_KNOWN_BYTES: usize = 16 << 20;
/// A standing bottleneck is written again this often. It comes four times a second, with whole stacks.
const STALLS_INTERVAL_NS: u64 = 5_000_000_000;

pub struct Recorder<W> {
    out: W,
    block: Vec<u8>,
    windows: WindowEncoder,
    stacks: StackTable<u32>,
    jvms: JvmTable<LongRunSummary>,
    /// By PID, what the last window was written with, and since which monotonic time.
    stalls: HashMap<u32, (Arc<Stalls>, u64)>,
}

impl<W: Write> Recorder<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        write_header(&mut out)?;
        Ok(Self {
            out,
            block: Vec::new(),
            windows: WindowEncoder::default(),
            stacks: StackTable::new(MAX_KNOWN_BYTES),
            jvms: JvmTable::default(),
            stalls: HashMap::new(),
        })
    }

    pub fn add(&mut self, event: &Event) -> io::Result<()> {
        self.jvms.observe(event);
        // A reader gives a diagnosis to the JVM that has the PID, so it goes before the JVM's end.
        for ended in self.jvms.take_ended() {
            self.stalls.remove(&ended.state.jvm.pid);
            self.push_diagnosis(&ended.diagnosis());
        }
        match event {
            Event::Episode(episode) => self.push_episode(episode),
            Event::Occupancy(window) => self.push_window(window.clone()),
            _ => self.push_event(event, 0),
        }
        if self.block.len() >= BLOCK_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Adds a census to its JVM's diagnosis, unless that has been written.
    pub fn add_census(&mut self, census: Census) {
        if let Some(summary) = self.jvms.live_mut(census.pid) {
            summary.state.add_census(census);
        }
    }

    /// How many JVMs the recording has so far.
    pub fn jvm_count(&self) -> usize {
        self.jvms.appeared()
    }

    pub fn live_pids(&self) -> Vec<u32> {
        self.jvms.values().map(|it| it.state.jvm.pid).collect()
    }

    /// From here on, what has been added survives the end of this process.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            write_block(&mut self.out, &self.block)?;
            self.block.clear();
        }
        self.out.flush()
    }

    /// Returns how many JVMs the recording has.
    pub fn finish(mut self) -> io::Result<usize> {
        // The diagnoses get blocks of their own. A file that is cut there loses no event, and a
        // reader can work them out again.
        self.flush()?;
        for pid in self.live_pids() {
            let diagnosis = self.jvms.get(pid).diagnosis();
            self.push_diagnosis(&diagnosis);
            self.flush()?;
        }
        self.push(RecordingBody::End(true), 0);
        self.flush()?;
        Ok(self.jvm_count())
    }

    fn push_diagnosis(&mut self, diagnosis: &Diagnosis) {
        self.push(RecordingBody::Diagnosis(diagnosis.to_wire().into()), 0);
    }

    fn push_episode(&mut self, episode: &Episode) {
        let stack_index = self.stack_index(&episode.stack);
        let bare = Episode {
            stack: Stack::default(),
            ..episode.clone()
        };
        self.push_event(&Event::Episode(bare.into()), stack_index);
    }

    /// Stalls that differ from the last only in their figures give way to those, which the encoder
    /// does not write again.
    fn push_window(&mut self, mut window: Arc<Occupancy>) {
        let now_ns = window.start_monotonic_ns;
        match (self.stalls.get(&window.pid), &window.stalls) {
            (Some((written, written_ns)), Some(stalls))
                if now_ns.abs_diff(*written_ns) < STALLS_INTERVAL_NS && written.is_like(stalls) =>
            {
                Arc::make_mut(&mut window).stalls = Some(written.clone());
            }
            (_, Some(stalls)) => _ = self.stalls.insert(window.pid, (stalls.clone(), now_ns)),
            (_, None) => _ = self.stalls.remove(&window.pid),
        }
        self.push_event(&Event::Occupancy(window), 0);
    }

    fn push_event(&mut self, event: &Event, stack_index: u32) {
        let event = self.windows.encode_replayed(event);
        self.push(RecordingBody::Event(event.into()), stack_index);
    }

    fn stack_index(&mut self, stack: &Stack) -> u32 {
        if let Some(index) = self.stacks.get(stack) {
            return *index;
        }
        if self.stacks.clear_if_full() {
            self.push(RecordingBody::ForgetStacks(true), 0);
        }
        let index = self.stacks.count() as u32;
        self.stacks.insert(stack, index);
        self.push(RecordingBody::Stack(stack.to_wire()), 0);
        index
    }

    fn push(&mut self, body: RecordingBody, stack_index: u32) {
        let body = Some(body);
        let bytes = RecordingRecord { body, stack_index }.encode_length_delimited_to_vec();
        self.block.extend(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples;

    #[test]
    fn nothing_is_kept_of_a_jvm_that_has_ended() {
        let mut recorder = Recorder::start(io::sink()).unwrap();
        let window = samples::occupancy();
        let site = window.sites[0].site.clone();
        for event in [
            Event::Attached(samples::jvm().into()),
            Event::Occupancy(window.into()),
            Event::Detached { pid: 4711 },
        ] {
            recorder.add(&event).unwrap();
        }
        assert_eq!(std::sync::Arc::strong_count(&site), 1);
        assert_eq!(recorder.finish().unwrap(), 1);
    }
}
