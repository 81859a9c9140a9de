//! Writing what has been read and counted. Nothing here calls the driver.

use crate::clock::Offset;
use crate::event_poller::{Entries, Entry, EventPoller, Times};
use crate::queue::{Command, QueueState};
use crate::sampling::Shape;
use rustc_hash::FxHashMap;
use warpglass_recorder::HostCall;
use warpglass_recorder::ranges::python;
use warpglass_trace::{
    DeviceId, EventWriter, Interval, Launch, Missing, QueueId, Span, Stream, Ticks, Zones,
};

pub struct SpanWriter {
    /// The waits and builds to write next.
    pub calls: Vec<HostCall>,
    stream: &'static Stream,
    writer: EventWriter,
    offsets: FxHashMap<DeviceId, Offset>,
    last_ends: FxHashMap<QueueId, LastEnd>,
    /// The largest error bound that the trace has been given.
    error_ns: Option<u64>,
}

/// A queue's latest end, on the device's clock and as it was written.
#[derive(Default)]
struct LastEnd(u64, u64);

impl SpanWriter {
    pub fn new(stream: &'static Stream) -> Self {
        Self {
            calls: Vec::new(),
            stream,
            writer: stream.writer(),
            offsets: FxHashMap::default(),
            last_ends: FxHashMap::default(),
            error_ns: None,
        }
    }

    /// Writes all that is new, and gives the part of that which was for timed commands.
    pub fn write(&mut self, poller: &mut EventPoller) -> f64 {
        let entries = &mut poller.entries;
        self.calls.iter().for_each(|call| self.writer.host(&call.span()));
        let shapes = self.write_entries(entries);
        let timed = 2 * (entries.len() - shapes);
        entries.clear();
        poller.idle_queues().for_each(|queue| python::write_finished(queue, &mut self.writer));
        self.writer.flush();
        timed as f64 / (timed + self.calls.len() + shapes + 1) as f64
    }

    /// Gives the number of entries that were for commands without events.
    fn write_entries(&mut self, all: &Entries) -> usize {
        let (mut error_ns, mut shapes) = (self.error_ns, 0);
        for entries in all.chunk_by(|(one, _), (other, _)| one.id == other.id) {
            let queue = entries[0].0;
            let offset = self.offsets.entry(queue.properties.device).or_default();
            let last_end = self.last_ends.entry(queue.id).or_default();
            for (_, entry) in entries {
                if let Entry::Finished(_, Ok(times)) | Entry::Whole(_, Ok(times)) = entry {
                    offset.observe(times.bounds);
                }
            }
            for (_, entry) in entries {
                if let Entry::Called(command) | Entry::Whole(command, _) = entry {
                    self.writer.host(&command.call.submit_span(Some(queue.id), command.submission));
                }
                if let Entry::Finished(command, times) | Entry::Whole(command, times) = entry {
                    let mut span = untimed(queue, command);
                    span.time = times.map(|Times { handed_over, ran, bounds }| {
                        let placed = last_end.keep_order(queue, ran, offset.within(bounds));
                        error_ns = error_ns.max(Some(offset.error_ns(bounds, placed)));
                        command.kernel.ran_for(ran.end - ran.start);
                        span.handed_over = handed_over.map(|time| shift(time, placed));
                        shift(ran, placed)
                    });
                    if let Some(zones) = command.zones {
                        zones.write(&span, &mut self.writer);
                        zones.end(queue.id, &mut self.writer);
                    } else {
                        self.writer.span(&span);
                    }
                } else if let Entry::Counted(shape, count) = entry {
                    shapes += 1;
                    self.writer.span(&counted(queue, shape, *count));
                } else if let Entry::Pending(members) = entry {
                    self.writer.in_flight(queue.id, Zones::NONE, members);
                }
            }
        }
        if let Some(ns) = error_ns.filter(|_| error_ns > self.error_ns) {
            self.stream.clock_error(ns);
            self.error_ns = error_ns;
        }
        shapes
    }
}

impl LastEnd {
    /// Raises `offset` as far as it takes for commands that followed each other to still do so.
    fn keep_order(&mut self, queue: &QueueState, ran: Interval<u64>, mut offset: i64) -> i64 {
        let Self(device_end, host_end) = *self;
        if ran.start >= device_end {
            let overlap = host_end.saturating_sub(ran.start.wrapping_add_signed(offset));
            offset = offset.saturating_add_unsigned(overlap);
        }
        if queue.properties.in_order || ran.end >= device_end {
            *self = Self(ran.end, ran.end.wrapping_add_signed(offset));
        }
        offset
    }
}

fn shift(time: Interval<u64>, offset: i64) -> Interval<Ticks> {
    let shift = |device_ns: u64| Ticks(device_ns.wrapping_add_signed(offset));
    Interval::new(shift(time.start), shift(time.end))
}

fn untimed(queue: &QueueState, command: &Command) -> Span<'static, Ticks> {
    let Command { kernel, launch, submission, chance, .. } = *command;
    let mut span = Span::new(queue.id, kernel.kind, Some(kernel.id), Err(Missing::NotReported));
    (span.launch, span.submission, span.chance) = (launch, Some(submission), chance);
    span.caller = command.call.caller();
    span
}

/// One span for all the commands of a shape that had no event.
fn counted(queue: &QueueState, shape: &Shape, count: u32) -> Span<'static, Ticks> {
    let mut span = Span::new(queue.id, shape.kind, Some(shape.kernel), Err(Missing::NotSampled));
    let work = shape.launch.work.and_then(|work| work.checked_mul(count.into()));
    (span.count, span.launch) = (count, Launch { work, ..shape.launch });
    span
}
