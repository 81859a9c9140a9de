//! Options, their variables, and placeholders in paths.

use crate::support::subject::listing;
use crate::support::{self, Record, Report, run};
use std::fs;
use warpglass_runtime::settings::{self, Form};

#[test]
fn the_manual_page_names_every_variable_that_users_may_set() {
    let page = run(support::warpglass().arg("man")).assert_success().stdout.clone();
    for entry in settings::ALL {
        let is_internal = matches!(entry.form, Form::Internal);
        assert_eq!(page.contains(entry.variable), !is_internal, "{}", entry.variable);
    }
}

#[test]
fn the_program_gets_each_option_in_its_variable_as_it_was_typed() {
    let script =
        r#"echo "$WARPGLASS_DURATION|$WARPGLASS_HOST_CALLS|$WARPGLASS_TORCH_OPS|$WARPGLASS_ONLY""#;
    let record = Record::new("sh").args(["-c", script]).env("WARPGLASS_HOST_CALLS", "off");
    let record =
        record.options(["--duration=1,5 h", "--host-calls", "--counters=compute-invocations"]);
    let output = record.options(["--only=a<1, 2>", "--only=b"]).run().output;
    assert_eq!(output.stdout, "1,5 h|1||a<1, 2>\nb\n");
}

#[test]
fn placeholders_expand_in_what_was_typed_and_not_in_the_current_folder() {
    let place = tempfile::tempdir().unwrap();
    let folder = place.path().join("{pid}-{{rank}}");
    fs::create_dir(&folder).unwrap();
    for (options, trace) in [
        (&["-o", "rank{rank}.wgt"][..], "rank0.wgt"),
        (&["-o", "runs{rank}.wgt", "--repeat", "1"], "runs0.wgt/run-1.wgt"),
    ] {
        let mut command = support::warpglass();
        command.current_dir(&folder).env("RANK", "0").args(["record", "--quiet"]).args(options);
        run(command.arg(support::example("abuse-subject")).args(["vulkan", "0", "1"]))
            .assert_success();
        assert!(Report::of(&folder.join(trace), &[]).calls("dispatch") > 0);
    }
    assert_eq!(listing(place.path()), ["{pid}-{{rank}}"]);
}

#[test]
fn env_prints_no_value_that_an_env_file_would_cut_short() {
    let place = tempfile::tempdir().unwrap();
    let mut command = support::warpglass();
    command.args([
        "env",
        "--format=plain",
        "--counters=compute-invocations",
        "--only=a",
        "--only=b",
    ]);
    run(command.current_dir(place.path())).assert_code(2).assert_says("WARPGLASS_ONLY");
    assert_eq!(listing(place.path()), [""; 0]);
}
