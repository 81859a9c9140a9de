//! `record`, `env`, `doctor` and `demo` as a user meets them.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::{self, Record, Report, Running};
use crate::trial::*;

/// `warpglass` with lavapipe as the only driver, in the folder of `record`.
fn warpglass_beside(record: &Record) -> Command {
    let mut command = support::warpglass();
    let variables = record.unprofiled();
    command.envs(variables.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(record.folder());
    command
}

#[test]
fn stdin_stdout_and_the_exit_status_belong_to_the_program() {
    let record = Record::new("sh").args(["-c", "cat; echo complaint >&2; exit 3"]);
    let mut running = Running::start(record.command().stdin(Stdio::piped()));
    running.child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
    let output = running.wait();
    assert_eq!(output.assert_code(3).assert_says("complaint").stdout, "typed\n");
}

#[test]
fn the_summary_names_the_device_and_the_kernels_unless_quiet() {
    let output = scenario("overlap").run().output;
    output.assert_says("llvmpipe").assert_says("alone").assert_says("trace.wgt");
    assert_eq!(scenario("overlap").options(["--quiet"]).run().output.stderr, "");
}

#[test]
fn when_nothing_was_recorded_it_says_why() {
    Record::new("true").run().output.assert_says("no process opened a GPU").assert_says("vulkan");
}

#[test]
fn a_program_that_does_not_exist_is_named_and_leaves_no_trace() {
    let recording = Record::new("no-such-program").run_unchecked();
    assert!(!recording.output.status.success() && !recording.trace.exists());
    recording.output.assert_says("no-such-program");
}

#[test]
fn an_existing_trace_is_replaced_only_with_force() {
    let record = scenario("overlap");
    support::run(&mut record.command()).assert_success();
    let before = std::fs::read(record.trace()).unwrap();
    let refused = support::run(&mut record.command());
    assert_eq!(refused.assert_code(2).assert_says("--force").stdout, "", "the program ran");
    assert_eq!(std::fs::read(record.trace()).unwrap(), before);

    let outcome = Outcome::of(record.options(["--force"]).run());
    assert_ne!(std::fs::read(&outcome.trace).unwrap(), before);
    outcome.assert_row("run", 5, 0, 0);
}

#[test]
fn the_default_trace_is_one_file_named_after_the_program() {
    let place = scenario("overlap");
    support::run(warpglass_beside(&place).args(["record", "--"]).arg(scenarios()).arg("overlap"))
        .assert_success();
    let files: Vec<_> = std::fs::read_dir(place.folder()).unwrap().map(Result::unwrap).collect();
    let [file] = &files[..] else { panic!("{files:?}") };
    let name = file.file_name().into_string().unwrap();
    assert!(name.starts_with("vulkan-scenarios-20") && name.ends_with(".wgt"), "{name}");
    assert!(file.path().is_file());
}

#[test]
fn options_are_also_variables() {
    let outcome = Outcome::of(scenario("overlap").env("WARPGLASS_DETAIL", "command").run());
    outcome.assert_row("left", 2, 0, 0);
}

#[test]
fn verbose_prints_each_command_with_its_launch_size() {
    let stderr = scenario("basic").options(["--verbose", "--quiet"]).run().output.stderr;
    let lines = stderr.lines().filter(|line| line.contains("heavy") && line.contains("16x1x1"));
    assert_eq!(lines.count(), 10, "{stderr}");
}

#[test]
fn the_variables_from_env_record_a_program_that_a_shell_starts() {
    let place = scenario("overlap");
    let trace = place.folder().join("it's a $trace.wgt");
    let variables = support::run(
        warpglass_beside(&place).args(["env", "--detail", "command", "-o"]).arg(&trace),
    );
    let script = format!("set -a\n{}\ncd / && \"$0\" overlap", variables.assert_success().stdout);
    let shell = on_lavapipe("sh").args(["-c", &script]).arg(scenarios());
    support::run(&mut shell.unprofiled()).assert_success();
    let report = Report::of(&trace, &[]);
    assert_eq!((report.calls("dispatch"), report.row("left").grouped), (10, 0));
}

#[test]
fn doctor_names_the_device_or_says_what_to_install() {
    let place = scenario("overlap");
    let found = support::run(warpglass_beside(&place).arg("doctor"));
    assert!(found.assert_success().stdout.contains("llvmpipe"), "{}", found.stdout);
    let absent = place.folder().join("no-driver.json");
    let none = support::run(warpglass_beside(&place).arg("doctor").env("VK_DRIVER_FILES", absent));
    let vulkan = none.stdout.split("\n\n").find(|part| part.starts_with("vulkan:")).unwrap();
    assert!(!vulkan.contains("llvmpipe") && vulkan.contains("mesa-vulkan-drivers"), "{vulkan}");
}

#[test]
fn the_demo_checks_its_result_and_shows_every_kernel() {
    let place = Trial::new("overlap", DEFAULT).into_record();
    let output = support::run(warpglass_beside(&place).arg("demo"));
    let text = format!("{}{}", output.assert_success().stdout, output.stderr);
    for expected in ["as on the CPU", "mandelbrot", "blur", "gradient", "histogram"] {
        assert!(text.contains(expected), "no {expected} in {text}");
    }
    assert!(!text.contains("Validation Error"), "{text}");
}

#[test]
fn an_empty_variable_means_the_default() {
    let record = ["API", "DETAIL", "DURATION", "QUIET"]
        .into_iter()
        .fold(scenario("basic"), |record, name| record.env(format!("WARPGLASS_{name}"), ""));
    Outcome::of(record.run()).assert_row("heavy", 10, 0, 0);
}

#[test]
fn only_work_that_is_submitted_inside_the_window_is_kept() {
    let dispatches = |options: [&str; 2]| {
        let outcome = Trial::of(scenario("basic").options(options), DEFAULT).run();
        (outcome.report.calls("dispatch"), outcome.printed("executed")[0])
    };
    let (kept, executed) = dispatches(["--duration", "1h"]);
    assert_eq!(kept, executed);
    assert_eq!(dispatches(["--duration", "1ns"]), (0, executed));
    assert_eq!(dispatches(["--start-after", "1h"]), (0, executed));
}
