//! Writing executions and host calls to the trace.

use super::devices::{Devices, Engine};
use super::executions::{Execution, Submission};
use super::kernels::Kernels;
use rustc_hash::{FxHashMap, FxHashSet};
use warpglass_recorder::ranges::python;
use warpglass_recorder::{HostCall, Tally};
use warpglass_runtime::Settings;
use warpglass_trace::{
    EventWriter, HostKind, HostNs, Interval, Kind, Member, Missing, QueueId, Span, Stream, Zones,
};

pub struct SpanWriter {
    stream: &'static Stream,
    pub events: EventWriter,
    /// Those that have had work inside Python's zones.
    queues_with_zones: FxHashSet<QueueId>,
}

impl SpanWriter {
    pub fn new(stream: &'static Stream) -> Self {
        Self { stream, events: stream.writer(), queues_with_zones: FxHashSet::default() }
    }

    /// Writes Python's zones that are complete. That withdraws the lists of pending work.
    pub fn zones(&mut self) {
        self.queues_with_zones
            .iter()
            .for_each(|&queue| python::write_finished(queue, &mut self.events));
    }

    /// Writes the call that made `submission`, which has just returned.
    pub fn submit_call(&mut self, function: &'static str, submission: &Submission) {
        let time = Interval::new(submission.at, HostNs::now());
        let call = HostCall::with_stack(
            HostKind::Submit,
            function,
            time,
            submission.caller.map(|it| it.stack),
        );
        self.events.host(&call.submit_span(submission.queue, submission.number));
    }

    pub fn execution(
        &mut self,
        execution: &Execution,
        devices: &mut Devices,
        kernels: &mut Kernels,
    ) {
        let Execution { command, submission, .. } = execution;
        if Settings::from_env().stood_by_at(submission.at) {
            return;
        }
        let Some(queue) = submission.queue else {
            return self.stream.loss(1, "Level Zero gave no properties for the device");
        };
        let time = execution.time.unwrap_or(Err(Missing::InFlight));
        let mut span = Span::new(queue, command.kind, Some(command.kernel), time);
        (span.launch, span.submission) = (command.launch, Some(submission.number));
        (span.counters, span.marks) = (&execution.counters, execution.marks);
        span.caller = submission.caller;
        if let Some(zones) = execution.zones {
            zones.write(&span, &mut self.events);
            zones.end(queue, &mut self.events);
            self.queues_with_zones.insert(queue);
        } else {
            self.events.span(&span);
        }

        // A tile's share is a zone, so that the command still counts once.
        for (tile, &(device, time)) in execution.tiles.iter().enumerate() {
            if let Some(queue) = devices.queue(Engine { device, ..submission.engine }) {
                let share = kernels.tile_share(command.kernel, tile);
                let mut span = Span::new(queue, Kind::Zone, Some(share), Ok(time));
                span.submission = Some(submission.number);
                self.events.span(&span);
            }
        }
    }

    /// Lists the work that has no span yet, in case the process ends before it gets one.
    pub fn pending<'a>(&mut self, executions: impl Iterator<Item = &'a Execution>) {
        self.zones();
        let mut by_queue = FxHashMap::<QueueId, Tally>::default();
        for Execution { command, submission, .. } in executions {
            if let Some(queue) = submission.queue {
                let member = Member { kernel: command.kernel, count: 1, launch: command.launch };
                by_queue.entry(queue).or_default().add(member);
            }
        }
        for (queue, tally) in by_queue {
            self.events.in_flight(queue, Zones::NONE, tally.members());
        }
    }
}
