//! Turning a context's log into spans, on the collector thread. Nothing here calls the driver.

use crate::capture;
use crate::log::{Begin, Draw, Op, Origin, Stamp, Timing};
use crate::names::PassNames;
use crate::recorder::{Recorder, SharedContext};
use std::collections::VecDeque;
use std::sync::Arc;
use warpglass_recorder::clock::{Reading, Schedule};
use warpglass_recorder::draw_sampler::DrawSampler;
use warpglass_recorder::ranges::python;
use warpglass_recorder::{GroupNames, Tally};
use warpglass_runtime::lock;
use warpglass_trace::clock::LiveClock;
use warpglass_trace::{
    Clock, ClockId, EventWriter, HostNs, Interval, Kernel, KernelId, Kind, Launch, Marks, Member,
    Missing, NameSource, QueueId, Span, Ticks, TimedDraws, Zones,
};

/// A pass waits this long to learn whether its debug group holds another.
const NAMING_PATIENCE_NS: u64 = 1_000_000_000;

type Time = Result<Ticks, Missing>;

pub struct Writer {
    pub context: SharedContext,
    recorder: &'static Recorder,
    /// The context gives these ids with its first work.
    queue: QueueId,
    clock: (ClockId, LiveClock),
    has_worked: bool,
    /// Whether a timestamp has agreed with the clock's readings. If the first does not, they are unused.
    readings_agree: Option<bool>,
    /// The log from the first entry whose timestamp has not been read.
    ops: VecDeque<Op>,
    draws: VecDeque<Draw>,
    stamps: VecDeque<Time>,
    spare: (Vec<Op>, Vec<Draw>, Vec<Stamp>, Vec<Reading>),
    /// The last two timestamps.
    previous: Time,
    now: Time,
    open: Option<Open>,
    /// The commands of the open work, the kind of the last, and those of them that follow the last split.
    members: Tally,
    kind: Kind,
    recent: Tally,
    /// The runs of draws of the open pass that have been timed, and the passes' time in this batch.
    timed_draws: Vec<TimedDraws>,
    batch_ns: u64,
    sampler: Option<Arc<DrawSampler>>,
    path: Zones,
    zones: Vec<Zone>,
    passes: PassNames,
    groups: GroupNames,
}

struct Open {
    begin: Begin,
    pass: Option<KernelId>,
    start: Time,
    commands: u32,
    /// The run of draws that is being timed: its program, its start and its draws so far.
    run: Option<(KernelId, Ticks, u32)>,
}

struct Zone {
    origin: Origin,
    /// The start, submission and frame of its first work.
    first: Option<(Time, u64, Option<u64>)>,
    commands: u32,
    /// Whether it holds a pass, a dispatch or another zone.
    is_shared: bool,
    is_bracketed: bool,
}

impl Writer {
    pub fn new(recorder: &'static Recorder, context: SharedContext, clock: &Clock) -> Self {
        let sampler = lock(&context).runs.as_ref().map(|runs| Arc::clone(&runs.sampler));
        Self {
            context,
            recorder,
            queue: QueueId::default(),
            clock: (ClockId::default(), LiveClock::new(clock)),
            has_worked: false,
            readings_agree: None,
            ops: VecDeque::new(),
            draws: VecDeque::new(),
            stamps: VecDeque::new(),
            spare: Default::default(),
            previous: Err(Missing::NotReported),
            now: Err(Missing::NotReported),
            open: None,
            members: Tally::default(),
            kind: Kind::Other,
            recent: Tally::default(),
            timed_draws: Vec::new(),
            batch_ns: 0,
            sampler,
            path: Zones::new(),
            zones: Vec::new(),
            passes: PassNames::default(),
            groups: GroupNames::default(),
        }
    }

    /// Writes the work whose times are known, and lists the rest as pending. Unless `is_final`, a pass
    /// may be put off until its name is certain.
    pub fn write(&mut self, events: &mut EventWriter, is_final: bool) {
        let mut has_changed = self.take_log();
        while let Some(op) = self.ops.front() {
            let wrapped = match op {
                Op::Stamp if self.stamps.is_empty() => break,
                Op::Begin(Begin { pass: Some(_), origin, frame, .. }) => {
                    match self.is_alone_in_zone(*frame) {
                        None if !is_final
                            && HostNs::now().since(origin.at) < NAMING_PATIENCE_NS =>
                        {
                            break;
                        }
                        answer => answer == Some(true),
                    }
                }
                _ => false,
            };
            let Some(op) = self.ops.pop_front() else { break };
            self.follow(events, op, wrapped);
            has_changed = true;
        }
        if has_changed {
            self.list_pending(events);
        }
        if self.has_worked && self.ops.is_empty() && self.open.is_none() {
            python::write_finished(self.queue, events);
        }
    }

