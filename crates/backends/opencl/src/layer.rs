//! The entry points of a loader layer (`cl_loader_layers`).

use crate::ffi::{Answer, INVALID_VALUE, SLOTS, SUCCESS, Table};
use crate::recorder::Recorder;
use crate::{hooks, route};
use std::env;
use std::ffi::c_void;
use std::sync::OnceLock;
use warpglass_runtime::library::Library;
use warpglass_runtime::{Settings, guard};
use warpglass_trace::Api;

/// The loader's list of layers. The last is nearest the program.
pub const LAYERS: &str = "OPENCL_LAYERS";

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;

/// `clGetLayerInfo`.
///
/// # Safety
/// Each pointer is null or writable, `value` for `capacity` bytes.
pub unsafe fn info(name: u32, capacity: usize, value: *mut c_void, size: *mut usize) -> i32 {
    let answer = Answer { capacity, value, size };
    // SAFETY: the caller's promise.
    unsafe {
        match name {
            LAYER_API_VERSION => answer.give(&[100u32]),
            LAYER_NAME => answer.give(b"warpglass\0"),
            _ => INVALID_VALUE,
        }
    }
}

/// `clInitLayer`, and `clInitLayerWithProperties`, none of whose properties concern us.
///
/// # Safety
/// `target` has `len` slots, and the other pointers are writable.
pub unsafe fn init(
    len: u32,
    target: *const usize,
    our_len: *mut u32,
    our_table: *mut *const usize,
) -> i32 {
    static OURS: OnceLock<Table> = OnceLock::new();
    if target.is_null() || our_len.is_null() || our_table.is_null() {
        return INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    let beneath = route::BENEATH_LAYER.get_or_init(|| unsafe { Table::copy_of(target, len as _) });
    let ours = OURS.get_or_init(|| {
        // The loader fills the slots that we leave empty.
        let mut slots = [0; SLOTS];
        for (slot, hook) in guard(hooks_if_recording).into_iter().flatten() {
            if beneath.0[slot] != 0 {
                slots[slot] = hook;
                // Our thread calls it after a `dlclose` too.
                Library::containing(beneath.0[slot]);
            }
        }
        Table(slots)
    });
    guard(mend_list_of_layers);
    // SAFETY: the caller's promise.
    unsafe { (*our_len, *our_table) = (len.min(SLOTS as u32), ours.0.as_ptr()) };
    SUCCESS
}

/// `clDeinitLayer`: the drivers are about to be unloaded.
pub fn deinit() -> i32 {
    guard(|| Recorder::existing().map(|recorder| recorder.close()));
    SUCCESS
}

pub(crate) fn hooks_if_recording() -> Vec<(usize, usize)> {
    let settings = Settings::from_env();
    let recording = settings.has_destination() && settings.records(Api::OpenCl);
    if recording { hooks::all() } else { Vec::new() }
}

/// Without this, the program's children would inherit only the first layer.
fn mend_list_of_layers() {
    if let (Ok(whole), Ok(now)) =
        (env::var(warpglass_runtime::settings::OPENCL_LAYERS), env::var(LAYERS))
        && whole.split_once(':').is_some_and(|(first, _)| first == now)
    {
        // SAFETY: replacing a variable that exists stores one pointer and frees nothing, so other
        // threads see the old value or the new one.
        unsafe { env::set_var(LAYERS, whole) };
    }
}
