//! Perfetto's own format.
//!
//! GPU work becomes render-stage events, which fill Perfetto's native GPU tracks. Those events take no
//! arrows, so each submission is also a slice under its process, where the arrow from its call ends.

use super::perfetto_stacks::InternedStacks;
use super::protobuf::Message;
use super::timeline::{
    LaneGroup, Tracks, arrow_from, arrow_id, counter_name, details, distinct_pids,
};
use super::visit::Exported;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::Write;
use warpglass_analysis::{Error, Input, InputStream};
use warpglass_trace::{
    Api, CounterId, Event, HostNs, HostSpan, Interval, KernelId, Kind, Sample, Span, StackId,
    ThreadSample,
};

/// Field numbers, from Perfetto's `.proto` files.
mod field {
    pub const PACKET: u32 = 1;

    pub mod packet {
        pub const CLOCK_SNAPSHOT: u32 = 6;
        pub const TIMESTAMP: u32 = 8;
        pub const SEQUENCE: u32 = 10;
        pub const TRACK_EVENT: u32 = 11;
        pub const INTERNED_DATA: u32 = 12;
        pub const SEQUENCE_FLAGS: u32 = 13;
        pub const RENDER_STAGE: u32 = 53;
        pub const TIMESTAMP_CLOCK: u32 = 58;
        pub const DEFAULTS: u32 = 59;
        pub const TRACK_DESCRIPTOR: u32 = 60;
    }

    pub mod snapshot {
        pub const CLOCK: u32 = 1;
        pub const PRIMARY_CLOCK: u32 = 2;
        pub const CLOCK_ID: u32 = 1;
        pub const CLOCK_TIMESTAMP: u32 = 2;
    }

    pub mod interned {
        pub const GRAPHICS_CONTEXT: u32 = 23;
        pub const GPU_SPECIFICATION: u32 = 24;
        pub const ID: u32 = 1;
        pub const NAME: u32 = 2;
        pub const DESCRIPTION: u32 = 3;
        pub const CATEGORY: u32 = 4;
        pub const CONTEXT_PID: u32 = 2;
    }

    pub mod stage {
        pub const EVENT_ID: u32 = 1;
        pub const DURATION: u32 = 2;
        pub const CONTEXT: u32 = 5;
        pub const EXTRA: u32 = 6;
        pub const SUBMISSION: u32 = 10;
        pub const GPU: u32 = 11;
        pub const QUEUE: u32 = 13;
        pub const STAGE: u32 = 14;
        pub const EXTRA_NAME: u32 = 1;
        pub const EXTRA_VALUE: u32 = 2;
    }

    pub mod track {
        pub const UUID: u32 = 1;
        pub const NAME: u32 = 2;
        pub const PROCESS: u32 = 3;
        pub const THREAD: u32 = 4;
        pub const PARENT: u32 = 5;
        pub const COUNTER: u32 = 8;
        pub const PID: u32 = 1;
        pub const TID: u32 = 2;
        pub const PROCESS_NAME: u32 = 6;
        pub const UNIT_NAME: u32 = 6;
    }

    pub mod event {
        pub const TYPE: u32 = 9;
        pub const TRACK: u32 = 11;
        pub const CATEGORY: u32 = 22;
        pub const NAME: u32 = 23;
        pub const VALUE: u32 = 44;
        pub const FLOW: u32 = 47;
        pub const CALLSTACK: u32 = 56;
    }
}
use field::{event, interned, packet, snapshot, stage, track};

const MONOTONIC_CLOCK: u64 = 3;
const STATE_CLEARED: u64 = 1;
const SLICE_BEGIN: u64 = 1;
const SLICE_END: u64 = 2;
const COUNTER_VALUE: u64 = 4;

/// When the names of zones take this much, they are forgotten and later defined anew.
const ZONE_NAME_BYTES: usize = 8 << 20;

/// Writes a trace for <https://ui.perfetto.dev>.
pub fn perfetto(input: &Input, mut out: impl Write) -> Result<Exported, Error> {
    let mut writer = Writer::new(input);
    let exported = Exported::by_visiting(input, |stream, event| {
        let is_written = writer.event(stream, event);
        out.write_all(&writer.packets.0)?;
        writer.packets.0.clear();
        Ok(is_written)
    })?;
    writer.end_submissions();
    out.write_all(&writer.packets.0)?;
    out.flush()?;
    Ok(exported)
}

/// The work of one submission on one queue, so far.
struct Execution {
    number: u64,
    arrow: u64,
    stack: Option<u64>,
    time: Interval<HostNs>,
}

