//! What is known of the inside of a kernel. Names, paths and source are users' text.

use super::{Shader, StallShare};
use crate::stacks::Place;
use serde::Serialize;
use std::collections::BTreeMap;
use warpglass_trace::code::InstructionClass;

/// The inside of the kernels of one row. Every share is a fraction of all their time.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// What the shares rest on.
    pub basis: Basis,
    /// How many threads were counted, in a shader.
    pub sampled_threads: Option<u64>,
    /// How many samples fell in it, in a CUDA kernel.
    pub samples: Option<u64>,
    /// What its sampled warps were doing, largest first.
    pub stalls: Vec<StallShare>,
    /// Largest first. There are none without debug information.
    #[serde(skip)]
    pub lines: Vec<Line>,
    /// The loops and functions that were clocked, largest first. These shares are measured; those of
    /// the lines inside each are estimated from the instructions that ran.
    pub regions: Vec<ClockedRegion>,
    /// The fraction of a subgroup's threads that were active, as a mean over the time. Samples
    /// do not tell.
    pub active: Option<f64>,
    /// The operations of each class that one thread ran, on average. It is empty if some code was not counted.
    pub mix: BTreeMap<InstructionClass, f64>,
    /// What the figures show to waste time, if anything.
    pub causes: Vec<Cause>,
    /// Why other kernels of the row were not measured.
    pub left_out: Vec<String>,
    /// One for each different piece of code, largest first.
    #[serde(skip)]
    pub shaders: Vec<Shader>,
    /// The estimate of all the ticks that subgroups spent in it, if they were clocked.
    #[serde(skip)]
    pub cycles: f64,
}

impl Profile {
    /// What any display of shares must say beside them.
    pub const CAUTION: &str = "A share is not a saving: while some threads wait others run, so \
        removing a line may save much less than its share.";
}

/// What shares rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Clocks round loops and calls, and counts of instructions inside those.
    Cycles,
    /// Only counts of instructions, because no subgroup was clocked.
    Instructions,
    /// Samples of where its warps were.
    Samples,
}

impl Basis {
    /// How the shares came about, in a sentence.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Cycles => {
                "Loops, and calls that hold loops, were clocked. Inside each, the time is divided among \
                 the lines by the instructions that they ran, which is an estimate."
            }
            Self::Instructions => {
                "Nothing was clocked, because the work was too small for a second sample. The shares \
                 are estimates from the instructions that ran."
            }
            Self::Samples => {
                "The shares are of samples of where warps were. A wait for a load, a store or a barrier is \
                 charged to the line of that, and not to the line that waits."
            }
        }
    }
}

/// A line of source code that takes time.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// Which it is.
    pub at: Place,
    /// Its share, with that of the small functions which it calls.
    pub share: f64,
    /// Why it is slow, where that was measured.
    pub reason: Option<String>,
    /// As [`Figures::runs`].
    pub runs: Option<f64>,
    /// As [`Figures::active`].
    pub active: Option<f64>,
}

/// A loop or function with a clock of its own.
#[derive(Clone, Debug, Serialize)]
pub struct ClockedRegion {
    /// `loop` or `function`.
    pub kind: &'static str,
    /// What the disassembly calls it.
    pub name: String,
    /// Where it begins.
    pub at: Option<Place>,
    /// Its share, without the regions inside it.
    pub share: f64,
}

/// Something that wastes a kernel's time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// A fixed word for programs, such as `divergence` or `bank-conflicts`.
    pub code: &'static str,
    /// The evidence.
    pub text: String,
    /// The line that has most of it.
    pub at: Option<Place>,
    /// It holds for only some of the kernel's compiled versions.
    #[serde(skip)]
    pub is_partial: bool,
}

impl Cause {
    pub(crate) fn new(code: &'static str, text: String, at: Option<Place>) -> Self {
        Self { code, text, at, is_partial: false }
    }

    /// Its evidence and its line, in sentences.
    pub fn with_line(&self) -> String {
        let line = self.at.as_ref().map(|at| format!(" See {}.", at.brief()));
        format!("{}{}", self.text, line.unwrap_or_default())
    }
}

/// What was measured of one line of source or one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    /// Its share, with that of the small functions which it calls.
    pub share: f64,
    /// Its own share as part of a small function. The lines that call it hold this too.
    pub share_in_callers: f64,
    /// How often one thread ran it, on average. For a line, that is its most frequent instruction.
    /// It is not known for code that ran only in the sample that was clocked.
    pub runs: Option<f64>,
    /// The fraction of a subgroup's threads that were active in it, if it ran.
    pub active: Option<f64>,
    /// What most of its samples were doing.
    pub reason: Option<&'static str>,
}

/// A line of source or of disassembly.
#[derive(Clone, Debug, Serialize)]
pub struct AnnotatedLine {
    /// Its number in its file. For an instruction, that of its line of source, if it has one.
    pub number: Option<u32>,
    /// It is empty if the shader does not hold its source.
    pub text: String,
    /// There are none for a line that does no work.
    pub figures: Option<Figures>,
}

/// A source file, or a function of the disassembly.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    /// The file's path, or the function's name.
    pub name: String,
    /// In order.
    pub lines: Vec<AnnotatedLine>,
}
