//! What the hooks know about this process's queues and kernels.

use crate::ffi::{self, Info, Object, Table};
use crate::harvest::Harvest;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};
use warpglass_runtime::{Collector, PerProcess, Session, lock, thread_id};
use warpglass_trace::{
    Api, Device, DeviceId, HostKind, HostNs, HostSpan, Interval, Kernel, KernelId, Kind, Launch,
    NameSource, Queue, QueueId,
};

/// The collector is woken early when a queue has this many new commands.
const BACKLOG: usize = 16_384;

/// Reading events while the program launches at full speed slows both, for they share the driver's
/// locks. So a `clFinish` that ends a burst of this many commands reads them itself, and the collector
/// then leaves the next burst alone for a while.
const BURST: usize = 256;
const BURST_PAUSE_NS: u64 = 50_000_000;

/// How long a thread of the program waits for the collector to finish its round.
const PATIENCE: Duration = Duration::from_millis(500);

static RECORDER: PerProcess<Option<Arc<Recorder>>> = PerProcess::new();

/// What a command is called.
#[derive(Clone, Copy)]
pub enum Name {
    Kernel(Object),
    Command(Kind, &'static str),
}

/// A command whose event we hold a reference to.
pub struct Command {
    pub event: Object,
    pub kind: Kind,
    pub kernel: KernelId,
    pub launch: Launch,
    pub function: &'static str,
    pub call: Interval<HostNs>,
    pub thread: u32,
    pub submission: u64,
}

/// A command queue's place in the trace.
pub struct Track {
    pub id: QueueId,
    pub device: DeviceId,
    pub table: &'static Table,
    pub in_order: bool,
    pub profiled: bool,
    /// Commands that the collector has not seen yet.
    pub fresh: Mutex<Vec<Command>>,
}

/// What the program asked of a queue on which we switched profiling on.
#[derive(Clone)]
pub struct Disguise {
    /// Its list of properties with the closing zero; empty if it gave none.
    pub properties: Vec<u64>,
}

/// Entries outlive their objects, as a queue's events may, and go when the handle is used again.
#[derive(Default)]
struct Objects {
    queues: FxHashMap<Object, (Arc<Track>, Option<Disguise>)>,
    kernels: FxHashMap<Object, KernelId>,
    commands: FxHashMap<&'static str, KernelId>,
    tracks_made: u32,
}

/// What the collector has not seen yet, apart from commands.
#[derive(Default)]
pub struct Inbox {
    pub tracks: Vec<Arc<Track>>,
    pub calls: Vec<HostSpan<'static>>,
}

pub struct Recorder {
    pub session: &'static Session,
    objects: RwLock<Objects>,
    /// How many references the program holds to each context, beyond its first.
    retained: Mutex<FxHashMap<Object, u64>>,
    inbox: Mutex<Inbox>,
    harvest: Mutex<Harvest>,
    submissions: AtomicU64,
    /// The host time at which the last burst was read.
    burst_read: AtomicU64,
    finished: AtomicBool,
}

impl Recorder {
    /// This process's recorder. The first call must come after the drivers have been loaded.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        let recorder = RECORDER.get().unwrap_or_else(|| RECORDER.get_or_init(Self::start));
        recorder.as_deref()
    }

