//! Turning a stream's records into events on the host's clock.

use super::catalog::Catalog;
use crate::codec::{Cursor, Decoder, Encoder, Record};
use crate::{
    Event, HostNs, Interval, Member, Missing, QueueId, Span, Ticks, TimedDraws, Window, Zones,
};
use std::collections::BTreeMap;

/// The state of reading one stream.
#[derive(Debug)]
pub struct EventReader {
    decoder: Decoder,
    window: Window,
    /// Whether the last event with a time lay in the window.
    inside: bool,
    fit_hint: usize,
    pending: BTreeMap<QueueId, (Zones, Vec<Member>)>,
}

impl EventReader {
    pub fn new(window: Window) -> Self {
        let inside = window.from == Window::ALL.from;
        Self { decoder: Decoder::default(), window, inside, fit_hint: 0, pending: BTreeMap::new() }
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
        if !catalog.kernels.are_renumbered() {
            return self.decode(catalog, records, visitor);
        }
        let mut members = Vec::new();
        let mut renumbering = |event: Event<'_>| match event {
            Event::Span(span) => {
                let renumber = |stored| catalog.kernels.renumber(stored);
                members.clear();
                members.extend(
                    span.members.iter().map(|it| Member { kernel: renumber(it.kernel), ..*it }),
                );
                let kernel = span.kernel.map(renumber);
                let draws = span.timed_draws.iter();
                let draws = Vec::from_iter(
                    draws.map(|it| TimedDraws { kernel: renumber(it.kernel), ..*it }),
                );
                visitor(Event::Span(&Span {
                    kernel,
                    members: &members,
                    timed_draws: &draws,
                    ..*span
                }))
            }
            Event::Host(_)
            | Event::Frame(_)
            | Event::Sample(_)
            | Event::Memory(_)
            | Event::Thread(_) => visitor(event),
        };
        // As a trait object, so that the loop is not compiled a second time for each visitor.
        let mut renumbering: &mut dyn FnMut(Event<'_>) -> Result<(), E> = &mut renumbering;
        self.decode(catalog, records, &mut renumbering)
    }

    /// Gives `visitor` the events with the ids under which their kernels are stored.
    fn decode<E>(
        &mut self,
        catalog: &Catalog,
        records: &[u8],
        visitor: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut input = Cursor(records);
        while !input.0.is_empty() {
            let visit = |span: &Span<'_, HostNs>| {
                if !self.pending.is_empty() {
                    self.pending.remove(&span.queue);
                }
                if let Ok(time) = span.time {
                    self.inside = self.window.touches(time);
                }
                if self.inside { visitor(Event::Span(span)) } else { Ok(()) }
            };
            match self.decoder.next_span(
                &mut input,
                #[inline(always)]
                |queue, time| convert(time, queue, catalog, &mut self.fit_hint),
                visit,
            ) {
                Ok(Some(visited)) => {
                    visited?;
                    continue;
                }
                Ok(None) => {}
                Err(_) => return Ok(false),
            }
            // A copy, so that the cursor itself can stay in registers.
            let mut rest = Cursor(input.0);
            let Ok(record) = self.decoder.decode(&mut rest) else {
                return Ok(false);
            };
            input.0 = rest.0;
            let event = match &record {
                Record::Host(span) => Event::Host(span),
                Record::Frame(frame) => Event::Frame(*frame),
                Record::Sample(sample) => Event::Sample(*sample),
                Record::Memory(change) => Event::Memory(change),
                Record::ThreadSample(sample) => Event::Thread(sample),
                Record::Pending { queue, zones, members } => {
                    self.pending.insert(*queue, ((*zones).clone(), members.to_vec()));
                    continue;
                }
                Record::Definition(_)
                | Record::Kernel(..)
                | Record::KernelReleased(_)
                | Record::StackFrame(..)
                | Record::Stack(..)
                | Record::Nothing => continue,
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

    /// For when records were skipped, since the pending work may have finished in them.
    pub fn forget_pending(&mut self) {
        self.pending.clear();
    }

    /// Records that say what is pending now.
    pub fn pending_records(&self) -> Vec<u8> {
        let mut encoder = Encoder::default();
        for (&queue, (zones, members)) in &self.pending {
            encoder.pending(queue, zones, members);
        }
        encoder.out
    }

    /// Visits what was pending when the stream ended.
    pub fn finish<E>(
        self,
        catalog: &Catalog,
        visitor: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (&queue, (zones, members)) in self.pending.iter().filter(|_| self.inside) {
            for member in members {
                let kernel = catalog.kernels.renumber(member.kernel);
                let kind = catalog.kernel(kernel).kind;
                let mut span = Span::new(queue, kind, Some(kernel), Err(Missing::InFlight));
                (span.count, span.launch, span.zones) = (member.count, member.launch, zones);
                visitor(Event::Span(&span))?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn convert(
    time: Interval<Ticks>,
    queue: QueueId,
    catalog: &Catalog,
    hint: &mut usize,
) -> Result<Interval<HostNs>, Missing> {
    match catalog.queue(queue).clock.map(|clock| catalog.clock_fit(clock)) {
        None => Ok(Interval::new(HostNs(time.start.0), HostNs(time.end.0))),
        Some(Some(fit)) => {
            Ok(Interval::new(fit.to_host_near(time.start, hint), fit.to_host_near(time.end, hint)))
        }
        Some(None) => Err(Missing::NoClock),
    }
}
