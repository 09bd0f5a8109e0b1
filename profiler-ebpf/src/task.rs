//! Reads the kernel's `task_struct`.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use pinwatch_ebpf::abi::{Descriptor, Registers};
use pinwatch_ebpf::arch::pt_regs;
use pinwatch_ebpf::memory::{ReadMemory, at};
use pinwatch_ebpf::syscall;

use crate::maps::REGISTERS;
use crate::raw::{self, KernelMemory, TracedTask, UserMemory, current_task, kernel};

// From include/linux/sched.h.
const TASK_INTERRUPTIBLE: u32 = 1;
const TASK_UNINTERRUPTIBLE: u32 = 2;
const PF_EXITING: u32 = 4;
/// Before Linux 6.1, the freezer of cgroup v1 sets this and sleeps as for a disk (kernel/freezer.c).
/// Later kernels give no user task this bit.
const PF_FROZEN: u32 = 0x1_0000;
// From include/linux/sched/jobctl.h.
const JOBCTL_STOP_PENDING: u64 = 1 << 17;
const JOBCTL_TRAP_STOP: u64 = 1 << 19;
const JOBCTL_TRAP_FREEZE: u64 = 1 << 23;
const NAMESPACE_DEPTH_LIMIT: u32 = 8;

// `S_IFMT` and `S_IFSOCK` in include/uapi/linux/stat.h.
const MODE_TYPE: u16 = 0o170000;
const MODE_SOCKET: u16 = 0o140000;
// From include/linux/socket.h.
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

