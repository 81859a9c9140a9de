//! State that a forked child must not share with its parent.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells the process that made something from the children that inherit it, without a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(u32);

impl Generation {
    /// This process's generation.
    pub fn current() -> Self {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        if !WATCHING.load(Ordering::Relaxed) && !WATCHING.swap(true, Ordering::Relaxed) {
            crate::platform::in_forked_child(count_fork);
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// False in a forked child, where the parent's locks may be held for good and its threads are gone.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

/// Like a `OnceLock` for statics, but empty again in a forked child. Values are never dropped.
#[derive(Debug)]
pub struct PerProcess<T: Send + Sync>(AtomicPtr<(Generation, OnceLock<T>)>);

impl<T: Send + Sync> PerProcess<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// This process's value, if it has been made.
    #[inline]
    pub fn get(&'static self) -> Option<&'static T> {
        Self::cell(self.0.load(Ordering::Acquire))?.get()
    }

    /// This process's value, made by `make` on first use.
    pub fn get_or_init(&'static self, make: impl FnOnce() -> T) -> &'static T {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            if let Some(cell) = Self::cell(seen) {
                return cell.get_or_init(make);
            }
            let fresh = Box::into_raw(Box::new((Generation::current(), OnceLock::new())));
            if self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: the box was made just above and never shared.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }

    #[inline]
    fn cell(pointer: *mut (Generation, OnceLock<T>)) -> Option<&'static OnceLock<T>> {
        // SAFETY: the pointer is null, or a box that was published and is never freed.
        let (generation, cell) = unsafe { pointer.as_ref() }?;
        generation.is_current().then_some(cell)
    }
}

impl<T: Send + Sync> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}
