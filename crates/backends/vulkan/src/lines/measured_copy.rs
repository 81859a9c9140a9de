//! The rewritten copy of a compute pipeline, and which dispatches run it.
//!
//! A workgroup that counts its blocks is many times as slow as the rest, and a dispatch lasts as long as
//! its slowest workgroup. So only a sample of the dispatches can afford the copy. Each of those also stands
//! for the dispatches since the one before.

use crate::results::barrier;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use std::sync::Mutex;
use warpglass_recorder::random::uniform;
use warpglass_runtime::lock;
use warpglass_spirv::lines::Table;
use warpglass_trace::HostNs;

/// So many of the first dispatches are all measured. The chance then falls as their number grows.
const FIRST: f64 = 3.0;
const LEAST_CHANCE: f64 = 1.0 / 1024.0;
/// Once it is at its least, measured dispatches also lie this far apart. Thousands that overlap may
/// together take less time than one that is measured.
const LEAST_GAP_NS: u64 = 200_000_000;
/// A shader's weight, which is this times the period of its workgroups, must fit in 32 bits.
const MOST_OTHERS: u64 = 1 << 22;

pub struct MeasuredCopy {
    pub original: vk::Pipeline,
    copy: vk::Pipeline,
    table: (vk::Buffer, u64),
    /// Before the part of the run that is recorded, and from then on.
    samples: Mutex<[Sample; 2]>,
}

#[derive(Default)]
struct Sample {
    dispatches: u64,
    /// The number and the time of the last that was chosen.
    last: (u64, HostNs),
}

impl Sample {
    /// If the next dispatch is chosen, gives for how many others it stands.
    fn choose(&mut self, seed: u64, now: HostNs) -> Option<u32> {
        self.dispatches += 1;
        let chance = FIRST / self.dispatches as f64;
        let is_chosen = uniform(seed, self.dispatches) < chance.max(LEAST_CHANCE)
            && (chance > LEAST_CHANCE || now.since(self.last.1) >= LEAST_GAP_NS);
        is_chosen.then(|| {
            let (before, _) = std::mem::replace(&mut self.last, (self.dispatches, now));
            (self.dispatches - before - 1).min(MOST_OTHERS) as u32
        })
    }
}

impl MeasuredCopy {
    pub fn new(original: vk::Pipeline, copy: vk::Pipeline, table: (vk::Buffer, u64)) -> Self {
        Self { original, copy, table, samples: Mutex::default() }
    }

    /// Binds the copy if the next dispatch is to run it, and says whether it is.
    ///
    /// # Safety
    /// `buffer` is recording, outside any pass, and the original is bound to it.
    pub unsafe fn bind_if_chosen(
        &self,
        device: &ash::Device,
        buffer: vk::CommandBuffer,
        recorded_from: HostNs,
    ) -> bool {
        let (now, (table, offset)) = (HostNs::now(), self.table);
        // Each pipeline has its own seed, so that their measured dispatches do not fall in the same steps.
        let chosen = lock(&self.samples)[usize::from(now >= recorded_from)].choose(offset, now);
        let Some(others) = chosen else { return false };
        let written = (Stage::TRANSFER, Access::TRANSFER_WRITE);
        // SAFETY: as the caller promises. Both pipelines have one layout, so all else stays bound.
        unsafe {
            barrier(device, buffer, (Stage::COMPUTE_SHADER | written.0, written.1), written);
            device.cmd_fill_buffer(buffer, table, offset + Table::OTHERS_OFFSET, 4, others);
            barrier(device, buffer, written, (Stage::COMPUTE_SHADER, Access::SHADER_READ));
            device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, self.copy);
        }
        true
    }

    /// # Safety
    /// The program is destroying the original, and the copy runs only in command buffers that use that.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: as the caller promises.
        unsafe { device.destroy_pipeline(self.copy, None) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ever_fewer_dispatches_are_measured_and_they_stand_for_all() {
        let (mut sample, mut now, mut weights) = (Sample::default(), 0, 0);
        let mut chosen = |count: usize, gap_ns: u64| {
            let others = |_| {
                now += gap_ns;
                sample.choose(0, HostNs(now))
            };
            (0..count).filter_map(others).inspect(|others| weights += others + 1).count()
        };
        assert_eq!(chosen(3, 1), 3);
        assert!((15..35).contains(&chosen(4000, 1)));
        assert!((900..1100).contains(&chosen(1_024_000, LEAST_GAP_NS)));
        assert!((4..=5).contains(&chosen(1_000_000, 1000)));
        assert_eq!(u64::from(weights), sample.last.0);
    }
}