    #[inline]
    pub fn existing() -> Option<&'static Self> {
        RECORDER.get()?.as_deref()
    }

    fn start() -> Option<Arc<Self>> {
        let session = Session::for_api(Api::OpenCl)?;
        let recorder = Arc::new(Self {
            session,
            objects: RwLock::default(),
            retained: Mutex::default(),
            inbox: Mutex::default(),
            harvest: Mutex::new(Harvest::new(session.stream().writer())),
            submissions: AtomicU64::new(1),
            burst_read: AtomicU64::new(0),
            finished: AtomicBool::new(false),
        });
        session.register(recorder.clone());
        Some(recorder)
    }

    /// Whether a call made at `time` is to be recorded.
    #[inline]
    pub fn wants(&self, time: HostNs) -> bool {
        self.session.settings().in_window(time) && !self.finished.load(Ordering::Relaxed)
    }

    fn objects(&self) -> RwLockReadGuard<'_, Objects> {
        self.objects.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn objects_mut(&self) -> RwLockWriteGuard<'_, Objects> {
        self.objects.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a queue its track.
    ///
    /// # Safety
    /// `queue` is alive and belongs to `table`.
    pub unsafe fn add_queue(
        &self,
        table: &'static Table,
        queue: Object,
        disguise: Option<Disguise>,
    ) {
        // SAFETY: the caller's promise; a queue keeps its device alive.
        let (device, properties) = unsafe {
            let device = table.get(Info::Queue, queue, ffi::QUEUE_DEVICE).unwrap_or_default();
            let properties = table.get::<u64>(Info::Queue, queue, ffi::QUEUE_PROPERTIES);
            (describe(table, device), properties.unwrap_or_default())
        };
        let stream = self.session.stream();
        let device = stream.device(device);
        let in_order = properties & ffi::QUEUE_OUT_OF_ORDER == 0;
        let profiled = properties & ffi::QUEUE_PROFILING != 0;
        let mut objects = self.objects_mut();
        let track = match objects.queues.remove(&queue) {
            // A program that makes a queue for each job gets a few tracks, not one for each.
            Some((old, _))
                if (old.device, old.in_order, old.profiled) == (device, in_order, profiled) =>
            {
                old
            }
            _ => {
                let order = if in_order { "" } else { " (out of order)" };
                let name = format!("queue {}{order}", objects.tracks_made);
                objects.tracks_made += 1;
                let id = stream.queue(Queue::new(device, Api::OpenCl, name, None));
                let fresh = Mutex::default();
                let track = Arc::new(Track { id, device, table, in_order, profiled, fresh });
                lock(&self.inbox).tracks.push(track.clone());
                track
            }
        };
        objects.queues.insert(queue, (track, disguise));
    }

    pub fn disguise(&self, queue: Object) -> Option<Disguise> {
        self.objects().queues.get(&queue)?.1.clone()
    }

    pub fn is_disguised(&self, queue: Object) -> bool {
        self.objects().queues.get(&queue).is_some_and(|(_, disguise)| disguise.is_some())
    }

    pub fn retain_context(&self, context: Object) {
        *lock(&self.retained).entry(context).or_default() += 1;
    }

    /// Before the program's last release, lets go of our events, which would keep the context alive.
    pub fn release_context(&self, context: Object) {
        let mut retained = lock(&self.retained);
        if let Some(count @ 1..) = retained.get_mut(&context) {
            *count -= 1;
        } else {
            retained.remove(&context);
            drop(retained);
            self.settle(|_| ());
        }
    }

    /// Forgets the names of earlier kernels that had these handles.
    pub fn forget_kernels(&self, kernels: &[Object]) {
        let mut objects = self.objects_mut();
        for kernel in kernels {
            objects.kernels.remove(kernel);
        }
    }

    /// Takes over a reference to `event`, which a call of `function` made during `call`.
    ///
    /// # Safety
    /// `queue`, `event` and any kernel in `name` are alive and belong to `table`.
    #[inline]
    pub unsafe fn add_command(
        &self,
        table: &'static Table,
        (queue, event): (Object, Object),
        (function, call): (&'static str, Interval<HostNs>),
        (name, launch): (Name, Launch),
    ) {
        loop {
            let objects = self.objects();
            let (kind, kernel) = match name {
                Name::Kernel(kernel) => (Kind::Dispatch, objects.kernels.get(&kernel)),
                Name::Command(kind, name) => (kind, objects.commands.get(name)),
            };
            if let (Some((track, _)), Some(&kernel)) = (objects.queues.get(&queue), kernel) {
                let submission = self.submissions.fetch_add(1, Ordering::Relaxed);
                let thread = thread_id();
                let mut fresh = lock(&track.fresh);
                fresh.push(Command {
                    event,
                    kind,
                    kernel,
                    launch,
                    function,
                    call,
                    thread,
                    submission,
                });
                if fresh.len() == BACKLOG {
                    self.session.wake();
                }
                return;
            }
            drop(objects);
            // SAFETY: the caller's promise.
            unsafe { self.introduce(table, queue, name) };
        }
    }

    #[cold]
    unsafe fn introduce(&self, table: &'static Table, queue: Object, name: Name) {
        if !self.objects().queues.contains_key(&queue) {
            // SAFETY: the caller's promise.
            unsafe { self.add_queue(table, queue, None) };
        }
        let stream = self.session.stream();
        match name {
            Name::Kernel(kernel) => {
                // SAFETY: the caller's promise.
                let name = unsafe { table.text(Info::Kernel, kernel, ffi::KERNEL_FUNCTION_NAME) };
                let id = stream.kernel(Kernel::new(Kind::Dispatch, name, NameSource::EntryPoint));
                self.objects_mut().kernels.insert(kernel, id);
            }
            Name::Command(kind, name) => {
                let id = stream.kernel(Kernel::new(kind, name, NameSource::Command));
                self.objects_mut().commands.insert(name, id);
            }
        }
    }

    /// Records a call of `function` that began at `start` and has just returned.
    pub fn add_call(&self, kind: HostKind, function: &'static str, start: HostNs) {
        if self.wants(start) {
            let call = Interval::new(start, HostNs::now());
            lock(&self.inbox).calls.push(HostSpan::new(kind, function, thread_id(), call));
        }
    }

    /// Comes after a `clFinish` of `queue`.
    pub fn read_burst(&self, queue: Object) {
        let fresh = self.objects().queues.get(&queue).map(|(track, _)| lock(&track.fresh).len());
        if fresh >= Some(BURST) && self.harvest.try_lock().is_ok() {
            self.burst_read.store(HostNs::now().0, Ordering::Relaxed);
            self.settle(|_| ());
        }
    }

    /// Lets go of every finished event, and with it of its queue and context, then runs `inspect`
    /// while no more are let go.
    ///
    /// Gives up rather than deadlock: a driver may call the program back from inside a harvest, or
    /// while holding a lock that the harvest needs.
    pub fn settle<R>(&self, inspect: impl FnOnce(&mut Harvest) -> R) -> Option<R> {
        thread_local!(static HARVESTING: Cell<bool> = const { Cell::new(false) });
        let mut since = None;
        let mut harvest = loop {
            if HARVESTING.get() || self.finished.load(Ordering::Relaxed) {
                return None;
            }
            match self.harvest.try_lock() {
                Ok(harvest) => break harvest,
                Err(_) if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                    return None;
                }
                Err(_) => std::thread::sleep(Duration::from_micros(50)),
            }
        };
        HARVESTING.set(true);
        let inbox = std::mem::take(&mut *lock(&self.inbox));
        harvest.gather(inbox, self.session.stream());
        let result = inspect(&mut harvest);
        HARVESTING.set(false);
        Some(result)
    }
}

impl Collector for Recorder {
    fn poll(&self) -> bool {
        if HostNs::now().since(HostNs(self.burst_read.load(Ordering::Relaxed))) > BURST_PAUSE_NS {
            self.settle(|_| ());
        }
        !self.finished.load(Ordering::Relaxed)
    }

    fn finish(&self) {
        // A round with a long backlog may outlast one try.
        let close = |harvest: &mut Harvest| {
            self.finished.store(true, Ordering::Relaxed);
            harvest.abandon();
        };
        (0..20).find_map(|_| self.settle(close));
    }
}

unsafe fn describe(table: &Table, device: Object) -> Device {
    // SAFETY: the caller gives a live device, or null, which the driver refuses.
    unsafe {
        let uuid = table.get::<[u8; 16]>(Info::Device, device, ffi::DEVICE_UUID);
        Device {
            name: table.text(Info::Device, device, ffi::DEVICE_NAME),
            driver: table.text(Info::Device, device, ffi::DRIVER_VERSION),
            uuid: uuid.map(Device::format_uuid).unwrap_or_default(),
            ..Device::default()
        }
    }
}
