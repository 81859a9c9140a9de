//! Joining the steps of processes that do the same work, such as ranks or repeated runs.

use super::cut::Marker;
use super::model::{OtherKind, Part, RankStep, SlowStep, Step, StepSource, Steps};
use super::pattern::FEWEST_STEPS;
use super::process::Process;
use super::series::{MOST_NAMED, Series, Slow};
use super::totals::{HostGap, Totals};
use crate::Input;
use crate::input::{ProcessSteps, StepMap};
use crate::text::{duration, fitted};
use std::cmp::Reverse;
use warpglass_trace::Histogram;

/// The steps of every process, and the totals of the steady ones.
pub struct Found {
    processes: Vec<Process>,
    /// The processes that take the same steps as the one with the most work, which is the first.
    pooled: Vec<usize>,
    /// Over their steady steps. Without steps, over the whole run of every process.
    pub totals: Totals,
    ranks: Vec<RankStep>,
    present_mode: Option<String>,
    /// Whether `--steps` chose the steps to measure.
    is_chosen: bool,
}

impl Found {
    pub(super) fn new(
        input: &Input,
        processes: Vec<Process>,
        present_modes: &[Option<&str>],
    ) -> Self {
        let steady = |index: usize| {
            processes[index].series.as_ref().filter(|series| series.sums.steady.steps > 0)
        };
        // Under a budget little work has a time, and frames say more.
        let weight = |&index: &usize| {
            let process = &processes[index];
            (
                process.is_sampled && steady(index).is_some(),
                process.work_ns,
                steady(index).is_some(),
                Reverse(index),
            )
        };
        let busiest = (0..processes.len()).max_by_key(weight);
        let mut pooled = Vec::from_iter(busiest.filter(|&index| steady(index).is_some()));
        if let Some((first, main)) = busiest.zip(busiest.and_then(steady)) {
            let program = |index: usize| &input.processes()[index].program;
            pooled.extend((0..processes.len()).filter(|&index| {
                index != first
                    && program(index) == program(first)
                    && steady(index).is_some_and(|series| are_alike(main, series))
            }));
        }
        let mut totals = Totals::default();
        let mut ranks = Vec::new();
        for (index, series) in pooled.iter().filter_map(|&index| Some((index, steady(index)?))) {
            totals.merge(&series.sums.steady);
            ranks.extend(
                input.processes()[index]
                    .rank
                    .map(|rank| rank_step(rank, index, &series.sums.steady)),
            );
        }
        if pooled.is_empty() {
            for process in &processes {
                totals.merge(&process.rest);
                process.series.iter().for_each(|series| totals.merge(&series.sums.steady));
            }
            totals.steps = 1;
        }
        ranks.sort_by_key(|step| step.rank);
        ranks.dedup_by_key(|step| step.rank);
        if ranks.len() < 2 {
            ranks.clear();
        }
        let present_mode =
            pooled.first().and_then(|&first| present_modes[first]).map(str::to_owned);
        Self {
            processes,
            pooled,
            totals,
            ranks,
            present_mode,
            is_chosen: input.filter().steps.is_some(),
        }
    }

    fn pooled(&self) -> impl Iterator<Item = (&Process, &Series)> {
        let processes = self.pooled.iter().map(|&index| &self.processes[index]);
        processes.filter_map(|process| Some((process, process.series.as_ref()?)))
    }

    /// Whether any process was cut into steps, steady or not.
    pub fn has_series(&self) -> bool {
        self.processes.iter().any(|process| process.series.is_some())
    }

