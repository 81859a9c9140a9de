//! From the page to the user's code: callers, stacks, owners of memory and lines of shaders.

use crate::support::marked::Marked;
use crate::support::trial::{self, Trial};
use crate::support::{example, python, run, source};
use crate::traces::{self, Fixture, Program};
use crate::{assert_shows, browse, export, export_with, report};
use serde_json::json;
use std::process::Command;
use warpglass_trace::*;

const MIB: u64 = 1 << 20;
const STEP_NS: u64 = 10_000_000;

/// The stack of a call from `main`, through `function`, into five frames of a framework.
fn stack(program: &Program, function: &str, line: u32) -> StackId {
    let frame = |function: &str, file: &str, line| {
        StackFrame::Python(SourceLine { function: function.into(), file: file.into(), line })
    };
    let library = (1..=5).map(|line| frame("call", "/venv/site-packages/torch/nn.py", line));
    let own = [frame(function, "/home/ann/fit.py", line), frame("main", "/home/ann/fit.py", 90)];
    program.stream.stack(library.chain(own).collect(), None).unwrap()
}

/// Thirty steps. In each, the thread is 6 ms in `load`, launches `gemm` from two lines, and keeps
/// 1 MiB more. Then an allocation fails. Another thread is blocked throughout.
fn training(owner_name: &str) -> Fixture {
    Fixture::of_streams(|folder| {
        Program::record(folder, traces::process(42), Api::Cuda, |program| {
            let [weights, cache] = [("weights", 5), (owner_name, 70)].map(|(name, line)| {
                let (name, stack) = (name.into(), Some(stack(program, "keep", line)));
                let (kind, heap) = (MemoryKind::Tensor, Heap::Device);
                program.stream.owner(Owner { name, kind, heap, stack })
            });
            allocate(program, weights, 1000, [100 * MIB; 2], false);
            for step in 1..=30 {
                let at = step * STEP_NS;
                launch(program, "gemm", ("forward", 20), at, 2_000_000);
                launch(program, "gemm", ("backward", 40), at + 2_000_000, 1_500_000);
                launch(program, "adam", ("backward", 40), at + 3_500_000, 500_000);
                allocate(program, cache, at, [MIB, step * MIB], false);
            }
            allocate(program, cache, 31 * STEP_NS, [MIB, 30 * MIB], true);
        });
        let recorder = Process { origin: Origin::Recorder, ..traces::process(41) };
        Program::record(folder, recorder, Api::Cuda, |program| {
            for at in (1..=30).map(|step| step * STEP_NS) {
                sample(program, 77, ("forward", 20), at + 500_000, 4);
                sample(program, 77, ("load", 12), at + 4_500_000, 5);
                sample(program, 78, ("watch", 80), at + 500_000, 10);
            }
        });
    })
}

fn launch(program: &mut Program, kernel: &str, (function, line): (&str, u32), at: u64, ns: u64) {
    let (stack, time) = (stack(program, function, line), program.interval(at - 9000, at - 4000));
    program.submission = Some(at);
    let mut call = HostSpan::new(HostKind::Submit, "cudaLaunchKernel", 77, time);
    (call.submission, call.queue, call.stack) = (Some(at), Some(program.queue), Some(stack));
    program.writer.host(&call);
    let mut span = program.span(Kind::Dispatch, kernel, at, at + ns);
    span.caller = Some(Caller { stack, thread: 77 });
    program.write(span);
}

fn allocate(
    program: &mut Program,
    owner: OwnerId,
    at: u64,
    [bytes, held]: [u64; 2],
    has_failed: bool,
) {
    let (at, to) = (program.interval(at, at).start, Some(Holding { owner, bytes: held }));
    program.writer.memory(&MemoryChange { at, bytes, from: None, to, has_failed });
}

