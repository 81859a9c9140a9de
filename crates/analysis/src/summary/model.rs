//! What a summary holds. `report --format json` writes it, with the rows in their declared columns.

use super::{Estimates, Fallback, LoneKernel, Overlap, Row, WholeRun};
use crate::input::{Alignment, ProcessInfo};
use crate::memory::Memory;
use crate::stacks::Place;
use crate::steps::Steps;
use serde::Serialize;
use warpglass_trace::{Counter, Device, Loss, Missing, Note, Run};

/// What the rows of a summary stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupBy {
    /// Kernels, passes and zones of one API, kind and name.
    #[default]
    Name,
    /// As by name, split by variant, grid and block.
    Shape,
    /// Zones, split by the zones round them.
    Zone,
    /// Queues.
    Queue,
    /// Processes.
    Process,
    /// Frames.
    Frame,
    /// Steps.
    Step,
    /// The calls and zones of the program's threads, and the functions that they were sampled in.
    Host,
    /// The places in the user's code that launched GPU work.
    Caller,
    /// PyTorch's operators and NCCL's collectives, split by the sizes of their inputs.
    Operator,
    /// PyTorch's modules, each with those inside it.
    Module,
}

impl GroupBy {
    /// Whether its rows are kernels and zones, as opposed to the places where they ran.
    pub fn is_by_kernel(self) -> bool {
        matches!(self, Self::Name | Self::Shape | Self::Zone)
    }
}

/// Where the GPU's time went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// False if a process ended without closing its recording, or a trace is damaged.
    pub complete: bool,
    /// Events that happened and are not in the trace.
    pub dropped: u64,
    /// Those of them whose time is not known either.
    #[serde(skip)]
    pub dropped_at_unknown_times: u64,
    /// The steps or frames, if the run has a clear pattern.
    pub steps: Option<Steps>,
    /// Otherwise, why it has none.
    pub no_steps: Option<&'static str>,
    /// What limits the steady steps, or the run if it has none.
    pub verdict: Option<Verdict>,
    /// Why there is no verdict.
    pub no_verdict: Option<&'static str>,
    /// What costs time, costliest first.
    pub findings: Vec<Finding>,
    /// From the first start of GPU work to the last end, less the unobserved time.
    pub wall_ns: u64,
    /// The gaps of which the trace says nothing: between repeated runs, while recording was paused,
    /// or where events were dropped.
    pub unobserved_ns: u64,
    /// The union of all GPU work.
    pub busy_ns: u64,
    /// The rest of the wall time.
    pub idle_ns: u64,
    /// The sum of all intervals but zones and those inside a pass: what a row's share is a share of.
    pub total_ns: u64,
    /// When the recording started, on the clock of the exports.
    pub start_ns: u64,
    /// From then to the first GPU work.
    pub startup_ns: Option<u64>,
    /// What the rows stand for.
    pub by: GroupBy,
    /// Whether a filter chose only part of the trace.
    pub filtered: bool,
    /// Longest total first, with zones after all others.
    #[serde(skip)]
    pub rows: Vec<Row>,
    /// How many rows [`Summary::keep_top`] removed.
    pub omitted_rows: u64,
    /// What `record` ran, for each trace.
    pub runs: Vec<Run>,
    /// The devices that had work.
    pub devices: Vec<Device>,
    /// For each of them, the union of its work.
    pub device_busy_ns: Vec<u64>,
    /// The processes that had work.
    pub processes: Vec<ProcessSummary>,
    /// The most device memory that one process had allocated.
    pub peak_memory_bytes: Option<u64>,
    /// Who held that memory.
    pub memory: Option<Memory>,
    /// The time of the program's threads, summed.
    pub host: HostTime,
    /// Frame times, if the program presented any.
    pub frames: Option<Frames>,
    /// Where the idle time lies.
    pub idle: Idle,
    /// Executions without a time, by reason.
    pub missing: Vec<MissingTimes>,
    /// The first of what never finished, oldest first.
    pub in_flight: Vec<InFlight>,
    /// Dropped events, by reason.
    pub losses: Vec<Loss>,
    /// What could not be read, and processes that did not close their recording.
    pub damage: Vec<String>,
    /// What the recording had to say.
    pub notes: Vec<Note>,
    /// How far a GPU time may lie from the host's clock.
    pub clock_error_ns: Option<u64>,
    /// How the clocks of several machines were joined.
    pub alignment: Option<Alignment>,
    /// The counters that the rows give.
    pub counters: Vec<Counter>,
    /// Counters that were sampled over time.
    pub tracks: Vec<Track>,
    /// The totals of the whole recording, if a budget let only part of it be timed. All other sums
    /// of times then cover only that part, but the wall and idle times, means and rates are estimates.
    pub estimate: Option<Estimates>,
    /// How all commands overlapped, if shaders timed themselves.
    pub overlap: Option<Overlap>,
    /// Small kernels that barriers left alone on the GPU, longest first.
    pub lone_kernels: Vec<LoneKernel>,
    /// Kernels that could not time themselves.
    pub fallbacks: Vec<Fallback>,
    /// Events that a flight recorder has let go. All else here covers only those that it kept.
    pub trimmed_events: u64,
    /// For each trace that it trimmed, the totals of all events; none under a filter.
    #[serde(skip)]
    pub whole_run: Vec<WholeRun>,
    /// Whether any work belongs to an operator of PyTorch or XLA, and whether any belongs to a collective.
    #[serde(skip)]
    pub has_operators: [bool; 2],
    /// Whether the rows are those of a [`WholeRun`], which has no busy times.
    #[serde(skip)]
    pub is_whole_run: bool,
}

