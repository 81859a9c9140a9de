//! What the exports for timeline viewers share: tracks, process ids, arrows and details.

use super::columns::{MemberRecord, zone_source};
use super::lanes::Lanes;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Display;
use warpglass_analysis::{Input, InputStream};
use warpglass_trace::{Api, Event, HostNs, HostSpan, Interval, Kind, Marks, Span};

/// The most members of a group that its details name.
const MOST_MEMBERS: usize = 32;

/// Events that belong together in a viewer. Where they overlap, they are spread over several tracks.
/// Queues are positions in [`Input::queues`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LaneGroup {
    Work { queue: usize },
    InsidePasses { queue: usize },
    Zones { queue: usize, depth: usize },
    Submissions { queue: usize },
    Frames { process: usize },
    Thread { process: usize, thread: u32 },
    ThreadSamples { process: usize, thread: u32 },
}

impl LaneGroup {
    /// Where a span of GPU time goes.
    pub fn of(stream: &InputStream<'_>, span: &Span<'_, HostNs>) -> Self {
        let queue = stream.queue_index(span.queue);
        match span.kind {
            Kind::Zone => Self::Zones { queue, depth: span.zones.len().max(1) },
            Kind::Submit if span.members.is_empty() => Self::Submissions { queue },
            _ if span.marks.contains(Marks::INSIDE_PASS) => Self::InsidePasses { queue },
            _ => Self::Work { queue },
        }
    }

    /// Its name within its process.
    pub fn name(self, input: &Input) -> String {
        let name_of = |queue| input.queue_label(queue);
        match self {
            Self::Work { queue } => name_of(queue),
            Self::InsidePasses { queue } => format!("{} inside passes", name_of(queue)),
            Self::Zones { queue, depth } => format!("{} zones {depth}", name_of(queue)),
            Self::Submissions { queue } => format!("{} submissions", name_of(queue)),
            Self::Frames { .. } => "frames".to_owned(),
            Self::Thread { thread, .. } => format!("thread {thread}"),
            Self::ThreadSamples { thread, .. } => format!("samples of {thread}"),
        }
    }
}

/// A viewer's track: one lane of a [`LaneGroup`].
pub struct PlacedLane {
    /// Counts from 1, over the whole export.
    pub id: u64,
    pub lane: usize,
    /// Whether this is its first interval.
    pub is_new: bool,
}

/// The tracks of the current process.
#[derive(Default)]
pub struct Tracks {
    groups: FxHashMap<LaneGroup, (Lanes, Vec<u64>)>,
    last_id: u64,
}

impl Tracks {
    /// A track on which `time` crosses nothing.
    pub fn place(&mut self, group: LaneGroup, time: Interval<HostNs>) -> PlacedLane {
        let (lanes, ids) = self.groups.entry(group).or_default();
        let lane = lanes.place(time, matches!(group, LaneGroup::Thread { .. }));
        let is_new = lane == ids.len();
        if is_new {
            self.last_id += 1;
            ids.push(self.last_id);
        }
        PlacedLane { id: ids[lane], lane, is_new }
    }

    /// An id that no track has.
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// An id for each process: its own, unless an earlier process has that too.
pub fn distinct_pids(input: &Input) -> Vec<u32> {
    // Linux gives out no higher id.
    const SPARE_PIDS: u32 = 1 << 22;
    let mut taken = FxHashSet::default();
    let numbered = (SPARE_PIDS..).zip(input.processes());
    numbered
        .map(|(spare, process)| {
            if process.pid < SPARE_PIDS && taken.insert(process.pid) { process.pid } else { spare }
        })
        .collect()
}

/// The number that joins a submission's call to its work. It stays exact as a JSON number, and
/// is never small: HolisticTraceAnalysis stores positions of events in the type that these fit.
pub fn arrow_id(stream: &InputStream<'_>, api: Api, submission: u64) -> u64 {
    (stream.index() as u64 + 1) << 40 | (submission & ((1 << 37) - 1)) << 3 | api as u64
}

/// The arrow that starts at a call of the host, if one does.
pub fn arrow_from(stream: &InputStream<'_>, span: &HostSpan<'_>) -> Option<u64> {
    let submission = span.submission.filter(|_| span.submits())?;
    let queue = span.queue.and_then(|queue| stream.catalog().queues().get(queue.0 as usize));
    Some(arrow_id(stream, queue.map(|queue| queue.api).or(stream.launch_api())?, submission))
}

/// Gives `detail` each fact about a span beyond its name and time.
pub fn details(
    stream: &InputStream<'_>,
    span: &Span<'_, HostNs>,
    mut detail: impl FnMut(&str, &dyn Display),
) {
    if span.count != 1 {
        detail("count", &span.count);
    }
    for (name, size) in [("grid", span.launch.grid), ("block", span.launch.block)] {
        if let Some([x, y, z]) = size {
            detail(name, &format_args!("{x}x{y}x{z}"));
        }
    }
    let numbers = [
        ("work", span.launch.work),
        ("shared_bytes", span.launch.shared_bytes.map(Into::into)),
        ("frame", span.frame),
        ("step", stream.step_of(Event::Span(span)).map(|step| step.number)),
        ("raw_start_ns", stream.raw_start().map(|start| start.0)),
    ];
    numbers
        .iter()
        .filter_map(|(name, value)| Some((name, (*value)?)))
        .for_each(|(name, value)| detail(name, &value));
    if let Some(kernel) = span
        .kernel
        .map(|id| stream.catalog().kernel(id))
        .filter(|kernel| !kernel.variant.is_empty())
    {
        detail("variant", &kernel.variant);
    }
    if let Some((file, line)) = zone_source(stream, span) {
        detail("source", &format_args!("{file}:{line}"));
    }
    if !span.members.is_empty() {
        let members =
            span.members.iter().take(MOST_MEMBERS).map(|member| MemberRecord::of(stream, member));
        let mut list: Vec<_> =
            members.map(|member| format!("{} x{}", member.name, member.count)).collect();
        list.extend(
            (span.members.len() > MOST_MEMBERS)
                .then(|| format!("{} more", span.members.len() - MOST_MEMBERS)),
        );
        detail("members", &list.join(", "));
    }
    if let Some(at) = stream.place_of(span.caller.map(|caller| caller.stack)) {
        detail("caller", at);
    }
    if let Some(call) = span.operator {
        let operator = stream.catalog().operator(call.operator);
        detail("operator", &operator.name);
        operator.inputs.as_ref().inspect(|inputs| detail("inputs", inputs));
        operator.message.inspect(|message| detail("message_bytes", &message.bytes));
        call.module.inspect(|&id| detail("module", &stream.catalog().module_path(id).path));
    }
    if span.chance < 1.0 {
        detail("chance", &span.chance);
    }
    let marks = [
        ("approximate", Marks::APPROXIMATE),
        ("serialised", Marks::SERIALISED),
        ("shader_clock", Marks::SHADER_CLOCK),
        ("after_barrier", Marks::AFTER_BARRIER),
    ];
    for (name, mark) in marks {
        if span.marks.contains(mark) {
            detail(name, &true);
        }
    }
    for (id, value) in span.counters {
        detail(&format!("counter {}", stream.catalog().counter(*id).name), value);
    }
}

/// The name of a counter's track.
pub fn counter_name(stream: &InputStream<'_>, id: warpglass_trace::CounterId) -> String {
    let (catalog, counter) = (stream.catalog(), stream.catalog().counter(id));
    match counter.device.filter(|_| catalog.devices().len() > 1) {
        Some(device) => format!("{} ({} {})", counter.name, catalog.device(device).name, device.0),
        None => counter.name.clone(),
    }
}
