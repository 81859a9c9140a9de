//! The counters of a recorded process: setting up its devices and contexts, and stopping.

use super::context::{Context, State};
use super::observed::Observed;
use super::plan::{Plan, PlanRequest};
use super::portable;
use super::schedule::Schedule;
use super::tracks::Tracks;
use super::updates::{Update, Updates};
use crate::call_nesting::unobserved;
use crate::cupti::Cupti;
use crate::driver::Driver;
use crate::obstacle::Obstacle;
use crate::obstacle::warn_and_note;
use crate::perf::Perf;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use warpglass_recorder::counters::{Request, Sampling};
use warpglass_runtime::{PerProcess, Session, at_exit, guard, lock};
use warpglass_trace::Stream;

/// Launches of each shape that each set measures, unless the user gives a limit.
const QUOTA: u64 = 100;
const QUOTA_FOR_VERDICTS: u64 = 3;
const LEAST_QUOTA: u64 = 1;
/// How long the end of a recording waits for a measured kernel.
const MAX_WAIT: Duration = Duration::from_secs(2);

static COUNTERS: PerProcess<Counters> = PerProcess::new();

pub struct Counters {
    pub(super) session: &'static Session,
    pub(super) driver: Driver,
    cupti: Cupti,
    perf: Arc<Perf>,
    pub(super) request: Request,
    pub(super) sampling: Sampling,
    pub(super) replay: bool,
    pub(super) is_on: AtomicBool,
    pub(super) is_stopped: AtomicBool,
    /// By ordinal. Its lock is held while one is made, and is taken first.
    plans: Mutex<FxHashMap<usize, Arc<Plan>>>,
    /// By handle and ordinal, since a handle may be used again.
    contexts: Mutex<Vec<((usize, usize), &'static Context)>>,
    tracks: Mutex<Vec<Tracks>>,
    pub(super) updates: Updates,
    pub(super) observed: Observed,
}

impl Counters {
    /// There are none unless the variables ask for some.
    pub fn from_env(
        session: &'static Session,
        driver: &Driver,
        cupti: &Cupti,
        replay: bool,
    ) -> Option<&'static Self> {
        let mut request = Request::from_env()?;
        let perf = Perf::open(cupti).inspect_err(|why| give_up(session, why)).ok()?;
        let is_sampled = |sampling| sampling == Some(Sampling::Time);
        let all_sampled = request.wanted.iter().all(|one| is_sampled(one.sampling));
        if !all_sampled && request.wanted.iter().any(|one| is_sampled(one.sampling)) {
            request.wanted.retain(|one| !is_sampled(one.sampling));
            let message = "CUDA cannot sample counters while it reads others for each kernel, so those with @time are left out. Record once for each.";
            warn_and_note(session, "counters-unavailable", message);
        }
        Some(COUNTERS.get_or_init(|| Self {
            session,
            driver: driver.clone(),
            cupti: cupti.clone(),
            perf,
            request,
            sampling: if all_sampled { Sampling::Time } else { Sampling::Event },
            replay,
            is_on: AtomicBool::default(),
            is_stopped: AtomicBool::default(),
            plans: Mutex::default(),
            contexts: Mutex::default(),
            tracks: Mutex::default(),
            updates: Updates::new(session.stream()),
            observed: Observed::default(),
        }))
    }

    /// How they are read, if at all.
    pub fn in_use() -> Option<Sampling> {
        COUNTERS.get().filter(|it| !it.is_stopped.load(Ordering::SeqCst)).map(|it| it.sampling)
    }

    /// Under `--lines`, as few launches as possible are measured, because only the others are sampled.
    pub(super) fn shares_with_sampler(&self) -> bool {
        crate::sampling::Sampling::get().is_some()
    }

    /// Whether the user asked for verdicts.
    pub fn explains(&self) -> bool {
        self.request.wanted.iter().any(|one| one.name.eq_ignore_ascii_case(portable::WHY))
    }

