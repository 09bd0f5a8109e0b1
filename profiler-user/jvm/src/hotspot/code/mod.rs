//! Methods and generated code: what an address in a frame stands for.

pub mod code_cache;
pub mod debug_info;
mod jar_role;
pub mod method_lookup;
pub mod methods;
pub mod nmethod;
pub mod origin;
pub mod read_set;
