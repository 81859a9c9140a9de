//! Stacks in the exports, as the tools' own parsers read them.

use crate::support::{python, run, source, warpglass};
use crate::{MIB, planted, program};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

fn export(trace: &Path, format: &str, output: &Path, options: &[&str]) -> String {
    let mut command = warpglass();
    command.arg("export").arg(trace).args(["--format", format, "-o"]).arg(output).args(options);
    run(&mut command).assert_success().stdout.clone()
}

pub fn folded(trace: &Path, options: &[&str]) -> String {
    export(trace, "folded", "-".as_ref(), options)
}

#[test]
fn flame_graphs_and_perfetto_lead_from_main_to_the_kernel_and_add_up_to_the_report() {
    let (recording, folder) = planted("opencl", &["-g"], &["sleep", "leak"]);
    let (report, marked) = (recording.report(), program("planted.c"));
    let folded = folded(&recording.trace, &[]);
    let [line] = Vec::from_iter(folded.lines())[..] else { panic!("{folded}") };
    assert!(
        line.contains(&format!(";main (planted.c:{});submit (", marked.line("launches"))),
        "{line}"
    );
    assert!(line.ends_with(&format!(";tick {}", report.row("tick").total_ns.unwrap())), "{line}");

    let read = |format: &str| {
        let file = folder.path().join(format);
        export(&recording.trace, format, &file, &[]);
        let mut reader = Command::new(python());
        reader.arg(source("tests/stacks/read_stacks.py")).arg(format).arg(file);
        run(&mut reader).assert_success().stdout.clone()
    };
    assert_eq!(read("pprof"), folded);
    let (perfetto, (stack, _)) = (read("perfetto"), line.rsplit_once(';').unwrap());
    assert!(
        perfetto.lines().any(|it| it == format!("clEnqueueNDRangeKernel: {stack}")),
        "{perfetto}"
    );
    let sleeping = format!("blocked at planted.c:{} in load_input: ", marked.line("sleeps"));
    assert!(perfetto.contains(&sleeping), "{perfetto}");

    let lines = export(&recording.trace, "jsonl", "-".as_ref(), &["--host-events"]);
    let events =
        Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let bytes = |kind: &str| {
        let of_kind = events
            .iter()
            .filter(|it| it["kind"] == kind && marked.is_at(it, "allocates with opencl"));
        of_kind.map(|event| event["work"].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!((bytes("allocation"), bytes("release")), (90 * MIB, 30 * MIB));
}
