//! `record --tracy`: feeds a Tracy viewer from this process, so the program holds none of Tracy.
//!
//! Tracy stamps a frame mark with the moment it is made, and events get here late. So the whole
//! timeline is shown with a fixed delay, and each mark is made that long after its present.

use super::live::Listener;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use warpglass_trace::{Api, Catalog, Event, HostKind, HostNs, Kind, QueueId, Span};
use warpglass_tracy::{Feed, Site, TimelineId, Tracy};

/// The timeline's delay. It is longer than an event takes to reach the trace and be read from it.
const DELAY_NS: u64 = 500_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Timeline {
    Queue(QueueId),
    Frames(QueueId),
    Thread(u32),
}

/// Starts Tracy on the thread that follows the trace, since that takes a while.
pub struct TracyListener {
    program_started: HostNs,
    session: Option<Option<Session>>,
}

struct Session {
    feed: Feed,
    delay_ns: u64,
    timelines: HashMap<(usize, Timeline), TimelineId>,
    /// Tracy has one main set of frames, which goes to the first queue that presents.
    presenter: Option<(usize, QueueId)>,
    marks: Sender<HostNs>,
    marker: JoinHandle<()>,
}

impl TracyListener {
    pub fn new() -> Self {
        Self { program_started: HostNs::now(), session: None }
    }

    fn session(&mut self) -> Option<&mut Session> {
        self.session.get_or_insert_with(|| Session::start(self.program_started)).as_mut()
    }
}

impl Session {
    fn start(program_started: HostNs) -> Option<Self> {
        // SAFETY: `record` has one listener, and nothing else in this command uses Tracy.
        let tracy = Arc::new(unsafe { Tracy::start() }?);
        let delay_ns = DELAY_NS + HostNs::now().since(program_started);
        let feed = Feed::new(Arc::clone(&tracy), delay_ns);
        let (marks, due_times) = mpsc::channel::<HostNs>();
        let marker = thread::spawn(move || {
            for due in due_times.iter().filter(|_| tracy.is_connected()) {
                thread::sleep(Duration::from_nanos(due.since(HostNs::now())));
                tracy.mark_frame();
            }
        });
        Some(Self { feed, delay_ns, timelines: HashMap::new(), presenter: None, marks, marker })
    }

    fn timeline(&mut self, catalog: &Catalog, timeline: Timeline) -> TimelineId {
        *self.timelines.entry((catalog.index(), timeline)).or_insert_with(|| {
            let (name, api) = match timeline {
                Timeline::Queue(id) => (catalog.queue(id).name.clone(), catalog.queue(id).api),
                Timeline::Frames(id) => {
                    (format!("frames of {}", catalog.queue(id).name), Api::Other)
                }
                Timeline::Thread(thread) => (format!("CPU zones of thread {thread}"), Api::Other),
            };
            let process = catalog.process();
            self.feed.timeline(&format!("{name}, {} {}", process.program, process.pid), api)
        })
    }

    fn add(&mut self, catalog: &Catalog, event: Event<'_>) {
        let named = |name| Site { name, ..Site::default() };
        let (timeline, site) = match event {
            Event::Span(span) => (Timeline::Queue(span.queue), site(catalog, span)),
            Event::Host(span) if span.kind == HostKind::Zone => {
                (Timeline::Thread(span.thread), named(span.name))
            }
            Event::Frame(frame) => {
                let queue = (catalog.index(), frame.queue);
                if *self.presenter.get_or_insert(queue) == queue {
                    let _ = self.marks.send(HostNs(frame.time.end.0 + self.delay_ns));
                }
                (Timeline::Frames(frame.queue), named("frame"))
            }
            Event::Host(_) | Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => return,
        };
        let timeline = self.timeline(catalog, timeline);
        self.feed.add(timeline, site, event.time());
    }
}

fn site<'a>(catalog: &'a Catalog, span: &Span<'a, HostNs>) -> Site<'a> {
    let zone = span.kernel.filter(|_| span.kind == Kind::Zone).map(|id| catalog.kernel(id));
    let attribute =
        |key: &str| zone.and_then(|zone| zone.attributes.get(key)).map_or("", String::as_str);
    Site {
        name: catalog.name_of(span),
        file: attribute("file"),
        line: attribute("line").parse().unwrap_or(0),
        color: u32::from_str_radix(attribute("color").trim_start_matches('#'), 16).unwrap_or(0),
    }
}

impl Listener for TracyListener {
    fn event(&mut self, catalog: &Catalog, event: Event<'_>) {
        if let Some(session) = self.session() {
            session.add(catalog, event);
        }
    }

    fn flush(&mut self) {
        if let Some(session) = self.session() {
            session.feed.flush(HostNs(HostNs::now().0.saturating_sub(DELAY_NS)));
        }
    }
}

impl Drop for TracyListener {
    fn drop(&mut self) {
        if let Some(Some(Session { feed, marks, marker, .. })) = self.session.take() {
            drop(marks);
            let _ = marker.join();
            feed.finish();
        }
    }
}
