//! glibc keeps freed memory for good unless it is told otherwise.

#![allow(unsafe_code)]

/// By default, each large block that is freed raises how much every thread's arena may keep, up to
/// 64 MB (`M_MMAP_THRESHOLD` in mallopt(3)). Loading the probes frees such blocks. Until one is freed,
/// an arena keeps so little that a census would fault its page cache in again for each batch.
pub fn limit_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and holds the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, holds the allocator's own locks, and touches only free pages.
    unsafe {
        libc::malloc_trim(0);
    }
}
