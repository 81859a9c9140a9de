//! The Python package. Each test runs one function of `checks.py`, which holds the assertions.

use support::{Record, binary, python, run, source};
use warpglass_tests as support;

fn check(name: &str) -> Record {
    let mut path = vec![binary().parent().unwrap().to_owned()];
    path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    let record = Record::new(python()).arg(source("tests/python/checks.py")).arg(name);
    let temporary = record.folder().to_owned();
    record
        .on_lavapipe()
        .env("TMPDIR", temporary)
        .env("PATH", std::env::join_paths(path).unwrap())
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PYTHONPATH", std::env::join_paths(["python", "tests/python"].map(source)).unwrap())
}

macro_rules! without_record {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            let check = check(stringify!($name));
            run(&mut check.unprofiled()).assert_success();
        }
    )*};
}

without_record! {
    two_cells_of_a_jupyter_kernel_each_give_their_own_kernels,
    a_profile_is_whole_without_a_wait_and_survives_an_exception_and_a_fork,
    tables_reach_pyarrow_pandas_and_duckdb_with_their_values,
    vulkan_is_profiled_with_its_zones,
    a_zone_that_a_profile_cuts_has_no_time_and_children_profile_in_their_turn,
    an_api_that_began_too_early_and_bad_input_are_explained,
}

/// Each dispatch and zone with its path. All must have times.
fn zones(recording: &support::Recording) -> Vec<String> {
    let mut zones = Vec::from_iter(recording.events().into_iter().filter_map(|event| {
        let is_wanted = ["dispatch", "zone"].contains(&&*event.kind);
        is_wanted.then(|| {
            event.interval();
            format!("{} {} in {}", event.kind, event.name, event.zones.join("/"))
        })
    }));
    zones.sort();
    zones
}

#[test]
fn under_record_zones_hold_opencl_work_and_profile_is_refused() {
    let recording = check("zones_under_record").run();
    let expected = [
        "dispatch first in ",
        "dispatch first in step",
        "dispatch other in thread",
        "dispatch second in step/inner",
        "zone inner in step/inner",
        "zone step in step",
        "zone thread in thread",
    ];
    assert_eq!(zones(&recording), expected);
    let events = recording.events();
    let time = |name: &str, zones: &str| {
        events.iter().find(|it| it.name == name && it.zones.join("/") == zones).unwrap().interval()
    };
    assert_eq!(time("step", "step"), (time("first", "step").0, time("second", "step/inner").1));
    assert_eq!(recording.report_by("host").row("step").calls, 1);
}

#[test]
fn under_a_budget_zones_get_no_time_on_the_gpu_that_could_be_too_short() {
    let recording = check("zones_under_record").options(["--budget", "1%"]).run();
    assert!(recording.events_of("zone").is_empty());
    recording.output.assert_says("timed only on their threads");
}
