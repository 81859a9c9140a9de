//! Level Zero under the real loaders and their layers, over a test driver.

mod metrics;
mod rig;
use warpglass_tests as support;
mod zones;

use rig::{LOADERS, Loader, lengths, named};
use serde_json::json;
use support::{record_unharmed, run};

#[test]
fn kernels_copies_and_fills_have_their_sizes_and_times_and_a_refused_one_is_left_out() {
    for loader in LOADERS {
        let recording = record_unharmed(loader.scenario("every_command", "r"));
        assert_eq!(lengths(&named(&recording, "fill memory")), [5]);
        assert_eq!(lengths(&named(&recording, "copy memory")), [10]);
        let kernels = named(&recording, "work");
        assert_eq!(lengths(&kernels), [24; 3]);
        let shape = |at: usize| json!(["grid", "block", "work"].map(|key| &kernels[at].other[key]));
        assert_eq!(shape(1), json!([[2, 3, 4], [16, 2, 1], 768]));
        assert_eq!(shape(2), json!([null, [16, 2, 1], null]));
        let report = recording.report();
        assert!(report.complete && report.dropped == 0);
        assert_eq!(
            (&*report.row("work").api, report.row("copy memory").work),
            ("level-zero", Some(7680))
        );
        assert!(!recording.output.stderr.contains("driver:"), "metrics were not asked for");
    }
}

#[test]
fn each_allocation_is_owned_by_its_line_until_it_is_freed() {
    let source = support::marked::Marked::new("tests/level_zero/client.c");
    for loader in LOADERS {
        let report = loader.scenario("owners", "r").run().report();
        let held = |mark| {
            let owner = report.owners().iter().find(|it| source.is_at(&it["at"], mark)).unwrap();
            ["at_peak_bytes", "at_failure_bytes"].map(|key| owner[key].as_u64().unwrap() >> 20)
        };
        assert_eq!(["passes", "stays"].map(held), [[4, 0], [1, 1]]);
        assert_eq!(report.other["peak_memory_bytes"], 5 << 20);
        source.assert_at(&report.other["memory"]["failure"]["at"], "refused");
    }
}

#[test]
fn warpglass_may_be_installed_at_a_path_with_a_space_and_a_colon() {
    let recording = Loader::New.scenario("every_command", "r").run_from_an_awkward_path();
    assert_eq!(recording.report().row("work").calls, 3);
}

#[test]
fn each_execution_has_its_own_time_however_the_program_treats_its_events_and_lists() {
    let scenarios =
        ["host_reset", "device_reset", "destroyed_events", "replay", "replay_in_flight"];
    let cases = LOADERS.into_iter().flat_map(|loader| scenarios.map(|name| (loader, name)));
    // The old loader's validation does not know in-order lists.
    for (loader, name) in cases.chain([(Loader::New, "shared_events")]) {
        let recording = record_unharmed(loader.scenario(name, "r"));
        println!("{name} under {loader:?}");
        assert_eq!(lengths(&named(&recording, "grow")), Vec::from_iter(1..=20));
    }
}

#[test]
fn a_list_in_flight_a_thousand_times_is_timed_each_time_and_one_never_executed_is_not() {
    for loader in LOADERS {
        let recording = record_unharmed(loader.scenario("thousand_replays", "0"));
        let events = named(&recording, "work");
        assert_eq!(lengths(&events), [1; 1000]);
        assert!(events.is_sorted_by(|a, b| a.interval().1 <= b.interval().0));
        assert_eq!(recording.report().rows.len(), 1);
    }
}

#[test]
fn what_cannot_be_timed_is_counted_with_the_reason() {
    let recording = record_unharmed(Loader::New.scenario("untimeable", "r"));
    let reasons =
        |name| json!(named(&recording, name).iter().map(|e| &e.missing).collect::<Vec<_>>());
    let contested = "one recording ran twice at once";
    assert_eq!(reasons("copy memory"), json!([contested, contested, null]));
    assert_eq!(reasons("grow"), json!([contested, contested, contested]));
    assert_eq!(reasons("work"), json!(["the API forbids a timestamp there"]));
    assert_eq!(named(&recording, "copy memory")[2].queue.as_deref(), Some("copy 1.0"));
}

#[test]
fn unfinished_events_are_never_queried_in_a_way_that_blocks() {
    let record = Loader::New.scenario("in_order", "r").env("TEST_DRIVER", "converts");
    assert_eq!(lengths(&named(&record_unharmed(record), "grow")), [1, 2, 3]);
}

