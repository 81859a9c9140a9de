//! JAX's trace annotations as ranges.
//!
//! They go only to JAX's own profiler, so their class is given methods that also tell us. Python's main
//! thread does that between two of its instructions, which needs no lock here.

use super::log::{end_range, start_range};
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use warpglass_runtime::guard;
use warpglass_runtime::library::{Library, bytes};

/// Asks Python, if the program has one, to follow annotations. Call it whenever XLA opens a range.
#[inline]
pub fn follow_annotations() {
    static IS_ASKED: AtomicBool = AtomicBool::new(false);
    if !IS_ASKED.load(Relaxed) && !IS_ASKED.swap(true, Relaxed) {
        ask();
    }
}

#[cold]
fn ask() -> Option<c_int> {
    type Task = extern "C" fn(*mut c_void) -> c_int;
    let python = Library::global();
    // SAFETY: the signatures are CPython's, and any thread may call both without its lock.
    unsafe {
        let is_running: unsafe extern "C" fn() -> c_int = python.function("Py_IsInitialized")?;
        let add: unsafe extern "C" fn(Task, *mut c_void) -> c_int =
            python.function("Py_AddPendingCall")?;
        let run: *mut c_void = python.function("PyRun_SimpleStringFlags")?;
        (is_running() != 0).then(|| add(install, run))
    }
}

/// `run` is `PyRun_SimpleStringFlags`. A program without JAX, or with an unknown one, is left as it was.
extern "C" fn install(run: *mut c_void) -> c_int {
    type Run = unsafe extern "C" fn(*const c_char, *mut c_void) -> c_int;
    guard(|| {
        let (source, start, end) =
            (include_str!("annotations.py"), start as *const (), end as *const ());
        let script = format!(
            "try: __import__('builtins').exec(r'''{source}\nfollow({start:p}, {end:p})''', {{}})\nexcept Exception: pass"
        );
        let script = CString::new(script).ok()?;
        // SAFETY: that is the function's signature, and Python runs its pending calls under its lock.
        Some(unsafe {
            std::mem::transmute::<*mut c_void, Run>(run)(script.as_ptr(), std::ptr::null_mut())
        })
    });
    0
}

unsafe extern "C" fn start(name: *const c_char) -> u64 {
    // SAFETY: the script passes a string.
    start_range(&[unsafe { bytes(name) }])
}

extern "C" fn end(id: u64) {
    end_range(id);
}
