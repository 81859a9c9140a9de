//! What events refer to, and facts about the recording as a whole.
//!
//! Definitions are rare, so they are stored as JSON: a new field needs only a default. Those with an
//! id are numbered from zero, for each type, in the order of their stream.
//! Later releases add fields, so end each literal with `..Default::default()`.

use crate::{
    Api, Heap, HostNs, Interval, Kind, LaunchingThread, MemoryKind, Module, NameSource, Symbols,
    Ticks,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

macro_rules! ids {
    ($($name:ident: $what:literal,)*) => {$(
        #[doc = concat!("Names a [`", $what, "`](crate::", $what, ") within one stream.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);
    )*};
}

ids! {
    DeviceId: "Device",
    ClockId: "Clock",
    QueueId: "Queue",
    KernelId: "Kernel",
    CounterId: "Counter",
    ModuleId: "Module",
    StackFrameId: "StackFrame",
    StackId: "Stack",
    OwnerId: "Owner",
    OperatorId: "Operator",
    ModulePathId: "ModulePath",
}

/// Facts that only some APIs have, by name.
pub type Attributes = BTreeMap<String, String>;

/// The process that wrote a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its machine's name.
    pub host: String,
    /// Its id there.
    pub pid: u32,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// Its program's file name.
    pub program: String,
    /// When the stream was opened.
    pub started: HostNs,
    /// The same moment in nanoseconds since 1970, for aligning machines.
    pub started_unix_ns: u64,
    /// How far the wall clock may then have been from the true time, if a time service said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall_clock_error_ns: Option<u64>,
    /// Who wrote the stream.
    pub origin: Origin,
}

/// Who wrote a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Origin {
    /// The `record` command, which holds the [`Run`] and no GPU work.
    Recorder,
    /// The zones library, linked by the program.
    Library,
    /// The injected library.
    #[default]
    #[serde(other)]
    Agent,
}

/// What `record` ran. It is written at the start and again at the end; the last one counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The program as it was typed, without arguments, which may hold secrets.
    pub program: String,
    /// The file name of the script, or the name of the module, that the program was given to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// The `--detail` level.
    pub detail: String,
    /// The release of warpglass.
    pub version: String,
    /// When the program ended.
    pub ended: Option<HostNs>,
    /// Its exit status, if it exited.
    pub exit_code: Option<i32>,
    /// The signal that killed it, if one did.
    pub signal: Option<i32>,
    /// Whether `attach` recorded a program that was already running. `ended` is then when it let go.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub attached: bool,
}

/// A GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// Its product name.
    pub name: String,
    /// Its driver's name and version.
    pub driver: String,
    /// 32 lower-case hex digits, the same through every API; empty if unknown.
    pub uuid: String,
    /// Anything else.
    pub attributes: Attributes,
}

impl Device {
    /// A UUID in the form of [`Self::uuid`], by which reports join one GPU's APIs.
    pub fn format_uuid(bytes: [u8; 16]) -> String {
        format!("{:032x}", u128::from_be_bytes(bytes))
    }
}

/// A device's clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    /// The nominal length of a tick.
    #[serde(deserialize_with = "number_or_nan")]
    pub period_ns: f64,
    /// How many bits the hardware counts. Stored ticks are already extended to 64.
    pub valid_bits: u32,
}

/// JSON stores what is not finite as null, and a broken driver may report such a period.
fn number_or_nan<'de, D: serde::Deserializer<'de>>(json: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or(f64::NAN))
}

/// A fact about a clock: it showed `ticks` at some moment from `earliest` to `latest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockSample {
    /// What the clock showed.
    pub ticks: Ticks,
    /// It was no earlier than this.
    pub earliest: HostNs,
    /// It was no later than this.
    pub latest: HostNs,
}

/// A queue or stream of a device: one lane of the timeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// Its device.
    pub device: DeviceId,
    /// The API of all its work.
    pub api: Api,
    /// Such as `graphics 0`.
    pub name: String,
    /// The clock of its spans. Without one, their ticks are host nanoseconds.
    pub clock: Option<ClockId>,
}

impl Queue {
    /// The name of the queue that CUDA's streams share, once a program has made too many.
    pub const FURTHER_STREAMS: &str = "further streams";

    /// Whether a kernel that overlaps the one before it only waits for that one.
    pub fn runs_in_order(&self) -> bool {
        self.api == Api::Cuda && self.name != Self::FURTHER_STREAMS
    }

    /// A queue of `device`.
    pub fn new(
        device: DeviceId,
        api: Api,
        name: impl Into<String>,
        clock: Option<ClockId>,
    ) -> Self {
        Self { device, api, name: name.into(), clock }
    }
}

/// Something that runs many times: a kernel, pipeline, type of copy, pass or group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernel {
    /// What it is.
    pub kind: Kind,
    /// Its full name. Several kernels may share one.
    pub name: String,
    /// Where the name came from.
    pub name_source: NameSource,
    /// What tells it from others of that name, such as specialisation constants.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub variant: String,
    /// Anything else, such as a source location or a register count.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: Attributes,
}

