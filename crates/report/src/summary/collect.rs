//! Counting events into a summary.

use super::background::BackgroundSorter;
use super::rows::{NO_ROW, Rows};
use super::runs::Piece;
use super::sweep::{Role, Sweep};
use super::{
    Frames, Gap, GroupBy, Histogram, InFlight, MissingTimes, ProcessSummary, Row, Summary, Track,
};
use crate::{Error, Input, Source};
use std::collections::BTreeMap;
use warpglass_trace::{
    Api, Counter, Event, Frame, HostKind, HostNs, HostSpan, Kind, Launch, Marks, Missing,
    NameSource, Sample, Span,
};

/// How many entries of unfinished work are kept for each queue, and in all.
const IN_FLIGHT_A_QUEUE: usize = 8;
const IN_FLIGHT_IN_ALL: usize = 64;

/// How many executions a span stands for.
#[inline]
pub fn calls_of(span: &Span<'_, HostNs>) -> u64 {
    let is_container = matches!(span.kind, Kind::Group | Kind::Pass | Kind::Zone | Kind::Submit);
    if is_container && span.time != Err(Missing::InFlight) { 1 } else { span.count.into() }
}

/// Makes a [`Summary`] from the events of a visit, for callers that have other uses for them too.
pub struct Collector<'a> {
    input: &'a Input,
    summary: Summary,
    rows: Rows<'a>,
    sorter: BackgroundSorter,
    source: usize,
    /// By queue: whether it has any span, and whether it has a timed one other than zones.
    is_used: Vec<bool>,
    has_work: Vec<bool>,
    /// For the current stream, by id: positions in the summary's counters and tracks.
    counters: Vec<Option<usize>>,
    tracks: Vec<Option<usize>>,
    missing: BTreeMap<Missing, u64>,
    frame_times: Histogram,
    frames_ns: u64,
    slowest_frame: u64,
}

impl<'a> Collector<'a> {
    /// Starts a summary of `input`.
    pub fn new(input: &'a Input, by: GroupBy) -> Self {
        Self {
            input,
            summary: Summary { by, ..Summary::default() },
            rows: Rows::new(input, by),
            sorter: BackgroundSorter::default(),
            source: usize::MAX,
            is_used: vec![false; input.queues().len()],
            has_work: vec![false; input.queues().len()],
            counters: Vec::new(),
            tracks: Vec::new(),
            missing: BTreeMap::new(),
            frame_times: Histogram::default(),
            frames_ns: 0,
            slowest_frame: 0,
        }
    }

    /// Counts an event that [`Input::visit`] gave.
    #[inline(always)]
    pub fn add(&mut self, source: &Source<'a>, event: Event<'_>) -> Result<(), Error> {
        if source.index() != self.source {
            self.begin(source);
        }
        match event {
            Event::Span(span) => return self.span(source, span).map_err(Error::Scratch),
            Event::Host(span) => self.host(span),
            Event::Frame(frame) => self.frame(source, frame),
            Event::Sample(sample) => self.sample(source, sample),
            _ => {}
        }
        Ok(())
    }

    #[cold]
    fn begin(&mut self, source: &Source<'_>) {
        self.source = source.index();
        self.rows.begin(source);
        self.counters = vec![None; source.catalog().counters().len()];
        self.tracks = self.counters.clone();
    }

    fn span(&mut self, source: &Source<'a>, span: &Span<'_, HostNs>) -> std::io::Result<()> {
        let queue = source.queue_index(span.queue);
        self.is_used[queue] = true;
        let role = match span.kind {
            Kind::Zone => Role::Zone,
            Kind::Submit if span.members.is_empty() => Role::Envelope,
            Kind::Copy | Kind::Map => Role::Copy,
            _ => Role::Kernel,
        };
        let row = match self.summary.by {
            GroupBy::Queue | GroupBy::Process | GroupBy::Frame => {
                self.count_by_place(queue, span, role)
            }
            _ => self.count_by_name(source, self.input.queues()[queue].api, span, role),
        };
        let time = match span.time {
            Ok(time) => time,
            Err(reason) => {
                self.without_time(source, span, role, reason);
                return Ok(());
            }
        };
        self.has_work[queue] |= role != Role::Zone;
        if matches!(role, Role::Kernel | Role::Copy) && !span.marks.contains(Marks::INSIDE_PASS) {
            self.summary.total_ns = self.summary.total_ns.saturating_add(time.duration_ns());
        }
        let (start, end) = (time.start.0, time.end.0.max(time.start.0));
        self.sorter.push(Piece { start, end, row, lane: role.on(queue) })
    }

