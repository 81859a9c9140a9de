//! Writing CUPTI's records, and the zones round them, to the trace.

mod excluded;
mod measured;
#[cfg(test)]
mod tests;

pub use excluded::Excluded;

use crate::cupti::record::{Record, StreamId, Work};
use crate::driver::Gpu;
use crate::kernels::Kernels;
use crate::occupancy::Limits;
use measured::{Effect, Measured};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use warpglass_recorder::clock::Reading;
use warpglass_recorder::ranges::{Executed, ZoneWriter};
use warpglass_trace::{
    Api, Clock, ClockId, ClockSample, Device, DeviceId, EventWriter, HostNs, Interval, Kind, Marks,
    Missing, Queue, QueueId, Span, Stream, Ticks, waited_until,
};

/// Streams past this many, as in a program that makes one for each step, share one queue in the trace.
const MAX_QUEUES: usize = 4096;

/// What one of a device's queues in the trace stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum QueueKey {
    Stream(StreamId),
    FurtherStreams,
    Migrations,
}

pub struct SpanWriter<'a> {
    stream: &'a Stream,
    writer: EventWriter,
    window: RangeInclusive<HostNs>,
    clock: ClockId,
    /// Host time minus ticks, at the last sample.
    offset: u64,
    /// By ordinal.
    pub gpus: Vec<Gpu>,
    /// Those that have had work.
    pub used: Vec<(DeviceId, Device)>,
    queues: FxHashMap<(u32, QueueKey), (QueueId, Limits)>,
    /// By queue, the kernel that ended last; `None` where several streams share the queue.
    last_kernels: Vec<Option<Interval<Ticks>>>,
    pub excluded: Excluded,
    /// The clock has just jumped, so CUPTI may have converted any time wrongly.
    pub distrusts_times: bool,
    pub kernels: Kernels,
    pub measured: Measured,
    pub zones: ZoneWriter<'a>,
}

impl<'a> SpanWriter<'a> {
    /// Work that starts outside `window` is left out.
    pub fn new(stream: &'a Stream, window: RangeInclusive<HostNs>, is_recording: bool) -> Self {
        Self {
            stream,
            writer: stream.writer(),
            zones: ZoneWriter::new(stream, window.clone(), is_recording),
            window,
            clock: stream.clock(Clock { period_ns: 1.0, valid_bits: 64 }),
            offset: 0,
            gpus: Vec::new(),
            used: Vec::new(),
            queues: FxHashMap::default(),
            last_kernels: Vec::new(),
            excluded: Excluded::default(),
            distrusts_times: false,
            kernels: Kernels::default(),
            measured: Measured::default(),
        }
    }

    pub fn calibrate(&mut self, Reading { raw, when }: Reading) {
        let sample = ClockSample { ticks: Ticks(raw), earliest: when.start, latest: when.end };
        self.offset = sample.earliest.0.wrapping_sub(sample.ticks.0);
        self.stream.clock_sample(self.clock, sample);
    }

    /// Writes a kernel, copy or fill. `untimed` is the reason if it has no time.
    pub fn record(&mut self, record: &Record, untimed: Missing) {
        let trusted = record.time.filter(|_| !self.distrusts_times);
        let start = trusted.map(|time| HostNs(time.start.0.wrapping_add(self.offset)));
        if start.is_some_and(|start| !self.window.contains(&start))
            || self.excluded.contains(record.correlation, start)
        {
            return;
        }
        let effect = self.measured.effect_on(record);
        let time = match record.time {
            _ if effect == Effect::NotThePrograms => return,
            _ if effect == Effect::Replayed => Err(Missing::Replayed),
            Some(time) if time.end < time.start || self.distrusts_times => {
                Err(Missing::Implausible)
            }
            time => time.ok_or(untimed),
        };
        let (queue, limits) = self.queue(record.device, record.stream);
        let (kind, kernel, launch) = self.kernels.identify(self.stream, record, &limits);
        let work = Executed {
            launch: record.correlation.into(),
            node: record.node.map(|node| node.node),
            is_alone: record.node.is_none() && matches!(record.work, Work::Kernel(_)),
            queue,
            time: time.map(|time| self.own_time(record, queue, time)),
        };
        let (zones, caller, operator) = self.zones.attribute(&work);
        let mut span = Span::new(queue, kind, Some(kernel), time);
        (span.launch, span.graph_node, span.caller) = (launch, record.node, caller);
        span.operator = operator;
        span.submission = record.stream.map(|_| record.correlation.into());
        if effect != Effect::Unmeasured {
            return self.measured.hold(record.correlation, span, zones);
        }
        let mut span: Span<'_, Ticks> = span;
        span.zones = zones;
        self.writer.span(&span);
    }

