//! The rewriter of `--lines`, its reader of debug information, and its disassembler.

#![no_main]

use warpglass_spirv::lines::{Clock, DepthTests, Measurable, Stage};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    for stage in [Stage::Compute, Stage::Fragment(DepthTests::MayRunEarly)] {
        let Ok(shader) = Measurable::new(&words, "main", stage) else { continue };
        let (table, code) = (shader.table(), shader.listing());
        let totals = table.read(&[], &vec![3; table.words()]);
        for block in code.functions.iter().flat_map(|function| &function.blocks) {
            assert!((block.counter as usize) < totals.counts.len());
            assert!((block.region as usize) < totals.cycles.len());
        }
        if let Ok(rewritten) = shader.rewrite(1 << 40, Clock::Subgroup) {
            // Whatever went in, whole instructions come out.
            let mut rest = &rewritten[5..];
            while let Some(first) = rest.first() {
                assert!(first >> 16 > 0);
                rest = &rest[(first >> 16) as usize..];
            }
        }
    }
});
