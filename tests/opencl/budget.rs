//! `--budget`, on PoCL.

use crate::scenario;
use crate::support::{Record, Report, Row, record_unharmed};

const BUDGET: [&str; 2] = ["--budget", "1%"];

fn unsampled(row: &Row) -> u64 {
    row.other["unsampled"].as_u64().expect("a count")
}

/// The low end of a row's estimated total, its middle and its high end.
fn estimate(row: &Row) -> [f64; 3] {
    ["low_ns", "ns", "high_ns"].map(|name| row.other["estimate"][name].as_f64().expect(name))
}

#[test]
fn counts_and_sizes_stay_exact_while_most_quick_commands_go_untimed() {
    let recording = record_unharmed(scenario("mixed").options(BUDGET));
    recording.output.assert_says("--budget 1%");
    let report = recording.report();
    let (quick, long) = (report.row("add"), report.row("churn"));
    assert_eq!((quick.calls, quick.work, long.calls), (20_000, Some(10_000 * (1024 + 512)), 100));
    assert_eq!(quick.missing, unsampled(quick));
    let untimed: u64 = report.rows.iter().map(unsampled).sum();
    let host = &report.other["host"];
    assert_eq!((&host["submits"], &host["unsampled_submits"]), (&20_101.into(), &untimed.into()));
    recording.output.assert_says("submissions not timed");
    let by_shape = Report::of(&recording.trace, &["--by", "shape"]);
    assert_eq!(by_shape.rows.iter().filter(|row| row.calls == 10_000).count(), 2);

    // A slow run can afford more, so the bound follows its length: an event is charged 10 µs.
    let affordable = report.wall_ns / 100 / 10_000;
    let timed = quick.calls - quick.missing;
    assert!((16..affordable + 1000).contains(&timed), "{timed} of {affordable}");
    assert!(long.missing <= 50, "rare, long work is what decides the total: {long:?}");
}

#[test]
#[ignore = "scripts/test runs it alone, since other tests hold up more launches than a sample can see"]
fn the_estimate_for_clpeak_is_close_to_the_total_that_its_own_events_give() {
    // A second run would meet another load, so a layer beneath ours adds up this run's times.
    let layer = crate::build("user_layer", &["-shared", "-fPIC"]);
    let record = Record::new("clpeak").arg("--kernel-latency").env("OPENCL_LAYERS", layer);
    let recording = record.env("TIMES", "1").options(["--budget", "0.5%"]).run();
    let report = recording.report();
    let row = report.rows_of("dispatch").next().unwrap();
    assert_eq!(row.calls, 20_002);
    let times = recording.output.stdout.lines().filter_map(|line| line.strip_prefix("ran "));
    let mut times: Vec<f64> = times.map(|ns| ns.parse().unwrap()).collect();
    assert_eq!(times.len(), 20_002);
    let total: f64 = times.iter().sum();
    // No sample can speak for the few launches that a busy machine held up.
    times.sort_by(f64::total_cmp);
    let typical: f64 = times[..19_800].iter().sum();
    let [low, middle, high] = estimate(row);
    let margin = high - low;
    assert!(unsampled(row) > 0 && margin > 0.0, "{row:?}");
    assert!(typical - 2.0 * margin < middle && middle < total + 2.0 * margin, "{total}: {row:?}");
}
