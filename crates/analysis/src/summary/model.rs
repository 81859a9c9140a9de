//! What a summary holds. `report --format json` writes it, with the rows in their declared columns.

use super::{Estimate, Estimates, LoneKernel, Overlap, WholeRun};
use crate::input::{Alignment, ProcessInfo};
use crate::memory::Memory;
use crate::stacks::{CallStack, CallerSums, Place};
use crate::steps::{PerStep, Step, Steps};
use crate::why::Why;
use serde::Serialize;
use std::collections::BTreeMap;
use warpglass_trace::Histogram;
use warpglass_trace::{
    Api, Attributes, Counter, Device, HostKind, Kind, Loss, Missing, NameSource, Note, Run,
};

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

/// What a [`Row`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowKind {
    /// Spans of one kind, or a frame.
    Of(Kind),
    /// A queue.
    Queue,
    /// A process.
    Process,
    /// A step.
    Step,
    /// Calls or zones of the program's threads.
    Host(HostKind),
    /// A function that threads were sampled in. Its calls are samples.
    Sampled,
    /// A place that launched GPU work.
    Caller,
    /// An operator or a collective.
    Operator,
    /// An `nn.Module`.
    Module,
}

impl RowKind {
    /// The word that reports show.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Of(kind) => kind.as_str(),
            Self::Queue => "queue",
            Self::Process => "process",
            Self::Step => "step",
            Self::Sampled => "sampled",
            Self::Caller => "caller",
            Self::Operator => "operator",
            Self::Module => "module",
            Self::Host(kind) => kind.as_str(),
        }
    }

    /// Whether its spans only hold the commands of other rows.
    pub fn holds_others(self) -> bool {
        matches!(self, Self::Of(Kind::Pass | Kind::Group | Kind::Submit | Kind::Zone))
    }
}

impl Default for RowKind {
    fn default() -> Self {
        Self::Of(Kind::Other)
    }
}

impl PartialEq<Kind> for RowKind {
    fn eq(&self, kind: &Kind) -> bool {
        *self == Self::Of(*kind)
    }
}

