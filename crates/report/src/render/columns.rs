//! Every column of a summary's rows, declared once for the table, JSON, CSV and the page.

use super::figures::{self, marked, moves_bytes, of_a_call, of_wall, rate, size, whole};
use super::grid::EXTRA;
use serde::Serialize;
use serde_json::Value;
use std::sync::LazyLock;
use warpglass_analysis::steps::Part;
use warpglass_analysis::summary::RowKind;
use warpglass_analysis::text::{bytes, count, duration, percent, quantity};
use warpglass_analysis::{GroupBy, Row, Summary};
use warpglass_trace::Kind;

/// A table that people read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Kernels,
    Zones,
    /// Of queues, processes or frames.
    Places,
    Steps,
    /// Of the calls and zones of the program's threads.
    Host,
    /// Of the places that launched GPU work.
    Callers,
    Operators,
    Modules,
}

/// What a column shows of one row.
#[derive(Serialize)]
pub struct Cell(pub f64, pub String);

type ValueOf = Box<dyn Fn(&Row) -> Value + Send + Sync>;
pub type CellOf = fn(&Summary, &Row) -> Option<Cell>;

/// A field of JSON and CSV, a column of the tables, or both.
#[derive(Default)]
pub struct Column {
    /// Its name in JSON and CSV, and its value there.
    pub field: Option<(&'static str, ValueOf)>,
    /// Whether JSON has the field for a row. CSV always has it.
    pub applies: Option<fn(&Row) -> bool>,
    /// Whether a flight recording keeps it for the events that it has dropped.
    pub outlasts_events: bool,
    /// Its heading in tables, and its cell there.
    pub shown: Option<(&'static str, CellOf)>,
    /// Tables order their columns by this, since CSV's order is fixed.
    position: u16,
    /// The terminal's tables that have it, each with how readily it goes when room is short.
    pub tables: Vec<(Table, u8)>,
    /// Whether it is left out where every row has the same.
    pub is_label: bool,
    /// Whether it holds words, which are set flush left.
    pub is_words: bool,
    /// Whether the page's tables have it.
    pub is_on_page: bool,
}

impl Column {
    fn only_if(self, applies: fn(&Row) -> bool) -> Self {
        Self { applies: Some(applies), ..self }
    }

    fn lasting(self) -> Self {
        Self { outlasts_events: true, ..self }
    }

    fn shown(self, position: u16, heading: &'static str, cell: CellOf) -> Self {
        Self { position, shown: Some((heading, cell)), ..self }
    }

    fn label(self, position: u16, heading: &'static str, cell: CellOf) -> Self {
        Self { is_label: true, ..self.shown(position, heading, cell).words() }
    }

    fn words(self) -> Self {
        Self { is_words: true, ..self }
    }

    fn within(mut self, tables: &[Table], expendable: u8) -> Self {
        self.tables.extend(tables.iter().map(|&table| (table, expendable)));
        self
    }

    fn on_page(self) -> Self {
        Self { is_on_page: true, ..self }
    }
}

fn field<T: Serialize>(
    name: &'static str,
    value: impl Fn(&Row) -> T + Send + Sync + 'static,
) -> Column {
    let value = move |row: &Row| serde_json::to_value(value(row)).unwrap_or_default();
    Column { field: Some((name, Box::new(value))), ..Column::default() }
}

/// The field of a [`Row`] that has this name.
macro_rules! field {
    ($name:ident) => {
        field(stringify!($name), |row| row.$name.clone())
    };
}

/// The field of a row's process that has this name.
macro_rules! process_field {
    ($name:ident) => {
        field(stringify!($name), |row| row.process.as_ref().map(|process| process.$name.clone()))
            .only_if(|row| row.process.is_some())
    };
}

/// The figure of an operator or a module that has this name.
macro_rules! operator_field {
    ($name:ident) => {
        field(stringify!($name), |row| row.operator.as_ref().map(|it| it.$name.clone()))
            .only_if(|row| row.operator.is_some())
    };
}

/// A column that only tables have.
fn derived() -> Column {
    Column::default()
}

/// In the order of CSV, so a new field goes last.
pub static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    use Table::{Callers, Host, Kernels, Modules, Operators, Places, Steps, Zones};
    const TIMED: &[Table] = &[Kernels, Zones, Host];
    const ALL: &[Table] = &[Kernels, Zones, Places, Host, Callers, Operators, Modules];
    vec![
        field!(name).lasting(),
        field!(kind)
            .lasting()
            .label(10, "kind", |_, row| word(row.kind.as_str()))
            .within(&[Kernels], EXTRA + 1)
            .within(&[Host], 3),
        field!(api)
            .lasting()
            .label(40, "api", |_, row| {
                word(row.api.as_str()).filter(|_| row.kind != RowKind::Sampled)
            })
            .within(TIMED, EXTRA)
            .within(&[Places], 4),
        field!(calls).lasting().shown(300, "calls", calls).within(ALL, 0).on_page(),
        field!(missing)
            .lasting()
            .shown(330, "missing", |_, row| nonzero(row.missing - row.unsampled - row.without_work))
            .within(ALL, 1)
            .on_page(),
        field!(grouped)
            .lasting()
            .shown(320, "grouped", |_, row| nonzero(row.grouped))
            .within(&[Kernels], 3)
            .on_page(),
        field!(total_ns)
            .lasting()
            .shown(200, "total", |summary, row| match &row.in_passes {
                Some(own) => estimated(own.estimate.ns),
                None => summed(summary, row, row.total_ns),
            })
            .within(TIMED, 0)
            .within(&[Places, Callers, Operators, Modules], 1)
            .on_page(),
        field!(mean_ns)
            .lasting()
            .shown(400, "mean", |_, row| match &row.in_passes {
                Some(own) => estimated(own.estimate.ns.checked_div(own.calls)?),
                None => per_call(row, row.mean_ns),
            })
            .within(TIMED, 1)
            .within(&[Operators], 3)
            .on_page(),
        field!(p50_ns)
            .shown(410, "p50", |_, row| percentile(row, row.p50_ns?))
            .within(TIMED, 6)
            .on_page(),
        field!(p99_ns)
            .shown(420, "p99", |_, row| percentile(row, row.p99_ns?))
            .within(TIMED, 4)
            .on_page(),
        field!(work).lasting().shown(500, "work", work).within(TIMED, 7),
        field!(counters),
        field!(short_name).lasting(),
        field!(name_source).lasting(),
        field!(symbol).lasting(),
        field!(min_ns),
        field!(max_ns)
            .lasting()
            .shown(430, "max", |_, row| time(row.max_ns.filter(|_| row.p99_ns.is_none())?))
            .within(&[Kernels], 4)
            .on_page(),
        field!(first_ns)
            .shown(440, "first", |_, row| time(row.first_ns.filter(|_| row.timed() > 1)?))
            .within(&[Kernels], EXTRA + 2),
        field!(steady_mean_ns),
        field!(busy_ns)
            .shown(260, "busy", |summary, row| {
                part_of_zone(summary, row, row.busy_ns)
                    // A timed zone without any holds the work of a queue that cannot be told.
                    .filter(|_| row.kind == Kind::Zone && row.busy_ns > 0 && !summary.is_whole_run)
            })
            .within(&[Zones], 3)
            .on_page(),
        field!(self_ns)
            .shown(250, "self", |summary, row| part_of_zone(summary, row, row.self_ns?))
            .within(&[Zones, Modules], 2)
            .on_page(),
        field!(inside_pass_ns).lasting(),
        field!(work_per_second).shown(510, "work/s", work_per_second).within(TIMED, 5),
        field!(serialised),
        field!(approximate),
        field!(overflow).lasting(),
        field!(variant).only_if(|row| row.variant.is_some()),
        field!(grid)
            .shown(50, "grid", |summary, row| shape(summary, row.grid?))
            .within(&[Kernels], 2),
        field!(block)
            .shown(60, "block", |summary, row| shape(summary, row.block?))
            .within(&[Kernels], 3),
        field!(zones).only_if(|row| !row.zones.is_empty()),
        process_field!(host),
        process_field!(pid),
        process_field!(rank),
        process_field!(program),
        field!(frame).only_if(|row| row.frame.is_some()),
        field!(frame_ns)
            .only_if(|row| row.frame_ns.is_some())
            .shown(70, "frame time", |_, row| time(row.frame_ns?))
            .within(&[Places], 0),
        field!(straggler)
            .only_if(|row| row.straggler.is_some())
            .shown(600, "straggler", straggler)
            .within(&[Kernels], 4)
            .on_page(),
        field!(attributes),
        field!(unsampled).lasting().shown(310, "sampled", sampled).within(ALL, 3).on_page(),
        field("estimate", figures::estimate)
            .lasting()
            .shown(210, "±", margin)
            .within(ALL, 1)
            .on_page(),
        field!(overlap).shown(220, "of wall", overlap_of_wall).within(&[Kernels], 1).on_page(),
        field!(measured),
        field!(measured_ns),
        field!(partial_counters),
        field!(why).shown(610, "limit", limit).on_page(),
        field!(percentile_calls),
        field!(estimated_calls),
        field("per_step_ns", |row| row.per_step.map(|own| own.ns))
            .shown(110, "a step", |_, row| match &row.in_passes {
                Some(own) => estimated(own.per_step_ns?),
                None => time(row.per_step?.ns),
            })
            .within(TIMED, 0)
            .within(&[Callers, Operators, Modules], 0)
            .on_page(),
        field("per_step_calls", |row| row.per_step.map(|own| own.calls)),
        field!(warm_up_only),
        field!(host_ns)
            .shown(270, "host", |_, row| time(row.host_ns?))
            .within(&[Zones], 2)
            .on_page(),
        field!(host_per_step_ns)
            .shown(120, "host a step", |_, row| time(row.host_per_step_ns?))
            .within(&[Zones], 1)
            .on_page(),
        field!(step)
            .only_if(|row| row.step.is_some())
            .shown(75, "time", |_, row| time(row.step?.duration_ns))
            .within(&[Steps], 0),
        field!(callers)
            .shown(620, "called from", main_caller)
            .words()
            .within(&[Kernels, Operators], 5)
            .within(&[Host], 2),
        field!(at).only_if(|row| row.kind == RowKind::Caller),
        field!(stack).only_if(|row| row.kind == RowKind::Caller),
        derived().label(76, "state", |_, row| word(row.step?.state.as_str())).within(&[Steps], 1),
        derived()
            .shown(85, "busy", |summary, row| time(row.busy_ns).filter(|_| has_split(summary)))
            .within(&[Steps], 0),
        derived()
            .shown(305, "commands", |summary, row| number(row.calls).filter(|_| has_split(summary)))
            .within(&[Steps], 3),
        derived().shown(700, "largest part", largest_part).within(&[Steps], 2),
        derived()
            .shown(710, "its time", |summary, row| time(largest_of(summary, row)?.1))
            .within(&[Steps], 2),
        derived().label(20, "process", process).within(&[Places, Steps], 2),
        derived()
            .label(30, "device", |_, row| word(row.attributes.get("device")?))
            .within(&[Places], 5),
        derived()
            .shown(80, "busy", |summary, row| summed(summary, row, row.busy_ns))
            .within(&[Places], 0),
        derived().shown(90, "of wall", busy_of_wall).within(&[Places], 3),
        derived()
            .shown(100, "share", share)
            .within(&[Kernels, Callers, Operators, Modules], 0)
            .on_page(),
        derived()
            .shown(230, "alone", |summary, row| summed(summary, row, row.overlap?.alone_ns))
            .within(&[Kernels], 2)
            .on_page(),
        derived().shown(240, "at once", at_once).within(&[Kernels], 2).on_page(),
        field("lines", |row| row.inside.as_ref().map_or(Vec::new(), |inside| inside.lines.clone())),
        field("inside", |row| serde_json::to_value(row.inside.as_deref()).unwrap_or_default()),
        field!(no_lines),
        field!(in_passes),
        operator_field!(inputs),
        operator_field!(flops),
        operator_field!(flops_per_second)
            .shown(520, "FLOP/s", |_, row| flops_per_second(row, RowKind::Operator))
            .within(&[Operators], 0)
            .on_page(),
        derived()
            .shown(521, "FLOP/s of products", |_, row| flops_per_second(row, RowKind::Module))
            .within(&[Modules], 2)
            .on_page(),
        operator_field!(collective)
            .shown(530, "bus", bus_bandwidth)
            .within(&[Operators], 0)
            .on_page(),
        operator_field!(backward_ns)
            .shown(280, "backward", backward)
            .within(&[Modules], 3)
            .on_page(),
    ]
});