#[derive(Default)]
struct StreamState {
    index: Option<usize>,
    has_submit_calls: bool,
    kernels: FxHashMap<KernelId, u64>,
    counters: FxHashMap<CounterId, u64>,
    /// By queue.
    executions: BTreeMap<usize, Execution>,
}

struct Writer<'a> {
    input: &'a Input,
    packets: Message,
    pids: Vec<u32>,
    tracks: Tracks,
    /// By process: its track, which is also its graphics context.
    processes: FxHashMap<usize, u64>,
    has_several_processes: bool,
    queues: FxHashMap<LaneGroup, u64>,
    zones: FxHashMap<Box<str>, u64>,
    zone_name_bytes: usize,
    stream: StreamState,
    stacks: InternedStacks,
    /// By process and thread, the track of its samples.
    sampled: FxHashMap<(usize, u32), u64>,
    stages: u64,
}

impl<'a> Writer<'a> {
    fn new(input: &'a Input) -> Self {
        let mut with_queues =
            input.streams().filter(|stream| !stream.catalog().queues().is_empty());
        let first = with_queues.next().map(|stream| stream.process_index());
        let mut writer = Self {
            input,
            packets: Message::default(),
            pids: distinct_pids(input),
            tracks: Tracks::default(),
            processes: FxHashMap::default(),
            has_several_processes: with_queues.any(|stream| Some(stream.process_index()) != first),
            queues: FxHashMap::default(),
            zones: FxHashMap::default(),
            zone_name_bytes: 0,
            stream: StreamState::default(),
            stacks: InternedStacks::default(),
            sampled: FxHashMap::default(),
            stages: 0,
        };
        writer.packet(|packet| {
            packet.number(packet::SEQUENCE_FLAGS, STATE_CLEARED);
            packet.nested(packet::DEFAULTS, |defaults| {
                defaults.number(packet::TIMESTAMP_CLOCK, MONOTONIC_CLOCK)
            });
            packet.nested(packet::CLOCK_SNAPSHOT, |clocks| {
                clocks.number(snapshot::PRIMARY_CLOCK, MONOTONIC_CLOCK).nested(
                    snapshot::CLOCK,
                    |clock| {
                        clock
                            .number(snapshot::CLOCK_ID, MONOTONIC_CLOCK)
                            .number(snapshot::CLOCK_TIMESTAMP, input.start().0)
                    },
                )
            })
        });
        writer
    }

    fn packet(&mut self, fill: impl FnOnce(&mut Message) -> &mut Message) {
        self.packets.nested(field::PACKET, |packet| fill(packet.number(packet::SEQUENCE, 1)));
    }

    fn event(&mut self, stream: &InputStream<'_>, event: Event<'_>) -> bool {
        if self.stream.index != Some(stream.index()) {
            self.end_submissions();
            self.stream = StreamState { index: Some(stream.index()), ..StreamState::default() };
        }
        let process = stream.process_index();
        match event {
            Event::Span(span @ &Span { time: Ok(time), .. }) => self.span(stream, span, time),
            Event::Host(span) => self.host(stream, span),
            Event::Frame(frame) => {
                let name = format!("frame {}", frame.index);
                self.slice(
                    process,
                    LaneGroup::Frames { process },
                    frame.time,
                    (Kind::Frame.as_str(), &name),
                    (None, None),
                );
            }
            Event::Sample(sample) if sample.value.is_finite() => self.sample(stream, sample),
            Event::Thread(sample) => return self.thread_sample(stream, sample).is_some(),
            Event::Span(_) | Event::Sample(_) | Event::Memory(_) => return false,
        }
        true
    }

    fn span(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>, time: Interval<HostNs>) {
        let (group, queue) = (LaneGroup::of(stream, span), stream.queue_index(span.queue));
        let info = &self.input.queues()[queue];
        if let Some(number) =
            span.submission.filter(|_| self.stream.has_submit_calls && span.kind != Kind::Zone)
        {
            let stack = self.stack(stream, span.caller.map(|caller| caller.stack));
            self.extend_submission(stream, queue, (info.api, number, stack), time);
        }
        let context = self.process(info.process);
        let (queue_id, stage_id) = (self.queue(group, info.process), self.stage(stream, span));
        self.stages += 1;
        let event_id = self.stages;
        self.packet(|packet| {
            packet.number(packet::TIMESTAMP, time.start.0).nested(packet::RENDER_STAGE, |event| {
                event.number(stage::EVENT_ID, event_id).number(stage::DURATION, time.duration_ns());
                event.number(stage::QUEUE, queue_id).number(stage::STAGE, stage_id);
                event.number(stage::CONTEXT, context).number(stage::GPU, info.device as u64);
                if let Some(number) = span.submission {
                    event.number(stage::SUBMISSION, (number as u32).into());
                }
                let mut extra = |name: &str, value: &dyn std::fmt::Display| {
                    event.nested(stage::EXTRA, |extra| {
                        extra.text(stage::EXTRA_NAME, name).shown(stage::EXTRA_VALUE, value)
                    });
                };
                extra("kind", &span.kind);
                details(stream, span, extra);
                event
            })
        });
    }

