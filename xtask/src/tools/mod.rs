//! Finds the tools that jobs need, and installs the missing ones.

pub mod apt;
pub mod bpf_linker;
pub mod cache;
pub mod conda;
pub mod cross;
pub mod debian;
pub mod llvm;
pub mod postgresql;
pub mod prometheus;
pub mod rust;
