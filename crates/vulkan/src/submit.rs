//! Giving each execution of a command buffer its own results.

use crate::array;
use crate::loader::find;
use crate::profiler::{HostEvent, Profiler};
use crate::queue::{Item, Queue, Results, Run};
use crate::recording::{Op, Recording};
use crate::results::{Copier, Transfer, record_copy, record_reset, record_saving, record_zeroing};
use crate::shader_clocks::ShaderClocks;
use ash::vk::{self, Handle};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use warpglass_runtime::lock;
use warpglass_trace::{HostNs, Missing};

/// The collector is woken early when this many ops wait for it.
const BACKLOG_TO_WAKE: usize = 1 << 16;
/// Once this many have waited this long, further executions are counted and dropped.
const MAX_BACKLOG: usize = 1 << 20;
const MAX_BACKLOG_NS: u64 = 1_000_000_000;

/// `VkSubmitInfo` or `VkSubmitInfo2`.
pub trait Batch: Copy + Default {
    type Entry: Copy;
    /// # Safety
    /// The batch is valid.
    unsafe fn entries(&self) -> &[Self::Entry];
    /// Whether other arrays of the batch must be as long as its list of command buffers.
    ///
    /// # Safety
    /// The batch is valid.
    unsafe fn is_fixed(&self) -> bool;
    fn set_entries(&mut self, entries: &[Self::Entry]);
    fn handle(entry: &Self::Entry) -> vk::CommandBuffer;
    fn entry(handle: vk::CommandBuffer) -> Self::Entry;
    fn scratch(scratches: &mut Scratches) -> &mut Scratch<Self>;
}

impl Batch for vk::SubmitInfo<'static> {
    type Entry = vk::CommandBuffer;
    unsafe fn entries(&self) -> &[Self::Entry] {
        // SAFETY: as the caller promises.
        unsafe { array(self.p_command_buffers, self.command_buffer_count) }
    }
    unsafe fn is_fixed(&self) -> bool {
        // SAFETY: as the caller promises.
        unsafe { find::<vk::DeviceGroupSubmitInfo<'_>>(self.p_next).is_some() }
    }
    fn set_entries(&mut self, entries: &[Self::Entry]) {
        (self.p_command_buffers, self.command_buffer_count) =
            (entries.as_ptr(), entries.len() as u32);
    }
    fn handle(entry: &Self::Entry) -> vk::CommandBuffer {
        *entry
    }
    fn entry(handle: vk::CommandBuffer) -> Self::Entry {
        handle
    }
    fn scratch(scratches: &mut Scratches) -> &mut Scratch<Self> {
        &mut scratches.0
    }
}

impl Batch for vk::SubmitInfo2<'static> {
    type Entry = vk::CommandBufferSubmitInfo<'static>;
    unsafe fn entries(&self) -> &[Self::Entry] {
        // SAFETY: as the caller promises.
        unsafe { array(self.p_command_buffer_infos, self.command_buffer_info_count) }
    }
    unsafe fn is_fixed(&self) -> bool {
        false
    }
    fn set_entries(&mut self, entries: &[Self::Entry]) {
        (self.p_command_buffer_infos, self.command_buffer_info_count) =
            (entries.as_ptr(), entries.len() as u32);
    }
    fn handle(entry: &Self::Entry) -> vk::CommandBuffer {
        entry.command_buffer
    }
    fn entry(handle: vk::CommandBuffer) -> Self::Entry {
        Self::Entry::default().command_buffer(handle)
    }
    fn scratch(scratches: &mut Scratches) -> &mut Scratch<Self> {
        &mut scratches.1
    }
}

/// The program's batches with our command buffers in them.
pub struct Scratch<B: Batch> {
    batches: Vec<B>,
    entries: Vec<B::Entry>,
    /// Where each batch's entries end.
    ends: Vec<usize>,
}

impl<B: Batch> Default for Scratch<B> {
    fn default() -> Self {
        Self { batches: Vec::new(), entries: Vec::new(), ends: Vec::new() }
    }
}

impl<B: Batch> Scratch<B> {
    fn end_batch(&mut self, batch: B) {
        self.batches.push(batch);
        self.ends.push(self.entries.len());
    }

