//! The timeline: all of a trace that fits, or else an overview and its slowest stretches.

use super::overview::Overview;
use super::pass_names::PassNames;
use super::stacks::{NO_STACK, Stacks};
use super::stretch::{Slice, Stretch, Texts};
use super::{SizeLimit, evidence, label, since, steps};
use crate::export::timeline::{LaneGroup, arrow_from, arrow_id, details};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt::Write;
use warpglass_analysis::steps::Step;
use warpglass_analysis::text::{duration, fitted};
use warpglass_analysis::{Input, InputStream, Summary};
use warpglass_trace::{Event, HostNs, Interval, Kind, ThreadSample};

/// A trace of up to this many slices is tried whole.
const WHOLE_SLICES: u64 = 400_000;

/// The room for slices, and for the overview.
const SLICE_MEGABYTES: usize = 10;
const OVERVIEW_MEGABYTES: usize = 1;

/// The most pauses and losses that are marked. With more, no gap counts as idle time.
const MOST_UNOBSERVED: usize = 1000;

/// The most stretches for each of: slow steps, idle gaps and long commands.
const STRETCHES_OF_A_SORT: usize = 3;

/// What the first visit learns for the timeline.
#[derive(Default)]
pub struct Extent {
    slices: u64,
    range: Option<Interval<HostNs>>,
    gpu_range: Option<Interval<HostNs>>,
    /// The longest commands, longest first.
    longest: Vec<Interval<HostNs>>,
}

impl Extent {
    #[inline]
    pub fn add(&mut self, event: Event<'_>) {
        let Some(time) = event.time() else { return };
        let widen = |known: &mut Option<Interval<HostNs>>| {
            let Interval { start, end } = known.unwrap_or(time);
            *known = Some(Interval::new(start.min(time.start), end.max(time.end).max(time.start)));
        };
        widen(&mut self.range);
        if let Event::Span(_) = event {
            widen(&mut self.gpu_range);
        }
        self.slices += u64::from(!matches!(event, Event::Sample(_) | Event::Memory(_)));
        let is_longer = |known: &Interval<HostNs>| time.duration_ns() > known.duration_ns();
        if let Event::Span(span) = event
            && !matches!(span.kind, Kind::Zone | Kind::Submit)
            && self.longest.get(STRETCHES_OF_A_SORT - 1).is_none_or(is_longer)
        {
            self.longest.insert(self.longest.partition_point(|known| !is_longer(known)), time);
            self.longest.truncate(STRETCHES_OF_A_SORT);
        }
    }

    /// What the timeline shows at first, if it has anything: the GPU's work, without the start-up.
    pub fn opening(&self) -> Option<[u64; 2]> {
        let shown = self.gpu_range.or(self.range).filter(|_| self.slices > 0)?;
        let margin = shown.duration_ns() / 100;
        Some([shown.start.0.saturating_sub(margin), shown.end.0.saturating_add(margin)])
    }

    /// From the first event to the last.
    pub fn range(&self) -> Interval<HostNs> {
        self.range.unwrap_or(Interval::new(HostNs(0), HostNs(0)))
    }
}

pub struct Timeline<'a> {
    input: &'a Input,
    passes: &'a PassNames,
    overview: Overview,
    stretches: Vec<Stretch>,
    slices: u64,
    /// By full name, as the page shows it. It is emptied when large.
    names: FxHashMap<Box<str>, String>,
    details: String,
}

