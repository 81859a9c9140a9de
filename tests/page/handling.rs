//! Using the page: by pointer, by keys and by its address. The scenarios hold most of the checks.

use crate::support::{run, warpglass};
use crate::traces::{self, Fixture};
use crate::{assert_shows, browse, export};
use serde_json::json;

#[test]
fn the_pointer_selects_measures_searches_pins_and_collapses() {
    let game = traces::game();
    browse("pointer", [export(&[&game])]);
}

#[test]
fn the_keys_reach_everything_in_a_narrow_window() {
    let game = traces::game();
    browse("keys", [export(&[&game])]);
}

#[test]
fn the_address_holds_the_view_for_reload_back_and_a_shared_link() {
    let game = traces::game();
    browse("address", [export(&[&game])]);
}

#[test]
fn zoomed_out_a_lane_is_as_high_as_it_is_busy() {
    let traces = [130, 900].map(|busy| {
        Fixture::of(|program| {
            (0..20_000).for_each(|at| program.dispatch("tick", at * 1000, at * 1000 + busy));
        })
    });
    for seen in browse("busyHeight", traces.each_ref().map(|trace| export(&[trace]))) {
        for (seen, busy) in seen.iter().zip([0.13, 0.9]) {
            assert!((seen["filled"].as_f64().unwrap() - busy).abs() < 0.02, "{}", seen["filled"]);
        }
    }
}

#[test]
fn a_comparison_names_its_sides_leads_with_what_moved_and_sorts_and_searches() {
    let [base, new] = [[400, 300, 200], [700, 100, 200]].map(|micros: [u64; 3]| {
        Fixture::of(|program| {
            let mut at = 0;
            for (name, micros) in (0..30).flat_map(|_| ["shade", "cull", "sort"].iter().zip(micros))
            {
                program.dispatch(name, at, at + micros * 1000);
                at += micros * 1000;
            }
        })
    });
    let page = new.with_file_name("diff.html");
    run(warpglass().args(["diff", "--to", "1s"]).args([&*base, &new]).arg("-o").arg(&page))
        .assert_success();
    for [seen] in browse("comparison", [page]) {
        assert_eq!(seen["sides"], json!([&*base, &*new]));
        assert_shows(&seen["text"], "what the filter keeps: --to 1s");
        assert_shows(&seen["text"], "A step is 11.1% slower");
        assert_eq!([&seen["slower"], &seen["faster"]], [&json!(["shade"]), &json!(["cull"])]);
        assert_eq!(seen["byChange"], json!(["shade", "sort", "cull"]));
        assert_eq!(seen["searched"], json!(["shade", "sort"]));
    }
}
