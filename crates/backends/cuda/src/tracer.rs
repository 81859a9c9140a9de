//! Collecting from CUPTI, and handing it to another profiler in the process and back.
//!
//! The lock on `collection` is taken before the one on `control`. CUPTI's buffer callbacks take neither.

use crate::buffers;
use crate::call_nesting::unobserved;
use crate::clock::{Jumped, RecordClock};
use crate::control::{Control, Owner};
use crate::counters::Counters;
use crate::cupti::{Callback, Cupti, Error};
use crate::driver::Driver;
use crate::memory::Memory;
use crate::nvml::Monitor;
use crate::obstacle::{Obstacle, UNSEEN_WORK, warn_and_note};
use crate::options::Options;
use crate::other_profiler::OtherProfiler;
use crate::sampling::Sampling;
use crate::span_writer::{Excluded, SpanWriter};
use crate::subscription::Subscription;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use warpglass_recorder::clock::Schedule;
use warpglass_recorder::ranges::{HostLog, torch};
use warpglass_recorder::stacks;
use warpglass_runtime::{Collector, PerProcess, Session, lock, settings};
use warpglass_trace::{HostNs, Interval};

/// A finished kernel is stored at most two flushes later.
const FLUSH_INTERVAL_NS: u64 = 90_000_000;
/// CUPTI converts the GPU's times by its readings of the clock on either side of them. So a jump can
/// spoil the records of the flush that follows it, and of the next.
const FLUSHES_SPOILED_BY_A_JUMP: u8 = 2;

static TRACER: PerProcess<Option<Tracer>> = PerProcess::new();

pub struct Tracer {
    pub session: &'static Session,
    pub options: Options,
    driver: Driver,
    pub cupti: Cupti,
    pub subscription: Subscription,
    pub counters: Option<&'static Counters>,
    pub sampling: Option<&'static Sampling>,
    pub memory: Memory,
    /// As [`Control::writes_launches`].
    pub writes_launches: AtomicBool,
    control: Mutex<Control>,
    /// `control` adds to these.
    excluded: Arc<Mutex<Excluded>>,
    collection: Mutex<Collection>,
    /// Work is wanted in the trace, but another profiler gets its records.
    is_missing_work: AtomicBool,
    missed_launches: AtomicU64,
    /// Why CUPTI has finalised itself.
    fatal_error: OnceLock<String>,
}

struct Collection {
    spans: SpanWriter<'static>,
    reader: buffers::Reader,
    monitor: Monitor,
    other: OtherProfiler,
    flushed: HostNs,
    clock: RecordClock,
    calibration: Schedule,
    spoiled_flushes: u8,
    awaits_torch: bool,
    /// There is a budget, and the report does not yet say that CUDA ignores it.
    owes_budget_note: bool,
    is_finished: bool,
}

