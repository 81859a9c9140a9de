//! The thread that samples the program's launching threads, from this process.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use warpglass_recorder::stacks::Sampler;
use warpglass_trace::{Follower, HostNs, Stream};

/// The mean time between samples. Each wait is random, so that no loop of the program stays in step.
const PERIOD_US: u64 = 5_000;

/// How often the trace is searched for new threads. That takes longer the more processes it has, so it
/// gets only a small share of our time.
const SEARCH_INTERVAL: Duration = Duration::from_millis(15);
const SEARCH_SHARE: u32 = 50;

/// Runs `work`, and meanwhile samples the threads of the recording in `folder`, while the time lies
/// in `window`. Samples go to `stream`.
pub fn during<R>(
    stream: Option<&Stream>,
    folder: &Path,
    window: RangeInclusive<HostNs>,
    work: impl FnOnce() -> R,
) -> R {
    std::thread::scope(|scope| {
        let (_stop, stopped) = mpsc::channel::<()>();
        let sample = move |stream| {
            let (mut sampler, mut threads) = (Sampler::new(stream), NewThreads::new(folder));
            let random = RandomState::new();
            for round in 0_u64.. {
                let wait =
                    Duration::from_micros(PERIOD_US / 2 + random.hash_one(round) % PERIOD_US);
                if stopped.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                if window.contains(&HostNs::now()) {
                    threads.give_to(&mut sampler, stream);
                    sampler.sample();
                } else {
                    sampler.pause();
                }
            }
            sampler.pause();
        };
        // Where no thread can be started, the program runs all the same.
        let _ = stream
            .map(|stream| std::thread::Builder::new().spawn_scoped(scope, move || sample(stream)));
        work()
    })
}

/// The launching threads that the streams name.
struct NewThreads {
    follower: Follower,
    /// By stream, how many have been seen.
    seen: HashMap<usize, usize>,
    next_search: Instant,
}

impl NewThreads {
    fn new(folder: &Path) -> Self {
        Self {
            follower: Follower::of_definitions(folder),
            seen: HashMap::new(),
            next_search: Instant::now(),
        }
    }

    fn give_to(&mut self, sampler: &mut Sampler<'_>, stream: &Stream) {
        let start = Instant::now();
        if start < self.next_search {
            return;
        }
        // A folder that cannot be read is reported when the trace is saved.
        let _ = self.follower.poll(|_, _| {});
        self.follower.forget_released_kernels();
        let earlier = std::mem::take(&mut self.seen);
        for catalog in self.follower.catalogs() {
            let all = catalog.launching_threads();
            self.seen.insert(catalog.index(), all.len());
            let new = &all[earlier.get(&catalog.index()).copied().unwrap_or(0)..];
            if new.is_empty() || !catalog.is_running() {
                continue;
            }
            if catalog.shares_our_ids() {
                new.iter().for_each(|thread| sampler.add(catalog.process().pid, thread));
            } else {
                stream.note("not-sampled", "The threads of a process in another container or on another machine are not sampled.");
            }
        }
        self.next_search = start + SEARCH_INTERVAL.max(start.elapsed() * SEARCH_SHARE);
    }
}
