//! Turning a stream's records into events on the host's clock.

use super::{Catalog, Window};
use crate::clock::ClockFit;
use crate::codec::{Cursor, Decoder, Encoder, Record};
use crate::{Event, HostNs, Interval, Member, Missing, QueueId, Span, Ticks, Zones};
use std::collections::BTreeMap;

/// The state of reading one stream.
#[derive(Debug)]
pub struct Replay {
    decoder: Decoder,
    window: Window,
    /// Whether the last event with a time lay in the window.
    inside: bool,
    fit_hint: usize,
    in_flight: BTreeMap<QueueId, (Zones, Vec<Member>)>,
}

impl Replay {
    pub fn new(window: Window) -> Self {
        let inside = window.from == Window::ALL.from;
        Self {
            decoder: Decoder::default(),
            window,
            inside,
            fit_hint: 0,
            in_flight: BTreeMap::new(),
        }
    }

    /// Visits a chunk from its start, and says whether all of it could be decoded.
    pub fn chunk<E>(
        &mut self,
        catalog: &Catalog,
        records: &[u8],
        visitor: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        self.decoder.reset();
        self.resume(catalog, records, visitor)
    }

    /// As [`Self::chunk`], for records that follow those already seen in their chunk.
    pub fn resume<E>(
        &mut self,
        catalog: &Catalog,
        records: &[u8],
        visitor: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut input = Cursor(records);
        while !input.0.is_empty() {
            let Ok(record) = self.decoder.decode(&mut input) else {
                return Ok(false);
            };
            let converted;
            let event = match &record {
                Record::Span(span) => {
                    if !self.in_flight.is_empty() {
                        self.in_flight.remove(&span.queue);
                    }
                    converted = on_host_clock(span, catalog, &mut self.fit_hint);
                    Event::Span(&converted)
                }
                Record::Host(span) => Event::Host(span),
                Record::Frame(frame) => Event::Frame(*frame),
                Record::Sample(sample) => Event::Sample(*sample),
                Record::InFlight { queue, zones, members } => {
                    self.in_flight.insert(*queue, ((*zones).clone(), members.to_vec()));
                    continue;
                }
                Record::Definition(_) | Record::Nothing => continue,
            };
            if let Some(time) = event.time() {
                self.inside = self.window.touches(time);
            }
            if self.inside {
                visitor(event)?;
            }
        }
        Ok(true)
    }

    /// For when records were skipped, which may have settled what was in flight.
    pub fn forget_in_flight(&mut self) {
        self.in_flight.clear();
    }

    /// Records that say what is in flight now.
    pub fn in_flight_records(&self) -> Vec<u8> {
        let mut encoder = Encoder::default();
        for (&queue, (zones, members)) in &self.in_flight {
            encoder.in_flight(queue, zones, members);
        }
        encoder.out
    }

    /// Visits what was in flight when the stream ended.
    pub fn finish<E>(
        self,
        catalog: &Catalog,
        visitor: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (&queue, (zones, members)) in self.in_flight.iter().filter(|_| self.inside) {
            for member in members {
                let kind = catalog.kernel(member.kernel).kind;
                let mut span = Span::new(queue, kind, Some(member.kernel), Err(Missing::InFlight));
                (span.count, span.launch, span.zones) = (member.count, member.launch, zones);
                visitor(Event::Span(&span))?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn on_host_clock<'a>(
    span: &Span<'a, Ticks>,
    catalog: &Catalog,
    hint: &mut usize,
) -> Span<'a, HostNs> {
    let fit = catalog.queue(span.queue).clock.map(|clock| catalog.clock_fit(clock));
    Span {
        queue: span.queue,
        kind: span.kind,
        kernel: span.kernel,
        time: match span.time {
            Ok(time) => convert(time, fit, hint),
            Err(reason) => Err(reason),
        },
        count: span.count,
        launch: span.launch,
        members: span.members,
        zones: span.zones,
        submission: span.submission,
        frame: span.frame,
        handed_over: span.handed_over.and_then(|time| convert(time, fit, hint).ok()),
        graph_node: span.graph_node,
        counters: span.counters,
        marks: span.marks,
        chance: span.chance,
    }
}

/// `fit` is `None` for a queue whose ticks are host time. Returning this through memory would stall
/// every span, so it is no closure.
#[inline(always)]
fn convert(
    time: Interval<Ticks>,
    fit: Option<Option<&ClockFit>>,
    hint: &mut usize,
) -> Result<Interval<HostNs>, Missing> {
    match fit {
        None => Ok(Interval::new(HostNs(time.start.0), HostNs(time.end.0))),
        Some(Some(fit)) => {
            Ok(Interval::new(fit.to_host_near(time.start, hint), fit.to_host_near(time.end, hint)))
        }
        Some(None) => Err(Missing::NoClock),
    }
}
