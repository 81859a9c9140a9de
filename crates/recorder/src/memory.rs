//! The device memory that a process holds, over all its devices and APIs.

use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use warpglass_runtime::{Collector, Generation, PerProcess, Session, lock};
use warpglass_trace::{Counter, CounterId, EventWriter, HostNs, Sample, Stream};

/// The allocations of one device or context. They count towards the process's total until they are
/// released, or this is cleared or dropped.
pub struct Allocations {
    total: Arc<Total>,
    generation: Generation,
    /// By handle or address.
    objects: Mutex<FxHashMap<u64, Allocation>>,
}

struct Allocation {
    bytes: u64,
    references: u32,
}

#[derive(Default)]
struct Total {
    bytes: AtomicU64,
    /// The highest value of `bytes` since the last round.
    peak: AtomicU64,
}

impl Allocations {
    /// An empty set. The first of a process starts the writing of its total.
    pub fn new(session: &'static Session) -> Self {
        static TOTAL: PerProcess<Arc<Total>> = PerProcess::new();
        Self::within(Arc::clone(TOTAL.get_or_init(|| {
            let (total, stream) = (Arc::<Total>::default(), session.stream());
            let track = Mutex::new(Track { writer: stream.writer(), counter: None, written: 0 });
            session.register(Arc::new(TotalWriter { total: Arc::clone(&total), stream, track }));
            total
        })))
    }

    fn within(total: Arc<Total>) -> Self {
        Self { total, generation: Generation::current(), objects: Mutex::default() }
    }

    /// Counts a new object, which has one reference.
    pub fn add(&self, object: u64, bytes: u64) {
        let mut objects = lock(&self.objects);
        // The driver reuses a handle whose release we did not see.
        if let Some(stale) = objects.insert(object, Allocation { bytes, references: 1 }) {
            self.total.bytes.fetch_sub(stale.bytes, Relaxed);
        }
        let before = self.total.bytes.fetch_add(bytes, Relaxed);
        self.total.peak.fetch_max(before.wrapping_add(bytes), Relaxed);
    }

    /// Counts a further reference, in an API that has them.
    pub fn retain(&self, object: u64) {
        lock(&self.objects).entry(object).and_modify(|allocation| allocation.references += 1);
    }

    /// Takes away a reference. Call this before the driver, which may reuse the handle at once.
    pub fn release(&self, object: u64) {
        let mut objects = lock(&self.objects);
        let Some(allocation) = objects.get_mut(&object) else { return };
        allocation.references -= 1;
        if allocation.references == 0 {
            self.total.bytes.fetch_sub(allocation.bytes, Relaxed);
            objects.remove(&object);
        }
    }

    /// Releases everything, because the device or context is gone.
    pub fn clear(&self) {
        for (_, allocation) in lock(&self.objects).drain() {
            self.total.bytes.fetch_sub(allocation.bytes, Relaxed);
        }
    }
}

impl Drop for Allocations {
    fn drop(&mut self) {
        // In a forked child, a thread of the parent may hold the lock for good.
        if self.generation.is_current() {
            self.clear();
        }
    }
}

impl Total {
    /// The peak since the last call, and the bytes held now.
    fn take_readings(&self) -> [u64; 2] {
        [self.peak.swap(0, Relaxed), self.bytes.load(Relaxed)]
    }
}

struct TotalWriter {
    total: Arc<Total>,
    stream: &'static Stream,
    track: Mutex<Track>,
}

struct Track {
    writer: EventWriter,
    counter: Option<CounterId>,
    written: u64,
}

impl Collector for TotalWriter {
    /// A peak between two rounds is kept, as a sample just before the present value.
    fn poll(&self) -> bool {
        let Track { writer, counter, written } = &mut *lock(&self.track);
        let [peak, now] = self.total.take_readings();
        for bytes in [peak.max(*written), now] {
            if std::mem::replace(written, bytes) != bytes {
                let counter = *counter.get_or_insert_with(|| self.stream.counter(definition()));
                writer.sample(&Sample { counter, at: HostNs::now(), value: bytes as f64 });
                writer.flush();
            }
        }
        true
    }

    fn finish(&self) {
        self.poll();
    }

    fn begin_window(&self) {
        lock(&self.track).written = 0;
    }
}

fn definition() -> Counter {
    Counter {
        name: Counter::MEMORY_ALLOCATED.to_owned(),
        description: "Device memory that the process has allocated, on all its devices".to_owned(),
        unit: "bytes".to_owned(),
        averaged: true,
        device: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_add_up_and_one_that_goes_away_takes_its_memory_with_it() {
        let total = Arc::<Total>::default();
        let [one, other] = [(); 2].map(|()| Allocations::within(Arc::clone(&total)));
        one.add(1, 400);
        other.add(1, 300);
        other.retain(1);
        other.release(1);
        assert_eq!(total.take_readings(), [700, 700]);
        one.add(2, 50);
        drop(one);
        assert_eq!(total.take_readings(), [750, 300]);
        other.release(1);
        other.release(1);
        assert_eq!(total.take_readings(), [0, 0]);
    }
}