/// The timeline as the page reads it.
#[derive(Serialize)]
pub struct Data {
    slices: u64,
    texts: Vec<Box<str>>,
    tracks: Vec<TimelineTrack>,
    /// Both are absent if the tracks hold every slice.
    stretches: Vec<Value>,
    overview: Option<Value>,
    /// The process, start and end of each time in which work may have run that was not recorded.
    unobserved: Vec<(usize, i64, i64)>,
    /// Why the gaps may not be idle time, if they may not.
    doubt: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TimelineTrack {
    process: usize,
    process_name: String,
    /// For the tracks of a queue.
    queue: Option<usize>,
    /// For those of a thread.
    thread: Option<u32>,
    name: String,
    role: &'static str,
    /// Six numbers a slice: its start less that of the one before, its length, name, details, stack and
    /// launch. That is 0 for none, or else one more than twice the step from the launch before.
    slices: Vec<i64>,
}

impl<'a> Timeline<'a> {
    pub fn new(
        input: &'a Input,
        summary: &Summary,
        extent: &Extent,
        passes: &'a PassNames,
    ) -> Self {
        let range = extent.range();
        let instant = |time| Interval::new(time, time);
        let middle =
            |time: Interval<HostNs>| instant(HostNs(time.start.0 + time.duration_ns() / 2));
        let frames = summary.steps.iter().flat_map(|all| {
            let shown = summary.findings.iter().filter_map(|found| evidence::step_for(all, found));
            let slow = all.slow.iter().take(STRETCHES_OF_A_SORT).map(|slow| &slow.step);
            let mut chosen =
                Vec::from_iter(steps::typical(all).into_iter().chain(shown).chain(slow));
            let mut seen = BTreeSet::new();
            chosen.retain(|step| seen.insert(step.number));
            chosen.into_iter().map(|&Step { number, start_ns, duration_ns, .. }| {
                let reason = format!("{} {number}, {}", all.source.noun(), duration(duration_ns));
                (instant(HostNs(start_ns + duration_ns / 2)), reason)
            })
        });
        let commands = (extent.longest.iter())
            .map(|&time| (middle(time), format!("command of {}", duration(time.duration_ns()))));
        // A gap that is a hundredth of the idle time explains nothing.
        let gaps =
            summary.idle.longest.iter().filter(|gap| gap.duration_ns > summary.idle_ns / 100);
        let gaps = gaps.take(STRETCHES_OF_A_SORT).map(|gap| {
            (
                Interval::new(HostNs(gap.start_ns), HostNs(gap.start_ns + gap.duration_ns)),
                format!("gap of {}", duration(gap.duration_ns)),
            )
        });
        let mut anchors: Vec<_> = frames.chain(commands).chain(gaps).collect();
        anchors.push((instant(range.start), "the start".to_owned()));
        // With long or ever-changing names even a few slices may not fit; then one stretch narrows.
        anchors.truncate(if extent.slices <= WHOLE_SLICES { 1 } else { anchors.len() });
        // The first is what the page opens on, and gets half of the room.
        let half = SizeLimit::megabytes(SLICE_MEGABYTES).divided(anchors.len().min(2));
        let stretches = anchors.iter().enumerate().map(|(place, (anchor, reason))| {
            let size_limit = if place == 0 { half } else { half.divided(anchors.len() - 1) };
            Stretch::new(reason, *anchor, range, size_limit)
        });
        let (stretches, overview) = (stretches.collect(), Overview::new(input, range));
        let (names, details) = Default::default();
        Self { input, passes, overview, stretches, slices: 0, names, details }
    }

    #[inline]
    pub fn add(&mut self, stream: &InputStream<'a>, event: Event<'_>) {
        let Some(time) = event.time() else { return };
        match event {
            Event::Span(span) => self.overview.add(stream, span),
            Event::Host(_) | Event::Frame(_) => {}
            Event::Thread(sample) if stream.process_of(sample).is_some() => {}
            Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => return,
        }
        self.slices += 1;
        if self.stretches.iter().any(|stretch| stretch.wants(time)) {
            self.keep(stream, event, time);
        }
    }

