//! Turning a queue's ops and timestamps into spans.

use super::clocked::OwnTime;
use super::derived::DerivedNames;
use super::draw_runs::DrawRuns;
use super::labels::{Labels, Origin, Time, Zone, between};
use crate::counters::{Totals, Values};
use crate::names::{PassContents, PassOrder, PassScope};
use crate::profiler::Profiler;
use crate::queue::Run;
use crate::recording::Op;
use std::sync::atomic::Ordering::Relaxed;
use warpglass_recorder::Tally;
use warpglass_recorder::ranges::python::InZones;
use warpglass_runtime::Detail;
use warpglass_trace::{
    EventWriter, Interval, KernelId, Kind, Launch, Marks, Member, Missing, QueueId, Span, Ticks,
    Zones,
};

/// What all of one execution's spans have in common.
#[derive(Clone, Copy)]
pub struct Context {
    pub submission: Option<u64>,
    pub caller: Option<warpglass_trace::Caller>,
    pub frame: Option<u64>,
    pub detail: Detail,
    pub chance: f32,
    /// False outside the window of time that is being recorded.
    pub is_wanted: bool,
    pub zones: Option<InZones>,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            submission: None,
            caller: None,
            frame: None,
            detail: Detail::Auto,
            chance: 1.0,
            is_wanted: true,
            zones: None,
        }
    }
}

/// Where spans go.
pub struct Sink<'a> {
    pub profiler: &'a Profiler,
    pub derived: &'a mut DerivedNames,
    pub writer: &'a mut EventWriter,
    pub queue: QueueId,
    pub context: Context,
}

impl Sink<'_> {
    #[inline]
    fn span<'a>(
        &self,
        kind: Kind,
        kernel: Option<KernelId>,
        time: Result<Interval<Ticks>, Missing>,
        zones: &'a Zones,
    ) -> Span<'a, Ticks> {
        let mut span = Span::new(self.queue, kind, kernel, time);
        let Context { submission, frame, chance, .. } = self.context;
        (span.submission, span.frame, span.chance, span.zones) = (submission, frame, chance, zones);
        span.caller = self.context.caller;
        span
    }

    #[inline]
    fn write(&mut self, span: &Span<'_, Ticks>) {
        match self.context.zones {
            _ if !self.context.is_wanted => {}
            Some(zones) => zones.write(span, self.writer),
            None => self.writer.span(span),
        }
        if let Some(capture) = &self.profiler.capture {
            capture.measured(&self.profiler.names, self.profiler.gpu.period_ns, span);
        }
    }

    pub fn zone(&mut self, zone: Zone<'_>) {
        let mut span = self.span(Kind::Zone, None, zone.time, zone.path);
        span.count = zone.commands.try_into().unwrap_or(u32::MAX);
        span.marks = Marks::NONE.with_if(Marks::APPROXIMATE, zone.is_approximate);
        if let (Some(sampler), Some([first, last])) = (&self.profiler.sampler, zone.origins) {
            sampler.saw_zone(first.reach, last.reach);
            match first.chance_with(last) {
                Some(chance) if zone.time != Err(Missing::NotSampled) => span.chance = chance,
                _ => (span.time, span.chance) = (Err(Missing::NotSampled), 1.0),
            }
        }
        self.write(&span);
    }
}

struct OpenPass {
    named: Option<KernelId>,
    contents: PassContents,
    scope: PassScope,
    start: Time,
    may_overlap: bool,
    commands: u32,
    is_over: bool,
}

