//! Many windows while four threads launch. `scripts/check-abuse attaches` runs this at full size.

use crate::support::{Report, run};
use crate::{on_each_api, streams_held, ticks};

/// The heap and other private memory of a process, in kB, and its number of mappings and descriptors.
fn holdings(pid: u32) -> [u64; 3] {
    let read = |name| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    let status = read("status");
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    let memory = memory.trim_end_matches("kB").trim().parse().unwrap();
    [memory, read("maps").lines().count() as u64, descriptors as u64]
}

#[test]
fn many_attaches_leave_the_results_right_and_the_memory_flat() {
    let attaches: u32 = std::env::var("ABUSE_ATTACHES").map_or(40, |count| count.parse().unwrap());
    for mut server in on_each_api() {
        // Each thread checks the result of each of its launches, and ends the program if it is wrong.
        server.ask("busy 3");
        let (mut after_warm_up, mut recorded) = ([0; 3], 0);
        for number in 1..=attaches {
            let (mut command, trace) = server.attach_command();
            run(command.args(["--duration", "20ms", "--quiet"])).assert_success();
            if number % 10 == 0 {
                let report = Report::of(&trace, &[]);
                assert!(report.complete && report.dropped == 0, "{report:?}");
                assert!(report.rows.iter().all(|row| row.missing == 0), "{report:?}");
                recorded += report.calls("dispatch");
            }
            if number == attaches / 4 {
                after_warm_up = holdings(server.pid());
            }
        }
        let at_the_end = holdings(server.pid());
        println!(
            "{recorded} ticks in each tenth window; kB, mappings and descriptors went from {after_warm_up:?} to {at_the_end:?}"
        );
        // A stalled collector leaves a backlog's memory behind, whatever the number of attaches.
        assert!(at_the_end[0] < after_warm_up[0] + 16_000);
        assert!(at_the_end[1] < after_warm_up[1] + 25 && at_the_end[2] <= after_warm_up[2] + 1);
        server.ask("rest");
        assert_eq!(ticks(&server.window(&["threads 2"])), 8);
        crate::support::wait_until("the file is let go", || streams_held(server.pid()) == 0);
        server.finish();
    }
}