    /// Follows tracing, which a window or the program switches on and off.
    pub fn switch(&self, on: bool) {
        self.is_on.store(on, Ordering::Relaxed);
    }

    pub fn take_updates(&self) -> Vec<Update> {
        self.updates.take()
    }

    pub(super) fn stream(&self) -> &Stream {
        self.session.stream()
    }

    /// The value of a step that succeeded. After a failure, nothing more is measured.
    pub(super) fn check<T>(&self, outcome: Result<T, Obstacle>) -> Option<T> {
        let stop = |why: &Obstacle| {
            if !self.is_stopped.swap(true, Ordering::SeqCst) {
                give_up(self.session, why);
            }
        };
        outcome.inspect_err(stop).ok()
    }

    /// The calling thread's context. Unless `may_set_up`, only one that is known already.
    pub(super) fn context(&self, may_set_up: bool) -> Option<&'static Context> {
        let key = self.driver.current()?;
        let find = || lock(&self.contexts).iter().find(|(known, _)| *known == key).map(|it| it.1);
        find().or_else(|| {
            let mut plans = may_set_up.then(|| lock(&self.plans))?;
            find().or_else(|| {
                let plan = plans.entry(key.1).or_insert_with(|| self.plan(key.1));
                let spreads = !self.replay && !self.shares_with_sampler();
                let mut schedule =
                    Schedule::new(plan.sets.len(), self.quota(), self.request.limit, spreads);
                if self.explains() {
                    schedule.recurring = plan.sets_for_verdicts();
                }
                let context = Box::leak(Box::new(Context::new(key.0, Arc::clone(plan), schedule)));
                lock(&self.contexts).push((key, context));
                Some(context)
            })
        })
    }

    fn quota(&self) -> u64 {
        match (self.replay || self.shares_with_sampler(), self.explains()) {
            (true, _) => LEAST_QUOTA,
            (_, true) => QUOTA_FOR_VERDICTS,
            _ => QUOTA,
        }
    }

    /// Sets up a device, and gives the sets of counters that its kernels are measured with.
    fn plan(&self, ordinal: usize) -> Arc<Plan> {
        let Self { session, sampling, replay, .. } = *self;
        let gpu = self.driver.gpus().into_iter().nth(ordinal);
        let device = gpu.map(|gpu| self.stream().device(gpu.device));
        let request = PlanRequest { wanted: &self.request.wanted, sampling, replay };
        let plan = self.check(Plan::new(session, &self.perf, (ordinal, device), &request));
        let plan = Arc::new(plan.unwrap_or_default());
        if sampling == Sampling::Time && !plan.sets.is_empty() {
            let tracks = self.check(Tracks::start(session, plan, ordinal, self.request.period));
            lock(&self.tracks).extend(tracks);
            stop_at_exit();
            return Arc::default();
        }
        if !plan.sets.is_empty() {
            self.describe(&plan);
        }
        plan
    }

    fn describe(&self, plan: &Plan) {
        let how_many = match (self.request.limit, self.quota()) {
            (Some(limit), _) => format!("up to {limit} launches of each kernel"),
            (_, 1) => "the first launch of each kernel and shape".to_owned(),
            (_, quota) => format!(
                "about {quota} early launches of each kernel and shape, and more spread over the run"
            ),
        };
        let (code, message) = match &plan.sets[..] {
            [set] if set.needs_replay() => (
                "counters-replayed",
                format!(
                    "CUDA's counters were read for {how_many}, by replay in {} passes. Those launches have the counter gpu-time instead of a time.",
                    set.config.passes
                ),
            ),
            [_] => (
                "counters-serialised",
                format!("CUDA's counters were read for {how_many}, each running alone."),
            ),
            sets => (
                "counters-rotated",
                format!(
                    "CUDA's counters need {} passes, so sets of them took turns over {how_many}, each running alone.",
                    sets.len()
                ),
            ),
        };
        self.stream().note(code, &message);
    }

    pub(super) fn all_contexts(&self) -> Vec<&'static Context> {
        lock(&self.contexts).iter().map(|&(_, context)| context).collect()
    }

    /// Runs a step for a context that may not be the calling thread's.
    pub(super) fn within(
        &self,
        state: &mut State,
        step: fn(&mut State, &Updates) -> Result<(), Obstacle>,
    ) {
        if state.holds_counters() {
            // SAFETY: the counters are released before a context is destroyed.
            match unsafe { self.driver.within(state.handle, || step(state, &self.updates)) } {
                Some(outcome) => drop(self.check(outcome)),
                None => state.forget(),
            }
        }
    }

    /// The collector's part: takes samples, and ends passes that no launch has ended.
    pub fn poll(&self) {
        unobserved(|| {
            self.drain(&mut lock(&self.tracks));
            for context in self.all_contexts() {
                let Ok(mut state) = context.state.try_lock() else { continue };
                // Freeing memory would make a capture on any thread fail.
                if state.holds_counters_unused() && !self.observed.is_capturing() {
                    self.within(&mut state, State::release);
                } else if state.has_idle_pass() {
                    self.within(&mut state, State::end_pass);
                }
            }
        });
    }

    fn drain(&self, tracks: &mut Vec<Tracks>) {
        let keeps = self.is_on.load(Ordering::Relaxed);
        tracks.retain_mut(|it| self.check(it.drain(self.session, &self.cupti, keeps)).is_some());
    }

    /// Reads what is left, and gives all counters back.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        unobserved(|| {
            let mut tracks = lock(&self.tracks);
            tracks.iter_mut().for_each(Tracks::stop);
            self.drain(&mut tracks);
            tracks.clear();
            drop(tracks);
            for mut state in self.all_contexts().into_iter().filter_map(lock_soon) {
                self.within(&mut state, State::release);
            }
        });
    }

    /// Reads the open passes, because the process may end.
    pub fn end_passes(&self) {
        for mut state in self.all_contexts().into_iter().filter_map(lock_soon) {
            unobserved(|| self.within(&mut state, State::end_pass));
        }
    }

    /// Stops for good, because another profiler in the process is about to read counters.
    pub fn yield_to_other_profiler(&self) {
        let cause = "the program has started a profiler of its own that reads them";
        self.check::<()>(Err(Obstacle::new(cause, "switch that profiler off")));
        self.stop();
    }

    /// Stops without another call of CUPTI, which is finalising itself.
    pub fn abandon(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.perf.abandon();
    }

    /// Notes what can only be known at the end.
    pub fn conclude(&self) {
        if self.sampling == Sampling::Event && self.observed.only_matched_nothing(&self.request) {
            let message = "--only matched no CUDA kernel of a process. It takes a function's name, or a full name in which * is any text.";
            self.stream().note("counters-no-match", message);
        }
    }
}

/// A context's lock, unless a measured kernel that does not end has it.
pub(super) fn lock_soon(context: &Context) -> Option<MutexGuard<'_, State>> {
    lock_within(&context.state, MAX_WAIT)
}

/// A lock, unless another thread keeps it for this long.
pub fn lock_within<T>(mutex: &Mutex<T>, wait: Duration) -> Option<MutexGuard<'_, T>> {
    let deadline = Instant::now() + wait;
    loop {
        match mutex.try_lock() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(1)),
            locked => return locked.ok(),
        }
    }
}

/// Has the counters stopped before the exit handlers that NVIDIA's libraries have just registered.
pub(super) fn stop_at_exit() {
    extern "C" fn stop() {
        guard(|| COUNTERS.get().map(Counters::stop));
    }
    at_exit(stop);
}

fn give_up(session: &Session, Obstacle { cause, fix }: &Obstacle) {
    let message = format!("CUDA's counters are not read, and timings go on: {cause}. Fix: {fix}.");
    warn_and_note(session, "counters-unavailable", &message);
}
