//! Read access to a JVM, from the kernel or from userspace.

/// Reads a process's memory. Every address is untrusted, so sums wrap and reads may fail.
pub trait ReadMemory {
    /// How many of the newest Java threads a search visits. Only a JVM's own memory has any.
    const THREAD_LIMIT: u32 = 0;

    /// Fills `buffer`, or returns false.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;

    /// Keeps the reads before this call from seeing newer memory than those after it. A check that
    /// something has not changed meanwhile needs that on arm64. Userspace orders all its reads.
    #[inline(always)]
    fn order_reads(&self) {}

    #[inline(always)]
    fn word(&self, base: u64, offset: u32) -> Option<u64> {
        self.bytes(base, offset).map(u64::from_ne_bytes)
    }

    #[inline(always)]
    fn int(&self, base: u64, offset: u32) -> Option<u32> {
        self.bytes(base, offset).map(u32::from_ne_bytes)
    }

    #[inline(always)]
    fn short(&self, base: u64, offset: u32) -> Option<u16> {
        self.bytes(base, offset).map(u16::from_ne_bytes)
    }

    #[inline(always)]
    fn byte(&self, base: u64, offset: u32) -> Option<u8> {
        self.bytes(base, offset).map(u8::from_ne_bytes)
    }

    #[inline(always)]
    fn bytes<const N: usize>(&self, base: u64, offset: u32) -> Option<[u8; N]> {
        // The verifier wants stack slots to be aligned to the size of the access.
        #[repr(align(8))]
        struct Aligned<const N: usize>([u8; N]);
        let mut buffer = Aligned([0; N]);
        self.read(at(base, offset), &mut buffer.0)
            .then_some(buffer.0)
    }
}

/// The address of a field.
#[inline(always)]
pub const fn at(base: u64, offset: u32) -> u64 {
    base.wrapping_add(offset as u64)
}
