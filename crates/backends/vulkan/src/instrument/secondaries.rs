//! Writing a secondary command buffer's contents into the buffer that executes it.

use super::Recorder;
use crate::recording::{Op, Recording, Stamp, running};
use crate::results::{BLOCK_SLOTS, Place, SlotRange, hold_reset, record_copy, record_reset};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use warpglass_runtime::Detail;
use warpglass_trace::Missing;

impl Recorder<'_> {
    /// Comes before a secondary command buffer is executed.
    pub fn before_secondary(&mut self, secondary: &Recording) {
        let acts = secondary.leaves_suspended.is_some()
            || secondary.ops.iter().any(|op| {
                !matches!(op, Op::OpenLabel(..) | Op::CloseLabel | Op::Mark(..) | Op::Overlaps(_))
            });
        self.end_run();
        self.interrupt_counting();
        if secondary.opens_by_resuming {
            self.resume();
            self.state.started = true;
        } else if acts && self.state.views().is_none() {
            self.open_interval();
        }
        self.state.has_acted |= acts;
        self.before_clocked_secondary(secondary);
        if secondary.is_simultaneous && !secondary.slot_ranges.is_empty() {
            // SAFETY: such a secondary has timestamps only if it runs outside render passes, on a family
            // that can copy queries.
            unsafe {
                if self.state.family.queues > 1 {
                    hold_reset(&self.profiler.gpu, self.handle);
                }
                record_reset(&self.profiler.gpu, self.handle, &secondary.slot_ranges);
            }
        }
    }

    /// Comes after it, and makes its contents ours.
    pub fn after_secondary(&mut self, secondary: Arc<Recording>) {
        let first_stamp = self.recording.slot_ranges.len() as u32 * BLOCK_SLOTS;
        let must_stash = secondary.is_simultaneous && !secondary.slot_ranges.is_empty();
        let first_cell = self.recording.stash.len();
        let lost = match must_stash {
            true if secondary.leaves_suspended == Some(true) => Some(Missing::Forbidden),
            true if !self.profiler.cells.take(
                &self.profiler.gpu,
                secondary.slot_ranges.len(),
                &mut self.recording.stash,
            ) =>
            {
                Some(Missing::NoResources)
            }
            _ => None,
        };
        let rebase =
            |stamp: Stamp| stamp.and_then(|index| lost.map_or(Ok(first_stamp + index), Err));
        // Under a budget, a buffer that is timed as a whole may hold a secondary that is not.
        let is_whole = self.recording.detail == Detail::Submit;
        // A primary that runs again takes its secondaries along.
        let may_repeat = is_whole && !self.recording.is_expected_once;
        let is_repeated =
            secondary.executions.fetch_add(if may_repeat { 2 } else { 1 }, Relaxed) > 0;
        let first_record = self.adopt_records(&secondary);
        let first_probe = self.recording.queries.adopt(&secondary.queries);
        for &op in &secondary.ops {
            match op {
                Op::Start(_) | Op::End(_) | Op::Clock(_)
                    if is_whole && secondary.detail != Detail::Submit => {}
                Op::Clock(record) => {
                    self.recording.ops.extend(first_record.map(|first| Op::Clock(first + record)))
                }
                Op::RunStart(_) | Op::RunEnd(..) if is_whole || is_repeated => {}
                Op::RunStart(stamp) => self.recording.ops.push(Op::RunStart(rebase(stamp))),
                Op::RunEnd(stamp, chance) => {
                    self.recording.ops.push(Op::RunEnd(rebase(stamp), chance))
                }
                Op::Measured(probe) => self.recording.ops.push(Op::Measured(first_probe + probe)),
                Op::OpenLabel(start, end) => self.open_label(secondary.label(start, end)),
                Op::CloseLabel => self.close_label(),
                Op::Overlaps(may_overlap) => self.set_overlap(may_overlap),
                Op::Mark(start, end) => self.mark(secondary.label(start, end)),
                Op::Start(stamp) => self.recording.ops.push(Op::Start(rebase(stamp))),
                Op::End(stamp) => self.recording.ops.push(Op::End(rebase(stamp))),
                op => self.recording.ops.push(op),
            }
        }
        let has_stamps = secondary.ops.iter().any(|op| matches!(op, Op::End(_)));
        let trailing = if has_stamps && is_whole { running::ANY } else { secondary.trailing };
        self.state.running = trailing | if has_stamps { 0 } else { self.state.running };
        self.recording.leaves_suspended =
            secondary.leaves_suspended.or(self.recording.leaves_suspended);
        if self.state.views().is_some() && self.recording.detail == Detail::Command {
            self.state.started = false;
        }
        if !must_stash {
            self.recording.slot_ranges.extend_from_slice(&secondary.slot_ranges);
        } else if lost.is_none() {
            self.stash(&secondary, first_cell);
        }
        self.recording.secondaries.push(secondary);
    }

    /// Copies a secondary's results to memory of ours, before it can run again.
    fn stash(&mut self, secondary: &Recording, first_cell: usize) {
        let stashed = secondary.slot_ranges.iter().zip(&self.recording.stash[first_cell..]);
        self.recording.slot_ranges.extend(
            stashed.map(|(slot_range, &cell)| SlotRange {
                place: Place::Stashed(cell),
                ..*slot_range
            }),
        );
        self.close_interval();
        self.state.started = false;
        let cells = &self.recording.stash[first_cell..];
        // SAFETY: as for the reset before the secondary, which has written all its slots.
        unsafe {
            record_copy(&self.profiler.gpu, self.handle, &secondary.slot_ranges, cells, true)
        };
    }
}
