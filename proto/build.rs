use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=pinwatch");
    let descriptors = protox::compile(["pinwatch/v1/pinwatch.proto"], ["."])?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        // A JVM, an episode and a window are several times the size of the other payloads.
        .boxed(".pinwatch.v1.WatchEpisodesResponse.event.attached")
        .boxed(".pinwatch.v1.WatchOccupancyResponse.event.attached")
        .boxed(".pinwatch.v1.ReplayHistoryResponse.event.attached")
        .boxed(".pinwatch.v1.WatchOccupancyResponse.event.occupancy")
        .boxed(".pinwatch.v1.ReplayHistoryResponse.event.occupancy")
        .boxed(".pinwatch.v1.WatchEpisodesResponse.event.episode")
        .boxed(".pinwatch.v1.WatchOccupancyResponse.event.episode")
        .boxed(".pinwatch.v1.ReplayHistoryResponse.event.episode")
        .compile_fds(descriptors)?;
    Ok(())
}
