//! One stream of an input.

use super::step_map::EventStep;
use super::{Filter, Input, ProcessInfo};
use crate::stacks::{CallStack, Place, PlaceId};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;
use warpglass_trace::names;
use warpglass_trace::{
    Api, Catalog, Event, HostNs, Interval, KernelId, Kind, NameSource, QueueId, Span, StackId,
    ThreadSample,
};

/// What an [`Input`] knows about a stream beyond its catalog.
pub struct StreamInfo {
    pub trace: usize,
    pub catalog: usize,
    pub process: usize,
    pub shift_ns: i64,
    /// Positions in [`Input::queues`] by id, then one for queues whose definition was lost.
    pub queues: Vec<usize>,
    /// By kernel, as far as the last that is named by a symbol.
    pub demangled: Vec<OnceCell<Option<Box<str>>>>,
    /// By kernel, whether the filter keeps it; empty without a filter on names.
    pub selected: Vec<bool>,
    /// Labels that the process also timed as zones of the library, whose own spans count instead.
    pub superseded: FxHashSet<String>,
    pub launch_api: Option<Api>,
}

/// The stream that an event came from, which gives meaning to its ids.
#[derive(Clone, Copy)]
pub struct InputStream<'a> {
    pub(super) input: &'a Input,
    /// The filter of the visit.
    pub(super) filter: &'a Filter,
    pub(super) info: &'a StreamInfo,
    pub(super) catalog: &'a Catalog,
    pub(super) index: usize,
    pub(super) raw_start: Option<HostNs>,
}

impl<'a> InputStream<'a> {
    /// Its position in [`Input::streams`].
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The input that it is part of.
    pub fn input(&self) -> &'a Input {
        self.input
    }

    /// Its definitions.
    #[inline]
    pub fn catalog(&self) -> &'a Catalog {
        self.catalog
    }

    /// Its process's position in [`Input::processes`].
    #[inline]
    pub fn process_index(&self) -> usize {
        self.info.process
    }

    /// Its process.
    #[inline]
    pub fn process(&self) -> &'a ProcessInfo {
        &self.input.processes[self.info.process]
    }

    /// A queue's position in [`Input::queues`].
    #[inline]
    pub fn queue_index(&self, queue: QueueId) -> usize {
        let queues = &self.info.queues;
        queues[(queue.0 as usize).min(queues.len() - 1)]
    }

    /// A kernel's full name, demangled.
    #[inline]
    pub fn kernel_name(&self, id: KernelId) -> &'a str {
        let kernel = self.catalog.kernel(id);
        let cell = self.info.demangled.get(id.0 as usize);
        cell.filter(|_| kernel.name_source == NameSource::Symbol)
            .and_then(|cell| {
                cell.get_or_init(|| names::demangle(&kernel.name).map(Into::into)).as_deref()
            })
            .unwrap_or(&kernel.name)
    }

    /// A span's full name, demangled.
    #[inline]
    pub fn name_of<'s>(&self, span: &Span<'s, HostNs>) -> &'s str
    where
        'a: 's,
    {
        match span.kernel {
            Some(kernel) if span.kind != Kind::Zone => self.kernel_name(kernel),
            _ => self.catalog.name_of(span),
        }
    }

    /// The start that the GPU reported for the span being visited, if the span waited for the kernel
    /// before it. The span's own time starts when that kernel ends.
    pub fn raw_start(&self) -> Option<HostNs> {
        self.raw_start
    }

    /// The API of a submitting call that names no queue, as a CUDA launch does not.
    pub fn launch_api(&self) -> Option<Api> {
        self.info.launch_api
    }

    /// The step that an event belongs to, once [`find_steps`](crate::find_steps) has run.
    pub fn step_of(&self, event: Event<'_>) -> Option<EventStep> {
        let process = match event {
            Event::Thread(sample) => self.process_of(sample)?,
            _ => self.info.process,
        };
        self.input.steps.step_of(process, event)
    }

    /// The position in [`Input::processes`] of a sampled thread's process, unless the filter leaves it out.
    pub fn process_of(&self, sample: &ThreadSample) -> Option<usize> {
        let mut namesakes = self.input.pids.get(&(self.info.trace, sample.pid))?.iter();
        namesakes.rfind(|(started, _)| *started <= sample.time.start).map(|&(_, process)| process)
    }

    /// A whole stack, with names and lines.
    pub fn stack(&self, id: StackId) -> Option<CallStack> {
        self.input.stacks().stack(self.info.trace, self.catalog, id)
    }

    /// The innermost place of a stack that lies in the user's own code.
    pub fn place_of(&self, stack: Option<StackId>) -> Option<&'a Place> {
        self.input.place(self.place_id(stack))
    }

    #[inline]
    pub(crate) fn place_id(&self, stack: Option<StackId>) -> PlaceId {
        let stream = (self.info.trace, self.info.catalog);
        stack.map_or(PlaceId::NO_STACK, |stack| self.input.stacks().place_id(stream, stack))
    }

    /// The times in which work may have run that the stream does not hold.
    pub fn unobserved(&self) -> impl Iterator<Item = Interval<HostNs>> {
        let at = |time| self.on_common_clock(time);
        let losses = self.catalog.losses().iter().filter_map(|loss| loss.time);
        let times = losses.chain(self.catalog.pauses().iter().copied());
        times.map(move |time| Interval::new(at(time.start), at(time.end)))
    }

    /// A time of the stream's own clock, on the input's.
    pub(crate) fn on_common_clock(&self, time: HostNs) -> HostNs {
        super::align::shifted(time, self.info.shift_ns)
    }

    /// Whether the filter keeps a kernel.
    #[inline]
    pub(super) fn selects(&self, kernel: KernelId) -> bool {
        self.filter.names.is_empty() || self.info.selected.get(kernel.0 as usize) == Some(&true)
    }

    pub(super) fn is_named_by_filter(&self, id: KernelId) -> bool {
        let (stored, full) = (&self.catalog.kernel(id).name, self.kernel_name(id));
        // The report's short name may have gained words that tell it from those of other kernels.
        let shown = self.input.short_name(full);
        self.input
            .filter
            .names
            .iter()
            .any(|name| name.matches(shown) || name.matches_kernel(stored))
    }
}
