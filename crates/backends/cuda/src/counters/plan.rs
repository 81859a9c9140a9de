//! What is read on one device, and telling the user what is not.

use super::catalog::{Catalog, Set};
use super::portable;
use super::updates::Values;
use crate::obstacle::Obstacle;
use crate::obstacle::warn_and_note;
use crate::perf::Perf;
use std::sync::Arc;
use warpglass_recorder::counters::{self, Sampling, Wanted};
use warpglass_runtime::Session;
use warpglass_trace::{Counter, CounterId, DeviceId};

/// With no sets, nothing is read.
#[derive(Default)]
pub struct Plan {
    pub sets: Vec<Set>,
    /// For each counter of each set.
    ids: Vec<Vec<CounterId>>,
}

/// What the user asked of any device.
pub struct PlanRequest<'a> {
    pub wanted: &'a [Wanted],
    pub sampling: Sampling,
    pub replay: bool,
}

impl Plan {
    /// For the device with this ordinal, which the calling thread's current context is on.
    pub fn new(
        session: &Session,
        perf: &Arc<Perf>,
        (ordinal, device): (usize, Option<DeviceId>),
        &PlanRequest { wanted, sampling, replay }: &PlanRequest,
    ) -> Result<Self, Obstacle> {
        let catalog = Catalog::open(perf, ordinal, sampling)?;
        let (mut chosen, absent) = catalog.choose(wanted);
        let leave_out = |code, names: &[String], reason| {
            if !names.is_empty() {
                warn_and_note(
                    session,
                    code,
                    &format!("CUDA reads no {}: {reason}.", names.join(", ")),
                );
            }
        };
        leave_out(
            "counters-unavailable",
            &absent,
            "`warpglass counters --api cuda` lists what this GPU has",
        );
        let sets = if chosen.is_empty() {
            Vec::new()
        } else if sampling == Sampling::Time {
            let (mut sets, mut left_out) = catalog.split(chosen)?;
            let others = sets.drain(sets.len().min(1)..).flat_map(|set| set.counters);
            left_out.extend(others.map(|chosen| chosen.counter.name));
            leave_out(
                "counters-unavailable",
                &left_out,
                "only what fits in one pass can be sampled",
            );
            sets
        } else if replay {
            if chosen.iter().all(|chosen| chosen.counter.name != portable::GPU_TIME) {
                let time = counters::parse_list(portable::GPU_TIME).unwrap_or_default();
                chosen.extend(catalog.choose(&time).0);
            }
            vec![catalog.set(chosen)?]
        } else {
            let (sets, left_out) = catalog.split(chosen)?;
            leave_out(
                "counters-need-replay",
                &left_out,
                "that needs kernels to run several times, which --replay allows",
            );
            sets
        };
        let define = |set: &Set| {
            let counters = set.counters.iter().map(|it| Counter { device, ..it.counter.clone() });
            counters.map(|counter| session.stream().counter(counter)).collect()
        };
        Ok(Self { ids: sets.iter().map(define).collect(), sets })
    }

    /// How many of the first sets hold all the counters that are not only for naming causes.
    pub fn sets_for_verdicts(&self) -> usize {
        let is_needed =
            |set: &Set| set.counters.iter().any(|it| !portable::is_for_causes(&it.counter.name));
        self.sets.iter().rposition(is_needed).map_or(0, |last| last + 1)
    }

    /// The counters of a set, from its metrics. A ratio of nothing to nothing is left out.
    pub fn values(&self, set: usize, metrics: &[f64]) -> Values {
        let values = self.ids[set].iter().copied().zip(self.sets[set].values(metrics));
        values.filter(|(_, value)| value.is_finite()).collect()
    }
}
