//! Writing a process's allocations and releases, and the track of their total.

use super::holdings::Holdings;
use crate::Inbox;
use std::sync::{Arc, Mutex};
use warpglass_runtime::{Collector, PerProcess, Session, lock, settings};
use warpglass_trace::{
    Counter, CounterId, EventWriter, Holding, HostNs, MemoryChange, Owner, OwnerId, Sample,
};

/// The collector is woken early when this many changes wait.
const BACKLOG: usize = 1 << 15;

/// A flight recording drops old events, so it is told again what every owner holds: this often while
/// the memory changes, and no sooner than after as many changes as there are owners.
const RESTATE_INTERVAL_NS: u64 = 250_000_000;

pub struct ProcessMemory {
    session: &'static Session,
    holdings: Mutex<Holdings>,
    /// Added to under the lock of `holdings`, which keeps them in order.
    changes: Inbox<Vec<MemoryChange>>,
    output: Mutex<Output>,
}

struct Output {
    writer: EventWriter,
    batch: Vec<MemoryChange>,
    /// By position among the holdings' owners. An owner is defined when an event first has it.
    ids: Vec<Option<OwnerId>>,
    counter: Option<CounterId>,
    written_total: u64,
    /// Whether changes have been left out since all owners were last stated.
    is_behind: bool,
    /// For a flight recording: when that was, and the changes since.
    restated: Option<(HostNs, usize)>,
}

impl ProcessMemory {
    pub fn get(session: &'static Session) -> &'static Self {
        static MEMORY: PerProcess<Arc<ProcessMemory>> = PerProcess::new();
        MEMORY.get_or_init(|| {
            let output = Output {
                writer: session.stream().writer(),
                batch: Vec::new(),
                ids: Vec::new(),
                counter: None,
                written_total: 0,
                is_behind: !session.settings().in_window(HostNs::now()),
                restated: settings::KEEP_LAST.is_set().then(|| (HostNs::now(), 0)),
            };
            let (holdings, changes) = (Mutex::default(), Inbox::new(BACKLOG));
            let memory = Arc::new(Self { session, holdings, changes, output: Mutex::new(output) });
            session.register(memory.clone());
            memory
        })
    }

    #[inline]
    pub fn change<R>(&self, work: impl FnOnce(&mut Holdings) -> R) {
        let holdings = &mut *lock(&self.holdings);
        work(holdings);
        if !holdings.transfers.is_empty() {
            let at = HostNs::now();
            for (bytes, from, to) in holdings.transfers.drain(..) {
                self.push(MemoryChange { at, bytes, from, to, has_failed: false });
            }
        }
    }

    pub fn fail(&self, bytes: u64, owner: Owner) {
        self.restate();
        let mut holdings = lock(&self.holdings);
        let owner = holdings.owner_id(owner);
        let to = Some(holdings.holding(owner));
        self.push(MemoryChange { at: HostNs::now(), bytes, from: None, to, has_failed: true });
        drop(holdings);
        // The program is likely to abort next.
        self.poll();
    }

    #[inline]
    fn push(&self, change: MemoryChange) {
        if self.session.settings().in_window(change.at) {
            self.changes.push(change);
        }
    }

    fn restate(&self) {
        self.change(|holdings| {
            let held =
                (0..).map(OwnerId).zip(&holdings.owners).filter(|(_, (_, bytes))| *bytes > 0);
            let stated = held.map(|(owner, &(_, bytes))| (0, None, Some(Holding { owner, bytes })));
            holdings.transfers.extend(stated);
        });
    }

    fn write_changes(&self, output: &mut Output) {
        let (stream, now) = (self.session.stream(), HostNs::now());
        let is_due = |&(at, changes): &(HostNs, usize)| {
            now.since(at) > RESTATE_INTERVAL_NS && changes >= output.ids.len().max(1)
        };
        if !self.session.settings().in_window(now) {
            output.is_behind = true;
        } else if std::mem::take(&mut output.is_behind)
            || output.restated.as_ref().is_some_and(is_due)
        {
            self.restate();
            output.restated = output.restated.map(|_| (now, 0));
        }
        let Output { writer, batch, ids, is_behind, restated, .. } = output;
        *is_behind |= self.changes.take(batch, stream) > 0;
        let mut defined = |Holding { owner, bytes }| {
            let position = owner.0 as usize;
            ids.resize(ids.len().max(position + 1), None);
            let define = || {
                let owner = lock(&self.holdings).owners[position].0.clone();
                stream.owner(owner)
            };
            Holding { owner: *ids[position].get_or_insert_with(define), bytes }
        };
        for change in &*batch {
            let (from, to) = (change.from.map(&mut defined), change.to.map(&mut defined));
            writer.memory(&MemoryChange { from, to, ..*change });
        }
        if let Some((_, changes)) = restated {
            *changes += batch.iter().filter(|change| change.bytes > 0).count();
        }
    }

    /// A peak between two rounds is kept, as a sample just before the present value.
    fn write_total(&self, Output { writer, counter, written_total, .. }: &mut Output) {
        let (peak, now) = {
            let holdings = &mut *lock(&self.holdings);
            (std::mem::take(&mut holdings.peak), holdings.total)
        };
        for bytes in [peak.max(*written_total), now] {
            if std::mem::replace(written_total, bytes) != bytes {
                let counter =
                    *counter.get_or_insert_with(|| self.session.stream().counter(definition()));
                writer.sample(&Sample { counter, at: HostNs::now(), value: bytes as f64 });
            }
        }
    }
}

impl Collector for ProcessMemory {
    fn poll(&self) -> bool {
        let output = &mut *lock(&self.output);
        self.write_changes(output);
        self.write_total(output);
        output.writer.flush();
        true
    }

    fn finish(&self) {
        self.poll();
    }

    fn begin_window(&self) {
        let output = &mut *lock(&self.output);
        (output.written_total, output.is_behind) = (0, true);
    }
}

fn definition() -> Counter {
    Counter {
        name: Counter::MEMORY_ALLOCATED.to_owned(),
        description: "Device memory that the process has allocated, on all its devices".to_owned(),
        unit: "bytes".to_owned(),
        averaged: true,
        device: None,
    }
}
