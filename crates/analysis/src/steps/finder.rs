//! Handing the events of a visit to their processes.

use super::activity::{Activity, Class, NO_ROW};
use super::pool::Found;
use super::process::Process;
use super::series::Options;
use super::totals::entry;
use super::window::{FrameTime, MemorySample, Window};
use crate::stacks::PlaceId;
use crate::{Input, InputStream};
use std::thread::JoinHandle;
use warpglass_trace::{
    Counter, Frame, HostKind, HostNs, HostSpan, Interval, Kind, Marks, Missing, Pattern, Sample,
    Span,
};

/// How many events a window takes in before it is measured. A step must fit several times.
const WINDOW_EVENTS: usize = 1 << 20;

/// What a process has had since it was last measured.
#[derive(Default)]
struct Arrivals {
    window: Window,
    is_sampled: bool,
}

/// Finds and measures the steps of every process of an input.
pub struct Finder<'a> {
    input: &'a Input,
    options: Options,
    name: Option<&'a Pattern>,
    processes: Vec<Process>,
    arrivals: Vec<Arrivals>,
    /// A process that another thread is measuring while we read on. It comes back with an empty window.
    measuring: Option<(usize, JoinHandle<(Process, Window)>)>,
    /// By process, its last stream, until that has been visited.
    last_streams: Vec<Option<usize>>,
    /// The processes whose windows may hold events.
    open: Vec<usize>,
    /// The process at hand, and the events that it has had since its window was measured.
    current: usize,
    arrived: usize,
    /// By row of the summary and of the host's table.
    classes: [Vec<Option<Class>>; 2],
    /// By row of the summary, whether `--step` names it.
    named_rows: Vec<Option<bool>>,
    /// By process, the present mode of its latest frame.
    present_modes: Vec<Option<&'a str>>,
}

impl<'a> Finder<'a> {
    pub fn new(input: &'a Input, options: Options) -> Self {
        let count = input.processes().len();
        let mut processes = Vec::from_iter(std::iter::repeat_with(Process::default).take(count));
        let mut last_streams = vec![None; count];
        for stream in input.streams() {
            last_streams[stream.process_index()] = Some(stream.index());
            let times = stream.unobserved().map(|time| (time.start.0, time.end.0));
            processes[stream.process_index()].unobserved.extend(times);
        }
        processes.iter_mut().for_each(|process| process.unobserved.sort_unstable());
        let name = input.filter().step.as_ref();
        Self {
            input,
            options: Options { is_named: name.is_some(), chosen: input.filter().steps, ..options },
            name,
            processes,
            arrivals: Vec::from_iter(std::iter::repeat_with(Arrivals::default).take(count)),
            measuring: None,
            last_streams,
            open: Vec::new(),
            current: 0,
            arrived: 0,
            classes: Default::default(),
            named_rows: Vec::new(),
            present_modes: vec![None; count],
        }
    }

    /// Turns to the next stream.
    pub fn begin(&mut self, stream: &InputStream<'_>) {
        self.close_before(stream.index());
        self.current = stream.process_index();
        if !self.open.contains(&self.current) {
            self.open.push(self.current);
            self.arrived = 0;
        }
    }

    /// Finishes the processes that have no stream from `stream` on.
    fn close_before(&mut self, stream: usize) {
        let is_over = |process: &mut usize| self.last_streams[*process] < Some(stream);
        for index in Vec::from_iter(self.open.extract_if(.., is_over)) {
            self.join();
            let Arrivals { mut window, is_sampled } = std::mem::take(&mut self.arrivals[index]);
            self.processes[index].is_sampled |= is_sampled;
            self.processes[index].measure(&mut window, self.options, true);
        }
    }

    /// Waits for the other thread, and gives the window that it has emptied.
    fn join(&mut self) -> Window {
        let Some((index, thread)) = self.measuring.take() else { return Window::default() };
        let window;
        (self.processes[index], window) =
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        window
    }

    #[cold]
    fn start_measuring(&mut self) {
        let (empty, index, options) = (self.join(), self.current, self.options);
        let mut window = std::mem::replace(&mut self.arrivals[index].window, empty);
        let mut process = std::mem::take(&mut self.processes[index]);
        process.is_sampled |= self.arrivals[index].is_sampled;
        let thread = std::thread::spawn(move || {
            process.measure(&mut window, options, false);
            (process, window)
        });
        self.measuring = Some((index, thread));
    }

