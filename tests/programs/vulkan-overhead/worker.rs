//! The measured program. It answers one request a line, so that several configurations can take
//! turns without paying for a device each time.

use std::time::{Duration, Instant};

use anyhow::Result;
use ash::vk::{self, CommandBufferUsageFlags as Usage};
use serde::{Deserialize, Serialize};

use crate::canvas::Canvas;
use crate::{adapter::Adapter, allocations, commands::Commands, figures::median, gpu::Gpu};

/// Dispatches in a command buffer.
pub const BATCH: u32 = 1000;
/// Dispatches in a command buffer of a stream, about as many as inference engines submit at once.
const STREAM_BATCH: u32 = 100;
/// Dispatches in the larger buffer of a loop.
pub const LOOP_BATCH: u32 = 200;
/// Draws in a frame.
pub const DRAWS: u32 = 2000;
/// Quick cases repeat for this long, and give their median.
const SAMPLE: Duration = Duration::from_millis(20);
const LONG_SAMPLE: Duration = Duration::from_millis(200);

/// What a command buffer holds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Case {
    pub groups: u32,
    /// Of the kernel's loop.
    pub rounds: u32,
    pub barriers: bool,
}

const TINY: Case = Case { groups: 1, rounds: 1, barriers: true };

/// How a stream's command buffers come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Feed {
    /// Each is recorded while the last one runs.
    Ahead,
    /// Each is recorded when the last has ended, so that the CPU's costs count in full.
    InTurn,
    /// They are recorded once, and each is submitted while the last one runs.
    Resubmitted,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Request {
    /// Measure one case.
    Sample(Case),
    /// Likewise for longer, and give the mean, which holds costs that come seldom.
    Mean(Case),
    /// Run one buffer.
    Once(Case),
    /// Keep the queue full with this many buffers.
    Saturate(Case, u32),
    /// Run this many buffers of tiny barrier-separated dispatches. The wall time includes recording.
    Stream(Feed, u32),
    /// Record, submit and wait for so many buffers of tiny overlapping dispatches. The wall time is a buffer's.
    Loop { buffers: u32, dispatches: u32 },
    /// Likewise for frames of one pass, which changes its pipeline `runs` times.
    Frames { frames: u32, runs: u32 },
    /// Run tiny barrier-separated dispatches until this many have run in all.
    Reach(u64),
}

/// The answer to any request. Costs are for one dispatch, with its barrier if it has one.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Reply {
    /// From the call that submits to the return of the wait.
    pub wall_ns: f64,
    /// From beginning the command buffer to ending it.
    pub record_ns: f64,
    /// In the call that submits, for a buffer of a loop.
    pub submit_ns: f64,
    pub allocations: f64,
    pub device: String,
    pub dispatches: u64,
    pub draws: u64,
    pub peak_rss_kib: u64,
}

struct Worker<'a> {
    gpu: &'a Gpu,
    kernel: vk::Pipeline,
    /// For the floor: a timestamp after each dispatch, never read.
    stamps: Option<vk::QueryPool>,
    /// One in this many dispatches has its timestamp.
    stride: u32,
    dispatches: u64,
    draws: u64,
}

/// Serves requests until stdin ends, with a raw timestamp after every `stride` dispatches.
pub fn serve(stride: Option<u32>) -> Result<()> {
    let adapter = Adapter::open(vk::API_VERSION_1_0)?;
    let device = adapter.create_device(&[], Default::default())?;
    let gpu = Gpu::new(adapter, device, 256)?;
    let code = include_bytes!(concat!(env!("OUT_DIR"), "/work.spin.spv"));
    let mut worker = Worker {
        gpu: &gpu,
        kernel: gpu.kernel(code, "spin", Some(b"spin"))?,
        stamps: None,
        stride: stride.unwrap_or(1),
        dispatches: 0,
        draws: 0,
    };
    if stride.is_some() {
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(BATCH + 1);
        // SAFETY: the device is alive.
        let created = unsafe { gpu.device.create_query_pool(&info, None) };
        worker.stamps = Some(gpu.own(created, ash::Device::destroy_query_pool)?);
    }
    let commands = worker.commands()?;
    keep_to_one_core();
    for line in std::io::stdin().lines() {
        let request = serde_json::from_str(&line?)?;
        // Another process has had the GPU: switching back is not part of any measurement.
        if !matches!(request, Request::Stream(..)) {
            worker.run(&commands, TINY)?;
        }
        let reply = Reply {
            device: gpu.adapter.name(),
            ..match request {
                Request::Sample(case) => worker.sample(&commands, case)?,
                Request::Mean(case) => worker.mean(&commands, case)?,
                Request::Once(case) => worker.run(&commands, case)?,
                Request::Saturate(case, buffers) => worker.saturate(case, buffers)?,
                Request::Stream(feed, buffers) => worker.stream(feed, buffers)?,
                Request::Loop { buffers, dispatches } => {
                    worker.small_buffers(&commands, buffers, dispatches)?
                }
                Request::Frames { frames, runs } => worker.frames(&commands, frames, runs)?,
                Request::Reach(total) => worker.reach(&commands, total)?,
            }
        };
        let reply = Reply {
            dispatches: worker.dispatches,
            draws: worker.draws,
            peak_rss_kib: peak_rss_kib(),
            ..reply
        };
        println!("{}", serde_json::to_string(&reply)?);
    }
    Ok(())
}

