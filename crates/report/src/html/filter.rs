//! Naming the filter that a page was made under.

use super::label;
use warpglass_analysis::{Filter, ProcessSelector, StepRange};

/// The options that make `filter`, as they are typed.
pub fn options(filter: &Filter) -> Vec<String> {
    let process = |selector: &ProcessSelector| match selector {
        ProcessSelector::Pid(pid) => format!("--process {pid}"),
        ProcessSelector::Rank(rank) => format!("--process rank:{rank}"),
        ProcessSelector::Host(host) => format!("--process host:{host}"),
        ProcessSelector::Program(program) => format!("--process {program}"),
    };
    let steps = |StepRange { first, last }| {
        let option = if filter.needs_frames { "--frames" } else { "--steps" };
        match last {
            u64::MAX => format!("{option} {first}.."),
            _ if first == last => format!("{option} {first}"),
            _ => format!("{option} {first}..{last}"),
        }
    };
    (filter.names.iter().map(|name| format!("--name {name}")))
        .chain(filter.zones.iter().map(|zone| format!("--zone {zone}")))
        .chain(filter.processes.iter().map(process))
        .chain(filter.from.map(|from| format!("--from {from:?}")))
        .chain(filter.to.map(|to| format!("--to {to:?}")))
        .chain(filter.steps.map(steps))
        .map(|option| label(&option))
        .collect()
}
