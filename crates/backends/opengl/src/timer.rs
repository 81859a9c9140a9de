//! A context's timestamp queries, which only the thread that has the context can write or read.

use crate::driver::{Driver, GPU_DISJOINT, Queries};
use crate::log::{Stamp, Times};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use warpglass_recorder::clock::{Reading, tightest};
use warpglass_trace::{HostNs, Interval, Missing};

/// Beyond this many unread timestamps, work is only counted.
const MAX_PENDING: usize = 1 << 16;

#[derive(Default)]
pub struct Timer {
    /// What has been read, for the collector to take.
    pub times: Times,
    /// The driver's disjoint flag was set when we read and so cleared it.
    pub owes_disjoint: bool,
    ours: FxHashSet<u32>,
    free: Vec<u32>,
    pending: VecDeque<Pending>,
    /// How many of those lie before each look. A query finishes no later than those after it, so only
    /// the last of each batch is asked for its availability.
    batches: VecDeque<usize>,
    unbatched: usize,
}

struct Pending {
    query: Result<u32, Missing>,
    issued: HostNs,
}

impl Timer {
    /// Writes a timestamp, whose result will be the next in [`Self::times`].
    pub fn stamp(&mut self, queries: &Queries, now: HostNs) -> Result<(), Missing> {
        if self.free.is_empty() && self.pending.len() < MAX_PENDING {
            self.free.extend(queries.generate::<32>().into_iter().filter(|&name| name != 0));
            self.ours.extend(&self.free);
        }
        let query = self.free.pop().ok_or(Missing::NoResources)?;
        queries.stamp(query);
        self.pending.push_back(Pending { query: Ok(query), issued: now });
        self.unbatched += 1;
        Ok(())
    }

    pub fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    /// How many timestamps have been written since the last look.
    pub fn fresh(&self) -> usize {
        self.unbatched
    }

    /// Reads the results that exist. Asking for one that the program has not flushed makes the driver
    /// flush, so the fresh ones are left out unless `with_fresh`.
    pub fn poll(&mut self, driver: &Driver, with_fresh: bool) {
        let Some(queries) = driver.queries.as_ref().filter(|_| self.is_waiting()) else { return };
        let skipped = usize::from(self.unbatched > 0 && !with_fresh);
        self.batches.extend(Some(std::mem::take(&mut self.unbatched)).filter(|&count| count > 0));
        let read = || tightest(|| Reading::take(|| queries.now()));
        self.times.readings.extend(self.times.schedule.read_if_due(HostNs::now(), read));
        let before = self.times.stamps.len();
        driver.without_query_buffer(queries, || {
            while self.batches.len() > skipped && self.read_batch(queries) {}
        });
        if queries.can_be_disjoint
            && self.times.stamps.len() > before
            && driver.integer(GPU_DISJOINT) != 0
        {
            self.owes_disjoint = true;
            self.times.stamps[before..]
                .iter_mut()
                .for_each(|stamp| stamp.raw = Err(Missing::Disjoint));
            self.spoil();
        }
    }

    /// Makes the next look ask for each earlier timestamp alone, so that it reads all that have finished.
    pub fn split_batches(&mut self) {
        self.batches = std::iter::repeat_n(1, self.pending.len() - self.unbatched).collect();
    }

    fn read_batch(&mut self, queries: &Queries) -> bool {
        let count = self.batches[0];
        let last = self.pending.range(..count).rev().find_map(|pending| pending.query.ok());
        if last.is_some_and(|query| !queries.is_available(query)) {
            return false;
        }
        self.batches.pop_front();
        let now = HostNs::now();
        for Pending { query, issued } in self.pending.drain(..count) {
            self.free.extend(query);
            let raw = query.and_then(|query| queries.result(query).ok_or(Missing::NotReported));
            self.times.stamps.push(Stamp { raw, when: Interval::new(issued, now) });
        }
        true
    }

    /// The GPU's clock has jumped or changed its rate, which spoils all that is pending.
    pub fn spoil(&mut self) {
        self.abandon(Missing::Disjoint);
        self.times.schedule = Default::default();
    }

    /// Gives up on all that is pending.
    pub fn abandon(&mut self, reason: Missing) {
        for Pending { query, issued } in self.pending.drain(..) {
            self.free.extend(query);
            self.times.stamps.push(Stamp { raw: Err(reason), when: Interval::new(issued, issued) });
        }
        (self.batches, self.unbatched) = Default::default();
    }

    /// Makes `query` an unused name, if it is ours. Outside core profiles a program may pick any.
    pub fn give_up(&mut self, driver: &Driver, query: u32) {
        let Some(queries) = driver.queries.as_ref().filter(|_| self.ours.remove(&query)) else {
            return;
        };
        if !self.free.contains(&query) {
            self.poll(driver, true);
        }
        self.free.retain(|&other| other != query);
        let pending = self.pending.iter_mut().filter(|pending| pending.query == Ok(query));
        pending.for_each(|pending| pending.query = Err(Missing::Unread));
        queries.delete(query);
    }
}
