//! Events to records.

use super::fields::{Previous, Tag, call_is, frame_is, launch_has, memory_has, span_has, threads};
use super::varint::{put, put_difference, put_text};
use crate::definition::Definition;
use crate::{
    Frame, HostNs, HostSpan, Interval, Kernel, KernelId, Launch, Marks, Member, MemoryChange,
    Missing, QueueId, Sample, Span, Stack, StackFrame, StackFrameId, StackId, ThreadSample, Ticks,
    Zones, clip_name,
};

/// Encodes the records of one chunk.
#[derive(Debug, Default)]
pub struct Encoder {
    /// Records that the caller has not yet taken.
    pub out: Vec<u8>,
    previous: Previous,
    zones: Zones,
}

impl Encoder {
    /// Starts a new chunk.
    pub fn reset(&mut self) {
        self.out.clear();
        self.previous = Previous::default();
        self.zones.truncate(0);
    }

    pub fn definition(&mut self, definition: &Definition) {
        record(&mut self.out, Tag::Definition, |out| {
            // Plain structs with string keys always serialise, and a vector takes every write.
            let _ = serde_json::to_writer(out, definition);
        });
    }

    pub fn kernel(&mut self, id: KernelId, kernel: &Kernel) {
        record(&mut self.out, Tag::Kernel, |out| {
            put(out, id.0.into());
            // This cannot fail, as for other definitions.
            let _ = serde_json::to_writer(out, kernel);
        });
    }

    pub fn kernel_released(&mut self, id: KernelId) {
        record(&mut self.out, Tag::KernelReleased, |out| put(out, id.0.into()));
    }

    pub fn stack_frame(&mut self, id: StackFrameId, frame: &StackFrame) {
        record(&mut self.out, Tag::StackFrame, |out| {
            put(out, id.0.into());
            match frame {
                &StackFrame::Native { module, address } => {
                    out.push(frame_is::NATIVE);
                    put(out, module.0.into());
                    put(out, address);
                }
                StackFrame::Python(line) => {
                    out.push(frame_is::PYTHON);
                    put_text(out, &line.function);
                    put_text(out, &line.file);
                    put(out, line.line.into());
                }
            }
        });
    }

    pub fn stack(&mut self, id: StackId, stack: &Stack) {
        record(&mut self.out, Tag::Stack, |out| {
            put(out, id.0.into());
            put(out, one_based(stack.cut.map(|cut| cut as u64)));
            put(out, stack.frames.len() as u64);
            stack.frames.iter().for_each(|frame| put(out, frame.0.into()));
        });
    }

