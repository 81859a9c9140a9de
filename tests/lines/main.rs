//! `record --lines` and `warpglass annotate`, end to end on lavapipe.

use warpglass_tests as support;

mod annotate;
mod compilers;
mod counts;
mod fragments;

use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use support::trial::{self, Outcome, Trial};
use support::{Finished, Record};

fn program(name: &str) -> PathBuf {
    support::source("tests/lines/programs").join(name)
}

/// The number of the line of a program that ends with the comment `mark`.
#[track_caller]
fn marked(name: &str, mark: &str) -> u64 {
    let source = std::fs::read_to_string(program(name)).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap() as u64
}

/// Compiles a program with glslang, and dispatches it as the kernel `subject`. The numbers are its
/// workgroups, its push constant and its dispatches.
fn compiled(name: &str, options: &[&str], numbers: [u32; 3]) -> Record {
    let record = trial::on_lavapipe(support::example("vulkan-shaders"));
    let mut compiler = Command::new("glslangValidator");
    compiler.args(["-V", "-o"]).arg(record.folder().join("subject.spv")).args(options).arg(name);
    support::run(compiler.current_dir(program(""))).assert_success();
    record.args(["file", "subject.spv"]).args(numbers.map(|number| number.to_string()))
}

fn with_lines(record: Record) -> Trial {
    Trial::of(record.options(["--lines"]), trial::DEFAULT).newer().faults("dump-shaders")
}

/// Records under validation. The results must be those of a plain run, and each shader valid.
#[track_caller]
fn measured(record: Record) -> Outcome {
    measured_by(with_lines(record), "spirv-val")
}

/// A validator must be about as old as the compiler, whose own output it may otherwise refuse.
#[track_caller]
fn measured_by(trial: Trial, validator: impl AsRef<std::ffi::OsStr>) -> Outcome {
    let alone = support::run(trial.unprofiled().env_remove("VULKAN_FAULTS_LOG"));
    let outcome = trial.run();
    let results = trial::numbers_after("result", &alone.assert_success().stdout);
    assert!(results.iter().any(|&word| word != 0), "{}", alone.stdout);
    assert_eq!(outcome.printed("result"), results);
    let modules = outcome.rewritten_modules();
    assert!(!modules.is_empty(), "{}", outcome.output.stderr);
    for module in modules {
        let mut validator = Command::new(&validator);
        support::run(validator.args(["--target-env", "vulkan1.3"]).arg(module)).assert_success();
    }
    outcome
}

/// `rows[].lines` of one row.
#[track_caller]
fn lines<'a>(outcome: &'a Outcome, row: &str) -> &'a [Value] {
    outcome.report.row(row).other["lines"].as_array().unwrap()
}

#[track_caller]
fn line<'a>(outcome: &'a Outcome, row: &str, number: u64) -> &'a Value {
    let all = lines(outcome, row);
    all.iter().find(|it| it["at"]["line"] == number).unwrap_or_else(|| panic!("{number}: {all:#?}"))
}

#[track_caller]
fn assert_top_line(outcome: &Outcome, row: &str, file: &str, number: u64) {
    let all = lines(outcome, row);
    let top = all.first().unwrap_or_else(|| panic!("{}", outcome.output.stderr));
    assert_eq!(top["at"]["line"], number, "{all:#?}");
    assert!(top["at"]["file"].as_str().unwrap().ends_with(file), "{top}");
    let sum: f64 = all.iter().map(|line| line["share"].as_f64().unwrap()).sum();
    assert!((0.5..1.000_001).contains(&sum), "{all:#?}");
}

fn annotate(outcome: &Outcome, arguments: &[&str]) -> Finished {
    let mut command = support::warpglass();
    command.arg("annotate").arg(&outcome.trace).args(arguments).env("COLUMNS", "400");
    support::run(command.current_dir(&outcome.folder))
}
