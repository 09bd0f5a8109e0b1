//! Reads a recording, and makes every report of it. An input is a file, or else the content of one
//! block, since damage would hardly ever get past a block's checksum.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use pinwatch::analysis::compare;
use pinwatch::export::{Digester, folded, html, json, perfetto, pprof, text};
use pinwatch::recording::{MAGIC, RecordingReader};

const SAMPLE: &[u8] = include_bytes!("../../src/recording/recording-v1.pinwatch");
const HEADER_BYTES: usize = 16;

pub fn seeds() -> Vec<Vec<u8>> {
    let (mut content, mut rest) = (Vec::new(), &SAMPLE[HEADER_BYTES..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let (block, after) = after.split_at(u64::from_le_bytes(*length) as u32 as usize);
        GzDecoder::new(block)
            .read_to_end(&mut content)
            .expect("the sample is damaged");
        rest = after;
    }
    vec![SAMPLE.into(), content]
}

pub fn run(input: &[u8]) -> Option<()> {
    let file = if input.starts_with(MAGIC) {
        input.into()
    } else {
        as_file(input).ok()?
    };
    let (mut reader, mut digester) = (RecordingReader::open(&*file).ok()?, Digester::default());
    // What came before the damage is what a file that ends there would hold.
    while let Ok(Some(item)) = reader.read() {
        digester.add(&item);
    }
    let (digest, out) = (digester.finish(), &mut io::sink());
    let diagnoses = digest.diagnoses();
    let comparison = compare(diagnoses.get(1..)?, &diagnoses);
    for diagnosis in &diagnoses {
        text::write_diagnosis(out, diagnosis)
            .and(json::write_line(out, diagnosis))
            .ok()?;
    }
    text::write_comparison(out, &comparison)
        .and(html::write(out, &digest, Some(&comparison)))
        .and(pprof::write(out, &digest))
        .and(folded::write(out, &digest))
        .and(pprof::write_wall(out, &digest))
        .and(folded::write_wall(out, &digest))
        .and(perfetto::write(out, &digest))
        .ok()
}

fn as_file(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content)?;
    let block = encoder.finish()?;
    let length = block.len() as u32;
    Ok([
        &SAMPLE[..HEADER_BYTES],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        &block,
    ]
    .concat())
}
