//! From a finding or a row to what it is about, and what the page must not claim.

use crate::support::source;
use crate::traces::{self, Fixture, Program};
use crate::{assert_shows, browse, data, export, export_with, report};
use serde_json::Value;
use warpglass_analysis::text::duration;
use warpglass_trace::*;

/// Frames of a millisecond, each with a `shade` of 400 µs, but for three that take ten.
fn hitches(program: &mut Program) {
    let mut at = 0;
    for index in 1..=30 {
        let length = if index % 10 == 5 { 10_000_000 } else { 1_000_000 };
        program.dispatch("shade", at, at + if index == 5 { 9_400_000 } else { 400_000 });
        if index == 15 {
            program.host(
                HostKind::Compile,
                "vkCreateComputePipelines",
                at + 500_000,
                at + 9_500_000,
            );
        }
        program.writer.frame(&Frame {
            queue: program.queue,
            swapchain: 0,
            index,
            time: program.interval(at, at + length),
        });
        at += length;
    }
}

#[test]
fn findings_explain_slow_frames_stragglers_losses_and_an_empty_trace() {
    let lossy = Fixture::of(|program| {
        hitches(program);
        let shade = Some(program.kernel(Kind::Dispatch, "shade"));
        program.write(Span::new(program.queue, Kind::Dispatch, shade, Err(Missing::NotReported)));
    });
    let (ranks, empty) = ([0, 1, 2].map(traces::rank), Fixture::of(|_| {}));
    let slow = Fixture::of(hitches);
    let job = export(&ranks.each_ref().map(|rank| &**rank));
    let gloo = source("tests/reports/fixtures/ddp-gloo.wgt");
    let gloo = export_with(&[&gloo], &[], &slow.with_file_name("gloo.html"));
    let pages = [export(&[&slow]), export(&[&lossy]), job, export(&[&empty]), gloo];
    for [slow, lossy, job, empty, gloo] in browse("evidence", pages) {
        assert_shows(&slow["text"], "frame 5\t10.0 ms\t10.0×\t9.40 ms went to shade");
        assert_shows(&slow["text"], "frame 15\t10.0 ms\t10.0×\t9.00 ms went to compiling");
        assert_shows(&slow["text"], "frame 25\t10.0 ms\t10.0×\t9.60 ms went to the program's own");
        assert_shows(&slow["hitch"], "dispatch9.40 ms");
        assert_shows(&slow["compile-stall"], "compile9.00 ms");
        assert_shows(&slow["host-gap"], "GPU idle for 9.60 ms");
        assert_shows(&slow["dominant-kernel"], "shade");
        assert_shows(&lossy["text"], "frame 25\t10.0 ms\t10.0×\tnot all GPU work has a time");
        assert_shows(&lossy["text"], "No time for 1 call: the GPU reported no time.");
        assert_shows(&job["text"], "rank 2 +50.0%");
        assert_shows(&empty["text"], "No GPU work was recorded");
        // Rank 1 sleeps for 50 ms a step. The steps are rank 0's, and its longest gap is in warm-up.
        for code in ["straggler", "host-gap"] {
            assert_shows(&gloo[code], "GPU idle for 50.8 ms");
            assert_shows(&gloo[code], "inrank 1 (");
        }
        assert_shows(&gloo["exposed-communication"], "gloo:all_reduce");
    }
}

