//! The Vulkan back end of warpglass.
