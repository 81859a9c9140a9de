//! Flame graphs from the user's code down to the kernel: folded stacks, and pprof's profiles.

use super::protobuf::Message;
use super::visit::{Exported, Options};
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::Write;
use warpglass_analysis::stacks::{Place, StackEntry};
use warpglass_analysis::summary::calls_by_place;
use warpglass_analysis::text::printable;
use warpglass_analysis::{Error, Input};
use warpglass_trace::{Event, StackId};

/// What lies at the top of a stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Leaf<'a> {
    Kernel(&'a str),
    Running,
    Blocked,
}

/// The calls or samples, and the nanoseconds, of each stack with its leaf, outermost frame first.
type Stacks = BTreeMap<Vec<Place>, (u64, u64)>;

/// Sums the GPU's work, or with [`Options::host_events`] the samples of the program's threads. The two
/// overlap in time, so one graph of both would mislead.
fn gather(input: &Input, options: Options) -> Result<(Stacks, Exported), Error> {
    let mut sums = FxHashMap::<(usize, Option<StackId>, Leaf<'_>), (u64, u64)>::default();
    let mut exported = Exported::by_visiting(input, |stream, event| {
        let (stack, leaf, calls, ns) = match (event, options.host_events) {
            (Event::Span(span), false) => {
                let (Ok(time), Some(kernel)) = (span.time, span.kernel) else {
                    return Ok(span.time.is_ok());
                };
                let (leaf, calls) =
                    (Leaf::Kernel(stream.kernel_name(kernel)), calls_by_place(span));
                // Under a budget, each timed span stands for those that were not.
                let [calls, ns] = [calls, time.duration_ns()]
                    .map(|it| (it as f64 / f64::from(span.chance)).round() as u64);
                (span.caller.map(|caller| caller.stack), leaf, calls, ns)
            }
            (Event::Thread(sample), true) if stream.process_of(sample).is_some() => {
                let leaf = if sample.is_running { Leaf::Running } else { Leaf::Blocked };
                (sample.stack, leaf, sample.count.into(), sample.ns)
            }
            _ => return Ok(false),
        };
        if calls > 0 {
            let own = sums.entry((stream.index(), stack, leaf)).or_default();
            *own = (own.0.saturating_add(calls), own.1.saturating_add(ns));
        }
        Ok(true)
    })?;
    if options.host_events {
        exported.untimed = 0;
    }
    let (streams, mut stacks) = (Vec::from_iter(input.streams()), Stacks::new());
    let named = |name: &str| Place { function: Some(name.to_owned()), ..Place::default() };
    for ((stream, stack, leaf), (calls, ns)) in sums {
        let stack = stack.and_then(|stack| streams[stream].stack(stack));
        let root = match &stack {
            Some(stack) => stack.cut.map(|cut| named(&format!("(cut: {cut})"))),
            None => Some(named("(no stack)")),
        };
        let place =
            |entry: &StackEntry| Place { function: Some(entry.name()), ..entry.place.clone() };
        let frames = stack.iter().flat_map(|stack| stack.frames.iter().rev()).map(place);
        let leaf = match leaf {
            Leaf::Kernel(name) => Some(named(input.short_name(name))),
            Leaf::Blocked => Some(named("(blocked)")),
            Leaf::Running => None,
        };
        let own = stacks.entry(root.into_iter().chain(frames).chain(leaf).collect()).or_default();
        *own = (own.0.saturating_add(calls), own.1.saturating_add(ns));
    }
    Ok((stacks, exported))
}

/// Writes a line for each stack: its frames between semicolons, and its time in nanoseconds.
pub fn folded(input: &Input, options: Options, mut out: impl Write) -> Result<Exported, Error> {
    let (stacks, exported) = gather(input, options)?;
    let frame = |place: &Place| {
        let line = place.file.as_ref().map(|_| format!(" ({})", place.brief())).unwrap_or_default();
        printable(&format!("{}{line}", place.function.as_deref().unwrap_or_default()))
            .replace(';', ",")
    };
    for (frames, (_, ns)) in stacks {
        writeln!(out, "{} {ns}", Vec::from_iter(frames.iter().map(frame)).join(";"))?;
    }
    out.flush()?;
    Ok(exported)
}

/// Field numbers, from pprof's `profile.proto`.
mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const ID: u32 = 1;
    pub const TYPE: u32 = 1;
    pub const UNIT: u32 = 2;
    pub const SAMPLE_LOCATION: u32 = 1;
    pub const SAMPLE_VALUE: u32 = 2;
    pub const LOCATION_LINE: u32 = 4;
    pub const LINE_FUNCTION: u32 = 1;
    pub const LINE_NUMBER: u32 = 2;
    pub const FUNCTION_NAME: u32 = 2;
    pub const FUNCTION_FILE: u32 = 4;
}

/// A profile's tables. Each entry is written when it is first used.
#[derive(Default)]
struct Profile<'a> {
    message: Message,
    strings: FxHashMap<&'a str, u64>,
    functions: FxHashMap<[u64; 2], u64>,
    locations: FxHashMap<&'a Place, u64>,
}

impl<'a> Profile<'a> {
    fn string(&mut self, text: &'a str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(text).or_insert_with(|| {
            self.message.text(field::STRING, text);
            next
        })
    }

    fn location(&mut self, place: &'a Place) -> u64 {
        if let Some(&id) = self.locations.get(place) {
            return id;
        }
        let names @ [name, file] =
            [&place.function, &place.file].map(|it| self.string(it.as_deref().unwrap_or("")));
        let (next, id) = (self.functions.len() as u64 + 1, self.locations.len() as u64 + 1);
        let function = *self.functions.entry(names).or_insert_with(|| {
            self.message.nested(field::FUNCTION, |it| {
                it.number(field::ID, next)
                    .number(field::FUNCTION_NAME, name)
                    .number(field::FUNCTION_FILE, file)
            });
            next
        });
        self.message.nested(field::LOCATION, |location| {
            location.number(field::ID, id).nested(field::LOCATION_LINE, |line| {
                line.number(field::LINE_FUNCTION, function)
                    .number(field::LINE_NUMBER, place.line.unwrap_or(0).into())
            })
        });
        self.locations.insert(place, id);
        id
    }
}

/// Writes a profile for pprof, speedscope and Perfetto.
pub fn pprof(input: &Input, options: Options, out: impl Write) -> Result<Exported, Error> {
    let (stacks, exported) = gather(input, options)?;
    let mut profile = Profile::default();
    profile.string("");
    let [count, time] = if options.host_events { ["samples", "wall"] } else { ["calls", "gpu"] };
    for names in [[count, "count"], [time, "nanoseconds"]] {
        let [name, unit] = names.map(|text| profile.string(text));
        profile.message.nested(field::SAMPLE_TYPE, |it| {
            it.number(field::TYPE, name).number(field::UNIT, unit)
        });
    }
    for (frames, &(calls, ns)) in &stacks {
        let locations = Vec::from_iter(frames.iter().rev().map(|place| profile.location(place)));
        profile.message.nested(field::SAMPLE, |sample| {
            sample
                .packed(field::SAMPLE_LOCATION, &locations)
                .packed(field::SAMPLE_VALUE, &[calls, ns])
        });
    }
    let mut out = GzEncoder::new(out, flate2::Compression::default());
    out.write_all(&profile.message.0)?;
    out.finish()?.flush()?;
    Ok(exported)
}
