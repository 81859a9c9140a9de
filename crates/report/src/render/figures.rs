//! Figures as the table and the page both show them. An estimate begins with `~`.

use warpglass_analysis::summary::Estimate;
use warpglass_analysis::text::{bytes, count, counted, duration, percent, quantity};
use warpglass_analysis::why::Why;
use warpglass_analysis::{Row, Summary};
use warpglass_trace::{Counter, Kind};

/// A row's total or the estimate of it, unless none of its calls has a time.
pub fn total(row: &Row) -> Option<u64> {
    (row.timed() > 0).then(|| row.whole_ns())
}

/// `text`, marked if it is an estimate.
pub fn marked(is_estimate: bool, text: String) -> String {
    if is_estimate { format!("~{text}") } else { text }
}

/// A time that covers a row's timed calls, made to cover all that its total does.
pub fn whole(row: &Row, ns: u64) -> Option<(u64, String)> {
    let scale = total(row)? as f64 / row.total_ns.max(1) as f64;
    let ns = if row.estimate.is_some() { (ns as f64 * scale).round() as u64 } else { ns };
    Some((ns, marked(row.estimate.is_some(), duration(ns))))
}

/// A time of one call of a row.
pub fn of_a_call(row: &Row, ns: Option<u64>) -> Option<(u64, String)> {
    ns.map(|ns| (ns, marked(row.estimate.is_some(), duration(ns))))
}

/// What rows are ranked by, and what their shares are shares of: a steady step's GPU time, if the
/// rows have their parts of it, or else the total.
pub fn ranked_ns(summary: &Summary, row: &Row) -> Option<u64> {
    match summary.step_total_ns() {
        Some(_) => per_step_ns(row),
        None => row.in_passes.as_ref().map(|own| own.estimate.ns).or(total(row)),
    }
}

/// A row's part of a steady step, or the estimate of it.
pub fn per_step_ns(row: &Row) -> Option<u64> {
    row.in_passes.as_ref().map_or(row.per_step.map(|own| own.ns), |own| own.per_step_ns)
}

/// The estimate of a row's total, under a budget or from a sample of its draws.
pub fn estimate(row: &Row) -> Option<Estimate> {
    row.in_passes.as_ref().map(|own| own.estimate).or(row.estimate)
}

/// A row's time and its share. One in brackets is also part of a pass's.
pub fn share(summary: &Summary, row: &Row) -> Option<(u64, String)> {
    let ns = ranked_ns(summary, row)?;
    let share = percent(ns, summary.step_total_ns().unwrap_or(summary.whole_ns()));
    let share = marked(row.in_passes.is_some(), share);
    let is_in_pass = row.inside_pass_ns > 0 || row.in_passes.is_some();
    Some((ns, if is_in_pass { format!("({share})") } else { share }))
}

/// `ns` as a part of the wall time, or of the estimate of that.
pub fn of_wall(summary: &Summary, ns: u64) -> String {
    marked(summary.estimate.is_some(), percent(ns, summary.wall_ns))
}

/// How far an estimate may be off, such as `±2.5%`.
pub fn margin(estimate: Estimate) -> String {
    let margin = estimate.margin_ns().map(|ns| percent(ns, estimate.ns));
    format!("±{}", margin.as_deref().unwrap_or("?").replace('<', ""))
}

/// A row's value of a counter, which is an estimate if it is a sum and only some calls were measured.
pub fn counter(row: &Row, counter: &Counter) -> Option<(f64, String)> {
    let Some(partial) = row.partial_counters.get(&counter.name) else {
        return row
            .counters
            .get(&counter.name)
            .map(|&value| (value, measurement(value, &counter.unit)));
    };
    let value = partial.estimated_total?;
    Some((value, marked(true, measurement(value.round(), &counter.unit))))
}

/// A verdict, such as `memory, 85% of peak`.
pub fn limit(why: &Why) -> String {
    let peak = why.percent_of_peak().map(|percent| format!(", {percent:.0}% of peak"));
    let waste = why.main_cause().map(|cause| format!(", with {}", cause.code.replace('-', " ")));
    format!("{}{}{}", why.headline(), peak.unwrap_or_default(), waste.unwrap_or_default())
}

/// Such as `33-34 of 100`, if only some of a row's calls were measured for these counters.
pub fn measured<'a>(row: &Row, counters: impl Iterator<Item = &'a Counter>) -> Option<String> {
    let counts = Vec::from_iter(counters.filter_map(|counter| row.measured.get(&counter.name)));
    let (&least, &most) = (*counts.iter().min()?, *counts.iter().max()?);
    let range =
        if least == most { count(least) } else { format!("{}-{}", count(least), count(most)) };
    (least < row.calls).then(|| format!("{range} of {}", count(row.calls)))
}

/// A counter's value with its unit.
pub fn measurement(value: f64, unit: &str) -> String {
    match unit {
        "bytes" if value >= 0.0 => bytes(value as u64),
        "percent" => format!("{value:.1}%"),
        "nanoseconds" | "ns" if value >= 0.0 => duration(value as u64),
        "watts" => format!("{value:.0} W"),
        "" => quantity(value),
        _ if value.abs() < 1e4 && value.abs() >= 100.0 => format!("{value:.0} {unit}"),
        _ => format!("{} {unit}", quantity(value)),
    }
}

pub fn moves_bytes(row: &Row) -> bool {
    [Kind::Copy, Kind::Fill, Kind::Map].iter().any(|kind| row.kind == *kind)
}

pub fn rate(row: &Row, per_second: f64) -> String {
    let text = if moves_bytes(row) { bandwidth(per_second) } else { quantity(per_second) };
    marked(row.estimate.is_some(), text + "/s")
}

/// The bytes of one second in powers of ten, as bandwidths are given: `2.50 GB`.
pub fn bandwidth(bytes: f64) -> String {
    let text = quantity(bytes);
    format!("{text}{}", if text.contains(' ') { "B" } else { " B" })
}

/// `name`, and after it the tensors of an operator or the message of a collective.
pub fn with_inputs(name: &str, row: &Row) -> String {
    inputs(row).map_or(name.to_owned(), |inputs| format!("{name} {inputs}"))
}

fn inputs(row: &Row) -> Option<String> {
    let operator = row.operator.as_ref()?;
    let Some(collective) = &operator.collective else {
        return operator.inputs.clone().filter(|inputs| !inputs.is_empty());
    };
    let ranks = collective.ranks.map_or("? ranks".into(), |it| counted(it.into(), "rank"));
    let id = collective.communicator.as_ref().map(|id| format!(", {id}"));
    Some(format!("{}, {ranks}{}", bytes(collective.bytes), id.unwrap_or_default()))
}

/// Such as `64×64`, without the ones at its end.
pub fn size(size: [u32; 3]) -> String {
    let used = size.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1);
    size[..used].iter().map(u32::to_string).collect::<Vec<_>>().join("×")
}
