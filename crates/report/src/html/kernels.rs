//! The tables of kernels and of zones.

use super::longest_calls::ByRow;
use super::{SizeLimit, callers, label};
use crate::render::columns::{self, CellOf};
use crate::render::figures::{self, moves_bytes, rate, size};
use serde_json::{Map, Value, json};
use warpglass_analysis::text::{bytes, count, counted, duration, fitted, quantity};
use warpglass_analysis::{Row, Summary};
use warpglass_trace::Histogram;
use warpglass_trace::Kind;

/// The most rows of each table.
const MOST_ROWS: usize = 2000;

/// The bars of a histogram, of equal width on a logarithmic scale.
const BARS: usize = 32;

/// The width to which the details cut a full name.
const FULL_NAME_COLUMNS: usize = 4000;

/// The most counters that a row gives.
const COUNTERS: usize = 100;

/// Takes the rows, so that those without room are freed before the rest are described.
pub fn of(
    summary: &Summary,
    mut kernels: Vec<Row>,
    longest: &ByRow<'_>,
    size_limit: SizeLimit,
) -> Value {
    let first_zone = kernels.partition_point(|row| row.kind != Kind::Zone);
    let counts = [first_zone, kernels.len() - first_zone];
    let zones = Vec::from_iter(kernels.drain(first_zone..).take(MOST_ROWS));
    kernels.truncate(MOST_ROWS);
    kernels.shrink_to_fit();
    let tables = 2 + summary.whole_run.len();
    let table = |summary: &Summary, rows: &[Row], all: usize| {
        table(summary, rows, all, size_limit.divided(tables), |row| describe(summary, row, longest))
    };
    let runs =
        summary.whole_run.iter().map(|run| table(&run.as_summary(), &run.rows, run.rows.len()));
    let counters = summary.counters.iter().take(COUNTERS).map(|counter| {
        json!({
            "name": label(&counter.name),
            "description": label(&counter.description),
            "isPercent": counter.unit == "percent",
        })
    });
    json!({
        "kernels": table(summary, &kernels, counts[0]),
        "zones": table(summary, &zones, counts[1]),
        "runs": Vec::from_iter(runs),
        "counters": Vec::from_iter(counters),
    })
}

/// The first of `rows`, as many as fit. There were `all` to begin with.
pub fn table(
    summary: &Summary,
    rows: &[Row],
    all: usize,
    mut size_limit: SizeLimit,
    describe: impl FnMut(&Row) -> Value,
) -> Value {
    let kept = size_limit.take(rows.iter().take(MOST_ROWS).map(describe));
    let headings = page_columns().map(|(heading, _)| columns::heading(summary, heading));
    json!({
        "headings": Vec::from_iter(headings),
        "totalNs": summary.step_total_ns().unwrap_or(summary.whole_ns()),
        "omitted": all - kept.len(),
        "rows": kept,
    })
}

/// By heading, each figure as its value, to sort by, and its text.
pub fn figures_of(summary: &Summary, row: &Row) -> Map<String, Value> {
    Map::from_iter(page_columns().filter_map(|(heading, cell)| {
        Some((columns::heading(summary, heading), json!(cell(summary, row)?)))
    }))
}

fn page_columns() -> impl Iterator<Item = (&'static str, CellOf)> {
    columns::shown().filter(|(column, ..)| column.is_on_page).map(|(_, name, cell)| (name, cell))
}

fn describe(summary: &Summary, row: &Row, longest: &ByRow<'_>) -> Value {
    // A flight recording may have let the longest call of the whole run go.
    let call = longest.get(&(row.api, row.kind, &row.name));
    let call = call.filter(|(_, ns)| !summary.is_whole_run || Some(*ns) == row.max_ns);
    let longest_ns = call.map(|&(_, ns)| ns).or(row.max_ns);
    let counters = summary.counters.iter().take(COUNTERS).filter_map(|counter| {
        let (value, text) = figures::counter(row, counter)?;
        let measured = figures::measured(row, [counter].into_iter());
        Some((label(&counter.name), json!([value, label(&text), measured])))
    });
    json!({
        "name": label(&row.short_name),
        "fullName": (row.name != label(&row.short_name)).then(|| fitted(&row.name, FULL_NAME_COLUMNS)),
        "kind": row.kind,
        "figures": figures_of(summary, row),
        "related": callers::of_row(row),
        "histogram": histogram(&row.durations),
        "longest": longest_ns.map(|ns| json!({ "start": call.map(|call| call.0), "ns": ns })),
        "facts": facts(row),
        "counters": Map::from_iter(counters),
    })
}

fn facts(row: &Row) -> Vec<[String; 2]> {
    let work = |work| if moves_bytes(row) { bytes(work) } else { quantity(work as f64) };
    let own = [
        ("why", row.why.as_ref().map(|why| label(&why.evidence()))),
        (
            "cause",
            row.why.as_ref().and_then(|why| why.causes.first()).map(|it| label(&it.with_line())),
        ),
        (
            "estimated from",
            row.in_passes.as_ref().map(|own| {
                format!("{} of its draws, timed at random", counted(own.samples, "run"))
            }),
        ),
        ("no lines", row.no_lines.as_deref().map(label)),
        ("API", Some(row.api.to_string())),
        ("named by", row.name_source.map(|source| source.to_string())),
        ("grid", row.grid.map(size)),
        ("block", row.block.map(size)),
        ("work", row.work.map(work)),
        ("work/s", row.work_per_second.map(|per_second| rate(row, per_second))),
        ("first call", row.first_ns.map(duration)),
        ("later calls", row.steady_mean_ns.map(duration)),
        ("most at once", row.overlap.map(|overlap| count(overlap.most_at_once.into()))),
        ("serialised calls", (row.serialised > 0).then(|| count(row.serialised))),
    ];
    let own = own.into_iter().filter_map(|(key, value)| Some([key.to_owned(), value?]));
    own.chain(row.attributes.iter().take(40).map(|(key, value)| [label(key), label(value)]))
        .collect()
}

fn histogram(durations: &Histogram) -> Option<Value> {
    let (min, max) = (durations.min()?, durations.max()?);
    // Large histograms are exact to 1.6%, and narrower bars would show gaps that are not there.
    let ratio = (max.max(1) as f64 / min.max(1) as f64).max(1.0);
    let widening = (2.0 / ratio).max(1.0).sqrt();
    let (low, high) = (min.max(1) as f64 / widening, max.max(1) as f64 * widening);
    let mut bars = [0; BARS];
    for (ns, count) in durations.values() {
        let place = (ns.max(1) as f64 / low).ln() / (high / low).ln();
        bars[((place * BARS as f64) as usize).min(BARS - 1)] += count;
    }
    let range = format!("{} to {}", duration(min), duration(max));
    Some(json!({ "low": low, "high": high, "range": range, "bars": bars }))
}
