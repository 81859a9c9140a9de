//! The Vulkan back end of warpglass: a layer that times a program's commands.
//!
//! | Module | Job | Runs on |
//! |---|---|---|
//! | `loader` | joins the loader's chains, switches on the features that timing needs | the program's threads |
//! | `hooks` | intercepts calls, and passes each on exactly once | the program's threads |
//! | `names` | names pipelines and shaders as they are made | the program's threads |
//! | `instrument` | places timestamps in a command buffer, and lists what lies between them in its `recording` | the program's threads |
//! | `shader_clocks` | makes copies of compute shaders that time themselves | the program's threads |
//! | `lines` | replaces pipelines with ones whose shaders count their blocks and clock their loops | both |
//! | `counters` | measures commands with statistics and performance queries | both |
//! | `sampler` | chooses what a budget can afford to time | the program's threads |
//! | `capture` | feeds the trigger engine | both |
//! | `submit`, `results` | give each execution its own results | the program's threads |
//! | `collect` | reads results without waiting, and turns the lists into spans | the collector thread |
//!
//! A recording owns its query slots, and lives until the program has discarded it and its last
//! execution is collected. Every Vulkan object of ours is destroyed with the device.

mod batch;
mod calibration;
mod capture;
mod chain;
mod collect;
pub mod counters;
mod dispatch_table;
mod formats;
mod frames;
mod gpu;
mod handle_map;
mod hooks;
mod instrument;
mod lines;
mod loader;
mod modes;
mod names;
mod newer;
mod profiler;
mod queue;
mod recording;
mod results;
mod sampler;
mod shader_clocks;
mod standby;
mod submit;

pub use calibration::calibrate;
pub use hooks::library::{BEGIN_LABEL, END_LABEL};
pub use loader::negotiate;

/// `count` items at `pointer`, which may be null if there are none.
///
/// # Safety
/// Unless null, `pointer` points to `count` items that stay unchanged for `'a`.
#[inline]
unsafe fn array<'a, T>(pointer: *const T, count: u32) -> &'a [T] {
    if pointer.is_null() {
        &[]
    } else {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts(pointer, count as usize) }
    }
}

/// The program's text, with any invalid UTF-8 replaced; empty for null.
///
/// # Safety
/// Unless null, `pointer` is a C string that stays unchanged for `'a`.
#[inline]
unsafe fn text<'a>(pointer: *const std::ffi::c_char) -> std::borrow::Cow<'a, str> {
    if pointer.is_null() {
        "".into()
    } else {
        // SAFETY: as the caller promises.
        unsafe { std::ffi::CStr::from_ptr(pointer) }.to_string_lossy()
    }
}

/// A driver's text, which is empty if it has no end.
fn lossy<E>(text: Result<&std::ffi::CStr, E>) -> String {
    text.unwrap_or(c"").to_string_lossy().into_owned()
}

/// A function as the loader passes them around.
fn erase(function: *const ()) -> ash::vk::PFN_vkVoidFunction {
    // SAFETY: a null pointer becomes `None`; callers cast the rest back before calling.
    unsafe { std::mem::transmute(function) }
}

/// The reverse of [`erase`].
///
/// # Safety
/// `F` is the function's real type.
unsafe fn cast<F>(function: ash::vk::PFN_vkVoidFunction) -> Option<F> {
    // SAFETY: as the caller promises.
    function.map(|function| unsafe { std::mem::transmute_copy(&function) })
}
