//! Following the steps of one process from window to window.

use super::activity::{Activity, Class, NO_ROW};
use super::cut::{Cut, Marker};
use super::kinds::Work;
use super::model::{Part, Step, StepState};
use super::series::{Options, Series, sums_by};
use super::split::Splitter;
use super::totals::{Contents, OpenZones, Totals, entry};
use super::window::{Window, starting_in, take_until};
use crate::input::StepEdge;

/// One process's events, and what has been measured of them.
#[derive(Default)]
pub struct Process {
    window: Window,
    /// The times of which the trace says nothing, in order.
    pub unobserved: Vec<(u64, u64)>,
    /// Whether a budget left some of its work untimed.
    pub is_sampled: bool,
    pub first_work: Option<u64>,
    /// The device with the most work in the first window.
    pub device: Option<u32>,
    pub work_ns: u64,
    /// By row, when it last started.
    pub last_starts: Vec<u64>,
    pub series: Option<Series>,
    /// What no series covers: all of a run without steps.
    pub rest: Totals,
    /// The latest sample of memory, and whether it is the process's own.
    pub memory: Option<(u64, bool)>,
    /// A series that has ended, which counts if no later one has more work.
    earlier: Option<Series>,
    /// All before this has been measured.
    done_until: u64,
    /// The windows since the last one that had steps.
    windows_without_steps: u32,
    has_commands: bool,
}

impl Process {
    /// Empties `new`, and measures its events. Unless it `is_last`, the latest wait for the next call.
    pub fn measure(&mut self, new: &mut Window, options: Options, is_last: bool) {
        let mut window = std::mem::take(&mut self.window);
        window.take_in(new);
        self.has_commands |= !window.commands.is_empty();
        if !self.has_commands {
            window.fill_in_commands();
        }
        let (from, full) = (self.done_until, window.len());
        let until = if is_last { u64::MAX } else { window.settled_until() };
        self.first_work = self.first_work.or(window.commands.first().map(|first| first.start));
        self.device = self.device.or_else(|| busiest_device(&window.commands));

        let cut = |marker: &Marker| {
            let mut cuts = marker.cut(&window, from);
            // A step is measured once the start of the next one is known, and its kind.
            let is_over = |cut: &Cut| is_last || cut.end.is_some_and(|end| end <= until);
            let over = cuts.partition_point(is_over);
            let next = cuts.get(over).copied();
            cuts.truncate(over);
            (cuts, next)
        };
        let (mut cuts, mut next) =
            self.series.as_ref().map(|series| cut(&series.marker)).unwrap_or_default();
        if cuts.is_empty() {
            self.end_series();
            self.windows_without_steps += 1;
            // Searching is the costly part, so a long run without steps is searched ever more seldom.
            let marker =
                self.windows_without_steps.is_power_of_two().then(|| self.search(&window, options));
            if let Some(marker) = marker.flatten() {
                (cuts, next) = cut(&marker);
                // A flight recording can keep zones whose commands it has dropped.
                let first_work = self.first_work.filter(|_| matches!(marker, Marker::Zone { .. }));
                cuts.retain(|cut| first_work.zip(cut.end).is_none_or(|(first, end)| end > first));
                self.series = (!cuts.is_empty()).then(|| Series::new(marker, &window, &cuts));
            }
        }
        self.done_until = match self.series.take() {
            Some(mut series) => {
                self.windows_without_steps = 0;
                self.measure_steps(&mut series, &window, &cuts, next, options);
                self.series = Some(series);
                if is_last { until } else { cuts.last().and_then(|last| last.end).unwrap_or(until) }
            }
            None => self.measure_without_steps(&window, until),
        }
        .max(from);
        let measured =
            [&window.commands, &window.nested].map(|list| starting_in(list, from, self.done_until));
        self.work_ns = measured[0].iter().map(Activity::ns).fold(self.work_ns, u64::saturating_add);
        for own in measured.into_iter().flatten().filter(|own| own.row != NO_ROW) {
            *entry(&mut self.last_starts, own.row) = own.start;
        }
        if is_last {
            self.end_series();
            self.series = self.earlier.take();
            return;
        }
        window.forget_before(self.done_until);
        if !self.has_commands {
            window.commands.clear();
        }
        // Only events that all overlap could fill the window for good.
        if window.len() < full {
            self.window = window;
        }
    }

    fn search(&self, window: &Window, options: Options) -> Option<Marker> {
        if options.is_named {
            return Marker::named(window)
                .filter(|marker| !self.is_sampled || matches!(marker, Marker::NamedOnHost));
        }
        Marker::frames(window).or_else(|| (!self.is_sampled).then(|| Marker::of_work(window))?)
    }

    fn end_series(&mut self) {
        let weight = |series: &Series| (series.sums.steady.commands, series.sums.steady.steps);
        let both = [self.earlier.take(), self.series.take()].into_iter().flatten();
        self.earlier = both.max_by_key(weight);
    }

