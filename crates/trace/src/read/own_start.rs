//! Finding when a kernel's own time starts, on a queue that runs its kernels in order.
//!
//! With CUDA's programmatic dependent launch, a kernel starts before its predecessor on the stream ends,
//! and waits for it. That wait is the predecessor's time. This holds in a graph too, whose branches
//! CUPTI reports on streams of their own.

use super::catalog::Catalog;
use crate::{Event, HostNs, Interval, Kind, Span};

/// The kernel that ended last on each queue of one stream.
#[derive(Debug, Default)]
pub struct Predecessors {
    /// By queue id, as far as the last queue that runs in order. `None` for the other queues.
    queues: Vec<Option<Interval<HostNs>>>,
}

impl Predecessors {
    /// For the start of a stream.
    pub fn new(catalog: &Catalog) -> Self {
        let mut predecessors = Self::default();
        predecessors.add_new_queues(catalog);
        predecessors
    }

    /// For a stream that is still growing.
    pub(crate) fn add_new_queues(&mut self, catalog: &Catalog) {
        let nothing_yet = Interval::new(HostNs(0), HostNs(0));
        let new = catalog.queues().iter().skip(self.queues.len());
        self.queues.extend(new.map(|queue| queue.runs_in_order().then_some(nothing_yet)));
        self.queues.truncate(self.queues.iter().rposition(Option::is_some).map_or(0, |it| it + 1));
    }

    /// Gives `visitor` an event with only its own time.
    #[inline]
    pub(crate) fn pass_on(&mut self, event: Event<'_>, visitor: impl FnOnce(Event<'_>)) {
        match event {
            Event::Span(span) => match self.own_start(span) {
                Some(start) => {
                    let time = span.time.map(|time| Interval::new(start, time.end));
                    visitor(Event::Span(&Span { time, ..*span }))
                }
                None => visitor(event),
            },
            Event::Host(_)
            | Event::Frame(_)
            | Event::Sample(_)
            | Event::Memory(_)
            | Event::Thread(_) => visitor(event),
        }
    }

    /// Whether any queue runs in order.
    pub fn are_needed(&self) -> bool {
        !self.queues.is_empty()
    }

    /// Takes note of a span, and gives the end of its predecessor if it only waited until then.
    #[inline(always)]
    pub fn own_start(&mut self, span: &Span<'_, HostNs>) -> Option<HostNs> {
        let last = self.queues.get_mut(span.queue.0 as usize)?.as_mut()?;
        let time = span.time.ok().filter(|_| span.kind == Kind::Dispatch)?;
        waited_until(last, time)
    }
}

/// The end of the `last` kernel of a queue, if one that ran during `time` only waited until then. That
/// one is the last from now on.
#[inline(always)]
pub fn waited_until<T: Copy + Ord>(last: &mut Interval<T>, time: Interval<T>) -> Option<T> {
    // A kernel that ends before its predecessor did not wait for it.
    let last = (time.end >= last.end).then(|| std::mem::replace(last, time))?;
    (time.start < last.end && time.start >= last.start).then_some(last.end)
}