#[derive(Clone, Copy)]
pub struct Task(pub u64);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        Self(current_task())
    }

    /// The current process, as pinwatch's PID namespace numbers it.
    #[inline(always)]
    pub fn current_pid() -> Option<u32> {
        if kernel!(pid_namespace) == 0 {
            return Some((bpf_get_current_pid_tgid() >> 32) as u32);
        }
        Self(KernelMemory.word(current_task(), kernel!(task_leader))?).tid()
    }

    #[inline(always)]
    pub fn current_tid() -> Option<u32> {
        if kernel!(pid_namespace) == 0 {
            return Some(bpf_get_current_pid_tgid() as u32);
        }
        Self::current().tid()
    }

    /// `None` for a task outside pinwatch's PID namespace.
    #[inline(always)]
    pub fn tid(self) -> Option<u32> {
        if kernel!(pid_namespace) == 0 {
            return KernelMemory.int(self.0, kernel!(task_tid));
        }
        Some(namespaced_tid(self.0)).filter(|&tid| tid != 0)
    }

    /// The id that the task has for itself, in its innermost PID namespace.
    #[inline(always)]
    pub fn own_tid(self) -> Option<u32> {
        let pid = KernelMemory.word(self.0, kernel!(task_pid))?;
        let level = KernelMemory.int(pid, kernel!(pid_level))?;
        let numbers = at(pid, kernel!(pid_numbers));
        let number = at(numbers, level.wrapping_mul(kernel!(number_size)));
        KernelMemory.int(number, kernel!(number_id))
    }

    /// The task whose sleep this `struct hrtimer` ends, if it is such a timer. Those are part of an
    /// `hrtimer_sleeper` on the task's own stack (`hrtimer_wakeup` in kernel/time/hrtimer.c).
    #[inline(always)]
    pub fn sleeping_on(timer: u64) -> Option<Self> {
        let task = KernelMemory.word(timer, kernel!(sleeper_task))?;
        // Most other timers have no kernel address there, and a read that faults is slow.
        (task.cast_signed() < 0).then_some(())?;
        let stack = KernelMemory.word(task, kernel!(task_stack))?;
        (timer.wrapping_sub(stack) < kernel!(task_stack_bytes).into()).then_some(Self(task))
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        KernelMemory
            .int(self.0, kernel!(task_flags))
            .is_none_or(|flags| flags & PF_EXITING != 0)
    }

    /// Only for a task that is exiting.
    #[inline(always)]
    pub fn is_last_thread(self) -> bool {
        KernelMemory
            .word(self.0, kernel!(task_signal))
            .and_then(|signal| KernelMemory.int(signal, kernel!(signal_live)))
            == Some(0)
    }

    /// Reads the signals themselves, since the number of `TIF_SIGPENDING` differs between kernels.
    #[inline(always)]
    pub fn is_signalled(self) -> bool {
        let word = |base, offset| KernelMemory.word(base, offset).unwrap_or(0);
        let shared = word(word(self.0, kernel!(task_signal)), kernel!(signal_pending));
        let pending =
            (word(self.0, kernel!(task_pending)) | shared) & !word(self.0, kernel!(task_blocked));
        let stops = JOBCTL_STOP_PENDING | JOBCTL_TRAP_STOP | JOBCTL_TRAP_FREEZE;
        pending | word(self.0, kernel!(task_job_control)) & stops != 0
    }

    /// Reads and writes that the task has completed, or zero where the kernel does not count.
    #[inline(always)]
    pub fn transfers(self) -> u64 {
        if kernel!(task_reads) == 0 {
            return 0;
        }
        let count = |offset| KernelMemory.word(self.0, offset).unwrap_or(0);
        count(kernel!(task_reads)).wrapping_add(count(kernel!(task_writes)))
    }

    /// Finds the user registers at the top of the kernel stack, as the kernel's `task_pt_regs`
    /// does. The helper for that is missing before Linux 5.15.
    #[inline(always)]
    pub fn saved_registers(self) -> Option<SavedRegisters> {
        let stack = KernelMemory.word(self.0, kernel!(task_stack))?;
        let top = at(stack, kernel!(task_stack_bytes));
        for padding in pt_regs::PADDINGS {
            let saved =
                SavedRegisters(top.wrapping_sub(u64::from(kernel!(registers_bytes) + padding)));
            if pt_regs::is_user_mode(saved.get(pt_regs::MODE)?) {
                return Some(saved);
            }
        }
        None
    }

    /// Describes the one descriptor that the task's system call works on, if there is one.
    #[inline(always)]
    pub fn describe_descriptor(
        self,
        registers: &Registers,
        descriptor: &mut Descriptor,
    ) -> Option<()> {
        let [first, second, ..] = registers.arguments;
        let number = match registers.syscall {
            number if syscall::is_poll(number) && second == 1 => UserMemory.int(first, 0)?,
            number if syscall::takes_descriptor(number) => first as u32,
            _ => return None,
        };
        let memory = KernelMemory;
        let files_struct = memory.word(self.0, kernel!(task_files))?;
        let table = memory.word(files_struct, kernel!(files_table))?;
        if number >= memory.int(table, kernel!(table_length))? {
            return None;
        }
        let files = memory.word(table, kernel!(table_files))?;
        let file = memory.word(files.wrapping_add(u64::from(number) * 8), 0)?;
        let inode = memory.word(file, kernel!(file_inode))?;
        descriptor.number = number;
        descriptor.inode = memory.word(inode, kernel!(inode_number))?;

        if memory.short(inode, kernel!(inode_mode))? & MODE_TYPE != MODE_SOCKET {
            return Some(());
        }
        let socket = memory.word(file, kernel!(file_private))?;
        let sock = memory.word(socket, kernel!(socket_sock))?;
        descriptor.family = memory.short(sock, kernel!(sock_family))?;
        let peer = &mut descriptor.peer_address;
        let read = match descriptor.family {
            AF_INET => memory.read(at(sock, kernel!(sock_address)), &mut peer[..4]),
            AF_INET6 => memory.read(at(sock, kernel!(sock_address6)), peer),
            _ => false,
        };
        if read {
            descriptor.peer_port = memory.short(sock, kernel!(sock_port))?;
        }
        Some(())
    }
}

