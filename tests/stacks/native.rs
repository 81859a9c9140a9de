//! Faults that are planted in C and in Rust are named at their lines.

use crate::support::marked::Marked;
use crate::support::{Record, Report, example, run, warpglass};
use crate::{MIB, build, list, planted, program};
use serde_json::json;
use std::process::Command;

const OPTIMISED: &[&str] = &["-g", "-O2", "-fomit-frame-pointer"];

#[test]
fn a_sleep_and_a_leak_are_named_at_their_lines_with_and_without_frame_pointers() {
    let source = program("planted.c");
    let builds: [(&str, &[&str]); 3] = [
        ("opencl", OPTIMISED),
        ("vulkan", &["-g", "-O0"]),
        ("vulkan", &["-g", "-O2", "-fno-omit-frame-pointer", "-no-pie"]),
    ];
    for (api, flags) in builds {
        let (recording, _folder) = planted(api, flags, &["sleep", "leak"]);
        let report = recording.report();
        let gap = report.finding("host-gap");
        source.assert_at(&gap["at"], "sleeps");
        assert_eq!(gap["at"]["function"], "load_input", "an inlined function keeps its name");
        assert!(gap["text"].as_str().unwrap().contains("was blocked at planted.c"), "{gap}");
        source.assert_at(&report.finding("memory-growth")["at"], &format!("allocates with {api}"));
        let owner = report.growing_owner();
        assert_eq!((&owner["kind"], &owner["at_exit_bytes"]), (&json!("buffer"), &json!(60 * MIB)));
        assert_eq!(owner["name"], if api == "vulkan" { json!("decal #") } else { json!(null) });
        // All its kernels are the same, so a busy machine may cut a round of its loop into two steps.
        let steps = report.other["steps"]["count"].as_u64().unwrap();
        let leaked = owner["per_step_bytes"].as_u64().unwrap() * steps;
        assert!(leaked.abs_diff(60 * MIB) <= 15 * MIB, "{owner} in {steps} steps");
        let buffers = report.owners().iter().filter(|owner| owner["kind"] == "buffer");
        assert_eq!(buffers.count(), 1, "buffers that are named at once have one owner");
        let at_peak = report.owners().iter().map(|owner| owner["at_peak_bytes"].as_u64().unwrap());
        assert_eq!(json!(at_peak.sum::<u64>()), report.other["peak_memory_bytes"]);
        let line = format!("at planted.c:{} in load_input", source.line("sleeps"));
        recording.output.assert_says(&line);

        let callers = list(&report.row("tick").other["callers"]);
        assert_eq!((callers.len(), &callers[0]["calls"]), (1, &json!(180)));
        assert_eq!(callers[0]["at"]["function"], "submit");
        let by_caller = recording.report_by("caller");
        let [row] = &by_caller.rows[..] else { panic!("{:#?}", by_caller.rows) };
        assert_eq!((row.calls, row.total_ns), (180, report.row("tick").total_ns));
        let stack = &row.other["stack"];
        assert!(list(&stack["frames"]).iter().any(|it| source.is_at(it, "launches")), "{stack:#}");
        assert!(stack["cut"].is_null(), "{stack:#}");

        // A blocked thread's whole stack is read, which with frame pointers needs a register that the
        // kernel does not show.
        let folded = crate::exports::folded(&recording.trace, &["--host-events"]);
        let called = format!("main (planted.c:{});load_input", source.line("loads"));
        assert!(
            folded.lines().any(|it| it.starts_with("_start;") && it.contains(&called)),
            "{folded}"
        );
    }
}

#[test]
fn a_thread_that_computes_is_named_at_its_line_or_the_refusal_has_its_fix() {
    let (recording, _folder) = planted("opencl", OPTIMISED, &["spin"]);
    let (report, doctor) = (recording.report(), run(warpglass().arg("doctor")).stdout);
    let gap = report.finding("host-gap");
    if doctor.contains("perf events are refused") {
        assert!(gap["at"].is_null(), "{gap}");
        recording.output.assert_says("perf_event_paranoid");
    } else {
        program("planted.c").assert_at(&gap["at"], "spins");
        assert!(gap["text"].as_str().unwrap().contains("was busy at"), "{gap}");
        assert_eq!(recording.report_by("host").row("compute_input").kind, "sampled");
    }
}

#[test]
fn where_the_kernel_refuses_sampling_launches_keep_their_stacks_and_the_fix_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let built = build("planted.c", folder.path(), &["-g", "-DAPI=\"with_opencl.h\""]);
    let refusing = build("refusing.c", folder.path(), &[]);
    for (refused, fix) in [("perf", "perf_event_paranoid"), ("reading", "ptrace_scope")] {
        let launcher = || {
            let mut command = Command::new(&refusing);
            command.arg(refused);
            command
        };
        let record = Record::new(&built).arg("spin");
        let output = run(&mut record.through(launcher()));
        output.assert_success().assert_says(fix);
        let report = record.finish(output).report();
        assert!(report.finding("host-gap")["at"].is_null());
        assert_eq!(report.row("tick").other["callers"][0]["at"]["function"], "submit");
        let doctor = run(launcher().arg(crate::support::binary()).arg("doctor"));
        assert!(doctor.stdout.contains(fix), "{}", doctor.stdout);
    }
}