    /// Gives the time up to which it has measured.
    fn measure_without_steps(&mut self, window: &Window, until: u64) -> u64 {
        let (Some(first_work), Some(device)) = (self.first_work, self.device) else { return until };
        let submissions = window.nested.iter().filter(|own| own.class == Class::Submission);
        let work = || window.commands.iter().chain(submissions.clone());
        let first = work().map(|own| own.start).fold(first_work, u64::min);
        let mut start = self.done_until.max(first);
        let end = work().map(|own| own.end).max().unwrap_or(start).min(until).max(start);
        let (mut splitter, mut zones) =
            (Splitter::new(window, device), OpenZones::new(&window.host));
        let skipped = self.unobserved.iter().filter(|time| time.0 < end).copied();
        for (skip_from, skip_to) in skipped.chain([(end, end)]) {
            if skip_from > start {
                let measured = splitter.measure(start, skip_from);
                let [commands, nested, host] = [&window.commands, &window.nested, &window.host]
                    .map(|list| starting_in(list, start, skip_from));
                self.rest.add(skip_from - start, &measured, Contents { commands, nested, host });
                self.rest.add_gaps(&measured.host_gaps, &window.commands, &mut zones);
            }
            start = start.max(skip_to);
        }
        until
    }

    fn measure_steps(
        &mut self,
        series: &mut Series,
        window: &Window,
        cuts: &[Cut],
        next: Option<Cut>,
        options: Options,
    ) {
        let mut splitter = Splitter::new(window, self.device.unwrap_or(0));
        let (mut zones, mut samples) = (OpenZones::new(&window.host), &window.memory[..]);
        let mut lists = [&window.commands[..], &window.nested[..], &window.host[..]];
        let mut ahead = lists[0];
        // The kind of the next step decides where this one ends, so commands are read one step ahead.
        let mut work_of = |cut: &Cut| {
            let commands = take_until(&mut ahead, cut.start, cut.end.unwrap_or(u64::MAX));
            Work::of(commands)
        };
        let mut work = work_of(&cuts[0]);
        let mut done = 0;
        for (place, cut) in cuts.iter().enumerate() {
            let following = cuts.get(place + 1).map(|cut| (cut, work_of(cut)));
            let is_followed = match &following {
                Some((cut, work)) => series.is_main(cut, work),
                None => next.is_some_and(|next| next.other_zone.is_none()),
            };
            let until = cut.end.unwrap_or(u64::MAX);
            let [commands, nested, host] =
                lists.each_mut().map(|list| take_until(list, cut.start, until));
            let number = cut.number.unwrap_or(series.sums.count + 1);
            let is_main = series.is_main(cut, &work);
            let is_whole = cut.number.is_some() || (is_main && is_followed);
            let work_end =
                || commands.iter().map(|own| own.end).max().unwrap_or(cut.start).min(until);
            // What the host does after another kind's last command, such as saving, is part of that step.
            let lasts = is_whole || (!is_main && cut.end.is_some());
            let (start, end) = (cut.start.max(done), if lasts { until } else { work_end() });
            done = end.max(start);
            let measured = splitter.measure(start, done);
            let is_unobserved = {
                let later = self.unobserved.partition_point(|time| time.1 <= start);
                self.unobserved.get(later).is_some_and(|time| time.0 < done)
            };
            let state = match options.chosen {
                Some(range) if !range.contains(number) => StepState::Filtered,
                _ if is_unobserved => StepState::Pause,
                Some(range) if is_whole || range.first == number => StepState::Steady,
                _ if series.sums.count < series.warm_up_steps => StepState::WarmUp,
                _ if !is_main && cut.end.is_some() => StepState::OtherKind,
                _ if !is_whole => StepState::Last,
                _ if measured.split[Part::OwnCode] >= series.pause_from_ns => StepState::Pause,
                _ => StepState::Steady,
            };
            while let Some(sample) = samples.first().filter(|sample| sample.at <= done) {
                if sample.is_own || self.memory.is_none_or(|(_, is_own)| !is_own) {
                    self.memory = Some((sample.bytes, sample.is_own));
                }
                samples = &samples[1..];
            }
            let step = Step {
                number,
                start_ns: start,
                duration_ns: done - start,
                state,
                busy_ns: measured.busy_ns,
                commands: commands.iter().map(|own| u64::from(own.calls)).sum(),
                total_ns: work.ns,
                split: measured.split,
            };
            series.add(
                step,
                &measured,
                Contents { commands, nested, host },
                &window.commands,
                options,
            );
            match state {
                StepState::Steady => {
                    series.sums.steady.add_gaps(&measured.host_gaps, &window.commands, &mut zones);
                    self.memory.inspect(|&(bytes, _)| series.sums.memory.push((number, bytes)));
                }
                StepState::OtherKind => series.add_other_kind(step, cut, &work, commands),
                _ => {}
            }
            if options.keeps_edges {
                let is_steady = state == StepState::Steady;
                let number = number.try_into().unwrap_or(u32::MAX);
                series.sums.edges.push(StepEdge { start: cut.start, number, is_steady });
                series.sums.end = until;
            }
            if let Some((_, following)) = following {
                work = following;
            }
        }
    }
}

fn busiest_device(commands: &[Activity]) -> Option<u32> {
    sums_by(commands, |command| command.place).first().map(|&(device, _)| device)
}
