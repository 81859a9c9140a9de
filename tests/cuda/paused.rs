//! Python's zones in generators and coroutines.

use crate::rig::{RIG, WHEEL, kernels, over_stand_in};
use crate::support::{Record, python, run, source};

fn program() -> Record {
    let record = over_stand_in(python()).arg(source("tests/cuda/paused.py"));
    record.env("PYTHONPATH", source("python"))
}

#[test]
fn a_decorated_generator_or_coroutine_gets_its_own_work_and_no_other() {
    let recording = program().run();
    let expected = [
        "between x3",
        "loader/caught x1",
        "loader/copy/first x1",
        "loader/copy/second x1",
        "request/a/a x2",
        "request/b/b x2",
        "stream/closed x1",
        "stream/token x2",
    ];
    assert_eq!(kernels(&recording), expected);
    assert_eq!(recording.output.stdout, "None\nsent\nreturned\nCancelledError\n");
    assert!(!recording.output.stderr.contains("await"), "{}", recording.output.stderr);
    let alone =
        run(program().unprofiled().env("LD_PRELOAD", RIG.join(WHEEL).join("libcupti.so.13")));
    assert_eq!(alone.assert_success().stdout, recording.output.stdout);
}

#[test]
fn a_zone_that_takes_in_another_tasks_is_warned_of_once() {
    let stderr = program().arg("undecorated").run().output.stderr;
    assert_eq!(stderr.matches("open across an `await`").count(), 1, "{stderr}");
}
