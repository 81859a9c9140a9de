//! Feeds the span writer records that an H100 wrote under CUPTI 13.0.
//!
//! `floor.cpp`, among the GPU checks, saved them and describes the format. Of PyTorch's, the first of
//! each name is kept.

use super::*;
use crate::cupti::Cupti;
use crate::cupti::abi::KernelRecord;
use crate::occupancy::tests::H100;
use crate::test_support::installed;
use crate::test_support::seeded;
use proptest::prelude::*;
use std::mem::offset_of;
use warpglass_recorder::ranges::{Entries, Entry, Key, Thread};
use warpglass_trace::{Catalog, Event, Interval, Process, ReadError, Ticks, Trace, Window};

const NATIVE: &[u8] = include_bytes!("fixtures/h100-native.records");
const PYTORCH: &[u8] = include_bytes!("fixtures/h100-pytorch.records");
const ALWAYS: RangeInclusive<HostNs> = HostNs(0)..=HostNs(u64::MAX);

/// Rebuilds an activity buffer, whose kernels point to the names in `saved`.
fn buffer(mut saved: &'static [u8]) -> Vec<u64> {
    let mut words = Vec::new();
    while let Some((len, rest)) = saved.split_first_chunk() {
        let (record, rest) = rest.split_at(u32::from_le_bytes(*len) as usize);
        let (start, name_len) = (words.len(), rest.iter().position(|&byte| byte == 0).unwrap());
        words.extend(record.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        if name_len > 0 {
            words[start + offset_of!(KernelRecord, name) / 8] = rest.as_ptr() as u64;
        }
        saved = &rest[name_len + 1..];
    }
    words
}

/// Has the real CUPTI walk the buffer.
fn decode(saved: &'static [u8]) -> Vec<Record<'static>> {
    let cupti = Cupti::open(installed("cupti13/nvidia/cu13/lib/libcupti.so.13")).unwrap();
    let mut words = buffer(saved);
    // SAFETY: the buffer holds whole records, whose names are static.
    unsafe {
        let records = cupti.records(words.as_mut_ptr().cast(), words.len() * 8);
        records.map(|record| Record::decode(record).unwrap()).collect()
    }
}

/// Writes a trace, in which `origin` is host time 1, and describes each of its spans.
fn trace_of<T>(
    (origin, window): (Ticks, RangeInclusive<HostNs>),
    write: impl FnOnce(&mut SpanWriter),
    describe: impl Fn(&Catalog, &Span<HostNs>) -> T,
) -> Vec<T> {
    let folder = tempfile::tempdir().unwrap();
    let stream = Stream::create(folder.path(), Process::default()).unwrap();
    let mut writer = SpanWriter::new(&stream, window, true);
    writer.gpus = vec![Gpu { device: Device::default(), limits: H100 }];
    writer.calibrate(Reading { raw: origin.0, when: Interval::new(HostNs(1), HostNs(1)) });
    write(&mut writer);
    writer.finish();
    let mut spans = Vec::new();
    let visited = Trace::open(folder.path()).unwrap().visit(Window::ALL, |catalog, event| {
        if let Event::Span(span) = event {
            spans.push(describe(catalog, span));
        }
        Ok::<(), ReadError>(())
    });
    assert_eq!(visited.unwrap(), []);
    spans
}

fn start_of(record: &Record) -> Ticks {
    record.time.unwrap().start
}

fn all_of<'a>(records: &'a [Record]) -> impl FnOnce(&mut SpanWriter) + 'a {
    |writer| records.iter().for_each(|record| writer.record(record, Missing::NotReported))
}

fn name(catalog: &Catalog, span: &Span<HostNs>) -> String {
    catalog.kernel(span.kernel.unwrap()).name.clone()
}