    /// Whether work of the trace that is being written has no span yet.
    pub fn has_pending(&self) -> bool {
        let waiting = self
            .ops
            .iter()
            .filter_map(|op| if let Op::Begin(begin) = op { Some(begin) } else { None });
        let mut all = self.open.iter().map(|open| &open.begin).chain(waiting);
        all.any(|begin| self.is_wanted(&begin.origin))
    }

    fn is_wanted(&self, origin: &Origin) -> bool {
        origin.is_wanted(self.recorder.session.settings())
    }

    fn write_span(&self, events: &mut EventWriter, origin: &Origin, span: &Span<'_, Ticks>) {
        match origin.zones {
            _ if !self.is_wanted(origin) => return,
            Some(zones) => zones.write(span, events),
            None => events.span(span),
        }
        let monitor =
            self.recorder.monitor.filter(|it| it.needs_times() && span.kind != Kind::Zone);
        monitor.inspect(|monitor| capture::measured(monitor, &self.recorder.names, span));
    }

    /// Comes after the last span of some work or of a zone.
    fn leave(&self, events: &mut EventWriter, origin: &Origin) {
        origin.zones.inspect(|zones| zones.end(self.queue, events));
    }

    /// Empties the context, and says whether it had anything new.
    fn take_log(&mut self) -> bool {
        let (mut ops, mut draws, mut stamps, mut readings) = std::mem::take(&mut self.spare);
        let (schedule, dropped) = {
            let context = &mut *lock(&self.context);
            context.log_plain_draws();
            (self.queue, self.clock.0) = context.ids.unwrap_or_default();
            self.has_worked = context.ids.is_some();
            std::mem::swap(&mut context.log, &mut ops);
            std::mem::swap(&mut context.draws, &mut draws);
            std::mem::swap(&mut context.timer.times.stamps, &mut stamps);
            std::mem::swap(&mut context.timer.times.readings, &mut readings);
            (context.timer.times.schedule, std::mem::take(&mut context.dropped))
        };
        let (stream, has_news) = (self.recorder.session.stream(), !ops.is_empty());
        stream.loss(dropped, "the program's commands came faster than they could be stored");
        for Reading { raw, when } in
            readings.drain(..).filter(|_| self.readings_agree != Some(false))
        {
            stream.clock_sample(self.clock.0, self.clock.1.observe(raw, when));
        }
        for Stamp { raw, when } in stamps.drain(..) {
            let time = raw.and_then(|raw| self.place(Reading { raw, when }, schedule));
            self.stamps.push_back(time);
        }
        self.ops.extend(ops.drain(..));
        self.draws.extend(draws.drain(..));
        self.spare = (ops, draws, stamps, readings);
        has_news
    }

    fn place(&mut self, stamp: Reading, schedule: Schedule) -> Time {
        let (id, clock) = &mut self.clock;
        let extend = |clock: &LiveClock| {
            let possible = clock.possible(stamp.when).ok_or(Missing::NoClock)?;
            let ticks = clock.extend(stamp.raw, possible)?;
            if clock.could_wrap(ticks, possible.end) {
                Err(Missing::AmbiguousWrap)
            } else {
                Ok(ticks)
            }
        };
        let agree = schedule.is_calibrated()
            && *self
                .readings_agree
                .get_or_insert_with(|| extend(clock) != Err(Missing::Implausible));
        if !agree && let Some(sample) = Schedule::default().anchor_on_work(clock, stamp, None) {
            self.recorder.session.stream().clock_sample(*id, sample);
        }
        extend(clock)
    }

    /// Whether the pass that comes next is all that the innermost zone holds, but for clears and copies.
    /// `None` if the log does not tell yet.
    fn is_alone_in_zone(&self, frame: Option<u64>) -> Option<bool> {
        if self.zones.last().is_none_or(|zone| zone.is_shared) {
            return Some(false);
        }
        self.ops.iter().skip(1).find_map(|op| match op {
            Op::CloseZone => Some(true),
            Op::Begin(next) if next.pass.is_some() || next.frame != frame => Some(false),
            Op::OpenZone(..) | Op::Command(Kind::Dispatch, _) => Some(false),
            _ => None,
        })
    }

