//! The code of kernels, and what was measured inside it. Only `record --lines` writes these.
//!
//! A [`Code`] is already decoded, so a reader needs to know no instruction set. Its numbers are
//! positions in its own lists, and a damaged trace may hold any number there.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// One entry point of a shader or kernel, with its source and its instructions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// Tells it from other code, in every stream.
    pub hash: u64,
    /// Such as `compute` or `fragment`.
    pub stage: String,
    /// The extension of a file that holds the bytes, such as `spv`.
    pub format: String,
    /// The module as the program gave it to the driver.
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    /// The files that its lines lie in.
    pub files: Vec<SourceFile>,
    /// The names of the functions of its source.
    pub names: Vec<String>,
    /// Each comes after those that it calls, so the entry point is last.
    pub functions: Vec<Function>,
    /// The parts that its time is divided into.
    pub regions: Vec<Region>,
    /// Why its instructions or its lines could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl Code {
    /// The attribute of a kernel that holds the [`CodeTotals::id`] of its totals.
    pub const TOTALS: &str = "lines-totals";
    /// The attribute of a kernel that says why nothing was measured inside it.
    pub const REFUSAL: &str = "lines-refusal";
    /// The attribute of a kernel that was not measured, which lists the [`Self::hash`] of each of its
    /// shaders, with spaces between. Their bytes are text.
    pub const SOURCES: &str = "lines-sources";
    /// The code of the note which says that `--lines` was given.
    pub const NOTE: &str = "lines";
    /// The code of a note which says why a process's kernels were not sampled.
    pub const UNSAMPLED: &str = "lines-unavailable";
}

/// A file of source code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFile {
    /// As the compiler was given it.
    pub path: String,
    /// Its lines with their numbers, in order. There are none if the code does not hold its source.
    pub lines: Vec<(u32, String)>,
}

/// A line of source code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceLine {
    /// A position in [`Code::files`].
    pub file: u32,
    /// It counts from 1.
    pub line: u32,
    /// A position in [`Code::names`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<u32>,
}

/// A function as it was compiled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// What the instructions call it.
    pub name: String,
    /// Whether it is so small that its time is charged to the lines that call it.
    pub is_small: bool,
    /// The first is where it starts, and has its region.
    pub blocks: Vec<Block>,
}

/// Instructions that run one after another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    /// A position in [`CodeTotals::counts`].
    pub counter: u32,
    /// A position in [`Code::regions`].
    pub region: u32,
    /// In order.
    pub instructions: Vec<Instruction>,
}

/// A loop or a function, without the regions inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    /// Whether it is a loop.
    pub is_loop: bool,
    /// If not, it is a function whose time is in the regions that call it.
    pub is_clocked: bool,
    /// What the instructions call it.
    pub name: String,
    /// Where it begins.
    pub line: Option<SourceLine>,
}

/// One instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instruction {
    /// Its disassembly.
    pub text: String,
    /// What sort of work it does.
    pub class: InstructionClass,
    /// How many operations that is for one thread, such as 4 for a vector of four.
    pub operations: u32,
    /// How a load or a store reaches memory, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// The line that it was compiled from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<SourceLine>,
    /// If it is part of a small function that was inlined: the line of the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inlined_at: Option<SourceLine>,
    /// For a call, a position in [`Code::functions`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callee: Option<u32>,
}

/// How an instruction reaches memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// How many one thread moves.
    pub bytes: u8,
    /// Whether it stores them.
    pub writes: bool,
    /// Whether its address is a fixed place in the thread's stack frame.
    pub is_fixed: bool,
}

/// The sort of work that an instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InstructionClass {
    /// Arithmetic, logic, comparisons and conversions.
    Arithmetic,
    /// Divisions, roots, powers and trigonometry.
    Special,
    /// Any arithmetic on 64-bit floating-point numbers.
    Double,
    /// A conversion between those and narrower floating-point numbers.
    DoubleConversion,
    /// A load from the device's memory.
    Load,
    /// A store to it.
    Store,
    /// An access to a thread's own variables in the device's memory: spills, and arrays.
    Local,
    /// An access to a workgroup's shared memory.
    Shared,
    /// A read of an image.
    Texture,
    /// An atomic operation.
    Atomic,
    /// A barrier.
    Barrier,
    /// An exchange within a subgroup or warp.
    Subgroup,
    /// A product of cooperative matrices.
    Matrix,
    /// A step of a ray query.
    Ray,
    /// A conditional branch.
    Branch,
    /// What compilers mostly remove, such as a copy or an access to a local variable.
    #[default]
    #[serde(other)]
    Other,
}

/// What a sampled warp was doing.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Stall {
    /// Its instruction was issued.
    Issued,
    /// It was ready, and another warp was issued.
    NotChosen,
    /// It waited for a result that takes a fixed time.
    Dependency,
    /// The unit that computes its instruction was busy.
    BusyUnit,
    /// It waited for a result from shared memory, or from a unit that several schedulers share.
    NearResult,
    /// The queue for those was full.
    NearQueue,
    /// It waited for the device's memory or its caches.
    Memory,
    /// The queue for those was full.
    MemoryQueue,
    /// It had ended, and waited for its stores.
    Stores,
    /// It waited for a constant or an argument.
    Constant,
    /// It waited for other warps.
    Barrier,
    /// It waited for a memory fence.
    Fence,
    /// It waited for the tensor cores.
    Matrix,
    /// It waited for a branch, or for its next instruction to be fetched.
    Fetch,
    /// It slept or had yielded.
    Sleep,
    /// Any other reason.
    #[default]
    #[serde(other)]
    Other,
}

/// What has been measured inside one pipeline or kernel so far. Later totals replace earlier ones.
///
/// Counts and cycles come from a sample, and are scaled to stand for all threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeTotals {
    /// What its kernels have in their attribute [`Code::TOTALS`].
    pub id: u32,
    /// The [`Code::hash`] of its code.
    pub code: u64,
    /// How many threads were in the sample that was counted.
    pub sampled_threads: u64,
    /// For each counter, how often a thread ran its blocks, and how often a subgroup did.
    pub counts: Vec<[u64; 2]>,
    /// For each region, the ticks that subgroups spent in it. It is empty if none was clocked.
    pub cycles: Vec<u64>,
    /// For code that is sampled instead: the samples that are charged to an instruction, by its
    /// position and their reason. No attribute leads to these totals; their kernels are those whose
    /// symbol is the name of the code's function.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<(u32, Stall, u64)>,
}

/// The code of one stream, and its latest totals.
#[derive(Clone, Debug, Default)]
pub struct MeasuredCode {
    pub(crate) code: BTreeMap<u64, Arc<Code>>,
    pub(crate) totals: BTreeMap<u32, CodeTotals>,
}

impl MeasuredCode {
    /// Whether the stream holds no code.
    pub fn is_empty(&self) -> bool {
        self.code.is_empty()
    }

    /// The code with this hash.
    pub fn with_hash(&self, hash: u64) -> Option<&Arc<Code>> {
        self.code.get(&hash)
    }

    /// The totals that have samples, and their code.
    pub fn sampled(&self) -> impl Iterator<Item = (&Arc<Code>, &CodeTotals)> {
        let all = self.totals.keys().filter_map(|&id| self.get(id));
        all.filter(|(_, totals)| !totals.samples.is_empty())
    }

    /// The totals with this id, and their code.
    pub fn get(&self, id: u32) -> Option<(&Arc<Code>, &CodeTotals)> {
        let totals = self.totals.get(&id)?;
        Some((self.code.get(&totals.code)?, totals))
    }
}
