//! `cargo xtask ebpf`: builds each architecture's committed eBPF object, to the same bytes on every machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::arch::{self, Arch};
use crate::command::{Run, say};
use crate::stack_depth;
use crate::tools::{bpf_linker, llvm, rust};
use crate::workspace::cargo;

const TARGET: &str = "bpfel-unknown-none";
const TARGET_DIRECTORY: &str = "target/ebpf";

pub fn update() -> Result<()> {
    for arch in arch::ALL {
        let (path, object) = (committed_path(arch), build(arch)?);
        // Writing the same bytes again would make Cargo rebuild pinwatch.
        if is_committed(&path, &object) {
            say(format!("{path} is up to date"));
            continue;
        }
        fs::write(&path, &object).with_context(|| format!("cannot write {path}"))?;
        say(format!("Wrote {path} ({} bytes)", object.len()));
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for arch in arch::ALL {
        let path = committed_path(arch);
        ensure!(
            is_committed(&path, &build(arch)?),
            "{path} differs from its source: run `cargo xtask ebpf` and commit the result"
        );
        say(format!("{path} matches its source"));
    }
    Ok(())
}

fn committed_path(arch: &Arch) -> String {
    format!("profiler-user/src/kernel/probes.{}.bpf.o", arch.rust_name)
}

fn is_committed(path: &str, object: &[u8]) -> bool {
    fs::read(path).is_ok_and(|committed| committed == object)
}

/// Each has a folder of its own, because the architecture is among the compiler's flags.
fn target_directory(arch: &Arch) -> PathBuf {
    Path::new(TARGET_DIRECTORY).join(arch.rust_name)
}

fn build(arch: &Arch) -> Result<Vec<u8>> {
    cargo_for_probes("build", arch)?.run()?;

    // Loading needs only the BTF, which the linker has derived from the DWARF.
    let linked = target_directory(arch).join(TARGET).join("ebpf/probes");
    let stripped = linked.with_extension("bpf.o");
    Command::new(llvm::ensure_prefix()?.join("bin/llvm-objcopy"))
        .arg("--strip-debug")
        .args([&linked, &stripped])
        .run()?;
    let object = fs::read(stripped)?;
    stack_depth::check(&object)?;
    Ok(object)
}

/// A Cargo command, such as `build` or `clippy`, for the probes on the BPF target.
pub fn cargo_for_probes(subcommand: &str, arch: &Arch) -> Result<Command> {
    rust::check_version()?;
    let linker = bpf_linker::ensure(&llvm::ensure_prefix()?)?;
    let root = env::current_dir()?;
    let sysroot = root.join(TARGET_DIRECTORY).join("sysroot");
    let rustc = rust::link_sysroot(&sysroot)?;

    // No `-Ctarget-cpu`: newer instruction sets bring atomics that Linux 5.10 cannot load.
    let mut flags = vec![
        format!("--cfg=bpf_target_arch=\"{}\"", arch.rust_name),
        format!("-Clinker={}", linker.display()),
        "-Clink-arg=--btf".to_owned(),
    ];
    // BTF records the paths of source files, which must not depend on the machine. The sysroot is
    // inside the workspace, so the first mapping covers `core` too.
    flags.push(remap(&root, "."));
    for registry in registry_sources()? {
        flags.push(remap(&registry, "/crates"));
    }

    let mut command = cargo();
    command
        .args([subcommand, "--locked", "--package", "pinwatch-ebpf"])
        .args(["--bin", "probes", "--features", "probes"])
        .args(["--profile", "ebpf", "--target", TARGET])
        .args(["-Zbuild-std=core", "--target-dir"])
        .arg(target_directory(arch))
        // Lets stable Cargo build `core`.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTC", rustc)
        // Clippy runs in place of that rustc script, and takes its sysroot from this variable.
        .env("SYSROOT", sysroot)
        // Unlike RUSTFLAGS, this variable overrides all of the user's flags and allows spaces in paths.
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0");
    Ok(command)
}

/// The folders that Cargo unpacks crates in. Their names depend on the mirror in use.
fn registry_sources() -> Result<Vec<PathBuf>> {
    let parent = home::cargo_home()?.join("registry/src");
    let mut folders = fs::read_dir(&parent)
        .with_context(|| format!("cannot list {}", parent.display()))?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    folders.sort();
    Ok(folders)
}

fn remap(from: &Path, to: &str) -> String {
    format!("--remap-path-prefix={}={to}", from.display())
}
