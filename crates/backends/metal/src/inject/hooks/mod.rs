//! The methods that are replaced, by protocol.

mod buffer;
mod device;
mod encoders;
mod library;
mod memory;
mod split;

pub use device::DEVICE;
pub use library::hook_constant_values;

use super::swizzle::{Hooks, Signature};
use buffer::{BUFFER, DRAWABLE, QUEUE};
use encoders::{BLIT, COMPUTE, PARALLEL, RENDER, STRUCTURE};
use library::{CONSTANT_VALUES, LIBRARY};
use memory::{DATA_BUFFER, HEAP, TEXTURE};

static ALL: [&Hooks; 14] = [
    &DEVICE,
    &DATA_BUFFER,
    &TEXTURE,
    &HEAP,
    &LIBRARY,
    &CONSTANT_VALUES,
    &QUEUE,
    &BUFFER,
    &DRAWABLE,
    &COMPUTE,
    &BLIT,
    &RENDER,
    &PARALLEL,
    &STRUCTURE,
];

/// Each method that is replaced or that the proxy has, with its protocol.
pub fn signatures() -> Vec<(&'static str, Signature)> {
    let hooked = ALL.iter().flat_map(|hooks| {
        hooks.lists.iter().copied().flatten().map(|hook| (hooks.protocol, hook.signature))
    });
    let proxied = split::methods().into_iter().map(|it| ("MTLComputeCommandEncoder", it.signature));
    hooked.chain(proxied).collect()
}