impl Tracer {
    #[inline]
    pub fn get() -> Option<&'static Self> {
        TRACER.get()?.as_ref()
    }

    /// Makes the process's tracer, or says why there can be none. CUPTI will call `callback`.
    pub fn create(session: &'static Session, callback: Callback) -> Option<&'static Self> {
        let make = || Self::new(session, callback).inspect_err(|why| give_up(session, why)).ok();
        TRACER.get_or_init(make).as_ref()
    }

    fn new(session: &'static Session, callback: Callback) -> Result<Self, Obstacle> {
        let driver = Driver::open()?;
        let cupti = Cupti::find(driver.major())?;
        let explain = |error| cupti.explain(error);
        let subscription = Subscription::new(&cupti, callback).map_err(explain)?;
        buffers::register(&cupti).inspect_err(|_| subscription.end()).map_err(explain)?;
        let options = Options::from_env();
        let counters = Counters::from_env(session, &driver, &cupti, options.replay);
        let sampling = Sampling::from_env(session, &driver, &cupti);
        let window = session.settings().record_from..=session.settings().record_until;
        let mut spans = SpanWriter::new(session.stream(), window, options.between.is_none());
        spans.kernels.explains = counters.is_some_and(Counters::explains);
        let collection = Mutex::new(Collection {
            spans,
            reader: buffers::Reader::default(),
            monitor: Monitor::default(),
            other: OtherProfiler::default(),
            flushed: HostNs::default(),
            clock: RecordClock::default(),
            calibration: Schedule::default(),
            spoiled_flushes: 0,
            awaits_torch: options.torch_ops && !torch::observe(),
            owes_budget_note: settings::BUDGET.is_set(),
            is_finished: false,
        });
        let control = Control::new(session, options, cupti.clone(), counters, sampling);
        Ok(Self {
            session,
            options,
            driver,
            excluded: Arc::clone(&control.excluded),
            control: Mutex::new(control),
            cupti,
            subscription,
            counters,
            sampling,
            memory: Memory::new(session),
            writes_launches: AtomicBool::new(false),
            collection,
            is_missing_work: AtomicBool::new(false),
            missed_launches: AtomicU64::new(0),
            fatal_error: OnceLock::new(),
        })
    }

    pub fn start(&'static self) {
        HostLog::get().start(|| _ = Self::get().map(|it| it.change(|it| it.has_ranges = true)));
        stacks::follow_pytorch(self.session);
        crate::torch_allocator::follow();
        self.change(|_| {});
        self.session.register(Arc::new(self));
    }

    /// Changes what CUPTI should be doing, and has it done.
    pub fn change(&self, edit: impl FnOnce(&mut Control)) {
        let mut control = lock(&self.control);
        edit(&mut control);
        self.apply(&mut control);
    }

    fn apply(&self, control: &mut Control) {
        if self.is_running(control) {
            let outcome = control.apply(&self.subscription);
            self.writes_launches.store(control.writes_launches(), Relaxed);
            self.is_missing_work.store(control.is_wanted && !control.is_recording, Relaxed);
            self.sampling
                .filter(|_| outcome.is_ok())
                .into_iter()
                .for_each(Sampling::follow_tracing);
            self.check(control, outcome);
        }
    }

    /// Whether CUPTI may still be called. Once it has finalised itself, any call would start it anew.
    fn is_running(&self, control: &mut Control) -> bool {
        if let Some(error) = self.fatal_error.get().filter(|_| control.owner != Owner::Released) {
            control.owner = Owner::Released;
            HostLog::get().stop();
            let message = format!(
                "CUPTI stopped after a fatal error ({error}). CUDA work from shortly before then is not recorded."
            );
            warn_and_note(self.session, UNSEEN_WORK, &message);
        }
        control.owner != Owner::Released
    }

    /// CUPTI is about to finalise itself. It may say so inside any call, so this takes neither lock.
    pub fn on_fatal_error(&self, error: String) {
        self.fatal_error.get_or_init(|| error);
        self.subscription.forget();
        self.counters.into_iter().for_each(Counters::abandon);
        self.sampling.into_iter().for_each(Sampling::abandon);
        buffers::abandon();
        self.session.wake();
    }

    /// The program is launching work.
    #[inline]
    pub fn on_launch(&self) {
        if self.is_missing_work.load(Relaxed) {
            self.missed_launches.fetch_add(1, Relaxed);
        }
    }

    /// Ends the recording if a step has failed.
    fn check(&self, control: &mut Control, outcome: Result<(), Error>) {
        if let Err(error) = outcome
            && self.is_running(control)
        {
            self.release(control);
            give_up(self.session, &self.cupti.explain(error));
        }
    }

    /// Stops tracing for good, and takes back our buffers.
    fn release(&self, control: &mut Control) {
        if self.is_running(control) {
            self.counters.into_iter().for_each(Counters::stop);
            self.sampling.into_iter().for_each(Sampling::stop);
            let owner = std::mem::replace(&mut control.owner, Owner::Released);
            let _ = control.apply(&self.subscription);
            match owner {
                Owner::Other(since) => self.count_missed(since),
                _ => self.take_buffers_back(),
            }
        }
    }

    fn take_buffers_back(&self) {
        buffers::flush_all(&self.cupti);
        self.count_drops(None);
    }

    /// Gives CUPTI's records to another profiler, if they are ours, and then runs `request` for it.
    /// Gives `None` if we are done with CUPTI.
    pub fn hand_over<R>(&self, request: impl FnOnce(&mut OtherProfiler) -> R) -> Option<R> {
        let collection = &mut *lock(&self.collection);
        let control = &mut *lock(&self.control);
        if self.is_running(control) && control.owner == Owner::Us {
            self.calibrate(collection, control, true);
            control.owner = Owner::Other(HostNs::now());
            self.apply(control);
            self.take_buffers_back();
            self.collect(collection, false);
            collection.other.has_stopped = false;
            let _ = collection.other.install(&self.cupti);
        }
        self.is_running(control).then(|| request(&mut collection.other))
    }

    /// Runs `request` for another profiler, given whose CUPTI's records are. They become ours again if
    /// it is then done with them.
    pub fn with_other<R>(&self, request: impl FnOnce(&mut OtherProfiler, Owner) -> R) -> R {
        let collection = &mut *lock(&self.collection);
        let control = &mut *lock(&self.control);
        let owner = if self.is_running(control) { control.owner } else { Owner::Released };
        let answer = request(&mut collection.other, owner);
        if let Owner::Other(since) = owner
            && collection.other.is_done()
        {
            self.resume(collection, control, since);
        }
        answer
    }

    fn resume(&self, collection: &mut Collection, control: &mut Control, since: HostNs) {
        control.owner = Owner::Us;
        self.cupti.take_dropped();
        let mut outcome = buffers::register(&self.cupti);
        if std::mem::take(&mut collection.other.has_replaced_clock) {
            outcome = outcome.and_then(|()| collection.clock.make_steady(&self.cupti));
        }
        self.check(control, outcome);
        self.apply(control);
        self.count_missed(since);
    }

    fn count_missed(&self, since: HostNs) {
        let missed = self.missed_launches.swap(0, Relaxed);
        let time = Some(Interval::new(since, HostNs::now()));
        let reason = "another profiler in the program got the records of these CUDA launches";
        self.session.stream().loss_during(missed, reason, time);
        if missed > 0 {
            self.note_other_profiler("CUDA work is not recorded while that one runs");
        }
    }

    fn note_other_profiler(&self, effect: &str) {
        let message = format!(
            "The program started a profiler of its own, such as torch.profiler, and CUPTI serves one at a time. {effect}. To record all of it, switch that profiler off."
        );
        self.session.stream().note("cuda-stepped-aside", &message);
    }

    /// Leaves CUPTI for good to a profiler that cannot share it.
    pub fn step_aside(&self) {
        let collection = &mut *lock(&self.collection);
        if self.end(collection) {
            let _ = collection.other.install(&self.cupti);
            self.note_other_profiler("CUDA work is not recorded from then on");
        }
        self.subscription.end();
    }

    /// Releases CUPTI and writes all that is left. Says whether CUPTI was still running.
    fn end(&self, collection: &mut Collection) -> bool {
        let mut control = lock(&self.control);
        let was_running = self.is_running(&mut control);
        self.calibrate(collection, &mut control, true);
        self.release(&mut control);
        drop(control);
        if !std::mem::replace(&mut collection.is_finished, true) {
            self.collect(collection, false);
            collection.spans.finish();
            collection.monitor.stop();
        }
        was_running
    }

    fn count_drops(&self, time: Option<Interval<HostNs>>) {
        let reason = "CUPTI had no room for CUDA records: leave a CPU core and some GPU memory free, or record less with --duration";
        self.session.stream().loss_during(self.cupti.take_dropped(), reason, time);
    }

    /// Looks for a jump of the clock, and stores a reading if one is due or `is_urgent`.
    fn calibrate(&self, collection: &mut Collection, control: &mut Control, is_urgent: bool) {
        if control.owner != Owner::Us {
            return;
        }
        let reading = collection.clock.read(&self.cupti).unwrap_or_else(|Jumped| {
            collection.spoiled_flushes = FLUSHES_SPOILED_BY_A_JUMP;
            self.session.stream().note(
                "clock-jumped",
                "The system's clock jumped. CUPTI's times depend on it, so CUDA work of about 0.2 s round that moment has none.",
            );
            self.check(control, collection.clock.make_steady(&self.cupti));
            None
        });
        let (calibration, now) = (&mut collection.calibration, HostNs::now());
        let reading = if is_urgent { reading } else { calibration.read_if_due(now, || reading) };
        reading.into_iter().for_each(|reading| collection.spans.calibrate(reading));
    }

    /// One round of the collector. With `flushes`, CUPTI is asked for the work that has finished.
    fn round(&self, collection: &mut Collection, flushes: bool) -> bool {
        let mut control = lock(&self.control);
        self.apply(&mut control);
        self.calibrate(collection, &mut control, false);
        if flushes {
            let now = HostNs::now();
            let since = std::mem::replace(&mut collection.flushed, now);
            if control.owner == Owner::Us {
                self.check(&mut control, self.cupti.flush(false));
            }
            if self.is_running(&mut control) && control.owner == Owner::Us {
                self.count_drops((since != HostNs::default()).then(|| Interval::new(since, now)));
                // The clock may have jumped during the flush.
                self.calibrate(collection, &mut control, false);
            }
        }
        let (is_running, is_recording) = (self.is_running(&mut control), control.is_recording);
        drop(control);
        if !is_running {
            return self.end(collection);
        }
        self.collect(collection, flushes);
        collection.monitor.update(self.session, &collection.spans.used, is_recording);
        true
    }

    /// Writes what CUPTI and the program's threads have delivered.
    fn collect(&self, collection: &mut Collection, flushed: bool) {
        let Collection { spans, reader, spoiled_flushes, .. } = collection;
        if spans.gpus.is_empty() {
            spans.gpus = unobserved(|| self.driver.gpus());
        }
        // In this order, the launch of every record that is read has been logged.
        let oldest_out = reader.gather();
        spans.zones.read_log();
        spans.excluded.copy_from(&lock(&self.excluded));
        let updates = self.counters.into_iter().flat_map(Counters::take_updates);
        updates.for_each(|update| spans.measured.apply(update));
        spans.distrusts_times = *spoiled_flushes > 0;
        reader.read(&self.cupti, flushed, |record, untimed| spans.record(record, untimed));
        if flushed {
            *spoiled_flushes = spoiled_flushes.saturating_sub(1);
            spans.settle(collection.flushed.min(oldest_out.unwrap_or(HostNs(u64::MAX))));
        }
        spans.flush();
        // NVIDIA's OpenCL driver starts us too, and then no work ever comes.
        if !spans.used.is_empty() && std::mem::take(&mut collection.owes_budget_note) {
            self.session.stream().note(
                "budget-unused",
                "--budget does not apply to CUDA, all of whose work is timed: half or more of the cost would remain with tracing off.",
            );
        }
    }
}

