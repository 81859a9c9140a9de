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
    /// By hash. It holds only while the modules stay the same.
    known: FxHashMap<u64, Option<StackId>>,
}

impl RawStack {
    pub fn clear(&mut self) {
        self.addresses.clear();
        self.python.clear();
        self.cut = None;
    }

    /// Must follow any change of the modules.
    pub fn forget_all(&mut self) {
        self.known.clear();
    }

    /// Its id in `stream`. Frames in `hidden` are left out. `python` is needed if it has such frames.
    #[inline]
    pub fn id(
        &mut self,
        stream: &Stream,
        (modules, hidden): (&Modules, &Range<u64>),
        python: Option<(&Layout, &mut impl Memory)>,
    ) -> Option<StackId> {
        let words = self.python.iter().flat_map(|frame| [frame.identity, frame.offset as u64]);
        let start = self.cut.map_or(0, |cut| cut as u64 + 1) << 32 | self.addresses.len() as u64;
        let hash = self.addresses.iter().copied().chain(words).fold(mix(0, start), mix);
        if let Some(&id) = self.known.get(&hash) {
            return id;
        }
        let id = self.define(stream, modules, hidden, python)?;
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(hash, id);
        id
    }

    /// Gives `None` if a name could not be read this time.
    #[cold]
    fn define(
        &self,
        stream: &Stream,
        modules: &Modules,
        hidden: &Range<u64>,
        python: Option<(&Layout, &mut impl Memory)>,
    ) -> Option<Option<StackId>> {
        let shown = self.addresses.iter().filter(|address| !hidden.contains(address));
        let mut frames =
            Vec::from_iter(shown.filter_map(|&address| modules.frame(address, stream)));
        let mut cut = self.cut;
        if let Some((layout, memory)) = python.filter(|_| !self.python.is_empty()) {
            frames.extend(cut.take().map(|_| UNKNOWN));
            for frame in &self.python {
                frames.push(StackFrame::Python(layout.describe(memory, frame)?));
            }
        }
        Some(stream.stack(frames, cut))
    }
}
