//! Chrome's trace-event JSON, with the categories and arguments that PyTorch's tools expect.

use super::timeline::{
    LaneGroup, Tracks, arrow_from, arrow_id, counter_name, details, distinct_pids,
};
use super::visit::Exported;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, Write};
use warpglass_analysis::{Error, Input, InputStream};
use warpglass_trace::{Event, HostKind, HostNs, HostSpan, Interval, Kind, Span};

/// Tracks that are not threads are numbered from here, above every thread id of Linux.
const FIRST_TRACK_TID: u64 = 1 << 22;

/// Writes a trace for HolisticTraceAnalysis, Perfetto or `chrome://tracing`.
pub fn chrome(input: &Input, mut out: impl Write) -> Result<Exported, Error> {
    write!(
        out,
        r#"{{"schemaVersion": 1, "displayTimeUnit": "ns", "baseTimeNanoseconds": {}"#,
        input.start().0
    )?;
    let with_queues = input.streams().filter(|stream| !stream.catalog().queues().is_empty());
    let ranks: FxHashSet<_> =
        with_queues.map(|stream| stream.process().rank.unwrap_or(0)).collect();
    if let (Some(rank), 1) = (ranks.iter().next(), ranks.len()) {
        // HolisticTraceAnalysis finds the rank by a pattern that needs this space.
        write!(out, r#", "distributedInfo": {{"rank": {rank}}}"#)?;
    }
    write!(out, ",\n\"traceEvents\": [")?;
    let (tracks, named, arrows) = Default::default();
    let mut writer =
        Writer { input, out, separator: "", pids: distinct_pids(input), tracks, named, arrows };
    let exported = Exported::by_visiting(input, |stream, event| Ok(writer.event(stream, event)?))?;
    writeln!(writer.out, "\n]}}")?;
    writer.out.flush()?;
    Ok(exported)
}

/// PyTorch's tools know copies and fills, and their direction, by how their names begin.
fn conventional_name<'a>(category: &str, name: &'a str) -> Cow<'a, str> {
    const DIRECTIONS: [(&str, &str); 3] =
        [("host to device", "HtoD"), ("device to host", "DtoH"), ("device to device", "DtoD")];
    match category {
        "gpu_memcpy" => {
            let known = DIRECTIONS.iter().find(|(words, _)| name.contains(words));
            format!("Memcpy {} ({name})", known.map_or("Misc", |(_, direction)| direction)).into()
        }
        "gpu_memset" => format!("Memset ({name})").into(),
        _ => name.into(),
    }
}

/// Nanoseconds, shown exactly as microseconds.
struct Micros(i128);

impl Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs() as u64);
        write!(formatter, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}

/// A process and a thread, as the viewer knows them.
#[derive(Clone, Copy)]
struct Place {
    pid: u32,
    tid: u64,
}

struct Writer<'a, W> {
    input: &'a Input,
    out: W,
    separator: &'static str,
    pids: Vec<u32>,
    tracks: Tracks,
    /// The processes that have been given their name.
    named: FxHashSet<usize>,
    /// By queue, the last arrow that ended on it.
    arrows: FxHashMap<usize, u64>,
}

