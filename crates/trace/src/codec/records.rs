//! What trimming needs to know of a chunk's records, and cutting some of them off.

use super::decode::{Decoder, Record};
use super::encode::Encoder;
use super::fields::Tag;
use super::varint::{Cursor, Malformed};
use crate::definition::Definition;
use crate::{ClockId, Span};
use std::ops::Range;

/// The events of a chunk that follow its first `skipped` bytes, as a chunk of their own.
pub fn without_first(records: &[u8], skipped: usize) -> Vec<u8> {
    let (mut input, mut decoder) = (Cursor(records), Decoder::default());
    let mut encoder = Encoder::default();
    while !input.0.is_empty() && skipped < records.len() {
        let is_kept = records.len() - input.0.len() >= skipped;
        let keep = |span: &Span<'_, _>| is_kept.then(|| encoder.span(span));
        let record = match decoder.next_span(&mut input, |_, ticks| Ok(ticks), keep) {
            Ok(Some(_)) => continue,
            Ok(None) => decoder.decode(&mut input),
            Err(malformed) => Err(malformed),
        };
        match record {
            Err(Malformed) => {
                // A record that is cut short, so that the reader meets the damage.
                encoder.out.push(Tag::Span as u8);
                break;
            }
            Ok(_) if !is_kept => {}
            Ok(Record::Host(span)) => encoder.host(&span),
            Ok(Record::Frame(frame)) => encoder.frame(&frame),
            Ok(Record::Sample(sample)) => encoder.sample(&sample),
            Ok(Record::Memory(change)) => encoder.memory(&change),
            Ok(Record::ThreadSample(sample)) => encoder.thread_sample(&sample),
            Ok(Record::Pending { queue, zones, members }) => encoder.pending(queue, zones, members),
            Ok(
                Record::Definition(_)
                | Record::Kernel(..)
                | Record::KernelReleased(_)
                | Record::StackFrame(..)
                | Record::Stack(..)
                | Record::Nothing,
            ) => {}
        }
    }
    encoder.out
}

/// Each record's tag, if this release knows it, and its payload.
fn split(records: &[u8]) -> impl Iterator<Item = (Option<Tag>, &[u8])> {
    let mut input = Cursor(records);
    std::iter::from_fn(move || Some((Tag::from_code(input.byte().ok()?), input.bytes().ok()?)))
}

/// Whether any of these records tells of GPU work, as samples and the host's calls do not.
pub fn holds_work(records: &[u8]) -> bool {
    split(records).filter_map(|(tag, _)| tag).any(|tag| match tag {
        Tag::Span | Tag::Frame | Tag::Pending => true,
        Tag::Host | Tag::Sample | Tag::Memory | Tag::ThreadSample => false,
        Tag::StackFrame | Tag::Stack => false,
        Tag::Padding | Tag::Definition | Tag::Zones | Tag::Kernel | Tag::KernelReleased => false,
    })
}

/// The clock of each sample in a chunk of definitions, unless it holds anything else.
pub fn clocks_sampled(records: &[u8]) -> Option<Vec<ClockId>> {
    let clock_of = |(tag, json): (Option<Tag>, &[u8])| {
        let json = (tag == Some(Tag::Definition)).then_some(json)?;
        let Ok(Definition::ClockSample { clock, .. }) = serde_json::from_slice(json) else {
            return None;
        };
        Some(clock)
    };
    split(records).filter(|(tag, _)| *tag != Some(Tag::Padding)).map(clock_of).collect()
}

/// The ids of the kernels in a chunk of definitions, unless it holds anything but kernels and their
/// releases.
pub fn kernels_defined(records: &[u8]) -> Option<Range<u64>> {
    let mut ids: Option<Range<u64>> = None;
    for (tag, payload) in split(records) {
        if tag == Some(Tag::Kernel) {
            let id = u64::from(Cursor(payload).small().ok()?);
            ids = Some(ids.map_or(id, |ids| ids.start)..id + 1);
        } else if ![Some(Tag::KernelReleased), Some(Tag::Padding)].contains(&tag) {
            return None;
        }
    }
    Some(ids.unwrap_or_default())
}
