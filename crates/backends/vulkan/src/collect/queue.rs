//! Collecting one queue's executions, in their order, as far as their results exist.

use super::clock::DeviceClock;
use super::clocked::ShaderTimes;
use super::resolve::{Context, Resolver, Sink};
use crate::counters::Values;
use crate::gpu::Gpu;
use crate::queue::{Item, Queue, Results, Run};
use crate::recording::Op;
use crate::results::{BLOCK_SLOTS, BlockResults, Cell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use warpglass_recorder::Tally;
use warpglass_recorder::ranges::python;
use warpglass_runtime::lock;
use warpglass_trace::{HostNs, Interval, Missing, QueueId, Ticks};

/// An execution that is older than this is looked into without waiting for its fence, and the pending
/// work is written down.
const SLOW_NS: u64 = 75_000_000;

/// Why results are being collected.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Poll,
    /// The process may end without another round.
    Flush,
    /// As `Flush`, when the process begins to exit. Its exit handlers may still use the device.
    Exit,
    /// The device is being destroyed, and has finished everything.
    DeviceIdle,
    DeviceLost,
}

impl Round {
    /// Whether results that are not there yet will never come.
    fn is_final(self) -> bool {
        matches!(self, Self::DeviceIdle | Self::DeviceLost)
    }
}

pub struct QueueCollector {
    pub queue: Arc<Queue>,
    pub id: Option<QueueId>,
    pub items: VecDeque<Item>,
    resolver: Resolver,
    /// The next op of the first item.
    cursor: usize,
    stamps: Vec<Result<u64, Missing>>,
    /// The same timestamps as they were read, and what shaders recorded between them.
    raw_stamps: Vec<Result<u64, Missing>>,
    shader_times: ShaderTimes,
    latest: Ticks,
    /// That of the last execution. Labels on the queue use it too.
    context: Context,
    last_submitted: HostNs,
    /// When the list of pending work was written, and whether it is still true.
    listed: (HostNs, bool),
}