/// The columns that tables show, from left to right.
pub fn shown() -> impl Iterator<Item = (&'static Column, &'static str, CellOf)> {
    let mut columns = Vec::from_iter(COLUMNS.iter());
    columns.sort_by_key(|column| column.position);
    columns.into_iter().filter_map(|column| column.shown.map(|(name, cell)| (column, name, cell)))
}

/// A column's heading for a summary, whose steps may be frames.
pub fn heading(summary: &Summary, declared: &str) -> String {
    declared.replace("step", summary.steps.as_ref().map_or("step", |steps| steps.source.noun()))
}

fn word(text: &str) -> Option<Cell> {
    Some(Cell(0.0, text.to_owned()))
}

fn number(value: u64) -> Option<Cell> {
    Some(Cell(value as f64, count(value)))
}

fn nonzero(value: u64) -> Option<Cell> {
    number(value).filter(|_| value > 0)
}

fn time(ns: u64) -> Option<Cell> {
    Some(Cell(ns as f64, duration(ns)))
}

fn estimated(ns: u64) -> Option<Cell> {
    Some(Cell(ns as f64, marked(true, duration(ns))))
}

/// A time that grows with the number of calls, and so may be an estimate.
fn summed(summary: &Summary, row: &Row, ns: u64) -> Option<Cell> {
    // A queue, process or frame may have nothing but zones, which are no calls of its own.
    if !summary.by.is_by_kernel() && row.unsampled == 0 && (ns > 0 || row.missing == 0) {
        return time(ns);
    }
    whole(row, ns).map(|(ns, text)| Cell(ns as f64, text))
}