#[test]
fn pipelines_inside_a_pass_show_as_estimates_and_a_finding_leads_to_the_largest() {
    let trace = Fixture::of(|program| {
        let members = ["water", "sky"].map(|name| program.member(Kind::Draw, name, 1));
        let timed = [(members[0].kernel, 600_000), (members[1].kernel, 200_000)]
            .map(|(kernel, ns)| TimedDraws { kernel, count: 1, ns, chance: 0.5 });
        for index in 1..=40 {
            let at = index * 1_000_000;
            let mut pass = program.span(Kind::Pass, "scene", at, at + 800_000);
            (pass.members, pass.count) = (&members, 2);
            pass.timed_draws = std::slice::from_ref(&timed[index as usize % 2]);
            program.write(pass);
            let (queue, time) = (program.queue, program.interval(at, at + 1_000_000));
            program.writer.frame(&Frame { queue, swapchain: 0, index, time });
        }
        program.new_queue("saving");
        program.dispatch("save", 50_000_000, 99_000_000);
    });
    for [seen] in browse("evidence", [export(&[&trace])]) {
        assert_shows(
            &seen["text"],
            "passes estimated\nwater\n~600 µs\n~75.0%\nsky\n~200 µs\n~25.0%",
        );
        assert_shows(&seen["dominant-kernel"][1], "waterdraw(~75.0%)~600 µs");
        // The busiest queue of the run is not used in the typical frame.
        assert_shows(&seen["text"], "Open in the timeline\nGPU busy\n");
        assert!(!seen["text"].to_string().contains("GPU busy\\nsaving"), "{}", seen["text"]);
    }
}

