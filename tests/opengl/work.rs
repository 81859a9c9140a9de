//! What is recorded, and under which names.

use crate::Driver::{Llvmpipe, Zink};
use crate::support::trial::numbers_after;
use crate::support::{self, Recording};
use crate::{DRIVERS, counts, passes, unharmed};

fn host_calls(recording: &Recording, kind: &str, name: &str) -> usize {
    let mut export = support::warpglass();
    export.arg("export").arg(&recording.trace).args(["--format=jsonl", "--host-events", "-o-"]);
    let lines = support::run(&mut export).stdout;
    let events = lines.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    events.filter(|event| event["kind"] == kind && event["name"] == name).count()
}

#[test]
fn passes_draws_zones_and_frames_are_counted_and_named_on_gl_and_gles() {
    for (driver, arguments) in [(Llvmpipe, "frames"), (Llvmpipe, "frames es"), (Zink, "frames")] {
        let (recording, report) = unharmed(driver.scenario(arguments));
        let names = ["64x64 pass: sky", "64x64 pass: sky #2", "overlay", "shadows"];
        assert_eq!(passes(&report), names.map(|name| (name, 10, 0)), "{driver:?} {arguments}");
        assert_eq!((counts(&report, "sky")[0], report.row("sky").work), (50, Some(150)));
        assert_eq!(report.calls("draw"), 60);
        assert_eq!(counts(&report, "glClear"), [10, 0, 0]);
        assert_eq!(counts(&report, "glBufferSubData"), [10, 0, 10]);
        assert_eq!(counts(&report, "frame"), [10, 0, 0]);
        assert!(report.rows.iter().all(|row| row.api == "opengl"), "{:#?}", report.rows);

        assert_eq!(recording.events_of("frame").len(), 10);
        assert_eq!(host_calls(&recording, "wait", "eglSwapBuffers"), 10);
        assert_eq!(host_calls(&recording, "compile", "glLinkProgram"), 2);
        let (zones, mut overlays) = (recording.events_of("zone"), recording.events_of("pass"));
        overlays.retain(|pass| pass.name == "overlay");
        for (index, pass) in overlays.iter().enumerate() {
            assert_eq!(pass.zones, ["frame", "overlay"]);
            assert_eq!(pass.other["frame"], index + 1);
            let (inner, outer) = (pass.interval(), zones[2 * index + 1].interval());
            assert!(outer.0 <= inner.0 && inner.1 <= outer.1, "{pass:?} {zones:?}");
        }
    }
}

#[test]
fn an_unlabelled_program_has_one_name_in_every_run_and_on_every_driver() {
    let [first, second] = DRIVERS.map(|driver| {
        let report = driver.scenario("frames").run().report();
        let row = report.rows_of("draw").find(|row| row.name != "sky").unwrap();
        assert_eq!((row.calls, row.work), (10, Some(60)));
        row.name.clone()
    });
    assert!(first == second && first.starts_with("program "), "{first} {second}");
}

#[test]
fn pipelines_and_deleted_programs_keep_their_labels() {
    for driver in DRIVERS {
        let (_, report) = unharmed(driver.scenario("pipelines"));
        assert_eq!(
            ["skin + toon", "hero", "deleted"].map(|name| report.row(name).calls),
            [1, 2, 4]
        );
        assert_eq!(report.row("deleted").work, Some(18));
    }
}

#[test]
fn dispatches_and_copies_are_timed_unless_the_drivers_timestamps_miss_them() {
    for driver in DRIVERS {
        let (recording, report) = unharmed(driver.scenario("commands"));
        for (name, calls, work) in [
            ("count", 3, Some(3 * 6 * 32)),
            ("glBufferData", 1, Some(1 << 17)),
            ("glGetBufferSubData", 1, Some(4)),
            ("glTexSubImage2D", 1, Some(128)),
            ("glBlitFramebuffer", 1, None),
            ("glReadPixels", 2, Some(20)),
        ] {
            let (row, missing) = (report.row(name), if driver == Llvmpipe { calls } else { 0 });
            assert_eq!(
                (row.calls, row.work, row.missing),
                (calls, work, missing),
                "{driver:?} {name}"
            );
        }
        assert_eq!(counts(&report, "glClearBufferfv"), [1, 0, 0]);
        assert_eq!(recording.output.stderr.contains("do not enclose"), driver == Llvmpipe);
        // One of the two reads goes to a buffer.
        for name in ["glReadPixels", "glGetBufferSubData", "glFinish"] {
            assert_eq!(host_calls(&recording, "wait", name), 1, "{name}");
        }
    }
}

#[test]
fn a_pass_lies_between_the_programs_own_timestamps_inside_and_outside_it() {
    let (recording, report) = unharmed(Zink.scenario("own_timers"));
    let [inside, outside] = numbers_after("time", &recording.output.stdout)[..] else { panic!() };
    let ours = report.row("scene").total_ns.unwrap() as f64;
    // The reader may stretch a device's clock a little, to fit the host's.
    assert!(
        inside as f64 * 0.99 <= ours && ours <= outside as f64 * 1.01,
        "{inside} {ours} {outside}"
    );
}