    fn keep(&mut self, stream: &InputStream<'a>, event: Event<'_>, time: Interval<HostNs>) {
        let (process, text, made_name) =
            (stream.process_index(), &mut self.details, &mut String::new());
        text.clear();
        let (group, name, kind, zones) = match event {
            Event::Span(span) => {
                details(stream, span, |key, value| {
                    // The track of frames shows that, and it would make every text differ.
                    if key != "frame" {
                        let _ = writeln!(text, "{}\t{}", label(key), label(&value.to_string()));
                    }
                });
                // The page nests a queue's zones in one track.
                let group = match LaneGroup::of(stream, span) {
                    LaneGroup::Zones { queue, .. } => LaneGroup::Zones { queue, depth: 1 },
                    group => group,
                };
                let name = self.passes.of(stream, span).unwrap_or_else(|| stream.name_of(span));
                (group, name, span.kind.as_str(), Some(span.zones))
            }
            Event::Host(span) => (
                LaneGroup::Thread { process, thread: span.thread },
                span.name,
                span.kind.as_str(),
                None,
            ),
            Event::Frame(frame) => {
                *made_name = format!("frame {}", frame.index);
                (LaneGroup::Frames { process }, made_name.as_str(), "frame", None)
            }
            Event::Thread(sample) => {
                let Some(process) = stream.process_of(sample) else { return };
                let _ = writeln!(text, "samples\t{}", sample.count);
                *made_name = sampled_place(stream, sample);
                let state = if sample.is_running { "running" } else { "blocked" };
                let group = LaneGroup::ThreadSamples { process, thread: sample.thread };
                (group, made_name.as_str(), state, None)
            }
            Event::Sample(_) | Event::Memory(_) => return,
        };
        let outer = zones.iter().flat_map(|zones| {
            zones.iter().take(zones.len().saturating_sub(usize::from(kind == "zone")))
        });
        if let path @ [_, ..] = &Vec::from_iter(outer)[..] {
            let _ = writeln!(text, "in\t{}", label(&path.join(" / ")));
        }
        text.insert_str(0, &format!("{kind}\n"));
        if !self.names.contains_key(name) {
            if self.names.len() > 10_000 {
                self.names.clear();
            }
            let is_place = matches!(event, Event::Thread(_));
            let shown = if is_place { name } else { self.input.short_name(name) };
            self.names.insert(name.into(), label(shown));
        }
        let launch = match event {
            Event::Span(span) => (span.submission.filter(|_| span.kind != Kind::Zone))
                .map(|number| arrow_id(stream, stream.catalog().queue(span.queue).api, number)),
            Event::Host(span) => arrow_from(stream, span),
            _ => None,
        };
        let stack = match event {
            Event::Span(span) => span.caller.map(|caller| caller.stack),
            Event::Host(span) => span.stack,
            Event::Thread(sample) => sample.stack,
            Event::Frame(_) | Event::Sample(_) | Event::Memory(_) => None,
        };
        let (launch, stack) = (launch.unwrap_or(0), stack.map(|stack| (stream.index(), stack)));
        let slice = Slice { serial: self.slices, group, time, texts: [0; 2], launch, stack };
        for stretch in self.stretches.iter_mut().filter(|stretch| stretch.wants(time)) {
            stretch.add(slice, [&self.names[name], text.trim_end()]);
        }
    }

    pub fn finish(self, summary: &Summary, stacks: &mut Stacks<'_>, origin: u64) -> Data {
        let (mut texts, mut slices) = (Texts::default(), Vec::new());
        for stretch in &self.stretches {
            let places: Vec<_> = stretch.texts.list.iter().map(|text| texts.place(text)).collect();
            let moved = |slice: &Slice| Slice {
                texts: slice.texts.map(|old| places[old as usize]),
                ..*slice
            };
            slices.extend(stretch.slices.iter().map(moved));
        }
        let order = |slice: &Slice| {
            let longest_first = std::cmp::Reverse(slice.time.end);
            (place_of(self.input, slice.group), slice.time.start, longest_first, slice.serial)
        };
        slices.sort_unstable_by_key(order);
        slices.dedup_by_key(|slice| slice.serial);
        let tracks = slices
            .chunk_by(|a, b| a.group == b.group)
            .map(|slices| self.track(slices, stacks, origin));
        let tracks = tracks.collect();
        let is_whole = slices.len() as u64 == self.slices;
        let stretches = self.stretches.iter().filter(|_| !is_whole).map(|stretch| {
            let Interval { start, end } = stretch.window;
            serde_json::json!({
                "reason": stretch.reason,
                "start": since(origin, start.0),
                "end": since(origin, end.0),
                "isWhole": stretch.is_whole,
            })
        });
        let size_limit = SizeLimit::megabytes(OVERVIEW_MEGABYTES);
        let overview = (!is_whole).then(|| self.overview.finish(self.input, origin, size_limit));
        let unobserved = self.input.streams().flat_map(|stream| {
            let edges = move |time: Interval<HostNs>| {
                (stream.process_index(), since(origin, time.start.0), since(origin, time.end.0))
            };
            Vec::from_iter(stream.unobserved().map(edges))
        });
        let unobserved = Vec::from_iter(unobserved.take(MOST_UNOBSERVED));
        let is_cut = unobserved.len() == MOST_UNOBSERVED;
        Data {
            doubt: summary.no_verdict.or(is_cut.then_some("the recording was often interrupted")),
            unobserved,
            slices: self.slices,
            texts: texts.list,
            tracks,
            stretches: stretches.collect(),
            overview,
        }
    }

