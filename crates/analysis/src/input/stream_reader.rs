//! Reading the events of one stream: through the filter, and onto the input's clock.

use super::align::shifted;
use super::step_map::StepRange;
use super::stream::InputStream;
use std::collections::BTreeMap;
use warpglass_trace::{
    Counter, CounterId, Damage, Event, HostNs, Interval, Kernel, Kind, Member, MemoryChange,
    Predecessors, ReadError, Sample, Span, ThreadSample, Trace, Window, Zones,
};

/// The search for what came before a time range first looks back this far, and then ever further.
const FIRST_LOOK_BACK_NS: u64 = 250_000_000;

/// What [`Input::visit_all`](crate::Input::visit_all) gives.
#[derive(Clone, Copy, Debug)]
pub enum Visited<'a> {
    /// An event that the filter keeps.
    Kept(Event<'a>),
    /// Work that a filter on names or zones leaves out. Of a span that is kept for some of its
    /// members, this is a copy that holds the others.
    LeftOut(&'a Span<'a, HostNs>),
}

pub struct StreamReader<'a> {
    stream: InputStream<'a>,
    trace: &'a Trace,
    /// On the stream's own clock.
    window: Window,
    predecessors: Predecessors,
    /// The memory in use when the window opens. It is given before the first event inside.
    carried: BTreeMap<CounterId, f64>,
    /// Buffers for the kept and the other members of a span.
    members: [Vec<Member>; 2],
}

impl<'a> StreamReader<'a> {
    pub fn new(stream: InputStream<'a>, trace: &'a Trace, window: Window) -> Self {
        let (predecessors, (carried, members)) =
            (Predecessors::new(stream.catalog), Default::default());
        Self { stream, trace, window, predecessors, carried, members }
    }

    /// Gives `visitor` the stream's events, and returns the damage that it met.
    #[inline(always)]
    pub fn read<E: From<ReadError>>(
        mut self,
        progress: impl FnMut(u64),
        visitor: &mut impl FnMut(&InputStream<'a>, Visited<'_>) -> Result<(), E>,
    ) -> Result<Option<Damage>, E> {
        let (stream, trace, window) = (self.stream, self.trace, self.window);
        let (info, index) = (stream.info, stream.catalog.index());
        self.look_back()?;
        let is_plain = !stream.filter.picks_work()
            && stream.filter.steps.is_none()
            && info.shift_ns == 0
            && info.superseded.is_empty()
            && self.carried.is_empty();
        // Two loops, because a choice inside one costs a tenth of a summary's time.
        if !is_plain {
            let visitor = &mut |stream: &InputStream<'a>, visited: Visited<'_>| {
                let event = match visited {
                    Visited::Kept(event) => event,
                    Visited::LeftOut(span) => Event::Span(span),
                };
                let holds = |range: StepRange| {
                    stream.step_of(event).is_some_and(|step| range.contains(step.number))
                };
                if stream.filter.steps.is_none_or(holds) {
                    visitor(stream, visited)
                } else {
                    Ok(())
                }
            };
            return trace.visit_stream(index, window, progress, |event| {
                let own_start = self.own_start(event);
                self.pass_on(event, own_start, visitor)
            });
        }
        trace.visit_stream(
            index,
            window,
            progress,
            #[inline(always)]
            |event| match self.own_start(event) {
                None => visitor(&stream, Visited::Kept(event)),
                own_start => self.pass_on(event, own_start, visitor),
            },
        )
    }

    #[inline(always)]
    fn own_start(&mut self, event: Event<'_>) -> Option<HostNs> {
        let Event::Span(span) = event else { return None };
        self.predecessors.own_start(span)
    }

    /// Learns what reaches into the window from before it: the memory in use, and the last kernels.
    fn look_back(&mut self) -> Result<(), ReadError> {
        let (catalog, from) = (self.stream.catalog, self.window.from);
        let is_memory = |counter: &Counter| counter.name == Counter::MEMORY_ALLOCATED;
        let wanted = catalog.counters().iter().filter(|counter| is_memory(counter)).count();
        let (mut until, mut reach) = (from, FIRST_LOOK_BACK_NS);
        let mut lacks_kernels = self.predecessors.are_needed();
        let mut latest = BTreeMap::new();
        while until.0 > 0 && (lacks_kernels || latest.len() < wanted) {
            let earlier = Window { from: HostNs(until.0.saturating_sub(reach)), to: until };
            // The visit itself reports any damage inside the window, and no other concerns it.
            self.trace.visit_stream(catalog.index(), earlier, drop, |event| {
                match event {
                    Event::Span(span) if span.time.is_ok_and(|time| time.end < from) => {
                        lacks_kernels &= span.kind != Kind::Dispatch;
                        self.predecessors.own_start(span);
                    }
                    Event::Sample(Sample { counter, at, value })
                        if at < from && is_memory(catalog.counter(counter)) =>
                    {
                        let last = latest.entry(counter).or_insert((at, value));
                        if at >= last.0 {
                            *last = (at, value);
                        }
                    }
                    Event::Span(_)
                    | Event::Sample(_)
                    | Event::Host(_)
                    | Event::Frame(_)
                    | Event::Memory(_)
                    | Event::Thread(_) => {}
                }
                Ok::<(), ReadError>(())
            })?;
            (until, reach) = (earlier.from, reach.saturating_mul(4));
        }
        self.carried = latest.into_iter().map(|(counter, (_, value))| (counter, value)).collect();
        Ok(())
    }

