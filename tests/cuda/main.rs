//! CUDA from end to end, without a GPU. `scripts/check-cuda` runs the checks in `gpu/` on a real one.

mod captures;
mod counters;
mod drivers;
mod lines;
mod operators;
mod paused;
mod rig;
mod stacks;
use warpglass_tests as support;

use rig::{RIG, WHEEL, kernels, note, over_stand_in, scenario};
use serde_json::{Value, json};
use std::process::Stdio;
use support::{
    Record, Recording, Report, Running, python, run, source, tool, wait_until, warpglass,
};

/// The kind and name of each thing that the program's threads did.
fn host_events(recording: &Recording) -> Vec<String> {
    let mut export = warpglass();
    export.arg("export").arg(&recording.trace).args(["--format=jsonl", "--host-events", "-o-"]);
    let lines = run(&mut export).assert_success().stdout.clone();
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let describe = |event: Value| {
        format!("{} {}", event["kind"].as_str().unwrap(), event["name"].as_str().unwrap())
    };
    events.filter(|event| !event["thread"].is_null()).map(describe).collect()
}

#[test]
fn every_kernel_is_reported_with_its_shape_and_only_waits_are_traced() {
    let recording = scenario("plain").run();
    let report = recording.report_by("shape");
    let row = report.row("blur(float*, int)");
    assert!(report.complete);
    assert_eq!((row.calls, row.missing, &*row.api), (3000, 0, "cuda"));
    assert_eq!(row.work, Some(3000 * 8 * 256));
    assert!(row.mean_ns.unwrap().abs_diff(1000) <= 10, "{row:?}");
    assert_eq!((&row.other["grid"], &row.other["block"]), (&json!([4, 2, 1]), &json!([256, 1, 1])));
    assert_eq!(
        row.other["attributes"],
        json!({"registers": "64", "theoretical-occupancy": "50%", "occupancy-limit": "registers"})
    );
    assert_eq!(report.other["devices"][0]["uuid"], "000102030405060708090a0b0c0d0e0f");
    assert_eq!(host_events(&recording), ["wait cuCtxSynchronize"]);
}

#[test]
fn host_calls_shows_each_call_once_under_the_name_that_the_program_used() {
    let mut calls = host_events(&scenario("plain").options(["--host-calls"]).run());
    assert_eq!(calls.len(), 3001);
    calls.dedup();
    assert_eq!(calls, ["submit-call cudaLaunchKernel", "wait cudaDeviceSynchronize"]);
}

#[test]
fn kernels_lie_in_the_nvtx_ranges_of_their_launch_in_every_form_of_nvtx() {
    let recording = scenario("ranges").run();
    assert_eq!(
        kernels(&recording),
        [
            "NCCL:reduce/bad \u{fffd} \"name\"/nested x2",
            "bad \u{fffd} \"name\"/crossed x1",
            "bare x1",
            "before CUDA/early x1",
            "handed over/started x1",
            "left open/captured/replayed x3",
            "wörker/threaded x1",
        ]
    );
    assert_eq!(recording.output.stdout, "0 1\n");
    let report = recording.report();
    assert_eq!((report.row("captured").calls, report.row("left open").calls), (3, 1));
    let host = host_events(&recording);
    let idle = ["cpu-zone closed early", "cpu-zone launches nothing"];
    for expected in
        ["mark halfway", "cpu-zone left open", "submit-call cuGraphLaunch"].into_iter().chain(idle)
    {
        assert!(host.iter().any(|event| event == expected), "{expected} in {host:?}");
    }
}

#[test]
fn python_zones_nest_recurse_and_close_on_exceptions() {
    let record = over_stand_in(python()).arg(source("tests/cuda/zones.py"));
    let record = record.env("PYTHONPATH", source("python"));
    let mut unprofiled = record.unprofiled();
    let alone = run(unprofiled.env("LD_PRELOAD", RIG.join(WHEEL).join("libcupti.so.13")));
    let recording = record.run();
    assert_eq!(
        kernels(&recording),
        ["bare x1", "größe \0 ?/raising x1", "recurse/recurse/deep x1", "task/awaited x1"]
    );
    assert!(recording.output.stdout.starts_with("recurse 42 a zone needs a name"));
    assert_eq!(alone.assert_success().stdout, recording.output.stdout);
}