#[test]
fn passes_that_only_their_rows_tell_apart_have_those_names_in_the_timeline() {
    let (trace, folder) =
        (source("tests/reports/fixtures/pygfx.wgt"), tempfile::tempdir().unwrap());
    let (page, report) =
        (export_with(&[&trace], &[], &folder.path().join("a.html")), report(&trace));
    let (tables, timeline) = (data(&page, "tables"), data(&page, "timeline"));
    for name in ["640x480 pass: vs_main + fs_main", "640x480 pass: vs_main + fs_main #2"] {
        let [shown, known] = [&tables["kernels"], &report].map(|table| {
            table["rows"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
        });
        assert!(shown["longest"]["start"].is_u64() && shown["longest"]["ns"] == known["max_ns"]);
        assert!(timeline["texts"].as_array().unwrap().contains(&name.into()), "{name}");
    }
}

#[test]
fn a_zone_on_two_queues_is_not_two_calls_and_a_caller_without_times_has_no_total() {
    let trace = Fixture::of(|program| {
        for queue in ["first", "second"] {
            program.new_queue(queue);
            program.zone("step", 0, 1000, |program| program.dispatch("add", 0, 1000));
        }
        let line = SourceLine { function: "read".into(), file: "/home/ann/a.py".into(), line: 1 };
        let stack = program.stream.stack(vec![StackFrame::Python(line)], None).unwrap();
        let mut span = program.span(Kind::Copy, "copy", 2000, 3000);
        span.caller = Some(Caller { stack, thread: 77 });
        program.write(span);
        let mut span = program.span(Kind::Copy, "copy", 0, 0);
        let line = SourceLine { function: "lost".into(), file: "/home/ann/a.py".into(), line: 2 };
        let stack = program.stream.stack(vec![StackFrame::Python(line)], None).unwrap();
        (span.time, span.caller) = (Err(Missing::NotReported), Some(Caller { stack, thread: 77 }));
        program.write(span);
    });
    let page = export(&[&trace]);
    assert_shows(&data(&page, "flame")["nodes"][1][4], "2.00 µs, summed over its queues");
    let callers = data(&page, "callers");
    let totals = ["a.py:1 in read", "a.py:2 in lost"].map(|name| {
        let mut rows = callers["table"]["rows"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == name).unwrap()["figures"]["total"][1].as_str()
    });
    assert_eq!(totals, [Some("1.00 µs"), None]);
}

#[test]
fn in_a_real_training_run_findings_lead_to_their_evidence_and_rows_to_their_longest_calls() {
    let (trace, folder) =
        (source("tests/reports/fixtures/train-zones.wgt"), tempfile::tempdir().unwrap());
    let report = report(&trace);
    let work = report["rows"].as_array().unwrap().iter().filter(|row| row["kind"] != "zone");
    for [seen] in browse("training", [export_with(&[&trace], &[], &folder.path().join("a.html"))]) {
        assert_eq!(seen["title"], "train-zones.wgt · warpglass");
        assert_shows(&seen["text"], "a typical step");
        for part in [
            "GPU idle for ",
            "ends withmemcpy host to device",
            "its launchcudaMemcpyAsync",
            "datathread",
        ] {
            assert_shows(&seen["gap"], part);
        }
        assert_shows(&seen["sync"], "comes aftermemcpy device to host");
        assert_shows(&seen["pageable-copy"], "memcpy host to device (pageable)");
        assert_shows(&seen["no-tensor-cores"], "gemm_f32f32");

        let rows = seen["rows"].as_array().unwrap();
        assert_eq!(rows.len(), work.clone().count());
        for row in rows {
            let known = work.clone().find(|known| known["short_name"] == row["name"]).unwrap();
            let ns = known["max_ns"].as_u64().unwrap();
            match row["hash"] {
                Value::Null => assert_shows(
                    &row["says"],
                    &format!("not hold its longest call, of {}", duration(ns)),
                ),
                _ => assert_shows(&row["hash"], &format!(",{ns},")),
            }
            row.get("selected").inspect(|selected| assert_shows(selected, &duration(ns)));
        }
        let held = rows.iter().filter(|row| row.get("hash").is_some()).count();
        assert!(held > 0 && held < rows.len(), "{held}");
    }
}

#[test]
fn a_row_of_the_whole_run_leads_only_to_a_longest_call_that_was_kept() {
    let traces = [7000, 10].map(|ns| traces::flight(|program| program.dispatch("late", 0, ns)));
    for [gone, kept] in browse("longestCalls", traces.each_ref().map(|trace| export(&[trace]))) {
        assert_shows(&gone["rows"][0]["says"], "of 7.00 µs: the flight recorder has let it go");
        assert_shows(&kept["rows"][0]["selected"], "dispatch1.00 µs");
    }
}

#[test]
fn a_filter_is_named_and_neither_what_it_hides_nor_a_pause_passes_for_idle_time() {
    let trace = Fixture::of(|program| {
        hitches(program);
        program.dispatch("rare", 500_000, 600_000);
        program.dispatch("rare", 56_500_000, 56_600_000);
    });
    let options = ["--name", "ra*", "--to", "1s"];
    let filtered = export_with(&[&trace], &options, &trace.with_file_name("filtered.html"));
    let (between, folder) =
        (source("tests/reports/fixtures/between.wgt"), tempfile::tempdir().unwrap());
    let unmarked = export_with(&[&between], &[], &folder.path().join("a.html"));
    let paused = Fixture::of(|program| {
        program.dispatch("before", 0, 1000);
        program.stream.pause(program.interval(2000, 8000));
        program.dispatch("after", 9000, 10_000);
    });
    for [filtered, unmarked, paused] in
        browse("clickAGap", [filtered, unmarked, export(&[&paused])])
    {
        assert_shows(&filtered["text"], "what the filter keeps: --name ra* --to 1s");
        assert_shows(&filtered["text"], "frame 5\t10.0 ms\t10.0×\tthe filter leaves work out");
        let text = filtered["text"].as_str().unwrap();
        assert!(
            ["went to", "GPU idle", "What fills"].iter().all(|claim| !text.contains(claim)),
            "{text}"
        );
        assert_shows(&filtered["gap"], "may not be idlea filter on names or zones leaves work out");
        assert_shows(&unmarked["gap"], "may not be idlethe work or the recording paused here");
        assert_shows(&paused["gap"], "may not be idlethe recording was paused here");
    }
}

#[test]
fn a_gap_that_falls_mostly_in_one_slow_frame_is_shown_in_that_frame() {
    let (trace, folder) =
        (source("tests/reports/fixtures/supertuxkart.wgt"), tempfile::tempdir().unwrap());
    let opening = data(&export_with(&[&trace], &[], &folder.path().join("a.html")), "findings");
    let [gap, hitch] = ["host-gap", "hitch"].map(|code| {
        opening["findings"].as_array().unwrap().iter().find(|own| own["code"] == code).unwrap()
    });
    assert_shows(&gap["text"], "Most of it falls in 1 slow frame");
    assert_shows(&hitch["links"][0]["text"], "frame 26");
    assert_eq!(gap["links"][0]["settings"]["view"], hitch["links"][0]["settings"]["view"]);
}
