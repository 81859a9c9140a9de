//! Which CUDA call each thread is in.
//!
//! A call of the runtime makes calls of the driver, and so do we. Neither is shown in the trace.

use std::cell::Cell;
use warpglass_trace::{HostNs, StackId};

#[derive(Clone, Copy)]
pub enum Outermost {
    None,
    Ours,
    /// A call of the program, by its domain and callback id.
    Programs {
        function: (u32, u32),
        since: HostNs,
        /// The stack of its launch, once it has made one.
        stack: Option<StackId>,
    },
}

thread_local!(pub static OUTERMOST: Cell<Outermost> = const { Cell::new(Outermost::None) });

/// Runs CUDA calls of our own, which must not be taken for the program's.
pub fn unobserved<R>(work: impl FnOnce() -> R) -> R {
    let before = OUTERMOST.replace(Outermost::Ours);
    let result = work();
    OUTERMOST.set(before);
    result
}