/// One queue's state. It outlives executions, as labels and suspended passes do.
pub struct Resolver {
    pub labels: Labels,
    /// The interval at hand: its start, its commands, their kind, and the zones that hold them all.
    start: Time,
    pub commands: Tally,
    kind: Kind,
    zones: Zones,
    /// If it also holds dispatches that timed themselves: when the last of them ended.
    clocked_end: Option<Time>,
    totals: Totals,
    pass: Option<OpenPass>,
    /// The pass's commands that have no interval of their own, and its zones.
    pub pass_members: Tally,
    pass_zones: Zones,
    pass_order: PassOrder,
    draw_runs: DrawRuns,
    /// The submission, if the work of the interval at hand may have begun in the interval before.
    overlaps_in: Option<u64>,
    has_noted_overlap: bool,
    /// The command buffer at hand: its first and last timestamps, and its number of commands.
    buffer: Option<(Time, Time)>,
    buffer_commands: u32,
}

impl Resolver {
    pub fn new() -> Self {
        Self {
            labels: Labels::default(),
            start: Err(Missing::NotReported),
            commands: Tally::default(),
            kind: Kind::Other,
            zones: Zones::new(),
            clocked_end: None,
            totals: Totals::default(),
            pass: None,
            pass_members: Tally::default(),
            pass_zones: Zones::new(),
            pass_order: PassOrder::default(),
            draw_runs: DrawRuns::default(),
            overlaps_in: None,
            has_noted_overlap: false,
            buffer: None,
            buffer_commands: 0,
        }
    }

    /// Follows the ops in `range`, whose timestamps are `times` and whose records gave `own_times`.
    pub fn follow(
        &mut self,
        sink: &mut Sink<'_>,
        run: &Run,
        range: std::ops::Range<usize>,
        mut times: impl Iterator<Item = Time>,
        own_times: &[OwnTime],
        values: &Values,
    ) {
        let (recording, names) = (&*run.recording, &sink.profiler.names);
        let mut next_time = || times.next().unwrap_or(Err(Missing::NotReported));
        let (mut own_times, mut own_time) = (own_times.iter(), None);
        let origin = Origin::of(recording);
        self.labels.enter(origin);
        for index in range {
            match &recording.ops[index] {
                Op::Clock(_) => own_time = own_times.next().copied().flatten(),
                &Op::Measured(probe) => self.totals.expect(values, probe),
                Op::Command(command) => {
                    self.totals.command(command.kind);
                    let member = sink.derived.command(names, recording, index, command);
                    if let Some(pass) = &mut self.pass {
                        pass.commands += 1;
                        if command.kind == Kind::Draw {
                            pass.contents.draw(command.kernel);
                            self.draw_runs.draw(member.kernel);
                        }
                    }
                    match own_time.take() {
                        Some(time) => self.write_clocked(sink, member, time),
                        None => {
                            self.add(member);
                            self.kind = command.kind;
                        }
                    }
                    self.buffer_commands += 1;
                }
                // Where the shaders' times were of no use, the interval goes on to the next timestamp.
                Op::Barrier => {
                    if let Some(end) = self.clocked_end.filter(|_| self.commands.count() == 0) {
                        self.stamp(sink, end, true);
                    }
                }
                Op::Start(_) => self.stamp(sink, next_time(), false),
                Op::End(_) => self.stamp(sink, next_time(), true),
                &Op::Overlaps(may_overlap) => {
                    self.overlaps_in = may_overlap.then_some(run.submission)
                }
                Op::ZoneEnd(_) => self.labels.set_end(next_time()),
                // The draws of a recording that has run again after all are no random sample.
                Op::RunStart(_) => match (next_time(), recording.executions.load(Relaxed)) {
                    (time, 0 | 1) => self.draw_runs.start(time),
                    _ => self.draw_runs.start(Err(Missing::NotSampled)),
                },
                &Op::RunEnd(_, chance) => {
                    self.draw_runs.end(next_time(), chance, sink.profiler.gpu.period_ns)
                }
                &Op::OpenLabel(start, end) => {
                    self.labels.open(recording.label(start, end), false, |zone| sink.zone(zone))
                }
                Op::CloseLabel => self.labels.close(false, |zone| sink.zone(zone)),
                &Op::OpenPass(pass) => {
                    self.totals.open_pass();
                    self.pass = Some(OpenPass {
                        named: pass
                            .named
                            .or_else(|| sink.derived.labelled_pass(names, recording, index)),
                        contents: PassContents::new(pass.extent, pass.attachments),
                        scope: run.pass_scope(),
                        start: self.start,
                        may_overlap: self.take_overlap(sink),
                        commands: 0,
                        is_over: false,
                    });
                    self.pass_zones.clone_from(&self.labels.path);
                    // Loading and storing attachments is work that labels inside the pass do not hold.
                    self.labels.count_command();
                }
                Op::ClosePass => self.close_pass(sink),
                Op::Mark(..) => {}
            }
        }
    }

