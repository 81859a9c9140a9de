//! The reader of cubins: their sections, line tables and instructions.

#![no_main]

use warpglass_cubin::Cubin;
use warpglass_trace::code::Stall;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(cubin) = Cubin::parse(bytes) else { return };
    for (_, location) in cubin.functions().take(4) {
        let Ok(kernel) = cubin.kernel(location.section) else { continue };
        let code = kernel.listing();
        let instructions = &code.functions[0].blocks[0].instructions;
        for (offset, instruction) in (0..).step_by(16).zip(instructions).take(256) {
            assert!(instruction.line.is_none_or(|it| (it.file as usize) < code.files.len()));
            for stall in [Stall::Memory, Stall::NearResult, Stall::Stores] {
                let blamed = kernel.blamed(offset, stall);
                assert!(!blamed.is_empty() && blamed.iter().all(|&it| it < instructions.len()));
            }
        }
    }
});
