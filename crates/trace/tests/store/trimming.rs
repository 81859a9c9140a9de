//! Keeping only the end of a recording.

use crate::readers::count_events;
use crate::sample::{Simple, ticks, write_everything};
use crate::{read, seeded};
use proptest::prelude::*;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use warpglass_trace::*;

/// Keeps nothing that an earlier round has seen.
const NOTHING: Keep = Keep::Bytes(0);

fn trim_twice(trimmer: &mut Trimmer) {
    trimmer.trim().unwrap();
    trimmer.trim().unwrap();
}

fn disk_bytes(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().metadata().unwrap().blocks() * 512).sum()
}

fn whole_run(path: &Path) -> Totals {
    Trace::open(path).unwrap().whole_run().unwrap().unwrap()
}

/// The numbers of the dispatches of a [`Simple`] trace.
fn kept(path: &Path) -> Vec<u64> {
    let mut numbers = Vec::new();
    let note = |_: &Catalog, event: Event<'_>| {
        numbers.extend(event.time().map(|time| time.start.0 / 1000));
        Ok::<(), ReadError>(())
    };
    assert_eq!(Trace::open(path).unwrap().visit(Window::ALL, note).unwrap(), []);
    numbers
}

#[test]
fn the_disk_holds_about_the_size_asked_for_and_the_totals_hold_everything() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, Keep::Bytes(1_000_000)).unwrap();
    for round in 0..50 {
        trace.dispatch(round * 10_000..(round + 1) * 10_000);
        trimmer.trim().unwrap();
        assert!(disk_bytes(&trace.path) < 1_600_000, "round {round}");
    }
    trace.stream.end();
    let before = (kept(&trace.path), whole_run(&trace.path));
    pack(&trace.path).unwrap();
    let (numbers, totals) = (kept(&trace.path), whole_run(&trace.path));
    assert!((&numbers, &totals) == (&before.0, &before.1));
    assert!((80_000..=100_000).contains(&numbers.len()), "{}", numbers.len());
    assert!(numbers.into_iter().eq(totals.trimmed_events..500_000));
    let [row] = &totals.rows[..] else { panic!("{totals:?}") };
    assert_eq!((row.calls, row.total_ns, row.max_ns), (500_000, 300_000_000, Some(600)));
    assert_eq!(totals.wall_ns, 499_999_600);
    assert!(Trace::open(&trace.path).unwrap().is_complete());
}

#[test]
fn time_stands_still_while_nothing_is_written() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, Keep::Time(Duration::from_millis(10))).unwrap();
    trace.dispatch(0..10);
    trimmer.trim().unwrap();
    std::thread::sleep(Duration::from_millis(20));
    trim_twice(&mut trimmer);
    assert_eq!(kept(&trace.path).len(), 10);
    trace.dispatch(10..13);
    trimmer.trim().unwrap();
    assert_eq!(kept(&trace.path), [10, 11, 12]);
}

#[test]
fn samples_and_waits_after_the_last_work_neither_push_it_out_nor_fill_the_disk() {
    for keep in [Keep::Time(Duration::from_millis(1)), Keep::Bytes(1_000_000)] {
        let mut trace = Simple::new();
        let (mut trimmer, mut sampler) =
            (Trimmer::new(&trace.path, keep).unwrap(), trace.stream.writer());
        let count = |path: &Path, what: &str| {
            read(path, Window::ALL)
                .unwrap()
                .0
                .iter()
                .filter(|event| event.starts_with(what))
                .count()
        };
        trace.dispatch(0..100);
        for round in 0..30 {
            for at in (round * 8_000..).take(8_000).map(HostNs) {
                sampler.sample(&Sample { counter: CounterId(0), at, value: 1.0 });
                trace.writer.host(&HostSpan::new(HostKind::Wait, "wait", 1, Interval::new(at, at)));
            }
            std::thread::sleep(Duration::from_millis(3));
            trimmer.trim().unwrap();
            assert!(disk_bytes(&trace.path) < 2_000_000, "{keep:?}, round {round}");
        }
        let trimmed = || Trace::open(&trace.path).unwrap().trimmed().unwrap().trimmed_events;
        assert_eq!(count(&trace.path, "Span"), 100);
        assert_eq!(count(&trace.path, "") as u64 + trimmed(), 480_100);
        // The samples from the time of the work are there too.
        assert!(
            read(&trace.path, Window::ALL)
                .unwrap()
                .0
                .iter()
                .any(|event| event.contains("at: HostNs(0)"))
        );

        trace.dispatch(100..120_100);
        trim_twice(&mut trimmer);
        let totals = whole_run(&trace.path);
        assert_eq!(count(&trace.path, "") as u64 + totals.trimmed_events, 600_100);
        assert_eq!((totals.rows[0].calls, count(&trace.path, "Span") <= 120_000), (120_100, true));
    }
}

