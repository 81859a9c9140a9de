//! What a summary says about steps.

use super::Batches;
use serde::{Serialize, Serializer};
use std::ops::{Index, IndexMut};

/// How a run was cut into steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepSource {
    /// From one present to the next.
    Frames,
    /// From one start of a zone or mark to the next.
    Zone,
    /// From one call of a kernel to the next, chosen by the order of all kernels.
    Kernels,
}

impl StepSource {
    /// What one step is called.
    pub fn noun(self) -> &'static str {
        if self == Self::Frames { "frame" } else { "step" }
    }
}

/// The steps of a run. Counts are those of the process with the most GPU work. Times are those of
/// one steady step, over all processes that take the same steps, such as ranks or repeated runs.
#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    /// How they were found.
    pub source: StepSource,
    /// The zone or kernel that begins each.
    pub begins_with: Option<String>,
    /// How many there are, of all kinds and with warm-up.
    pub count: u64,
    /// How many of the first were set aside as warm-up.
    pub warm_up_steps: u64,
    /// From the first GPU work to the end of warm-up.
    pub warm_up_ns: u64,
    /// How many steady steps were measured, in all processes.
    pub steady_steps: u64,
    /// Whether a filter chose them, warm-up or not.
    #[serde(skip)]
    pub is_chosen: bool,
    /// How many processes took them.
    pub processes: u64,
    /// Their mean time.
    pub mean_ns: u64,
    /// The time that a tenth of them stay within.
    pub p10_ns: u64,
    /// Their median.
    pub p50_ns: u64,
    /// The time that nine tenths of them stay within.
    pub p90_ns: u64,
    /// Their 99th percentile.
    pub p99_ns: u64,
    /// The mean time of the slowest 1% of them, which for frames gives the "1% low".
    pub slowest_percent_ns: u64,
    /// The mean time in which the busiest GPU had work, unless some of its work has no time.
    pub busy_ns: Option<u64>,
    /// The mean of what filled a step, on the same condition.
    pub split: Option<Split>,
    /// The mean number of timed GPU commands.
    pub commands: f64,
    /// The mean sum of their times.
    pub total_ns: u64,
    /// How many took more than twice the usual time.
    pub hitches: u64,
    /// The slowest of those, and the slowest step of warm-up if it is slower still. Slowest first.
    pub slow: Vec<SlowStep>,
    /// Steps with other work, which are left out of the times above. Commonest first.
    pub other_kinds: Vec<OtherKind>,
    /// The numbers of steps that were set aside because nothing was recorded in most of their time.
    pub pauses: Vec<u64>,
    /// The time of those steps.
    pub pause_ns: u64,
    /// How long GPU work went on after the last step.
    pub after_ns: u64,
    /// The present mode of the last frame.
    pub present_mode: Option<String>,
    /// One steady step of each rank, where there are several.
    pub ranks: Vec<RankStep>,
    /// The position in [`Input::processes`](crate::Input::processes) of the one with the most GPU work.
    #[serde(skip)]
    pub process: usize,
    /// Its steps, if [`Collector::with_step_sample`](crate::Collector::with_step_sample) asked for them.
    /// A long run gives evenly spaced ones, and the slowest between those.
    #[serde(skip)]
    pub sample: Vec<Step>,
    /// The times of steady steps in their order. A long run gives an evenly spaced sample.
    #[serde(skip)]
    pub times_ns: Vec<u64>,
    /// The times of all steady steps, for each process.
    #[serde(skip)]
    pub batches: Vec<Batches>,
}

/// A kind of step beside the main one, such as a prefill or an evaluation.
#[derive(Clone, Debug, Serialize)]
pub struct OtherKind {
    /// Its zone, or else the kernel that most sets it apart from the main kind.
    pub name: String,
    /// How many there are after warm-up.
    pub count: u64,
    /// Their mean time, until the next step.
    pub mean_ns: u64,
    /// Their times.
    #[serde(skip)]
    pub batches: Batches,
}

/// A step that took much longer than the others.
#[derive(Clone, Debug, Serialize)]
pub struct SlowStep {
    /// Which it is.
    #[serde(flatten)]
    pub step: Step,
    /// The part that grew most beside a steady step's, if all its GPU work has a time.
    pub cause: Option<Part>,
    /// If that is the GPU's work, the row that accounts for most of the growth.
    pub row: Option<String>,
    /// That in a sentence.
    pub text: String,
}

/// One step.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Step {
    /// Its number, counting from 1.
    pub number: u64,
    /// When it began, on the clock of the exports.
    pub start_ns: u64,
    /// Its time.
    pub duration_ns: u64,
    /// Whether it counts as steady, or why not.
    pub state: StepState,
    /// The time in which the busiest GPU had work.
    pub busy_ns: u64,
    /// Its GPU commands.
    pub commands: u64,
    /// The sum of their times.
    pub total_ns: u64,
    /// What filled it.
    pub split: Split,
}

