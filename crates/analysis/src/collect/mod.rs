//! Making the summary of an input: its rows, steps, verdict and findings.
//!
//! Steps are found among all work, by the names of kernels. The plain summary does that in the same
//! visit that counts its rows. Any other first makes a plain one, and takes its steps from that.

mod caller_stacks;
mod found_steps;
mod known_steps;
mod operators;
mod total;

use crate::input::StepMap;
use crate::memory::Owners;
use crate::stacks::{Place, PlaceId, samples};
use crate::steps::{self, Finder};
use crate::summary::callers::Callers;
use crate::summary::counts::{Counts, Ids, StreamIds, Use, calls_by_place};
use crate::summary::host::{HostRows, is_recursive};
use crate::summary::{GroupBy, Summary, order_rows};
use crate::{Error, Filter, Input, InputStream, Visited};
use caller_stacks::CallerStacks;
use found_steps::{conclude, step_rows};
use known_steps::{KnownSteps, adopt};
use operators::OperatorRows;
use std::borrow::Cow;
use std::collections::BTreeSet;
use total::total;
use warpglass_trace::{
    Api, Catalog, Damage, Event, HostKind, HostNs, HostSpan, KernelId, Pattern, QueueId, Span,
};

/// The most steps that `--by step` lists.
const MAX_STEP_ROWS: usize = 50_000;

/// A sample holds every step of a run that has no more than this.
const SAMPLED_STEPS: usize = 2000;

impl Summary {
    /// Reads `input`.
    pub fn of(input: &Input, by: GroupBy) -> Result<Self, Error> {
        Ok(Collector::new(input, by)?.read()?.0)
    }
}

/// Finds the steps of `input`, for its filter on steps and for [`InputStream::step_of`].
pub fn find_steps(input: &mut Input) -> Result<(), Error> {
    let (summary, steps) = Collector::plain(input, GroupBy::Name, true, 0).read()?;
    if let Some(range) = input.filter().steps {
        let noun = if input.filter().needs_frames { "frames" } else { "steps" };
        let problem = match steps.extent() {
            _ if input.filter().needs_frames && !steps.has_frames() => {
                Some("there are no frames: the program presented none; try --steps".to_owned())
            }
            None => Some(format!("there are no steps: {}", summary.no_steps.unwrap_or_default())),
            Some(all) => (range.first > all.last || range.last < all.first)
                .then(|| format!("there are only {noun} {}..{}", all.first, all.last)),
        };
        problem.map_or(Ok(()), |problem| Err(Error::Filter(problem)))?;
    }
    input.set_steps(steps);
    Ok(())
}

/// Makes a [`Summary`] from the events of a visit, for callers that have other uses for them too.
pub struct Collector<'a> {
    input: &'a Input,
    filter: &'a Filter,
    by: GroupBy,
    counts: Counts,
    host_rows: HostRows,
    host_callers: Callers,
    caller_stacks: CallerStacks,
    owners: Owners,
    operator_rows: Option<Box<OperatorRows>>,
    steps: StepsFrom<'a>,
    stream: usize,
}

enum StepsFrom<'a> {
    ThisVisit(Box<Finder<'a>>),
    PlainSummary(Box<KnownSteps>),
}

impl<'a> Collector<'a> {
    /// Starts a summary of `input`. That may take a visit of its own.
    pub fn new(input: &'a Input, by: GroupBy) -> Result<Self, Error> {
        Self::start(input, by, 0)
    }

    /// As [`Self::new`] by name, and also fills [`Steps::sample`](steps::Steps::sample).
    pub fn with_step_sample(input: &'a Input) -> Result<Self, Error> {
        Self::start(input, GroupBy::Name, SAMPLED_STEPS)
    }

    fn start(input: &'a Input, by: GroupBy, sampled: usize) -> Result<Self, Error> {
        let filter = input.filter();
        if by == GroupBy::Step && filter.picks_work() {
            return Err(Error::Filter(
                "a step holds all work, so --by step takes no --name or --zone".into(),
            ));
        }
        let is_plain = matches!(by, GroupBy::Name | GroupBy::Host | GroupBy::Step);
        if is_plain && !filter.picks_work() && filter.steps.is_none() {
            return Ok(Self::plain(input, by, by == GroupBy::Host, sampled));
        }
        let plain_by = if by == GroupBy::Step { by } else { GroupBy::Name };
        let (plain, map) = Self::plain(
            input,
            plain_by,
            by.is_by_kernel()
                || matches!(
                    by,
                    GroupBy::Host | GroupBy::Caller | GroupBy::Operator | GroupBy::Module
                ),
            sampled,
        )
        .read()?;
        let known = KnownSteps::new(plain, map);
        Ok(Self::with(input, filter, by, StepsFrom::PlainSummary(Box::new(known))))
    }

