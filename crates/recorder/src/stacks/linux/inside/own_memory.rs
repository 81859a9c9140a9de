//! Reading this process's memory without a fault, and without a signal handler.

use super::super::memory::{Memory, PAGE};
use super::super::outside::remote_memory;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use warpglass_runtime::thread_id;

/// A stack pointer further than this below the top of its thread's stack lies on another stack.
const MAX_DEPTH_BYTES: u64 = 16 << 20;

static IS_UNDER_VALGRIND: AtomicBool = AtomicBool::new(false);

/// Valgrind would report our usual probe as an error of the program's.
pub fn notice_valgrind() {
    let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
    IS_UNDER_VALGRIND.store(preloads.contains("/vgpreload_"), Relaxed);
}

/// Asks the kernel to read a signal mask there, with an operation that it then refuses. Unlike other
/// ways of asking, no filter of system calls forbids this one.
fn is_readable(page: u64) -> bool {
    if IS_UNDER_VALGRIND.load(Relaxed) {
        return remote_memory::read(thread_id(), page, &mut [0]).is_ok();
    }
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

    /// # Safety
    /// These addresses are readable.
    pub unsafe fn knowing(readable: Range<u64>) -> Self {
        Self { readable }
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

/// The calling thread's own stack, if `pointer` lies on it with `room` bytes below.
#[inline]
pub fn own_stack(pointer: u64, room: u64) -> Option<Probed> {
    thread_local!(static KNOWN: Cell<Option<Known>> = const { Cell::new(None) });
    let mut known = KNOWN.get().unwrap_or_else(Known::new);
    let lowest = pointer.checked_sub(room)?;
    known.top.checked_sub(pointer).filter(|&depth| depth <= MAX_DEPTH_BYTES)?;
    known.probe_down_to(lowest);
    KNOWN.set(Some(known));
    (known.bottom <= lowest).then_some(Probed { readable: known.bottom..known.top })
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
    fn a_small_stack_has_room_for_little_and_the_heap_is_no_stack() {
        let has_room = || {
            let (local, boxed) = (std::hint::black_box(0_u8), Box::new(0_u8));
            let [local, boxed] = [&local, &*boxed].map(|byte| std::ptr::from_ref(byte) as u64);
            [(local, 32 << 10), (local, 4 << 20), (boxed, 0)]
                .map(|(at, room)| own_stack(at, room).is_some())
        };
        let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(has_room).unwrap();
        assert_eq!(thread.join().unwrap(), [true, false, false]);
    }
}
