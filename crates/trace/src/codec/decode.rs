//! Records to events.

use super::fields::{Previous, Tag, call_is, frame_is, launch_has, memory_has, span_has, threads};
use super::varint::{Cursor, Malformed};
use crate::*;

/// The most members or counters that a record may list.
const MAX_LIST_LEN: u32 = 1 << 20;

/// A decoded record.
pub enum Record<'a> {
    /// JSON text.
    Definition(&'a [u8]),
    /// A kernel's id, and its JSON text.
    Kernel(KernelId, &'a [u8]),
    KernelReleased(KernelId),
    StackFrame(StackFrameId, Box<StackFrame>),
    Stack(StackId, Stack),
    Host(HostSpan<'a>),
    Frame(Frame),
    Sample(Sample),
    Memory(MemoryChange),
    ThreadSample(ThreadSample),
    Pending {
        queue: QueueId,
        zones: &'a Zones,
        members: &'a [Member],
    },
    /// One that only changes the decoder's state, or is unknown.
    Nothing,
}

/// Decodes the records of one chunk.
#[derive(Debug, Default)]
pub struct Decoder {
    previous: Previous,
    zones: Zones,
    members: Vec<Member>,
    counters: Vec<(CounterId, f64)>,
    timed_draws: Vec<TimedDraws>,
    launches: Launches,
}

/// The last launch of each kernel, by the low bits of its id. Most kernels repeat theirs, and
/// comparing its bytes costs far less than decoding them.
#[derive(Debug, Default)]
struct Launches(Vec<KnownLaunch>);

#[derive(Clone, Copy, Debug, Default)]
struct KnownLaunch {
    bytes: u128,
    mask: u128,
    /// Zero if it is too long to compare.
    len: usize,
    launch: Launch,
}

impl Launches {
    const KERNELS: usize = 256;

    /// Takes a launch from the front of `fields`. `onward` is the same bytes and the rest of the chunk.
    #[inline(always)]
    fn take(
        &mut self,
        kernel: u32,
        fields: &mut Cursor<'_>,
        onward: &[u8],
    ) -> Result<&Launch, Malformed> {
        let slot = kernel as usize % Self::KERNELS;
        if slot >= self.0.len() {
            self.0.resize(slot + 1, KnownLaunch::default());
        }
        let (known, word) =
            (&mut self.0[slot], onward.first_chunk().copied().map(u128::from_le_bytes));
        let is_same = known.len > 0 && word.is_some_and(|word| word & known.mask == known.bytes);
        let len = if is_same { known.len } else { known.decode(fields.0, word)? };
        fields.0 = fields.0.get(len..).ok_or(Malformed)?;
        Ok(&known.launch)
    }
}

impl KnownLaunch {
    /// Decodes a launch from the front of `bytes` and gives its length. `word` is their first 16.
    #[inline(never)]
    fn decode(&mut self, bytes: &[u8], word: Option<u128>) -> Result<usize, Malformed> {
        let mut rest = Cursor(bytes);
        self.launch = launch(&mut rest)?;
        let len = bytes.len() - rest.0.len();
        self.len = 0;
        if let Some(word) = word.filter(|_| len <= size_of::<u128>()) {
            self.mask = u128::MAX >> (u128::BITS as usize - 8 * len);
            (self.bytes, self.len) = (word & self.mask, len);
        }
        Ok(len)
    }
}

impl Decoder {
    /// Starts a new chunk.
    pub fn reset(&mut self) {
        self.previous = Previous::default();
        self.zones.truncate(0);
    }

    /// Takes one record from the front of `input`. Spans are for [`Self::next_span`], and are skipped.
    #[inline]
    pub fn decode<'a, 'input: 'a>(
        &'a mut self,
        input: &mut Cursor<'input>,
    ) -> Result<Record<'a>, Malformed> {
        let tag = input.byte()?;
        let fields = &mut Cursor(input.bytes()?);
        let Some(tag) = Tag::from_code(tag) else { return Ok(Record::Nothing) };
        Ok(match tag {
            Tag::Host => Record::Host(self.host(fields)?),
            Tag::Definition => Record::Definition(fields.0),
            Tag::Zones => {
                self.change_zones(fields)?;
                Record::Nothing
            }
            Tag::Frame => Record::Frame(Frame {
                queue: QueueId(fields.small()?),
                index: fields.number()?,
                time: interval(fields, &mut self.previous.host_ns, HostNs)?,
                swapchain: if fields.0.is_empty() { 0 } else { fields.small()? },
            }),
            Tag::Sample => {
                let counter = CounterId(fields.small()?);
                self.previous.host_ns = fields.difference(self.previous.host_ns)?;
                Record::Sample(Sample {
                    counter,
                    at: HostNs(self.previous.host_ns),
                    value: fields.float()?,
                })
            }
            Tag::Pending => {
                let queue = QueueId(fields.small()?);
                members(fields, &mut self.members)?;
                Record::Pending { queue, zones: &self.zones, members: &self.members }
            }
            Tag::Kernel => Record::Kernel(KernelId(fields.small()?), fields.0),
            Tag::KernelReleased => Record::KernelReleased(KernelId(fields.small()?)),
            Tag::StackFrame => {
                Record::StackFrame(StackFrameId(fields.small()?), Box::new(stack_frame(fields)?))
            }
            Tag::Stack => Record::Stack(StackId(fields.small()?), stack(fields)?),
            Tag::Memory => Record::Memory(memory(fields, &mut self.previous.host_ns)?),
            Tag::ThreadSample => Record::ThreadSample(ThreadSample {
                pid: fields.small()?,
                thread: fields.small()?,
                time: interval(fields, &mut self.previous.host_ns, HostNs)?,
                count: fields.small()?,
                ns: fields.number()?,
                is_running: fields.byte()? != 0,
                stack: fields.small()?.checked_sub(1).map(StackId),
            }),
            Tag::Padding | Tag::Span => Record::Nothing,
        })
    }

    fn change_zones(&mut self, fields: &mut Cursor<'_>) -> Result<(), Malformed> {
        self.zones.truncate(fields.small()? as usize);
        for _ in 0..fields.small()? {
            if !self.zones.push(fields.text()?) {
                return Err(Malformed);
            }
        }
        Ok(())
    }

    /// Takes a span from the front of `input`, if one is next, and gives it to `visit` with the times
    /// that `convert` makes of its ticks. Returning it would cost more in copies than decoding does.
    #[inline(always)]
    pub fn next_span<T, R>(
        &mut self,
        input: &mut Cursor<'_>,
        mut convert: impl FnMut(QueueId, Interval<Ticks>) -> Result<Interval<T>, Missing>,
        visit: impl FnOnce(&Span<'_, T>) -> R,
    ) -> Result<Option<R>, Malformed> {
        const SPAN: u8 = Tag::Span as u8;
        let [SPAN, rest @ ..] = input.0 else { return Ok(None) };
        input.0 = rest;
        let fields = &mut Cursor(input.bytes()?);
        let previous = &mut self.previous;
        let present = fields.number()?;
        let has = |field| present & field != 0;
        let kind = Kind::from_code(fields.byte()?);
        let kernel = fields.small()?;
        // The bytes after the record are only read so that a launch can be compared as one word.
        let onward = &rest[rest.len() - input.0.len() - fields.0.len()..];
        let launch = self.launches.take(kernel, fields, onward)?;
        if has(span_has::QUEUE) {
            previous.queue = fields.small()?;
        }
        if has(span_has::SUBMISSION) {
            previous.submission = fields.difference(previous.submission)?;
        }
        if has(span_has::FRAME) {
            previous.frame = fields.difference(previous.frame)?;
        }
        let queue = QueueId(previous.queue);
        let time = match has(span_has::MISSING) {
            true => Err(Missing::from_code(fields.byte()?)),
            false => convert(queue, interval(fields, &mut previous.ticks, Ticks)?),
        };
        let mut span = Span::new(queue, kind, kernel.checked_sub(1).map(KernelId), time);
        span.launch = *launch;
        span.zones = &self.zones;
        span.submission = previous.submission.checked_sub(1);
        span.frame = previous.frame.checked_sub(1);
        if present >= span_has::COUNT {
            if has(span_has::COUNT) {
                span.count = fields.small()?;
            }
            if has(span_has::MARKS) {
                span.marks = Marks(fields.byte()?);
            }
            if has(span_has::MEMBERS) {
                members(fields, &mut self.members)?;
                span.members = &self.members;
            }
            if has(span_has::COUNTERS) {
                self.counters.clear();
                for _ in 0..list_len(fields)? {
                    self.counters.push((CounterId(fields.small()?), fields.float()?));
                }
                span.counters = &self.counters;
            }
            if has(span_has::HANDED_OVER) {
                let mut base = previous.ticks;
                span.handed_over = convert(queue, interval(fields, &mut base, Ticks)?).ok();
            }
            if has(span_has::GRAPH_NODE) {
                span.graph_node =
                    Some(GraphNode { graph: fields.number()?, node: fields.number()? });
            }
            if has(span_has::CHANCE) {
                previous.chance = Some(chance(fields)?);
            }
            if has(span_has::STACK) {
                previous.stack = fields.small()?;
            }
            if has(span_has::THREAD) {
                previous.thread = fields.small()?;
            }
            if has(span_has::TIMED_DRAWS) {
                timed_draws(fields, &mut self.timed_draws)?;
                span.timed_draws = &self.timed_draws;
            }
            if has(span_has::OPERATOR) {
                span.operator = Some(operator_call(fields)?);
            }
        }
        let stack = previous.stack.checked_sub(1).map(StackId);
        span.caller = stack.map(|stack| Caller { stack, thread: previous.thread });
        span.chance = previous.chance.unwrap_or(1.0);
        Ok(Some(visit(&span)))
    }

    fn host<'a, 'input: 'a>(
        &'a mut self,
        fields: &mut Cursor<'input>,
    ) -> Result<HostSpan<'a>, Malformed> {
        let previous = &mut self.previous;
        let kind = HostKind::from_code(fields.byte()?);
        let name = fields.text()?;
        let thread = fields.small()?;
        let queue = fields.small()?.checked_sub(1).map(QueueId);
        previous.host_submission = fields.difference(previous.host_submission)?;
        let submission = previous.host_submission.checked_sub(1);
        let time = interval(fields, &mut previous.host_ns, HostNs)?;
        let stack = if fields.0.is_empty() { None } else { Some(StackId(fields.small()?)) };
        Ok(HostSpan { kind, name, thread, time, submission, queue, zones: &self.zones, stack })
    }
}

