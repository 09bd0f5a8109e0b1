//! Offsets in the running kernel's structures, from its BTF.

use pinwatch_ebpf::abi::Kernel;

use super::btf_types::Types;

/// The error names what is missing.
pub fn offsets(types: &Types<'_>, pid_namespace: Option<u32>) -> Result<Kernel, String> {
    let structure = |name: &str| {
        types
            .structure(name)
            .ok_or_else(|| format!("struct {name}"))
    };
    let field = |structure, path: &str| {
        (types.offset(structure, path)).ok_or_else(|| format!("the field {path}"))
    };
    let task = structure("task_struct")?;
    let pid = structure("pid")?;
    let number = structure("upid")?;
    let table = structure("fdtable")?;
    let file = structure("file")?;
    let inode = structure("inode")?;
    let sock = structure("sock_common")?;
    Ok(Kernel {
        pid_namespace: pid_namespace.unwrap_or(0),
        ring_bytes: pinwatch_ebpf::abi::RING_BYTES,
        task_state: field(task, "__state").or_else(|_| field(task, "state"))?,
        task_flags: field(task, "flags")?,
        task_on_cpu: field(task, "on_cpu").unwrap_or(0),
        task_pending: field(task, "pending.signal")?,
        task_blocked: field(task, "blocked")?,
        task_signal: field(task, "signal")?,
        signal_pending: field(structure("signal_struct")?, "shared_pending.signal")?,
        signal_live: field(structure("signal_struct")?, "live")?,
        task_job_control: field(task, "jobctl")?,
        task_stack: field(task, "stack")?,
        task_stack_bytes: pinwatch_ebpf::arch::kernel_stack_bytes(
            field(task, "kasan_depth").is_ok(),
            rustix::param::page_size() as u32,
        ),
        registers_bytes: structure("pt_regs")?
            .size()
            .ok_or("the size of struct pt_regs")?,
        task_tid: field(task, "pid")?,
        task_tgid: field(task, "tgid")?,
        task_leader: field(task, "group_leader")?,
        task_pid: field(task, "thread_pid")?,
        task_files: field(task, "files")?,
        task_reads: field(task, "ioac.syscr").unwrap_or(0),
        task_writes: field(task, "ioac.syscw").unwrap_or(0),
        pid_level: field(pid, "level")?,
        pid_numbers: field(pid, "numbers")?,
        number_size: number.size().ok_or("the size of struct upid")?,
        number_id: field(number, "nr")?,
        number_namespace: field(number, "ns")?,
        namespace_inode: field(structure("pid_namespace")?, "ns.inum")?,
        files_table: field(structure("files_struct")?, "fdt")?,
        table_length: field(table, "max_fds")?,
        table_files: field(table, "fd")?,
        file_inode: field(file, "f_inode")?,
        file_private: field(file, "private_data")?,
        inode_mode: field(inode, "i_mode")?,
        inode_number: field(inode, "i_ino")?,
        socket_sock: field(structure("socket")?, "sk")?,
        sock_family: field(sock, "skc_family")?,
        sock_port: field(sock, "skc_dport")?,
        sock_address: field(sock, "skc_daddr")?,
        sock_address6: field(sock, "skc_v6_daddr").unwrap_or(0),
        timer_is_soft: field(structure("hrtimer")?, "is_soft")?,
        sleeper_task: field(structure("hrtimer_sleeper")?, "task")?,
    })
}
