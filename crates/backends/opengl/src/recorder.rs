//! The recording of one process: its contexts, and the collector that empties them.

use crate::attach::keeping_dlerror;
use crate::capture;
use crate::context::{Context, ShareGroup};
use crate::driver::Driver;
use crate::hooks;
use crate::memory::Memory;
use crate::names::Names;
use crate::programs::Programs;
use crate::writer::Writer;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use warpglass_capture::Monitor;
use warpglass_recorder::budget::Budget;
use warpglass_recorder::frames::{Frames, Mode, Presented, SwapchainKey};
use warpglass_recorder::lines::CodeWriter;
use warpglass_recorder::{HostCall, Inbox};
use warpglass_runtime::{Collector, Detail, Generation, PerProcess, Session, lock, settings};
use warpglass_trace::{
    Api, ClockId, EventWriter, Frame, HostKind, HostNs, Interval, Missing, Queue, QueueId,
};

/// The collector is woken early when this many calls are unwritten.
const BACKLOG: usize = 16_384;

static RECORDER: PerProcess<Option<Arc<Recorder>>> = PerProcess::new();

pub type SharedContext = Arc<Mutex<Context>>;

pub struct Recorder {
    pub session: &'static Session,
    pub generation: Generation,
    pub detail: Detail,
    pub budget: Option<&'static Budget>,
    pub monitor: Option<&'static Monitor>,
    /// Under `--lines`, the shaders' sources that have been written.
    pub sources: Option<Mutex<CodeWriter>>,
    pub frames: &'static Frames,
    pub names: Names,
    /// By the handle of each context that has not been destroyed.
    contexts: Mutex<FxHashMap<usize, Known>>,
    /// The contexts that the collector has yet to learn of.
    new_writers: Mutex<Vec<Writer>>,
    host_events: Inbox<Vec<HostEvent>>,
    collection: Mutex<Collection>,
    submissions: AtomicU64,
    /// How many have been defined, and the last of them.
    queues: Mutex<(u32, Option<QueueId>)>,
}

struct Known {
    display: usize,
    shared: Arc<ShareGroup>,
    /// Set once it has been current.
    context: Option<SharedContext>,
}

enum HostEvent {
    Call(HostCall),
    Submission(HostCall, QueueId, u64),
    Frame(Frame),
}

struct Collection {
    events: EventWriter,
    host_events: Vec<HostEvent>,
    writers: Vec<Writer>,
}