    /// Adds a command buffer of ours to the batch at hand, or as a batch of its own.
    fn insert(&mut self, buffer: Option<vk::CommandBuffer>, apart: bool) {
        self.entries.extend(buffer.map(B::entry));
        if apart && buffer.is_some() {
            self.end_batch(B::default());
        }
    }
}

#[derive(Default)]
pub struct Scratches(Scratch<vk::SubmitInfo<'static>>, Scratch<vk::SubmitInfo2<'static>>);

// SAFETY: the pointers in them are followed only during the call that stored them.
unsafe impl Send for Scratches {}

/// A queue's state for submitting, kept to reuse its memory.
#[derive(Default)]
pub struct Submitter {
    pub copier: Copier,
    scratches: Scratches,
    runs: Vec<Run>,
}

/// A submission between our part before the driver's call and our part after it.
pub struct Submission<'a> {
    profiler: &'a Profiler,
    queue: &'a Queue,
    submitter: MutexGuard<'a, Submitter>,
    transfer: Option<Transfer>,
    number: u64,
    started: HostNs,
}

impl<'a> Submission<'a> {
    /// # Safety
    /// The batches are valid, and the program is submitting them to `queue`.
    pub unsafe fn prepare<B: Batch>(
        profiler: &'a Profiler,
        queue: &'a Queue,
        batches: &[B],
    ) -> Self {
        let started = HostNs::now();
        let number = profiler.timeline.next_submission(started);
        let mut submission = Self {
            profiler,
            queue,
            submitter: lock(&queue.submitter),
            transfer: None,
            number,
            started,
        };
        let mut scratch = std::mem::take(B::scratch(&mut submission.submitter.scratches));
        scratch.batches.clear();
        scratch.entries.clear();
        scratch.ends.clear();
        for &batch in batches {
            // SAFETY: as the caller promises.
            unsafe { submission.add_batch(batch, &mut scratch) };
        }
        let starts = std::iter::once(0).chain(scratch.ends.iter().copied());
        for ((batch, start), &end) in scratch.batches.iter_mut().zip(starts).zip(&scratch.ends) {
            batch.set_entries(&scratch.entries[start..end]);
        }
        *B::scratch(&mut submission.submitter.scratches) = scratch;
        if let Some(sampler) = &profiler.sampler {
            let runs = &submission.submitter.runs;
            let each_ns = HostNs::now().since(started) / runs.len().max(1) as u64;
            runs.iter().for_each(|run| sampler.charge(&run.recording, each_ns));
        }
        submission
    }

