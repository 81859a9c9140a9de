//! The state that the hooks and the collector of a process share.

use super::message::Message;
use super::names::{self, Names};
use super::open_buffers::OpenBuffers;
use super::queue::QueueState;
use super::recording::SLOTS;
use super::submissions::Submissions;
use super::tag::Tag;
use crate::{Device, Gpu, Method, PassKind, Queue};
use objc2_metal::MTLCommandQueue;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use warpglass_recorder::budget::Budget;
use warpglass_recorder::counters::Request;
use warpglass_recorder::{Allocations, Inbox};
use warpglass_runtime::{Detail, PerProcess, Session, has_faulted, lock, settings};

/// The collector is woken early once this many messages wait, so that samples are soon reused.
const WAKE_AT: usize = 64;

pub static PROFILER: PerProcess<Option<Profiler>> = PerProcess::new();
static QUEUES: Tag<QueueState> = Tag::new();

pub struct Profiler {
    pub session: &'static Session,
    pub counters: Option<Request>,
    pub budget: Option<&'static Budget>,
    /// Whether a sample inside an encoder waits for the commands before it.
    pub barriers: bool,
    pub names: Names,
    pub memory: Allocations,
    gpus: Mutex<Vec<Arc<Gpu>>>,
    queues: AtomicUsize,
    pub open: OpenBuffers,
    pub submissions: Submissions,
    pub inbox: Inbox<Vec<Message>>,
}

/// The profiler, while there is anything for hooks to do.
#[inline]
pub fn profiler() -> Option<&'static Profiler> {
    PROFILER.get()?.as_ref().filter(|_| !has_faulted())
}

impl Profiler {
    pub fn new(session: &'static Session) -> Self {
        Self {
            session,
            counters: Request::from_env(),
            budget: Budget::from_env(),
            barriers: settings::METAL_BARRIERS.get().unwrap_or(true),
            names: Names::new(session.stream()),
            memory: Allocations::new(session),
            gpus: Mutex::default(),
            queues: AtomicUsize::new(0),
            open: OpenBuffers::default(),
            submissions: Submissions::default(),
            inbox: Inbox::new(WAKE_AT),
        }
    }

    pub fn note(&self, code: &str, message: &str) {
        self.session.stream().note(code, message);
    }

    #[inline]
    pub fn queue(&self, queue: &Queue) -> &'static QueueState {
        QUEUES.get(queue.as_ref()).unwrap_or_else(|| self.add_queue(queue))
    }

    #[cold]
    fn add_queue(&self, queue: &Queue) -> &'static QueueState {
        let (device, mut gpus) = (queue.device(), lock(&self.gpus));
        if let Some(known) = QUEUES.get(queue.as_ref()) {
            return known;
        }
        let gpu = gpus.iter().find(|gpu| gpu.is(&device)).cloned().unwrap_or_else(|| {
            gpus.push(self.examine(&device));
            Arc::clone(&gpus[gpus.len() - 1])
        });
        let number = self.queues.fetch_add(1, Ordering::Relaxed);
        let label = names::label(queue.as_ref());
        let state = Box::leak(Box::new(QueueState { gpu, number, label }));
        QUEUES.set(queue.as_ref(), state);
        state
    }

    fn examine(&self, device: &Device) -> Arc<Gpu> {
        let wanted = self.counters.as_ref().map_or(&[][..], |request| &request.wanted);
        let gpu = Gpu::new(device, SLOTS, wanted).unwrap_or_else(|problem| {
            self.note("counters-unavailable", &format!("Metal: {problem}."));
            Gpu::without_counters(device, SLOTS)
        });
        if !gpu.takes_samples() {
            let name = gpu.describe().name;
            let has_events = gpu.method(PassKind::Compute) == Method::Events;
            let result = match self.session.settings().detail {
                Detail::Command if has_events => {
                    "encoders are timed by when the host hears of shared events, which is approximate"
                }
                _ if has_events => {
                    "only whole command buffers are timed. --detail command times encoders roughly"
                }
                _ => "only whole command buffers are timed",
            };
            let message = format!("{name} has no counter sampling, so {result}.");
            self.note("no-counter-sampling", &message);
        }
        gpu
    }
}
