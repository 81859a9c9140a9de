//! What sampled warps were doing, in plain words.

use serde::Serialize;
use std::collections::BTreeMap;
use warpglass_trace::code::{InstructionClass as Class, Stall};

/// The share of each reason.
#[derive(Clone, Debug, Default)]
pub(super) struct Stalls(BTreeMap<&'static str, f64>);

/// One thing that a kernel's warps do.
#[derive(Clone, Debug, Serialize)]
pub struct StallShare {
    /// Such as `waits for global memory`.
    pub reason: &'static str,
    /// Its share of the samples.
    pub share: f64,
}

impl Stalls {
    /// Adds samples that are charged to an instruction of this class.
    pub fn add(&mut self, stall: Stall, class: Class, share: f64) {
        *self.0.entry(words(stall, class)).or_default() += share;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(reason, share)| *self.0.entry(reason).or_default() += share);
    }

    /// Largest first.
    pub fn ranked(&self) -> Vec<StallShare> {
        let mut all =
            Vec::from_iter(self.0.iter().map(|(reason, &share)| StallShare { reason, share }));
        all.sort_by(|a, b| b.share.total_cmp(&a.share));
        all
    }

    pub fn main(&self) -> Option<&'static str> {
        self.ranked().first().map(|it| it.reason)
    }
}

fn words(stall: Stall, class: Class) -> &'static str {
    use Stall::*;
    match (stall, class) {
        (Issued | NotChosen, _) => "runs or is ready to run",
        (Memory | MemoryQueue | Stores | NearResult | NearQueue, Class::Atomic) => {
            "waits for atomic operations"
        }
        (Memory | MemoryQueue | NearResult | NearQueue, Class::Local) => "waits for local memory",
        (Memory | MemoryQueue, Class::Texture) => "waits for a texture",
        (Stores, _) | (Memory | MemoryQueue | NearResult | NearQueue, Class::Store) => {
            "waits for its stores"
        }
        (Memory | MemoryQueue, Class::Barrier) | (Barrier, _) => "waits at a barrier",
        (Memory | MemoryQueue, _) | (NearQueue, Class::Load) => "waits for global memory",
        (NearResult | NearQueue, Class::Shared) => "waits for shared memory",
        (NearResult | NearQueue | BusyUnit, Class::Double | Class::DoubleConversion) => {
            "waits for double precision"
        }
        (NearResult | NearQueue | BusyUnit, Class::Special) => "waits for special functions",
        (NearResult | NearQueue, Class::Subgroup) => "waits for a warp shuffle",
        (NearResult | NearQueue, _) => "waits in a memory queue",
        (Matrix, _) | (BusyUnit | Dependency, Class::Matrix) => "waits for the tensor cores",
        (BusyUnit, _) => "waits for a busy unit",
        (Dependency, _) => "waits for an earlier result",
        (Constant, _) => "waits for a constant",
        (Fence, _) => "waits for a memory fence",
        (Fetch, _) => "waits for instructions",
        (Sleep, _) => "sleeps",
        (Other, _) => "waits for something else",
    }
}