/// As [`summed`], but not for an estimated zone: a budget may time its ends and not what is between.
fn part_of_zone(summary: &Summary, row: &Row, ns: u64) -> Option<Cell> {
    summed(summary, row, ns).filter(|_| row.kind != Kind::Zone || row.estimate.is_none())
}

fn per_call(row: &Row, ns: Option<u64>) -> Option<Cell> {
    of_a_call(row, ns).map(|(ns, text)| Cell(ns as f64, text))
}

/// A percentile, which is marked also if it rests on few of the row's calls.
fn percentile(row: &Row, ns: u64) -> Option<Cell> {
    let is_estimate = row.estimate.is_some() || row.has_partial_percentiles();
    Some(Cell(ns as f64, marked(is_estimate, duration(ns))))
}

fn calls(_: &Summary, row: &Row) -> Option<Cell> {
    let calls = row.estimated_calls.unwrap_or(row.calls);
    Some(Cell(calls as f64, marked(row.estimated_calls.is_some(), count(calls))))
}

fn shape(summary: &Summary, sides: [u32; 3]) -> Option<Cell> {
    word(&size(sides)).filter(|_| summary.by == GroupBy::Shape)
}

fn process(summary: &Summary, row: &Row) -> Option<Cell> {
    word(&row.process.as_ref().filter(|_| summary.by != GroupBy::Process)?.label())
}

