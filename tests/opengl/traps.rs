//! What a profiler's own queries can do to a program. Each scenario prints the errors that it gets.

use crate::Driver::Llvmpipe;
use crate::support::{Record, Recording};
use crate::{DRIVERS, compile, counts, passes, unharmed};
use std::path::PathBuf;
use std::sync::LazyLock;

const DETAILS: [[&str; 2]; 2] = [["--detail", "auto"], ["--detail", "command"]];

#[test]
fn timestamps_nest_in_the_programs_own_elapsed_time_query() {
    for detail in DETAILS {
        let (recording, report) = unharmed(Llvmpipe.scenario("own_timers").options(detail));
        assert!(recording.output.stdout.ends_with("end: error 0\n"));
        assert_eq!(passes(&report), [("scene", 1, 0)]);
    }
}

#[test]
fn a_bound_query_buffer_stays_bound_and_unwritten() {
    for driver in DRIVERS {
        let (recording, report) = unharmed(driver.scenario("query_buffer"));
        assert!(recording.output.stdout.contains("bound 1, holds 1 2 3 4"));
        assert_eq!(passes(&report), [("64x64 pass: sky", 3, 0)]);
    }
}

#[test]
fn no_timestamp_goes_into_a_display_list_or_between_begin_and_end() {
    for detail in DETAILS {
        let (recording, report) = unharmed(Llvmpipe.scenario("lists").options(detail));
        assert!(!recording.output.stdout.contains("message"), "{}", recording.output.stdout);
        // The one without a time runs while its list is compiled.
        assert_eq!(counts(&report, "fixed function")[..2], [9, 1]);
        assert_eq!(report.calls("fill"), 0);
        recording.output.assert_says("forbids a timestamp");
    }
}

#[test]
fn a_query_name_that_the_program_picks_is_given_up() {
    for detail in DETAILS {
        let (recording, report) = unharmed(Llvmpipe.scenario("picked_names").options(detail));
        assert_eq!(recording.output.stdout, "0 known, 327680 samples\nend: error 0\n");
        assert_eq!(report.calls("draw"), 83);
    }
}

#[test]
fn the_programs_own_errors_stay_its_own() {
    for detail in DETAILS {
        let (recording, _) = unharmed(Llvmpipe.scenario("own_errors").options(detail));
        assert!(recording.output.stdout.contains("first: error 0x501"));
    }
}

fn with_faults(arguments: &str) -> Record {
    static LIBRARY: LazyLock<PathBuf> =
        LazyLock::new(|| compile("faults", "libEGL-faults.so", &["-shared", "-fPIC"]));
    Llvmpipe.scenario(arguments).env("LD_PRELOAD", &*LIBRARY)
}

/// Each pass's name, and why it has no time.
fn reasons(recording: &Recording) -> Vec<String> {
    let passes = recording.events_of("pass").into_iter();
    passes.map(|it| format!("{}: {}", it.name, it.missing.unwrap_or_default())).collect()
}

#[test]
fn the_disjoint_flag_reaches_both_the_program_and_us() {
    let (recording, _) = unharmed(with_faults("disjoint es"));
    assert!(recording.output.stdout.starts_with("disjoint 1\ndisjoint 0\ndisjoint 1\n"));
    let spoilt =
        ["we read", "it reads"].map(|it| format!("{it}: the GPU's clock was disturbed meanwhile"));
    assert_eq!(reasons(&recording), ["before: ", &spoilt[0], &spoilt[1], "after: "]);
}

#[test]
fn a_lost_context_is_only_counted() {
    let (recording, _) = unharmed(with_faults("lost"));
    let lost = ["pending", "after"].map(|it| format!("{it}: in flight when the device was lost"));
    assert_eq!(reasons(&recording), ["before: ", &lost[0], &lost[1]]);
    recording.output.assert_says("context was lost");
}

#[test]
fn a_context_without_timestamps_is_only_counted() {
    let record = Llvmpipe.scenario("frames es");
    let (recording, report) =
        unharmed(record.env("MESA_EXTENSION_OVERRIDE", "-GL_EXT_disjoint_timer_query"));
    assert_eq!((counts(&report, "shadows"), report.calls("draw")), ([10, 10, 0], 60));
    recording.output.assert_says("no usable timestamps");
}

#[test]
fn a_signal_handler_may_exit_in_the_middle_of_a_hook() {
    let output = with_faults("interrupted").run().output;
    assert_eq!(output.assert_success().stdout, "leaves\n");
}

#[test]
fn an_egl_error_waits_for_the_program_to_read_it() {
    let (recording, _) = unharmed(Llvmpipe.scenario("egl_error"));
    assert!(recording.output.stdout.starts_with("EGL error 0x300d\n"));
}
