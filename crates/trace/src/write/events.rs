//! Writing events.

use super::chunks::ChunkWriter;
use super::definitions::DefinitionWriter;
use super::lock::lock;
use super::output::SharedEventFile;
use crate::codec::Encoder;
use crate::layout::content;
use crate::{
    Frame, HostNs, HostSpan, Interval, Member, MemoryChange, QueueId, Sample, Span, ThreadSample,
    Ticks, Zones,
};
use std::sync::Arc;

const CHUNK_LEN: usize = 256 << 10;

/// Back ends write an event at most about this long after it happened.
const DELIVERY_NS: u64 = 250_000_000;

/// Appends events to a stream, taking no lock until its chunk is full.
///
/// Writing never fails: an event that finds no room is counted as dropped, and later ones are kept
/// again once there is room. A reader sees one writer's events in their order. Call
/// [`flush`](Self::flush) after each batch. A forked child may drop its parent's writer, which then
/// does nothing.
#[derive(Debug)]
pub struct EventWriter(Target);

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "the usual one is the large one")]
enum Target {
    Own(EventFile),
    /// That of a stream which may stand by. Events are ignored while it does.
    Shared(SharedEventFile),
}

/// One writer's chunks of one file.
#[derive(Debug)]
pub struct EventFile {
    chunks: ChunkWriter,
    definitions: Arc<DefinitionWriter>,
    /// Events since the last flush that found no room.
    dropped: u64,
    has_new_events: bool,
    /// The last flush of a batch that was stored whole.
    last_stored: HostNs,
}

impl EventWriter {
    pub(super) fn own(file: EventFile) -> Self {
        Self(Target::Own(file))
    }

    pub(super) fn shared(file: SharedEventFile) -> Self {
        Self(Target::Shared(file))
    }

    /// Records work on a GPU.
    pub fn span(&mut self, span: &Span<'_, Ticks>) {
        self.append(1, |encoder| encoder.span(span));
    }

    /// Records work on a thread of the program.
    pub fn host(&mut self, span: &HostSpan<'_>) {
        self.append(1, |encoder| encoder.host(span));
    }

    /// Records a frame.
    pub fn frame(&mut self, frame: &Frame) {
        self.append(1, |encoder| encoder.frame(frame));
    }

    /// Records a point of a counter's track.
    pub fn sample(&mut self, sample: &Sample) {
        self.append(1, |encoder| encoder.sample(sample));
    }

    /// Records an allocation or a release.
    pub fn memory(&mut self, change: &MemoryChange) {
        self.append(1, |encoder| encoder.memory(change));
    }

    /// Records what a thread was seen to be doing.
    pub fn thread_sample(&mut self, sample: &ThreadSample) {
        self.append(1, |encoder| encoder.thread_sample(sample));
    }

    /// Records everything that was submitted to `queue` and has no span yet, oldest first.
    ///
    /// The queue's next span or list withdraws this one. If the stream ends first, the reader gives
    /// each member as a span that is [in flight](crate::Missing::InFlight), inside `zones`.
    pub fn in_flight(&mut self, queue: QueueId, zones: &Zones, members: &[Member]) {
        self.append(0, |encoder| encoder.pending(queue, zones, members));
    }

    /// Ends a batch: adds it to the checksum and stores the count of drops. Where the file is not
    /// mapped, this also writes the events themselves.
    pub fn flush(&mut self) {
        self.with_file(EventFile::flush);
    }

    #[inline]
    fn append(&mut self, events: u64, encode: impl Fn(&mut Encoder)) {
        self.with_file(|file| file.append(events, encode));
    }

    #[inline]
    fn with_file(&mut self, work: impl FnOnce(&mut EventFile)) {
        let mut locked;
        let file = match &mut self.0 {
            Target::Own(file) => Some(file),
            Target::Shared(shared) => {
                locked = lock(shared);
                locked.as_mut()
            }
        };
        if let Some(file) = file {
            work(file);
        }
    }
}

impl EventFile {
    pub fn new(definitions: &Arc<DefinitionWriter>) -> Self {
        Self {
            chunks: ChunkWriter::new(definitions.file(), content::EVENTS, CHUNK_LEN),
            definitions: Arc::clone(definitions),
            dropped: 0,
            has_new_events: false,
            last_stored: HostNs::now(),
        }
    }

    fn flush(&mut self) {
        self.chunks.checksum_and_flush();
        let has_new_events = std::mem::take(&mut self.has_new_events);
        if self.dropped > 0 {
            let start = HostNs(self.last_stored.0.saturating_sub(DELIVERY_NS));
            let time = Interval::new(start, HostNs::now());
            self.definitions.file().count_dropped(std::mem::take(&mut self.dropped), time);
        } else if has_new_events {
            self.last_stored = HostNs::now();
        }
        self.definitions.tidy();
    }

    /// Commits what `encode` produces, or counts `events` as dropped.
    #[inline]
    fn append(&mut self, events: u64, encode: impl Fn(&mut Encoder)) {
        if self.definitions.is_up_to_date() && self.chunks.append(encode) {
            self.has_new_events = true;
        } else {
            self.dropped += events;
        }
    }
}

impl Drop for EventFile {
    fn drop(&mut self) {
        if !self.definitions.file().is_inherited() {
            self.flush();
        }
    }
}
