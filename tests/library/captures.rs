//! Triggers in the library, with the real RenderDoc.

use crate::support::renderdoc::{Capture, isolated};
use crate::support::{Record, example, run};
use crate::{Counted, program};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Runs a program with RenderDoc in it, and gives its stderr.
#[track_caller]
fn with_renderdoc(command: &mut Command) -> String {
    command.env("ENABLE_VULKAN_RENDERDOC_CAPTURE", "1");
    run(&mut isolated(command)).assert_success().stderr.clone()
}

fn captures(folder: &Path) -> Vec<PathBuf> {
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "rdc")).collect()
}

/// Takes the folder's only capture, which must be one frame's submission, and gives that frame.
#[track_caller]
fn captured_frame(folder: &Path, trigger: &str) -> u64 {
    let [file] = &captures(folder)[..] else { panic!("{:?}", captures(folder)) };
    let capture = Capture::open(file);
    std::fs::remove_file(file).unwrap();
    // From one mark to the next the frame ends, and the profiler submits the copy of its timestamps.
    let own = usize::from(trigger.starts_with("between"));
    let sizes = capture.numbers("vkCmdDispatch", "x");
    assert_eq!((&sizes[1..], capture.submissions()), (&[10, 100, 1000, 5][..], 1 + own));
    sizes[0]
}

#[test]
fn each_trigger_captures_the_submission_that_was_asked_for_and_no_other() {
    let counted = Counted::build();
    for (trigger, frame) in [
        ("zone:inner:3", 3),
        ("last:2", 2),
        ("frame:1", 1),
        ("frame:4", 4),
        ("between:tick:5", 5),
        ("slower-than:1ns", 2),
    ] {
        let stderr = with_renderdoc(&mut counted.command(0, &[&format!("capture={trigger}")]));
        assert!(
            stderr.contains("capture saved to") && stderr.contains("chosen.rdc"),
            "{trigger}: {stderr}"
        );
        assert_eq!(captured_frame(counted.folder(), trigger), frame, "{trigger}");
    }
}

#[test]
fn a_trigger_that_never_fires_or_has_no_renderdoc_says_so_once() {
    let counted = Counted::build();
    for words in [&[][..], &["leave"]] {
        let stderr =
            with_renderdoc(counted.command(0, words).env("WARPGLASS_CAPTURE", "zone:inner:7"));
        assert!(
            stderr.matches("never fired").count() == 1 && stderr.contains("\"inner\""),
            "{stderr}"
        );
    }
    let output = run(&mut counted.command(0, &["capture=frame:1"]));
    assert!(output.assert_success().stderr.contains("RenderDoc is not in this process"));
    assert_eq!((captures(counted.folder()).len(), output.stdout.lines().count()), (0, 6));
}

#[test]
fn under_record_the_librarys_zones_marks_and_frames_fire_one_capture() {
    let counted = Counted::build();
    for (trigger, frame) in [("zone:inner:3", 3), ("between:tick:2", 2), ("frame:5", 5)] {
        let record = Record::new(counted.path()).arg("0").options(["--capture", trigger]);
        let stderr = run(&mut isolated(&record.command())).assert_success().stderr.clone();
        assert!(
            stderr.matches("capture saved to").count() == 1 && !stderr.contains("never fired"),
            "{stderr}"
        );
        assert_eq!(captured_frame(record.folder(), trigger), frame, "{trigger}");
    }
}

#[test]
fn a_variable_captures_one_frame_of_a_wgpu_program() {
    let folder = tempfile::TempDir::new().unwrap();
    let mut command = program(example("wgpu_zones"));
    with_renderdoc(command.arg("4").current_dir(&folder).env("WARPGLASS_CAPTURE", "zone:solve:2"));
    let [file] = &captures(folder.path())[..] else { panic!("not one capture") };
    assert_eq!(Capture::open(file).numbers("vkCmdDispatch", "x"), [64; 3]);
}

#[test]
fn renderdoc_listens_only_if_the_user_asks() {
    let counted = Counted::build();
    for (asked, sockets) in [("0", 0), ("1", 1)] {
        let mut command = counted.command(0, &["capture=frame:2", "ports"]);
        let stderr = with_renderdoc(command.env("WARPGLASS_RENDERDOC_LISTEN", asked));
        assert!(stderr.contains("capture saved to"), "{stderr}");
        assert_eq!(stderr.matches(" 0A ").count(), sockets, "{stderr}");
    }
}
