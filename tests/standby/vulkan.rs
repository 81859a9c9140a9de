//! Command buffers that were recorded outside the window.

use crate::support::trial::{Trial, modes, validation_messages};
use crate::{ticks, warmed_up, with_vulkan};

#[test]
fn a_buffer_from_before_the_window_is_timed_as_a_whole_and_validation_is_silent() {
    for mode in modes(&["auto", "command"]) {
        let mut server = warmed_up(Trial::of(with_vulkan(), mode).into_record());
        server.ask("again 2");
        let report = server.window(&["again 5"]);
        assert_eq!(ticks(&report), 15);
        assert!(report.row("tick").total_ns > Some(0));
        server.ask("again 2");
        let report = server.window(&["launch 4", "again 1"]);
        assert_eq!((ticks(&report), report.calls("fill")), (7, 1));
        server.ask("launch 1");
        assert_eq!(validation_messages(&server.finish().stdout), [].into());
    }
}

#[test]
fn no_timestamp_is_written_before_or_after_a_window() {
    for mode in modes(&["auto"]) {
        let mut server = warmed_up(Trial::of(with_vulkan(), mode).faults("offset=1").into_record());
        let log = server.folder().join("faults/log");
        let timestamps =
            || std::fs::read_to_string(&log).unwrap_or_default().matches("stamp ").count();
        server.ask("again 3");
        assert_eq!(timestamps(), 0);
        assert_eq!(ticks(&server.window(&["launch 4", "again 2"])), 10);
        let in_window = timestamps();
        assert!(in_window > 0);
        server.ask("threads 9");
        server.ask("again 3");
        server.finish();
        assert_eq!(timestamps(), in_window);
    }
}
