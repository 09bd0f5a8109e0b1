//! A process's threads.

use std::collections::HashMap;
use std::fs::File;

use pinwatch_ebpf::abi::Registers;
use pinwatch_ebpf::syscall;

use super::Process;
use super::proc_files::{status_numbers, text};

impl Process {
    /// Thread ids as the process knows them, each with the id that pinwatch sees.
    pub fn tids_by_own_number(&self) -> HashMap<u32, u32> {
        let numbers = |tid: u32| Some(status_numbers(self.task_file(tid, "status")?, "NSpid:"));
        let nested = numbers(self.pid).is_some_and(|numbers| numbers.len() > 1);
        let own_number = |tid| {
            if nested {
                numbers(tid)?.pop()
            } else {
                Some(tid)
            }
        };
        let tids = self.tids().into_iter();
        tids.filter_map(|tid| Some((own_number(tid)?, tid)))
            .collect()
    }

    /// A hint that needs no privilege: HotSpot always has a thread of this name.
    pub fn has_vm_thread(&self) -> bool {
        const EARLY_THREADS: usize = 512;
        let early = self.tids().into_iter().take(EARLY_THREADS);
        let names = early.filter_map(|tid| self.task_file(tid, "comm"));
        names.map(text).any(|name| name == "VM Thread\n")
    }

    pub fn has_thread(&self, tid: u32) -> bool {
        self.task_file(tid, "stat").is_some()
    }

    /// The registers of a thread that is asleep, and whether the sleep is uninterruptible. The
    /// kernel gives them without stopping the thread.
    pub fn sleeping_registers(&self, tid: u32) -> Option<(Registers, bool)> {
        let state = self.thread_state(tid)?;
        matches!(state, 'S' | 'D').then_some(())?;
        let registers = parse_registers(&text(self.task_file(tid, "syscall")?))?;
        Some((registers, state == 'D'))
    }

    /// How often a thread that is asleep has gone to sleep. The same answer twice shows that it has
    /// not run in between.
    pub fn sleep_number(&self, tid: u32) -> Option<u32> {
        matches!(self.thread_state(tid)?, 'S' | 'D').then_some(())?;
        status_numbers(self.task_file(tid, "status")?, "voluntary_ctxt_switches:").pop()
    }

    /// The letter that `ps` shows.
    pub(super) fn thread_state(&self, tid: u32) -> Option<char> {
        let task = self.folder.task_from_tid(tid as i32).ok()?;
        Some(task.stat().ok()?.state)
    }

    pub(super) fn task_file(&self, tid: u32, name: &str) -> Option<File> {
        self.folder.open_relative(format!("task/{tid}/{name}")).ok()
    }
}

/// Parses `/proc/PID/syscall`: the number, six arguments, `sp` and `ip`; or in a fault, `-1`, `sp`
/// and `ip` (`proc_pid_syscall` in fs/proc/base.c).
fn parse_registers(line: &str) -> Option<Registers> {
    let mut words = line.split_whitespace();
    let number: i64 = words.next()?.parse().ok()?;
    let values: Vec<u64> = words
        .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
        .collect::<Option<_>>()?;
    let (arguments, &[sp, ip]) = values.split_last_chunk()?;
    let arguments: [u64; 6] = if number as u64 == syscall::NONE {
        [0; 6]
    } else {
        arguments.try_into().ok()?
    };
    Some(Registers {
        ip,
        sp,
        fp: 0,
        lr: 0,
        syscall: syscall::resumed(number as u64, arguments[1]),
        arguments,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_system_call_a_fault_and_a_running_thread() {
        let call = parse_registers("202 0x10 0x89 0x0 0x0 0x0 0xffffffff 0x7f00 0x4000\n").unwrap();
        assert_eq!(
            (call.syscall, call.arguments[1], call.sp, call.ip),
            (202, 0x89, 0x7f00, 0x4000)
        );
        let fault = parse_registers("-1 0x7f00 0x4000\n").unwrap();
        assert_eq!(
            (fault.syscall, fault.sp, fault.ip),
            (syscall::NONE, 0x7f00, 0x4000)
        );
        assert_eq!(parse_registers("running\n"), None);
    }

    #[test]
    fn a_restarted_futex_wait_is_still_one() {
        let call = |second: &str| {
            parse_registers(&format!(
                "{} 0x7f00 {second} 0x0 0x7e00 0x0 0x0 0x7d00 0x7c00",
                syscall::RESTART
            ))
            .unwrap()
            .syscall
        };
        assert_eq!(["0x89", "0x189", "0x80"].map(call), [syscall::FUTEX; 3]);
        assert_eq!(["0x0", "0x1", "0x7e00"].map(call), [syscall::RESTART; 3]);
    }
}