impl Collector for &'static Tracer {
    fn poll(&self) -> bool {
        self.counters.into_iter().for_each(Counters::poll);
        self.sampling.into_iter().for_each(Sampling::poll);
        self.with_other(|_, _| {});
        let collection = &mut *lock(&self.collection);
        let flushes = HostNs::now().since(collection.flushed) >= FLUSH_INTERVAL_NS;
        collection.awaits_torch = collection.awaits_torch && !(flushes && torch::observe());
        self.round(collection, flushes)
    }

    fn flush(&self) {
        self.counters.into_iter().for_each(Counters::end_passes);
        self.sampling.into_iter().for_each(Sampling::flush);
        let collection = &mut *lock(&self.collection);
        // Records in a buffer that CUPTI keeps are read one flush after they were first seen.
        let _ = self.round(collection, true) && self.round(collection, true);
    }

    fn finish(&self) {
        let collection = &mut *lock(&self.collection);
        let note = |code, message| self.session.stream().note(code, message);
        let has_asked = lock(&self.control).program_asks.is_some();
        if self.end(collection) && self.options.between.is_some() && !has_asked {
            note(
                "never-started",
                "A process never called cudaProfilerStart, so --between cuda-profiler recorded none of its work.",
            );
        }
        self.counters.into_iter().for_each(Counters::conclude);
        if collection.awaits_torch && !collection.spans.used.is_empty() {
            note("no-torch", "--torch-ops found no PyTorch 2 in a process that used CUDA.");
        }
    }
}

fn give_up(session: &Session, Obstacle { cause, fix }: &Obstacle) {
    HostLog::get().stop();
    let message = format!("CUDA is not recorded: {cause}. Fix: {fix}.");
    warn_and_note(session, "cuda-unavailable", &message);
}
