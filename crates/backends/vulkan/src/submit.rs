//! Giving each execution of a command buffer its own results.

use crate::batch::{Batch, Scratch};
use crate::gpu::Gpu;
use crate::profiler::{HostEvent, Profiler};
use crate::queue::{Item, Queue, Results, Run, Submitter};
use crate::recording::{Op, Recording};
use crate::results::{
    Transfer, hold_reset, record_copy, record_reset, record_saving, record_zeroing,
};
use crate::standby::write_outer_stamp;
use ash::vk::{self, Handle};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use warpglass_recorder::HostCall;
use warpglass_recorder::ranges::python;
use warpglass_runtime::lock;
use warpglass_trace::{HostKind, HostNs, Missing};

/// The collector is woken early when this many ops wait for it.
const BACKLOG_TO_WAKE: usize = 1 << 16;
/// Once this many have waited this long, further executions are counted and dropped.
const MAX_BACKLOG: usize = 1 << 20;
const MAX_BACKLOG_NS: u64 = 1_000_000_000;

/// A submission between our part before the driver's call and our part after it.
pub struct Submission<'a> {
    profiler: &'a Profiler,
    queue: &'a Queue,
    submitter: MutexGuard<'a, Submitter>,
    transfer: Option<Transfer>,
    /// Whether shaders' records are saved by a submission of ours, which follows the program's.
    saves_later: bool,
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
        let number = profiler.numbering.next_submission(started);
        let mut submission = Self {
            profiler,
            queue,
            submitter: lock(&queue.submitter),
            transfer: None,
            saves_later: false,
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
    pub fn begin_capture(&mut self) -> Option<warpglass_capture::Submission<'static>> {
        let Submitter { runs, pass_order, .. } = &mut *self.submitter;
        self.profiler.capture.as_ref()?.before(&self.profiler.names, self.queue, runs, pass_order)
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
            let recording = unsafe { self.profiler.registry.recording(B::handle(entry)) };
            let is_alone = !(is_suspended || is_fixed);
            if let Some(recording) = recording.and_then(|recording| {
                is_suspended = recording.leaves_suspended.unwrap_or(is_suspended);
                self.profiler.to_follow(recording, self.queue.family, self.started, is_alone)
            }) {
                let run = Run {
                    recording,
                    number: self.profiler.numbering.next_run(),
                    submission: self.number,
                    submitted: self.started,
                    caller: None,
                    frame: self.profiler.numbering.frames.current(),
                    results: Results::Host,
                    records: None,
                    reading: None,
                    zones: python::launch(),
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
        let (mut copies, mut zeroes) = (false, false);
        for index in 0..runs.len() {
            let recording = &runs[index].recording;
            recording.enter(queue.handle.as_raw());
            let counters = profiler.counters.as_ref().filter(|_| !recording.queries.is_empty());
            let on_host = counters.is_none()
                && !recording.is_wrapped
                && gpu.reads_on_host(queue.family, recording.shares_slots());
            for slot_range in &recording.slot_ranges {
                // SAFETY: only executions of recordings that are not for simultaneous use are read by the host.
                slot_range.block().inspect(|block| unsafe {
                    block.hand_over(gpu, slot_range.used, on_host.then_some(runs[index].number))
                });
            }
            if (on_host || recording.slot_ranges.is_empty())
                && counters.is_none()
                && recording.records.is_empty()
            {
                continue;
            }
            if self.transfer.is_none() {
                let finished = lock(&queue.handoff).transfers.pop();
                self.transfer = copier.start(gpu, queue.family_index, finished);
            }
            let repeats = runs
                .iter()
                .enumerate()
                .any(|(other, run)| other != index && Arc::ptr_eq(&run.recording, recording));
            let transfer = self.transfer.as_mut().filter(|_| !repeats);
            let records =
                transfer.and_then(|transfer| profiler.take_record_cells(recording, transfer));
            zeroes |=
                !recording.records.is_empty() && recording.has_dirty_records.swap(true, Relaxed);
            if on_host {
                self.saves_later |= records.is_some();
                runs[index].records = records;
                continue;
            }
            copies = true;
            let transfer = self.transfer.as_mut().filter(|_| !repeats);
            let copied =
                transfer.and_then(|transfer| profiler.take_cells(recording, queue, transfer));
            let transfer = self.transfer.as_mut().filter(|_| copied.is_some());
            let reading = counters.zip(transfer).and_then(|(counters, transfer)| {
                counters.submit(&recording.queries, (gpu, &profiler.cells), &mut transfer.cells)
            });
            (runs[index].records, runs[index].reading) = (records, reading.map(Box::new));
            let reason = if repeats { Missing::Contested } else { Missing::NoResources };
            runs[index].results = copied.unwrap_or(Results::Lost(reason));
        }
        let Some(transfer) = self.transfer.as_mut().filter(|_| copies || zeroes) else {
            return (None, None);
        };

        let on_gpu = || runs.iter().filter(|run| !matches!(run.results, Results::Host));
        // SAFETY: our command buffers are outside any pass, and the family can copy queries, or the
        // recordings would have no slots. The chain writes every slot before the copies.
        let (before, after) = unsafe {
            let before = copier.record(gpu, transfer, |buffer, _| {
                runs.iter().for_each(|run| record_zeroing(gpu, buffer, &run.recording.records));
                for Run { recording, reading, .. } in on_gpu() {
                    if recording.shares_slots() && queue.family.queues > 1 {
                        hold_reset(gpu, buffer);
                    }
                    record_reset(gpu, buffer, &recording.slot_ranges);
                    write_outer_stamp(gpu, buffer, recording, 0);
                    if let Some(counters) = &profiler.counters {
                        counters.record_before(&recording.queries, reading.as_deref(), buffer);
                    }
                }
            });
            let after = before.filter(|_| copies).and_then(|_| {
                copier.record(gpu, transfer, |buffer, transfer| {
                    for run in on_gpu().filter(|run| matches!(run.results, Results::Copied(_))) {
                        let (recording, cells) = (&run.recording, run.cells(transfer));
                        write_outer_stamp(gpu, buffer, recording, 1);
                        if let Some((counters, reading)) =
                            profiler.counters.as_ref().zip(run.reading.as_ref())
                        {
                            let is_shared = recording.is_simultaneous && queue.family.queues > 1;
                            counters.record_after(&recording.queries, reading, buffer, is_shared);
                        }
                        save_records(gpu, buffer, run, transfer);
                        record_copy(
                            gpu,
                            buffer,
                            &recording.slot_ranges,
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
            .filter(|run| after.is_none() && matches!(run.results, Results::Copied(_)))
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
                if fence.is_null() && !self.saves_later { transfer.fence } else { fence },
            ),
            None => (batches, fence),
        }
    }

    /// Submits our fence, which covers all earlier work on its queue: the program may reset its own
    /// before we look. Records are saved and zeroed here, where the program does not wait for that.
    ///
    /// # Safety
    /// The program's call on the queue has not returned yet.
    unsafe fn follow_up(&mut self) {
        let (gpu, Submitter { copier, runs, .. }) = (&self.profiler.gpu, &mut *self.submitter);
        let Some(transfer) = &mut self.transfer else { return };
        let is_late = |run: &Run| run.records.is_some() && matches!(run.results, Results::Host);
        let save = |buffer, transfer: &Transfer| {
            for run in runs.iter().filter(|run| is_late(run)) {
                // SAFETY: the buffer is ours, and is for a family that has run these dispatches.
                unsafe {
                    save_records(gpu, buffer, run, transfer);
                    record_zeroing(gpu, buffer, &run.recording.records);
                }
            }
        };
        let buffer = self.saves_later.then(|| copier.record(gpu, transfer, save)).flatten();
        let batch = buffer
            .as_ref()
            .map(|buffer| vk::SubmitInfo::default().command_buffers(std::slice::from_ref(buffer)));
        // SAFETY: as the caller promises, the queue is ours for now.
        let result =
            unsafe { gpu.device.queue_submit(self.queue.handle, batch.as_slice(), transfer.fence) };
        // If this failed, timestamps are still seen.
        for run in runs.iter_mut().filter(|run| is_late(run)) {
            run.records = run.records.filter(|_| buffer.is_some() && result.is_ok());
            run.recording.has_dirty_records.store(run.records.is_none(), Relaxed);
        }
    }

    /// Hands the executions to the collector, unless the driver refused them.
    ///
    /// # Safety
    /// The program's call on the queue has not returned yet.
    pub unsafe fn commit(mut self, name: &'static str, fence: vk::Fence, result: vk::Result) {
        let (profiler, queue) = (self.profiler, self.queue);
        if result == vk::Result::SUCCESS && (self.saves_later || !fence.is_null()) {
            // SAFETY: as the caller promises.
            unsafe { self.follow_up() };
        }
        if result != vk::Result::SUCCESS && result != vk::Result::ERROR_DEVICE_LOST {
            self.submitter.runs.drain(..).for_each(|run| profiler.retire(run));
            self.transfer
                .into_iter()
                .for_each(|transfer| profiler.retire_transfer(queue, transfer));
            return;
        }
        // After the driver's call, so that taking the stack does not hold the GPU up.
        let call = HostCall::returned(profiler.session, HostKind::Submit, name, self.started);
        self.submitter.runs.iter_mut().for_each(|run| run.caller = call.and_then(|it| it.caller()));
        let mut handoff = lock(&queue.handoff);
        let backlog = handoff.backlog;
        if backlog == 0 {
            handoff.waiting_since = self.started;
        } else if backlog >= MAX_BACKLOG
            && self.started.since(handoff.waiting_since) > MAX_BACKLOG_NS
        {
            for run in self.submitter.runs.drain(..) {
                let commands = run.recording.ops.iter().filter(|op| matches!(op, Op::Command(_)));
                profiler.dropped_commands.fetch_add(commands.count() as u64, Relaxed);
                profiler.retire(run);
            }
        }
        handoff.backlog +=
            self.submitter.runs.iter().map(|run| run.recording.ops.len() + 16).sum::<usize>();
        handoff.submitted.extend(
            self.submitter.runs.drain(..).map(Item::Run).chain(self.transfer.map(Item::Transfer)),
        );
        let has_grown = backlog < BACKLOG_TO_WAKE && handoff.backlog >= BACKLOG_TO_WAKE;
        drop(handoff);
        if let Some(call) = call {
            profiler.host_events.push(HostEvent::Submit {
                call,
                queue: queue.index,
                number: self.number,
            });
        }
        if has_grown {
            profiler.session.wake();
        }
    }
}

/// # Safety
/// `buffer` is ours, is recording, and follows `run` on its queue.
unsafe fn save_records(gpu: &Gpu, buffer: vk::CommandBuffer, run: &Run, transfer: &Transfer) {
    let Some(cells) = run.record_cells(transfer) else { return };
    let target = |index: usize| (cells[index].buffer, cells[index].offset);
    // SAFETY: as the caller promises; the run has a cell for each block.
    unsafe { record_saving(gpu, buffer, &run.recording.records, target) };
}

impl Profiler {
    /// Finds room in `transfer` for one execution's timestamps.
    fn take_cells(
        &self,
        recording: &Recording,
        queue: &Queue,
        transfer: &mut Transfer,
    ) -> Option<Results> {
        let first = transfer.cells.len();
        self.cells
            .take(&self.gpu, recording.slot_ranges.len(), &mut transfer.cells)
            .then_some(())?;
        for (cell, slot_range) in transfer.cells[first..].iter().zip(&recording.slot_ranges) {
            cell.clear(slot_range.used);
        }
        recording.expect_in(queue.handle.as_raw(), &transfer.cells[first..]);
        Some(Results::Copied(first))
    }

    /// And for its shaders' records, if it has any.
    fn take_record_cells(&self, recording: &Recording, transfer: &mut Transfer) -> Option<usize> {
        let (first, count) = (transfer.record_cells.len(), recording.records.len());
        let clocks = self.shader_clocks.as_ref().filter(|_| count > 0)?;
        clocks.cells.take(&self.gpu, count, &mut transfer.record_cells).then_some(first)
    }

    /// Lets go of an execution that is collected, or never ran.
    pub fn retire(&self, run: Run) {
        if matches!(run.results, Results::Host) {
            run.recording
                .slot_ranges
                .iter()
                .filter_map(|slot_range| slot_range.block())
                .for_each(|block| block.release(run.number));
        }
        run.zones.inspect(|zones| zones.abandon());
        run.recording.leave();
        self.release(run.recording);
    }

    /// Lets go of a transfer that has finished, or never ran.
    pub fn retire_transfer(&self, queue: &Queue, mut transfer: Transfer) {
        self.cells.give_back(&mut transfer.cells);
        if let Some(clocks) = &self.shader_clocks {
            clocks.cells.give_back(&mut transfer.record_cells);
        }
        lock(&queue.handoff).transfers.push(transfer);
    }
}
