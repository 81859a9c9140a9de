//! Adding up the executions of one row.

use super::time_profile::TimeProfile;
use super::{PartialCounter, Row, RowKind, Straggler};
use std::collections::BTreeMap;
use warpglass_trace::Histogram;
use warpglass_trace::{Counter, HostNs, Interval, Kind, Launch, Marks, Missing, NestedZones, Span};

/// A row while it is being counted.
#[derive(Default)]
pub struct Tally {
    pub row: Row,
    /// The total of the zones directly inside.
    pub nested_ns: u64,
    recursion: Recursion,
    work: u64,
    is_work_unknown: bool,
    timed_work: u64,
    timed_work_ns: u64,
    /// The start of the earliest interval, and its length if it covers one execution.
    first: Option<(HostNs, Option<u64>)>,
    /// The fraction of a call that the durations still lack.
    owed_calls: f64,
    /// The calls that were added to the durations to stand for those that a budget left out.
    weighted_calls: u64,
    /// Likewise, the work and the time that stand for theirs.
    weighted_work: (f64, f64),
    counters: Vec<Measured>,
    /// By rank. Streams come one after another, so the last entry is nearly always the one.
    ranks: Vec<(u32, u64)>,
}

/// The time of a zone that ran inside another of its own name.
#[derive(Default)]
struct Recursion {
    pending: NestedZones,
    /// What was taken out of the total: in all, and for the latest zone.
    ns: u64,
    last_ns: u64,
}

/// One counter of a row.
#[derive(Default)]
struct Measured {
    /// Its position in the summary's counters.
    index: usize,
    sum: f64,
    calls: u64,
    /// The time of those calls, and whether some of them have none.
    ns: u64,
    lacks_times: bool,
    sum_by_ns: f64,
    profile: TimeProfile,
}

impl Tally {
    /// Counts executions, with or without a time.
    #[inline]
    pub fn count(&mut self, calls: u64, launch: &Launch) {
        let row = &mut self.row;
        if row.calls == 0 {
            (row.grid, row.block) = (launch.grid, launch.block);
        }
        if row.grid.is_some() && row.grid != launch.grid {
            row.grid = None;
        }
        if row.block.is_some() && row.block != launch.block {
            row.block = None;
        }
        row.calls += calls;
        self.work = self.work.saturating_add(launch.work.unwrap_or(0));
        self.is_work_unknown |= launch.work.is_none();
    }

    /// Adds the interval of executions that were counted.
    #[inline(always)]
    pub fn time(&mut self, calls: u64, time: Interval<HostNs>, work: Option<u64>, marks: Marks) {
        let (row, ns) = (&mut self.row, time.duration_ns());
        row.total_ns = row.total_ns.saturating_add(ns);
        if calls == 1 {
            row.durations.record(ns);
        }
        if self.first.is_none_or(|(start, _)| time.start < start) {
            self.first = Some((time.start, (calls == 1).then_some(ns)));
        }
        if let Some(work) = work {
            self.timed_work = self.timed_work.saturating_add(work);
            self.timed_work_ns = self.timed_work_ns.saturating_add(ns);
        }
        if marks != Marks::NONE {
            let marked = |mark, amount| if marks.contains(mark) { amount } else { 0 };
            row.serialised += marked(Marks::SERIALISED, calls);
            row.approximate += marked(Marks::APPROXIMATE, calls);
            row.inside_pass_ns = row.inside_pass_ns.saturating_add(marked(Marks::INSIDE_PASS, ns));
        }
    }

    /// Takes out of the total the zones of the same name inside this one, which was just counted.
    /// They stay in it if this one has no time.
    pub fn count_recursion_once(&mut self, queue: usize, zone: &Span<'_, HostNs>) {
        let recursion = &mut self.recursion;
        recursion.last_ns = recursion.pending.close(queue as u64, zone).min(self.row.total_ns);
        recursion.ns = recursion.ns.saturating_add(recursion.last_ns);
        self.row.total_ns -= recursion.last_ns;
        if let Some((_, total)) = self.ranks.last_mut() {
            *total = total.saturating_sub(recursion.last_ns);
        }
    }

    /// What [`Self::count_recursion_once`] last took out.
    pub fn last_recursion_ns(&self) -> u64 {
        self.recursion.last_ns
    }

    /// Lets a span that was timed by chance stand for those that were not.
    pub fn weigh(&mut self, span: &Span<'_, HostNs>) {
        let Ok(time) = span.time else { return };
        let (ns, weight) = (time.duration_ns(), 1.0 / f64::from(span.chance) - 1.0);
        if span.calls() == 1 {
            self.owed_calls += weight;
            let before = self.row.durations.len();
            self.row.durations.repeat(ns, self.owed_calls as u32);
            self.weighted_calls += self.row.durations.len() - before;
            self.owed_calls = self.owed_calls.fract();
        }
        if let Some(work) = span.launch.work {
            self.weighted_work.0 += weight * work as f64;
            self.weighted_work.1 += weight * ns as f64;
        }
        // An earlier call may have gone untimed.
        if self.first.is_some_and(|(start, _)| start == time.start) {
            self.first = Some((time.start, None));
        }
    }

