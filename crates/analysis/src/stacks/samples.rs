//! What the samples of the program's threads say: in the GPU's gaps, and for each function.

use super::model::file_name;
use super::{CallerSums, PlaceId};
use crate::input::StepMap;
use crate::steps::{HostGap, PerStep};
use crate::summary::{Row, RowKind};
use crate::{Error, Filter, Input, InputStream};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warpglass_trace::{Event, StackId, ThreadSample};

/// With fewer samples than this, a place may have been seen by chance.
const FEWEST_SAMPLES: u64 = 3;

/// The place at which most samples in some gaps were taken.
pub struct Commonest {
    pub place: PlaceId,
    pub samples: u64,
    /// Of these, the ones that found the thread blocked.
    pub blocked: u64,
    /// All samples in those gaps.
    pub of: u64,
}

/// Where the thread that ended each gap was meanwhile, if one place has a quarter of the samples.
/// Each gap comes with its process.
pub fn commonest_in<'a>(
    input: &Input,
    gaps: impl Iterator<Item = (usize, &'a HostGap)>,
) -> Option<Commonest> {
    let mut by_thread = FxHashMap::<_, Vec<_>>::default();
    for (process, gap) in gaps {
        by_thread.entry((process, gap.thread)).or_default().push((gap.start, gap.end));
    }
    by_thread.values_mut().for_each(|gaps| gaps.sort_unstable());
    let mut places = BTreeMap::<PlaceId, (u64, u64)>::new();
    let visit = input.visit_samples(input.time_filter(), |stream, process, sample| {
        let Some(gaps) = by_thread.get(&(process, sample.thread)) else { return };
        let later = &gaps[gaps.partition_point(|gap| gap.1 <= sample.time.start.0)..];
        let touched = later.iter().take_while(|gap| gap.0 <= sample.time.end.0);
        let count: u64 = touched.map(|gap| before(sample, gap.1) - before(sample, gap.0)).sum();
        let (all, blocked) = places.entry(stream.place_id(sample.stack)).or_default();
        (*all, *blocked) = (*all + count, *blocked + if sample.is_running { 0 } else { count });
    });
    visit.ok()?;
    let of = places.values().map(|sums| sums.0).sum();
    let known = places.into_iter().filter(|(place, _)| place.is_known());
    let (place, (samples, blocked)) = known.max_by_key(|&(_, sums)| sums.0)?;
    (samples >= FEWEST_SAMPLES && samples >= of / 4).then_some(Commonest {
        place,
        samples,
        blocked,
        of,
    })
}

/// How many of a run of samples were taken before `time`, given that they are evenly spaced.
fn before(sample: &ThreadSample, time: u64) -> u64 {
    let (elapsed, count) = (time.saturating_sub(sample.time.start.0), u64::from(sample.count));
    match sample.time.duration_ns() {
        _ if elapsed == 0 => 0,
        ns if elapsed > ns => count,
        ns => {
            (u128::from(elapsed) * u128::from(count.saturating_sub(1))).div_ceil(ns.into()) as u64
        }
    }
}

#[derive(Default)]
struct FunctionSums {
    /// The samples and their time: by place, and in the steady steps.
    places: BTreeMap<PlaceId, (u64, u64)>,
    steady: (u64, u64),
}

/// A row for each function that threads were seen in: the innermost of the user's own, or else the
/// innermost of all. A thread that is blocked outside the user's code only waits for work, and is left out.
pub fn function_rows(
    input: &Input,
    filter: &Filter,
    (map, steady_steps): (&StepMap, Option<u64>),
) -> Result<Vec<Row>, Error> {
    let mut functions = BTreeMap::<String, FunctionSums>::new();
    let mut names = FxHashMap::<(usize, Option<StackId>), String>::default();
    input.visit_samples(filter, |stream, process, sample| {
        let place = stream.place_id(sample.stack);
        let name = names.entry((stream.index(), sample.stack));
        let name = name.or_insert_with(|| function_of(stream, sample.stack));
        let is_idle = place == PlaceId::LIBRARIES && !sample.is_running;
        let is_named = filter.names.is_empty() || filter.names.iter().any(|it| it.matches(name));
        if is_idle || !is_named || !filter.zones.is_empty() {
            return;
        }
        let sums = functions.entry(name.clone()).or_default();
        let is_steady = map.step_of(process, Event::Thread(sample)).is_some_and(|it| it.is_steady);
        let sums =
            [Some(sums.places.entry(place).or_default()), is_steady.then_some(&mut sums.steady)];
        for (count, ns) in sums.into_iter().flatten() {
            (*count, *ns) = (*count + u64::from(sample.count), ns.saturating_add(sample.ns));
        }
    })?;
    let row = |(name, FunctionSums { places, steady }): (String, FunctionSums)| {
        let (calls, total_ns) = places
            .values()
            .fold((0, 0_u64), |all, own| (all.0 + own.0, all.1.saturating_add(own.1)));
        let places = places.into_iter().filter(|(place, _)| *place != PlaceId::NO_STACK);
        let mut callers = Vec::from_iter(places.map(|(place, (calls, ns))| CallerSums {
            at: input.place(place).cloned(),
            calls,
            total_ns: Some(ns),
        }));
        callers.sort_by_key(|caller| Reverse(caller.total_ns));
        let per_step = steady_steps.filter(|_| steady.0 > 0).map(|steps| PerStep {
            ns: steady.1 / steps.max(1),
            calls: steady.0 as f64 / steps.max(1) as f64,
            ..PerStep::default()
        });
        let (kind, short_name) = (RowKind::Sampled, name.clone());
        Row { name, short_name, kind, calls, total_ns, callers, per_step, ..Row::default() }
    };
    Ok(functions.into_iter().map(row).collect())
}

fn function_of(stream: &InputStream<'_>, stack: Option<StackId>) -> String {
    let own = stream.place_of(stack).and_then(|place| place.function.clone());
    let innermost = || {
        let entry = stream.stack(stack?)?.frames.into_iter().next()?;
        let is_ours =
            entry.module.as_deref().is_some_and(|it| file_name(it).starts_with("warpglass-agent"));
        Some(if is_ours { "(warpglass)".to_owned() } else { entry.name() })
    };
    own.or_else(innermost).unwrap_or_else(|| "(no stack)".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpglass_trace::{HostNs, Interval};

    #[test]
    fn a_run_of_samples_counts_those_that_fall_before_a_time() {
        let run = |end, count| ThreadSample {
            pid: 1,
            thread: 1,
            time: Interval::new(HostNs(100), HostNs(end)),
            count,
            ns: 0,
            is_running: false,
            stack: None,
        };
        let times = [0, 100, 101, 110, 111, 130, 131, u64::MAX];
        assert_eq!(times.map(|time| before(&run(130, 4), time)), [0, 0, 1, 1, 2, 3, 4, 4]);
        assert_eq!(times.map(|time| before(&run(100, 1), time)), [0, 0, 1, 1, 1, 1, 1, 1]);
    }
}