/// Whether a step counts as steady, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepState {
    /// It counts.
    Steady,
    /// It is part of warm-up.
    WarmUp,
    /// Its work is unlike that of most steps.
    OtherKind,
    /// No step of its kind follows, so its end is not known. It is cut at its last command.
    Last,
    /// Nothing was recorded in most of its time, or events were dropped in it.
    Pause,
    /// `--steps` leaves it out.
    Filtered,
}

impl StepState {
    /// The word that reports show.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Steady => "steady",
            Self::WarmUp => "warm-up",
            Self::OtherKind => "other-kind",
            Self::Last => "last",
            Self::Pause => "pause",
            Self::Filtered => "filtered",
        }
    }
}

impl Serialize for StepState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// One steady step of one rank.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RankStep {
    /// The rank.
    pub rank: u32,
    /// Its position in [`Input::processes`](crate::Input::processes).
    #[serde(skip)]
    pub process: usize,
    /// Its mean time.
    pub mean_ns: u64,
    /// The time in kernels and copies.
    pub computing_ns: u64,
    /// The time in collectives while the GPU also computed.
    pub overlapped_ns: u64,
    /// The time in collectives alone, waiting for other ranks included.
    pub exposed_ns: u64,
}

/// A row's part of one steady step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerStep {
    /// Its mean time.
    pub ns: u64,
    /// The standard deviation of that time from step to step, if it was followed.
    pub deviation_ns: Option<u64>,
    /// Its mean number of timed calls.
    pub calls: f64,
    /// How many commands come before its first call, in the mean of the steps that have one.
    pub place: Option<f64>,
}

macro_rules! parts {
    ($($(#[$doc:meta])* $part:ident $key:literal $words:literal,)*) => {
        /// What a moment of a step went to. After the first two, the GPU is not computing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Part {
            $($(#[$doc])* $part,)*
        }

        impl Part {
            /// Every part.
            pub const ALL: &[Self] = &[$(Self::$part,)*];

            /// What reports call it.
            pub fn words(self) -> &'static str {
                match self { $(Self::$part => $words,)* }
            }

            fn key(self) -> &'static str {
                match self { $(Self::$part => $key,)* }
            }
        }
    };
}

parts! {
    /// GPU work other than copies and collectives.
    Kernels "kernels_ns" "GPU work",
    /// Copies that no kernel overlaps.
    Copies "copies_ns" "copies",
    /// Collectives, on the GPU or on the host, that no computing overlaps.
    Communication "communication_ns" "communication",
    /// Another GPU of the process has work.
    OtherGpus "other_gpus_ns" "waiting for other GPUs",
    /// The host compiles a pipeline or loads a kernel.
    Compiling "compiling_ns" "compiling",
    /// The host presents, or waits for an image.
    Presenting "presenting_ns" "presenting",
    /// In a gap of 1 ms or more, the host is in a wait.
    Waiting "waiting_ns" "waits",
    /// In such a gap, the host is in another recorded call.
    Calls "calls_ns" "API calls",
    /// In such a gap, the host is in no recorded call.
    OwnCode "own_code_ns" "the program's own code",
    /// A shorter gap after a wait or a read-back.
    SyncGaps "sync_gaps_ns" "gaps after synchronising",
    /// Any other shorter gap.
    LaunchGaps "launch_gaps_ns" "gaps between launches",
}

/// A time divided among [`Part`]s, which add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split([u64; Part::ALL.len()]);

impl Split {
    /// The time of some of the parts.
    pub fn sum(&self, parts: &[Part]) -> u64 {
        parts.iter().map(|&part| self[part]).fold(0, u64::saturating_add)
    }

    /// The parts that have any time, largest first.
    pub fn largest(&self) -> Vec<(Part, u64)> {
        let mut parts = Vec::from_iter(Part::ALL.iter().map(|&part| (part, self[part])));
        parts.retain(|(_, ns)| *ns > 0);
        parts.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
        parts
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ns, more)| *ns = ns.saturating_add(more));
    }

    pub(crate) fn divided(&self, count: u64) -> Self {
        Self(self.0.map(|ns| ns / count.max(1)))
    }
}

impl Index<Part> for Split {
    type Output = u64;

    #[inline]
    fn index(&self, part: Part) -> &u64 {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for Split {
    #[inline]
    fn index_mut(&mut self, part: Part) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

impl Serialize for Split {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Part::ALL.iter().map(|&part| (part.key(), self[part])))
    }
}
