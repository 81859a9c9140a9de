//! The recording of one process: what the hooks hand over, and when it is read and written.

use crate::ffi::Object;
use crate::harvest::{Command, Harvest};
use crate::ledger::Ledger;
use crate::memory::Memory;
use crate::registry::{Name, Registry, Target};
use crate::sampling::{Sampler, charged_round};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use warpglass_runtime::budget::Budget;
use warpglass_runtime::{Collector, PerProcess, Session, lock, thread_id};
use warpglass_trace::{Api, HostKind, HostNs, HostSpan, Interval, Launch};

/// The collector is woken early when a queue has this many new commands.
const BACKLOG: usize = 16_384;

/// Reading events while the program launches at full speed slows both, for they share the driver's
/// locks. So a `clFinish` that ends a burst of this many commands reads them itself, and the collector
/// then leaves the next burst alone for a while. Writing is the collector's job either way.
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
    pub memory: Mutex<Memory>,
    /// How many references the program holds to each context, beyond its first.
    retained: Mutex<FxHashMap<Object, u64>>,
    /// Waits and builds that have not been written yet.
    calls: Mutex<Vec<HostSpan<'static>>>,
    harvest: Mutex<Harvest>,
    ledger: Mutex<Ledger>,
    submissions: AtomicU64,
    /// The host time at which the last burst was read.
    burst_read: AtomicU64,
    /// Whether only part of the run is recorded.
    has_window: bool,
    finished: AtomicBool,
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
            memory: Mutex::default(),
            retained: Mutex::default(),
            calls: Mutex::default(),
            harvest: Mutex::default(),
            ledger: Mutex::new(Ledger::new(session.stream())),
            submissions: AtomicU64::new(1),
            burst_read: AtomicU64::new(0),
            has_window: !(in_window(0) && in_window(u64::MAX)),
            finished: AtomicBool::new(false),
        });
        session.register(recorder.clone());
        Some(recorder)
    }

    /// Whether a call made now is to be recorded.
    #[inline]
    fn is_recording(&self) -> bool {
        (!self.has_window || self.session.settings().in_window(HostNs::now()))
            && !self.finished.load(Ordering::Relaxed)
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
            sampler.choose(target.subject).ok_or(Plan::Count(sampler, target))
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
            self.settle(|_| ());
        }
    }

    /// Takes over a reference to `event`, which a call of `function` made during `call`.
    #[inline]
    pub fn add_command(
        &self,
        Target { track, subject }: Target,
        event: Object,
        (function, call): (&'static str, Interval<HostNs>),
        (launch, chance): (Launch, f32),
    ) {
        let (submission, thread) = (self.submissions.fetch_add(1, Ordering::Relaxed), thread_id());
        let mut fresh = lock(&track.fresh);
        fresh.push(Command { event, subject, launch, function, call, thread, submission, chance });
        if fresh.len() == BACKLOG {
            self.session.wake();
        }
    }

    /// Records a call of `function` that began at `start` and has just returned.
    pub fn add_call(&self, kind: HostKind, function: &'static str, start: HostNs) {
        let add = || {
            let call = Interval::new(start, HostNs::now());
            lock(&self.calls).push(HostSpan::new(kind, function, thread_id(), call));
        };
        if self.session.settings().in_window(start) && !self.finished.load(Ordering::Relaxed) {
            self.sampler.map_or_else(add, |sampler| sampler.fixed(add));
        }
    }

    /// Comes after a `clFinish` of `queue`.
    pub fn read_burst(&self, queue: Object) {
        let fresh = self.registry.track(queue).map(|track| lock(&track.fresh).len());
        if fresh >= Some(BURST) && self.harvest.try_lock().is_ok() {
            self.burst_read.store(HostNs::now().0, Ordering::Relaxed);
            // Memory stays bounded even if the collector gets no CPU.
            if self.settle(|harvest| harvest.entries.len()) > Some(4 * BACKLOG) {
                self.write(|_| ());
            }
        }
    }

    /// Lets go of every finished event, and with it of its queue and context, then runs `inspect`
    /// while no more are let go.
    pub fn settle<R>(&self, inspect: impl FnOnce(&mut Harvest) -> R) -> Option<R> {
        self.with_harvest(|harvest| {
            self.gather(harvest);
            inspect(harvest)
        })
    }

    fn gather(&self, harvest: &mut Harvest) {
        charged_round(self.sampler, || f64::from(harvest.gather(&self.registry)));
    }

    /// Gives up rather than deadlock: a driver may call the program back from inside a harvest, or
    /// while holding a lock that the harvest needs.
    fn with_harvest<R>(&self, work: impl FnOnce(&mut Harvest) -> R) -> Option<R> {
        thread_local!(static HARVESTING: Cell<bool> = const { Cell::new(false) });
        let mut since = None;
        let mut harvest = loop {
            if HARVESTING.get() || self.finished.load(Ordering::Relaxed) {
                return None;
            }
            match self.harvest.try_lock() {
                Ok(harvest) => break harvest,
                Err(_) if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                    return None;
                }
                Err(_) => std::thread::sleep(Duration::from_micros(50)),
            }
        };
        HARVESTING.set(true);
        let result = work(&mut harvest);
        HARVESTING.set(false);
        Some(result)
    }

    /// Writes all that has been read once `first` has run. The harvest is free meanwhile.
    fn write(&self, first: impl FnOnce(&mut Harvest)) -> Option<()> {
        let mut ledger = self.with_harvest(|harvest| {
            first(harvest);
            let mut ledger = lock(&self.ledger);
            std::mem::swap(&mut ledger.entries, &mut harvest.entries);
            ledger
        })?;
        std::mem::swap(&mut ledger.calls, &mut lock(&self.calls));
        let memory = lock(&self.memory).take_readings();
        charged_round(self.sampler, || ledger.write(&self.registry, memory));
        Some(())
    }
}

impl Collector for Recorder {
    fn poll(&self) -> bool {
        self.write(|harvest| {
            let burst_read = HostNs(self.burst_read.load(Ordering::Relaxed));
            if HostNs::now().since(burst_read) > BURST_PAUSE_NS {
                self.gather(harvest);
            }
        });
        self.sampler.inspect(|sampler| sampler.0.review());
        !self.finished.load(Ordering::Relaxed)
    }

    fn finish(&self) {
        let close = |harvest: &mut Harvest| {
            self.finished.store(true, Ordering::Relaxed);
            self.gather(harvest);
            harvest.abandon();
        };
        // A round with a long backlog may outlast one try.
        (0..20).find_map(|_| self.write(close));
        self.sampler.inspect(|sampler| sampler.0.note(self.session.stream()));
    }
}
