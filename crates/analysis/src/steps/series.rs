//! The steps that one marker begins, and what has been measured of them.

use super::activity::{Activity, NO_ROW};
use super::batches::Batches;
use super::cut::{Cut, Marker};
use super::kinds::{Kinds, Work};
use super::model::{Step, StepSource, StepState};
use super::sample::StepSample;
use super::split::Measured;
use super::thinned::Thinned;
use super::totals::{Contents, HostGap, Totals};
use super::warm_up::{self, Outline};
use super::window::{Window, starting_in};
use crate::input::{StepEdge, StepRange};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use warpglass_trace::Histogram;

/// A hitch takes this many times as long as a usual step.
const HITCH: u64 = 2;

/// A pause takes this many times as long as a usual step, and a third of the time of all steps.
const PAUSE: u64 = 10;

/// The most slow steps that are kept, and the most steps that are named for one reason.
pub const MOST_NAMED: usize = 8;

/// What is asked of the search.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether `--step` says what begins a step.
    pub is_named: bool,
    /// The steps to take as the steady ones.
    pub chosen: Option<StepRange>,
    /// How many steps of a process to list, and whether to keep the edges of all.
    pub listed: usize,
    pub keeps_edges: bool,
    /// The size of [`SeriesSums::sample`], or 0 for none.
    pub sample_groups: usize,
}

/// A slow step, with the time of its longest rows.
#[derive(Clone)]
pub struct Slow {
    pub step: Step,
    pub rows: Vec<(u32, u64)>,
    pub gaps: Vec<HostGap>,
}

/// The steps of one other kind.
#[derive(Clone, Default)]
pub struct KindSums {
    pub row: u32,
    pub count: u64,
    pub ns: u64,
    pub batches: Batches,
}

/// Steps that one marker begins.
pub struct Series {
    pub marker: Marker,
    kinds: Kinds,
    /// The median time of a step after warm-up, in the first window.
    pub usual_ns: u64,
    pub pause_from_ns: u64,
    pub warm_up_steps: u64,
    pub warm_up_end: u64,
    pub sums: SeriesSums,
}

/// What has been measured of a [`Series`].
#[derive(Default)]
pub struct SeriesSums {
    pub count: u64,
    pub steady: Totals,
    pub times: Histogram,
    pub series_ns: Thinned<u64>,
    pub batches: Batches,
    /// From the start of the final step to the end of the work.
    pub final_ns: u64,
    /// Steady steps' numbers, and the memory at their ends.
    pub memory: Thinned<(u64, u64)>,
    /// Their numbers, and when they ended.
    pub ends: Thinned<(u64, u64)>,
    pub hitches: u64,
    /// What the hitches took beyond a usual step.
    pub hitch_ns: u64,
    pub slow: Vec<Slow>,
    pub slowest_warm_up: Option<Slow>,
    /// The first steady steps in which the host compiled.
    pub compiling: Vec<u64>,
    /// By zone, or else by the number of the kind.
    pub other_kinds: BTreeMap<(Option<u32>, usize), KindSums>,
    pub pauses: Vec<u64>,
    pub pause_ns: u64,
    pub listed: Vec<Step>,
    pub sample: StepSample,
    pub edges: Vec<StepEdge>,
    /// When the last of those ends.
    pub end: u64,
}

impl Series {
    pub fn new(marker: Marker, window: &Window, cuts: &[Cut]) -> Self {
        let commands =
            |cut: &Cut| starting_in(&window.commands, cut.start, cut.end.unwrap_or(u64::MAX));
        let kinds = Kinds::learn(cuts.iter().map(commands));
        let source = marker.source();
        let mut outlines = Vec::from_iter(cuts.iter().map(|cut| {
            let (work, ns) =
                (Work::of(commands(cut)), cut.end.map(|end| end.saturating_sub(cut.start)));
            Outline {
                ns,
                work_ns: work.ns,
                is_main: cut.other_zone.is_none() && kinds.is_main(&work),
            }
        }));
        for place in 1..outlines.len() {
            let is_other = cuts[place].other_zone.is_some()
                || (source == StepSource::Kernels && !outlines[place].is_main);
            outlines[place - 1].ns.take_if(|_| is_other);
        }
        let (warm_up_steps, usual_ns) = warm_up::find(&outlines);
        // The first frame begins at the first submission, and not at a present.
        let warm_up_steps =
            warm_up_steps.max(usize::from(cuts[0].number == Some(1) && cuts.len() > 1));
        let later_ns = outlines[warm_up_steps..]
            .iter()
            .filter_map(|step| step.ns)
            .fold(0, u64::saturating_add);
        Self {
            marker,
            kinds,
            usual_ns,
            pause_from_ns: match source {
                // A frame that comes late is seen, whatever the cause.
                StepSource::Frames => u64::MAX,
                _ => usual_ns.saturating_mul(PAUSE).max(later_ns / 3).max(1),
            },
            warm_up_steps: warm_up_steps as u64,
            warm_up_end: cuts[warm_up_steps].start,
            sums: SeriesSums::default(),
        }
    }

