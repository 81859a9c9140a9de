//! The GPU has nothing to do for a millisecond or more, while the host does something else.

use super::evidence::{Evidence, finding, name};
use crate::stacks::samples::commonest_in;
use crate::steps::{Part, StepSource, StepState};
use crate::summary::{Bound, Finding};
use crate::text::{count, counted, duration};
use warpglass_trace::HostKind;

const PARTS: [Part; 4] = [Part::OwnCode, Part::Calls, Part::Waiting, Part::Presenting];

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let (ns, totals) = (evidence.ns(&PARTS), evidence.totals());
    let is_paced = evidence.summary.verdict.as_ref()?.bound_by == Bound::Pacing;
    if is_paced || !evidence.reaches(ns, 5) {
        return None;
    }
    let mut text = format!("The GPU waits {} for the host", evidence.time(ns));
    let largest = PARTS.into_iter().max_by_key(|&part| totals.split[part])?;
    if largest != Part::OwnCode {
        text += &format!(
            ", which spends {} of that in {}.",
            duration(evidence.ns(&[largest])),
            largest.words()
        );
        let at = match largest {
            Part::Calls => evidence.caller_of(&[HostKind::Submit, HostKind::Call]),
            _ => evidence.caller_of(&[HostKind::Wait]),
        };
        let advice = "`report --by host` shows the calls that take this time.";
        return finding("host-gap", ns, text, advice, at);
    }
    let sampled = commonest_in(evidence.input, evidence.found.host_gaps());
    let at = sampled.as_ref().and_then(|it| evidence.input.place(it.place));
    let gaps_ns = totals.host_gaps.values().map(|gaps| gaps.ns).fold(0, u64::saturating_add);
    // The zone to name is the widest that is mostly gap. Those round it hold GPU work too.
    let zones = totals.gap_zones.iter().filter(|&(&row, &covered)| {
        let own_ns = totals.host_rows.get(row as usize).map_or(0, |sums| sums.ns);
        covered > gaps_ns / 2 && covered > own_ns / 4 * 3
    });
    if let Some((&row, &covered)) = zones.max_by_key(|&(&row, &covered)| (covered, row)) {
        let zone = name(&evidence.host_rows[row as usize]);
        text += &format!(", {} of it inside the zone {zone}", duration(totals.mean(covered)));
    } else if at.is_none()
        && let Some((&row, gaps)) =
            totals.host_gaps.iter().max_by_key(|&(&row, gaps)| (gaps.ns, row))
        && let Some(next) =
            evidence.summary.rows.get(row as usize).filter(|_| gaps.ns > gaps_ns / 4)
    {
        text += &format!(", {} of it just before {}", duration(totals.mean(gaps.ns)), name(next));
    }
    text += ".";
    text.extend(in_few_steps(evidence));
    let has_frames = evidence.steps().is_some_and(|steps| steps.source == StepSource::Frames);
    let Some((sampled, at)) = sampled.zip(at) else {
        let advice = match has_frames {
            true => {
                "Move that work to another thread, or spread it over frames. A zone round the host's code shows which part it is."
            }
            false => {
                "Prepare the next input while the GPU works: more loader workers, prefetching, or \
                      another thread. A zone round the host's code shows which part it is."
            }
        };
        return finding("host-gap", ns, text, advice, None);
    };
    text += &format!(
        " Its thread was {} at {} in {} of {} taken meanwhile.",
        if sampled.blocked > sampled.samples / 2 { "blocked" } else { "busy" },
        at.brief(),
        count(sampled.samples),
        counted(sampled.of, "sample")
    );
    let advice = match has_frames {
        true => "Move that work to another thread, or spread it over frames.",
        false => {
            "Do that while the GPU works: with more loader workers, prefetching, or another thread."
        }
    };
    finding("host-gap", ns, text, advice, Some(at.clone()))
}

/// Says so if a mean that reads as the cost of every step comes from a few of them.
fn in_few_steps(evidence: &Evidence<'_>) -> Option<String> {
    let steps = evidence.steps()?;
    let slow = steps.slow.iter().filter(|slow| slow.step.state == StepState::Steady);
    let mut sums = slow.scan(0_u64, |sum, slow| {
        *sum = sum.saturating_add(slow.step.split.sum(&PARTS));
        Some(*sum)
    });
    let few = sums.position(|sum| sum > evidence.totals().split.sum(&PARTS) / 2)? as u64 + 1;
    let noun = format!("slow {}", steps.source.noun());
    (10 * few <= steps.steady_steps)
        .then(|| format!(" Most of it falls in {}.", counted(few, &noun)))
}
