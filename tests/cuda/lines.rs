//! `--lines` over the stand-in sampler, with a real cubin.

use crate::rig::{RIG, has_note, note, over_stand_in};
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
        report.other["findings"].to_string().contains("Its top line is calls.cu:4, with about 60%")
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
    assert!(calls(&recording, "inside").is_null() && !has_note(&recording.report(), "lines"));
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