    #[inline]
    fn add(&mut self, member: Member) {
        if self.commands.count() == 0 {
            self.zones.clone_from(&self.labels.path);
        } else if self.zones != self.labels.path {
            self.zones.truncate(self.zones.shared_depth(&self.labels.path));
        }
        self.commands.add(member);
        self.labels.count_command();
    }

    /// Whether the work of the interval at hand may have begun in the one before, which the user is told.
    #[inline]
    fn take_overlap(&mut self, sink: &Sink<'_>) -> bool {
        let may_overlap =
            self.overlaps_in.is_some() && self.overlaps_in.take() == sink.context.submission;
        if may_overlap && !std::mem::replace(&mut self.has_noted_overlap, true) {
            let message = "This GPU starts a pass or draw before the work ahead of it has ended, unless a barrier lies between. Such work is marked approximate, because its time is only what it added.";
            sink.profiler.session.stream().note("overlap-across-timestamps", message);
        }
        may_overlap
    }

    fn write_clocked(
        &mut self,
        sink: &mut Sink<'_>,
        member: Member,
        time: Result<Interval<Ticks>, Missing>,
    ) {
        let mut span = sink.span(Kind::Dispatch, Some(member.kernel), time, &self.labels.path);
        span.launch = member.launch;
        span.marks = Marks::SHADER_CLOCK.with_if(Marks::AFTER_BARRIER, self.clocked_end.is_none());
        sink.write(&span);
        let end = self.clocked_end.unwrap_or(self.start);
        self.clocked_end = Some(end.map(|end| time.map_or(end, |time| time.end.max(end))));
        self.labels.count_clocked(time.ok());
    }

    fn close_pass(&mut self, sink: &mut Sink<'_>) {
        let Some(open) = &mut self.pass else { return };
        if sink.context.detail == Detail::Submit {
            let member = Member {
                kernel: open.kernel(sink, &mut self.pass_order),
                count: 1,
                launch: Launch::default(),
            };
            self.pass = None;
            self.add(member);
        } else {
            open.is_over = true;
            self.labels.count_command();
        }
    }

    #[inline]
    fn stamp(&mut self, sink: &mut Sink<'_>, now: Time, ends_interval: bool) {
        let start = std::mem::replace(&mut self.start, now);
        let time = between(start, now);
        self.buffer = Some((self.buffer.map_or(now, |(first, _)| first), now));
        let mut label_time = (start, now);
        match &self.pass {
            None if self.commands.count() == 0 => {}
            None => self
                .write_commands(sink, if ends_interval { time } else { Err(Missing::NotReported) }),
            Some(open) if open.is_over => self.write_pass(sink, now),
            Some(_) if !ends_interval => self.commands.move_to(&mut self.pass_members),
            Some(_) if time.is_ok_and(|time| time.start == time.end) => {
                let message = "The GPU gave equal times inside render passes, as tiling GPUs do; those draws are timed only as part of their pass.";
                sink.profiler.session.stream().note("equal-times-in-pass", message);
                self.commands.move_to(&mut self.pass_members);
                label_time = (Err(Missing::NotReported), Err(Missing::NotReported));
            }
            Some(_) => self.write_commands(sink, time),
        }
        self.clocked_end = None;
        self.labels.end_interval(label_time.0, label_time.1, |zone| sink.zone(zone));
    }

