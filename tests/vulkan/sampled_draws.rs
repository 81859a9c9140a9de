//! Estimates of pipelines inside passes, from the draws that are timed by chance.

use crate::trial::*;

/// Every draw is counted and every pass is timed whole, whatever the sample.
#[track_caller]
fn run(trial: Trial) -> Outcome {
    let outcome = trial.run();
    outcome.assert_row("heavy", 400, 0, 400);
    outcome.assert_row("light", 900, 0, 900);
    assert_eq!(outcome.events_of("pass").len(), 400);
    outcome.assert_bracketed(CLOCK_SLACK_NS);
    outcome
}

#[test]
fn each_pipeline_gets_an_estimate_of_its_part_of_the_passes() {
    for mode in readbacks() {
        // This GPU claims cheap timestamps, so that even a fast machine takes enough samples.
        let outcome = run(Trial::new("many-frames", mode).newer().faults("pipelined"));
        let [heavy, light] = ["heavy", "light"].map(|name| {
            let row = &outcome.report.row(name).other;
            let samples = row["in_passes"]["samples"].as_u64().unwrap();
            assert!((5..200).contains(&samples), "{row:#?}");
            let [low, ns, high] =
                ["low_ns", "ns", "high_ns"].map(|key| row["estimate"][key].as_u64().unwrap());
            assert!(low <= ns && ns <= high, "{row:#?}");
            ns
        });
        let passes: u64 = outcome.events_of("pass").iter().map(|pass| pass.duration_ns()).sum();
        assert!(heavy > light && heavy + light < passes * 11 / 10, "{heavy} {light} {passes}");
        outcome.output.assert_says("estimates from draws timed at random");
    }
}

#[test]
fn equal_times_inside_a_pass_give_no_estimate() {
    let outcome = run(Trial::new("many-frames", DEFAULT).newer().faults("tiler"));
    assert!(outcome.report.row("heavy").other["estimate"].is_null());
    outcome.output.assert_says("--detail command");
}

#[test]
fn a_tiling_gpu_gets_no_timestamp_inside_a_pass() {
    let outcome = run(Trial::new("many-frames", DEFAULT).newer().faults("tiler,mali"));
    assert!(outcome.logged("equalled").is_empty() && !outcome.logged("stamp").is_empty());
    assert!(outcome.report.row("heavy").other["estimate"].is_null());
}
