//! `--detail shader`: compute shaders that time themselves.
//!
//! Each compute pipeline or shader object gets a rewritten *timed copy*, which is bound in its place. The
//! timed copy finds its record through eight more bytes of push constants, which every layout gains. The
//! program's own objects stay as they are otherwise, so that stepping aside is always safe.

mod layouts;
mod pushes;
mod timed_copies;

pub use layouts::{Layouts, Shape};
pub use pushes::Pushes;
pub use timed_copies::{TimedCopy, behaviour, code_of, refused};

use crate::gpu::{Gpu, Support};
use crate::handle_map::HandleMap;
use crate::results::{Cells, RECORD_BLOCK_BYTES, Records};
use ash::vk;
use std::sync::Arc;

/// The kernel attribute that says why a pipeline is timed as at `auto`.
pub const FALLBACK: &str = "shader-clock-fallback";

/// One device's state.
pub struct ShaderClocks {
    brief_ticks: u32,
    pub layouts: Layouts,
    /// The code of the program's shader modules.
    pub modules: HandleMap<Arc<[u32]>>,
    /// For each of the program's pipeline caches, the copy that takes what is compiled meanwhile.
    pub caches: HandleMap<vk::PipelineCache>,
    /// By [`Type`](crate::names::Type).
    timed_copies: [HandleMap<TimedCopy>; 2],
    pub records: Records,
    /// Where the records are copied to.
    pub cells: Cells,
}

impl ShaderClocks {
    pub fn new(support: Support) -> Self {
        Self {
            brief_ticks: support.brief_ticks,
            layouts: Layouts::new(support.max_push_bytes),
            modules: HandleMap::default(),
            caches: HandleMap::default(),
            timed_copies: Default::default(),
            records: Records::new(support.get_address),
            cells: Cells::new(RECORD_BLOCK_BYTES),
        }
    }

    /// # Safety
    /// The program is destroying the device, which is idle.
    pub unsafe fn destroy(&self, gpu: &Gpu) {
        // SAFETY: as the caller promises.
        unsafe {
            self.destroy_timed_copies(gpu);
            for cache in self.caches.drain() {
                gpu.device.destroy_pipeline_cache(cache, None);
            }
            self.layouts.destroy(gpu);
            self.records.destroy(gpu);
            self.cells.destroy(gpu);
        }
    }
}
