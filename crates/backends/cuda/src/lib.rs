//! The CUDA back end of warpglass.
//!
//! Two kinds of facts meet on the collector thread. CUPTI fills `buffers` with a record of each
//! kernel, copy and fill. The program's threads log what only they can know: the ranges that they
//! open (`nvtx`), and the correlation id and the stack of each launch (`callbacks`). The `span_writer` then writes
//! each record under the ranges of its launch.
//!
//! Under `--no-stacks`, a program that opens no range runs none of our code when it launches a kernel,
//! unless [`counters`] are read.
//!
//! NVIDIA's libraries are loaded at run time, through bindings that a test compares with the headers
//! of CUDA 12 and 13. Only `control` switches CUPTI on and off.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

mod api_functions;
mod bindings;
mod buffers;
mod call_nesting;
mod callbacks;
mod clock;
mod control;
pub mod counters;
mod cupti;
mod diagnosis;
mod driver;
mod injection;
mod intercept;
mod kernels;
#[cfg(test)]
mod layout_tests;
mod memory;
mod modules;
mod nvml;
mod nvtx;
mod obstacle;
mod occupancy;
mod options;
mod other_profiler;
mod perf;
mod sampling;
mod span_writer;
mod subscription;
#[cfg(test)]
mod test_support;
mod torch_allocator;
mod tracer;

pub use diagnosis::{Diagnosis, diagnose};
pub use injection::initialize;
pub use nvtx::{initialize_nvtx, initialize_nvtx_extension};
pub use obstacle::Obstacle;
