//! Each decoder as a function of bytes, with inputs made from the recorded fixtures.

#[path = "../../tests/replay/image.rs"]
#[allow(dead_code)]
mod image;

mod captures;
mod memory;
mod recordings;

use std::fs::{self, File};
use std::io::BufReader;
use std::sync::LazyLock;

use flate2::read::GzDecoder;

use self::image::Image;
use self::memory::Part;

pub struct Decoder {
    pub name: &'static str,
    /// Returns `None` for input that it refuses.
    pub run: fn(&[u8]) -> Option<()>,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const DECODERS: [Decoder; 8] = [
    Decoder {
        name: "tables",
        run: |input| memory::run(Part::Tables, input),
        seeds: memory::seeds,
    },
    Decoder {
        name: "streams",
        run: |input| memory::run(Part::Streams, input),
        seeds: memory::seeds,
    },
    Decoder {
        name: "heap",
        run: |input| memory::run(Part::Heap, input),
        seeds: memory::seeds,
    },
    Decoder {
        name: "dumps",
        run: |input| memory::run(Part::Dump, input),
        seeds: memory::seeds,
    },
    Decoder {
        name: "frames",
        run: captures::run_frames,
        seeds: captures::frame_seeds,
    },
    Decoder {
        name: "chunks",
        run: captures::run_chunks,
        seeds: captures::chunk_seeds,
    },
    Decoder {
        name: "records",
        run: captures::run_records,
        seeds: captures::record_seeds,
    },
    Decoder {
        name: "recordings",
        run: recordings::run,
        seeds: recordings::seeds,
    },
];

static IMAGES: LazyLock<Vec<Image>> = LazyLock::new(|| {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/replay/images");
    let folder = format!("{folder}/{}", std::env::consts::ARCH);
    let entries = fs::read_dir(folder).expect("no images").flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    let read = |path| {
        let file = GzDecoder::new(File::open(path).expect("cannot open an image"));
        serde_json::from_reader(BufReader::new(file)).expect("cannot read an image")
    };
    paths.into_iter().map(read).collect()
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_seed_is_decoded() {
        for Decoder { name, run, seeds } in DECODERS {
            let seeds = seeds();
            assert!(!seeds.is_empty(), "{name} has no seed");
            assert!(
                seeds.iter().all(|seed| run(seed).is_some()),
                "{name} refuses a seed"
            );
        }
    }
}
