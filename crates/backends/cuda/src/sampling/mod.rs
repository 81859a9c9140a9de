//! `--lines`: sampling where each warp is, while kernels run as they always do.
//!
//! The collector thread drains each context's `sampler`, finds each sample's kernel among the
//! `cubins`, and keeps the `tally`. Samples have no times, so the totals are those of a kernel's code
//! and not of its launches.
//!
//! A context has a sampler only while its kernels are traced, because CUPTI cannot begin tracing
//! beside one. Nor can counters be read beside one, so with counters a context has none except
//! between [`Sampling::take_back`] and [`Sampling::lend`].
//!
//! The lock on `tally` is taken before the one on `contexts`.

pub mod abi;
mod context;
mod cubins;
mod queued_work;
mod reasons;
mod sampler;
mod tally;

use crate::call_nesting::unobserved;
use crate::counters::{Counters, Role, lock_within};
use crate::cupti::Cupti;
use crate::cupti::abi::{self as events, CallData, ModuleData, ResourceData};
use crate::driver::Driver;
use crate::obstacle::{Obstacle, warn_and_note};
use context::Context;
use cubins::Cubins;
use sampler::{Api, Sampler};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::Duration;
use tally::{Fresh, Tally};
use warpglass_recorder::counters;
use warpglass_recorder::lines::{CodeWriter, Reading};
use warpglass_runtime::{PerProcess, Session, at_exit, guard, lock, settings};
use warpglass_trace::HostNs;
use warpglass_trace::code::Code;

const DRAIN_INTERVAL_NS: u64 = 90_000_000;
const MAX_WAIT_IN_DRIVER: Duration = Duration::from_millis(200);

static SAMPLING: PerProcess<Sampling> = PerProcess::new();

thread_local! {
    /// This thread has the lock on `contexts`, so what CUPTI reports to it now is CUPTI's own doing.
    static IS_LOCKED: Cell<bool> = const { Cell::new(false) };
}

pub struct Sampling {
    session: &'static Session,
    api: Api,
    cubins: Cubins,
    /// Whether kernels are being traced.
    is_on: AtomicBool,
    is_stopped: AtomicBool,
    /// CUPTI has finalised itself, and must not be called.
    is_abandoned: AtomicBool,
    /// It is false while the sampler of every context has failed.
    may_sample: AtomicBool,
    /// Streams that are being captured.
    captures: AtomicUsize,
    stops_at_exit: Once,
    contexts: Mutex<Contexts>,
    /// With its schedule, and when the samplers were last drained.
    tally: Mutex<(Tally, CodeWriter, HostNs)>,
}

#[derive(Default)]
struct Contexts {
    all: Vec<Context>,
    fresh: Fresh,
}

impl Sampling {
    /// The callbacks on resources that only sampling needs.
    pub const CALLBACKS: [u32; 2] = [events::CONTEXT_CREATED, events::MODULE_UNLOADED];

