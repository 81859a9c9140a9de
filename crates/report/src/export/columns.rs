//! One event as a flat record: the columns that JSON Lines, CSV and Parquet share.

use serde::ser::{Serialize, SerializeMap, Serializer};
use warpglass_analysis::InputStream;
use warpglass_trace::{
    CounterId, Event, HostNs, KernelId, Kind, Launch, Marks, Member, Missing, OperatorCall,
    QueueId, Span, StackId, Zones,
};

/// The value of one column.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(Option<&'a str>),
    Integer(Option<u64>),
    Real(Option<f64>),
    Flag(bool),
    Size(Option<[u32; 3]>),
    Zones(Option<&'a Zones>),
    Counters(&'a [(CounterId, f64)]),
    Members(&'a [Member]),
}

/// Declares [`Record`] and its columns, each with the variant of [`Cell`] that it is.
macro_rules! columns {
    ($($name:ident: $type:ty => $cell:ident,)*) => {
        /// An event as one row of a table.
        #[derive(Default)]
        pub struct Record<'a> {
            $($name: $type,)*
        }

        /// The names of the columns.
        pub const COLUMNS: [&str; [$(stringify!($name),)*].len()] = [$(stringify!($name),)*];

        impl<'a> Record<'a> {
            /// The values of [`COLUMNS`].
            #[inline]
            pub fn cells(&self) -> [Cell<'a>; COLUMNS.len()] {
                [$(Cell::$cell(self.$name.into()),)*]
            }
        }
    };
}

// New columns go at the end, because scripts may read CSV by position.
columns! {
    kind: &'a str => Text,
    api: &'a str => Text,
    name: &'a str => Text,
    pid: u64 => Integer,
    queue: Option<&'a str> => Text,
    start_ns: Option<u64> => Integer,
    end_ns: Option<u64> => Integer,
    missing: Option<&'a str> => Text,
    count: u64 => Integer,
    host: &'a str => Text,
    rank: Option<u64> => Integer,
    device: Option<&'a str> => Text,
    variant: Option<&'a str> => Text,
    work: Option<u64> => Integer,
    grid: Option<[u32; 3]> => Size,
    block: Option<[u32; 3]> => Size,
    shared_bytes: Option<u64> => Integer,
    submission: Option<u64> => Integer,
    frame: Option<u64> => Integer,
    queued_ns: Option<u64> => Integer,
    submitted_ns: Option<u64> => Integer,
    graph: Option<u64> => Integer,
    graph_node: Option<u64> => Integer,
    approximate: bool => Flag,
    serialised: bool => Flag,
    inside_pass: bool => Flag,
    thread: Option<u64> => Integer,
    value: Option<f64> => Real,
    zones: Option<&'a Zones> => Zones,
    counters: &'a [(CounterId, f64)] => Counters,
    members: &'a [Member] => Members,
    chance: Option<f64> => Real,
    shader_clock: bool => Flag,
    after_barrier: bool => Flag,
    missing_code: Option<&'a str> => Text,
    raw_start_ns: Option<u64> => Integer,
    pid_instance: u64 => Integer,
    step: Option<u64> => Integer,
    step_ns: Option<u64> => Integer,
    steady: bool => Flag,
    file: Option<&'a str> => Text,
    line: Option<u64> => Integer,
    function: Option<&'a str> => Text,
    zone_file: Option<&'a str> => Text,
    zone_line: Option<u64> => Integer,
    operator: Option<&'a str> => Text,
    inputs: Option<&'a str> => Text,
    module: Option<&'a str> => Text,
    flops: Option<u64> => Integer,
    message_bytes: Option<u64> => Integer,
}

impl<'a> Record<'a> {
    /// The record of `event`. Host spans and samples have one only `with_host`.
    #[inline]
    pub fn of(stream: &InputStream<'a>, event: Event<'a>, with_host: bool) -> Option<Self> {
        let (process, catalog, time) = (stream.process(), stream.catalog(), event.time());
        let mut record = Self {
            api: "other",
            pid: process.pid.into(),
            pid_instance: process.pid_instance.into(),
            host: &process.host,
            rank: process.rank.map(Into::into),
            start_ns: time.map(|time| time.start.0),
            end_ns: time.map(|time| time.end.0),
            count: 1,
            ..Self::default()
        };
        match event {
            Event::Span(span) => {
                record.on_queue(stream, span.queue);
                (record.kind, record.name) = (span.kind.as_str(), stream.name_of(span));
                record.missing = span.time.err().map(|reason| reason.as_str());
                record.missing_code = span.time.err().map(Missing::reason_code);
                record.raw_start_ns = stream.raw_start().map(|start| start.0);
                record.count = span.count.into();
                record.called_from(stream, span.caller.map(|caller| caller.stack));
                record.variant = span.kernel.and_then(|kernel| variant_of(stream, kernel));
                (record.zone_file, record.zone_line) = zone_source(stream, span).unzip();
                span.operator.inspect(|&call| record.within(stream, call));
                let Launch { grid, block, shared_bytes, work } = span.launch;
                (record.grid, record.block, record.work) = (grid, block, work);
                record.shared_bytes = shared_bytes.map(Into::into);
                (record.submission, record.frame) = (span.submission, span.frame);
                (record.queued_ns, record.submitted_ns) =
                    span.handed_over.map(|time| (time.start.0, time.end.0)).unzip();
                (record.graph, record.graph_node) =
                    span.graph_node.map(|node| (node.graph, node.node)).unzip();
                record.approximate = span.marks.contains(Marks::APPROXIMATE);
                record.serialised = span.marks.contains(Marks::SERIALISED);
                record.inside_pass = span.marks.contains(Marks::INSIDE_PASS);
                record.shader_clock = span.marks.contains(Marks::SHADER_CLOCK);
                record.after_barrier = span.marks.contains(Marks::AFTER_BARRIER);
                record.chance =
                    (span.time != Err(Missing::NotSampled)).then_some(span.chance.into());
                (record.zones, record.counters, record.members) =
                    (Some(span.zones), span.counters, span.members);
            }
            Event::Frame(frame) if !stream.input().filter().picks_work() => {
                record.on_queue(stream, frame.queue);
                (record.kind, record.name, record.frame) =
                    (Kind::Frame.as_str(), "frame", Some(frame.index));
            }
            Event::Host(span) if with_host => {
                if let Some(queue) = span.queue {
                    record.on_queue(stream, queue);
                }
                (record.kind, record.name, record.zones) =
                    (span.kind.as_str(), span.name, Some(span.zones));
                (record.thread, record.submission) = (Some(span.thread.into()), span.submission);
                record.called_from(stream, span.stack);
            }
            Event::Memory(change) if with_host && change.bytes > 0 => {
                let holding = change.to.or(change.from)?;
                record.kind = match (change.from, change.to) {
                    _ if change.has_failed => "allocation-failure",
                    (None, _) => "allocation",
                    (_, None) => "release",
                    _ => "new-owner",
                };
                let owner = catalog.owner(holding.owner);
                record.name = if owner.name.is_empty() { owner.kind.as_str() } else { &owner.name };
                (record.work, record.value) = (Some(change.bytes), Some(holding.bytes as f64));
                record.variant = Some(owner.heap.as_str());
                record.called_from(stream, owner.stack);
            }
            Event::Sample(sample) if with_host => {
                let counter = catalog.counter(sample.counter);
                (record.kind, record.name) = ("sample", &counter.name);
                record.value = Some(sample.value).filter(|value| value.is_finite());
                record.device = counter.device.map(|device| catalog.device(device).name.as_str());
            }
            Event::Frame(_)
            | Event::Host(_)
            | Event::Sample(_)
            | Event::Memory(_)
            | Event::Thread(_) => return None,
        }
        if let Some(step) = stream.step_of(event) {
            (record.step, record.step_ns, record.steady) =
                (Some(step.number), step.ns, step.is_steady);
        }
        Some(record)
    }

    fn called_from(&mut self, stream: &InputStream<'a>, stack: Option<StackId>) {
        if let Some(at) = stream.place_of(stack) {
            (self.file, self.function) = (at.file.as_deref(), at.function.as_deref());
            self.line = at.line.map(Into::into);
        }
    }

    /// Only a call's first span has its amounts, so that they can be summed.
    fn within(&mut self, stream: &InputStream<'a>, call: OperatorCall) {
        let (catalog, operator) = (stream.catalog(), stream.catalog().operator(call.operator));
        (self.operator, self.inputs) = (Some(operator.name.as_str()), operator.inputs.as_deref());
        self.module = call.module.map(|id| catalog.module_path(id).path.as_str());
        if call.is_first {
            (self.flops, self.message_bytes) =
                (operator.flops, operator.message.map(|it| it.bytes));
        }
    }

    fn on_queue(&mut self, stream: &InputStream<'a>, id: QueueId) {
        let queue = stream.catalog().queue(id);
        (self.api, self.queue) = (queue.api.as_str(), Some(queue.name.as_str()));
        self.device = Some(&stream.catalog().device(queue.device).name);
    }
}

/// Where the zones library opened a zone.
#[inline]
pub fn zone_source<'a>(
    stream: &InputStream<'a>,
    span: &Span<'_, HostNs>,
) -> Option<(&'a str, u64)> {
    stream.catalog().kernel(span.kernel.filter(|_| span.kind == Kind::Zone)?).source()
}

