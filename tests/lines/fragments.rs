//! Fragment shaders, and naga's debug information.

use crate::support::{self, trial::on_lavapipe};
use crate::{annotate, assert_top_line, line, marked, program};

#[test]
fn fragments_are_measured_only_where_their_depth_tests_can_stay_early() {
    let trial = crate::with_lines(on_lavapipe(support::python()).arg(program("scene.py")));
    let outcome = crate::measured_by(trial, support::tool("lvp/bin/spirv-val"));
    let [simulated, shaded] = ["simulated", "shaded"].map(|mark| marked("scene.wgsl", mark));
    assert_top_line(&outcome, "simulate", "scene.wgsl", simulated);
    assert_top_line(&outcome, "wall", "scene.wgsl", shaded);
    assert_eq!(line(&outcome, "wall", shaded)["runs"], 1500.0);

    // Four frames of 8 tiles of 64 pixels. The fence hides a quarter of the wall, which hides the rest.
    let row = |name| &outcome.report.row(name).other;
    assert_eq!(row("wall")["inside"]["sampled_threads"], 4 * 8 * 48);
    assert_eq!(row("hidden")["no_lines"], "none of its threads fell in the sample");
    assert_eq!(row("overlay")["inside"]["sampled_threads"], 4 * 8 * 64);
    let refusal = "measuring it would switch off early depth tests, because it discards fragments";
    assert_eq!(row("fence")["no_lines"], refusal);
    assert!(outcome.output.stderr.contains("No lines for fence."), "{}", outcome.output.stderr);
    let refused = annotate(&outcome, &["fence"]);
    assert!(refused.stderr.contains(refusal) && refused.status.code() == Some(2));
}

#[test]
fn a_shader_object_runs_unchanged_and_is_named() {
    let record = on_lavapipe(support::example("vulkan-shaders")).arg("objects");
    let outcome = crate::with_lines(record).run();
    let reasons =
        Vec::from_iter(outcome.report.rows_of("dispatch").map(|it| &it.other["no_lines"]));
    assert!(reasons.iter().any(|it| it.as_str().is_some_and(|it| it.contains("of pipelines"))));
}