/// The place that accounts for most of a row, and how many others it has.
fn main_caller(_: &Summary, row: &Row) -> Option<Cell> {
    let main = row.callers.first()?.at.as_ref()?.brief();
    match row.callers.len() - 1 {
        0 => word(&main),
        others => word(&format!("{main} +{others}")),
    }
}

fn share(summary: &Summary, row: &Row) -> Option<Cell> {
    figures::share(summary, row)
        .filter(|_| row.kind != Kind::Zone)
        .map(|(ns, text)| Cell(ns as f64, text))
}

/// Whether what filled the steps is known.
fn has_split(summary: &Summary) -> bool {
    summary.steps.as_ref().is_some_and(|steps| steps.split.is_some())
}

fn largest_of(summary: &Summary, row: &Row) -> Option<(Part, u64)> {
    row.step.filter(|_| has_split(summary))?.split.largest().first().copied()
}

fn largest_part(summary: &Summary, row: &Row) -> Option<Cell> {
    word(largest_of(summary, row)?.0.words())
}

fn margin(_: &Summary, row: &Row) -> Option<Cell> {
    let estimate = figures::estimate(row)?;
    let part = estimate.margin_ns().unwrap_or(u64::MAX) as f64 / estimate.ns.max(1) as f64;
    Some(Cell(part, figures::margin(estimate)))
}

