//! The runs of draws in a queue's passes: counting them all, and keeping the times of the sample.

use super::labels::Time;
use warpglass_recorder::draw_sampler::DrawSampler;
use warpglass_trace::{Interval, KernelId, Missing, Ticks, TimedDraws};

#[derive(Default)]
pub struct DrawRuns {
    /// Those of the pass at hand.
    pub timed: Vec<TimedDraws>,
    /// The pipeline of the last draw.
    kernel: Option<KernelId>,
    /// The start of the run that is being timed, and its draws so far.
    open: Option<(Ticks, u32)>,
    /// The runs and the passes' ticks that the sampler has not been told of.
    runs: u32,
    ticks: u64,
}

impl DrawRuns {
    #[inline]
    pub fn draw(&mut self, kernel: KernelId) {
        let is_new = self.kernel.replace(kernel) != Some(kernel);
        self.runs = self.runs.saturating_add(is_new.into());
        match &mut self.open {
            // Labels can give the draws of one pipeline different names.
            Some((_, 1..)) if is_new => self.open = None,
            Some((_, count)) => *count += 1,
            None => {}
        }
    }

    pub fn start(&mut self, time: Time) {
        self.open = time.ok().map(|start| (start, 0));
    }

    /// Equal times are a driver's way of saying that it has none inside a pass.
    pub fn end(&mut self, time: Time, chance: f32, period_ns: f64) {
        if let (Some((start, count @ 1..)), Ok(end), Some(kernel)) =
            (self.open.take(), time, self.kernel)
            && end > start
        {
            let ns = ((end.0 - start.0) as f64 * period_ns).round() as u64;
            self.timed.push(TimedDraws { kernel, count, ns, chance });
        }
    }

    pub fn end_pass(&mut self, time: Result<Interval<Ticks>, Missing>) {
        self.ticks += time.map_or(0, |time| time.end.0.saturating_sub(time.start.0));
        (self.kernel, self.open) = (None, None);
        self.timed.clear();
    }

    pub fn end_buffer(&mut self, sampler: Option<&DrawSampler>, period_ns: f64) {
        let (runs, ticks) = (std::mem::take(&mut self.runs), std::mem::take(&mut self.ticks));
        sampler.inspect(|sampler| sampler.observe(runs, (ticks as f64 * period_ns) as u64));
    }
}
