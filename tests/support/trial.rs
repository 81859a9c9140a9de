//! Running a scenario under `record`, with validation and perhaps faults beneath our layer.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use crate::subject::lavapipe_in;
use crate::{Event, Record, Recording, Report};

pub const VALIDATION: &str = "VK_LAYER_KHRONOS_validation";
pub const FAULTS: &str = "VK_LAYER_WARPGLASS_faults";
const SYSTEM: &str = "/usr/share/vulkan";

/// How far a reported time may be from the truth when calibration works. lavapipe's own
/// deviation is a few microseconds, unless the calibrating thread is preempted every time.
pub const CLOCK_SLACK_NS: u64 = 500_000;

/// A detail level and a way of reading results back.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub detail: &'static str,
    pub readback: &'static str,
}

/// What a user of lavapipe gets by default.
pub const DEFAULT: Mode = Mode { detail: "auto", readback: "copy" };

/// The given details, each with both readbacks. Each is announced, to place a failure.
pub fn modes(details: &'static [&'static str]) -> impl Iterator<Item = Mode> {
    (details.iter())
        .flat_map(|&detail| ["copy", "host"].map(|readback| Mode { detail, readback }))
        .inspect(|mode| println!("{mode:?}"))
}

pub fn all_modes() -> impl Iterator<Item = Mode> {
    modes(&["submit", "auto", "command"])
}

/// The modes in which a command between two barriers has a time of its own.
pub fn fine_modes() -> impl Iterator<Item = Mode> {
    modes(&["auto", "command"])
}

pub fn readbacks() -> impl Iterator<Item = Mode> {
    modes(&["auto"])
}

/// Records a program on the system's lavapipe, even where there is a real GPU.
pub fn on_lavapipe(program: impl AsRef<OsStr>) -> Record {
    Record::new(program).on_lavapipe()
}

pub fn scenarios() -> PathBuf {
    crate::example("vulkan-scenarios")
}

/// Records a scenario with no other layer.
pub fn scenario(name: &str) -> Record {
    on_lavapipe(scenarios()).arg(name)
}

/// A scenario under validation.
pub struct Trial {
    record: Record,
    /// Names and manifest folders, topmost first: loaders go by one order or the other.
    layers: Vec<(&'static str, PathBuf)>,
    newer: bool,
}

impl Trial {
    pub fn new(name: &str, mode: Mode) -> Self {
        Self::of(scenario(name), mode)
    }

    pub fn of(record: Record, mode: Mode) -> Self {
        Self {
            record: (record.options(["--detail", mode.detail]))
                .env("WARPGLASS_VULKAN_READBACK", mode.readback),
            layers: vec![(VALIDATION, Path::new(SYSTEM).join("explicit_layer.d"))],
            newer: false,
        }
    }

    /// Uses the recent lavapipe and validation layer.
    pub fn newer(mut self) -> Self {
        let share = crate::tool("lvp/share/vulkan");
        self.record = (self.record.env("VK_DRIVER_FILES", lavapipe_in(&share)))
            .env("LD_LIBRARY_PATH", crate::tool("lvp/lib"));
        self.layers[0].1 = share.join("explicit_layer.d");
        self.newer = true;
        self
    }

    /// Puts the fault layer beneath validation, which so judges us by what that layer claims.
    pub fn faults(mut self, faults: &str) -> Self {
        let folder = self.record.folder().join("faults");
        let manifest = serde_json::json!({
            "file_format_version": "1.1.2",
            "layer": {
                "name": FAULTS,
                "type": "GLOBAL",
                "library_path": crate::example_library("vulkan-faults"),
                "api_version": "1.4.0",
                "implementation_version": "1",
                "description": "Injects faults",
            },
        });
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("layer.json"), manifest.to_string()).unwrap();
        self.record =
            (self.record.env("VULKAN_FAULTS", faults)).env("VULKAN_FAULTS_LOG", folder.join("log"));
        self.layers.push((FAULTS, folder));
        self
    }

