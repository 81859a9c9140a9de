//! Recognising a thread that waits by asking again and again.
//!
//! A program that looks at a fence once a frame is not waiting. One whose polls follow each other
//! closely is, and the whole run of them becomes one wait.

use super::Device;
use crate::profiler::HostEvent;
use ash::vk;
use std::cell::Cell;
use warpglass_recorder::{HostCall, stacks};
use warpglass_trace::{HostKind, HostNs, Interval, StackId};

/// Polls that are further apart than this may have useful work between them.
const MAX_GAP_NS: u64 = 100_000;
/// So may polls that are this far apart on average. A loop that only spins or yields is far faster.
const MAX_MEAN_GAP_NS: u64 = 20_000;
/// A shorter run of polls is more likely one look at each of several fences.
const MIN_WAIT_NS: u64 = 200_000;

/// What a poll found.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    NotReady,
    Ready,
    /// A semaphore's value. The program is taken to wait for it to change.
    Value(u64),
}

impl Answer {
    pub fn of(result: vk::Result) -> Self {
        let is_pending = matches!(result, vk::Result::NOT_READY | vk::Result::TIMEOUT);
        if is_pending { Self::NotReady } else { Self::Ready }
    }
}

/// Polls of one thread that followed each other closely.
#[derive(Clone, Copy)]
struct Spin {
    function: &'static str,
    answer: Answer,
    time: Interval<HostNs>,
    /// The gaps between its polls, and their time.
    gaps: (u64, u64),
    /// It is taken once the spin is long enough to be a wait, so that its end is not held up.
    stack: Option<Option<StackId>>,
}

/// Adds a poll to the spin that is going on. Gives the spin that now goes on, and one that was a wait.
fn extend(spin: Option<Spin>, poll: Spin) -> (Option<Spin>, Option<Spin>) {
    let (going_on, over) = match spin {
        Some(spin) if poll.time.start.since(spin.time.end) <= MAX_GAP_NS => {
            let time = Interval::new(spin.time.start, poll.time.end);
            let gaps = (spin.gaps.0 + 1, spin.gaps.1 + poll.time.start.since(spin.time.end));
            let longer = Some(Spin { time, gaps, ..spin });
            if poll.answer == spin.answer { (longer, None) } else { (None, longer) }
        }
        earlier => ((poll.answer != Answer::Ready).then_some(poll), earlier),
    };
    let is_wait = |&Spin { time, gaps: (count, ns), .. }: &Spin| {
        ns < count * MAX_MEAN_GAP_NS && time.duration_ns() >= MIN_WAIT_NS
    };
    (going_on, over.filter(is_wait))
}

/// Makes the program's call, which returns at once.
pub fn poll(
    device: &Device,
    function: &'static str,
    call: impl FnOnce() -> vk::Result,
    answer: impl FnOnce(vk::Result) -> Answer,
) -> vk::Result {
    thread_local!(static SPIN: Cell<Option<Spin>> = const { Cell::new(None) });
    let (started, result) = (HostNs::now(), call());
    device.with(|profiler| {
        let time = Interval::new(started, HostNs::now());
        let poll = Spin { function, answer: answer(result), time, gaps: (0, 0), stack: None };
        let (mut going_on, wait) = extend(SPIN.get(), poll);
        let is_recorded = |spin: &Spin| profiler.session.settings().in_window(spin.time.start);
        if let Some(spin) = going_on.as_mut().filter(|it| it.time.duration_ns() >= MIN_WAIT_NS) {
            spin.stack =
                spin.stack.or_else(|| Some(is_recorded(spin).then(stacks::here).flatten()));
        }
        SPIN.set(going_on);
        if let Some(wait) = wait.filter(is_recorded) {
            // A spin that had stopped before this poll was somewhere else.
            let stack =
                wait.stack.or_else(|| (wait.time.end == time.end).then(stacks::here)).flatten();
            let call = HostCall::with_stack(HostKind::Wait, wait.function, wait.time, stack);
            profiler.host_events.push(HostEvent::Call(call));
        }
    });
    device.after_call(result)
}

#[cfg(test)]
mod tests {
    use super::Answer::{NotReady, Ready, Value};
    use super::*;

    /// The waits, in microseconds, that instant polls at these microseconds make.
    fn waits(polls: impl IntoIterator<Item = (u64, Answer)>) -> Vec<(u64, u64)> {
        let mut spin = None;
        let step = |(us, answer): (u64, Answer)| {
            let time = Interval::new(HostNs(us * 1000), HostNs(us * 1000));
            let wait;
            (spin, wait) =
                extend(spin, Spin { function: "", answer, time, gaps: (0, 0), stack: None });
            wait.map(|wait| (wait.time.start.0 / 1000, wait.time.end.0 / 1000))
        };
        polls.into_iter().filter_map(step).collect()
    }

    #[test]
    fn close_polls_are_one_wait_until_the_answer_changes_or_they_stop() {
        let spin = |answer| (0..100).map(move |poll| (poll * 10, answer));
        assert_eq!(waits(spin(NotReady).chain([(1000, Ready)])), [(0, 1000)]);
        assert_eq!(waits(spin(Value(4)).chain([(1000, Value(5))])), [(0, 1000)]);
        assert_eq!(waits(spin(NotReady).chain([(9000, Ready)])), [(0, 990)]);
    }

    #[test]
    fn a_look_in_each_frame_or_at_finished_fences_is_no_wait() {
        let frames = (0..50).flat_map(|frame| [0, 1, 2].map(|us| (frame * 16_000 + us, NotReady)));
        assert_eq!(waits(frames), []);
        let between_jobs = (0..100).map(|poll| (poll * 50, NotReady));
        assert_eq!(waits(between_jobs.chain([(5000, Ready)])), []);
        assert_eq!(waits((0..100).map(|poll| (poll * 10, Ready)).chain([(9000, Ready)])), []);
    }
}