    #[inline]
    fn write_commands(&mut self, sink: &mut Sink<'_>, time: Result<Interval<Ticks>, Missing>) {
        let (detail, may_overlap) = (sink.context.detail, self.take_overlap(sink));
        let mut span = sink.span(self.kind, None, time, &self.zones);
        (span.count, span.counters) =
            (self.commands.count(), self.totals.of_commands(self.commands.count()));
        span.marks = Marks::NONE
            .with_if(Marks::APPROXIMATE, may_overlap)
            .with_if(
                Marks::SERIALISED,
                !may_overlap && (detail == Detail::Command || !span.counters.is_empty()),
            )
            .with_if(Marks::INSIDE_PASS, self.pass.is_some());
        // Beside dispatches that timed themselves, the interval is no other command's own.
        match self.commands.uniform().filter(|_| self.clocked_end.is_none()) {
            _ if detail == Detail::Submit => {
                (span.kind, span.kernel, span.members) =
                    (Kind::Submit, Some(buffer_kernel(sink)), self.commands.members());
                span.count = self.buffer_commands;
            }
            Some((kernel, launch)) => (span.kernel, span.launch) = (Some(kernel), launch),
            None => {
                let kernel = sink.derived.group(&sink.profiler.names, self.commands.members());
                (span.kind, span.kernel, span.members) =
                    (Kind::Group, Some(kernel), self.commands.members());
            }
        }
        sink.write(&span);
        self.commands.clear();
    }

    fn write_pass(&mut self, sink: &mut Sink<'_>, end: Time) {
        let Some(open) = self.pass.take() else { return };
        self.commands.move_to(&mut self.pass_members);
        let kernel = open.kernel(sink, &mut self.pass_order);
        let mut span =
            sink.span(Kind::Pass, Some(kernel), between(open.start, end), &self.pass_zones);
        (span.count, span.members) = (open.commands, self.pass_members.members());
        span.counters = self.totals.of_pass();
        span.marks = Marks::NONE
            .with_if(Marks::APPROXIMATE, open.may_overlap)
            .with_if(Marks::SERIALISED, !span.counters.is_empty());
        span.timed_draws = &self.draw_runs.timed;
        sink.write(&span);
        self.draw_runs.end_pass(between(open.start, end));
        self.pass_members.clear();
        self.overlaps_in = None;
    }

    /// Comes after an execution's last op. A suspended pass ties it to the next.
    pub fn end_run(&mut self, sink: &mut Sink<'_>, values: &Values) {
        if self.pass.is_some() {
            return;
        }
        if let Some((first, last)) =
            self.buffer.take().filter(|_| sink.context.detail != Detail::Submit)
        {
            let mut span = sink.span(
                Kind::Submit,
                Some(buffer_kernel(sink)),
                between(first, last),
                Zones::NONE,
            );
            (span.count, span.counters) = (self.buffer_commands, values.of_buffer());
            span.marks = Marks::NONE.with_if(Marks::SERIALISED, !span.counters.is_empty());
            sink.write(&span);
        }
        self.buffer_commands = 0;
        self.draw_runs.end_buffer(sink.profiler.draw_sampler.as_ref(), sink.profiler.gpu.period_ns);
    }
}

impl OpenPass {
    fn kernel(&self, sink: &mut Sink<'_>, order: &mut PassOrder) -> KernelId {
        let names = &sink.profiler.names;
        let Some(named) = self.named else {
            return names.pass(order.next(self.scope, self.contents));
        };
        let renamed = order.renamed(self.scope, &names.kernel(named).name, self.contents);
        renamed.and_then(|name| sink.derived.labelled(names, &name, None)).unwrap_or(named)
    }
}

fn buffer_kernel(sink: &Sink<'_>) -> KernelId {
    sink.profiler.names.command(Kind::Submit, "command buffer").kernel
}
