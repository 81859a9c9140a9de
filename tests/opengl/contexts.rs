//! Contexts, threads and the ends of a run. Only a current context's results can be read.

use crate::Driver::{Llvmpipe, Zink};
use crate::{compile, counts, passes, support, unharmed};
use std::collections::BTreeSet;

#[test]
fn each_context_has_its_own_queue_and_may_move_between_threads() {
    let (recording, report) = unharmed(Llvmpipe.scenario("threads").env("LP_NUM_THREADS", "2"));
    assert_eq!(passes(&report), [("64x64 pass: sky", 6, 0), ("worker", 24, 0)]);
    assert_eq!(counts(&report, "sky")[..2], [54, 0]);
    let queues: BTreeSet<_> = recording.events_of("pass").into_iter().map(|it| it.queue).collect();
    assert_eq!(queues.len(), 5);
}

#[test]
fn the_last_pass_is_read_after_a_release_a_map_or_a_query() {
    // Without threads of its own, llvmpipe finishes work as it is flushed.
    for ending in ["unflushed", "maps", "asks"] {
        let (_, report) = unharmed(Llvmpipe.scenario(ending));
        assert_eq!(passes(&report), [("64x64 pass: sky", 1, 0)], "{ending}");
        assert_eq!(report.calls("draw"), 3, "{ending}");
    }
}

#[test]
fn work_that_was_never_flushed_is_counted_and_not_sent_at_the_end() {
    // zink crashes if it is still compiling at exit.
    let endings = ["exits", "destroyed", "terminated"].map(|ending| (Llvmpipe, ending));
    for (driver, ending) in endings.into_iter().chain([(Zink, "exits")]) {
        let (_, report) = unharmed(driver.scenario(ending));
        assert_eq!(passes(&report), [("64x64 pass: sky", 1, 1)], "{ending}");
        assert_eq!(report.calls("draw"), 3, "{ending}");
    }
}

#[test]
fn work_that_could_not_be_read_is_still_counted() {
    let (recording, report) = unharmed(Llvmpipe.scenario("abrupt"));
    assert_eq!(
        (passes(&report), counts(&report, "sky")),
        (vec![("64x64 pass: sky", 1, 1)], [3, 3, 0])
    );
    recording.output.assert_says("in flight");
}

#[test]
fn results_are_read_in_a_program_that_never_flushes() {
    let (_, report) = unharmed(Llvmpipe.scenario("never_flushes"));
    let [calls, missing, _] = counts(&report, "even");
    assert!(calls == 1500 && missing < calls, "{missing} of {calls}");
}

#[test]
fn a_forked_child_leaves_its_parents_context_alone() {
    let (_, report) = unharmed(Llvmpipe.scenario("forks"));
    assert_eq!((passes(&report), report.calls("draw")), (vec![("64x64 pass: sky", 1, 0)], 4));
}

#[test]
fn no_call_goes_to_a_context_whose_display_has_been_closed() {
    let program = compile("displays", "displays", &["-lGL", "-lX11"]);
    // glvnd then aborts at a call that has no context.
    let record = Llvmpipe.record(program).env("__GLVND_APP_ERROR_CHECKING", "1");
    let server = support::shell(&["xvfb-run", "-a", "-s", "-noreset", "sh"], r#""$@""#);
    let output = support::run(&mut record.through(server));
    assert_eq!(output.assert_success().stdout, "error 0\n".repeat(3));
    assert_eq!(counts(&record.finish(output).report(), "glClear")[..2], [3, 1]);
}
