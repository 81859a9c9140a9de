//! What a framework was doing when it launched work: an operator of PyTorch or XLA, or a collective of NCCL.

use crate::{ModulePathId, OperatorId};
use serde::{Deserialize, Serialize};

/// The call of an operator that a span is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperatorCall {
    /// The innermost operator that was running.
    pub operator: OperatorId,
    /// The `nn.Module` that called it, or in a backward pass the one that called the forward operator.
    pub module: Option<ModulePathId>,
    /// Whether no earlier span is part of this call.
    pub is_first: bool,
    /// Whether it belongs to a backward pass.
    pub is_backward: bool,
}

/// An operator with inputs of one size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Operator {
    /// Such as `aten::mm` or `ncclAllReduce`.
    pub name: String,
    /// Its tensors, such as `float32[8,64] float32[64,32]`, if they are known. Never their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<String>,
    /// For a matrix product, the multiplications and additions of one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops: Option<u64>,
    /// For a collective, what one call sends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
}

/// What a collective, or a group of them, sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// Its size, as NCCL gives it.
    pub bytes: u64,
    /// The id of its communicator, which is the same on every rank.
    pub communicator: Option<u64>,
    /// How the bytes travel.
    pub traffic: Traffic,
}

/// How often the bytes of a [`Message`] cross the link of a rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Traffic {
    /// Once: a broadcast, a reduce, a send or a receive.
    Once,
    /// Twice, but for the rank's own share.
    AllReduce,
    /// Once for each other rank, since the size is one rank's share: as in an all-gather.
    EachPeer,
    /// Not known.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Message {
    /// The bytes that bus bandwidth counts, as NVIDIA's nccl-tests define it. A lone rank has no bus.
    pub fn bus_bytes(&self, ranks: u32) -> Option<f64> {
        let peers = f64::from(ranks.checked_sub(1).filter(|&peers| peers > 0)?);
        let factor = match self.traffic {
            Traffic::Once => 1.0,
            Traffic::AllReduce => 2.0 * peers / f64::from(ranks),
            Traffic::EachPeer => peers,
            Traffic::Unknown => return None,
        };
        Some(self.bytes as f64 * factor)
    }
}

/// What NCCL said when it made or destroyed a communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Communicator {
    /// Its id. One that is made in the background has none yet.
    pub id: Option<u64>,
    /// How many ranks it has. NCCL does not say when it splits or shrinks another.
    pub ranks: Option<u32>,
}

/// An `nn.Module`, or a named scope of JAX.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModulePath {
    /// The class of the outermost module, and then the attributes that lead to it: `Net.layers.0`.
    pub path: String,
}
