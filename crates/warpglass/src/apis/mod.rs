//! The descriptor of each back end. Nothing else in the command depends on a particular API.

#[cfg(target_os = "linux")]
mod cuda;
#[cfg(target_os = "linux")]
mod level_zero;
mod metal;
#[cfg(target_os = "linux")]
mod opencl;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod opengl;
mod renderdoc;
mod vulkan;

use crate::back_end::BackEnd;
use crate::options::Options;
use warpglass_trace::Api;

/// Every back end of this build, whether or not the system has its API.
pub const ALL: &[BackEnd] = &[
    vulkan::BACK_END,
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    opengl::BACK_END,
    #[cfg(target_os = "linux")]
    cuda::BACK_END,
    #[cfg(target_os = "linux")]
    opencl::BACK_END,
    #[cfg(target_os = "linux")]
    level_zero::BACK_END,
    metal::BACK_END,
];

/// The back ends that can record on this system.
pub const BACK_ENDS: &[BackEnd] =
    if warpglass_metal::AVAILABLE { ALL } else { ALL.split_last().expect("Metal is last").1 };

const _: () = assert!(matches!(ALL[ALL.len() - 1].api, Api::Metal));

/// The back end that records `api` on this system.
pub fn find(api: Api) -> Option<&'static BackEnd> {
    BACK_ENDS.iter().find(|back_end| back_end.api == api)
}

/// The back ends that take part in a recording.
pub fn recorded(options: &Options) -> impl Iterator<Item = &'static BackEnd> + Clone {
    BACK_ENDS.iter().filter(|back_end| options.records(back_end.api))
}