    #[inline(never)]
    fn pass_on<E>(
        &mut self,
        event: Event<'_>,
        own_start: Option<HostNs>,
        visitor: &mut impl FnMut(&InputStream<'a>, Visited<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut stream = self.stream;
        let shift_ns = stream.info.shift_ns;
        let at = |time| shifted(time, shift_ns);
        let during = |time: Interval<HostNs>| Interval::new(at(time.start), at(time.end));
        while let Some((counter, value)) = self.carried.pop_first() {
            let sample = Sample { counter, at: at(self.window.from), value };
            visitor(&stream, Visited::Kept(Event::Sample(sample)))?;
        }
        match event {
            Event::Span(span) if self.is_superseded(span) => Ok(()),
            Event::Span(_) if own_start.is_some_and(|start| start > self.window.to) => Ok(()),
            Event::Span(span) => {
                let mut span = *span;
                if let (Some(start), Ok(time)) = (own_start, &mut span.time) {
                    stream.raw_start = Some(at(std::mem::replace(&mut time.start, start)));
                }
                (span.time, span.handed_over) =
                    (span.time.map(during), span.handed_over.map(during));
                self.pass_on_span(&stream, span, visitor)
            }
            Event::Host(span) if span.zones.is_empty() || self.keeps_zones(span.zones) => {
                let mut span = *span;
                span.time = during(span.time);
                visitor(&stream, Visited::Kept(Event::Host(&span)))
            }
            Event::Host(_) => Ok(()),
            Event::Frame(mut frame) => {
                frame.time = during(frame.time);
                visitor(&stream, Visited::Kept(Event::Frame(frame)))
            }
            Event::Sample(mut sample) => {
                sample.at = at(sample.at);
                visitor(&stream, Visited::Kept(Event::Sample(sample)))
            }
            Event::Memory(change) => {
                let change = MemoryChange { at: at(change.at), ..*change };
                visitor(&stream, Visited::Kept(Event::Memory(&change)))
            }
            Event::Thread(sample) => {
                let sample = ThreadSample { time: during(sample.time), ..*sample };
                visitor(&stream, Visited::Kept(Event::Thread(&sample)))
            }
        }
    }

    fn pass_on_span<E>(
        &mut self,
        stream: &InputStream<'a>,
        span: Span<'_, HostNs>,
        visitor: &mut impl FnMut(&InputStream<'a>, Visited<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_named = self.keeps_own_name(&span);
        let is_kept = |member: &Member| stream.selects(member.kernel);
        if !(self.keeps_zones(span.zones) && (is_named || span.members.iter().any(is_kept))) {
            return visitor(stream, Visited::LeftOut(&span));
        }
        // A submission without members would pass for one whose commands have spans of their own.
        if span.members.iter().all(is_kept) || (is_named && span.kind == Kind::Submit) {
            return visitor(stream, Visited::Kept(Event::Span(&span)));
        }
        self.members.iter_mut().for_each(Vec::clear);
        for member in span.members {
            self.members[usize::from(!is_kept(member))].push(*member);
        }
        let [mut kept, mut others] = [span; 2];
        (kept.members, others.members) = (&self.members[0], &self.members[1]);
        visitor(stream, Visited::Kept(Event::Span(&kept)))?;
        visitor(stream, Visited::LeftOut(&others))
    }

    fn is_superseded(&self, span: &Span<'_, HostNs>) -> bool {
        let superseded = &self.stream.info.superseded;
        let is_librarys_own = || span.zones.iter().any(|zone| zone == Kernel::LIBRARY_READBACK);
        !superseded.is_empty()
            && (is_librarys_own()
                || (span.kind == Kind::Zone && superseded.contains(self.stream.name_of(span))))
    }

    fn keeps_own_name(&self, span: &Span<'_, HostNs>) -> bool {
        let names = &self.stream.filter.names;
        match span.kernel {
            _ if names.is_empty() => true,
            Some(kernel) if span.kind != Kind::Zone => self.stream.selects(kernel),
            _ => names.iter().any(|name| name.matches(self.stream.name_of(span))),
        }
    }

    fn keeps_zones(&self, zones: &Zones) -> bool {
        let patterns = &self.stream.filter.zones;
        patterns.is_empty()
            || zones.iter().any(|zone| patterns.iter().any(|pattern| pattern.matches(zone)))
    }
}
