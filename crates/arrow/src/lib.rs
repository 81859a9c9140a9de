//! Hands a file of JSON lines to Python through the Arrow C stream interface.
//!
//! This is part of the injected library, because that is the only library in the wheel. So it builds
//! its few types of array itself, and does not bring all of Arrow into every recorded program.

pub mod capsule;
mod column;
mod ffi;
mod stream;
