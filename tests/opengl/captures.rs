//! Triggered captures, by the real RenderDoc.

use crate::Driver::Llvmpipe;
use crate::SCENARIOS;
use crate::support::renderdoc::{Capture, isolated};
use crate::support::{Recording, run};

/// A shell starts the program, since RenderDoc edits the environment of each process that it is in.
fn capture(options: &[&str]) -> Recording {
    let record =
        Llvmpipe.record("bash").args(["-c", r#""$0" numbered core; true"#]).arg(&*SCENARIOS);
    let record = record.options(options);
    let output = run(&mut isolated(&record.command()));
    assert_eq!(output.assert_success().stdout, run(&mut record.unprofiled()).stdout);
    record.finish(output)
}

#[test]
fn a_frame_a_zone_or_a_draw_is_captured_and_renderdocs_own_calls_are_not_counted() {
    for (trigger, vertices) in
        [("frame:3", &[9, 9, 9][..]), ("zone:ground:2", &[6, 6]), ("sky:4", &[12])]
    {
        let recording = capture(&["--api", "opengl", "--capture", trigger]);
        recording.output.assert_says("capture saved to");
        let capture = Capture::open(&recording.folder.path().join("trace.rdc"));
        assert_eq!(capture.numbers("glDrawArrays", "count"), vertices, "{trigger}");
        let report = recording.report();
        assert_eq!(["draw", "copy", "fill"].map(|kind| report.calls(kind)), [12, 1, 0]);
    }
}

#[test]
fn a_trigger_that_never_fires_is_explained() {
    let names = capture(&["--api", "opengl", "--capture", "sea:1"]);
    names.output.assert_says(r#""grass" (8)"#);
    capture(&["--capture", "frame:3"]).output.assert_says("only with `--api opengl`");
}
