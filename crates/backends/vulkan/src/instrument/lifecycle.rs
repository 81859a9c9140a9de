//! Beginning, ending, resetting and freeing command buffers.

use super::Recorder;
use crate::counters::Buffer;
use crate::profiler::Profiler;
use crate::recording::{Choice, CommandBuffer, Recording, State};
use ash::vk::{self, Handle};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use warpglass_runtime::{Detail, lock};
use warpglass_trace::{HostNs, Missing};

/// Each unsafe function here is for a call in which the program has the command buffer, or its pool,
/// to itself.
impl Profiler {
    #[inline(always)]
    pub unsafe fn recorder(&self, handle: vk::CommandBuffer) -> Option<Recorder<'_>> {
        // SAFETY: as the caller promises.
        let (state, recording) = unsafe { self.registry.find(handle)?.as_mut() }.draft.as_mut()?;
        Some(Recorder { profiler: self, handle, state, recording })
    }

    pub unsafe fn begin(
        &self,
        handle: vk::CommandBuffer,
        info: &vk::CommandBufferBeginInfo<'_>,
        inherited_views: impl FnOnce() -> u32,
    ) {
        use vk::CommandBufferUsageFlags as Usage;
        let flags = info.flags;
        // SAFETY: as the caller promises.
        let Some(buffer) = self.registry.find(handle).map(|mut buffer| unsafe { buffer.as_mut() })
        else {
            return;
        };
        self.discard(buffer);
        let mut shared = lock(&self.registry.spare).pop().unwrap_or_default();
        let mut recording = Arc::get_mut(&mut shared).map(std::mem::take).unwrap_or_default();
        recording.is_simultaneous = flags.contains(Usage::SIMULTANEOUS_USE);
        (recording.detail, recording.choice) = (self.detail, Choice::Always);
        recording.executions = 0.into();
        recording.is_expected_once =
            flags.contains(Usage::ONE_TIME_SUBMIT) || buffer.ran_once == Some(true);
        if let Some(sampler) = &self.sampler {
            (recording.choice, recording.reach) =
                sampler.choose(flags, buffer.is_secondary, buffer.ran_once);
            recording.is_one_time = flags.contains(Usage::ONE_TIME_SUBMIT);
            if recording.choice == Choice::Always {
                recording.detail = Detail::Submit;
            }
        }

        let bare = self.begin_bare(buffer, &mut recording);
        let family = self.gpu.family(buffer.family);
        let until = self.session.settings().record_until;
        let is_too_late = until.0 != u64::MAX && HostNs::now() > until;
        let forbids = if buffer.is_protected || is_too_late {
            Some(Missing::Forbidden)
        } else {
            self.gpu
                .allows_stamps(family, recording.is_simultaneous)
                .err()
                .or(recording.choice.forbids_stamps())
                .or(bare)
        };
        let views = (buffer.is_secondary && flags.contains(Usage::RENDER_PASS_CONTINUE))
            .then(inherited_views);
        if let Some(counters) = &self.counters {
            // SAFETY: as the caller promises; a secondary has inheritance info.
            unsafe {
                let inherited = buffer.is_secondary.then(|| &*info.p_inheritance_info);
                let buffer = Buffer {
                    handle,
                    family: buffer.family,
                    is_secondary: buffer.is_secondary,
                    is_simultaneous: recording.is_simultaneous,
                    inherits_statistics: inherited
                        .is_some_and(|it| !it.pipeline_statistics.is_empty()),
                    is_allowed: !(buffer.is_protected || is_too_late)
                        && self.gpu.set_loader_data.is_some(),
                };
                counters.begin(&mut recording.queries, buffer);
            }
        }
        let state = State::new(family, buffer.is_secondary, forbids, views);
        let (state, recording) = buffer.draft.insert((state, recording));
        Recorder { profiler: self, handle, state, recording }.begin();
        buffer.recording = Some(shared);
    }

    pub unsafe fn end(&self, handle: vk::CommandBuffer) {
        // SAFETY: as the caller promises.
        unsafe {
            if let Some(mut recorder) = self.recorder(handle) {
                recorder.end();
                self.counters
                    .iter()
                    .for_each(|counters| counters.end(&mut recorder.recording.queries));
            }
            if let Some(mut buffer) = self.registry.find(handle) {
                buffer.as_mut().put_draft_back();
            }
        }
    }

    pub unsafe fn reset(&self, handle: vk::CommandBuffer) {
        if let Some(mut buffer) = self.registry.find(handle) {
            // SAFETY: as the caller promises.
            self.discard(unsafe { buffer.as_mut() });
        }
    }

    pub unsafe fn reset_pool(&self, pool: vk::CommandPool) {
        self.registry.pools.read(pool.as_raw(), |pool| {
            // SAFETY: as the caller promises.
            pool.buffers.iter().for_each(|&handle| unsafe { self.reset(handle) })
        });
    }

    pub unsafe fn free(&self, pool: vk::CommandPool, handles: &[vk::CommandBuffer]) {
        self.registry.pools.change(pool.as_raw(), |pool| {
            handles.iter().for_each(|handle| _ = pool.buffers.remove(handle))
        });
        for &handle in handles {
            // SAFETY: as the caller promises.
            unsafe { self.reset(handle) };
            self.registry.buffers.remove(handle.as_raw());
        }
    }

    pub unsafe fn destroy_pool(&self, handle: vk::CommandPool) {
        if let Some(pool) = self.registry.pools.remove(handle.as_raw()) {
            // SAFETY: as the caller promises.
            unsafe { self.free(handle, &Vec::from_iter(pool.buffers)) };
        }
    }

    fn discard(&self, buffer: &mut CommandBuffer) {
        buffer.put_draft_back();
        if let Some(recording) = buffer.recording.take() {
            if let Some(sampler) = &self.sampler {
                buffer.ran_once = sampler.learn(&recording).or(buffer.ran_once);
            } else if let count @ 1.. = recording.executions.load(Ordering::Relaxed) {
                buffer.ran_once = Some(count == 1);
            }
            recording.is_discarded.store(true, Ordering::Release);
            self.release(recording);
        }
    }

    /// Lets go of a recording. Its last holder returns its slots and keeps its memory for reuse.
    pub fn release(&self, mut shared: Arc<Recording>) {
        if Arc::get_mut(&mut shared).is_none() {
            // Another holder may have let go at the same moment.
            let Some(recording) = Arc::into_inner(shared) else { return };
            shared = Arc::new(recording);
        }
        let Some(recording) = Arc::get_mut(&mut shared) else { return };
        self.slots.give_back(&mut recording.blocks);
        self.cells.give_back(&mut recording.stash);
        if let Some(clocks) = &self.shader_clocks {
            let is_dirty = std::mem::take(recording.has_dirty_records.get_mut());
            recording.own_records.iter_mut().for_each(|block| block.is_dirty = is_dirty);
            clocks.records.give_back(&mut recording.own_records);
            recording.records.clear();
            recording.pushes.clear();
        }
        recording.secondaries.drain(..).for_each(|secondary| self.release(secondary));
        recording.queries.clear();
        recording.ops.clear();
        recording.text.clear();
        recording.slot_ranges.clear();
        (recording.leaves_suspended, recording.opens_by_resuming, recording.trailing) =
            (None, false, 0);
        (recording.shares_labels, recording.is_wrapped) = (false, false);
        *recording.is_discarded.get_mut() = false;
        lock(&self.registry.spare).push(shared);
    }
}
