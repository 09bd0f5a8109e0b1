//! Damages what the probes copy of a held carrier. An input starts with the carrier's number.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use bytemuck::{Zeroable, bytes_of};
use pinwatch::analysis::Tracker;
use pinwatch::hotspot::{DecodeContext, Vm};
use pinwatch::kernel::{Assembler, Record};
use pinwatch::model::{Hold, Wakeup};
use pinwatch::process::{MemorySnapshot, Remote};
use pinwatch_ebpf::abi::{Compensation, Piece, PieceKind, RecordHeader, Sleep, Wake, record};
use pinwatch_ebpf::arch::frame;

use crate::IMAGES;

/// Times come from the kernel's clock, and never from the target.
const TIME_MASK: u64 = (1 << 48) - 1;

struct Capture {
    vm: Rc<Vm>,
    sleep: Sleep,
    snapshot: MemorySnapshot,
}

thread_local! {
    static CAPTURES: Vec<Capture> = capture_all();
}

fn capture_all() -> Vec<Capture> {
    let mut captures = Vec::new();
    for image in IMAGES.iter() {
        let vm = Vm::open(Remote(Rc::new(image.clone())), image.libjvm);
        let vm = Rc::new(vm.expect("cannot open an image"));
        for (java_thread, words) in &image.carriers {
            let capture = vm.capture(
                *java_thread,
                &bytemuck::cast(*words),
                &Compensation::default(),
            );
            let (sleep, snapshot) = capture.expect("a carrier is not held");
            captures.push(Capture {
                vm: vm.clone(),
                sleep,
                snapshot,
            });
        }
    }
    captures
}

impl Capture {
    fn stack_start(&self) -> u64 {
        self.sleep.anchor.sp - frame::LINK_BYTES
    }

    fn stack(&self) -> &[u8] {
        let length = (self.sleep.continuation_entry - self.stack_start()) as usize;
        self.snapshot
            .slice(self.stack_start(), length)
            .expect("no stack")
    }

    fn with_stack(&self, stack: &[u8]) -> MemorySnapshot {
        let mut snapshot = MemorySnapshot::default();
        snapshot.add(PieceKind::Plain, self.stack_start(), stack);
        snapshot
    }

    fn decode(&self, sleep: &Sleep, snapshot: &MemorySnapshot) -> Option<Hold> {
        let context = DecodeContext {
            time: SystemTime::UNIX_EPOCH,
            captured_at: Instant::now(),
            unwind: &|| None,
            is_recent: &|| true,
        };
        self.vm.revalidate();
        self.vm.decode_sample(sleep, snapshot, &|| None);
        Some(self.vm.decode(sleep, snapshot, &context)?.hold)
    }
}

fn seeds(make: fn(&Capture) -> Option<Vec<u8>>) -> Vec<Vec<u8>> {
    let seed = |(number, capture): (u8, &Capture)| Some([vec![number], make(capture)?].concat());
    CAPTURES.with(|captures| (0..).zip(captures).filter_map(seed).collect())
}

fn run(input: &[u8], decode: fn(&Capture, &[u8]) -> Option<()>) -> Option<()> {
    let (number, rest) = input.split_first()?;
    CAPTURES.with(|captures| decode(&captures[usize::from(*number) % captures.len()], rest))
}

/// A sleep, and the stack.
pub fn frame_seeds() -> Vec<Vec<u8>> {
    seeds(|capture| Some([bytes_of(&capture.sleep), capture.stack()].concat()))
}

pub fn run_frames(input: &[u8]) -> Option<()> {
    run(input, |capture, input| {
        let (sleep, stack) = input.split_at_checked(size_of::<Sleep>())?;
        capture
            .decode(
                &bytemuck::pod_read_unaligned(sleep),
                &capture.with_stack(stack),
            )
            .map(drop)
    })
}

/// Whether it is compressed, its address, and the newest chunk.
pub fn chunk_seeds() -> Vec<Vec<u8>> {
    seeds(|capture| {
        let chunk = capture.snapshot.chunks().next()?;
        let is_compressed = u8::from(chunk.kind == PieceKind::CompressedChunk);
        Some(
            [
                &[is_compressed][..],
                &chunk.address.to_le_bytes(),
                &chunk.bytes,
            ]
            .concat(),
        )
    })
}

pub fn run_chunks(input: &[u8]) -> Option<()> {
    run(input, |capture, input| {
        let (kind, rest) = input.split_first()?;
        let (address, bytes) = rest.split_first_chunk()?;
        let kind = [PieceKind::Chunk, PieceKind::CompressedChunk][usize::from(kind % 2)];
        let mut snapshot = capture.with_stack(capture.stack());
        snapshot.add(kind, u64::from_le_bytes(*address), bytes);
        capture.decode(&capture.sleep, &snapshot).map(drop)
    })
}

/// Records, each after two bytes of length: a stack, its sleep and its wake-up, twice.
pub fn record_seeds() -> Vec<Vec<u8>> {
    seeds(|capture| {
        let records = [1, 2].into_iter().flat_map(|sequence: u32| {
            let header = |kind| RecordHeader {
                kind,
                pid: 1,
                tid: 2,
                sequence,
                time_ns: u64::from(sequence) << 20,
            };
            let piece = Piece {
                header: header(record::PIECE),
                address: capture.stack_start(),
                kind: 0,
            };
            let sleep = Sleep {
                header: header(record::SLEEP),
                ..capture.sleep
            };
            let wake = Wake {
                header: header(record::WAKE),
                ..Wake::zeroed()
            };
            [
                [bytes_of(&piece), capture.stack()].concat(),
                bytes_of(&sleep).into(),
                bytes_of(&wake).into(),
            ]
        });
        let framed =
            records.map(|record| [&(record.len() as u16).to_le_bytes(), &record[..]].concat());
        Some(framed.flatten().collect())
    })
}

pub fn run_records(input: &[u8]) -> Option<()> {
    run(input, |capture, mut input| {
        let (mut assembler, mut tracker) = (Assembler::default(), Tracker::new(1, Arc::default()));
        while let Some((length, rest)) = input.split_first_chunk()
            && let Some((bytes, rest)) = rest.split_at_checked(u16::from_le_bytes(*length).into())
        {
            input = rest;
            if let Some(record) = assembler.add(bytes) {
                track(capture, &mut tracker, record);
            }
        }
        tracker
            .window_builder(TIME_MASK)
            .close(Vec::new(), &[], None);
        tracker.statuses().first().map(drop)
    })
}

fn track(capture: &Capture, tracker: &mut Tracker, record: Record) {
    let RecordHeader {
        tid,
        sequence,
        time_ns,
        ..
    } = *record.header();
    let monotonic_ns = time_ns & TIME_MASK;
    match record {
        Record::Sleep(sleep, snapshot) | Record::Sample(sleep, snapshot) => {
            if let Some(hold) = capture.decode(&sleep, &snapshot) {
                tracker.sleep(Hold {
                    monotonic_ns,
                    ..hold
                });
            }
        }
        Record::Wake(wake, snapshot) => {
            let (waker, signalled) = (
                Vm::waker(&wake.waking.waker, &snapshot),
                wake.signalled != 0,
            );
            tracker.wake(
                tid,
                Wakeup {
                    futex_outcome: None,
                    sequence,
                    monotonic_ns,
                    signalled,
                    waker,
                    waker_tid: None,
                },
            );
        }
        Record::Exit(_) => tracker.exit(tid, monotonic_ns),
        _ => tracker.finish(tid),
    }
}
