//! `--lines`: shaders that count their blocks and clock their loops.
//!
//! Once the driver has made one of the program's pipelines, it is made again with a rewritten shader.
//! For graphics the program is given that one instead, and for compute it is bound round a sample of the
//! dispatches. The shader holds the address of its own table, so no layout changes. The collector thread
//! reads the tables where they lie.

mod measured_copy;
mod pipelines;
mod tables;
mod totals;

pub use measured_copy::MeasuredCopy;
pub use pipelines::Creation;

use crate::gpu::Gpu;
use crate::handle_map::HandleMap;
use ash::vk;
use std::sync::{Arc, Mutex};
use tables::Tables;
use totals::{Measured, Totals};
use warpglass_runtime::{Session, lock};
use warpglass_spirv::lines::Clock;

/// What `--lines` needs to know of a device that supports it.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub clock: Clock,
    pub has_fragments: bool,
}

/// One device's state.
pub struct Lines {
    /// Or why the device cannot measure any shader.
    support: Result<(Abilities, vk::PFN_vkGetBufferDeviceAddress), String>,
    /// The code of the program's shader modules.
    pub modules: HandleMap<Arc<[u32]>>,
    /// By the program's compute pipeline.
    pub copies: HandleMap<Arc<MeasuredCopy>>,
    tables: Mutex<Tables>,
    /// Pipelines that the collector has not seen yet.
    added: Mutex<Vec<Measured>>,
    totals: Mutex<Totals>,
}

impl Lines {
    /// `None` unless `--lines` is given.
    pub fn of(session: &Session, gpu: &Gpu) -> Option<Self> {
        Some(Self {
            support: gpu.lines.clone()?,
            modules: HandleMap::default(),
            copies: HandleMap::default(),
            tables: Mutex::default(),
            added: Mutex::default(),
            totals: Mutex::new(Totals::new(session)),
        })
    }

    /// Writes the totals that have grown, if that is due or `is_urgent`.
    pub fn collect(&self, session: &Session, is_urgent: bool) {
        let added = std::mem::take(&mut *lock(&self.added));
        lock(&self.totals).collect(session, added, is_urgent);
    }

    /// # Safety
    /// The program is destroying this pipeline.
    pub unsafe fn remove(&self, gpu: &Gpu, pipeline: u64) {
        if let Some(measured) = self.copies.remove(pipeline) {
            // SAFETY: as the caller promises.
            unsafe { measured.destroy(&gpu.device) };
        }
    }

    /// # Safety
    /// The device is idle, and nothing is collected any more.
    pub unsafe fn destroy(&self, gpu: &Gpu) {
        // SAFETY: as the caller promises.
        unsafe { lock(&self.tables).destroy(gpu) };
    }
}