impl<'a> Worker<'a> {
    fn commands(&self) -> Result<Commands<'a>> {
        (self.gpu).commands(self.gpu.adapter.family, vk::CommandBufferLevel::PRIMARY)
    }

    fn record(&mut self, commands: &Commands, case: Case) -> Result<vk::CommandBuffer> {
        self.dispatches += u64::from(BATCH);
        self.fill(commands.begin(Usage::ONE_TIME_SUBMIT)?, case, BATCH)
    }

    fn fill(&self, commands: &Commands, case: Case, count: u32) -> Result<vk::CommandBuffer> {
        let (device, buffer) = (&self.gpu.device, commands.buffer);
        let stamp = |dispatch: u32| {
            let is_due = dispatch.is_multiple_of(self.stride) || dispatch == count;
            if let Some(pool) = self.stamps.filter(|_| is_due) {
                let slot = dispatch.div_ceil(self.stride);
                let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
                // SAFETY: the buffer is recording, and has reset this slot.
                unsafe { device.cmd_write_timestamp(buffer, stage, pool, slot) };
            }
        };
        if let Some(pool) = self.stamps {
            // SAFETY: the buffer is recording, and the pool has this many slots.
            unsafe { device.cmd_reset_query_pool(buffer, pool, 0, BATCH / self.stride + 1) };
        }
        commands.bind(self.kernel);
        commands.constant(case.rounds);
        stamp(0);
        for slot in 1..=count {
            commands.dispatch([case.groups, 1, 1]);
            stamp(slot);
            if case.barriers {
                commands.barrier();
            }
        }
        Ok(commands.end()?)
    }

    fn run(&mut self, commands: &Commands, case: Case) -> Result<Reply> {
        let (allocated, start) = (allocations::count(), Instant::now());
        let buffer = self.record(commands, case)?;
        let (allocated, recorded) = (allocations::count() - allocated, Instant::now());
        self.gpu.run(&[buffer])?;
        let each = |total: f64| total / f64::from(BATCH);
        Ok(Reply {
            wall_ns: each(recorded.elapsed().as_nanos() as f64),
            record_ns: each((recorded - start).as_nanos() as f64),
            allocations: each(allocated as f64),
            ..Default::default()
        })
    }

    fn repeat(&mut self, commands: &Commands, case: Case, time: Duration) -> Result<Vec<Reply>> {
        let start = Instant::now();
        let mut runs = Vec::new();
        while runs.is_empty() || start.elapsed() < time {
            runs.push(self.run(commands, case)?);
        }
        Ok(runs)
    }

    fn mean(&mut self, commands: &Commands, case: Case) -> Result<Reply> {
        let runs = self.repeat(commands, case, LONG_SAMPLE)?;
        let wall_ns = runs.iter().map(|run| run.wall_ns).sum::<f64>() / runs.len() as f64;
        Ok(Reply { wall_ns, ..Default::default() })
    }

    fn sample(&mut self, commands: &Commands, case: Case) -> Result<Reply> {
        let runs = self.repeat(commands, case, SAMPLE)?;
        Ok(Reply {
            wall_ns: median(runs.iter().map(|run| run.wall_ns)),
            record_ns: median(runs.iter().map(|run| run.record_ns)),
            allocations: median(runs.iter().map(|run| run.allocations)),
            ..Default::default()
        })
    }

    fn saturate(&mut self, case: Case, count: u32) -> Result<Reply> {
        let buffers =
            (0..count).map(|_| self.record(&self.commands()?, case)).collect::<Result<Vec<_>>>()?;
        let Gpu { device, queue, .. } = self.gpu;
        let start = Instant::now();
        // SAFETY: only this thread uses the queue, and each buffer is submitted once.
        unsafe {
            for buffer in buffers.chunks(1) {
                let batch = vk::SubmitInfo::default().command_buffers(buffer);
                device.queue_submit(*queue, &[batch], vk::Fence::null())?;
            }
        }
        self.await_queue(start, count * BATCH)
    }

    fn stream(&mut self, feed: Feed, count: u32) -> Result<Reply> {
        let Gpu { device, queue, .. } = self.gpu;
        let signalled = vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED);
        let mut ring = Vec::new();
        for _ in 0..if feed == Feed::InTurn { 1 } else { 3 } {
            // SAFETY: the device is alive.
            let fence = unsafe { device.create_fence(&signalled, None) };
            ring.push((self.commands()?, self.gpu.own(fence, ash::Device::destroy_fence)?));
        }
        let usage = if feed == Feed::Resubmitted { Usage::empty() } else { Usage::ONE_TIME_SUBMIT };
        let start = Instant::now();
        // SAFETY: only this thread uses the queue, and a buffer is touched only after its fence.
        unsafe {
            for (number, (commands, fence)) in ring.iter().cycle().take(count as usize).enumerate()
            {
                device.wait_for_fences(&[*fence], true, u64::MAX)?;
                device.reset_fences(&[*fence])?;
                if feed != Feed::Resubmitted || number < ring.len() {
                    self.fill(commands.begin(usage)?, TINY, STREAM_BATCH)?;
                }
                let buffers = [commands.buffer];
                let batch = vk::SubmitInfo::default().command_buffers(&buffers);
                device.queue_submit(*queue, &[batch], *fence)?;
            }
        }
        self.dispatches += u64::from(count * STREAM_BATCH);
        self.await_queue(start, count * STREAM_BATCH)
    }

    fn small_buffers(
        &mut self,
        commands: &Commands,
        buffers: u32,
        dispatches: u32,
    ) -> Result<Reply> {
        self.dispatches += u64::from(buffers * dispatches);
        let case = Case { barriers: false, ..TINY };
        self.in_turn(buffers, || {
            self.fill(commands.begin(Usage::ONE_TIME_SUBMIT)?, case, dispatches)
        })
    }

    fn frames(&mut self, commands: &Commands, frames: u32, runs: u32) -> Result<Reply> {
        self.draws += u64::from(frames * DRAWS);
        let canvas = Canvas::new(self.gpu, 1)?;
        let pipelines = [canvas.triangle("even")?, canvas.triangle("odd")?];
        let draw = || {
            for run in 0..runs {
                commands.bind_graphics(pipelines[run as usize % 2]);
                // SAFETY: the buffer is recording inside a pass, and has a pipeline.
                (0..DRAWS / runs)
                    .for_each(|_| unsafe { self.gpu.device.cmd_draw(commands.buffer, 3, 1, 0, 0) });
            }
        };
        self.in_turn(frames, || {
            canvas.in_pass(
                commands.begin(Usage::ONE_TIME_SUBMIT)?,
                vk::SubpassContents::INLINE,
                draw,
            );
            Ok(commands.end()?)
        })
    }

    /// The mean time to record a buffer, submit it and wait for its fence.
    fn in_turn(&self, count: u32, record: impl Fn() -> Result<vk::CommandBuffer>) -> Result<Reply> {
        let Gpu { device, queue, .. } = self.gpu;
        // SAFETY: only this thread uses the queue, and the buffer is touched only after its fence.
        unsafe {
            let fence = device.create_fence(&Default::default(), None);
            let (fence, start) = (self.gpu.own(fence, ash::Device::destroy_fence)?, Instant::now());
            let (mut recording, mut submitting) = (Duration::ZERO, Duration::ZERO);
            for _ in 0..count {
                let (begun, buffers, recorded) = (Instant::now(), [record()?], Instant::now());
                device.queue_submit(
                    *queue,
                    &[vk::SubmitInfo::default().command_buffers(&buffers)],
                    fence,
                )?;
                recording += recorded - begun;
                submitting += recorded.elapsed();
                device.wait_for_fences(&[fence], true, u64::MAX)?;
                device.reset_fences(&[fence])?;
            }
            let each = |all: Duration| all.as_nanos() as f64 / f64::from(count);
            let reply = self.await_queue(start, count)?;
            Ok(Reply { record_ns: each(recording), submit_ns: each(submitting), ..reply })
        }
    }

    /// Waits for `dispatches` whose submission began at `start`.
    fn await_queue(&self, start: Instant, dispatches: u32) -> Result<Reply> {
        // SAFETY: only this thread uses the queue.
        unsafe { self.gpu.device.queue_wait_idle(self.gpu.queue) }?;
        let wall_ns = start.elapsed().as_nanos() as f64 / f64::from(dispatches);
        Ok(Reply { wall_ns, ..Default::default() })
    }

    fn reach(&mut self, commands: &Commands, total: u64) -> Result<Reply> {
        while self.dispatches < total {
            self.run(commands, TINY)?;
        }
        Ok(Reply::default())
    }
}

/// Cores differ by more than the costs being measured, so every worker's main thread takes the same.
fn keep_to_one_core() {
    // SAFETY: all-zero is an empty set, and both calls are given its size.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
        let last = (0..libc::CPU_SETSIZE as usize).rfind(|&core| libc::CPU_ISSET(core, &cores));
        libc::CPU_ZERO(&mut cores);
        libc::CPU_SET(last.unwrap_or(0), &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores);
    }
}

fn peak_rss_kib() -> u64 {
    // SAFETY: `rusage` is plain numbers, and the call only fills it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss as u64
    }
}