#[test]
fn a_stream_that_is_gone_leaves_its_totals_notes_and_losses() {
    let folder = tempfile::tempdir().unwrap();
    write_everything(folder.path());
    trim_twice(&mut Trimmer::new(folder.path(), NOTHING).unwrap());
    let trace = Trace::open(folder.path()).unwrap();
    // The other is not known to be dead, and what hung in it is still named.
    let [killed] = trace.catalogs() else { panic!("{trace:?}") };
    assert_eq!((&*killed.notes()[0].code, killed.losses()[0].count), ("example", 7));
    let (events, damage) = read(folder.path(), Window::ALL).unwrap();
    assert!(events.len() == 1 && events[0].contains("InFlight") && damage.is_empty(), "{events:?}");
    let totals = trace.whole_run().unwrap().unwrap();
    let rows = totals.rows.iter().map(|row| (&*row.name, row.calls, row.missing, row.grouped));
    let expected =
        [("blur + more", 1, 0, 0), ("blur \"x\"\n", 5, 1, 3), ("spin", 2, 2, 0), ("pöst", 1, 0, 0)];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    assert_eq!((totals.frames, totals.slowest_frame_ns), (1, 50_000));
}

#[test]
fn a_folder_whose_only_stream_went_without_an_event_still_opens_and_packs() {
    let trace = Simple::new();
    trace.stream.note("why", "Nothing ran.");
    trace.stream.end();
    trim_twice(&mut Trimmer::new(&trace.path, NOTHING).unwrap());
    pack(&trace.path).unwrap();
    let opened = Trace::open(&trace.path).unwrap();
    assert!(opened.is_complete() && opened.catalogs()[0].notes()[0].code == "why");
}

#[test]
fn old_clock_samples_go_but_every_clock_keeps_one() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, NOTHING).unwrap();
    let [once, often] =
        [(); 2].map(|()| trace.stream.clock(Clock { period_ns: 1.0, valid_bits: 64 }));
    let sample = |ns| ClockSample { ticks: Ticks(ns), earliest: HostNs(ns), latest: HostNs(ns) };
    trace.stream.clock_sample(once, sample(5));
    (0..20_000).for_each(|ms| trace.stream.clock_sample(often, sample(ms * 1_000_000)));
    trace.dispatch(0..1);
    assert!(disk_bytes(&trace.path) > 2_000_000);
    trim_twice(&mut trimmer);
    assert!(disk_bytes(&trace.path) < 100_000);
    let opened = Trace::open(&trace.path).unwrap();
    assert!([once, often].iter().all(|&clock| opened.catalogs()[0].clock_fit(clock).is_some()));
}

#[test]
fn the_chunks_of_dropped_writers_are_freed() {
    let mut trace = Simple::new();
    for round in 0..300 {
        trace.writer = trace.stream.writer();
        trace.dispatch(round..round + 1);
    }
    trim_twice(&mut Trimmer::new(&trace.path, NOTHING).unwrap());
    assert!(disk_bytes(&trace.path) < 300_000);
    assert_eq!(whole_run(&trace.path).rows[0].calls, 300);
}

#[test]
fn a_folder_has_one_trimmer() {
    let trace = Simple::new();
    let _trimmer = Trimmer::new(&trace.path, NOTHING).unwrap();
    assert!(Trimmer::new(&trace.path, NOTHING).unwrap_err().to_string().contains("already"));
}

