//! Stacks on Linux, on x86-64.

mod autograd;
mod elf;
mod inside;
mod memory;
mod modules;
mod outside;
mod python;
mod raw_stack;

pub use autograd::{follow as follow_autograd, forward_caller};
pub use inside::{PythonFrames, capture, prepare};
pub use outside::{Sampler, sampling_obstacles};