    fn extend_submission(
        &mut self,
        stream: &InputStream<'_>,
        queue: usize,
        (api, number, stack): (Api, u64, Option<u64>),
        time: Interval<HostNs>,
    ) {
        match self.stream.executions.get_mut(&queue) {
            Some(known) if known.number == number => {
                known.time =
                    Interval::new(known.time.start.min(time.start), known.time.end.max(time.end));
            }
            _ => {
                let execution =
                    Execution { number, arrow: arrow_id(stream, api, number), stack, time };
                if let Some(ended) = self.stream.executions.insert(queue, execution) {
                    self.end_submission(queue, ended);
                }
            }
        }
    }

    fn end_submissions(&mut self) {
        for (queue, execution) in std::mem::take(&mut self.stream.executions) {
            self.end_submission(queue, execution);
        }
    }

    fn end_submission(
        &mut self,
        queue: usize,
        Execution { number, arrow, stack, time }: Execution,
    ) {
        let (process, name) = (self.input.queues()[queue].process, format!("submission {number}"));
        self.slice(
            process,
            LaneGroup::Submissions { queue },
            time,
            ("submission", &name),
            (Some(arrow), stack),
        );
    }

    fn host(&mut self, stream: &InputStream<'_>, span: &HostSpan<'_>) {
        self.stream.has_submit_calls |= span.submits();
        let (process, thread) = (stream.process_index(), span.thread);
        let (arrow, stack) = (arrow_from(stream, span), self.stack(stream, span.stack));
        self.slice(
            process,
            LaneGroup::Thread { process, thread },
            span.time,
            (span.kind.as_str(), span.name),
            (arrow, stack),
        );
    }

    /// A stack's interned id.
    fn stack(&mut self, stream: &InputStream<'_>, stack: Option<StackId>) -> Option<u64> {
        let id = self.stacks.id(stream, stack?);
        let new = std::mem::take(&mut self.stacks.new);
        if !new.0.is_empty() {
            self.packet(|packet| {
                packet.nested(packet::INTERNED_DATA, |data| {
                    data.0.extend(new.0);
                    data
                })
            });
        }
        id
    }

    /// A slice from the first of some equal samples to the last, named by the user's line.
    fn thread_sample(&mut self, stream: &InputStream<'_>, sample: &ThreadSample) -> Option<()> {
        let (process, stack) = (stream.process_of(sample)?, self.stack(stream, sample.stack)?);
        let known = self.sampled.get(&(process, sample.thread)).copied();
        let id = known.unwrap_or_else(|| {
            let (parent, id) = (self.process(process), self.tracks.new_id());
            let name = format!("samples of thread {}", sample.thread);
            self.describe(id, |track| track.number(track::PARENT, parent).text(track::NAME, &name));
            self.sampled.insert((process, sample.thread), id);
            id
        });
        let state = if sample.is_running { "running" } else { "blocked" };
        let name =
            stream.place_of(sample.stack).map_or(state.to_owned(), |at| format!("{state} at {at}"));
        self.track_event(id, sample.time.start, SLICE_BEGIN, |event| {
            event
                .text(event::CATEGORY, "sampled")
                .text(event::NAME, &name)
                .number(event::CALLSTACK, stack)
        });
        self.track_event(id, sample.time.end, SLICE_END, |event| event);
        Some(())
    }

    /// A slice on a track of a process.
    fn slice(
        &mut self,
        process: usize,
        group: LaneGroup,
        time: Interval<HostNs>,
        (category, name): (&str, &str),
        (arrow, stack): (Option<u64>, Option<u64>),
    ) {
        let (parent, placed) = (self.process(process), self.tracks.place(group, time));
        let (input, pid) = (self.input, self.pids[process].into());
        if placed.is_new {
            self.describe(placed.id, |track| match group {
                LaneGroup::Thread { thread, .. } if placed.lane == 0 && thread != 0 => track
                    .nested(track::THREAD, |own| {
                        own.number(track::PID, pid).number(track::TID, thread.into())
                    }),
                _ => track.number(track::PARENT, parent).text(track::NAME, &group.name(input)),
            });
        }
        self.track_event(placed.id, time.start, SLICE_BEGIN, |event| {
            event.text(event::CATEGORY, category).text(event::NAME, name);
            stack.into_iter().for_each(|stack| _ = event.number(event::CALLSTACK, stack));
            arrow.into_iter().fold(event, |event, arrow| event.fixed(event::FLOW, arrow))
        });
        self.track_event(placed.id, time.end, SLICE_END, |event| event);
    }

