//! Writing events.

use super::lane::Lane;
use crate::{Frame, HostSpan, Member, QueueId, Sample, Span, Ticks, Zones};

/// Appends events to a stream, taking no lock until its chunk is full.
///
/// Writing never fails: an event that finds no room is counted as dropped. A reader sees one writer's
/// events in their order. Call [`flush`](Self::flush) after each batch. A forked child may drop its
/// parent's writer, which then does nothing.
#[derive(Debug)]
pub struct EventWriter(pub(super) Lane);

impl EventWriter {
    /// Records work on a GPU.
    pub fn span(&mut self, span: &Span<'_, Ticks>) {
        self.0.append(1, |encoder| encoder.span(span));
    }

    /// Records work on a thread of the program.
    pub fn host(&mut self, span: &HostSpan<'_>) {
        self.0.append(1, |encoder| encoder.host(span));
    }

    /// Records a frame.
    pub fn frame(&mut self, frame: &Frame) {
        self.0.append(1, |encoder| encoder.frame(frame));
    }

    /// Records a point of a counter's track.
    pub fn sample(&mut self, sample: &Sample) {
        self.0.append(1, |encoder| encoder.sample(sample));
    }

    /// Records everything that was submitted to `queue` and has no span yet, oldest first.
    ///
    /// The queue's next span or list withdraws this one. If the stream ends first, the reader gives
    /// each member as a span that is [in flight](crate::Missing::InFlight), inside `zones`.
    pub fn in_flight(&mut self, queue: QueueId, zones: &Zones, members: &[Member]) {
        self.0.append(0, |encoder| encoder.in_flight(queue, zones, members));
    }

    /// Stores the count of drops and, where the file is not mapped, the events themselves.
    pub fn flush(&mut self) {
        self.0.flush();
    }
}
