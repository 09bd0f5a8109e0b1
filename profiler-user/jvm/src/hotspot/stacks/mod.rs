//! Decodes copied stacks into frames, holds and CPU samples.

pub mod frames;
pub mod hold;
pub mod known_stacks;
pub mod operation;
pub mod resources;
pub mod sample;
pub mod stack;
