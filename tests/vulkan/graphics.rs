//! Draws, passes, and the newer kinds of pipeline.

use crate::trial::*;

/// `name` was drawn `calls` times inside passes: alone at `command`, and grouped otherwise.
#[track_caller]
fn assert_drawn(outcome: &Outcome, name: &str, calls: u64, mode: Mode) {
    let grouped = if mode.detail == "command" { 0 } else { calls };
    outcome.assert_row(name, calls, 0, grouped);
    assert_eq!(outcome.report.row(name).kind, "draw");
}

#[track_caller]
fn assert_passes(outcome: &Outcome, count: usize, mode: Mode) {
    outcome.assert_bracketed(CLOCK_SLACK_NS);
    if mode.detail != "submit" {
        let passes = outcome.events_of("pass");
        assert_eq!(passes.len(), count, "{passes:#?}");
        assert!(passes.iter().all(|pass| pass.duration_ns() > 0));
    }
}

fn check_three_passes(name: &str) {
    for mode in all_modes() {
        let outcome = Trial::new(name, mode).run();
        assert_drawn(&outcome, "sky", 3, mode);
        assert_drawn(&outcome, "ground", 6, mode);
        assert_eq!(outcome.report.row("ground").work, Some(6 * 3));
        assert_passes(&outcome, 3, mode);
    }
}

#[test]
fn a_pass_is_timed_and_its_draws_are_counted() {
    check_three_passes("pass");
}

#[test]
fn a_multiview_pass_leaves_a_slot_for_each_view() {
    check_three_passes("multiview");
}

#[test]
fn every_kind_of_draw_is_counted() {
    for mode in all_modes() {
        assert_drawn(&Trial::new("draw-kinds", mode).run(), "kinds", 8, mode);
    }
}

#[test]
fn a_pass_of_secondaries_is_timed_from_outside_and_no_run_borrows_anothers_time() {
    for mode in all_modes() {
        let outcome = Trial::new("secondary-pass", mode).run();
        assert_drawn(&outcome, "single", 4, mode);
        assert_passes(&outcome, 2, mode);
        // Queries cannot be reset between two runs in one pass.
        let repeated = outcome.report.row("repeated");
        assert_eq!(repeated.calls, 8);
        assert!(repeated.missing + repeated.grouped >= 4, "{repeated:#?}");
    }
}

#[test]
fn a_pass_suspended_and_resumed_across_three_buffers_is_one_pass() {
    for mode in all_modes() {
        let outcome = Trial::new("suspended", mode).run();
        assert_drawn(&outcome, "piece", 3, mode);
        assert_passes(&outcome, 1, mode);
    }
}

#[test]
fn equal_times_inside_a_pass_leave_the_time_with_the_pass_and_say_so() {
    for mode in modes(&["command"]) {
        let outcome = Trial::new("pass", mode).faults("tiler").run();
        assert!(!outcome.logged("equalled").is_empty());
        assert_passes(&outcome, 3, mode);
        let ground = outcome.report.row("ground");
        assert_eq!((ground.calls, ground.missing + ground.grouped), (6, 6), "{ground:#?}");
        outcome.output.assert_says("til");
    }
}

#[test]
fn mesh_draws_are_counted_and_timed() {
    for mode in fine_modes() {
        let outcome = Trial::new("mesh", mode).newer().run();
        assert_drawn(&outcome, "meshlets", 2, mode);
        assert_passes(&outcome, 1, mode);
    }
}

#[test]
fn ray_launches_are_timed_with_their_size() {
    for mode in readbacks() {
        let outcome = Trial::new("rays", mode).newer().run();
        outcome.assert_row("camera", 2, 0, 0);
        assert_eq!(outcome.report.row("camera").work, Some(2 * 8 * 4));
    }
}

#[test]
fn shader_objects_and_pipelines_replace_each_other() {
    for mode in readbacks() {
        let outcome = Trial::new("shader-objects", mode).newer().run();
        outcome.assert_row("object", 2, 0, 0);
        outcome.assert_row("pipeline", 1, 0, 0);
        outcome.assert_row("nothing", 1, 0, 0);
    }
}

const EQUAL_PASSES: [&str; 3] = ["64x64 pass: sky", "64x64 pass: sky #2", "64x64 pass: sky #3"];

#[test]
fn passes_that_differ_only_in_their_order_have_a_row_each() {
    for mode in all_modes() {
        let outcome = Trial::new("equal-passes", mode).run();
        EQUAL_PASSES.iter().for_each(|name| outcome.assert_timed(name, 3, mode));
        assert!(outcome.events().iter().all(|event| event.other["approximate"] != true));
    }
}

#[test]
fn a_pass_that_may_overlap_the_one_before_is_marked_where_timestamps_do_not_serialise() {
    let outcome = Trial::new("equal-passes", DEFAULT).newer().faults("pipelined").run();
    let marked =
        |name| outcome.named(name).iter().filter(|it| it.other["approximate"] == true).count();
    assert_eq!((EQUAL_PASSES.map(marked), marked("number")), ([0, 3, 0], 0));
    outcome.output.assert_says("only what it added");
}

#[test]
fn a_layout_change_at_the_edge_of_a_buffer_is_not_idle_time() {
    for mode in fine_modes() {
        let outcome = Trial::new("layout-changes", mode).run();
        outcome.assert_row("image layout change", 2, 0, 0);
        outcome.assert_row("kernel", 2, 0, 0);
        outcome.assert_bracketed(CLOCK_SLACK_NS);
    }
}

#[test]
fn a_slow_draw_s_time_does_not_fall_to_the_draw_before_it() {
    let script = crate::support::source("tests/vulkan/programs/draws_wgpu.py");
    let record = on_lavapipe(crate::support::python()).arg(script);
    let outcome = Trial::of(record, Mode { detail: "command", ..DEFAULT }).newer().run();
    let shortest = |name| {
        let events = outcome.named(&format!("cover + {name}"));
        events.iter().map(|event| event.duration_ns()).min().unwrap()
    };
    let [before, slow, after] = ["before", "slow", "after"].map(shortest);
    assert!(slow > 4 * before.max(after), "{before} {slow} {after}");
}