    /// There is none unless the variables ask for lines.
    pub fn from_env(
        session: &'static Session,
        driver: &Driver,
        cupti: &Cupti,
    ) -> Option<&'static Self> {
        settings::LINES.get()?.then_some(())?;
        if Counters::in_use() == Some(counters::Sampling::Time) {
            let cause = "counters with @time need the same hardware";
            give_up(session, &Obstacle::new(cause, "record once with each"));
            return None;
        }
        let api = Api::open(driver, cupti).inspect_err(|why| give_up(session, why)).ok()?;
        let writer = CodeWriter::new(session.settings(), HostNs::now());
        Some(SAMPLING.get_or_init(|| Self {
            session,
            api,
            cubins: Cubins::default(),
            is_on: AtomicBool::default(),
            is_stopped: AtomicBool::default(),
            is_abandoned: AtomicBool::default(),
            may_sample: AtomicBool::new(true),
            captures: AtomicUsize::default(),
            stops_at_exit: Once::new(),
            contexts: Mutex::default(),
            tally: Mutex::new((Tally::default(), writer, HostNs::default())),
        }))
    }

    /// The process's, unless it has stopped.
    pub fn get() -> Option<&'static Self> {
        SAMPLING.get().filter(|it| !it.is_stopped.load(Relaxed))
    }

    /// Leaves a context's hardware to the counters. After an error, they must not use it.
    pub fn lend(&self, handle: usize) -> Result<(), Obstacle> {
        let mut outcome = Ok(());
        self.with_contexts(|Contexts { all, fresh }| {
            for context in all.iter_mut().filter(|it| it.handle == handle) {
                context.is_lent = true;
                context.end(self.session, fresh, Sampler::end);
                if context.is_stuck {
                    let cause = "the sampler of --lines has not given the hardware back";
                    outcome = Err(Obstacle::new(cause, "record once with each"));
                }
            }
        });
        outcome
    }

    /// Samples a context, whose counters are not in use.
    pub fn take_back(&'static self, handle: usize) {
        self.with_contexts(|contexts| {
            let own = contexts.all.iter_mut().filter(|it| it.handle == handle);
            own.for_each(|it| it.is_lent = false);
        });
        self.follow_tracing();
    }

    /// Counts the streams that are being captured.
    ///
    /// # Safety
    /// `call` describes a call that is under way, of a function with this role.
    pub unsafe fn on_call(&self, role: Role, call: &CallData) {
        let is_entering = call.site == events::SITE_ENTER;
        // SAFETY: a call that ends has its status.
        let status = || unsafe { call.status.as_ref() }.map_or(0, |it| *it);
        if is_entering && role == Role::BeginCapture {
            // A sampler that is starting or ending does so first.
            self.with_contexts(|_| _ = self.captures.fetch_add(1, SeqCst));
        } else if !is_entering && role.ends_capture(status()) {
            let _ = self.captures.fetch_update(SeqCst, SeqCst, |open| open.checked_sub(1));
        }
    }

    /// # Safety
    /// `resource` is what CUPTI says of the event with this `id`, which is under way.
    pub unsafe fn on_resource(&'static self, id: u32, resource: &ResourceData) {
        // SAFETY: the id says what the descriptor is, and its cubin is live during the callback.
        unsafe {
            let module = || resource.descriptor.cast::<ModuleData>().as_ref();
            match id {
                _ if self.is_stopped.load(Relaxed) => {}
                events::MODULE_LOADED if self.may_sample.load(Relaxed) => {
                    if let Some(it) = module().filter(|it| !it.cubin.is_null()) {
                        self.cubins.loaded(it.id, std::slice::from_raw_parts(it.cubin, it.len));
                    }
                }
                _ if IS_LOCKED.get() => {}
                events::CONTEXT_CREATED => self.on_context_created(resource.context),
                events::CONTEXT_DESTROYED => self.with_contexts(|Contexts { all, fresh }| {
                    let ended = all.extract_if(.., |it| it.handle == resource.context);
                    ended.for_each(|mut it| it.end(self.session, fresh, Sampler::end));
                }),
                events::MODULE_UNLOADED => {
                    module().into_iter().for_each(|it| self.cubins.unloaded(it.id));
                    // CUPTI asks for this before the addresses are used again. Whoever has the lock
                    // may be waiting for the driver, which is waiting for us.
                    if let Some(contexts) = lock_within(&self.contexts, MAX_WAIT_IN_DRIVER) {
                        self.with_locked(contexts, |contexts| self.drain(contexts));
                    }
                }
                _ => {}
            }
        }
    }

    fn on_context_created(&'static self, handle: usize) {
        self.with_contexts(|contexts| {
            let gpu =
                self.api.device(handle).and_then(|it| self.api.driver.gpus().into_iter().nth(it));
            let major = gpu.map_or(0, |it| it.limits.major);
            contexts.all.push(Context::new(handle, major, Counters::in_use().is_some()));
        });
        self.follow_tracing();
    }

    fn with_contexts(&self, work: impl FnOnce(&mut Contexts)) {
        self.with_locked(lock(&self.contexts), work);
    }

    fn with_locked(&self, mut contexts: MutexGuard<Contexts>, work: impl FnOnce(&mut Contexts)) {
        if !self.is_abandoned.load(Relaxed) {
            IS_LOCKED.set(true);
            unobserved(|| work(&mut contexts));
            IS_LOCKED.set(false);
            let all = &contexts.all;
            self.may_sample.store(all.is_empty() || all.iter().any(|it| !it.has_failed), Relaxed);
        }
    }

    fn drain(&self, Contexts { all, fresh }: &mut Contexts) {
        all.iter_mut().for_each(|context| context.drain(self.session, fresh));
    }

    /// Tracing is about to be switched on or off, by a window or by the program.
    pub fn switch(&'static self, on: bool) {
        self.is_on.store(on, Relaxed);
        if !on {
            self.follow_tracing();
        }
    }

    /// Starts or ends the samplers, once tracing has been switched. Either waits for the GPU, which
    /// would make a capture on any thread fail.
    pub fn follow_tracing(&'static self) {
        self.with_contexts(|Contexts { all, fresh }| {
            let on = self.is_on.load(Relaxed)
                && !self.is_stopped.load(Relaxed)
                && self.session.settings().in_window(HostNs::now());
            for context in all.iter_mut().filter(|_| self.captures.load(SeqCst) == 0) {
                if !on {
                    context.end(self.session, fresh, Sampler::end_soon);
                } else if context.start(self.session, &self.api) {
                    self.stops_at_exit.call_once(stop_at_exit);
                }
            }
        });
    }

    /// The collector's part.
    pub fn poll(&self) {
        if HostNs::now().since(lock(&self.tally).2) >= DRAIN_INTERVAL_NS {
            self.collect(false);
        }
    }

    /// Writes all that is known, because the process may end.
    pub fn flush(&self) {
        self.collect(true);
    }

    fn collect(&self, is_urgent: bool) {
        let ((tally, writer, drained), now) = (&mut *lock(&self.tally), HostNs::now());
        let mut fresh = Fresh::default();
        self.with_contexts(|contexts| {
            self.drain(contexts);
            fresh = contexts.fresh.take();
        });
        *drained = now;
        tally.add(fresh, &self.api, &self.cubins);
        let is_due = writer.due(self.session.settings(), now, is_urgent) == Some(Reading::Totals);
        tally.write(self.session.stream(), is_due || is_urgent);
    }

    /// Gives the hardware back, and writes what is left.
    pub fn stop(&self) {
        if self.is_stopped.swap(true, Relaxed) {
            return;
        }
        self.with_contexts(|Contexts { all, fresh }| {
            all.drain(..).for_each(|mut it| it.end(self.session, fresh, Sampler::end_soon));
        });
        self.collect(true);
        let without_room = lock(&self.tally).0.dropped;
        let Fresh { all, dropped, .. } = lock(&self.contexts).fresh;
        if let dropped @ 1.. = dropped + without_room {
            let message = format!(
                "{dropped} of a process's {all} samples of CUDA kernels were dropped, so the shares of lines rest on the others."
            );
            self.session.stream().note("lines-dropped", &message);
        }
    }

    /// Stops for good, because another profiler in the process is about to use the same hardware.
    pub fn yield_to_other_profiler(&self) {
        if !self.is_stopped.load(Relaxed) && !IS_LOCKED.get() {
            let cause =
                "the program has started a profiler of its own that needs the same hardware";
            give_up(self.session, &Obstacle::new(cause, "switch that profiler off"));
            self.stop();
        }
    }

    /// Stops without another call of CUPTI, which is finalising itself.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
        self.is_stopped.store(true, Relaxed);
    }
}

/// Has sampling stopped before the exit handlers that NVIDIA's libraries have just registered.
fn stop_at_exit() {
    extern "C" fn stop() {
        guard(|| SAMPLING.get().map(Sampling::stop));
    }
    at_exit(stop);
}

fn give_up(session: &Session, Obstacle { cause, fix }: &Obstacle) {
    let message =
        format!("--lines stops sampling CUDA kernels, and timings go on: {cause}. Fix: {fix}.");
    warn_and_note(session, Code::UNSAMPLED, &message);
}
