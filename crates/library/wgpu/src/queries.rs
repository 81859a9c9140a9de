//! Query sets, and bringing their values to the host.

use crate::counters::Statistics;
use std::pin::pin;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use warpglass_zones::backend::{
    Api, Backend, CaptureTool, Clock, Counter, Description, Device, HostNs, Kernel,
    ReadbackRequest, Request, Used,
};
use warpglass_zones::counters::Readings;
use warpglass_zones::{Missing, Options, Timestamps};
use wgpu::{BufferUsages, Features, QuerySet, QueryType};

const VALUE_BYTES: u64 = wgpu::QUERY_SIZE as u64;
const ALIGNMENT: u64 = wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT;

/// wgpu cannot calibrate, so a batch reads the clock itself: each one at first, while the driver may
/// still be warming up, and then this often.
const MARKER_INTERVAL_NS: u64 = 100_000_000;
const FIRST_MARKERS: u64 = 16;

const WAITING: u8 = 0;
const MAPPED: u8 = 1;
const FAILED: u8 = 2;
const ABANDONED: u8 = 3;

/// The back end of [`Profiler`](crate::Profiler).
pub struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// One query for reading the clock, if the device can write one outside a pass.
    marker: Option<QuerySet>,
    markers: AtomicU64,
    next_marker_ns: AtomicU64,
    statistics: Option<Statistics>,
    /// The statistics of the batch that was read last.
    rows: Mutex<Vec<f64>>,
}

/// A set of timestamps, and one of as many pipeline statistics.
#[derive(Clone)]
pub struct Sets {
    pub(crate) timestamps: QuerySet,
    pub(crate) statistics: Option<QuerySet>,
}

/// One frame's values: first the marker's, then each block's timestamps and statistics, each at the
/// next aligned offset.
#[derive(Default)]
pub struct Batch {
    /// Where queries are resolved, and where that is copied to be mapped.
    buffers: Option<(wgpu::Buffer, wgpu::Buffer)>,
    state: Arc<AtomicU8>,
    is_marked: bool,
}

/// Tells a batch how its mapping ended, also if the encoder that asked for it is thrown away.
struct Signal(Arc<AtomicU8>, u8);

impl Signal {
    fn send(mut self, is_mapped: bool) {
        self.1 = if is_mapped { MAPPED } else { FAILED };
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.0.store(self.1, Ordering::Release);
    }
}

impl Wgpu {
    pub(crate) fn new(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        options: &Options,
    ) -> (Self, Description) {
        let levels = [
            (Features::TIMESTAMP_QUERY, Timestamps::PassBoundaries),
            (Features::TIMESTAMP_QUERY_INSIDE_ENCODERS, Timestamps::OutsidePasses),
            (Features::TIMESTAMP_QUERY_INSIDE_PASSES, Timestamps::Anywhere),
        ];
        let reached =
            levels.into_iter().take_while(|(needs, _)| device.features().contains(*needs));
        let timestamps = reached.last().map_or(Timestamps::None, |(_, level)| level);
        let info = device.adapter_info();
        let description = Description {
            api: match info.backend {
                wgpu::Backend::Vulkan => Api::Vulkan,
                wgpu::Backend::Metal => Api::Metal,
                _ => Api::Other,
            },
            device: Device {
                name: info.name,
                driver: format!("{} {}", info.driver, info.driver_info),
                ..Device::default()
            },
            queue: "wgpu zones".into(),
            clock: Clock { period_ns: queue.get_timestamp_period().into(), valid_bits: 64 },
            timestamps,
            calibrated: false,
            reserve: None,
        };
        let mut wgpu = Self {
            device: device.clone(),
            queue: queue.clone(),
            marker: None,
            markers: 0.into(),
            next_marker_ns: 0.into(),
            statistics: Statistics::open(device, description.api, options),
            rows: Mutex::default(),
        };
        if cfg!(feature = "enable") && timestamps >= Timestamps::OutsidePasses {
            wgpu.marker = wgpu.query_set(QueryType::Timestamp, 1);
        }
        (wgpu, description)
    }