fn stack_frame(fields: &mut Cursor<'_>) -> Result<StackFrame, Malformed> {
    Ok(match fields.byte()? {
        frame_is::NATIVE => {
            StackFrame::Native { module: ModuleId(fields.small()?), address: fields.number()? }
        }
        frame_is::PYTHON => StackFrame::Python(SourceLine {
            function: fields.text()?.to_owned(),
            file: fields.text()?.to_owned(),
            line: fields.small()?,
        }),
        // A later release's kind keeps its id, and is shown as a frame in no known module.
        _ => StackFrame::Native { module: ModuleId(u32::MAX), address: 0 },
    })
}

fn stack(fields: &mut Cursor<'_>) -> Result<Stack, Malformed> {
    let cut = fields.byte()?.checked_sub(1).map(StackCut::from_code);
    let len = Some(fields.small()?).filter(|&len| len as usize <= Stack::MAX_DEPTH);
    let frames = (0..len.ok_or(Malformed)?).map(|_| fields.small().map(StackFrameId));
    Ok(Stack { frames: frames.collect::<Result<_, _>>()?, cut })
}

fn memory(fields: &mut Cursor<'_>, last_ns: &mut u64) -> Result<MemoryChange, Malformed> {
    let present = fields.byte()?;
    *last_ns = fields.difference(*last_ns)?;
    let bytes = fields.number()?;
    let mut holding = |field| match present & field {
        0 => Ok(None),
        _ => Ok(Some(Holding { owner: OwnerId(fields.small()?), bytes: fields.number()? })),
    };
    let (from, to) = (holding(memory_has::FROM)?, holding(memory_has::TO)?);
    let has_failed = present & memory_has::FAILED != 0;
    Ok(MemoryChange { at: HostNs(*last_ns), bytes, from, to, has_failed })
}

