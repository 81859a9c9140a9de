//! Keeping only the end of a recording.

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
fn nothing_is_trimmed_under_a_reader_and_a_folder_has_one_trimmer() {
    let mut trace = Simple::new();
    let mut trimmer = Trimmer::new(&trace.path, NOTHING).unwrap();
    assert!(Trimmer::new(&trace.path, NOTHING).unwrap_err().to_string().contains("already"));
    trace.dispatch(0..5_000);
    let reader = Trace::open(&trace.path).unwrap();
    trim_twice(&mut trimmer);
    assert_eq!(kept(&trace.path).len(), 5_000);
    drop(reader);
    trimmer.trim().unwrap();
    assert!(kept(&trace.path).is_empty());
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
    snapshot(&trace.path, &copy, note.clone()).unwrap();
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
