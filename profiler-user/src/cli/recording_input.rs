//! Reads a recording that a command was given, and says what is wrong with it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, Read};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;

use super::outcome::tell;
use crate::analysis::AppPackages;
use crate::export::{Digest, Digester};
use crate::model::{ContainsStacks, Diagnosis, Note, Recorded};
use crate::process::own_resident_bytes;
use crate::recording::{RecordingError, RecordingReader};

pub(super) const DEFAULT_MAX_MEMORY: ByteSize = ByteSize::mb(160);
/// A long recording needs about 15 times its size.
const MEMORY_PER_FILE_BYTE: u64 = 32;
const BATCH_ITEMS: usize = 256;
/// The batches that are under way count against the limit on memory.
const BATCH_STACK_BYTES: usize = 4 << 20;
const BATCHES_AHEAD: usize = 2;

/// Keeps only the diagnoses, and lets the episodes go.
pub(super) fn read_baseline(
    path: &Path,
    max_bytes: u64,
    app_packages: AppPackages,
) -> Result<Vec<Diagnosis>> {
    Ok(read(path, max_bytes, app_packages)?
        .diagnoses()
        .into_iter()
        .cloned()
        .collect())
}

pub(super) fn read(path: &Path, max_bytes: u64, app_packages: AppPackages) -> Result<Digest> {
    let name = path.display();
    let mut digester = Digester::new(app_packages);
    // Decoding and digesting take about equally long, so each has a thread.
    let (batches, decoded) = mpsc::sync_channel(BATCHES_AHEAD);
    let ending = thread::scope(|scope| {
        let decoding =
            thread::Builder::new().spawn_scoped(scope, || decode(path, max_bytes, batches))?;
        for batch in decoded {
            batch.iter().for_each(|item| digester.add(item));
        }
        decoding.join().unwrap_or_else(|panic| resume_unwind(panic))
    });
    let (is_whole, second) = ending.map_err(|error| anyhow!("{name} {error}"))?;
    let mut digest = digester.finish();
    let has_jvm = !digest.diagnoses().is_empty();
    ensure!(
        has_jvm || is_whole,
        "{name} was cut short before its first JVM; copy it again, or record again"
    );
    ensure!(
        has_jvm,
        "{name} holds no JVM; record while one runs, or give `history` a wider range"
    );
    if let Some(start) = second {
        tell(format_args!(
            "{name} has another recording from byte {start} on, which this leaves out; `tail -c +{} {name}` takes it out",
            start + 1
        ));
        digest.note(Note::RecordingContinues);
    }
    if !is_whole {
        tell(format_args!(
            "{name} was cut short, or is still being written; this is what it holds so far"
        ));
        digest.note(Note::RecordingCutShort);
    }
    Ok(digest)
}

/// Returns whether the recording is whole, and where a second one starts.
fn decode(
    path: &Path,
    max_bytes: u64,
    batches: SyncSender<Arc<Vec<Recorded>>>,
) -> Result<(bool, Option<u64>), RecordingError> {
    let resident_bytes = || own_resident_bytes().unwrap_or(0);
    let before_bytes = resident_bytes();
    let has_room = move |wanted_bytes, file_bytes| {
        resident_bytes().saturating_sub(before_bytes) + wanted_bytes
            <= max_bytes.max(file_bytes * MEMORY_PER_FILE_BYTE)
    };
    let mut reader =
        RecordingReader::open(BufReader::new(File::open(path)?))?.guarded_by(Box::new(has_room));
    // The last reference to a batch stays here. Freeing it on the other thread would make both wait
    // for this one's malloc arena, which takes longer than the work itself.
    let mut sent = VecDeque::new();
    loop {
        let batch = Arc::new(read_batch(&mut reader)?);
        if batch.is_empty() || batches.send(batch.clone()).is_err() {
            break;
        }
        sent.push_front(batch);
        sent.truncate(BATCHES_AHEAD + 2);
    }
    Ok((reader.is_whole(), reader.second_recording()?))
}

/// Empty at the end.
fn read_batch(reader: &mut RecordingReader<impl Read>) -> Result<Vec<Recorded>, RecordingError> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ITEMS
        && bytes < BATCH_STACK_BYTES
        && let Some(item) = reader.read()?
    {
        bytes += match &item {
            Recorded::Event(event) => event.bytes(),
            Recorded::Episode(episode, stack) => episode.bytes() + stack.bytes(),
            Recorded::Diagnosis(diagnosis) => diagnosis.bytes(),
        };
        batch.push(item);
    }
    Ok(batch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Episode, Event, Stack, samples};
    use crate::recording::Recorder;

    #[test]
    fn deep_stacks_make_batches_short_and_none_is_left_out() {
        let (mut file, episode) = (Vec::new(), samples::episode());
        let stack = Stack {
            frames: vec![episode.stack.frames[0].clone(); 2000].into(),
            gap: None,
        };
        let most = BATCH_STACK_BYTES.div_ceil(stack.bytes());
        let event = Event::Episode(Episode { stack, ..episode }.into());
        let mut recorder = Recorder::start(&mut file).unwrap();
        recorder
            .add(&Event::Attached(samples::jvm().into()))
            .unwrap();
        (0..100).for_each(|_| recorder.add(&event).unwrap());
        recorder.finish().unwrap();

        let mut reader = RecordingReader::open(&*file).unwrap();
        let is_episode = |item: &&Recorded| matches!(item, Recorded::Episode(..));
        let batches = std::iter::repeat_with(|| read_batch(&mut reader).unwrap());
        let batches = batches.take_while(|batch| !batch.is_empty());
        let counts = Vec::from_iter(batches.map(|batch| batch.iter().filter(is_episode).count()));
        assert_eq!(counts.iter().sum::<usize>(), 100);
        assert!(
            most < 100 && counts.iter().all(|&count| count <= most),
            "{counts:?}"
        );
    }
}
