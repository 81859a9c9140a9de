//! Python's lines, in each release that is supported.

use crate::support::{self, Record, record_unharmed, tool};
use crate::{MIB, exports, list, program};
use serde_json::json;
use std::path::PathBuf;

fn pythons() -> [PathBuf; 5] {
    ["3.10", "3.11", "3.12", "3.13", "3.14"].map(|it| tool(&format!("python{it}/bin/python")))
}

#[test]
fn a_sleep_and_a_leak_are_named_at_their_lines_on_the_thread_that_holds_the_gpu_up() {
    let source = program("planted.py");
    for python in pythons() {
        let recording =
            Record::new(&python).arg(&source.path).args(["sleep", "leak", "thread"]).run();
        let report = recording.report();
        source.assert_at(&report.finding("host-gap")["at"], "sleeps");
        let leak = &report.finding("memory-growth")["at"];
        source.assert_at(leak, "allocates");
        assert_eq!(leak["function"], "größe", "{python:?}");
        let callers = list(&report.row("tick").other["callers"]);
        let caller = callers.iter().find(|caller| source.is_at(&caller["at"], "launches"));
        assert_eq!(caller.map(|it| &it["calls"]), Some(&json!(180)), "{python:?}: {callers:#?}");
    }
}

#[test]
fn a_thread_that_computes_is_named_at_its_line() {
    let source = program("planted.py");
    for python in pythons() {
        let report = Record::new(&python).arg(&source.path).arg("spin").run().report();
        source.assert_at(&report.finding("host-gap")["at"], "spins");
    }
}

#[test]
fn a_sample_inside_a_librarys_generators_keeps_the_line_that_runs_them() {
    for python in pythons() {
        let recording = Record::new(&python).arg(program("planted.py").path).arg("encode").run();
        let folded = exports::folded(&recording.trace, &["--host-events"]);
        let inside = Vec::from_iter(folded.lines().filter(|line| line.contains("_iterencode")));
        assert!(
            !inside.is_empty() && !inside.iter().any(|it| it.starts_with("_iterencode")),
            "{folded}"
        );
    }
}

#[test]
fn code_that_gets_the_address_of_freed_code_has_its_own_file_and_a_deep_stack_is_cut() {
    for python in pythons() {
        let recording = Record::new(&python).arg(program("planted.py").path).arg("cells").run();
        let report = recording.report_by("caller");
        for cell in 100..150 {
            assert_eq!(report.row(&format!("cell-{cell}:{} in <module>", cell % 3 + 1)).calls, 1);
        }
        assert!(
            exports::folded(&recording.trace, &[]).contains("(cut: too deep);deep (planted.py:")
        );
    }
}

#[test]
fn a_launch_in_a_librarys_constructor_belongs_to_the_line_that_makes_the_object() {
    let source = program("planted.py");
    for python in pythons() {
        let report = Record::new(&python).arg(&source.path).arg("constructor").run().report();
        let caller = &report.row("tick").other["callers"][0];
        source.assert_at(&caller["at"], "constructs");
        assert_eq!(caller["calls"], 100, "{python:?}");
    }
}

#[test]
fn a_launch_does_not_wait_for_a_thread_that_lists_the_libraries() {
    let record = Record::new(support::python()).arg(program("planted.py").path).arg("listing");
    let report = record.run().report();
    let callers = list(&report.row("tick").other["callers"]);
    assert!(
        callers.len() == 2 && callers.iter().all(|it| it["at"]["line"].is_u64()),
        "{callers:#?}"
    );
}

#[test]
fn an_unknown_python_gets_native_stacks_and_a_note() {
    let record = Record::new(tool("python3.15/bin/python")).arg(program("planted.py").path);
    let recording = record_unharmed(record);
    recording.output.assert_says("Stacks hold no Python lines");
    assert_eq!(recording.report().row("tick").other["callers"][0]["at"], json!(null));
    assert!(exports::folded(&recording.trace, &[]).contains("ffi_call"));
}

#[test]
fn a_texture_that_pygfx_leaks_is_named_by_its_label_and_a_hitch_by_its_line() {
    let source = program("pygfx_scene.py");
    let record = Record::new("xvfb-run").arg("-a").arg(support::python()).arg(&source.path);
    let report = record.on_lavapipe().run().report();
    let owner = report.growing_owner();
    source.assert_at(&owner["at"], "leaks");
    let figures = ["name", "kind", "max_bytes", "per_step_bytes"].map(|key| &owner[key]);
    assert_eq!(
        figures,
        [&json!("LEAKED_decal"), &json!("image"), &json!(320 * MIB), &json!(4 * MIB)]
    );
    source.assert_at(&report.finding("hitch")["at"], "sleeps");
    let gap = report.finding("host-gap");
    assert!(gap["advice"].as_str().unwrap().contains("spread it over frames"), "{gap}");
}
