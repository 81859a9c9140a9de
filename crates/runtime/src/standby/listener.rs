//! The program's side: opening and closing the window as requests come and go.

use super::Window;
use super::request::{Request, lineage};
use crate::collector::Collectors;
use crate::{lock, this_process, warn};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use warpglass_trace::{Origin, Stream, confinement};

/// How long work that was launched in a window may take to finish after it. The rest is listed as
/// in flight.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Listener {
    window: Arc<Window>,
    lineage: Vec<String>,
    confinement: [i32; 2],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// The requests that still hold and have been taken up.
    served: Vec<Request>,
    has_looked: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    StandingBy,
    Recording(Request),
    Draining(Instant),
}

impl Listener {
    pub fn new(window: Arc<Window>) -> Self {
        Self {
            window,
            lineage: lineage("self"),
            confinement: confinement(),
            state: Mutex::default(),
        }
    }

    /// Opens a window if one is asked for. A process that starts during a window calls this before its
    /// first launch, on a thread of the program.
    pub fn open_if_asked(&self, stream: &Stream, collectors: &Collectors) {
        let State { phase, served, has_looked } = &mut *lock(&self.state);
        let is_from_start = !std::mem::replace(has_looked, true);
        if !matches!(phase, Phase::StandingBy) {
            return;
        }
        let requests = self.requests();
        served.retain(|request| requests.contains(request));
        let Some(request) = requests.into_iter().find(|it| !served.contains(it)) else { return };
        served.push(request.clone());
        let open_window = || self.window.open(request.duration_ns, is_from_start);
        match stream.open_file(&request.trace, this_process(Origin::Agent), open_window) {
            Ok(()) => {
                collectors.begin_window();
                *phase = Phase::Recording(request);
            }
            Err(error) if self.requests().contains(&request) => {
                warn(&format!("cannot record to {:?}: {error}", request.trace));
            }
            Err(_) => {}
        }
    }

    /// Comes after each round of the collector thread, which alone closes windows.
    pub fn review(&self, stream: &Stream, collectors: &Collectors) {
        // The back ends are called without the lock, which a thread may want while it holds theirs.
        if let Some(since) = self.close_if_over() {
            collectors.flush();
            if since.elapsed() > DRAIN_PATIENCE || !collectors.have_pending() {
                stream.close_file();
                lock(&self.state).phase = Phase::StandingBy;
            }
        }
        self.open_if_asked(stream, collectors);
    }

    /// Gives the time at which the window closed, if its work is still awaited.
    fn close_if_over(&self) -> Option<Instant> {
        let phase = &mut lock(&self.state).phase;
        if let Phase::Recording(request) = phase
            && !(self.window.is_open() && self.requests().contains(request))
        {
            self.window.close();
            *phase = Phase::Draining(Instant::now());
        }
        if let Phase::Draining(since) = phase { Some(*since) } else { None }
    }

    fn requests(&self) -> Vec<Request> {
        // A system-call filter that the program has added since may kill it for looking at a path.
        if confinement() == self.confinement { Request::all_for(&self.lineage) } else { Vec::new() }
    }
}