    fn rows(&self) -> std::sync::MutexGuard<'_, Vec<f64>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn statistic_count(&self) -> usize {
        self.statistics.as_ref().map_or(0, |statistics| statistics.counters.len())
    }

    /// The room for a block's timestamps, and that for its statistics.
    fn padded_bytes(&self, used: &Used<Sets>) -> [u64; 2] {
        [1, self.statistic_count() as u64].map(|values| {
            (u64::from(used.slots) * values * VALUE_BYTES).next_multiple_of(ALIGNMENT)
        })
    }

    fn total_bytes(&self, used: &[Used<Sets>]) -> u64 {
        ALIGNMENT + used.iter().flat_map(|used| self.padded_bytes(used)).sum::<u64>()
    }

    /// Runs `create`, keeping a lack of memory away from the application's error handler.
    fn try_create<T>(&self, create: impl FnOnce(&wgpu::Device) -> T) -> Option<T> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let created = create(&self.device);
        let error = pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop()));
        (!matches!(error, Poll::Ready(Some(_)))).then_some(created)
    }

    fn query_set(&self, ty: QueryType, count: u32) -> Option<QuerySet> {
        let label = Some("warpglass");
        self.try_create(|device| {
            device.create_query_set(&wgpu::QuerySetDescriptor { label, ty, count })
        })
    }

    fn buffer(&self, size: u64, usage: BufferUsages) -> Option<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: Some("warpglass"),
            size,
            usage,
            mapped_at_creation: false,
        };
        let fits = size <= self.device.limits().max_buffer_size;
        fits.then(|| self.try_create(|device| device.create_buffer(&descriptor)))?
    }

    /// Has `encoder` fill the batch, and map it once submitted.
    pub(crate) fn resolve(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        batch: &mut Batch,
        request: ReadbackRequest<'_, Sets>,
    ) -> Result<(), Missing> {
        let bytes = self.total_bytes(request.used);
        let is_new = batch.buffers.as_ref().is_none_or(|(resolved, _)| resolved.size() < bytes);
        if is_new {
            let both_ways = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let size = bytes.next_power_of_two();
            batch.buffers = self
                .buffer(size, BufferUsages::QUERY_RESOLVE | both_ways)
                .zip(self.buffer(size, BufferUsages::COPY_DST | BufferUsages::MAP_READ));
        }
        let (resolved, mapped) = batch.buffers.as_ref().ok_or(Missing::NoResources)?;

        encoder.push_debug_group(Kernel::LIBRARY_READBACK);
        if is_new {
            // Otherwise wgpu clears it, outside the group, and that passes for the program's work.
            encoder.clear_buffer(resolved, 0, None);
        }
        let now_ns = HostNs::now().0;
        let marker =
            self.marker.as_ref().filter(|_| now_ns >= self.next_marker_ns.load(Ordering::Relaxed));
        batch.is_marked = marker.is_some();
        if let Some(marker) = marker {
            if self.markers.fetch_add(1, Ordering::Relaxed) >= FIRST_MARKERS {
                self.next_marker_ns.store(now_ns + MARKER_INTERVAL_NS, Ordering::Relaxed);
            }
            encoder.write_timestamp(marker, 0);
            encoder.resolve_query_set(marker, 0..1, resolved, 0);
        }
        let mut offset = ALIGNMENT;
        for used in request.used.iter().filter(|used| used.slots > 0) {
            let sets = [Some(&used.block.timestamps), used.block.statistics.as_ref()];
            for (set, bytes) in sets.into_iter().zip(self.padded_bytes(used)) {
                if let Some(set) = set {
                    encoder.resolve_query_set(set, 0..used.slots, resolved, offset);
                }
                offset += bytes;
            }
        }
        encoder.copy_buffer_to_buffer(resolved, 0, mapped, 0, bytes);
        encoder.pop_debug_group();
        batch.state.store(WAITING, Ordering::Relaxed);
        let signal = Signal(Arc::clone(&batch.state), ABANDONED);
        encoder.map_buffer_on_submit(mapped, wgpu::MapMode::Read, ..bytes, |result| {
            signal.send(result.is_ok());
        });
        Ok(())
    }
}

impl Backend for Wgpu {
    type Block = Sets;
    type Batch = Batch;
    const SLOTS: u32 = 2048;
    const RESETS_BLOCKS: bool = false;
    const READINGS: Readings = Readings::Segments;

    fn create_block(&self) -> Option<Sets> {
        let set = |ty| self.query_set(ty, Self::SLOTS);
        let timestamps = set(QueryType::Timestamp)?;
        let types = self.statistics.as_ref().map(|statistics| statistics.types);
        Some(Sets {
            timestamps,
            statistics: types.map(QueryType::PipelineStatistics).and_then(set),
        })
    }

    fn submit(&self, batch: &mut Batch, request: ReadbackRequest<'_, Sets>) -> Result<(), Missing> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        self.resolve(&mut encoder, batch, request)?;
        self.queue.submit([encoder.finish()]);
        Ok(())
    }

    fn pump(&self) {
        // A poll that does not wait cannot time out.
        let _ = self.device.poll(wgpu::PollType::Poll);
    }

    fn read(
        &self,
        batch: &mut Batch,
        used: &[Used<Sets>],
        values: &mut Vec<u64>,
    ) -> Poll<Result<Option<u64>, Missing>> {
        let state = batch.state.load(Ordering::Acquire);
        if state == WAITING {
            return Poll::Pending;
        }
        // After a failure the buffers are in no known state, and are not put back.
        let (resolved, mapped) = batch.buffers.take().ok_or(Missing::NoResources)?;
        if state != MAPPED {
            return Poll::Ready(Err(if state == FAILED {
                Missing::DeviceLost
            } else {
                Missing::NotReported
            }));
        }
        let view =
            mapped.get_mapped_range(..self.total_bytes(used)).map_err(|_| Missing::DeviceLost)?;
        let (words, _) = view.as_chunks::<{ VALUE_BYTES as usize }>();
        let marker = Some(u64::from_le_bytes(words[0])).filter(|&raw| batch.is_marked && raw != 0);
        let mut offset = ALIGNMENT;
        for used in used {
            let [timestamps, statistics] = self.padded_bytes(used);
            let at = |offset: u64, count: usize| {
                let own = &words[(offset / VALUE_BYTES) as usize..][..used.slots as usize * count];
                own.iter().copied().map(u64::from_le_bytes)
            };
            values.extend(at(offset, 1));
            if statistics > 0 {
                let value =
                    |count| used.block.statistics.as_ref().map_or(f64::NAN, |_| count as f64);
                self.rows().extend(at(offset + timestamps, self.statistic_count()).map(value));
            }
            offset += timestamps + statistics;
        }
        drop(view);
        mapped.unmap();
        batch.buffers = Some((resolved, mapped));
        Poll::Ready(Ok(marker))
    }

    fn counters(&self) -> Option<&Arc<[Counter]>> {
        self.statistics.as_ref().map(|statistics| &statistics.counters)
    }

    fn read_counters(&self, _: &[Used<Sets>], values: &mut Vec<f64>) {
        values.append(&mut self.rows());
    }

    fn capture_tool(&self, _: &Request) -> Option<Result<CaptureTool, String>> {
        Some(match self.device.adapter_info().backend {
            wgpu::Backend::Metal => {
                Err("wgpu's Metal is captured by `warpglass record`".to_owned())
            }
            _ => CaptureTool::renderdoc(),
        })
    }
}