    /// Starts a capture, if this holds its target.
    pub fn watch(&self) -> Option<warpglass_capture::vulkan::Submission<'static>> {
        self.profiler.capture.as_ref()?.before(self.profiler, self.queue, &self.submitter.runs)
    }

    /// Nothing may come between the pieces of a suspended pass, so they are handled as one chain.
    unsafe fn add_batch<B: Batch>(&mut self, batch: B, scratch: &mut Scratch<B>) {
        // SAFETY: as the caller of `prepare` promises.
        let (entries, is_fixed) = unsafe { (batch.entries(), batch.is_fixed()) };
        let (mut first_entry, mut first_run, mut is_suspended) =
            (0, self.submitter.runs.len(), false);
        let mut after = None;
        for (index, entry) in entries.iter().enumerate() {
            // SAFETY: a command buffer that is being submitted is not being changed.
            if let Some(recording) = unsafe { self.profiler.registry.recording(B::handle(entry)) } {
                is_suspended = recording.leaves_suspended.unwrap_or(is_suspended);
                let run = Run {
                    recording,
                    number: self.profiler.timeline.next_run(),
                    submission: self.number,
                    submitted: self.started,
                    frame: self.profiler.timeline.frame(),
                    results: Results::Host,
                    reading: None,
                };
                self.submitter.runs.push(run);
            }
            if index + 1 == entries.len() || !(is_suspended || is_fixed) {
                scratch.insert(after, false);
                let before;
                // SAFETY: as the caller of `prepare` promises.
                (before, after) = unsafe { self.arrange_results(first_run) };
                scratch.insert(before, is_fixed);
                scratch.entries.extend_from_slice(&entries[first_entry..=index]);
                (first_entry, first_run) = (index + 1, self.submitter.runs.len());
            }
        }
        scratch.insert(after.take_if(|_| !is_fixed), false);
        scratch.end_batch(batch);
        scratch.insert(after, true);
    }

    /// Decides how a chain's results are fetched, and gives our command buffers for before and after it.
    unsafe fn arrange_results(
        &mut self,
        first_run: usize,
    ) -> (Option<vk::CommandBuffer>, Option<vk::CommandBuffer>) {
        let (profiler, queue, gpu) = (self.profiler, self.queue, &self.profiler.gpu);
        let Submitter { copier, runs, .. } = &mut *self.submitter;
        let runs = &mut runs[first_run..];
        let mut copies = false;
        for index in 0..runs.len() {
            let recording = &runs[index].recording;
            recording.enter(queue.handle.as_raw());
            let counters = profiler.counters.as_ref().filter(|_| !recording.queries.is_empty());
            let on_host = recording.records.is_empty()
                && counters.is_none()
                && gpu.reads_on_host(queue.family, recording.shares_slots());
            for source in &recording.sources {
                // SAFETY: only executions of recordings that are not for simultaneous use are read by the host.
                source.block().inspect(|block| unsafe {
                    block.hand_over(gpu, source.used, on_host.then_some(runs[index].number))
                });
            }
            if on_host || (recording.sources.is_empty() && counters.is_none()) {
                continue;
            }
            if self.transfer.is_none() {
                let finished = lock(&queue.exchange).transfers.pop();
                self.transfer = copier.start(gpu, queue.family_index, finished);
            }
            copies = true;
            let repeats = runs
                .iter()
                .enumerate()
                .any(|(other, run)| other != index && Arc::ptr_eq(&run.recording, recording));
            let transfer = self.transfer.as_mut().filter(|_| !repeats);
            let copied = transfer.and_then(|transfer| profiler.take_cells(recording, transfer));
            let transfer = self.transfer.as_mut().filter(|_| copied.is_some());
            let reading = counters.zip(transfer).and_then(|(counters, transfer)| {
                counters.submit(&recording.queries, (gpu, &profiler.cells), &mut transfer.cells)
            });
            runs[index].reading = reading.map(Box::new);
            let reason = if repeats { Missing::Contested } else { Missing::NoResources };
            runs[index].results = copied.unwrap_or(Results::Lost(reason));
        }
        let Some(transfer) = self.transfer.as_mut().filter(|_| copies) else { return (None, None) };

        let on_gpu = || runs.iter().filter(|run| !matches!(run.results, Results::Host));
        // SAFETY: our command buffers are outside any pass, and the family can copy queries, or the
        // recordings would have no slots. The chain writes every slot before the copies.
        let (before, after) = unsafe {
            let before = copier.record(gpu, transfer, |buffer, _| {
                for Run { recording, reading, .. } in on_gpu() {
                    record_reset(gpu, buffer, &recording.sources);
                    record_zeroing(gpu, buffer, &recording.records);
                    if let Some(counters) = &profiler.counters {
                        counters.record_before(&recording.queries, reading.as_deref(), buffer);
                    }
                }
            });
            let after = before.and_then(|_| {
                copier.record(gpu, transfer, |buffer, transfer| {
                    for run in on_gpu().filter(|run| matches!(run.results, Results::Copied { .. }))
                    {
                        let (recording, (cells, records)) = (&run.recording, run.cells(transfer));
                        if let Some((counters, reading)) =
                            profiler.counters.as_ref().zip(run.reading.as_ref())
                        {
                            let is_shared = recording.is_simultaneous && queue.family.queues > 1;
                            counters.record_after(&recording.queries, reading, buffer, is_shared);
                        }
                        let target = |index: usize| (records[index].buffer, records[index].offset);
                        record_saving(gpu, buffer, &recording.records, target);
                        record_copy(
                            gpu,
                            queue.family,
                            buffer,
                            &recording.sources,
                            cells,
                            recording.shares_slots(),
                        );
                    }
                })
            });
            (before, after)
        };
        for run in runs
            .iter_mut()
            .filter(|run| after.is_none() && matches!(run.results, Results::Copied { .. }))
        {
            run.results = Results::Lost(Missing::NoResources);
        }
        (before, after)
    }

    /// The batches and the fence to pass on. Our fence goes along if the program has none.
    pub fn arguments<'b, B: Batch>(
        &'b mut self,
        batches: &'b [B],
        fence: vk::Fence,
    ) -> (&'b [B], vk::Fence) {
        match &self.transfer {
            Some(transfer) => (
                &B::scratch(&mut self.submitter.scratches).batches,
                if fence.is_null() { transfer.fence } else { fence },
            ),
            None => (batches, fence),
        }
    }

    /// Hands the executions to the collector, unless the driver refused them.
    ///
    /// # Safety
    /// The program's call on the queue has not returned yet.
    pub unsafe fn commit(mut self, name: &'static str, fence: vk::Fence, result: vk::Result) {
        let (profiler, queue) = (self.profiler, self.queue);
        if let Some(transfer) =
            self.transfer.as_ref().filter(|_| !fence.is_null() && result == vk::Result::SUCCESS)
        {
            // The program may reset its fence before we look. A fence covers all earlier work on its queue;
            // if this fails, the results are still seen in memory.
            // SAFETY: as the caller promises, the queue is ours for now.
            let _ = unsafe { profiler.gpu.device.queue_submit(queue.handle, &[], transfer.fence) };
        }
        if result != vk::Result::SUCCESS && result != vk::Result::ERROR_DEVICE_LOST {
            self.submitter.runs.drain(..).for_each(|run| profiler.retire(run));
            self.transfer
                .into_iter()
                .for_each(|transfer| profiler.retire_transfer(queue, transfer));
            return;
        }
        let mut exchange = lock(&queue.exchange);
        let backlog = exchange.backlog;
        if backlog == 0 {
            exchange.waiting_since = self.started;
        } else if backlog >= MAX_BACKLOG
            && self.started.since(exchange.waiting_since) > MAX_BACKLOG_NS
        {
            for run in self.submitter.runs.drain(..) {
                let commands = run.recording.ops.iter().filter(|op| matches!(op, Op::Command(_)));
                profiler.dropped_commands.fetch_add(commands.count() as u64, Relaxed);
                profiler.retire(run);
            }
        }
        exchange.backlog +=
            self.submitter.runs.iter().map(|run| run.recording.ops.len() + 16).sum::<usize>();
        exchange.submitted.extend(
            self.submitter.runs.drain(..).map(Item::Run).chain(self.transfer.map(Item::Transfer)),
        );
        let has_grown = backlog < BACKLOG_TO_WAKE && exchange.backlog >= BACKLOG_TO_WAKE;
        drop(exchange);
        profiler.record_host(
            self.started,
            HostEvent::Submit { name, queue: queue.index, number: self.number },
        );
        if has_grown {
            profiler.session.wake();
        }
    }
}

