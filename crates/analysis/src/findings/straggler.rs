//! One rank arrives late at the collectives, and the others wait for it.

use super::evidence::{Evidence, finding};
use crate::steps::RankStep;
use crate::summary::Finding;
use crate::text::duration;

/// All ranks leave a collective together, so the one that spends least time in it came last. That
/// needs no common clock.
pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let ranks = &evidence.steps()?.ranks;
    let in_collectives = |rank: &RankStep| rank.overlapped_ns.saturating_add(rank.exposed_ns);
    let late = ranks.iter().min_by_key(|rank| in_collectives(rank))?;
    let of_others = |value: &dyn Fn(&RankStep) -> u64| {
        let mut values =
            Vec::from_iter(ranks.iter().filter(|rank| rank.rank != late.rank).map(value));
        values.sort_unstable();
        values[(values.len() - 1) / 2]
    };
    let ns = of_others(&in_collectives) - in_collectives(late);
    if !evidence.reaches(ns, 5) {
        return None;
    }
    let more_work = late.computing_ns.saturating_sub(of_others(&|rank| rank.computing_ns));
    let (cause, advice) = match more_work > ns / 2 {
        true => (
            format!("its GPU computes for {} longer", duration(more_work)),
            "Compare its kernels with another rank's (`report --process rank:N`): uneven data, or a slower GPU.",
        ),
        false => (
            "it is late on the host".to_owned(),
            "Look at what that rank alone does on the host (`report --process rank:N`): loading, logging or saving.",
        ),
    };
    let text = format!(
        "Rank {} comes {} late to the collectives, and the others wait: {cause}.",
        late.rank,
        evidence.time(ns)
    );
    finding("straggler", ns, text, advice, None)
}
