//! The rows of `--by operator` and `--by module`.
//!
//! Each kernel, copy and fill counts for the innermost operator that launched it. So an operator's time
//! holds no idle gaps, and a product that calls another, as under autocast, is counted once.

use crate::steps::{PerStep, entry};
use crate::summary::callers::Callers;
use crate::summary::{Collective, GroupBy, OperatorFigures, Row, RowKind, Summary, calls_by_place};
use crate::{Input, InputStream};
use rustc_hash::FxHashMap;
use warpglass_trace::{Api, Catalog, Communicator, HostNs, Operator, Span};

/// The most rows. Later operators lose their sizes, and later modules count for their parents.
const MAX_ROWS: usize = 200_000;
/// The most parts of a module's path that get rows.
const MAX_DEPTH: usize = 64;

pub struct OperatorRows {
    by: GroupBy,
    /// By id, the ranks of each communicator that any process has described.
    ranks: FxHashMap<u64, u32>,
    /// A module goes by an operator that has only a name.
    numbers: FxHashMap<Operator, u32>,
    tallies: Vec<Tally>,
    callers: Callers,
    /// The current stream, and the row that each of its ids has.
    stream: usize,
    recent: Vec<Option<u32>>,
}

#[derive(Default)]
struct Tally {
    operator: Operator,
    api: Option<Api>,
    ranks: Option<u32>,
    /// The module round it.
    parent: Option<u32>,
    all: Sums,
    steady: Sums,
    own_ns: u64,
    backward_ns: u64,
    untimed: u64,
    has_untimed_product: bool,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    calls: u64,
    ns: u64,
    /// Of the matrix products.
    flops: f64,
    product_ns: u64,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.ns = self.ns.saturating_add(other.ns);
        self.flops += other.flops;
        self.product_ns = self.product_ns.saturating_add(other.product_ns);
    }
}

impl OperatorRows {
    /// None unless the rows are to be of operators or modules.
    pub fn new(input: &Input, by: GroupBy) -> Option<Box<Self>> {
        matches!(by, GroupBy::Operator | GroupBy::Module).then(|| {
            let described = input.streams().flat_map(|stream| stream.catalog().communicators());
            let ranks = described.filter_map(|it| it.id.zip(it.ranks)).collect();
            let (numbers, tallies, callers, recent) = Default::default();
            Box::new(Self { by, ranks, numbers, tallies, callers, stream: usize::MAX, recent })
        })
    }

    #[inline(never)]
    pub fn add(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>, is_steady: bool) {
        let (commands @ 1.., catalog) = (calls_by_place(span), stream.catalog()) else { return };
        let own = self.row_of(stream, span);
        let time = span.time.ok().map(|time| time.duration_ns());
        let flops = span.operator.and_then(|call| catalog.operator(call.operator).flops);
        let (ns, is_first) = (time.unwrap_or(0), span.operator.is_some_and(|call| call.is_first));
        let counts_commands = self.by == GroupBy::Module || span.operator.is_none();
        let sums = Sums {
            calls: if counts_commands { commands } else { is_first.into() },
            ns,
            flops: flops.filter(|_| is_first).unwrap_or(0) as f64,
            product_ns: flops.map_or(0, |_| ns),
        };
        self.callers.add(own, stream.place_id(span.caller.map(|it| it.stack)), sums.calls, time);
        let (api, mut next) = (catalog.queue(span.queue).api, Some(own));
        while let Some(row) = next {
            let tally = &mut self.tallies[row as usize];
            tally.api = Some(if tally.api.is_none_or(|it| it == api) { api } else { Api::Other });
            tally.all.add(sums);
            tally.steady.add(if is_steady { sums } else { Sums::default() });
            let is_backward = span.operator.is_some_and(|call| call.is_backward);
            tally.backward_ns = tally.backward_ns.saturating_add(if is_backward { ns } else { 0 });
            tally.own_ns = tally.own_ns.saturating_add(if row == own { ns } else { 0 });
            tally.untimed += time.map_or(commands, |_| 0);
            tally.has_untimed_product |= time.is_none() && flops.is_some();
            next = tally.parent;
        }
    }

    fn row_of(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>) -> u32 {
        if std::mem::replace(&mut self.stream, stream.index()) != stream.index() {
            self.recent.clear();
        }
        let (catalog, call) = (stream.catalog(), span.operator);
        let module = call.and_then(|call| call.module);
        // The first slot is for work that has none, and the last for ids whose definitions are lost.
        let slot = match self.by {
            GroupBy::Module => module.map(|id| id.0.min(catalog.module_paths().len() as u32)),
            _ => call.map(|call| call.operator.0.min(catalog.operators().len() as u32)),
        };
        let slot = slot.map_or(0, |id| id + 1);
        if let Some(row) = *entry(&mut self.recent, slot) {
            return row;
        }
        let row = match (self.by, call, module) {
            (GroupBy::Module, _, Some(id)) => self.module(&catalog.module_path(id).path),
            (GroupBy::Module, ..) => self.named("(no module)"),
            (_, Some(call), _) => self.operator(catalog.operator(call.operator), catalog),
            _ => self.named("(no operator)"),
        };
        *entry(&mut self.recent, slot).insert(row)
    }