impl Recorder {
    /// This process's recorder. The first call must come after the driver has been loaded.
    pub fn get() -> Option<&'static Self> {
        RECORDER.get_or_init(|| keeping_dlerror(Self::start).flatten()).as_deref()
    }

    pub fn existing() -> Option<&'static Self> {
        RECORDER.get()?.as_deref()
    }

    fn start() -> Option<Arc<Self>> {
        let session = Session::for_api(Api::OpenGl)?;
        let events = session.stream().writer();
        let recorder = Arc::new(Self {
            session,
            generation: Generation::current(),
            detail: session.settings().detail,
            budget: Budget::from_env(),
            monitor: capture::monitor(session),
            sources: (settings::LINES.get() == Some(true))
                .then(|| Mutex::new(CodeWriter::new(session.settings(), HostNs::now()))),
            frames: Frames::of_process(),
            names: Names::new(session.stream()),
            contexts: Mutex::default(),
            new_writers: Mutex::default(),
            host_events: Inbox::new(BACKLOG),
            collection: Mutex::new(Collection {
                events,
                host_events: Vec::new(),
                writers: Vec::new(),
            }),
            submissions: AtomicU64::new(0),
            queues: Mutex::default(),
        });
        session.register(recorder.clone());
        Some(recorder)
    }

    /// Learns of a new context, which shares its objects with `sibling` unless that is 0.
    pub fn add_context(&self, handle: usize, display: usize, sibling: usize) {
        let mut contexts = lock(&self.contexts);
        let shared = contexts.get(&sibling).map(|known| Arc::clone(&known.shared));
        let shared = shared.unwrap_or_else(|| self.new_share_group());
        contexts.insert(handle, Known { display, shared, context: None });
    }

    fn new_share_group(&self) -> Arc<ShareGroup> {
        Arc::new(ShareGroup { programs: Programs::default(), memory: Memory::new(self.session) })
    }

    /// The context that has just been made current. `driver` is called if that is its first time.
    pub fn context(
        &'static self,
        handle: usize,
        display: usize,
        driver: impl FnOnce() -> Option<Driver>,
    ) -> Option<SharedContext> {
        let new = || Known { display, shared: self.new_share_group(), context: None };
        let shared = match lock(&self.contexts).entry(handle).or_insert_with(new) {
            Known { context: Some(context), .. } => return Some(Arc::clone(context)),
            Known { shared, .. } => Arc::clone(shared),
        };
        let driver = driver()?;
        let (clock, context) =
            (driver.clock(), Arc::new(Mutex::new(Context::new(self, handle, driver, shared))));
        lock(&self.contexts)
            .entry(handle)
            .and_modify(|known| known.context = Some(Arc::clone(&context)));
        lock(&self.new_writers).push(Writer::new(self, Arc::clone(&context), &clock));
        Some(context)
    }

    pub fn define_queue(&self, driver: &Driver) -> (QueueId, ClockId) {
        let (stream, (count, last)) = (self.session.stream(), &mut *lock(&self.queues));
        let (clock, device) = (stream.clock(driver.clock()), stream.device(driver.device.clone()));
        *count += 1;
        let queue = Queue::new(device, Api::OpenGl, format!("context {count}"), Some(clock));
        (*last.insert(stream.queue(queue)), clock)
    }

    /// Forgets the contexts whose handle and display `are_gone`. One that is current lives on until
    /// its thread lets it go.
    pub fn remove_contexts(&self, are_gone: impl Fn(usize, usize) -> bool) {
        lock(&self.contexts).retain(|&handle, known| !are_gone(handle, known.display));
    }

    pub fn is_known(&self, handle: usize) -> bool {
        lock(&self.contexts).contains_key(&handle)
    }

    pub fn next_submission(&self, now: HostNs) -> u64 {
        let earlier = self.submissions.fetch_add(1, Relaxed);
        if earlier == 0 {
            self.frames.set_first_submission(now);
        }
        earlier + 1
    }

    pub fn add_submission(&self, call: HostCall, queue: QueueId, number: u64) {
        self.host_events.push(HostEvent::Submission(call, queue, number));
    }

    /// Records a call of `function` that began at `start` and has just returned.
    pub fn add_call(&self, kind: HostKind, function: &'static str, start: HostNs) {
        let call = HostCall::returned(self.session, kind, function, start);
        call.map(|call| self.host_events.push(HostEvent::Call(call)));
    }

    /// Ends a frame. GLX lets a thread swap without a context, and so without a `queue`.
    pub fn add_frame(&self, window: SwapchainKey, mode: Mode, queue: Option<QueueId>, now: HostNs) {
        let Presented { swapchain, index, started, .. } =
            self.frames.present(self.session.stream(), window, mode, now);
        if let Some(queue) = queue.or_else(|| lock(&self.queues).1)
            && self.session.settings().in_window(now)
            && !self.session.settings().stood_by_at(started)
        {
            let time = Interval::new(started, now);
            self.host_events.push(HostEvent::Frame(Frame { queue, swapchain, index, time }));
        }
    }

    fn collect(&self, is_final: bool) {
        let Collection { events, host_events, writers } = &mut *lock(&self.collection);
        self.host_events.take(host_events, self.session.stream());
        for event in &*host_events {
            match event {
                HostEvent::Call(call) => events.host(&call.span()),
                &HostEvent::Submission(call, queue, number) => {
                    events.host(&call.submit_span(Some(queue), number))
                }
                HostEvent::Frame(frame) => events.frame(frame),
            }
        }
        writers.append(&mut lock(&self.new_writers));
        writers.retain_mut(|writer| {
            // Neither the table nor a thread has the context any more.
            let is_gone = Arc::strong_count(&writer.context) == 1;
            if is_gone {
                lock(&writer.context).abandon(Missing::Unread);
            }
            writer.write(events, is_final || is_gone);
            if is_gone {
                writer.close_zones(events);
            }
            !is_gone
        });
        events.flush();
    }
}

impl Collector for Recorder {
    fn poll(&self) -> bool {
        self.collect(false);
        self.budget.inspect(|budget| budget.review());
        true
    }

    fn flush(&self) {
        self.collect(true);
    }

    fn finish(&self) {
        // Work that is listed as in flight would read like a hang.
        self.collect(false);
        let give_up = |writer: &Writer| lock(&writer.context).timer.abandon(Missing::Unread);
        lock(&self.collection).writers.iter().for_each(give_up);
        self.collect(true);
        let Collection { events, writers, .. } = &mut *lock(&self.collection);
        writers.iter_mut().for_each(|writer| writer.close_zones(events));
        events.flush();
        self.budget.inspect(|budget| budget.note(self.session.stream()));
        self.monitor.inspect(|monitor| hooks::unrecorded(|| monitor.finish()));
    }

    fn has_pending(&self) -> bool {
        lock(&self.collection).writers.iter().any(Writer::has_pending)
    }
}
