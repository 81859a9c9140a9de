//! Timing a random sample of the runs of draws that one program makes inside a pass.

use crate::context::{Command, Context, Grouping};
use crate::log::Op;
use std::sync::Arc;
use warpglass_recorder::draw_sampler::{Chooser, DrawSampler};
use warpglass_trace::KernelId;

/// One context's runs.
pub struct DrawRuns {
    pub sampler: Arc<DrawSampler>,
    chooser: Chooser,
    /// What the open pass has run last.
    kernel: Option<KernelId>,
    /// The chance that the open run had, if it is being timed.
    timed: Option<f32>,
    /// The runs of the batch so far.
    count: u32,
}

impl DrawRuns {
    pub fn new(stamp_ns: u64) -> Self {
        let sampler = Arc::new(DrawSampler::new(stamp_ns));
        Self { sampler, chooser: Chooser::default(), kernel: None, timed: None, count: 0 }
    }

    pub fn forget_run(&mut self) {
        (self.kernel, self.timed) = (None, None);
    }
}

impl Context {
    /// Comes before a command of a pass that is timed. Small uploads count as part of a run.
    #[inline]
    pub fn follow_runs(&mut self, command: &Command) {
        if command.grouping != Grouping::Small
            && self.runs.as_ref().is_some_and(|runs| runs.kernel != Some(command.kernel))
        {
            self.begin_run(command);
        }
    }

    fn begin_run(&mut self, command: &Command) {
        self.end_run();
        let Some(runs) = self.runs.as_mut().filter(|_| command.grouping == Grouping::Draw) else {
            return;
        };
        (runs.kernel, runs.count) = (Some(command.kernel), runs.count.saturating_add(1));
        if runs.chooser.choose() {
            runs.timed = Some(runs.chooser.chance());
            self.stamp_after_commands();
            self.log.push(Op::RunStart(command.kernel));
        }
    }

    pub fn end_run(&mut self) {
        let Some(runs) = &mut self.runs else { return };
        runs.kernel = None;
        if let Some(chance) = runs.timed.take() {
            self.stamp_after_commands();
            self.log.push(Op::RunEnd(chance));
        }
    }

    /// A batch is what lies between two looks for results, which is mostly a frame.
    pub fn end_batch(&mut self) {
        if let Some(runs) = self.runs.as_mut().filter(|runs| runs.count > 0) {
            self.log.push(Op::Batch(std::mem::take(&mut runs.count)));
            runs.chooser = runs.sampler.chooser();
        }
    }
}
