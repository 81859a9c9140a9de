//! Finding where warm-up ends.
//!
//! Warm-up is the opening stretch in which most steps are unlike those at the end of the run. It can
//! be long, as a first request of many tokens is, and can hold a few ordinary steps. If it would be most
//! of the run and is not much slower, the end is the exception, as when a loader has nothing left to fetch.

/// A step is slow from this many times the median of the last steps, if few of those are as slow.
const SLOW: f64 = 1.5;

/// Most of a run is warm-up only if its steps are this many times as slow as the rest.
const MUCH_SLOWER: u64 = 2;

/// A step is quick below the quickest tenth of the last steps, divided by this.
const QUICK: f64 = 1.2;

/// The longest cycle of step times that is looked for, such as that of a loader's workers.
const LONGEST_CYCLE: usize = 8;

/// What the search needs to know of a step.
#[derive(Clone, Copy)]
pub struct Outline {
    /// Its time, if a step of the main kind followed.
    pub ns: Option<u64>,
    pub work_ns: u64,
    pub is_main: bool,
}

/// The number of steps of warm-up, and the median time of the steps after it.
pub fn find(steps: &[Outline]) -> (usize, u64) {
    let main = Vec::from_iter(steps.iter().filter(|step| step.is_main && step.ns.is_some()));
    let third = (main.len() / 3).max(3).min(main.len());
    let count = unusual_start(steps, main.len(), &main[main.len() - third..]);
    let [early, late] = [&steps[..count], &steps[count..]].map(main_times);
    let is_end_unusual = early.len() > late.len().max(LONGEST_CYCLE)
        && median(early) < MUCH_SLOWER.saturating_mul(median(late));
    let middle = &main[(main.len() - third) / 2..][..third];
    let count = if is_end_unusual { unusual_start(steps, main.len(), middle) } else { count };
    let later = main_times(&steps[count..]);
    // Part of a cycle would tilt the mean and the median.
    let spare = cycle(&later).filter(|_| count > 0).map_or(0, |length| later.len() % length);
    (count + spare, median(later))
}

fn main_times(steps: &[Outline]) -> Vec<u64> {
    Vec::from_iter(steps.iter().filter(|step| step.is_main).filter_map(|step| step.ns))
}

fn median(mut times: Vec<u64>) -> u64 {
    times.sort_unstable();
    times.get(times.len() / 2).copied().unwrap_or(0)
}

/// How many steps at the start are mostly unlike the `usual` ones.
fn unusual_start(steps: &[Outline], main_steps: usize, usual: &[&Outline]) -> usize {
    let sorted = |value: fn(&Outline) -> u64| {
        let mut values = Vec::from_iter(usual.iter().map(|step| value(step)));
        values.sort_unstable();
        move |percent: usize| values.get(values.len() * percent / 100).map_or(0.0, |&ns| ns as f64)
    };
    let (time, work) = (sorted(|step| step.ns.unwrap_or(0)), sorted(|step| step.work_ns));
    let (slow_ns, quick_ns) = ((SLOW * time(50)).max(1.1 * time(90)), time(10) / QUICK);

    // Where steps differ all through the run, a different one at the start is no sign of warm-up.
    let first_main = steps.iter().position(|step| step.is_main).unwrap_or(0);
    let is_uniform = 10 * main_steps >= 7 * (steps.len() - first_main - 1.min(steps.len()));
    let brief = (steps.len() / 10).max(2);
    let is_unusual = |place: usize, step: &Outline| {
        let Some(ns) = step.ns.filter(|_| step.is_main).map(|ns| ns as f64) else {
            return (!step.is_main && is_uniform).then_some(true);
        };
        // Caches and clocks settle soon, so a long stretch of other GPU times is another phase of the
        // program. The host takes longer: it uses up prefetched data, or still loads and compiles.
        let more_work = if place < brief { 0.0 } else { step.work_ns as f64 - work(50) };
        let is_quick = place < brief.max(steps.len() / 4) && ns - more_work.min(0.0) < quick_ns;
        let has_slow_calls = place < brief && step.work_ns as f64 > 2.0 * SLOW * work(90);
        Some(is_quick || has_slow_calls || ns - more_work.max(0.0) > slow_ns)
    };
    let (mut score, mut best) = (0, (0, 0));
    // A third of the main kind's steps always remain.
    let limit = steps.len().saturating_sub(usual.len() + 1).max(usize::from(steps.len() > 2));
    for (place, step) in steps[..limit].iter().enumerate() {
        score += is_unusual(place, step).map_or(0, |is_unusual| if is_unusual { 2 } else { -1 });
        if score > best.0 {
            best = (score, place + 1);
        }
    }
    best.1
}

/// After how many steps their times repeat, if they clearly swing in a cycle.
fn cycle(times: &[u64]) -> Option<usize> {
    let mean = times.iter().map(|&ns| ns as f64).sum::<f64>() / times.len() as f64;
    let covariance = |lag: usize| {
        let products =
            times.iter().zip(&times[lag..]).map(|(&a, &b)| (a as f64 - mean) * (b as f64 - mean));
        products.sum::<f64>() / (times.len() - lag) as f64
    };
    let mut lengths = 2..=LONGEST_CYCLE.min(times.len() / 4);
    lengths.find(|&length| covariance(1) < 0.0 && covariance(length) > 0.7 * covariance(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The warm-up of a slow first step, 22 steps of `early` ms and 17 of 35 ms.
    fn warm_up(early: u64) -> usize {
        let times = [4450].into_iter().chain([early; 22]).chain([35; 17]);
        let step =
            |ms: u64| Outline { ns: Some(ms * 1_000_000), work_ns: 32_000_000, is_main: true };
        find(&Vec::from_iter(times.map(step))).0
    }

    #[test]
    fn a_quicker_end_makes_no_warm_up_of_most_steps_unless_those_are_much_slower() {
        assert_eq!(warm_up(55), 1);
        assert_eq!(warm_up(350), 23);
    }
}
