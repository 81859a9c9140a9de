//! `--lines` over the stand-in sampler, with a real cubin.

use crate::rig::{RIG, note, over_stand_in};
use crate::support::{Record, Recording, run, source, warpglass};
use serde_json::{Value, json};
use std::path::Path;

const FIXTURES: &str = "crates/backends/cubin/tests/fixtures";
const CUBIN: &str = "sm_90.cubin";

fn sampled(cubin: impl AsRef<Path>, dropped: u32) -> Record {
    let program = over_stand_in(RIG.join("sampled"))
        .arg(source(FIXTURES).join(cubin))
        .arg(dropped.to_string());
    // The cubin names its source by a relative path.
    std::fs::copy(source(FIXTURES).join("calls.cu"), program.folder().join("calls.cu")).unwrap();
    program.options(["--lines"])
}

fn calls(recording: &Recording, field: &str) -> Value {
    recording.report().row("calls").other[field].clone()
}

fn annotated(recording: &Recording) -> String {
    let mut annotate = warpglass();
    let text = run(annotate.arg("annotate").arg(&recording.trace)).assert_success().stdout.clone();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn samples_become_lines_with_reasons_and_a_wait_is_charged_to_what_it_waits_for() {
    let recording = sampled(CUBIN, 7).env("DESTROYS_CONTEXT", "1").run();
    let lines = calls(&recording, "lines");
    let brief = |it: &Value| json!([it["at"]["line"], it["share"], it["reason"]]);
    assert_eq!(
        Value::from_iter(lines.as_array().unwrap().iter().map(brief)),
        json!([
            [4, 0.6, "waits for global memory"],
            [8, 0.3, "waits for double precision"],
            [14, 0.1, "waits for atomic operations"]
        ])
    );
    let (report, text) = (recording.report(), annotated(&recording));
    assert!(text.contains("60.0% waits for global memory 4 return __ldg(values + at);"), "{text}");
    assert!(
        text.contains("without its f. See calls.cu:8.") && text.contains("1,000 samples"),
        "{text}"
    );
    assert!(
        report.other["findings"]
            .to_string()
            .contains("Its top line is calls.cu:4, with about 60% of its samples")
    );
    assert_eq!(report.row("loop").other["no_lines"], "too few samples fell in it");
    assert!(note(&recording, "lines-dropped").starts_with("7 of a process's "));
}

#[test]
fn only_what_is_recorded_is_sampled_and_counters_take_turns_with_the_sampler() {
    let samples =
        |option| calls(&sampled(CUBIN, 0).options([option]).run(), "inside")["samples"].clone();
    assert_eq!(samples("--between=cuda-profiler"), 200);
    // The stand-in's counters need two passes.
    assert_eq!(samples("--counters=why"), 800);
    let timed = sampled(CUBIN, 0).options(["--counters=occupancy@time"]).run();
    assert!(note(&timed, "lines-unavailable").contains("record once with each"));
}

#[test]
fn without_the_option_no_code_enters_the_trace() {
    let cubin = source(FIXTURES).join(CUBIN);
    let recording = over_stand_in(RIG.join("sampled")).arg(cubin).arg("0").run();
    let has_code = |recording: &Recording| {
        let trace = warpglass_trace::Trace::open(&recording.trace).unwrap();
        trace.catalogs().iter().any(|catalog| !catalog.code().is_empty())
    };
    assert_eq!([&recording, &sampled(CUBIN, 0).run()].map(has_code), [false, true]);
}

#[test]
fn a_kernel_whose_lines_cannot_be_had_keeps_its_reasons_and_says_what_is_wrong() {
    let (scratch, whole) =
        (tempfile::tempdir().unwrap(), std::fs::read(source(FIXTURES).join(CUBIN)).unwrap());
    let mut without_table = whole.clone();
    for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b".debug_line")) {
        without_table[at] = b'_';
    }
    for (bytes, advice) in [
        (&without_table[..], "Compile it with -lineinfo"),
        (&whole[..5000], "cut short or malformed"),
    ] {
        let cubin = scratch.path().join("changed.cubin");
        std::fs::write(&cubin, bytes).unwrap();
        let text = annotated(&sampled(&cubin, 0).run());
        assert!(text.contains(advice) && text.contains("a warp waits for global memory"), "{text}");
    }
}

#[test]
fn a_sampler_that_fails_names_its_fix_and_timings_go_on() {
    for (fault, fix) in
        [("denied", "NVreg_RestrictProfilingToAdminUsers=0"), ("overflow", "leave a CPU core free")]
    {
        let recording = sampled(CUBIN, 0).env("STAND_IN_FAULT", fault).run();
        assert!(note(&recording, "lines-unavailable").contains(fix));
        let report = recording.report();
        assert_eq!((report.row("calls").calls, report.row("calls").missing), (10, 0));
    }
}

/// The traces are of `gpu/slow.cu` and `gpu/tri.py` on an H200, under `--lines --counters why`.
#[test]
fn each_planted_fault_of_a_real_recording_gets_its_cause_and_its_line() {
    let mut found = Vec::new();
    for (trace, program) in [("slow.wgt", "slow.cu"), ("tri-lines.wgt", "tri.py")] {
        let (mut report, trace) = (warpglass(), source("tests/reports/fixtures").join(trace));
        report.arg("report").arg(trace).arg("--format=json");
        let report: Value =
            serde_json::from_str(&run(&mut report).assert_success().stdout).unwrap();
        let text = std::fs::read_to_string(source("tests/cuda/gpu").join(program)).unwrap();
        for row in report["rows"].as_array().unwrap() {
            for cause in row["why"]["causes"].as_array().into_iter().flatten() {
                let line = text.lines().nth(cause["at"]["line"].as_u64().unwrap() as usize - 1);
                let (_, comment) = line.unwrap().split_once(" BUG ").unwrap();
                found.push(format!("{}: {comment}", cause["code"].as_str().unwrap()));
            }
        }
    }
    found.sort();
    let expected = [
        "bank-conflicts: 32-way conflict",
        "contended-atomics: one address",
        "divergence: one lane of 32",
        "double-precision: double literals",
        "local-array: dynamic index: local memory",
        "uncoalesced-access: strided store",
        "uncoalesced-access: when sc is large",
    ];
    assert_eq!(found, expected);
}
