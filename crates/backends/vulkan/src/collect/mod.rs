//! The collector's side of a device.

mod clock;
mod clocked;
mod derived;
mod draw_runs;
mod labels;
mod queue;
mod resolve;
mod round;

use crate::modes::ExitNotes;
use crate::profiler::Profiler;
use ash::vk;
use queue::Round;
use round::Collection;
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};
use warpglass_runtime::{Collector, lock};
use warpglass_trace::Device;

/// How long an exiting program waits for the collector thread to finish its round.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// A device's profiler, and the state with which its results are collected.
pub struct DeviceCollector {
    pub profiler: Profiler,
    collection: Mutex<Collection>,
}

impl DeviceCollector {
    pub fn start(profiler: Profiler, device: Device) -> Arc<Self> {
        let session = profiler.session;
        let collection = Mutex::new(Collection::new(session.stream(), &profiler.gpu, device));
        let has_exit_notes = profiler.sampler.is_some() || profiler.capture.is_some();
        let collector = Arc::new(Self { profiler, collection });
        session.register(collector.clone());
        if has_exit_notes {
            ExitNotes::register(session);
        }
        collector
    }

    /// After a device loss the program may abort at once, so its pending work is written now.
    #[inline]
    pub fn after_call(&self, result: vk::Result) {
        if result == vk::Result::ERROR_DEVICE_LOST {
            lock(&self.collection).collect(&self.profiler, Round::DeviceLost);
        }
        self.profiler.session.after_call();
    }

    /// Collects everything and destroys our objects.
    ///
    /// # Safety
    /// The program is destroying the device, so all its own work has finished.
    pub unsafe fn shut_down(&self) {
        let profiler = &self.profiler;
        if let Some(capture) = &profiler.capture {
            capture.monitor.closing(capture.instance);
        }
        let mut collection = lock(&self.collection);
        // SAFETY: as the caller promises. At most a fence of ours is still to be signalled.
        unsafe {
            let is_lost = collection.has_transfers(profiler)
                && profiler.gpu.device.device_wait_idle() == Err(vk::Result::ERROR_DEVICE_LOST);
            collection
                .collect(profiler, if is_lost { Round::DeviceLost } else { Round::DeviceIdle });
            collection.is_closed = true;
            profiler.destroy();
        }
    }

    /// Collects on a thread of the program, which a blocked collector thread must not hold up for good.
    fn collect_now(&self, round: Round) {
        let started = Instant::now();
        loop {
            match self.collection.try_lock() {
                Ok(mut collection) => return collection.collect(&self.profiler, round),
                Err(TryLockError::WouldBlock) if started.elapsed() < EXIT_PATIENCE => {
                    std::thread::sleep(Duration::from_micros(200))
                }
                Err(_) => {
                    let reason = "the driver blocked the last collection, so the end is missing";
                    return self.profiler.session.stream().loss(1, reason);
                }
            }
        }
    }
}

impl Collector for DeviceCollector {
    fn poll(&self) -> bool {
        let mut collection = lock(&self.collection);
        collection.collect(&self.profiler, Round::Poll);
        !collection.is_closed
    }

    fn flush(&self) {
        self.collect_now(Round::Flush);
    }

    fn has_pending(&self) -> bool {
        lock(&self.collection).has_pending(&self.profiler)
    }

    fn finish(&self) {
        self.collect_now(Round::Exit);
    }
}
