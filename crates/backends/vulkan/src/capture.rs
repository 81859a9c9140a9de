//! Telling the trigger engine what the program submits, and how long that took.

use crate::names::{Names, PassContents, PassOrder};
use crate::queue::{Queue, Run};
use crate::recording::Op;
use ash::vk::Handle;
use std::time::Duration;
use warpglass_capture::{Monitor, Operation, Submission, Timed};
use warpglass_trace::{Kind, Span, Ticks};

/// A device's link to the process's monitor.
pub struct Capture {
    pub monitor: &'static Monitor,
    /// The dispatch key by which RenderDoc knows the instance.
    pub instance: usize,
}

/// Labels on a queue and in its command buffers are closed by different calls, so each nests apart.
pub fn label_stack(queue: &Queue, on_queue: bool) -> u64 {
    queue.handle.as_raw() ^ u64::from(on_queue)
}

impl Capture {
    /// Comes just before `runs` are passed on, and starts the capture if they hold its target.
    pub fn before(
        &self,
        names: &Names,
        queue: &Queue,
        runs: &[Run],
        pass_order: &mut PassOrder,
    ) -> Option<Submission<'static>> {
        let mut submission = self.monitor.submission(self.instance)?;
        let stack = label_stack(queue, false);
        // An open pass, and the program's name for it. Its pieces may lie in several command buffers.
        let mut open: Option<(PassContents, Option<String>)> = None;
        for run @ Run { recording, .. } in runs {
            for (index, op) in recording.ops.iter().enumerate() {
                match *op {
                    Op::Command(command) => {
                        if let (Some((contents, _)), Kind::Draw) = (&mut open, command.kind) {
                            contents.draw(command.kernel);
                        }
                        let kernel = names.kernel(command.kernel);
                        let label = recording.label_of(index, &command);
                        submission.observe(Operation::Command(
                            command.kind,
                            label.unwrap_or(&kernel.name),
                        ));
                    }
                    Op::OpenLabel(start, end) => {
                        submission.observe(Operation::OpenZone(stack, recording.label(start, end)))
                    }
                    Op::OpenPass(pass) => {
                        let name = pass.named.map(|kernel| names.kernel(kernel).name.clone());
                        let name =
                            name.or_else(|| Some(recording.label_of_pass(index)?.to_owned()));
                        name.iter().for_each(|name| submission.observe(Operation::Pass(name)));
                        open = Some((PassContents::new(pass.extent, pass.attachments), name));
                    }
                    Op::ClosePass => {
                        let scope = run.pass_scope();
                        let name = open.take().and_then(|(contents, name)| match name {
                            Some(name) => pass_order.renamed(scope, &name, contents),
                            None => {
                                let kernel = names.pass(pass_order.next(scope, contents));
                                Some(names.kernel(kernel).name.clone())
                            }
                        });
                        name.iter().for_each(|name| submission.observe(Operation::Pass(name)));
                    }
                    Op::CloseLabel => submission.observe(Operation::CloseZone(stack)),
                    Op::Mark(start, end) => {
                        submission.observe(Operation::Mark(recording.label(start, end)))
                    }
                    _ => {}
                }
            }
        }
        submission.before();
        Some(submission)
    }

    pub fn measured(&self, names: &Names, period_ns: f64, span: &Span<'_, Ticks>) {
        let is_watched =
            self.monitor.needs_times() && !matches!(span.kind, Kind::Zone | Kind::Submit);
        let (true, Ok(time), Some(kernel)) = (is_watched, span.time, span.kernel) else { return };
        let ticks = time.end.0.saturating_sub(time.start.0);
        let time = Duration::from_nanos((ticks as f64 * period_ns) as u64);
        let name = &names.kernel(kernel).name;
        if span.kind == Kind::Pass {
            self.monitor.measured(Timed::Command(name), time);
        } else if let Some(first) = span.members.first() {
            let member = &names.kernel(first.kernel).name;
            self.monitor.measured(Timed::Together { name, member }, time);
        } else {
            self.monitor.measured(Timed::Command(name), time / span.count.max(1));
        }
    }
}
