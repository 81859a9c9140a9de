//! A stack as it was read, and finding its id without copying any name.

use super::memory::Memory;
use super::modules::Modules;
use super::python::{self, Layout};
use rustc_hash::FxHashMap;
use std::ops::Range;
use warpglass_trace::{ModuleId, StackCut, StackFrame, StackId, Stream};

/// The memory of known stacks starts afresh at this many.
const MAX_KNOWN: usize = 1 << 16;

/// Stands for native frames that could not be read, between those that could and Python's.
const UNKNOWN: StackFrame = StackFrame::Native { module: ModuleId(u32::MAX), address: 0 };

/// The file of the frame that CPython 3.13 and later put round a call of `__init__`.
const CONSTRUCTOR_SHIM: &str = "__init__";

/// The files from which PyTorch runs a backward pass. Frames further out did not cause its work.
const STARTS_BACKWARD: [&str; 2] = ["/torch/autograd/graph.py", "/torch/autograd/__init__.py"];

/// Mixes a word into a hash. Two stacks with one hash would be taken for the same, so all bits count.
#[inline]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// One stack, in buffers that are used again for the next.
#[derive(Default)]
pub struct RawStack {
    pub addresses: Vec<u64>,
    pub cut: Option<StackCut>,
    pub python: Vec<python::Frame>,
    /// In a backward pass, the stack of the forward operation. It stands outside these frames.
    pub forward: Option<StackId>,
    /// By hash. It holds only while the modules stay the same.
    known: FxHashMap<u64, Option<StackId>>,
}

impl RawStack {
    pub fn clear(&mut self) {
        self.addresses.clear();
        self.python.clear();
        (self.cut, self.forward) = (None, None);
    }

    /// Must follow any change of the modules.
    pub fn forget_all(&mut self) {
        self.known.clear();
    }

    #[inline]
    fn hash(&self) -> u64 {
        let words = self.python.iter().flat_map(|frame| [frame.identity, frame.offset as u64]);
        let start = self.cut.map_or(0, |cut| cut as u64 + 1) << 32 | self.addresses.len() as u64;
        let start = mix(mix(0, start), self.forward.map_or(0, |stack| u64::from(stack.0) + 1));
        self.addresses.iter().copied().chain(words).fold(start, mix)
    }

    /// What [`Self::define`] gave for an equal stack.
    #[inline]
    pub fn known(&self) -> Option<Option<StackId>> {
        self.known.get(&self.hash()).copied()
    }

    /// Its id in `stream`. Frames in `hidden` are left out. `python` is needed if it has such frames.
    #[cold]
    pub fn define(
        &mut self,
        stream: &Stream,
        (modules, hidden): (&Modules, &Range<u64>),
        python: Option<(&Layout, &mut impl Memory)>,
    ) -> Option<StackId> {
        let shown = self.addresses.iter().filter(|address| !hidden.contains(address));
        let mut frames =
            Vec::from_iter(shown.filter_map(|&address| modules.frame(address, stream)));
        let mut cut = self.cut;
        if let Some((layout, memory)) = python.filter(|_| !self.python.is_empty()) {
            frames.extend(cut.take().map(|_| UNKNOWN));
            for frame in &self.python {
                let line = layout.describe(memory, frame)?;
                if self.forward.is_some()
                    && STARTS_BACKWARD.iter().any(|it| line.file.ends_with(it))
                {
                    break;
                }
                frames.extend((line.file != CONSTRUCTOR_SHIM).then_some(StackFrame::Python(line)));
            }
        }
        let id = match self.forward {
            Some(outer) => stream.stack_within(frames, outer),
            None => stream.stack(frames, cut),
        };
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(self.hash(), id);
        id
    }
}
