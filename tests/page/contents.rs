//! What the page shows of a trace.

use crate::support::{Record, python, run, warpglass};
use crate::traces::{self, Fixture, HOSTILE, Program};
use crate::{assert_shows, browse, export, report};
use serde_json::{Value, json};
use warpglass_analysis::text::{count, duration, percent, printable};
use warpglass_trace::*;

const MOST_BYTES: u64 = 20_000_000;

#[test]
fn the_page_has_the_numbers_of_report_in_tables_that_sort_and_search() {
    let game = traces::game();
    let (report, number) = (report(&game), |value: &Value| value.as_u64().unwrap());
    for [seen] in browse("tables", [export(&[&game])]) {
        let shown: Vec<_> =
            ["kernels", "zones"].iter().flat_map(|table| seen[table].as_array().unwrap()).collect();
        let rows = report["rows"].as_array().unwrap();
        assert_eq!(shown.len(), rows.len());
        for row in rows {
            let cells = shown.iter().find(|cells| cells["name"] == row["name"]).unwrap();
            assert_eq!(cells["calls"], count(number(&row["calls"])));
            for key in ["mean", "p50", "p99"] {
                assert_eq!(
                    cells[key],
                    row[format!("{key}_ns")].as_u64().map_or("–".into(), duration)
                );
            }
            if let total @ 1.. = number(&row["total_ns"]) {
                assert_eq!(cells["total"], duration(total));
                assert!(
                    row["kind"] == "zone"
                        || cells["share"]
                            == percent(
                                number(&row["per_step_ns"]),
                                number(&report["steps"]["total_ns"])
                            )
                );
            }
        }

        let (steps, wall) = (&report["steps"], number(&report["wall_ns"]));
        let [mean, busy] = ["mean_ns", "busy_ns"].map(|key| number(&steps[key]));
        for text in [
            format!("Steady frame\n{}\n", duration(mean)),
            format!("GPU busy in a frame\n{}\n", percent(busy, mean)),
            format!(
                "Wall time\n{}\nGPU busy for {}",
                duration(wall),
                percent(number(&report["busy_ns"]), wall)
            ),
        ] {
            assert_shows(&seen["text"], &text);
        }
        assert_shows(&seen["text"], "Bound by kernels: ");
        assert_shows(&seen["text"], "scene takes 300 µs a frame");
        assert_shows(&seen["text"], "memory-allocated 0 B to 64.0 MiB");
    }
}