    /// The steps for the summary. `name` gives a row's short name. Unless `has_all_times`, what
    /// filled them is not known.
    pub fn steps<'a>(
        &self,
        name: impl Fn(u32) -> Option<&'a str>,
        has_all_times: bool,
    ) -> Option<Steps> {
        let (process, main) = self.pooled().next()?;
        let (totals, source) = (&self.totals, main.marker.source());
        let mut times = Histogram::default();
        for (ns, count) in self.pooled().flat_map(|(_, series)| series.sums.times.values()) {
            times.record(ns);
            times.repeat(ns, (count - 1).try_into().unwrap_or(u32::MAX));
        }
        let percentile = |percent| times.percentile(percent).unwrap_or(0);
        let mut slow = Vec::from_iter(main.sums.slow.iter());
        let is_slowest = |own: &&Slow| own.step.duration_ns > main.sums.times.max().unwrap_or(0);
        slow.splice(0..0, main.sums.slowest_warm_up.iter().filter(is_slowest));
        // Among a few steps, none can be called unusual.
        let has_usual = main.sums.steady.steps >= FEWEST_STEPS as u64;
        slow.retain(|_| has_usual);
        let mut other_kinds =
            Vec::from_iter(main.sums.other_kinds.values().map(|kind| OtherKind {
                name: name(kind.row).unwrap_or_default().to_owned(),
                count: kind.count,
                mean_ns: kind.ns / kind.count,
                batches: kind.batches.clone(),
            }));
        other_kinds.sort_by_key(|kind| Reverse(kind.count));
        other_kinds.truncate(MOST_NAMED);
        Some(Steps {
            source,
            begins_with: main.marker.row().and_then(&name).map(str::to_owned),
            count: main.sums.count,
            warm_up_steps: main.warm_up_steps,
            warm_up_ns: main.warm_up_end.saturating_sub(process.first_work.unwrap_or(u64::MAX)),
            steady_steps: totals.steps,
            processes: self.pooled.len() as u64,
            mean_ns: totals.mean(totals.ns),
            p10_ns: percentile(10),
            p50_ns: percentile(50),
            p90_ns: percentile(90),
            p99_ns: percentile(99),
            slowest_percent_ns: slowest_percent(&times),
            busy_ns: has_all_times.then(|| totals.mean(totals.busy_ns)),
            split: has_all_times.then(|| totals.split.divided(totals.steps)),
            commands: totals.mean_count(totals.commands),
            total_ns: totals.mean(totals.total_ns),
            hitches: if has_usual { main.sums.hitches } else { 0 },
            is_chosen: self.is_chosen,
            slow: slow.into_iter().map(|slow| self.explain(slow, &name, has_all_times)).collect(),
            other_kinds,
            pauses: main.sums.pauses.clone(),
            pause_ns: main.sums.pause_ns,
            after_ns: main.sums.final_ns.saturating_sub(main.sums.times.max().unwrap_or(0)),
            present_mode: self.present_mode.clone().filter(|_| source == StepSource::Frames),
            ranks: if has_all_times { self.ranks.clone() } else { Vec::new() },
            process: self.pooled[0],
            sample: main.sums.sample.steps(),
            times_ns: main.sums.series_ns.values().to_vec(),
            batches: self.pooled().map(|(_, series)| series.sums.batches.clone()).collect(),
        })
    }

    /// Names the part of a slow step that grew most beside a steady step's.
    fn explain<'a>(
        &self,
        slow: &Slow,
        name: impl Fn(u32) -> Option<&'a str>,
        has_all_times: bool,
    ) -> SlowStep {
        let (step, usual) = (slow.step, self.totals.split.divided(self.totals.steps));
        let growth = |part: Part| step.split[part].saturating_sub(usual[part]);
        let mut cause = Part::ALL.iter().copied().max_by_key(|&part| growth(part));
        // Untimed work would pass for the program's own code, but a recorded call is what it is.
        cause.take_if(|&mut part| !has_all_times && part != Part::Compiling);
        let Some(part) = cause else {
            let text = "not all GPU work has a time, so the cause is not known".to_owned();
            return SlowStep { step, cause, row: None, text };
        };
        let usual_ns = |row: u32| self.totals.per_step(row as usize).map_or(0, |own| own.ns);
        let rows = slow.rows.iter().map(|&(row, ns)| (ns.saturating_sub(usual_ns(row)), row, ns));
        let is_work = matches!(part, Part::Kernels | Part::Copies | Part::Communication);
        let row = rows.max().filter(|&(more, ..)| is_work && more > growth(part) / 2);
        let row = row.and_then(|(_, row, ns)| Some((name(row)?, ns, usual_ns(row))));
        let (what, ns, usual_ns) = match row {
            Some((name, ns, usual_ns)) => (fitted(name, 60), ns, usual_ns),
            None => (part.words().to_owned(), step.split[part], usual[part]),
        };
        let [time, usual] = [ns, usual_ns].map(duration);
        // A call counts whole in its step, though it may outlast the step or overlap another.
        let text = match ns > step.duration_ns {
            true => format!("its calls of {what} took {time} in all ({usual} on average)"),
            false => format!("{time} went to {what} ({usual} on average)"),
        };
        SlowStep { step, cause, row: row.map(|(name, ..)| name.to_owned()), text }
    }

    /// The rows of one typical steady step in their order, for each of the first processes.
    pub fn orders(&self) -> impl Iterator<Item = impl Iterator<Item = u32>> {
        const MOST_PROCESSES: usize = 16;
        self.pooled().take(MOST_PROCESSES).map(|(_, series)| series.sums.steady.order.rows())
    }

    /// Whether a row ran before the steady steps began, and never again.
    pub fn is_warm_up_only(&self, row: usize) -> bool {
        let last_start =
            |process: &Process| process.last_starts.get(row).copied().filter(|&at| at > 0);
        let users = self.processes.iter().filter(|process| last_start(process).is_some()).count();
        let early = self.pooled().filter(|(process, series)| {
            last_start(process).is_some_and(|at| at < series.warm_up_end)
        });
        users > 0 && early.count() == users
    }

    /// What the main process's hitches took beyond a usual step, for one steady step.
    pub fn hitch_ns(&self) -> u64 {
        self.pooled().next().map_or(0, |(_, main)| main.sums.steady.mean(main.sums.hitch_ns))
    }

    /// The first steady steps of the main process in which the host compiled.
    pub fn compiling_steps(&self) -> &[u64] {
        self.pooled().next().map_or(&[], |(_, main)| &main.sums.compiling)
    }

    /// The numbers of the main process's steady steps with the memory in use at their ends, and
    /// whether that is the process's own and not the whole device's.
    pub fn memory(&self) -> Option<(&[(u64, u64)], bool)> {
        let (process, main) = self.pooled().next()?;
        Some((main.sums.memory.values(), process.memory?.1))
    }

    /// The numbers of a process's steady steps, and when they ended.
    pub fn steady_step_ends(&self, process: usize) -> &[(u64, u64)] {
        self.processes[process].series.as_ref().map_or(&[], |series| series.sums.ends.values())
    }

    /// A sample of the long gaps that the totals cover, each with its process.
    pub fn host_gaps(&self) -> impl Iterator<Item = (usize, &HostGap)> {
        self.processes.iter().enumerate().flat_map(|(index, process)| {
            let steady = process.series.as_ref().map(|series| &series.sums.steady);
            let steady = steady.filter(|_| self.pooled.is_empty() || self.pooled.contains(&index));
            let covered = steady.into_iter().chain(self.pooled.is_empty().then_some(&process.rest));
            covered.flat_map(|totals| totals.gaps.values()).map(move |gap| (index, gap))
        })
    }

    /// The long gaps in one of the main process's slow steps, each with that process.
    pub fn gaps_of_slow_step(&self, number: u64) -> impl Iterator<Item = (usize, &HostGap)> {
        let slow = self.pooled().take(1).flat_map(|(_, main)| &main.sums.slow);
        let gaps = slow.filter(move |slow| slow.step.number == number).flat_map(|slow| &slow.gaps);
        gaps.map(|gap| (self.pooled[0], gap))
    }

    /// The steps that were listed, each with its process.
    pub fn listed(&self) -> impl Iterator<Item = (usize, &Step)> {
        let series = self
            .processes
            .iter()
            .enumerate()
            .filter_map(|(index, process)| Some((index, process.series.as_ref()?)));
        series.flat_map(|(index, series)| series.sums.listed.iter().map(move |step| (index, step)))
    }

    /// Takes the edges of the steps. Only those that the totals cover are marked as steady.
    pub fn take_map(&mut self) -> StepMap {
        let mut map = StepMap::default();
        for (index, process) in self.processes.iter_mut().enumerate() {
            let Some(series) = &mut process.series else { continue };
            let mut edges = std::mem::take(&mut series.sums.edges);
            if !self.pooled.contains(&index) {
                edges.iter_mut().for_each(|edge| edge.is_steady = false);
            }
            let are_frames = matches!(series.marker, Marker::Frames { .. });
            map.insert(index, ProcessSteps { edges, end: series.sums.end, are_frames });
        }
        map
    }
}

