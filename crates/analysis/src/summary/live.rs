//! A running recording, summarised one stretch of time after another, in flat memory.

use super::counts::{Counts, Ids, StreamIds, Use};
use super::{Row, RowKind, Summary, WholeRun};
use crate::{Error, QueueInfo};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use warpglass_trace::names;
use warpglass_trace::{Api, Catalog, Event, KernelId, Kind, NameSource, QueueId, Totals};

/// How many stretches and frames are remembered: a wide terminal's worth.
const HISTORY: usize = 400;

/// The most names, and bytes of them, that have totals for the run.
const MAX_RUN_ROWS: usize = 20_000;
const MAX_RUN_NAME_BYTES: usize = 16 << 20;

/// Back ends deliver results in batches, at most this long after they exist.
const DELIVERY_NS: u64 = 250_000_000;

/// What `warpglass top` shows. Give it each event of a [`Follower`](warpglass_trace::Follower), and
/// end a stretch now and then.
#[derive(Default)]
pub struct Live {
    stretch: Stretch,
    /// When the last stretch's work ended, if it had any.
    edge_ns: Option<u64>,
    /// The last stretch.
    pub recent: Summary,
    /// Its length.
    pub recent_ns: u64,
    /// The part of each stretch in which the GPU was busy, if anything in it was timed.
    pub loads: VecDeque<Option<f64>>,
    /// The times of the latest frames.
    pub frame_times: VecDeque<u64>,
    /// Each row since the recording began.
    pub run: BTreeMap<(String, RowKind, Api), RunTotal>,
    /// The calls of all rows.
    pub run_calls: u64,
    /// The frames since the recording began.
    pub run_frames: u64,
    run_name_bytes: usize,
}

/// One row since the recording began.
#[derive(Clone, Copy, Default)]
pub struct RunTotal {
    /// Its executions.
    pub calls: u64,
    /// Where its name came from.
    pub name_source: Option<NameSource>,
    /// Whether its time is an estimate.
    pub is_estimate: bool,
    /// The calls of the stretches in which a budget let none be timed, and the time of the others.
    unseen_calls: u64,
    ns: Option<u64>,
}

impl RunTotal {
    /// Its total time, if any call was timed.
    pub fn ns(&self) -> Option<u64> {
        let seen = u128::from(self.calls - self.unseen_calls).max(1);
        (u128::from(self.ns?) * u128::from(self.calls) / seen).try_into().ok()
    }
}

#[derive(Default)]
struct Stretch {
    counts: Counts,
    queues: Vec<QueueInfo>,
    /// By [`Catalog::index`]: the positions of its queues, and where its other ids lead.
    streams: FxHashMap<usize, (FxHashMap<QueueId, usize>, Ids)>,
    current: Option<usize>,
    edge_ns: Option<u64>,
    error: Option<std::io::Error>,
}

/// An event's stream, and the position of its queue.
struct Followed<'a>(&'a Catalog, usize);

impl StreamIds for Followed<'_> {
    fn catalog(&self) -> &Catalog {
        self.0
    }

    fn process_index(&self) -> usize {
        0
    }

    fn queue_index(&self, _: QueueId) -> usize {
        self.1
    }

    fn kernel_name(&self, id: KernelId) -> Cow<'_, str> {
        let kernel = self.0.kernel(id);
        let symbol = Some(&kernel.name).filter(|_| kernel.name_source == NameSource::Symbol);
        symbol
            .and_then(|name| names::demangle(name))
            .map_or(kernel.name.as_str().into(), Cow::Owned)
    }
}

impl Stretch {
    fn add(&mut self, catalog: &Catalog, event: Event<'_>) {
        if self.current != Some(catalog.index()) {
            let ids = std::mem::take(&mut self.streams.entry(catalog.index()).or_default().1);
            let left = self.counts.turn_to(ids);
            if let Some(before) = self.current.replace(catalog.index()) {
                self.streams.entry(before).or_default().1 = left;
            }
        }
        let (queue, at) = match event {
            Event::Span(span) => {
                (self.queue(catalog, span.queue), span.time.ok().map(|time| time.end))
            }
            Event::Host(span) if span.submits() => (0, Some(span.time.start)),
            Event::Host(_)
            | Event::Frame(_)
            | Event::Sample(_)
            | Event::Memory(_)
            | Event::Thread(_) => (0, None),
        };
        self.edge_ns = self.edge_ns.max(at.map(|at| at.0));
        if let Err(error) = self.counts.add(&Followed(catalog, queue), event) {
            self.error = Some(error);
        }
    }

