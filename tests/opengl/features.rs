//! What the shared layer gives every API: stacks, owners, standing by, Python's zones and sources.

use crate::Driver::Llvmpipe;
use crate::support::marked::Marked;
use crate::support::standby::Server;
use crate::support::{self, run, warpglass};
use crate::{counts, source, unharmed};
use serde_json::json;

#[test]
fn passes_waits_and_memory_have_their_lines_and_labels() {
    let (recording, report) = unharmed(Llvmpipe.scenario("planted"));
    let source = Marked::new("tests/opengl/programs/scenarios.c");
    // llvmpipe's uploads have no time, and do not stand in the way of a verdict.
    assert_eq!(counts(&report, "glBufferSubData"), [60, 60, 0]);
    assert!(!recording.output.stderr.contains("too many commands"), "{}", recording.output.stderr);
    source.assert_at(&report.row("64x64 pass: sky").other["callers"][0]["at"], "draws");
    source.assert_at(&report.finding("memory-growth")["at"], "allocates");
    for (name, bytes, mark) in [("decal", 60 << 20, "allocates"), ("stream", 1000, "streams")] {
        let owner = report.owners().iter().find(|owner| owner["name"] == name).unwrap();
        assert_eq!((&owner["kind"], &owner["at_peak_bytes"]), (&json!("buffer"), &json!(bytes)));
        source.assert_at(&owner["at"], mark);
    }
    let mut export = warpglass();
    export.arg("export").arg(&recording.trace).args(["--format=jsonl", "--host-events", "-o-"]);
    let events = run(&mut export).stdout;
    for (function, mark) in [("glFinish", "waits"), ("glLinkProgram", "links")] {
        let event = events.lines().find(|line| line.contains(function)).unwrap();
        source.assert_at(&serde_json::from_str(event).unwrap(), mark);
    }
}

#[test]
fn storage_that_the_driver_refuses_is_not_held() {
    let (recording, report) = unharmed(Llvmpipe.scenario("refused"));
    assert!(recording.output.stdout.starts_with("texture: error 0x501\nbuffer: error 0x505\n"));
    assert_eq!(report.other["peak_memory_bytes"], 64 << 20);
    assert!(
        report.finding("out-of-memory")["text"].as_str().unwrap().contains("1.00 TiB"),
        "{report:#?}"
    );
}

#[test]
fn a_program_that_stands_by_gives_each_window_its_own_work() {
    let mut server = Server::start(Llvmpipe.scenario("serves"));
    for frames in [3, 5] {
        server.ask("2");
        server.ask("0");
        let report = server.window(&[&frames.to_string()]);
        assert_eq!(counts(&report, "sky")[..2], [2 * frames, 0]);
        assert_eq!([report.calls("pass"), report.calls("zone")], [frames; 2]);
    }
    assert!(server.finish().stdout.ends_with("end: error 0\n"));
}

#[test]
fn a_python_zone_ends_a_pass_and_holds_the_next() {
    let record = Llvmpipe.record(support::python()).arg(source("zones.py"));
    let record =
        record.env("PYTHONPATH", support::source("python")).env("PYTHONDONTWRITEBYTECODE", "1");
    let recording = record.run();
    let (passes, zones) = (recording.events_of("pass"), recording.events_of("zone"));
    let paths =
        |events: &[support::Event]| Vec::from_iter(events.iter().map(|it| it.zones.join("/")));
    assert_eq!(paths(&passes), ["", "step", "step/inner/group", ""]);
    let mut names = paths(&zones);
    names.sort();
    assert_eq!(names, ["step", "step/inner", "step/inner/group"]);
    let step = zones.iter().find(|zone| zone.name == "step").unwrap();
    assert_eq!(step.interval(), (passes[1].interval().0, passes[2].interval().1));
    let report = recording.report();
    let pass = report.rows_of("pass").find(|row| row.name == "group").unwrap();
    Marked::new("tests/opengl/programs/zones.py")
        .assert_at(&pass.other["callers"][0]["at"], "draws");
}

#[test]
fn annotate_shows_a_programs_glsl_which_only_lines_stores() {
    let recording = Llvmpipe.scenario("numbered").options(["--lines", "--api", "opengl"]).run();
    let annotate = |words: &[&str]| {
        run(warpglass()
            .current_dir(recording.folder.path())
            .args(["annotate", "trace.wgt"])
            .args(words))
    };
    let listing = annotate(&["grass"]).stdout;
    for part in
        ["vertex shader", "fragment shader", "1  #version 430", "2  out vec4 colour;", "i < 2;"]
    {
        assert!(listing.contains(part), "{part}: {listing}");
    }
    assert!(!listing.contains("i < 1;"), "{listing}");
    let saved = annotate(&["sky", "--save-shaders", "out"]).stdout;
    let fragment = saved.lines().find(|path| path.ends_with(".fragment.glsl")).unwrap();
    let text = std::fs::read_to_string(recording.folder.path().join(fragment)).unwrap();
    assert!(text.starts_with("#version 430\nout vec4") && text.contains("i < 1;"), "{text}");
}

#[test]
fn each_program_of_a_pass_gets_an_estimate_from_a_sample_of_its_draws() {
    let (_, report) = unharmed(Llvmpipe.scenario("mixed"));
    let [light, heavy] =
        ["light", "heavy"].map(|name| report.row(name).other["estimate"]["ns"].as_u64().unwrap());
    let pass = report.row("64x64 pass: light");
    assert_eq!((pass.calls, pass.missing, report.calls("draw")), (120, 0, 480));
    assert!(0 < light && light < heavy && heavy < 2 * pass.total_ns.unwrap(), "{report:#?}");
}
