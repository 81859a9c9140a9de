//! A command buffer's part in timing a sample of the draws inside passes.
//!
//! A run is chosen when its pipeline is bound, or its subpass begins. Its first timestamp waits for its
//! first draw, since a subpass that holds secondaries may have none.

use super::Recorder;
use crate::recording::{DrawRun, Op};

impl Recorder<'_> {
    /// Comes where the draws that follow are a new run.
    #[inline]
    pub(super) fn start_run(&mut self) {
        self.end_run();
        if self.state.pass.is_some() && self.state.chooser.choose() {
            (self.state.run, self.state.does_more) = (DrawRun::Chosen, true);
        }
    }

    /// Comes before a command, at least while a run is chosen.
    pub(super) fn before_chosen_command(&mut self, is_draw: bool) {
        if is_draw && self.state.run == DrawRun::Chosen {
            let stamp = self.stamp();
            self.recording.ops.push(Op::RunStart(stamp));
            self.state.run = DrawRun::Timed;
        } else if !is_draw && self.state.run == DrawRun::Timed {
            // Such as a clear, whose time is not the pipeline's. The later draws keep their chance.
            self.end_chosen_run();
            (self.state.run, self.state.does_more) = (DrawRun::Chosen, true);
        }
    }

    /// Comes before whatever ends a run: a bind, secondaries, or the end of a subpass or of the buffer.
    #[inline]
    pub fn end_run(&mut self) {
        if self.state.run != DrawRun::Passed {
            self.end_chosen_run();
        }
    }

    #[inline(never)]
    fn end_chosen_run(&mut self) {
        if std::mem::take(&mut self.state.run) == DrawRun::Timed {
            let stamp = self.stamp();
            self.recording.ops.push(Op::RunEnd(stamp, self.state.chooser.chance()));
        }
        self.state.does_more = self.always_does_more();
    }
}
