//! Programs that leave without `exit`, work while they exit, or rearrange their process.

use crate::support::{self, Record, Recording, Report, Running, compile_c, record_unharmed};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

fn build(api: &str, flags: &[&str]) -> PathBuf {
    // Each test may be a process of its own, so a finished file is moved into place.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let header = format!("-DAPI=\"with_{api}.h\"");
    let flags = [&[header.as_str(), "-pthread"], flags].concat();
    let built =
        compile_c(&support::source("tests/abuse/programs/endings.c"), folder.path(), &flags);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("endings-{api}"));
    std::fs::rename(built, &path).unwrap();
    path
}

/// This program binds its functions at their first call, and the other one at its start.
fn with_vulkan(scenario: &str) -> Record {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| build("vulkan", &["-lvulkan", "-Wl,-z,lazy"]));
    Record::new(&*PROGRAM).arg(scenario).on_lavapipe().env("LP_NUM_THREADS", "0")
}

fn with_opencl(scenario: &str) -> Record {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| build("opencl", &["-lOpenCL", "-Wl,-z,now"]));
    Record::new(&*PROGRAM).arg(scenario)
}

fn with_each_api(scenario: &str) -> [Record; 2] {
    [with_opencl(scenario), with_vulkan(scenario)]
}

#[track_caller]
fn assert_all_timed(recording: &Recording, calls: u64) {
    let report = recording.report();
    let row = report.row("tick");
    assert_eq!((row.calls, row.missing, report.complete), (calls, 0, true), "{}", row.api);
}

#[test]
fn work_that_an_exit_handler_submits_or_waits_for_is_timed() {
    for record in ["work_at_exit", "wait_at_exit"].into_iter().flat_map(with_each_api) {
        assert_all_timed(&record.run(), 17);
    }
}

#[test]
fn workers_that_leave_without_exit_handlers_lose_nothing() {
    for record in with_each_api("forked_workers") {
        assert_all_timed(&record.run(), 20);
    }
}

#[test]
fn a_signal_handler_may_end_the_process() {
    for record in with_each_api("exit_in_a_signal_handler") {
        assert_all_timed(&record.run(), 10);
    }
}

#[test]
fn a_process_that_dies_of_sigterm_or_becomes_a_daemon_loses_nothing() {
    for record in ["terminated", "becomes_a_daemon"].into_iter().flat_map(with_each_api) {
        assert_all_timed(&record.run(), 10);
    }
}

#[test]
fn a_thread_that_terminates_its_process_does_not_outrun_the_signal() {
    let scenarios = ["terminates_itself", "terminates_itself_while_main_cannot_run"];
    for record in scenarios.into_iter().flat_map(with_each_api) {
        assert_all_timed(&record.run(), 10);
    }
}

#[test]
fn a_program_that_waits_for_its_own_sigterm_lives() {
    assert_all_timed(&with_vulkan("waits_for_its_own_sigterm").run(), 17);
}

#[test]
fn a_program_finds_the_default_action_for_sigterm_and_may_change_it() {
    // PoCL has a handler of its own.
    assert_all_timed(&with_vulkan("ignores_termination").run(), 17);
}

#[test]
fn a_program_that_is_confined_between_its_context_and_its_queue_is_recorded() {
    assert_all_timed(&with_opencl("confined_before_its_queue").run(), 10);
}

#[test]
fn work_before_an_exec_is_kept_and_the_new_program_gets_its_arguments() {
    for record in with_each_api("replace_itself") {
        let recording = record.run();
        assert_eq!(recording.output.stdout, "1 2 3 4 5 6 7 8 9\n");
        assert_all_timed(&recording, 10);
    }
}

#[test]
fn recording_goes_on_after_a_failed_exec_and_a_vfork() {
    for record in with_each_api("go_on_after_exec") {
        assert_all_timed(&record.run(), 17);
    }
    let record = with_opencl("go_on_after_exec").arg("hang");
    let mut running = Running::start(&mut record.command());
    running.wait_for_stdout("went on");
    support::wait_until("the trace holds the later work, and is no longer marked as ended", || {
        let trace = warpglass_trace::Trace::open(record.trace()).unwrap();
        let ours = |it: &&warpglass_trace::Catalog| it.process().program.starts_with("endings");
        !trace.catalogs().iter().find(ours).unwrap().ended()
            && Report::of(&record.trace(), &[]).calls("dispatch") == 17
    });
    running.signal_group(libc::SIGKILL);
    running.wait();
}

#[test]
fn a_process_whose_main_thread_has_left_ends_with_its_last_thread() {
    for scenario in ["main_leaves_first", "main_leaves_later"] {
        // PoCL's usual device has threads that never end, with or without us.
        let opencl = with_opencl(scenario).env("POCL_DEVICES", "basic");
        for record in [opencl, with_vulkan(scenario)] {
            let recording = record_unharmed(record);
            assert_eq!(recording.output.stdout, "goodbye\n");
            assert_all_timed(&recording, 17);
        }
    }
}

#[test]
fn no_warning_lands_in_a_file_that_has_become_descriptor_2() {
    for record in with_each_api("closed_stderr") {
        let recording = record.run();
        assert_eq!(std::fs::read_to_string(recording.folder.path().join("data")).unwrap(), "DATA");
        recording.output.assert_says("WARPGLASS_DETAIL");
    }
}

#[test]
fn a_program_that_rewrites_its_title_puts_no_argument_in_the_trace() {
    for record in with_each_api("rewritten_title") {
        let recording = record.arg("--token=hunter2").run();
        let trace = warpglass_trace::Trace::open(&recording.trace).unwrap();
        let programs: Vec<_> = trace.catalogs().iter().map(|it| &it.process().program).collect();
        let is_plain =
            |name: &&String| ["endings-opencl", "endings-vulkan"].contains(&name.as_str());
        assert!(programs.iter().any(is_plain), "{programs:?}");
        assert!(!programs.iter().any(|name| name.contains("hunter2")), "{programs:?}");
    }
}

#[test]
fn a_program_that_forbids_opening_files_and_starting_threads_lives_and_keeps_its_trace() {
    for record in with_each_api("filtered") {
        assert_all_timed(&record.run(), 20_010);
    }
}

#[test]
fn each_rank_of_the_innermost_launcher_gets_its_own_trace() {
    let folder = tempfile::tempdir().unwrap();
    for (rank, variable) in ["PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"].iter().enumerate() {
        let mut command = support::warpglass();
        command.args(["record", "-o", "rank-{rank}.wgt", "--", "true"]).current_dir(folder.path());
        command.env("SLURM_PROCID", "9").env(variable, rank.to_string());
        support::run(&mut command).assert_success();
        assert!(folder.path().join(format!("rank-{rank}.wgt")).exists(), "{variable}");
    }
}