#[inline(always)]
fn interval<T>(
    fields: &mut Cursor<'_>,
    base: &mut u64,
    unit: fn(u64) -> T,
) -> Result<Interval<T>, Malformed> {
    let start = fields.difference(*base)?;
    *base = start.checked_add(fields.number()?).ok_or(Malformed)?;
    Ok(Interval::new(unit(start), unit(*base)))
}

#[inline(always)]
fn launch(fields: &mut Cursor<'_>) -> Result<Launch, Malformed> {
    let present = fields.byte()?;
    let has = |field| present & field != 0;
    let mut launch = Launch::default();
    if has(launch_has::GRID) {
        launch.grid = Some([fields.small()?, fields.small()?, fields.small()?]);
    }
    if has(launch_has::BLOCK) {
        launch.block = Some([fields.small()?, fields.small()?, fields.small()?]);
    }
    if has(launch_has::SHARED) {
        launch.shared_bytes = Some(fields.small()?);
    }
    if has(launch_has::WORK) {
        launch.work = Some(fields.number()?);
    } else if has(launch_has::WORK_IS_THREADS) {
        launch.work = threads(launch.grid, launch.block);
    }
    Ok(launch)
}

fn chance(fields: &mut Cursor<'_>) -> Result<f32, Malformed> {
    Some(fields.float()? as f32).filter(|&chance| chance > 0.0 && chance <= 1.0).ok_or(Malformed)
}

fn timed_draws(fields: &mut Cursor<'_>, all: &mut Vec<TimedDraws>) -> Result<(), Malformed> {
    all.clear();
    for _ in 0..list_len(fields)? {
        let (kernel, count, ns) = (KernelId(fields.small()?), fields.small()?, fields.number()?);
        all.push(TimedDraws { kernel, count, ns, chance: chance(fields)? });
    }
    Ok(())
}

fn operator_call(fields: &mut Cursor<'_>) -> Result<OperatorCall, Malformed> {
    let bits = fields.byte()?;
    Ok(OperatorCall {
        operator: OperatorId(fields.small()?),
        module: fields.small()?.checked_sub(1).map(ModulePathId),
        is_first: bits & call_is::FIRST != 0,
        is_backward: bits & call_is::BACKWARD != 0,
    })
}

fn list_len(fields: &mut Cursor<'_>) -> Result<u32, Malformed> {
    Some(fields.small()?).filter(|&len| len <= MAX_LIST_LEN).ok_or(Malformed)
}

fn members(fields: &mut Cursor<'_>, members: &mut Vec<Member>) -> Result<(), Malformed> {
    members.clear();
    for _ in 0..list_len(fields)? {
        members.push(Member {
            kernel: KernelId(fields.small()?),
            count: fields.small()?,
            launch: launch(fields)?,
        });
    }
    Ok(())
}