impl QueueCollector {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            id: None,
            items: VecDeque::new(),
            resolver: Resolver::new(),
            cursor: 0,
            stamps: Vec::new(),
            raw_stamps: Vec::new(),
            shader_times: ShaderTimes::default(),
            latest: Ticks(0),
            context: Context::default(),
            last_submitted: HostNs(0),
            listed: (HostNs(0), false),
        }
    }

    /// Takes over what has been submitted.
    pub fn fetch(&mut self) {
        let mut handoff = lock(&self.queue.handoff);
        self.listed.1 &= handoff.submitted.is_empty();
        self.items.append(&mut handoff.submitted);
        handoff.backlog = 0;
    }

    pub fn collect(
        &mut self,
        sink: &mut Sink<'_>,
        mut clock: Option<&mut DeviceClock>,
        round: Round,
    ) {
        let profiler = sink.profiler;
        if profiler.session.settings().stood_by_at(self.last_submitted) {
            self.context.is_wanted = false;
            self.resolver.labels.forget_starts();
        }
        // The position of the next transfer, and whether its fence is signalled.
        let mut transfer: Option<(usize, bool)> = None;
        while let Some(item) = self.items.front() {
            if transfer.is_none()
                && matches!(
                    item,
                    Item::Transfer(_)
                        | Item::Run(
                            Run { results: Results::Copied(_), .. } | Run { records: Some(_), .. }
                        )
                )
            {
                transfer = self.next_transfer(&profiler.gpu);
            }
            let is_done = match item {
                Item::Run(_) => self.advance(sink, clock.as_deref_mut(), transfer, round),
                Item::Transfer(_) => {
                    transfer.is_some_and(|(_, is_signalled)| is_signalled) || round.is_final()
                }
                _ => true,
            };
            if !is_done {
                break;
            }
            sink.context = self.context;
            self.listed.1 = false;
            match self.items.pop_front() {
                // The GPU may still be using what these hold: after a loss, or to save shaders' records.
                Some(Item::Run(run))
                    if round == Round::Poll || (!round.is_final() && run.records.is_none()) =>
                {
                    profiler.retire(run)
                }
                Some(Item::Transfer(done)) if !round.is_final() => {
                    profiler.retire_transfer(&self.queue, done)
                }
                Some(Item::OpenLabel(name)) => {
                    self.resolver.labels.open(&name, true, |zone| sink.zone(zone));
                    lock(&self.queue.handoff).texts.push(name);
                }
                Some(Item::CloseLabel) => self.resolver.labels.close(true, |zone| sink.zone(zone)),
                _ => {}
            }
            transfer = transfer.and_then(|(position, is_signalled)| {
                Some((position.checked_sub(1)?, is_signalled))
            });
        }
        if matches!(round, Round::DeviceIdle | Round::Exit) {
            self.resolver.labels.abandon(|zone| sink.zone(zone));
            self.listed.1 = false;
        }
        if self.items.is_empty() {
            python::write_finished(sink.queue, sink.writer);
        }
        self.list_pending(sink, round);
    }

    fn next_transfer(&self, gpu: &Gpu) -> Option<(usize, bool)> {
        self.items.iter().enumerate().find_map(|(position, item)| match item {
            Item::Transfer(transfer) => {
                // SAFETY: the fence is ours, and lives as long as the device.
                Some((position, unsafe { gpu.device.get_fence_status(transfer.fence) } == Ok(true)))
            }
            _ => None,
        })
    }

    /// Follows the first execution as far as its timestamps exist, and says whether that is its end.
    fn advance(
        &mut self,
        sink: &mut Sink<'_>,
        clock: Option<&mut DeviceClock>,
        transfer: Option<(usize, bool)>,
        round: Round,
    ) -> bool {
        let gpu = &sink.profiler.gpu;
        let Some(Item::Run(run)) = self.items.front() else { return true };
        // Counters are read once, when the execution has finished.
        let counters =
            sink.profiler.counters.as_ref().filter(|_| !run.recording.queries.is_empty());
        let is_slow = HostNs::now().since(run.submitted) > SLOW_NS && counters.is_none();
        let transfer = transfer.and_then(|(position, is_signalled)| match &self.items[position] {
            Item::Transfer(transfer) => Some((transfer, is_signalled)),
            _ => None,
        });
        let (cells, has_finished) = match (run.results, transfer) {
            (Results::Copied(_), Some((_, false))) if !is_slow && round == Round::Poll => {
                return false;
            }
            (Results::Copied(_), Some((transfer, is_signalled))) => {
                (run.cells(transfer), is_signalled)
            }
            (_, Some((_, false))) if run.records.is_some() && round == Round::Poll => return false,
            _ => (
                &[][..],
                run.recording.is_discarded.load(Ordering::Acquire)
                    || (is_slow && self.is_overtaken(gpu)),
            ),
        };
        // Records are copied ahead of any timestamps that are.
        let record_cells = transfer
            .filter(|&(_, is_signalled)| is_signalled || matches!(run.results, Results::Copied(_)))
            .and_then(|(transfer, _)| run.record_cells(transfer))
            .unwrap_or_default();
        // What a timestamp that is not there means, if it is no use waiting for it.
        let absent = match round {
            Round::DeviceLost => Some(Missing::DeviceLost),
            Round::DeviceIdle => Some(Missing::NotReported),
            _ => has_finished.then_some(Missing::NotReported),
        };

        let ops = &run.recording.ops;
        let mut reader = Reader::new(gpu, run, cells);
        let mut end = ops.len();
        self.stamps.clear();
        for (index, op) in ops.iter().enumerate().skip(self.cursor) {
            let (Op::Start(stamp)
            | Op::End(stamp)
            | Op::ZoneEnd(stamp)
            | Op::RunStart(stamp)
            | Op::RunEnd(stamp, _)) = *op
            else {
                continue;
            };
            match stamp
                .map_or_else(|reason| Some(Err(reason)), |stamp| reader.read(stamp))
                .or(absent.map(Err))
            {
                Some(raw) => self.stamps.push(raw),
                None => {
                    end = index;
                    break;
                }
            }
        }
        if run.recording.is_contested() {
            self.stamps.fill(Err(Missing::Contested));
        }
        let has_records = !run.recording.records.is_empty();
        if (has_records || counters.is_some()) && end < ops.len() {
            return false;
        }
        self.shader_times.times.clear();
        if let Some(clock) = clock {
            if has_records {
                self.raw_stamps.clone_from(&self.stamps);
            }
            clock.extend(
                &mut self.stamps,
                Interval::new(run.submitted, HostNs::now()),
                &mut self.latest,
            );
            if has_records {
                let both = self
                    .raw_stamps
                    .iter()
                    .zip(&self.stamps)
                    .map(|(raw, ticks)| raw.ok().zip(ticks.ok()));
                self.shader_times.read(
                    sink.profiler.session.stream(),
                    &mut clock.shader_fit,
                    ops,
                    record_cells,
                    both,
                );
            }
        }

        if let Some(sampler) =
            sink.profiler.sampler.as_ref().filter(|_| !run.recording.slot_ranges.is_empty())
        {
            let lengths =
                self.stamps.windows(2).filter_map(|pair| pair[1].ok()?.checked_sub(pair[0].ok()?));
            let shortest = lengths.filter(|&ticks| ticks > 0).min().unwrap_or(0);
            sampler.saw_interval((shortest as f64 * gpu.period_ns) as u64);
        }

        sink.profiler.sampler.iter().for_each(|sampler| sampler.saw_recording(run.recording.reach));

        self.last_submitted = run.submitted;
        self.context = Context {
            submission: Some(run.submission),
            caller: run.caller,
            frame: run.frame,
            detail: run.recording.detail,
            chance: run.recording.choice.chance(),
            is_wanted: sink.profiler.session.settings().in_window(run.submitted),
            zones: run.zones,
        };
        sink.context = self.context;
        self.listed.1 &= end == self.cursor;
        let is_readable = sink.context.is_wanted && round != Round::DeviceLost;
        let values = counters.filter(|_| is_readable).map_or_else(Values::default, |counters| {
            let recording = &run.recording;
            counters.read(&recording.queries, run.reading.as_deref(), recording.has_changed_queue())
        });
        self.resolver.follow(
            sink,
            run,
            self.cursor..end,
            self.stamps.iter().map(|stamp| stamp.map(Ticks)),
            &self.shader_times.times,
            &values,
        );
        let is_done = end == ops.len();
        if is_done {
            self.resolver.end_run(sink, &values);
            run.zones.inspect(|zones| zones.end(sink.queue, sink.writer));
        }
        self.cursor = if is_done { 0 } else { end };
        is_done
    }

    /// Whether a later execution has finished, so that results which the first lacks will never come.
    fn is_overtaken(&self, gpu: &Gpu) -> bool {
        let last_stamp = |run: &Run| {
            run.recording
                .ops
                .iter()
                .rev()
                .find_map(|op| if let Op::End(Ok(stamp)) = *op { Some(stamp) } else { None })
        };
        self.runs().skip(1).take(4).filter(|run| matches!(run.results, Results::Host)).any(|run| {
            last_stamp(run).is_some_and(|stamp| Reader::new(gpu, run, &[]).read(stamp).is_some())
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.items
            .iter()
            .filter_map(|item| if let Item::Run(run) = item { Some(run) } else { None })
    }

    /// Writes down what has no span yet, in case the process is killed while the queue hangs.
    fn list_pending(&mut self, sink: &mut Sink<'_>, round: Round) {
        let now = HostNs::now();
        let settings = sink.profiler.session.settings();
        let is_due = self.runs().next().is_some_and(|run| {
            let is_slow = now.since(run.submitted.max(self.listed.0)) > SLOW_NS;
            settings.in_window(run.submitted) && (is_slow || round != Round::Poll)
        });
        if !is_due || self.listed.1 {
            return;
        }
        let mut tally = Tally::default();
        self.resolver
            .pass_members
            .members()
            .iter()
            .chain(self.resolver.commands.members())
            .for_each(|&member| tally.add(member));
        let mut cursor =
            if matches!(self.items.front(), Some(Item::Run(_))) { self.cursor } else { 0 };
        for run in self.runs().filter(|run| !settings.stood_by_at(run.submitted)) {
            for (index, op) in
                run.recording.ops.iter().enumerate().skip(std::mem::take(&mut cursor))
            {
                if let Op::Command(command) = op {
                    tally.add(sink.derived.command(
                        &sink.profiler.names,
                        &run.recording,
                        index,
                        command,
                    ));
                }
            }
        }
        sink.writer.in_flight(sink.queue, &self.resolver.labels.path, tally.members());
        self.listed = (now, true);
    }
}

/// Reads an execution's timestamps, a block at a time.
struct Reader<'a> {
    gpu: &'a Gpu,
    run: &'a Run,
    cells: &'a [Cell],
    loaded: Option<usize>,
    results: BlockResults,
    is_final: bool,
}

