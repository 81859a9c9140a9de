//! One row of a summary, and the figures that only a row has.

use super::{Estimate, Overlap};
use crate::input::ProcessInfo;
use crate::stacks::{CallStack, CallerSums, Place};
use crate::steps::{PerStep, Step};
use crate::why::Why;
use serde::Serialize;
use std::collections::BTreeMap;
use warpglass_trace::Histogram;
use warpglass_trace::{Api, Attributes, HostKind, Kind, NameSource};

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
