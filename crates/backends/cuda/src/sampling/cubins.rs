//! Copies of the cubins that the program has loaded, since a sample only names its cubin.

use super::sampler::Api;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use warpglass_runtime::lock;

/// Past this, cubins that were unloaded are forgotten, and then no more are kept.
const MAX_BYTES: usize = 512 << 20;

struct Kept {
    module: u32,
    bytes: Arc<[u8]>,
    is_loaded: bool,
    has_checksum: bool,
}

#[derive(Default)]
struct State {
    all: Vec<Kept>,
    bytes: usize,
    by_checksum: FxHashMap<u64, std::sync::Weak<[u8]>>,
}

/// The driver holds its own locks while it loads a module, so CUPTI is never called under this one.
#[derive(Default)]
pub struct Cubins(Mutex<State>);

impl Cubins {
    pub fn loaded(&self, module: u32, cubin: &[u8]) {
        let state = &mut *lock(&self.0);
        if state.bytes + cubin.len() > MAX_BYTES {
            state.all.retain(|it| it.is_loaded);
            state.by_checksum.retain(|_, it| it.strong_count() > 0);
            state.bytes = state.all.iter().map(|it| it.bytes.len()).sum();
        }
        if state.bytes + cubin.len() <= MAX_BYTES {
            state.bytes += cubin.len();
            state.all.push(Kept {
                module,
                bytes: cubin.into(),
                is_loaded: true,
                has_checksum: false,
            });
        }
    }

    /// Its samples may still be on their way.
    pub fn unloaded(&self, module: u32) {
        let state = &mut *lock(&self.0);
        state.all.iter_mut().filter(|it| it.module == module).for_each(|it| it.is_loaded = false);
    }

    /// Checksums are computed only now, newest first, and not on the thread that loads a module.
    pub fn find(&self, api: &Api, checksum: u64) -> Option<Arc<[u8]>> {
        loop {
            let mut state = lock(&self.0);
            if let Some(known) = state.by_checksum.get(&checksum).and_then(|it| it.upgrade()) {
                return Some(known);
            }
            let next = state.all.iter_mut().rfind(|it| !it.has_checksum)?;
            next.has_checksum = true;
            let bytes = Arc::clone(&next.bytes);
            drop(state);
            let own = api.checksum(&bytes);
            lock(&self.0).by_checksum.extend(own.map(|own| (own, Arc::downgrade(&bytes))));
        }
    }
}
