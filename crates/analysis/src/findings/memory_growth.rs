//! Device memory grows from step to step.

use super::evidence::Evidence;
use crate::memory::growth;
use crate::summary::Finding;
use crate::text::bytes;
use warpglass_trace::Heap;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let noun = evidence.steps()?.source.noun();
    let owners = evidence.summary.memory.iter().flat_map(|memory| &memory.owners);
    let growing = Vec::from_iter(owners.filter_map(|owner| Some((owner, owner.per_step_bytes?))));
    let (text, at) = match growing.iter().max_by_key(|(_, rate)| rate) {
        // An owner is seen to grow also inside blocks that an allocator has already taken.
        Some(&(owner, rate)) => {
            let others = match growing.len() {
                1 => String::new(),
                all => format!(", the fastest of {all} owners that grow"),
            };
            let text = format!(
                "{} memory of {} grows by {} a {noun}, to {}{others}.",
                if owner.heap == Heap::Host { "The host" } else { "The device" },
                owner.label(),
                bytes(rate),
                bytes(owner.max_bytes)
            );
            (text, owner.at.clone())
        }
        None => {
            let (samples, is_own) = evidence.found.memory()?;
            let growth = growth(samples)?;
            let text = format!(
                "{} grows by {} a {noun}, from {} to {}.",
                if is_own { "Device memory" } else { "The memory in use on the whole device" },
                bytes(growth.per_step),
                bytes(growth.from),
                bytes(growth.to)
            );
            (text, None)
        }
    };
    let advice = "Look for what each step creates and keeps: a list of results, a cache without a limit, or a missing release.";
    Some(Finding { code: "memory-growth", cost_ns: None, text, advice, at })
}