impl<W: Write> Writer<'_, W> {
    fn event(&mut self, stream: &InputStream<'_>, event: Event<'_>) -> io::Result<bool> {
        let process = stream.process_index();
        let whole = Place { pid: self.pids[process], tid: 0 };
        if self.named.insert(process) {
            self.name("process_name", whole, &stream.process().label())?;
        }
        match event {
            Event::Span(span @ &Span { time: Ok(time), .. }) => self.span(stream, span, time)?,
            Event::Host(span) => self.host(stream, span)?,
            Event::Frame(frame) => {
                self.open_slice(
                    process,
                    LaneGroup::Frames { process },
                    frame.time,
                    "frame",
                    "frame",
                )?;
                write!(self.out, r#""frame":{}}}}}"#, frame.index)?;
            }
            Event::Sample(sample) if sample.value.is_finite() => {
                self.open('C', &counter_name(stream, sample.counter), whole, sample.at)?;
                write!(self.out, r#","args":{{"value":{}}}}}"#, sample.value)?;
            }
            Event::Span(_) | Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn span(
        &mut self,
        stream: &InputStream<'_>,
        span: &Span<'_, HostNs>,
        time: Interval<HostNs>,
    ) -> io::Result<()> {
        let (group, queue) = (LaneGroup::of(stream, span), stream.queue_index(span.queue));
        let category = match (group, span.kind) {
            (LaneGroup::Work { .. }, Kind::Copy | Kind::Map) => "gpu_memcpy",
            (LaneGroup::Work { .. }, Kind::Fill) => "gpu_memset",
            (LaneGroup::Work { .. }, _) => "kernel",
            (LaneGroup::Zones { .. }, _) => "gpu_user_annotation",
            (LaneGroup::InsidePasses { .. }, _) => "gpu_inside_pass",
            _ => "gpu_submission",
        };
        let name = conventional_name(category, stream.name_of(span));
        let place = self.open_slice(stream.process_index(), group, time, category, &name)?;
        write!(self.out, r#""kind":"{}""#, span.kind)?;
        let mut written = Ok(());
        details(stream, span, |name, value| {
            if written.is_ok() {
                written = self.argument(name, &value.to_string());
            }
        });
        written?;
        // Whatever has a stream is taken for a kernel, so what only encloses work must have none.
        if !matches!(group, LaneGroup::Work { .. }) {
            return write!(self.out, "}}}}");
        }
        let info = &self.input.queues()[queue];
        write!(self.out, r#","device":{},"stream":{}"#, info.device, queue + 1)?;
        if let Some(bytes) = span.launch.work.filter(|_| category != "kernel") {
            let rate = bytes as f64 / time.duration_ns().max(1) as f64;
            write!(self.out, r#","bytes":{bytes},"memory bandwidth (GB/s)":{rate}"#)?;
        }
        let Some(arrow) = span.submission.map(|number| arrow_id(stream, info.api, number)) else {
            return write!(self.out, "}}}}");
        };
        write!(self.out, r#","correlation":{arrow}}}}}"#)?;
        if self.arrows.insert(queue, arrow) != Some(arrow) {
            self.arrow('f', arrow, place, time.start)?;
        }
        Ok(())
    }

    fn host(&mut self, stream: &InputStream<'_>, span: &HostSpan<'_>) -> io::Result<()> {
        let (process, thread) = (stream.process_index(), span.thread);
        let category = if matches!(span.kind, HostKind::Zone | HostKind::Mark) {
            "user_annotation"
        } else {
            "cuda_runtime"
        };
        let place = self.open_slice(
            process,
            LaneGroup::Thread { process, thread },
            span.time,
            category,
            span.name,
        )?;
        write!(self.out, r#""kind":"{}""#, span.kind)?;
        let Some(arrow) = arrow_from(stream, span) else { return write!(self.out, "}}}}") };
        write!(self.out, r#","correlation":{arrow}}}}}"#)?;
        self.arrow('s', arrow, place, span.time.start)
    }

    /// Starts an event, and leaves its object open.
    fn open(
        &mut self,
        phase: char,
        name: &str,
        Place { pid, tid }: Place,
        at: HostNs,
    ) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",");
        let ts = Micros(i128::from(at.0) - i128::from(self.input.start().0));
        write!(
            self.out,
            "{separator}\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},\"ts\":{ts},\"name\":"
        )?;
        Ok(serde_json::to_writer(&mut self.out, name)?)
    }

    /// Starts a slice, and leaves it and its arguments open.
    fn open_slice(
        &mut self,
        process: usize,
        group: LaneGroup,
        time: Interval<HostNs>,
        category: &str,
        name: &str,
    ) -> io::Result<Place> {
        let track = self.tracks.place(group, time);
        let tid = match group {
            LaneGroup::Thread { thread, .. } if track.lane == 0 => thread.into(),
            _ => FIRST_TRACK_TID + track.id,
        };
        let place = Place { pid: self.pids[process], tid };
        if track.is_new {
            self.name("thread_name", place, &group.name(self.input))?;
        }
        self.open('X', name, place, time.start)?;
        write!(
            self.out,
            r#","dur":{},"cat":"{category}","args":{{"#,
            Micros(time.duration_ns().into())
        )?;
        Ok(place)
    }

    fn argument(&mut self, name: &str, value: &str) -> io::Result<()> {
        self.out.write_all(b",")?;
        serde_json::to_writer(&mut self.out, name)?;
        self.out.write_all(b":")?;
        Ok(serde_json::to_writer(&mut self.out, value)?)
    }

    fn name(&mut self, of: &str, place: Place, name: &str) -> io::Result<()> {
        self.open('M', of, place, self.input.start())?;
        write!(self.out, r#","args":{}}}"#, serde_json::json!({ "name": name }))
    }

    fn arrow(&mut self, phase: char, id: u64, place: Place, at: HostNs) -> io::Result<()> {
        self.open(phase, "ac2g", place, at)?;
        write!(self.out, r#","cat":"ac2g","id":{id},"bp":"e"}}"#)
    }
}
