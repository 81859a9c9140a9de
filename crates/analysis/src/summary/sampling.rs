//! Estimating totals where a budget let only some submissions be timed.
//!
//! The calls of one submission are timed or skipped together, and are slow or fast together. So the
//! unit of the sample is the submission, not the call.

use super::ratio::{Estimate, Estimates, Products, Ratio, Unseen};
use super::{Row, RowKind, Summary};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use warpglass_trace::Kind;

/// A submission's intervals are merged once there are this many.
const MOST_INTERVALS: usize = 1 << 12;

/// How many submitting calls are remembered, to tell when work that was not timed ran.
const RECENT_SUBMITS: usize = 1 << 12;

/// The first and last sampled submissions are seldom further than this many of their mean spacing
/// from the ends of the work, together.
const UNSEEN_ENDS: f64 = 6.0;

/// What one sampled submission holds.
#[derive(Default)]
pub struct SampledSubmission {
    submission: Option<u64>,
    weight: f64,
    rows: FxHashMap<u32, RowPart>,
    /// All its commands, whether the filter keeps them or not.
    pub commands: f64,
    pub work: Cover,
    pub zones: Cover,
}

/// The union of intervals that come roughly in order.
#[derive(Default)]
pub struct Cover {
    intervals: Vec<(u64, u64)>,
    /// The union of the intervals that are no longer listed.
    earlier_ns: u64,
}

/// One row's part of a submission.
#[derive(Clone, Copy, Default)]
pub struct RowPart {
    pub ns: f64,
    pub calls: f64,
    /// Its time that counts in the total, as that of zones and of commands inside a pass does not.
    pub own_ns: f64,
}

impl SampledSubmission {
    pub fn part(&mut self, row: u32) -> &mut RowPart {
        self.rows.entry(row).or_default()
    }
}

impl Cover {
    fn ns(mut self) -> f64 {
        self.merge(0);
        self.earlier_ns as f64
    }

    pub fn add(&mut self, start: u64, end: u64) {
        self.intervals.push((start, end));
        if self.intervals.len() == MOST_INTERVALS {
            self.merge(MOST_INTERVALS / 2);
        }
    }

    /// Merges the intervals, and lists only the latest `keep`.
    fn merge(&mut self, keep: usize) {
        self.intervals.sort_unstable();
        self.intervals.dedup_by(|next, last| {
            let touches = next.0 <= last.1;
            last.1 = if touches { last.1.max(next.1) } else { last.1 };
            touches
        });
        let earlier = self.intervals.drain(..self.intervals.len().saturating_sub(keep));
        self.earlier_ns =
            earlier.fold(self.earlier_ns, |sum, (start, end)| sum.saturating_add(end - start));
    }
}

/// A row's time against its own calls, and against all the commands of its submissions.
#[derive(Default)]
struct RowSample {
    by_calls: Ratio,
    by_commands: Ratio,
    /// Its calls, in place of its time, against those commands.
    calls: Ratio,
}

/// The sample so far.
#[derive(Default)]
pub struct Sampling {
    /// Whether a filter picks among the work.
    pub is_filtered: bool,
    /// Whether it picks by zone. Commands that were not timed need not say which zones they were in, so
    /// it cannot count those that it keeps.
    pub hides_untimed: bool,
    /// Whether any span was left out or chosen by chance.
    pub is_used: bool,
    /// The commands that were not timed, and those of them that the filter keeps.
    untimed_commands: u64,
    kept_untimed_commands: u64,
    /// The kinds of span that were counted although they were not timed.
    counted_kinds: Vec<Kind>,
    /// From the first call that submitted work which the filter keeps, to the last.
    submits: Option<(u64, u64)>,
    /// Under a filter, the numbers and times of the latest submitting calls.
    recent_submits: VecDeque<(Option<u64>, u64)>,
    /// By queue: the submission at hand, and the queue's part of the unseen busy time.
    queues: FxHashMap<usize, (Option<SampledSubmission>, f64)>,
    rows: FxHashMap<u32, RowSample>,
    /// Against commands: all time, and that of groups, passes and whole submissions.
    total: Ratio,
    containers: Ratio,
    /// Against commands: the union of all zones.
    zones: Ratio,
    /// Against the total.
    busy: Ratio,
    /// How far whole submissions lie from what their rows predict. Rows rise and fall together, so
    /// their variances do not add up to this.
    scatter: Products,
}

impl Sampling {
    /// Notes a call that submitted work.
    pub fn submitted(&mut self, submission: Option<u64>, at: u64) {
        if !self.is_filtered {
            return self.reach(at);
        }
        if self.recent_submits.len() == RECENT_SUBMITS {
            self.recent_submits.pop_front();
        }
        self.recent_submits.push_back((submission, at));
    }

