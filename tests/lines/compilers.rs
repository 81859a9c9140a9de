//! Planted lines rank first, whichever compiler made the shader.

use crate::support::{self, trial::on_lavapipe};
use crate::{assert_top_line, compiled, lines, marked, measured, program};
use std::process::Command;

const WORK: [u32; 3] = [16, 4000, 10];

#[test]
fn glslang_s_hot_line_ranks_first_with_either_form_of_debug_information() {
    for options in [&["-g"][..], &["-gVS", "--target-env", "vulkan1.2"]] {
        let outcome = measured(compiled("planted.comp", options, WORK));
        let hot = marked("planted.comp", "hot");
        assert_top_line(&outcome, "subject", "planted.comp", hot);
        let top = &lines(&outcome, "subject")[0];
        assert_eq!(
            (top["at"]["function"].as_str(), top["runs"].as_f64()),
            (Some("relax"), Some(4000.0))
        );
        assert!(top["reason"].is_null());
        assert_eq!(outcome.report.row("subject").other["inside"]["causes"], serde_json::json!([]));
    }
}

#[test]
fn it_still_does_once_the_shader_is_optimised() {
    let record = compiled("planted.comp", &["-g"], WORK);
    let mut optimiser = Command::new("spirv-opt");
    optimiser.args(["-O", "subject.spv", "-o", "subject.spv"]).current_dir(record.folder());
    support::run(&mut optimiser).assert_success();
    assert_top_line(&measured(record), "subject", "planted.comp", marked("planted.comp", "hot"));
}

#[test]
fn hlsl_s_hot_line_ranks_first_even_in_a_short_entry_point() {
    for name in ["planted.hlsl", "short.hlsl"] {
        let outcome =
            measured(compiled(name, &["-D", "-g", "-Od", "-S", "comp", "-e", "main"], WORK));
        assert_top_line(&outcome, "subject", name, marked(name, "hot"));
    }
}

#[test]
fn slang_s_inlined_helper_is_charged_to_line_11() {
    let trial = crate::with_lines(on_lavapipe(support::python()).arg(program("sim.py")));
    let outcome = crate::measured_by(trial, support::tool("lvp/bin/spirv-val"));
    let mut rows = outcome.report.rows_of("dispatch");
    let name = &rows.find(|row| row.name.contains("collide")).unwrap().name;
    assert_top_line(&outcome, name, "sim.slang", 11);
    assert_eq!(lines(&outcome, name)[0]["at"]["function"], "collide");
    let listing = crate::annotate(&outcome, &["*collide*"]).assert_success().stdout.clone();
    let helper = listing.lines().find(|line| line.contains("float noise")).unwrap();
    assert!(helper.trim_start().starts_with('(') && helper.contains(" 4,000 "), "{listing}");
}
