//! `--lines`: storing the GLSL of the programs that run. Nothing is measured inside them.

use crate::recorder::Recorder;
use warpglass_runtime::lock;
use warpglass_trace::Kernel;
use warpglass_trace::code::Code;

/// Writes the text of each stage that is new to the stream, and has `kernel` refer to them all.
pub fn write<'a>(
    recorder: &Recorder,
    kernel: &mut Kernel,
    stages: impl Iterator<Item = (&'a str, &'a [u8])>,
) {
    let Some(writer) = &recorder.sources else { return };
    let write = |(stage, text): (&str, &[u8])| {
        let hash = u64::from(crc32fast::hash(text)) << 32
            | u64::from(crc32fast::hash(stage.as_bytes()) ^ text.len() as u32);
        let code = Code {
            hash,
            stage: stage.into(),
            format: "glsl".into(),
            bytes: text.into(),
            ..Code::default()
        };
        lock(writer).write_code(recorder.session.stream(), code).to_string()
    };
    let hashes = Vec::from_iter(stages.map(write));
    if !hashes.is_empty() {
        kernel.attributes.insert(Code::SOURCES.into(), hashes.join(" "));
    }
}