/// Autotuning picks other kernels in each process, so only the size and the time of a step are compared.
fn are_alike(ours: &Series, theirs: &Series) -> bool {
    let [a, b] = [ours, theirs].map(|own| own.sums.steady.mean_count(own.sums.steady.commands));
    let [short, long] = [u64::min, u64::max].map(|pick| pick(ours.usual_ns, theirs.usual_ns));
    ours.marker.source() == theirs.marker.source()
        && long / 2 <= short
        && (a - b).abs() <= a.max(b) / 4.0
}

fn rank_step(rank: u32, process: usize, totals: &Totals) -> RankStep {
    let exposed_ns = totals.split[Part::Communication];
    RankStep {
        rank,
        process,
        mean_ns: totals.mean(totals.ns),
        computing_ns: totals.mean(totals.split.sum(&[Part::Kernels, Part::Copies])),
        overlapped_ns: totals.mean(totals.collective_ns.saturating_sub(exposed_ns)),
        exposed_ns: totals.mean(exposed_ns),
    }
}

/// The mean of the greatest hundredth of the values, or the greatest value if there are few.
fn slowest_percent(times: &Histogram) -> u64 {
    let wanted = times.len().div_ceil(100).max(1);
    let (mut left, mut sum) = (wanted, 0_u128);
    for (ns, count) in times.values().into_iter().rev() {
        let taken = count.min(left);
        (left, sum) = (left - taken, sum + u128::from(ns) * u128::from(taken));
    }
    (sum / u128::from(wanted)) as u64
}
