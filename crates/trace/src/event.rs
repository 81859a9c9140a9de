//! What happened. Events borrow their parts, so writing or reading one allocates nothing.

use crate::{
    Caller, CounterId, HostKind, HostNs, Interval, KernelId, Kind, Missing, OperatorCall, OwnerId,
    QueueId, StackId, Zones,
};

/// An event as the reader gives it, on the host's clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event<'a> {
    /// Work on a GPU.
    Span(&'a Span<'a, HostNs>),
    /// Work on a thread of the program.
    Host(&'a HostSpan<'a>),
    /// A frame.
    Frame(Frame),
    /// A point of a counter's track.
    Sample(Sample),
    /// An allocation or a release.
    Memory(&'a MemoryChange),
    /// What a thread was seen to be doing.
    Thread(&'a ThreadSample),
}

impl Event<'_> {
    /// When it happened, unless it is a span whose time is missing.
    #[inline]
    pub fn time(self) -> Option<Interval<HostNs>> {
        match self {
            Self::Span(span) => span.time.ok(),
            Self::Host(span) => Some(span.time),
            Self::Frame(frame) => Some(frame.time),
            Self::Sample(sample) => Some(Interval::new(sample.at, sample.at)),
            Self::Memory(change) => Some(Interval::new(change.at, change.at)),
            Self::Thread(sample) => Some(sample.time),
        }
    }
}

/// One execution of something on a GPU. Written in [`Ticks`](crate::Ticks), read in [`HostNs`].
///
/// Spans come roughly in order of completion, so a pass, zone or submission follows its contents.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Span<'a, T> {
    /// Where it ran.
    pub queue: QueueId,
    /// What it is.
    pub kind: Kind,
    /// What ran. Only a zone may have none.
    pub kernel: Option<KernelId>,
    /// When it ran, or why that is not known.
    pub time: Result<Interval<T>, Missing>,
    /// How many commands the interval covers. Above 1 for a dispatch, draw or copy, it is that many
    /// overlapping runs of the kernel. A group, pass, zone or submission is always one execution.
    pub count: u32,
    /// Its size. Over several runs, `work` is their sum and the rest is given only if they agree.
    pub launch: Launch,
    /// The commands that were timed only as part of this span, and have none of their own.
    pub members: &'a [Member],
    /// For a pass, those of its members' draws that were also timed by chance.
    pub timed_draws: &'a [TimedDraws],
    /// The enclosing zones. For a zone, the last one is its own name.
    pub zones: &'a Zones,
    /// The [`HostSpan::submission`] that sent it to the GPU.
    pub submission: Option<u64>,
    /// The [`Frame::index`] that it was submitted in, on the swapchain that has presented most often.
    pub frame: Option<u64>,
    /// When the API queued it and when it passed it to the device, where the API reports that.
    pub handed_over: Option<Interval<T>>,
    /// The graph node that it is an execution of.
    pub graph_node: Option<GraphNode>,
    /// What was measured while it ran.
    pub counters: &'a [(CounterId, f64)],
    /// How to read its time.
    pub marks: Marks,
    /// The probability with which its submission was chosen for timing: 1 unless a budget was set.
    pub chance: f32,
    /// Who launched or submitted it.
    pub caller: Option<Caller>,
    /// The operator or collective that it is part of.
    pub operator: Option<OperatorCall>,
}

impl<T> Span<'_, T> {
    /// One command with nothing else known; set the other fields afterwards.
    #[inline]
    pub fn new(
        queue: QueueId,
        kind: Kind,
        kernel: Option<KernelId>,
        time: Result<Interval<T>, Missing>,
    ) -> Self {
        Self {
            queue,
            kind,
            kernel,
            time,
            count: 1,
            launch: Launch::default(),
            members: &[],
            timed_draws: &[],
            zones: Zones::NONE,
            submission: None,
            frame: None,
            handed_over: None,
            graph_node: None,
            counters: &[],
            marks: Marks::NONE,
            chance: 1.0,
            caller: None,
            operator: None,
        }
    }

    /// How many executions it stands for.
    #[inline]
    pub fn calls(&self) -> u64 {
        let is_container =
            matches!(self.kind, Kind::Group | Kind::Pass | Kind::Zone | Kind::Submit);
        let is_in_flight = matches!(self.time, Err(Missing::InFlight));
        if is_container && !is_in_flight { 1 } else { self.count.into() }
    }
}

/// Cautions about a span's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(pub(crate) u8);

impl Marks {
    /// No caution.
    pub const NONE: Self = Self(0);
    /// A zone whose edge falls inside overlapping work, all of which it takes in.
    pub const APPROXIMATE: Self = Self(1);
    /// Measuring it may have kept it from overlapping with other work.
    pub const SERIALISED: Self = Self(2);
    /// It lies inside a pass, whose own span holds this time too.
    pub const INSIDE_PASS: Self = Self(4);
    /// The shader read the clock itself, so it may overlap others on its queue.
    pub const SHADER_CLOCK: Self = Self(8);
    /// The first of the dispatches timed by their shaders since the program last waited.
    pub const AFTER_BARRIER: Self = Self(16);

