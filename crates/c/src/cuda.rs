//! CUDA streams.

use crate::any::{Native, warpglass_profiler};
use crate::create::{create, warpglass_options};
use std::ffi::c_void;
use warpglass_zones::Profiler;
use warpglass_zones::cuda::Cuda;

impl Native for Cuda {
    fn target(stream: *mut c_void) -> *mut c_void {
        stream
    }

    fn stage(_: u64) -> Option<Self::Stage> {
        None
    }
}

/// A profiler for one CUstream or cudaStream_t, or null. Its target is that stream.
///
/// For the default stream, null, a context must be current.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpglass_create_cuda(
    stream: *mut c_void,
    options: *const warpglass_options,
) -> *mut warpglass_profiler {
    // SAFETY: the caller gives a valid stream and valid options.
    unsafe {
        create(options, |options| {
            Profiler::cuda(stream, options).map_err(|error| error.to_string())
        })
    }
}
