//! The entry points of the library that warpglass injects.
//!
//! They stand apart from the back ends, so that a program which links a back end through the zones
//! library exports none of them. The build script finds each `no_mangle` function here, and the
//! injected library exports those.

#[cfg(target_os = "linux")]
mod cuda;
#[cfg(target_vendor = "apple")]
mod departures;
#[cfg(target_os = "linux")]
mod level_zero;
mod metal;
#[cfg(target_os = "linux")]
mod opencl;
#[cfg(target_os = "linux")]
mod opengl;
#[cfg(target_os = "linux")]
mod python;
mod vulkan;
