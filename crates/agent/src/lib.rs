//! The entry points of the library that warpglass injects.
//!
//! They stand apart from the back ends, so that a program which links a back end through the zones
//! library exports none of them. The command's build script lists each symbol.

mod cuda;
mod level_zero;
mod opencl;
mod vulkan;
