//! What a summary says about memory.

use crate::ProcessInfo;
use crate::stacks::Place;
use crate::text::fitted;
use serde::Serialize;
use warpglass_trace::{Heap, MemoryKind};

/// The width that an object's name may take in a sentence or a table.
const NAME_COLUMNS: usize = 40;

/// The device memory of one process: the one that ran out of it, or whose memory grows, or else the
/// one that had most.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Memory {
    /// The most device memory that it had allocated.
    pub peak_bytes: Option<u64>,
    /// The process, if it has owners.
    pub process: Option<ProcessInfo>,
    /// Largest at the peak first.
    pub owners: Vec<MemoryOwner>,
    /// How many smaller owners are not listed.
    pub omitted_owners: u64,
    /// Why there are no owners.
    pub no_owners: Option<&'static str>,
    /// The last allocation that failed for lack of memory.
    pub failure: Option<AllocationFailure>,
}

/// The allocations that one place made under one name.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MemoryOwner {
    /// The name that the program gave them. A `#` stands for a number in which their names differ.
    pub name: Option<String>,
    /// What they are.
    pub kind: MemoryKind,
    /// Whether these are the unused parts of allocations that buffers, images or tensors lie in.
    pub spare: bool,
    /// Where they lie. Only the device's memory counts towards the peak.
    pub heap: Heap,
    /// The place that made them.
    pub at: Option<Place>,
    /// What it held at the peak.
    pub at_peak_bytes: u64,
    /// What it held when the recording ended.
    pub at_exit_bytes: u64,
    /// What it held when the allocation failed, if one did.
    pub at_failure_bytes: Option<u64>,
    /// The most that it ever held.
    pub max_bytes: u64,
    /// Whether it keeps more and more, from one steady step to the next.
    pub growing: bool,
    /// If so, how much more in each.
    pub per_step_bytes: Option<u64>,
    /// Times on the clock of the exports, each with what it held from then on. A long run gives a sample.
    #[serde(skip)]
    pub history: Vec<(u64, u64)>,
}

impl MemoryOwner {
    /// Such as `decal (scene.py:14)` or `tensors (train.py:9)`.
    pub fn label(&self) -> String {
        let what = match (&self.name, self.kind) {
            (Some(name), _) => fitted(name, NAME_COLUMNS),
            (None, MemoryKind::Buffer | MemoryKind::Image | MemoryKind::Tensor) => {
                format!("{}s", self.kind)
            }
            (None, _) if self.spare => "unused parts of allocations".to_owned(),
            (None, _) => "memory".to_owned(),
        };
        self.at.as_ref().map(|at| format!("{what} ({})", at.brief())).unwrap_or(what)
    }
}

/// An allocation that failed for lack of memory.
#[derive(Clone, Debug, Serialize)]
pub struct AllocationFailure {
    /// What was asked for.
    pub bytes: u64,
    /// The place that asked.
    pub at: Option<Place>,
    /// The device memory that the process then had.
    pub allocated_bytes: u64,
    /// When, on the clock of the exports.
    pub time_ns: u64,
    /// How many allocations failed in all.
    pub count: u64,
}
