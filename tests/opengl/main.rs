//! OpenGL and OpenGL ES on Mesa's llvmpipe and zink, and the library that is preloaded for them.

#![cfg(target_os = "linux")]

mod captures;
mod containers;
mod contexts;
mod features;
mod preload;
mod programs;
mod traps;
mod work;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use support::{Record, Recording, Report};
use warpglass_tests as support;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Driver {
    Llvmpipe,
    /// Over lavapipe. Its timestamps enclose every kind of work.
    Zink,
}

const DRIVERS: [Driver; 2] = [Driver::Llvmpipe, Driver::Zink];

static SCENARIOS: LazyLock<PathBuf> =
    LazyLock::new(|| compile("scenarios", "scenarios", &["-g", "-lEGL", "-lGL", "-lpthread"]));

impl Driver {
    fn record(self, program: impl AsRef<OsStr>) -> Record {
        let record = Record::new(program).on_lavapipe().env("LIBGL_ALWAYS_SOFTWARE", "1");
        match self {
            Self::Llvmpipe => record.env("GALLIUM_DRIVER", "llvmpipe"),
            Self::Zink => {
                record.env("GALLIUM_DRIVER", "zink").env("MESA_LOADER_DRIVER_OVERRIDE", "zink")
            }
        }
    }

    /// Records a scenario of `programs/scenarios.c`.
    fn scenario(self, arguments: &str) -> Record {
        self.record(&*SCENARIOS).args(arguments.split(' '))
    }
}

/// Compiles one of the programs to `output`, in a folder that the tests share.
fn compile(name: &str, output: &str, flags: &[&str]) -> PathBuf {
    // Each test may be a process of its own, so a finished file is moved into place.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("opengl");
    std::fs::create_dir_all(&folder).unwrap();
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let (built, mut command) = (scratch.path().join(output), std::process::Command::new("cc"));
    command.args(["-Wall", "-o"]).arg(&built).arg(source(&format!("{name}.c")));
    support::run(command.args(flags)).assert_success();
    std::fs::rename(built, folder.join(output)).unwrap();
    folder.join(output)
}

fn source(name: &str) -> PathBuf {
    support::source("tests/opengl/programs").join(name)
}

/// Records a program, which must print what it prints without us, but for its times.
#[track_caller]
fn unharmed(record: Record) -> (Recording, Report) {
    let lines = |text: &str| {
        Vec::from_iter(text.lines().filter(|it| !it.starts_with("time ")).map(str::to_owned))
    };
    let expected = support::run(&mut record.unprofiled());
    let recording = record.run();
    assert_eq!(lines(&recording.output.stdout), lines(&expected.assert_success().stdout));
    let report = recording.report();
    assert!(report.complete && report.dropped == 0, "{}", recording.output.stderr);
    (recording, report)
}

/// The calls of a row, and how many of them have no time, or none of their own.
#[track_caller]
fn counts(report: &Report, name: &str) -> [u64; 3] {
    let row = report.row(name);
    [row.calls, row.missing, row.grouped]
}

/// Each pass's name with its calls and those that have no time.
fn passes(report: &Report) -> Vec<(&str, u64, u64)> {
    let mut passes =
        Vec::from_iter(report.rows_of("pass").map(|it| (&*it.name, it.calls, it.missing)));
    passes.sort_unstable();
    passes
}
