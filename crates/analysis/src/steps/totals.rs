//! Adding up steady steps, or the whole of a run that has none.

use super::activity::{Activity, Class, NO_ROW};
use super::model::{PerStep, Split};
use super::order::TypicalOrder;
use super::split::Measured;
use super::thinned::Thinned;
use crate::summary::callers::Callers;
use rustc_hash::FxHashMap;

/// The most host zones that are followed at once, for naming gaps.
const MOST_OPEN_ZONES: usize = 256;

/// What started in one step.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub commands: &'a [Activity],
    pub nested: &'a [Activity],
    pub host: &'a [Activity],
}

/// The sums of one row.
#[derive(Clone, Copy, Default)]
pub struct RowSums {
    pub ns: u64,
    pub calls: u64,
    squares: f64,
    /// The part of `squares` that the merged processes' own means account for. One rank that is always
    /// slower than another is no spread from step to step.
    explained: Option<f64>,
    /// The steps that had it, and the sum of its first places in them.
    steps: u64,
    places: u64,
    /// Its time in the step at hand, and where its latest zone ended.
    step_ns: u64,
    zone_end: u64,
    is_in_step: bool,
}

/// Long gaps of one sort.
#[derive(Clone, Copy, Default)]
pub struct GapSums {
    pub count: u64,
    pub ns: u64,
}

/// A long gap that the program's own code accounts for.
#[derive(Clone, Copy)]
pub struct HostGap {
    pub start: u64,
    pub end: u64,
    /// The thread that launched the command after it, or 0.
    pub thread: u32,
}

impl HostGap {
    /// `commands` are in order, and hold the one that ends the gap.
    pub fn new((start, end): (u64, u64), commands: &[Activity]) -> Self {
        Self { start, end, thread: next_after(end, commands).map_or(0, |next| next.caller.1) }
    }
}

fn next_after(time: u64, commands: &[Activity]) -> Option<&Activity> {
    commands.get(commands.partition_point(|command| command.start < time))
}

/// Sums over some stretches of time. Rows are indexed by their numbers.
#[derive(Clone, Default)]
pub struct Totals {
    /// What the sums are divided by to give one step's. It is 1 for a run without steps.
    pub steps: u64,
    pub ns: u64,
    pub busy_ns: u64,
    pub collective_ns: u64,
    pub split: Split,
    pub commands: u64,
    /// The sum of their times.
    pub total_ns: u64,
    pub syncs: u64,
    pub read_backs: u64,
    pub compiles: u64,
    pub rows: Vec<RowSums>,
    pub host_rows: Vec<RowSums>,
    /// By the row of the command that ends them.
    pub host_gaps: FxHashMap<u32, GapSums>,
    /// By host zone, how much of those gaps it covers.
    pub gap_zones: FxHashMap<u32, u64>,
    /// Those gaps themselves. They are one process's, and are not merged.
    pub gaps: Thinned<HostGap>,
    /// The places that launched each row's commands, made each host call, and let the GPU run dry.
    pub callers: Callers,
    pub host_callers: Callers,
    pub sync_callers: Callers,
    pub order: TypicalOrder,
    /// The rows of the step at hand.
    touched: Vec<u32>,
}

impl Totals {
    pub fn add(&mut self, ns: u64, measured: &Measured, contents: Contents<'_>) {
        self.steps += 1;
        self.ns = self.ns.saturating_add(ns);
        self.busy_ns = self.busy_ns.saturating_add(measured.busy_ns);
        self.collective_ns = self.collective_ns.saturating_add(measured.collective_ns);
        self.split.add(&measured.split);
        self.syncs += measured.syncs;
        measured
            .sync_callers
            .iter()
            .for_each(|&(at, ns)| self.sync_callers.add(0, at, 1, Some(ns)));
        self.order.add(contents.commands);
        for (place, command) in contents.commands.iter().enumerate() {
            self.commands += u64::from(command.calls);
            self.read_backs += u64::from(command.class == Class::ReadBack);
            // A zone that stands for commands is counted below.
            if command.calls > 0 {
                self.total_ns = self.total_ns.saturating_add(command.ns());
                self.add_to_row(command, command.ns(), place);
                self.callers.add(
                    command.row,
                    command.caller.0,
                    command.calls.into(),
                    Some(command.ns()),
                );
            }
        }
        for own in contents.nested.iter().filter(|own| own.row != NO_ROW) {
            let mut ns = own.ns();
            if own.class.is_zone() {
                // Its parts on several queues, or inside itself, count once.
                let end = &mut entry(&mut self.rows, own.row).zone_end;
                ns = own.end.saturating_sub(own.start.max(*end));
                *end = own.end.max(*end);
            }
            let place = contents.commands.partition_point(|command| command.start < own.start);
            self.add_to_row(own, ns, place);
        }
        for row in self.touched.drain(..) {
            let sums = &mut self.rows[row as usize];
            sums.ns = sums.ns.saturating_add(sums.step_ns);
            sums.squares += (sums.step_ns as f64).powi(2);
            (sums.step_ns, sums.is_in_step) = (0, false);
        }
        for call in contents.host {
            self.compiles += u64::from(call.class == Class::Compile);
            if call.calls > 0 {
                let sums = entry(&mut self.host_rows, call.row);
                (sums.ns, sums.calls) = (sums.ns.saturating_add(call.ns()), sums.calls + 1);
                self.host_callers.add(call.row, call.caller.0, 1, Some(call.ns()));
            }
        }
    }