    /// Counts a span that was not timed.
    pub fn skip(&mut self, kind: Kind, commands: u64) {
        self.is_used = true;
        self.untimed_commands += commands;
        if !self.counted_kinds.contains(&kind) {
            self.counted_kinds.push(kind);
        }
    }

    /// As [`Self::skip`], for a span that the filter keeps.
    pub fn skip_kept(&mut self, kind: Kind, commands: u64, submission: Option<u64>) {
        self.skip(kind, commands);
        self.kept_untimed_commands += commands;
        let later = self.recent_submits.partition_point(|&(number, _)| number <= submission);
        let own = later.checked_sub(1).and_then(|index| self.recent_submits.get(index));
        if let Some(&(_, at)) = own.or(self.recent_submits.back()) {
            self.reach(at);
        }
    }

    /// Whether the spans of `kind` that were not timed have been counted. A back end may not know the
    /// zones, passes and groups of what it does not time.
    fn is_counted(&self, kind: RowKind) -> bool {
        match kind {
            RowKind::Of(Kind::Submit) => false,
            RowKind::Of(kind @ Kind::Zone) => self.counted_kinds.contains(&kind),
            _ if self.hides_untimed => false,
            RowKind::Of(kind @ (Kind::Pass | Kind::Group)) => self.counted_kinds.contains(&kind),
            // Under a filter, the calls of a queue, process or frame may leave out what takes its time.
            RowKind::Of(Kind::Frame)
            | RowKind::Queue
            | RowKind::Process
            | RowKind::Step
            | RowKind::Caller
            | RowKind::Operator
            | RowKind::Module
            | RowKind::Sampled
            | RowKind::Host(_) => !self.is_filtered,
            RowKind::Of(_) => true,
        }
    }

    fn reach(&mut self, at: u64) {
        let (first, last) = self.submits.unwrap_or((at, at));
        self.submits = Some((first.min(at), last.max(at)));
    }

    /// The submission that a span belongs to. `kind_of` gives the kind of a row.
    pub fn unit(
        &mut self,
        queue: usize,
        submission: Option<u64>,
        chance: f32,
        kind_of: impl Fn(u32) -> RowKind,
    ) -> &mut SampledSubmission {
        let weight = 1.0 / f64::from(chance) - 1.0;
        let is_over = |unit: &mut SampledSubmission| {
            submission.is_none() || unit.submission != submission || unit.weight != weight
        };
        if let Some(unit) = self.queues.entry(queue).or_default().0.take_if(is_over) {
            self.close(queue, unit, kind_of);
        }
        let open = &mut self.queues.entry(queue).or_default().0;
        open.get_or_insert_with(|| SampledSubmission {
            submission,
            weight,
            ..SampledSubmission::default()
        })
    }

    fn close(&mut self, queue: usize, unit: SampledSubmission, kind_of: impl Fn(u32) -> RowKind) {
        let work_ns = unit.work.ns();
        let SampledSubmission { weight, commands, .. } = unit;
        let (mut total_ns, mut held_ns, mut surprise) = (0.0, 0.0, 0.0);
        for (row, RowPart { ns, calls, own_ns }) in unit.rows {
            let (kind, is_counted) = (kind_of(row), self.is_counted(kind_of(row)));
            let sample = self.rows.entry(row).or_default();
            sample.calls.add(weight, calls, commands);
            sample.by_commands.add(weight, ns, commands);
            let own_surprise = sample.by_calls.add(weight, ns, calls);
            total_ns += own_ns;
            if !is_counted {
                held_ns += own_ns;
            } else if own_ns == ns && kind != Kind::Zone {
                surprise += own_surprise;
            }
        }
        if commands == 0.0 && total_ns == 0.0 {
            return;
        }
        surprise += self.containers.add(weight, held_ns, commands);
        self.scatter.add(weight, surprise * surprise);
        self.total.add(weight, total_ns, commands);
        self.zones.add(weight, unit.zones.ns(), commands);
        self.busy.add(weight, work_ns, total_ns);
        self.queues.entry(queue).or_default().1 += weight * work_ns;
    }

    /// Gives estimates to `summary` and its rows, which must still be in the order of their numbers.
    /// `first_start` is that of the timed work.
    pub fn finish(mut self, summary: &mut Summary, first_start: Option<u64>) {
        if !self.is_used {
            return;
        }
        let open = self.queues.iter_mut().filter_map(|(&queue, own)| Some((queue, own.0.take()?)));
        for (queue, unit) in Vec::from_iter(open) {
            self.close(queue, unit, |row| summary.rows[row as usize].kind);
        }
        if self.untimed_commands == 0 {
            return;
        }
        let (unseen, never_timed_calls) = self.estimate_rows(summary);
        let (busy, wall_ns) = self.busy_time(summary, unseen, first_start);
        (summary.wall_ns, summary.idle_ns) = (wall_ns, wall_ns - busy.ns);
        summary.estimate = Some(Estimates {
            total: unseen.beside(summary.total_ns),
            busy,
            wall_ns,
            timed_submissions: self.total.submissions,
            unsampled_calls: self.kept_untimed_commands,
            never_timed_calls,
        });
    }

