//! The times of the steps or frames, what filled each, and why the slow ones were slow.

use super::{evidence, since};
use crate::render::answer;
use serde_json::{Value, json};
use warpglass_analysis::steps::{Part, SlowStep, Split, Step, StepState, Steps};
use warpglass_analysis::text::duration;
use warpglass_analysis::{Filter, Summary};

/// Steps are measured among all work, so under such a filter their parts are not the page's.
const HIDDEN: &str = "the filter leaves work out, so the page names no cause";

/// The steady step whose time is nearest to the median.
pub fn typical(steps: &Steps) -> Option<&Step> {
    steady(steps).min_by_key(|step| step.duration_ns.abs_diff(steps.p50_ns))
}

pub fn steady(steps: &Steps) -> impl Iterator<Item = &Step> {
    steps.sample.iter().filter(|step| step.state == StepState::Steady)
}

/// The time of each of [`Part::ALL`].
pub fn parts(split: &Split) -> Vec<u64> {
    Part::ALL.iter().map(|&part| split[part]).collect()
}

pub fn of(summary: &Summary, filter: &Filter, origin: u64) -> Option<Value> {
    let steps = summary.steps.as_ref()?;
    let has_parts = steps.split.is_some() && !filter.picks_work();
    let mut listed =
        Vec::from_iter(steps.sample.iter().chain(steps.slow.iter().map(|at| &at.step)));
    listed.sort_by_key(|step| step.number);
    listed.dedup_by_key(|step| step.number);
    let numbers = listed.last()?.number - listed.first()?.number + 1;
    let describe = |step: &&Step| {
        json!({
            "number": step.number,
            "start": since(origin, step.start_ns),
            "ns": step.duration_ns,
            "state": step.state,
            "parts": has_parts.then(|| parts(&step.split)),
        })
    };
    let slow = steps.slow.iter().map(|slow @ SlowStep { step, text, .. }| {
        json!({
            "number": step.number,
            "time": duration(step.duration_ns),
            "ratio": format!("{:.1}×", step.duration_ns as f64 / steps.p50_ns.max(1) as f64),
            "cause": format!("{}.", if filter.picks_work() { HIDDEN } else { text }),
            "link": evidence::slow_step(steps, slow, origin),
        })
    });
    Some(json!({
        "noun": steps.source.noun(),
        "process": steps.process,
        "list": Vec::from_iter(listed.iter().map(describe)),
        "isThinned": (listed.len() as u64) < numbers,
        "typical": typical(steps).map(|step| step.number),
        "medianNs": steps.p50_ns,
        "method": answer::step_method(steps),
        "slow": Vec::from_iter(slow),
    }))
}