    #[inline]
    fn count_by_name(
        &mut self,
        source: &Source<'a>,
        api: Api,
        span: &Span<'_, HostNs>,
        role: Role,
    ) -> u32 {
        let row = match (role, span.kernel) {
            (Role::Envelope, _) => return NO_ROW,
            (Role::Zone, _) | (_, None) => {
                let (row, outer) = self.rows.of_zone(api, span.zones, source.name_of(span));
                if let (Some(outer), Ok(time)) =
                    (self.rows.tallies.get_mut(outer as usize), span.time)
                {
                    outer.nested_ns = outer.nested_ns.saturating_add(time.duration_ns());
                }
                let own = &mut self.rows.tally(row).row;
                if let Some(id) = span.kernel.filter(|_| own.calls == 0 && !own.overflow) {
                    own.attributes.clone_from(&source.catalog().kernel(id).attributes);
                }
                row
            }
            (_, Some(kernel)) => self.rows.of_kernel(source, api, kernel, &span.launch),
        };
        let (tally, calls) = (self.rows.tally(row), calls_of(span));
        tally.count(calls, &span.launch);
        match span.time {
            Ok(time) if calls > 0 => {
                tally.time(calls, time, span.launch.work, span.marks);
                if let Some(rank) = source.process().rank {
                    tally.time_of_rank(rank, time.duration_ns());
                }
            }
            _ => tally.row.missing += calls,
        }
        for &(id, value) in span.counters.iter().filter(|(_, value)| value.is_finite()) {
            let (counter, known) = (source.catalog().counter(id), &mut self.summary.counters);
            let Some(index) = self.counters.get_mut(id.0 as usize) else { continue };
            let index = *index.get_or_insert_with(|| {
                position_or_push(
                    known,
                    |other| other.name == counter.name,
                    || Counter { device: None, ..counter.clone() },
                )
            });
            tally.measure(index, &known[index], value, calls);
        }
        for member in span.members.iter().filter(|member| source.selects(member.kernel)) {
            let member_row = self.rows.of_kernel(source, api, member.kernel, &member.launch);
            let tally = self.rows.tally(member_row);
            tally.count(member.count.into(), &member.launch);
            let untimed =
                if span.time.is_ok() { &mut tally.row.grouped } else { &mut tally.row.missing };
            *untimed += u64::from(member.count);
        }
        row
    }

    /// Here every command is a call, and a group's or pass's time is that of its members.
    fn count_by_place(&mut self, queue: usize, span: &Span<'_, HostNs>, role: Role) -> u32 {
        let row = self.rows.of_place(queue, span.frame);
        if matches!(role, Role::Zone | Role::Envelope) {
            return row;
        }
        let calls = commands_of(span);
        let tally = self.rows.tally(row);
        tally.count(calls, &Launch::default());
        match span.time {
            Ok(_) if span.marks.contains(Marks::INSIDE_PASS) => {}
            Ok(time) => tally.time(calls, time, None, span.marks),
            Err(_) => tally.row.missing += calls,
        }
        row
    }

    fn without_time(
        &mut self,
        source: &Source<'_>,
        span: &Span<'_, HostNs>,
        role: Role,
        reason: Missing,
    ) {
        if role == Role::Envelope {
            return;
        }
        *self.missing.entry(reason).or_default() += commands_of(span).max(1);
        if role == Role::Zone || !matches!(reason, Missing::InFlight | Missing::DeviceLost) {
            return;
        }
        let (queue, pid) = (&source.catalog().queue(span.queue).name, source.process().pid);
        let own = span.members.is_empty().then(|| (source.name_of(span), calls_of(span)));
        let members = span
            .members
            .iter()
            .map(|member| (source.kernel_name(member.kernel), member.count.into()));
        for (name, count) in own.into_iter().chain(members) {
            let list = &mut self.summary.in_flight;
            let is_here = |entry: &InFlight| entry.pid == pid && entry.queue == *queue;
            let has_room = list.len() < IN_FLIGHT_IN_ALL
                && list.iter().filter(|entry| is_here(entry)).count() < IN_FLIGHT_A_QUEUE;
            match list.iter_mut().find(|entry| is_here(entry) && entry.name == name) {
                Some(entry) => entry.count += count,
                None if has_room => {
                    let (name, queue) = (name.to_owned(), queue.clone());
                    let zones = span.zones.iter().map(str::to_owned).collect();
                    list.push(InFlight { name, count, queue, pid, zones, reason });
                }
                None => {}
            }
        }
    }

    fn host(&mut self, span: &HostSpan<'_>) {
        let host = &mut self.summary.host;
        let (calls, ns) = match span.kind {
            HostKind::Wait => (&mut host.waits, &mut host.wait_ns),
            HostKind::Compile => (&mut host.compiles, &mut host.compile_ns),
            HostKind::Submit => (&mut host.submits, &mut host.submit_ns),
            _ => return,
        };
        (*calls, *ns) = (*calls + 1, ns.saturating_add(span.time.duration_ns()));
    }

    fn frame(&mut self, source: &Source<'_>, frame: Frame) {
        let ns = frame.time.duration_ns();
        if self.frame_times.max() < Some(ns) {
            self.slowest_frame = frame.index;
        }
        self.frame_times.record(ns);
        self.frames_ns = self.frames_ns.saturating_add(ns);
        if self.summary.by == GroupBy::Frame {
            let row = self.rows.of_place(source.queue_index(frame.queue), Some(frame.index));
            let total = self.rows.tally(row).row.frame_ns.get_or_insert(0);
            *total = total.saturating_add(ns);
        }
    }

