//! `--lines`: sampling where each warp is, while kernels run as they always do.
//!
//! Each context gets a `sampler` when it is made. The collector thread drains it, finds each sample's
//! kernel among the `cubins`, and keeps the `tally`. Samples have no times, so the totals are those
//! of a kernel's code and not of its launches.
//!
//! The hardware serves a sampler or the counters, never both. With counters, a context has no sampler
//! except between [`Sampling::take_back`] and [`Sampling::lend`].
//!
//! The lock on `tally` is taken before the one on `contexts`.

pub mod abi;
mod cubins;
mod reasons;
mod sampler;
mod tally;

use crate::call_nesting::unobserved;
use crate::counters::Counters;
use crate::cupti::Cupti;
use crate::cupti::abi::{self as events, ModuleData, ResourceData};
use crate::driver::Driver;
use crate::obstacle::{Obstacle, warn_and_note};
use cubins::Cubins;
use sampler::{Api, Sampler};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tally::{Fresh, Tally};
use warpglass_recorder::counters;
use warpglass_recorder::lines::{CodeWriter, Reading};
use warpglass_runtime::{PerProcess, Session, at_exit, guard, lock, settings};
use warpglass_trace::HostNs;
use warpglass_trace::code::Code;

const DRAIN_INTERVAL_NS: u64 = 90_000_000;

static SAMPLING: PerProcess<Sampling> = PerProcess::new();

thread_local! {
    /// This thread has the lock on `contexts`, so what CUPTI reports to it now is CUPTI's own doing.
    static IS_LOCKED: Cell<bool> = const { Cell::new(false) };
}

pub struct Sampling {
    session: &'static Session,
    driver: Driver,
    api: Api,
    cubins: Cubins,
    /// Whether kernels are being traced.
    is_on: AtomicBool,
    is_stopped: AtomicBool,
    /// CUPTI has finalised itself, and must not be called.
    is_abandoned: AtomicBool,
    contexts: Mutex<Contexts>,
    /// With its schedule, and when the samplers were last drained.
    tally: Mutex<(Tally, CodeWriter, HostNs)>,
}

#[derive(Default)]
struct Contexts {
    all: Vec<Context>,
    fresh: Fresh,
}

