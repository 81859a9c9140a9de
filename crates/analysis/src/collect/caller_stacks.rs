//! The stack that each row of `--by caller` shows.

use crate::summary::Row;
use crate::{Input, InputStream};
use std::collections::BTreeMap;
use warpglass_trace::{HostNs, Span, StackId};

/// The time and the spans that each stack has launched, by row, stream and stack.
#[derive(Default)]
pub struct CallerStacks(BTreeMap<(u32, usize, StackId), (u64, u64)>);

impl CallerStacks {
    #[inline(never)]
    pub fn add(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>, row: u32) {
        if let Some(caller) = span.caller {
            let (ns, spans) = self.0.entry((row, stream.index(), caller.stack)).or_default();
            *ns = ns.saturating_add(span.time.map_or(0, |time| time.duration_ns()));
            *spans += 1;
        }
    }

    /// Gives each of `rows`, which are in the order of their numbers, its heaviest stack.
    pub fn give_to(self, rows: &mut [Row], input: &Input) {
        let (all, streams) = (Vec::from_iter(self.0), Vec::from_iter(input.streams()));
        for of_row in all.chunk_by(|a, b| a.0.0 == b.0.0) {
            if let Some(&((row, stream, stack), _)) = of_row.iter().max_by_key(|entry| entry.1) {
                rows[row as usize].stack = streams[stream].stack(stack);
            }
        }
    }
}
