//! Unwrapping and fitting, against simulated clocks whose truth is known.

use crate::seeded;
use proptest::prelude::*;
use warpglass_trace::clock::{ClockFit, LiveClock};
use warpglass_trace::*;

const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
struct Simulated {
    period_ns: f64,
    valid_bits: u32,
    drift: f64,
    offset: u64,
}

impl Simulated {
    fn raw(self, host_ns: u64) -> u64 {
        ((host_ns as f64 * (1.0 + self.drift) / self.period_ns) as u64).wrapping_add(self.offset)
            & (u64::MAX >> (64 - self.valid_bits))
    }

    fn live(self) -> LiveClock {
        LiveClock::new(&Clock { period_ns: self.period_ns, valid_bits: self.valid_bits })
    }
}

fn simulated() -> impl Strategy<Value = Simulated> {
    (
        prop::sample::select(vec![1.0, 10.0, 52.08]),
        prop::sample::select(vec![32, 36, 64]),
        -300e-6..300e-6,
        any::<u64>(),
    )
        .prop_map(|(period_ns, valid_bits, drift, offset)| Simulated {
            period_ns,
            valid_bits,
            drift,
            offset,
        })
}

fn between(start: u64, end: u64) -> Interval<HostNs> {
    Interval::new(HostNs(start), HostNs(end))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn calibrated_times_survive_wraps_idling_drift_and_noisy_samples(
        clock in simulated(),
        steps in prop::collection::vec((prop_oneof![9 => Just(SECOND / 10), 1 => SECOND..60 * SECOND], prop::option::weighted(0.2, 0..900_000u64)), 1..60),
    ) {
        let (mut live, mut now) = (clock.live(), 12 * SECOND);
        let mut samples = vec![live.observe(clock.raw(now), between(now - 1000, now + 1000))];
        let mut stamps = Vec::new();
        for (pause, noise) in steps {
            now += pause;
            if let Some(noise) = noise {
                let at = now - SECOND / 20;
                samples.push(live.observe(clock.raw(at), between(at - 100_000 - noise, at + 1_000_000 - noise)));
            }
            samples.push(live.observe(clock.raw(now), between(now - 1000, now + 1000)));
            let possible = live.possible(between(now - 30_000_000, now)).unwrap();
            stamps.push((now - 20_000_000, live.extend(clock.raw(now - 20_000_000), possible).unwrap()));
        }
        let fit = ClockFit::new(clock.period_ns, &mut samples).unwrap();
        for (truth, ticks) in stamps {
            prop_assert!(fit.to_host(ticks).0.abs_diff(truth) <= fit.error_ns() + 110, "{truth} {:?} {}", fit.to_host(ticks), fit.error_ns());
        }
    }

    #[test]
    fn without_calibration_work_still_lies_between_its_submission_and_its_wait(
        clock in simulated(),
        runs in prop::collection::vec((0..20_000_000u64, 10_000..3_000_000u64, 0..25_000_000u64), 1..80),
    ) {
        let (mut live, mut submitted) = (clock.live(), 12 * SECOND);
        let (mut samples, mut work) = (Vec::new(), Vec::new());
        for (pause, latency, poll) in runs {
            submitted += pause;
            let (start, end) = (submitted + latency, submitted + latency + 1_000_000);
            let when = between(submitted, end + poll);
            if live.anchor().is_none() {
                samples.push(live.observe(clock.raw(start), when));
            }
            let [first, last] = [start, end].map(|time| live.extend(clock.raw(time), live.possible(when).unwrap()).unwrap());
            samples.extend(live.constrain(first, when));
            work.push((submitted, first, last, end));
            submitted = end;
        }
        let fit = ClockFit::new(clock.period_ns, &mut samples).unwrap();
        for (submitted, first, last, end) in work {
            let (start_ns, end_ns) = (fit.to_host(first).0, fit.to_host(last).0);
            prop_assert!(submitted <= start_ns, "{submitted} {start_ns}");
            prop_assert!(end_ns <= end + 1000, "{end_ns} {end}");
            prop_assert!((end_ns - start_ns).abs_diff(1_000_000) < 1000);
        }
    }
}

#[test]
fn a_stale_or_future_reading_is_refused() {
    let clock = Simulated { period_ns: 1.0, valid_bits: 36, drift: 0.0, offset: 0 };
    let mut live = clock.live();
    live.observe(clock.raw(5 * SECOND), between(5 * SECOND, 5 * SECOND));
    let possible = live.possible(between(5 * SECOND, 6 * SECOND)).unwrap();
    let believed = [4 * SECOND, 5 * SECOND, 6 * SECOND, 7 * SECOND]
        .map(|time| live.extend(clock.raw(time), possible).is_ok());
    assert_eq!(believed, [false, true, true, false]);
}

#[test]
fn ticks_carry_on_when_the_clock_restarts() {
    let mut live = LiveClock::new(&Clock { period_ns: 1.0, valid_bits: 64 });
    let before = live.observe(900 * SECOND, between(SECOND, SECOND));
    let after = live.observe(5, between(3 * SECOND, 3 * SECOND));
    assert_eq!(after.ticks.0 - before.ticks.0, 2 * SECOND);
}
