//! A few steps take much longer than the rest.

use super::evidence::{Evidence, finding};
use crate::stacks::samples::commonest_in;
use crate::steps::{Part, StepSource, StepState};
use crate::summary::{Finding, Row};
use crate::text::{count, duration};
use warpglass_trace::{Api, HostKind};

/// A frame that is late by less than this is not seen, however short the others are.
const VISIBLE_NS: u64 = 8_000_000;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let (steps, ns) = (evidence.steps()?, evidence.found.hitch_ns());
    let worst = steps.slow.iter().find(|slow| slow.step.state == StepState::Steady)?;
    let is_visible = steps.source == StepSource::Frames
        && worst.step.duration_ns.saturating_sub(steps.p50_ns) >= VISIBLE_NS;
    // Where so many are slow, the steps differ in their work, and the spread says so.
    let are_few = 4 * steps.hitches * steps.processes <= steps.steady_steps;
    // Under `--lines`, the few Vulkan dispatches that are measured take far longer than the rest.
    let is_sampled = |row: &Row| row.api == Api::Vulkan && row.inside.is_some();
    let may_be_ours =
        worst.cause == Some(Part::Kernels) && evidence.summary.rows.iter().any(is_sampled);
    if may_be_ours || !(is_visible || (are_few && evidence.reaches(ns, 5))) {
        return None;
    }
    let (noun, number, time) =
        (steps.source.noun(), worst.step.number, duration(worst.step.duration_ns));
    let text = match steps.hitches {
        1 => format!(
            "One {noun} took over twice the usual time. In {noun} {number}, of {time}, {}.",
            worst.text
        ),
        many => format!(
            "{} {noun}s took over twice the usual time. In the slowest, {noun} {number} of {time}, {}.",
            count(many),
            worst.text
        ),
    };
    let at = match (worst.cause, &worst.row) {
        (Some(Part::OwnCode), _) => {
            let sampled = commonest_in(evidence.input, evidence.found.gaps_of_slow_step(number));
            sampled.and_then(|it| evidence.input.place(it.place)).cloned()
        }
        (Some(Part::Compiling), _) => evidence.caller_of(&[HostKind::Compile]),
        (_, Some(name)) => evidence.launcher_of(|row| row.short_name == *name),
        _ => None,
    };
    let advice = match steps.source {
        StepSource::Frames => {
            "`report --by step` lists them all, and `report --frames N` shows one."
        }
        _ => "`report --by step` lists them all, and `report --steps N` shows one.",
    };
    finding("hitch", ns, text, advice, at)
}