#[test]
fn between_keeps_only_what_the_program_asks_for() {
    let between = ["--between", "cuda-profiler"];
    let recording = scenario("between").options(between).run();
    assert_eq!(kernels(&recording), ["inside x4"]);
    let trace = warpglass_trace::Trace::open(&recording.trace).unwrap();
    assert!(trace.catalogs().iter().any(|catalog| !catalog.pauses().is_empty()));
    assert_eq!(kernels(&scenario("between").run()), ["inside x4", "outside x4"]);
    let never = scenario("plain").env("WARPGLASS_BETWEEN", " CUDA_profiler").run();
    assert_eq!(kernels(&never), [""; 0]);
    assert!(note(&never, "never-started").contains("cudaProfilerStart"));
    let wrong = scenario("plain").options(["--between", "nvtx"]).run_unchecked();
    wrong.output.assert_code(2).assert_says("expected cuda-profiler");
}

#[test]
fn work_outside_the_window_is_left_out() {
    for (window, kept) in [("--start-after=1h", 0), ("--duration=1ns", 0), ("--duration=1h", 1)] {
        assert_eq!(kernels(&scenario("plain").options([window]).run()).len(), kept, "{window}");
    }
}

/// Starts a program whose sixth kernel hangs, and waits until its trace satisfies `is_ready`.
fn hang(is_ready: impl Fn(&Report) -> bool) -> (Record, Running) {
    let record = scenario("hang");
    let running = Running::start(record.command().stdin(Stdio::piped()));
    running.wait_for_stdout("waiting");
    wait_until("the trace has caught up", || is_ready(&Report::of(&record.trace(), &[])));
    (record, running)
}

#[test]
fn kernels_before_a_hung_one_survive_a_kill() {
    let (record, mut running) = hang(|report| report.calls("dispatch") == 5);
    running.signal_group(libc::SIGKILL);
    let recording = record.finish(running.wait());
    assert_eq!(kernels(&recording), ["finished x5"]);
    assert!(!recording.report().complete);
}

#[test]
fn a_kernel_that_runs_at_exit_has_no_time_and_those_read_early_count_once() {
    let (record, mut running) = hang(|report| report.calls("dispatch") == 5);
    drop(running.child.stdin.take());
    let recording = record.finish(running.wait());
    assert_eq!(kernels(&recording), ["finished x5", "hung x1"]);
    let hung = recording.events_of("dispatch").pop().unwrap();
    assert_eq!(hung.missing.as_deref(), Some("still in flight when recording ended"));
}

#[test]
fn nvml_gives_the_tracks_that_it_has_and_warns_of_throttling() {
    let (record, mut running) =
        hang(|report| report.other["notes"].to_string().contains("throttled"));
    drop(running.child.stdin.take());
    let recording = record.finish(running.wait());
    assert!(note(&recording, "throttled").contains("Stand-in GPU reached its power limit"));
    let report = recording.report();
    let tracks = report.other["tracks"].as_array().unwrap().iter();
    let mut peaks: Vec<_> =
        tracks.map(|track| (track["name"].as_str(), track["max"].as_f64())).collect();
    peaks.sort_by_key(|&(name, _)| name);
    let expected = [("memory-used", 4096.0), ("power", 350.5), ("sm-clock", 1400.0)];
    assert_eq!(peaks, expected.map(|(name, peak)| (Some(name), Some(peak))));
}

#[test]
fn a_profiler_of_the_programs_own_gets_all_its_records_and_then_recording_resumes() {
    for program in ["program", "bound", "lazy"] {
        let recording = over_stand_in(RIG.join(program)).arg("own").run();
        assert_eq!(recording.output.stdout, "0 7 3 2 0\n", "{program}");
        assert_eq!(
            kernels(&recording),
            ["zone/after x4", "zone/before x5", "zone/between x2", "zone/watched x1"],
            "{program}"
        );
        let report = recording.report();
        assert!(report.rows.iter().all(|row| row.missing == 0) && report.dropped == 10);
        let mut events = recording.events_of("dispatch");
        events.sort_by_key(|event| event.interval());
        assert!(events.is_sorted_by_key(|event| event.other["submission"].as_u64()));
        assert!(note(&recording, "cuda-stepped-aside").contains("torch.profiler"));
    }
}

