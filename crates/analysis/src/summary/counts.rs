//! Counting events into rows, wherever they come from.

use super::background::BackgroundSorter;
use super::barriers::Barriers;
use super::callers::Callers;
use super::overlap::Overlaps;
use super::pipelines::Pipelines;
use super::ranges::Ranges;
use super::rows::{KernelRows, NO_ROW, Rows};
use super::runs::Piece;
use super::sampling::Sampling;
use super::sweep::{Role, Sweep};
use super::{Frames, Gap, GroupBy, Idle, InFlight, MissingTimes, Row, RowKind, Summary, Track};
use crate::QueueInfo;
use crate::stacks::{Place, PlaceId};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use warpglass_trace::Histogram;
use warpglass_trace::{
    Api, Catalog, Counter, Event, Frame, HostKind, HostNs, HostSpan, KernelId, Kind, Launch, Marks,
    Missing, NameSource, QueueId, Sample, Span,
};

/// How many entries of unfinished work are kept for each queue, and in all.
const IN_FLIGHT_A_QUEUE: usize = 8;
const IN_FLIGHT_IN_ALL: usize = 64;

/// What gives meaning to the ids in an event.
pub trait StreamIds {
    fn catalog(&self) -> &Catalog;
    /// Its process's and a queue's positions among those of all streams.
    fn process_index(&self) -> usize;
    fn queue_index(&self, queue: QueueId) -> usize;
    fn process(&self) -> crate::ProcessInfo {
        crate::ProcessInfo::of(self.catalog().process())
    }
    /// A kernel's full name, demangled.
    fn kernel_name(&self, kernel: KernelId) -> Cow<'_, str>;
    /// The place in the user's code that launched a span.
    fn launcher(&self, _span: &Span<'_, HostNs>) -> PlaceId {
        PlaceId::NO_STACK
    }
    fn place(&self, _id: PlaceId) -> Option<&Place> {
        None
    }
}

/// Where the ids of one stream lead.
#[derive(Default)]
pub struct Ids {
    kernels: KernelRows,
    /// Positions in the summary's counters and tracks.
    counters: Vec<Option<usize>>,
    tracks: Vec<Option<usize>>,
}

/// What a queue has had.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Use {
    #[default]
    Nothing,
    Spans,
    /// A timed span other than a zone.
    Work,
}

/// A summary while it is being counted.
#[derive(Default)]
pub struct Counts {
    summary: Summary,
    rows: Rows,
    sorter: BackgroundSorter,
    /// By queue. It must have an entry for each that an event names.
    pub queues: Vec<Use>,
    pub sampling: Sampling,
    pub callers: Callers,
    ranges: Ranges,
    pipelines: Pipelines,
    /// Present from the first span that a shader timed.
    barriers: Option<Barriers>,
    /// For the current stream, as in [`Ids`].
    counters: Vec<Option<usize>>,
    tracks: Vec<Option<usize>>,
    missing: BTreeMap<Missing, u64>,
    /// By stream and swapchain.
    frames: BTreeMap<(usize, u32), FrameTimes>,
}

#[derive(Default)]
struct FrameTimes {
    times: Histogram,
    total_ns: u64,
    slowest: u64,
}

impl Counts {
    pub fn new(by: GroupBy) -> Self {
        Self {
            summary: Summary { by, ..Summary::default() },
            rows: Rows::new(by),
            ..Self::default()
        }
    }

    /// Turns to another stream, and gives back what is known of the one before.
    pub fn turn_to(&mut self, ids: Ids) -> Ids {
        Ids {
            kernels: std::mem::replace(&mut self.rows.known, ids.kernels),
            counters: std::mem::replace(&mut self.counters, ids.counters),
            tracks: std::mem::replace(&mut self.tracks, ids.tracks),
        }
    }

