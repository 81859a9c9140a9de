//! One round of collecting a device's results.

use super::clock::DeviceClock;
use super::derived::DerivedNames;
use super::queue::{QueueCollector, Round};
use super::resolve::{Context, Sink};
use crate::frames::Presented;
use crate::gpu::Gpu;
use crate::profiler::{HostEvent, Profiler};
use crate::queue::Item;
use std::sync::atomic::Ordering::Relaxed;
use warpglass_recorder::clock::Schedule;
use warpglass_runtime::lock;
use warpglass_trace::*;

pub struct Collection {
    /// Set once the device is gone.
    pub is_closed: bool,
    is_lost: bool,
    stream: &'static Stream,
    writer: EventWriter,
    device: DeviceId,
    clocks: Vec<DeviceClock>,
    schedule: Schedule,
    queues: Vec<QueueCollector>,
    derived: DerivedNames,
    host_events: Vec<HostEvent>,
}

impl Collection {
    pub fn new(stream: &'static Stream, gpu: &Gpu, device: Device) -> Self {
        let device = stream.device(device);
        let used = gpu.families.iter().filter(|family| family.queues > 0 && family.valid_bits > 0);
        let valid_bits: std::collections::BTreeSet<u32> =
            used.map(|family| family.valid_bits).collect();
        let clock =
            |valid_bits| DeviceClock::new(stream, Clock { period_ns: gpu.period_ns, valid_bits });
        let mut collection = Self {
            is_closed: false,
            is_lost: false,
            stream,
            writer: stream.writer(),
            device,
            clocks: valid_bits.into_iter().map(clock).collect(),
            schedule: Schedule::default(),
            queues: Vec::new(),
            derived: DerivedNames::default(),
            host_events: Vec::new(),
        };
        collection.calibrate(gpu, true);
        collection
    }

    /// Writes whatever has happened since the last call.
    pub fn collect(&mut self, profiler: &Profiler, round: Round) {
        if self.is_closed {
            return;
        }
        if round == Round::DeviceLost && !std::mem::replace(&mut self.is_lost, true) {
            self.stream.note(
                "device-lost",
                "The Vulkan device was lost. The work that was pending has no times.",
            );
        }
        let round = if self.is_lost { Round::DeviceLost } else { round };
        profiler.host_events.take(&mut self.host_events, self.stream);
        self.stream.loss(
            profiler.dropped_commands.swap(0, Relaxed),
            "the program's commands came faster than they could be stored",
        );
        if let Some(sampler) = &profiler.sampler {
            sampler.measure_counting(|| profiler.time_counting());
            sampler.budget.review();
        }
        self.fetch(profiler);
        self.write_host_events();

        let is_busy = self.queues.iter().any(|queue| !queue.items.is_empty());
        let is_last = matches!(round, Round::DeviceIdle | Round::Exit);
        if !self.is_lost && (is_last || is_busy) {
            self.calibrate(&profiler.gpu, is_last);
        }
        for index in 0..self.queues.len() {
            if self.queues[index].id.is_none() && self.queues[index].items.is_empty() {
                continue;
            }
            let queue = self.queue_id(index);
            let Self { queues, clocks, derived, writer, .. } = self;
            let clock = clocks
                .iter_mut()
                .find(|clock| clock.valid_bits == queues[index].queue.family.valid_bits);
            let mut sink = Sink { profiler, derived, writer, queue, context: Context::default() };
            queues[index].collect(&mut sink, clock, round);
        }
        if let Some(counters) = &profiler.counters {
            counters.flush();
            if round == Round::Exit {
                counters.finish();
            }
        }
        if let Some(lines) = &profiler.lines {
            lines.collect(profiler.session, round != Round::Poll);
        }
        self.writer.flush();
    }

    /// Whether any fence of ours may still be pending.
    pub fn has_transfers(&mut self, profiler: &Profiler) -> bool {
        self.fetch(profiler);
        self.queues
            .iter()
            .flat_map(|queue| &queue.items)
            .any(|item| matches!(item, Item::Transfer(_)))
    }

    /// Whether work of the part of the run that is recorded was unfinished at the last round.
    pub fn has_pending(&self, profiler: &Profiler) -> bool {
        let mut runs = self.queues.iter().flat_map(QueueCollector::runs);
        runs.any(|run| profiler.session.settings().in_window(run.submitted))
    }

    fn fetch(&mut self, profiler: &Profiler) {
        let known = self.queues.len();
        self.queues
            .extend(lock(&profiler.queues)[known..].iter().cloned().map(QueueCollector::new));
        self.queues.iter_mut().for_each(QueueCollector::fetch);
    }

    fn calibrate(&mut self, gpu: &Gpu, is_forced: bool) {
        let (now, mut was_asked) = (HostNs::now(), false);
        let read = || {
            was_asked = true;
            gpu.calibrate()
        };
        let reading = if is_forced {
            self.schedule.read(now, read)
        } else {
            self.schedule.read_if_due(now, read)
        };
        if was_asked {
            self.clocks.iter_mut().for_each(|clock| clock.calibrate(self.schedule, reading));
        }
    }

    /// A queue is defined at its first use, by when the program has named it.
    fn queue_id(&mut self, index: usize) -> QueueId {
        let QueueCollector { id, queue, .. } = &mut self.queues[index];
        *id.get_or_insert_with(|| {
            let clock =
                self.clocks.iter().find(|clock| clock.valid_bits == queue.family.valid_bits);
            self.stream.queue(Queue::new(
                self.device,
                Api::Vulkan,
                lock(&queue.name).clone(),
                clock.map(|clock| clock.id),
            ))
        })
    }

    fn write_host_events(&mut self) {
        let events = std::mem::take(&mut self.host_events);
        for &event in &events {
            match event {
                HostEvent::Call(call) => self.writer.host(&call.span()),
                HostEvent::Submit { call, queue, number } => {
                    let span = call.submit_span(Some(self.queue_id(queue)), number);
                    self.writer.host(&span);
                }
                HostEvent::Frame {
                    queue,
                    frame: Presented { swapchain, index, started, .. },
                    ended,
                } => {
                    let (queue, time) = (self.queue_id(queue), Interval::new(started, ended));
                    self.writer.frame(&Frame { queue, swapchain, index, time });
                }
            }
        }
        self.host_events = events;
    }
}