#[test]
fn stalled_readers_keep_their_events_and_hold_back_no_later_ones() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, NOTHING).unwrap();
    let mut readers = Vec::new();
    for round in 0..40 {
        trace.dispatch(round * 30_000..(round + 1) * 30_000);
        if round == 0 || round == 10 {
            readers.push(Trace::open(&trace.path).unwrap());
        }
        trim_twice(&mut trimmer);
        assert!(kept(&trace.path).is_empty() && disk_bytes(&trace.path) < 1_700_000, "{round}");
    }
    assert_eq!(Vec::from_iter(readers.iter().map(count_events)), [30_000; 2]);
    assert_eq!(readers[1].whole_run().unwrap().unwrap().rows[0].calls, 330_000);
    drop(readers);
    trimmer.trim().unwrap();
    assert!(disk_bytes(&trace.path) < 300_000);
}

#[test]
fn a_stream_is_not_deleted_under_a_reader() {
    let mut trace = Simple::new();
    trace.dispatch(0..10);
    trace.stream.end();
    let reader = Trace::open(&trace.path).unwrap();
    let file = reader.catalogs()[0].file().unwrap().to_owned();
    let mut trimmer = Trimmer::new(&trace.path, NOTHING).unwrap();
    trim_twice(&mut trimmer);
    assert!(file.exists() && whole_run(&trace.path).rows[0].calls == 10);
    drop(reader);
    trimmer.trim().unwrap();
    assert!(!file.exists() && whole_run(&trace.path).rows[0].calls == 10);
}

#[test]
fn the_names_of_released_kernels_go_and_every_kept_event_has_its_own() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, Keep::Bytes(500_000)).unwrap();
    let mut follower = Follower::new(&trace.path);
    let check = |catalog: &Catalog, event: Event<'_>| {
        let Event::Span(span) = event else { panic!("{event:?}") };
        let name = format!("{:0>100}", span.submission.unwrap());
        let member = &catalog.kernel(span.members[0].kernel).name;
        assert_eq!((catalog.name_of(span), member), (&*name, &name));
    };
    let run = |trace: &mut Simple, number: u64| {
        let name = format!("{number:0>100}");
        let kernel = trace.stream.kernel(Kernel::new(Kind::Dispatch, name, NameSource::Object));
        let members = [Member { kernel, count: 1, launch: Launch::default() }];
        let mut span = Span::new(trace.queue, Kind::Group, Some(kernel), ticks(0, 1));
        (span.submission, span.members) = (Some(number), &members);
        trace.writer.span(&span);
        kernel
    };
    // This one stays in use, though it runs only in the first round and the last.
    const LASTING: u64 = 5_000;
    let mut sizes = Vec::new();
    for round in 0..4 {
        for number in round * 10_000..(round + 1) * 10_000 {
            let kernel = run(&mut trace, number);
            if number != LASTING {
                trace.stream.release_kernel(kernel);
            }
        }
        trace.writer.flush();
        follower.poll(check).unwrap();
        follower.forget_released_kernels();
        trim_twice(&mut trimmer);
        // The totals have a limit of their own, which these names reach.
        let totals = fs::metadata(trace.path.join("trimmed.json")).unwrap().blocks() * 512;
        sizes.push(disk_bytes(&trace.path) - totals);
        // A stream retires a kernel a second after its release.
        std::thread::sleep(Duration::from_millis(1_100));
    }
    run(&mut trace, LASTING);
    trace.writer.flush();
    follower.poll(check).unwrap();
    assert!(follower.catalogs().all(|catalog| catalog.kernels().len() < 10_100));
    // Each round defines 1.6 MB of names.
    assert!(sizes[3] < 4_000_000, "{sizes:?}");
    for is_packed in [false, true] {
        is_packed.then(|| pack(&trace.path).unwrap());
        let (opened, mut last) = (Trace::open(&trace.path).unwrap(), None);
        let damage = opened.visit(Window::ALL, |catalog, event| {
            check(catalog, event);
            last = Some(format!("{event:?}"));
            Ok::<(), ReadError>(())
        });
        assert_eq!([opened.damage(), &damage.unwrap()].concat(), []);
        assert!(last.unwrap().contains(&format!("submission: Some({LASTING})")));
        assert!(opened.catalogs()[0].kernels().len() < 22_000);
        let rows = opened.whole_run().unwrap().unwrap().rows;
        assert!(rows.iter().all(|row| !row.name.contains("lost")));
    }
}

