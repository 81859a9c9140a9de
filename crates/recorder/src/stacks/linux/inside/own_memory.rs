//! Reading this process's memory without a fault, and without a signal handler.

use super::super::memory::{Memory, PAGE};
use std::cell::Cell;
use std::ops::Range;
use warpglass_runtime::thread_id;

/// A stack pointer further than this below the top of its thread's stack lies on another stack.
const MAX_DEPTH_BYTES: u64 = 16 << 20;

/// Asks the kernel to read a signal mask there, with an operation that it then refuses. Unlike other
/// ways of asking, no filter of system calls forbids this one.
fn is_readable(page: u64) -> bool {
    // SAFETY: the call reads eight bytes through the kernel and changes nothing; `errno` is put back.
    unsafe {
        let (errno, before) = (libc::__errno_location(), *libc::__errno_location());
        libc::syscall(libc::SYS_rt_sigprocmask, -1, page, 0_usize, 8_usize);
        page != 0 && errno.replace(before) == libc::EINVAL
    }
}

/// # Safety
/// The bytes are readable.
#[inline]
unsafe fn copy(address: u64, into: &mut [u8]) {
    // SAFETY: as the caller promises; `into` is ours, and so lies elsewhere.
    unsafe { std::ptr::copy_nonoverlapping(address as *const u8, into.as_mut_ptr(), into.len()) };
}

/// Memory of which nothing is known. Each page is probed before it is read.
pub struct Probed {
    readable: Range<u64>,
}

impl Probed {
    pub fn new() -> Self {
        Self { readable: 0..0 }
    }
}

impl Memory for Probed {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        let end = address.checked_add(into.len() as u64)?;
        if address < self.readable.start || end > self.readable.end {
            let pages = address / PAGE * PAGE..end.checked_next_multiple_of(PAGE)?;
            pages.clone().step_by(PAGE as usize).all(is_readable).then_some(())?;
            self.readable = pages;
        }
        // SAFETY: the pages have been probed, and what a thread is using is not unmapped under it.
        unsafe { copy(address, into) };
        Some(())
    }
}

/// Memory that is known to hold live objects.
pub struct Trusted(());

impl Trusted {
    /// # Safety
    /// Every address that is read lies in a live object, or in the first page.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Trusted {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: as the caller of `new` has promised.
        (address >= PAGE).then(|| unsafe { copy(address, into) })
    }
}

/// What has been probed of a thread's own stack, which stays readable as long as the thread lives.
#[derive(Clone, Copy)]
struct Known {
    top: u64,
    bottom: u64,
    /// Whether the guard page lies just below.
    is_whole: bool,
}

/// The stack that the calling thread is on: its own, or a coroutine's.
pub struct CurrentStack {
    pub memory: Probed,
    /// The bytes below the stack pointer, up to what was asked for. A coroutine's stack need not end at
    /// a guard page, so it may have fewer.
    pub room: u64,
    pub is_own: bool,
}

impl CurrentStack {
    #[inline]
    pub fn new(pointer: u64, wanted_room: u64) -> Self {
        thread_local!(static KNOWN: Cell<Option<Known>> = const { Cell::new(None) });
        let mut known = KNOWN.get().unwrap_or_else(Known::new);
        let lowest = pointer.saturating_sub(wanted_room);
        if known.top.checked_sub(pointer).is_some_and(|depth| depth <= MAX_DEPTH_BYTES) {
            known.probe_down_to(lowest);
        }
        KNOWN.set(Some(known));
        if (known.bottom..known.top).contains(&pointer) {
            let memory = Probed { readable: known.bottom..known.top };
            return Self { memory, room: pointer - known.bottom.max(lowest), is_own: true };
        }
        let mut other = Known { top: pointer, bottom: pointer / PAGE * PAGE, is_whole: false };
        other.probe_down_to(lowest);
        Self { memory: Probed::new(), room: pointer - other.bottom.max(lowest), is_own: false }
    }
}

impl Known {
    /// The kernel puts the program's name at the top of the first thread's stack, and the C library puts
    /// its record of each later thread at the top of that one's.
    #[cold]
    fn new() -> Self {
        // SAFETY: these calls take no pointers.
        let inside = unsafe {
            match thread_id() == std::process::id() {
                true => libc::getauxval(libc::AT_EXECFN),
                false => libc::pthread_self(),
            }
        };
        Self { top: inside, bottom: inside / PAGE * PAGE, is_whole: false }
    }

    #[inline]
    fn probe_down_to(&mut self, lowest: u64) {
        while self.bottom > lowest && !self.is_whole {
            self.is_whole = !is_readable(self.bottom - PAGE);
            self.bottom -= if self.is_whole { 0 } else { PAGE };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_without_access_is_not_read_and_errno_stays() {
        // SAFETY: the mapping is new, and is only changed and probed.
        let start = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let start = libc::mmap(std::ptr::null_mut(), 8192, libc::PROT_READ, flags, -1, 0);
            libc::mprotect(start.byte_add(4096), 4096, libc::PROT_NONE);
            *libc::__errno_location() = libc::EAGAIN;
            start as u64
        };
        let words =
            [start + PAGE - 8, start + PAGE - 7, 0, u64::MAX].map(|at| Probed::new().word(at));
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EAGAIN));
        assert_eq!(words, [Some(0), None, None, None]);
    }

    #[test]
    fn the_room_on_a_small_stack_is_what_is_left_of_it() {
        let room = || {
            CurrentStack::new(
                std::ptr::from_ref(&std::hint::black_box(0_u8).clone()) as u64,
                1 << 20,
            )
        };
        let stack =
            std::thread::Builder::new().stack_size(128 << 10).spawn(room).unwrap().join().unwrap();
        assert!(stack.is_own && (64 << 10..512 << 10).contains(&stack.room), "{}", stack.room);
    }
}
