//! Triggered captures of Vulkan programs on lavapipe, by the real RenderDoc.

use warpglass_tests as support;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use support::renderdoc::{Capture, isolated};
use support::{Record, Recording, example, run, warpglass};

/// Plays submissions that are separated by `|`; see the program for their words.
fn play(script: &str) -> Record {
    let program = example("vulkan-captures");
    let record = match script.contains("present") {
        true => Record::new("xvfb-run").arg("-a").arg(program),
        false => Record::new(program),
    };
    record.args(script.split('|').map(str::trim))
}

#[track_caller]
fn capture(record: Record, options: &str) -> Recording {
    let record = record.options(["--api", "vulkan", "--capture"]).options(options.split(' '));
    let output = run(&mut isolated(&record.command()));
    output.assert_success();
    record.finish(output)
}

/// For each dispatch in a capture the number of its submission, and how many submissions it holds.
#[track_caller]
fn contents(recording: &Recording, file: &str) -> (Vec<u64>, usize) {
    recording.output.assert_says("capture saved to").assert_says(file);
    let capture = Capture::open(&recording.folder.path().join(file));
    (capture.numbers("vkCmdDispatch", "y"), capture.submissions())
}

#[track_caller]
fn assert_holds(options: &str, script: &str, dispatches: &[u64], submissions: usize) -> Recording {
    let recording = capture(play(script), options);
    assert_eq!(contents(&recording, "trace.rdc"), (dispatches.to_vec(), submissions));
    recording
}