#[test]
fn totals_and_followers_count_neither_a_wait_for_a_predecessor_nor_recursion_across_cuts() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, NOTHING).unwrap();
    let (mut follower, mut followed_ns) = (Follower::new(&trace.path), 0);
    let queue = trace.stream.queue(Queue::new(DeviceId(0), Api::Cuda, "stream 7", None));
    for (start, end, depth) in [(0, 100, 3), (10, 130, 2), (120, 150, 1)] {
        trace.writer.span(&Span::new(queue, Kind::Dispatch, Some(trace.kernel), ticks(start, end)));
        let zones = Zones::from_iter(vec!["solve"; depth]);
        let mut zone = Span::new(queue, Kind::Zone, None, ticks(0, end));
        zone.zones = &zones;
        trace.writer.span(&zone);
        let add = |_: &Catalog, event: Event<'_>| {
            if matches!(event, Event::Span(span) if span.kind == Kind::Dispatch) {
                followed_ns += event.time().unwrap().duration_ns();
            }
        };
        follower.poll(add).unwrap();
        trim_twice(&mut trimmer);
    }
    let rows = whole_run(&trace.path).rows;
    let rows = Vec::from_iter(rows.iter().map(|row| (&*row.name, row.total_ns, row.recursive_ns)));
    assert_eq!((rows, followed_ns), (vec![("k", 150, 0), ("solve", 150, 230)], 150));
}

#[test]
fn clocks_share_the_chunks_of_their_samples() {
    let trace = Simple::new();
    let clocks = Vec::from_iter((0..1_000).map(|ns| {
        let (clock, at) =
            (trace.stream.clock(Clock { period_ns: 1.0, valid_bits: 64 }), HostNs(ns));
        trace
            .stream
            .clock_sample(clock, ClockSample { ticks: Ticks(ns), earliest: at, latest: at });
        clock
    }));
    assert!(disk_bytes(&trace.path) < 300_000);
    let opened = Trace::open(&trace.path).unwrap();
    assert!(clocks.into_iter().all(|clock| opened.catalogs()[0].clock_fit(clock).is_some()));
}

#[test]
fn false_totals_make_a_trimmer_harm_neither_a_header_nor_a_file_elsewhere() {
    let mut trace = Simple::new();
    trace.dispatch(0..10);
    let stream = fs::read_dir(&trace.path).unwrap().next().unwrap().unwrap().file_name();
    let outside = trace.path.with_file_name("other.wgs");
    fs::write(&outside, "precious").unwrap();
    let cuts = serde_json::json!({"streams": {
        stream.to_str().unwrap(): {"holes": {"0": 48}},
        "../other.wgs": {"is_whole": true},
        outside.to_str().unwrap(): {"holes": {"0": 8}},
    }});
    fs::write(trace.path.join("trimmed.json"), cuts.to_string()).unwrap();
    trim_twice(&mut Trimmer::new(&trace.path, Keep::Bytes(1 << 20)).unwrap());
    assert_eq!((kept(&trace.path).len(), fs::read(outside).unwrap()), (10, b"precious".to_vec()));
}

#[test]
fn a_trimmer_frees_what_the_last_one_did_not_live_to() {
    let mut trace = Simple::new();
    trace.dispatch(0..200_000);
    let stream = fs::read_dir(&trace.path).unwrap().next().unwrap().unwrap().path();
    let untrimmed = fs::read(&stream).unwrap();
    trim_twice(&mut Trimmer::new(&trace.path, NOTHING).unwrap());
    std::os::unix::fs::FileExt::write_all_at(
        &fs::File::options().write(true).open(stream).unwrap(),
        &untrimmed,
        0,
    )
    .unwrap();
    assert_eq!((whole_run(&trace.path).rows[0].calls, kept(&trace.path).len()), (200_000, 0));
    Trimmer::new(&trace.path, NOTHING).unwrap().trim().unwrap();
    assert!(disk_bytes(&trace.path) < 300_000 && untrimmed.len() > 1_500_000);
}

