//! What the program has done that decides whether counters can be read.

use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use warpglass_recorder::counters::Request;

/// What the program has been seen to do.
#[derive(Default)]
pub struct Observed {
    /// Streams that are being captured. Waiting for the GPU would make those captures fail.
    pub captures: AtomicUsize,
    pub kernel: AtomicBool,
    pub named_kernel: AtomicBool,
    pub captured_named_kernel: AtomicBool,
    pub collective: AtomicBool,
    pub pass: AtomicBool,
    pub spent_handovers: AtomicBool,
    pub unmeasured_graph: AtomicBool,
    /// The graphs that can be replayed: a number that is never used again, and their kernels.
    pub graphs: Mutex<FxHashMap<usize, (u64, usize)>>,
    pub instantiations: AtomicU64,
}

impl Observed {
    pub fn is_capturing(&self) -> bool {
        self.captures.load(SeqCst) > 0
    }

    pub fn only_matched_nothing(&self, request: &Request) -> bool {
        !request.only.is_empty() && self.kernel.load(Relaxed) && !self.named_kernel.load(Relaxed)
    }
}
