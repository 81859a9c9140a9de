//! Where finished frames go, besides to the application.

mod trace;

use crate::Frame;
use crate::backend::Description;
use trace::TraceOutput;
use warpglass_trace::ClockSample;

#[derive(Default)]
pub(crate) struct Outputs {
    trace: Option<TraceOutput>,
}

impl Outputs {
    pub fn open(description: &Description) -> Self {
        Self { trace: TraceOutput::open(description) }
    }

    /// A frame is ending at this moment.
    pub fn mark_frame(&mut self) {}

    /// `frame` has been sent to the GPU.
    pub fn expect(&mut self, frame: &Frame) {
        if let Some(trace) = &mut self.trace {
            trace.expect(frame);
        }
    }

    pub fn clock_sample(&mut self, sample: ClockSample) {
        if let Some(trace) = &mut self.trace {
            trace.clock_sample(sample);
        }
    }

    pub fn count_dropped(&mut self, zones: u64) {
        if let Some(trace) = &mut self.trace {
            trace.count_dropped(zones);
        }
    }

    pub fn write(&mut self, frame: &Frame) {
        if let Some(trace) = &mut self.trace {
            trace.write(frame);
        }
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }
}
