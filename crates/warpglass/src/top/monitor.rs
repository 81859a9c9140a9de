//! Following a running recording.

use super::find;
use crate::report::terminal;
use anyhow::{Context, ensure};
use console::Term;
use std::io;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use warpglass_analysis::summary::Live;
use warpglass_analysis::{Filter, GroupBy, Input, Summary};
use warpglass_report::render;
use warpglass_trace::{Catalog, Event, Follower, HostNs, Trace};

/// Events are read this often, so that a flight recorder drops none unseen.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Steps and findings are those of this much of the latest GPU work.
const ANALYSED: Duration = Duration::from_secs(30);

/// An analysis reads the whole trace. A rest of this many times its length bounds its share of a core.
const REST: u32 = 9;

/// A recording being followed.
pub struct Monitor {
    path: PathBuf,
    follower: Follower,
    live: Live,
    stretch_began: Instant,
    /// When the latest GPU work ended, and the same at the start of the last analysis.
    latest_work: HostNs,
    analysed_work: HostNs,
    analysis: Option<Summary>,
    /// The next analysis, which also gives the time before which no other may start.
    analyser: Option<JoinHandle<(Option<Summary>, Instant)>>,
    rests_until: Instant,
    pub is_over: bool,
}

impl Monitor {
    /// Reads what has been recorded so far.
    pub fn start(path: &Path) -> anyhow::Result<Self> {
        // While this is open none of its events is freed, so that each counts exactly once.
        let trace = Trace::open(path)?;
        ensure!(
            find::is_running(path, &trace),
            "nothing is being recorded to {path:?}; `warpglass report` sums up a finished trace"
        );
        let mut monitor = Self {
            path: path.into(),
            follower: Follower::after(path, &trace),
            live: Live::after(trace.trimmed()),
            stretch_began: Instant::now(),
            latest_work: HostNs(0),
            analysed_work: HostNs(0),
            analysis: None,
            analyser: None,
            rests_until: Instant::now(),
            is_over: false,
        };
        monitor.poll()?;
        drop(trace);
        monitor.live.end_stretch(Duration::ZERO)?;
        monitor.stretch_began = Instant::now();
        monitor.start_analysis();
        Ok(monitor)
    }

    /// Reads the events that are new.
    pub fn poll(&mut self) -> anyhow::Result<()> {
        let polled = self.follower.poll(|catalog, event| {
            if let (Event::Span(_), Some(time)) = (event, event.time()) {
                self.latest_work = self.latest_work.max(time.end);
            }
            self.live.add(catalog, event);
        });
        if self.analyser.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_analysis();
        }
        // `record` ends by packing the folder into a file.
        let is_packed = !self.path.is_dir();
        self.is_over = is_packed || !self.follower.catalogs().any(Catalog::is_running);
        match polled {
            Err(_) if is_packed => Ok(()),
            polled => polled.with_context(|| format!("cannot follow {:?}", self.path)),
        }
    }

    /// Ends the stretch that the figures cover if it has lasted `interval`, and says whether it has.
    pub fn end_stretch_after(&mut self, interval: Duration) -> anyhow::Result<bool> {
        if self.stretch_began.elapsed() < interval && !self.is_over {
            return Ok(false);
        }
        self.live
            .end_stretch(std::mem::replace(&mut self.stretch_began, Instant::now()).elapsed())?;
        // Only now does nothing hold the id of a kernel.
        self.follower.forget_released_kernels();
        if self.analyser.is_none() && self.rests_until <= Instant::now() {
            self.start_analysis();
        }
        Ok(true)
    }

    fn start_analysis(&mut self) {
        if std::mem::replace(&mut self.analysed_work, self.latest_work) == self.latest_work {
            return;
        }
        let starts = self.follower.catalogs().map(|catalog| catalog.process().started);
        let start = starts.filter(|start| start.0 != 0).min().unwrap_or_default();
        let from = Duration::from_nanos(self.latest_work.since(start)).checked_sub(ANALYSED);
        let path = self.path.clone();
        self.analyser = Some(thread::spawn(move || {
            let began = Instant::now();
            // Following the same trace reports why it cannot be read.
            let input = Input::open_for_summary(&[path], Filter { from, ..Filter::default() });
            let summary = input.and_then(|input| Summary::of(&input, GroupBy::Name)).ok();
            (summary, Instant::now() + REST * began.elapsed())
        }));
    }

    /// Waits for the analysis that has begun, if any.
    pub fn await_analysis(&mut self) {
        if let Some(done) = self.analyser.take().and_then(|analyser| analyser.join().ok()) {
            (self.analysis, self.rests_until) = done;
        }
    }

    /// One view.
    pub fn lines(&self, height: usize, hint: &str) -> io::Result<Vec<String>> {
        let title = format!("warpglass top: {}{hint}", self.path.display());
        let (catalogs, terminal) = (self.follower.catalogs(), terminal(&Term::stdout()));
        render::screen(&self.live, self.analysis.as_ref(), &title, catalogs, terminal, height)
    }

    /// The same figures as OpenMetrics text.
    pub fn metrics(&self) -> String {
        let name = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let catalogs = self.follower.catalogs();
        render::metrics(&self.live, self.analysis.as_ref(), &name, catalogs, !self.is_over)
    }
}
