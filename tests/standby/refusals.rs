//! What cannot stand by or be attached to.

use crate::support::standby::Server;
use crate::support::{Record, Running, compile_c, run, warpglass};
use crate::{ticks, warmed_up, with_opencl};
use std::os::unix::process::CommandExt;
use std::process::Command;

fn refusal(pid: u32, words: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = warpglass();
    command.args(["attach", &pid.to_string(), "--duration", "1s"]).current_dir(&folder);
    run(&mut command).assert_code(2).assert_says(words);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_process_that_does_not_stand_by_is_told_how_to_start() {
    let record = with_opencl();
    let mut server = Server::start_as(record.unprofiled(), record);
    server.ask("launch 1");
    refusal(server.pid(), "warpglass record --standby -- PROGRAM");
    refusal(u32::MAX, "there is no process");
}

#[test]
fn another_users_process_is_refused() {
    // SAFETY: this call takes no arguments.
    let is_root = unsafe { libc::geteuid() } == 0;
    let other = is_root.then(|| Running::start(Command::new("sleep").arg("600").uid(65534)));
    refusal(other.as_ref().map_or(1, |other| other.child.id()), "only that user can attach");
}

#[test]
fn a_second_attach_is_refused_and_leaves_the_first_whole() {
    let mut server = warmed_up(with_opencl());
    let first = server.attach();
    refusal(server.pid(), "another `warpglass attach` is recording");
    server.ask("launch 3");
    assert_eq!(ticks(&first.finish()), 3);
}

#[test]
fn options_that_cannot_stand_by_are_refused_before_the_program_starts() {
    for (options, words) in [
        ("--api cuda", "cannot stand by"),
        ("--detail shader", "--detail shader cannot"),
        ("--budget 1%", "--budget cannot"),
        ("--duration 1s", "--duration cannot"),
        ("--keep-last 1s", "--keep-last"),
        ("--repeat 2", "--repeat cannot"),
    ] {
        let record = Record::new("echo").arg("ran").options(["--standby"]);
        let output = record.options(options.split(' ')).run_unchecked().output;
        assert_eq!(output.assert_code(2).assert_says(words).stdout, "");
    }
}

#[test]
fn record_ends_as_the_program_does() {
    let standing_by = |record: Record| record.options(["--standby"]).run_unchecked().output;
    standing_by(Record::new("sh").args(["-c", "exit 7"])).assert_code(7).assert_says("attach");
    standing_by(Record::new("/no/such/program")).assert_code(127).assert_says("cannot run");
}

#[test]
fn the_report_says_that_cuda_is_missing() {
    let record = with_opencl();
    let (source, library) = (record.folder().join("cuda.c"), record.folder().join("libcuda.so.1"));
    std::fs::write(&source, "int cuInit(int flags) { return 0; }").unwrap();
    std::fs::rename(compile_c(&source, record.folder(), &["-shared"]), &library).unwrap();
    let report = warmed_up(record.env("LD_PRELOAD", library)).window(&["launch 1"]);
    assert!(report.other["notes"].to_string().contains("standby-unsupported"), "{report:?}");
}
