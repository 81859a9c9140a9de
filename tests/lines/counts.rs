//! How often each line runs, and with how many threads.

use crate::support::trial::{self, Outcome, Trial};
use crate::{compiled, line, lines, marked, measured, measured_by};

/// What `loops.comp` runs with a constant of 20.
#[track_caller]
fn assert_exact(outcome: &Outcome) {
    let expected = [
        ("header", 21.0, 1.0),
        ("outer", 20.0, 1.0),
        ("inner", 120.0, 1.0),
        ("quarter", 5.0, 0.25),
        ("search", 10.0, 1.0),
        ("last", 1.0, 1.0),
    ];
    // A line has no entry without a share, and the clocks may leave none to the shortest.
    let listing = crate::annotate(outcome, &[]).assert_success().stdout.clone();
    for (mark, runs, active) in expected {
        let text = listing.lines().find(|line| line.ends_with(&format!("// {mark}"))).unwrap();
        let cells =
            format!(" {runs:>9} {:>5}% {:>5}  ", 100.0 * active, marked("loops.comp", mark));
        assert!(text.contains(&cells), "{mark}: {listing}");
    }
    let inner = line(outcome, "subject", marked("loops.comp", "inner"));
    assert_eq!((inner["runs"].as_f64(), inner["active"].as_f64()), (Some(120.0), Some(1.0)));
    let never = marked("loops.comp", "never");
    assert!(lines(outcome, "subject").iter().all(|line| line["at"]["line"] != never));
}

#[test]
fn known_loops_are_counted_exactly_in_a_grid_of_any_size() {
    // The workgroups of a grid, and those of them that are counted.
    for (workgroups, sampled) in [(1, 1), (16, 8), (256, 32), (2048, 32)] {
        let outcome = measured(compiled("loops.comp", &["-g"], [workgroups, 20, 3]));
        assert_exact(&outcome);
        let inside = &outcome.report.row("subject").other["inside"];
        assert_eq!(inside["sampled_threads"], 3 * 64 * sampled);
        assert_eq!(inside["basis"], if workgroups == 1 { "instructions" } else { "cycles" });
        let mix = ["atomic", "barrier", "shared"].map(|class| inside["mix"][class].as_f64());
        assert_eq!(mix, [Some(1.0), Some(1.0), Some(2.0)]);
    }
}

#[test]
fn the_counts_are_the_same_on_an_old_driver() {
    let record = compiled("loops.comp", &["-g"], [16, 20, 3]).options(["--lines"]);
    let trial = Trial::of(record, trial::DEFAULT).faults("dump-shaders");
    assert_exact(&measured_by(trial, "spirv-val"));
}

#[test]
fn a_loop_that_a_quarter_of_the_threads_run_is_named_as_divergence() {
    let outcome = measured(compiled("divergent.comp", &["-g"], [16, 10_000, 10]));
    let (hot, inside) =
        (marked("divergent.comp", "hot"), &outcome.report.row("subject").other["inside"]);
    assert_eq!(line(&outcome, "subject", hot)["reason"], "runs with 25% of its threads active");
    assert_eq!(inside["causes"][0]["code"], "divergence", "{inside:#}");
    assert_eq!(inside["causes"][0]["at"]["line"], hot);
}

#[test]
fn the_first_dispatches_weigh_no_more_than_the_later_ones() {
    let record =
        crate::trial::on_lavapipe(crate::support::python()).arg(crate::program("phases.py"));
    let validator = crate::support::tool("lvp/bin/spirv-val");
    let outcome = crate::measured_by(crate::with_lines(record), validator);
    let listing = crate::annotate(&outcome, &["phases"]).assert_success().stdout.clone();
    let runs = |number: u64| line(&outcome, "phases", number)["runs"].as_f64().unwrap();
    // The truth is 10 turns of the first loop for each thread, and 99 of the second.
    assert!(runs(6) < 25.0 && runs(7) > 90.0, "{listing}");
}