impl Profiler {
    /// Finds room in `transfer` for one execution's results.
    fn take_cells(&self, recording: &Recording, transfer: &mut Transfer) -> Option<Results> {
        let (stamps, records) = (transfer.cells.len(), transfer.record_cells.len());
        self.cells.take(&self.gpu, recording.sources.len(), &mut transfer.cells).then_some(())?;
        for (cell, source) in transfer.cells[stamps..].iter().zip(&recording.sources) {
            cell.clear(source.used);
        }
        let take = |clocks: &ShaderClocks| {
            clocks.cells.take(&self.gpu, recording.records.len(), &mut transfer.record_cells)
        };
        self.shader_clocks.as_ref().is_none_or(take).then_some(Results::Copied { stamps, records })
    }

    /// Lets go of an execution that is collected, or never ran.
    pub fn retire(&self, run: Run) {
        if matches!(run.results, Results::Host) {
            run.recording
                .sources
                .iter()
                .filter_map(|source| source.block())
                .for_each(|block| block.release(run.number));
        }
        run.recording.leave();
        self.release(run.recording);
    }

    /// Lets go of a transfer that has finished, or never ran.
    pub fn retire_transfer(&self, queue: &Queue, mut transfer: Transfer) {
        self.cells.give_back(&mut transfer.cells);
        if let Some(clocks) = &self.shader_clocks {
            clocks.cells.give_back(&mut transfer.record_cells);
        }
        lock(&queue.exchange).transfers.push(transfer);
    }
}