impl Serialize for RowKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// The executions of one kernel, pass or zone, or all those of a queue, process or frame.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Its full name, demangled.
    pub name: String,
    /// What it stands for.
    pub kind: RowKind,
    /// Its API.
    pub api: Api,
    /// Its executions.
    pub calls: u64,
    /// Those that got no time.
    pub missing: u64,
    /// Those that were timed only inside a group, pass or submission, whose row holds the time.
    pub grouped: u64,
    /// The sum of the times of the rest.
    pub total_ns: u64,
    /// Their mean. Under a budget, the estimate of the mean of all executions.
    pub mean_ns: Option<u64>,
    /// The median of the intervals that cover one execution, each weighted by the inverse of its chance.
    pub p50_ns: Option<u64>,
    /// Their 99th percentile.
    pub p99_ns: Option<u64>,
    /// Threads launched, vertices drawn or bytes copied, by all executions.
    pub work: Option<u64>,
    /// Counters by name: averaged where their definition says so, or else summed over those measured.
    pub counters: BTreeMap<String, f64>,
    /// A name that fits a table, and differs from those of other kernels.
    pub short_name: String,
    /// Where the name came from.
    pub name_source: Option<NameSource>,
    /// The linker symbol, if the name was demangled.
    pub symbol: Option<String>,
    /// The shortest interval that covers one execution.
    pub min_ns: Option<u64>,
    /// The longest.
    pub max_ns: Option<u64>,
    /// The first execution, if it was timed alone.
    pub first_ns: Option<u64>,
    /// The mean of the later ones.
    pub steady_mean_ns: Option<u64>,
    /// The union of its intervals. For a zone, the part of it in which its queue had work.
    pub busy_ns: u64,
    /// For a zone or a module, its total less that of those directly inside.
    pub self_ns: Option<u64>,
    /// The part of its total that the row of a pass holds too.
    pub inside_pass_ns: u64,
    /// The work of the timed executions, over their time.
    pub work_per_second: Option<f64>,
    /// Executions that measuring may have kept from overlapping.
    pub serialised: u64,
    /// Executions of a zone whose edge fell inside overlapping work.
    pub approximate: u64,
    /// Whether it gathers everything past the limit on rows.
    pub overflow: bool,
    /// By shape: what tells it from other kernels of its name.
    pub variant: Option<String>,
    /// Its workgroups, if all executions agree.
    pub grid: Option<[u32; 3]>,
    /// Its threads a workgroup, if all executions agree.
    pub block: Option<[u32; 3]>,
    /// By zone: the zones round it, outermost first, and then itself.
    pub zones: Vec<String>,
    /// By queue, process or frame: its process.
    pub process: Option<ProcessInfo>,
    /// By frame: its number.
    pub frame: Option<u64>,
    /// By frame: the host's time from the present before it to its own.
    pub frame_ns: Option<u64>,
    /// The rank that spent longest in it, where several ran it.
    pub straggler: Option<Straggler>,
    /// Facts such as a register count, on which all its kernels agree.
    pub attributes: Attributes,
    /// Those of its missing executions that the driver runs inside the program's call.
    pub unbracketed: u64,
    /// Those of its missing executions that a budget left out.
    pub unsampled: u64,
    /// What its total would be without the budget, unless it is exact or it was never timed.
    pub estimate: Option<Estimate>,
    /// For a pipeline whose draws were timed only in passes: what a sample of them says that they took.
    pub in_passes: Option<super::InPasses>,
    /// How it overlapped with other work, if shaders timed themselves.
    pub overlap: Option<Overlap>,
    /// What limits it, if it has the counters that tell.
    pub why: Option<Why>,
    /// What `record --lines` measured inside it.
    pub inside: Option<std::sync::Arc<crate::lines::Profile>>,
    /// Under `record --lines`, why it has no such profile.
    pub no_lines: Option<String>,
    /// Under `record --lines`, the text of its shaders, if they were stored but not measured.
    pub sources: Vec<std::sync::Arc<warpglass_trace::code::Code>>,
    /// For each counter, how many executions were measured.
    pub measured: BTreeMap<String, u64>,
    /// For each counter whose measured executions all have a time, that time.
    pub measured_ns: BTreeMap<String, u64>,
    /// Those of the sums that cover only some executions.
    pub partial_counters: BTreeMap<String, PartialCounter>,
    /// How many executions were timed alone, and so make up the percentiles.
    pub percentile_calls: u64,
    /// Under a budget, the estimate of its executions, where those that were not timed were not
    /// counted either.
    pub estimated_calls: Option<u64>,
    /// For each counter, the share of its time in executions whose durations are unlike the measured.
    pub unrepresented: BTreeMap<String, f64>,
    /// For each counter, its mean over the measured executions, and that weighted by their times.
    pub counter_means: BTreeMap<String, [f64; 2]>,
    /// Its part of a steady step, if it ran in any.
    pub per_step: Option<PerStep>,
    /// Where it runs in a typical steady step: the number of a process that takes such steps, and a
    /// position among the commands of its step.
    pub places_in_step: Vec<(u32, u32)>,
    /// Whether it ran only before the steady steps.
    pub warm_up_only: bool,
    /// For a zone that a thread opened, its time on the host.
    pub host_ns: Option<u64>,
    /// The part of that in a steady step.
    pub host_per_step_ns: Option<u64>,
    /// Those of such a zone's missing executions that launched nothing.
    pub without_work: u64,
    /// By step: the step.
    pub step: Option<Step>,
    /// The places that made its calls, largest first.
    pub callers: Vec<CallerSums>,
    /// By caller: the place.
    pub at: Option<Place>,
    /// By caller: the one of its stacks that launched the most.
    pub stack: Option<CallStack>,
    /// By operator or module: what the framework said of its work.
    pub operator: Option<Box<OperatorFigures>>,
    /// The intervals that cover one execution.
    pub durations: Histogram,
}

impl Row {
    /// Its calls, unless it only holds the commands of other rows.
    pub fn commands(&self) -> u64 {
        if self.kind.holds_others() { 0 } else { self.calls }
    }

    /// The executions that [`Self::total_ns`] covers.
    pub fn timed(&self) -> u64 {
        self.calls - self.missing - self.grouped
    }

