//! The collector's side: replaying the log, writing host events, and giving GPU work its zones.

use super::attribution::{Executed, Extent, Ranges};
use super::log::{Entries, Entry, HostLog, Key, Thread};
use super::operators::{Call, Operators, Role};
use super::xla;
use std::ops::RangeInclusive;
use std::rc::Rc;
use warpglass_trace::{
    Caller, EventWriter, HostKind, HostNs, HostSpan, Interval, OperatorCall, Stream, Zones,
};

/// Writes what the [`HostLog`] holds, and knows which ranges each launch lay in.
pub struct ZoneWriter<'a> {
    stream: &'a Stream,
    writer: EventWriter,
    window: RangeInclusive<HostNs>,
    /// When recording last stopped, unless it is on.
    stopped: Option<HostNs>,
    /// When the log was last read.
    now: HostNs,
    entries: Entries,
    ranges: Ranges,
    zones: Zones,
    operators: Operators,
}

// SAFETY: every `Rc` in `ranges` is shared only within it, so all its owners move together.
unsafe impl Send for ZoneWriter<'_> {}

impl<'a> ZoneWriter<'a> {
    /// Events outside `window` are left out. Unless `is_recording`, so are those before the first
    /// [`Entry::Recording`].
    pub fn new(stream: &'a Stream, window: RangeInclusive<HostNs>, is_recording: bool) -> Self {
        Self {
            stream,
            writer: stream.writer(),
            window,
            stopped: (!is_recording).then_some(HostNs(0)),
            now: HostNs::default(),
            entries: Entries::default(),
            ranges: Ranges::default(),
            zones: Zones::new(),
            operators: Operators::default(),
        }
    }

    /// Takes in all that the program's threads have logged. Call this after fetching finished work
    /// from the driver and before attributing it, so that the launch of that work is known.
    pub fn read_log(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        let dropped = HostLog::get().take(&mut entries, self.stream);
        self.replay(&entries, HostNs::now());
        self.entries = entries;
        if dropped > 0 {
            // The ends of the open ranges may be among what was lost.
            while let Some((thread, key)) = self.ranges.any_open() {
                self.ranges.close(thread, key, &mut self.zones);
            }
        }
    }

    /// Takes in `entries`, which were all logged before `now`.
    pub fn replay(&mut self, entries: &Entries, now: HostNs) {
        self.now = now;
        let reason = "too many ranges and marks came before the program first used a GPU";
        self.stream.loss(entries.forgotten, reason);
        let mut operator = None;
        for (thread, entry, text) in entries.iter() {
            match entry {
                Entry::Operator(role) => operator = Some((role, text)),
                _ => self.apply(thread, entry, &String::from_utf8_lossy(text), operator.take()),
            }
        }
        self.writer.flush();
    }

    fn apply(&mut self, thread: Thread, entry: Entry, name: &str, operator: Option<(Role, &[u8])>) {
        match entry {
            Entry::Operator(_) => {}
            Entry::Open(key, at) => {
                let (readable, call) = match xla::parse(name) {
                    Some(range) => (Some(range.name), range.operator.map(Call::of_xla)),
                    None => (None, operator.map(|(role, details)| Call::new(role, name, details))),
                };
                if !self.ranges.open_as(
                    call,
                    thread.id,
                    key,
                    readable.as_deref().unwrap_or(name),
                    at,
                ) {
                    self.stream.note(
                        "zones-too-deep",
                        "More than 255 ranges were open on one thread, so the oldest were dropped. Look for a range that is never closed.",
                    );
                }
            }
            Entry::Close(key, at) => self.close(thread.id, key, at),
            Entry::Mark(at) => {
                self.ranges.zones_of(thread.id, &mut self.zones);
                self.write(HostSpan::new(HostKind::Mark, name, thread.id, Interval::new(at, at)));
            }
            Entry::Launch(launch, at, caller) => self.ranges.launch(thread, launch, at, caller),
            Entry::Launched(launch, at) => self.ranges.launched(launch, at),
            Entry::Call(call, launch) => {
                self.ranges.zones_of(thread.id, &mut self.zones);
                if let Some(launch) = launch {
                    self.ranges.launched(launch, call.time.end);
                    self.write(call.submit_span(None, launch));
                } else {
                    self.write(call.span());
                }
            }
            Entry::Recording(is_on, at) => self.stopped = (!is_on).then_some(at),
            Entry::GraphCreated => self.ranges.graph_created(),
            Entry::NodeCreated(node, stack) => self.ranges.node_created(thread, node, stack),
            Entry::NodeCloned { node, original } => self.ranges.node_cloned(node, original),
            Entry::NodeDestroyed(node) => self.ranges.node_destroyed(node, self.now),
        }
    }

    fn close(&mut self, thread: u32, key: Key, at: HostNs) {
        if let Some(range) = self.ranges.close(thread, key, &mut self.zones) {
            let time = Interval::new(range.since, at.max(range.since));
            self.write(HostSpan::new(HostKind::Zone, &range.name, range.thread, time));
        }
    }

    /// Writes an event, if recording was on during any of it.
    fn write(&mut self, span: HostSpan) {
        let Interval { start, end } = span.time;
        if self.stopped.is_none_or(|stopped| start < stopped)
            && end >= *self.window.start()
            && start <= *self.window.end()
        {
            let mut span = span;
            span.zones = &self.zones;
            self.writer.host(&span);
        }
    }

    /// Adds one piece of work to the ranges of its launch, and gives their names, its caller and its operator.
    #[inline]
    pub fn attribute(&mut self, work: &Executed) -> (&Zones, Option<Caller>, Option<OperatorCall>) {
        let caller = self.ranges.attribute(work, self.now, &mut self.zones);
        let define =
            |(call, is_first): (Rc<_>, _)| self.operators.define(self.stream, &call, is_first);
        (&self.zones, caller, self.ranges.operator.take().and_then(define))
    }

    /// Forgets the launches from before `settled`, all of whose work has been attributed.
    pub fn settle(&mut self, settled: HostNs) {
        if self.ranges.settle(settled) > 0 {
            self.stream.note(
                "zones-incomplete",
                "Too many launches were waiting behind a kernel that did not end, so some may lack their zones.",
            );
        }
    }

    /// The GPU time of the ranges that can have no more work, for the back end to write.
    pub fn take_finished(&mut self) -> Vec<Extent> {
        self.ranges.take_finished()
    }

    /// Ends the ranges that are still open at the moment when recording ended.
    pub fn close_all(&mut self) {
        while let Some((thread, key)) = self.ranges.any_open() {
            self.close(thread, key, self.stopped.unwrap_or(self.now));
        }
        self.writer.flush();
    }
}
