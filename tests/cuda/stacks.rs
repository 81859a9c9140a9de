//! The lines of CUDA's launches and waits, and the owners of its memory.

use crate::rig::{over_stand_in, scenario};
use crate::support::marked::Marked;
use crate::support::tool;
use serde_json::json;

const MIB: u64 = 1 << 20;

#[test]
fn a_graphs_node_belongs_to_the_line_that_captured_it_and_a_blocking_copy_is_a_wait() {
    let (recording, source) =
        (scenario("lines").run(), Marked::new("tests/cuda/stand_in/program.c"));
    let (report, by_host) = (recording.report(), recording.report_by("host"));
    source.assert_at(&report.row("eager").other["callers"][0]["at"], "launches");
    source.assert_at(&report.row("node").other["callers"][0]["at"], "captures");
    for (call, mark) in [("cuMemcpyDtoH", "copies"), ("cuCtxSynchronize", "waits")] {
        assert_eq!((&*by_host.row(call).kind, by_host.row(call).calls), ("wait", 1));
        source.assert_at(&by_host.row(call).other["callers"][0]["at"], mark);
    }
}

#[test]
fn memory_lasts_until_it_is_freed_unmapped_or_its_context_ends() {
    let (report, source) =
        (scenario("memory").run().report(), Marked::new("tests/cuda/stand_in/program.c"));
    let held = |mark| {
        let owner = report.owners().iter().find(|owner| source.is_at(&owner["at"], mark)).unwrap();
        ["max_bytes", "at_failure_bytes", "at_exit_bytes"]
            .map(|key| owner[key].as_u64().unwrap() / MIB)
    };
    assert_eq!(["freed", "kept", "mapped"].map(held), [[8, 0, 0], [4, 4, 0], [2, 2, 0]]);
    assert_eq!(report.other["peak_memory_bytes"], 12 * MIB);
    source.assert_at(&report.other["memory"]["failure"]["at"], "refused");
}

#[test]
fn pytorchs_backward_work_belongs_to_its_forward_line_and_its_tensors_to_theirs() {
    let source = Marked::new("tests/stacks/programs/training.py");
    let recording = over_stand_in(tool("torch/bin/python")).arg(&source.path).run();
    assert!(recording.output.stdout.starts_with("[21.61"), "{}", recording.output.stdout);
    let report = recording.report();
    for (kernel, mark) in [
        ("forward", "forward"),
        ("sine_backward", "sine"),
        ("sum_backward", "sum"),
        ("norm", "hook"),
    ] {
        let callers = &report.row(kernel).other["callers"];
        source.assert_at(&callers[0]["at"], mark);
        assert_eq!(callers[0]["calls"], 40);
    }
    let owners = Vec::from_iter(report.owners().iter().filter(|owner| owner["at_peak_bytes"] != 0));
    let at_peak = Vec::from_iter(
        owners.iter().map(|it| (&it["name"], it["at_peak_bytes"].as_u64().unwrap() / MIB)),
    );
    assert_eq!(at_peak, [(&json!(null), 80), (&json!("PyTorch's cache"), 12), (&json!(null), 8)]);
    source.assert_at(&report.growing_owner()["at"], "leaks");
    source.assert_at(&report.finding("out-of-memory")["at"], "leaks");
    let failure = &report.other["memory"]["failure"];
    assert_eq!((&failure["bytes"], &failure["count"]), (&json!(20 * MIB), &json!(1)));
}
