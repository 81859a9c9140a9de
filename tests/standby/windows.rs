//! What a window holds, and how it begins and ends.

use crate::support::standby::Server;
use crate::support::{Event, Record, Report, Running, binary, run, shell, wait_until, warpglass};
use crate::{ON_OPENCL, on_each_api, streams_held, ticks, warmed_up, with_opencl};

#[test]
fn each_window_holds_exactly_the_work_that_was_launched_in_it() {
    for mut server in on_each_api() {
        for count in [7, 30] {
            let report = server.window(&[&format!("threads {count}"), "launch 1"]);
            assert_eq!(ticks(&report), 4 * count + 1);
            assert!(report.other["startup_ns"].is_null());
            assert!(report.other["peak_memory_bytes"].as_u64() > Some(0), "{report:?}");
            server.ask("threads 11");
        }
        assert!(server.window(&[]).rows.is_empty());
        server.finish();
    }
}

#[test]
fn a_program_that_stands_by_has_no_file_and_no_socket() {
    for mut server in on_each_api() {
        assert_eq!(std::fs::read_dir(server.folder()).unwrap().count(), 0);
        let attached = server.attach();
        assert!(streams_held(server.pid()) > 0);
        server.ask("launch 1");
        for pid in [server.pid(), attached.running.child.id()] {
            let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            let mut files = descriptors.filter_map(|entry| entry.path().read_link().ok());
            assert!(!files.any(|file| file.to_string_lossy().starts_with("socket:")));
        }
        attached.finish();
        wait_until("the file is let go", || streams_held(server.pid()) == 0);
    }
}

#[test]
fn a_duration_ends_the_window() {
    let mut server = warmed_up(with_opencl());
    server.ask("busy 2");
    let (mut command, trace) = server.attach_command();
    // A loaded machine may run none of the program's threads during one window.
    wait_until("a window holds work", || {
        run(command.args(["--duration", "200ms"])).assert_success();
        (command, _) = server.attach_command();
        !Report::of(&trace, &[]).rows.is_empty()
    });
    let options = ["--format", "jsonl", "--host-events", "-o", "-"];
    let export = run(warpglass().arg("export").arg(&trace).args(options));
    let events = export.stdout.lines().map(|line| serde_json::from_str::<Event>(line).unwrap());
    let calls = events.filter(|event| event.kind == "submit-call");
    let starts = Vec::from_iter(calls.map(|call| call.interval().0));
    assert!(starts.iter().max().unwrap() - starts.iter().min().unwrap() < 200_000_000);
    server.ask("rest");
    server.finish();
}

#[test]
fn children_are_recorded_whether_they_began_before_the_window_or_in_it() {
    let record = Record::new("sh").args(["-c", r#""$0"; exit $?"#]).arg(&*ON_OPENCL);
    let mut server = warmed_up(record);
    server.ask("child 100");
    let report = server.window(&["launch 3", "child 20"]);
    assert_eq!(ticks(&report), 23);
}

#[test]
fn the_variables_of_env_make_a_program_stand_by_even_before_it_uses_a_gpu() {
    let mut command = shell(
        &["sh"],
        r#"eval "$("$1" env --standby)"; exec sh -c 'echo started; read go; exec "$0"' "$2""#,
    );
    let record = with_opencl();
    command.arg(binary()).arg(&*ON_OPENCL).current_dir(record.folder());
    let mut server = Server::start_as(command, record);
    server.running.wait_for_stdout("started");
    assert_eq!(std::fs::read_dir(server.folder()).unwrap().count(), 0);
    assert_eq!(ticks(&server.window(&["go\nlaunch 6"])), 6);
}

#[test]
fn a_program_stands_by_again_when_attach_is_killed() {
    for mut server in on_each_api() {
        let mut attached = server.attach();
        server.ask("launch 4");
        // It is not waited for yet, so its process id stays in use.
        attached.running.signal(libc::SIGKILL);
        wait_until("the program stands by", || streams_held(server.pid()) == 0);
        server.ask("launch 50");
        assert_eq!(ticks(&Report::of(&attached.trace, &[])), 4);
        attached.running.wait();
        std::fs::remove_dir_all(&attached.trace).unwrap();
        assert_eq!(ticks(&server.window(&["launch 2"])), 2);
    }
}

#[test]
fn attach_ends_with_the_program_and_loses_nothing() {
    for mut server in on_each_api() {
        let mut attached = server.attach();
        server.ask("launch 9");
        server.ask("exit");
        attached.running.wait().assert_success().assert_says("tick");
        let report = Report::of(&attached.trace, &[]);
        assert_eq!((ticks(&report), report.complete), (9, true));
    }
}

#[test]
fn work_that_outlasts_its_window_is_listed_there_and_in_no_later_one() {
    let mut server = warmed_up(with_opencl());
    let report = server.window(&["launch 2", "hold 3"]);
    assert_eq!((report.row("tick").calls, report.row("tick").missing), (5, 3));
    assert_eq!(ticks(&server.window(&["release", "launch 1"])), 1);
}

#[test]
fn a_program_that_has_confined_itself_is_not_killed_by_attach() {
    let mut server = warmed_up(with_opencl());
    server.ask("confine");
    let (mut command, trace) = server.attach_command();
    let mut attach = Running::start(&mut command);
    wait_until("attach has begun", || trace.exists());
    std::thread::sleep(std::time::Duration::from_millis(300));
    server.ask("launch 1");
    attach.signal(libc::SIGINT);
    attach.wait().assert_code(2).assert_says("had answered");
    assert!(!trace.exists());
    server.ask("launch 1");
}
