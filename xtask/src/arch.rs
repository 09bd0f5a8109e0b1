//! The architectures that pinwatch supports.

use std::env::consts::ARCH;

use anyhow::{Context, Result};

#[derive(Debug, PartialEq, Eq)]
pub struct Arch {
    /// As in Rust's `target_arch`. aya's `bpf_target_arch`, QEMU and the tarball use it too.
    pub rust_name: &'static str,
    /// As `dpkg --print-architecture` prints it.
    pub debian_name: &'static str,
}

pub const X86_64: &Arch = &Arch {
    rust_name: "x86_64",
    debian_name: "amd64",
};
pub const ARM64: &Arch = &Arch {
    rust_name: "aarch64",
    debian_name: "arm64",
};
pub const ALL: [&Arch; 2] = [X86_64, ARM64];

impl Arch {
    pub fn host() -> Result<&'static Self> {
        Self::parse(ARCH)
    }

    /// Takes Rust's name or Debian's.
    pub fn parse(name: &str) -> Result<&'static Self> {
        ALL.into_iter()
            .find(|arch| [arch.rust_name, arch.debian_name].contains(&name))
            .with_context(|| format!("pinwatch supports amd64 and arm64, not {name}"))
    }

    pub fn is_host(&self) -> bool {
        self.rust_name == ARCH
    }

    /// The prefix of the GNU tools for it.
    pub fn gnu_triple(&self) -> String {
        format!("{}-linux-gnu", self.rust_name)
    }

    pub fn rust_target(&self) -> String {
        format!("{}-unknown-linux-gnu", self.rust_name)
    }
}