/// How many calls a budget let be timed.
fn sampled(summary: &Summary, row: &Row) -> Option<Cell> {
    number(row.calls - row.unsampled).filter(|_| row.unsampled > 0 || summary.estimate.is_some())
}

fn busy_of_wall(summary: &Summary, row: &Row) -> Option<Cell> {
    let Cell(ns, _) = summed(summary, row, row.busy_ns).filter(|_| summary.by != GroupBy::Frame)?;
    Some(Cell(ns, of_wall(summary, ns as u64)))
}

fn overlap_of_wall(summary: &Summary, row: &Row) -> Option<Cell> {
    let (ns, _) = whole(row, row.overlap?.wall_ns)?;
    Some(Cell(ns as f64, of_wall(summary, ns)))
}

fn at_once(_: &Summary, row: &Row) -> Option<Cell> {
    let mean = row.overlap?.mean_at_once;
    Some(Cell(mean, format!("{mean:.1}")))
}

fn work(_: &Summary, row: &Row) -> Option<Cell> {
    // The work of calls that were not counted is not known.
    let work = row.work.filter(|_| row.estimated_calls.is_none())?;
    Some(Cell(work as f64, if moves_bytes(row) { bytes(work) } else { quantity(work as f64) }))
}

fn work_per_second(_: &Summary, row: &Row) -> Option<Cell> {
    // Mapping often moves nothing, and would show petabytes a second.
    let per_second = row.work_per_second.filter(|_| row.kind != Kind::Map)?;
    Some(Cell(per_second, rate(row, per_second)))
}

fn flops_per_second(row: &Row, kind: RowKind) -> Option<Cell> {
    let rate = row.operator.as_ref().filter(|_| row.kind == kind)?.flops_per_second?;
    Some(Cell(rate, quantity(rate)))
}

fn bus_bandwidth(_: &Summary, row: &Row) -> Option<Cell> {
    let rate = row.operator.as_ref()?.collective.as_ref()?.bus_bytes_per_second?;
    Some(Cell(rate, figures::bandwidth(rate) + "/s"))
}

fn backward(_: &Summary, row: &Row) -> Option<Cell> {
    time(Some(row.operator.as_ref()?.backward_ns).filter(|&ns| ns > 0)?)
}

fn straggler(_: &Summary, row: &Row) -> Option<Cell> {
    let straggler = row.straggler?;
    let excess = straggler.total_ns - straggler.mean_total_ns;
    let text = format!("rank {} +{}", straggler.rank, percent(excess, straggler.mean_total_ns));
    Some(Cell(excess as f64, text))
}

fn limit(_: &Summary, row: &Row) -> Option<Cell> {
    let why = row.why.as_ref()?;
    Some(Cell(why.percent_of_peak().unwrap_or(0.0), figures::limit(why)))
}
