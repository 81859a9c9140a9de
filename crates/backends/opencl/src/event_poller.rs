//! Reading finished events.

use crate::clock::Bounds;
use crate::ffi::{self, Info, Object};
use crate::queue::{Command, QueueState};
use crate::registry::Registry;
use crate::sampling::Shape;
use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use warpglass_recorder::Tally;
use warpglass_runtime::lock;
use warpglass_trace::{HostNs, Interval, Member, Missing, QueueId, Stream};

/// This many of a queue's pending commands are listed in their order, and the rest by kernel and size.
const LISTED_IN_ORDER: usize = 256;

/// A command's times on the device's clock.
#[derive(Clone, Copy)]
pub struct Times {
    pub handed_over: Option<Interval<u64>>,
    pub ran: Interval<u64>,
    pub bounds: Bounds,
}

/// News of a queue, for the [`SpanWriter`](crate::span_writer::SpanWriter).
pub enum Entry {
    /// A command was enqueued.
    Called(Command),
    /// One that was enqueued earlier is over.
    Finished(Command, Result<Times, Missing>),
    /// Both at once, as is usual.
    Whole(Command, Result<Times, Missing>),
    /// This many commands were enqueued without an event.
    Counted(Shape, u32),
    /// These have not finished. The list holds until the queue's next span.
    Pending(Vec<Member>),
}

pub type Entries = Vec<(&'static QueueState, Entry)>;

struct PolledQueue {
    state: &'static QueueState,
    pending: VecDeque<Command>,
    /// Whether the trace has the list of what is pending.
    is_listed: bool,
}

#[derive(Default)]
pub struct EventPoller {
    queues: Vec<PolledQueue>,
    fresh: Vec<Command>,
    pub entries: Entries,
}

impl EventPoller {
    /// Reads every command that has finished, without waiting for any. What is pending is listed for a
    /// queue on which nothing has happened for a round, and for all if `lists_all`.
    pub fn poll(&mut self, registry: &Registry, stream: &Stream, lists_all: bool) {
        let new = registry.queues_after(self.queues.len()).into_iter();
        let polled = |state| PolledQueue { state, pending: VecDeque::new(), is_listed: true };
        self.queues.extend(new.map(polled));
        for queue in &mut self.queues {
            let (state, before) = (queue.state, self.entries.len());
            // Read first: no command is added after the release.
            let is_released = state.is_released.load(Ordering::Acquire);
            state.commands.take(&mut self.fresh, stream);
            queue.read_pending(&mut self.entries);
            self.entries.extend(self.fresh.iter().map(|&command| queue.read_fresh(command)));
            let counted = |(shape, count)| (state, Entry::Counted(shape, count));
            self.entries.extend(lock(&state.counts).drain().map(counted));

            let has_news = self.entries.len() > before;
            queue.is_listed &= !has_news;
            if queue.pending.is_empty() {
                if is_released {
                    registry.recycle(state);
                }
            } else if !queue.is_listed && (lists_all || !has_news) {
                queue.is_listed = true;
                self.entries.push((state, Entry::Pending(queue.members())));
            }
        }
    }

    /// The commands that had not finished at the last poll.
    pub fn pending(&self) -> impl Iterator<Item = &Command> {
        self.queues.iter().flat_map(|queue| &queue.pending)
    }

    /// The queues that had no such command.
    pub fn idle_queues(&self) -> impl Iterator<Item = QueueId> {
        self.queues.iter().filter(|queue| queue.pending.is_empty()).map(|queue| queue.state.id)
    }

    /// Whether we hold a reference to `event`.
    pub fn holds(&self, event: Object) -> bool {
        let mut pending = self.queues.iter().flat_map(|queue| queue.pending.iter().rev());
        pending.any(|command| command.event == event)
    }
}

impl PolledQueue {
    fn read_pending(&mut self, entries: &mut Entries) {
        for _ in 0..self.pending.len() {
            let Some(command) = self.pending.pop_front() else { break };
            match self.take_times(&command) {
                Some(times) => entries.push((self.state, Entry::Finished(command, times))),
                None if self.state.properties.in_order => return self.pending.push_front(command),
                None => self.pending.push_back(command),
            }
        }
    }

    #[inline]
    fn read_fresh(&mut self, command: Command) -> (&'static QueueState, Entry) {
        let is_held_up = self.state.properties.in_order && !self.pending.is_empty();
        match if is_held_up { None } else { self.take_times(&command) } {
            Some(times) => (self.state, Entry::Whole(command, times)),
            None => {
                self.pending.push_back(command);
                (self.state, Entry::Called(command))
            }
        }
    }

    /// Reads a command if it has finished, and then lets go of its event.
    #[inline]
    fn take_times(&self, command: &Command) -> Option<Result<Times, Missing>> {
        // SAFETY: we hold a reference to the event, and give it up only here.
        unsafe {
            read(self.state, command).inspect(|_| self.state.table.release_event(command.event))
        }
    }

    fn members(&self) -> Vec<Member> {
        let member = |it: &Command| Member { kernel: it.kernel.id, count: 1, launch: it.launch };
        let (mut all, mut later) = (self.pending.iter().map(member), Tally::default());
        let mut members: Vec<_> = all.by_ref().take(LISTED_IN_ORDER).collect();
        all.for_each(|member| later.add(member));
        members.extend(later.members());
        members
    }
}

/// A command's times, or why it has none; `None` while it has not finished.
#[inline]
unsafe fn read(queue: &QueueState, command: &Command) -> Option<Result<Times, Missing>> {
    // SAFETY: the caller holds the event.
    let stamp = |name| unsafe { queue.table.get::<u64>(Info::Profiling, command.event, name) };
    // Only a complete command has an end, so the usual case needs no call for its status.
    let ended = || stamp(ffi::PROFILING_END).filter(|&end| end > 0);
    let end = match ended() {
        Some(end) => Some(end),
        // SAFETY: the caller holds the event.
        None => match unsafe { queue.table.get(Info::Event, command.event, ffi::EVENT_STATUS) } {
            Some(1i32..) => return None,
            Some(0) if queue.properties.profiled => ended(),
            Some(0) => return Some(Err(Missing::Unsupported)),
            Some(_) | None => return Some(Err(Missing::Failed)),
        },
    };
    let (Some(start @ 1..), Some(end)) = (stamp(ffi::PROFILING_START), end) else {
        return Some(Err(Missing::NotReported));
    };
    if end < start {
        return Some(Err(Missing::Implausible));
    }
    let queued = stamp(ffi::PROFILING_QUEUED).filter(|queued| (1..=start).contains(queued));
    let submitted = stamp(ffi::PROFILING_SUBMIT);
    let bounds = match queued {
        Some(queued) => Bounds::new(queued, command.call.time),
        None => Bounds::new(start, Interval::new(command.call.time.start, HostNs::now())),
    };
    let handed_over = queued.zip(submitted).filter(|(queued, submitted)| queued <= submitted);
    let handed_over = handed_over.map(|(queued, submitted)| Interval::new(queued, submitted));
    Some(Ok(Times { handed_over, ran: Interval::new(start, end), bounds }))
}
