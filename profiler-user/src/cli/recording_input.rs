//! Reads a recording that a command was given, and says what is wrong with it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::{iter, thread};

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;

use super::outcome::tell;
use crate::analysis::AppPackages;
use crate::export::{Digest, Digester};
use crate::model::{Diagnosis, Note, Recorded};
use crate::process::own_resident_bytes;
use crate::recording::{RecordingError, RecordingReader};

pub(super) const DEFAULT_MAX_MEMORY: ByteSize = ByteSize::mb(160);
/// A long recording needs about 15 times its size.
const MEMORY_PER_FILE_BYTE: u64 = 32;
const BATCH_ITEMS: usize = 256;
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
        let items = iter::from_fn(|| reader.read().transpose()).take(BATCH_ITEMS);
        let batch = Arc::new(items.collect::<Result<Vec<_>, _>>()?);
        if batches.send(batch.clone()).is_err() || batch.len() < BATCH_ITEMS {
            break;
        }
        sent.push_front(batch);
        sent.truncate(BATCHES_AHEAD + 2);
    }
    Ok((reader.is_whole(), reader.second_recording()?))
}
