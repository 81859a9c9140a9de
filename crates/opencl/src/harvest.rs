//! Reading finished events, and writing their spans.

use crate::clock::{Bounds, Offset};
use crate::ffi::{self, Info, Object};
use crate::recorder::{Command, Inbox, Track};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use warpglass_runtime::lock;
use warpglass_trace::{
    DeviceId, EventWriter, HostKind, HostNs, HostSpan, Interval, Member, Missing, Span, Stream,
    Ticks, Zones,
};

/// How many of a stuck queue's commands are named, in case the process is killed.
const MAX_NAMED_IN_FLIGHT: usize = 4096;

/// A command's times on the device's clock.
#[derive(Clone, Copy)]
struct Times {
    handed_over: Option<Interval<u64>>,
    ran: Interval<u64>,
    bounds: Bounds,
}

struct Line {
    track: Arc<Track>,
    waiting: VecDeque<Command>,
    /// The latest end, on the device's clock and as it was written.
    last_end: (u64, u64),
    /// Whether the trace knows what is in flight.
    announced: bool,
}

pub struct Harvest {
    writer: EventWriter,
    lines: Vec<Line>,
    offsets: FxHashMap<DeviceId, Offset>,
    /// The largest error bound that the trace has been given.
    error_ns: Option<u64>,
    fresh: Vec<Command>,
    finished: Vec<(Command, Result<Times, Missing>)>,
}

impl Harvest {
    pub fn new(writer: EventWriter) -> Self {
        let (offsets, error_ns) = (FxHashMap::default(), None);
        Self {
            writer,
            lines: Vec::new(),
            offsets,
            error_ns,
            fresh: Vec::new(),
            finished: Vec::new(),
        }
    }

    /// Writes every command that has finished, without waiting for any.
    pub fn gather(&mut self, inbox: Inbox, stream: &Stream) {
        inbox.calls.iter().for_each(|call| self.writer.host(call));
        for track in inbox.tracks {
            if !track.profiled {
                stream.note(
                    "opencl-unprofiled-queue",
                    "An OpenCL queue was made by a route that does not let profiling be switched \
                     on, so its commands are counted without times.",
                );
            }
            let waiting = VecDeque::new();
            self.lines.push(Line { track, waiting, last_end: (0, 0), announced: true });
        }
        let mut error_ns = self.error_ns;
        for line in &mut self.lines {
            std::mem::swap(&mut self.fresh, &mut lock(&line.track.fresh));
            let quiet = self.fresh.is_empty();
            for command in self.fresh.drain(..) {
                self.writer.host(&submit_call(&line.track, &command));
                line.waiting.push_back(command);
            }
            line.take_finished(&mut self.finished);
            if !(quiet && self.finished.is_empty()) {
                line.announced = false;
            } else if !std::mem::replace(&mut line.announced, true) {
                line.announce_in_flight(&mut self.writer);
            }

            let offset = self.offsets.entry(line.track.device).or_default();
            for times in self.finished.iter().filter_map(|(_, times)| times.ok()) {
                offset.observe(times.bounds);
            }
            for (command, times) in self.finished.drain(..) {
                let mut span = untimed(&line.track, &command, Missing::NotReported);
                span.time = times.map(|times| {
                    let placed = line.keep_order(times.ran, offset.within(times.bounds));
                    error_ns = error_ns.max(Some(offset.error_ns(times.bounds, placed)));
                    span.handed_over = times.handed_over.map(|time| shift(time, placed));
                    shift(times.ran, placed)
                });
                self.writer.span(&span);
            }
        }
        if let Some(ns) = error_ns.filter(|_| error_ns > self.error_ns) {
            stream.clock_error(ns);
            self.error_ns = error_ns;
        }
        self.writer.flush();
    }

    /// Whether we hold a reference to `event`.
    pub fn holds(&self, event: Object) -> bool {
        let mut waiting = self.lines.iter().flat_map(|line| line.waiting.iter().rev());
        waiting.any(|command| command.event == event)
    }

    /// Writes what has not finished as missing.
    pub fn abandon(&mut self) {
        for line in &mut self.lines {
            for command in line.waiting.drain(..) {
                self.writer.span(&untimed(&line.track, &command, Missing::InFlight));
            }
        }
        self.writer.flush();
    }
}

