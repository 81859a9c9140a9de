//! A piecewise-linear map from ticks to host time that respects every sample's bounds.

use super::ASSUMED_DRIFT;
use crate::{ClockSample, HostNs, Ticks};

/// Samples that disagree by more than this rate mean that the clock jumped.
const MAX_DRIFT: f64 = 0.128;

/// Loose lower bounds come from submissions and are far closer to the truth than loose upper bounds,
/// which come from polling. So the estimate is the middle, but at most this far above the lower.
const MAX_LEAD_NS: f64 = 5_000.0;

#[derive(Clone, Copy, Debug)]
struct Knot {
    ticks: u64,
    host_ns: u64,
    ns_per_tick: f64,
}

/// A sample as bounds on the offset between the clocks.
#[derive(Clone, Copy)]
struct Corridor {
    nominal_ns: f64,
    low: f64,
    high: f64,
}

/// Converts one clock's ticks to host time.
#[derive(Clone, Debug)]
pub struct ClockFit {
    knots: Vec<Knot>,
    period_ns: f64,
    error_ns: u64,
}

impl ClockFit {
    /// Fits `samples`, which it sorts. Without samples or a sane period there is no fit.
    pub fn new(period_ns: f64, samples: &mut [ClockSample]) -> Option<Self> {
        samples.sort_by_key(|sample| sample.ticks);
        let origin = *samples.first().filter(|_| period_ns > 0.0 && period_ns < 1e9)?;
        let relative = |host: HostNs| host.0.wrapping_sub(origin.earliest.0) as i64 as f64;
        let given: Vec<Corridor> = samples
            .iter()
            .map(|sample| {
                let nominal_ns = (sample.ticks.0 - origin.ticks.0) as f64 * period_ns;
                let low = relative(sample.earliest) - nominal_ns;
                Corridor { nominal_ns, low, high: (relative(sample.latest) - nominal_ns).max(low) }
            })
            .collect();

        let mut drift = ASSUMED_DRIFT;
        let narrowed = loop {
            let (narrowed, consistent) = narrow(&given, drift);
            if consistent || drift >= MAX_DRIFT {
                break narrowed;
            }
            drift *= 2.0;
        };

        let mut fit = Self { knots: Vec::new(), period_ns, error_ns: 0 };
        for (index, (sample, narrowed)) in samples.iter().zip(&narrowed).enumerate() {
            // A sample that its neighbours outdo on both sides is noise.
            let is_inner = index > 0 && index + 1 < samples.len();
            if is_inner && narrowed.low > given[index].low && narrowed.high < given[index].high {
                continue;
            }
            let offset = narrowed.low + ((narrowed.high - narrowed.low) / 2.0).min(MAX_LEAD_NS);
            fit.error_ns = fit.error_ns.max((narrowed.high - offset).ceil() as u64);
            fit.add_knot(
                sample.ticks,
                origin.earliest.0.saturating_add_signed((narrowed.nominal_ns + offset) as i64),
            );
        }
        // Where the estimate follows the lower bound, it goes on doing so after the last sample.
        if narrowed.last().is_some_and(|last| last.high - last.low > 2.0 * MAX_LEAD_NS) {
            fit.knots.last_mut()?.ns_per_tick *= 1.0 - ASSUMED_DRIFT;
        }
        Some(fit)
    }

    fn add_knot(&mut self, ticks: Ticks, host_ns: u64) {
        if let Some(last) = self.knots.last_mut() {
            if ticks.0 == last.ticks || host_ns <= last.host_ns {
                return;
            }
            last.ns_per_tick = (host_ns - last.host_ns) as f64 / (ticks.0 - last.ticks) as f64;
        }
        self.knots.push(Knot { ticks: ticks.0, host_ns, ns_per_tick: self.period_ns });
    }

    /// How far a converted time may lie from the true one. Durations do not carry this error.
    pub fn error_ns(&self) -> u64 {
        self.error_ns
    }

    /// The host time at `ticks`. Later ticks never give an earlier time.
    pub fn to_host(&self, ticks: Ticks) -> HostNs {
        self.to_host_near(ticks, &mut 0)
    }

    /// As [`Self::to_host`]; `hint` remembers where the last call looked.
    #[inline]
    pub(crate) fn to_host_near(&self, Ticks(ticks): Ticks, hint: &mut usize) -> HostNs {
        let covers = self.knots.get(*hint).is_some_and(|knot| knot.ticks <= ticks)
            && self.knots.get(*hint + 1).is_none_or(|next| ticks < next.ticks);
        if !covers {
            *hint = self.knots.partition_point(|knot| knot.ticks <= ticks).saturating_sub(1);
        }
        let knot = &self.knots[*hint];
        HostNs(match ticks.checked_sub(knot.ticks) {
            Some(after) => {
                knot.host_ns.saturating_add((after as f64 * knot.ns_per_tick + 0.5) as u64)
            }
            None => knot
                .host_ns
                .saturating_sub(((knot.ticks - ticks) as f64 * self.period_ns + 0.5) as u64),
        })
    }
}

/// Narrows each corridor by what the others imply if the offset moves no faster than `drift`. Also
/// says whether they all agree; one that does not is left as it was.
fn narrow(given: &[Corridor], drift: f64) -> (Vec<Corridor>, bool) {
    let mut corridors = given.to_vec();
    let mut consistent = true;
    let forward = (1..given.len()).map(|index| (index - 1, index));
    for (from, to) in forward.clone().chain(forward.rev().map(|(earlier, later)| (later, earlier)))
    {
        let (from, to) = (corridors[from], &mut corridors[to]);
        let slack = (to.nominal_ns - from.nominal_ns).abs() * drift;
        let (low, high) = (to.low.max(from.low - slack), to.high.min(from.high + slack));
        if low <= high {
            (to.low, to.high) = (low, high);
        } else {
            consistent = false;
        }
    }
    (corridors, consistent)
}