impl<'a> Reader<'a> {
    fn new(gpu: &'a Gpu, run: &'a Run, cells: &'a [Cell]) -> Self {
        Self { gpu, run, cells, loaded: None, results: BlockResults::default(), is_final: false }
    }

    /// `None` if the timestamp may still come.
    #[inline]
    fn read(&mut self, stamp: u32) -> Option<Result<u64, Missing>> {
        let index = (stamp / BLOCK_SLOTS) as usize;
        if self.loaded != Some(index) {
            let slot_range = &self.run.recording.slot_ranges[index];
            match self.run.results {
                Results::Lost(reason) => return Some(Err(reason)),
                Results::Copied(_) => {
                    self.cells.get(index)?.read(slot_range.used, &mut self.results)
                }
                Results::Host => {
                    self.is_final = slot_range.block()?.read(
                        self.gpu,
                        slot_range.used,
                        self.run.number,
                        &mut self.results,
                    )
                }
            }
            self.loaded = Some(index);
        }
        match self.results[(stamp % BLOCK_SLOTS) as usize] {
            // Zero may be a value that has not arrived yet; if not, the caller gives up on it in time.
            [0, _] | [_, 0] => self.is_final.then_some(Err(Missing::NotReported)),
            [raw, _] => Some(Ok(raw)),
        }
    }
}
