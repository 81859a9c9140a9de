//! Captures of Vulkan and OpenGL: one engine for all devices, driving RenderDoc.
//!
//! An instance is a Vulkan instance's dispatch key, the first word behind its handle, or the handle of
//! an OpenGL context.

use crate::{Capturer, Engine, Operation, RenderDoc, Request, Timed, Trigger};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use warpglass_runtime::{PerProcess, lock};
use warpglass_trace::Stream;

/// Closes RenderDoc's port as soon as that can be done, if a capture was asked for.
pub fn instance_created() {
    if Request::from_env().is_some() {
        // A missing RenderDoc is reported when a device is made.
        let _ = RenderDoc::find();
    }
}

/// Watches a process's work for the trigger.
pub struct Monitor {
    capturer: Mutex<Capturer<RenderDoc>>,
    is_done: AtomicBool,
    needs_times: bool,
}

impl Monitor {
    /// This process's monitor, if a capture was asked for. Call it once an instance exists. If
    /// RenderDoc is missing, that is said once, and there is none.
    pub fn get(stream: &'static Stream) -> Option<&'static Self> {
        static MONITOR: PerProcess<Option<Monitor>> = PerProcess::new();
        let start = || {
            let request = Request::from_env()?;
            let failed = |cause: &String| {
                Engine::new(request.clone()).failed(cause).announce(Some(stream));
            };
            let tool = RenderDoc::find().inspect_err(failed).ok()?;
            Some(Self {
                needs_times: matches!(request.trigger, Trigger::SlowerThan(_)),
                capturer: Mutex::new(Capturer::new(request, tool, Some(stream))),
                is_done: AtomicBool::new(false),
            })
        };
        MONITOR.get_or_init(start).as_ref()
    }

    /// Begins one submission, unless the monitor has finished. Other threads' submissions wait until
    /// it is dropped, which keeps them out of its capture.
    pub fn submission(&self, instance: usize) -> Option<Submission<'_>> {
        let mut capturer = self.capturer()?;
        capturer.tool().choose_instance(instance);
        capturer.engine().begin_submission();
        Some(Submission(capturer))
    }

    /// A label on a queue, or a present that has been passed on.
    pub fn observe(&self, operation: Operation<'_>) {
        if let Some(mut capturer) = self.capturer() {
            capturer.engine().observe(operation);
            capturer.poll();
        }
    }

    /// Whether [`Self::measured`] is worth calling.
    #[inline]
    pub fn needs_times(&self) -> bool {
        self.needs_times && !self.is_done.load(Relaxed)
    }

    /// A time that the GPU reported.
    pub fn measured(&self, what: Timed<'_>, time: Duration) {
        if let Some(mut capturer) = self.capturer() {
            capturer.engine().measured(what, time);
        }
    }

    /// A device of `instance` is about to be destroyed: a capture on it ends.
    pub fn closing(&self, instance: usize) {
        if let Some(mut capturer) = self.capturer()
            && capturer.tool().is_capturing_on(instance)
        {
            capturer.close();
        }
    }

    /// The process is exiting, and its last times have been measured. This may be called again.
    pub fn finish(&self) {
        if let Some(mut capturer) = self.capturer() {
            capturer.finish();
        }
    }

    fn capturer(&self) -> Option<MutexGuard<'_, Capturer<RenderDoc>>> {
        let mut capturer = (!self.is_done.load(Relaxed)).then(|| lock(&self.capturer))?;
        let is_done = capturer.engine().is_done();
        self.is_done.store(is_done, Relaxed);
        (!is_done).then_some(capturer)
    }
}

/// One `vkQueueSubmit` or OpenGL command: its [operations](Self::observe), [`before`](Self::before), the call down the chain,
/// and [`after`](Self::after).
pub struct Submission<'a>(MutexGuard<'a, Capturer<RenderDoc>>);

impl Submission<'_> {
    /// The next command or label in it.
    pub fn observe(&mut self, operation: Operation<'_>) {
        self.0.engine().observe(operation);
    }

    /// All operations are in, and the call is about to be passed on.
    pub fn before(&mut self) {
        self.0.poll();
    }

    /// The call has returned. Ending a capture waits for the GPU, and writes the file.
    pub fn after(mut self) {
        self.0.engine().end_submission();
        self.0.poll();
    }
}
