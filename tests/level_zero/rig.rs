//! The test driver and its client, under the real loaders with their validation layers on.

use crate::support::{Event, Record, Recording, run, source, tool, warpglass};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Debian's loader, or conda-forge's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loader {
    Old,
    New,
}

pub const LOADERS: [Loader; 2] = [Loader::Old, Loader::New];

/// Compiles into a file that is then moved into place, since each test may be a process of its own.
pub fn build(name: &str, sources: &[PathBuf], flags: &[&str]) -> PathBuf {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let built = folder.path().join(name);
    let mut command = Command::new("cc");
    run(command
        .args(["-g", "-Wall", "-Werror", "-pthread", "-o"])
        .arg(&built)
        .args(sources)
        .args(flags))
    .assert_success();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::rename(built, &path).unwrap();
    path
}

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    // The old loader insists on every table, so those that the driver leaves out are empty.
    let mut stubs = String::new();
    for api in ["ze", "zet", "zes"] {
        let header = std::fs::read_to_string(format!("/usr/include/level_zero/{api}_ddi.h"));
        for line in header.expect("run `scripts/setup test`").lines() {
            if line.starts_with(api) && line.ends_with("ProcAddrTable(") {
                stubs += &format!("__attribute__((weak)) int {line}) {{ return 0; }}\n");
            }
        }
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, stubs).unwrap();
    let part = |name| source(&format!("tests/level_zero/driver/{name}.c"));
    let sources = [part("core"), part("metrics"), file.path().to_owned()];
    build("libze_test_driver.so", &sources, &["-shared", "-fPIC", "-Wl,-Bsymbolic"])
});

impl Loader {
    pub fn variables(self) -> Vec<(&'static str, OsString)> {
        let mut variables = vec![
            ("ZE_ENABLE_ALT_DRIVERS", DRIVER.clone().into()),
            ("ZE_ENABLE_VALIDATION_LAYER", "1".into()),
            ("ZE_ENABLE_PARAMETER_VALIDATION", "1".into()),
        ];
        if self == Self::New {
            variables.push(("LD_LIBRARY_PATH", tool("ze/lib").into()));
        }
        variables
    }

    pub fn record(self, program: &Path) -> Record {
        let set = |record: Record, (name, value)| record.env(name, value);
        self.variables().into_iter().fold(Record::new(program), set)
    }

    /// A scenario of the client, on the devices that `on` names.
    pub fn scenario(self, name: &str, on: &str) -> Record {
        static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| {
            build("level-zero-client", &[source("tests/level_zero/client.c")], &["-lze_loader"])
        });
        self.record(&CLIENT).args([name, on])
    }

    pub fn warpglass(self, arguments: &[&str]) -> Command {
        let mut command = warpglass();
        command.envs(self.variables()).args(arguments);
        command
    }
}

/// The events called `name`, in the order that they ran.
pub fn named(recording: &Recording, name: &str) -> Vec<Event> {
    let mut events = recording.events();
    events.retain(|event| event.name == name);
    events.sort_by_key(|event| event.start_ns);
    events
}

/// Each event's length in the driver's unit of 10 µs, which it must be within 1% of a multiple of.
#[track_caller]
pub fn lengths(events: &[Event]) -> Vec<u64> {
    let length = |event: &Event| {
        let units = event.duration_ns() as f64 / 10_000.0;
        assert!((units / units.round() - 1.0).abs() < 0.01, "{event:?}");
        units.round() as u64
    };
    events.iter().map(length).collect()
}