    pub fn span(&mut self, span: &Span<'_, Ticks>) {
        self.set_zones(span.zones);
        let previous = &mut self.previous;
        let (submission, frame) = (one_based(span.submission), one_based(span.frame));
        let (stack, thread) =
            span.caller.map_or((0, previous.thread), |it| (it.stack.0.wrapping_add(1), it.thread));
        let time = span.time.and_then(|time| {
            if time.end < time.start { Err(Missing::Implausible) } else { Ok(time) }
        });
        let has = bit(span_has::QUEUE, span.queue.0 != previous.queue)
            | bit(span_has::SUBMISSION, submission != previous.submission)
            | bit(span_has::FRAME, frame != previous.frame)
            | bit(span_has::MISSING, time.is_err())
            | bit(span_has::COUNT, span.count != 1)
            | bit(span_has::MARKS, span.marks != Marks::NONE)
            | bit(span_has::TIMED_DRAWS, !span.timed_draws.is_empty())
            | bit(span_has::MEMBERS, !span.members.is_empty())
            | bit(span_has::COUNTERS, !span.counters.is_empty())
            | bit(span_has::HANDED_OVER, span.handed_over.is_some())
            | bit(span_has::GRAPH_NODE, span.graph_node.is_some())
            | bit(span_has::CHANCE, span.chance != previous.chance.unwrap_or(1.0))
            | bit(span_has::OPERATOR, span.operator.is_some())
            | bit(span_has::STACK, stack != previous.stack)
            | bit(span_has::THREAD, thread != previous.thread);
        record(&mut self.out, Tag::Span, |out| {
            put(out, has);
            out.push(span.kind as u8);
            put(out, one_based(span.kernel.map(|kernel| kernel.0.into())));
            put_launch(out, &span.launch);
            if has & span_has::QUEUE != 0 {
                put(out, span.queue.0.into());
            }
            if has & span_has::SUBMISSION != 0 {
                put_difference(out, submission, previous.submission);
            }
            if has & span_has::FRAME != 0 {
                put_difference(out, frame, previous.frame);
            }
            (previous.queue, previous.submission, previous.frame) =
                (span.queue.0, submission, frame);
            match time {
                Ok(time) => put_interval(out, time.start.0, time.end.0, &mut previous.ticks),
                Err(reason) => out.push(reason as u8),
            }
            if has & span_has::COUNT != 0 {
                put(out, span.count.into());
            }
            if has & span_has::MARKS != 0 {
                out.push(span.marks.0);
            }
            if has & span_has::MEMBERS != 0 {
                put_members(out, span.members);
            }
            if has & span_has::COUNTERS != 0 {
                put(out, span.counters.len() as u64);
                for (counter, value) in span.counters {
                    put(out, counter.0.into());
                    out.extend(value.to_le_bytes());
                }
            }
            if let Some(handed_over) = span.handed_over {
                let mut base = previous.ticks;
                put_interval(out, handed_over.start.0, handed_over.end.0, &mut base);
            }
            if let Some(node) = span.graph_node {
                put(out, node.graph);
                put(out, node.node);
            }
            if has & span_has::CHANCE != 0 {
                out.extend(f64::from(span.chance).to_le_bytes());
                previous.chance = Some(span.chance);
            }
            if has & span_has::STACK != 0 {
                put(out, stack.into());
            }
            if has & span_has::THREAD != 0 {
                put(out, thread.into());
            }
            (previous.stack, previous.thread) = (stack, thread);
            if has & span_has::TIMED_DRAWS != 0 {
                put(out, span.timed_draws.len() as u64);
                for draws in span.timed_draws {
                    let numbers = [draws.kernel.0.into(), draws.count.into(), draws.ns];
                    numbers.into_iter().for_each(|number| put(out, number));
                    out.extend(f64::from(draws.chance).to_le_bytes());
                }
            }
            if let Some(call) = span.operator {
                out.push(
                    bit(call_is::FIRST, call.is_first) | bit(call_is::BACKWARD, call.is_backward),
                );
                put(out, call.operator.0.into());
                put(out, one_based(call.module.map(|module| module.0.into())));
            }
        });
    }

    pub fn host(&mut self, span: &HostSpan<'_>) {
        self.set_zones(span.zones);
        let previous = &mut self.previous;
        record(&mut self.out, Tag::Host, |out| {
            out.push(span.kind as u8);
            put_text(out, clip_name(span.name));
            put(out, span.thread.into());
            put(out, one_based(span.queue.map(|queue| queue.0.into())));
            let submission = one_based(span.submission);
            put_difference(out, submission, previous.host_submission);
            previous.host_submission = submission;
            put_host_interval(out, span.time, previous);
            span.stack.inspect(|stack| put(out, stack.0.into()));
        });
    }

    pub fn frame(&mut self, frame: &Frame) {
        record(&mut self.out, Tag::Frame, |out| {
            put(out, frame.queue.0.into());
            put(out, frame.index);
            put_host_interval(out, frame.time, &mut self.previous);
            if frame.swapchain != 0 {
                put(out, frame.swapchain.into());
            }
        });
    }

    pub fn sample(&mut self, sample: &Sample) {
        record(&mut self.out, Tag::Sample, |out| {
            put(out, sample.counter.0.into());
            put_difference(out, sample.at.0, self.previous.host_ns);
            self.previous.host_ns = sample.at.0;
            out.extend(sample.value.to_le_bytes());
        });
    }

    pub fn memory(&mut self, change: &MemoryChange) {
        record(&mut self.out, Tag::Memory, |out| {
            out.push(
                bit(memory_has::FROM, change.from.is_some())
                    | bit(memory_has::TO, change.to.is_some())
                    | bit(memory_has::FAILED, change.has_failed),
            );
            put_difference(out, change.at.0, self.previous.host_ns);
            self.previous.host_ns = change.at.0;
            put(out, change.bytes);
            for holding in [change.from, change.to].into_iter().flatten() {
                put(out, holding.owner.0.into());
                put(out, holding.bytes);
            }
        });
    }

