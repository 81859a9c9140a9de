//! Where there are no stacks yet.

use super::Obstacle;
use warpglass_runtime::Session;
use warpglass_trace::{Caller, LaunchingThread, StackId, Stream};

pub fn prepare(_: &'static Session) -> bool {
    false
}

pub fn capture(_: &'static Session, _: bool, _: Option<StackId>) -> Option<StackId> {
    None
}

pub fn follow_autograd() -> Option<()> {
    None
}

pub fn forward_caller() -> Option<Caller> {
    None
}

#[cfg(target_os = "linux")]
pub struct PythonFrames;

#[cfg(target_os = "linux")]
impl PythonFrames {
    pub fn find() -> Option<Self> {
        None
    }

    pub unsafe fn arguments(&self, _: u64) -> Option<Vec<(u64, u64)>> {
        None
    }
}

/// What keeps threads from being sampled here.
pub fn sampling_obstacles() -> Vec<Obstacle> {
    let cause = "call stacks and samples are taken only on Linux on x86-64".to_owned();
    vec![Obstacle { cause, fix: "put zones round the code that you want to tell apart" }]
}

/// No thread asks to be sampled on this system.
pub struct Sampler<'a>(std::marker::PhantomData<&'a Stream>);

impl<'a> Sampler<'a> {
    /// A sampler that does nothing.
    pub fn new(_: &'a Stream) -> Self {
        Self(std::marker::PhantomData)
    }

    /// Does nothing.
    pub fn add(&mut self, _: u32, _: &LaunchingThread) {}

    /// Does nothing.
    pub fn sample(&mut self) {}

    /// Does nothing.
    pub fn pause(&mut self) {}
}