#[test]
fn the_nth_execution_is_captured_with_its_submission_and_no_other() {
    let recording = assert_holds("blur:3", "blur add | blur | add blur blur | blur", &[3, 3, 3], 1);
    let output = &recording.output;
    output.assert_says(r#"execution 3 of "blur" begins at its dispatch 2"#);
    assert_eq!(output.stdout, "played\n");
    let report = recording.report();
    assert_eq!((report.row("blur").calls, report.row("blur").missing), (5, 0));
    let folder = recording.folder.path();
    assert_eq!(folder.join("trace.rdc").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut left: Vec<_> =
        folder.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["trace.rdc", "trace.wgt", "trace.xml"]);
}

#[test]
fn a_limit_rounds_up_to_whole_submissions() {
    assert_holds("b:1 --capture-limit 3", "a | a b | a | a a | a", &[2, 2, 3, 4, 4], 3);
    assert_holds("zone:z:1 --capture-limit 1", "a | +z a a | a - | a", &[2, 2], 1)
        .output
        .assert_says("ends at the capture limit");
}

#[test]
fn a_frame_is_captured_from_one_present_to_the_next() {
    // The third submission is the one that makes the image presentable.
    assert_holds("frame:2", "a | present | a | b | present | a | present", &[2, 3], 3);
}

#[test]
fn a_frame_of_vkcube_holds_its_one_draw() {
    let record = Record::new("xvfb-run").args(["-a", "vkcube", "--c", "9"]);
    let recording = capture(record, "frame:5");
    let capture = Capture::open(&recording.folder.path().join("trace.rdc"));
    assert_eq!((capture.calls("vkCmdDraw").len(), capture.submissions()), (1, 1));
    assert_eq!(recording.report().calls("draw"), 9);
}

#[test]
fn a_zone_is_captured_across_submissions_and_on_a_queue() {
    assert_holds("zone:z:2", "+z a - | a | +z +y a - | a - | +z a -", &[3, 4], 2);
    assert_holds("zone:z:2", "@+z | a | @- | a | @+z | a | a | @- | a", &[3, 4], 2);
}

#[test]
fn the_work_between_two_marks_is_captured() {
    assert_holds("between:m:2", "!m a | !m a | a | !m a", &[2, 3], 2);
    assert_holds("between:m:1", "a | @!m | a | @!m | a", &[2], 1);
}

#[test]
fn slower_than_captures_a_later_execution_of_what_was_slow() {
    let script = "a | slow | until=slow.rdc";
    let recording = capture(play(script), "slower-than:20ms --capture-to slow");
    let (dispatches, submissions) = contents(&recording, "slow.rdc");
    assert_eq!((dispatches.len(), submissions), (1, 1));
    // On a busy machine the quick kernel may cross the limit too.
    let events = recording.events_of("dispatch");
    let (earlier, later) = events.split_at(dispatches[0] as usize - 1);
    let name = &later[0].name;
    recording.output.assert_says(&format!("{name:?} took"));
    assert!(earlier.iter().any(|event| event.name == *name && event.duration_ns() > 20_000_000));
}

#[test]
fn a_target_that_never_closes_is_saved_when_the_device_or_the_program_ends() {
    assert_holds("between:m:1", "a | !m a | a", &[2, 3], 2);
    assert_holds("between:m:1", "a | !m a | a | exit", &[2, 3], 2);
}

#[test]
fn commands_that_are_not_timed_still_fire_triggers() {
    for option in ["--detail submit", "--start-after 1h", "--budget 0.001%"] {
        assert_holds(&format!("b:4 {option}"), "b | b | a | b | b | b", &[5], 1);
    }
}

#[test]
fn processes_that_capture_at_once_each_get_a_file() {
    let both = r#""$0" a a a & "$0" b a a a; wait"#;
    let record = Record::new("sh").args(["-c", both]).arg(example("vulkan-captures"));
    let recording = capture(record, "a:1 --capture-limit 3");
    let mut held = ["trace.rdc", "trace-2.rdc"].map(|file| contents(&recording, file).0);
    held.sort();
    assert_eq!(held, [[1, 2, 3], [2, 3, 4]]);
}

#[test]
fn a_trigger_that_never_fired_says_what_was_seen() {
    let recording = capture(play("blur add | add"), "blur:2");
    recording.output.assert_says("never fired").assert_says(r#""blur" (1), "add" (2)"#);
    assert!(!recording.folder.path().join("trace.rdc").exists());
    capture(play("a | exit"), "frame:2").output.assert_says("presented no frame");
    capture(Record::new("true"), "frame:2").output.assert_says("no capture was saved");
}

#[test]
fn variables_capture_a_program_that_something_else_starts() {
    let folder = tempfile::tempdir().unwrap();
    let mut env = warpglass();
    env.args(["env", "--format", "plain", "-o", "t.wgt"]).current_dir(&folder);
    env.env("WARPGLASS_CAPTURE", "a:2").env("WARPGLASS_CAPTURE_TO", "new/x-{rank}.rdc");
    run(&mut isolated(&env)).assert_code(2).assert_says("would listen");
    env.env("WARPGLASS_RENDERDOC_LISTEN", "1");
    let variables = run(&mut isolated(&env)).assert_success().stdout.clone();
    let mut program = Command::new(example("vulkan-captures"));
    program
        .args(["a", "a", "a", "ports"])
        .envs(variables.lines().filter_map(|line| line.split_once('=')));
    // Nothing has reserved RenderDoc's ports here, so the layer has to close its port.
    assert_eq!(run(&mut isolated(program.env("RANK", "3"))).assert_success().stdout, "played\n");
    let capture = Capture::open(&folder.path().join("new/x-3.rdc"));
    assert_eq!(capture.numbers("vkCmdDispatch", "y"), [2]);

    // Without RenderDoc in the process, the program is told why and goes on.
    let output = run(&mut isolated(program.env_remove("ENABLE_VULKAN_RENDERDOC_CAPTURE")));
    // A file on descriptor 2 may be the program's own, so the warning may go to the trace instead.
    let report = run(warpglass().args(["report", "t.wgt"]).current_dir(&folder));
    let told = [&output.assert_success().stderr, &report.assert_success().stdout];
    assert!(told.iter().any(|text| text.contains("RenderDoc is not in this process")), "{told:?}");
}

#[test]
fn what_cannot_be_captured_is_refused_before_the_program_starts() {
    for (options, cause) in [
        ("--capture blur", "NAME:N"),
        ("--capture-limit 3", "--capture"),
        ("--capture a:1 --api opencl", "only vulkan, opengl, cuda and metal"),
        ("--capture a:1 --api opencl --capture-to x.rdc", "--api omits"),
        ("--capture a:1 --capture-to /dev/null/x.rdc", "cannot write a capture"),
        ("--capture a:1 --capture-to x.rdc", "install renderdoc"),
    ] {
        let record = Record::new("echo").arg("ran").options(options.split(' '));
        let empty = record.folder().to_owned();
        let record = record.env("XDG_DATA_DIRS", &empty).env("XDG_DATA_HOME", &empty);
        let output = run(&mut isolated(&record.command()));
        assert_eq!(output.assert_code(2).assert_says(cause).stdout, "");
    }
}

#[test]
fn renderdoc_listens_only_if_the_user_asks() {
    assert_eq!(assert_holds("a:1", "ports | a | ports", &[1], 1).output.stdout, "played\n");
    let asked = capture(play("a | ports").env("WARPGLASS_RENDERDOC_LISTEN", "1"), "a:1");
    assert_eq!(asked.output.assert_says("no password").stdout, "listening 00000000:9808\nplayed\n");
}

#[test]
fn under_record_renderdoc_never_gets_a_port_even_without_the_layer() {
    let record =
        Record::new("env").arg("WARPGLASS_VULKAN_DISABLE=1").arg(example("vulkan-captures"));
    let recording = capture(record.arg("ports"), "a:1");
    assert_eq!(recording.output.stdout, "played\n");
}

#[test]
fn a_pass_is_captured_by_the_name_that_the_report_gives_it() {
    let record = Record::new(example("vulkan-scenarios")).arg("equal-passes");
    let record = record.options(["--api", "vulkan", "--capture", "64x64 pass: sky #2:2"]);
    let output = run(&mut isolated(&record.command()));
    output.assert_success().assert_says("begins at its pass 2");
    let recording = record.finish(output);
    assert_eq!(contents(&recording, "trace.rdc"), (vec![2], 1));
    assert_eq!(recording.report().row("64x64 pass: sky #2").calls, 3);
}
