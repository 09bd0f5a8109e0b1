//! Reads a recording that a command was given, and says what is wrong with it.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;

use super::outcome::tell;
use crate::analysis::AppPackages;
use crate::export::{Digest, Digester};
use crate::model::{Diagnosis, Note};
use crate::process::own_resident_bytes;
use crate::recording::{RecordingError, RecordingReader};

pub(super) const DEFAULT_MAX_MEMORY: ByteSize = ByteSize::mb(160);
/// A long recording needs about 15 times its size.
const MEMORY_PER_FILE_BYTE: u64 = 32;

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
    let digest = || {
        let resident_bytes = || own_resident_bytes().unwrap_or(0);
        let before_bytes = resident_bytes();
        let has_room = move |wanted_bytes, file_bytes| {
            resident_bytes().saturating_sub(before_bytes) + wanted_bytes
                <= max_bytes.max(file_bytes * MEMORY_PER_FILE_BYTE)
        };
        let mut reader = RecordingReader::open(BufReader::new(File::open(path)?))?
            .guarded_by(Box::new(has_room));
        let mut digester = Digester::new(app_packages);
        while let Some(item) = reader.read()? {
            digester.add(item);
        }
        Ok::<_, RecordingError>((
            digester.finish(),
            reader.is_whole(),
            reader.second_recording()?,
        ))
    };
    let (mut digest, is_whole, second) = digest().map_err(|error| anyhow!("{name} {error}"))?;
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
