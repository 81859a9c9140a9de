//! Following the owners of each stream's memory.

use super::history::History;
use super::{AllocationFailure, Memory, MemoryOwner, growth};
use crate::stacks::PlaceId;
use crate::steps::{Found, entry};
use crate::{Input, InputStream};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use warpglass_trace::{Heap, Holding, MemoryChange, MemoryKind};

/// The most owners of a stream that are told apart, and the most that are listed.
const MAX_OWNERS: usize = 2_000;
const LISTED_OWNERS: usize = 100;

/// The most streams whose owners are kept until their steps are known.
const MAX_STREAMS: usize = 32;

/// The owners of all streams. Streams come one after another.
#[derive(Default)]
pub struct Owners {
    streams: Vec<StreamOwners>,
}

#[derive(Default)]
struct StreamOwners {
    stream: usize,
    process: usize,
    /// By the trace's owner: its position in `owners`, and what it holds.
    stored: Vec<Option<(usize, u64)>>,
    /// By place, kind, heap, and name without its numbers.
    positions: FxHashMap<(PlaceId, MemoryKind, Heap, String), usize>,
    owners: Vec<(MemoryOwner, History)>,
    /// The positions of those whose objects got a name after they were made.
    renamed: FxHashSet<usize>,
    omitted: u64,
    /// The device's bytes, and those of them that buffers, images and tensors hold: now, and at the
    /// peak. An allocator's total stays level, so the second finds the moment that is fullest.
    held: (u64, u64),
    peak: (u64, u64),
    /// The owners that have changed since the peak.
    changed: Vec<usize>,
    failure: Option<AllocationFailure>,
}

impl Owners {
    #[inline(never)]
    pub fn add(&mut self, stream: &InputStream<'_>, change: &MemoryChange) {
        if self.streams.last().is_none_or(|last| last.stream != stream.index()) {
            self.close_last();
            let (stream, process) = (stream.index(), stream.process_index());
            self.streams.push(StreamOwners { stream, process, ..StreamOwners::default() });
        }
        self.streams.last_mut().into_iter().for_each(|own| own.add(stream, change));
    }

    fn close_last(&mut self) {
        self.streams.last_mut().into_iter().for_each(StreamOwners::close);
        self.streams.sort_by_key(|own| Reverse((own.failure.is_some(), own.peak)));
        self.streams.truncate(MAX_STREAMS);
    }

    /// `peak_bytes` is that of the summary, which is missing if part of the run is.
    pub fn finish(
        mut self,
        input: &Input,
        found: &Found,
        peak_bytes: Option<u64>,
    ) -> Option<Memory> {
        let withheld = |reason| Memory { peak_bytes, no_owners: Some(reason), ..Memory::default() };
        if input.filter().from.is_some_and(|from| !from.is_zero()) {
            return peak_bytes.map(|_| withheld("--from leaves out earlier allocations"));
        }
        self.close_last();
        let all = self.streams.into_iter().rev().map(|own| own.finish(input, found));
        let most_telling = all.max_by_key(|memory| {
            let grows = memory.owners.iter().any(|owner| owner.growing);
            (memory.failure.is_some(), grows, memory.peak_bytes)
        });
        match most_telling {
            Some(memory) if input.is_trimmed() => Some(Memory { peak_bytes: None, ..memory }),
            Some(memory) => Some(memory),
            None => peak_bytes.map(|_| withheld("the trace holds only the total")),
        }
    }
}

impl StreamOwners {
    fn add(&mut self, stream: &InputStream<'_>, change: &MemoryChange) {
        for holding in [change.from, change.to].into_iter().flatten() {
            self.set(stream, holding, change.at.0);
        }
        let [from, to] = [change.from, change.to].map(|holding| self.position(holding?));
        if let Some((from, to)) = from.zip(to) {
            let [from_kind, to_kind] = [from, to].map(|position| self.owners[position].0.kind);
            self.owners[from].0.spare |= from_kind == MemoryKind::Memory && to_kind != from_kind;
            self.renamed.extend((from_kind == to_kind && from != to).then_some(from));
        }
        if self.held >= self.peak {
            self.peak = self.held;
            for position in self.changed.drain(..) {
                let (owner, _) = &mut self.owners[position];
                owner.at_peak_bytes = owner.at_exit_bytes;
            }
        }
        if let Some(asker) = change.to.filter(|_| change.has_failed) {
            for (owner, _) in &mut self.owners {
                owner.at_failure_bytes = Some(owner.at_exit_bytes);
            }
            self.failure = Some(AllocationFailure {
                bytes: change.bytes,
                at: stream.place_of(stream.catalog().owner(asker.owner).stack).cloned(),
                allocated_bytes: self.held.0,
                time_ns: change.at.0,
                count: self.failure.as_ref().map_or(0, |earlier| earlier.count) + 1,
            });
        }
    }

    fn position(&self, holding: Holding) -> Option<usize> {
        Some((*self.stored.get(holding.owner.0 as usize)?)?.0)
    }

