//! Has the C compiler compare our bindings with the headers in NVIDIA's wheels.

use crate::cupti::abi;
use crate::test_support::installed;
use crate::{driver, nvtx, perf, sampling};
use std::process::Command;

/// The compiler's complaints, given the version of each record that a release delivers.
fn complaints(folders: &[&str], versions: &[(&str, u32)]) -> String {
    let headers = [
        "cupti",
        "cupti_target",
        "cupti_profiler_target",
        "cupti_profiler_host",
        "cupti_range_profiler",
        "cupti_pmsampling",
        "cupti_pcsampling",
        "nvtx3/nvToolsExt",
        "nvtx3/nvToolsExtPayload",
    ];
    let mut source = headers.map(|header| format!("#include <{header}.h>\n")).concat();
    let mut require = |fact: String| source += &format!("_Static_assert({fact}, \"{fact}\");\n");
    for (name, value) in [
        abi::CONSTANTS,
        driver::CONSTANTS,
        nvtx::CONSTANTS,
        perf::abi::CONSTANTS,
        sampling::abi::CONSTANTS,
    ]
    .concat()
    {
        require(format!("{name} == {value}"));
    }
    for (function, name, size) in perf::abi::SIGNATURES {
        require(format!("{name}_STRUCT_SIZE == {size}"));
        require(format!("__builtin_types_compatible_p(typeof({function}), CUptiResult({name} *))"));
    }
    for (name, fields, offset, size) in
        [abi::FIELDS, nvtx::FIELDS, perf::abi::FIELDS, sampling::abi::FIELDS].concat()
    {
        let version = versions.iter().find(|(record, _)| name.ends_with(record));
        let name = version.map_or(name.to_owned(), |(_, version)| format!("{name}{version}"));
        for field in fields {
            require(format!("offsetof({name}, {field}) == {offset}"));
            require(format!("sizeof((({name} *)0)->{field}) == {size}"));
        }
    }
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("layout.c");
    // One of the headers includes this from C++, and uses nothing in it.
    std::fs::write(scratch.path().join("string"), "").unwrap();
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.arg("-I").arg(scratch.path());
    for folder in folders {
        compiler.arg("-isystem").arg(installed(folder).join("include"));
    }
    let output = compiler.args(["-fsyntax-only", "-w"]).arg(file).output().unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    String::from_utf8_lossy(&output.stderr).into_owned()
}

const CUDA_13: &str = "cupti13/nvidia/cu13";

#[test]
fn our_structs_and_constants_are_those_of_cuda_13() {
    let versions = [("Kernel", 10), ("Memcpy", 6), ("PtoP", 4), ("Memset", 4), ("Counter", 3)];
    assert_eq!(complaints(&[CUDA_13], &versions), "");
}

#[test]
fn our_structs_and_constants_are_those_of_cuda_12() {
    // The last folder supplies only NVTX and the compiler's own macros.
    let folders = ["cupti12/nvidia/cuda_cupti", "cupti12/nvidia/cuda_runtime", CUDA_13];
    // Releases before 12.8 deliver the older records of a copy and a migration.
    for copy in [5, 6] {
        let versions =
            [("Kernel", 9), ("Memcpy", copy), ("PtoP", 4), ("Memset", 4), ("Counter", copy - 3)];
        assert_eq!(complaints(&folders, &versions), "");
    }
}

#[test]
fn a_record_of_another_layout_is_noticed() {
    let versions = [("Kernel", 2), ("Memcpy", 6), ("PtoP", 4), ("Memset", 4), ("Counter", 3)];
    assert!(complaints(&[CUDA_13], &versions).contains("offsetof(CUpti_ActivityKernel2, start)"));
}
