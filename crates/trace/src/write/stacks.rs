//! The ids of a stream's stacks and of their frames.

use crate::codec::Encoder;
use crate::{Stack, StackCut, StackFrame, StackFrameId, StackId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Stacks are never freed, so a stream takes no new ones once it has this many frames in all of them,
/// or this many bytes of Python's names.
const MAX_FRAMES: usize = 4 << 20;
const MAX_TEXT_BYTES: usize = 8 << 20;

/// What a stack costs beside its frames, in frames.
const STACK_COST: usize = 12;

#[derive(Debug, Default)]
pub struct StackTable {
    frames: FxHashMap<StackFrame, StackFrameId>,
    stacks: FxHashMap<Arc<Stack>, StackId>,
    by_id: Vec<Arc<Stack>>,
    used_frames: usize,
    text_bytes: usize,
}

impl StackTable {
    /// The id of a stack, unless it is new and the table is full. The frames of `outer` follow its own.
    /// `define` writes one record.
    pub fn id(
        &mut self,
        frames: Vec<StackFrame>,
        (cut, outer): (Option<StackCut>, Option<StackId>),
        define: impl Fn(&dyn Fn(&mut Encoder)),
    ) -> Option<StackId> {
        let has_room = self.used_frames < MAX_FRAMES && self.text_bytes < MAX_TEXT_BYTES;
        let outer = outer.and_then(|id| self.by_id.get(id.0 as usize)).cloned().unwrap_or_default();
        let is_too_deep = frames.len() + outer.frames.len() > Stack::MAX_DEPTH;
        let cut = cut.or(outer.cut).or(is_too_deep.then_some(StackCut::TooDeep));
        let ids = frames.into_iter().map(|frame| {
            self.frames.get(&frame).copied().or_else(|| {
                let id = has_room.then_some(StackFrameId(self.frames.len() as u32))?;
                define(&|encoder| encoder.stack_frame(id, &frame));
                self.used_frames += STACK_COST;
                if let StackFrame::Python(line) = &frame {
                    self.text_bytes += line.file.len() + line.function.len();
                }
                self.frames.insert(frame, id);
                Some(id)
            })
        });
        let ids = ids.chain(outer.frames.iter().copied().map(Some)).take(Stack::MAX_DEPTH);
        let stack = Stack { frames: ids.collect::<Option<_>>()?, cut };
        self.stacks.get(&stack).copied().or_else(|| {
            let id = has_room.then_some(StackId(self.stacks.len() as u32))?;
            define(&|encoder| encoder.stack(id, &stack));
            self.used_frames += STACK_COST + stack.frames.len();
            let stack = Arc::new(stack);
            self.by_id.push(Arc::clone(&stack));
            self.stacks.insert(stack, id);
            Some(id)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ModuleId;

    #[test]
    fn a_full_table_still_knows_its_stacks_and_takes_no_more() {
        let mut table = StackTable::default();
        let mut id = |first: u64| {
            let native = |address| StackFrame::Native { module: ModuleId(0), address };
            table.id(Vec::from_iter((first..first + 300).map(native)), (None, None), |_| {})
        };
        let kept = (0..).take_while(|&first| id(first).is_some()).count();
        assert!((10_000..MAX_FRAMES / Stack::MAX_DEPTH).contains(&kept), "{kept}");
        assert_eq!(id(7), Some(StackId(7)));
        assert!(table.stacks.keys().all(|stack| stack.cut == Some(StackCut::TooDeep)));
    }
}