    fn named(&mut self, name: &str) -> u32 {
        self.find(&Operator { name: name.to_owned(), ..Operator::default() })
    }

    fn find(&mut self, operator: &Operator) -> u32 {
        *self.numbers.entry(operator.clone()).or_insert_with(|| {
            self.tallies.push(Tally { operator: operator.clone(), ..Tally::default() });
            self.tallies.len() as u32 - 1
        })
    }

    fn module(&mut self, path: &str) -> u32 {
        let ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]);
        let mut parent = None;
        for end in ends.take(if self.tallies.len() < MAX_ROWS { MAX_DEPTH } else { 1 }) {
            let row = self.named(&path[..end]);
            self.tallies[row as usize].parent = parent.replace(row);
        }
        parent.unwrap_or_default()
    }

    fn operator(&mut self, operator: &Operator, catalog: &Catalog) -> u32 {
        if self.tallies.len() >= MAX_ROWS && !self.numbers.contains_key(operator) {
            return self.named(&operator.name);
        }
        let row = self.find(operator);
        if let Some(id) = operator.message.and_then(|message| message.communicator) {
            let ranks =
                self.ranks.get(&id).copied().or_else(|| ranks_without_id(catalog.communicators()));
            let tally = &mut self.tallies[row as usize];
            tally.ranks = tally.ranks.or(ranks);
        }
        row
    }

    /// Replaces the rows of `summary`.
    pub fn give_to(self, summary: &mut Summary, input: &Input) {
        let steps = summary.steps.as_mut().filter(|steps| steps.steady_steps > 0);
        let steady_steps = steps.as_ref().map(|steps| steps.steady_steps);
        if let Some(steps) = steps {
            let outermost = self.tallies.iter().filter(|tally| tally.parent.is_none());
            let ns = outermost.map(|tally| tally.steady.ns).fold(0, u64::saturating_add);
            steps.total_ns = ns / steps.steady_steps;
        }
        // A filter on names, or a budget, may keep only some kernels of a call.
        let has_rates = input.filter().names.is_empty() && summary.estimate.is_none();
        let finish = |tally: Tally| tally.finish(self.by, steady_steps, has_rates);
        summary.rows = self.tallies.into_iter().map(finish).collect();
        self.callers.give_to(&mut summary.rows, input);
    }
}

/// A communicator that NCCL never described is one of those that had no id yet, so it has their ranks if
/// they all agree.
fn ranks_without_id(communicators: &[Communicator]) -> Option<u32> {
    let mut ranks = communicators.iter().filter(|it| it.id.is_none()).map(|it| it.ranks);
    let first = ranks.next()?;
    first.filter(|_| ranks.all(|other| other == first))
}

impl Tally {
    fn finish(self, by: GroupBy, steady_steps: Option<u64>, has_rates: bool) -> Row {
        let Self { operator: Operator { name, inputs, flops, message }, all, steady, .. } = self;
        let typical = if steady.calls > 0 { steady } else { all };
        let rate = |amount: f64, ns: u64| {
            (has_rates && amount > 0.0 && ns > 0).then(|| amount * 1e9 / ns as f64)
        };
        let collective = message.map(|message| {
            let bytes = self.ranks.and_then(|ranks| message.bus_bytes(ranks));
            let bytes = bytes.filter(|_| self.untimed == 0).map(|it| it * typical.calls as f64);
            Collective {
                bytes: message.bytes,
                communicator: message.communicator.map(|id| format!("{id:#x}")),
                ranks: self.ranks,
                bus_bytes_per_second: bytes.and_then(|bytes| rate(bytes, typical.ns)),
            }
        });
        let flops_per_second =
            rate(typical.flops, typical.product_ns).filter(|_| !self.has_untimed_product);
        let per_step = steady_steps.filter(|_| steady.ns > 0).map(|steps| PerStep {
            ns: steady.ns / steps,
            calls: steady.calls as f64 / steps as f64,
            ..PerStep::default()
        });
        let (missing, backward_ns) = (self.untimed.min(all.calls), self.backward_ns);
        Row {
            short_name: name.clone(),
            name,
            kind: if by == GroupBy::Module { RowKind::Module } else { RowKind::Operator },
            api: self.api.unwrap_or(Api::Other),
            calls: all.calls,
            missing,
            total_ns: all.ns,
            mean_ns: all.ns.checked_div(all.calls - missing),
            self_ns: (by == GroupBy::Module).then_some(self.own_ns),
            per_step,
            operator: Some(Box::new(OperatorFigures {
                inputs,
                flops,
                flops_per_second,
                collective,
                backward_ns,
            })),
            ..Row::default()
        }
    }
}
