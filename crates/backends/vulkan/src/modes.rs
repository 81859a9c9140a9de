//! The opt-in modes of a device, and the notes by which the report names them.

use crate::capture::Capture;
use crate::counters::Counters;
use crate::gpu::Gpu;
use crate::sampler::Sampler;
use crate::shader_clocks::ShaderClocks;
use std::sync::Arc;
use warpglass_capture::Monitor;
use warpglass_recorder::budget::Budget;
use warpglass_recorder::draw_sampler::DrawSampler;
use warpglass_runtime::{Collector, Detail, PerProcess, Session};

pub struct Modes {
    pub detail: Detail,
    pub shader_clocks: Option<ShaderClocks>,
    pub counters: Option<Box<Counters>>,
    pub sampler: Option<Sampler>,
    pub draw_sampler: Option<DrawSampler>,
    pub capture: Option<Capture>,
}

impl Modes {
    pub fn start(
        session: &'static Session,
        gpu: &Gpu,
        device_name: &str,
        detail: Detail,
        counters: Option<Box<Counters>>,
        instance: usize,
    ) -> Self {
        let stream = session.stream();
        let shader_clocks = match &gpu.shader_clocks {
            None => None,
            Some(Ok(support)) => {
                stream.note("shader-clock", "Compute shaders were rewritten to time themselves.");
                Some(ShaderClocks::new(*support))
            }
            Some(Err(reason)) => {
                let message =
                    format!("{device_name} was timed as at --detail auto, because {reason}.");
                stream.note("shader-clock-unsupported", &message);
                None
            }
        };
        let has_queries = counters.as_ref().is_some_and(|counters| counters.features.has_queries());
        if has_queries && (detail != session.settings().detail || Budget::from_env().is_some()) {
            let message = format!(
                "Counters need each dispatch timed alone, so Vulkan was timed at --detail {}, with no budget.",
                detail.as_str()
            );
            stream.note("counters-override", &message);
        }
        let sampler =
            Budget::from_env().filter(|_| !has_queries).map(|budget| Sampler::new(budget, stream));
        let capture = Monitor::get(stream).map(|monitor| Capture { monitor, instance });
        // A budget makes a sample of its own, and counters and captures should see the program's work alone.
        let is_plain =
            detail == Detail::Auto && sampler.is_none() && !has_queries && capture.is_none();
        let draw_sampler = gpu.pass_stamp_ns.filter(|_| is_plain).map(DrawSampler::new);
        Self { detail, shader_clocks, counters, sampler, draw_sampler, capture }
    }
}

/// Writes the notes on the budget and the capture at exit, whether or not any device is left.
pub struct ExitNotes(&'static Session);

impl ExitNotes {
    /// Comes after a device's collector is registered, so that its last times are in by then.
    pub fn register(session: &'static Session) {
        static REGISTERED: PerProcess<()> = PerProcess::new();
        REGISTERED.get_or_init(|| session.register(Arc::new(Self(session))));
    }
}

impl Collector for ExitNotes {
    fn poll(&self) -> bool {
        true
    }

    fn finish(&self) {
        let stream = self.0.stream();
        Budget::from_env().inspect(|budget| budget.note(stream));
        Monitor::get(stream).inspect(|monitor| monitor.finish());
    }
}