#[test]
fn kernels_that_signal_events_from_the_drivers_extension_are_timed() {
    let record = Loader::New.scenario("counter_based_events", "r").env("TEST_DRIVER", "converts");
    let recording = record_unharmed(record);
    assert_eq!(lengths(&named(&recording, "grow")), [1, 2, 3, 4, 5, 6]);
    assert!(recording.output.stdout.starts_with("768 960 1152 "), "its own timestamps stay");
}

#[test]
fn an_experimental_graph_counts_when_it_is_replayed_and_not_when_it_is_captured() {
    let report = record_unharmed(Loader::New.scenario("experimental_graph", "r")).report();
    let rows = report.rows.iter().filter(|row| row.kind != "zone");
    let mut rows: Vec<_> = rows.map(|row| (&*row.name, row.calls, row.missing)).collect();
    rows.sort_unstable();
    assert_eq!(rows, [("graph", 3, 0), ("grow", 1, 0)]);
}

#[test]
fn the_values_of_a_cleared_event_are_not_taken_for_a_time() {
    let recording = record_unharmed(Loader::New.scenario("early_reset", "r"));
    let reason = named(&recording, "work").remove(0).missing;
    assert_eq!(reason.as_deref(), Some(warpglass_trace::Missing::NotReported.as_str()));
}

#[test]
fn a_kernel_is_matched_by_the_name_that_the_report_shows() {
    let record = |options: &[&str]| Loader::New.scenario("mangled", "0").options(options).run();
    let report = record(&[]).report();
    let name = &*report.rows.iter().find(|row| row.name.contains("nn::gemm")).unwrap().name;
    let skipped = record(&["--skip-execution", name]);
    assert!(skipped.output.stdout.contains("work ran 0 times, grow 1"));
    let counted = record(&["--counters", "gpu-time", "--only", name]).report();
    assert!(!counted.row(name).counters.is_empty() && counted.row("grow").counters.is_empty());
}

#[test]
fn work_in_exit_handlers_and_before_an_abrupt_exit_is_kept() {
    for loader in LOADERS {
        for (name, count) in [("work_at_exit", 10), ("abrupt_exit", 5)] {
            let recording = record_unharmed(loader.scenario(name, "r"));
            assert_eq!(lengths(&named(&recording, "grow")), Vec::from_iter(1..=count), "{name}");
        }
    }
}

#[test]
fn times_cross_the_clocks_wrap_and_lie_within_the_hosts_with_or_without_calibration() {
    for (loader, driver) in [(Loader::Old, ""), (Loader::New, ""), (Loader::New, "uncalibrated")] {
        let recording = loader.scenario("long_kernels", "r").env("TEST_DRIVER", driver).run();
        let events = named(&recording, "work");
        assert_eq!(events.len(), 12);
        // A period rounded to 52 ns would be 0.16% off.
        let is_exact = |event: &support::Event| event.duration_ns().abs_diff(20_000_000) < 20_000;
        assert!(events.iter().all(is_exact), "{events:?}");
        let host = |word: &str| -> u64 {
            let mut lines = recording.output.stderr.lines();
            lines.find_map(|line| line.strip_prefix(word)?.parse().ok()).unwrap()
        };
        assert!(host("from ") <= events[0].interval().0 && events[11].interval().1 <= host("to "));
        assert!(events.is_sorted_by(|a, b| a.interval().1 <= b.interval().0));
    }
}

#[test]
fn each_tile_has_its_queue_whether_work_is_spread_over_them_or_sent_to_one() {
    for loader in LOADERS {
        let recording = record_unharmed(loader.scenario("every_command", "r1"));
        for (name, track, length) in [
            ("work (tile 0)", "compute 0.0 (tile 0)", 24),
            ("work (tile 1)", "compute 0.0 (tile 1)", 12),
        ] {
            let shares = named(&recording, name);
            assert_eq!(lengths(&shares), [length; 3]);
            assert!(shares.iter().all(|share| share.queue.as_deref() == Some(track)));
        }
        let tracks: Vec<_> = named(&recording, "work").into_iter().flat_map(|e| e.queue).collect();
        assert_eq!(tracks, [["compute 0.0"; 3], ["compute 0.0 (tile 1)"; 3]].concat());
        assert_eq!(recording.report().calls("dispatch"), 6);
    }
}

#[test]
fn many_threads_lose_nothing() {
    let recording = record_unharmed(Loader::New.scenario("threads", "0"));
    assert_eq!(lengths(&named(&recording, "work")), [1; 1200]);
}