#[test]
fn saved_records_read_as_they_do_through_nvidias_own_structs() {
    for (saved, expected) in [
        (NATIVE, include_str!("fixtures/h100-native.txt")),
        (PYTORCH, include_str!("fixtures/h100-pytorch.txt")),
    ] {
        let records = decode(saved);
        let origin = records.iter().map(start_of).min().unwrap();
        let lines = trace_of((origin, ALWAYS), all_of(&records), |catalog, span| {
            format!(
                "{} {}, call {}, {} ns, work {}, node {}",
                if span.kind == Kind::Dispatch {
                    name(catalog, span)
                } else {
                    span.kind.to_string()
                },
                catalog.queue(span.queue).name,
                span.submission.unwrap(),
                span.time.unwrap().duration_ns(),
                span.launch.work.unwrap(),
                span.graph_node.map_or(0, |node| node.node),
            )
        });
        assert_eq!(lines, expected.lines().collect::<Vec<_>>());
    }
}

#[test]
fn copies_name_their_direction_and_memory_and_kernels_their_occupancy() {
    let records = &decode(NATIVE)[..4];
    let found = trace_of((Ticks(0), ALWAYS), all_of(records), |catalog, span| {
        let attributes = &catalog.kernel(span.kernel.unwrap()).attributes;
        let values: Vec<_> = attributes.values().collect();
        format!("{} {values:?} {:?}", name(catalog, span), span.launch.shared_bytes)
    });
    let expected = [
        "memcpy host to device (pageable) [] None",
        "memcpy device to host (pinned) [] None",
        "memset [] None",
        r#"shared_hungry ["shared memory", "16", "31.3%"] Some(40000)"#,
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_window_keeps_the_work_that_starts_inside_it() {
    let records = decode(NATIVE);
    let host = |index: usize| HostNs(start_of(&records[index]).0 - start_of(&records[0]).0 + 1);
    let kept = trace_of((start_of(&records[0]), host(6)..=host(8)), all_of(&records), name);
    assert_eq!(kept, ["spin"; 3]);
}

#[test]
fn work_without_a_true_time_leaves_its_zone_without_one() {
    let mut records = decode(NATIVE)[6..9].to_vec();
    records[1].time = None;
    records[2].time = records[2].time.map(|time| Interval::new(time.end, time.start));
    let (thread, at, mut log) =
        (Thread { id: 1, is_autograd: false }, HostNs(1), Entries::default());
    log.push(thread, Entry::Open(Key::Pushed(0), at), &[b"step"]);
    for &Record { correlation, .. } in &records {
        log.push(thread, Entry::Launch(correlation.into(), at, None), &[]);
    }
    let write = |writer: &mut SpanWriter| {
        writer.zones.replay(&log, at);
        all_of(&records)(writer);
    };
    let found = trace_of((Ticks(0), ALWAYS), write, |_, span| (span.kind, span.time.err()));
    let expected = [
        (Kind::Dispatch, None),
        (Kind::Dispatch, Some(Missing::NotReported)),
        (Kind::Dispatch, Some(Missing::Implausible)),
        (Kind::Zone, Some(Missing::NotReported)),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_stream_for_each_step_does_not_make_a_queue_for_each() {
    let first = decode(NATIVE)[3];
    let records: Vec<_> = (0..5000)
        .map(|number| Record { stream: Some(StreamId { context: 1, number }), ..first })
        .collect();
    let queues = trace_of((Ticks(0), ALWAYS), all_of(&records), |_, span| span.queue.0);
    assert_eq!((queues.len(), queues.last()), (5000, Some(&(MAX_QUEUES as u32))));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]
    #[test]
    fn records_of_any_content_each_give_one_span(
        mut raw in prop::collection::vec((0..4usize, any::<[u64; 20]>()), 20),
    ) {
        let records: Vec<_> = raw.iter_mut().map(|(kind, words)| {
            words[0] = words[0] << 32 | u64::from(crate::cupti::record::KINDS[*kind]);
            words[offset_of!(KernelRecord, name) / 8] = 0;
            // SAFETY: the words are as long as any record, and hold no pointer.
            unsafe { Record::decode(words.as_ptr().cast()) }.unwrap()
        }).collect();
        prop_assert_eq!(trace_of((Ticks(0), ALWAYS), all_of(&records), name).len(), 20);
    }
}
