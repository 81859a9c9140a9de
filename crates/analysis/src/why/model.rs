//! A verdict on what limits a kernel.

use crate::lines::Cause;
use serde::{Deserialize, Serialize};

/// What keeps a kernel from being faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// The bandwidth of device memory or of a cache.
    Memory,
    /// The rate of ordinary instructions.
    Compute,
    /// The rate of the tensor cores.
    TensorCores,
    /// Waiting, which too few warps or too little independent work fail to hide.
    Latency,
    /// It has too few blocks, or is too brief, to fill the GPU.
    TooSmall,
    /// It could not be measured, or not on launches that stand for the rest.
    Unmeasured,
}

/// A verdict on one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Why {
    /// What limits it.
    pub limit: Limit,
    /// The use of its busiest unit.
    pub percent_of_peak: Option<f64>,
    /// The figures behind the verdict, as a sentence without its full stop.
    pub evidence: String,
    /// What wastes its time.
    #[serde(skip_deserializing)]
    pub causes: Vec<Cause>,
    /// The faults that it may have too, because their counters were not read for it.
    #[serde(skip_deserializing)]
    pub unchecked: Vec<&'static str>,
}

impl Why {
    /// The limit, in a word or two.
    pub fn headline(&self) -> &'static str {
        match self.limit {
            Limit::Memory => "memory",
            Limit::Compute => "compute",
            Limit::TensorCores => "tensor cores",
            Limit::Latency => "latency",
            Limit::TooSmall => "too small",
            Limit::Unmeasured => "unmeasured",
        }
    }

    /// The use of its busiest unit.
    pub fn percent_of_peak(&self) -> Option<f64> {
        self.percent_of_peak
    }

    /// The first cause that holds for all of its code.
    pub fn main_cause(&self) -> Option<&Cause> {
        self.causes.first().filter(|cause| !cause.is_partial)
    }

    /// A sentence on [`Self::unchecked`], if there is any.
    pub fn caution(&self) -> Option<String> {
        let faults = self.unchecked.join(", ");
        (!faults.is_empty())
            .then(|| format!("Too few of its launches were measured to check for {faults}."))
    }

    /// The figures behind the verdict.
    pub fn evidence(&self) -> String {
        self.evidence.clone()
    }
}
