//! What is written is what is read.

use crate::sample::{Simple, ticks};
use crate::{read, seeded};
use proptest::prelude::*;
use warpglass_trace::*;

fn launch() -> impl Strategy<Value = Launch> {
    let sizes = || prop::option::of(prop::array::uniform3(prop_oneof![0..3u32, any::<u32>()]));
    (sizes(), sizes(), any::<Option<u32>>(), prop::option::of(prop_oneof![0..9u64, any::<u64>()]))
        .prop_map(|(grid, block, shared_bytes, work)| Launch { grid, block, shared_bytes, work })
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_spans_come_back_as_they_were_across_chunks(
        spans in prop::collection::vec(
            (
                (any::<[u64; 2]>(), any::<u32>(), prop::option::of(0..u64::MAX), prop::option::of(0..3u64)),
                launch(),
                prop::collection::vec(launch(), 0..6),
                prop::collection::vec("a|b|[\\x00-\\u{2fff}]{0,90}", 0..4),
            ),
            0..150,
        ),
    ) {
        let mut trace = Simple::new();
        let stack = trace.stream.stack(Vec::new(), None).unwrap();
        let mut expected = Vec::new();
        for ((mut time, count, submission, frame), launch, members, zones) in spans {
            time.sort_unstable();
            let zones: Zones = zones.iter().map(String::as_str).collect();
            let members: Vec<_> = members.into_iter().map(|launch| Member { kernel: trace.kernel, count, launch }).collect();
            let draws = Vec::from_iter(members.iter().skip(3).map(|_| TimedDraws { kernel: trace.kernel, count, ns: time[0], chance: 0.1 }));
            let caller = frame.map(|frame| Caller { stack, thread: frame as u32 });
            let (operator, module) = (OperatorId(count), frame.map(|_| ModulePathId(count / 2)));
            let call = submission.map(|it| OperatorCall { operator, module, is_first: it & 1 > 0, is_backward: it & 2 > 0 });
            macro_rules! span {
                ($unit:ident) => {{
                    let time = Ok(Interval::new($unit(time[0]), $unit(time[1])));
                    let mut span = Span::new(trace.queue, Kind::Group, Some(trace.kernel), time);
                    (span.count, span.submission, span.frame) = (count, submission, frame);
                    (span.launch, span.members, span.zones) = (launch, &members, &zones);
                    (span.timed_draws, span.caller, span.operator) = (&draws, caller, call);
                    span
                }};
            }
            trace.writer.span(&span!(Ticks));
            expected.push(format!("{:?}", Event::Span(&span!(HostNs))));
        }
        trace.writer.flush();
        prop_assert_eq!(&read(&trace.path, Window::ALL).unwrap().0, &expected);
        pack(&trace.path).unwrap();
        prop_assert_eq!(read(&trace.path, Window::ALL).unwrap(), (expected, vec![]));
    }

    #[test]
    fn callers_samples_and_changes_of_memory_come_back_as_they_were(
        events in prop::collection::vec(
            (any::<[u64; 2]>(), prop::option::of(0..3u32), 0..3u32, any::<[bool; 3]>()),
            0..2_000,
        ),
    ) {
        let mut trace = Simple::new();
        let frame = |line| StackFrame::Python(SourceLine { line, ..SourceLine::default() });
        let stacks = [1, 2, 3].map(|depth| trace.stream.stack((0..depth).map(frame).collect(), None).unwrap());
        let owner = trace.stream.owner(Owner::default());
        let mut expected = Vec::new();
        for (mut time, stack, thread, [from, to, flag]) in events {
            time.sort_unstable();
            let stack = stack.map(|index| stacks[index as usize]);
            macro_rules! span {
                ($unit:ident) => {{
                    let time = Ok(Interval::new($unit(time[0]), $unit(time[1])));
                    let mut span = Span::new(trace.queue, Kind::Dispatch, Some(trace.kernel), time);
                    span.caller = stack.map(|stack| Caller { stack, thread });
                    span
                }};
            }
            let [from, to] = [from, to].map(|is| is.then_some(Holding { owner, bytes: time[0] }));
            let change = MemoryChange { at: HostNs(time[1]), bytes: time[1], from, to, has_failed: flag };
            let during = Interval::new(HostNs(time[0]), HostNs(time[1]));
            let sample = ThreadSample { pid: 7, thread, time: during, count: 2, ns: time[0], is_running: flag, stack };
            trace.writer.span(&span!(Ticks));
            trace.writer.memory(&change);
            trace.writer.thread_sample(&sample);
            let span = span!(HostNs);
            let written = [Event::Span(&span), Event::Memory(&change), Event::Thread(&sample)];
            expected.extend(written.map(|event| format!("{event:?}")));
        }
        trace.writer.flush();
        pack(&trace.path).unwrap();
        prop_assert_eq!(read(&trace.path, Window::ALL).unwrap(), (expected, vec![]));
    }
}

