//! The thread that gathers results, so that the program's threads never do.

use crate::exit_hooks::Departure;
use crate::thread::{is_last_collector, main_has_ended, spawn_quiet_thread, wait_until};
use crate::{guard, has_faulted, lock, warn};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use warpglass_trace::Stream;

/// How often collectors are polled.
pub const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A back end's source of results.
pub trait Collector: Send + Sync {
    /// Writes the results that exist, without waiting for any. Gives false once there will be no more.
    fn poll(&self) -> bool;

    /// Writes all work that has finished, with nothing put off for a later round, and lists the work
    /// that is pending. The process may end without another call, or it may go on.
    ///
    /// This runs on any thread, before an `exec` and in [`Session::after_call`](crate::Session::after_call).
    fn flush(&self) {
        self.poll();
    }

    /// Writes all that is left, because the process is exiting. A [`poll`](Self::poll) may still be
    /// running on the collector thread; no new one starts. The program's exit handlers may run next,
    /// and each of their calls is followed by a [`flush`](Self::flush).
    fn finish(&self);

    /// Whether work that was launched in the [window](crate::standby) has no span yet. This is asked
    /// after a [`flush`](Self::flush), once the window has closed.
    fn has_pending(&self) -> bool {
        false
    }

    /// Says that events go to a new file from now on, so what is written only when it changes must be
    /// written again. This runs on any thread, and must not call the driver.
    fn begin_window(&self) {}
}

/// How long a process that is about to end waits for the collector thread. The wait is this long only
/// if a signal handler has interrupted the holder of a lock that the collector needs.
const DEPARTURE_PATIENCE: Duration = Duration::from_secs(2);

/// An `exec` has failed if our thread still runs this long after it.
const EXEC_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Collectors {
    registered: Mutex<Vec<Arc<dyn Collector>>>,
    /// Those that have been finished, and are flushed after each later call.
    finished: Mutex<Vec<Arc<dyn Collector>>>,
    thread: OnceLock<Option<Thread>>,
    /// The thread polls no more, so results are collected after the program's calls.
    has_stopped: AtomicBool,
    thread_has_ended: AtomicBool,
    /// The program's threads ask the collector thread through these, since they may take no lock.
    exit_is_coming: AtomicBool,
    execs_announced: AtomicU64,
    execs_prepared: AtomicU64,
    main_has_ended: AtomicBool,
    /// The thread that exits may hold locks of ours.
    pub exit_interrupts: AtomicBool,
}

impl Collectors {
    /// Adds a collector, and starts the thread `name`, which calls `after_round` after each round of polls.
    pub fn register(
        &'static self,
        collector: Arc<dyn Collector>,
        stream: &'static Stream,
        name: &str,
        after_round: impl FnMut() + Send + 'static,
    ) {
        lock(&self.registered).push(collector);
        self.thread.get_or_init(|| {
            if main_has_ended() {
                self.main_has_ended.store(true, Ordering::Relaxed);
            }
            let run = || {
                self.run(stream, after_round);
                self.thread_has_ended.store(true, Ordering::Release);
            };
            spawn_quiet_thread(name, run)
                .inspect_err(|error| {
                    self.has_stopped.store(true, Ordering::Release);
                    warn(&format!(
                        "cannot start a thread, so the program's own threads collect results: {error}"
                    ))
                })
                .map(|handle| handle.thread().clone())
                .ok()
        });
    }

    pub fn wake(&self) {
        if let Some(Some(thread)) = self.thread.get() {
            thread.unpark();
        }
    }