    pub fn thread_sample(&mut self, sample: &ThreadSample) {
        record(&mut self.out, Tag::ThreadSample, |out| {
            put(out, sample.pid.into());
            put(out, sample.thread.into());
            put_host_interval(out, sample.time, &mut self.previous);
            put(out, sample.count.into());
            put(out, sample.ns);
            out.push(sample.is_running.into());
            put(out, one_based(sample.stack.map(|stack| stack.0.into())));
        });
    }

    pub fn pending(&mut self, queue: QueueId, zones: &Zones, members: &[Member]) {
        self.set_zones(zones);
        record(&mut self.out, Tag::Pending, |out| {
            put(out, queue.0.into());
            put_members(out, members);
        });
    }

    #[inline]
    fn set_zones(&mut self, zones: &Zones) {
        if *zones != self.zones {
            let kept = self.zones.shared_depth(zones);
            record(&mut self.out, Tag::Zones, |out| {
                put(out, kept as u64);
                put(out, (zones.len() - kept) as u64);
                zones.iter().skip(kept).for_each(|name| put_text(out, name));
            });
            self.zones.clone_from(zones);
        }
    }
}

/// The start of a padding record that is `len` bytes long in all. Its other bytes are zeros.
pub fn padding(len: usize) -> Option<Vec<u8>> {
    // The length field is made as wide as possible, so that a record of every `len` exists.
    let width = len.checked_sub(2)?.min(3) + 1;
    let payload = len - 1 - width;
    let digit = |place| (payload >> (7 * place)) as u8 & 0x7f | u8::from(place + 1 < width) << 7;
    Some([Tag::Padding as u8].into_iter().chain((0..width).map(digit)).collect())
}

#[inline]
fn record(out: &mut Vec<u8>, tag: Tag, payload: impl FnOnce(&mut Vec<u8>)) {
    out.extend([tag as u8, 0]);
    let start = out.len();
    payload(out);
    let len = out.len() - start;
    if len < 0x80 {
        out[start - 1] = len as u8;
    } else {
        // Move the longer length in front of the payload, over the byte that was set aside for it.
        put(out, len as u64);
        let width = out.len() - start - len;
        out[start..].rotate_right(width);
        out.remove(start - 1);
    }
}

#[inline]
fn bit<T: Default>(bit: T, set: bool) -> T {
    if set { bit } else { T::default() }
}

#[inline]
fn one_based(number: Option<u64>) -> u64 {
    number.map_or(0, |number| number.wrapping_add(1))
}

#[inline]
fn put_interval(out: &mut Vec<u8>, start: u64, end: u64, base: &mut u64) {
    put_difference(out, start, *base);
    put(out, end.saturating_sub(start));
    *base = end.max(start);
}

#[inline]
fn put_host_interval(out: &mut Vec<u8>, time: Interval<HostNs>, previous: &mut Previous) {
    put_interval(out, time.start.0, time.end.0, &mut previous.host_ns);
}

#[inline]
fn put_launch(out: &mut Vec<u8>, launch: &Launch) {
    let work_is_threads =
        launch.work.is_some() && launch.work == threads(launch.grid, launch.block);
    let work = launch.work.filter(|_| !work_is_threads);
    out.push(
        bit(launch_has::GRID, launch.grid.is_some())
            | bit(launch_has::BLOCK, launch.block.is_some())
            | bit(launch_has::SHARED, launch.shared_bytes.is_some())
            | bit(launch_has::WORK, work.is_some())
            | bit(launch_has::WORK_IS_THREADS, work_is_threads),
    );
    for sizes in [launch.grid, launch.block].into_iter().flatten() {
        sizes.into_iter().for_each(|size| put(out, size.into()));
    }
    for value in [launch.shared_bytes.map(u64::from), work].into_iter().flatten() {
        put(out, value);
    }
}

fn put_members(out: &mut Vec<u8>, members: &[Member]) {
    put(out, members.len() as u64);
    for member in members {
        put(out, member.kernel.0.into());
        put(out, member.count.into());
        put_launch(out, &member.launch);
    }
}
