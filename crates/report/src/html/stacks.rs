//! The call stacks that the page shows, as a tree in which they share their outer frames.

use super::{SizeLimit, label};
use rustc_hash::FxHashMap;
use serde::Serialize;
use warpglass_analysis::stacks::{CallStack, StackEntry};
use warpglass_analysis::{Input, InputStream};
use warpglass_trace::StackId;

/// What stands in place of a stack's number.
pub const NO_STACK: i64 = 0;
const NO_ROOM: i64 = -1;

/// A stack of one stream, by the stream's index.
pub type StackKey = (usize, StackId);

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Frame {
    name: String,
    /// Such as `train.py:61`.
    place: Option<String>,
    /// Of its source file, or else of its library.
    path: Option<String>,
    is_own: bool,
}

impl From<&StackEntry> for Frame {
    fn from(entry: &StackEntry) -> Self {
        let file = entry.place.file.as_deref();
        Self {
            name: label(&entry.name()),
            place: file.map(|_| label(&entry.place.brief())),
            path: file.or(entry.module.as_deref()).map(label),
            is_own: entry.is_own,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Data {
    frames: Vec<Frame>,
    /// For each stack from number 1 on: the number of the rest of it, and its innermost frame.
    nodes: Vec<(i64, usize)>,
}

pub struct Stacks<'a> {
    streams: Vec<InputStream<'a>>,
    size_limit: SizeLimit,
    pub data: Data,
    frames: FxHashMap<Frame, usize>,
    nodes: FxHashMap<(i64, usize), i64>,
    known: FxHashMap<StackKey, i64>,
}

impl<'a> Stacks<'a> {
    pub fn new(input: &'a Input, size_limit: SizeLimit) -> Self {
        let (data, frames, nodes, known) = Default::default();
        Self { streams: input.streams().collect(), size_limit, data, frames, nodes, known }
    }

    pub fn number_by_key(&mut self, key: StackKey) -> i64 {
        self.known.get(&key).copied().unwrap_or_else(|| {
            let stack = self.streams[key.0].stack(key.1);
            let number = stack.map_or(NO_STACK, |stack| self.number(&stack));
            self.known.insert(key, number);
            number
        })
    }

    pub fn number(&mut self, stack: &CallStack) -> i64 {
        let cut = stack.cut.map(|cut| Frame {
            name: format!("(outer calls are missing: {cut})"),
            place: None,
            path: None,
            is_own: false,
        });
        let mut outermost_first = cut.into_iter().chain(stack.frames.iter().rev().map(Frame::from));
        outermost_first
            .try_fold(NO_STACK, |outer, frame| self.node(outer, frame))
            .unwrap_or(NO_ROOM)
    }

    fn node(&mut self, outer: i64, frame: Frame) -> Option<i64> {
        if !self.frames.contains_key(&frame) {
            self.size_limit.admits(&frame).then_some(())?;
            self.frames.insert(frame.clone(), self.data.frames.len());
            self.data.frames.push(frame.clone());
        }
        let node = (outer, self.frames[&frame]);
        if !self.nodes.contains_key(&node) {
            self.size_limit.admits(&node).then_some(())?;
            self.data.nodes.push(node);
            self.nodes.insert(node, self.data.nodes.len() as i64);
        }
        Some(self.nodes[&node])
    }
}