    fn follow(&mut self, events: &mut EventWriter, op: Op, is_wrapped: bool) {
        match op {
            Op::Stamp => {
                let time = self.stamps.pop_front().unwrap_or(Err(Missing::NotReported));
                self.advance(time);
            }
            Op::NoStamp(reason) => self.advance(Err(reason)),
            Op::Begin(begin) => self.begin(begin, is_wrapped),
            Op::Command(kind, member) => {
                self.recent.add(member);
                self.count_commands(kind, 1);
            }
            Op::Draws(count) => {
                self.draws.drain(..count as usize).for_each(|draw| self.recent.add(draw.member()));
                self.count_commands(Kind::Draw, count);
            }
            Op::Split => self.split(events),
            Op::RunStart(kernel) => {
                let run = self.now.ok().map(|start| (kernel, start, 0));
                self.open.iter_mut().for_each(|open| open.run = run);
            }
            Op::RunEnd(chance) => self.end_run(chance),
            Op::Batch(runs) => {
                let ns = std::mem::take(&mut self.batch_ns);
                self.sampler.iter().for_each(|sampler| sampler.observe(runs, ns));
            }
            Op::NotBefore(host) => self.delay_start(host),
            Op::End => self.end(events),
            Op::OpenZone(name, origin) => {
                self.share_zone();
                self.path.push(&name);
                self.zones.push(Zone {
                    origin,
                    first: None,
                    commands: 0,
                    is_shared: false,
                    is_bracketed: false,
                });
            }
            Op::CloseZone => self.close_zone(events, self.now),
        }
    }

    fn count_commands(&mut self, kind: Kind, count: u32) {
        self.kind = kind;
        if let Some(open) = &mut self.open {
            open.commands = open.commands.saturating_add(count);
            if let (Kind::Draw, Some((.., draws))) = (kind, &mut open.run) {
                *draws = draws.saturating_add(count);
            }
        }
        if kind == Kind::Dispatch {
            self.share_zone();
        }
    }

    fn advance(&mut self, time: Time) {
        self.previous = std::mem::replace(&mut self.now, time);
    }

    fn share_zone(&mut self) {
        self.zones.last_mut().into_iter().for_each(|zone| zone.is_shared = true);
    }

    fn begin(&mut self, begin: Begin, is_wrapped: bool) {
        let group = self.path.last().filter(|_| is_wrapped);
        let pass = (begin.pass.as_ref())
            .map(|pass| self.passes.kernel(&self.recorder.names, pass, group, begin.frame));
        if pass.is_some() {
            self.share_zone();
        }
        for zone in &mut self.zones {
            zone.first.get_or_insert((self.now, begin.submission, begin.frame));
            zone.is_bracketed |= begin.origin.timing != Timing::Counted(Missing::NotBracketed);
        }
        self.open = Some(Open { begin, pass, start: self.now, commands: 0, run: None });
    }

    /// Commands that have spans of their own keep their pass round them.
    fn delay_start(&mut self, host: HostNs) {
        if let Some(Open { start: Ok(start), commands, run, .. }) = &mut self.open
            && *commands == self.recent.count()
            && let Some(stamped) = self.now.ok().and_then(|now| self.clock.1.to_host(now))
        {
            start.0 += host.since(stamped);
            run.iter_mut().for_each(|(_, start, _)| start.0 += host.since(stamped));
        }
    }

    /// Equal times are a driver's way of saying that it has none inside a pass.
    fn end_run(&mut self, chance: f32) {
        if let Some((kernel, start, count @ 1..)) =
            self.open.as_mut().and_then(|open| open.run.take())
            && let Some(end) = self.now.ok().filter(|&end| end > start)
        {
            self.timed_draws.push(TimedDraws { kernel, count, ns: end.0 - start.0, chance });
        }
    }

