//! Giving each node of a backward pass the module of its forward operator.
//!
//! A forward operator knows the sequence number that its node will get, and a node knows its number
//! and the thread that made it.

use super::Operator;
use super::inputs::INPUTS;
use std::sync::Mutex;
use warpglass_runtime::{PerProcess, lock};

/// Of an `at::RecordFunction`: `sequence_nr_` and `fwd_thread_id_`. Releases before 2.4 keep the thread
/// elsewhere, which gives a key that the table does not have.
const SEQUENCE_NUMBER: usize = INPUTS - 8;
const FORWARD_THREAD: usize = INPUTS + 96;

/// So many of the latest nodes are remembered.
const NODES: usize = 1 << 17;

/// PyTorch's number of a thread, and a sequence number of that thread.
type NodeKey = (u64, u64);
type Node = (NodeKey, Option<&'static str>);

fn with_slot<R>(key: NodeKey, work: impl FnOnce(&mut Node) -> R) -> R {
    static MODULES: PerProcess<Mutex<Vec<Node>>> = PerProcess::new();
    let mut nodes = lock(MODULES.get_or_init(|| Mutex::new(vec![Node::default(); NODES])));
    work(&mut nodes[key.1.wrapping_add(key.0.wrapping_mul(81_007)) as usize % NODES])
}

/// # Safety
/// `operator` is live, and has its inputs at [`INPUTS`].
unsafe fn field(operator: Operator, offset: usize) -> u64 {
    // SAFETY: the object has further fields behind both of those that are read.
    unsafe { operator.byte_add(offset).cast::<u64>().read() }
}

/// Operators that make no node show the number of the next that does, which then replaces them.
///
/// # Safety
/// As for [`field`].
pub unsafe fn remember(operator: Operator, thread: u64, module: Option<&'static str>) {
    // SAFETY: as the caller promises.
    let key = (thread, unsafe { field(operator, SEQUENCE_NUMBER) });
    if key.1 != u64::MAX {
        with_slot(key, |slot| *slot = (key, module));
    }
}

/// # Safety
/// As for [`field`].
pub unsafe fn module_of(node: Operator) -> Option<&'static str> {
    // SAFETY: as the caller promises.
    let key = unsafe { (field(node, FORWARD_THREAD), field(node, SEQUENCE_NUMBER)) };
    with_slot(key, |&mut (known, module)| module.filter(|_| known == key))
}