    fn track(&self, slices: &[Slice], stacks: &mut Stacks<'_>, origin: u64) -> TimelineTrack {
        let group = slices[0].group;
        let (role, queue) = match group {
            LaneGroup::Work { queue } => ("work", Some(queue)),
            LaneGroup::InsidePasses { queue } => ("inner", Some(queue)),
            LaneGroup::Zones { queue, .. } => ("zones", Some(queue)),
            LaneGroup::Submissions { queue } => ("submissions", Some(queue)),
            LaneGroup::Frames { .. } => ("steps", None),
            LaneGroup::Thread { .. } => ("host", None),
            LaneGroup::ThreadSamples { .. } => ("samples", None),
        };
        let thread = match group {
            LaneGroup::Thread { thread, .. } | LaneGroup::ThreadSamples { thread, .. } => {
                Some(thread)
            }
            _ => None,
        };
        let (process, ..) = place_of(self.input, group).1;
        let name = match group {
            LaneGroup::Zones { queue, .. } => format!("{} zones", self.input.queue_label(queue)),
            _ => group.name(self.input),
        };
        let (mut last_start, mut last_launch) = (origin, 0);
        let numbers = slices.iter().flat_map(|slice| {
            let step =
                since(std::mem::replace(&mut last_start, slice.time.start.0), slice.time.start.0);
            let launch = match slice.launch {
                0 => 0,
                own => 2 * since(std::mem::replace(&mut last_launch, own), own) + 1,
            };
            [
                step,
                slice.time.duration_ns().cast_signed(),
                slice.texts[0].into(),
                slice.texts[1].into(),
                slice.stack.map_or(NO_STACK, |key| stacks.number_by_key(key)),
                launch,
            ]
        });
        TimelineTrack {
            process,
            process_name: fitted(&self.input.processes()[process].label(), 100),
            queue,
            thread,
            name: fitted(&name, 100),
            role,
            slices: numbers.collect(),
        }
    }
}

/// The user's own place in a sample, or else its innermost function.
fn sampled_place(stream: &InputStream<'_>, sample: &ThreadSample) -> String {
    let innermost = || Some(stream.stack(sample.stack?)?.frames.first()?.name());
    let own = stream.place_of(sample.stack).map(ToString::to_string);
    own.or_else(innermost).unwrap_or_else(|| "(no stack)".to_owned())
}

/// Where a group goes: by rank and process, then frames, each queue's zones and work, and threads.
fn place_of(input: &Input, group: LaneGroup) -> (Option<u32>, (usize, u8, usize, usize)) {
    let on = |queue: usize, order| (input.queues()[queue].process, 1, queue, order);
    let place = match group {
        LaneGroup::Frames { process } => (process, 0, 0, 0),
        LaneGroup::Submissions { queue } => on(queue, 0),
        LaneGroup::Zones { queue, depth } => on(queue, depth),
        LaneGroup::Work { queue } => on(queue, usize::MAX - 1),
        LaneGroup::InsidePasses { queue } => on(queue, usize::MAX),
        LaneGroup::Thread { process, thread } => (process, 2, thread as usize, 0),
        LaneGroup::ThreadSamples { process, thread } => (process, 2, thread as usize, 1),
    };
    (input.processes()[place.0].rank, place)
}
