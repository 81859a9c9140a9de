//! An allocation failed for lack of memory.

use super::evidence::Evidence;
use crate::summary::Finding;
use crate::text::{bytes, count};
use std::cmp::Reverse;
use warpglass_trace::Heap;

/// The most owners that are named.
const NAMED: usize = 3;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let memory = evidence.summary.memory.as_ref()?;
    let failure = memory.failure.as_ref()?;
    let on_device = memory.owners.iter().filter(|owner| owner.heap == Heap::Device);
    let mut owners = Vec::from_iter(on_device.filter_map(|it| Some((it, it.at_failure_bytes?))));
    owners.retain(|&(_, held)| held > failure.allocated_bytes / 50);
    owners.sort_by_key(|&(_, held)| Reverse(held));
    let mut text = match failure.count {
        1 => "An allocation".to_owned(),
        many => format!("The last of {} allocations that failed, one", count(many)),
    };
    text += &format!(" of {}", bytes(failure.bytes));
    text.extend(failure.at.as_ref().map(|at| format!(" at {}", at.brief())));
    text += if failure.count == 1 { " found" } else { ", found" };
    text += &format!(" no room, with {} allocated", bytes(failure.allocated_bytes));
    for (place, (owner, held)) in owners.iter().take(NAMED).enumerate() {
        let separator = if place == 0 { ':' } else { ',' };
        text += &format!("{separator} {} by {}", bytes(*held), owner.label());
    }
    // The line that holds the memory is the one to change, unless the request itself is the larger.
    let largest = owners.first().filter(|&&(_, held)| held >= failure.bytes);
    let at = largest.map_or(&failure.at, |(owner, _)| &owner.at).clone();
    let advice = "Free or shrink what the largest owners hold. `report --details` lists them.";
    Some(Finding { code: "out-of-memory", cost_ns: None, text: text + ".", advice, at })
}
