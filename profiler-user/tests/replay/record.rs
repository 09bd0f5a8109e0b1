//! Records the images that the replay tests read: `cargo xtask record-images`.
//!
//! Usage: record-images CLASSES OUT JAVA_HOME...

mod image;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use pinwatch::hotspot::Vm;
use pinwatch::process::{Memory, Process, Remote, Runtime, Unreadable};

use crate::image::Image;

/// Each release gets other flags, so that a few images cover every collector and header.
fn flags(home: &Path) -> Result<&'static [&'static str]> {
    let release = std::fs::read_to_string(home.join("release"))?;
    let is = |version: &str| release.contains(&format!("JAVA_VERSION=\"{version}"));
    Ok(match () {
        // The flag makes Java code sign its return addresses.
        () if cfg!(target_arch = "aarch64") && is("21") => {
            &["-XX:+UseG1GC", "-XX:UseBranchProtection=standard"]
        }
        () if cfg!(target_arch = "aarch64") => &["-XX:+UseZGC", "-XX:UseBranchProtection=standard"],
        () if is("26") => &["-XX:+UseZGC"],
        () if is("21.0.2\"") => &["-XX:+UseZGC"],
        () if is("22") => &[
            "-XX:+UseParallelGC",
            "-XX:-UseCompressedOops",
            "-XX:-UseCompressedClassPointers",
        ],
        () if is("23") => &["-XX:+UseShenandoahGC", "-XX:TieredStopAtLevel=1"],
        () if is("24") => &["-XX:+UseZGC"],
        () if is("25") => &["-XX:+UseSerialGC", "-XX:+UseCompactObjectHeaders"],
        () => &["-XX:+UseG1GC"],
    })
}

struct Recorder {
    memory: Remote,
    bytes: RefCell<BTreeMap<u64, u8>>,
}

impl Memory for Recorder {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        self.memory.0.read(address, buffer)?;
        self.bytes
            .borrow_mut()
            .extend((address..).zip(buffer.iter().copied()));
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let [classes, out, homes @ ..] = &arguments[..] else {
        bail!("run `cargo xtask record-images`")
    };
    homes.iter().try_for_each(|home| record(classes, out, home))
}

fn record(classes: &Path, out: &Path, home: &Path) -> Result<()> {
    let mut jvm = Command::new(home.join("bin/java"))
        .args([
            "-Xbatch",
            "-Djdk.virtualThreadScheduler.parallelism=2",
            "-XX:CompileCommand=quiet",
        ])
        // Otherwise a new kind of action would deoptimise the frames that call it.
        .arg("-XX:CompileCommand=exclude,Held::perform")
        .args(flags(home)?)
        .arg("Held")
        .current_dir(classes)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let lines = BufReader::new(jvm.stdout.take().context("no output")?)
        .lines()
        .map_while(Result::ok);
    let result = save(
        out,
        jvm.id(),
        lines
            .take_while(|line| line != "READY")
            .filter(|line| !line.starts_with('['))
            .collect(),
    );
    jvm.kill()?;
    jvm.wait()?;
    result
}

fn save(out: &Path, pid: u32, java_stack: Vec<String>) -> Result<()> {
    let process = Process::open(pid).ok().context("the JVM has ended")?;
    let (Ok(Some(Runtime::HotSpot { base })), Ok(memory)) = (process.runtime(), process.memory())
    else {
        bail!("cannot read the JVM")
    };
    let vm = Vm::open(memory.clone(), base)
        .ok()
        .context("cannot open the JVM")?;
    let mounted = vm
        .os_threads()
        .into_iter()
        .filter(|thread| vm.is_mounted(thread.java_thread));
    let carriers: Vec<_> = mounted
        .filter_map(|thread| {
            Some((
                thread.java_thread,
                bytemuck::cast(process.sleeping_registers(thread.tid)?.0),
            ))
        })
        .collect();

    let recorder = Rc::new(Recorder {
        memory,
        bytes: RefCell::default(),
    });
    let decoded = image::decode(Remote(recorder.clone()), base, &carriers)
        .context("cannot decode the JVM")?;
    ensure!(
        decoded.holds.len() == 2 && decoded.continued.len() == 2 && decoded.waits.is_some(),
        "the deadlock did not form"
    );
    ensure!(
        decoded.missing_names.is_empty()
            && decoded.thread_count.is_some()
            && decoded.pool.is_some(),
        "the registry or the scheduler cannot be read: {:?}",
        decoded.missing_names
    );
    // The tests take a census too. The fuzzer does not, since one of damaged memory can take seconds.
    if let Ok(vm) = Vm::open(Remote(recorder.clone()), base) {
        vm.census(pid);
    }
    let dumped = image::dump(Remote(recorder.clone()), base).context("cannot dump the threads")?;
    ensure!(
        dumped.sampled.threads.len() < dumped.whole.threads.len() && dumped.waits.is_some(),
        "the bystanders cannot be read"
    );
    let mut ranges: Vec<(u64, Vec<u8>)> = Vec::new();
    for (address, byte) in recorder.bytes.take() {
        match ranges.last_mut() {
            Some((start, bytes)) if *start + bytes.len() as u64 == address => bytes.push(byte),
            _ => ranges.push((address, vec![byte])),
        }
    }
    let path = out.join(format!("jdk-{}.json.gz", decoded.version));
    let mut file = GzEncoder::new(File::create(&path)?, Compression::best());
    serde_json::to_writer(
        &mut file,
        &Image {
            libjvm: base,
            carriers,
            java_stack,
            ranges: ranges.into_iter().collect(),
        },
    )?;
    file.finish()?;
    println!("wrote {}", path.display());
    Ok(())
}