impl Kernel {
    /// The attribute of a pass that says why no `--detail` can time its commands one by one.
    pub const INDIVISIBLE: &str = "indivisible";

    /// The zone round the commands with which the zones library reads its own results back.
    pub const LIBRARY_READBACK: &str = "warpglass readback";

    /// The file and line that a zone of the library was opened at.
    pub fn source(&self) -> Option<(&str, u64)> {
        let file = self.attributes.get("file").filter(|_| self.kind == Kind::Zone)?;
        Some((file, self.attributes.get("line")?.parse().ok()?))
    }

    /// A kernel with no variant or attributes.
    pub fn new(kind: Kind, name: impl Into<String>, name_source: NameSource) -> Self {
        Self { kind, name: name.into(), name_source, ..Self::default() }
    }
}

/// A quantity that is measured for a span, or sampled over time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Counter {
    /// Its name.
    pub name: String,
    /// What it measures.
    pub description: String,
    /// Such as `bytes`, `percent` or `watts`; empty for a plain count.
    pub unit: String,
    /// Whether values are averaged over executions, where others are summed.
    pub averaged: bool,
    /// The device that it describes.
    pub device: Option<DeviceId>,
}

impl Counter {
    /// The name of the track of bytes of device memory that a process has allocated.
    pub const MEMORY_ALLOCATED: &'static str = "memory-allocated";
    /// The name of the track of bytes of a device's memory that all processes use.
    pub const MEMORY_USED: &'static str = "memory-used";
}

/// The allocations that have the same name, kind, heap and stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    /// The name that the program gave them, if any.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// What they are.
    pub kind: MemoryKind,
    /// Where they lie.
    pub heap: Heap,
    /// The call that made them.
    pub stack: Option<StackId>,
}

/// How a swapchain presents, from one of its frames on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PresentMode {
    /// As [`Frame::swapchain`](crate::Frame::swapchain).
    pub swapchain: u32,
    /// The first frame that was presented in this mode.
    pub first_frame: u64,
    /// Such as `immediate` or `mailbox`. Those that wait for the display begin with `fifo`.
    pub name: String,
}

/// Something that the reader of a report should know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// A fixed word for programs, such as `device-lost`.
    pub code: String,
    /// A sentence for people, with the fix where there is one.
    pub message: String,
}

impl Note {
    /// The code of the note in which `record` says why no process had written a stream by its end.
    /// Readers drop the note if a process has written one since.
    pub const NOTHING_RECORDED: &str = "nothing-recorded";

    /// A stream keeps no more notes than this.
    pub(crate) const MAX_IN_STREAM: usize = 256;
}

/// Events that happened and are not in the trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loss {
    /// How many.
    pub count: u64,
    /// Why.
    pub reason: String,
    /// When they happened, if that is known. The trace cannot tell whether the GPU was idle then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Interval<HostNs>>,
}

impl Loss {
    /// A list holds this many losses with times of their own. Later ones widen the last.
    const MAX_TIMED: usize = 1024;

    /// Adds it to `losses`. Those of one reason become one, unless their times lie apart.
    pub(crate) fn add_to(self, losses: &mut Vec<Self>) {
        let is_crowded = losses.len() >= Self::MAX_TIMED;
        let joins = |known: &&mut Self| {
            known.reason == self.reason
                && match (known.time, self.time) {
                    (Some(a), Some(b)) => is_crowded || (a.start <= b.end && b.start <= a.end),
                    (a, b) => a == b,
                }
        };
        let Some(known) = losses.iter_mut().rev().take(2 * Self::MAX_TIMED).find(joins) else {
            return losses.push(self);
        };
        known.count = known.count.saturating_add(self.count);
        let both = known.time.zip(self.time);
        known.time = both.map(|(a, b)| Interval::new(a.start.min(b.start), a.end.max(b.end)));
    }
}

/// The stored form of every definition.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Definition {
    Process(Process),
    Run(Run),
    Device(Device),
    Clock(Clock),
    ClockSample {
        clock: ClockId,
        sample: ClockSample,
    },
    /// How far the times that the recorder itself put on the host's clock may be off.
    ClockError {
        ns: u64,
    },
    Queue(Queue),
    /// Only in version 1. Since then a kernel has a record of its own, which holds its id.
    Kernel(Kernel),
    Counter(Counter),
    Module(Module),
    Symbols(Symbols),
    LaunchingThread(LaunchingThread),
    Owner(Owner),
    Operator(crate::Operator),
    ModulePath(crate::ModulePath),
    Communicator(crate::Communicator),
    PresentMode(PresentMode),
    Code(crate::code::Code),
    CodeTotals(crate::code::CodeTotals),
    Note(Note),
    Loss(Loss),
    /// A time in which the user had recording switched off.
    Pause {
        time: Interval<HostNs>,
    },
    #[serde(other)]
    Unknown,
}
