//! Parses the ring buffer's records, and joins each with the memory that was copied for it.

use bytemuck::Pod;
use foldhash::HashMap;
use pinwatch_ebpf::abi::{Exit, Piece, PieceKind, RecordHeader, Sleep, Wake, record};

use crate::process::MemorySnapshot;

/// Pieces whose record was lost would otherwise wait for ever.
const WAITING_LIMIT: usize = 4096;

pub enum Record {
    Sleep(Box<Sleep>, MemorySnapshot),
    Wake(Wake, MemorySnapshot),
    Sample(Box<Sleep>, MemorySnapshot),
    Carrier(RecordHeader),
    Exit(Exit),
    Launch(RecordHeader),
    Worker(RecordHeader),
}

impl Record {
    pub fn header(&self) -> &RecordHeader {
        match self {
            Self::Sleep(sleep, _) | Self::Sample(sleep, _) => &sleep.header,
            Self::Wake(wake, _) => &wake.header,
            Self::Exit(exit) => &exit.header,
            Self::Carrier(header) | Self::Launch(header) | Self::Worker(header) => header,
        }
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Sleep(_, memory) | Self::Sample(_, memory) | Self::Wake(_, memory) => {
                size_of::<Sleep>() + memory.size()
            }
            _ => size_of::<Self>(),
        }
    }
}

#[derive(Default)]
pub struct Assembler {
    /// By thread, with the time of the record that they belong to.
    waiting: HashMap<u32, (u64, MemorySnapshot)>,
}

impl Assembler {
    /// `None` for a piece, and for anything malformed.
    pub fn add(&mut self, bytes: &[u8]) -> Option<Record> {
        let header: RecordHeader = read(bytes)?;
        let mut take = |time_ns| self.take(header.tid, time_ns);
        match header.kind {
            record::PIECE => {
                self.add_piece(read(bytes)?, &bytes[size_of::<Piece>()..]);
                None
            }
            record::SLEEP => Some(Record::Sleep(Box::new(read(bytes)?), take(header.time_ns))),
            record::SAMPLE => Some(Record::Sample(Box::new(read(bytes)?), take(header.time_ns))),
            record::WAKE => {
                read(bytes).map(|wake: Wake| Record::Wake(wake, take(wake.waking.time_ns)))
            }
            record::CARRIER | record::CUSTOM_CARRIER => Some(Record::Carrier(header)),
            record::EXIT => read(bytes).map(Record::Exit),
            record::LAUNCH => Some(Record::Launch(header)),
            record::WORKER => Some(Record::Worker(header)),
            _ => None,
        }
    }

    fn add_piece(&mut self, piece: Piece, bytes: &[u8]) {
        let kinds = [
            PieceKind::Plain,
            PieceKind::Chunk,
            PieceKind::CompressedChunk,
            PieceKind::ChunkRest,
        ];
        let Some(kind) = kinds.into_iter().find(|kind| *kind as u64 == piece.kind) else {
            return;
        };
        if self.waiting.len() >= WAITING_LIMIT {
            self.waiting.clear();
        }
        let (time_ns, memory) = self.waiting.entry(piece.header.tid).or_default();
        if *time_ns != piece.header.time_ns {
            *time_ns = piece.header.time_ns;
            *memory = MemorySnapshot::default();
        }
        memory.add(kind, piece.address, bytes);
    }

    fn take(&mut self, tid: u32, time_ns: u64) -> MemorySnapshot {
        self.waiting
            .remove(&tid)
            .filter(|(wanted, _)| *wanted == time_ns)
            .map(|(_, memory)| memory)
            .unwrap_or_default()
    }
}

fn read<T: Pod>(bytes: &[u8]) -> Option<T> {
    bytemuck::try_pod_read_unaligned(bytes.get(..size_of::<T>())?).ok()
}

#[cfg(test)]
mod tests {
    use bytemuck::{Zeroable, bytes_of};

    use super::*;

    fn header(kind: u32, tid: u32, time_ns: u64) -> RecordHeader {
        RecordHeader {
            kind,
            pid: 1,
            tid,
            sequence: 1,
            time_ns,
        }
    }

    fn piece(tid: u32, time_ns: u64, address: u64, bytes: &[u8]) -> Vec<u8> {
        [
            bytes_of(&Piece {
                header: header(record::PIECE, tid, time_ns),
                address,
                kind: 0,
            }),
            bytes,
        ]
        .concat()
    }

    #[test]
    fn a_sleep_gets_its_own_pieces_and_no_others() {
        let mut assembler = Assembler::default();
        for bytes in [
            piece(5, 10, 0x300, b"lost"),
            piece(5, 20, 0x100, b"ab"),
            piece(6, 20, 0x200, b"other"),
            piece(5, 20, 0x102, b"cd"),
        ] {
            assert!(assembler.add(&bytes).is_none());
        }
        let sleep = Sleep {
            header: header(record::SLEEP, 5, 20),
            ..Sleep::zeroed()
        };
        let Some(Record::Sleep(_, memory)) = assembler.add(bytes_of(&sleep)) else {
            panic!("no sleep")
        };
        assert_eq!(
            (memory.slice(0x100, 4), memory.size()),
            (Some(&b"abcd"[..]), 4)
        );
    }

    #[test]
    fn a_record_that_is_cut_short_is_dropped() {
        assert!(
            Assembler::default()
                .add(bytes_of(&header(record::SLEEP, 5, 20)))
                .is_none()
        );
    }
}
