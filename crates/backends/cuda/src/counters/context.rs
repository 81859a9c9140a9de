//! Measuring the kernels of one CUDA context.
//!
//! A pass takes in every kernel that is launched while it is open, and gives their values in order
//! when it ends. So whoever launches into one holds the context's lock until the launch returns, and
//! a pass is opened only while no other launch is under way.

use super::plan::Plan;
use super::schedule::{Decision, Form, Schedule};
use super::updates::{Update, Updates};
use crate::obstacle::Obstacle;
use crate::perf::{Mode, RangeProfiler};
use crate::sampling::Sampling;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use warpglass_trace::HostNs;

/// Kernels in a pass. Room for more makes each change of set slower.
const ROOM: usize = 64;
/// How many launches in a row that need no counters are measured to keep a pass open.
const MAX_UNNEEDED: usize = 24;
/// Its kernels reach the trace only when a pass ends, so it ends when it is this old or idle.
const MAX_AGE: Duration = Duration::from_millis(400);
const MAX_IDLE: Duration = Duration::from_millis(100);
/// After this long without a pass, other processes get the counters back.
const MAX_HOLD: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_millis(20);

pub struct Context {
    pub state: Mutex<State>,
    /// Launches that are under way without the lock.
    pub unmeasured_launches: AtomicUsize,
}

pub struct State {
    pub handle: usize,
    pub plan: Arc<Plan>,
    pub schedule: Schedule,
    /// With the set that it serves.
    profiler: Option<(RangeProfiler, usize)>,
    pass: Option<Pass>,
    last_used: Instant,
    /// Whether the sampler of `--lines` has the hardware, which it cannot share with a profiler.
    pub is_sampled: bool,
    /// How often it has got it.
    pub handovers: u32,
}

struct Pass {
    /// Each call's correlation id, and how many kernels it launched.
    launches: Vec<(u32, usize)>,
    unneeded: usize,
    opened: Instant,
}

/// A call that launches kernels which may be measured.
pub struct Launch<'a> {
    pub symbol: &'a [u8],
    pub form: Form,
    pub correlation: u32,
    /// For a graph, how many kernels it has.
    pub nodes: Option<usize>,
}

impl Context {
    pub fn new(handle: usize, plan: Arc<Plan>, schedule: Schedule) -> Self {
        let state = State {
            handle,
            plan,
            schedule,
            profiler: None,
            pass: None,
            last_used: Instant::now(),
            is_sampled: false,
            handovers: 0,
        };
        Self { state: Mutex::new(state), unmeasured_launches: AtomicUsize::new(0) }
    }

    /// Waits a moment for other threads' launches to return. The caller has the lock.
    pub fn is_quiet(&self) -> bool {
        let deadline = Instant::now() + MAX_WAIT;
        while self.unmeasured_launches.load(Ordering::Acquire) > 0 {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }
}

impl State {
    pub fn present_set(&self) -> usize {
        self.profiler.as_ref().map_or(0, |&(_, set)| set)
    }

    /// Prepares for a launch, with the context current, and says whether it is measured.
    pub fn admit(
        &mut self,
        updates: &Updates,
        context: &Context,
        launch: &Launch,
        decision: Decision,
    ) -> Result<bool, Obstacle> {
        let (present, may_add_unneeded) = (
            self.present_set(),
            self.pass.as_ref().is_some_and(|pass| pass.unneeded < MAX_UNNEEDED),
        );
        let is_over = self
            .pass
            .as_ref()
            .is_some_and(|pass| pass.launches.len() == ROOM || pass.opened.elapsed() > MAX_AGE);
        let set = match decision {
            Decision::Set(set) => set,
            _ if self.schedule.is_repeating && Sampling::get().is_some() => {
                return self.end_pass(updates).map(|()| false);
            }
            Decision::Optional if may_add_unneeded && !is_over && launch.nodes.is_none() => present,
            _ => return self.end_pass(updates).map(|()| false),
        };
        let is_replayed = launch.nodes.is_some() || self.plan.sets[set].needs_replay();
        if is_over || is_replayed || set != present {
            self.end_pass(updates)?;
        }
        if self.pass.is_none() && !context.is_quiet() {
            return Ok(false);
        }
        let (correlation, at) = (launch.correlation, HostNs::now());
        let kernels = launch.nodes.unwrap_or(1);
        let pass = self.open_pass(set, is_replayed, kernels)?;
        pass.launches.push((correlation, kernels));
        pass.unneeded = if decision == Decision::Optional { pass.unneeded + 1 } else { 0 };
        self.schedule.count_measured(launch.symbol, launch.form, set);
        updates.push(Update::Measuring { correlation, is_replayed, at });
        Ok(true)
    }

