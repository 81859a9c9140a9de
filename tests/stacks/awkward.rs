//! Stacks that are hard to unwind harm no program, and are cut and marked.

use crate::support::{Record, Recording, record_unharmed};
use crate::{build, exports};
use std::path::PathBuf;
use tempfile::TempDir;

fn record(scenario: &str, libraries: &[PathBuf]) -> (Recording, String) {
    let folder = tempfile::tempdir().unwrap();
    let built =
        build("awkward.c", folder.path(), &["-g", "-O1", "-fno-omit-frame-pointer", "-Wl,-z,now"]);
    let recording = record_unharmed(Record::new(built).arg(scenario).args(libraries));
    assert!(recording.report().complete && !recording.output.stderr.contains("fault of our own"));
    let folded = exports::folded(&recording.trace, &[]);
    (recording, folded)
}

fn plug_in(name: &str) -> (PathBuf, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (
        build("plug_in.c", folder.path(), &["-g", "-shared", "-fPIC", &format!("-DNAME={name}")]),
        folder,
    )
}

#[test]
fn stacks_that_are_deep_corrupt_or_generated_keep_their_inner_frames_and_say_why_they_end() {
    let cases = [
        ("deep", 2, "(cut: too deep);deep"),
        ("generated", 2, "(cut: called from code outside any library);launch"),
        ("corrupt", 4, "(cut: called from code outside any library);corrupt"),
        ("corrupt", 4, "(cut: the rest cannot be read);main"),
    ];
    for (scenario, calls, start) in cases {
        let (recording, folded) = record(scenario, &[]);
        assert!(folded.lines().any(|line| line.starts_with(start)), "{start} in {folded}");
        let callers = recording.report().row("tick").other["callers"].clone();
        crate::program("awkward.c").assert_at(&callers[0]["at"], "launches");
        assert_eq!(callers[0]["calls"], calls, "{callers:#}");
    }
}

#[test]
fn launches_from_coroutines_and_threads_with_small_stacks_have_their_lines() {
    for scenario in ["coroutines", "small"] {
        let callers = record(scenario, &[]).0.report().row("tick").other["callers"].clone();
        crate::program("awkward.c").assert_at(&callers[0]["at"], "launches");
        assert_eq!(callers[0]["calls"], 6, "{callers:#}");
    }
}

#[test]
fn a_library_that_takes_the_address_of_an_unloaded_one_has_its_own_names() {
    let [(first, _one), (other, _another)] = ["first", "other"].map(plug_in);
    let report = record("plug-ins", &[first, other]).0.report_by("caller");
    for name in ["first", "other"] {
        let row = report.rows.iter().find(|row| row.other["at"]["function"] == name);
        assert_eq!(row.map(|row| row.calls), Some(3), "{:#?}", report.rows);
    }
}

#[test]
fn a_child_that_is_forked_beside_a_launching_thread_can_load_libraries() {
    let (library, _folder) = plug_in("first");
    assert_eq!(record("forks", &[library]).0.output.stdout, "done\n");
}

#[test]
fn taking_a_stack_leaves_the_dynamic_linkers_error_alone() {
    assert_eq!(record("dlerror", &[]).0.output.stdout, "kept\ndone\n");
}