    /// Counts an event. Only the temporary file of a very large trace can fail.
    #[inline(always)]
    pub fn add(&mut self, stream: &impl StreamIds, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Span(span) => return self.span(stream, span).map(drop),
            Event::Host(span) => self.host(span),
            Event::Frame(frame) => self.frame(stream, frame),
            Event::Sample(sample) => self.sample(stream, sample),
            Event::Memory(_) | Event::Thread(_) => {}
        }
        Ok(())
    }

    /// Counts a span, and gives the number of its row.
    pub fn span(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>) -> io::Result<u32> {
        let (queue, role) = (stream.queue_index(span.queue), Role::of(span));
        let row = match self.summary.by.is_by_kernel() {
            true => self.count_by_name(stream, stream.catalog().queue(span.queue).api, span, role),
            false => self.count_by_place(stream, span, role),
        };
        if self.barriers.is_some() || span.marks.contains(Marks::SHADER_CLOCK) {
            self.follow_barriers(stream, span, row);
        }
        if span.chance < 1.0 && span.time != Err(Missing::NotSampled) {
            self.weigh(stream, span, row);
        }
        let time = match span.time {
            Ok(time) => time,
            Err(reason) => {
                self.count_unsampled_submits(span);
                self.without_time(stream, span, reason);
                return Ok(row);
            }
        };
        if self.queues[queue] != Use::Work {
            self.queues[queue] = if role == Role::Zone { Use::Spans } else { Use::Work };
        }
        if counts_in_total(span, role) {
            self.summary.total_ns = self.summary.total_ns.saturating_add(time.duration_ns());
        }
        let (start, end) = (time.start.0, time.end.0.max(time.start.0));
        self.sorter.push(Piece { start, end, row, queue_role: role.on(queue) })?;
        Ok(row)
    }

    /// The name of the row of a pass that has been counted.
    pub fn pass_name(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>) -> Option<&str> {
        let api = stream.catalog().queue(span.queue).api;
        let row = self.rows.of_pass(stream, api, span.kernel?, span);
        Some(&self.rows.tally(row).row).filter(|row| !row.overflow).map(|row| row.name.as_str())
    }

    /// Counts a zone that a thread opened in the row of its GPU times, and gives that row's number.
    pub fn host_zone(&mut self, api: Api, span: &HostSpan<'_>) -> u32 {
        let row = self.rows.of_host_zone(api, span.zones, span.name);
        let is_counted = self.summary.by != GroupBy::Zone && super::host::is_recursive(span);
        self.ranges.add_host(row, if is_counted { 0 } else { span.time.duration_ns() });
        row
    }

    #[inline(always)]
    fn count_by_name(
        &mut self,
        stream: &impl StreamIds,
        api: Api,
        span: &Span<'_, HostNs>,
        role: Role,
    ) -> u32 {
        let row = match (role, span.kernel) {
            (Role::Submission, _) => return NO_ROW,
            (Role::Zone, _) | (_, None) => self.zone_row(stream, api, span),
            (_, Some(pass)) if span.kind == Kind::Pass => {
                self.rows.of_pass(stream, api, pass, span)
            }
            (_, Some(kernel)) => self.rows.of_kernel(stream, api, kernel, &span.launch),
        };
        let (tally, calls) = (self.rows.tally(row), span.calls());
        tally.count(calls, &span.launch);
        match span.time {
            Ok(time) if calls > 0 => {
                tally.time(calls, time, span.launch.work, span.marks);
                if let Some(rank) = stream.catalog().process().rank {
                    tally.time_of_rank(rank, time.duration_ns());
                }
            }
            time => tally.miss(calls, time.err()),
        }
        if role != Role::Zone {
            let ns = span.time.ok().map(|time| time.duration_ns());
            self.callers.add(row, stream.launcher(span), calls, ns);
        } else {
            let queue = stream.queue_index(span.queue);
            tally.count_recursion_once(queue, span);
            if let (Ok(time), true) = (span.time, self.ranges.is_used()) {
                self.ranges.add_part(row, queue, time);
            }
        }
        if !span.counters.is_empty() {
            self.measure(stream, span, row, calls);
        }
        if !span.members.is_empty() {
            self.count_members(stream, api, span, row);
        }
        row
    }

    fn zone_row(&mut self, stream: &impl StreamIds, api: Api, span: &Span<'_, HostNs>) -> u32 {
        let (row, outer) = self.rows.of_zone(api, span.zones, stream.catalog().name_of(span));
        if let (Some(outer), Ok(time)) = (self.rows.tallies.get_mut(outer as usize), span.time) {
            outer.nested_ns = outer.nested_ns.saturating_add(time.duration_ns());
        }
        let own = &mut self.rows.tally(row).row;
        if let Some(id) = span.kernel.filter(|_| own.calls == 0 && !own.overflow) {
            own.attributes.clone_from(&stream.catalog().kernel(id).attributes);
        }
        row
    }

    fn count_members(
        &mut self,
        stream: &impl StreamIds,
        api: Api,
        span: &Span<'_, HostNs>,
        holder: u32,
    ) {
        let pass_time = span.time.ok().filter(|_| {
            span.kind == Kind::Pass && matches!(self.summary.by, GroupBy::Name | GroupBy::Shape)
        });
        for member in span.members {
            let row = self.rows.of_kernel(stream, api, member.kernel, &member.launch);
            let (tally, calls) = (self.rows.tally(row), member.count.into());
            tally.count(calls, &member.launch);
            self.callers.add(row, stream.launcher(span), calls, None);
            match span.time {
                Ok(_) => tally.row.grouped += calls,
                Err(reason) => tally.miss(calls, Some(reason)),
            }
            if pass_time.is_some() {
                self.pipelines.add_draws(holder, row, member.kernel, calls);
            }
        }
        pass_time
            .inspect(|time| self.pipelines.add_pass(holder, time.duration_ns(), span.timed_draws));
    }

    /// Here every command is a call, and a group's or pass's time is that of its members.
    #[inline(never)]
    fn count_by_place(
        &mut self,
        stream: &impl StreamIds,
        span: &Span<'_, HostNs>,
        role: Role,
    ) -> u32 {
        let row = self.rows.of_place(stream, span.queue, span.frame, stream.launcher(span));
        if matches!(role, Role::Zone | Role::Submission) {
            return row;
        }
        let calls = commands_of(span);
        let tally = self.rows.tally(row);
        tally.count(calls, &Launch::default());
        match span.time {
            Ok(_) if span.marks.contains(Marks::INSIDE_PASS) => {}
            Ok(time) => tally.time(calls, time, None, span.marks),
            Err(reason) => tally.miss(calls, Some(reason)),
        }
        self.measure(stream, span, row, calls);
        row
    }

    /// Adds the counters of a span that stands for `calls` of a row.
    fn measure(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>, row: u32, calls: u64) {
        let (catalog, known) = (stream.catalog(), &mut self.summary.counters);
        self.counters.resize(catalog.counters().len(), None);
        for &(id, value) in span.counters.iter().filter(|(_, value)| value.is_finite()) {
            let Some(index) = self.counters.get_mut(id.0 as usize) else { continue };
            let counter = catalog.counter(id);
            let new = || Counter { device: None, ..counter.clone() };
            let index = *index.get_or_insert_with(|| {
                position_or_push(known, |other| other.name == counter.name, new)
            });
            let amount = if known[index].averaged { value * calls as f64 } else { value };
            let ns = span.time.ok().map(|time| time.duration_ns());
            self.rows.tally(row).measure(index, amount, calls, ns);
        }
    }

    #[inline(never)]
    fn follow_barriers(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>, row: u32) {
        let (barriers, catalog) = (self.barriers.get_or_insert_default(), stream.catalog());
        if matches!(Role::of(span), Role::Kernel | Role::Copy) && self.summary.by.is_by_kernel() {
            let device = catalog.device(catalog.queue(span.queue).device);
            barriers.add(stream.queue_index(span.queue), device, row, span);
        }
    }

    /// Adds a span that was timed by chance to the sample.
    #[inline(never)]
    fn weigh(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>, row: u32) {
        let (role, is_by_kernel) = (Role::of(span), self.summary.by.is_by_kernel());
        let (queue, tallies) = (stream.queue_index(span.queue), &self.rows.tallies);
        self.sampling.is_used = true;
        let kind_of = |row: u32| tallies[row as usize].row.kind;
        let unit = self.sampling.unit(queue, span.submission, span.chance, kind_of);
        if let Ok(time) = span.time {
            let cover = if role == Role::Zone { &mut unit.zones } else { &mut unit.work };
            cover.add(time.start.0, time.end.0.max(time.start.0));
        }
        if role == Role::Submission || (role == Role::Zone && !is_by_kernel) {
            return;
        }
        unit.commands += budgeted_commands(stream, span) as f64;
        let ns = span.time.map_or(0.0, |time| time.duration_ns() as f64);
        let own_ns = if counts_in_total(span, role) { ns } else { 0.0 };
        let part = unit.part(row);
        part.own_ns += own_ns;
        if !is_by_kernel {
            (part.ns, part.calls) = (part.ns + own_ns, part.calls + commands_of(span) as f64);
            return;
        }
        let tally = self.rows.tally(row);
        part.ns += ns - tally.last_recursion_ns() as f64;
        part.calls += span.calls() as f64;
        tally.weigh(span);
        let api = stream.catalog().queue(span.queue).api;
        for member in span.members {
            let row = self.rows.of_kernel(stream, api, member.kernel, &member.launch);
            unit.part(row).calls += f64::from(member.count);
        }
    }

    /// An untimed command that belongs to no submission was a call of its own, which has no span.
    fn count_unsampled_submits(&mut self, span: &Span<'_, HostNs>) {
        if span.time == Err(Missing::NotSampled) && span.submission.is_none() {
            self.summary.host.submits += u64::from(span.count);
            self.summary.host.unsampled_submits += u64::from(span.count);
        }
    }

    /// Counts work that the filter leaves out. It is still part of what a budget sampled from.
    #[inline(never)]
    pub fn leave_out(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>) {
        self.count_unsampled_submits(span);
        if span.time == Err(Missing::NotSampled) {
            self.sampling.skip(span.kind, budgeted_commands(stream, span));
        } else if span.chance < 1.0 {
            let (queue, tallies) = (stream.queue_index(span.queue), &self.rows.tallies);
            let kind_of = |row: u32| tallies[row as usize].row.kind;
            let unit = self.sampling.unit(queue, span.submission, span.chance, kind_of);
            unit.commands += budgeted_commands(stream, span) as f64;
        }
    }

    fn without_time(&mut self, stream: &impl StreamIds, span: &Span<'_, HostNs>, reason: Missing) {
        let (queue, role) = (&mut self.queues[stream.queue_index(span.queue)], Role::of(span));
        if *queue == Use::Nothing {
            *queue = Use::Spans;
        }
        if role == Role::Submission {
            return;
        }
        *self.missing.entry(reason).or_default() += commands_of(span).max(1);
        if reason == Missing::NotSampled {
            self.sampling.skip_kept(span.kind, budgeted_commands(stream, span), span.submission);
        }
        if role == Role::Zone || !matches!(reason, Missing::InFlight | Missing::DeviceLost) {
            return;
        }
        let (queue, pid) =
            (&stream.catalog().queue(span.queue).name, stream.catalog().process().pid);
        let own = span.members.is_empty().then(|| (name_of(stream, span), span.calls()));
        let members = span
            .members
            .iter()
            .map(|member| (stream.kernel_name(member.kernel), member.count.into()));
        for (name, count) in own.into_iter().chain(members) {
            let list = &mut self.summary.in_flight;
            let is_here = |entry: &InFlight| entry.pid == pid && entry.queue == *queue;
            let has_room = list.len() < IN_FLIGHT_IN_ALL
                && list.iter().filter(|entry| is_here(entry)).count() < IN_FLIGHT_A_QUEUE;
            match list.iter_mut().find(|entry| is_here(entry) && entry.name == name) {
                Some(entry) => entry.count += count,
                None if has_room => {
                    let (name, queue) = (name.into_owned(), queue.clone());
                    let zones = span.zones.iter().map(str::to_owned).collect();
                    let code = reason.reason_code();
                    list.push(InFlight { name, count, queue, pid, zones, reason, code });
                }
                None => {}
            }
        }
    }

    fn host(&mut self, span: &HostSpan<'_>) {
        if span.submits() {
            self.sampling.submitted(span.submission, span.time.start.0);
        }
        let host = &mut self.summary.host;
        // A blocking read is a submission too, but its time is that of a wait.
        host.submits += u64::from(span.kind == HostKind::Wait && span.submits());
        let (calls, ns) = match span.kind {
            HostKind::Wait => (&mut host.waits, &mut host.wait_ns),
            HostKind::Compile => (&mut host.compiles, &mut host.compile_ns),
            HostKind::Submit => (&mut host.submits, &mut host.submit_ns),
            _ => return,
        };
        (*calls, *ns) = (*calls + 1, ns.saturating_add(span.time.duration_ns()));
    }

    fn frame(&mut self, stream: &impl StreamIds, frame: Frame) {
        let ns = frame.time.duration_ns();
        let frames = self.frames.entry((stream.catalog().index(), frame.swapchain)).or_default();
        if frames.times.max() < Some(ns) {
            frames.slowest = frame.index;
        }
        frames.times.record(ns);
        frames.total_ns = frames.total_ns.saturating_add(ns);
        if self.summary.by == GroupBy::Frame {
            let row = self.rows.of_place(stream, frame.queue, Some(frame.index), PlaceId::NO_STACK);
            // The windows of a process show their frames side by side.
            let longest = &mut self.rows.tally(row).row.frame_ns;
            *longest = Some(ns).max(*longest);
        }
    }

    fn sample(&mut self, stream: &impl StreamIds, Sample { counter: id, value, .. }: Sample) {
        self.tracks.resize(stream.catalog().counters().len(), None);
        let index = self.tracks.get_mut(id.0 as usize);
        let Some(index) = index.filter(|_| value.is_finite()) else { return };
        let (Counter { name, unit, .. }, tracks) =
            (stream.catalog().counter(id), &mut self.summary.tracks);
        let new =
            || Track { name: name.clone(), unit: unit.clone(), samples: 0, min: value, max: value };
        let index = *index
            .get_or_insert_with(|| position_or_push(tracks, |track| track.name == *name, new));
        let track = &mut tracks[index];
        (track.samples, track.min, track.max) =
            (track.samples + 1, track.min.min(value), track.max.max(value));
    }

    /// All of the summary that events alone tell, with its rows in the order of their numbers, and the
    /// sweep that it came from. Gaps that touch the `unobserved` times are not idle time.
    pub fn finish(
        mut self,
        queues: &[QueueInfo],
        unobserved: &[(u64, u64)],
        short_name: impl Fn(&str) -> String,
    ) -> io::Result<(Summary, Sweep)> {
        let (mut summary, (tallies, fallbacks)) = (self.summary, self.rows.finish());
        let has_work = self.queues.iter().map(|&used| used == Use::Work);
        let mut sweep = Sweep::new(queues, has_work, tallies.len());
        sweep.unobserved.extend(unobserved.iter().rev());
        sweep.overlaps = self.barriers.is_some().then(|| Overlaps::new(tallies.len()));
        self.sorter.drain(
            #[inline(always)]
            |piece| sweep.add(piece),
        )?;
        (summary.wall_ns, summary.busy_ns) = (sweep.wall_ns(), sweep.busy.ns);
        (summary.idle_ns, summary.unobserved_ns) =
            (summary.wall_ns - summary.busy_ns, sweep.unobserved_ns);

        summary.rows = (tallies.into_iter().zip(&sweep.rows))
            .map(|(tally, busy)| Row { busy_ns: busy.ns, ..tally.finish(&summary.counters) })
            .collect();
        for row in &mut summary.rows {
            let is_symbol = row.name_source == Some(NameSource::Symbol);
            row.short_name = if is_symbol { short_name(&row.name) } else { row.name.clone() };
        }
        if let Some((all, rows)) = sweep.overlaps.take().and_then(Overlaps::finish) {
            summary.overlap = Some(all);
            summary.rows.iter_mut().zip(rows).for_each(|(row, own)| row.overlap = own);
        }
        summary.lone_kernels = self.barriers.unwrap_or_default().finish(&summary.rows);
        summary.fallbacks = fallbacks;
        self.pipelines.finish(&mut summary.rows);
        self.sampling.finish(&mut summary, sweep.first_start);
        // Work that a budget left out would pass for idle time.
        if summary.estimate.is_none() {
            summary.idle = idle(&sweep, &summary.rows);
        }
        if let empty @ 1.. = self.ranges.finish(&mut summary.rows, summary.estimate.is_some()) {
            *self.missing.entry(Missing::Empty).or_default() += empty;
        }

        let busiest = self.frames.into_values().rev().max_by_key(|frames| frames.times.len());
        let FrameTimes { times, total_ns, slowest } = busiest.unwrap_or_default();
        summary.frames = times.max().map(|max_ns| Frames {
            count: times.len(),
            mean_ns: total_ns / times.len(),
            p50_ns: times.percentile(50).unwrap_or(max_ns),
            p99_ns: times.percentile(99).unwrap_or(max_ns),
            max_ns,
            slowest,
        });
        let memory = summary.tracks.iter().find(|track| track.name == Counter::MEMORY_ALLOCATED);
        summary.peak_memory_bytes = memory.map(|track| track.max as u64);
        summary.missing = self
            .missing
            .into_iter()
            .map(|(reason, count)| MissingTimes { reason, code: reason.reason_code(), count })
            .collect();
        Ok((summary, sweep))
    }
}

