//! The Metal back end of warpglass.
//!
//! A `Gpu` knows where a device can take samples, and lends out `Block`s of them. The zones
//! library and the hooks of the injected library are both built on those two. Only warpglass's own
//! crates use this one: it is not stable.
//!
//! Away from Apple's systems the crate holds no Objective-C, unless `scripts/test-metal` builds it
//! against stand-in classes.

#[cfg(any(target_vendor = "apple", feature = "stand-in"))]
mod sampling;
#[cfg(all(not(target_vendor = "apple"), feature = "stand-in"))]
pub mod stand_in;

#[cfg(any(target_vendor = "apple", feature = "stand-in"))]
pub use {objc2, objc2_foundation, objc2_metal, sampling::*};

/// Whether this build can reach Metal.
pub const AVAILABLE: bool = cfg!(any(target_vendor = "apple", feature = "stand-in"));
