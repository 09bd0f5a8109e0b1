//! What the kernel probes and userspace share: the records between them, and the code that reads a
//! sleeping carrier.
//!
//! That code runs in two places. In the kernel it sees every sleep as it starts. In userspace it
//! inspects the holds that the probes did not capture, and runs in tests. To pass the verifier it
//! has no allocation, no panic and only bounded loops, and a function that is not inlined takes at
//! most five arguments and returns one word.
//!
//! HotSpot's files are named by their path under src/hotspot in OpenJDK.

#![no_std]

pub mod abi;
pub mod arch;
pub mod budget;
pub mod capture;
pub mod carrier_clock;
pub mod copying;
pub mod heap;
pub mod layout;
pub mod libc;
pub mod memory;
pub mod offsets;
pub mod pin;
pub mod syscall;
pub mod threads;
