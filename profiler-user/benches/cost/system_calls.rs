//! The two things that the benchmark needs from Linux and no safe library offers.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

// From include/uapi/linux/bpf.h.
const BPF_PROG_LOAD: u32 = 5;
const BPF_RAW_TRACEPOINT_OPEN: u32 = 17;
const BPF_PROG_TYPE_RAW_TRACEPOINT: u64 = 17;
/// `r0 = 0` and `exit`.
const EMPTY_PROGRAM: [u64; 2] = [0xb7, 0x95];

/// Of all the threads that a process has had. `/proc` gives that only in hundredths of a second.
pub fn cpu_time(pid: u32) -> Duration {
    let (mut clock, mut time) = (
        0,
        libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        },
    );
    // SAFETY: each call writes only the variable that it is given.
    let status = unsafe {
        libc::clock_getcpuclockid(pid.cast_signed(), &mut clock)
            | libc::clock_gettime(clock, &mut time)
    };
    assert_eq!(status, 0, "process {pid} has no CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Keeps a program that does nothing on a tracepoint, which is the least that any probe there costs.
pub fn attach_empty_probe(tracepoint: &CStr) -> OwnedFd {
    let (instructions, license) = (EMPTY_PROGRAM, c"GPL");
    let program = bpf(
        BPF_PROG_LOAD,
        &[
            BPF_PROG_TYPE_RAW_TRACEPOINT | (instructions.len() as u64) << 32,
            instructions.as_ptr() as u64,
            license.as_ptr() as u64,
        ],
    );
    bpf(
        BPF_RAW_TRACEPOINT_OPEN,
        &[tracepoint.as_ptr() as u64, program.as_raw_fd() as u64],
    )
}

/// `attributes` are the first words of `union bpf_attr`, on a little-endian machine.
fn bpf(command: u32, attributes: &[u64]) -> OwnedFd {
    // SAFETY: the two commands above only read what they are given.
    let descriptor = unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            attributes.as_ptr(),
            size_of_val(attributes),
        )
    };
    assert!(descriptor >= 0, "{}", io::Error::last_os_error());
    // SAFETY: the descriptor is new, so nothing else owns it.
    unsafe { OwnedFd::from_raw_fd(descriptor as i32) }
}
