//! Whether one CUDA context is sampled.

use super::give_up;
use super::sampler::{Api, Ending, Sampler};
use super::tally::Fresh;
use warpglass_runtime::Session;

pub struct Context {
    pub handle: usize,
    /// Of its device's compute capability.
    major: u32,
    sampler: Option<Sampler>,
    /// The counters have its hardware.
    pub is_lent: bool,
    /// It gets no sampler again.
    pub has_failed: bool,
    /// Its last sampler may still hold the hardware.
    pub is_stuck: bool,
}

impl Context {
    /// It must be ended before `handle` is destroyed.
    pub fn new(handle: usize, major: u32, is_lent: bool) -> Self {
        Self { handle, major, sampler: None, is_lent, has_failed: false, is_stuck: false }
    }

    /// Starts a sampler if it may have one and has none, and says whether it did.
    pub fn start(&mut self, session: &Session, api: &'static Api) -> bool {
        if self.sampler.is_some() || self.is_lent || self.has_failed {
            return false;
        }
        // SAFETY: the sampler is ended before its context is destroyed.
        let sampler = unsafe { Sampler::start(api, self.handle, self.major) };
        self.sampler = sampler.inspect_err(|why| give_up(session, why)).ok();
        self.has_failed = self.sampler.is_none();
        !self.has_failed
    }

    /// A sampler that fails at this is left as it is, since ending it waits for the GPU.
    pub fn drain(&mut self, session: &Session, fresh: &mut Fresh) {
        let sampler = self.sampler.as_mut().filter(|_| !self.has_failed);
        if let Some(Err(why)) = sampler.map(|it| it.drain(fresh)) {
            give_up(session, &why);
            self.has_failed = true;
        }
    }

    /// Ends any sampler in this way.
    pub fn end(&mut self, session: &Session, fresh: &mut Fresh, way: fn(Sampler) -> Ending) {
        self.drain(session, fresh);
        let Some(Ending { samples, fault, is_stuck }) = self.sampler.take().map(way) else {
            return;
        };
        fresh.merge(samples);
        fault.iter().filter(|_| !self.has_failed).for_each(|why| give_up(session, why));
        self.has_failed |= fault.is_some();
        self.is_stuck |= is_stuck;
    }
}