    /// Notes that executions which were counted have no time.
    pub fn miss(&mut self, calls: u64, reason: Option<Missing>) {
        self.row.missing += calls;
        self.row.unbracketed += if reason == Some(Missing::NotBracketed) { calls } else { 0 };
        self.row.unsampled += if reason == Some(Missing::NotSampled) { calls } else { 0 };
    }

    /// Adds to the total of a rank.
    #[inline]
    pub fn time_of_rank(&mut self, rank: u32, ns: u64) {
        match self.ranks.last_mut() {
            Some((last, total)) if *last == rank => *total = total.saturating_add(ns),
            _ => self.ranks.push((rank, ns)),
        }
    }

    /// Adds a counter's value for `calls` executions, which took `ns`.
    pub fn measure(&mut self, index: usize, amount: f64, calls: u64, ns: Option<u64>) {
        let place = self.counters.iter().position(|known| known.index == index);
        let place = place.unwrap_or_else(|| {
            self.counters.push(Measured { index, ..Measured::default() });
            self.counters.len() - 1
        });
        let known = &mut self.counters[place];
        (known.sum, known.calls) = (known.sum + amount, known.calls + calls);
        known.lacks_times |= ns.is_none();
        if let (Some(ns), 1) = (ns, calls) {
            known.profile.add(ns, 1);
        }
        known.ns = known.ns.saturating_add(ns.unwrap_or(0));
        known.sum_by_ns += amount / calls.max(1) as f64 * ns.unwrap_or(0) as f64;
    }

    /// The finished row.
    pub fn finish(self, counters: &[Counter]) -> Row {
        let mut row = self.row;
        let (timed, durations): (_, &Histogram) = (row.timed(), &row.durations);
        // The mean and the self time are those of every call, nested in its own name or not.
        let calls_ns = row.total_ns.saturating_add(self.recursion.ns);
        row.mean_ns = calls_ns.checked_div(timed);
        row.percentile_calls = durations.len() - self.weighted_calls;
        (row.p50_ns, row.p99_ns) = (durations.percentile(50), durations.percentile(99));
        (row.min_ns, row.max_ns) = (durations.min(), durations.max());
        row.first_ns = self.first.and_then(|(_, ns)| ns);
        row.steady_mean_ns =
            row.first_ns.and_then(|first| calls_ns.saturating_sub(first).checked_div(timed - 1));
        row.work = (!self.is_work_unknown && row.calls > 0).then_some(self.work);
        row.work_per_second = (self.timed_work_ns > 0).then(|| {
            let (work, ns) = self.weighted_work;
            (self.timed_work as f64 + work) * 1e9 / (self.timed_work_ns as f64 + ns)
        });
        row.self_ns = row.self_ns.map(|_| calls_ns.saturating_sub(self.nested_ns));
        row.straggler = straggler(&self.ranks);
        // The commands of a queue, process or frame are too unlike for some to stand for the rest.
        let is_one_thing = matches!(row.kind, RowKind::Of(kind) if kind != Kind::Frame);
        let mut all_calls = TimeProfile::default();
        if !self.counters.is_empty() {
            row.durations.values().into_iter().for_each(|(ns, calls)| all_calls.add(ns, calls));
        }
        for Measured { index, sum, calls, ns, lacks_times, sum_by_ns, profile } in self.counters {
            let (counter, mean) = (&counters[index], sum / calls.max(1) as f64);
            let name = || counter.name.clone();
            row.counters.insert(name(), if counter.averaged { mean } else { sum });
            if !counter.averaged && calls < row.calls {
                let estimated_total =
                    (is_one_thing && !row.overflow).then_some(mean * row.calls as f64);
                let partial = PartialCounter { measured: calls, sum, mean, estimated_total };
                row.partial_counters.insert(name(), partial);
            }
            row.measured.insert(name(), calls);
            row.unrepresented.insert(name(), profile.distance(&all_calls));
            row.measured_ns.extend((!lacks_times).then(|| (name(), ns)));
            let over_time = if ns > 0 { sum_by_ns / ns as f64 } else { mean };
            row.counter_means.insert(name(), [mean, over_time]);
        }
        row
    }
}

fn straggler(parts: &[(u32, u64)]) -> Option<Straggler> {
    let mut totals = BTreeMap::<u32, u128>::new();
    for &(rank, ns) in parts {
        *totals.entry(rank).or_default() += u128::from(ns);
    }
    let (&rank, &total) = totals.iter().rev().max_by_key(|(_, total)| **total)?;
    (totals.len() > 1).then(|| Straggler {
        rank,
        total_ns: total as u64,
        mean_total_ns: (totals.values().sum::<u128>() / totals.len() as u128) as u64,
        ranks: totals.len() as u32,
    })
}