    fn run(&self, stream: &Stream, mut after_round: impl FnMut()) {
        let (mut round, mut last_exec) = (Vec::new(), None::<Instant>);
        while !self.has_stopped.load(Ordering::Acquire) && !has_faulted() {
            if self.exit_is_coming.load(Ordering::Acquire) {
                return self.finish(stream);
            }
            let announced = self.execs_announced.load(Ordering::Acquire);
            if announced != self.execs_prepared.load(Ordering::Relaxed) {
                self.flush();
                guard(|| stream.end());
                last_exec = Some(Instant::now());
                self.execs_prepared.store(announced, Ordering::Release);
            } else if last_exec.take_if(|at| at.elapsed() > EXEC_TIME).is_some() {
                guard(|| stream.resume());
            }
            round.clone_from(&lock(&self.registered));
            for collector in round.drain(..) {
                if !self.has_stopped.load(Ordering::Acquire)
                    && guard(|| collector.poll()) == Some(false)
                {
                    lock(&self.registered).retain(|other| !Arc::ptr_eq(other, &collector));
                }
            }
            after_round();
            if self.main_has_ended.load(Ordering::Relaxed) {
                self.end_with_the_last_thread(stream);
            }
            thread::park_timeout(POLL_INTERVAL);
        }
    }

    /// Once `main` has left by `pthread_exit`, the C library ends the process with its last thread.
    /// That must not be one of ours.
    fn end_with_the_last_thread(&self, stream: &Stream) {
        match is_last_collector() {
            Some(true) => {
                self.finish(stream);
                self.thread_has_ended.store(true, Ordering::Release);
                std::process::exit(0);
            }
            Some(false) => {}
            // Without a way to tell, this thread ends now.
            None => self.has_stopped.store(true, Ordering::Release),
        }
    }

    /// Has the collector thread save what it can, and waits for that. It takes no lock and allocates
    /// nothing, since a signal handler may be the caller.
    pub fn before_departure(&self, departure: Departure) {
        let wait_until = |is_done: &dyn Fn() -> bool| {
            if let Some(Some(thread)) = self.thread.get() {
                thread.unpark();
                let has_ended = || self.thread_has_ended.load(Ordering::Acquire);
                wait_until(DEPARTURE_PATIENCE, || has_ended() || is_done());
            }
        };
        match departure {
            Departure::Exit => {
                self.exit_is_coming.store(true, Ordering::Release);
                wait_until(&|| false);
            }
            Departure::Exec => {
                let number = self.execs_announced.fetch_add(1, Ordering::AcqRel) + 1;
                wait_until(&|| self.execs_prepared.load(Ordering::Acquire) >= number);
            }
            Departure::MainThread => self.main_has_ended.store(true, Ordering::Relaxed),
        }
    }

    /// As [`Self::finish`], but left to the collector thread if this one could wait for itself.
    pub fn finish_at_exit(&self, stream: &Stream) {
        if !self.exit_interrupts.load(Ordering::Relaxed) {
            self.finish(stream);
        } else if !self.exit_is_coming.load(Ordering::Acquire) {
            self.before_departure(Departure::Exit);
        }
    }

    /// Finishes every collector that has not been finished yet, and marks the stream as ended.
    pub fn finish(&self, stream: &Stream) {
        self.has_stopped.store(true, Ordering::Release);
        let collectors = std::mem::take(&mut *lock(&self.registered));
        for collector in collectors {
            guard(|| collector.finish());
            lock(&self.finished).push(collector);
        }
        // After a fault the stream stays open, so that the trace is marked incomplete.
        guard(|| stream.end());
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(Ordering::Relaxed)
    }

    #[cfg(target_os = "linux")]
    pub fn have_pending(&self) -> bool {
        let collectors = lock(&self.registered).clone();
        collectors.iter().any(|collector| collector.has_pending())
    }

    #[cfg(target_os = "linux")]
    pub fn begin_window(&self) {
        let collectors = lock(&self.registered).clone();
        collectors.iter().for_each(|collector| collector.begin_window());
    }

    #[cold]
    pub fn flush(&self) {
        thread_local!(static FLUSHING: Cell<bool> = const { Cell::new(false) });
        // Some loaders show us our own calls.
        if !FLUSHING.replace(true) {
            let mut collectors = lock(&self.finished).clone();
            collectors.extend(lock(&self.registered).iter().cloned());
            collectors.iter().for_each(|collector| _ = guard(|| collector.flush()));
            FLUSHING.set(false);
        }
    }
}