#[test]
fn a_page_is_titled_by_the_script_and_has_its_findings_before_its_bulk() {
    let record = Record::new(python());
    let script = record.folder().join("fit <1>.py");
    std::fs::write(&script, "").unwrap();
    let recording = record.arg(&script).arg("--token=secret").run();
    let page = std::fs::read_to_string(export(&[&recording.trace])).unwrap();
    assert!(page.contains("<title>fit &lt;1>.py · warpglass</title>") && !page.contains("secret"));
    assert!(page.contains(r#""context":[]"#), "the heading is repeated with Python's path");
    let parts = ["id=findings-data", "showPage();", "id=tables-data", "id=timeline-data"];
    assert!(parts.map(|part| page.find(part).unwrap()).is_sorted());
}

#[test]
fn hostile_labels_stay_text_in_the_page_and_in_a_diff() {
    const MARKUP: [&str; 3] =
        ["</script><img src=x onerror=alert(1)>", "<!--<script>", "__proto__"];
    let trace = Fixture::of_streams(|folder| {
        let process = Process { program: "</title><img src=x>".into(), ..traces::process(1) };
        Program::record(folder, process, Api::Vulkan, |program| {
            program.new_queue(MARKUP[0]);
            program.stream.note("test", MARKUP[0]);
            for (at, name) in (0..).step_by(1000).zip(MARKUP.into_iter().chain(HOSTILE)) {
                program.sample(name, name, at, 1.0);
                program.zone(name, at, at + 900, |program| {
                    program.dispatch(name, at, at + 900 - at / 100)
                });
            }
        });
    });
    let diff = trace.with_file_name("diff.html");
    run(warpglass().args(["diff", "--format", "html", "-o"]).args([&*diff, &trace, &trace]))
        .assert_success();
    for [page, diff] in browse("touchEverything", [export(&[&trace]), diff]) {
        for name in MARKUP.into_iter().chain(HOSTILE) {
            for seen in [&page["names"], &page["tips"], &diff["names"]] {
                assert_shows(seen, &printable(name));
            }
        }
        for seen in [page, diff] {
            assert_eq!([&seen["foreign"], &seen["scripts"]], [&json!([]), &json!(1)]);
        }
    }
}

#[test]
fn the_page_shows_estimates_overlap_partial_counters_and_the_whole_run() {
    let traces = [
        traces::budgeted(10, 100),
        traces::concurrent(),
        traces::rotated(1000.0),
        traces::flight(|program| program.dispatch("early", 0, 7000)),
    ];
    let pages = traces.each_ref().map(|trace| export(&[trace]));
    for seen in browse("look", pages) {
        let [budget, overlap, counters, flight] = seen.map(|seen| seen["text"].clone());
        assert_shows(&budget, "GPU busy\n~");
        assert_shows(&budget, "estimates from 40 submissions");
        assert_shows(&overlap, "120 µs\t40.0%\t60.0 µs\t2.0");
        assert_shows(&overlap, "Barriers leave the GPU running one small kernel at a time");
        assert_shows(&counters, "~9.77 KiB");
        assert_shows(&flight, "early\n\tdispatch\t\n87.5%\t7.00 µs");
    }
}

#[test]
fn counters_keep_whole_names_and_a_percentage_fills_that_much_of_its_bar() {
    let long =
        "void fused_attention_forward<half, 128, 64, true, (anonymous namespace)::causal_mask>";
    let trace = Fixture::of(|program| {
        let counter = Counter {
            name: "occupancy".into(),
            unit: "percent".into(),
            averaged: true,
            ..Counter::default()
        };
        let counter = program.stream.counter(counter);
        for (at, name, value) in [(0, long, 20.0), (5000, "scale", 10.0)] {
            let (mut span, counters) =
                (program.span(Kind::Dispatch, name, at, 4000 + at / 2), [(counter, value)]);
            span.counters = &counters;
            program.write(span);
        }
    });
    let line = |name, percent| json!({ "counter": "occupancy", "name": name, "isCut": false, "percent": percent });
    for [seen] in browse("counters", [export(&[&trace])]) {
        assert_eq!(seen["measures"], json!([line(long, 20), line("scale", 10)]));
    }
}

#[test]
fn kernels_that_count_operations_and_bytes_get_a_place_under_the_roofline() {
    let trace = Fixture::of(|program| {
        let peaks = [("peak-flops-per-second", "6e13"), ("peak-dram-bytes-per-second", "3e12")];
        program.new_device(&peaks);
        let counters = ["flops", "dram-read-bytes", "dram-write-bytes"].map(|name| {
            (program.stream.counter(Counter { name: name.into(), ..Counter::default() }), 1e6)
        });
        let mut saxpy = program.span(Kind::Dispatch, "saxpy", 1000, 2000);
        saxpy.counters = &counters;
        program.write(saxpy);
        program.dispatch("uncounted", 2000, 3000);
    });
    for [seen] in browse("roofline", [export(&[&trace])]) {
        assert_eq!(seen["tips"], json!(["saxpyoperations a byte0.5operations a second1 T"]));
        assert_shows(&seen["text"], "The line is the device's peak.");
    }
}

#[test]
fn operators_have_their_shapes_and_rates_and_modules_hold_those_inside_them() {
    let trace = Fixture::of(|program| {
        let (name, inputs) = ("aten::mm".to_owned(), Some("<b>[2,3]".to_owned()));
        let operator = Operator { name, inputs, flops: Some(5000), ..Operator::default() };
        let operator = program.stream.operator(operator);
        let module = Some(program.stream.module_path("Net.head"));
        let mut gemm = program.span(Kind::Dispatch, "gemm", 1000, 2000);
        gemm.operator = Some(OperatorCall { operator, module, is_first: true, is_backward: true });
        program.write(gemm);
    });
    for [seen] in browse("operators", [export(&[&trace])]) {
        let cells = |table: &str, column: &str| {
            Vec::from_iter(seen[table].as_array().unwrap().iter().map(|row| row[column].clone()))
        };
        assert_eq!(cells("operators", "name"), ["aten::mm <b>[2,3]"]);
        assert_eq!(cells("operators", "FLOP/s"), ["5.00 G"]);
        assert_eq!(cells("modules", "name"), ["Net", "Net.head"]);
        assert_eq!(cells("modules", "backward"), ["1.00 µs"; 2]);
    }
}

#[test]
fn a_huge_trace_keeps_its_slowest_stretch_and_says_so_within_20_mb() {
    let many = Fixture::of(|program| {
        let mut span = program.span(Kind::Dispatch, "step", 0, 0);
        for at in (0..600_000).map(|step| traces::START + step * 1000) {
            span.time = Ok(Interval::new(Ticks(at), Ticks(at + 950)));
            program.write(span);
        }
        program.new_queue("side");
        program.dispatch("culprit", 400_000_000, 401_000_000);
    });
    // Every one of these characters takes six bytes in the page.
    let wordy = Fixture::of(|program| {
        for at in (0..6000).map(|step| step * 1000) {
            let name = format!("{at}{}", "<".repeat(300));
            let line = SourceLine { function: name.clone(), file: name.clone(), line: 1 };
            let stack = program.stream.stack(vec![StackFrame::Python(line)], None).unwrap();
            program.zone(&name, at, at + 900, |program| {
                let mut span = program.span(Kind::Dispatch, &name, at, at + 900);
                span.caller = Some(Caller { stack, thread: 77 });
                program.write(span);
            });
        }
    });
    let pages = [export(&[&many]), export(&[&wordy])];
    pages.iter().for_each(|page| assert!(page.metadata().unwrap().len() < MOST_BYTES));
    for [many, wordy] in browse("stretches", pages) {
        assert_shows(&many["text"], "of its 600,001 events");
        assert_shows(&many["text"], "Commands\n600,001");
        assert_shows(&many["stretches"], "command of 1.00 ms");
        assert_shows(&many["selected"], "dispatch1.00 ms");
        assert_shows(&wordy["text"], "too large to show whole");
        assert_shows(&wordy["text"], "The page has no room for the");
    }
}