    /// A frame or a zone is the program's own word for a step, whatever it holds.
    pub fn is_main(&self, cut: &Cut, work: &Work) -> bool {
        match self.marker {
            Marker::Kernel(_) => self.kinds.is_main(work),
            _ => cut.other_zone.is_none(),
        }
    }

    pub fn add(
        &mut self,
        step: Step,
        measured: &Measured,
        contents: Contents<'_>,
        all_commands: &[Activity],
        options: Options,
    ) {
        let (sums, ns) = (&mut self.sums, step.duration_ns);
        sums.count += 1;
        sums.final_ns = if step.state == StepState::Last { ns } else { 0 };
        if sums.listed.len() < options.listed && step.state != StepState::Filtered {
            sums.listed.push(step);
        }
        if options.sample_groups > 0 && step.state != StepState::Filtered {
            sums.sample.push(step, options.sample_groups);
        }
        let is_slow = ns > self.usual_ns.saturating_mul(HITCH);
        let slow = || {
            let gaps = measured.host_gaps.iter().map(|&gap| HostGap::new(gap, all_commands));
            Slow::new(step, contents.commands, gaps.collect())
        };
        let is_slower = |known: &Slow| ns > known.step.duration_ns;
        match step.state {
            StepState::Steady => {
                let compiles = sums.steady.compiles;
                sums.steady.add(ns, measured, contents);
                sums.times.record(ns);
                sums.ends.push((step.number, step.start_ns + ns));
                sums.series_ns.push(ns);
                sums.batches.push(ns);
                if sums.steady.compiles > compiles && sums.compiling.len() < MOST_NAMED {
                    sums.compiling.push(step.number);
                }
                if is_slow {
                    sums.hitches += 1;
                    sums.hitch_ns = sums.hitch_ns.saturating_add(ns - self.usual_ns);
                    if sums.slow.get(MOST_NAMED - 1).is_none_or(is_slower) {
                        let place = sums.slow.partition_point(|known| !is_slower(known));
                        sums.slow.insert(place, slow());
                        sums.slow.truncate(MOST_NAMED);
                    }
                }
            }
            StepState::WarmUp if is_slow && sums.slowest_warm_up.as_ref().is_none_or(is_slower) => {
                sums.slowest_warm_up = Some(slow());
            }
            StepState::Pause => {
                sums.pause_ns = sums.pause_ns.saturating_add(ns);
                sums.pauses.extend((sums.pauses.len() < MOST_NAMED).then_some(step.number));
            }
            _ => {}
        }
    }

    pub fn add_other_kind(&mut self, step: Step, cut: &Cut, work: &Work, commands: &[Activity]) {
        let kind = if cut.other_zone.is_some() { 0 } else { self.kinds.other(work) };
        let sums = self.sums.other_kinds.entry((cut.other_zone, kind)).or_insert_with(|| {
            let row = cut.other_zone.or_else(|| self.kinds.telling_row(work, commands));
            KindSums { row: row.unwrap_or(NO_ROW), ..KindSums::default() }
        });
        (sums.count, sums.ns) = (sums.count + 1, sums.ns.saturating_add(step.duration_ns));
        sums.batches.push(step.duration_ns);
    }
}

impl Slow {
    fn new(step: Step, commands: &[Activity], gaps: Vec<HostGap>) -> Self {
        let mut rows = sums_by(commands, |command| command.row);
        rows.truncate(MOST_NAMED);
        Self { step, rows, gaps }
    }
}

/// The time of `commands` for each key, longest first.
pub fn sums_by(commands: &[Activity], key: impl Fn(&Activity) -> u32) -> Vec<(u32, u64)> {
    let mut sums = FxHashMap::<u32, u64>::default();
    for command in commands {
        let sum = sums.entry(key(command)).or_default();
        *sum = sum.saturating_add(command.ns());
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(key, ns)| (std::cmp::Reverse(ns), key));
    sums
}