struct Context {
    handle: usize,
    /// Of its device's compute capability.
    major: u32,
    sampler: Option<Sampler>,
    has_failed: bool,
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
        let api = Api::open(cupti).inspect_err(|why| give_up(session, why)).ok()?;
        let writer = CodeWriter::new(session.settings(), HostNs::now());
        Some(SAMPLING.get_or_init(|| Self {
            session,
            driver: driver.clone(),
            api,
            cubins: Cubins::default(),
            is_on: AtomicBool::default(),
            is_stopped: AtomicBool::default(),
            is_abandoned: AtomicBool::default(),
            contexts: Mutex::default(),
            tally: Mutex::new((Tally::default(), writer, HostNs::default())),
        }))
    }

    /// The process's, unless it has stopped.
    pub fn get() -> Option<&'static Self> {
        SAMPLING.get().filter(|it| !it.is_stopped.load(Relaxed))
    }

    /// Leaves a context's hardware to the counters.
    pub fn lend(&self, handle: usize) {
        self.with_contexts(|Contexts { all, fresh }| {
            let own = all.iter_mut().filter(|it| it.handle == handle);
            own.filter_map(|it| it.sampler.take()).for_each(|it| self.end(it, fresh));
        });
    }

    /// Samples a context, whose counters are not in use.
    pub fn take_back(&'static self, handle: usize) {
        self.with_contexts(|contexts| {
            contexts.all.iter_mut().filter(|it| it.handle == handle).for_each(|it| self.enable(it));
            self.follow_tracing(contexts);
        });
    }

    /// # Safety
    /// `resource` is what CUPTI says of the event with this `id`, which is under way.
    pub unsafe fn on_resource(&'static self, id: u32, resource: &ResourceData) {
        // SAFETY: the id says what the descriptor is, and its cubin is live during the callback.
        unsafe {
            let module = || resource.descriptor.cast::<ModuleData>().as_ref();
            match id {
                _ if self.is_stopped.load(Relaxed) => {}
                events::CONTEXT_CREATED | events::CONTEXT_DESTROYED if IS_LOCKED.get() => {}
                events::CONTEXT_CREATED => self.on_context_created(resource.context),
                events::CONTEXT_DESTROYED => self.with_contexts(|Contexts { all, fresh }| {
                    let ended = all.extract_if(.., |it| it.handle == resource.context);
                    ended.filter_map(|it| it.sampler).for_each(|it| self.end(it, fresh));
                }),
                events::MODULE_LOADED => {
                    if let Some(it) = module().filter(|it| !it.cubin.is_null()) {
                        self.cubins.loaded(it.id, std::slice::from_raw_parts(it.cubin, it.len));
                    }
                }
                events::MODULE_UNLOADED => {
                    module().into_iter().for_each(|it| self.cubins.unloaded(it.id));
                    // The next module may get the same addresses. If the lock is held, so is a drain.
                    if let Ok(mut contexts) = self.contexts.try_lock() {
                        unobserved(|| self.drain(&mut contexts));
                    }
                }
                _ => {}
            }
        }
    }

    fn on_context_created(&'static self, handle: usize) {
        self.with_contexts(|contexts| {
            let gpu = self.api.device(handle).and_then(|it| self.driver.gpus().into_iter().nth(it));
            let mut context = Context {
                handle,
                major: gpu.map_or(0, |it| it.limits.major),
                sampler: None,
                has_failed: false,
            };
            if Counters::in_use().is_none() {
                self.enable(&mut context);
            }
            contexts.all.push(context);
            self.follow_tracing(contexts);
        });
    }

    fn enable(&'static self, context: &mut Context) {
        if context.sampler.is_some() || context.has_failed || self.is_stopped.load(Relaxed) {
            return;
        }
        // SAFETY: the sampler is ended before its context is destroyed.
        let sampler = unsafe { Sampler::enable(&self.api, context.handle, context.major) };
        context.sampler = sampler.inspect_err(|why| give_up(self.session, why)).ok();
        context.has_failed = context.sampler.is_none();
        // This runs before the exit handlers that NVIDIA's libraries have just registered.
        extern "C" fn stop() {
            guard(|| SAMPLING.get().map(Sampling::stop));
        }
        at_exit(stop);
    }

    fn with_contexts(&self, work: impl FnOnce(&mut Contexts)) {
        if !self.is_abandoned.load(Relaxed) {
            let contexts = &mut lock(&self.contexts);
            IS_LOCKED.set(true);
            unobserved(|| work(contexts));
            IS_LOCKED.set(false);
        }
    }

    fn end(&self, sampler: Sampler, fresh: &mut Fresh) {
        sampler.end(fresh).unwrap_or_else(|why| give_up(self.session, &why));
    }

    /// Ends a context's sampler for good if it has failed.
    fn check<T>(&self, context: &mut Context, fresh: &mut Fresh, outcome: Result<T, Obstacle>) {
        if let Err(why) = outcome {
            give_up(self.session, &why);
            context.has_failed = true;
            context.sampler.take().into_iter().for_each(|it| drop(it.end(fresh)));
        }
    }

    fn follow_tracing(&self, Contexts { all, fresh }: &mut Contexts) {
        let on = self.is_on.load(Relaxed) && self.session.settings().in_window(HostNs::now());
        for context in all {
            let outcome = context.sampler.as_mut().map(|it| it.switch(on, fresh));
            self.check(context, fresh, outcome.transpose());
        }
    }

    fn drain(&self, Contexts { all, fresh }: &mut Contexts) {
        for context in all {
            let outcome = context.sampler.as_mut().map(|it| it.drain(fresh));
            self.check(context, fresh, outcome.transpose());
        }
    }

    /// Follows tracing, which a window or the program switches on and off.
    pub fn switch(&self, on: bool) {
        self.is_on.store(on, Relaxed);
        self.with_contexts(|contexts| self.follow_tracing(contexts));
    }

    /// The collector's part.
    pub fn poll(&self) {
        self.with_contexts(|contexts| self.follow_tracing(contexts));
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
            all.drain(..).filter_map(|it| it.sampler).for_each(|it| self.end(it, fresh));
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

fn give_up(session: &Session, Obstacle { cause, fix }: &Obstacle) {
    let message =
        format!("--lines stops sampling CUDA kernels, and timings go on: {cause}. Fix: {fix}.");
    warn_and_note(session, Code::UNSAMPLED, &message);
}
