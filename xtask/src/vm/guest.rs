//! A Debian guest with real systemd, emulated by QEMU, that runs one script and has no network.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::machine::Machine;
use crate::command::{Run, say};

/// The script's exit status does not leave the guest, so it prints this on the console if it passes.
const PASSED: &str = "guest: passed";
/// The exit status of `timeout` when the time is up.
const TIMED_OUT: i32 = 124;

pub struct Guest {
    machine: &'static Machine,
    qemu: String,
    root: PathBuf,
    kernel: PathBuf,
    console_log: String,
}

impl Guest {
    pub fn ensure(machine: &'static Machine, kernel: &str) -> Result<Self> {
        Ok(Self {
            machine,
            qemu: machine.ensure_qemu()?,
            root: machine.ensure_root_image()?,
            kernel: machine.ensure_kernel(kernel)?,
            console_log: format!("target/console-{kernel}-{}.log", machine.arch.debian_name),
        })
    }

    /// Boots with a copy of `share` at /share, and runs its `test.sh` as root. The root image is
    /// left as it was. What the script writes to /share/out is copied back to `share`.
    pub fn run(&self, share: &Path, limit: Duration) -> Result<()> {
        let console_log = &self.console_log;
        std::fs::create_dir_all(share.join("out"))?;
        let disk = tempfile::NamedTempFile::new()?;
        Command::new("/sbin/mke2fs")
            .args(["-q", "-F", "-t", "ext2", "-L", "share", "-d"])
            .args([share, disk.path()])
            .arg("2G")
            .read()?;
        // `debugfs` copies a folder out only where none exists yet.
        std::fs::remove_dir_all(share.join("out"))?;

        say(format!(
            "Booting the guest, whose console goes to {console_log}"
        ));
        let mut qemu = self.command(disk.path(), limit).spawn()?;
        let console = BufReader::new(qemu.stdout.take().context("QEMU has no output")?);
        let mut log = File::create(console_log)?;
        let mut passed = false;
        for line in console.split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_end();
            // A failed write must not return early, which would leave QEMU running.
            let _ = writeln!(log, "{line}");
            if let Some((_, result)) = line.split_once("guest: ") {
                println!("{result}");
            }
            passed |= line.ends_with(PASSED);
        }
        match qemu.wait()?.code() {
            _ if passed => Command::new("/sbin/debugfs")
                .args(["-R", "rdump /out ."])
                .arg(disk.path())
                .current_dir(share)
                .run(),
            Some(TIMED_OUT) => bail!("the guest did not finish in {limit:?}: see {console_log}"),
            _ => bail!("the guest's test failed: see {console_log}"),
        }
    }

    fn command(&self, share: &Path, limit: Duration) -> Command {
        let console = self.machine.serial_console;
        let kernel_options = [
            "root=PARTUUID=70696e77-01 rootwait rw quiet panic=-1 mitigations=off",
            &format!("console={console}"),
            "init=/lib/systemd/systemd systemd.show_status=no",
            // Emulation on a busy host is slow enough to look like a hang.
            "no_timer_check nosoftlockup systemd.default_timeout_start_sec=600",
            &format!(
                "systemd.run=\"/bin/sh -c 'mount -L share /share && exec sh /share/test.sh >/dev/{console} 2>&1'\""
            ),
            "systemd.run_success_action=poweroff-immediate",
            "systemd.run_failure_action=poweroff-immediate",
        ];
        let mut qemu = Command::new("timeout");
        qemu.args([
            "--foreground",
            "--kill-after=10",
            &limit.as_secs().to_string(),
            &self.qemu,
        ])
        .args(self.machine.qemu_options.split(' '))
        .args(["-smp", "2", "-m", "2G"])
        .args(["-nodefaults", "-nic", "none", "-display", "none"])
        .args(["-serial", "stdio", "-no-reboot"])
        .args(["-append", &kernel_options.join(" "), "-kernel"])
        .arg(&self.kernel)
        .args(["-device", "nvme,serial=disks"]);
        for (number, (disk, snapshot)) in (1..).zip([(&*self.root, "on"), (share, "off")]) {
            let file = disk.display().to_string().replace(',', ",,");
            qemu.args([
                "-drive",
                &format!("id=disk{number},if=none,format=raw,cache=unsafe,snapshot={snapshot},file={file}"),
            ])
            .args([
                "-device",
                &format!("nvme-ns,drive=disk{number},nsid={number}"),
            ]);
        }
        qemu.stdin(Stdio::null()).stdout(Stdio::piped());
        qemu
    }
}
