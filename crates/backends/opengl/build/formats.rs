//! The size of each internal format, which its name spells out.

use regex_lite::Regex;
use roxmltree::Document;
use std::collections::BTreeMap;

/// A sorted array of each format with the width, height and bits of its block.
pub fn generate(registry: &Document<'_>) -> String {
    let pattern = |text| Regex::new(text).expect("a valid pattern");
    let vendor = pattern("(_SNORM)?(_(ARB|EXT|OES|KHR|NV|ANGLE))?$");
    let component =
        pattern(r"^(?:S?([RGBA]+)|ALPHA|LUMINANCE|INTENSITY|DEPTH|STENCIL|E)(\d+)(F|I|UI)?$");
    let astc = pattern(r"_ASTC_(\d+)x(\d+)$");
    let small_block = pattern("DXT1|RGTC1|LATC1|ETC1|RGB8_(PUNCHTHROUGH_ALPHA1_)?ETC2|_R11_EAC");
    let large_block = pattern("DXT[35]|RGTC2|LATC2|BPTC|_EAC$");
    let block = |name: &str| -> Option<[u32; 3]> {
        if let Some(sides) = astc.captures(name) {
            return Some([sides[1].parse().ok()?, sides[2].parse().ok()?, 128]);
        } else if name.starts_with("COMPRESSED_") || name == "ETC1_RGB8" {
            let bits = if small_block.is_match(name) { 64 } else { 128 };
            return (bits == 64 || large_block.is_match(name)).then_some([4, 4, bits]);
        } else if name == "RGB565" {
            return Some([1, 1, 16]);
        }
        let name = name.replace("_COMPONENT", "").replace("_INDEX", "");
        let bits = name.split('_').map(|part| {
            let part = component.captures(part)?;
            Some(
                part.get(1).map_or(1, |channels| channels.len() as u32)
                    * part[2].parse::<u32>().ok()?,
            )
        });
        Some([1, 1, bits.sum::<Option<u32>>()?])
    };
    let constants = registry.descendants().filter(|node| node.has_tag_name("enum"));
    let formats: BTreeMap<_, _> = constants
        .filter_map(|constant| {
            let value =
                u32::from_str_radix(constant.attribute("value")?.strip_prefix("0x")?, 16).ok()?;
            Some((
                value,
                block(&vendor.replace(constant.attribute("name")?.strip_prefix("GL_")?, ""))?,
            ))
        })
        .collect();
    format!("{:?}", Vec::from_iter(formats))
}
