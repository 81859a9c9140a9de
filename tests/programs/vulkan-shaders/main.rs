//! Small Vulkan programs that rewriting their shaders could break: `vulkan-shaders NAME`.
//!
//! They print `result`, with what the device computed, and `own`, with the nanoseconds that a shader
//! measured of itself.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "the tests run every call here under the validation layer"
)]

#[path = "../../../crates/warpglass/src/demo/adapter.rs"]
mod adapter;
#[allow(dead_code, reason = "shared with the demo")]
#[path = "../../../crates/warpglass/src/demo/commands.rs"]
mod commands;
#[path = "../../../crates/warpglass/src/demo/gpu.rs"]
mod gpu;
#[allow(dead_code, unused_imports, reason = "shared with the other scenarios")]
#[path = "../vulkan-scenarios/kit.rs"]
mod kit;

mod file;
mod kernel;
mod state;
mod times;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "stragglers" => times::stragglers(),
        "repeats" => times::repeats(),
        "constants" => state::constants(),
        "full-range" => state::full_range(),
        "objects" => state::objects(),
        "cache" => state::cache(),
        "file" => file::run(&Vec::from_iter(std::env::args().skip(2))),
        _ => bail!(
            "name a scenario: stragglers, repeats, constants, full-range, objects, cache, file"
        ),
    }
}
