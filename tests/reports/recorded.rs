//! Real recordings get the answer that their programs' own clocks and planted faults give.
//! `fixtures/README.md` says what each is.

use crate::{json, list, on, row, source};
use serde_json::Value;
use std::path::PathBuf;

fn trace(name: &str) -> PathBuf {
    source("tests/reports/fixtures").join(name).with_extension("wgt")
}

fn report(name: &str) -> Value {
    json(&trace(name), &[])
}

#[track_caller]
pub fn assert_near(ns: &Value, truth_ms: f64, percent: f64) {
    let ms = ns.as_f64().unwrap_or_else(|| panic!("{ns} is no time")) / 1e6;
    assert!((ms / truth_ms - 1.0).abs() * 100.0 <= percent, "{ms} ms, and the truth is {truth_ms}");
}

pub fn codes(report: &Value) -> Vec<&str> {
    list(&report["findings"]).iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn finding<'a>(report: &'a Value, code: &str) -> &'a Value {
    let found = list(&report["findings"]).iter().find(|finding| finding["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {:#}", report["findings"]))
}

#[track_caller]
pub fn assert_says(finding: &Value, words: &str) {
    assert!(finding["text"].as_str().unwrap().contains(words), "no {words:?} in {finding:#}");
}

#[test]
fn a_training_loop_with_four_planted_problems_has_those_four_findings() {
    let report = report("train");
    let steps = &report["steps"];
    assert_eq!((&steps["source"], &steps["count"]), (&"kernels".into(), &40.into()));
    assert_near(&steps["mean_ns"], 159.0, 3.0);
    assert_near(&steps["p50_ns"], 143.0, 3.0);
    assert_eq!(report["verdict"]["bound_by"], "host");
    assert_eq!(codes(&report), ["host-gap", "no-tensor-cores", "pageable-copy", "sync"]);
    assert_near(&finding(&report, "host-gap")["cost_ns"], 74.0, 5.0);
}

#[test]
fn ranges_have_their_host_times_even_if_they_launch_nothing() {
    let report = report("train-zones");
    assert_eq!(report["steps"]["begins_with"], "step");
    assert_near(&report["steps"]["mean_ns"], 158.0, 3.0);
    assert_near(&row(&report, "step")["host_per_step_ns"], 158.0, 3.0);
    assert_near(&row(&report, "data")["host_per_step_ns"], 72.5, 3.0);
    assert_near(&row(&report, "aten::item")["host_ns"], 1360.0, 1.0);
    assert_says(finding(&report, "host-gap"), "inside the zone data");
    let host = json(&trace("train-zones"), &["--by", "host"]);
    assert_near(&row(&host, "aten::item")["total_ns"], 1360.0, 1.0);
    assert_eq!(row(&host, "cudaStreamSynchronize")["kind"], "wait");
}

#[test]
fn a_healthy_loop_is_bound_by_kernels_and_has_no_finding() {
    let report = report("train-fixed");
    assert_eq!(report["steps"]["count"], 40);
    assert_near(&report["steps"]["p50_ns"], 40.7, 3.0);
    assert_eq!(report["verdict"]["bound_by"], "kernels");
    assert_eq!(codes(&report), [""; 0]);
    let autotuned = list(&report["rows"]).iter().filter(|row| row["warm_up_only"] == true);
    assert!(
        autotuned.clone().count() > 20 && autotuned.clone().all(|row| row["per_step_ns"].is_null())
    );
}

#[test]
fn the_time_between_repeated_runs_is_not_idle_time() {
    let (healthy, syncing) = (report("rep-none"), report("rep-item"));
    assert_near(&healthy["steps"]["mean_ns"], 40.5, 3.0);
    assert_near(&syncing["steps"]["mean_ns"], 48.4, 3.0);
    assert_eq!(
        (&healthy["steps"]["count"], &healthy["steps"]["processes"]),
        (&20.into(), &5.into())
    );
    let busy = healthy["busy_ns"].as_f64().unwrap() / healthy["wall_ns"].as_f64().unwrap();
    assert!((0.95..0.97).contains(&busy), "{busy}");
    assert_eq!(
        (&healthy["verdict"]["bound_by"], codes(&syncing)),
        (&"kernels".into(), vec!["sync"])
    );
}

