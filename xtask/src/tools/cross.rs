//! Builds for the other architecture, and runs its programs under QEMU's user-mode emulation.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{apt, cache, rust};
use crate::arch::Arch;
use crate::command::Run;
use crate::workspace::cargo;

/// A Cargo whose subcommands build for `arch`, and can run what they build.
pub fn cargo_for(arch: &Arch) -> Result<Command> {
    let mut command = cargo();
    if arch.is_host() {
        return Ok(command);
    }
    let (target, compiler) = (arch.rust_target(), ensure_compiler(arch)?);
    let emulator = format!("qemu-{}", arch.rust_name);
    apt::ensure_program(&emulator, "qemu-user")?;
    let setting = |name: &str| {
        format!(
            "CARGO_TARGET_{}_{name}",
            target.to_uppercase().replace('-', "_")
        )
    };
    command
        .env("CARGO_BUILD_TARGET", &target)
        .env(setting("LINKER"), compiler)
        .env(
            setting("RUNNER"),
            format!("{emulator} -L /usr/{}", arch.gnu_triple()),
        )
        // Build scripts and macros do not get these flags, so the host's builds of them are reused.
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            format!("--sysroot={}", ensure_standard_library(arch)?.display()),
        );
    Ok(command)
}

/// The name of a C compiler for `arch`.
pub fn ensure_compiler(arch: &Arch) -> Result<String> {
    if arch.is_host() {
        apt::ensure_program("gcc", "gcc")?;
        return Ok("gcc".into());
    }
    let triple = arch.gnu_triple();
    let compiler = format!("{triple}-gcc");
    apt::ensure_program(&compiler, &format!("gcc-{}", triple.replace('_', "-")))?;
    apt::ensure_file(
        &format!("/usr/{triple}/lib/libc.a"),
        &format!("libc6-dev-{}-cross", arch.debian_name),
    )?;
    Ok(compiler)
}

/// Builds `std` from the source that the eBPF build needs anyway, and returns a sysroot that has it.
/// `rustup target add` would change the user's toolchain.
fn ensure_standard_library(arch: &Arch) -> Result<PathBuf> {
    rust::check_version()?;
    let target = arch.rust_target();
    let name = format!("rust-std-{}-{}", rust::VERSION, arch.rust_name);
    if let Some(sysroot) = cache::find(&name) {
        return Ok(sysroot);
    }
    let work = tempfile::tempdir()?;
    let rustc = rust::link_sysroot(&work.path().join("sysroot"))?;
    cache::ensure(&name, |sysroot| {
        write_empty_crate(work.path())?;
        cargo()
            .args(["build", "--release", "--target", &target])
            .args(["-Zbuild-std=std,panic_unwind,test", "--target-dir=target"])
            .current_dir(work.path())
            // Lets stable Cargo build `std`.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTC", rustc)
            .run()?;
        let libraries = sysroot.join(format!("lib/rustlib/{target}/lib"));
        fs::create_dir_all(&libraries)?;
        for entry in fs::read_dir(work.path().join(format!("target/{target}/release/deps")))? {
            let entry = entry?;
            fs::copy(entry.path(), libraries.join(entry.file_name()))?;
        }
        Ok(())
    })
}

fn write_empty_crate(folder: &Path) -> Result<()> {
    let manifest =
        "[package]\nname = 'empty'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n";
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(fs::write(folder.join("lib.rs"), "")?)
}