#[test]
fn a_sleep_inside_a_pass_is_not_llvmpipes_time() {
    let (recording, report) = unharmed(Llvmpipe.scenario("sleeps"));
    let awake = numbers_after("time", &recording.output.stdout)[0];
    let ours = report.rows_of("pass").find(|row| row.name == "slept").unwrap().total_ns.unwrap();
    let error = report.other["clock_error_ns"].as_u64().unwrap();
    assert!(0 < ours && ours <= awake + awake / 100 + error, "{ours} {awake}");
}

#[test]
fn at_detail_command_each_draw_has_a_time_inside_its_pass() {
    for driver in DRIVERS {
        let (recording, report) =
            unharmed(driver.scenario("frames").options(["--detail", "command"]));
        assert_eq!(counts(&report, "sky"), [50, 0, 0], "{driver:?}");
        assert_eq!(counts(&report, "shadows"), [10, 0, 0]);
        let passes = recording.events_of("pass");
        for (start, end) in recording.events_of("draw").iter().map(support::Event::interval) {
            assert!(
                passes.iter().any(|pass| pass.interval().0 <= start && end <= pass.interval().1)
            );
        }
    }
}

#[test]
fn a_budget_keeps_counts_exact_and_times_a_sample() {
    let (_, report) = unharmed(Llvmpipe.scenario("many_frames").options(["--budget", "0.001%"]));
    assert_eq!(
        (report.calls("draw"), report.calls("pass"), report.calls("zone")),
        (2400, 1600, 800)
    );
    let unsampled: u64 =
        report.rows_of("pass").map(|row| row.other["unsampled"].as_u64().unwrap()).sum();
    let missing: u64 = report.rows_of("pass").map(|row| row.missing).sum();
    assert!(unsampled > 800 && unsampled == missing, "{unsampled} {missing}");
}

#[test]
fn nothing_is_recorded_before_its_time() {
    let (recording, report) =
        unharmed(Llvmpipe.scenario("frames").options(["--start-after", "1h"]));
    assert!(report.rows.is_empty() && recording.events_of("frame").is_empty(), "{report:#?}");
}

#[test]
fn memory_is_that_of_the_objects_that_exist() {
    let (_, report) = unharmed(Llvmpipe.scenario("memory"));
    let (buffer, levels, cube, samples) =
        (100_000, 8 * (64 * 64 + 32 * 32), 6 * 4 * 256, 4 * 4 * 1024);
    assert_eq!(report.other["peak_memory_bytes"], buffer + levels + cube + samples);
    let (_, report) = unharmed(Llvmpipe.scenario("named_storage"));
    assert_eq!(report.other["peak_memory_bytes"], cube + 4 * (8 * 8 * 8 + 4 * 4 * 4));
}

#[test]
fn a_pass_is_called_by_its_viewport_however_that_was_set() {
    let (_, report) = unharmed(Llvmpipe.scenario("viewports"));
    let sizes = ["10x11", "20x21", "30x31", "40x41", "50x51"];
    let names = Vec::from_iter(passes(&report).iter().map(|pass| pass.0));
    assert_eq!(names, sizes.map(|size| format!("{size} pass: sky")));
}

#[test]
fn angle_is_recorded_as_vulkan_unless_it_is_a_library() {
    let program = crate::compile("angle", "angle", &["-lvulkan"]);
    let library = crate::compile("angle", "libGLESv2.so", &["-shared", "-fPIC", "-lvulkan"]);
    for (loaded, fills) in [("libGLESv2.so.2".as_ref(), 1), (library.as_os_str(), 0)] {
        let report = Llvmpipe.record(&program).env("LD_PRELOAD", loaded).run().report();
        assert_eq!(report.calls("fill"), fills, "{loaded:?}");
    }
}

#[test]
fn the_summary_names_the_program_behind_a_wrapper() {
    let recording = Llvmpipe.record("env").arg(&*crate::SCENARIOS).arg("unflushed").run();
    recording.output.assert_says("env, GPU work in scenarios");
    assert!(!Llvmpipe.scenario("unflushed").run().output.stderr.contains("GPU work in"));
}

#[test]
fn work_through_zink_is_vulkan_only_if_opengl_is_not_recorded() {
    let report = Zink.scenario("frames").options(["--api", "vulkan"]).run().report();
    assert!(report.calls("draw") > 0 && report.rows.iter().all(|row| row.api == "vulkan"));
}

#[test]
fn the_self_tests_program_gives_its_known_answers() {
    for driver in DRIVERS {
        let record = driver.record(support::binary()).args(["doctor", "--program", "opengl"]);
        let (_, report) = unharmed(record);
        assert_eq!(counts(&report, "count"), [16, if driver == Llvmpipe { 16 } else { 0 }, 0]);
    }
}