#[test]
fn a_language_models_step_is_a_token_after_the_first_request() {
    let (eager, compiled) = (report("llm-eager"), report("llm-compiled"));
    assert_near(&eager["steps"]["p50_ns"], 10.0, 3.0);
    assert_near(&eager["steps"]["mean_ns"], 10.0, 3.0);
    assert_eq!(
        (&eager["steps"]["count"], &eager["verdict"]["bound_by"]),
        (&256.into(), &"launches".into())
    );
    assert!(eager["steps"]["warm_up_steps"].as_u64().unwrap() >= 64);
    assert_near(&compiled["steps"]["p50_ns"], 2.27, 3.0);
    assert_eq!(compiled["steps"]["other_kinds"][0]["name"], "prefill");
}

#[test]
fn the_rank_that_sleeps_is_named_and_a_range_on_many_streams_counts_once() {
    let report = report("ddp-gloo");
    assert_eq!(
        (&report["steps"]["count"], &row(&report, "step")["calls"]),
        (&25.into(), &50.into())
    );
    assert_near(&report["steps"]["mean_ns"], 120.0, 3.0);
    assert_near(&finding(&report, "straggler")["cost_ns"], 50.0, 5.0);
    assert_says(finding(&report, "straggler"), "Rank 1 ");
    assert_says(finding(&report, "straggler"), "late on the host");
}

#[test]
fn a_range_that_never_ended_does_not_hide_the_steps_inside_it() {
    let steps = &report("ddp-nccl")["steps"];
    assert_eq!((&steps["begins_with"], &steps["count"]), (&"step".into(), &25.into()));
}

#[test]
fn a_pause_in_the_recording_does_not_decide_the_verdict() {
    let report = report("between");
    assert_eq!(
        (&report["verdict"]["bound_by"], codes(&report)),
        (&"kernels".into(), vec!["dominant-kernel"])
    );
    assert_near(&report["steps"]["pause_ns"], 3030.0, 1.0);
}

#[test]
fn stalls_of_our_own_get_no_verdict() {
    let report = report("tri");
    assert_eq!((&report["verdict"], &report["steps"]["busy_ns"]), (&Value::Null, &Value::Null));
    assert_eq!(report["no_verdict"], "reading counters stalled the GPU");
}

#[test]
fn a_games_slowest_frame_is_explained_by_its_largest_part() {
    let all = &report("supertuxkart")["steps"]["slow"];
    // This frame takes 3.44 s, so no more can have gone to a pass that outlasts it.
    assert!(all[1]["text"].as_str().unwrap().contains("5d0dbba3 took 3.73 s in all"), "{}", all[1]);
    let slow = &all[0];
    assert_eq!((&slow["number"], &slow["cause"]), (&26.into(), &"own_code".into()));
    assert_near(&slow["duration_ns"], 5720.0, 1.0);
    let parts = slow["split"].as_object().unwrap().values().map(|ns| ns.as_u64().unwrap());
    assert_eq!(slow["duration_ns"], parts.sum::<u64>());
}

#[test]
fn a_leak_a_sleep_and_a_late_pipeline_are_found_in_a_scene() {
    let report = report("pygfx");
    assert_says(finding(&report, "hitch"), "frame 60");
    assert_says(finding(&report, "hitch"), "own code");
    assert_says(finding(&report, "compile-stall"), "in frame 90");
    // The allocator takes a block of 128 MiB every 31 frames, for buffers of 4 MiB.
    assert_says(finding(&report, "memory-growth"), "grows by 4.13 MiB a frame");
    assert_eq!(codes(&report).last(), Some(&"memory-growth"));
}

#[test]
fn a_frame_limiter_is_pacing_and_has_headroom() {
    for (name, rate) in [("capped-30", 30.0), ("capped-15", 15.0)] {
        let report = report(name);
        assert_eq!((&report["verdict"]["bound_by"], codes(&report)), (&"pacing".into(), vec![]));
        assert_near(&report["steps"]["mean_ns"], 1000.0 / rate, 1.0);
        assert_near(&report["verdict"]["headroom_ns"], 1000.0 / rate - 1.7, 2.0);
    }
}

#[test]
fn every_summary_fits_one_screen() {
    for entry in std::fs::read_dir(source("tests/reports/fixtures")).unwrap() {
        let path = entry.unwrap().path();
        // Three hold the counters that were asked for, and one has the tables of the whole run too.
        if path.extension().is_some_and(|end| end == "wgt")
            && !["tri", "tri-lines", "slow", "flight"].map(trace).contains(&path)
        {
            let table = on(&path, "report", &[]).stdout;
            assert!((5..=50).contains(&table.lines().count()), "{table}");
        }
    }
}