impl TracedTask {
    #[inline(always)]
    pub fn task(self) -> Task {
        Task(self.address())
    }

    /// The process, as the initial PID namespace numbers it.
    #[inline(always)]
    pub fn host_pid(self) -> u32 {
        self.field(kernel!(task_tgid))
    }

    /// See [`Task::tid`].
    #[inline(always)]
    pub fn tid(self) -> Option<u32> {
        if kernel!(pid_namespace) == 0 {
            return Some(self.field(kernel!(task_tid)));
        }
        self.task().tid()
    }

    /// `Some` if the task waits for something, with true for `TASK_UNINTERRUPTIBLE`. `None` if it
    /// is runnable, stopped, frozen or dead.
    #[inline(always)]
    pub fn sleep(self) -> Option<bool> {
        let state: u32 = self.field(kernel!(task_state));
        let frozen = self.field::<u64>(kernel!(task_job_control)) & JOBCTL_TRAP_FREEZE
            | u64::from(self.field::<u32>(kernel!(task_flags)) & PF_FROZEN)
            != 0;
        (state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE) != 0 && !frozen)
            .then_some(state & TASK_UNINTERRUPTIBLE != 0)
    }

    /// The field is an `int` or a byte, and is 0 or 1.
    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        kernel!(task_on_cpu) != 0 && self.field::<u8>(kernel!(task_on_cpu)) == 1
    }
}

#[derive(Clone, Copy)]
pub struct SavedRegisters(u64);

impl SavedRegisters {
    #[inline(always)]
    fn get(self, register: u32) -> Option<u64> {
        KernelMemory.word(self.0, register * 8)
    }

    #[inline(always)]
    pub fn sp(self) -> Option<u64> {
        self.get(pt_regs::SP)
    }

    #[inline(always)]
    fn syscall(self) -> Option<u64> {
        self.get(pt_regs::SYSCALL).map(pt_regs::syscall_number)
    }

    /// The futex that the task's system call is about.
    #[inline(always)]
    pub fn futex(self) -> Option<u64> {
        (self.syscall()? == syscall::FUTEX).then(|| self.get(pt_regs::ARGUMENTS[0]))?
    }

    /// Only for a probe that runs with interrupts off.
    #[inline(always)]
    pub fn read_into(self, registers: &mut Registers) -> Option<()> {
        let words = raw::scratch(&REGISTERS)?;
        KernelMemory
            .read(self.0, bytemuck::bytes_of_mut(words))
            .then_some(())?;
        let get = |register: u32| words[register as usize];
        registers.ip = get(pt_regs::IP);
        registers.sp = get(pt_regs::SP);
        registers.fp = get(pt_regs::FP);
        registers.lr = pt_regs::LR.map_or(0, get);
        for (argument, register) in registers.arguments.iter_mut().zip(&pt_regs::ARGUMENTS) {
            *argument = get(*register);
        }
        let number = pt_regs::syscall_number(get(pt_regs::SYSCALL));
        registers.syscall = syscall::resumed(number, registers.arguments[1]);
        Some(())
    }
}

/// A task has one id for each namespace from the initial one down to its own. Zero if none fits.
#[inline(never)]
fn namespaced_tid(task: u64) -> u32 {
    let find = || {
        let memory = KernelMemory;
        let pid = memory.word(task, kernel!(task_pid))?;
        let deepest = memory.int(pid, kernel!(pid_level))?;
        for level in 1..=NAMESPACE_DEPTH_LIMIT {
            if level > deepest {
                break;
            }
            let number = at(pid, kernel!(pid_numbers) + level * kernel!(number_size));
            let namespace = memory.word(number, kernel!(number_namespace))?;
            if memory.int(namespace, kernel!(namespace_inode))? == kernel!(pid_namespace) {
                return memory.int(number, kernel!(number_id));
            }
        }
        None
    };
    find().unwrap_or(0)
}