    /// Starts the profiler round the instantiation of a graph. CUPTI does not run the kernels that
    /// follow one another in a graph that it replays, unless it was made like this.
    pub fn admit_graph(&mut self, updates: &Updates, kernels: usize) -> Result<(), Obstacle> {
        self.end_pass(updates)?;
        self.open_pass(0, true, kernels).map(drop)
    }

    fn open_pass(
        &mut self,
        set: usize,
        is_replayed: bool,
        kernels: usize,
    ) -> Result<&mut Pass, Obstacle> {
        if self.pass.is_none() {
            let mode = if is_replayed { Mode::ReplayedKernels } else { Mode::Kernels };
            let room = kernels.max(ROOM);
            // The old one must let go of the hardware first.
            self.profiler.take_if(|(old, its)| (*its, old.mode) != (set, mode) || old.room < room);
            let (profiler, _) = match &mut self.profiler {
                Some(known) => known,
                none => {
                    Sampling::get().map_or(Ok(()), |it| it.lend(self.handle))?;
                    self.is_sampled = false;
                    let config = &self.plan.sets[set].config;
                    // SAFETY: `Counters` releases it, in its context, before that is destroyed.
                    none.insert((
                        unsafe { RangeProfiler::enable(config, self.handle, mode, room) }?,
                        set,
                    ))
                }
            };
            profiler.begin()?;
        }
        Ok(self.pass.get_or_insert_with(|| Pass {
            launches: Vec::new(),
            unneeded: 0,
            opened: Instant::now(),
        }))
    }

    /// The call that was admitted has returned.
    pub fn launched(&mut self, updates: &Updates, has_failed: bool) -> Result<(), Obstacle> {
        self.last_used = Instant::now();
        let last = self.pass.as_mut().and_then(|pass| pass.launches.last_mut());
        last.filter(|_| has_failed).into_iter().for_each(|(_, kernels)| *kernels = 0);
        let replays =
            self.profiler.as_ref().is_some_and(|(it, _)| it.mode == Mode::ReplayedKernels);
        if replays || has_failed { self.end_pass(updates) } else { Ok(()) }
    }

    /// Reads and reports the values of the open pass, with the context current.
    pub fn end_pass(&mut self, updates: &Updates) -> Result<(), Obstacle> {
        let (Some(pass), Some((profiler, set))) = (self.pass.take(), &mut self.profiler) else {
            return Ok(());
        };
        let outcome = profiler.stop_pass().and_then(|is_last| {
            // Metrics of a pass that never ran have no true values.
            if is_last || profiler.mode == Mode::ReplayedKernels {
                return profiler.read();
            }
            let cause = "CUPTI needs more passes for them than it had said";
            Err(Obstacle::new(cause, "add --replay, or ask for fewer counters"))
        });
        let kernels: usize = pass.launches.iter().map(|(_, kernels)| kernels).sum();
        // Ranges are known only by their order, so with one too few or too many, none is known.
        let ranges = outcome.as_ref().ok().filter(|ranges| ranges.len() == kernels);
        if ranges.is_none() {
            updates.stream.loss(kernels as u64, "CUPTI gave no counters for a measured kernel");
        }
        let mut ranges = ranges.into_iter().flatten();
        for (correlation, kernels) in pass.launches {
            let values =
                ranges.by_ref().take(kernels).map(|metrics| self.plan.values(*set, metrics));
            updates.push(Update::Read { correlation, values: values.collect(), at: HostNs::now() });
        }
        self.last_used = Instant::now();
        outcome.map(drop)
    }

    /// Ends the pass and gives the counters back, with the context current.
    pub fn release(&mut self, updates: &Updates) -> Result<(), Obstacle> {
        let outcome = self.end_pass(updates);
        self.profiler = None;
        outcome
    }

    /// Under `--lines`, has the launch that follows sampled, with the context current.
    pub fn leave_to_sampler(&mut self, updates: &Updates) -> Result<(), Obstacle> {
        let Some(sampling) = Sampling::get().filter(|_| !self.is_sampled) else { return Ok(()) };
        let outcome = self.release(updates);
        sampling.take_back(self.handle);
        (self.is_sampled, self.handovers) = (true, self.handovers + 1);
        outcome
    }

    /// Drops the profiler without calling CUPTI, because the context is gone.
    pub fn forget(&mut self) {
        self.pass = None;
        std::mem::forget(self.profiler.take());
    }

    pub fn holds_counters(&self) -> bool {
        self.profiler.is_some()
    }

    pub fn has_idle_pass(&self) -> bool {
        self.pass.is_some() && self.last_used.elapsed() > MAX_IDLE
    }

    pub fn holds_counters_unused(&self) -> bool {
        self.holds_counters() && self.last_used.elapsed() > MAX_HOLD
    }
}
