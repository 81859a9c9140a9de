//! Redirecting the functions of the OpenGL libraries that a program has loaded.

use crate::functions::FUNCTIONS;
use crate::{capture, thunks};
use std::ffi::{OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use warpglass_runtime::interpose::{Redirect, redirect};
use warpglass_runtime::library::{Library, bytes};
use warpglass_runtime::{Settings, guard, warn};
use warpglass_trace::Api;

/// Runs a function on its data, and leaves what `dlerror` will say as it was.
pub type KeepDlerror = unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void);

static KEEP_DLERROR: OnceLock<KeepDlerror> = OnceLock::new();

/// Redirects the libraries at `paths`, if OpenGL is to be recorded, and says whether it is. Functions
/// that are redirected already stay as they are.
///
/// # Safety
/// `paths` are C strings, and `keep_dlerror` does what its type says for as long as the process lasts.
pub unsafe fn attach(paths: &[*const c_char], keep_dlerror: KeepDlerror) -> bool {
    let attach = || {
        let settings = Settings::from_env();
        if !settings.has_destination() || !settings.records(Api::OpenGl) {
            return false;
        }
        KEEP_DLERROR.get_or_init(|| keep_dlerror);
        // SAFETY: as the caller promises.
        let paths = paths.iter().map(|&path| OsStr::from_bytes(unsafe { bytes(path) }));
        // RenderDoc stands in for the other libraries, and its own calls to them are not the program's.
        let has_renderdoc = capture::is_preloaded();
        let paths = paths.filter(|path| capture::is_renderdoc(path) == has_renderdoc);
        for (path, library) in paths.filter_map(|path| Some((path, Library::loaded(path)?))) {
            if !redirect_all(&library) {
                warn(&format!(
                    "{path:?} cannot be redirected, so some OpenGL calls are not recorded"
                ));
            }
        }
        true
    };
    guard(attach).unwrap_or(false)
}

fn redirect_all(library: &Library) -> bool {
    // The thunks know their originals themselves.
    static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the address is only stored.
    let address = |name| unsafe { library.function::<usize>(name) };
    let [glx, egl] =
        ["glXGetProcAddressARB", "eglGetProcAddress"].map(|it| address(it).unwrap_or(0));
    let redirects = FUNCTIONS.iter().filter_map(|function| {
        let get_proc_address = if function.is_egl() { egl } else { glx };
        let replacement = thunks::wrap(function, address(function.name)?, get_proc_address);
        Some(Redirect { name: function.name, replacement, original: &ORIGINAL })
    });
    // SAFETY: a thunk passes its arguments on to its original, and this library is never unloaded.
    unsafe { redirect(library, redirects) }
}

/// Runs `work`, which may use the dynamic linker, without clearing an error that the program has yet
/// to read from `dlerror`. Gives `None` after a fault.
pub fn keeping_dlerror<R>(work: impl FnOnce() -> R) -> Option<R> {
    unsafe extern "C" fn run(work: *mut c_void) {
        // SAFETY: this is the closure below, which is still alive.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let (mut work, mut result) = (Some(work), None);
    let mut once: &mut dyn FnMut() = &mut || result = work.take().and_then(guard);
    // SAFETY: the preloaded library calls `run` with that pointer before it returns.
    unsafe { KEEP_DLERROR.get()?(run, (&raw mut once).cast()) };
    result
}