    /// These marks, and `other` too if `condition` holds.
    #[inline]
    #[must_use]
    pub const fn with_if(self, other: Self, condition: bool) -> Self {
        if condition { Self(self.0 | other.0) } else { self }
    }

    /// Whether all of `other` is set.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// The size of a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    /// Workgroups, or threads where the API leaves grouping to the driver. For a draw: vertices,
    /// instances and draws.
    pub grid: Option<[u32; 3]>,
    /// Threads a workgroup.
    pub block: Option<[u32; 3]>,
    /// Shared memory a workgroup.
    pub shared_bytes: Option<u32>,
    /// Threads launched, vertices drawn or bytes copied.
    pub work: Option<u64>,
}

/// Executions of one kernel inside a group, pass or submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// What ran.
    pub kernel: KernelId,
    /// How many times.
    pub count: u32,
    /// As [`Span::launch`].
    pub launch: Launch,
}

/// Draws of one pipeline that followed one another in a pass, and were chosen at random to be timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimedDraws {
    /// What ran.
    pub kernel: KernelId,
    /// How many times.
    pub count: u32,
    /// Their time together.
    pub ns: u64,
    /// The probability with which they were chosen: above 0, and at most 1.
    pub chance: f32,
}

/// A node of a graph that is built once and launched many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GraphNode {
    /// The graph.
    pub graph: u64,
    /// The node.
    pub node: u64,
}

/// Something that a thread of the program did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct HostSpan<'a> {
    /// What it is.
    pub kind: HostKind,
    /// The function, zone or mark.
    pub name: &'a str,
    /// The system's id of the thread.
    pub thread: u32,
    /// When.
    pub time: Interval<HostNs>,
    /// For a submission or launch, the number that its spans carry. Each API numbers its own.
    pub submission: Option<u64>,
    /// The queue that it concerns.
    pub queue: Option<QueueId>,
    /// The enclosing zones, without itself.
    pub zones: &'a Zones,
    /// The stack of the call.
    pub stack: Option<StackId>,
}

impl<'a> HostSpan<'a> {
    /// A span outside any zone or submission.
    #[inline]
    pub fn new(kind: HostKind, name: &'a str, thread: u32, time: Interval<HostNs>) -> Self {
        Self {
            kind,
            name,
            thread,
            time,
            submission: None,
            queue: None,
            zones: Zones::NONE,
            stack: None,
        }
    }

    /// Whether it sends work to the GPU. A blocking read does, and counts as a wait.
    #[inline]
    pub fn submits(&self) -> bool {
        self.kind == HostKind::Submit || (self.kind == HostKind::Wait && self.submission.is_some())
    }
}

/// The host's time from one present of a swapchain to its next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The queue that presented it.
    pub queue: QueueId,
    /// Its swapchain's number within the stream, which a window keeps when its swapchain is
    /// recreated. It is 0 where the recorder does not tell windows apart.
    pub swapchain: u32,
    /// Its number, counting from 1. A window that opens later starts at the number then reached.
    pub index: u64,
    /// It ends at its present. The first frame starts at the first submission.
    pub time: Interval<HostNs>,
}

/// A point of a counter's track.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The counter.
    pub counter: CounterId,
    /// When.
    pub at: HostNs,
    /// Its value from then on.
    pub value: f64,
}

/// Memory passes to an owner, from one, or from one to another. It does the last when a buffer takes
/// part of a larger allocation, or when an object gets a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryChange {
    /// When.
    pub at: HostNs,
    /// How much. With 0, the event only restates what an owner holds.
    pub bytes: u64,
    /// The owner that loses it; none for an allocation.
    pub from: Option<Holding>,
    /// The owner that gets it; none for a release.
    pub to: Option<Holding>,
    /// Whether the allocation failed for lack of memory, so that its owner got nothing.
    pub has_failed: bool,
}

/// What an owner holds after a change. A reader so needs no earlier event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    /// The owner.
    pub owner: OwnerId,
    /// All its bytes.
    pub bytes: u64,
}

/// Consecutive samples of one thread that found the same stack. `record` writes them to its own stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadSample {
    /// The id of the thread's process.
    pub pid: u32,
    /// The system's id of the thread.
    pub thread: u32,
    /// From the first of the samples to the last.
    pub time: Interval<HostNs>,
    /// How many there are.
    pub count: u32,
    /// The wall time that they stand for.
    pub ns: u64,
    /// Whether the thread was running, and not blocked.
    pub is_running: bool,
    /// The stack, if it could be read.
    pub stack: Option<StackId>,
}