    /// Puts the fault layer above validation instead.
    pub fn swapped(mut self) -> Self {
        self.layers.reverse();
        self
    }

    /// The same program on the same driver, without us and without the layers.
    pub fn unprofiled(&self) -> std::process::Command {
        self.record.unprofiled()
    }

    /// The recording to make, for tests that judge the validation layer's output themselves.
    pub fn into_record(self) -> Record {
        let (names, folders): (Vec<_>, Vec<_>) = self.layers.into_iter().unzip();
        let (switch, on) = match self.newer {
            true => ("VK_LAYER_VALIDATE_SYNC", "1"),
            false => {
                ("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")
            }
        };
        (self.record.env("VK_INSTANCE_LAYERS", names.join(":")))
            .env("VK_LAYER_PATH", std::env::join_paths(folders).unwrap())
            .env(switch, on)
    }

    /// Records it. It must succeed, and draw no validation message that it does not draw alone.
    #[track_caller]
    pub fn run(self) -> Outcome {
        let record = self.into_record();
        let mut unprofiled = record.unprofiled();
        let outcome = Outcome::of(record.run());
        let messages = validation_messages(&outcome.output.stdout);
        if !messages.is_empty() {
            let own =
                validation_messages(&crate::run(unprofiled.env_remove("VULKAN_FAULTS_LOG")).stdout);
            let new: Vec<_> = messages.difference(&own).collect();
            let mut lines = outcome
                .output
                .stdout
                .lines()
                .skip_while(|line| !new.iter().any(|id| line.contains(*id)));
            let first: Vec<_> = lines.by_ref().take(6).collect();
            assert!(new.is_empty(), "new validation messages {new:?}:\n{}", first.join("\n"));
        }
        outcome
    }
}

/// The identifiers of the validation layer's errors and warnings.
pub fn validation_messages(stdout: &str) -> BTreeSet<String> {
    let identifier = |line: &str| {
        let (_, rest) = line.split_once("Validation ")?;
        let (_, rest) = rest.split_once(": [ ")?;
        Some(rest.split_once(" ]")?.0.to_owned())
    };
    stdout.lines().filter_map(identifier).collect()
}

/// A recording, with its report.
pub struct Outcome {
    recording: Recording,
    pub report: Report,
}

impl Deref for Outcome {
    type Target = Recording;

    fn deref(&self) -> &Recording {
        &self.recording
    }
}

impl Outcome {
    /// The kernels that are timed as at `auto`, and why.
    pub fn fallbacks(&self) -> Vec<[&str; 2]> {
        let list = self.report.other["fallbacks"].as_array().unwrap();
        list.iter().map(|it| ["name", "reason"].map(|key| it[key].as_str().unwrap())).collect()
    }

    /// `name` ran `calls` times, and each has a time of its own from the shader's clock.
    #[track_caller]
    pub fn assert_clocked(&self, name: &str, calls: u64) {
        self.assert_row(name, calls, 0, 0);
        assert!(!self.report.row(name).other["overlap"].is_null(), "{}", self.output.stderr);
        assert!(!self.output.stderr.contains("Some dispatches"), "{}", self.output.stderr);
        let events = self.named(name);
        assert!(
            events.len() as u64 == calls && events.iter().all(|it| it.count == 1),
            "{events:#?}"
        );
    }

    /// The modules that reached the fault layer with our clock in them.
    pub fn rewritten_modules(&self) -> Vec<PathBuf> {
        const EXTENSION: &[u8] = b"SPV_KHR_shader_clock";
        let files = std::fs::read_dir(self.folder.path().join("faults")).unwrap();
        let has_clock = |path: &PathBuf| {
            std::fs::read(path).unwrap().windows(EXTENSION.len()).any(|bytes| bytes == EXTENSION)
        };
        files.map(|entry| entry.unwrap().path()).filter(has_clock).collect()
    }