#[test]
fn memory_that_comes_and_goes_is_no_leak() {
    for api in ["opencl", "vulkan"] {
        let report = planted(api, OPTIMISED, &[]).0.report();
        assert_eq!((report.find("memory-growth"), report.find("out-of-memory")), (None, None));
        let [owner] = report.owners() else { panic!("{:#}", report.other["memory"]) };
        let figures = ["at_peak_bytes", "at_exit_bytes", "growing"].map(|key| &owner[key]);
        assert_eq!(figures, [&json!(MIB / 2), &json!(0), &json!(false)]);
    }
}

#[test]
fn after_a_failed_allocation_the_owners_at_that_moment_are_named() {
    let (recording, _folder) = planted("vulkan", OPTIMISED, &["leak", "refused"]);
    assert_eq!(recording.output.stdout, "refused\n");
    let (report, source) = (recording.report(), program("planted.c"));
    let failure = &report.other["memory"]["failure"];
    assert_eq!(
        (&failure["bytes"], &failure["allocated_bytes"]),
        (&json!(1_u64 << 50), &json!(120 * MIB))
    );
    source.assert_at(&failure["at"], "takes memory");
    let text = report.finding("out-of-memory")["text"].as_str().unwrap();
    assert!(
        text.contains(&format!(
            "60.0 MiB by decal # (planted.c:{})",
            source.line("allocates with vulkan")
        )),
        "{text}"
    );
}

#[test]
fn a_packed_trace_keeps_its_symbols_and_a_folder_never_takes_another_builds() {
    let (recording, folder) = planted("opencl", OPTIMISED, &[]);
    let caller = |report: Report| report.row("tick").other["callers"][0]["at"].clone();
    let (built, expected) = (folder.path().join("planted"), caller(recording.report()));
    let unpacked = folder.path().join("unpacked.wgt");
    let script = "eval \"$(\"$1\" env -o \"$2\")\" && \"$3\"";
    let mut shell = crate::support::shell(&["sh"], script);
    run(shell.arg(crate::support::binary()).args([&unpacked, &built])).assert_success();
    assert_eq!(caller(Report::of(&unpacked, &[])), expected);

    build("planted.c", folder.path(), &["-g", "-O1", "-DAPI=\"with_opencl.h\""]);
    assert_eq!(
        (caller(recording.report()), expected["function"].as_str()),
        (expected.clone(), Some("submit"))
    );
    let unknown = caller(Report::of(&unpacked, &[]));
    assert!(unknown["function"].as_str().unwrap().starts_with("planted+0x"), "{unknown}");
}

#[test]
fn lines_come_from_a_separate_debug_file_and_without_one_the_function_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let built = build("planted.c", folder.path(), &["-g", "-DAPI=\"with_opencl.h\""]);
    let script = "objcopy --only-keep-debug --compress-debug-sections planted planted.debug && \
                  objcopy --strip-debug --add-gnu-debuglink=planted.debug planted";
    run(crate::support::shell(&["sh"], script).current_dir(folder.path())).assert_success();
    let caller =
        || Record::new(&built).run().report().row("tick").other["callers"][0]["at"].clone();
    assert!(caller()["line"].is_u64(), "{}", caller());
    std::fs::remove_file(folder.path().join("planted.debug")).unwrap();
    assert_eq!(caller(), json!({"file": null, "line": null, "function": "submit"}));
    run(Command::new("strip").arg(&built)).assert_success();
    let stripped = Record::new(&built).arg("sleep").run();
    stripped.output.assert_says("was blocked at planted+0x").assert_says("Build it with -g");
}

#[test]
fn no_stacks_leaves_out_every_path_and_function_and_keeps_the_names_of_memory() {
    let folder = tempfile::tempdir().unwrap();
    let built = build("planted.c", folder.path(), &["-g", "-DAPI=\"with_vulkan.h\""]);
    let record = Record::new(built).args(["sleep", "leak"]).on_lavapipe();
    let recording = record.options(["--no-stacks"]).run();
    let trace = warpglass_trace::Trace::open(&recording.trace).unwrap();
    for catalog in trace.catalogs() {
        assert!(catalog.stacks().frames().is_empty() && catalog.symbols().is_empty());
        assert!(catalog.launching_threads().is_empty());
    }
    let report = recording.report();
    assert!(report.finding("host-gap")["at"].is_null());
    assert_eq!(report.growing_owner()["name"], "decal #");
    assert_eq!(report.row("tick").other["callers"], json!([]));
}

#[test]
fn a_rust_program_is_named_at_its_own_lines_and_not_at_those_of_wgpu() {
    let source = Marked::new("tests/programs/wgpu-planted.rs");
    let report = Record::new(example("wgpu-planted")).on_lavapipe().run().report();
    source.assert_at(&report.finding("host-gap")["at"], "sleeps");
    source.assert_at(&report.finding("memory-growth")["at"], "allocates");
    source.assert_at(&report.row("tick").other["callers"][0]["at"], "launches");
    assert_eq!(report.growing_owner()["name"], "history");
}