/// `rows` are in the order of their numbers.
fn idle(sweep: &Sweep, rows: &[Row]) -> Idle {
    let name = |row: u32| rows.get(row as usize).map(|row| row.short_name.clone());
    let gaps = sweep.longest.iter().map(|gap| Gap {
        start_ns: gap.start,
        duration_ns: gap.ns,
        after: name(gap.after),
        before: name(gap.before),
    });
    Idle { longest: gaps.collect(), ..sweep.idle() }
}

/// The calls that a span adds to the row of its queue, process, frame or caller, if its time counts there.
pub fn calls_by_place(span: &Span<'_, HostNs>) -> u64 {
    if counts_in_total(span, Role::of(span)) { commands_of(span).max(1) } else { 0 }
}

#[inline]
fn counts_in_total(span: &Span<'_, HostNs>, role: Role) -> bool {
    matches!(role, Role::Kernel | Role::Copy) && !span.marks.contains(Marks::INSIDE_PASS)
}

fn name_of<'a>(stream: &'a impl StreamIds, span: &Span<'a, HostNs>) -> Cow<'a, str> {
    span.kernel.map_or_else(|| stream.catalog().name_of(span).into(), |id| stream.kernel_name(id))
}

/// The commands of a span, counted alike whether it was timed or not.
fn budgeted_commands(stream: &impl StreamIds, span: &Span<'_, HostNs>) -> u64 {
    let is_command = |kind| !RowKind::Of(kind).holds_others();
    let members = span
        .members
        .iter()
        .filter(|member| is_command(stream.catalog().kernel(member.kernel).kind));
    let own = if is_command(span.kind) { span.count.into() } else { 0 };
    members.fold(own, |sum, member| sum + u64::from(member.count))
}

/// The commands that a span is the only record of.
fn commands_of(span: &Span<'_, HostNs>) -> u64 {
    match span.kind {
        Kind::Group | Kind::Pass | Kind::Submit
            if span.time != Err(Missing::InFlight) || !span.members.is_empty() =>
        {
            span.members.iter().map(|member| u64::from(member.count)).sum()
        }
        _ => span.calls(),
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