    fn sample(&mut self, source: &Source<'_>, Sample { counter: id, value, .. }: Sample) {
        let index = self.tracks.get_mut(id.0 as usize);
        let Some(index) = index.filter(|_| value.is_finite()) else { return };
        let (Counter { name, unit, .. }, tracks) =
            (source.catalog().counter(id), &mut self.summary.tracks);
        let new =
            || Track { name: name.clone(), unit: unit.clone(), samples: 0, min: value, max: value };
        let index = *index
            .get_or_insert_with(|| position_or_push(tracks, |track| track.name == *name, new));
        let track = &mut tracks[index];
        (track.samples, track.min, track.max) =
            (track.samples + 1, track.min.min(value), track.max.max(value));
    }

    /// The summary, given the damage that the visit returned.
    pub fn finish(self, damage: Vec<warpglass_trace::Damage>) -> Result<Summary, Error> {
        let (input, mut summary) = (self.input, self.summary);
        let mut sweep = Sweep::new(input, &self.has_work, self.rows.tallies.len());
        self.sorter.drain(|piece| sweep.add(piece)).map_err(Error::Scratch)?;
        (summary.wall_ns, summary.busy_ns) = (sweep.wall_ns(), sweep.busy.ns);
        summary.idle_ns = summary.wall_ns - summary.busy_ns;
        summary.start_ns = input.start().0;
        let is_whole = input.start().0 != 0 && input.filter().is_empty();
        summary.startup_ns = sweep
            .first_start
            .filter(|_| is_whole)
            .map(|first| first.saturating_sub(input.start().0));

        let tallies = self.rows.tallies.into_iter().zip(&sweep.rows);
        summary.rows = tallies
            .map(|(tally, busy)| Row { busy_ns: busy.ns, ..tally.finish(&summary.counters) })
            .collect();
        for row in &mut summary.rows {
            let is_symbol = row.name_source == Some(NameSource::Symbol);
            row.short_name =
                if is_symbol { input.short_name(&row.name) } else { &row.name }.to_owned();
        }
        summary.idle = sweep.idle();
        // What such a filter leaves out would pass for idle time.
        summary.idle.bound_by.take_if(|_| input.filter().picks_work());
        let name = |row: u32| summary.rows.get(row as usize).map(|row| row.short_name.clone());
        let gaps = sweep.longest.iter().map(|gap| Gap {
            start_ns: gap.start,
            duration_ns: gap.ns,
            after: name(gap.after),
            before: name(gap.before),
        });
        summary.idle.longest = gaps.collect();
        super::order_rows(&mut summary.rows, summary.by);

        let used = input
            .queues()
            .iter()
            .zip(self.is_used)
            .filter_map(|(queue, is_used)| is_used.then_some(queue));
        let (devices, processes): (std::collections::BTreeSet<_>, std::collections::BTreeSet<_>) =
            used.map(|queue| (queue.device, queue.process)).unzip();
        summary.devices = devices.into_iter().map(|index| input.devices()[index].clone()).collect();
        let describe = |index: usize| ProcessSummary {
            process: input.processes()[index].clone(),
            busy_ns: sweep.processes[index].ns,
        };
        summary.processes = processes.into_iter().map(describe).collect();
        summary.processes.sort_by_key(|entry| entry.process.rank);

        let times = &self.frame_times;
        summary.frames = times.max().map(|max_ns| Frames {
            count: times.len(),
            mean_ns: self.frames_ns / times.len(),
            p50_ns: times.percentile(50).unwrap_or(max_ns),
            p99_ns: times.percentile(99).unwrap_or(max_ns),
            max_ns,
            slowest: self.slowest_frame,
        });
        let memory = summary.tracks.iter().find(|track| track.name == Counter::MEMORY_ALLOCATED);
        summary.peak_memory_bytes = memory.map(|track| track.max as u64);
        summary.missing = self
            .missing
            .into_iter()
            .map(|(reason, count)| MissingTimes { reason, count })
            .collect();
        summary.damage = damage.into_iter().map(|damage| damage.0).collect();
        super::recording::describe(input, &mut summary);
        Ok(summary)
    }
}

/// The commands that a span is the only record of.
fn commands_of(span: &Span<'_, HostNs>) -> u64 {
    match span.kind {
        Kind::Group | Kind::Pass | Kind::Submit
            if span.time != Err(Missing::InFlight) || !span.members.is_empty() =>
        {
            span.members.iter().map(|member| u64::from(member.count)).sum()
        }
        _ => calls_of(span),
    }
}

fn position_or_push<T>(
    list: &mut Vec<T>,
    is_it: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> usize {
    list.iter().position(is_it).unwrap_or_else(|| {
        list.push(new());
        list.len() - 1
    })
}
