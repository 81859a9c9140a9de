//! The first argument of each Python function that the calling thread is in, read without Python's lock.

use super::super::python::Layout;
use super::own_memory::{Probed, Trusted};
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use warpglass_runtime::library::{Library, text};
use warpglass_trace::PythonThread;

/// The frames of the program's Python.
pub struct PythonFrames {
    layout: &'static Layout,
    code_type: u64,
    /// Whether a whole stack has had the expected layout. Until then, memory is probed.
    is_checked: AtomicBool,
}

impl PythonFrames {
    /// None without a Python whose layout is known.
    pub fn find() -> Option<Self> {
        let python = Library::global();
        // SAFETY: that is the function's signature, and the type is only compared.
        let (version, code_type) = unsafe {
            let version =
                python.function::<unsafe extern "C" fn() -> *const c_char>("Py_GetVersion")?;
            (text(version()), python.function::<u64>("PyCode_Type")?)
        };
        Some(Self { layout: Layout::of_version(&version)?, code_type, is_checked: false.into() })
    }

    /// The addresses of each frame's code and first argument, innermost first. The frames keep both alive.
    ///
    /// # Safety
    /// `state` is the calling thread's `PyThreadState`.
    pub unsafe fn arguments(&self, state: u64) -> Option<Vec<(u64, u64)>> {
        let (Self { layout, code_type, .. }, mut calls) = (self, Vec::with_capacity(32));
        // SAFETY: this call takes no arguments.
        let (ident, minor_version) = (unsafe { libc::pthread_self() }, layout.minor_version);
        let thread = PythonThread { minor_version, state, ident, code_type: *code_type };
        if self.is_checked.load(Relaxed) {
            // SAFETY: the layout is right, and a thread that is in our call cannot change its own frames.
            layout.read_arguments(&mut unsafe { Trusted::new() }, &thread, &mut calls)?;
        } else {
            layout.read_arguments(&mut Probed::new(), &thread, &mut calls)?;
            self.is_checked.fetch_or(!calls.is_empty(), Relaxed);
        }
        Some(calls)
    }
}
