//! Finding the frame pointer of a blocked thread, of which the kernel shows only two other registers.
//!
//! A function that keeps one sets it to the stack pointer, pushes up to five registers, and subtracts
//! the size of its locals. So its prologue leaves few candidates, and unwinding tells which is right.

use super::super::memory::{Memory, PAGE};

/// Stands for the register until it is known. Unwinding fails where it would use it.
pub const UNKNOWN: u64 = 8;

/// How far a prologue is looked for before an instruction, and how long one is.
const FUNCTION_BYTES: u64 = 16 * PAGE;
const PROLOGUE_BYTES: usize = 96;

const MOVE_RSP_TO_RBP: [u8; 3] = [0x48, 0x89, 0xe5];

/// The distances from the stack pointer at which the frame pointer of the function at `address` may be.
/// Its module's code begins at `lowest`.
pub fn distances(memory: &mut impl Memory, lowest: u64, address: u64) -> Vec<u64> {
    let start = address.saturating_sub(FUNCTION_BYTES).max(lowest);
    let code = memory.bytes(start, address.saturating_sub(start)).unwrap_or_default();
    let prologue = code.windows(3).rposition(|bytes| bytes == MOVE_RSP_TO_RBP);
    prologue.map(|at| after_prologue(&code[at..])).unwrap_or_default()
}

/// No candidate lies among the locals, where the frames of earlier calls may still be found.
fn after_prologue(code: &[u8]) -> Vec<u64> {
    let mut sizes = vec![0_u64];
    for at in 0..code.len().min(PROLOGUE_BYTES) {
        let size = match code[at..] {
            [0x48, 0x83, 0xec, size @ ..0x80, ..] => size.into(),
            // Adding -128 is shorter than subtracting 128.
            [0x48, 0x83, 0xc4, 0x80, ..] => 128,
            [0x48, 0x81, 0xec, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => continue,
        };
        sizes.push(sizes[sizes.len() - 1] + size);
    }
    // The locals' size is the first; any later one is for a large frame, or for a call's arguments.
    let sizes = if sizes.len() > 1 { &sizes[1..] } else { &sizes[..] };
    sizes.iter().flat_map(|size| (0..=6).map(move |pushes| size + 8 * pushes)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::super::memory::Copied;
    use super::*;

    #[test]
    fn the_nearest_prologue_gives_the_size_of_the_locals() {
        let earlier = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10, 0xc9, 0xc3];
        let own = [0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x81, 0xec, 0x08, 0x01, 0, 0, 0x0f, 0x05];
        let code = [&earlier[..], &own].concat();
        let found = distances(&mut Copied(4096, &code), 4096, 4096 + code.len() as u64);
        assert_eq!((found[0], found[1], found.len()), (0x108, 0x110, 7));
    }
}
