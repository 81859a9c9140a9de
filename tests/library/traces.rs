//! The examples' traces, alone and under `record`.

use crate::support::{Event, Record, Report, example, run, warpglass};
use crate::{VALIDATION, faults_layer, program};
use std::path::PathBuf;
use tempfile::TempDir;

const FRAMES: u64 = 12;

struct Traced {
    folder: TempDir,
    stdout: String,
}

impl Traced {
    fn run(name: &str, variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = program(example(name));
        command.arg(FRAMES.to_string()).env("WARPGLASS_OUTPUT", folder.path().join("trace.wgt"));
        let stdout = run(command.envs(variables.iter().copied())).assert_success().stdout.clone();
        Self { folder, stdout }
    }

    fn trace(&self) -> PathBuf {
        self.folder.path().join("trace.wgt")
    }

    fn report(&self) -> Report {
        Report::of(&self.trace(), &[])
    }

    fn events(&self, kind: &str) -> Vec<Event> {
        let path = self.folder.path().join("events.jsonl");
        let options = ["export", "--format", "jsonl", "--host-events", "-o"];
        run(warpglass().args(options).arg(&path).arg(self.trace())).assert_success();
        let lines = std::fs::read_to_string(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        let events = lines.lines().map(|line| serde_json::from_str::<Event>(line).unwrap());
        events.filter(|event| event.kind == kind).collect()
    }
}

#[test]
fn each_example_prints_its_tree_and_writes_a_trace_that_report_reads() {
    for (name, path) in [
        ("ash_zones", &["prepare", "level 2"][..]),
        ("wgpu_zones", &["simulate", "solve", "step 2"]),
    ] {
        let traced = Traced::run(name, &[VALIDATION]);
        let innermost = path.last().unwrap();
        let line = format!("\n{}{innermost} (GPU): ", "  ".repeat(path.len()));
        assert!(
            traced.stdout.contains(&line) && !traced.stdout.contains("Validation"),
            "{}",
            traced.stdout
        );

        let report = traced.report();
        assert!(report.complete && report.dropped == 0 && report.busy_ns > 0);
        for row in path.iter().map(|name| report.row(name)) {
            assert_eq!(
                (&*row.kind, &*row.api, row.calls, row.missing),
                ("zone", "vulkan", FRAMES, 0)
            );
        }
        let zones = traced.events("zone");
        assert_eq!(zones.iter().find(|zone| zone.name == *innermost).unwrap().zones, path);
        assert_eq!(traced.events("frame").len() as u64, FRAMES);
        assert_eq!(traced.events("cpu-zone").len() as u64, FRAMES);
    }
}

#[test]
fn a_variable_switches_zones_off() {
    let traced = Traced::run("ash_zones", &[("WARPGLASS_ZONES", " Off ")]);
    assert!(!traced.stdout.contains("prepare") && traced.report().rows.is_empty());
}

#[test]
fn odd_clocks_still_place_each_zone_between_its_recording_and_the_next() {
    let layers = TempDir::new().unwrap();
    let folder = &*faults_layer(layers.path());
    for faults in [
        "bits=36,period=52.08,wrap-in=10",
        "offset=-12,drift=200",
        "no-calibration,bits=36,period=52.08,wrap-in=10,offset=12",
        "bits=40,period=0.25,offset=7",
    ] {
        let variables = [
            ("VK_LAYER_PATH", folder),
            (VALIDATION.0, "VK_LAYER_faults"),
            ("VULKAN_FAULTS", faults),
        ];
        let traced = Traced::run("ash_zones", &variables);
        let zones = traced.events("zone").into_iter().filter(|zone| zone.name == "prepare");
        let times: Vec<_> = zones.map(|zone| zone.interval()).collect();
        let recordings: Vec<_> = traced.events("cpu-zone").iter().map(Event::interval).collect();
        assert_eq!(times.len() as u64, FRAMES, "{faults}");
        // Without calibration a zone may seem early by as long as the queue took to start.
        for (frame, (start, end)) in times.into_iter().enumerate() {
            assert!(
                start + 1_000_000_000 > recordings[frame].0 && end - start > 10_000,
                "{faults}"
            );
            assert!(recordings.get(frame + 1).is_none_or(|next| end <= next.0), "{faults}");
        }
    }
}

#[test]
fn under_record_zones_and_commands_merge_and_nothing_is_counted_twice() {
    for (name, kind, zones) in [
        ("ash_zones", "fill", &["prepare", "level 1"][..]),
        ("wgpu_zones", "dispatch", &["simulate", "solve", "step 1"]),
    ] {
        // In a release build wgpu passes labels on only when asked to.
        let record = Record::new(example(name)).arg(FRAMES.to_string()).env("WGPU_DEBUG", "1");
        let recording = record.options(["--detail", "command"]).run();
        let report = recording.report();
        assert!(report.complete);
        for zone in zones {
            assert_eq!((report.row(zone).calls, report.row(zone).missing), (FRAMES, 0), "{zone}");
        }
        assert!(report.rows.iter().all(|row| !row.name.contains("warpglass")), "{name}");
        assert!(
            report.row(zones[0]).other["busy_ns"].as_u64() > Some(0),
            "{name}: the zone holds none of the work"
        );
        let events = recording.events();
        // wgpu sets itself up in its first submission.
        let is_transfer = |event: &&Event| ["copy", "fill"].contains(&&*event.kind);
        let unzoned = events.iter().filter(is_transfer).filter(|event| event.zones.is_empty());
        let own = Vec::from_iter(unzoned.filter(|event| event.other["submission"] != 1));
        assert!(own.is_empty(), "{name}: the library's own commands are listed: {own:?}");
        let inside = events.iter().filter(|event| event.kind == kind && event.zones == zones);
        assert_eq!(inside.count() as u64, FRAMES, "{name}");
        let outermost =
            events.iter().filter(|event| event.kind == "zone" && event.name == zones[0]);
        assert_eq!(outermost.count() as u64, FRAMES, "{name}");
        let submitted =
            events.iter().filter(|event| event.kind == "submit").map(Event::duration_ns);
        assert!(report.busy_ns <= submitted.sum(), "{name}: zones added to the busy time");
    }
}
