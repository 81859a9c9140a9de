//! Choosing which submissions to time, so that recording stays within a share of the run.
//!
//! Each submission is timed with a known probability, independently of the others, so periodic work
//! cannot alias and totals can be estimated. The probability follows what back ends report of their
//! own costs: it is what the budget leaves for timing, over what timing everything would cost.

mod plan;

use crate::random::uniform;
use plan::{Plan, Totals};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use warpglass_runtime::settings;
use warpglass_runtime::{PerProcess, lock};
use warpglass_trace::{HostNs, Stream};

/// The budget of a process, which its back ends share. Choosing and charging never wait.
#[derive(Debug)]
pub struct Budget {
    share: f64,
    seed: u64,
    /// The bits of an `f32`.
    chance: AtomicU32,
    offered: AtomicU64,
    chosen: AtomicU64,
    timing_ns: AtomicU64,
    fixed_ns: AtomicU64,
    plan: Mutex<Plan>,
}

impl Budget {
    /// This process's budget, if the user set one. Its wall time counts from the first call.
    pub fn from_env() -> Option<&'static Self> {
        static SHARED: PerProcess<Option<Budget>> = PerProcess::new();
        let seed = || RandomState::new().hash_one(std::process::id());
        SHARED
            .get_or_init(|| Some(Self::new(settings::BUDGET.get()?, seed(), HostNs::now())))
            .as_ref()
    }

    fn new(share: f64, seed: u64, now: HostNs) -> Self {
        Self {
            share,
            seed,
            chance: AtomicU32::new(1f32.to_bits()),
            offered: AtomicU64::new(0),
            chosen: AtomicU64::new(0),
            timing_ns: AtomicU64::new(0),
            fixed_ns: AtomicU64::new(0),
            plan: Mutex::new(Plan::new(share, now)),
        }
    }

    /// The share of wall time that recording may cost, as a part of 1.
    pub fn share(&self) -> f64 {
        self.share
    }

    /// Decides on the next submission. If it is to be timed, gives the `chance` for its spans.
    #[inline]
    pub fn choose(&self) -> Option<f32> {
        self.choose_at_least(0.0)
    }

    /// As [`Self::choose`], for one that deserves a better chance: rare, new or long work.
    #[inline]
    pub fn choose_at_least(&self, least: f32) -> Option<f32> {
        let chance = self.draw(least)?;
        self.review();
        Some(chance)
    }

    /// Reports what timing a chosen submission has cost, all at once or in parts: our time on the
    /// CPU, and the time that we add on the GPU.
    #[inline]
    pub fn charge_timing(&self, ns: u64) {
        self.timing_ns.fetch_add(ns, Relaxed);
    }

    /// Reports a cost that is paid whether or not work is timed, such as that of counting it.
    #[inline]
    pub fn charge_fixed(&self, ns: u64) {
        self.fixed_ns.fetch_add(ns, Relaxed);
    }

    /// Brings the chance up to date. A back end calls this from its collector's poll.
    pub fn review(&self) {
        self.review_at(HostNs::now());
    }

    /// Notes in the trace what was timed and what that cost. Call it when recording ends; only the
    /// first call counts.
    pub fn note(&self, stream: &Stream) {
        let Some(wall_ns) = lock(&self.plan).conclude(HostNs::now()) else { return };
        let Totals { offered, chosen, timing_ns, fixed_ns } = self.totals();
        let percent = |ns: u64| 100.0 * ns as f64 / wall_ns.max(1) as f64;
        let (budget, fixed) = ((self.share * 100.0) as f32, percent(fixed_ns));
        let mut message = format!(
            "Under --budget {budget}%, {chosen} of {offered} submissions were timed. By the \
             recorder's own measure, timing cost {:.2}% of the run and counting {fixed:.2}%.",
            percent(timing_ns)
        );
        if fixed > f64::from(budget) {
            message.push_str(" Counting alone is over the budget, and is never left out.");
        }
        if offered > 0 {
            stream.note("budget", &message);
        }
    }

    #[inline]
    fn draw(&self, least: f32) -> Option<f32> {
        let number = self.offered.fetch_add(1, Relaxed);
        let chance = f32::from_bits(self.chance.load(Relaxed)).max(least).min(1.0);
        (uniform(self.seed, number) < f64::from(chance)).then(|| {
            self.chosen.fetch_add(1, Relaxed);
            chance
        })
    }

    fn review_at(&self, now: HostNs) {
        // If another thread is at it, its answer will do.
        if let Ok(mut plan) = self.plan.try_lock() {
            self.chance.store(plan.revise(self.totals(), now).to_bits(), Relaxed);
        }
    }

    fn totals(&self) -> Totals {
        Totals {
            offered: self.offered.load(Relaxed),
            chosen: self.chosen.load(Relaxed),
            timing_ns: self.timing_ns.load(Relaxed),
            fixed_ns: self.fixed_ns.load(Relaxed),
        }
    }
}

#[cfg(test)]
mod tests;
