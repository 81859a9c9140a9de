//! The tracker of this process, behind its lock, and the collector that empties it.

use super::epilogues::Epilogues;
use crate::ffi::Loader;
use crate::tracker::Tracker;
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use warpglass_runtime::{Collector, PerProcess, Session, guard, lock};
use warpglass_trace::Api;

pub struct State {
    pub tracker: Tracker,
    pub epilogues: Epilogues,
}

struct Shared(Mutex<State>);

thread_local! {
    /// Calls that we make outside callbacks are traced like the program's, and must be ignored.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` under the lock, if this process is recording and the call is the program's.
#[inline]
pub fn with_state<R>(work: impl FnOnce(&mut State) -> R) -> Option<R> {
    static SHARED: PerProcess<Option<Arc<Shared>>> = PerProcess::new();
    let start = || {
        let session = Session::for_api(Api::LevelZero)?;
        let tracker = Tracker::new(Loader::get()?, session);
        let state = State { tracker, epilogues: Epilogues::default() };
        let shared = Arc::new(Shared(Mutex::new(state)));
        session.register(shared.clone());
        Some(shared)
    };
    guard(|| SHARED.get_or_init(start).as_ref()?.enter(work))?
}

/// Ends our part of a call of the program's. No lock may be held.
#[inline]
pub fn after_call() {
    Session::current().inspect(|session| session.after_call());
}

impl Shared {
    #[inline]
    fn enter<R>(&self, work: impl FnOnce(&mut State) -> R) -> Option<R> {
        if INSIDE.replace(true) {
            return None;
        }
        let result = work(&mut lock(&self.0));
        INSIDE.set(false);
        Some(result)
    }
}

impl Collector for Shared {
    fn poll(&self) -> bool {
        self.enter(|state| state.tracker.collection().read_streamers());
        // The lock is released between batches, so that the program's threads wait for one at most.
        let mut next = Some(0);
        while let Some(from) = next {
            next = self.enter(|state| state.tracker.collection().write_batch(from)).flatten();
            std::thread::yield_now();
        }
        self.enter(|state| state.tracker.end_round());
        true
    }

    fn flush(&self) {
        self.enter(|state| state.tracker.collection().flush());
    }

    fn has_pending(&self) -> bool {
        self.enter(|state| state.tracker.has_pending()) == Some(true)
    }

    fn finish(&self) {
        self.enter(|state| state.tracker.finish());
    }
}
