//! The zones of the Python package, for every API.
//!
//! CUDA finds them in the [`HostLog`], among NVTX's ranges. Any other back end calls [`launch`] on the
//! program's thread as it submits work, and keeps the result with that work. It then writes the work's
//! spans through [`InZones::write`], calls [`InZones::end`], and calls [`write_finished`] for its idle queues.

use super::attribution::{Executed, Extent, Ranges};
use super::log::{HostLog, Key, Thread, start_range};
use crate::budget::Budget;
use std::cell::Cell;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use warpglass_runtime::{Collector, PerProcess, Session, guard, lock, thread_id};
use warpglass_trace::{
    EventWriter, HostKind, HostNs, HostSpan, Interval, Kind, QueueId, Span, Ticks, Zones,
};

/// Whether the program has ever opened a zone. One that has not pays a load for each launch.
static IS_USED: AtomicBool = AtomicBool::new(false);

thread_local!(static CHANGES: Cell<u32> = const { Cell::new(0) });

/// Launches are ended by their back ends, and never expire.
const NEVER: HostNs = HostNs(u64::MAX);

#[derive(Default)]
struct State {
    ranges: Ranges,
    launches: u64,
    /// Zones that wait for the writer of their queue, since a span withdraws that queue's pending list.
    finished: Vec<Extent>,
    zones: Zones,
    /// For the zones on threads.
    writer: Option<EventWriter>,
}

// SAFETY: every `Rc` in `ranges` is shared only within it, so all its owners move together.
unsafe impl Send for State {}

fn state() -> MutexGuard<'static, State> {
    static STATE: PerProcess<Mutex<State>> = PerProcess::new();
    lock(STATE.get_or_init(Mutex::default))
}

/// The session, once a back end has started one.
fn session() -> Option<&'static Session> {
    static REGISTERED: PerProcess<()> = PerProcess::new();
    let session = Session::current()?;
    REGISTERED.get_or_init(|| session.register(Arc::new(Upkeep)));
    Some(session)
}

/// Opens a zone on this thread, and gives its number.
pub fn open(name: &[u8]) -> u64 {
    let (id, name) = (start_range(&[name]), String::from_utf8_lossy(name));
    IS_USED.store(true, Relaxed);
    CHANGES.set(changes().wrapping_add(1));
    guard(|| state().ranges.open(thread_id(), Key::Unique(id), &name, HostNs::now()));
    id
}

/// Closes a zone that [`open`] gave, on any thread.
pub fn close(id: u64) {
    CHANGES.set(changes().wrapping_add(1));
    guard(|| close_range(Key::Unique(id)));
}

/// How often this thread has opened or closed a zone. A back end that joins several calls into one
/// launch begins another when this changes.
#[inline]
pub fn changes() -> u32 {
    // Inlined, the thread's storage would be looked up either way.
    #[inline(never)]
    fn look_up() -> u32 {
        CHANGES.get()
    }
    if IS_USED.load(Relaxed) { look_up() } else { 0 }
}

fn close_range(key: Key) {
    // Whoever reads the log writes the zone on its thread, and before a session only CUDA ever may.
    let session = session().filter(|_| HostLog::get().take_back(key));
    if session.is_none() {
        HostLog::get().close(key);
    }
    let State { ranges, zones, writer, .. } = &mut *state();
    if let Some(settings) = Session::current().map(Session::settings).filter(|it| it.stands_by()) {
        ranges.check_whole(key, |since| !settings.has_stood_by_since(since));
    }
    let Some((closed, session)) = ranges.close(thread_id(), key, zones).zip(session) else {
        return;
    };
    let (time, settings) = (Interval::new(closed.since, HostNs::now()), session.settings());
    let is_touched = settings.in_window(time.start) || settings.in_window(time.end);
    if is_touched && !settings.stood_by_at(time.start) {
        let mut span = HostSpan::new(HostKind::Zone, &closed.name, closed.thread, time);
        span.zones = zones;
        let writer = writer.get_or_insert_with(|| session.stream().writer());
        writer.host(&span);
        writer.flush();
    }
}

/// A launch that lies in zones. They get their times on the GPU once all their launches have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InZones(NonZeroU64);

/// Notes that this thread launches work, if it has any zones open.
#[inline]
pub fn launch() -> Option<InZones> {
    IS_USED.load(Relaxed).then(note_launch)?
}

#[inline(never)]
fn note_launch() -> Option<InZones> {
    let session = session()?;
    if Budget::from_env().is_some() {
        let message =
            "Under --budget, Python's zones are timed only on their threads, except for CUDA.";
        session.stream().note("budget-zones", message);
        return None;
    }
    let (mut state, thread) = (state(), Thread { id: thread_id(), is_autograd: false });
    state.launches += 1;
    let number = state.launches;
    state.ranges.launch(thread, number, NEVER, None);
    NonZeroU64::new(number).filter(|_| state.ranges.launches.contains_key(&number)).map(InZones)
}

impl InZones {
    /// Writes a span of this launch, with the launch's zones round those that it has already.
    pub fn write(self, span: &Span<'_, Ticks>, writer: &mut EventWriter) {
        let State { ranges, zones, .. } = &mut *state();
        let (launch, queue, time) = (self.0.get(), span.queue, span.time);
        // A label, or a command buffer whose commands have spans, holds no work of its own.
        if span.kind == Kind::Zone {
            ranges.zones_of_launch(launch, zones);
        } else if span.kind == Kind::Submit && span.members.is_empty() {
            zones.truncate(0);
        } else {
            ranges.attribute(
                &Executed { launch, node: None, is_alone: false, queue, time },
                NEVER,
                zones,
            );
        }
        span.zones.iter().for_each(|name| _ = zones.push(name));
        let mut span = *span;
        span.zones = zones;
        writer.span(&span);
    }

    /// Comes directly after the launch's last span on `queue`, or in place of its spans.
    pub fn end(self, queue: QueueId, writer: &mut EventWriter) {
        self.abandon();
        write_finished(queue, writer);
    }

    /// Ends a launch that never ran, or is not to be written.
    pub fn abandon(self) {
        state().ranges.launches.remove(&self.0.get());
    }
}

/// Writes the zones of `queue` that are complete. Call it only where a span may be written.
#[inline]
pub fn write_finished(queue: QueueId, writer: &mut EventWriter) {
    if IS_USED.load(Relaxed) {
        let State { ranges, finished, .. } = &mut *state();
        finished.extend(ranges.take_finished());
        for extent in finished.extract_if(.., |extent| extent.queue == queue) {
            let mut span = Span::new(queue, Kind::Zone, None, extent.time);
            span.zones = &extent.zones;
            writer.span(&span);
        }
    }
}

struct Upkeep;

impl Collector for Upkeep {
    fn poll(&self) -> bool {
        state().ranges.settle(HostNs(0));
        true
    }

    fn finish(&self) {}

    fn begin_window(&self) {
        let mut state = state();
        state.ranges.forget_work();
        state.finished.clear();
    }
}