#[test]
fn a_window_gives_the_same_events_packed_or_not() {
    let mut trace = Simple::new();
    trace.dispatch(0..20_000);
    let window = Window { from: HostNs(9_000_600), to: HostNs(9_010_000) };
    let unpacked = read(&trace.path, window).unwrap();
    assert_eq!(unpacked.0.len(), 11);
    pack(&trace.path).unwrap();
    assert_eq!(read(&trace.path, window).unwrap(), unpacked);
}

#[test]
fn a_later_span_withdraws_what_was_in_flight() {
    let mut trace = Simple::new();
    let members = [Member { kernel: trace.kernel, count: 5, launch: Launch::default() }];
    trace.writer.in_flight(trace.queue, Zones::NONE, &members);
    trace.writer.flush();
    let (events, _) = read(&trace.path, Window::ALL).unwrap();
    assert!(
        matches!(&events[..], [event] if event.contains("Err(InFlight), count: 5")),
        "{events:?}"
    );
    trace.dispatch(0..1);
    let (events, _) = read(&trace.path, Window::ALL).unwrap();
    assert!(matches!(&events[..], [event] if !event.contains("InFlight")), "{events:?}");
}

#[test]
fn an_end_before_its_start_is_stored_as_missing() {
    let mut trace = Simple::new();
    trace.writer.span(&Span::new(trace.queue, Kind::Dispatch, Some(trace.kernel), ticks(9, 8)));
    trace.writer.flush();
    assert!(read(&trace.path, Window::ALL).unwrap().0[0].contains("Err(Implausible)"));
}

#[test]
fn a_long_name_is_cut_between_characters_and_fits_a_chunk_of_its_own() {
    let mut trace = Simple::new();
    let zones: Zones = ["€".repeat(MAX_NAME_BYTES).as_str(); 4].into_iter().collect();
    assert_eq!(zones.last().unwrap().len(), MAX_NAME_BYTES / 3 * 3);
    let mut span = Span::new(trace.queue, Kind::Zone, None, ticks(1, 2));
    span.zones = &zones;
    trace.writer.span(&span);
    trace.dispatch(0..1);
    let (events, _) = read(&trace.path, Window::ALL).unwrap();
    assert_eq!((events.len(), events[0].matches('€').count()), (2, MAX_NAME_BYTES / 3 * 4));
}

#[test]
fn a_follower_sees_each_event_once_and_in_order() {
    let mut trace = Simple::new();
    let mut follower = Follower::new(&trace.path);
    let mut starts = Vec::new();
    let mut note =
        |_: &Catalog, event: Event<'_>| starts.push(event.time().unwrap().start.0 / 1000);
    for batch in 0..700 {
        trace.dispatch(batch * 7..batch * 7 + 7);
        follower.poll(&mut note).unwrap();
    }
    follower.drain(&mut note).unwrap();
    assert_eq!(starts, Vec::from_iter(0..4900));
}

#[test]
fn a_stream_goes_on_in_a_folder_that_was_moved_and_stops_in_one_that_was_deleted() {
    let mut trace = Simple::new();
    let moved = trace.path.with_extension("moved");
    std::fs::rename(&trace.path, &moved).unwrap();
    trace.dispatch(0..1_000);
    assert_eq!(read(&moved, Window::ALL).unwrap().0.len(), 1_000);
    std::fs::remove_dir_all(&moved).unwrap();
    trace.dispatch(0..10_000);
    assert_eq!(trace.stream.failure().unwrap().kind(), std::io::ErrorKind::NotFound);
    assert!(!trace.path.exists() && !moved.exists());
}

#[test]
fn losses_of_one_reason_stay_apart_while_their_times_do() {
    let trace = Simple::new();
    let during = |start, end| Some(Interval::new(HostNs(start), HostNs(end)));
    for time in [during(10, 20), None, during(15, 30), during(50, 60), None] {
        trace.stream.loss_during(2, "why", time);
    }
    let opened = Trace::open(&trace.path).unwrap();
    let losses = opened.catalogs()[0].losses().iter().map(|loss| (loss.count, loss.time));
    assert_eq!(Vec::from_iter(losses), [(4, during(10, 30)), (4, None), (2, during(50, 60))]);
}