/// Samples a millisecond apart.
fn sample(program: &mut Program, thread: u32, (function, line): (&str, u32), at: u64, count: u32) {
    let (ns, stack) = (u64::from(count) * 1_000_000, Some(stack(program, function, line)));
    let (time, is_running) = (program.interval(at, at + ns - 1_000_000), function == "forward");
    program.writer.thread_sample(&ThreadSample {
        pid: 42,
        thread,
        time,
        count,
        ns,
        is_running,
        stack,
    });
}

#[test]
fn findings_name_their_lines_and_lead_to_the_gap_the_caller_and_the_owner() {
    let trace = training("<img src=x>");
    let filtered = export_with(&[&trace], &["--name", "adam"], &trace.with_file_name("adam.html"));
    for [seen] in browse("ownCode", [export(&[&trace])]) {
        assert_shows(&seen["text"], "The GPU waits for the hostfit.py:12 in load");
        for part in
            ["GPU idle for 6.00 ms", "fit.py:12 in loadblocked5 of 5", "loadfit.py:12mainfit.py:90"]
        {
            assert_shows(&seen["host-gap"], part);
        }
        assert!(!seen["host-gap"].to_string().contains("watch"), "{}", seen["host-gap"]);
        assert_shows(&seen["dominant-kernel"], "fit.py:20 in forward");
        assert_shows(&seen["memory-growth"], "<img src=x> (fit.py:70)");
        assert_shows(&seen["out-of-memory"], "weights (fit.py:5)");
        let caller = |name, total, calls| {
            json!({
                "line of your code": name, "share": "50.0%", "a step": "2.00 ms", "total": total, "calls": calls
            })
        };
        let mut callers = seen["callers"].as_array().unwrap().clone();
        callers.sort_by_key(|row| row["line of your code"].to_string());
        let expected = [("fit.py:20 in forward", "30"), ("fit.py:40 in backward", "60")];
        assert_eq!(callers, expected.map(|(name, calls)| caller(name, "60.0 ms", calls)));
        assert_eq!(seen["owners"][1]["more a step"], "1.00 MiB");
    }
    let filtered = std::fs::read_to_string(filtered).unwrap();
    let (_, callers) = filtered.split_once("id=callers-data>").unwrap();
    let callers = callers.lines().next().unwrap();
    assert!(callers.contains("fit.py:40") && !callers.contains("fit.py:20"), "{callers}");
}

#[test]
fn the_source_of_a_shader_has_the_shares_of_report_and_a_link_marks_its_line() {
    let record = trial::on_lavapipe(python()).arg(source("tests/lines/programs/scene.py"));
    let outcome = Trial::of(record.options(["--lines"]), trial::DEFAULT).newer().run();
    let report = report(&outcome.trace);
    let row = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == "simulate");
    let share = format!("{:.1}%", 100.0 * row.unwrap()["lines"][0]["share"].as_f64().unwrap());
    let hot = Marked::new("tests/lines/programs/scene.wgsl").line("simulated").to_string();
    for [seen] in browse("source", [export(&[&outcome.trace])]) {
        assert_eq!([&seen["marked"][0], &seen["marked"][3]], [&share, &hot]);
        assert_shows(&seen["marked"][4], "// simulated");
        assert_shows(&seen["text"], "A share is not a saving");
    }
}

#[test]
fn a_finding_leads_to_the_costliest_line_of_its_kernel() {
    let (shader, record) = (
        Marked::new("tests/lines/programs/planted.comp"),
        trial::on_lavapipe(example("vulkan-shaders")),
    );
    let mut compiler = Command::new("glslangValidator");
    compiler.args(["-V", "-g", "-o"]).arg(record.folder().join("subject.spv")).arg(&shader.path);
    run(&mut compiler).assert_success();
    let record = record.args(["file", "subject.spv", "16", "4000", "10"]).options(["--lines"]);
    let outcome = Trial::of(record, trial::DEFAULT).newer().run();
    for [seen] in browse("evidence", [export(&[&outcome.trace])]) {
        assert_shows(&seen["dominant-kernel"][0], &format!("4,000100%{}", shader.line("hot")));
        assert_shows(&seen["dominant-kernel"][0], "// hot");
    }
}
