//! A device's command buffers, and the reuse of their recordings.

use super::{Recording, State};
use crate::handle_map::HandleMap;
use ash::vk::{self, Handle};
use rustc_hash::FxHashSet;
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// Counts the command buffers that have been freed, on any device, so that threads know when the one
/// they remember may be gone.
static FREED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The handle that this thread looked up last, [`FREED`] at the time, and what it found.
    static LAST: Cell<(u64, u64, *mut CommandBuffer)> = const { Cell::new((0, 0, std::ptr::null_mut())) };
}

pub struct CommandBuffer {
    pub family: u32,
    pub is_protected: bool,
    pub is_secondary: bool,
    /// Whether the last recording that ran did so once.
    pub ran_once: Option<bool>,
    /// Between begin and end the contents are taken out of `recording`, so that a command needs no
    /// atomic operation, which would flush the driver's write-combined stores.
    pub draft: Option<(State, Recording)>,
    pub recording: Option<Arc<Recording>>,
}

impl CommandBuffer {
    pub fn put_draft_back(&mut self) {
        if let Some(((_, draft), shared)) = self.draft.take().zip(self.recording.as_mut()) {
            match Arc::get_mut(shared) {
                Some(recording) => *recording = draft,
                None => *shared = Arc::new(draft),
            }
        }
    }
}

/// Owns a [`CommandBuffer`]. Vulkan lets one thread at a time change a command buffer, and no thread
/// read it meanwhile, so it needs no lock.
pub struct Owned(NonNull<CommandBuffer>);

// SAFETY: see above.
unsafe impl Send for Owned {}
// SAFETY: see above.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        FREED.fetch_add(1, Ordering::Release);
        // SAFETY: the pointer came from a box, and the program has freed the command buffer.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

pub struct Pool {
    pub family: u32,
    pub is_protected: bool,
    pub buffers: FxHashSet<vk::CommandBuffer>,
}

#[derive(Default)]
pub struct Registry {
    pub pools: HandleMap<Pool>,
    pub buffers: HandleMap<Owned>,
    /// Emptied recordings, kept for their memory.
    pub spare: Mutex<Vec<Arc<Recording>>>,
}

impl Registry {
    pub fn add_pool(&self, pool: vk::CommandPool, info: &vk::CommandPoolCreateInfo<'_>) {
        let is_protected = info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
        self.pools.insert(
            pool.as_raw(),
            Pool { family: info.queue_family_index, is_protected, buffers: FxHashSet::default() },
        );
    }

    pub fn add_buffers(
        &self,
        info: &vk::CommandBufferAllocateInfo<'_>,
        handles: &[vk::CommandBuffer],
    ) {
        self.pools.change(info.command_pool.as_raw(), |pool| {
            pool.buffers.extend(handles);
            for handle in handles {
                let buffer = Box::new(CommandBuffer {
                    family: pool.family,
                    is_protected: pool.is_protected,
                    is_secondary: info.level == vk::CommandBufferLevel::SECONDARY,
                    ran_once: None,
                    draft: None,
                    recording: None,
                });
                self.buffers.insert(handle.as_raw(), Owned(Box::leak(buffer).into()));
            }
        });
    }

    #[inline(always)]
    pub fn find(&self, handle: vk::CommandBuffer) -> Option<NonNull<CommandBuffer>> {
        let (key, freed) = (handle.as_raw(), FREED.load(Ordering::Acquire));
        match LAST.get() {
            (last_key, last_freed, buffer) if (last_key, last_freed) == (key, freed) => {
                NonNull::new(buffer)
            }
            _ => self.look_up(key, freed),
        }
    }

    #[inline(never)]
    fn look_up(&self, key: u64, freed: u64) -> Option<NonNull<CommandBuffer>> {
        self.buffers
            .read(key, |owned| owned.0)
            .inspect(|buffer| LAST.set((key, freed, buffer.as_ptr())))
    }

    /// # Safety
    /// No other thread is changing the command buffer.
    pub unsafe fn recording(&self, handle: vk::CommandBuffer) -> Option<Arc<Recording>> {
        // SAFETY: as the caller promises.
        unsafe { self.find(handle)?.as_ref() }.recording.clone()
    }
}