    fn queue(&mut self, catalog: &Catalog, id: QueueId) -> usize {
        *self.streams.entry(catalog.index()).or_default().0.entry(id).or_insert_with(|| {
            // Only the time of all devices and processes together is shown.
            let api = catalog.queue(id).api;
            self.queues.push(QueueInfo { process: 0, device: 0, api, name: String::new() });
            self.counts.queues.push(Use::Nothing);
            self.queues.len() - 1
        })
    }
}

impl Live {
    /// Starts from the totals of what a flight recording has already dropped.
    pub fn after(trimmed: Option<Totals>) -> Self {
        let mut live = Self::default();
        if let Some(earlier) = trimmed.map(WholeRun::of) {
            live.run_frames = earlier.frames;
            earlier.rows.iter().for_each(|row| live.add_to_run(row));
        }
        live
    }

    /// Counts an event.
    pub fn add(&mut self, catalog: &Catalog, event: Event<'_>) {
        if let Event::Frame(frame) = event {
            remember(&mut self.frame_times, frame.time.duration_ns());
            self.run_frames += 1;
        }
        self.stretch.add(catalog, event);
    }

    /// Ends a stretch that took `elapsed`; zero for all that came before the following began.
    pub fn end_stretch(&mut self, elapsed: Duration) -> Result<(), Error> {
        let Stretch { counts, queues, edge_ns, error, .. } = std::mem::take(&mut self.stretch);
        error.map_or(Ok(()), Err).map_err(Error::Scratch)?;
        let (mut recent, _) = counts.finish(&queues, &[], str::to_owned).map_err(Error::Scratch)?;
        super::order_rows(&mut recent.rows, recent.by);
        if recent.rows.iter().any(|row| row.kind != Kind::Zone) {
            recent.rows.retain(|row| row.kind != Kind::Zone);
        }
        recent.rows.iter().for_each(|row| self.add_to_run(row));

        // The events' own times say best how long it was, since they arrive in batches.
        let elapsed_ns = elapsed.as_nanos().try_into().unwrap_or(u64::MAX);
        let advance = std::mem::replace(&mut self.edge_ns, edge_ns).zip(edge_ns);
        let advance_ns = advance.map_or(elapsed_ns, |(before, now)| now.saturating_sub(before));
        let (busy_ns, wall_ns) = match recent.estimate {
            Some(estimate) => (estimate.busy.ns, estimate.wall_ns),
            None => (recent.busy_ns, recent.wall_ns),
        };
        self.recent_ns = advance_ns.max(elapsed_ns.saturating_sub(DELIVERY_NS)).max(wall_ns);
        let is_known = busy_ns > 0 || recent.rows.is_empty();
        remember(&mut self.loads, is_known.then(|| busy_ns as f64 / self.recent_ns.max(1) as f64));
        self.recent = recent;
        Ok(())
    }

    fn add_to_run(&mut self, row: &Row) {
        self.run_calls = self.run_calls.saturating_add(row.commands());
        let key = (row.name.clone(), row.kind, row.api);
        if !self.run.contains_key(&key) {
            if self.run.len() >= MAX_RUN_ROWS || self.run_name_bytes >= MAX_RUN_NAME_BYTES {
                return;
            }
            self.run_name_bytes += row.name.len();
        }
        let total = self.run.entry(key).or_default();
        let Some(calls) = total.calls.checked_add(row.calls) else { return };
        (total.calls, total.name_source) = (calls, row.name_source);
        total.is_estimate |= row.unsampled > 0 || row.estimate.is_some();
        match row.timed() {
            0 => total.unseen_calls += row.unsampled,
            _ => total.ns = Some(total.ns.unwrap_or(0).saturating_add(row.whole_ns())),
        }
    }
}

fn remember<T>(history: &mut VecDeque<T>, value: T) {
    if history.len() == HISTORY {
        history.pop_front();
    }
    history.push_back(value);
}
