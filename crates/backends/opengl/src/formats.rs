//! How many bytes an image takes, without the padding that a driver adds.

/// Each sized internal format, with the width, height and bits of its block.
static BLOCKS: &[(u32, [u32; 3])] = &include!(concat!(env!("OUT_DIR"), "/formats.rs"));

/// The bytes of an image that has a sized or compressed `internal_format`.
pub fn stored_bytes(internal_format: u32, [width, height, depth]: [u32; 3]) -> Option<u64> {
    let at = BLOCKS.binary_search_by_key(&internal_format, |&(format, _)| format).ok()?;
    let [block_width, block_height, bits] = BLOCKS[at].1;
    Some(
        product([width.div_ceil(block_width), height.div_ceil(block_height), depth, bits])?
            .div_ceil(8),
    )
}

/// The bytes of an image in the program's memory, by the `format` and `type` of its call.
pub fn pixel_bytes(format: u32, data_type: u32, [width, height, depth]: [u32; 3]) -> Option<u64> {
    let components = match format {
        0x1900..=0x1906 | 0x1909 | 0x8D94..=0x8D97 => 1,
        0x190A | 0x8227 | 0x8228 | 0x84F9 => 2,
        0x1907 | 0x80E0 | 0x8C40 | 0x8D98 | 0x8D9A => 3,
        0x1908 | 0x80E1 | 0x8C42 | 0x8D99 | 0x8D9B => 4,
        _ => return None,
    };
    let pixel = match data_type {
        0x1400 | 0x1401 => components,
        0x1402 | 0x1403 | 0x140B | 0x8D61 => 2 * components,
        0x1404..=0x1406 => 4 * components,
        // The packed types hold a whole pixel.
        0x8032 | 0x8362 => 1,
        0x8033 | 0x8034 | 0x8363..=0x8366 => 2,
        0x8035 | 0x8036 | 0x8367 | 0x8368 | 0x84FA | 0x8C3B | 0x8C3E => 4,
        0x8DAD => 8,
        _ => return None,
    };
    product([width, height, depth, pixel])
}

/// `None` if a factor is negative as the API reads it.
fn product(factors: [u32; 4]) -> Option<u64> {
    factors.into_iter().try_fold(1u64, |all, one| all.checked_mul((one as i32).try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_formats_give_their_sizes() {
        for (name, format, bytes) in [
            ("RGBA8", 0x8058, 400),
            ("SRGB8_ALPHA8", 0x8C43, 400),
            ("RGB565", 0x8D62, 200),
            ("RGB9_E5", 0x8C3D, 400),
            ("RG16_SNORM", 0x8F99, 400),
            ("R11F_G11F_B10F", 0x8C3A, 400),
            ("RGBA32UI", 0x8D70, 1600),
            ("DEPTH_COMPONENT16", 0x81A5, 200),
            ("DEPTH32F_STENCIL8", 0x8CAD, 500),
            ("RGB_S3TC_DXT1", 0x83F0, 72),
            ("RGBA8_ETC2_EAC", 0x9278, 144),
            ("RGBA_ASTC_5x5", 0x93B2, 64),
        ] {
            assert_eq!(stored_bytes(format, [10, 10, 1]), Some(bytes), "{name}");
        }
        assert_eq!(stored_bytes(0x1908, [10, 10, 1]), None);
        assert_eq!(stored_bytes(0x8058, [-1i32 as u32, 10, 1]), None);
    }
}
