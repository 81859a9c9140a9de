//! The injected library under valgrind.

use crate::support::subject::Calls;
use crate::support::{self, Record};

#[test]
fn valgrind_finds_no_bad_access_and_no_leak_in_the_injected_library() {
    let recording = Record::new("valgrind")
        .args(["--log-file=valgrind.log", "--leak-check=full", "--show-leak-kinds=definite"])
        .args(["--keep-debuginfo=yes", "--num-callers=40", "--read-inline-info=no"])
        .arg(support::example("abuse-subject"))
        .args(["vulkan", "500", "20"])
        .options(["--quiet"])
        .on_lavapipe()
        .run();
    let log = std::fs::read_to_string(recording.folder.path().join("valgrind.log")).unwrap();
    assert!(log.contains("ERROR SUMMARY"), "{log}");
    assert!(Calls::of("tick", &recording.trace).unwrap().kept >= 20);
    // The driver and the system's loaders have findings of their own, some of them beneath our calls.
    let ours: Vec<_> = log.split("== \n").filter(|finding| is_ours(finding)).collect();
    assert!(ours.is_empty(), "{}", ours.join("\n"));
}

/// Whether the innermost frame that is not Rust's or C's library is the injected library's.
fn is_ours(finding: &str) -> bool {
    let mut frames =
        finding.lines().filter(|line| line.contains(" at 0x") || line.contains(" by 0x"));
    let is_foreign =
        |frame: &str| ["libvulkan", "libLLVM", "(dl-"].iter().any(|name| frame.contains(name));
    frames
        .find(|frame| frame.contains("warpglass") || is_foreign(frame))
        .is_some_and(|frame| !is_foreign(frame))
}

#[test]
fn a_finding_counts_unless_the_driver_is_nearer_to_it() {
    let ours = "==1==    by 0x1: warpglass_vulkan::submit (submit.rs:1)\n";
    let driver = "==1==    at 0x2: ??? (in /usr/lib/libvulkan_lvp.so)\n";
    let malloc = "==1==    at 0x3: malloc (vg_replace_malloc.c:1)\n";
    assert!(is_ours(&[malloc, ours, driver].concat()) && !is_ours(&[driver, ours].concat()));
}
