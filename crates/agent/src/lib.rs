//! The entry points of the library that warpglass injects.
