//! Has the C compiler compare our bindings with the headers in NVIDIA's wheels.

use super::abi;
use crate::driver;
use crate::host::nvtx;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Something from NVIDIA's wheels.
pub fn installed(relative: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools");
    let path = std::env::var_os("WARPGLASS_TEST_TOOLS").map_or_else(default, PathBuf::from);
    let path = path.join(relative);
    assert!(path.exists(), "{} is missing: run `scripts/setup test`", path.display());
    path
}

/// The compiler's complaints, given the version of each record that a release delivers.
fn complaints(folders: &[&str], versions: &[(&str, u32)]) -> String {
    let mut source = "#include <cupti.h>\n#include <nvtx3/nvToolsExt.h>\n".to_owned();
    let mut require = |fact: String| source += &format!("_Static_assert({fact}, \"{fact}\");\n");
    for (name, value) in [abi::CONSTANTS, driver::CONSTANTS, nvtx::CONSTANTS].concat() {
        require(format!("{name} == {value}"));
    }
    for (name, fields, offset, size) in [abi::FIELDS, nvtx::FIELDS].concat() {
        let version = versions.iter().find(|(record, _)| name.ends_with(record));
        let name = version.map_or(name.to_owned(), |(_, version)| format!("{name}{version}"));
        for field in fields {
            require(format!("offsetof({name}, {field}) == {offset}"));
            require(format!("sizeof((({name} *)0)->{field}) == {size}"));
        }
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new("cc");
    for folder in folders {
        compiler.arg("-isystem").arg(installed(folder).join("include"));
    }
    let output = compiler.args(["-fsyntax-only", "-w"]).arg(file.path()).output().unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    String::from_utf8_lossy(&output.stderr).into_owned()
}

const CUDA_13: &str = "cupti13/nvidia/cu13";

#[test]
fn our_structs_and_constants_are_those_of_cuda_13() {
    let versions = [("Kernel", 10), ("Memcpy", 6), ("PtoP", 4), ("Memset", 4)];
    assert_eq!(complaints(&[CUDA_13], &versions), "");
}

#[test]
fn our_structs_and_constants_are_those_of_cuda_12() {
    // The last folder supplies only NVTX and the compiler's own macros.
    let folders = ["cupti12/nvidia/cuda_cupti", "cupti12/nvidia/cuda_runtime", CUDA_13];
    // Releases before 12.8 deliver the older record of a copy.
    for copy in [5, 6] {
        let versions = [("Kernel", 9), ("Memcpy", copy), ("PtoP", 4), ("Memset", 4)];
        assert_eq!(complaints(&folders, &versions), "");
    }
}

#[test]
fn a_record_of_another_layout_is_noticed() {
    let versions = [("Kernel", 2), ("Memcpy", 6), ("PtoP", 4), ("Memset", 4)];
    assert!(complaints(&[CUDA_13], &versions).contains("offsetof(CUpti_ActivityKernel2, start)"));
}