impl Line {
    fn take_finished(&mut self, finished: &mut Vec<(Command, Result<Times, Missing>)>) {
        for _ in 0..self.waiting.len() {
            let Some(command) = self.waiting.pop_front() else { break };
            // SAFETY: we hold a reference to the event, and give it up only here.
            match unsafe { read(&self.track, &command) } {
                Some(times) => {
                    // SAFETY: as above.
                    unsafe { self.track.table.release_event(command.event) };
                    finished.push((command, times));
                }
                None if self.track.in_order => return self.waiting.push_front(command),
                None => self.waiting.push_back(command),
            }
        }
    }

    /// Raises `offset` as far as it takes for commands that followed each other to still do so.
    fn keep_order(&mut self, ran: Interval<u64>, mut offset: i64) -> i64 {
        let (device_end, host_end) = self.last_end;
        if ran.start >= device_end {
            let overlap = host_end.saturating_sub(ran.start.wrapping_add_signed(offset));
            offset = offset.saturating_add_unsigned(overlap);
        }
        if self.track.in_order || ran.end >= device_end {
            self.last_end = (ran.end, ran.end.wrapping_add_signed(offset));
        }
        offset
    }

    fn announce_in_flight(&self, writer: &mut EventWriter) {
        let member =
            |command: &Command| Member { kernel: command.kernel, count: 1, launch: command.launch };
        let members: Vec<_> = self.waiting.iter().take(MAX_NAMED_IN_FLIGHT).map(member).collect();
        if !members.is_empty() {
            writer.in_flight(self.track.id, Zones::NONE, &members);
        }
    }
}

/// A command's times, or why it has none; `None` while it has not finished.
unsafe fn read(track: &Track, command: &Command) -> Option<Result<Times, Missing>> {
    // SAFETY: the caller holds the event.
    let stamp = |name| unsafe { track.table.get::<u64>(Info::Profiling, command.event, name) };
    // Only a complete command has an end, so the usual case needs no call for its status.
    let ended = || stamp(ffi::PROFILING_END).filter(|&end| end > 0);
    let end = match ended() {
        Some(end) => Some(end),
        // SAFETY: the caller holds the event.
        None => match unsafe { track.table.get(Info::Event, command.event, ffi::EVENT_STATUS) } {
            Some(1i32..) => return None,
            Some(0) if track.profiled => ended(),
            Some(0) => return Some(Err(Missing::Unsupported)),
            Some(_) | None => return Some(Err(Missing::Failed)),
        },
    };
    let (Some(start @ 1..), Some(end)) = (stamp(ffi::PROFILING_START), end) else {
        return Some(Err(Missing::NotReported));
    };
    if end < start {
        return Some(Err(Missing::Implausible));
    }
    let queued = stamp(ffi::PROFILING_QUEUED).filter(|queued| (1..=start).contains(queued));
    let submitted = stamp(ffi::PROFILING_SUBMIT);
    let bounds = match queued {
        Some(queued) => Bounds::new(queued, command.call),
        None => Bounds::new(start, Interval::new(command.call.start, HostNs::now())),
    };
    let handed_over = queued.zip(submitted).filter(|(queued, submitted)| queued <= submitted);
    let handed_over = handed_over.map(|(queued, submitted)| Interval::new(queued, submitted));
    Some(Ok(Times { handed_over, ran: Interval::new(start, end), bounds }))
}

fn shift(time: Interval<u64>, offset: i64) -> Interval<Ticks> {
    let shift = |device_ns: u64| Ticks(device_ns.wrapping_add_signed(offset));
    Interval::new(shift(time.start), shift(time.end))
}

fn untimed(track: &Track, command: &Command, reason: Missing) -> Span<'static, Ticks> {
    let mut span = Span::new(track.id, command.kind, Some(command.kernel), Err(reason));
    (span.launch, span.submission) = (command.launch, Some(command.submission));
    span
}

fn submit_call(track: &Track, command: &Command) -> HostSpan<'static> {
    let mut call = HostSpan::new(HostKind::Submit, command.function, command.thread, command.call);
    (call.submission, call.queue) = (Some(command.submission), Some(track.id));
    call
}