    /// Its total, or the estimate of it.
    pub fn whole_ns(&self) -> u64 {
        self.estimate.map_or(self.total_ns, |estimate| estimate.ns)
    }

    /// The executions that [`Self::whole_ns`] covers.
    pub fn whole_calls(&self) -> u64 {
        let sampled = u128::from(self.calls - self.unsampled).max(1);
        let calls = self.estimated_calls.unwrap_or(self.calls);
        (u128::from(self.timed()) * u128::from(calls) / sampled) as u64
    }

    /// Whether its percentiles rest on fewer than half of its executions.
    pub fn has_partial_percentiles(&self) -> bool {
        self.p50_ns.is_some() && self.percentile_calls < self.calls.div_ceil(2)
    }

    /// Gives it the estimate of its total, and makes its means agree with that. The sample's own means
    /// favour the calls that were likeliest to be timed.
    pub(super) fn set_estimate(&mut self, estimate: Estimate) {
        self.estimate = Some(estimate);
        let (timed, calls) = (self.timed(), self.whole_calls());
        // Zones that are nested in their own name count in the mean, but not in the total.
        let recursion_ns =
            (self.mean_ns.unwrap_or(0).saturating_mul(timed)).saturating_sub(self.total_ns);
        let calls_ns =
            estimate.ns as f64 * (1.0 + recursion_ns as f64 / self.total_ns.max(1) as f64);
        self.mean_ns = (calls_ns as u64).checked_div(calls);
        let later_ns = self.first_ns.map(|first| (calls_ns as u64).saturating_sub(first));
        self.steady_mean_ns = later_ns.and_then(|ns| ns.checked_div(calls.saturating_sub(1)));
    }

    /// Its total or the estimate, less the part that the row of a pass holds too.
    pub fn own_ns(&self) -> u64 {
        let own = u128::from(self.total_ns - self.inside_pass_ns) * u128::from(self.whole_ns());
        (own / u128::from(self.total_ns.max(1))) as u64
    }

    /// The mean of a counter over the executions that were measured.
    pub fn counter_per_call(&self, name: &str) -> Option<f64> {
        self.counter_means.get(name).map(|means| means[0])
    }

    /// That mean with each execution weighted by its time, if any has one.
    pub fn counter_over_time(&self, name: &str) -> Option<f64> {
        self.counter_means.get(name).map(|means| means[1])
    }
}

/// What an operator or a module computed and sent. Its rates are those of its steady steps, if it has any.
#[derive(Clone, Debug, Default)]
pub struct OperatorFigures {
    /// The types and shapes of an operator's tensors.
    pub inputs: Option<String>,
    /// For a matrix product, the multiplications and additions of one call.
    pub flops: Option<u64>,
    /// Those of its matrix products, over their time.
    pub flops_per_second: Option<f64>,
    /// For a collective, what one call sends.
    pub collective: Option<Collective>,
    /// The part of its total that lies in backward passes.
    pub backward_ns: u64,
}

/// What one call of a collective sends.
#[derive(Clone, Debug, Serialize)]
pub struct Collective {
    /// Its size, as NCCL gives it.
    pub bytes: u64,
    /// The id of its communicator, in hexadecimal as NCCL's log has it.
    pub communicator: Option<String>,
    /// How many ranks that has.
    pub ranks: Option<u32>,
    /// Its bus bandwidth.
    pub bus_bytes_per_second: Option<f64>,
}

/// A counter that is summed, and was measured on only some of a row's executions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PartialCounter {
    /// How many.
    pub measured: u64,
    /// Their sum.
    pub sum: f64,
    /// Their mean.
    pub mean: f64,
    /// The mean times all executions, for a row of one kernel, pass or zone.
    pub estimated_total: Option<f64>,
}

/// A kernel that was timed as by `--detail auto`, where `--detail shader` was asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Fallback {
    /// Its full name.
    pub name: String,
    /// Why.
    pub reason: String,
}

/// The rank that spent longest in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Straggler {
    /// Its rank.
    pub rank: u32,
    /// Its total.
    pub total_ns: u64,
    /// The mean of the totals of all ranks that ran the kernel.
    pub mean_total_ns: u64,
    /// How many ranks did.
    pub ranks: u32,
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
