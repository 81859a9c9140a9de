//! Command buffers in a process that stands by.
//!
//! Timestamps cannot be added to a recording or taken out of it. So only one that is made inside a
//! window, and is expected to run once, gets any. The others are bare. When a bare one is submitted
//! inside a window, command buffers of ours before and after it time it as a whole.

use crate::gpu::{Family, Gpu};
use crate::profiler::Profiler;
use crate::recording::{CommandBuffer, Op, Recording};
use crate::results::{Place, SlotRange, barrier};
use ash::vk;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use warpglass_runtime::{Detail, lock};
use warpglass_trace::{HostNs, Missing};

impl Profiler {
    /// Prepares a recording that begins now, and gives the reason if it is to be bare.
    pub fn begin_bare(&self, buffer: &CommandBuffer, recording: &mut Recording) -> Option<Missing> {
        let settings = Some(self.session.settings()).filter(|settings| settings.stands_by())?;
        if recording.is_expected_once && !settings.is_standing_by() {
            return None;
        }
        // A secondary keeps its intervals, which a primary that has timestamps needs for its passes.
        if !buffer.is_secondary {
            recording.detail = Detail::Submit;
        }
        Some(Missing::StoodBy)
    }

    /// What the collector is to follow for an execution of `recording`, if anything. `is_alone` says
    /// that our command buffers may stand directly before and after it.
    #[inline]
    pub fn to_follow(
        &self,
        recording: Arc<Recording>,
        family: Family,
        submitted: HostNs,
        is_alone: bool,
    ) -> Option<Arc<Recording>> {
        let settings = self.session.settings();
        // A budget counts them as it pays for them.
        if self.sampler.is_none() {
            recording.executions.fetch_add(1, Relaxed);
        }
        if !settings.stands_by() {
            return Some(recording);
        }
        let shares_pass = recording.opens_by_resuming || recording.leaves_suspended == Some(true);
        if shares_pass || !recording.slot_ranges.is_empty() {
            Some(recording)
        } else if settings.stood_by_at(submitted) {
            // Labels that reach into other command buffers must be followed, to be right later.
            recording.shares_labels.then_some(recording)
        } else {
            is_alone.then(|| self.wrap(&recording, family)).flatten().or(Some(recording))
        }
    }

    /// A copy of a bare recording, whose one interval has two slots of its own.
    fn wrap(&self, bare: &Recording, family: Family) -> Option<Arc<Recording>> {
        bare.ops.iter().rfind(|op| matches!(op, Op::End(Err(Missing::StoodBy))))?;
        self.gpu.allows_stamps(family, true).ok()?;
        let mut shared = lock(&self.registry.spare).pop().unwrap_or_default();
        let (copy, block) = (Arc::get_mut(&mut shared)?, self.slots.take(&self.gpu)?);
        copy.ops.extend(bare.ops.iter().map(|&op| match op {
            Op::Start(_) => Op::Start(Ok(0)),
            Op::End(_) => Op::End(Ok(1)),
            op => op,
        }));
        copy.text.clone_from(&bare.text);
        let place = Place::Queries(Arc::clone(&block));
        copy.slot_ranges.push(SlotRange { place, used: 2, has_views: false });
        copy.blocks.push(block);
        // Without passes, which need intervals of their own, the interval is named after its commands.
        let is_whole = self.detail == Detail::Submit || bare.leaves_suspended.is_some();
        copy.detail = if is_whole { Detail::Submit } else { Detail::Auto };
        (copy.is_wrapped, copy.is_simultaneous) = (true, false);
        Some(shared)
    }
}

/// Writes the first or the second timestamp of `recording`, if that is a wrapped one.
///
/// # Safety
/// `buffer` is ours, is recording outside any pass, and runs after the reset of the slots.
pub unsafe fn write_outer_stamp(
    gpu: &Gpu,
    buffer: vk::CommandBuffer,
    recording: &Recording,
    slot: u32,
) {
    use vk::PipelineStageFlags as Stage;
    let Some(block) = recording.blocks.first().filter(|_| recording.is_wrapped) else { return };
    let none = vk::AccessFlags::empty();
    // SAFETY: as the caller promises. The barrier orders nothing.
    unsafe {
        gpu.device.cmd_write_timestamp(
            buffer,
            Stage::BOTTOM_OF_PIPE,
            block.pool,
            block.first + slot,
        );
        if gpu.defers_stamps {
            barrier(&gpu.device, buffer, (Stage::TOP_OF_PIPE, none), (Stage::BOTTOM_OF_PIPE, none));
        }
    }
}
