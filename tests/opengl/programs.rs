//! Other people's programs. apitrace sits above us in the same run, and must count what we count.

use crate::Driver::{Llvmpipe, Zink};
use crate::support::{self, Recording, run};
use crate::{Driver, source, unharmed};
use std::process::Command;

/// Records `command` under apitrace and an X server, and compares the counts.
#[track_caller]
fn assert_counts_agree(driver: Driver, api: &str, command: &[&str]) {
    let record =
        driver.record("apitrace").args(["trace", "--api", api, "-o", "calls"]).args(command);
    let output = run(&mut record.through(support::shell(&["xvfb-run", "-a", "sh"], r#""$@""#)));
    output.assert_success();
    let recording = record.finish(output);
    let (theirs, report) = (apitrace_calls(&recording), recording.report());
    let count = |starts: &[&str]| {
        theirs.iter().filter(|name| starts.iter().any(|it| name.starts_with(it))).count() as u64
    };
    let draws = count(&["glDrawArrays", "glDrawElements", "glCallList", "glBegin("]);
    assert!(draws > 0, "{}", recording.output.stderr);
    assert_eq!(report.calls("draw"), draws, "{command:?}");
    assert_eq!(report.calls("dispatch"), count(&["glDispatchCompute"]));
    assert_eq!(report.calls("fill"), count(&["glClear("]));
    assert_eq!(
        recording.events_of("frame").len() as u64,
        count(&["glXSwapBuffers", "eglSwapBuffers"])
    );
    assert!(report.rows.iter().all(|row| row.api == "opengl"));
    assert!(report.rows_of("pass").all(|row| row.missing == 0), "{}", recording.output.stderr);
}

/// The calls that ran, without those that only went into a display list.
fn apitrace_calls(recording: &Recording) -> Vec<String> {
    let mut dump = Command::new("apitrace");
    dump.args(["dump", "--call-nos=no", "--color=never", "--multiline=no", "calls"]);
    let dump = run(dump.current_dir(recording.folder.path()));
    let mut is_compiling = false;
    let runs = |line: &&str| {
        is_compiling =
            line.starts_with("glNewList") || (is_compiling && !line.starts_with("glEndList"));
        !is_compiling
    };
    dump.assert_success().stdout.lines().filter(runs).map(str::to_owned).collect()
}

#[test]
fn glxgears_draws_with_display_lists() {
    // It runs until it is told to stop, so this library types Escape after 30 frames.
    let escape = crate::compile("escape", "escape.so", &["-shared", "-fPIC"]);
    let script = format!("LD_PRELOAD=$LD_PRELOAD:{} glxgears", escape.display());
    assert_counts_agree(Llvmpipe, "gl", &["sh", "-c", &script]);
}

const SCENES: [&str; 8] = [
    "--size",
    "64x64",
    "-b",
    "build:nframes=5",
    "-b",
    "desktop:nframes=3",
    "-b",
    "buffer:nframes=3",
];

#[test]
fn glmark2_on_gl_and_gles() {
    for (program, api) in [("glmark2", "gl"), ("glmark2-es2", "egl")] {
        assert_counts_agree(Llvmpipe, api, &[&[program], &SCENES[..]].concat());
    }
}

#[test]
fn glmark2_still_draws_the_right_pictures() {
    let record = Llvmpipe.record("glmark2").args(["--validate", "-b", "build", "-b", "texture"]);
    let output = run(&mut record.through(support::shell(&["xvfb-run", "-a", "sh"], r#""$@""#)));
    assert_eq!(output.assert_success().stdout.matches("Validation: Success").count(), 2);
    assert!(record.finish(output).report().calls("draw") >= 2);
}

#[test]
fn moderngl_without_a_window_is_recorded_once_through_zink() {
    let (python, script) = (support::python(), source("triangles.py"));
    let (_, report) = unharmed(Zink.record(&python).arg(&script));
    assert_eq!(["draw", "dispatch", "pass"].map(|kind| report.calls(kind)), [21, 7, 7]);
    assert!(report.rows.iter().all(|row| row.api == "opengl"), "{report:#?}");
    // The timestamp after the last read-back may not have finished at exit.
    let may_miss =
        |name: &str| u64::from(name.starts_with("glGetBuffer") || name.starts_with("glMap"));
    assert!(report.rows.iter().all(|row| row.missing <= may_miss(&row.name)), "{report:#?}");
    assert_counts_agree(Llvmpipe, "egl", &[python.to_str().unwrap(), script.to_str().unwrap()]);
}