impl Summary {
    /// Whether the GPU may have been busy, in the gaps, with work that cannot be recorded.
    pub fn has_unseen_work(&self) -> bool {
        self.notes.iter().any(|note| note.code == "unseen-work")
    }

    /// The total of one steady step, if the rows have their parts of it.
    pub fn step_total_ns(&self) -> Option<u64> {
        self.steps.as_ref().filter(|_| self.estimate.is_none()).map(|steps| steps.total_ns)
    }

    /// What a row's share is a share of: the total, or its estimate.
    pub fn whole_ns(&self) -> u64 {
        self.estimate.map_or(self.total_ns, |estimate| estimate.total.ns)
    }
}

/// A process and its work.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessSummary {
    /// Which it is.
    #[serde(flatten)]
    pub process: ProcessInfo,
    /// The union of its GPU work.
    pub busy_ns: u64,
}

/// What the program's threads did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct HostTime {
    /// Calls that waited for the GPU.
    pub waits: u64,
    /// Their time.
    pub wait_ns: u64,
    /// Calls that compiled pipelines or kernels.
    pub compiles: u64,
    /// Their time.
    pub compile_ns: u64,
    /// Calls that submitted or launched work.
    pub submits: u64,
    /// The time of those that were timed.
    pub submit_ns: u64,
    /// Those that a budget chose not to time.
    pub unsampled_submits: u64,
}

/// The host's times from one present to the next.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Frames {
    /// How many.
    pub count: u64,
    /// Their mean.
    pub mean_ns: u64,
    /// Their median.
    pub p50_ns: u64,
    /// Their 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// Its number.
    pub slowest: u64,
}

/// The gaps in which no queue had work.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Idle {
    /// Those shorter than 10 µs.
    pub under_10us: Gaps,
    /// Those from 10 µs to under 1 ms.
    pub under_1ms: Gaps,
    /// Those of 1 ms or more.
    pub from_1ms: Gaps,
    /// The longest, in falling order.
    pub longest: Vec<Gap>,
    /// The part of the busy time in which only copies ran.
    pub copy_only_ns: u64,
    /// That of the summary's verdict.
    pub bound_by: Option<Bound>,
}

/// Gaps of one range of lengths.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Gaps {
    /// How many.
    pub count: u64,
    /// Their sum.
    pub total_ns: u64,
}

/// A stretch in which no queue had work.
#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    /// When it began, on the clock of the exports.
    pub start_ns: u64,
    /// Its length.
    pub duration_ns: u64,
    /// The short name of the row that ended last before it.
    pub after: Option<String>,
    /// The short name of the row that started first after it.
    pub before: Option<String>,
}

/// What limits a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// GPU work other than copies.
    Kernels,
    /// Copies that nothing overlaps.
    Copies,
    /// Gaps shorter than 1 ms.
    Launches,
    /// Longer gaps.
    Host,
    /// Collectives, and waiting for other ranks or GPUs.
    Communication,
    /// Waiting on purpose: for the display, a frame limiter or a video's clock.
    Pacing,
}

/// What limits a program, and the figure that says so.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// The limit.
    pub bound_by: Bound,
    /// It in words. This may hold users' text, as a finding's may.
    pub text: String,
    /// For a paced program, the time that a step has to spare.
    pub headroom_ns: Option<u64>,
}

/// Something that costs a program time or memory.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// A fixed word for programs, such as `host-gap`.
    pub code: &'static str,
    /// The measured time that it accounts for in a steady step, or in a run without steps.
    pub cost_ns: Option<u64>,
    /// The evidence.
    pub text: String,
    /// What tends to help.
    pub advice: &'static str,
    /// Its place in the user's own code, if the stacks tell.
    pub at: Option<Place>,
}

/// Executions that have no time for one reason.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MissingTimes {
    /// Why.
    pub reason: Missing,
    /// The stable code of the reason.
    pub code: &'static str,
    /// How many.
    pub count: u64,
}

/// Work that was submitted and never seen to finish.
#[derive(Clone, Debug, Serialize)]
pub struct InFlight {
    /// Its full name.
    pub name: String,
    /// Its executions.
    pub count: u64,
    /// Its queue.
    pub queue: String,
    /// Its process.
    pub pid: u32,
    /// The zones round it.
    pub zones: Vec<String>,
    /// What cut it off.
    pub reason: Missing,
    /// The stable code of the reason.
    pub code: &'static str,
}

/// The samples of one counter, over all processes and devices.
#[derive(Clone, Debug, Serialize)]
pub struct Track {
    /// The counter's name.
    pub name: String,
    /// Its unit.
    pub unit: String,
    /// How many samples.
    pub samples: u64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}
