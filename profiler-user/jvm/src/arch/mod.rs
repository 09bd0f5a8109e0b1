//! What depends on the processor, in userspace. [`pinwatch_ebpf::arch`] has what the probes need too.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod port;
mod position;

pub use port::*;
pub use position::{FramePosition, return_address_below};

pub fn syscall_name(number: u32) -> Option<&'static str> {
    syscalls::Sysno::new(number as usize).map(|call| call.name())
}

#[cfg(test)]
mod tests {
    use pinwatch_ebpf::arch::{Registers, kernel_stack_bytes};
    use pinwatch_ebpf::syscall;

    use super::*;

    fn names(is_wanted: impl Fn(u64) -> bool) -> String {
        let wanted = (0..1024).filter(|&number| is_wanted(number.into()));
        let mut names = Vec::from_iter(wanted.map(|number| syscall_name(number).unwrap()));
        names.sort_unstable();
        names.join(" ")
    }

    #[test]
    fn the_numbers_of_system_calls_mean_the_same_on_each_architecture() {
        assert_eq!(
            names(|number| [syscall::FUTEX, syscall::RESTART].contains(&number)),
            "futex restart_syscall"
        );
        assert_eq!(
            names(syscall::is_housekeeping),
            "brk clock_nanosleep futex madvise membarrier mmap mprotect mremap munmap nanosleep"
        );
        assert_eq!(
            names(syscall::takes_descriptor),
            "accept accept4 close connect copy_file_range fallocate fcntl fdatasync flock fstat fsync \
             ftruncate getdents64 ioctl lseek pread64 preadv preadv2 pwrite64 pwritev pwritev2 read \
             readv recvfrom recvmmsg recvmsg sendfile sendmmsg sendmsg sendto splice sync_file_range \
             write writev"
        );
        assert!(["ppoll", "poll ppoll"].contains(&&*names(syscall::is_poll)));
        let path_is_second = |syscall| {
            let arguments = [0, 1, 2, 3, 4, 5];
            syscall::path_argument(&Registers {
                syscall,
                arguments,
                ..Registers::default()
            }) == Some(1)
        };
        assert_eq!(
            // arm64's table calls it `fstatat`.
            names(path_is_second)
                .replace("newfstatat ", "")
                .replace("fstatat ", ""),
            "faccessat mkdirat openat openat2 readlinkat renameat statx unlinkat"
        );
    }

    #[test]
    fn a_kernel_stack_fills_a_large_page() {
        assert_eq!(kernel_stack_bytes(false, 4096), 16 << 10);
        if cfg!(target_arch = "aarch64") {
            assert_eq!(kernel_stack_bytes(false, 16 << 10), 16 << 10);
            assert_eq!(kernel_stack_bytes(true, 64 << 10), 64 << 10);
        }
    }

    #[test]
    #[cfg(target_arch = "aarch64")]
    fn a_signature_is_removed_whatever_the_size_of_the_address_space() {
        assert_eq!(
            unsigned(0x002d_ffff_8c41_2340, 0xffff_9000_0000),
            0xffff_8c41_2340
        );
        assert_eq!(
            unsigned(0x0053_1cff_8c41_2340, 0x7f_9000_0000),
            0x7f_8c41_2340
        );
    }
}
