//! The recording of one process: what the hooks hand over, and when it is read and written.

use crate::event_poller::{Entry, EventPoller};
use crate::ffi::Object;
use crate::queue::Command;
use crate::registry::{Name, Registry, Target};
use crate::sampling::Sampler;
use crate::span_writer::SpanWriter;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use warpglass_recorder::budget::Budget;
use warpglass_recorder::ranges::python;
use warpglass_recorder::{Allocations, HostCall, Inbox};
use warpglass_runtime::{Collector, PerProcess, Session, lock};
use warpglass_trace::{Api, HostKind, HostNs, Launch};

/// The collector is woken early when this many waits and builds are unwritten.
const BACKLOG: usize = 16_384;

/// Reading events while the program launches at full speed slows both, for they share the driver's
/// locks. So a `clFinish` that ends a burst of this many commands reads them itself, and the collector
/// then leaves the next burst alone for a while.
/// It writes them too: leaving that to the collector was no faster on an H200, and took more CPU time.
const BURST: usize = 256;
const BURST_PAUSE_NS: u64 = 50_000_000;

/// How long a thread of the program waits for the collector to finish its round.
const PATIENCE: Duration = Duration::from_millis(500);

static RECORDER: PerProcess<Option<Arc<Recorder>>> = PerProcess::new();

/// What becomes of a command that is about to be enqueued.
pub enum Plan {
    Ignore,
    Count(Sampler, Target),
    /// With the start of its call, and the chance that it had.
    Time(HostNs, f32),
}

pub struct Recorder {
    pub session: &'static Session,
    pub registry: Registry,
    pub sampler: Option<Sampler>,
    pub memory: Allocations,
    /// How many references the program holds to each context, beyond its first.
    retained: Mutex<FxHashMap<Object, u64>>,
    /// Waits and builds that have not been written yet.
    calls: Inbox<Vec<HostCall>>,
    collection: Mutex<(EventPoller, SpanWriter)>,
    submissions: AtomicU64,
    /// The host time at which the last burst was read.
    burst_read: AtomicU64,
    /// Whether only part of the run is recorded.
    has_window: bool,
    /// The process has begun to exit.
    is_exiting: AtomicBool,
    /// The drivers are being unloaded.
    is_closed: AtomicBool,
}

