//! Getting our callbacks into the loader's tracing layer.
//!
//! The loader has no way to name a tool, so this library must be preloaded. It never initialises
//! Level Zero itself, which would fix the program's choice of loader, driver and devices: it goes to
//! the tracing layer directly, and only once the program has a loader.

mod callbacks;
mod epilogues;
#[cfg(target_pointer_width = "64")]
mod exit_handlers;
mod extensions;
mod state;

#[cfg(test)]
pub(crate) use callbacks::ARGUMENTS;

use crate::ffi::{self, Handle, LOADER, Status, TracerDesc};
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use warpglass_runtime::library::{self, Library};
use warpglass_runtime::{Settings, guard, settings, warn};
use warpglass_trace::Api;

/// The variable without which the loader leaves its tracing layer out.
pub const ENABLE_TRACING: &str = "ZE_ENABLE_TRACING_LAYER";

const TRACING_LAYER: &str = "libze_tracing_layer.so.1";

/// Runs when this library is loaded. In a program that links the loader, this attaches to the
/// tracing layer beside it. If `--api` names Level Zero, it first opens the system's loader.
pub fn on_load() {
    if std::env::var_os(ENABLE_TRACING).is_none() {
        return;
    }
    guard(|| {
        // Settings are read when recording starts, since the program may change them until then.
        let is_named = settings::API.peek().is_some_and(|apis| apis.contains(&Api::LevelZero));
        attach(if is_named { Library::open(LOADER).ok() } else { Library::loaded(LOADER) });
    });
}

/// Runs when any code in the process reads an environment variable that is set.
///
/// A loader reads [`ENABLE_TRACING`] as it starts, just before it loads its layer. That is the only
/// sign of a loader that was opened at run time which does not depend on how it was linked.
#[inline]
pub fn on_getenv(name: &CStr) {
    if name.to_bytes() == ENABLE_TRACING.as_bytes() {
        guard(|| attach(Library::loaded(LOADER)));
    }
}

/// The layer that `loader` will find: the one in its folder, or else one on the search path.
fn layer_beside(loader: &Library) -> Option<Library> {
    // SAFETY: the function is not called. `Dl_info` is plain data, which `dladdr` fills with the path
    // of a library that stays loaded.
    let path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(loader.function::<*const c_void>("zeInit")?, &mut found);
        Path::new(OsStr::from_bytes(library::bytes(found.dli_fname)))
    };
    Library::open(path.with_file_name(TRACING_LAYER)).or_else(|_| Library::open(TRACING_LAYER)).ok()
}

/// Whether the loader's tracing layer is installed.
pub fn has_tracing_layer() -> bool {
    Library::open(LOADER).is_ok_and(|loader| layer_beside(&loader).is_some())
}

/// `zel_tracer_dditable_t`, with room to grow.
#[derive(Default)]
#[repr(C)]
struct TracerTable {
    create: Option<unsafe extern "C" fn(&TracerDesc, &mut Handle) -> Status>,
    unused: [usize; 3],
    set_enabled: Option<unsafe extern "C" fn(Handle, u8) -> Status>,
    spare: [usize; 16],
}

type GetTable = unsafe extern "C" fn(u32, &mut TracerTable) -> Status;

fn attach(loader: Option<Library>) {
    /// An address in the tracing layer that has our callbacks.
    static ATTACHED: AtomicUsize = AtomicUsize::new(0);
    let is_wanted = settings::OUTPUT.is_set() || settings::STANDBY.is_set();
    let Some(layer) = loader.filter(|_| is_wanted).as_ref().and_then(layer_beside) else {
        return;
    };
    // SAFETY: this is the tracing layer, and the signature is that of its header.
    let get_table = unsafe { layer.function::<GetTable>("zelGetTracerApiProcAddrTable") };
    let address = get_table.map_or(usize::MAX, |function| function as usize);
    if ATTACHED.swap(address, Ordering::AcqRel) != address
        && get_table.and_then(|get_table| start_tracer(&layer, get_table)).is_none()
        && Settings::from_env().records(Api::LevelZero)
    {
        warn("Level Zero's tracing layer refused our tracer, so nothing of that API is recorded");
    }
}

fn start_tracer(layer: &Library, get_table: GetTable) -> Option<()> {
    #[cfg(target_pointer_width = "64")]
    exit_handlers::keep_tracing(get_table as usize);
    type Register = unsafe extern "C" fn(Handle, u32, callbacks::Callback) -> Status;
    let mut table = TracerTable::default();
    // SAFETY: the signatures are those of the layer's headers.
    unsafe {
        // Some releases of the layer accept no version above their own, and others none below.
        (0..64).find(|minor| get_table(1 << 16 | minor, &mut table).is_ok())?;
        let create = table.create?;
        let tracer = Handle::made_by(|tracer| create(&TracerDesc::default(), tracer)).ok()?;
        for &(function, prologue) in callbacks::PROLOGUES {
            let name = format!("zelTracer{function}RegisterCallback");
            // An older loader lacks the newer functions altogether.
            if let Some(register) = layer.function::<Register>(&name) {
                register(tracer, ffi::REGISTER_PROLOGUE, prologue).result().ok()?;
                register(tracer, ffi::REGISTER_EPILOGUE, callbacks::epilogue).result().ok()?;
            }
        }
        table.set_enabled?(tracer, 1).result().ok()
    }
}