#[test]
fn work_that_never_runs_is_named_at_exit_and_holds_nothing_up() {
    let report = record_unharmed(Loader::Old.scenario("stuck", "r")).report();
    let outcome = |name| (report.row(name).calls, report.row(name).missing);
    assert_eq!((outcome("grow"), outcome("work")), ((1, 1), (300, 0)));
}

#[test]
fn a_driver_without_optional_calls_still_gives_counts_and_an_unharmed_program() {
    for loader in LOADERS {
        for name in ["device_reset", "replay", "replay_in_flight"] {
            let record = loader.scenario(name, "r").env("TEST_DRIVER", "minimal");
            let report = record_unharmed(record.options(["--counters", "gpu-time"])).report();
            assert_eq!((report.row("grow").calls, report.row("grow").missing), (20, 20));
        }
    }
}

#[test]
fn work_outside_the_window_is_left_out() {
    for name in ["device_reset", "replay_in_flight"] {
        let record = Loader::New.scenario(name, "r").options(["--start-after", "1h"]);
        assert_eq!(record_unharmed(record).report().rows.len(), 0);
    }
}

#[test]
fn a_program_that_opens_the_loader_while_it_runs_is_recorded() {
    for loader in LOADERS {
        let record = loader.record(warpglass_tests::binary());
        let report = record.args(["doctor", "--program", "level-zero"]).run().report();
        assert_eq!((report.row("nothing").calls, report.row("nothing").missing), (16, 0));
    }
}

#[test]
fn a_program_without_level_zero_loads_none_of_it_and_keeps_its_preloads() {
    let script = "echo $LD_PRELOAD; grep -c libze_ /proc/$$/maps; true";
    let record = Loader::Old.record("sh".as_ref()).args(["-c", script]);
    let stdout = record.env("LD_PRELOAD", "libm.so.6").run().output.stdout;
    assert!(
        stdout.starts_with("libm.so.6:") && stdout.ends_with("warpglass-agent\n0\n"),
        "{stdout}"
    );
}

#[test]
fn the_self_test_passes_on_each_api_and_fails_on_a_driver_without_times() {
    let self_test =
        |driver| run(Loader::New.warpglass(&["doctor", "--self-test"]).env("TEST_DRIVER", driver));
    let section = |text: &str, api| {
        text.split("\n\n").find(|section| section.starts_with(api)).unwrap().to_owned()
    };
    let passed = self_test("");
    for api in ["vulkan", "opencl", "level-zero"] {
        assert!(section(&passed.assert_success().stdout, api).contains("self-test passed"));
    }
    assert!(passed.stdout.contains("Test GPU: 52.08 ns a tick, 32 valid bits, 2 tiles"));
    let failed = self_test("minimal");
    assert!(
        section(&failed.assert_code(1).stdout, "level-zero")
            .contains("FAILED: nothing has no time")
    );
}

#[test]
fn attach_times_what_is_launched_in_its_window_and_counts_a_list_from_before() {
    for loader in LOADERS {
        let mut server = support::standby::Server::start(loader.scenario("serve", "r"));
        for _ in 0..2 {
            server.ask("go");
            let report = server.window(&["go", "go", "go"]);
            let counts = |name| (report.row(name).calls, report.row(name).missing);
            assert_eq!([counts("work"), counts("grow")], [(6, 0), (3, 3)]);
            assert!(report.other["missing"].to_string().contains("stood-by"), "{report:?}");
        }
        assert!(server.finish().stdout.ends_with("work ran 16 times, grow 8\n"));
    }
}

#[test]
fn a_zone_of_python_holds_the_work_that_is_appended_in_it() {
    let flags = ["-shared", "-fPIC", "-lze_loader"];
    let client =
        rig::build("level-zero-client.so", &[support::source("tests/level_zero/client.c")], &flags);
    let record = Loader::Old.record(&support::python());
    let record = record.arg(support::source("tests/level_zero/python_zones.py")).arg(client);
    let recording = record.env("PYTHONPATH", support::source("python")).run();
    let (kernels, zones) = (named(&recording, "grow"), named(&recording, "all"));
    assert!(kernels.len() == 20 && kernels.iter().all(|kernel| kernel.zones == ["all"]));
    let times = Vec::from_iter(zones.iter().map(support::Event::interval));
    assert_eq!(times, [(kernels[0].interval().0, kernels[19].interval().1)]);
}
