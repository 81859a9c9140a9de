//! Asking the dynamic linker which object holds an address.
//!
//! Its list has a lock, which a thread may hold while it waits for one of the caller's, such as Python's.
//! So the list is walked only where the C library is older than `_dl_find_object`, which takes no lock.

use super::super::elf::program_headers;
use super::super::memory::PAGE;
use super::own_memory::Probed;
use libc::{Elf64_Phdr, PT_LOAD, dl_phdr_info};
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use warpglass_runtime::library::Library;

/// A `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: u64,
    end: u64,
    link_map: *const LinkMap,
    rest: [u64; 8],
}

/// The start of a `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

pub struct Linker {
    find_object: Option<unsafe extern "C" fn(u64, *mut Found) -> c_int>,
    /// An address in the Python interpreter, if the program had one when recording began.
    pub interpreter: Option<u64>,
}

impl Linker {
    /// The first call takes the linker's locks, so it is made when a back end starts.
    pub fn get() -> &'static Self {
        static LINKER: OnceLock<Linker> = OnceLock::new();
        LINKER.get_or_init(|| {
            super::own_memory::notice_valgrind();
            let all = Library::global();
            // SAFETY: the first is glibc's signature, and the second is only an address.
            let (find_object, interpreter) =
                unsafe { (all.function("_dl_find_object"), all.function("Py_IsInitialized")) };
            if find_object.is_none() {
                keep_clear_of_forks();
            }
            Self { find_object, interpreter }
        })
    }

    #[inline]
    fn find(&self, address: u64) -> Option<Found> {
        let mut found = std::mem::MaybeUninit::zeroed();
        // SAFETY: the function only fills the struct, for which zeros are valid too.
        unsafe {
            ((self.find_object?)(address, found.as_mut_ptr()) == 0).then(|| found.assume_init())
        }
    }

    /// Memory in which the first page of the object at `address` needs no probe.
    #[inline]
    pub fn memory_near(&self, address: u64) -> Probed {
        let start = self.find(address).map(|found| found.start);
        // SAFETY: an object's first page is mapped.
        start.map_or_else(Probed::new, |start| unsafe { Probed::knowing(start..start + PAGE) })
    }

    /// The object that holds `address`. Its pointers are good for as long as it stays loaded.
    pub fn object(&self, address: u64) -> Option<dl_phdr_info> {
        if self.find_object.is_none() {
            return search_list(address);
        }
        let Found { start, link_map, .. } = self.find(address)?;
        // SAFETY: the linker has just given the map. The struct holds only integers and raw pointers.
        let (LinkMap { bias, name }, empty) = unsafe { (link_map.read(), std::mem::zeroed()) };
        // SAFETY: an object's name is a C string, and `getauxval` takes no pointers.
        let (headers, count) = unsafe {
            match name.read() {
                // Only the program has no name. Its segments may be found one by one.
                0 => (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM) as u16),
                _ => headers_at(start)?,
            }
        };
        let dlpi_phdr = headers as *const Elf64_Phdr;
        Some(dl_phdr_info {
            dlpi_addr: bias,
            dlpi_name: name,
            dlpi_phdr,
            dlpi_phnum: count,
            ..empty
        })
    }
}

/// The address and the number of the program headers of the ELF file that is mapped at `start`.
fn headers_at(start: u64) -> Option<(u64, u16)> {
    let (first, headers) = program_headers(&mut Probed::new(), start)?;
    (first % 8 == 0).then_some((first, headers.len() as u16))
}

fn search_list(address: u64) -> Option<dl_phdr_info> {
    let mut found = None;
    for_each_object(|object| {
        // SAFETY: the linker has given the object, whose headers are in memory.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let offset = address.wrapping_sub(object.dlpi_addr);
        let holds =
            |it: &Elf64_Phdr| it.p_type == PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz;
        found = headers.iter().any(holds).then_some(*object);
        found.is_none()
    })?;
    found
}

/// The threads of ours that are in the dynamic linker's list, and those of the program that are forking.
static READERS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A fork waits this long for our readers. It takes so long only if a signal handler forks.
const FORK_PATIENCE: Duration = Duration::from_secs(1);

/// The list has a lock, which glibc leaves held in a forked child. The child's next `dlopen` would
/// hang, so we keep out of the list during a fork.
fn keep_clear_of_forks() {
    extern "C" fn before() {
        FORKS.fetch_add(1, SeqCst);
        let start = Instant::now();
        while READERS.load(SeqCst) > 0 && start.elapsed() < FORK_PATIENCE {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
    extern "C" fn in_parent() {
        let _ = FORKS.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
    }
    extern "C" fn in_child() {
        [&FORKS, &READERS].into_iter().for_each(|count| count.store(0, SeqCst));
    }
    // SAFETY: the handlers only use atomics and the clock, and our library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Shows `visit` each loaded object for as long as it gives true. Gives `None` during a fork.
fn for_each_object<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) -> Option<()> {
    unsafe extern "C" fn call<F: FnMut(&dl_phdr_info) -> bool>(
        object: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker describes a loaded object, and passes on the pointer that it was given.
        let visit = || unsafe { (*visit.cast::<F>())(&*object) };
        (warpglass_runtime::guard(visit) != Some(true)).into()
    }
    READERS.fetch_add(1, SeqCst);
    // SAFETY: the callback takes its data for an `F`, which outlives the call.
    let iterate = || _ = unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
    let outcome = (FORKS.load(SeqCst) == 0).then(iterate);
    READERS.fetch_sub(1, SeqCst);
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_the_same_objects_and_none_for_the_heap() {
        let (heap, old) = (Box::new(0), Linker { find_object: None, interpreter: None });
        let addresses =
            [search_list as *const (), libc::getpid as _, std::ptr::from_ref(&*heap).cast()];
        let [found, listed] = [Linker::get(), &old].map(|linker| {
            let facts = |it: dl_phdr_info| (it.dlpi_addr, it.dlpi_phdr, it.dlpi_phnum);
            addresses.map(|address| linker.object(address as u64).map(facts))
        });
        assert_eq!((found, found.map(|it| it.is_some())), (listed, [true, true, false]));
    }
}
