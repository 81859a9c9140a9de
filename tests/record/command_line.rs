//! The help, formats that a file's name gives, and options that cannot work or override others.

use crate::support::{Record, run, traces, warpglass};
use std::fs;

#[test]
fn the_help_groups_its_options_and_ends_with_examples() {
    let help = run(warpglass().args(["record", "--help"])).assert_success().stdout.clone();
    let order = ["What to record:", "--detail", "Hardware counters:", "--only <", "Examples:"];
    let places = order.map(|text| help.find(text).unwrap_or_else(|| panic!("no {text}: {help}")));
    assert!(places.is_sorted(), "{help}");
    for arguments in [&["--help"][..], &["export", "-h"], &["man"]] {
        let text = run(warpglass().args(arguments)).assert_success().stdout.clone();
        assert!(text.contains("warpglass view run.wgt") || text.contains("run.pftrace"), "{text}");
    }
}

#[test]
fn the_name_of_the_output_gives_the_format_unless_the_option_does() {
    let game = traces::game();
    let written = |arguments: &[&str], name: &str| {
        let path = game.with_file_name(name);
        let traces = vec![&*game; if arguments[0] == "diff" { 2 } else { 1 }];
        run(warpglass().args(arguments).args(traces).arg("-o").arg(&path)).assert_success();
        fs::read(path).unwrap()
    };
    let exports = [
        ("html", "a.HTML"),
        ("perfetto", "a.pftrace"),
        ("chrome", "a.json"),
        ("jsonl", "a.ndjson"),
        ("csv", "a.b.csv"),
        ("pprof", "a.pb.gz"),
        ("pprof", "a.pprof"),
        ("folded", "a.folded"),
        ("folded", "a.collapsed"),
    ];
    let diffs = [("html", "d.html"), ("markdown", "d.md"), ("json", "d.json"), ("table", "d.txt")];
    for (command, cases) in [("export", &exports[..]), ("diff", &diffs)] {
        for (format, name) in cases {
            let chosen = written(&[command, "--format", format], &format!("{format}-is-no.csv"));
            assert!(written(&[command], name) == chosen, "{name}");
        }
    }
    let unnamed = game.with_file_name("csv");
    let refused = run(warpglass().arg("export").arg(&*game).arg("-o").arg(&unnamed));
    refused.assert_code(2).assert_says("give --format");
    assert!(!unnamed.exists());
}

#[test]
fn an_option_that_cannot_work_is_refused_before_the_program_starts() {
    for (options, reason) in [
        (&["--api=vulkan", "--counters=why"][..], "no device here has why"),
        (&["--api=opencl", "--detail=shader"], "--detail shader is for Vulkan"),
        (&["--api=opencl", "--counters=compute-invocations"], "no device here has"),
        (&["--api=vulkan", "--torch-ops"], "--torch-ops is for CUDA"),
        (&["--max-snapshots=3"], "--keep-last, which is not given"),
        (&["--replay"], "--counters, which is not given"),
        (&["--sample-period=5ms"], "--counters, which is not given"),
    ] {
        let recording = Record::new("echo").arg("ran").options(options).run_unchecked();
        recording.output.assert_code(2).assert_says(reason);
        assert!(recording.output.stdout.is_empty() && !recording.trace.exists());
    }
}

#[test]
fn an_option_that_overrides_another_says_so() {
    let options = ["--counters=compute-invocations", "--detail=submit", "--budget=1%"];
    let output = Record::new("true").options(options).run().output;
    output.assert_says("overrides --detail submit").assert_says("overrides --budget");
    let output = Record::new("true").options(["--api=opencl", "--detail=submit"]).run().output;
    output.assert_says("--detail does not apply");

    let game = traces::game();
    let budget = game.with_file_name("budget.toml");
    fs::write(&budget, "fail-above = \"5%\"\n").unwrap();
    for (limit, overrides) in [("5%", false), ("9%", true)] {
        let mut diff = warpglass();
        diff.args(["diff", "--fail-above", limit, "--budget"]).args([&*budget, &game, &game]);
        assert_eq!(run(&mut diff).stderr.contains("--fail-above overrides"), overrides);
    }
}