    fn set(&mut self, stream: &InputStream<'_>, Holding { owner: id, bytes }: Holding, time: u64) {
        if id.0 as usize >= stream.catalog().owners().len() {
            return;
        }
        let known = *entry(&mut self.stored, id.0);
        let (position, before) = known.unwrap_or_else(|| (self.define(stream, id), 0));
        self.stored[id.0 as usize] = Some((position, bytes));
        let changed = |sum: u64| sum.saturating_sub(before).saturating_add(bytes);
        let (owner, history) = &mut self.owners[position];
        if owner.at_exit_bytes == owner.at_peak_bytes {
            self.changed.push(position);
        }
        owner.at_exit_bytes = changed(owner.at_exit_bytes);
        owner.max_bytes = owner.max_bytes.max(owner.at_exit_bytes);
        history.push(time, owner.at_exit_bytes);
        if owner.heap == Heap::Device {
            let (all, used) = self.held;
            self.held =
                (changed(all), if owner.kind == MemoryKind::Memory { used } else { changed(used) });
        }
        if self.changed.len() > 2 * MAX_OWNERS {
            self.changed.sort_unstable();
            self.changed.dedup();
        }
    }

    #[cold]
    fn define(&mut self, stream: &InputStream<'_>, id: warpglass_trace::OwnerId) -> usize {
        let stored = stream.catalog().owner(id);
        let mut key = (
            stream.place_id(stored.stack),
            stored.kind,
            stored.heap,
            without_numbers(&stored.name),
        );
        let mut name = Some(stored.name.clone()).filter(|name| !name.is_empty());
        if self.owners.len() >= MAX_OWNERS && !self.positions.contains_key(&key) {
            (key.0, key.3) = (PlaceId::NO_STACK, "(other)".to_owned());
            name = Some(key.3.clone());
        }
        if let Some(&position) = self.positions.get(&key) {
            let (owner, _) = &mut self.owners[position];
            if owner.name != name {
                owner.name = Some(key.3);
            }
            return position;
        }
        let (at, kind, heap) = (stream.input().place(key.0).cloned(), stored.kind, stored.heap);
        let owner = MemoryOwner { name, at, kind, heap, ..MemoryOwner::default() };
        self.owners.push((owner, History::default()));
        self.positions.insert(key, self.owners.len() - 1);
        self.owners.len() - 1
    }

    /// Keeps only the owners that will be listed.
    fn close(&mut self) {
        (self.stored, self.positions, self.changed) = Default::default();
        // What only passed its objects on to their names is no owner.
        for position in std::mem::take(&mut self.renamed) {
            let (owner, _) = &mut self.owners[position];
            if owner.at_peak_bytes == 0 && owner.at_exit_bytes == 0 && !owner.spare {
                owner.max_bytes = 0;
            }
        }
        self.owners.retain(|(owner, _)| owner.max_bytes > 0);
        self.owners.sort_by_key(|(owner, _)| Reverse(owner.max_bytes));
        self.omitted += self.owners.len().saturating_sub(LISTED_OWNERS) as u64;
        self.owners.truncate(LISTED_OWNERS);
    }

    fn finish(self, input: &Input, found: &Found) -> Memory {
        let step_ends = found.steady_step_ends(self.process);
        let mut owners = Vec::from_iter(self.owners.into_iter().map(|(owner, history)| {
            let samples = step_ends.iter().map(|&(number, end)| (number, history.at(end)));
            let per_step_bytes = growth(&Vec::from_iter(samples)).map(|it| it.per_step);
            let at_failure_bytes =
                self.failure.as_ref().map(|_| owner.at_failure_bytes.unwrap_or(0));
            let (growing, history) = (per_step_bytes.is_some(), history.points);
            MemoryOwner { growing, per_step_bytes, at_failure_bytes, history, ..owner }
        }));
        // What leaks makes its allocator take ever more blocks, and each has a remainder.
        let fastest = owners.iter().filter(|it| !it.spare).filter_map(|it| it.per_step_bytes).max();
        for owner in owners.iter_mut().filter(|it| it.spare && it.per_step_bytes < fastest) {
            (owner.growing, owner.per_step_bytes) = (false, None);
        }
        owners.sort_by_key(|owner| Reverse(owner.at_peak_bytes));
        Memory {
            peak_bytes: Some(self.peak.0),
            process: Some(input.processes()[self.process].clone()),
            owners,
            omitted_owners: self.omitted,
            no_owners: None,
            failure: self.failure,
        }
    }
}

/// `name` with a `#` for each number, since programs number the objects that they make in a loop.
fn without_numbers(name: &str) -> String {
    let mut characters =
        Vec::from_iter(name.chars().map(|c| if c.is_ascii_digit() { '#' } else { c }));
    characters.dedup_by(|next, last| *next == '#' && *last == '#');
    characters.into_iter().collect()
}