    /// Adds a span, which the summary has counted in `row`.
    #[inline(always)]
    pub fn span(&mut self, stream: &InputStream<'_>, span: &Span<'_, HostNs>, row: u32) {
        let process = &mut self.arrivals[self.current];
        process.is_sampled |= span.chance < 1.0 || span.time == Err(Missing::NotSampled);
        let Ok(time) = span.time else { return };
        let queue = stream.queue_index(span.queue);
        let is_named =
            self.name.is_some_and(|name| is_named(stream, span, name, &mut self.named_rows, row));
        let calls = span.calls() as u32;
        let caller = span.caller.map_or((PlaceId::NO_STACK, 0), |caller| {
            (stream.place_id(Some(caller.stack)), caller.thread)
        });
        let of =
            |class, place: usize| activity(time, row, calls, place as u32, caller, class, is_named);
        let device = self.input.queues()[queue].device;
        if span.kind == Kind::Zone {
            let is_nameless = stream.name_of(span).is_empty();
            let class = if is_nameless { Class::NamelessZone } else { Class::Zone };
            process.window.nested.push(of(class, queue));
        } else if row == NO_ROW {
            process.window.nested.push(of(Class::Submission, device));
        } else if span.marks.contains(Marks::INSIDE_PASS) {
            process.window.nested.push(of(Class::InsidePass, device));
        } else {
            let class = entry(&mut self.classes[0], row);
            let class =
                *class.get_or_insert_with(|| Class::of_command(span.kind, stream.name_of(span)));
            process.window.add_command(queue, of(class, device));
        }
        self.count_arrival();
    }

    /// Adds a host span, which has `row` in the host's table and stands for `calls` in its total.
    pub fn host(&mut self, span: &HostSpan<'_>, row: u32, calls: u32, caller: PlaceId) {
        let class = entry(&mut self.classes[1], row);
        let class = *class.get_or_insert_with(|| Class::of_host(span.kind, span.name));
        let can_be_named = matches!(span.kind, HostKind::Zone | HostKind::Mark);
        let is_named = can_be_named && self.name.is_some_and(|name| name.matches(span.name));
        let host = &mut self.arrivals[self.current].window.host;
        host.push(activity(
            span.time,
            row,
            calls,
            span.thread,
            (caller, span.thread),
            class,
            is_named,
        ));
        self.count_arrival();
    }

    pub fn frame(&mut self, stream: &InputStream<'a>, frame: Frame) {
        let (start, end) = (frame.time.start.0, frame.time.end.0.max(frame.time.start.0));
        let swapchain = (stream.index(), frame.swapchain);
        let frames = &mut self.arrivals[self.current].window.frames;
        frames.push(FrameTime { start, end, index: frame.index, swapchain });
        self.present_modes[self.current] = stream.catalog().present_mode(&frame);
        self.count_arrival();
    }

    pub fn sample(&mut self, stream: &InputStream<'_>, Sample { counter, at, value }: Sample) {
        let name = stream.catalog().counter(counter).name.as_str();
        let is_own = name == Counter::MEMORY_ALLOCATED;
        // Each device has a track of its own, and growth is followed on one.
        let is_device = name == Counter::MEMORY_USED && self.input.devices().len() == 1;
        if (is_own || is_device) && value.is_finite() {
            let memory = &mut self.arrivals[self.current].window.memory;
            memory.push(MemorySample { at: at.0, bytes: value as u64, is_own });
            self.count_arrival();
        }
    }

    #[inline(always)]
    fn count_arrival(&mut self) {
        self.arrived += 1;
        if self.arrived == WINDOW_EVENTS {
            self.arrived = 0;
            self.start_measuring();
        }
    }

    pub fn finish(mut self) -> Found {
        self.close_before(usize::MAX);
        Found::new(self.input, self.processes, &self.present_modes)
    }
}

#[inline(always)]
fn activity(
    time: Interval<HostNs>,
    row: u32,
    calls: u32,
    place: u32,
    caller: (PlaceId, u32),
    class: Class,
    is_named: bool,
) -> Activity {
    let (start, end) = (time.start.0, time.end.0.max(time.start.0));
    Activity { start, end, row, calls, place, caller, class, is_named }
}

#[inline(never)]
fn is_named(
    stream: &InputStream<'_>,
    span: &Span<'_, HostNs>,
    pattern: &Pattern,
    known: &mut Vec<Option<bool>>,
    row: u32,
) -> bool {
    let fits = || {
        let name = stream.name_of(span);
        let symbol = span.kernel.map(|kernel| &stream.catalog().kernel(kernel).name);
        pattern.matches(name)
            || pattern.matches(stream.input().short_name(name))
            || symbol.is_some_and(|symbol| pattern.matches_kernel(symbol))
    };
    span.kind != Kind::Submit && row != NO_ROW && *entry(known, row).get_or_insert_with(fits)
}
