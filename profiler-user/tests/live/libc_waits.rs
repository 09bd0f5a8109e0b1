//! What pinwatch assumes of condition variables, against each C library itself. No JVM takes part.

use std::process::Command;

use pinwatch::process::Process as Target;
use pinwatch_ebpf::libc::{CONDITION_BYTES, awaited_condition};
use pinwatch_ebpf::offsets::parker;
use pinwatch_ebpf::pin::{Wait, vm_monitor_wait};

use crate::harness::process::{Process, succeed};
use crate::harness::sandbox;
use crate::harness::time::wait_until;

const SOURCE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/java/native/conditions.c"
);
const WAITERS: usize = 8;

fn check(compiler: &str, is_musl: bool) {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("conditions");
    succeed(
        Command::new(compiler)
            .args(["-O2", "-pthread", SOURCE, "-o"])
            .arg(&program),
    );
    let mut process = Process::spawn(&mut sandbox::supervised(program));
    assert_eq!(process.line().trim().parse(), Ok(parker::bytes(is_musl)));
    let waiters = [(); WAITERS].map(|()| process.line());
    let target = Target::open(process.pid()).ok().unwrap();
    let memory = target.memory().ok().unwrap();

    for line in waiters {
        let [tid, start, name] = Vec::from_iter(line.split_whitespace())[..] else {
            panic!("the program said {line:?}");
        };
        let end = start.parse::<u64>().unwrap() + u64::from(CONDITION_BYTES);
        let mut found = 0;
        wait_until(&format!("the condition of {line} is found"), || {
            let registers = target.sleeping_registers(tid.parse().unwrap());
            found = registers.map_or(0, |(it, _)| awaited_condition(&memory, is_musl, &it));
            (end - 16..end).contains(&found)
        });
        let expected = if name == "Heap_lock" {
            Wait::Vm
        } else {
            Wait::ClassLoad
        };
        assert_eq!(vm_monitor_wait(&memory, found), expected, "{line}");
    }
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_lock_of_each_waiter_is_found_with_glibc() {
    check("gcc", false);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_lock_of_each_waiter_is_found_with_musl() {
    check("musl-gcc", true);
}
