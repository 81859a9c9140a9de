//! What `annotate` prints and writes, and what a trace holds.

use crate::support;
use crate::support::trial::{self, Outcome, Trial};
use crate::{annotate, compiled, lines, marked, measured};
use warpglass_trace::Trace;

const WORK: [u32; 3] = [16, 4000, 10];

#[test]
fn the_trace_alone_gives_the_source_the_finding_and_the_code() {
    let outcome = measured(compiled("planted.comp", &["-g"], WORK));
    let original = outcome.folder.path().join("subject.spv");
    let code = std::fs::read(&original).unwrap();
    std::fs::remove_file(original).unwrap();

    let hot = marked("planted.comp", "hot");
    let listing = annotate(&outcome, &[]).assert_success().stdout.clone();
    let text = listing.lines().find(|line| line.ends_with("// hot")).unwrap();
    let share = 100.0 * lines(&outcome, "subject")[0]["share"].as_f64().unwrap();
    let cells = Vec::from_iter(text.split_whitespace().take(4));
    assert_eq!(cells, [&format!("{share:.1}%"), "4,000", "100%", &hot.to_string()]);
    assert!(listing.contains(&format!("loop at planted.comp:{}", hot - 1)), "{listing}");
    assert!(listing.contains("A share is not a saving"));

    let findings = outcome.report.other["findings"].as_array().unwrap();
    let dominant = findings.iter().find(|finding| finding["code"] == "dominant-kernel").unwrap();
    assert!(dominant["text"].as_str().unwrap().contains(&format!("planted.comp:{hot}")));

    let saved = annotate(&outcome, &["--save-shaders", "out"]).assert_success().stdout.clone();
    assert_eq!(std::fs::read(outcome.folder.path().join(saved.trim())).unwrap(), code);
    let unmatched = annotate(&outcome, &["blur*"]);
    assert!(unmatched.stderr.contains("matches none of the kernels, such as: subject"));
}

#[test]
fn without_debug_information_the_disassembly_has_the_figures() {
    let outcome = measured(compiled("planted.comp", &[], WORK));
    assert!(lines(&outcome, "subject").is_empty());
    let listing = annotate(&outcome, &["sub*"]).assert_success().stdout.clone();
    let sine = listing.lines().find(|line| line.contains("= Sin f32")).unwrap();
    assert!(sine.contains("%     4,000   100%"), "{listing}");
    assert!(listing.contains("-g for glslang"));
}

#[test]
fn the_compiler_s_statistics_stand_beside_the_lines() {
    let record = compiled("planted.comp", &["-g"], [2, 10, 1]).options(["--lines"]);
    let outcome = Trial::of(record, trial::DEFAULT).newer().faults("counters").run();
    let listing = annotate(&outcome, &[]).assert_success().stdout.clone();
    let compiled = listing.lines().find(|line| line.starts_with("compiled")).unwrap();
    assert!(compiled.contains("Registers 24") && listing.contains("// hot"), "{listing}");
}

#[test]
fn a_plain_trace_holds_no_code() {
    let outcome = Outcome::of(compiled("planted.comp", &["-g"], [2, 1, 1]).run());
    let trace = Trace::open(&outcome.trace).unwrap();
    assert!(trace.catalogs().iter().all(|catalog| catalog.code().is_empty()));
    assert!(lines(&outcome, "subject").is_empty());
    let refused = annotate(&outcome, &[]);
    assert!(refused.stderr.contains("record it with `warpglass record --lines`"));
    assert_eq!(refused.status.code(), Some(2));
}

#[test]
fn lines_are_refused_where_they_could_not_be_had() {
    for (options, why) in [
        (["--detail", "shader"], "each rewrite the shaders"),
        (["--api", "opencl"], "the kernels of other APIs get no lines"),
    ] {
        let record = support::Record::new("true").options(["--lines"]).options(options);
        let output = record.run_unchecked().output;
        assert!(output.stderr.contains(why) && !output.status.success(), "{}", output.stderr);
    }
}
