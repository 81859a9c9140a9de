//! All our state for one device.

use crate::capture::Capture;
use crate::counters::Counters;
use crate::frames::{Frames, Presented};
use crate::gpu::Gpu;
use crate::handle_map::HandleMap;
use crate::lines::Lines;
use crate::modes::Modes;
use crate::names::Names;
use crate::queue::Queue;
use crate::recording::Registry;
use crate::results::{BLOCK_BYTES, Cells, Slots};
use crate::sampler::Sampler;
use crate::shader_clocks::ShaderClocks;
use ash::vk::{self, Handle};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use warpglass_recorder::draw_sampler::DrawSampler;
use warpglass_recorder::{Allocations, HostCall, Inbox};
use warpglass_runtime::{Detail, PerProcess, Session, lock};
use warpglass_trace::{HostNs, KernelId};

/// The collector is woken early when this many host events wait.
const HOST_BACKLOG: usize = 1 << 12;

pub struct Profiler {
    pub session: &'static Session,
    pub numbering: &'static Numbering,
    pub detail: Detail,
    pub gpu: Gpu,
    pub names: Names,
    pub registry: Registry,
    pub slots: Slots,
    pub cells: Cells,
    pub shader_clocks: Option<ShaderClocks>,
    pub lines: Option<Lines>,
    pub counters: Option<Box<Counters>>,
    pub sampler: Option<Sampler>,
    pub draw_sampler: Option<DrawSampler>,
    pub capture: Option<Capture>,
    /// Commands that the collector had no room for, since its last round.
    pub dropped_commands: AtomicU64,
    pub render_passes: HandleMap<RenderPass>,
    /// The size of a texel block of each image whose format has one.
    pub images: HandleMap<crate::formats::TexelBlock>,
    /// The program's allocations, buffers and images.
    pub memory: Allocations,
    pub queues: Mutex<Vec<Arc<Queue>>>,
    queues_by_handle: HandleMap<Arc<Queue>>,
    pub host_events: Inbox<Vec<HostEvent>>,
}

#[derive(Clone, Default)]
pub struct RenderPass {
    pub name: Option<KernelId>,
    pub subpasses: u32,
    /// A hash of its attachments' descriptions.
    pub attachments: u32,
    /// Whether its dependencies make it wait for earlier work, and later work wait for it.
    pub waits: (bool, bool),
    /// Whether each subpass has a depth or stencil attachment.
    pub has_depth: Arc<[bool]>,
    /// The number of views of each subpass, under multiview.
    pub subpass_views: Option<Arc<[u32]>>,
}

#[derive(Clone, Copy)]
pub enum HostEvent {
    Submit { call: HostCall, queue: usize, number: u64 },
    Call(HostCall),
    Frame { queue: usize, frame: Presented, ended: HostNs },
}

/// The numbering of submissions and frames, which all of a process's devices share.
pub struct Numbering {
    submissions: AtomicU64,
    runs: AtomicU64,
    pub frames: &'static Frames,
}

impl Numbering {
    fn new() -> Self {
        Self {
            submissions: AtomicU64::new(0),
            runs: AtomicU64::new(0),
            frames: Frames::of_process(),
        }
    }

    pub fn next_submission(&self, now: HostNs) -> u64 {
        let earlier = self.submissions.fetch_add(1, Relaxed);
        if earlier == 0 {
            self.frames.set_first_submission(now);
        }
        earlier + 1
    }

    pub fn next_run(&self) -> u64 {
        self.runs.fetch_add(1, Relaxed)
    }
}

impl Profiler {
    pub fn new(session: &'static Session, gpu: Gpu, modes: Modes) -> Self {
        static NUMBERING: PerProcess<Numbering> = PerProcess::new();
        let Modes { detail, shader_clocks, counters, sampler, draw_sampler, capture } = modes;
        Self {
            shader_clocks,
            lines: Lines::of(session, &gpu),
            counters,
            sampler,
            draw_sampler,
            capture,
            dropped_commands: AtomicU64::new(0),
            session,
            numbering: NUMBERING.get_or_init(Numbering::new),
            detail,
            names: Names::new(session.stream(), gpu.identities),
            gpu,
            registry: Registry::default(),
            slots: Slots::new(),
            cells: Cells::new(BLOCK_BYTES),
            render_passes: HandleMap::default(),
            images: HandleMap::default(),
            memory: Allocations::new(session),
            queues: Mutex::default(),
            queues_by_handle: HandleMap::default(),
            host_events: Inbox::new(HOST_BACKLOG),
        }
    }

    pub fn add_queue(&self, handle: vk::Queue, family_index: u32, index_in_family: u32) {
        let mut queues = lock(&self.queues);
        if handle.is_null() || self.queue(handle).is_some() {
            return;
        }
        let family = self.gpu.family(family_index);
        let alike = self
            .gpu
            .families
            .iter()
            .take(family_index as usize)
            .filter(|other| other.role() == family.role());
        let number = alike.map(|other| other.queues).sum::<u32>() + index_in_family;
        let queue = Arc::new(Queue {
            handle,
            index: queues.len(),
            family_index,
            family,
            name: Mutex::new(format!("{} {number}", family.role())),
            submitter: Mutex::default(),
            handoff: Mutex::default(),
        });
        self.queues_by_handle.insert(handle.as_raw(), Arc::clone(&queue));
        queues.push(queue);
    }

    pub fn queue(&self, handle: vk::Queue) -> Option<Arc<Queue>> {
        self.queues_by_handle.get(handle.as_raw())
    }

    /// Destroys our objects.
    ///
    /// # Safety
    /// The device is idle, and nothing is collected any more.
    pub unsafe fn destroy(&self) {
        self.memory.clear();
        // SAFETY: as the caller promises.
        unsafe {
            lock(&self.queues)
                .iter()
                .for_each(|queue| lock(&queue.submitter).copier.destroy(&self.gpu));
            self.counters.iter().for_each(|counters| counters.destroy());
            self.slots.destroy(&self.gpu);
            self.cells.destroy(&self.gpu);
            self.shader_clocks.iter().for_each(|clocks| clocks.destroy(&self.gpu));
            self.lines.iter().for_each(|lines| lines.destroy(&self.gpu));
        }
    }
}