    #[track_caller]
    pub fn of(recording: Recording) -> Self {
        let report = recording.report();
        assert!(report.busy_ns <= report.wall_ns, "{report:#?}");
        Self { recording, report }
    }

    /// The numbers that the scenario printed after `word`.
    pub fn printed(&self, word: &str) -> Vec<u64> {
        numbers_after(word, &self.output.stdout)
    }

    /// The numbers that the fault layer logged after `word`.
    pub fn logged(&self, word: &str) -> Vec<u64> {
        let log = std::fs::read_to_string(self.folder.path().join("faults/log"));
        numbers_after(word, &log.unwrap_or_default())
    }

    /// The names of the work that never finished.
    pub fn in_flight(&self) -> Vec<&str> {
        let list = self.report.other["in_flight"].as_array().unwrap();
        list.iter().map(|work| work["name"].as_str().unwrap()).collect()
    }

    /// The events called `name`, by start time.
    pub fn named(&self, name: &str) -> Vec<Event> {
        let mut events = self.events();
        events.retain(|event| event.name == name);
        events.sort_by_key(|event| event.start_ns);
        events
    }

    /// `name` ran exactly `calls` times, of which `missing` and `grouped` have no time of their own.
    #[track_caller]
    pub fn assert_row(&self, name: &str, calls: u64, missing: u64, grouped: u64) {
        let row = self.report.row(name);
        assert_eq!(
            (row.calls, row.missing, row.grouped),
            (calls, missing, grouped),
            "{row:#?}\n{}",
            self.output.stderr
        );
    }

    /// `name` ran exactly `calls` times, each between barriers, and is timed as `mode` promises.
    #[track_caller]
    pub fn assert_timed(&self, name: &str, calls: u64, mode: Mode) {
        let row = self.report.row(name);
        let grouped = if mode.detail == "submit" { row.grouped } else { 0 };
        self.assert_row(name, calls, 0, grouped);
    }

    /// The trace is whole, and has as many dispatches as the device itself counted.
    #[track_caller]
    pub fn assert_all_counted(&self) {
        assert!(self.report.complete && self.report.dropped == 0, "{:#?}", self.report);
        assert_eq!([self.report.calls("dispatch")], self.printed("executed")[..]);
    }

    /// Every timed command lies between a submission and the return of its wait.
    #[track_caller]
    pub fn assert_bracketed(&self, slack_ns: u64) {
        // On a busy machine every calibration may be interrupted, which the report's bound shows.
        let slack_ns = slack_ns.max(self.report.other["clock_error_ns"].as_u64().unwrap_or(0));
        let brackets = self.printed("bracket");
        let mut events = self.events();
        events.retain(|event| {
            ["dispatch", "draw", "pass", "group", "submit"].contains(&&*event.kind)
        });
        events.retain(|event| event.missing.is_none());
        assert!(!events.is_empty(), "nothing was timed:\n{}", self.output.stderr);
        for event in events {
            let (start, end) = event.interval();
            let holds = |pair: &[u64]| pair[0] <= start + slack_ns && end <= pair[1] + slack_ns;
            assert!(brackets.chunks(2).any(holds), "{event:?} is outside {brackets:?}");
        }
    }
}

pub fn numbers_after(word: &str, text: &str) -> Vec<u64> {
    (text.lines().filter_map(|line| line.strip_prefix(word)?.strip_prefix(' ')))
        .flat_map(|rest| rest.split(' ').map(|number| number.parse().unwrap()))
        .collect()
}

/// Events, sorted by start, each end before the next starts.
#[track_caller]
pub fn assert_one_after_another(events: &[Event]) {
    for pair in events.windows(2) {
        let (earlier, later) = (pair[0].interval(), pair[1].interval());
        assert!(earlier.1 <= later.0 && earlier.0 < later.0, "{pair:#?}");
    }
}
