//! From the GPU to the line of code: stacks, samples of threads, and the owners of memory.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod awkward;
mod exports;
mod native;
mod python;
use warpglass_tests as support;

use serde_json::Value;
use std::path::{Path, PathBuf};
use support::marked::Marked;
use support::{Record, Recording, compile_c, source};

const MIB: u64 = 1 << 20;

fn program(name: &str) -> Marked {
    Marked::new(&format!("tests/stacks/programs/{name}"))
}

/// Compiles one of the C programs into `folder`.
fn build(name: &str, folder: &Path, flags: &[&str]) -> PathBuf {
    let include = format!("-I{}", source("tests/abuse/programs").display());
    let common = [include.as_str(), "-Wno-unused-function", "-pthread", "-lOpenCL", "-lvulkan"];
    compile_c(&program(name).path, folder, &[flags, &common].concat())
}

/// Records `planted.c` with these faults. The folder holds the program.
fn planted(api: &str, flags: &[&str], faults: &[&str]) -> (Recording, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let header = format!("-DAPI=\"with_{api}.h\"");
    let built = build("planted.c", folder.path(), &[flags, &[&header]].concat());
    (Record::new(built).args(faults).on_lavapipe().run(), folder)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}
