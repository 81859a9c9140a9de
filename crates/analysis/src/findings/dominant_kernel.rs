//! One kernel or pass takes much of the time.

use super::evidence::{Evidence, finding, name};
use crate::lines::Profile;
use crate::steps::is_collective;
use crate::summary::{Finding, Row};
use warpglass_trace::{Api, Kind};

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let computes = [Kind::Dispatch, Kind::Draw, Kind::Pass, Kind::Group, Kind::Build, Kind::Video];
    let kernels = evidence.commands().filter(|(row, ..)| {
        computes.iter().any(|kind| row.kind == *kind) && !is_collective(&row.name)
    });
    let (row, ns, calls) = kernels.max_by_key(|&(_, ns, _)| ns)?;
    if !evidence.reaches(ns, 25) {
        return None;
    }
    let calls = evidence.times(calls, ["call", "calls"]);
    let limit = row
        .why
        .as_ref()
        .filter(|why| why.percent_of_peak().is_some())
        .map(|why| format!("; its limit is {}", why.headline()));
    let pipeline = largest_pipeline(evidence, row);
    let cause = row.why.as_ref().and_then(|why| why.main_cause()).map(|it| format!(" {}", it.text));
    let is_sampled = row.inside.as_ref().is_some_and(|it| it.samples.is_some());
    let text = format!(
        "{} takes {} in {calls}{}.{}",
        name(row),
        evidence.time(ns),
        limit.unwrap_or_default(),
        row.inside.as_deref().map(inside).or(pipeline.clone()).or(cause).unwrap_or_default()
    );
    let advice = match row.api {
        _ if pipeline.is_some() && evidence.summary.asked_for_lines() => {
            "`warpglass annotate` shows each line's share."
        }
        Api::Vulkan if pipeline.is_some() => {
            "`record --lines` tells which lines of its fragment shader take the time."
        }
        _ if row.kind == Kind::Pass
            && evidence.summary.rows.iter().any(|it| it.inside_pass_ns > 0) =>
        {
            "The rows whose shares are in brackets are the commands inside the passes."
        }
        _ if row.kind.holds_others() => {
            "`record --detail command` times the commands inside it, where the GPU can."
        }
        _ if is_sampled && row.why.is_none() => {
            "`warpglass annotate` shows where its time goes, and `record --lines --counters why` names more causes."
        }
        _ if row.inside.is_some() => "`warpglass annotate` shows each line's share.",
        Api::Vulkan if row.kind == Kind::Dispatch && !evidence.summary.asked_for_lines() => {
            "`record --lines` tells which of its lines take the time, and `report --by shape` splits it by size."
        }
        Api::Cuda if row.why.is_none() => "`record --counters why` tells what limits it.",
        Api::Cuda if !evidence.summary.asked_for_lines() => {
            "`record --lines` tells which of its lines take the time, and `report --by shape` splits it by size."
        }
        _ => {
            "`report --by shape` splits it by size, and `record --capture` opens one call in a debugger."
        }
    };
    finding(
        "dominant-kernel",
        ns,
        text,
        advice,
        evidence.launcher_of(|other| std::ptr::eq(other, row)),
    )
}

/// Its top line and its first cause, each after a space.
fn inside(profile: &Profile) -> String {
    let top = profile.lines.first().map(|line| {
        let whole = match line.reason.as_ref().filter(|_| profile.samples.is_some()) {
            Some(reason) => format!("its samples; it {reason}"),
            None => "that".to_owned(),
        };
        format!(
            " Its top line is {}, with about {:.0}% of {whole}.",
            line.at.brief(),
            100.0 * line.share
        )
    });
    let stall = profile
        .stalls
        .first()
        .map(|it| format!(" In {:.0}% of its samples, a warp {}.", 100.0 * it.share, it.reason));
    let top_line = profile.lines.first().map(|line| &line.at);
    let cause = profile.causes.first().filter(|it| !it.is_partial).map(|cause| {
        match cause.at.as_ref() == top_line {
            true => format!(" {}", cause.text),
            false => format!(" {}", cause.with_line()),
        }
    });
    top.or(stall).into_iter().chain(cause).collect()
}

/// For a pass, the pipeline that is estimated to take most of it, after a space.
fn largest_pipeline(evidence: &Evidence<'_>, pass: &Row) -> Option<String> {
    let rows = &evidence.summary.rows;
    let parts = Vec::from_iter(rows.iter().filter_map(|row| {
        let mut fractions = row.in_passes.iter().flat_map(|own| &own.fractions);
        fractions
            .find(|(of, _)| std::ptr::eq(&rows[*of as usize], pass))
            .map(|&(_, part)| (part, row))
    }));
    let &(part, row) = parts.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let top = row.inside.as_deref().map(inside).unwrap_or_default();
    let estimate = row.in_passes.as_ref()?.estimate;
    let is_close = estimate.margin_ns().is_some_and(|margin| margin <= estimate.ns / 2);
    // What has no estimate might be larger.
    (is_close && part > 1.0 - parts.iter().map(|(part, _)| part).sum::<f64>())
        .then(|| format!(" About {:.0}% of it is {}.{top}", 100.0 * part, name(row)))
}