#[test]
fn a_profiler_that_came_first_is_named_and_left_alone() {
    let recording = over_stand_in(RIG.join("bound")).arg("taken").run();
    assert!(note(&recording, "cuda-unavailable").contains("another profiler"));

    let injected = || Record::new("printenv").arg("CUDA_INJECTION64_PATH");
    let injected = || injected().env("CUDA_INJECTION64_PATH", "/opt/nsight/tool.so");
    let output = injected().run().output;
    assert_eq!(output.assert_says("one profiler at a time").stdout, "/opt/nsight/tool.so\n");
    injected().options(["--api", "cuda"]).run_unchecked().output.assert_code(2);
}

#[test]
fn records_that_cupti_dropped_are_counted() {
    let recording = scenario("drops").run();
    assert_eq!(recording.report().dropped, 12);
    recording.output.assert_says("CUPTI had no room");
}

#[test]
fn a_forked_child_adds_nothing_and_ranks_are_named() {
    let ranks = r#"RANK=0 "$0" fork & SLURM_PROCID=1 "$0" fork; wait"#;
    let recording = over_stand_in("sh").args(["-c", ranks]).arg(RIG.join("program")).run();
    assert_eq!(kernels(&recording), ["parent/after x4", "parent/before x4"]);
    let events = recording.events_of("dispatch");
    assert_eq!(events.iter().filter(|event| event.other["rank"] == 1).count(), 4);
    assert!(recording.report().complete);
}

#[test]
fn a_program_that_uses_cuda_and_vulkan_gets_one_timeline() {
    let scripts = ["tests/cuda/with_vulkan.py", "tests/vulkan/programs/collatz_wgpu.py"];
    let mut events = over_stand_in(python()).args(scripts.map(source)).run().events_of("dispatch");
    events.sort_by_key(|event| event.interval());
    assert!(events.iter().all(|event| event.pid == events[0].pid));
    let mut apis: Vec<_> = events.iter().map(|event| event.api.as_str()).collect();
    apis.dedup();
    assert_eq!(apis, ["cuda", "vulkan", "cuda"]);
}

#[test]
fn torch_ops_without_pytorch_says_so() {
    let recording = scenario("plain").options(["--torch-ops"]).run();
    assert!(note(&recording, "no-torch").contains("--torch-ops"));
}

#[test]
fn a_mapped_cupti_is_preferred_to_the_one_that_the_user_names() {
    let record = over_stand_in(RIG.join("bound")).arg("plain");
    assert_eq!(kernels(&record.env("WARPGLASS_CUPTI", "/nowhere").run()).len(), 1);
}

#[test]
fn what_prevents_recording_is_explained_with_its_fix_by_record_and_by_doctor() {
    let stand_in = RIG.join(WHEEL).join("libcupti.so.13");
    let real = tool("cupti13/nvidia/cu13/lib/libcupti.so.13");
    let (stand_in, real) = (stand_in.to_str().unwrap(), real.to_str().unwrap());
    for (driver, cupti, cause, fix) in [
        ("11080", "", "12 or later is needed", "release 525"),
        ("12040", stand_in, "but the driver for CUDA 12", "pip install nvidia-cuda-cupti-cu12"),
        ("13000", "/nowhere/libcupti.so", "cannot be loaded", "WARPGLASS_CUPTI"),
        ("13000", "libm.so.6", "has no cuptiGetVersion", "WARPGLASS_CUPTI"),
        ("13000", real, "(CUPTI_ERROR_UNKNOWN)", "as new as the GPU and its driver"),
    ] {
        let record = scenario("none").env("STAND_IN_DRIVER", driver).env("WARPGLASS_CUPTI", cupti);
        let mut doctor = warpglass();
        doctor
            .envs(record.unprofiled().get_envs().filter_map(|(name, value)| Some((name, value?))));
        let doctor = run(doctor.arg("doctor")).stdout;
        assert!(doctor.contains("cuda: cannot be recorded"), "{doctor}");
        for said in [doctor, note(&record.run(), "cuda-unavailable")] {
            assert!(said.contains(cause) && said.contains(fix), "{cause} in {said}");
        }
    }
}
