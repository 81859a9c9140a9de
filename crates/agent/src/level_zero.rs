//! How we learn that a program has Level Zero's loader.

use std::ffi::c_void;
use warpglass_level_zero::tracer;

/// The loader calls this function of its own as it starts, and finds ours first.
#[unsafe(no_mangle)]
extern "C" fn zeLoaderGetTracingHandle() -> *mut c_void {
    tracer::tracing_handle()
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        tracer::on_load();
    }
    on_load
};