    fn plain(input: &'a Input, by: GroupBy, keeps_edges: bool, sampled: usize) -> Self {
        let with_work = input.queues().iter().map(|queue| queue.process);
        let each = MAX_STEP_ROWS / BTreeSet::from_iter(with_work).len().saturating_sub(1).max(1);
        let listed = if by == GroupBy::Step { each } else { 0 };
        let sample_groups = sampled.min(each.max(1));
        let options = steps::Options { listed, keeps_edges, sample_groups, ..Default::default() };
        let finder = Finder::new(input, options);
        Self::with(input, input.time_filter(), by, StepsFrom::ThisVisit(Box::new(finder)))
    }

    fn with(input: &'a Input, filter: &'a Filter, by: GroupBy, steps: StepsFrom<'a>) -> Self {
        let operator_rows = OperatorRows::new(input, by);
        let has_other_rows = matches!(by, GroupBy::Host | GroupBy::Step) || operator_rows.is_some();
        let mut counts = Counts::new(if has_other_rows { GroupBy::Name } else { by });
        counts.queues = vec![Use::Nothing; input.queues().len()];
        // The commands of a submission that was not timed need not say which zones they were in.
        counts.sampling.hides_untimed = !filter.zones.is_empty();
        counts.sampling.is_filtered = filter.picks_work();
        Self {
            input,
            filter,
            by,
            counts,
            host_rows: HostRows::default(),
            host_callers: Callers::default(),
            caller_stacks: CallerStacks::default(),
            owners: Owners::default(),
            operator_rows,
            steps,
            stream: usize::MAX,
        }
    }

    fn read(mut self) -> Result<(Summary, StepMap), Error> {
        let damage = self.input.visit_through(
            self.filter,
            #[inline(always)]
            |stream, visited| self.add(stream, visited),
        )?;
        self.finish_with_map(damage)
    }

    /// Counts an event that [`Input::visit_all`] gave.
    #[inline(always)]
    pub fn add(&mut self, stream: &InputStream<'a>, visited: Visited<'_>) -> Result<(), Error> {
        if stream.index() != self.stream {
            self.begin(stream);
        }
        let event = match visited {
            Visited::Kept(event) => event,
            Visited::LeftOut(span) => {
                self.counts.leave_out(stream, span);
                return Ok(());
            }
        };
        match (event, &mut self.steps) {
            (Event::Span(span), steps) => {
                let row = self.counts.span(stream, span).map_err(Error::Scratch)?;
                match steps {
                    StepsFrom::ThisVisit(finder) => finder.span(stream, span, row),
                    StepsFrom::PlainSummary(known) if self.by == GroupBy::Caller => {
                        self.caller_stacks.add(stream, span, row);
                        known.add(stream, event, 0, row, calls_by_place(span))
                    }
                    StepsFrom::PlainSummary(known) => {
                        if let Some(rows) = &mut self.operator_rows {
                            rows.add(stream, span, known.is_steady(stream, event));
                        }
                        known.add(stream, event, 0, row, span.calls())
                    }
                }
                return Ok(());
            }
            (Event::Host(span), _) => self.add_host(stream, span),
            (Event::Frame(frame), StepsFrom::ThisVisit(finder)) => finder.frame(stream, frame),
            (Event::Sample(sample), StepsFrom::ThisVisit(finder)) => finder.sample(stream, sample),
            (Event::Memory(change), StepsFrom::ThisVisit(_)) => self.owners.add(stream, change),
            (Event::Frame(_) | Event::Sample(_) | Event::Memory(_), StepsFrom::PlainSummary(_)) => {
            }
            // Samples are read once the steps and their gaps are known.
            (Event::Thread(_), _) => {}
        }
        self.counts.add(stream, event).map_err(Error::Scratch)
    }

    /// The name of the row of the pass that was just added, which may have a number that its own lacks.
    pub fn pass_name(&mut self, stream: &InputStream<'a>, span: &Span<'_, HostNs>) -> Option<&str> {
        self.counts.pass_name(stream, span)
    }