    #[inline]
    fn add_to_row(&mut self, activity: &Activity, ns: u64, place: usize) {
        let sums = entry(&mut self.rows, activity.row);
        if !sums.is_in_step {
            sums.is_in_step = true;
            (sums.steps, sums.places) = (sums.steps + 1, sums.places + place as u64);
            self.touched.push(activity.row);
        }
        sums.step_ns = sums.step_ns.saturating_add(ns);
        sums.calls += u64::from(activity.calls);
    }

    /// Notes what ends each of `gaps`, and which host zones were open in it.
    pub fn add_gaps(
        &mut self,
        gaps: &[(u64, u64)],
        commands: &[Activity],
        zones: &mut OpenZones<'_>,
    ) {
        for &(start, end) in gaps {
            self.gaps.push(HostGap::new((start, end), commands));
            let next = next_after(end, commands);
            let sums = self.host_gaps.entry(next.map_or(NO_ROW, |next| next.row)).or_default();
            (sums.count, sums.ns) = (sums.count + 1, sums.ns.saturating_add(end - start));
            for zone in zones.during(start, end) {
                let covered = self.gap_zones.entry(zone.row).or_default();
                *covered = covered.saturating_add(zone.end.min(end) - zone.start.max(start));
            }
        }
    }

    /// Adds those of another process.
    pub fn merge(&mut self, other: &Self) {
        let counts = [
            (&mut self.steps, other.steps),
            (&mut self.ns, other.ns),
            (&mut self.busy_ns, other.busy_ns),
            (&mut self.collective_ns, other.collective_ns),
            (&mut self.commands, other.commands),
            (&mut self.total_ns, other.total_ns),
            (&mut self.syncs, other.syncs),
            (&mut self.read_backs, other.read_backs),
            (&mut self.compiles, other.compiles),
        ];
        counts.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
        self.split.add(&other.split);
        self.callers.merge(&other.callers);
        self.host_callers.merge(&other.host_callers);
        self.sync_callers.merge(&other.sync_callers);
        for (ours, theirs) in
            [(&mut self.rows, &other.rows), (&mut self.host_rows, &other.host_rows)]
        {
            for (row, more) in (0..).zip(theirs) {
                let sums = entry(ours, row);
                (sums.ns, sums.calls) = (sums.ns.saturating_add(more.ns), sums.calls + more.calls);
                (sums.steps, sums.places) = (sums.steps + more.steps, sums.places + more.places);
                sums.squares += more.squares;
                *sums.explained.get_or_insert(0.0) +=
                    (more.ns as f64).powi(2) / other.steps.max(1) as f64;
            }
        }
        for (&row, more) in &other.host_gaps {
            let sums = self.host_gaps.entry(row).or_default();
            (sums.count, sums.ns) = (sums.count + more.count, sums.ns.saturating_add(more.ns));
        }
        for (&row, &ns) in &other.gap_zones {
            let covered = self.gap_zones.entry(row).or_default();
            *covered = covered.saturating_add(ns);
        }
    }

    /// One step's part of a sum.
    pub fn mean(&self, sum: u64) -> u64 {
        sum / self.steps.max(1)
    }

    /// One step's part of a count.
    pub fn mean_count(&self, sum: u64) -> f64 {
        sum as f64 / self.steps.max(1) as f64
    }

    /// A row's part of one step, if it ran in any.
    pub fn per_step(&self, row: usize) -> Option<PerStep> {
        let sums = self.rows.get(row).filter(|sums| sums.steps > 0)?;
        let steps = self.steps as f64;
        let explained = sums.explained.unwrap_or((sums.ns as f64).powi(2) / steps);
        let variance = (sums.squares - explained) / (steps - 1.0);
        Some(PerStep {
            ns: self.mean(sums.ns),
            deviation_ns: (self.steps > 1).then(|| variance.max(0.0).sqrt() as u64),
            calls: self.mean_count(sums.calls),
            place: Some(sums.places as f64 / sums.steps as f64),
        })
    }
}

/// The entry of a row, in a list that grows to hold it.
#[inline(always)]
pub fn entry<T: Default>(list: &mut Vec<T>, row: u32) -> &mut T {
    #[cold]
    fn grow<T: Default>(list: &mut Vec<T>, len: usize) {
        list.resize_with(len, T::default);
    }
    if row as usize >= list.len() {
        grow(list, row as usize + 1);
    }
    &mut list[row as usize]
}

/// The host's zones, read from left to right.
pub struct OpenZones<'a> {
    ahead: &'a [Activity],
    open: Vec<&'a Activity>,
}

impl<'a> OpenZones<'a> {
    pub fn new(host: &'a [Activity]) -> Self {
        Self { ahead: host, open: Vec::new() }
    }

    /// Those that overlap a stretch. Stretches must come in order of time.
    fn during(&mut self, start: u64, end: u64) -> &[&'a Activity] {
        self.open.retain(|zone| zone.end > start);
        while let Some(next) = self.ahead.first().filter(|next| next.start < end) {
            let is_open = next.class == Class::Zone && next.calls > 0 && next.end > start;
            if is_open && self.open.len() < MOST_OPEN_ZONES {
                self.open.push(next);
            }
            self.ahead = &self.ahead[1..];
        }
        &self.open
    }
}
