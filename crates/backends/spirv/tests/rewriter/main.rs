//! The rewriter against Khronos's own compiler, assembler and validator, and the fit against clocks
//! whose truth is known.

mod fit;
mod fuzz;
mod generated;
mod lines;
mod refusals;

use std::process::Command;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() }
}

/// Runs `tool ARGUMENTS input`, and returns the file `output` that it may write, or its complaint.
fn run(tool: &str, arguments: &[&str], input: &[u8]) -> Result<Vec<u32>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), input).unwrap();
    let ran = Command::new(tool).args(arguments).arg("input").current_dir(&folder).output();
    let ran = ran.unwrap_or_else(|error| panic!("{tool}: {error}; run scripts/setup"));
    if !ran.status.success() {
        return Err(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into());
    }
    let bytes = std::fs::read(folder.path().join("output")).unwrap_or_default();
    Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
}

fn assemble(minor: u32, text: &str) -> Vec<u32> {
    let arguments = ["--target-env", &format!("spv1.{minor}"), "-o", "output"];
    run("spirv-as", &arguments, text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn compile(minor: u32, options: &[&str], glsl: &str) -> Vec<u32> {
    compile_stage("comp", minor, options, glsl)
}

fn compile_stage(stage: &str, minor: u32, options: &[&str], glsl: &str) -> Vec<u32> {
    let target = format!("spirv1.{minor}");
    let arguments = [&["-V", "-S", stage, "--target-env", &target, "-o", "output"], options];
    (run("glslangValidator", &arguments.concat(), glsl.as_bytes()))
        .unwrap_or_else(|error| panic!("{error}\n{glsl}"))
}

/// Validates for the oldest Vulkan that takes the module's version.
fn validate(words: &[u32]) -> Result<(), String> {
    let vulkan = match words[1] >> 8 & 0xff {
        0..=3 => "vulkan1.1",
        4 => "vulkan1.1spv1.4",
        5 => "vulkan1.2",
        _ => "vulkan1.3",
    };
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    run("spirv-val", &["--target-env", vulkan], &bytes).map(drop)
}

fn instructions(words: &[u32]) -> Vec<&[u32]> {
    let mut rest = &words[5..];
    std::iter::from_fn(|| {
        let length = (*rest.first()? >> 16) as usize;
        rest.split_off(..length)
    })
    .collect()
}
