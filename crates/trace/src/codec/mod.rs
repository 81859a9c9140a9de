//! Records: a tag byte, the payload's length as a varint, and the payload.
//!
//! A reader skips tags that it does not know and bytes after the fields that it knows, so later
//! releases may add both. Fields are varints; times are differences from the record before.

mod decode;
mod encode;
mod varint;

pub use decode::{Decoder, Record};
pub use encode::Encoder;
pub use varint::{Cursor, Malformed};

mod tag {
    pub const PADDING: u8 = 0;
    pub const DEFINITION: u8 = 1;
    pub const ZONES: u8 = 2;
    pub const SPAN: u8 = 3;
    pub const HOST: u8 = 4;
    pub const FRAME: u8 = 5;
    pub const SAMPLE: u8 = 6;
    pub const IN_FLIGHT: u8 = 7;
}

/// Which optional fields a span has. They follow in this order.
mod span_has {
    pub const QUEUE: u64 = 1 << 0;
    pub const SUBMISSION: u64 = 1 << 1;
    pub const FRAME: u64 = 1 << 2;
    pub const MISSING: u64 = 1 << 3;
    pub const COUNT: u64 = 1 << 4;
    pub const MARKS: u64 = 1 << 5;
    pub const MEMBERS: u64 = 1 << 6;
    pub const COUNTERS: u64 = 1 << 7;
    pub const HANDED_OVER: u64 = 1 << 8;
    pub const GRAPH_NODE: u64 = 1 << 9;
    pub const CHANCE: u64 = 1 << 10;
}

/// Which fields a launch has. They follow in this order.
mod launch_has {
    pub const GRID: u8 = 1 << 0;
    pub const BLOCK: u8 = 1 << 1;
    pub const SHARED: u8 = 1 << 2;
    pub const WORK: u8 = 1 << 3;
    /// No field: the work is the grid times the block.
    pub const WORK_IS_THREADS: u8 = 1 << 4;
}

/// The values that records are stored relative to. All are zero at the start of a chunk.
#[derive(Clone, Copy, Debug, Default)]
struct Previous {
    queue: u32,
    /// One more than the number, or zero for none; so are the next two.
    submission: u64,
    frame: u64,
    host_submission: u64,
    ticks: u64,
    host_ns: u64,
    /// None for 1.
    chance: Option<f32>,
}

#[inline]
fn threads(grid: Option<[u32; 3]>, block: Option<[u32; 3]>) -> Option<u64> {
    grid?.into_iter().chain(block?).try_fold(1u64, |product, size| product.checked_mul(size.into()))
}

/// The first bytes of a record of `len` bytes that says nothing, and whose others are zeros.
pub fn padding(len: usize) -> Option<Vec<u8>> {
    // The length takes as many bytes as it may, so that the sum comes out for every `len`.
    let width = len.checked_sub(2)?.min(3) + 1;
    let payload = len - 1 - width;
    let digit = |place| (payload >> (7 * place)) as u8 & 0x7f | u8::from(place + 1 < width) << 7;
    Some([tag::PADDING].into_iter().chain((0..width).map(digit)).collect())
}

/// The events of a chunk that follow its first `skipped` bytes, as a chunk of their own.
pub fn without_first(records: &[u8], skipped: usize) -> Vec<u8> {
    let (mut input, mut decoder) = (Cursor(records), Decoder::default());
    let mut encoder = Encoder::default();
    while !input.0.is_empty() && skipped < records.len() {
        let is_kept = records.len() - input.0.len() >= skipped;
        let keep = |span: &crate::Span<'_, _>| is_kept.then(|| encoder.span(span));
        let record = match decoder.next_span(&mut input, |_, ticks| Ok(ticks), keep) {
            Ok(Some(_)) => continue,
            Ok(None) => decoder.decode(&mut input),
            Err(malformed) => Err(malformed),
        };
        match record {
            Err(Malformed) => {
                // A record that is cut short, so that the reader meets the damage.
                encoder.out.push(tag::SPAN);
                break;
            }
            Ok(_) if !is_kept => {}
            Ok(Record::Host(span)) => encoder.host(&span),
            Ok(Record::Frame(frame)) => encoder.frame(&frame),
            Ok(Record::Sample(sample)) => encoder.sample(&sample),
            Ok(Record::InFlight { queue, zones, members }) => {
                encoder.in_flight(queue, zones, members)
            }
            Ok(Record::Definition(_) | Record::Nothing) => {}
        }
    }
    encoder.out
}

/// Whether any of these records tells of GPU work, as samples and the host's calls do not.
pub fn holds_work(records: &[u8]) -> bool {
    let mut input = Cursor(records);
    let mut tags = std::iter::from_fn(|| input.byte().ok().filter(|_| input.bytes().is_ok()));
    tags.any(|tag| [tag::SPAN, tag::FRAME, tag::IN_FLIGHT].contains(&tag))
}
