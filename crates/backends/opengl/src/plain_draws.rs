//! The short way for the commonest call: one more draw with the same program in the open pass.
//!
//! It takes no lock, since that would cost more than the driver's own part of a draw. The context's
//! thread only appends the draw's size to a list, and whoever next locks the context moves it to the log.

use crate::context::{Context, MAX_LOG, ShareGroup};
use crate::log::{Draw, Op};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use warpglass_recorder::ranges::python;
use warpglass_trace::KernelId;

/// After this many, a draw takes the long way once.
const CAPACITY: usize = 256;

/// What the last draw has shown: while these stay the same, a draw needs only to be counted.
#[derive(Clone, Copy)]
pub struct Plain {
    bindings: [u32; 2],
    versions: u64,
    /// There is none if the pass is not recorded.
    kernel: Option<KernelId>,
}

/// Only the context's thread writes to this.
pub struct PlainDraws {
    shared: Arc<ShareGroup>,
    /// The draws may go on until there are this many, and while the versions are these.
    room: AtomicUsize,
    versions: AtomicU64,
    len: AtomicUsize,
    /// Vertices in the upper half, and instances in the lower.
    sizes: [AtomicU64; CAPACITY],
}

impl PlainDraws {
    pub fn new(shared: Arc<ShareGroup>) -> Self {
        let (room, versions, len) = Default::default();
        Self { shared, room, versions, len, sizes: [const { AtomicU64::new(0) }; _] }
    }

    /// What can change a draw's name or zone without a call on this context.
    #[inline]
    fn current_versions(&self) -> u64 {
        u64::from(self.shared.programs.version()) << 32 | u64::from(python::changes())
    }

    /// Counts a draw if nothing else is to be done for it, and says whether that was so.
    #[inline]
    pub fn add(&self, vertices: u32, instances: u32) -> bool {
        let len = self.len.load(Relaxed);
        let is_plain =
            len < self.room.load(Relaxed) && self.versions.load(Relaxed) == self.current_versions();
        if is_plain {
            self.sizes[len % CAPACITY]
                .store(u64::from(vertices) << 32 | u64::from(instances), Relaxed);
            self.len.store(len + 1, Release);
        }
        is_plain
    }
}

impl Context {
    fn program_bindings(&self) -> [u32; 2] {
        [self.bindings.program, self.bindings.pipeline]
    }

    /// Lets the next draws take the short way. A pipeline's stages can change unseen by the versions.
    pub fn allow_plain_draws(&mut self, kernel: Option<KernelId>) {
        let is_followed = self.bindings.program != 0 || self.bindings.pipeline == 0;
        self.plain = (is_followed && self.recorder.monitor.is_none()).then(|| Plain {
            bindings: self.program_bindings(),
            versions: self.plain_draws.current_versions(),
            kernel,
        });
    }

    /// Moves the draws that have taken the short way to the log.
    #[inline]
    pub fn log_plain_draws(&mut self) {
        let len = self.plain_draws.len.load(Acquire);
        let first = std::mem::replace(&mut self.plain_draws_logged, len);
        let Some(kernel) = self.plain.and_then(|plain| plain.kernel).filter(|_| first < len) else {
            return;
        };
        let sizes = self.plain_draws.sizes[first..len].iter().map(|size| size.load(Relaxed));
        let draw =
            |size: u64| Draw { kernel, vertices: (size >> 32) as u32, instances: size as u32 };
        self.draws.extend(sizes.map(draw));
        let count = (len - first) as u32;
        self.note_commands(count);
        self.log.push(Op::Draws(count));
    }

    /// Runs `work` for the context's thread, after the draws so far, and decides the way of the next.
    #[inline]
    pub fn between_plain_draws<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        self.log_plain_draws();
        self.plain_draws.len.store(0, Relaxed);
        self.plain_draws_logged = 0;
        let result = work(self);
        let plain = self.plain.filter(|plain| {
            plain.bindings == self.program_bindings() && self.draws.len() + self.log.len() < MAX_LOG
        });
        self.plain_draws.room.store(plain.map_or(0, |_| CAPACITY), Relaxed);
        plain.inspect(|plain| self.plain_draws.versions.store(plain.versions, Relaxed));
        result
    }
}
