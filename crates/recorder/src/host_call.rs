//! A call that the program made to a GPU API.

use crate::stacks;
use warpglass_runtime::{Session, thread_id};
use warpglass_trace::{Caller, HostKind, HostNs, HostSpan, Interval, QueueId, StackId};

/// A call that has returned.
///
/// Make it on the calling thread, inside the hook: this is the one place that looks at the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct HostCall {
    /// What the call does.
    pub kind: HostKind,
    /// The API's name for it.
    pub function: &'static str,
    /// The system's id of the calling thread.
    pub thread: u32,
    /// From its start to its return.
    pub time: Interval<HostNs>,
    /// Its stack.
    pub stack: Option<StackId>,
}

impl HostCall {
    /// A call that this thread made during `time`.
    #[inline]
    pub fn new(kind: HostKind, function: &'static str, time: Interval<HostNs>) -> Self {
        let stack = match kind {
            HostKind::Submit => stacks::launcher().map(|caller| caller.stack),
            _ => stacks::here(),
        };
        Self::with_stack(kind, function, time, stack)
    }

    /// As [`Self::new`], if the stack has been taken already or is not wanted.
    #[inline]
    pub fn with_stack(
        kind: HostKind,
        function: &'static str,
        time: Interval<HostNs>,
        stack: Option<StackId>,
    ) -> Self {
        Self { kind, function, thread: thread_id(), time, stack }
    }

    /// What the spans of the work that it sent carry.
    #[inline]
    pub fn caller(&self) -> Option<Caller> {
        self.stack.map(|stack| Caller { stack, thread: self.thread })
    }

    /// A call that began at `start` and has just returned, unless it began outside the part of the
    /// run that is recorded.
    #[inline]
    pub fn returned(
        session: &Session,
        kind: HostKind,
        function: &'static str,
        start: HostNs,
    ) -> Option<Self> {
        let is_recorded = session.settings().in_window(start);
        is_recorded.then(|| Self::new(kind, function, Interval::new(start, HostNs::now())))
    }

    /// The event to write.
    #[inline]
    pub fn span(&self) -> HostSpan<'static> {
        let mut span = HostSpan::new(self.kind, self.function, self.thread, self.time);
        span.stack = self.stack;
        span
    }

    /// The event to write for a call that sent work to `queue`, whose spans carry `submission`.
    #[inline]
    pub fn submit_span(&self, queue: Option<QueueId>, submission: u64) -> HostSpan<'static> {
        let mut span = self.span();
        (span.queue, span.submission) = (queue, Some(submission));
        span
    }
}