impl Recorder {
    /// This process's recorder. The first call must come after the drivers have been loaded.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        let recorder = RECORDER.get().unwrap_or_else(|| RECORDER.get_or_init(Self::start));
        recorder.as_deref()
    }

    #[inline]
    pub fn existing() -> Option<&'static Self> {
        RECORDER.get()?.as_deref()
    }

    fn start() -> Option<Arc<Self>> {
        let session = Session::for_api(Api::OpenCl)?;
        let in_window = |ns| session.settings().in_window(HostNs(ns));
        let recorder = Arc::new(Self {
            session,
            registry: Registry::new(session.stream()),
            sampler: Budget::from_env().map(Sampler),
            memory: Allocations::new(session),
            retained: Mutex::default(),
            calls: Inbox::new(BACKLOG),
            collection: Mutex::new((EventPoller::default(), SpanWriter::new(session.stream()))),
            submissions: AtomicU64::new(1),
            burst_read: AtomicU64::new(0),
            has_window: !(in_window(0) && in_window(u64::MAX)),
            is_exiting: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        });
        session.register(recorder.clone());
        Some(recorder)
    }

    /// Whether a call made now is to be recorded.
    #[inline]
    fn is_recording(&self) -> bool {
        (!self.has_window || self.session.settings().in_window(HostNs::now()))
            && !self.is_closed.load(Ordering::Relaxed)
    }

    /// Decides on a command before the driver sees it. The first of its name is always timed.
    #[inline]
    pub fn plan(&self, queue: Object, name: Name) -> Plan {
        if !self.is_recording() {
            return Plan::Ignore;
        }
        let sample = |sampler: Sampler| {
            let Some(target) = self.registry.known(queue, name) else {
                return Ok(sampler.0.choose_at_least(1.0).unwrap_or(1.0));
            };
            sampler.choose(target.kernel).ok_or(Plan::Count(sampler, target))
        };
        match self.sampler.map_or(Ok(1.0), |sampler| sampler.fixed(|| sample(sampler))) {
            Ok(chance) => Plan::Time(HostNs::now(), chance),
            Err(count) => count,
        }
    }

    pub fn retain_context(&self, context: Object) {
        *lock(&self.retained).entry(context).or_default() += 1;
    }

    /// Before the program's last release, lets go of our events, which would keep the context alive.
    pub fn release_context(&self, context: Object) {
        let mut retained = lock(&self.retained);
        if let Some(count @ 1..) = retained.get_mut(&context) {
            *count -= 1;
        } else {
            retained.remove(&context);
            drop(retained);
            self.collect_then(|_| ());
        }
    }

    /// After the program's last release, reads the queue's finished events, which would keep it alive.
    pub fn release_queue(&self, queue: Object) {
        if self.registry.release_queue(queue) {
            self.collect_then(|_| ());
        }
    }

    /// Takes over a reference to `event`, which `call` made.
    ///
    /// # Safety
    /// The caller owns that reference.
    #[inline]
    pub unsafe fn add_command(
        &self,
        Target { queue, kernel }: Target,
        event: Object,
        call: HostCall,
        (launch, chance): (Launch, f32),
    ) {
        let submission = self.submissions.fetch_add(1, Ordering::Relaxed);
        let zones = python::launch();
        if !queue.commands.push(Command { event, kernel, launch, call, submission, chance, zones })
        {
            zones.inspect(|zones| zones.abandon());
            // SAFETY: the caller's promise.
            unsafe { queue.table.release_event(event) };
        }
    }

    /// Records a call of `function` that began at `start` and has just returned.
    pub fn add_call(&self, kind: HostKind, function: &'static str, start: HostNs) {
        let add = || {
            HostCall::returned(self.session, kind, function, start).map(|it| self.calls.push(it));
        };
        if !self.is_closed.load(Ordering::Relaxed) {
            self.sampler.map_or_else(add, |sampler| sampler.fixed(add));
            self.session.after_call();
        }
    }

    /// Comes after a `clFinish` of `queue`.
    pub fn read_burst(&self, queue: Object) {
        let fresh = self.registry.queue(queue).map(|queue| queue.commands.with(|all| all.len()));
        if fresh >= Some(BURST) && self.collection.try_lock().is_ok() {
            self.burst_read.store(HostNs::now().0, Ordering::Relaxed);
            self.collect_then(|_| ());
        }
    }

    /// Lets go of every finished event, and with it of its queue and context, then runs `inspect`
    /// while no more are let go.
    pub fn collect_then<R>(&self, inspect: impl FnOnce(&EventPoller) -> R) -> Option<R> {
        self.collect(false, inspect)
    }

    /// Gives up rather than deadlock: a driver may call the program back while we read its events, or
    /// while it holds a lock that reading them needs.
    fn collect<R>(
        &self,
        lists_pending: bool,
        inspect: impl FnOnce(&EventPoller) -> R,
    ) -> Option<R> {
        thread_local!(static POLLING: Cell<bool> = const { Cell::new(false) });
        let mut since = None;
        let mut collection = loop {
            if POLLING.get() || self.is_closed.load(Ordering::Relaxed) {
                return None;
            }
            match self.collection.try_lock() {
                Ok(collection) => break collection,
                Err(_) if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                    return None;
                }
                Err(_) => std::thread::sleep(Duration::from_micros(50)),
            }
        };
        let ((poller, writer), stream) = (&mut *collection, self.session.stream());
        let meter = self.sampler.map(Sampler::start_round);
        POLLING.set(true);
        poller.poll(&self.registry, stream, lists_pending);
        let result = inspect(poller);
        POLLING.set(false);
        self.calls.take(&mut writer.calls, stream);
        let settings = self.session.settings();
        if settings.stands_by() {
            poller.entries.retain(|(_, entry)| {
                !matches!(entry, Entry::Called(it) | Entry::Finished(it, _) | Entry::Whole(it, _)
                    if settings.stood_by_at(it.call.time.start))
            });
        }
        let timed_part = writer.write(poller);
        meter.inspect(|meter| meter.charge(timed_part));
        Some(result)
    }

    /// Collects all that has finished, and then runs `last` before any other round.
    fn collect_patiently(&self, last: impl Fn()) {
        // A round with a long backlog may outlast one try.
        (0..20).find_map(|_| self.collect(true, |_| last()));
    }

    /// Collects for the last time, because the drivers are about to be unloaded.
    pub fn close(&self) {
        let close = || self.is_closed.store(true, Ordering::Relaxed);
        // At exit all has been collected, and the drivers' own handlers may have run since.
        if self.is_exiting.load(Ordering::Relaxed) {
            close()
        } else {
            self.collect_patiently(close)
        }
    }
}

impl Collector for Recorder {
    fn poll(&self) -> bool {
        if HostNs::now().since(HostNs(self.burst_read.load(Ordering::Relaxed))) > BURST_PAUSE_NS {
            self.collect_then(|_| ());
        }
        self.sampler.inspect(|sampler| sampler.0.review());
        true
    }

    fn flush(&self) {
        self.collect(true, |_| ());
    }

    fn has_pending(&self) -> bool {
        let is_wanted = |it: &Command| self.session.settings().in_window(it.call.time.start);
        let has_pending = self.collect(true, |poller| poller.pending().any(is_wanted));
        has_pending.unwrap_or(!self.is_closed.load(Ordering::Relaxed))
    }

    fn finish(&self) {
        self.collect_patiently(|| self.is_exiting.store(true, Ordering::Relaxed));
        self.sampler.inspect(|sampler| sampler.0.note(self.session.stream()));
    }
}