    /// Gives the unseen part of the total, and the calls that it leaves out.
    fn estimate_rows(&self, summary: &mut Summary) -> (Unseen, u64) {
        let (mut ns, mut squared_margins, mut never_timed) = (0.0, 0.0, 0);
        for (number, row) in (0..).zip(&mut summary.rows) {
            let sample = self.rows.get(&number);
            if row.timed() == 0 {
                never_timed +=
                    if sample.is_none() && row.commands() > 0 { row.unsampled } else { 0 };
                continue;
            }
            let Some(unseen) = self.unseen(row, sample) else { continue };
            if let Some(sample) = sample.filter(|_| self.goes_by_commands(row)) {
                let calls = sample.calls.among(&self.total).predict(self.untimed_commands as f64);
                let sampled = row.calls - row.unsampled;
                row.estimated_calls =
                    calls.map(|calls| row.calls.max(sampled + calls.ns.round() as u64));
            }
            row.set_estimate(unseen.beside(row.total_ns));
            // The ranks may have been sampled at different rates.
            row.straggler = None;
            if row.kind != Kind::Zone {
                let own = 1.0 - row.inside_pass_ns as f64 / row.total_ns.max(1) as f64;
                ns += own * unseen.ns;
                squared_margins += (own * unseen.margin.unwrap_or(unseen.ns)).powi(2);
            }
        }
        let commands = self.untimed_commands as f64;
        let whole = if self.hides_untimed || !summary.by.is_by_kernel() {
            never_timed = 0;
            self.total.predict(commands).unwrap_or_default()
        } else {
            let variance = self.scatter.scaled(commands / self.total.size);
            let whole = Unseen::new(ns, variance, self.total.worth(), self.total.submissions);
            let margin = whole.margin.map(|margin| margin.max(f64::sqrt(squared_margins)));
            Unseen { margin, ..whole }
        };
        (whole, never_timed)
    }

    /// The time of a row's calls that were not timed, if it may have any.
    fn unseen(&self, row: &Row, sample: Option<&RowSample>) -> Option<Unseen> {
        match sample {
            Some(sample) if self.goes_by_commands(row) => {
                sample.by_commands.among(&self.total).predict(self.untimed_commands as f64)
            }
            _ if row.unsampled == 0 => None,
            Some(sample) => sample.by_calls.predict(row.unsampled as f64),
            None => Some(Unseen::like_the_timed(row.total_ns, row.calls, row.unsampled)),
        }
    }

    /// Whether a row is estimated from the number of all commands, since its own calls were not counted.
    /// Nothing of the sample stands for a frame, which is timed or not as a whole.
    fn goes_by_commands(&self, row: &Row) -> bool {
        !self.is_counted(row.kind) && row.kind != Kind::Frame
    }

    /// The busy time and the wall time, given the unseen part of the total.
    fn busy_time(&self, summary: &Summary, total: Unseen, start: Option<u64>) -> (Estimate, u64) {
        let seen_rate = summary.busy_ns as f64 / summary.total_ns.max(1) as f64;
        let unseen = self.busy.predict(total.ns).filter(|_| total.ns > 0.0);
        let unseen = unseen.unwrap_or(Unseen { ns: seen_rate * total.ns, ..total });
        let rate = if total.ns > 0.0 { unseen.ns / total.ns } else { 0.0 };
        let margin = unseen.margin.zip(total.margin).map(|(own, total)| own + rate * total);
        // Where there is nothing but zones, they are the busy time.
        let zones =
            self.zones.predict(self.untimed_commands as f64).filter(|_| summary.total_ns == 0);
        let unseen = zones.unwrap_or(Unseen { ns: unseen.ns, margin, ..total });
        let mut busy = unseen.beside(summary.busy_ns);

        // Queues whose work was not timed may have run at the same time.
        let busiest = self.queues.values().map(|queue| queue.1).fold(0.0, f64::max);
        if self.queues.len() > 1 && self.busy.ns > 0.0 {
            busy.low_ns = summary.busy_ns.max((busy.low_ns as f64 * busiest / self.busy.ns) as u64);
        }
        let timed = start.map(|start| (start, start + summary.wall_ns));
        let ranges = timed.into_iter().chain(self.submits);
        let known = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let known_ns = known.map_or(0, |(first, last)| last - first);
        let most_ns =
            (known_ns as f64 * (1.0 + UNSEEN_ENDS / self.total.submissions as f64)) as u64;
        let limited = |ns: u64| ns.min(most_ns.max(summary.busy_ns));
        (busy.ns, busy.low_ns, busy.high_ns) =
            (limited(busy.ns), limited(busy.low_ns), busy.high_ns.map(limited));
        (busy, known_ns.max(busy.ns))
    }
}