#[test]
fn names_that_never_repeat_share_one_row_and_leave_room_for_kernels() {
    let mut trace = Simple::new();
    for frame in 0..10_000 {
        let zones: Zones = [&*format!("frame {frame}")].into_iter().collect();
        let mut span = Span::new(trace.queue, Kind::Zone, None, ticks(0, 1));
        span.zones = &zones;
        trace.writer.span(&span);
    }
    trace.dispatch(0..1);
    trim_twice(&mut Trimmer::new(&trace.path, NOTHING).unwrap());
    let rows = whole_run(&trace.path).rows;
    assert_eq!((&*rows[0].name, rows[1].overflow, rows.len()), ("k", true, 4098));
    assert_eq!(rows.iter().map(|row| row.total_ns).sum::<u64>(), 10_600);
}

#[test]
fn the_spans_of_one_sampled_submission_are_one_unit_of_an_estimate() {
    let mut trace = Simple::new();
    for (submission, time) in
        [(1, ticks(0, 4)), (1, ticks(4, 10)), (2, Err(Missing::NotSampled)), (3, ticks(0, 20))]
    {
        let mut span = Span::new(trace.queue, Kind::Dispatch, Some(trace.kernel), time);
        (span.submission, span.chance) = (Some(submission), 0.25);
        trace.writer.span(&span);
    }
    trim_twice(&mut Trimmer::new(&trace.path, NOTHING).unwrap());
    let row = &whole_run(&trace.path).rows[0];
    assert_eq!((row.calls, row.not_sampled, row.total_ns, row.estimated_ns), (4, 1, 30, 120));
    let squares = [12.0 * 500.0, 12.0 * 40.0, 12.0 * 5.0];
    let sums = row.sampled;
    assert_eq!((sums.submissions, sums.ns, sums.calls, sums.squares), (2, 90.0, 9.0, squares));
}

#[test]
fn a_snapshot_is_a_complete_trace_and_the_recording_goes_on() {
    let mut trace = Simple::new();
    trace.dispatch(0..100);
    trim_twice(&mut Trimmer::new(&trace.path, NOTHING).unwrap());
    trace.dispatch(100..102);
    let copy = trace.path.with_extension("copy");
    let note = Note { code: "why".into(), ..Note::default() };
    snapshot(&trace.path, &copy, note.clone(), |_| Vec::new()).unwrap();
    trace.dispatch(102..103);
    assert_eq!((kept(&copy), kept(&trace.path)), (vec![100, 101], vec![100, 101, 102]));
    let copy = Trace::open(copy).unwrap();
    assert!(copy.is_complete() && copy.catalogs()[0].notes() == [note]);
    assert_eq!(copy.whole_run().unwrap().unwrap().rows[0].calls, 102);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn whenever_trimmers_and_followers_come_and_go_each_event_counts_once(
        steps in prop::collection::vec((1..3_000_u64, 0..4_u8), 1..20),
        limit in 0..30_000_u64,
    ) {
        let mut trace = Simple::new();
        let new_trimmer = |path| Some(Trimmer::new(path, Keep::Bytes(limit)).unwrap());
        let mut trimmer = new_trimmer(trace.path.clone());
        let (mut follower, mut followed, mut written) = (Follower::new(&trace.path), 0, 0);
        for (count, action) in steps {
            trace.dispatch(written..written + count);
            written += count;
            match action {
                0 => {
                    drop(trimmer);
                    trimmer = new_trimmer(trace.path.clone());
                }
                1 => trace.writer = trace.stream.writer(),
                _ => {}
            }
            follower.poll(|_, _| followed += 1).unwrap();
            trimmer.as_mut().unwrap().trim().unwrap();
            let trimmed = Trace::open(&trace.path).unwrap().trimmed();
            let first = trimmed.map_or(0, |totals| totals.rows[0].calls);
            prop_assert!(kept(&trace.path).into_iter().eq(first..written));
            let mut late = 0;
            Follower::new(&trace.path).poll(|_, _| late += 1).unwrap();
            prop_assert_eq!((followed, late), (written, written - first));
        }
    }
}