    fn span<'a>(
        &self,
        open: &Open,
        kind: Kind,
        time: Result<Interval<Ticks>, Missing>,
    ) -> Span<'a, Ticks> {
        let mut span = timed_span(self.queue, kind, open.begin.origin.timing, time);
        span.caller = open.begin.caller;
        (span.submission, span.frame) = (Some(open.begin.submission), open.begin.frame);
        span
    }

    fn split(&mut self, events: &mut EventWriter) {
        let (Some(open), time) = (&self.open, between(self.previous, self.now)) else { return };
        // A tiling GPU gives one time for the whole pass.
        match self.recent.uniform().filter(|_| time.is_ok_and(|time| time.start < time.end)) {
            Some((kernel, launch)) => {
                let mut span = self.span(open, self.kind, time);
                (span.kernel, span.launch, span.count) =
                    (Some(kernel), launch, self.recent.count());
                span.marks = Marks::INSIDE_PASS.with_if(Marks::SERIALISED, true);
                span.zones = &self.path;
                self.write_span(events, &open.begin.origin, &span);
                self.recent.clear();
            }
            None => self.recent.move_to(&mut self.members),
        }
    }

    fn end(&mut self, events: &mut EventWriter) {
        let Some(open) = self.open.take() else { return };
        self.recent.move_to(&mut self.members);
        let mut span = self.span(&open, self.kind, between(open.start, self.now));
        (span.count, span.zones) = (open.commands, &self.path);
        let (names, members) = (&self.recorder.names, self.members.members());
        match (open.pass, self.members.uniform()) {
            (Some(_), _) => {
                (span.kind, span.kernel, span.members) = (Kind::Pass, open.pass, members);
                span.timed_draws = &self.timed_draws;
                self.batch_ns += span.time.map_or(0, |time| time.end.0 - time.start.0);
            }
            (None, Some((kernel, launch))) => (span.kernel, span.launch) = (Some(kernel), launch),
            (None, None) => {
                let define =
                    |name| names.define(Kernel::new(Kind::Group, name, NameSource::Command));
                let kernel = self.groups.kernel(members, |kernel| names.of(kernel), define);
                (span.kind, span.kernel, span.members) = (Kind::Group, Some(kernel), members);
            }
        }
        if open.commands > 0 {
            self.write_span(events, &open.begin.origin, &span);
        }
        self.leave(events, &open.begin.origin);
        self.members.clear();
        self.timed_draws.clear();
        self.zones
            .iter_mut()
            .for_each(|zone| zone.commands = zone.commands.saturating_add(open.commands));
    }

    fn close_zone(&mut self, events: &mut EventWriter, end: Time) {
        let Some(zone) = self.zones.pop() else { return };
        let time = match zone.first {
            _ if end == Err(Missing::Unclosed) => Err(Missing::Unclosed),
            None => Err(Missing::Empty),
            Some(_) if !zone.is_bracketed => Err(Missing::NotBracketed),
            Some((start, ..)) => between(start, end),
        };
        let mut span = timed_span(self.queue, Kind::Zone, zone.origin.timing, time);
        (span.count, span.zones) = (zone.commands, &self.path);
        if let Some((_, submission, frame)) = zone.first {
            // Under a budget the zone was chosen apart from its work, so it is a sample of its own.
            (span.submission, span.frame) =
                (Some(submission).filter(|_| span.chance >= 1.0), frame);
        }
        self.write_span(events, &zone.origin, &span);
        self.leave(events, &zone.origin);
        self.path.truncate(self.zones.len());
    }

    /// Writes the zones that the program has left open, unless work inside them is pending.
    pub fn close_zones(&mut self, events: &mut EventWriter) {
        while self.ops.is_empty() && self.open.is_none() && !self.zones.is_empty() {
            self.close_zone(events, Err(Missing::Unclosed));
        }
    }

    /// If the process is killed, these are counted as in flight.
    fn list_pending(&mut self, events: &mut EventWriter) {
        let single = |kernel| Member { kernel, count: 1, launch: Launch::default() };
        let mut pending = self.members.clone();
        self.recent.members().iter().for_each(|&member| pending.add(member));
        self.open.iter().filter_map(|open| open.pass).for_each(|pass| pending.add(single(pass)));
        let mut is_wanted =
            self.open.as_ref().is_some_and(|open| self.is_wanted(&open.begin.origin));
        if !is_wanted {
            pending.clear();
        }
        // Their sizes would only make the list long.
        let without_size = |member: Member| Member {
            launch: Launch { work: member.launch.work, ..Launch::default() },
            ..member
        };
        let mut first_draw = 0;
        for op in &self.ops {
            if let Op::Begin(begin) = op {
                is_wanted = self.is_wanted(&begin.origin);
            }
            match op {
                &Op::Draws(count) => {
                    let draws = self.draws.range(first_draw..first_draw + count as usize);
                    first_draw += count as usize;
                    if is_wanted {
                        draws.for_each(|draw| pending.add(without_size(draw.member())));
                    }
                }
                _ if !is_wanted => {}
                Op::Begin(Begin { pass: Some(pass), .. }) => {
                    pending.add(single(self.passes.provisional(&self.recorder.names, pass)));
                }
                Op::Command(_, member) => pending.add(without_size(*member)),
                _ => {}
            }
        }
        events.in_flight(self.queue, &self.path, pending.members());
    }
}

fn timed_span<'a>(
    queue: QueueId,
    kind: Kind,
    timing: Timing,
    time: Result<Interval<Ticks>, Missing>,
) -> Span<'a, Ticks> {
    let mut span = Span::new(queue, kind, None, time);
    match timing {
        Timing::Timed(chance) => span.chance = chance,
        Timing::Counted(reason) => span.time = Err(reason),
        Timing::Ignored => {}
    }
    span
}

fn between(start: Time, end: Time) -> Result<Interval<Ticks>, Missing> {
    let (start, end) = (start?, end?);
    if start <= end { Ok(Interval::new(start, end)) } else { Err(Missing::Implausible) }
}