fn variant_of<'a>(stream: &InputStream<'a>, kernel: KernelId) -> Option<&'a str> {
    Some(stream.catalog().kernel(kernel).variant.as_str()).filter(|variant| !variant.is_empty())
}

/// A [`Member`] with its kernel resolved.
#[derive(serde::Serialize)]
pub struct MemberRecord<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub count: u32,
    pub work: Option<u64>,
}

impl<'a> MemberRecord<'a> {
    pub fn of(stream: &InputStream<'a>, member: &Member) -> Self {
        Self {
            kind: stream.catalog().kernel(member.kernel).kind.as_str(),
            name: stream.kernel_name(member.kernel),
            count: member.count,
            work: member.launch.work,
        }
    }
}

/// A cell as JSON, with the stream that names its counters and members.
pub struct Json<'a>(pub &'a InputStream<'a>, pub Cell<'a>);

impl Serialize for Json<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(stream, cell) = *self;
        match cell {
            Cell::Text(text) => text.serialize(serializer),
            Cell::Integer(integer) => integer.serialize(serializer),
            Cell::Real(real) => real.serialize(serializer),
            Cell::Flag(flag) => flag.serialize(serializer),
            Cell::Size(size) => size.serialize(serializer),
            Cell::Zones(zones) => serializer.collect_seq(zones.unwrap_or(Zones::NONE).iter()),
            Cell::Counters(values) => {
                let mut map = serializer.serialize_map(None)?;
                for (id, value) in values {
                    map.serialize_entry(&stream.catalog().counter(*id).name, value)?;
                }
                map.end()
            }
            Cell::Members(members) => serializer
                .collect_seq(members.iter().map(|member| MemberRecord::of(stream, member))),
        }
    }
}
