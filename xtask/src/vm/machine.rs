//! The emulated machines, and what is installed on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::{self, Arch};
use crate::command::{Run, as_root};
use crate::jdk;
use crate::tools::{apt, cache, debian};

/// The tested kernels, each with the Debian release that ships it.
pub const KERNELS: [(&str, &str); 3] = [
    ("5.10", "bullseye"),
    ("6.1", "bookworm"),
    ("6.12", "trixie"),
];

pub struct Machine {
    pub arch: &'static Arch,
    /// The Debian release of the root file system, whichever kernel boots it.
    root_suite: &'static str,
    qemu_package: &'static str,
    pub qemu_options: &'static str,
    /// The guest kernel's name for the first serial port.
    pub serial_console: &'static str,
}

const MACHINES: [Machine; 2] = [
    Machine {
        arch: arch::X86_64,
        root_suite: "bookworm",
        qemu_package: "qemu-system-x86",
        // With a thread for each CPU, QEMU 7.2 can go on running the breakpoint that the kernel
        // puts in place while it enables a tracepoint. The guest then hangs.
        qemu_options: "-accel tcg,thread=single -cpu Nehalem",
        serial_console: "ttyS0",
    },
    Machine {
        arch: arch::ARM64,
        // The first whose libraries and JDKs sign their return addresses.
        root_suite: "trixie",
        qemu_package: "qemu-system-arm",
        // The processor has pointer authentication, with a cipher that is quick to emulate.
        qemu_options: "-accel tcg,thread=multi -machine virt -cpu max,pauth-impdef=on,sve=off,sme=off",
        serial_console: "ttyAMA0",
    },
];

impl Machine {
    pub fn of(arch: &Arch) -> Result<&'static Self> {
        let machine = MACHINES.iter().find(|machine| machine.arch == arch);
        machine.context("no such machine")
    }

    pub fn ensure_qemu(&self) -> Result<String> {
        let program = format!("qemu-system-{}", self.arch.rust_name);
        apt::ensure_program(&program, self.qemu_package)?;
        Ok(program)
    }

    pub fn ensure_root_image(&self) -> Result<PathBuf> {
        let Self {
            arch, root_suite, ..
        } = *self;
        let name = format!("guest-disk-{root_suite}-{}", arch.debian_name);
        let folder = cache::ensure(&name, |folder| {
            apt::ensure_program("mmdebstrap", "mmdebstrap")?;
            apt::ensure_file("/sbin/sfdisk", "fdisk")?;
            if !arch.is_host() {
                apt::ensure_program(
                    &format!("qemu-{}-static", arch.rust_name),
                    "qemu-user-static",
                )?;
            }
            fs::create_dir_all(folder)?;
            as_root("unshare", "build the guest's root image")?
                .args(["--mount", "sh", "xtask/vm/build-image.sh"])
                .arg(folder)
                .args([
                    root_suite,
                    arch.debian_name,
                    arch.rust_name,
                    &debian::mirror()?,
                ])
                .run()
        })?;
        Ok(folder.join("root.img"))
    }

    /// Debian's cloud kernel has NVMe and ext4 built in, so it boots without modules or an initrd.
    /// `version` is one of [`KERNELS`].
    pub fn ensure_kernel(&self, version: &str) -> Result<PathBuf> {
        let known = KERNELS.iter().find(|(known, _)| *known == version);
        let (_, suite) = known.context("no such kernel")?;
        let architecture = self.arch.debian_name;
        let folder = cache::ensure(&format!("linux-{version}-{architecture}"), |folder| {
            let package = format!("linux-image-cloud-{architecture}");
            debian::unpack(folder, suite, self.arch, &[&package])?;
            Command::new("sh")
                .args(["-c", "mv boot/vmlinuz-* vmlinuz && rm -rf boot lib usr"])
                .current_dir(folder)
                .run()
        })?;
        Ok(folder.join("vmlinuz"))
    }

    /// Copies the parts of a JDK that are needed to run Java programs on this machine.
    pub fn copy_jdk(&self, release: &str, target: &Path) -> Result<()> {
        // conda-forge has few JDKs for arm64, and Debian dropped 17 after bookworm.
        let home = if self.arch == arch::ARM64 {
            let suite = match release {
                "17" => "bookworm",
                _ => self.root_suite,
            };
            jdk::ensure_guest_home(release, suite, self.arch)?
        } else {
            jdk::ensure_home(release)?
        };
        fs::create_dir(target)?;
        let parts = ["bin", "conf", "lib", "release"].map(|part| home.join(part));
        Command::new("cp").arg("-RL").args(parts).arg(target).run()
    }
}