    fn add_host(&mut self, stream: &InputStream<'a>, span: &HostSpan<'_>) {
        let catalog = stream.catalog();
        let queue_api = span.queue.map(|queue| catalog.queue(queue).api);
        let api =
            queue_api.or(stream.launch_api()).or(catalog.queues().first().map(|queue| queue.api));
        let (api, calls) = (api.unwrap_or(Api::Other), u32::from(!is_recursive(span)));
        // Host events pass filters on names, so that a timeline keeps its launches.
        let fits =
            |patterns: &[Pattern], name: &str| patterns.iter().any(|pattern| pattern.matches(name));
        let Filter { names, zones, .. } = self.filter;
        let is_kept = (names.is_empty() || fits(names, span.name))
            && (zones.is_empty() || !span.zones.is_empty() || fits(zones, span.name));
        if !is_kept {
            return;
        }
        let row = self.host_rows.add(api, span);
        let caller = stream.place_id(span.stack);
        if self.by == GroupBy::Host {
            self.host_callers.add(row, caller, 1, Some(span.time.duration_ns()));
        }
        let has_zone_row =
            span.kind == HostKind::Zone && (self.by.is_by_kernel() || self.by == GroupBy::Host);
        let zone_row = has_zone_row.then(|| self.counts.host_zone(api, span));
        match &mut self.steps {
            StepsFrom::ThisVisit(finder) => finder.host(span, row, calls, caller),
            StepsFrom::PlainSummary(known) => {
                let zone_calls = if self.by == GroupBy::Zone { 1 } else { calls.into() };
                known.add(
                    stream,
                    Event::Host(span),
                    1,
                    zone_row.unwrap_or(steps::NO_ROW),
                    zone_calls,
                );
                known.add(stream, Event::Host(span), 2, row, calls.into());
            }
        }
    }

    #[cold]
    fn begin(&mut self, stream: &InputStream<'_>) {
        self.stream = stream.index();
        self.counts.turn_to(Ids::default());
        if let StepsFrom::ThisVisit(finder) = &mut self.steps {
            finder.begin(stream);
        }
    }

    /// The summary, given the damage that the visit returned.
    pub fn finish(self, damage: Vec<Damage>) -> Result<Summary, Error> {
        Ok(self.finish_with_map(damage)?.0)
    }

    fn finish_with_map(self, damage: Vec<Damage>) -> Result<(Summary, StepMap), Error> {
        let Self { input, filter, by, counts, host_rows: rows, steps, .. } = self;
        let (mut host_rows, mut summary, map);
        host_rows = rows.finish();
        match steps {
            StepsFrom::ThisVisit(finder) => {
                // First, since it frees the windows.
                let mut found = finder.finish();
                summary = total(input, filter, counts, damage)?;
                if input.filter().step.is_some()
                    && !found.has_series()
                    && summary.estimate.is_none()
                {
                    return Err(Error::Filter("--step matches no zone, mark or kernel".to_owned()));
                }
                summary.memory = self.owners.finish(input, &found, summary.peak_memory_bytes);
                conclude(input, &mut summary, &mut host_rows, &found);
                map = found.take_map();
                if by == GroupBy::Step {
                    summary.rows = step_rows(input, &summary, &found);
                }
            }
            StepsFrom::PlainSummary(known) => {
                summary = total(input, filter, counts, damage)?;
                self.caller_stacks.give_to(&mut summary.rows, input);
                map = adopt(&mut summary, &mut host_rows, *known, by, filter);
            }
        }
        let steady_steps = summary.steps.as_ref().map_or(0, |steps| steps.steady_steps);
        crate::summary::pipelines::divide_steps(&mut summary.rows, steady_steps);
        if by == GroupBy::Host {
            self.host_callers.give_to(&mut host_rows, input);
            let steady_steps = summary.steps.as_ref().map(|steps| steps.steady_steps);
            host_rows.extend(samples::function_rows(input, filter, (&map, steady_steps))?);
            summary.rows = host_rows;
        }
        if let Some(rows) = self.operator_rows {
            rows.give_to(&mut summary, input);
        }
        summary.by = by;
        summary.idle.bound_by = summary.verdict.as_ref().map(|verdict| verdict.bound_by);
        order_rows(&mut summary.rows, by);
        Ok((summary, map))
    }
}

impl StreamIds for InputStream<'_> {
    #[inline]
    fn catalog(&self) -> &Catalog {
        InputStream::catalog(self)
    }

    #[inline]
    fn process_index(&self) -> usize {
        InputStream::process_index(self)
    }

    fn process(&self) -> crate::ProcessInfo {
        InputStream::process(self).clone()
    }

    #[inline]
    fn queue_index(&self, queue: QueueId) -> usize {
        InputStream::queue_index(self, queue)
    }

    fn kernel_name(&self, kernel: KernelId) -> Cow<'_, str> {
        InputStream::kernel_name(self, kernel).into()
    }

    #[inline]
    fn launcher(&self, span: &Span<'_, HostNs>) -> PlaceId {
        self.place_id(span.caller.map(|caller| caller.stack))
    }

    fn place(&self, id: PlaceId) -> Option<&Place> {
        self.input().place(id)
    }
}