    fn sample(&mut self, stream: &InputStream<'_>, sample: Sample) {
        let known = self.stream.counters.get(&sample.counter).copied();
        let id = known.unwrap_or_else(|| {
            let (parent, id) = (self.process(stream.process_index()), self.tracks.new_id());
            let unit = &stream.catalog().counter(sample.counter).unit;
            self.describe(id, |track| {
                track
                    .number(track::PARENT, parent)
                    .text(track::NAME, &counter_name(stream, sample.counter));
                track.nested(track::COUNTER, |counter| counter.text(track::UNIT_NAME, unit))
            });
            self.stream.counters.insert(sample.counter, id);
            id
        });
        self.track_event(id, sample.at, COUNTER_VALUE, |event| {
            event.fixed(event::VALUE, sample.value.to_bits())
        });
    }

    fn describe(&mut self, id: u64, fill: impl FnOnce(&mut Message) -> &mut Message) {
        self.packet(|packet| {
            packet.nested(packet::TRACK_DESCRIPTOR, |track| fill(track.number(track::UUID, id)))
        });
    }

    fn track_event(
        &mut self,
        track: u64,
        at: HostNs,
        event_type: u64,
        fill: impl FnOnce(&mut Message) -> &mut Message,
    ) {
        self.packet(|packet| {
            packet.number(packet::TIMESTAMP, at.0);
            packet.nested(packet::TRACK_EVENT, |event| {
                fill(event.number(event::TYPE, event_type).number(event::TRACK, track))
            })
        });
    }

    fn intern(&mut self, table: u32, fill: impl FnOnce(&mut Message) -> &mut Message) -> u64 {
        let id = self.tracks.new_id();
        self.packet(|packet| {
            packet.nested(packet::INTERNED_DATA, |data| {
                data.nested(table, |entry| fill(entry.number(interned::ID, id)))
            })
        });
        id
    }

    fn process(&mut self, process: usize) -> u64 {
        if let Some(&id) = self.processes.get(&process) {
            return id;
        }
        let (pid, label) = (self.pids[process].into(), self.input.processes()[process].label());
        let id = self.intern(interned::GRAPHICS_CONTEXT, |context| {
            context.number(interned::CONTEXT_PID, pid)
        });
        self.describe(id, |track| {
            track.nested(track::PROCESS, |own| {
                own.number(track::PID, pid).text(track::PROCESS_NAME, &label)
            })
        });
        self.processes.insert(process, id);
        id
    }

    /// A native GPU track. Perfetto itself spreads overlaps on these over lanes.
    fn queue(&mut self, group: LaneGroup, process: usize) -> u64 {
        if let Some(&id) = self.queues.get(&group) {
            return id;
        }
        let mut name = group.name(self.input);
        if self.has_several_processes {
            name = format!("{}: {name}", self.input.processes()[process].label());
        }
        let id =
            self.intern(interned::GPU_SPECIFICATION, |queue| queue.text(interned::NAME, &name));
        self.queues.insert(group, id);
        id
    }

    /// What ran: its short name, with the full one as its description.
    fn stage(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>) -> u64 {
        let kernel = span.kernel.filter(|_| span.kind != Kind::Zone);
        let name = stream.name_of(span);
        let known =
            kernel.map_or_else(|| self.zones.get(name), |kernel| self.stream.kernels.get(&kernel));
        if let Some(&id) = known {
            return id;
        }
        let short = self.input.short_name(name);
        let category = match span.kind {
            Kind::Draw | Kind::Pass => 1,
            Kind::Dispatch => 2,
            _ => 0,
        };
        let id = self.intern(interned::GPU_SPECIFICATION, |stage| {
            stage
                .text(interned::NAME, short)
                .text(interned::DESCRIPTION, name)
                .number(interned::CATEGORY, category)
        });
        if let Some(kernel) = kernel {
            self.stream.kernels.insert(kernel, id);
            return id;
        }
        if self.zone_name_bytes > ZONE_NAME_BYTES {
            (self.zones, self.zone_name_bytes) = Default::default();
        }
        self.zone_name_bytes += name.len() + size_of::<(Box<str>, u64)>();
        self.zones.insert(name.into(), id);
        id
    }
}
