//! The C library, installed by its script and found by CMake and pkg-config.

use crate::support::{self, Report, run, source};
use crate::{VALIDATION, program};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// Installs the library that was built beside the command.
fn install() -> TempDir {
    let prefix = TempDir::with_prefix("a prefix ").unwrap();
    let built = warpglass_tests::binary().parent().unwrap();
    let script = source("scripts/install-c-library");
    run(Command::new(script).arg(prefix.path()).arg(built)).assert_success();
    prefix
}

/// Compiles one of the test programs as the docs say, with the flags of pkg-config.
fn compile(prefix: &Path, compiler: &str, name: &str, flags: &str) {
    let script = format!(
        r#"eval "{compiler} -Wall -Wextra -Werror -pedantic \"\$0\" $(pkg-config --cflags --libs warpglass) {flags}""#
    );
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(source("tests/library/programs").join(name));
    run(shell.current_dir(prefix).env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")))
        .assert_success();
}

#[test]
fn cmake_builds_the_example_against_the_shared_and_the_static_library() {
    let prefix = install();
    let build = prefix.path().join("build");
    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(source("crates/library/c/examples/zones")).arg("-B").arg(&build);
    configure.arg("-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Werror -pedantic");
    run(configure.env("CMAKE_PREFIX_PATH", prefix.path())).assert_success();
    run(Command::new("cmake").arg("--build").arg(&build)).assert_success();

    for name in ["c_zones", "c_zones_static"] {
        let trace = prefix.path().join(format!("{name}.wgt"));
        let output =
            run(program(build.join(name)).envs([VALIDATION]).env("WARPGLASS_OUTPUT", &trace));
        let stdout = &output.assert_success().stdout;
        let names: Vec<_> =
            stdout.lines().filter_map(|line| line.strip_suffix(" us")?.split(':').next()).collect();
        assert_eq!(names, ["prepare", "  half 0", "  half 1"], "{stdout}");
        assert!(!stdout.contains("Validation"), "{stdout}");
        let report = Report::of(&trace, &[]);
        assert_eq!((report.row("half 1").calls, report.row("half 1").work), (20, Some(20 << 21)));
        // The static program goes on without it.
        std::fs::remove_file(prefix.path().join("lib/libwarpglass_c.so")).ok();
    }
}

#[test]
fn the_manuals_compiler_line_gives_a_program_that_starts_and_records_without_debug_utils() {
    let (prefix, manual) =
        (TempDir::new().unwrap(), std::fs::read_to_string(source("docs/library.md")).unwrap());
    let built = warpglass_tests::binary().parent().unwrap();
    run(Command::new(source("scripts/install-c-library")).arg(prefix.path()).arg(built))
        .assert_success();
    let line = manual.lines().find(|line| line.starts_with("cc ")).unwrap();
    std::fs::copy(source("crates/library/c/examples/zones/c_zones.c"), prefix.path().join("app.c"))
        .unwrap();
    let line = line.replace("/opt/warpglass", prefix.path().to_str().unwrap());
    run(Command::new("sh").args(["-c", &line]).current_dir(&prefix)).assert_success();

    let record = support::Record::new(prefix.path().join("a.out")).env("LD_LIBRARY_PATH", "");
    let recording = record.env(VALIDATION.0, VALIDATION.1).options(["--detail", "command"]).run();
    assert!(!recording.output.stdout.contains("Validation"), "{}", recording.output.stdout);
    let (report, events) = (recording.report(), recording.events());
    assert_eq!((report.calls("fill"), report.calls("copy")), (40, 0));
    let inside =
        events.iter().filter(|event| event.kind == "fill" && event.zones == ["prepare", "half 1"]);
    assert_eq!(inside.count(), 20);

    let code = std::fs::read_to_string(prefix.path().join("app.c")).unwrap();
    let opened = code.lines().position(|line| line.contains("WARPGLASS_BEGIN")).unwrap() + 1;
    for (format, place) in [
        ("jsonl", format!(r#""zone_file":"app.c","zone_line":{opened}"#)),
        ("chrome", format!(r#""source":"app.c:{opened}""#)),
    ] {
        let options = ["export", "--format", format, "-o", "-"];
        let export = run(support::warpglass().args(options).arg(&recording.trace));
        assert_eq!(export.assert_success().stdout.matches(&place).count(), 20, "{format}");
    }
}

/// Runs the CUDA program on a stand-in for the driver, and gives the folder of `trace.wgt`.
fn run_cuda_zones(arguments: &[&str]) -> TempDir {
    let prefix = install();
    let library = prefix.path().join("lib");
    let stand_in = source("tests/library/programs/cuda_stand_in.c");
    let driver =
        support::compile_c(&stand_in, &library, &["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]);
    std::fs::rename(driver, library.join("libcuda.so.1")).unwrap();
    compile(prefix.path(), "c++ -std=c++11", "cuda_zones.cpp", "lib/libcuda.so.1 -pthread");

    let mut command = program(prefix.path().join("a.out"));
    command.args(arguments).env("WARPGLASS_OUTPUT", prefix.path().join("trace.wgt"));
    run(command.env("LD_LIBRARY_PATH", &library)).assert_success();
    prefix
}

#[test]
fn a_label_with_quotes_stays_text_and_zones_left_on_the_gpu_at_exit_are_counted() {
    let name = "mesh \"hero\"\n\\tree ぼかし";
    let folder = run_cuda_zones(&[name]);
    let [trace, export] = ["trace.wgt", "chrome.json"].map(|file| folder.path().join(file));
    let report = Report::of(&trace, &[]);
    assert_eq!((report.row(name).calls, report.dropped), (1, 1));

    let options = ["export", "--format", "chrome", "-o"];
    run(support::warpglass().args(options).arg(&export).arg(&trace)).assert_success();
    let json: serde_json::Value = serde_json::from_slice(&std::fs::read(export).unwrap()).unwrap();
    assert!(json["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == name));
}

#[test]
fn cuda_zones_from_cpp_get_the_known_times_of_a_stand_in_driver() {
    let report = Report::of(&run_cuda_zones(&[]).path().join("trace.wgt"), &[]);
    let long = report.row("long");
    assert_eq!((&*long.api, long.calls, long.missing), ("cuda", 50, 0));
    assert!(long.total_ns.unwrap() > 49_000_000);
    assert_eq!(report.row("repeatable").calls, 1);
}

#[test]
fn with_warpglass_disable_the_macros_need_no_library() {
    let prefix = install();
    let compiles = |flags: &[&str]| {
        let mut compiler = Command::new("c++");
        compiler.arg(source("tests/library/programs/macros.cpp")).arg("-Iinclude").args(flags);
        run(compiler.current_dir(prefix.path())).status.success()
    };
    assert!(compiles(&["-DWARPGLASS_DISABLE"]) && !compiles(&[]));
}