    /// What a zone covers of some work. Readers take a kernel's wait for its predecessor off its span.
    fn own_time(
        &mut self,
        record: &Record,
        queue: QueueId,
        time: Interval<Ticks>,
    ) -> Interval<Ticks> {
        let last = self.last_kernels.get_mut(queue.0 as usize).and_then(Option::as_mut);
        let last = last.filter(|_| matches!(record.work, Work::Kernel(_)));
        let start = last.and_then(|last| waited_until(last, time));
        Interval::new(start.unwrap_or(time.start), time.end)
    }

    fn queue(&mut self, ordinal: u32, stream: Option<StreamId>) -> (QueueId, Limits) {
        let key = stream.map_or(QueueKey::Migrations, QueueKey::Stream);
        if let Some(&known) = self.queues.get(&(ordinal, key)) {
            return known;
        }
        let (key, name) = match stream {
            None => (key, "unified memory".to_owned()),
            Some(_) if self.queues.len() >= MAX_QUEUES => {
                (QueueKey::FurtherStreams, Queue::FURTHER_STREAMS.to_owned())
            }
            Some(StreamId { context, number }) => {
                let is_taken = self.queues.keys().any(|known| matches!(known, (on, QueueKey::Stream(it)) if (*on, it.number) == (ordinal, number)));
                let suffix =
                    if is_taken { format!(" of context {context}") } else { String::new() };
                (key, format!("stream {number}{suffix}"))
            }
        };
        *self.queues.entry((ordinal, key)).or_insert_with(|| {
            let Gpu { device, limits } = self.gpus.get(ordinal as usize).cloned().unwrap_or(Gpu {
                device: Device { name: format!("CUDA device {ordinal}"), ..Device::default() },
                limits: Limits::default(),
            });
            let id = self.stream.device(device.clone());
            if self.used.iter().all(|(used, _)| *used != id) {
                self.used.push((id, device));
            }
            let queue = Queue::new(id, Api::Cuda, name, Some(self.clock));
            let last = queue.runs_in_order().then_some(Interval::new(Ticks(0), Ticks(0)));
            let queue = self.stream.queue(queue);
            self.last_kernels.resize(queue.0 as usize, None);
            self.last_kernels.push(last);
            (queue, limits)
        })
    }

    /// Forgets the launches from before `settled`, all of whose records have come.
    pub fn settle(&mut self, settled: HostNs) {
        self.measured.settled = settled;
        self.zones.settle(settled);
    }

    /// Writes the zones that are complete, and stores everything.
    pub fn flush(&mut self) {
        self.stream.loss(
            self.measured.release(&mut self.writer),
            "values of counters that could not be matched to a CUDA kernel",
        );
        for extent in self.zones.take_finished() {
            let mut span = Span::new(extent.queue, Kind::Zone, None, extent.time);
            span.zones = &extent.zones;
            let on_host = |ticks: Ticks| HostNs(ticks.0.wrapping_add(self.offset));
            let is_disturbed = extent
                .time
                .is_ok_and(|time| self.measured.disturbed(on_host(time.start), on_host(time.end)));
            span.marks = span.marks.with_if(Marks::SERIALISED, is_disturbed);
            self.writer.span(&span);
        }
        self.writer.flush();
    }

    /// Ends the ranges that are still open, because recording ends.
    pub fn finish(&mut self) {
        self.zones.close_all();
        self.settle(HostNs(u64::MAX));
        self.flush();
    }
}
